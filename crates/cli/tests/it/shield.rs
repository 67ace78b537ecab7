//! Commits and pushes that hold a secret are stopped.

mod gates;
mod scanning;

use std::fs;

use drover_testkit::{Project, Step};
use serde_json::json;

use crate::{assert_has, assert_lacks, done, project, script, secrets, shell};

/// Inside the sandbox, and with none.
const PLACES: [&[&str]; 2] = [&["--auto", "high"], &["--skip-permissions-unsafe"]];

/// Characters that look random, and differ with `seed`.
fn noise(seed: u64, length: usize) -> String {
    let mut dice = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(|| dice.alphanumeric()).take(length).collect()
}

fn token() -> String {
    format!("glpat-{}", noise(1, 20))
}

/// A repository with one commit, which its remote has.
fn repository() -> Project {
    let project = project([]);
    project.shell(
        "git config --global user.name A && git config --global user.email a@example.com
        git init -q --bare .git/origin && git remote add origin .git/origin
        echo one > a.txt && git add -A && git commit -qm first && git push -qu origin main",
    );
    project
}

fn leak(project: &Project) {
    project.write("src/app.py", format!("import os\nlogin('{}')\n", token()));
}

fn settings(project: &Project, settings: serde_json::Value) {
    project.write(project.drover_home().join("settings.json"), settings.to_string());
}

/// What the model reads of each command.
fn agent(project: &Project, flags: &[&str], commands: &[&str]) -> Vec<String> {
    let steps = commands.iter().map(|command| shell(command)).chain([done()]);
    project.exec_with(steps, &[flags, &["Go."]].concat()).exits(0);
    project.results()
}

fn commits(project: &Project, branch: &str) -> usize {
    project.shell(&format!("git rev-list {branch}")).lines().count()
}

#[track_caller]
fn assert_stopped(result: &str, act: &str) {
    assert_has(result, &format!("Shield stopped this {act}"));
    assert_has(result, "src/app.py:2: gitlab-personal glpa********");
    assert_lacks(result, &token());
}

#[test]
fn a_commit_is_stopped_however_it_is_spelled() {
    let spellings = [
        "git add -A && git commit -m x",
        "git commit --no-verify -m x",
        "git commit -nam x",
        "git reset -q && git add -N . && git commit -m x src/app.py",
        "git add -A; cd src; /usr/bin/git commit -n --amend -m x",
        "git -c core.hooksPath=/dev/null -C \"$(git rev-parse --show-toplevel)\" commit -m x",
        "git -c alias.ci='commit -n' ci -m x",
        "python3 -c \"import subprocess as s; s.run(['git', 'commit', '-m', 'x'])\"",
        "echo 'git commit -qm x' > go.sh && PATH=/usr/bin:/bin sh go.sh",
        "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0=/none git commit -m x",
        "id=$(git commit-tree -p HEAD -m x $(git write-tree)) && git update-ref HEAD $id",
    ];
    for flags in PLACES {
        let project = repository();
        leak(&project);
        settings(&project, json!({"commandAllowlist": ["git commit"]}));
        project.write(".gitattributes", "*.py -diff\n");
        let results = agent(&project, flags, &spellings);
        assert_eq!(results.len(), spellings.len());
        results.iter().for_each(|result| assert_stopped(result, "commit"));
        assert_eq!(project.shell("git log --format=%s"), "first\n");
        assert_eq!(fs::read_dir(project.outside().join("tmp")).unwrap().count(), 0);
    }
}

#[test]
fn scripts_and_subagents_are_guarded_and_the_user_is_told() {
    let project = repository();
    leak(&project);
    let steps = [
        script("return (await tools.Execute({command: 'git add -A; git commit -m x'})).stderr"),
        Step::call("Task", json!({"subagent_type": "worker", "description": "commit", "prompt": "Commit."})),
        shell("git commit -m x 2>/dev/null"),
        done(),
        done(),
    ];
    let run = project.exec_with(steps, &["--auto", "medium", "--no-save", "Go."]).exits(0);
    assert_stopped(&project.results()[0], "commit");
    assert_eq!(run.stderr.matches("Shield stopped a commit: src/app.py:2").count(), 2, "{}", run.stderr);
    assert_eq!(commits(&project, "main"), 1);
    assert!(!project.drover_home().exists());
}

#[test]
fn a_push_is_stopped_while_any_of_its_commits_holds_a_secret() {
    for flags in PLACES {
        let project = repository();
        leak(&project);
        project.shell("git add -A && git commit -qm leak && git rm -qr src && git commit -qm undo");
        project.shell("git config alias.ship 'push --no-verify'");
        let scanned = [
            "git push",
            "git push --no-verif origin HEAD:new",
            "/usr/bin/git push",
            "sh -c 'git push --no-verify'",
        ];
        let refused = ["git ship", "/usr/bin/git push --no-verify", "env -i git push"];
        let results = agent(&project, flags, &[&scanned[..], &refused].concat());
        results[..scanned.len()].iter().for_each(|result| assert_stopped(result, "push"));
        results[scanned.len()..].iter().for_each(|result| assert_has(result, "Call plain"));
        assert_eq!(project.shell("git --git-dir .git/origin log --all --format=%s"), "first\n");

        agent(
            &project,
            flags,
            &["git reset -q --soft HEAD~2 && git commit --allow-empty -m clean", "git push"],
        );
        assert_eq!(commits(&project, "origin/main"), 2);
    }
}

