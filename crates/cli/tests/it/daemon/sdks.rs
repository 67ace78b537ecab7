//! The SDKs' own programs, run from the packages that `sdks/install $DROVER_TEST_SDKS` has installed.

use std::path::{Path, PathBuf};
use std::process::Command;

use drover_testkit::{Daemon, Project, Running, Step};
use serde_json::json;

use super::project;
use crate::{assert_has, configure, script, shell};

fn scripted(steps: impl IntoIterator<Item = Step>) -> Project {
    let project = project(steps);
    configure(&project, json!({"sandbox": {"enabled": false}, "model": project.model}));
    project
}

fn installed(path: &str) -> String {
    let folder = std::env::var_os("DROVER_TEST_SDKS").expect("DROVER_TEST_SDKS is set");
    Path::new(&folder).join(path).display().to_string()
}

fn python(project: &Project, file: &str) -> Command {
    let file = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../sdks/python").join(file);
    project.program(&installed("python/bin/python"), &[file.to_str().unwrap()])
}

fn node(project: &Project, file: &str) -> Command {
    project.program("node", &[&installed(&format!("typescript/{file}"))])
}

fn tour(program: impl Fn(&Project) -> Command) {
    let project = scripted([
        script("return await tools.ticket({id: 7})"),
        shell("echo hello >greeting; git push"),
        Step::text("Greeted."),
        Step::text(r#"{"id": 7}"#),
    ]);
    let run = Running::start(&mut program(&project)).wait().exits(0);
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("Greeted.\nClosed ticket 7\n", ""));
    assert_has(&project.results()[0], "Ticket 7: add a greeting");
    assert_eq!(project.read("greeting"), "hello\n");
    assert!(project.log().iter().any(|entry| entry["answer"] == "approve"));
}

fn scenario(program: impl Fn(&Project) -> Command) {
    let calls = [("double", json!({"n": 21})), ("double", json!({"n": -1})), ("risky", json!({}))];
    let project = scripted([
        Step::calls(calls),
        Step::text("Used."),
        shell("sleep 600").with_text("Waiting."),
        Step::text(r#"{"count": 2}"#),
    ]);
    let (daemon, token) = (Daemon::start(&project, &[]), project.token("ann", "manager"));
    let mut command = program(&project);
    command.arg(&daemon.socket).args([format!("http://{}", daemon.address), token]);
    assert_has(&Running::start(&mut command).wait().exits(0).stderr, "so the call is denied");
    let results = project.results();
    for (number, part) in [r#"{"twice":42}"#, "too small", "Denied"].iter().enumerate() {
        assert_has(&results[number], part);
    }
}

#[test]
#[ignore = "needs the SDKs' packages"]
fn the_tours_lend_a_tool_approve_stream_and_get_a_typed_answer() {
    tour(|project| project.program(&installed("rust/bin/tour"), &[]));
    tour(|project| python(project, "examples/tour.py"));
    tour(|project| node(project, "tour.js"));
}

#[test]
#[ignore = "needs the SDKs' packages"]
fn python_and_typescript_share_a_daemon_and_report_failures() {
    scenario(|project| python(project, "tests/scenario.py"));
    scenario(|project| node(project, "scenario.js"));
}
