//! The commands that report on a session or change its settings.

use super::*;
use crate::{assert_has, assert_lacks, done, shell};

#[test]
fn help_lists_the_commands_and_the_keys() {
    open(&project([]), &[]).press("?").sees("paste a picture").looks_like("help");
}

#[test]
fn the_manual_names_every_command_and_every_action() {
    let manual = include_str!("../../../../../docs/terminal.md");
    let project = project([]);
    let help = open(&project, &["/help"]).sees("paste a picture").screen().text();
    for name in Regex::new(r" (/[a-z]+) ").unwrap().captures_iter(&help) {
        assert_has(manual, &format!("`{}", &name[1]));
    }
    configure(&project, json!({"keys": {"unknown": []}}));
    let mut terminal = launch(command(&project, &[]));
    terminal.exit_code();
    let complaint = terminal.screen().text();
    for action in complaint.split_once("The actions are: ").unwrap().1.trim().split(", ") {
        assert_has(manual, &format!("`{action}`"));
    }
}

#[test]
fn cost_context_and_doctor_report_on_the_session() {
    let project = project([done().with_usage(120_000, 2_000)]);
    let terminal = open(&project, &["Go"]);
    terminal.finishes("Done.").enter("/cost").sees("total").sees(" 2.0k ");
    terminal.enter("/context").sees("about 122k tokens").sees("Compacted past 250k");
    terminal
        .enter("/doctor")
        .sees("anthropic/claude-sonnet-5-5 at http://127.0.0.1")
        .sees("sandbox.enabled is false");
    save_picture(&terminal, "reports");
}

#[test]
fn diff_shows_what_a_shell_command_changed() {
    let project = project([shell("echo 'limit = 25' > config.py; echo new > added.txt"), done()]);
    project.write("config.py", "limit = 10\n");
    let terminal = open(&project, &["--auto", "high"]);
    terminal.enter("/diff").sees("changed no file").ask("Go", "Done.");
    terminal.enter("/diff").sees("Changes").looks_like("diff");
}

#[test]
fn a_side_question_stays_out_of_the_history() {
    let project = project([done(), Step::text("Forty-two."), Step::text("Next.")]);
    let terminal = open(&project, &["Go"]);
    terminal.finishes("Done.").enter("/btw what is six times seven?").sees("Forty-two.").ask("On", "Next.");
    let requests = project.requests();
    assert_eq!(requests[1].extends(&requests[0]), Ok(()));
    assert_lacks(&requests[2].body.to_string(), "six times");
}

#[test]
fn compact_and_init_start_turns() {
    let project = project([done(), Step::text("A summary of it all."), Step::text("Written.")]);
    let terminal = open(&project, &["Go"]);
    terminal.finishes("Done.").ask("/compact keep the names", "compacted");
    assert_has(&last_said(&project), "keep the names");
    terminal.ask("/init", "Written.");
    assert_lacks(&terminal.screen().text(), "cache broke");
    assert_has(&last_said(&project), "AGENTS.md");
    assert_has(&project.last_request().user_texts().concat(), "A summary of it all.");
}

#[test]
fn copy_and_export_take_the_conversation_elsewhere() {
    let project = project([Step::text("Run:\n```sh\nls -l\n```\nThat is all.")]);
    let terminal = open(&project, &["Go"]);
    terminal.finishes("That is all.").enter("/copy code").sees("Copied");
    assert_eq!(terminal.screen().received("\x1b]52;c;bHMgLWw=\x07"), 1);
    terminal.enter("/export talk.html").sees("Exported to talk.html");
    assert_has(&project.read("talk.html"), "<p>That is all.</p>");
    project.write("notes.md", "mine");
    terminal.enter("/export notes.md").sees("Cannot write notes.md");
    assert_eq!(project.read("notes.md"), "mine");
}

#[test]
fn the_router_is_picked_shown_and_kept_when_the_effort_changes() {
    let project = project([done(), Step::http(402, &[], "no credit"), Step::text("Other.")]);
    let ours = json!({"model": "ours", "provider": "openai", "baseUrl": project.server.url()});
    configure(
        &project,
        json!({"customModels": [ours], "fallbackModels": ["custom:ours"],
        "router": {"pool": ["claude-haiku-5-5", "claude-opus-5-6"]}}),
    );
    let terminal = open(&project, &[]);
    terminal.enter("/model").sees("the router chooses").press("custom").sees("custom:ours").press(ESC);
    terminal.loses("Choose a model").enter("/model auto").sees("auto: claude");
    terminal.ask("Fix the typo", "Done.").sees("(a small edit)").sees("auto: claude-haiku-5-5");
    terminal.enter("/model high").sees("auto: claude-haiku-5-5 high");
    terminal.ask("Find the deadlock", "Other.").sees("custom:ours takes over").sees("auto: custom:ours");
    assert_eq!(crate::asked(&project), ["claude-haiku-5-5", "claude-opus-5-6", "ours"]);
}

#[test]
fn keys_are_fetched_before_the_first_prompt() {
    let project = project([]).on("auto");
    let marks = ["worker", "planner"].map(|name| (name, project.outside().join(name)));
    let entries = marks.each_ref().map(|(name, mark)| {
        json!({"model": name, "provider": "openai", "baseUrl": project.server.url(), "maxContextLimit": 64_000,
            "apiKeyHelper": format!("touch {}; echo key", mark.display())})
    });
    let router = json!({"pool": ["custom:worker", "claude-opus-5-6"], "planner": "custom:planner"});
    configure(&project, json!({"customModels": entries, "router": router}));
    let _terminal = open(&project, &[]);
    drover_testkit::wait_until("the helpers have run", || marks.iter().all(|(_, mark)| mark.exists()));
    assert_eq!(project.server.connections(), 0);
}

#[test]
fn the_model_and_its_effort_change_between_turns() {
    let project = project([done(), Step::text("Other.")]);
    let terminal = open(&project, &["Go"]);
    terminal.finishes("Done.").enter("/model nowhere/at-all").sees("does not name a model");
    terminal.enter("/model").sees("Choose a model").press("openai/gpt-6.2-sol").loses("in use").press(ENTER);
    terminal.sees("How hard").press("6").sees("gpt-6.2-sol high").ask("On", "Other.");
    let body = project.last_request().body;
    assert_eq!((&body["model"], &body["reasoning"]["effort"]), (&json!("gpt-6.2-sol"), &json!("high")));
    terminal.enter("/new").sees("New session").sees("gpt-6.2-sol high");
}

#[test]
fn a_setting_is_saved_beside_the_users_comments() {
    let project = project([]);
    let file = project.drover_home().join("settings.json");
    project.write(&file, "{\n  // mine\n  \"theme\": \"factory-dark\"\n}\n");
    let terminal = open(&project, &[]);
    terminal.sees("theme is \"factory-dark\"").enter("/settings").sees("Notifications").press("1");
    terminal.sees("Set theme").press("3").sees("Saved: theme is light");
    assert_eq!(project.read(file), "{\n  // mine\n  \"theme\": \"light\"\n}\n");
}
