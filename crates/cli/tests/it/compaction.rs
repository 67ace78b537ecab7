//! What a compaction keeps, what it costs, and how it copes with too much.

use drover_testkit::{MODELS, ModelServer, Project, Recorded, Step};
use serde_json::json;

use crate::{assert_has, assert_lacks, done, project, shell};

fn asks_for_summary(request: &Recorded) -> bool {
    request.user_texts().last().is_some_and(|text| text.contains("write that summary now"))
}

fn overflow() -> Step {
    Step::http(400, &[], json!({"error": {"message": "prompt is too long"}}))
}

fn full(step: Step) -> Step {
    step.with_usage(300_000, 10)
}

fn id(project: &Project) -> String {
    project.sessions()[0]["session_id"].as_str().unwrap().into()
}

#[test]
fn rules_instructions_todos_files_and_jobs_survive_three_careless_summaries() {
    for model in MODELS {
        let todos = json!([{"content": "Port the parser", "status": "completed"}, {"content": "Port the lexer", "status": "pending"}]);
        let first = [
            ("TodoWrite", json!({"todos": todos})),
            ("Execute", json!({"command": "sleep 300", "service": true})),
        ];
        let careless = || Step::text("Stuff happened.");
        let project = project([
            Step::calls(first),
            full(
                shell("echo new rule > AGENTS.md; echo x > by_shell.rs; echo needle-$((6*7))")
                    .with_reasoning("old thought"),
            ),
            careless(),
            full(shell("echo 2")),
            careless(),
            full(shell("echo 3")),
            careless(),
            done(),
        ])
        .on(model);
        project.write("AGENTS.md", "old rule");
        project.exec(&["--auto", "high", "Port it, and leave `vendor/` alone."]).exits(0);

        let requests = project.requests();
        for at in [2, 4, 6] {
            assert!(asks_for_summary(&requests[at]));
            assert_eq!(
                requests[at].extends(&requests[at - 1]),
                Ok(()),
                "the summary request reuses the prefix"
            );
        }
        let cap = ["max_tokens", "max_output_tokens"].map(|field| requests[2].body[field].as_u64());
        assert!(cap.contains(&Some(16_000)));
        let last = project.last_request().body.to_string();
        let kept = [
            "leave `vendor/` alone.",
            "new rule",
            "[x] Port the parser",
            "[ ] Port the lexer",
            "by_shell.rs",
            "job-1: Execute sleep 300",
        ];
        kept.iter().for_each(|part| assert_has(&last, part));
        ["old rule", "old thought", "needle-42"].iter().for_each(|part| assert_lacks(&last, part));

        let archive = project.log_path().with_file_name("history");
        assert_has(&last, archive.to_str().unwrap());
        project
            .exec_with(
                [Step::call("Grep", json!({"pattern": "needle-4", "path": archive})), done()],
                &["-c", "Recall"],
            )
            .exits(0);
        assert_has(&project.results()[0], "needle-42");
    }
}

#[test]
fn a_small_window_gets_a_small_summary_and_is_never_exceeded() {
    let mut turns = 0;
    let server = ModelServer::answering(move |request| {
        turns += 1;
        match () {
            () if request.raw.len() / 4 > 8192 => overflow(),
            () if asks_for_summary(request) => Step::text("So far, so good."),
            () if turns < 40 => shell(&format!("seq -f '{turns} line %g' 300")),
            () => done(),
        }
    });
    let project = Project::new(env!("CARGO_BIN_EXE_drover"), server).on("openai-chat/tiny");
    project.exec(&["--context-window", "8192", "go"]).exits(0);
    let requests = project.requests();
    assert!(requests.iter().all(|request| request.raw.len() / 4 <= 8192));
    let summaries: Vec<_> = requests.iter().filter(|request| asks_for_summary(request)).collect();
    assert!(
        summaries.len() >= 3
            && summaries.iter().all(|request| request.body["max_tokens"].as_u64() <= Some(1024))
    );
}

