//! Approvals, plans, questions, trust, and the keys that change the mode.

use super::*;
use crate::{assert_has, assert_lacks, done, shell};

#[test]
fn a_command_is_approved_once_always_or_not_at_all() {
    let project =
        project(["once", "denied", "explained", "always"].map(|name| shell(&format!("mkdir {name}"))));
    project.server.push([shell("rmdir always; true"), shell("mkdir always"), done()]);
    let terminal = open(&project, &["--auto", "off", "Go"]);
    let asked = |command: &str| terminal.sees(&format!("\n  {command}\n"));
    asked("mkdir once").looks_like("approve-command").press(ENTER);
    asked("mkdir denied").press(ESC);
    asked("mkdir explained").press("n").sees("What should the model do").enter("use /tmp");
    asked("mkdir always").press("2");
    asked("rmdir always; true").press("y").finishes("Done.");

    let made = ["once", "denied", "explained", "always"].map(|name| project.path(name).exists());
    assert_eq!(made, [true, false, false, true]);
    assert_has(&project.results()[2], "use /tmp");
    terminal.enter("/permissions").sees("Autonomy for this session").looks_like("permissions");
    terminal.press("3").sees("auto medium");
}

#[test]
fn a_change_is_shown_as_a_diff_before_it_is_made() {
    let edit =
        json!({"file_path": "limits.rs", "old_str": "RETRIES: u32 = 3", "new_str": "RETRIES: u32 = 5"});
    let project =
        project([Step::call("Read", json!({"file_path": "limits.rs"})), Step::call("Edit", edit), done()]);
    project.write("limits.rs", "// How hard to try.\nconst RETRIES: u32 = 3;\nconst WAIT_MS: u64 = 200;\n");
    let terminal = open(&project, &["--auto", "off", "Try harder"]);
    terminal.sees("May drover").looks_like("approve-change");
    assert_has(&project.read("limits.rs"), "= 3;");
    terminal.press("1").finishes("Done.");
    assert_has(&project.read("limits.rs"), "= 5;");
}

#[test]
fn a_command_too_large_for_the_dialog_is_printed_whole() {
    let long =
        format!("touch {}", (0..60).map(|number| format!("file-{number}")).collect::<Vec<_>>().join(" "));
    let project = project([shell(&long)]);
    let terminal = open(&project, &["--auto", "off", "Go"]);
    assert_has(&terminal.sees("Shown in full above").screen().text(), &long);
}

#[test]
fn a_plan_is_revised_and_then_approved() {
    let plan = |text: &str| Step::call("ExitSpecMode", json!({"title": "Add coupons", "plan": text}));
    let create = Step::call("Create", json!({"file_path": "coupon.py", "content": "pass\n"}));
    let project =
        project([plan("1. Add `Coupon`.\n2. Apply it in `total`."), plan("And test it."), create, done()]);
    let terminal = open(&project, &[]);
    terminal
        .press(SHIFT_TAB)
        .sees("─ spec ·")
        .press(SHIFT_TAB)
        .sees("auto low")
        .press(SHIFT_TAB)
        .sees("─ spec ·");
    terminal.enter("Add coupons").sees("Go ahead with this plan?").looks_like("plan");
    terminal.press("n").sees("What should change?").enter("Tests too").sees("And test it.");
    terminal.sees("Go ahead with this plan?").press("y").finishes("Done.").sees("auto low");
    assert_has(&project.results()[0], "Tests too");
    assert_eq!(project.read("coupon.py"), "pass\n");
}

#[test]
fn the_models_question_takes_an_option_or_the_users_own_words() {
    let ask =
        |question| Step::call("AskUser", json!({"question": question, "options": ["SQLite", "Postgres"]}));
    let project = project([ask("Which database?"), ask("And for tests?"), done()]);
    let terminal = open(&project, &["Go"]);
    terminal.sees("2. Postgres").looks_like("question").press(DOWN).press(ENTER);
    terminal.sees("  And for tests?").press("3").sees("Your answer").ask("none at all", "Done.");
    assert_has(&project.results()[0], "Postgres");
    assert_has(&project.results()[1], "none at all");
}

