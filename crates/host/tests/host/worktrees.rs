//! Opening and closing git worktrees.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use drover_host::worktree::{self, Closed, Worktree, WorktreeError};

use crate::scratch::{Scratch, assert_has};

const KEPT_CLEAN: Closed = Closed::Kept { changed_files: 0 };

fn sh(dir: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(dir).env_clear().env("PATH", "/usr/bin:/bin");
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn repository() -> Scratch {
    let scratch = Scratch::new();
    scratch.put("src/a", "a");
    scratch.put(".gitignore", "target\n");
    let identity = "git config user.name a; git config user.email a@example.com";
    sh(scratch.dir(), &format!("git init -qb main; {identity}; git add .; git commit -qm first"));
    scratch
}

fn parent(scratch: &Scratch) -> PathBuf {
    scratch.dir().with_file_name("trees")
}

fn open(scratch: &Scratch, branch: &str) -> Worktree {
    worktree::open(scratch.dir(), Some(branch), &parent(scratch)).unwrap()
}

#[test]
fn a_clean_worktree_is_removed_and_its_branch_is_taken_up_again() {
    let scratch = repository();
    let tree = worktree::open(&scratch.path("src"), None, &parent(&scratch)).unwrap();
    let path = parent(&scratch).join("project-wt-main-wt");
    assert_eq!((&tree.path, tree.branch.as_str(), tree.dir()), (&path, "main-wt", path.join("src")));
    sh(&path, "git mv src lib; git commit -qm moved; mkdir target; touch target/out");
    assert_eq!(tree.dir(), path);
    assert_eq!(tree.close().unwrap(), Closed::Removed { commits: 1 });
    assert!(!path.exists());

    let tree = open(&scratch, "main-wt");
    assert!(tree.path.join("lib/a").exists());
    assert_eq!(tree.close().unwrap(), Closed::Removed { commits: 0 });
    assert_eq!(sh(scratch.dir(), "git status -sb"), "## main");
}

#[test]
fn work_that_would_be_lost_keeps_the_worktree() {
    let scratch = repository();
    sh(scratch.dir(), "git config status.showUntrackedFiles no");
    for (work, changed_files, undo) in [
        ("echo b >src/a", 1, "git checkout -q ."),
        ("mkdir new; touch new/a 'new/b\nc'", 2, "rm -r new"),
        ("git checkout -q --detach; git commit -qm x --allow-empty", 0, "git checkout -q side"),
        ("git worktree lock .", 0, "git worktree unlock ."),
    ] {
        let tree = open(&scratch, "side");
        let path = tree.path.clone();
        sh(&path, work);
        assert_eq!(tree.close().unwrap(), Closed::Kept { changed_files }, "{work}");
        sh(&path, undo);
        let tree = open(&scratch, "side");
        assert_eq!(tree.path, path);
        assert_eq!(tree.close().unwrap(), Closed::Removed { commits: 0 }, "{work}");
    }
}

#[test]
fn a_worktree_that_another_made_or_uses_is_kept() {
    let scratch = repository();
    sh(scratch.dir(), "git worktree add -q ../theirs");
    let tree = open(&scratch, "theirs");
    assert_eq!(tree.path, scratch.dir().with_file_name("theirs"));
    assert_eq!(tree.close().unwrap(), KEPT_CLEAN);

    let (first, second) = (open(&scratch, "shared"), open(&scratch, "shared"));
    assert_eq!(first.close().unwrap(), KEPT_CLEAN);
    let from_inside = worktree::open(&second.path, Some("shared"), &parent(&scratch)).unwrap();
    assert_eq!(from_inside.close().unwrap(), KEPT_CLEAN);
    assert_eq!(second.close().unwrap(), Closed::Removed { commits: 0 });
}

#[test]
fn a_worktree_can_start_from_another_or_from_a_detached_head() {
    let scratch = repository();
    let outer = open(&scratch, "outer");
    let commit =
        sh(&outer.path, "git commit -qm x --allow-empty; git checkout -q --detach; git rev-parse HEAD");
    let inner = worktree::open(&outer.path, None, &parent(&scratch)).unwrap();
    assert_eq!(inner.path, parent(&scratch).join(format!("project-wt-{}-wt", &commit[..7])));
    assert_eq!(sh(&inner.path, "git rev-parse HEAD"), commit);
}

#[test]
fn a_worktree_whose_folder_was_deleted_is_made_again() {
    let scratch = repository();
    let path = open(&scratch, "side").path;
    fs::remove_dir_all(&path).unwrap();
    assert_eq!(open(&scratch, "side").path, path);
    assert!(path.join("src/a").exists());
}

#[test]
fn branches_opened_at_once_each_get_their_own_folder() {
    let scratch = &repository();
    let long = "語".repeat(70);
    let branches = ["a/b", "a-b", "a+b", "$(c);d", "e", &long];
    let trees = std::thread::scope(|threads| {
        branches
            .map(|branch| threads.spawn(move || open(scratch, branch)))
            .map(|thread| thread.join().unwrap())
    });
    for (tree, branch) in trees.into_iter().zip(branches) {
        assert_eq!(tree.path.parent().unwrap(), parent(scratch));
        assert_eq!(sh(&tree.path, "git branch --show-current"), branch);
        assert_eq!(tree.close().unwrap(), Closed::Removed { commits: 0 });
    }
}

#[test]
fn what_cannot_be_opened_is_explained() {
    let error = |scratch: &Scratch, branch| {
        worktree::open(scratch.dir(), Some(branch), &parent(scratch)).unwrap_err()
    };
    let scratch = Scratch::new();
    assert_has(error(&scratch, "side"), "not in a git repository");
    sh(scratch.dir(), "git init -q");
    assert_has(error(&scratch, "side"), "has no commit");

    let scratch = repository();
    assert_has(error(&scratch, "main"), "checked out in the main tree");
    for branch in ["", "-f", "--detach", "../up", "/abs", "a b", "@{-1}", "@", "HEAD", "a\0", "a\nb"] {
        assert!(matches!(error(&scratch, branch), WorktreeError::InvalidBranch(_)), "{branch}");
    }
    assert!(!parent(&scratch).exists());
    assert_has(error(&scratch, "main/below"), "refs/heads/main");
}
