//! Typing, pasting, completing and rebinding.

use super::*;
use crate::{assert_has, assert_lacks, done, png};

#[test]
fn a_paste_never_submits_with_or_without_brackets() {
    let project = project([done()]);
    let text: String = (1..=200).map(|number| format!("line {number}\n")).collect();
    let terminal = open(&project, &[]);
    terminal.paste(&text).sees("[Pasted 200 lines #1]").press(" and ").sees("#1] and");
    terminal.press("one\rtwo\r").sees("  two");
    assert_eq!(project.requests().len(), 0);
    terminal.ask("three", "Done.");
    assert_eq!(last_said(&project), format!("{text} and one\ntwo\nthree"));
}

#[test]
fn the_real_cursor_sits_at_the_caret_among_wide_characters() {
    let terminal = open(&project([]), &[]);
    let at = |before: &str, column: usize| {
        terminal.until(before, |screen| screen.cursor() == Some((before.into(), column)));
    };
    terminal.press("日本語ab");
    at("❯ 日本語ab", 10);
    terminal.press(&ctrl('b').repeat(3));
    at("❯ 日本", 6);
    // An input method sends what was composed all at once, and the row must wrap between characters.
    terminal.press(&"漢".repeat(44));
    at("  漢漢漢", 8);
}

#[test]
fn a_newline_needs_no_shift_enter_and_its_key_can_be_rebound() {
    let project = project([done(), Step::text("Again.")]);
    let mut terminal = open(&project, &[]);
    for (line, newline) in [("a", "\n"), ("b", "\x1b\r"), ("c", "\x1b[13;2u"), ("d\\", ENTER)] {
        terminal.press(line).sees(&format!(" {line}\n")).press(newline);
        terminal.until("a new row", |screen| screen.cursor().is_some_and(|(row, _)| row.trim().is_empty()));
    }
    terminal.ask("e", "Done.");
    assert_eq!(last_said(&project), "a\nb\nc\nd\ne");
    terminal.quit();

    configure(&project, json!({"keys": {"newline": ["Enter", "F2"], "Submit": "Ctrl-S"}}));
    let terminal = open(&project, &[]);
    terminal.press(&format!("a\rb\x1bOQc{}", ctrl('s'))).finishes("Again.");
    assert_eq!(last_said(&project), "a\nb\nc");
}

#[test]
fn a_binding_that_cannot_work_stops_the_start() {
    let project = project([]);
    for (keys, complaint) in [
        (json!({"newline": "ctrl+jay"}), "`ctrl+jay` in `keys` is not a key"),
        (json!({"linefeed": "f2"}), "no action named `linefeed`"),
        (json!({"newline": "enter"}), "leaves no key for `submit`"),
        (json!(["f2"]), "must be like"),
    ] {
        configure(&project, json!({"keys": keys}));
        let mut terminal = launch(command(&project, &[]));
        assert_eq!(terminal.exit_code(), Some(2));
        assert_has(&terminal.screen().text(), complaint);
    }
}

#[test]
fn keys_typed_before_the_start_are_kept() {
    let project = project([done()]);
    let terminal = Terminal::start(command(&project, &[]), SIZE, Palette::Dark, "early wo");
    terminal.sees("❯ early wo").ask("rds", "Done.");
    assert_eq!(last_said(&project), "early words");
}

#[test]
fn files_and_commands_complete() {
    let project = project([done()]);
    for name in ["src/cart.py", "src/checkout page.py", "docs/cache/art.md", "build/cart.o"] {
        project.write(name, "");
    }
    project.write(".gitignore", "build/");
    let terminal = open(&project, &[]);
    terminal.press("/re").looks_like("complete-command").press(&ctrl('u'));
    terminal.press("Read @cart").sees("src/cart.py").looks_like("complete-file");
    terminal.press("\t@chpa").sees("checkout page").press(ENTER).sees("page.py\"").ask("now", "Done.");
    assert_eq!(last_said(&project), "Read @src/cart.py @\"src/checkout page.py\" now");
    terminal.enter("/nonsense").sees("There is no /nonsense");
}

#[test]
fn earlier_prompts_come_back_from_other_sessions() {
    let project = project([done(), done(), Step::text("Again.")]);
    project.exec(&["the older prompt"]).exits(0);
    project.exec(&["the newer prompt"]).exits(0);
    let terminal = open(&project, &[]);
    terminal.press(&ctrl('r')).sees("the newer prompt").press("old").loses("newer").press(ENTER);
    terminal
        .loses("Earlier prompts")
        .press(UP)
        .sees("❯ the newer prompt")
        .press(DOWN)
        .sees("❯ the older prompt");
    terminal.ask("", "Again.");
    assert_eq!(last_said(&project), "the older prompt");
}

#[test]
fn the_draft_goes_through_the_users_editor() {
    let project = project([done()]);
    project.write("edit.sh", "printf '%s, edited\\r\\n' \"$(cat \"$1\")\" > \"$1\"");
    let mut drover = command(&project, &[]);
    drover.env("EDITOR", "sh edit.sh");
    launch(drover).sees(READY).press(&format!("draft{}", ctrl('g'))).sees("draft, edited").ask("", "Done.");
    assert_eq!(last_said(&project), "draft, edited");
}