#[test]
fn a_history_too_big_to_summarise_is_shrunk_in_pieces() {
    let (mut turns, mut shrunk) = (0, false);
    let server = ModelServer::answering(move |request| {
        turns += 1;
        shrunk |= turns > 40;
        match () {
            () if !shrunk => shell(&format!("seq -f '{turns} line %g' 150")),
            () if request.raw.len() > 25_000 => overflow(),
            () if asks_for_summary(request) => Step::text(format!("piece-{turns}")),
            () => done(),
        }
    });
    let project = Project::new(env!("CARGO_BIN_EXE_drover"), server);
    project.exec(&["Keep this."]).exits(0);
    let requests = project.requests();
    let pieces: Vec<_> = requests.iter().filter(|r| asks_for_summary(r) && r.raw.len() <= 25_000).collect();
    assert!(pieces.len() > 2);
    assert_has(&pieces[1].user_texts()[0], "<earlier-summary>\npiece-");
    assert_has(&project.last_request().user_texts().concat(), "Keep this.");
}

#[test]
fn a_run_stops_and_says_why_when_compacting_does_not_help() {
    let mut first = Some(shell("echo 1"));
    let answer = move |request: &Recorded| {
        first.take().unwrap_or_else(|| if asks_for_summary(request) { done() } else { overflow() })
    };
    let project = Project::new(env!("CARGO_BIN_EXE_drover"), ModelServer::answering(answer));
    let run = project.exec(&["-o", "json", "go"]).exits(1);
    assert_eq!(run.json()["stop_reason"], "context_overflow");
    assert_has(&run.stderr, "no relief");
    assert_eq!(project.requests().iter().filter(|request| asks_for_summary(request)).count(), 3);
}

#[test]
fn a_finished_turn_is_not_restarted() {
    let project = project([full(done()), Step::text("Summary."), Step::text("Second.")]);
    project.exec(&["first"]).exits(0);
    assert_eq!(project.requests().len(), 1);
    assert_eq!(project.exec(&["-c", "second question"]).exits(0).stdout, "Second.\n");
    assert_has(&project.last_request().user_texts().concat(), "second question");
}

#[test]
fn a_manual_compaction_follows_instructions_and_retries_a_reply_that_is_no_summary() {
    let project = project([done(), shell("touch never"), Step::text("The gist."), done()]);
    project.exec(&["first"]).exits(0);
    let run = project.drover(&["session", "compact", &id(&project), "Dwell on the API"]).exits(0);
    assert_eq!((run.stdout.as_str(), project.requests().len()), ("", 3));
    ["Dwell on the API", "Your last try called a tool"]
        .iter()
        .for_each(|part| assert_has(&project.last_request().user_texts().concat(), part));
    project.exec(&["-c", "second"]).exits(0);
    assert_has(&project.last_request().user_texts().concat(), "The gist.");
    assert!(!project.path("never").exists());
}

#[test]
fn summaries_count_against_the_budget() {
    let project = project([full(shell("true")), full(Step::text("Summary."))]);
    let result = project.exec(&["--max-budget-usd", "1", "-o", "json", "go"]).exits(3).json();
    assert_eq!((&result["spend"][1]["source"], project.requests().len()), (&json!("compaction"), 2));
}

#[test]
fn long_messages_give_way_before_short_rules() {
    let project = project([done(), done(), full(shell("true")), Step::text("Summary."), done()]);
    project.write("limit.json", r#"{"compactionTokenLimit": 20000}"#);
    project.write("log.txt", "noise ".repeat(8000));
    for args in [&["-f", "log.txt"][..], &["-c", "Never touch main."], &["-c", "go"]] {
        project.exec(&[args, &["--settings", "limit.json"]].concat()).exits(0);
    }
    let sent = project.last_request().user_texts().concat();
    assert!(sent.len() < 25_000 && sent.contains("\nNever touch main.\n") && sent.contains("bytes left out"));
}

#[test]
fn the_context_report_adds_up_to_the_window() {
    let project = project([shell("seq 3000"), done().with_usage(9000, 1000)]);
    project.exec(&["go"]).exits(0);
    let rows = project.drover(&["session", "context", "--json", &id(&project)]).exits(0).lines();
    let tokens = |part: &str| {
        rows.iter().filter(|row| row["part"] == part).map(|row| row["tokens"].as_u64().unwrap()).sum::<u64>()
    };
    assert!(tokens("results") > tokens("tool") && tokens("tool") > tokens("system") && tokens("history") > 0);
    assert!(tokens("free").abs_diff(990_000) < 10);
    assert_eq!(
        rows.iter().filter(|row| row["part"] == "tool").count(),
        project.last_request().tool_names().len()
    );
}
