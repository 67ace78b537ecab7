//! `drover doctor`.

use drover_testkit::{Run, Running};
use serde_json::json;

use crate::{assert_has, configure, project};

#[track_caller]
fn assert_finds(run: &Run, check: &str, status: &str, said: &str) {
    let found = run.lines().into_iter().rfind(|line| line["check"] == check).unwrap();
    assert_eq!(found["status"], status, "{found}");
    assert_has(found["detail"].as_str().unwrap(), said);
}

#[test]
fn it_names_what_is_weak_and_fails_on_what_is_broken() {
    let project = project([]);
    configure(&project, json!({"sandbox": {"enabled": false}}));
    project.write(".drover/settings.json", r#"{"commandAllowlist": ["make"]}"#);
    let run = project.drover(&["doctor", "--json"]).exits(0);
    assert_finds(&run, "settings", "warn", "not trusted");
    assert_finds(&run, "sandbox", "warn", "sandbox.enabled");
    assert_finds(&run, "model", "ok", "anthropic/");
    assert_finds(&run, "bash", "ok", "version");
    assert!(project.server.requests().is_empty());

    let run = Running::start(&mut project.bare(&["doctor", "--json"])).wait().exits(1);
    assert_finds(&run, "model", "fail", "API_KEY");
    project.write(".drover/settings.json", "{\n oops");
    assert_finds(&project.drover(&["doctor", "--json"]).exits(1), "settings", "fail", "line 2");
}