#[test]
fn autonomy_cycles_up_to_the_managed_cap_and_holds_for_the_next_call() {
    let project = project([shell("mkdir made"), done()]);
    project.write(project.outside().join("managed.json"), r#"{"maxAutonomyLevel": "medium"}"#);
    let mut drover = command(&project, &[]);
    drover.env("DROVER_MANAGED_SETTINGS", project.outside().join("managed.json"));
    let terminal = launch(drover);
    terminal.sees("auto low").press(&ctrl('l')).sees("auto medium").press(&ctrl('l')).sees("auto off");
    terminal.enter("Go").sees("May drover run this command?").press(ESC).finishes("Done.");
    assert!(!project.path("made").exists());
}

#[test]
fn a_projects_settings_wait_for_trust() {
    let project = project([shell("mkdir made"), done()]);
    project.write(".drover/settings.json", r#"{"commandAllowlist": ["mkdir"]}"#);
    let mut hooks = crate::extensions::hook("PostToolUse", "Edit|Write", "npm run format\nnpm run lint");
    hooks["SessionEnd"] = json!({"url": "http://127.0.0.1:0/", "allowedEnvVars": ["TOKEN"]});
    project.write(".claude/settings.json", json!({"hooks": hooks}).to_string());
    let mut terminal = launch(command(&project, &["--auto", "off"]));
    terminal.sees("Do you trust").looks_like("trust").press(ENTER).sees("not trusted yet");
    terminal.quit();

    let mut terminal = launch(command(&project, &["--auto", "off", "Go"]));
    terminal.sees("Do you trust").press("y").finishes("Done.");
    assert!(project.path("made").exists());
    terminal.quit();
    assert_lacks(&open(&project, &[]).screen().text(), "trust");
}

#[test]
fn words_that_are_typed_at_a_dialog_go_to_the_draft_and_do_not_answer_it() {
    let project = project([shell("mkdir made"), done()]);
    project.write(".drover/settings.json", r#"{"commandAllowlist": ["mkdir"]}"#);
    let terminal = launch(command(&project, &["--auto", "off", "Go"]));
    // The draft shows only for a moment, so it is looked for in all that the terminal was sent.
    let comes_back = |title: &str, draft: &str| {
        terminal.until(title, |screen| {
            screen.received(draft) > 0
                && screen.visible().contains(title)
                && !screen.visible().contains(draft)
        })
    };
    terminal.sees("Do you trust").press("say so");
    comes_back("Do you trust", "say so").press("2").sees("May drover").press(" any day").paste(" now");
    comes_back("May drover", "day now").press(ENTER).sees("You have a draft");
    terminal.press(ESC).finishes("❯ say so any day now");
    assert!(!project.path("made").exists());
}

#[test]
fn a_question_in_words_does_not_take_the_rest_of_a_draft() {
    let ask = Step::call("AskUser", json!({"question": "Which database?"}));
    let project = project([until_released("echo started"), ask, done()]);
    let terminal = open(&project, &["--auto", "high", "Go"]);
    terminal.sees("│ started").press("rename the").sees("rename the");
    project.write("release", "");
    terminal.sees("1. Answer it").press(" helper");
    terminal.until("the menu again", |screen| {
        screen.received("helper") > 0 && screen.visible().contains("1. Answer it")
    });
    terminal.press("1").sees("Your answer").enter("SQLite").finishes("❯ rename the helper");
    assert_has(&project.results()[1], "answers: SQLite");
}

#[test]
fn a_reload_asks_about_what_newly_needs_trust() {
    let project = project([shell("mkdir made"), done()]);
    let terminal = open(&project, &["--auto", "off"]);
    project.write(".drover/settings.json", r#"{"commandAllowlist": ["mkdir"]}"#);
    terminal.enter("/reload").sees("Do you trust").press("y");
    terminal.until("a second reload", |screen| screen.text().matches("Reloaded").count() == 2);
    terminal.ask("Go", "Done.").sees("auto off");
    assert!(project.path("made").exists());
}
