//! The store's cap, its format, and its use by several drovers at once.

use std::fs;

use drover_checkpoint::{Checkpoints, Error, Limits, Scope, prune, usage};
use drover_protocol::FileChange;
use rusqlite::Connection;

use crate::scratch::{Scratch, both_ways};

const NOISE: &str = "head -c 100000 /dev/urandom";

#[test]
fn the_cap_drops_the_oldest_versions_and_keeps_the_current_files() {
    let cap = 2 << 20;
    let scratch = Scratch::with(&format!("{NOISE} > old.rs; {NOISE} > a.rs"), cap, Limits::default());
    let mut turns = Vec::new();
    for _ in 0..40 {
        turns.push(scratch.command(&format!("{NOISE} > a.rs")));
        assert!(usage(&scratch.store) <= cap);
    }
    assert_eq!(scratch.preview(&turns.concat()), ["Restore a.rs impossible"]);
    assert_eq!(scratch.preview(&turns[32..].concat()), ["Restore a.rs"]);

    let deletion = scratch.command("rm old.rs");
    (0..8).for_each(|_| drop(scratch.command(&format!("{NOISE} > a.rs"))));
    assert_eq!(scratch.preview(&deletion), ["Recreate old.rs"]);
}

#[test]
fn pruning_frees_space_and_the_next_mark_saves_again() {
    // The pause lets the stamps vouch for the files, so that only the pruning has them read again.
    both_ways(&format!("mkdir d; {NOISE} > d/a; {NOISE} > b; sleep 0.05"), |mut scratch| {
        let changes = scratch.command("rm b");
        let before = usage(&scratch.store);
        assert_eq!(prune(&scratch.store, 0).unwrap(), before - usage(&scratch.store));
        assert!(before > 200_000 && usage(&scratch.store) < 70_000);
        assert_eq!(scratch.preview(&changes), ["Recreate b impossible"]);
        assert_eq!(scratch.undo(&changes, true), []);

        let state = scratch.state();
        let is_saved_again = |scratch: &Scratch| {
            scratch.undo(&scratch.command("rm -r d"), false);
            assert_eq!(scratch.state(), state);
            scratch.command("sleep 0.05; touch d");
        };
        is_saved_again(&scratch);
        scratch.user("rm -r ../home");
        is_saved_again(&scratch);
        // This takes the big file and leaves the listings, which are newer.
        prune(&scratch.store, 100_000).unwrap();
        scratch.checkpoints = scratch.reopen();
        is_saved_again(&scratch);
    });
}

#[test]
fn a_store_that_does_not_exist_is_not_made_by_pruning() {
    let scratch = Scratch::new("");
    assert_eq!((usage(&scratch.store), prune(&scratch.store, 0).unwrap()), (0, 0));
    assert!(!scratch.store.exists());
}

#[test]
fn a_later_process_reads_only_the_files_that_changed() {
    let mut scratch = Scratch::new("echo same > a; sleep 0.05");
    scratch.checkpoints.warm();
    let db = Connection::open(scratch.store.join("store.db")).unwrap();
    db.execute("UPDATE blobs SET used = 0", []).unwrap();
    scratch.checkpoints = scratch.reopen();
    assert_eq!(scratch.command(""), []);
    assert_eq!(db.query_row("SELECT max(used) FROM blobs", [], |row| row.get(0)), Ok(0));
}

#[test]
fn several_drovers_share_a_store_that_is_being_pruned() {
    let scratch = Scratch::new("mkdir 0 1 2");
    std::thread::scope(|threads| {
        for root in ["0", "1", "2"].map(|name| scratch.root.join(name)) {
            let checkpoints = Checkpoints::new(scratch.store.clone(), root.clone(), 1 << 30);
            threads.spawn(move || {
                for round in 0..30 {
                    let mark = checkpoints.begin(Scope::Tree).unwrap();
                    fs::write(root.join("a"), round.to_string()).unwrap();
                    assert_eq!(checkpoints.end(mark).unwrap().len(), 1);
                }
            });
        }
        for _ in 0..10 {
            prune(&scratch.store, 0).unwrap();
        }
    });
    scratch.undo(&scratch.command("rm -r 0 1 2"), false);
    assert_eq!(scratch.user("cat */a"), "292929");
}

#[test]
fn damaged_content_is_never_restored() {
    let scratch = Scratch::new("echo precious > a");
    let changes = scratch.command("echo new > a");
    let db = Connection::open(scratch.store.join("store.db")).unwrap();
    db.execute("UPDATE bodies SET data = x'00ff'", []).unwrap();
    let applied = scratch.checkpoints.apply(&scratch.checkpoints.plan(&changes), true);
    assert_eq!((applied.changes.len(), applied.failed.len()), (0, 1));
    assert_eq!(scratch.preview(&changes), ["Restore a impossible"]);
}

#[test]
fn a_store_that_cannot_be_used_says_why() {
    let scratch = Scratch::new("touch ../home");
    assert!(matches!(scratch.reopen().begin(Scope::Tree), Err(Error::Store { .. })));
    scratch.user("rm ../home; mkdir -p ../home/checkpoints; seq 1000 > ../home/checkpoints/store.db");
    assert!(matches!(scratch.reopen().begin(Scope::Tree), Err(Error::Damaged { .. })));
    scratch.user("rm ../home/checkpoints/*");
    Connection::open(scratch.store.join("store.db"))
        .unwrap()
        .execute_batch("PRAGMA user_version = 2")
        .unwrap();
    assert!(matches!(scratch.reopen().begin(Scope::Tree), Err(Error::Newer { format: 2, .. })));
}

#[test]
fn a_store_in_format_1_is_read() {
    let scratch = Scratch::new("mkdir -p ../home/checkpoints");
    let db = Connection::open(scratch.store.join("store.db")).unwrap();
    db.execute_batch(include_str!("../fixtures/format-1.sql")).unwrap();
    let snapshot: String =
        db.query_row("SELECT lower(hex(digest)) FROM snapshots", [], |row| row.get(0)).unwrap();
    let workspace = scratch.checkpoints.begin(Scope::Tree).unwrap().token()[..9].to_owned();

    let changes = scratch.checkpoints.recover(&(workspace + &snapshot)).unwrap();
    assert_eq!(scratch.names(&scratch.undo(&changes, true)), ["d", "d/packed", "link", "plain"]);
    assert_eq!(scratch.preview(&changes), ["Recreate .git impossible"]);
    assert_eq!(scratch.user("test -x plain; cat link d/packed"), format!("plain\n{:0300}", 7));
}

#[test]
fn changes_are_logged_in_format_1() {
    for line in include_str!("../fixtures/format-1.jsonl").lines() {
        assert_eq!(serde_json::to_string(&serde_json::from_str::<FileChange>(line).unwrap()).unwrap(), line);
    }
}
