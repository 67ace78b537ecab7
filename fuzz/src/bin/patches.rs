//! A patch, applied to a few files in a scratch folder.
#![no_main]

use std::fs;
use std::path::Path;

use drover_host::patch::{Operation, parse, parse_added, parse_hunks};
use drover_host::{Spill, Workspace};
use libfuzzer_sys::fuzz_target;

const FILES: [(&str, &str); 3] = [
    ("a", "class A:\n    def one():\n        return 1\n\n    def two():\n        return 1\n"),
    ("b", "\u{feff}one\r\ntwo\r\n“three”"),
    ("c", ""),
];
/// Whatever path a patch names, it gets one of these, so it stays in the folder.
const NAMES: [&str; 6] = ["a", "b", "c", "d", "d/e", "a/f"];

fuzz_target!(|text: &str| {
    let _ = (parse_added(text), parse_hunks(text));
    let Ok(operations) = parse(text) else { return };
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().canonicalize().unwrap().join("project");
    fs::create_dir_all(dir.join(".git")).unwrap();
    FILES.iter().for_each(|(name, content)| fs::write(dir.join(name), content).unwrap());
    let inside = |path: String| {
        dir.join(NAMES[usize::from(path.bytes().last().unwrap_or(0).wrapping_sub(b'a')) % NAMES.len()])
    };
    let operations = Vec::from_iter(operations.into_iter().map(|operation| match operation {
        Operation::Add { path, content } => Operation::Add { path: inside(path), content },
        Operation::Delete { path } => Operation::Delete { path: inside(path) },
        Operation::Update { path, move_to, hunks } => {
            let path = inside(path);
            Operation::Update { move_to: move_to.map(inside).filter(|to| *to != path), path, hunks }
        }
    }));
    let (workspace, before) =
        (Workspace::new(dir.clone(), Spill::new(scratch.path().join("spill"))), state(&dir));
    let preview = workspace.preview_patch(&operations);
    assert_eq!(state(&dir), before);
    match workspace.apply_patch(&operations) {
        Ok(_) => assert!(preview.is_some()),
        Err(_) => assert_eq!(state(&dir), before),
    }
});

fn state(dir: &Path) -> (usize, [Option<Vec<u8>>; 6]) {
    (fs::read_dir(dir).unwrap().count(), NAMES.map(|name| fs::read(dir.join(name)).ok()))
}
