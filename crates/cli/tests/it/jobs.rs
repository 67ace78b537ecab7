//! Commands and scripts in the background.

use drover_testkit::{MODELS, Step, is_alive, wait_until};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, done, project, script, shell};

fn background(command: &str) -> Step {
    Step::call("Execute", json!({"command": command, "background": true}))
}

fn job(action: &str, more: Value) -> Step {
    let mut arguments = json!({"action": action, "id": "job-1"});
    arguments.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    Step::call("Job", arguments)
}

#[test]
fn a_finished_job_wakes_the_model_and_no_request_polls() {
    for model in MODELS {
        let project = project([background("cat go; exit 3"), Step::text("Waiting."), done()]).on(model);
        project.shell("mkfifo go");
        let running = project.start(&["go"]);
        wait_until("the turn to end", || project.server.requests().len() == 2);
        wait_until("its reply", || {
            project.log().iter().filter(|entry| entry["type"] == "replied").count() == 2
        });
        project.shell("echo built > go");
        assert_eq!((running.wait().exits(0).stdout.as_str(), project.requests().len()), ("Done.\n", 3));
        assert_has(&project.last_request().user_texts().pop().unwrap(), "failed.\nbuilt\n[Exit code 3]");
        project.assert_append_only();
    }
}

#[test]
fn a_job_is_awaited_only_up_to_its_timeout() {
    let sleeper =
        Step::call("Execute", json!({"command": "echo begun; sleep 300", "background": true, "timeout": 3}));
    let project = project([sleeper, Step::empty(), done()]);
    project.exec(&["go"]).exits(0);
    assert_has(&project.last_request().user_texts().concat(), "timed out");
}

#[test]
fn a_slow_call_hands_back_its_output_and_goes_on() {
    let command = "echo early; cat go";
    let code = "console.log('early'); return (await tools.Execute({command: 'cat go'})).stdout";
    for call in [shell(command), script(code)] {
        let project = project([call, shell("echo late > go"), job("wait", json!({})), done()]);
        project.shell(r#"mkfifo go; echo '{"jobHandoverTimeout": 1500}' > quick.json"#);
        project.exec(&["--settings", "quick.json", "--auto", "high", "go"]).exits(0);
        let results = project.results();
        assert_has(&results[0], "early\n[Still running");
        assert_has(&results[2], "late");
        assert_lacks(&results[2], "\nearly");
    }
}

#[test]
fn a_result_that_was_waited_for_is_not_sent_again() {
    let calls = [
        ("Execute", json!({"command": "echo once", "background": true})),
        ("Job", json!({"action": "wait", "id": 1})),
    ];
    let project = project([Step::calls(calls), done()]);
    project.exec(&["go"]).exits(0);
    assert_has(&project.results()[1], "finished.\nonce");
    assert_lacks(&project.last_request().user_texts().concat(), "job-result");
}

#[test]
fn a_job_can_be_typed_into_through_a_pipe_or_a_terminal() {
    for (tty, expected) in [(false, "pipe got yes"), (true, "terminal got yes")] {
        let command = "[ -t 0 ] && kind=terminal || kind=pipe; read answer; echo $kind got $answer";
        let start = Step::call("Execute", json!({"command": command, "background": true, "tty": tty}));
        let project =
            project([start, job("write", json!({"input": "yes\n"})), job("wait", json!({})), done()]);
        project.exec(&["--auto", "high", "go"]).exits(0);
        assert_has(&project.results().concat(), expected);
    }
}

#[test]
fn typing_into_a_job_needs_authority_of_its_own() {
    let project =
        project([background("cat"), job("write", json!({"input": "x\n"})), job("stop", json!({})), done()]);
    project.exec(&["--auto", "low", "go"]).exits(4);
    assert_has(&project.results()[2], "stopped");
}

#[test]
fn services_and_leftovers_are_listed_are_not_awaited_and_end_at_exit() {
    let service =
        Step::call("Execute", json!({"command": "echo $$ > server; echo ready; sleep 300", "service": true}));
    let steps = [
        service,
        job("wait", json!({})),
        shell("sleep 300 & echo $! > left"),
        job("list", json!({})),
        done(),
        done(),
    ];
    let project = project(steps);
    project.exec(&["--auto", "high", "go"]).exits(0);
    assert_has(&project.results()[1], "ready");
    assert_has(&project.results()[3], "job-2 running (service): left running by Execute sleep 300");
    assert!(!is_alive(project.pid_in("server")) && !is_alive(project.pid_in("left")));
    project.exec(&["-c", "again"]).exits(0);
    assert_has(&project.last_request().user_texts().concat(), "sleep 300) stopped");
}

#[test]
fn a_leftover_can_be_stopped() {
    let check = shell("kill -0 $(cat left) 2>/dev/null || echo gone");
    let project = project([shell("sleep 300 & echo $! > left"), job("stop", json!({})), check, done()]);
    project.exec(&["--auto", "high", "go"]).exits(0);
    assert_eq!(project.results()[2], "gone");
}

#[test]
fn scripts_run_in_the_background_and_start_jobs() {
    let code = "const {id} = await tools.Execute({command: 'echo inner', background: true});
        return (await tools.Job({action: 'wait', id})).output + ' and outer'";
    let steps =
        [Step::call("Script", json!({"code": code, "background": true})), job("wait", json!({})), done()];
    let project = project(steps);
    project.exec(&["go"]).exits(0);
    assert_has(&project.results()[1], "inner and outer");
}

#[test]
fn an_interrupt_or_a_kill_ends_jobs_and_the_model_hears_of_it() {
    for (signal, said) in [("INT", "interrupted"), ("KILL", "outcome is unknown")] {
        let project =
            project([background("echo x >> ran; echo $$ > pid; sleep 300"), Step::text("Waiting.")]);
        let running = project.start(&["--auto", "high", "go"]);
        let pid = project.pid_in("pid");
        wait_until("the second request", || project.server.requests().len() == 2);
        running.signal(signal);
        running.wait();
        wait_until("the job to die", || !is_alive(pid));
        project.exec_with([done()], &["--auto", "high", "-c", "again"]).exits(0);
        assert_has(&project.last_request().user_texts().concat(), said);
        assert_eq!(project.read("ran"), "x\n");
    }
}

#[test]
fn what_follows_a_call_that_became_a_job_is_not_run_and_the_job_does_not_move_the_shell() {
    let calls =
        ["cd sub; cat ../go", "touch too-soon"].map(|command| ("Execute", json!({"command": command})));
    let project =
        project([Step::calls(calls), shell("echo > go"), job("wait", json!({})), shell("pwd"), done()]);
    project.shell(r#"mkdir sub; mkfifo go; echo '{"jobHandoverTimeout": 1500}' > quick.json"#);
    project.exec(&["--settings", "quick.json", "--auto", "high", "go"]).exits(0);
    assert_has(&project.results()[1], "Not run");
    assert!(project.results()[4].ends_with("/repo"));
}

#[test]
fn input_can_end_in_the_same_write_and_a_script_can_stop_itself() {
    let stop_itself =
        Step::call("Script", json!({"code": "await tools.Job({action: 'stop', id: 2})", "background": true}));
    let steps = [
        background("wc -l"),
        job("write", json!({"input": "x\n\u{4}"})),
        job("wait", json!({})),
        stop_itself,
    ];
    let project = project(steps.into_iter().chain([job("wait", json!({"id": 2})), done()]));
    project.exec(&["--auto", "high", "go"]).exits(0);
    assert_has(&project.results()[2], "finished.\n1");
    assert_has(&project.results()[4], "job-2");
}
