//! Known values do not survive the mask, however they are written or cut up.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drover_shield::Mask;
use proptest::prelude::*;

#[test]
fn a_value_is_masked_as_programs_print_it() {
    let value = "p@ss \"word\"/one";
    let mask = Mask::new([("PW", value)]);
    assert_eq!(mask.text(&format!("a {value} b")), "a [secret:PW] b");
    assert_eq!(mask.text(&serde_json::json!({"v": value}).to_string()), r#"{"v":"[secret:PW]"}"#);
    assert_eq!(mask.text("u:p%40ss%20%22word%22%2Fone@h"), "u:[secret:PW]@h");
    for user in ["a:", "ab:", "abc:"] {
        let header = STANDARD.encode(format!("{user}{value}\n"));
        assert!(mask.text(&header).contains("[secret:PW]"), "{user}");
    }
}

#[test]
fn the_lines_of_a_long_value_are_masked_alone() {
    let mask = Mask::new([("PEM", "-----BEGIN THING-----\nthe first line of it\nthe second line of it\n")]);
    assert_eq!(
        mask.text("1\t-----BEGIN THING-----\n2\tthe first line of it"),
        "1\t-----BEGIN THING-----\n2\t[secret:PEM]"
    );
}

#[test]
fn overlapping_values_leave_nothing_and_placeholders_stay_whole() {
    let mask = Mask::new([("A", "abcdefgh"), ("B", "efghijkl"), ("C", "secret")]);
    assert_eq!(mask.text("<abcdefghijkl>"), "<[secret:A]>");
    assert_eq!(mask.text(&mask.text("a secret abcdefgh")), "a [secret:C] [secret:A]");
}

#[test]
fn a_stream_holds_back_only_what_may_be_a_value() {
    let (mask, mut held) = (Mask::new([("A", "abcdefgh")]), Vec::new());
    assert_eq!(mask.chunk(&mut held, b"ready> "), b"ready> ");
    assert_eq!(mask.chunk(&mut held, b"1 abc"), b"1 ");
    assert_eq!(mask.chunk(&mut held, b"k!"), b"abck!");
}

proptest! {
    #[test]
    fn a_stream_is_masked_like_the_whole(text in "(ababab|ababcc|a|b|c|é| ){0,20}", size in 1usize..9) {
        let (mask, mut held) = (Mask::new([("A", "ababab"), ("B", "ababcc"), ("C", "ababccé")]), Vec::new());
        let mut masked: Vec<u8> = text.as_bytes().chunks(size).flat_map(|chunk| mask.chunk(&mut held, chunk)).collect();
        masked.extend_from_slice(&mask.bytes(&held));
        prop_assert_eq!(String::from_utf8(masked).unwrap(), mask.text(&text));
    }
}
