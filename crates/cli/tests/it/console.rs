//! The web console. Those that need a browser run a scenario of `crates/server/console/test/browser`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use drover_testkit::{Daemon, ModelServer, Project, Running, Step, wait_until};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, configure, project};

fn token_in(link: &str) -> &str {
    link.split(['=', '#']).nth(1).unwrap()
}

#[test]
fn the_browser_gets_a_private_file_and_the_link_lasts_until_it_is_revoked() {
    let mut project = project([]);
    project.write("browser", "#!/bin/sh\necho \"$1\" > opened.tmp; mv opened.tmp opened\n");
    project.shell("chmod +x browser; mkdir 'a \"b#c'");
    project.env.insert("BROWSER", project.path("browser").display().to_string());
    project.dir = project.path("a \"b#c");
    let daemon = Daemon::start(&project, &[]);
    let link = project.drover(&["web"]).exits(0).stdout;
    assert!(link.starts_with(&format!("http://{}/?token=", daemon.address)), "{link}");
    assert!(link.ends_with("%2Frepo%2Fa+%22b%23c\n"), "{link}");
    wait_until("the browser", || project.path("opened").exists());
    let page = project.read("opened");
    assert_lacks(&page, "drv_");
    assert_has(&project.read(page.trim()), link.trim());
    assert_eq!(fs::metadata(page.trim()).unwrap().permissions().mode() & 0o777, 0o600);

    let again = || project.drover(&["web", "--no-open"]).exits(0).stdout;
    assert_eq!(again(), link);
    let tokens = project.drover(&["daemon", "token", "list", "--json"]).exits(0).lines();
    project.drover(&["daemon", "token", "revoke", tokens[0]["id"].as_str().unwrap()]).exits(0);
    let statuses = [link, again()].map(|link| daemon.status_of(&format!("/?token={}", token_in(&link)), &[]));
    assert_eq!(statuses, [401, 200]);
}

#[test]
fn the_console_serves_only_its_own_files_and_only_for_a_token() {
    let project = project([]);
    let daemon = Daemon::start(&project, &[]);
    let bearer = format!("Authorization: Bearer {}", project.token("ann", "member"));
    for (path, status) in [
        ("/", 200),
        ("/sign-in", 200),
        ("/app/main.js", 200),
        ("/app/pages/session.js", 200),
        ("/app/manifest.webmanifest", 200),
        ("/app/pages", 404),
        ("/app/../package.json", 404),
        ("/api/console/markdown", 405),
    ] {
        assert_eq!(
            [&[][..], &[bearer.as_str()]].map(|headers| daemon.status_of(path, headers)),
            [401, status]
        );
    }
}

#[test]
fn a_session_cannot_read_the_token_of_the_console() {
    let project = project([]);
    let _daemon = Daemon::start(&project, &[]);
    let link = project.drover(&["web", "--no-open"]).exits(0).stdout;
    let read = Step::call("Read", json!({"file_path": project.drover_home().join("daemon/console.html")}));
    project.exec_with([read, crate::done()], &["--auto", "high", "Go"]);
    assert_lacks(&project.results()[0], token_in(&link));
}

/// The scenario writes the model's replies to a file, a line each, and the model takes them in turn.
fn browse(scenario: &str) {
    let replies = tempfile::NamedTempFile::new().unwrap();
    let (path, mut taken) = (replies.path().to_owned(), 0);
    let server = ModelServer::answering(move |_| {
        taken += 1;
        let script = fs::read_to_string(&path).unwrap();
        script.lines().nth(taken - 1).map_or(Step::http(400, &[], "no reply is left"), step)
    });
    let project = Project::new(env!("CARGO_BIN_EXE_drover"), server);
    configure(&project, json!({"model": project.model, "sandbox": {"enabled": false}}));
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../server/console/test/browser").join(scenario);
    let mut node = project.program("node", &[script.to_str().unwrap()]);
    node.env("REPLIES", replies.path());
    node.envs(std::env::vars().filter(|(name, _)| ["DROVER_PICTURES", "CHROMIUM"].contains(&name.as_str())));
    Running::start(&mut node).wait().exits(0);
    project.requests();
}

fn step(line: &str) -> Step {
    let reply: Value = serde_json::from_str(line).unwrap();
    let words = |key: &str| reply[key].as_str().unwrap_or_default();
    let calls = reply["calls"].as_array().into_iter().flatten();
    let step = Step::calls(calls.map(|call| (call[0].as_str().unwrap(), call[1].clone())))
        .with_text(words("text"))
        .with_reasoning(words("reasoning"));
    if reply["stalls"] == true { step.cut().held_open() } else { step }
}

macro_rules! scenarios {
    ($($name:ident: $file:literal,)*) => {$(
        #[test]
        #[ignore = "needs Node and Chromium"]
        fn $name() {
            browse($file);
        }
    )*};
}

scenarios! {
    a_session_is_started_approved_steered_and_reviewed: "session.js",
    plans_questions_and_trust_are_answered_on_a_phone: "phone.js",
    a_stream_is_followed_stopped_and_caught_up_with_after_a_crash: "stream.js",
    scripts_jobs_and_subagents_are_followed: "work.js",
    a_shared_link_is_read_only_masked_and_revocable: "share.js",
    text_from_models_and_repositories_stays_text: "text.js",
    a_browser_signs_in_and_can_install_the_console: "access.js",
    a_mission_is_answered_approved_watched_and_resumed: "missions.js",
    analytics_show_what_the_logs_say: "analytics.js",
    readiness_is_charted_and_a_wiki_is_read_searched_and_turned_back: "repository.js",
}
