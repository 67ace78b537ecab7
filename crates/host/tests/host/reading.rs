//! Reading files, large and odd ones included.

use std::process::Command;

use drover_host::WHOLE_LIMIT;
use drover_host::files::{Lines, Page};

use crate::scratch::{Scratch, assert_has, edit};

const PAGE: Page = Page::Bounded(30_000);
const ALL: Lines = Lines { skip: 0, take: None, numbered: false };

#[test]
fn a_page_is_tidied_and_an_exact_read_is_not() {
    let scratch = Scratch::new();
    scratch.put("a", "\u{FEFF}one\r\ntwo\r\nthree");
    scratch.put("empty", "");
    let text = |name, lines, page| scratch.text(name, lines, page).unwrap().0;
    let second = Lines { skip: 1, take: Some(1), ..ALL };
    assert_eq!(text("a", ALL, PAGE), "one\ntwo\nthree");
    assert_eq!(
        text("a", Lines { numbered: true, ..second }, PAGE),
        "2\ttwo\n[Lines 2-2 of 3. Use offset 2 to go on.]"
    );
    assert_has(text("a", Lines { skip: 9, ..ALL }, PAGE), "the file has 3 lines");
    assert_eq!(text("empty", ALL, PAGE), "[The file is empty.]");
    assert_eq!(text("a", ALL, Page::Exact), scratch.get("a"));
    assert_eq!(text("a", second, Page::Exact), "two\r\n");
    assert_eq!(text("empty", ALL, Page::Exact), "");
}

#[test]
fn following_the_offsets_shows_every_line_once() {
    let scratch = Scratch::new();
    let content: Vec<String> = (0..200).map(|number| format!("línea {number}")).collect();
    scratch.put("a", content.join("\n"));
    let mut shown: Vec<String> = Vec::new();
    while shown.len() < content.len() {
        let (text, _) = scratch.text("a", Lines { skip: shown.len(), ..ALL }, Page::Bounded(400)).unwrap();
        assert!(text.len() <= 400);
        shown.extend(text.lines().filter(|line| !line.starts_with('[')).map(str::to_owned));
        assert_eq!(
            text.ends_with(&format!("offset {} to go on.]", shown.len())),
            shown.len() < content.len()
        );
    }
    assert_eq!(shown, content);
}

#[test]
fn a_bundle_on_one_line_is_cut_between_characters() {
    let scratch = Scratch::new();
    scratch.put("bundle", "語".repeat(1_000_000) + "\nend\n");
    let (text, _) = scratch.text("bundle", ALL, PAGE).unwrap();
    assert!(text.len() < 5000 && text.ends_with("語[… line cut]\nend"), "{text}");
    assert_eq!(scratch.text("bundle", ALL, Page::Exact).unwrap().0.len(), 3_000_005);
}

#[test]
fn a_huge_log_is_paged_and_never_taken_whole() {
    let scratch = Scratch::new();
    let path = scratch.put("log", "a line\n".repeat(10_000));
    // The rest is a hole, which costs no disk.
    std::fs::File::options().write(true).open(&path).unwrap().set_len(1 << 30).unwrap();
    let (text, seen) = scratch.text("log", ALL, PAGE).unwrap();
    assert!(text.len() <= 30_000 && text.ends_with("to go on.]") && seen.is_none());
    assert_eq!(scratch.text("log", Lines { take: Some(1), ..ALL }, Page::Exact).unwrap().0, "a line\n");
    let limit = format!("over {} MiB", WHOLE_LIMIT >> 20);
    assert_has(scratch.text("log", ALL, Page::Exact).unwrap_err(), &limit);
    assert_has(scratch.edit(&path, &edit("a", "b")).unwrap_err(), &limit);
}

#[test]
fn what_is_not_a_text_file_is_refused_rather_than_waited_on() {
    let scratch = Scratch::new();
    assert!(Command::new("mkfifo").arg(scratch.path("pipe")).status().unwrap().success());
    scratch.put("folder/binary", b"\x7FELF\0\0");
    for (name, expected) in
        [("pipe", "pipe"), ("folder", "folder"), ("folder/binary", "not text"), ("gone", "no such")]
    {
        assert_has(scratch.text(name, ALL, PAGE).unwrap_err(), expected);
    }
    assert_has(scratch.create(&scratch.path("pipe"), "x").unwrap_err(), "not a file");
    assert_has(scratch.edit(&scratch.path("pipe"), &edit("a", "b")).unwrap_err(), "not a file");
}

#[test]
fn a_look_alike_name_is_used_only_when_it_is_the_only_one() {
    let scratch = Scratch::new();
    let typed = scratch.path("Bob's/Shot 9.41 AM.png");
    let narrow = scratch.put("Bob’s/Shot 9.41\u{202F}AM.png", "");
    assert_eq!(scratch.look_alike(&typed), Some(narrow));
    scratch.put("Bob’s/Shot 9.41\u{A0}AM.png", "");
    assert_eq!(scratch.look_alike(&typed), None);

    scratch.put("cafe\u{301}\u{A0}1", "decomposed");
    let real = scratch.look_alike(&scratch.path("café 1")).unwrap();
    assert_eq!(std::fs::read_to_string(real).unwrap(), "decomposed");
    scratch.put("a\u{A0}b", "");
    assert_eq!(scratch.look_alike(&scratch.put("a b", "")), None);
}
