//! Why a run stops, and the exit code that says so.

use drover_testkit::{MODELS, Step, is_alive, wait_until};
use serde_json::json;

use crate::{assert_has, assert_lacks, done, project, shell};

const HINT: &str = "same calls three times";

#[test]
fn three_identical_calls_get_a_hint_and_six_stop_the_run() {
    for model in MODELS {
        let project = project(vec![shell("echo same"); 20]).on(model);
        assert_eq!(project.exec(&["-o", "json", "go"]).exits(1).json()["stop_reason"], "loop");
        let hints: Vec<_> =
            project.requests().iter().map(|r| r.user_texts().concat().matches(HINT).count()).collect();
        assert_eq!(hints, [0, 0, 0, 1, 1, 1]);
        project.assert_append_only();
    }
}

#[test]
fn short_cycles_stop_too() {
    for length in [2, 3, 5] {
        let project = project((0..100).map(|n| shell(&format!("echo {}", n % length))));
        project.exec(&["go"]).exits(1);
        assert_eq!(project.requests().len(), 6 * length);
        assert_has(&project.requests()[3 * length].user_texts().concat(), HINT);
    }
}

#[test]
fn a_repeated_call_with_spilled_output_is_still_a_loop() {
    let project = project(vec![shell("seq 100000"); 20]);
    project.exec(&["go"]).exits(1);
    assert_eq!(project.requests().len(), 6);
}

#[test]
fn a_poll_whose_result_changes_goes_on() {
    let project = project(vec![shell("echo x >> n; wc -l < n"); 10].into_iter().chain([done()]));
    project.exec(&["--auto", "low", "go"]).exits(0);
    assert_lacks(&project.last_request().user_texts().concat(), HINT);
}

#[test]
fn three_empty_replies_stop_the_run_and_two_do_not() {
    for model in MODELS {
        let project = project([Step::empty(), Step::empty(), done()]).on(model);
        assert_eq!(project.exec(&["go"]).exits(0).stdout, "Done.\n");
        let run = project.exec_with(vec![Step::empty(); 9], &["-c", "-o", "json", "again"]).exits(1);
        assert_eq!((&run.json()["stop_reason"], project.requests().len()), (&json!("empty_replies"), 6));
        project.assert_append_only();
    }
}

#[test]
fn the_turn_limit_exits_3_and_the_session_resumes() {
    let project = project([shell("echo one"), shell("echo two"), done()]);
    let run = project.exec(&["--max-turns", "2", "-o", "json", "go"]).exits(3);
    assert_eq!((&run.json()["subtype"], project.requests().len()), (&json!("error_max_turns"), 2));
    assert_has(&run.stderr, "--session-id");
    project.exec(&["--continue", "--max-turns", "1"]).exits(0);
    assert_has(&project.results()[1], "two");
}

#[test]
fn the_budget_stops_further_requests() {
    // $2 for a million tokens in and $10 for a million out: each reply costs $0.30.
    let project = project((0..9).map(|n| shell(&format!("echo {n}")).with_usage(100_000, 10_000)));
    let result = project.exec(&["--max-budget-usd", "0.5", "-o", "json", "go"]).exits(3).json();
    assert_eq!((&result["subtype"], project.requests().len()), (&json!("error_max_budget_usd"), 2));
    assert!((result["total_cost_usd"].as_f64().unwrap() - 0.6).abs() < 1e-9, "{result}");
}

#[test]
fn a_budget_that_cannot_be_counted_is_announced() {
    let project = project([done()]).on("openai-chat/unlisted");
    assert_has(
        &project.exec(&["--max-budget-usd", "1", "go"]).exits(0).stderr,
        "price of openai-chat/unlisted is unknown",
    );
}

#[test]
fn a_refusal_exits_1() {
    for model in MODELS {
        let run = project([Step::refusal("No.")]).on(model).exec(&["-o", "json", "go"]).exits(1);
        assert_eq!(run.json()["stop_reason"], "refusal");
    }
}

#[test]
fn provider_errors_exit_1_and_name_the_cause() {
    let error = |status, message: &str| Step::http(status, &[], json!({"error": {"message": message}}));
    for (step, reason, said) in [
        (error(401, "invalid x-api-key"), "provider_error", "invalid x-api-key"),
        (error(400, "prompt is too long: 1000001 tokens > 1000000 maximum"), "context_overflow", "too long"),
    ] {
        let run = project([step]).exec(&["-o", "json", "go"]).exits(1);
        assert_eq!(run.json()["stop_reason"], reason);
        assert_has(&run.stderr, said);
    }
}

#[test]
fn a_cut_stream_is_dropped_and_asked_for_again() {
    for model in MODELS {
        let call = shell("echo x >> count");
        let project = project([call.clone().with_text("half a thought").cut(), call, done()]).on(model);
        project.exec(&["--auto", "low", "go"]).exits(0);
        let requests = project.requests();
        assert_eq!((project.read("count").as_str(), &requests[0].raw), ("x\n", &requests[1].raw));
        assert_lacks(&requests[2].body.to_string(), "half a thought");
    }
}

#[test]
fn arguments_that_were_cut_off_are_never_run() {
    for model in MODELS {
        let cut = Step::raw_call("Create", r#"{"file_path": "a.txt", "content": "first half"#);
        let project = project([cut.clone(), cut.at_output_limit(), done()]).on(model);
        project.write("a.txt", "kept");
        project.exec(&["--auto", "low", "go"]).exits(0);
        assert_eq!((project.read("a.txt").as_str(), project.results().len()), ("kept", 2));
        project.results().iter().for_each(|result| assert_has(result, "cut off"));
    }
}

#[test]
fn an_answer_cut_at_the_output_limit_is_continued_and_joined() {
    for model in MODELS {
        let project =
            project([Step::text("The first ha").at_output_limit(), Step::text("lf, the second.")]).on(model);
        assert_eq!(project.exec(&["go"]).exits(0).stdout, "The first half, the second.\n");
        let run = project.exec_with(vec![Step::text("and on").at_output_limit(); 9], &["-o", "json", "go"]);
        assert_eq!(run.exits(1).json()["stop_reason"], "output_limit");
    }
}

#[test]
fn an_interrupt_ends_the_command_and_keeps_its_output() {
    for signal in ["INT", "TERM"] {
        let calls = ["echo step1; sleep 300 & echo $! > pid; wait", "touch later"];
        let project =
            project([Step::calls(calls.map(|command| ("Execute", json!({"command": command})))), done()]);
        let running = project.start(&["--auto", "high", "go"]);
        let sleeper = project.pid_in("pid");
        running.signal(signal);
        running.wait().exits(130);
        assert!(!is_alive(sleeper) && !project.path("later").exists());

        project.exec(&["-c", "what happened?"]).exits(0);
        assert_has(&project.results()[0], "step1");
        project.results().iter().for_each(|result| assert_has(&result.to_lowercase(), "interrupted"));
    }
}

#[test]
fn a_wait_for_a_rate_limit_is_shown_and_can_be_cancelled() {
    let project = project([Step::http(429, &[("retry-after", "200")], "slow down")]);
    let running = project.start(&["go"]);
    wait_until("the notice", || running.stderr().contains("retrying in 200"));
    running.signal("INT");
    running.wait().exits(130);
}

#[test]
fn silence_is_retried_after_the_idle_time_in_the_settings() {
    let project = project([Step::silence(), done()]);
    project.write("quick.json", r#"{"llmIdleTimeout": 500}"#);
    assert_has(&project.exec(&["--settings", "quick.json", "go"]).exits(0).stderr, "retrying");
}
