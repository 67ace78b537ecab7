//! Starting, resuming, forking and rewinding, and what all of that leaves in the log.

use serde_json::Value;

use super::*;
use crate::{assert_has, assert_lacks, done, script, shell};

#[test]
fn one_scenario_gives_equivalent_logs_through_every_client() {
    let edit = json!({"file_path": "a.txt", "old_str": "old", "new_str": "new"});
    let steps = [
        Step::call("Read", json!({"file_path": "a.txt"})).with_reasoning("Look first."),
        Step::call("Edit", edit).with_text("Changing it."),
        script("return (await tools.Execute({command: 'cat a.txt'})).stdout"),
        shell("exit 3"),
        done(),
    ];
    let logs = ["non-interactive-cli", "terminal-ui", "acp", "sdk"].map(|name| {
        let project = project(steps.clone());
        project.write("a.txt", "old\n");
        match name {
            "terminal-ui" => {
                let mut terminal = open(&project, &["--auto", "high"]);
                terminal.ask("Change it", "Done.");
                terminal.quit();
            }
            "acp" => {
                let mut editor = crate::acp::editor(&project, &["--auto", "high"], json!({}));
                let session = crate::acp::open(&mut editor, &project);
                editor.call("session/prompt", crate::acp::say(&session, "Change it"));
            }
            "sdk" => {
                let daemon = drover_testkit::Daemon::start(&project, &[]);
                let mut client = daemon.owner();
                let session = client.open(&project, json!({"autonomy": "high"}));
                client.run(&session, "Change it");
            }
            _ => drop(project.exec(&["--auto", "high", "Change it"]).exits(0)),
        }
        let mut log = Value::from(project.log());
        assert_eq!(log[0].as_object_mut().unwrap().shift_remove("client").unwrap(), name);
        forget_accidents(&mut log);
        format!("{log:#}").replace(project.outside().to_str().unwrap(), "")
    });
    assert_has(&logs[0], "\"called\"");
    logs.iter().for_each(|log| assert_eq!(*log, logs[0]));
}

#[test]
fn a_session_that_is_attached_to_goes_on_when_the_terminal_is_left() {
    let project = project([shell("git push"), Step::text("Pushed nothing."), Step::text("A new one.")]);
    let _daemon = drover_testkit::Daemon::start(&project, &[]);
    let attach = || super::launch(project.command(&["attach"]));
    let mut first = attach();
    first.sees(super::READY).enter("Push it").sees("git push").sees("esc to deny").signal("HUP");
    first.exit_code();

    let mut second = attach();
    second.sees("Push it").sees("esc to deny").press(super::ESC).finishes("Pushed nothing.");
    second.enter("/new").sees("New session").ask("More", "A new one.");
    second.quit();
    assert_has(&second.screen().text(), "drover attach ");
    assert_has(&project.drover(&["daemon", "status"]).exits(0).stdout, "hosts 2");
}

#[test]
fn words_for_a_question_that_another_client_answers_go_to_the_draft() {
    let push = |remote| ("Execute", json!({"command": format!("git push {remote}")}));
    let project = project([Step::calls([push("one"), push("two")]), done()]);
    let _daemon = drover_testkit::Daemon::start(&project, &[]);
    let first = launch(project.command(&["attach"]));
    first.sees(READY).enter("Push").sees("esc to deny");
    let second = launch(project.command(&["attach"]));
    second.sees("esc to deny").press("nuse ").sees("❯ use");
    first.press(ESC);
    second.loses("do instead").sees("esc to deny").press("yarn").sees("❯ use yarn");
    first.sees("esc to deny").press(ESC).finishes("Done.");
    project.results().iter().for_each(|result| assert_lacks(result, "fatal"));
}

#[test]
fn another_clients_rewind_closes_a_dialog_and_a_dead_daemon_loses_no_words() {
    let project = project([done(), shell("git push")]);
    let daemon = drover_testkit::Daemon::start(&project, &[]);
    let mut first = launch(project.command(&["attach"]));
    first.sees(READY).ask("One", "Done.").enter("/rewind").sees("esc to go back");
    let second = launch(project.command(&["attach"]));
    second.sees("Done.").enter("/rewind").sees("esc to go back").press(ENTER).sees("1. ").press(ENTER);
    second.sees("Rewound");
    first
        .loses("esc to go back")
        .enter("Push")
        .sees("esc to deny")
        .press("na careful reason")
        .sees("careful reason");
    drop(daemon);
    first.exit_code();
    assert_has(&first.screen().text(), "Not sent:\na careful reason");
}

#[test]
fn a_daemons_turn_is_not_forked_and_is_not_left_without_a_word() {
    let project = project([Step::silence()]);
    let _daemon = drover_testkit::Daemon::start(&project, &[]);
    let terminal = launch(project.command(&["attach"]));
    terminal.sees(READY).enter("Go").sees("to interrupt").enter("/fork").sees("forked between turns");
    let id = project.sessions()[0]["session_id"].as_str().unwrap().to_owned();
    terminal
        .enter("/new")
        .sees(&format!("That session's work goes on. To join it: drover attach {}", &id[..8]));
    assert_has(&project.exec(&["-s", &id, "Me too"]).exits(1).stderr, &format!("`drover attach {id}`"));
}