#[test]
fn pictures_go_by_path_or_by_drop_and_a_broken_one_is_named() {
    let project = project([done()]);
    project.write("one.png", png(4, 4));
    project.write("screen shot.png", png(5, 5));
    project.write("broken.png", "not a picture");
    let terminal = open(&project, &[]);
    terminal.paste(&format!("'{}' ", project.path("screen shot.png").display())).sees("[Picture #1]");
    terminal
        .ask(" is like one.png, not broken.png", "Done.")
        .sees("with 2 pictures")
        .sees("a picture is left out");
    assert_eq!(project.last_request().body.to_string().matches("image/png").count(), 2);
}

#[test]
fn a_shell_command_runs_unasked_and_the_model_hears_of_it_with_the_next_prompt() {
    let project = project([done()]);
    configure(&project, json!({"commandBlocklist": ["touch forbidden"]}));
    let terminal = open(&project, &["--auto", "off"]);
    terminal.ask("!echo $((6*7)) | tee made", "\n42\n").ask("!touch forbidden", "denied");
    assert_eq!((project.read("made").as_str(), project.path("forbidden").exists()), ("42\n", false));
    terminal.enter("!echo $$ > pid; sleep 600");
    let pid = project.pid_in("pid");
    terminal.sees("to interrupt").press(ESC).finishes("interrupted");
    assert!(!drover_testkit::is_alive(pid));
    assert_eq!(project.requests().len(), 0);

    terminal.ask("What did I run?", "Done.");
    assert_has(&project.last_request().user_texts().concat(), "echo $((6*7)) | tee made]\n42");
}

#[test]
fn an_interrupt_sends_what_was_steering_and_gives_back_what_was_queued() {
    let project = project([until_released("echo started"), Step::text("Turned."), Step::silence()]);
    let terminal = open(&project, &["--auto", "high", "Go"]);
    terminal.sees("│ started").enter("Not that way").sees("at the next step").press(ESC).finishes("Turned.");
    assert_eq!(last_said(&project), "Not that way");

    terminal.enter("Wait").sees("to interrupt").press("later\t").sees("after this turn").press(ESC);
    terminal.finishes("❯ later");
    assert_lacks(&project.last_request().user_texts().concat(), "later");
}

#[test]
fn what_is_queued_reaches_no_other_session_unasked_and_is_printed_on_leaving() {
    let project = project([Step::silence()]);
    let mut terminal = open(&project, &["Go"]);
    drover_testkit::wait_until("the request", || project.requests().len() == 1);
    terminal.sees("to interrupt").press("later\t").enter("Steer").sees("at the next step");
    terminal.enter("/new").sees("Not sent:\nSteer").sees("New session").finishes("❯ later");

    project.server.push([until_released("echo started"), done(), Step::text("One."), Step::silence()]);
    terminal.press(&ctrl('l')).sees("auto medium").press(&ctrl('l')).sees("auto high").press(ENTER);
    terminal.sees("│ started").press("/new \tfirst\tsecond\t").sees("second  after");
    project.write("release", "");
    drover_testkit::wait_until("both prompts", || project.requests().len() == 5);
    let said = project.last_request().user_texts().concat();
    assert!(said.contains("first") && said.contains("second") && !said.contains("later"));

    terminal
        .sees("❯ second")
        .press("third\t")
        .sees("third  after")
        .press("a draft")
        .sees("a draft")
        .signal("TERM");
    terminal.exit_code();
    assert_has(&terminal.screen().text(), "Not sent:\nthird\na draft");
}

#[test]
fn a_queued_prompt_comes_back_when_the_command_ahead_of_it_fails_asks_or_quits() {
    for (command, sign) in [
        ("/resume nosuch", "no session has"),
        ("/model nosuch/model", "nosuch"),
        ("/new \t/compact", "New session"),
        ("/rename", "Name this session"),
        ("/quit", "Not sent:\nlater"),
    ] {
        let project = project([until_released("echo started"), done()]);
        let terminal = open(&project, &["--auto", "high", "Go"]);
        terminal.sees("│ started").press(&format!("{command} \tlater\t")).sees("later  after");
        project.write("release", "");
        terminal.loses("↳ later").sees(sign);
        match command {
            "/quit" => {}
            "/rename" => _ = terminal.press(ESC).sees("❯ later"),
            _ => _ = terminal.sees("❯ later"),
        }
        assert!(project.log().iter().all(|entry| !entry.to_string().contains("\"later\"")), "{command}");
    }
}

#[test]
fn only_a_sign_that_the_user_can_see_makes_a_command() {
    let project = project([]);
    let terminal = open(&project, &[]);
    let folded = "\n# More".repeat(9);
    let pastes = [format!("!touch ran{folded}"), format!("/quit{folded}"), "![logo](logo.svg)".into()];
    for (number, text) in pastes.iter().enumerate() {
        project.server.push([Step::text(format!("Read {number}."))]);
        terminal.paste(text).ask("", &format!("Read {number}."));
        assert_eq!(&last_said(&project), text);
    }
    project.server.push([Step::silence()]);
    terminal
        .enter("Wait")
        .sees("to interrupt")
        .press("!true\ttouch ran\t")
        .sees("touch ran  after")
        .press(ESC);
    terminal.finishes("❯ touch ran\n").sees("Not run, but in the history: !true");
    assert!(!project.path("ran").exists());
}
