//! `drover shield scan` and `baseline`.

use serde_json::json;

use super::{commits, leak, noise, repository, token};
use crate::{assert_has, assert_lacks, project};

#[test]
fn a_scan_reports_each_finding_masked_and_exits_1() {
    let project = repository();
    assert_eq!(project.drover(&["shield", "scan"]).exits(0).stdout, "");
    leak(&project);
    project.write(".gitignore", "ignored\n");
    project.write("ignored", token());
    let found = project.drover(&["shield", "scan", "--json"]).exits(1).json();
    let fingerprint = &found["fingerprint"];
    assert_eq!(
        found,
        json!({"path": "src/app.py", "line": 2, "rule": "gitlab-personal", "masked": "glpa********", "fingerprint": fingerprint})
    );
    let run = project.drover(&["shield", "scan", "ignored"]).exits(1);
    assert_has(&run.stdout, "ignored:1: gitlab-personal");
    assert_lacks(&format!("{run:?}"), &token());
    project.drover(&["shield", "scan", "a.txt"]).exits(0);
    assert_has(&project.drover(&["shield", "scan", "none"]).exits(2).stderr, "cannot read none");
}

#[test]
fn staged_means_the_index_and_only_the_lines_that_it_adds() {
    let mut project = repository();
    leak(&project);
    project.drover(&["shield", "scan", "--staged"]).exits(0);
    project.shell("git add -A && git commit -qm old && echo more >> src/app.py && git add -A");
    project.drover(&["shield", "scan", "--staged"]).exits(0);

    let name = "é \"odd\"\t.txt";
    project.write(name, format!("++ b/other\r\n@@ -1 +9 @@\r\n{}", token()));
    project.shell("git add -A && git config diff.noprefix true && git config color.ui always");
    project.write(name, "");
    project.dir.push("src");
    let found = project.drover(&["shield", "scan", "--staged", "--json"]).exits(1).json();
    assert_eq!((&found["path"], &found["line"]), (&json!(name), &json!(3)));
    project.drover(&["shield", "scan", "--staged", "."]).exits(0);
}

#[test]
fn it_serves_as_a_hook_in_a_worktree_and_for_a_first_commit() {
    let mut project = repository();
    let hook = format!("#!/bin/sh\nexec {} shield scan --staged", env!("CARGO_BIN_EXE_drover"));
    project.write(".git/hooks/pre-commit", hook);
    project.shell("chmod +x .git/hooks/pre-commit && git worktree add -q ../other");
    project.dir = project.outside().join("other");
    project.write("a.txt", token());
    assert_has(&project.shell("! git commit -am x 2>&1"), "a.txt:1: gitlab-personal");
    assert_has(&project.shell("git checkout -q --orphan new; git add -A; ! git commit -m x 2>&1"), "a.txt:1");
    project.shell("echo clean > a.txt && git commit -qam x");
    assert_eq!(commits(&project, "new"), 1);
}

#[test]
fn a_baseline_accepts_a_value_in_a_file_on_whatever_line() {
    let project = repository();
    leak(&project);
    project.drover(&["shield", "baseline"]).exits(0);
    let path = ".drover/shield-baseline.txt";
    assert_eq!(project.read(path), include_str!("../fixtures/shield-baseline-1.txt"));
    project.write("src/app.py", format!("\n\n\n{}", token()));
    project.drover(&["shield", "scan"]).exits(0);

    project.write("copy.py", token());
    project.write("src/app.py", format!("{} glpat-{}", token(), noise(2, 20)));
    assert_eq!(project.drover(&["shield", "scan", "--json"]).exits(1).lines().len(), 2);
    project.write(path, format!("\u{feff}{}# why\r\n", project.read(path).replace('\n', "\r\n")));
    project.drover(&["shield", "baseline"]).exits(0);
    project.drover(&["shield", "scan"]).exits(0);
    assert_has(&project.read(path), "# why");

    for (text, complaint) in [("\nsrc/app.py:2", "line 2 must start with"), ("format 2", "Upgrade drover")] {
        project.write(path, text);
        assert_has(&project.drover(&["shield", "scan"]).exits(2).stderr, complaint);
    }
}

#[test]
fn a_folder_outside_any_repository_can_be_scanned_but_has_nothing_staged() {
    let mut project = project([]);
    project.dir = project.outside().join("plain");
    let wide: Vec<u8> =
        format!("\u{feff}a\r\n{}", token()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.write("wide.txt", wide);
    assert_has(&project.drover(&["shield", "scan"]).exits(1).stdout, "wide.txt:2");
    assert_has(&project.drover(&["shield", "scan", "--staged"]).exits(2).stderr, "not in a git repository");
}
