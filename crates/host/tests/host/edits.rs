//! What an edit does to a file's bytes.

use bstr::ByteSlice;
use drover_host::edit::{Edit, EditError};
use proptest::prelude::*;

use crate::scratch::{assert_has, edit, seeded};

#[track_caller]
fn check(before: impl AsRef<[u8]>, old: &str, new: &str, after: impl AsRef<[u8]>, loose: bool) {
    let edited = edit(old, new).apply(before.as_ref()).unwrap();
    assert_eq!((edited.content.as_bstr(), edited.loose), (after.as_ref().as_bstr(), loose));
}

fn refusal(before: impl AsRef<[u8]>, old: &str, new: &str) -> EditError {
    edit(old, new).apply(before.as_ref()).unwrap_err()
}

#[test]
fn the_bom_and_line_endings_are_kept() {
    check("\u{FEFF}a\r\nb\r\nc", "a\nb", "a\nx\nb", "\u{FEFF}a\r\nx\r\nb\r\nc", false);
    check("a\r\nb", "b", "b\nc", "a\r\nb\r\nc", false);
    check("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nc\nd", "a\r\nB\nc\r\nd\n", false);
    check("a\r\nb\nc\r\n", "a\nb", "a", "a\r\nc\r\n", false);
    check("a\r\nb\nc\r\n", "\nb", "", "a\r\nc\r\n", false);
    check("a\r\nb\r\n", "a\n", "", "b\r\n", false);
    check("a\nb\n", "a\r\nb", "a\r\nc", "a\nc\n", false);
}

#[test]
fn a_bom_or_ending_that_is_spelled_out_can_be_changed() {
    check("a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n", false);
    check("\u{FEFF}a\n", "\u{FEFF}a", "a", "a\n", false);
    check("a\n", "a", "a\r\nb", "a\r\nb\n", false);
}

#[test]
fn other_encodings_keep_their_bytes() {
    check(b"caf\xE9\nn=1\n", "n=1", "n=2", b"caf\xE9\nn=2\n", false);
    check(b"\xD6\xD0\xCE\xC4\nn=1\n", "n=1", "n=2", b"\xD6\xD0\xCE\xC4\nn=2\n", false);
    // The model copies what Read showed it.
    check(b"caf\xE9 n=1\n", "caf\u{FFFD} n=1", "caf\u{FFFD} n=2", b"caf\xE9 n=2\n", true);
    assert_eq!(refusal(b"caf\xE9\nn=1\n", "n=1", "n=é"), EditError::NotUtf8);
    assert_eq!(refusal(b"caf\xE9\r\nn=1\r\n", "n=1\r", "é"), EditError::NotUtf8);
    assert_eq!(refusal(b"a caf\xE9 b\n", "a caf\u{FFFD} b", "x caf\u{FFFD} y"), EditError::NotUtf8);
}

#[test]
fn nothing_in_the_new_text_is_expanded() {
    let new = r#"$$ $& $1 ${0} \1 "a\nb" \\"#;
    check("x\n", "x", new, format!("{new}\n"), false);
}

#[test]
fn a_loose_match_keeps_the_files_typography() {
    check("a — b  \nsay(“hi”)\nz \n", "say(\"hi\")", "say(\"bye\")", "a — b  \nsay(“bye”)\nz \n", true);
    check("x = 1 – 2; y\n", "1 - 2", "1 - 3", "x = 1 – 3; y\n", true);
    check(
        "a  \r\nb\t= 1\r\nc – d\r\n",
        "a\nb = 1\nc - d",
        "a\nb = 2\nc - d",
        "a  \r\nb\t= 2\r\nc – d\r\n",
        true,
    );
}

#[test]
fn a_loose_match_keeps_the_files_indentation() {
    let tabs = "fn f() {\n\tif x {\n\t\ty();\n\t}\n}\n";
    let deeper = "fn f() {\n\tif x {\n\t\tif z {\n\t\t\ty();\n\t\t}\n\t}\n}\n";
    check(
        tabs,
        "    if x {\n        y();",
        "    if x {\n        if z {\n            y();\n        }",
        deeper,
        true,
    );
    check(tabs, "  if x {\n    y();", "  if x {\n    if z {\n      y();\n    }", deeper, true);
    check(tabs, "if x {\n    y();", "if x {\n    if z {\n        y();\n    }", deeper, true);
    check(tabs, "if x {\n        y();", "if x {\n        if z {\n            y();\n        }", deeper, true);
    check("def f():\n    a\n", "\ta", "\tif b:\n\t\ta", "def f():\n    if b:\n        a\n", true);
    check("    a\n    b\n", "a\nb", "a\nx\n\nb", "    a\n    x\n\n    b\n", true);
}

#[test]
fn lines_that_nest_differently_are_not_a_loose_match() {
    assert!(matches!(refusal("if a:\n    b\nc\n", "    b\n    c", "    d"), EditError::Miss(_)));
}

