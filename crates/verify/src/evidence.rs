//! Reads from a session's log what its programs showed, and finds a quote there.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use drover_engine::{DISPATCHER, Store};
use drover_flow::{Halt, Result};
use drover_protocol::{CallInput, Event, Outcome, Version};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::one_line;

/// The tools that use a program. To read its code is not to use it.
const WITNESSES: [&str; 4] = ["Terminal", "Browser", "Execute", "Job"];
/// These parameters only look for text, and put none anywhere.
const SEEKING: [&str; 4] = ["action", "wait_for", "target", "selector"];
/// How the lines start that drover adds to a result, other than an exit code.
const OWN_WORDS: [&str; 5] =
    ["[No output]", "[Running.", "[What you waited for", "[It has ended", "Started job-"];
/// They print only what they are given, so their patterns put no words anywhere.
const FILTERS: [&str; 4] = ["grep", "egrep", "fgrep", "rg"];

/// One call that ran.
#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) tool: String,
    arguments: Value,
    shown: String,
    picture: Option<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Citation {
    pub(crate) quote: String,
    /// The call that showed it.
    pub(crate) call: String,
    /// Holds that call and its whole result.
    pub(crate) file: String,
}

pub(crate) fn read(store: &Store, session: &str) -> Result<Vec<Record>> {
    let stored = store.find(session).map_err(Halt::broken)?;
    let (mut inputs, mut started, mut records) = (HashMap::new(), HashMap::new(), Vec::new());
    let read = stored.read(|entry| {
        match entry.event {
            Event::Replied { reply, .. } => inputs.extend(reply.calls.iter().map(|call| {
                let arguments = match &call.input {
                    CallInput::Json(input) if call.name.eq_ignore_ascii_case(DISPATCHER) => {
                        input["arguments"].clone()
                    }
                    CallInput::Json(input) => input.clone(),
                    CallInput::Text(text) | CallInput::Broken(text) => text.as_str().into(),
                };
                (call.id.clone(), arguments)
            })),
            Event::CallStarted { id, tool, .. } if WITNESSES.contains(&tool.as_str()) => {
                _ = started.insert(id, tool)
            }
            Event::CallEnded { id, outcome: Outcome::Ok | Outcome::Failed, text, images, .. } => {
                if let Some((tool, arguments)) = started.remove(&id).zip(inputs.remove(&id)) {
                    let picture = images.first().map(|image| stored.picture_path(image));
                    records.push(Record { tool, arguments, shown: text, picture });
                }
            }
            // A long command reports as a job.
            Event::JobEnded { id, text, .. } if !text.is_empty() => {
                records.push(Record { tool: "Job".into(), arguments: id.into(), shown: text, picture: None });
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    read.map(|_| records).map_err(Halt::broken)
}

/// The files that were there and that its calls changed, even if they were changed back. Ignored files are not watched.
pub(crate) fn changed(store: &Store, session: &str) -> Result<Vec<PathBuf>> {
    let mut was_there = BTreeMap::new();
    let read = store.find(session).map_err(Halt::broken)?.read(|entry| {
        if let Event::Changed { changes, .. } = entry.event {
            for change in changes {
                let is_file = !matches!(change.before, Version::Absent | Version::Folder { .. });
                was_there.entry(change.path).or_insert(is_file);
            }
        }
        ControlFlow::Continue(())
    });
    read.map_err(Halt::broken)?;
    Ok(was_there.into_iter().filter_map(|(path, was_there)| was_there.then_some(path)).collect())
}

/// The first record that shows `quote`, unless the model had itself put those words in by then.
pub(crate) fn cite(records: &[Record], quote: &str) -> std::result::Result<Citation, String> {
    let wanted = one_line(quote);
    let found = records.iter().position(|record| !wanted.is_empty() && record.shows(&wanted));
    let index = found.ok_or_else(|| {
        format!("no program that you ran showed {quote:?}. Copy what one did show, or try it now.")
    })?;
    if records[..=index].iter().any(|record| puts_in(&record.arguments, &wanted)) {
        return Err(format!(
            "you typed {quote:?} yourself, so it proves nothing. Quote words that the program added."
        ));
    }
    Ok(Citation { quote: wanted, call: records[index].call(), file: file(index, "txt") })
}

/// Every record, cited or not, so that a person can see what was left out.
pub(crate) fn save(records: &[Record], folder: &Path) -> Result<()> {
    for (index, record) in records.iter().enumerate() {
        crate::write(&folder.join(file(index, "txt")), format!("{}\n\n{}\n", record.call(), record.shown))?;
        if let Some(picture) = &record.picture {
            let bytes = std::fs::read(picture).map_err(Halt::at(picture))?;
            crate::write(
                &folder.join(file(index, if bytes.starts_with(b"\x89PNG") { "png" } else { "jpg" })),
                bytes,
            )?;
        }
    }
    Ok(())
}

impl Record {
    /// As whole words of the program's.
    fn shows(&self, wanted: &str) -> bool {
        let lines = self.shown.lines().filter(|line| !OWN_WORDS.iter().any(|own| line.starts_with(own)));
        let (shown, is_letter) =
            (one_line(&Vec::from_iter(lines).join(" ")), |c: char| c.is_ascii_alphanumeric());
        let joins = |left: &str, right: &str| left.ends_with(is_letter) && right.starts_with(is_letter);
        shown
            .match_indices(wanted)
            .any(|(at, _)| !joins(&shown[..at], wanted) && !joins(wanted, &shown[at + wanted.len()..]))
    }

    fn call(&self) -> String {
        format!("{} {}", self.tool, self.arguments)
    }
}

fn file(index: usize, extension: &str) -> String {
    format!("{:03}.{extension}", index + 1)
}

fn unfiltered(command: &str) -> String {
    let is_filter = |part: &str| part.split_whitespace().next().is_some_and(|it| FILTERS.contains(&it));
    command.split_inclusive(['|', ';', '&', '\n']).filter(|part| !is_filter(part)).collect()
}

fn puts_in(arguments: &Value, words: &str) -> bool {
    match arguments {
        Value::String(text) => one_line(text).contains(words),
        Value::Array(items) => items.iter().any(|item| puts_in(item, words)),
        Value::Object(fields) => fields.iter().any(|(name, value)| match (name.as_str(), value) {
            // Only there, since a terminal shows what is typed into it.
            ("command", Value::String(command)) => one_line(&unfiltered(command)).contains(words),
            (name, value) => !SEEKING.contains(&name) && puts_in(value, words),
        }),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_pattern_counts_as_typed_where_a_terminal_shows_it() {
        let search = "./shop | grep 'It works'";
        assert!(!super::puts_in(&json!({"command": search}), "It works"));
        assert!(super::puts_in(&json!({"action": "type", "text": search}), "It works"));
    }
}
