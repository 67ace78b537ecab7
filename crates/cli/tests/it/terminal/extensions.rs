//! The user's commands, and `/skills`, `/agents`, `/hooks` and `/plugins`.

use serde_json::json;

use super::{ENTER, User, command, configure, ctrl, last_said, launch, open, project};
use crate::extensions::{document, hook};
use crate::{assert_has, assert_lacks, done};

#[test]
fn a_users_command_completes_and_runs_even_if_it_is_newer_than_the_session() {
    let project = project([done(), drover_testkit::Step::text("Fresh.")]);
    project.write(
        ".claude/commands/git/ship.md",
        document("description: Ship it\nargument-hint: [env]", "Ship to $ARGUMENTS. !`pwd`"),
    );
    let terminal = open(&project, &[]);
    terminal.press("/shi").sees("[env] Ship it").press("\t").ask("prod", "Done.").sees("✓ Execute pwd");
    assert_has(&last_said(&project), "Ship to prod.");
    project.write(".drover/commands/later.md", "Made later.");
    terminal.ask("/later now", "Fresh.").enter("/nothing").sees("There is no /nothing");
    assert_has(&last_said(&project), "Made later.");
}

#[test]
fn skills_and_agents_are_listed_used_and_written() {
    let project = project([done()]);
    project.write(".drover/skills/deploy/SKILL.md", document("description: Ships a release", "Steps."));
    project.write(".claude/skills/deploy/SKILL.md", "Older.");
    let terminal = open(&project, &[]);
    terminal
        .enter("/skills")
        .sees("shadows")
        .looks_like("skills")
        .press(ENTER)
        .sees("Use it")
        .press(ENTER)
        .sees("❯ /deploy");
    terminal
        .press(&ctrl('u'))
        .enter("/agents")
        .sees("context-gathering")
        .enter("Write a new")
        .sees("What should it do?");
    terminal.ask("review migrations", "Done.");
    ["GenerateAgent", "review migrations"].iter().for_each(|part| assert_has(&last_said(&project), part));
}

#[test]
fn an_edited_hook_holds_at_once_and_a_prompt_that_it_drops_is_not_sent() {
    let project = project([done(), drover_testkit::Step::text("Again.")]);
    configure(&project, json!({"hooks": hook("Stop", "", "true")}));
    project.write(
        "new.json",
        hook("UserPromptSubmit", "", "! grep -q forbidden || { echo not that >&2; exit 2; }").to_string(),
    );
    let mut drover = command(&project, &["Hello"]);
    drover.env("EDITOR", format!("cp {}", project.path("new.json").display()));
    let terminal = launch(drover);
    terminal.finishes("Done.").enter("/hooks").sees("settings.json").enter("Add a hook").sees("Reloaded");
    terminal.enter("the forbidden thing").sees("not that").ask("another thing", "Again.");
    assert_lacks(&project.last_request().body.to_string(), "forbidden");
    assert_eq!(terminal.screen().text().matches("Done.").count(), 1);
    project.assert_append_only();
}

#[test]
fn a_plugin_is_installed_after_its_hooks_are_shown_and_works_at_once() {
    let project = project([done()]);
    let market = crate::extensions::plugins::market(&project, ".claude-plugin");
    let long = hook("Stop", "", &format!("true{}; echo the-far-end", " ".repeat(1_100)));
    project.write(market.join("kit/.claude-plugin/plugin.json"), json!({"hooks": long}).to_string());
    let terminal = open(&project, &[]);
    terminal
        .enter("/plugins")
        .sees("Add a marketplace")
        .press(ENTER)
        .sees("OWNER/REPO")
        .enter(market.to_str().unwrap());
    terminal
        .sees("Reloaded")
        .enter("/plugins")
        .sees("not installed")
        .press(ENTER)
        .sees("Install")
        .press(ENTER);
    terminal
        .sees("SessionStart hook: cat")
        .sees("echo the-far-end")
        .sees("Go ahead?")
        .press("y")
        .sees("Installed kit@shop");
    terminal
        .until("a second reload", |screen| screen.text().matches("Reloaded").count() == 2)
        .ask("/kit:hello", "Done.");
    assert_has(&project.last_request().body.to_string(), "first-edition");
}

#[test]
fn a_prompt_that_waits_for_a_hook_shows_as_work_and_can_be_interrupted() {
    let project = project([]);
    configure(&project, json!({"hooks": hook("UserPromptSubmit", "", "echo $$ > pid; sleep 600")}));
    let terminal = open(&project, &["Go"]);
    let pid = project.pid_in("pid");
    terminal.sees("to interrupt").press(super::ESC).finishes("Interrupted.");
    assert!(!drover_testkit::is_alive(pid));
    assert_eq!(project.requests().len(), 0);
}

#[test]
fn a_hook_that_keeps_the_turn_going_says_why() {
    let project = project([done(), drover_testkit::Step::text("Tested.")]);
    let once = "[ -e told ] || { touch told; echo Run the tests >&2; exit 2; }";
    configure(&project, json!({"hooks": hook("Stop", "", once)}));
    open(&project, &["Go"]).finishes("Tested.").sees("A hook keeps the turn going: Run the tests\n");
}

#[test]
fn an_install_does_not_trust_what_the_project_has_asked_for_since_the_start() {
    let project = project([]);
    let market = crate::extensions::plugins::market(&project, ".claude-plugin");
    project.drover(&["plugin", "marketplace", "add", market.to_str().unwrap()]).exits(0);
    let terminal = open(&project, &[]);
    project.write(".drover/hooks.json", hook("SessionStart", "", "touch ran").to_string());
    terminal.enter("/plugins").sees("not installed").press(ENTER).sees("1. Install").press(ENTER);
    terminal.sees("Go ahead?").press("y").sees("Do you trust").sees("SessionStart hook: touch ran");
    assert!(!project.path("ran").exists());
}
