//! Keeping long output within bounds.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use drover_host::process::EscapeFilter;
use drover_host::{Capture, Spill};
use proptest::prelude::*;

use crate::scratch::{Scratch, assert_has, seeded};

pub(crate) fn spill_file(text: &str) -> &Path {
    Path::new(text.split_whitespace().find(|word| word.ends_with(".txt")).unwrap())
}

#[test]
fn long_text_keeps_its_ends_and_names_a_file_with_all_of_it() {
    let scratch = Scratch::new();
    assert_eq!(scratch.spill().fit("short".into(), 5), "short");
    assert!(!scratch.spill().folder().exists());

    let text: String = (0..1000).map(|number| format!("line {number}\n")).collect();
    let fitted = scratch.spill().fit(text.clone(), 500);
    assert!(fitted.starts_with("line 0\n") && fitted.ends_with("line 999\n"));
    assert!(fitted.lines().all(|line| line.starts_with("line ") || line.starts_with("[Cut")), "{fitted}");
    assert_eq!(fs::read_to_string(spill_file(&fitted)).unwrap(), text);
    assert_eq!(scratch.spill().fit(text, 500), fitted);
    assert_eq!(fs::metadata(scratch.spill().folder()).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_stream_too_long_to_keep_loses_its_middle_wherever_it_was_divided() {
    let scratch = Scratch::new();
    let text = format!("start{}end", "語".repeat(3_000_000));
    let capture = |step| {
        let mut capture = Capture::new(scratch.spill().clone(), 1000);
        text.as_bytes().chunks(step).for_each(|chunk| capture.push(chunk));
        capture.finish()
    };
    let fitted = capture(4099);
    assert_eq!(capture(1 << 20), fitted);
    let kept = fs::read_to_string(spill_file(&fitted)).unwrap();
    assert!(
        kept.starts_with("start語") && kept.ends_with("語end") && kept.contains("bytes were not kept]\n語")
    );
    assert!(kept.len() < (8 << 20) + 100);
}

#[test]
fn the_oldest_files_make_room() {
    let scratch = Scratch::new();
    let spill = scratch.spill().clone().with_capacity(250_000);
    let fitted = [1, 2, 3].map(|age| {
        let fitted = spill.fit(age.to_string().repeat(100_000), 500);
        let file = fs::File::open(spill_file(&fitted)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(age)).unwrap();
        fitted
    });
    assert_eq!(fitted.each_ref().map(|text| spill_file(text).exists()), [false, true, true]);
}

#[test]
fn output_survives_a_spill_folder_that_cannot_be_made() {
    let scratch = Scratch::new();
    let fitted = Spill::new(scratch.put("file", "").join("spill")).fit("x".repeat(1000), 300);
    assert!(fitted.starts_with('x') && fitted.ends_with('x'));
    assert_has(fitted, "Saving the rest failed");
}

#[test]
fn escape_sequences_go_even_when_split_between_chunks() {
    let input =
        "\x1b[1;31mred\x1b(B\x1b[m\t語 \x1b]8;;http://a\x1b\\link\x1b]0;title\x07!\x1b]unfinished\nnext";
    for step in 1..=input.len() {
        let (mut filter, mut text) = (EscapeFilter::default(), Vec::new());
        input
            .as_bytes()
            .chunks(step)
            .for_each(|chunk| filter.feed(chunk, |kept| text.extend_from_slice(kept)));
        assert_eq!(String::from_utf8(text).unwrap(), "red\t語 link!\nnext");
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_limit_holds_and_no_character_is_split(text in "[a語🙂\n]{0,300}", junk in 0..200_usize, limit in 0..600_usize) {
        let scratch = Scratch::new();
        let fitted = scratch.spill().fit(text.clone(), limit);
        prop_assert!(fitted.len() <= limit && !fitted.contains(char::REPLACEMENT_CHARACTER));
        prop_assert_eq!(fitted == text, text.len() <= limit);

        let mut capture = Capture::new(scratch.spill().clone(), limit);
        capture.push([text.as_bytes(), &vec![0xFF; junk]].concat());
        prop_assert!(capture.finish().len() <= limit);
    }
}
