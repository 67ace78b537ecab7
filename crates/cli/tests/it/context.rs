//! What the model is told about its surroundings, and what that costs.

use drover_testkit::{MODELS, Step};
use serde_json::json;

use crate::{assert_has, assert_lacks, done, project, shell};

#[test]
fn instructions_load_from_the_directory_up_to_the_repository_root() {
    let mut project = project([done()]);
    project.write("../AGENTS.md", "above the repository");
    project.write("AGENTS.md", "\u{feff}root rule\r\n");
    project.write("app/claude.md", "app rule");
    project.write("other/AGENTS.md", "sibling rule");
    project.shell("ln -s AGENTS.md CLAUDE.md; echo @CLAUDE.md > app/AGENTS.md");
    project.dir.push("app");
    project.exec(&["go"]).exits(0);
    assert_eq!(
        project.last_request().user_texts()[1..],
        [
            "<instructions file=\"AGENTS.md\">\nroot rule\n</instructions>",
            "<instructions file=\"app/claude.md\">\napp rule\n</instructions>",
            "go",
        ]
    );
}

#[test]
fn instruction_files_that_cannot_be_used_whole_are_named() {
    let project = project([done()]);
    project.write("../home/id_key", "private");
    project.write("AGENTS.md", "rule\n".repeat(50_000));
    project.shell("ln -s ../home/id_key CLAUDE.md");
    let run = project.exec(&["go"]).exits(0);
    assert_has(&run.stderr, "AGENTS.md was cut");
    assert_has(&run.stderr, "CLAUDE.md was not loaded");
    let sent = project.last_request().user_texts().concat();
    assert!(sent.len() < 81_000 && !sent.contains("private"));
}

#[test]
fn only_changes_are_appended_on_resume() {
    let project = project(vec![done(); 3]);
    project.write("AGENTS.md", "old rule");
    project.exec(&["first"]).exits(0);
    project.write("AGENTS.md", "new rule");
    project.exec(&["-c", "second"]).exits(0);
    project.shell("git checkout -q -b topic; rm AGENTS.md");
    project.exec(&["-c", "third"]).exits(0);
    project.assert_append_only();
    let texts = project.last_request().user_texts();
    assert_has(&texts[3], "new rule");
    assert_eq!(texts[4..6], ["second", "No longer applies: the instructions in AGENTS.md"]);
    assert_has(&texts[6], "Git branch: topic");
}

#[test]
fn requests_only_grow_and_two_sessions_share_their_prefix() {
    for model in MODELS {
        let steps = [shell("echo 1").with_reasoning("Think."), done(), shell("echo 2"), done()];
        let project = project(steps).on(model);
        project.exec(&["first"]).exits(0);
        assert_lacks(&project.exec(&["-c", "second"]).exits(0).stderr, "prompt cache");
        project.assert_append_only();
        project.exec_with([done()], &["first"]).exits(0);
        assert_eq!(project.last_request().extends(&project.requests()[0]), Ok(()));
    }
}

#[test]
fn the_cache_monitor_names_the_first_part_that_changed() {
    let project = project(vec![done(); 4]);
    project.exec(&["first"]).exits(0);
    assert_has(&project.exec(&["-c", "--append-system-prompt", "Be brief.", "go"]).stderr, "afresh: system");
    assert_has(&project.exec(&["-c", "--profile", "minimal", "go"]).stderr, "afresh: tools");
    let log = project.log_path();
    project.write(&log, project.read(&log).replace("\"first\"", "\"reworded\""));
    assert_has(&project.exec(&["-c", "go"]).stderr, "messages changed unexpectedly");
}

#[test]
fn the_first_request_is_within_its_token_budget() {
    let tokens = |text: &str| tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len();
    for model in MODELS {
        for (args, budget) in [(&["go"][..], 2500), (&["--profile", "minimal", "go"], 1200)] {
            let project = project([done()]).on(model);
            project.exec(args).exits(0);
            let request = project.last_request();
            let tools = request.body["tools"].as_array().unwrap();
            let declared: Vec<_> = tools.iter().filter(|tool| tool["defer_loading"] != true).collect();
            let parts = [request.system(), json!(declared).to_string(), request.user_texts().concat()];
            let total: usize = parts.iter().map(|part| tokens(part)).sum();
            assert!(total <= budget, "{model} {args:?}: {total} tokens");
        }
    }
}

#[test]
fn the_minimal_profile_recovers_a_call_written_as_text() {
    let call = json!({"name": "Execute", "arguments": {"command": "echo recovered-$((6*7))"}});
    for text in [call.to_string(), format!("I will run it.\n```json\n{call:#}\n```")] {
        for model in MODELS {
            let project = project([Step::text(&text), done()]).on(model);
            project.exec(&["--profile", "minimal", "--auto", "high", "go"]).exits(0);
            assert_has(&project.results()[0], "recovered-42");
        }
        assert_eq!(project([Step::text(&text)]).exec(&["go"]).exits(0).stdout.trim(), text);
    }
}

#[test]
fn a_small_model_that_only_describes_a_call_is_told_once() {
    let talk = Step::text("I'll call Read with {\"file_path\": \"a\"} to find out.");
    let project = project([talk.clone(), talk]);
    project.exec(&["--profile", "minimal", "go"]).exits(0);
    assert_has(&project.last_request().user_texts().pop().unwrap(), "Call Read now");
}

#[test]
fn a_change_of_git_state_costs_few_tokens() {
    let project = project([shell("git checkout -q -b topic"), done()]);
    project.exec(&["--auto", "high", "go"]).exits(0);
    let added = project.last_request().user_texts().pop().unwrap();
    assert_has(&added, "Git branch: topic");
    assert!(tiktoken_rs::o200k_base_singleton().encode_ordinary(&added).len() < 200);
    project.assert_append_only();
}
