//! Reads from a session's log what its programs showed, and finds a quote there.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use drover_engine::{DISPATCHER, Store};
use drover_flow::{Halt, Result};
use drover_protocol::{CallInput, Event, Outcome};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::one_line;

/// The tools that use a program. To read its code is not to use it.
const WITNESSES: [&str; 4] = ["Terminal", "Browser", "Execute", "Job"];
/// These parameters only look for text, and put none anywhere.
const SEEKING: [&str; 4] = ["action", "wait_for", "target", "selector"];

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

/// The first record that shows `quote`, unless the model had itself put those words in by then.
pub(crate) fn cite(records: &[Record], quote: &str) -> std::result::Result<Citation, String> {
    let wanted = one_line(quote);
    let found =
        records.iter().position(|record| !wanted.is_empty() && one_line(&record.shown).contains(&wanted));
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
    fn call(&self) -> String {
        format!("{} {}", self.tool, self.arguments)
    }
}

fn file(index: usize, extension: &str) -> String {
    format!("{:03}.{extension}", index + 1)
}

fn puts_in(arguments: &Value, words: &str) -> bool {
    match arguments {
        Value::String(text) => one_line(text).contains(words),
        Value::Array(items) => items.iter().any(|item| puts_in(item, words)),
        Value::Object(fields) => {
            fields.iter().any(|(name, value)| !SEEKING.contains(&name.as_str()) && puts_in(value, words))
        }
        _ => false,
    }
}
