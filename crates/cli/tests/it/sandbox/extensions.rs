//! Hooks and skills beside the sandbox.

use serde_json::json;

use super::{HIGH, plan, results, site};
use crate::extensions::hook;
use crate::{assert_has, configure, done};

#[test]
#[ignore = "needs bubblewrap"]
fn a_hook_runs_unconfined_unless_a_setting_confines_it() {
    for confined in [false, true] {
        let project = site();
        let hooks = hook("Stop", "", "touch inside ~/outside");
        configure(&project, json!({"hooks": hooks, "sandbox": {"confineHooks": confined}}));
        project.exec_with([done()], HIGH).exits(0);
        assert!(project.path("inside").exists());
        assert_eq!(project.outside().join("home/outside").exists(), !confined);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_can_run_a_skills_script_and_cannot_change_a_hooks() {
    let project = site();
    project.write(project.drover_home().join("skills/greet/greet.sh"), "echo hello");
    project.write(".claude/settings.json", json!({"hooks": hook("Stop", "", "true")}).to_string());
    project.write(".claude/hooks/check.sh", "true");
    plan(
        &project,
        &["sh ~/.drover/skills/greet/greet.sh", "echo false > .claude/hooks/check.sh", "mv .claude moved"],
    );
    project.exec(HIGH);
    assert_has(&results(&project)[0], "hello");
    assert_eq!(project.read(".claude/hooks/check.sh"), "true");
}
