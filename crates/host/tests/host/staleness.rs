//! Which reads allow a file to be written whole, and for whom.

use std::path::{Path, PathBuf};

use drover_host::Workspace;
use drover_host::files::{Contents, Lines, Page};
use drover_host::patch::Operation;
use tokio_util::sync::CancellationToken;

use crate::scratch::{Scratch, assert_has, edit};

fn changed_by_the_user(scratch: &Scratch, added: &str) -> PathBuf {
    scratch.put("a", "one\n");
    scratch.see("a");
    scratch.put("a", format!("one\n{added}\n"))
}

fn read(script: &Workspace, path: &Path, take: Option<usize>) -> Contents {
    script.read(path, Lines { take, ..Lines::default() }, Page::Exact, &CancellationToken::new()).unwrap()
}

#[test]
fn a_changed_file_is_stale_until_every_line_has_been_shown() {
    let scratch = Scratch::new();
    let path = changed_by_the_user(&scratch, "mine\nmore");
    let page = |name, skip| {
        scratch.text(name, Lines { skip, take: Some(1), numbered: false }, Page::Bounded(999)).unwrap().1
    };
    for skip in [9, 2, 0, 1] {
        assert_eq!(page("a", skip), None);
        assert_has(scratch.create(&path, "x").unwrap_err(), "+mine");
    }
    assert!(page("a", 2).is_some());
    scratch.create(&path, "x").unwrap();

    scratch.put("unseen", "1\n2\n");
    assert!(page("unseen", 0).is_some());
}

#[test]
fn a_cut_line_or_a_huge_file_stays_stale() {
    for length in [5000, drover_host::WHOLE_LIMIT] {
        let scratch = Scratch::new();
        let path = changed_by_the_user(&scratch, &"x".repeat(length));
        scratch.text("a", Lines::default(), Page::Bounded(30_000)).unwrap();
        assert_has(scratch.create(&path, "x").unwrap_err(), "changed since");
        assert_has(scratch.apply_patch(&[Operation::Delete { path }]).unwrap_err(), "changed since");
    }
}

#[test]
fn a_scripts_read_vouches_only_for_its_own_writes() {
    let scratch = Scratch::new();
    let path = changed_by_the_user(&scratch, "mine");
    let script = scratch.for_script(Some(1));
    read(&script, &path, Some(1));
    assert_has(script.create(&path, "x").unwrap_err(), "+mine");
    assert!(matches!(read(&script, &path, None), Contents::Text { seen: None, .. }));
    script.create(&path, "one\nmine\n").unwrap();
    script.edit(&path, &edit("one", "two")).unwrap();
    script.create(&path, "three\nmine\n").unwrap();
    for other in [None, Some(2)] {
        assert_has(scratch.for_script(other).create(&path, "x").unwrap_err(), "+mine");
    }
    assert!(matches!(read(&script, &scratch.put("b", "b"), None), Contents::Text { seen: Some(_), .. }));
}

#[test]
fn a_script_cannot_write_what_it_read_with_loss() {
    let scratch = Scratch::new();
    let (legacy, copy) = (scratch.put("legacy", b"caf\xE9 n=1\n"), scratch.path("copy"));
    let script = scratch.for_script(Some(1));
    assert!(matches!(read(&script, &legacy, None), Contents::Text { lossy: true, .. }));
    let add = Operation::Add { path: copy.clone(), content: "\u{FFFD}".into() };
    for refused in [
        script.create(&copy, "caf\u{FFFD}"),
        script.edit(&scratch.put("b", "x"), &edit("x", "\u{FFFD}")),
        script.apply_patch(&[add]),
    ] {
        assert_has(refused.unwrap_err(), "bytes of legacy that are not UTF-8");
    }
    script.edit(&legacy, &edit("caf\u{FFFD} n=1", "caf\u{FFFD} n=2")).unwrap();
    scratch.for_script(Some(2)).create(&copy, "\u{FFFD}").unwrap();
    assert!(matches!(read(&script, &copy, None), Contents::Text { lossy: false, .. }));
}
