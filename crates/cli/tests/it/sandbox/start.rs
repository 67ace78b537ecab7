//! What the user is told when the sandbox is whole, weaker, or cannot start.

use drover_testkit::Project;
use serde_json::{Value, json};

use super::{HIGH, MEDIUM, install, plan, results, site};
use crate::approvals::Attended;
use crate::{assert_has, assert_lacks, configure, done, shell};

/// The sandbox cannot start without a temp folder, whatever the kernel.
fn broken() -> Project {
    let mut project = site();
    project.env.insert("TMPDIR", project.path("../home/.gitconfig").to_str().unwrap().into());
    project
}

fn diagnosis(project: &Project) -> Value {
    project.drover(&["doctor", "--json"]).lines().into_iter().find(|line| line["check"] == "sandbox").unwrap()
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_whole_sandbox_says_nothing() {
    let project = site();
    assert_lacks(&project.exec_with([shell("pwd"), done()], MEDIUM).exits(0).stderr, "sandbox");
    assert_eq!(diagnosis(&project)["status"], "ok");
}

#[test]
#[ignore = "needs Landlock"]
fn landlock_alone_is_labelled_once_and_still_confines() {
    let mut project = site();
    install(&mut project, "bwrap", "echo bwrap: no namespaces >&2; exit 1");
    plan(&project, &["touch new", "touch ../other/new"]);
    let run = project.exec(MEDIUM).exits(4);
    assert_eq!(run.stderr.matches("the sandbox is weaker than usual").count(), 1, "{}", run.stderr);
    assert_has(&run.stderr, "bwrap: no namespaces");
    assert_has(&results(&project)[1], "The sandbox blocked writing to @/other/new.");
    assert_eq!(project.shell("ls new ../other"), "new\n\n../other:\n");
    assert_eq!(diagnosis(&project)["status"], "warn");
}

#[test]
fn without_it_a_headless_run_says_so_once_and_unknown_programs_are_high() {
    let mut project = broken();
    install(&mut project, "frob", "touch ran");
    let run = project.exec_with([shell("pwd"), shell("pwd"), shell("frob"), done()], MEDIUM).exits(4);
    assert_eq!(run.stderr.matches("the sandbox cannot start").count(), 1, "{}", run.stderr);
    for part in ["Set TMPDIR", "Commands are not confined"] {
        assert_has(&run.stderr, part);
    }
    assert_eq!(results(&project)[..2], ["@/repo"; 2]);
    assert_has(&results(&project)[2], "--auto high");
    assert!(!project.path("ran").exists());
    assert_eq!(diagnosis(&project)["status"], "fail");
}

#[test]
fn without_it_a_person_chooses_once_whether_commands_run() {
    for (choice, code, expected) in [(0, 0, "@/repo"), (1, 4, "Denied")] {
        let project = broken();
        project.server.push([shell("pwd"), shell("pwd"), done()]);
        let mut run = Attended::start(&project, MEDIUM);
        let asked = run.question()["question"].take();
        assert_has(asked["question"].as_str().unwrap(), "Set TMPDIR");
        run.answer(json!({"text": asked["options"][choice]}));
        run.finish(code);
        results(&project).iter().for_each(|result| assert_has(result, expected));
    }
}

#[test]
fn without_it_no_command_runs_if_the_settings_require_it() {
    let project = broken();
    configure(&project, json!({"sandbox": {"failIfUnavailable": true}}));
    assert_has(&project.exec_with([shell("touch ran"), done()], HIGH).exits(4).stderr, "no command will run");
    assert!(!project.path("ran").exists());
}
