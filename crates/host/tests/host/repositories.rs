//! Reading a repository's root and branch.

use drover_host::{Workspace, git};

use crate::scratch::Scratch;

#[test]
fn the_root_and_branch_are_found_from_below() {
    let scratch = Scratch::new();
    scratch.put(".git/HEAD", "ref: refs/heads/feature/x\n");
    // A stray `.git` folder is not a repository.
    scratch.put("src/.git/config", "");
    assert_eq!(git::root(&scratch.path("src")).as_deref(), Some(scratch.dir()));
    assert_eq!(Workspace::new(scratch.path("src"), scratch.spill().clone()).root(), scratch.dir());
    assert_eq!(git::head(scratch.dir()).as_deref(), Some("feature/x"));
}

#[test]
fn a_worktree_has_its_own_root_and_head() {
    let scratch = Scratch::new();
    scratch.put(".git/HEAD", "ref: refs/heads/main\n");
    scratch.put(".git/worktrees/side/HEAD", "0123456789abcdef0123456789abcdef01234567\n");
    scratch.put("side/.git", "gitdir: ../.git/worktrees/side\n");
    assert_eq!(git::root(&scratch.path("side")), Some(scratch.path("side")));
    assert_eq!(git::head(&scratch.path("side")).as_deref(), Some("0123456"));
}

#[test]
fn without_a_repository_the_root_is_the_working_directory() {
    let scratch = Scratch::new();
    assert_eq!((scratch.root(), git::head(scratch.dir())), (scratch.dir(), None));
}
