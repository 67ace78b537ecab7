//! What a write does to links, modes and other people's changes.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use drover_protocol::Fact;

use crate::scratch::{Scratch, assert_has, edit};

#[test]
fn links_and_modes_survive_a_write() {
    let scratch = Scratch::new();
    fs::set_permissions(scratch.put("script", "one"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("script", scratch.path("link")).unwrap();
    scratch.edit(&scratch.resolve("link"), &edit("one", "two")).unwrap();
    assert!(scratch.path("link").is_symlink());
    assert_eq!(scratch.get("script"), "two");
    assert_eq!(fs::metadata(scratch.path("script")).unwrap().mode() & 0o777, 0o755);

    fs::hard_link(scratch.path("script"), scratch.path("twin")).unwrap();
    for content in ["much longer", "x"] {
        scratch.create(&scratch.resolve("twin"), content).unwrap();
        assert_eq!(scratch.get("script"), content);
    }
    assert_eq!(scratch.names(), ["link", "script", "twin"]);
}

#[test]
fn paths_resolve_to_where_a_write_would_land() {
    let scratch = Scratch::new();
    let outside = scratch.dir().parent().unwrap();
    symlink("../elsewhere/new", scratch.path("dangling")).unwrap();
    symlink("loop", scratch.path("loop")).unwrap();
    assert_eq!(scratch.resolve("dangling"), outside.join("elsewhere/new"));
    assert_eq!(scratch.resolve("missing/../dangling/../x"), outside.join("elsewhere/x"));
    assert_has(scratch.create(&scratch.resolve("loop"), "x").unwrap_err(), "symbolic links");
}

#[test]
fn create_says_what_it_replaced() {
    let scratch = Scratch::new();
    let path = scratch.path("deep/er/a");
    let change = scratch.create(&path, "x\n").unwrap();
    assert_eq!(
        (change.summary.as_str(), &change.facts[0]),
        ("Created deep/er/a (1 line).", &Fact::Wrote { path: path.clone() })
    );
    assert_eq!(scratch.create(&path, "").unwrap().summary, "Replaced deep/er/a (0 lines).");
    assert_has(scratch.create(&scratch.put("b", "mine"), "x").unwrap().summary, "that you had not read");
}

#[test]
fn staleness_is_judged_by_content() {
    let scratch = Scratch::new();
    let path = scratch.put("a", "one\n");
    scratch.see("a");
    scratch.put("a", "one\n");
    scratch.create(&path, "two\n").unwrap();

    scratch.put("a", "two\nmine\n");
    for _ in 0..2 {
        assert_has(scratch.create(&path, "three\n").unwrap_err(), "\n+mine");
    }
    assert_eq!(scratch.get("a"), "two\nmine\n");
    scratch.see("a");
    scratch.create(&path, "three\n").unwrap();
}

#[test]
fn an_edit_goes_through_without_vouching_for_the_users_change() {
    let scratch = Scratch::new();
    let path = scratch.put("a", "one\n");
    scratch.see("a");
    scratch.edit(&path, &edit("one", "two")).unwrap();
    scratch.create(&path, "three\n").unwrap();

    scratch.put("a", "three\nmine\n");
    let change = scratch.edit(&path, &edit("three", "four")).unwrap();
    assert_eq!(change.facts, [Fact::Wrote { path: path.clone() }]);
    assert_has(change.summary, "other changes");
    assert_has(scratch.create(&path, "five\n").unwrap_err(), "+mine");
}

#[test]
fn a_resumed_session_still_knows_what_it_saw() {
    let scratch = Scratch::new();
    let (same, changed) = (scratch.put("same", "1"), scratch.put("changed", "1"));
    let resumed = scratch.resumed(&[scratch.see("same"), scratch.see("changed")]);
    scratch.put("changed", "2");
    assert_eq!(resumed.create(&same, "3").unwrap().summary, "Replaced same (1 line).");
    assert_has(resumed.create(&changed, "3").unwrap_err(), "changed since you read it");
}

#[test]
fn text_that_was_decoded_with_loss_is_not_written_back() {
    let scratch = Scratch::new();
    let path = scratch.put("a", b"caf\xE9\nn=1\n");
    assert_has(scratch.create(&path, "caf\u{FFFD}\nn=2\n").unwrap_err(), "not UTF-8");
}

#[test]
fn edits_from_several_threads_all_land() {
    let scratch = Scratch::new();
    let path = scratch.put("a", "<0><1><2><3><4><5><6><7>");
    std::thread::scope(|scope| {
        for number in 0..8 {
            let (scratch, path) = (&scratch, &path);
            scope.spawn(move || scratch.edit(path, &edit(&format!("<{number}>"), "x")).unwrap());
        }
    });
    assert_eq!(scratch.get("a"), "xxxxxxxx");
}
