//! Parsing and applying patches.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use bstr::ByteSlice;
use drover_host::files::Change;
use drover_host::patch;
use drover_protocol::Fact;
use proptest::prelude::*;

use crate::scratch::{Scratch, assert_has, seeded};

fn apply(scratch: &Scratch, body: &str) -> Result<Change, String> {
    let operations = patch::parse(&format!("*** Begin Patch\n{body}\n*** End Patch"))
        .map_err(|error| error.to_string())?;
    let operations: Vec<_> = operations.into_iter().map(|each| scratch.resolve_operation(each)).collect();
    scratch.apply_patch(&operations).map_err(|error| error.to_string())
}

#[track_caller]
fn check(before: impl AsRef<[u8]>, hunks: &str, after: impl AsRef<[u8]>) {
    let scratch = Scratch::new();
    let path = scratch.put("f", before);
    apply(&scratch, &format!("*** Update File: f\n{hunks}")).unwrap();
    assert_eq!(fs::read(path).unwrap().as_bstr(), after.as_ref().as_bstr());
}

#[test]
fn hunks_keep_the_bom_endings_and_encoding() {
    check("\u{FEFF}a\r\nb\r\nc", "@@\n a\n+x\n b", "\u{FEFF}a\r\nx\r\nb\r\nc");
    check("a\r\nb", "@@\n b\n+c", "a\r\nb\r\nc");
    check("a\nb", "@@\n a\n-b", "a");
    check("a\r\nb\nc\r\n", "@@\n a\n-b\n+B\n c", "a\r\nB\nc\r\n");
    check(b"caf\xE9\nn=1\n", "@@\n caf\u{FFFD}\n-n=1\n+n=2", b"caf\xE9\nn=2\n");
    check("if x {\n\t“y”  \n}\n", "@@\n     \"y\"\n+    z\n }", "if x {\n\t“y”  \n\tz\n}\n");
}

#[test]
fn anchors_order_and_the_end_mark_pick_the_place() {
    let file = "fn a() {\n  x\n  y\n}\nfn b() {\n  x\n  y\n}\n";
    check(file, "@@ fn b() {\n-  x\n+  z", "fn a() {\n  x\n  y\n}\nfn b() {\n  z\n  y\n}\n");
    check(file, "@@ fn b\n-  x\n@@ fn b\n-  y", "fn a() {\n  x\n  y\n}\nfn b() {\n}\n");
    check(file, "@@ fn b() {\n fn b() {\n-  x", "fn a() {\n  x\n  y\n}\nfn b() {\n  y\n}\n");
    check("x\ny\nx\n", "@@\n-x\n+z\n*** End of File", "x\ny\nz\n");
    check("x\ny\nx\n", "@@\n-y\n@@\n-x", "x\n");
    check("a\nb\n", "@@\n-b\n+B\n\n@@\n-a\n+A", "A\nB\n");
    check("a\nb\n", "@@ a\n+x", "a\nx\nb\n");
    check("a\n", "@@\n+z", "a\nz\n");
    check("", "+z", "z\n");
    check("a\n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+c\n\\ No newline at end of file", "a\n\nc\n");
    check("max\nx\n", "@@\n-x\n+y", "max\ny\n");
}

#[test]
fn one_patch_adds_moves_and_deletes() {
    let scratch = Scratch::new();
    fs::set_permissions(scratch.put("run.sh", "old\n"), fs::Permissions::from_mode(0o755)).unwrap();
    scratch.put("gone", "x");
    let body = "*** Add File: new/a\n+1\n+\n*** Update File: run.sh\n*** Move to: bin/run\n-old\n+new\n\
                *** Delete File: gone\n*** Update File: new/a\n-1\n+2";
    let change = apply(&scratch, body).unwrap();
    assert_eq!(change.summary, "Added new/a.\nMoved run.sh to bin/run.\nDeleted gone.");
    assert_eq!(change.facts.iter().filter(|fact| matches!(fact, Fact::Wrote { .. })).count(), 4);
    assert_eq!((scratch.get("new/a"), scratch.get("bin/run")), ("2\n\n".into(), "new\n".into()));
    assert_eq!(fs::metadata(scratch.path("bin/run")).unwrap().permissions().mode() & 0o777, 0o755);
    assert_eq!(scratch.names(), ["bin", "new"]);
}

#[test]
fn a_patch_that_fails_anywhere_changes_nothing() {
    let too_long = format!("*** Add File: made/{}\n+x", "n".repeat(300));
    let cases = [
        ("*** Update File: c\n@@\n-one\n+1\n@@\n-three\n+3", "c: hunk 2 does not match"),
        ("*** Update File: c\n@@ nowhere\n-one", "c: hunk 1 seeks `@@ nowhere`"),
        ("*** Add File: c\n+x", "c: it already exists"),
        ("*** Update File: a\n*** Move to: c", "c: it already exists"),
        ("*** Update File: d\n-x", "d: no such file"),
        ("*** Delete File: d", "d: no such file"),
        ("*** Update File: c\none", "Line 10 of the patch is `one`"),
        // This one fails only on the disk, after the others have been written.
        (&too_long, "too long"),
    ];
    for (last, expected) in cases {
        let scratch = Scratch::new();
        for name in ["a", "b", "c"] {
            scratch.put(name, "one\ntwo\n");
        }
        let body =
            format!("*** Update File: a\n-one\n+1\n*** Delete File: b\n*** Add File: e/f\n+x\n\n{last}");
        assert_has(apply(&scratch, &body).unwrap_err(), expected);
        assert_eq!(scratch.names(), ["a", "b", "c"]);
        assert_eq!(scratch.get("a"), "one\ntwo\n");
    }
}

