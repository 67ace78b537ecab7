//! The text form of a script, as models write it and editors save it.

use drover_script::Script;

use crate::run_text;

const PLAIN: &str = "@input old <<END\n  a \\n `${b}` \"c\"\n\n```\nEND\nreturn inputs.old + inputs.empty\n@input empty <<X\nX\n";

#[tokio::test]
async fn blocks_arrive_raw_however_the_text_is_saved() {
    for text in [
        PLAIN.to_owned(),
        PLAIN.trim_end().to_owned(),
        PLAIN.replace('\n', "\r\n"),
        format!("\u{feff}{PLAIN}"),
        format!("\u{feff}#!/usr/bin/env -S drover script run\n{PLAIN}"),
        format!("\n```javascript\n{PLAIN}```\n\n"),
        format!("~~~~\n{PLAIN}~~~~"),
        PLAIN.replace("<<END", "<<'END'"),
        PLAIN.replace(" <<END", "\t<< \"END\" "),
        PLAIN.replace("\nEND\n", "\nEND \n"),
    ] {
        assert_eq!(run_text(&text).await.output, "  a \\n `${b}` \"c\"\n\n```\n\n", "{text:?}");
    }
}

#[test]
fn only_the_tag_ends_a_block() {
    let script = Script::parse("@input a <<END\n END\nENDING\n@input b <<END\nEND\nrun()").unwrap();
    assert_eq!(Vec::from_iter(script.inputs), [("a".into(), " END\nENDING\n@input b <<END\n".into())]);
    assert_eq!(script.code, "\n\n\n\n\nrun()\n");
}

#[test]
fn a_bad_block_is_reported_with_its_line() {
    for (text, line, expected) in [
        ("f()\n@input a <<END\ntext\n  END", 2, "never closed"),
        ("@input a <<X\nX\n\n@input a <<Y\nY", 4, "already an input named `a`"),
        ("\n@input a\ntext", 2, "@input NAME <<TAG"),
        ("@input <<X\nX", 1, "@input NAME <<TAG"),
    ] {
        let error = Script::parse(text).unwrap_err();
        assert!(error.message.contains(expected), "{error}");
        assert_eq!(error.line, Some(line), "{error}");
    }
}
