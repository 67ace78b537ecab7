//! The user's part in a running turn: steering, questions and plans.

use std::io::Write;
use std::process::Stdio;

use drover_testkit::{MODELS, Project, Running, Step, wait_until};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, done, project, shell};

fn streamed(project: &Project, args: &[&str]) -> Running {
    Running::start(
        project.exec_command(&[&["--input-format", "stream-json"], args].concat()).stdin(Stdio::piped()),
    )
}

fn send(running: &mut Running, operation: Value) {
    writeln!(running.child.stdin.as_mut().unwrap(), "{operation}").unwrap();
}

fn nth_entry(project: &Project, kind: &str, index: usize) -> Value {
    let find = || project.log().into_iter().filter(|entry| entry["type"] == kind).nth(index);
    wait_until(kind, || !project.sessions().is_empty() && find().is_some());
    find().unwrap()
}

fn plan() -> Step {
    Step::call("ExitSpecMode", json!({"title": "Add ../a file", "plan": "1. Touch it."}))
}

#[test]
fn a_prompt_sent_mid_turn_steers_at_the_next_step() {
    let project = project([shell("cat go"), done(), Step::text("Again.")]);
    project.shell("mkfifo go");
    let mut running = streamed(&project, &["first"]);
    nth_entry(&project, "call_started", 0);
    send(&mut running, json!({"type": "nonsense"}));
    send(&mut running, json!({"type": "prompt", "text": "use tabs"}));
    nth_entry(&project, "prompted", 1);
    project.shell("echo x > go");
    nth_entry(&project, "stopped", 0);
    assert_eq!(project.last_request().user_texts().pop().unwrap(), "use tabs");
    send(&mut running, json!({"type": "prompt", "text": "another turn"}));
    running.child.stdin.take();
    let run = running.wait().exits(0);
    assert_eq!(run.stdout, "Done.\nAgain.\n");
    assert_has(&run.stderr, "line 1 of stdin is ignored");
    project.assert_append_only();
}

#[test]
fn a_question_gets_the_users_answer_or_word_that_nobody_is_there() {
    let ask =
        Step::call("AskUser", json!({"question": "Which database?", "options": ["sqlite", "postgres"]}));
    let project = project([ask.clone(), done(), ask, done()]);
    let mut running = streamed(&project, &["go"]);
    let asked = nth_entry(&project, "asked", 0);
    send(&mut running, json!({"type": "answer", "id": asked["id"], "answer": {"text": "postgres"}}));
    running.child.stdin.take();
    running.wait().exits(0);
    assert_has(&project.results()[0], "postgres");
    project.exec(&["go"]).exits(0);
    assert_has(&project.results()[0], "Nobody is here");
}

#[test]
fn spec_mode_is_read_only_at_every_depth_until_the_plan_is_saved() {
    let task = Step::call("Task", json!({"subagent_type": "worker", "prompt": "x"}));
    let project = project([
        shell("touch early"),
        task,
        shell("touch deep"),
        done(),
        plan(),
        shell("touch late"),
        done(),
    ]);
    project.exec(&["--use-spec", "--spec-model", MODELS[1], "--skip-permissions-unsafe", "go"]).exits(0);
    assert_eq!(project.shell("ls"), "late\n");
    assert_eq!(
        project.shell("cat ../home/.drover/specs/*-add-a-file.md"),
        "# Add ../a file\n\n1. Touch it.\n"
    );
    let paths: Vec<_> = project.requests().into_iter().map(|request| request.path).collect();
    assert!(
        paths[..5].iter().all(|path| path == "/v1/responses")
            && paths[5..].iter().all(|path| path == "/v1/messages")
    );
    assert_has(&project.last_request().user_texts().concat(), "No longer applies: spec mode");
}

#[test]
fn an_unapproved_plan_keeps_the_session_read_only_across_a_resume() {
    let project = project([
        plan(),
        Step::text("The plan."),
        shell("touch early"),
        plan(),
        plan(),
        shell("touch late"),
        done(),
    ]);
    assert_eq!(project.exec(&["--use-spec", "go"]).exits(4).stdout, "The plan.\n");
    assert!(!project.drover_home().join("specs").exists());
    let mut running = streamed(&project, &["-c", "--auto", "low", "go"]);
    for (index, answer) in [(1, json!({"text": "Smaller."})), (2, json!("approve"))] {
        let asked = nth_entry(&project, "asked", index);
        send(&mut running, json!({"type": "answer", "id": asked["id"], "answer": answer}));
    }
    running.child.stdin.take();
    running.wait().exits(0);
    assert_eq!(project.shell("ls"), "late\n");
    assert_has(&project.results()[2], "Smaller.");
    assert_lacks(&project.results()[1], "No output");
    project.assert_append_only();
}

#[test]
fn a_rewind_to_a_steering_prompt_keeps_what_ran_before_it_arrived() {
    let project = project([shell("touch before; cat ../go"), shell("touch after"), done(), done()]);
    project.shell("mkfifo ../go");
    let mut running = streamed(&project, &["--auto", "low", "first"]);
    nth_entry(&project, "call_started", 0);
    send(&mut running, json!({"type": "prompt", "text": "steer"}));
    nth_entry(&project, "prompted", 1);
    running.child.stdin.take();
    project.shell("echo finished > ../go");
    running.wait().exits(0);
    let id = project.sessions()[0]["session_id"].clone();
    project.drover(&["session", "rewind", id.as_str().unwrap(), "--turn", "2", "--files", "--yes"]).exits(0);
    project.exec(&["-c", "instead"]).exits(0);
    assert_eq!((project.shell("ls").as_str(), project.results()), ("before\n", vec!["finished".to_owned()]));
    assert_lacks(&project.last_request().user_texts().concat(), "steer");
}

#[test]
fn a_prompt_in_place_of_an_answer_is_no_approval_and_every_open_question_is_closed() {
    let both = crate::script("await Promise.all(['a', 'b'].map(question => tools.AskUser({question})))");
    let project = project([plan(), both, shell("touch made"), done()]);
    let mut running = streamed(&project, &["--use-spec", "--auto", "high", "go"]);
    nth_entry(&project, "asked", 0);
    send(&mut running, json!({"type": "prompt", "text": "Do not do that."}));
    nth_entry(&project, "asked", 2);
    running.child.stdin.take();
    running.wait().exits(0);
    assert_has(&project.results()[0], "not approved");
    assert!(!project.path("made").exists());
}