#[test]
fn an_exact_match_wins_and_typography_can_be_edited() {
    check("it’s\nit's\n", "it's", "it is", "it’s\nit is\n", false);
    check("it's\n", "it's", "it’s", "it’s\n", false);
    assert_eq!(refusal("it’s\n", "it's", "it’s"), EditError::NoChange);
}

#[test]
fn several_matches_are_named_by_line_unless_all_are_wanted() {
    assert_has(refusal("x\ny\nx\r\n", "x\n", "z\n"), "2 places, at lines 1, 3");
    assert_has(refusal("“x”\n”x“\n", "\"x\"", "y"), "2 places, at lines 1, 2");
    assert_has(refusal("aaa", "aa", "b"), "2 places");
    let edited = Edit { all: true, ..edit("x", "x\nx") }.apply(b"x\r\ny\nx\n").unwrap();
    assert_eq!((edited.content.as_bstr(), edited.places), (b"x\r\nx\r\ny\nx\nx\n".as_bstr(), 2));
}

#[test]
fn a_miss_shows_the_nearest_text_with_line_numbers() {
    let file = "use std::io;\n\nfn total(items: &[u32]) -> u32 {\n    items.iter().sum()\n}\n";
    assert_has(refusal(file, "fn total(items: &[u64]) -> u64 {", "x"), "3\tfn total(items: &[u32]) -> u32 {");
    assert_has(refusal(file, "fn total(items: &[u32]) -> u32 {\n    0\n}", "x"), "4\t    items.iter().sum()");
    assert_has(refusal(file, "QQQ WWW", "x"), "Nothing in the file resembles it");
}

#[test]
fn empty_old_text_fits_only_an_empty_file() {
    assert_eq!(refusal("a", "", "b"), EditError::EmptyOld);
    check("", "", "b", "b", false);
}

/// Few symbols, so that matches, near matches and broken characters are all common.
fn awkward_text(most: usize) -> impl Strategy<Value = String> {
    let pieces =
        vec!["a", "b", " ", "\t", "\n", "\r\n", "\r", "'", "’", "\u{A0}", "語", "\u{FEFF}", "\u{FFFD}"];
    prop::collection::vec(prop::sample::select(pieces), 0..most).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn without_carriage_returns_an_exact_edit_is_plain_replacement(
        text in "[ab \n]{0,16}", old in "[ab \n]{1,3}", new in "[ab \n$]{0,5}",
    ) {
        let expected = text.replace(&old, &new);
        if expected != text {
            let edited = Edit { old, new, all: true }.apply(text.as_bytes()).unwrap();
            prop_assert_eq!(edited.content.as_bstr(), expected);
        }
    }

    #[test]
    fn a_crlf_file_gets_the_same_edit_as_its_lf_twin(
        text in "[ab \t\n]{0,16}\n[ab]?", old in "[ab \n]{1,4}", new in "[ab \n]{0,5}", all: bool,
    ) {
        let edit = Edit { old, new, all };
        let expected = edit.apply(text.as_bytes()).map(|edited| edited.content.replace("\n", "\r\n"));
        prop_assert_eq!(edit.apply(text.replace('\n', "\r\n").as_bytes()).map(|edited| edited.content), expected);
    }

    #[test]
    fn untouched_lines_keep_their_bytes(
        lines in prop::collection::vec(("[\t ]{0,2}", "[’'–]?", " ?\r?\n"), 3..8), target: prop::sample::Index,
    ) {
        let line = |index: usize, word| format!("{}{word}{index}{}{}", lines[index].0, lines[index].1, lines[index].2);
        let typed = |text: &str| text.replace('’', "'").replace('–', "-").replace(" \r\n", "\n").replace('\r', "");
        let target = target.index(lines.len());
        let before: String = (0..lines.len()).map(|index| line(index, "old")).collect();
        let after: String = (0..lines.len()).map(|index| line(index, if index == target { "new" } else { "old" })).collect();
        let edited = edit(&typed(&before), &typed(&after)).apply(before.as_bytes()).unwrap();
        prop_assert_eq!(edited.content.as_bstr(), after);
    }

    #[test]
    fn no_edit_panics_or_breaks_a_character(
        text in awkward_text(14), old in awkward_text(4), new in awkward_text(5), all: bool,
    ) {
        let edit = Edit { old, new, all };
        if let Ok(edited) = edit.apply(text.as_bytes()) {
            prop_assert!(edited.content.is_utf8());
        }
        let legacy = text.as_bytes().replace("\u{FFFD}", b"\xE9");
        if let (false, Ok(edited)) = (legacy.is_utf8(), edit.apply(&legacy)) {
            prop_assert_eq!(edited.content.find("\u{FFFD}"), None);
        }
    }
}
