//! A Markdown file with fields at its top, each of which is read as every kind of value.
#![no_main]

#[allow(dead_code)]
#[path = "../../../crates/config/src/frontmatter.rs"]
mod frontmatter;

use frontmatter::Frontmatter;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &str| {
    let lines = 1..=text.lines().count();
    let front = match Frontmatter::parse(text) {
        Ok(front) => front,
        Err(fault) => return assert!(lines.contains(&fault.line)),
    };
    assert!(text.trim_end().ends_with(front.body));
    for key in text.lines().filter_map(|line| Some([line.split_once(':')?.0])).take(8) {
        let value = front.field(&key).and_then(|field| field.map(|field| field.value()).transpose());
        let faults = [
            value.err(),
            front.text(&key).err(),
            front.word(&key).err(),
            front.flag(&key).err(),
            front.list(&key).err(),
        ];
        assert!(faults.iter().flatten().all(|fault| lines.contains(&fault.line)));
    }
});
