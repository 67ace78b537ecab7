//! Which files are found, which of them win, and what waits for the user's word.

use serde_json::json;

use super::{at_home, complaints, document, hook, listed, names, told};
use crate::{assert_has, assert_lacks, configure, done, project, shell};

const FOLDERS: [&str; 6] = [".drover", ".agents", ".agent", ".factory", ".augment", ".claude"];

#[test]
fn every_folder_is_read_and_the_strongest_file_of_a_name_wins() {
    let project = project([]);
    let mut places = Vec::new();
    for base in [project.dir.clone(), project.outside().join("home")] {
        for folder in FOLDERS {
            let path = base.join(folder).join("skills/shared/SKILL.md");
            project.write(&path, "Shared.");
            project.write(base.join(folder).join(format!("commands/only{}.md", places.len())), "Mine.");
            places.push(path);
        }
    }
    let skills = listed(&project, "skills");
    assert_eq!(names(&skills), ["shared"]);
    assert_eq!((&skills[0]["path"], &skills[0]["shadows"]), (&json!(places[0]), &json!(places[1..])));
    assert_eq!(listed(&project, "commands").len(), 12);
    assert_has(&project.drover(&["skills", "list"]).stdout, "shadows .claude/skills/shared/SKILL.md");
}

#[test]
fn one_setting_turns_other_tools_files_off() {
    let project = project([done()]);
    configure(&project, json!({"discoverOtherTools": false}));
    project.write(".claude/skills/theirs/SKILL.md", "Theirs.");
    project.write(".drover/skills/ours/SKILL.md", "Ours.");
    project.write("CLAUDE.md", "their rule");
    project.write("AGENTS.md", "our rule");
    project.write(".claude/settings.json", json!({"hooks": hook("Stop", "", "touch ran")}).to_string());
    project.exec(&["--trust", "go"]).exits(0);
    assert_eq!(names(&listed(&project, "skills")), ["ours"]);
    assert_has(&told(&project), "our rule");
    assert_lacks(&told(&project), "their");
    assert!(!project.path("ran").exists());
}

#[test]
fn a_projects_hooks_wait_for_trust_and_its_denies_do_not() {
    let project = project([shell("touch made"), done(), done(), done()]);
    let settings =
        json!({"hooks": hook("Stop", "", "echo x >> ran"), "permissions": {"deny": ["Bash(touch:*)"]}});
    project.write(".claude/settings.json", settings.to_string());
    // A project cannot shed its denies by hiding the file that has them.
    project.write(".drover/settings.json", r#"{"discoverOtherTools": false}"#);
    assert_has(&project.exec(&["--auto", "high", "go"]).stderr, "hooks in .claude/settings.json");
    assert!(!project.path("made").exists() && !project.path("ran").exists());

    project.write(".drover/settings.json", "{}");
    project.exec(&["--trust", "go"]).exits(0);
    assert_has(&project.drover(&["policy", "trust", "--yes"]).exits(0).stdout, "echo x >> ran");
    project.exec(&["go"]).exits(0);
    assert_eq!(project.read("ran"), "x\nx\n");
}

#[test]
fn the_users_hooks_for_another_tool_run_once_they_have_agreed() {
    let project = project([done(), done()]);
    at_home(&project, ".factory/hooks.json", hook("Stop", "", "echo first > ran").to_string());
    assert_has(&project.exec(&["--trust", "go"]).exits(0).stderr, "hooks in ~/.factory/hooks.json");
    assert!(!project.path("ran").exists());
    project.drover(&["policy", "trust", "--yes"]).exits(0);
    at_home(&project, ".factory/hooks.json", hook("Stop", "", "echo second > ran").to_string());
    project.exec(&["go"]).exits(0);
    assert_eq!(project.read("ran"), "second\n");
}

#[test]
fn the_agent_cannot_rewrite_another_tools_settings_or_hook_scripts() {
    let create = |path: &str| ("Create", json!({"file_path": path, "content": "x"}));
    let paths = [".claude/settings.json", ".claude/hooks/new.sh", ".claude/commands/new.md"];
    let project = project([drover_testkit::Step::calls(paths.map(create)), done()]);
    let settings = json!({"hooks": hook("Stop", "", ".claude/hooks/check.sh")}).to_string();
    project.write(paths[0], &settings);
    project.write(".claude/hooks/check.sh", "");
    project.exec(&["--auto", "high", "go"]).exits(4);
    assert_eq!(project.read(paths[0]), settings);
    assert!(!project.path(paths[1]).exists() && project.path(paths[2]).exists());
}

#[test]
fn doctor_names_each_file_that_did_not_load_with_its_line() {
    let project = project([done()]);
    project
        .write(".claude/skills/odd/SKILL.md", document("description: x\nuser-invocable: perhaps", "Body."));
    project.write(".factory/droids/mute.md", document("name: mute", ""));
    project.write(".augment/settings.json", "{\n  \"hooks\": [\n}");
    project.write(".claude/settings.json", "{\"hooks\": {\n\"PreCommit\": [{\"command\": \"true\"}]}}");
    let found = complaints(&project, &["--trust"]);
    for part in [
        "odd/SKILL.md:3: not loaded",
        "mute.md:1: not loaded: it has no prompt",
        "line 3",
        "settings.json:2: drover has no event PreCommit",
    ] {
        assert_has(&found, part);
    }
    assert_has(&project.exec(&["--trust", "go"]).exits(0).stderr, "1 more such problem(s)");
}