/// Times, ids, and the fingerprints of requests that hold the folder's name.
fn forget_accidents(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(forget_accidents),
        Value::Object(fields) => {
            let is_header = fields.contains_key("cache_key");
            let accidents = ["at", "duration_ms", "cache_key", "token", "request"];
            fields.retain(|name, _| !(accidents.contains(&name.as_str()) || is_header && name == "id"));
            fields.values_mut().for_each(forget_accidents);
        }
        _ => {}
    }
}

#[test]
fn a_session_in_which_nothing_is_asked_is_not_saved() {
    let project = project([]);
    let mut terminal = open(&project, &[]);
    terminal.press(SHIFT_TAB).sees("─ spec ·").enter("/fork").sees("nothing to fork").enter("/quit");
    assert_eq!(terminal.exit_code(), Some(0));
    assert_eq!(project.sessions().len(), 0);
}

#[test]
fn sessions_are_named_found_and_resumed() {
    let project = project(["Carts hold items.", "Taxes are added.", "Resumed fine."].map(Step::text));
    let mut terminal = open(&project, &["Explain carts"]);
    terminal.finishes("Carts hold").enter("/rename All about carts").sees("is now");
    terminal.enter("/clear").loses("Carts hold").ask("Explain taxes", "Taxes are added.");
    assert_lacks(&project.last_request().body.to_string(), "carts");
    terminal.quit();
    assert_has(&terminal.screen().text(), "drover --resume ");
    assert_eq!(project.sessions()[1]["title"], "All about carts");

    let terminal = open(&project, &["--resume"]);
    terminal.sees("Resume a session").looks_like("resume").press("cart").loses("taxes").press(ENTER);
    terminal.sees("── Resumed").ask("More", "Resumed fine.");
    let requests = project.requests();
    assert_eq!(requests[2].extends(&requests[0]), Ok(()));
}

#[test]
fn a_session_that_is_open_elsewhere_is_refused_and_can_be_forked() {
    let project = project(["First.", "In the copy.", "In the next copy."].map(Step::text));
    let holder = open(&project, &["Go"]);
    holder.finishes("First.");
    let id = project.sessions()[0]["session_id"].as_str().unwrap().to_owned();
    let mut second = launch(command(&project, &["--continue"]));
    assert_eq!(second.exit_code(), Some(1));
    assert!(second.is_restored());
    assert_has(&second.screen().text(), "is open in another drover");

    let terminal = open(&project, &["--fork", &id]);
    terminal
        .sees("First.")
        .enter(&format!("/resume {id}"))
        .sees("is open in another")
        .ask("On", "In the copy.");
    terminal.enter("/fork").sees("Forked").ask("Further", "In the next copy.");
    assert_eq!(project.sessions().len(), 3);
    project.assert_append_only();
}

#[test]
fn a_rewind_previews_and_takes_back_the_files_and_the_conversation() {
    let project = project([shell("echo one > a.txt"), Step::text("First."), shell("echo two > a.txt")]);
    project.server.push(["Second.", "Third."].map(Step::text));
    let terminal = open(&project, &["--auto", "high", "Write one"]);
    terminal.finishes("First.").ask("Write two", "Second.");
    terminal.enter("/rewind").sees("1 path changed since").looks_like("rewind").press(ENTER);
    terminal.sees("What goes back").press(ENTER).sees("1 path went back");
    assert_eq!(project.read("a.txt"), "one\n");

    terminal.ask(" differently", "Third.");
    assert_eq!(last_said(&project), "Write two differently");
    assert_lacks(&project.last_request().body.to_string(), "Second.");
}

#[test]
fn a_long_session_resumes_at_its_end_with_the_rest_in_the_transcript() {
    let project = project((1..=60).map(|turn| Step::text(format!("Answer {turn}."))));
    let mut terminal = open(&project, &[]);
    for turn in 1..=60 {
        terminal.ask(&format!("Prompt {turn}"), &format!("Answer {turn}."));
    }
    terminal.quit();
    let terminal = open(&project, &["--continue"]);
    let printed = terminal.sees("Answer 60.").screen().text();
    assert_has(&printed, "ctrl+o shows all 60 turns");
    assert_lacks(&printed, "Answer 1.");
    terminal.press(&ctrl('o')).sees("Transcript").press("g").sees("Answer 1.");
}

#[test]
fn the_first_prompt_starts_the_code_index() {
    let project = project([done()]);
    (0..200).for_each(|number| project.write(format!("{number}.py"), "walrus = 1\n"));
    let mut terminal = open(&project, &[]);
    terminal.ask("Hello", "Done.");
    drover_testkit::wait_until("the index has a segment", || {
        let mut files = walkdir::WalkDir::new(project.drover_home().join("indexes")).into_iter().flatten();
        files.any(|file| file.path().extension().is_some_and(|ending| ending == "term"))
    });
    terminal.quit();
}
