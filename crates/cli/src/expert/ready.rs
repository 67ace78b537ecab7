//! The experts that come with drover. One runs only once the user has copied it into their own folder.

use std::io::{ErrorKind, Write};
use std::path::Path;

use clap::builder::PossibleValuesParser;

use crate::exit::{Exit, Failure};
use crate::{place, terminal};

const READY: [(&str, &str); 5] = [
    ("pr-author", include_str!("ready/pr-author.md")),
    ("risk-analyser", include_str!("ready/risk-analyser.md")),
    ("deep-reviewer", include_str!("ready/deep-reviewer.md")),
    ("pair-reviewer", include_str!("ready/pair-reviewer.md")),
    ("verifier", include_str!("ready/verifier.md")),
];

pub(super) fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(READY.map(|(name, _)| name))
}

pub(super) fn add(name: &str, home: &Path) -> Result<Exit, Failure> {
    let found = READY.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    let (name, text) = found.ok_or_else(|| Failure::usage(format!("drover has no expert called {name}")))?;
    let root = crate::flows::repository(&place::directory(None)?)?;
    let text = text.replacen("<DIRECTORY>", &serde_json::json!(root.to_string_lossy()).to_string(), 1);
    let folder = drover_config::experts::folder(home);
    let path = folder.join(format!("{name}.md"));
    let made = std::fs::create_dir_all(folder).and_then(|()| std::fs::File::create_new(&path));
    made.and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            Failure::usage(format!("{} exists. Rename or delete it first", path.display()))
        }
        _ => Failure::runtime(format!("cannot write {}: {error}", path.display())),
    })?;
    terminal::print_lines([format!(
        "Wrote {}. It has high autonomy, so read it.\nThen run `drover secrets set FORGE_WEBHOOK`, and send the repository's webhooks to /hooks/{name}.",
        path.display()
    )])
}
