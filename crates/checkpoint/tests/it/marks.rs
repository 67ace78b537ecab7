//! Marks that overlap, are dropped, or are cut short by a crash.

use drover_checkpoint::{Checkpoints, Error, Scope};

use crate::scratch::{Scratch, both_ways};

#[test]
fn a_change_is_reported_once_by_the_first_mark_to_end() {
    both_ways("echo 0 > a; echo 0 > b; echo 0 > c", |scratch| {
        let job = scratch.checkpoints.begin(Scope::Tree).unwrap();
        scratch.user("echo job > a");
        assert_eq!(scratch.names(&scratch.command("echo 1 > b")), ["b"]);
        assert_eq!(scratch.names(&scratch.tool("c", "echo 1 > c")), ["c"]);
        assert_eq!(scratch.names(&scratch.checkpoints.end(job).unwrap()), ["a"]);

        let tool = scratch.checkpoints.begin(scratch.files("c")).unwrap();
        assert_eq!(scratch.names(&scratch.command("echo 2 > c")), ["c"]);
        assert_eq!(scratch.checkpoints.end(tool).unwrap(), []);
    });
}

#[test]
fn overlapping_changes_to_one_path_form_a_chain() {
    both_ways("echo 0 > a", |scratch| {
        let job = scratch.checkpoints.begin(Scope::Tree).unwrap();
        scratch.user("echo 1 > a");
        let mut changes = scratch.tool("a", "echo 2 > a");
        scratch.user("echo 3 > a");
        changes.extend(scratch.command("echo 4 > a"));
        scratch.user("echo 2 > a");
        changes.extend(scratch.checkpoints.end(job).unwrap());
        assert_eq!(scratch.names(&changes), ["a?", "a", "a?", "a", "a"]);
        assert!(changes.windows(2).all(|pair| pair[0].after == pair[1].before));
    });
}

#[test]
fn a_dropped_mark_claims_nothing() {
    let scratch = Scratch::new("echo 0 > a");
    drop(scratch.checkpoints.begin(Scope::Tree).unwrap());
    scratch.user("echo user > a");
    scratch.undo(&scratch.command("echo agent > a"), false);
    assert_eq!(scratch.user("cat a"), "user\n");
}

#[test]
fn an_open_mark_does_not_report_an_undo() {
    let scratch = Scratch::new("echo 0 > a");
    let changes = scratch.command("echo 1 > a");
    let job = scratch.checkpoints.begin(Scope::Tree).unwrap();
    assert_eq!(scratch.undo(&changes, false).len(), 1);
    assert_eq!(scratch.checkpoints.end(job).unwrap(), []);
}

#[test]
fn a_later_process_recovers_what_changed_since_a_mark() {
    let mut scratch = Scratch::new("mkdir d; echo 0 > d/a; echo 0 > b");
    let before = scratch.state();
    let [tree, files] =
        [Scope::Tree, scratch.files("b")].map(|scope| scratch.checkpoints.begin(scope).unwrap().token());
    scratch.user("rm -r d; echo 1 > b");
    scratch.checkpoints = scratch.reopen();
    scratch.checkpoints.warm();

    assert_eq!(scratch.names(&scratch.checkpoints.recover(&files).unwrap()), ["b?"]);
    let changes = scratch.checkpoints.recover(&tree).unwrap();
    assert_eq!(scratch.names(&changes), ["b?", "d?", "d/a?"]);
    scratch.undo(&changes, true);
    assert_eq!(scratch.state(), before);

    let elsewhere = Checkpoints::new(scratch.store.clone(), scratch.root.join("d"), 1 << 30);
    assert!(matches!(elsewhere.recover(&tree), Err(Error::Forgotten { .. })));
    drover_checkpoint::prune(&scratch.store, 0).unwrap();
    for token in [&tree, &files, "", "fé"] {
        assert!(matches!(scratch.checkpoints.recover(token), Err(Error::Forgotten { .. })), "{token}");
    }
}
