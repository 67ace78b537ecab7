//! Creates and edits one file, without overwriting what the model has not seen change.

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use bstr::ByteSlice;
use drover_protocol::Fact;
use similar::TextDiff;

use super::read::is_text;
use super::transaction::Transaction;
use super::{FileError, Problem, disk};
use crate::Workspace;
use crate::edit::Edit;
use crate::excerpt::clip;
use crate::ledger::Knowledge;
use crate::workspace::lock;

const DIFF_LINES: usize = 40;
const DIFF_WIDTH: usize = 200;
const DIFF_TIME: Duration = Duration::from_secs(1);
pub(super) const LOOSE_NOTE: &str =
    "matched loosely: the file's white space, quotes or dashes differ, and were kept";

/// Held from reading a file to writing it, so that sessions in one process cannot undo each other's edits.
pub(super) static WRITING: Mutex<()> = Mutex::new(());

/// A change that was made.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    /// A line for each file, for the model.
    pub summary: String,
    pub facts: Vec<Fact>,
}

impl Workspace {
    /// Writes a whole file, and the folders above it.
    pub fn create(&self, path: &Path, content: &str) -> Result<Change, FileError> {
        let _writing = lock(&WRITING);
        let (name, size) = (self.show(path), count(content.lines().count(), "line"));
        self.require_lossless(path, b"", content.as_bytes())?;
        let before = self.put(path, content).map_err(|problem| self.blame(path, problem))?;
        let summary = match before {
            None => format!("Created {name} ({size})."),
            Some(Knowledge::Unseen) => {
                format!("Replaced {name}, an existing file that you had not read ({size}).")
            }
            Some(_) => format!("Replaced {name} ({size})."),
        };
        let seen =
            self.ledger().wrote(self.script(), path, content.as_bytes(), before.unwrap_or(Knowledge::Unseen));
        Ok(Change {
            summary,
            facts: [Fact::Wrote { path: path.to_owned() }].into_iter().chain(seen).collect(),
        })
    }

    /// Returns what the model knew of the file that was there, if one was.
    fn put(&self, path: &Path, content: &str) -> Result<Option<Knowledge>, Problem> {
        let knowledge = match disk::load(path) {
            Ok(former) if content.contains(char::REPLACEMENT_CHARACTER) && !former.is_utf8() => {
                return Err(Problem::WouldGarble);
            }
            Ok(former) if former == content.as_bytes() => {
                let unshown = self.script().is_some()
                    && self.ledger().knowledge(None, path, &former) == Knowledge::Stale;
                return Ok(Some(if unshown { Knowledge::ScriptOnly } else { Knowledge::Current }));
            }
            Ok(former) => self.require_fresh(path, &former)?,
            Err(Problem::TooLarge) if self.ledger().has_seen(path) => {
                return Err(Problem::Stale(String::new()));
            }
            Err(Problem::TooLarge) => Knowledge::Unseen,
            Err(Problem::Missing) => {
                let mut transaction = Transaction::default();
                if let Err(cause) = transaction.create(path, content.as_bytes(), None) {
                    return Err(transaction.abort(cause));
                }
                transaction.commit();
                return Ok(None);
            }
            Err(other) => return Err(other),
        };
        disk::overwrite(path, content.as_bytes())?;
        Ok(Some(knowledge))
    }

    /// Replaces text in a file. That the old text is still there is proof enough, even if the rest has changed.
    pub fn edit(&self, path: &Path, edit: &Edit) -> Result<Change, FileError> {
        let _writing = lock(&WRITING);
        let former = disk::load(path).map_err(|problem| self.blame(path, problem))?;
        if !is_text(&former) {
            return Err(self.blame(path, Problem::Binary));
        }
        let edited = edit.apply(&former).map_err(|error| self.blame(path, error))?;
        self.require_lossless(path, &former, &edited.content)?;
        disk::overwrite(path, &edited.content).map_err(|problem| self.blame(path, problem))?;

        let place = match edited.places {
            1 => format!("at line {}", edited.line),
            places => format!("in {places} places"),
        };
        let loosely = if edited.loose { format!(" ({LOOSE_NOTE})") } else { String::new() };
        let mut change = Change {
            summary: format!("Edited {} {place}{loosely}.", self.show(path)),
            facts: vec![Fact::Wrote { path: path.to_owned() }],
        };
        let knowledge = self.ledger().knowledge(self.script(), path, &former);
        self.follow_edit(path, knowledge, &edited.content, &mut change);
        Ok(change)
    }

    /// The model knows a file after its own edit only if it knew it before.
    pub(super) fn follow_edit(&self, path: &Path, before: Knowledge, content: &[u8], change: &mut Change) {
        match before {
            Knowledge::Current | Knowledge::ScriptOnly => {
                change.facts.extend(self.ledger().wrote(self.script(), path, content, before))
            }
            Knowledge::Stale => change.summary.push_str(" It has other changes that you have not read."),
            Knowledge::Unseen => {}
        }
    }

    /// Refuses to add U+FFFD to a file for a script that was given it in place of other characters.
    pub(super) fn require_lossless(
        &self,
        path: &Path,
        former: &[u8],
        content: &[u8],
    ) -> Result<(), FileError> {
        let marks = |text: &[u8]| text.find_iter("\u{FFFD}").count();
        match self
            .script()
            .and_then(|script| self.ledger().lossy_source(script).map(|source| self.show(source)))
        {
            Some(source) if marks(content) > marks(former) => Err(self.blame(path, Problem::Lossy(source))),
            _ => Ok(()),
        }
    }

    /// Refuses to discard `content` when it differs from what the model read.
    pub(super) fn require_fresh(&self, path: &Path, content: &[u8]) -> Result<Knowledge, Problem> {
        let ledger = self.ledger();
        match ledger.knowledge(self.script(), path, content) {
            Knowledge::Stale => Err(Problem::Stale(
                ledger.content(path).map(|seen| differences(seen, content)).unwrap_or_default(),
            )),
            known => Ok(known),
        }
    }
}

fn differences(seen: &[u8], now: &[u8]) -> String {
    let (seen, now) = (String::from_utf8_lossy(seen), String::from_utf8_lossy(now));
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&seen, &now);
    let diff = diff.unified_diff().context_radius(1).to_string();
    let mut shown: String = diff
        .lines()
        .take(DIFF_LINES)
        .map(|line| format!("\n{}", clip(line.as_bytes(), 0, DIFF_WIDTH)))
        .collect();
    if diff.lines().nth(DIFF_LINES).is_some() {
        shown.push_str("\n[… and more]");
    }
    shown
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