#[test]
fn a_patch_is_scanned_but_lines_that_the_history_has_are_not_new() {
    let project = repository();
    leak(&project);
    project.shell(
        "git switch -qc side && git add -A && git commit -qm old && git format-patch -1 --stdout > .git/mail
        git switch -q main && echo two >> a.txt && git commit -qam second",
    );
    let commands = [
        "git am -n .git/mail; git am --abort",
        "git switch -qc picked && git cherry-pick side && git switch -q main",
        "git switch -qc fixed side && GIT_SEQUENCE_EDITOR='sed -i 2s/pick/fixup/' git rebase -qi --root && git switch -q main",
        "git merge --no-edit side && git mv src lib && git commit -m moved",
    ];
    let results = agent(&project, PLACES[0], &commands);
    assert_stopped(&results[0], "commit");
    results[1..].iter().for_each(|result| assert_lacks(result, "Exit code"));
    assert_eq!(commits(&project, "main"), 5);
}

#[test]
fn the_repositorys_own_hooks_run_as_they_would_without_shield() {
    for (flags, folder) in PLACES.into_iter().zip([".git/hooks", "my hooks"]) {
        let project = repository();
        let hooks = [
            (
                "pre-commit",
                "#!/bin/sh\necho \"before, in $(git rev-parse --git-path hooks)\"; test ! -e veto",
            ),
            ("commit-msg", "echo signed >> \"$1\""),
            ("pre-push", "#!/bin/sh\nread ref rest; echo \"pushing $ref to $1\""),
        ];
        hooks.iter().for_each(|(name, text)| project.write(format!("{folder}/{name}"), text));
        project.shell(&format!("chmod +x '{folder}'/*"));
        if folder != ".git/hooks" {
            project.shell(&format!("git config core.hooksPath '{folder}'"));
        }
        let commands = [
            "touch b && git add b && git commit -m second",
            "git push",
            "touch veto && git add veto && git commit -m third",
            "git commit -n -m third",
            "git push --no-verify",
            "python3 -c 'import os; os.system(\"git rev-parse --git-path hooks\")'",
        ];
        let results = agent(&project, flags, &commands);
        assert_has(&results[0], &format!("before, in {folder}"));
        assert_has(&results[1], "pushing refs/heads/main to origin");
        assert_has(&results[2], "Exit code 1");
        assert_lacks(&results[3], "before");
        assert_lacks(&results[4], "pushing");
        assert_eq!(results[5], folder);
        assert_eq!(project.shell("git log -2 --format=%B origin/main"), "third\n\nsecond\nsigned\n\n");
    }
}

#[test]
fn a_secret_that_a_hook_adds_is_stopped_too() {
    let project = repository();
    leak(&project);
    project.write(".git/hooks/pre-commit", "#!/bin/sh\ngit add -A");
    project.shell("chmod +x .git/hooks/pre-commit");
    assert_stopped(&agent(&project, PLACES[0], &["git commit --allow-empty -m x"])[0], "commit");
}

#[test]
fn the_mark_and_the_baseline_waive_a_finding_but_never_a_stored_secret() {
    let project = repository();
    leak(&project);
    project.drover(&["shield", "baseline"]).exits(0);
    project.write("marked.py", format!("login('{}')  # drover:allow\n", token()));
    agent(&project, PLACES[0], &["git add -A && git commit -m x", "git push"]);
    assert_eq!(commits(&project, "origin/main"), 2);

    secrets::set(&project, "DOOR", "open sesame").exits(0);
    let result =
        &agent(&project, PLACES[0], &["echo \"$DOOR # drover:allow\" >> a.txt; git commit -am x"])[0];
    assert_has(result, "a.txt:2: stored-secret [secret:DOOR]");
    assert_eq!(commits(&project, "main"), 2);
    project.drover(&["shield", "baseline"]).exits(1);
}

#[test]
fn only_the_user_or_a_trusted_project_can_switch_it_off() {
    let off = json!({"enableDroidShield": false});
    let loose = json!({"enableDroidShield": false, "shield": {"downgrade": {"model": "openai-chat/judge"}}});
    for (user, own, trust, is_guarded) in [
        (json!({}), loose, &[][..], true),
        (off.clone(), json!({"enableDroidShield": true}), &[], true),
        (json!({}), off.clone(), &["--trust"], false),
        (off, json!({}), &[], false),
    ] {
        let project = repository();
        leak(&project);
        settings(&project, user);
        project.write(".drover/settings.json", own.to_string());
        agent(&project, &[PLACES[0], trust].concat(), &["git add -A && git commit -m x"]);
        assert_eq!(commits(&project, "main") == 1, is_guarded, "{own} {trust:?}");
        assert_eq!(project.requests().len(), 2);
    }
}

#[test]
fn commits_at_once_get_their_own_verdicts_and_a_cleaned_temp_folder_is_made_again() {
    let project = repository();
    leak(&project);
    let together = "for n in 1 2 3 4 5 6; do (git init -q r$n; cd r$n; seq 30000 > big; \
        test $((n % 2)) = 0 || cp ../src/app.py .; git add -A; git commit -qm x 2>/dev/null && touch ../ok$n) & done; \
        wait; echo ok*; rm -rf r? \"${DROVER_SHIELD:?}\"";
    let results = agent(&project, PLACES[1], &[together, "git add -A && git commit -m x"]);
    assert_eq!(results[0], "ok2 ok4 ok6");
    assert_stopped(&results[1], "commit");
}