#[test]
fn a_patch_that_was_cut_off_is_refused_and_a_wrapped_one_is_not() {
    assert_eq!(patch::parse("*** Begin Patch\n*** Add File: a\n+x"), Err(patch::SyntaxError::NoEnd));
    let wrapped = "apply_patch <<'EOF'\r\n*** Begin Patch\r\n*** Delete File: a\r\n*** End Patch\r\nEOF";
    assert_eq!(patch::parse(wrapped), Ok(vec![patch::Operation::Delete { path: "a".to_owned() }]));
}

#[test]
fn updating_a_symlink_changes_its_target_and_deleting_it_does_not() {
    let scratch = Scratch::new();
    symlink(scratch.put("target", "a\n"), scratch.path("link")).unwrap();
    apply(&scratch, "*** Update File: link\n-a\n+b").unwrap();
    assert_has(apply(&scratch, "*** Update File: link\n*** Move to: other").unwrap_err(), "symlink");
    apply(&scratch, "*** Delete File: link").unwrap();
    assert_eq!((scratch.names(), scratch.get("target")), (vec!["target".to_owned()], "b\n".to_owned()));
}

#[test]
fn a_file_that_the_user_changed_is_not_deleted() {
    let scratch = Scratch::new();
    scratch.put("a", "one\n");
    scratch.see("a");
    scratch.put("a", "one\nmine\n");
    assert_has(apply(&scratch, "*** Delete File: a\n*** Add File: a\n+x").unwrap_err(), "+mine");
    scratch.see("a");
    apply(&scratch, "*** Delete File: a\n*** Add File: a\n+x").unwrap();
    assert_eq!(scratch.get("a"), "x\n");
}

#[test]
fn a_numbered_hunk_keeps_its_anchor_and_is_never_placed_by_guess() {
    let file = "def a():\n  x\ndef b():\n  x\ndef c():\n  x\n";
    check(file, "@@ -4 +4 @@ def b():\n-  x\n+  y", "def a():\n  x\ndef b():\n  y\ndef c():\n  x\n");
    check(file, "@@ -9 +9 @@ def c():\n-  x", "def a():\n  x\ndef b():\n  x\ndef c():\n");
    check(
        file,
        "@@ -2 +1,0 @@ def a():\n-  x\n@@ -4 +2,0 @@ def b():\n-  x",
        "def a():\ndef b():\ndef c():\n  x\n",
    );
    check("", "@@ -0,0 +1 @@\n+x", "x\n");
    for (hunk, expected) in [
        ("@@ -2,0 +3 @@\n+y", "no context"),
        ("@@ -2,0 +3 @@ def a():\n+y", "no context"),
        ("@@ -4 +4 @@\n-  x", "3 places"),
        ("@@ -6 +6 @@ def b():\n-  x", "2 places"),
    ] {
        let scratch = Scratch::new();
        scratch.put("f", file);
        assert_has(apply(&scratch, &format!("*** Update File: f\n{hunk}")).unwrap_err(), expected);
    }
}

#[test]
fn an_anchor_prefers_whole_words() {
    check("def get_all():\nx\ndef get():\nx\n", "@@ def get\n-x", "def get_all():\nx\ndef get():\n");
    let file = "def get():\nx\ny\ndef get_all():\ny\n";
    check(file, "@@ def get\n-x\n@@ def get\n-y", "def get():\ndef get_all():\ny\n");
}

#[test]
fn other_encodings_are_not_corrupted() {
    let scratch = Scratch::new();
    for (content, old, expected) in [
        (&b"a\0\n\0"[..], "a", "not text"),
        (b"\xFF\xFE\x61\x4E", "a", "not text"),
        (b"\x95\\ a\\b\n", "\\", "cut a character"),
        (b"\x95\\\r\n", "\\\r", "cut a character"),
        (b"\x95\\\n", "\u{FFFD}", "cut a character"),
    ] {
        let path = scratch.put("f", content);
        let edit = drover_host::edit::Edit { old: old.into(), new: "/".into(), all: true };
        assert_has(scratch.edit(&path, &edit).unwrap_err(), expected);
        assert_eq!(fs::read(path).unwrap(), content);
    }
    assert_has(
        apply(&scratch, "*** Update File: f\n-\u{FFFD}\\\n+\u{FFFD}/").unwrap_err(),
        "cut a character",
    );
    scratch.put("f", b"a\0\n\0");
    assert_has(apply(&scratch, "*** Update File: f\n+x").unwrap_err(), "not text");
    apply(&scratch, "*** Update File: f\n*** Move to: g").unwrap();
    assert_eq!(scratch.get("g"), "a\0\n\0");
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_diff_of_two_files_turns_one_into_the_other(
        rows in prop::collection::vec(("[ +-]", "[ab \t]{0,2}"), 1..10), ending in "\r?\n",
    ) {
        let side = |other: &str| -> String {
            let kept = rows.iter().filter(|(sign, _)| sign != other).map(|(_, text)| format!("{text}{ending}"));
            format!("top{ending}") + &kept.collect::<String>()
        };
        let hunk: String = rows.iter().map(|(sign, text)| format!("\n{sign}{text}")).collect();
        check(side("+"), &format!("@@\n top{hunk}"), side("-"));
    }
}
