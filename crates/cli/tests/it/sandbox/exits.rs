//! The commands that run outside the sandbox.

use drover_testkit::{Project, Step};
use serde_json::json;

use super::{HIGH, MEDIUM, install, results, site, unread};
use crate::approvals::Attended;
use crate::rules::check;
use crate::{assert_has, assert_lacks, configure, done, shell};

const WHERE: &str = "[ $DROVER_SANDBOX ] && echo inside || echo outside; env | grep test-key; true";

fn retry(command: &str) -> Step {
    Step::call("Execute", json!({"command": command, "unconfined": true}))
}

/// A command that works only outside, and leaves a line in `../other/log` when it does.
fn needs_out(project: &Project) -> String {
    unread(project, "echo ran 2>/dev/null >>../other/log")
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_push_runs_outside_once_the_level_allows_it_and_is_shown_so() {
    let project = site();
    project.shell("git init -q --bare ../remote; git remote add origin ../remote");
    let push = || [shell("git push -u origin main"), done()];
    project.exec_with(push(), MEDIUM).exits(4);
    assert_eq!(project.shell("git -C ../remote branch"), "");

    assert_has(&project.exec_with(push(), HIGH).exits(0).stderr, "outside the sandbox");
    assert_eq!(project.shell("git rev-parse --abbrev-ref @{u}"), "origin/main\n");
    let events = project.exec_with(push(), &[&["-o", "stream-json"], HIGH].concat()).exits(0).lines();
    assert_eq!(events.iter().filter(|event| event["type"] == "unconfined").count(), 1);
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_a_simple_command_that_is_known_or_excluded_leaves_and_it_takes_no_key() {
    let mut project = site();
    for name in ["gh", "docker", "frob", "other"] {
        install(&mut project, name, WHERE);
    }
    configure(&project, json!({"sandbox": {"excludedCommands": ["frob"]}}));
    let cases = [
        ("gh pr list", "outside"),
        ("docker ps", "outside"),
        ("frob it", "outside"),
        ("other", "inside"),
        ("frob it && other", "inside\ninside"),
        ("gh pr view \"$(other)\"", "inside"),
    ];
    project.exec_with(cases.map(|case| shell(case.0)).into_iter().chain([done()]), HIGH).exits(0);
    assert_eq!(results(&project), cases.map(|case| case.1));
    // Outside, a program that drover does not know is high.
    assert_eq!(
        ["frob", "other"].map(|name| check(&project, &["--auto", "medium"], name)["verdict"].take()),
        ["ask", "allow"]
    );

    project.exec_with([shell("other && gh pr list && false"), done()], HIGH).exits(0);
    assert_has(&results(&project)[0], "only as a command of its own");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_failure_earns_one_unconfined_retry_which_a_person_must_approve() {
    let project = site();
    let command = needs_out(&project);
    configure(&project, json!({"permissions": {"allow": ["Bash"]}}));
    let steps = [retry, shell, retry, retry, shell, retry];
    project.server.push(steps.map(|step| step(&command)).into_iter().chain([done()]));
    let mut run = Attended::start(&project, HIGH);
    let asked = run.answer("approve");
    assert!(asked["unconfined"] == true && asked["always"].is_null(), "{asked}");
    run.answer("deny");
    run.finish(4);
    for refused in [0, 3] {
        assert_has(&results(&project)[refused], "Not run: unconfined is for one retry");
    }

    project.exec_with([shell(&command), retry(&command), done()], HIGH).exits(4);
    assert_has(&results(&project)[1], "nobody is here to approve it");
    assert_eq!(project.read("../other/log"), "ran\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_settings_can_close_every_exit_but_the_excluded_commands() {
    let mut project = site();
    for name in ["gh", "frob"] {
        install(&mut project, name, WHERE);
    }
    configure(
        &project,
        json!({"sandbox": {"allowUnsandboxedCommands": false, "excludedCommands": ["frob"]}}),
    );
    let command = needs_out(&project);
    project.server.push([shell("gh pr list"), shell("frob"), shell(&command), retry(&command), done()]);
    Attended::start(&project, HIGH).finish(4);
    assert_eq!(results(&project)[..2], ["inside", "outside"]);
    assert!(!project.path("../other/log").exists());
}

#[test]
fn a_user_who_turns_it_off_is_not_warned_and_still_keeps_their_keys() {
    for (enabled, flags) in [(false, HIGH), (true, &["--skip-permissions-unsafe", "go"][..])] {
        let project = site();
        configure(&project, if enabled { json!({}) } else { json!({"sandbox": {"enabled": false}}) });
        let run = project.exec_with([shell(&unread(&project, WHERE)), done()], flags).exits(0);
        assert_eq!(results(&project), ["outside"]);
        assert_lacks(&run.stderr, "cannot start");
    }
}
