//! Gathers a search's results: a page of lines for the model, or every item for a script.

use std::ops::ControlFlow;

use drover_engine::{Grant, Output};
use drover_host::WHOLE_LIMIT;
use drover_host::search::Unreadable;
use serde_json::Value;

use crate::blocking::Worked;

const PAGE_ITEMS: usize = 250;
const SCRIPT_ITEMS: usize = 100_000;
/// What is kept free on a page for the note that ends it.
const NOTE_ROOM: usize = 150;

/// Which of the results the caller asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Range {
    pub(crate) skip: usize,
    pub(crate) take: Option<usize>,
}

pub(crate) struct Listing {
    range: Range,
    /// The key of a script's value. Nothing when the caller is the model.
    key: Option<&'static str>,
    offered: usize,
    kept: usize,
    room: usize,
    text: String,
    values: Vec<Value>,
    stopped: Option<Stop>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    AsAsked,
    Full,
}

impl Listing {
    pub(crate) fn new(grant: &Grant, key: &'static str, range: Range) -> Self {
        let key = grant.in_script().then_some(key);
        let room = if key.is_some() {
            WHOLE_LIMIT
        } else {
            grant.style().max_result_bytes.saturating_sub(NOTE_ROOM)
        };
        Self { range, key, offered: 0, kept: 0, room, text: String::new(), values: Vec::new(), stopped: None }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.kept == 0
    }

    /// Adds a result for the model.
    pub(crate) fn line(&mut self, line: &str) -> ControlFlow<()> {
        if self.admit(line.len() + 1, self.range.take.unwrap_or(PAGE_ITEMS))? {
            self.text.extend([line, "\n"]);
        }
        ControlFlow::Continue(())
    }

    /// Adds a result for a script. `size` is the length of the text in it.
    pub(crate) fn value(&mut self, size: usize, value: Value) -> ControlFlow<()> {
        if self.admit(size, SCRIPT_ITEMS)? {
            self.values.push(value);
        }
        ControlFlow::Continue(())
    }

    /// Whether to keep the next result, or that it is time to stop.
    fn admit(&mut self, size: usize, most: usize) -> ControlFlow<(), bool> {
        self.offered += 1;
        if self.offered <= self.range.skip {
            return ControlFlow::Continue(false);
        }
        if self.range.take == Some(self.kept) {
            self.stopped = Some(Stop::AsAsked);
        } else if self.kept == most || (size > self.room && (self.kept > 0 || self.key.is_some())) {
            self.stopped = Some(Stop::Full);
        }
        if self.stopped.is_some() {
            return ControlFlow::Break(());
        }
        (self.kept, self.room) = (self.kept + 1, self.room.saturating_sub(size));
        ControlFlow::Continue(true)
    }

    /// `nothing` is what the model reads when the search was complete and had no results.
    pub(crate) fn finish(mut self, unreadable: &Unreadable, nothing: &str) -> Worked {
        if self.offered == 0 && !unreadable.is_empty() {
            return Err(format!("The search is incomplete, and the rest held no match. {unreadable}").into());
        }
        if let Some(key) = self.key {
            if self.stopped == Some(Stop::Full) {
                let limit = WHOLE_LIMIT >> 20;
                return Err(format!(
                    "There are over {SCRIPT_ITEMS} results or {limit} MiB of them. Narrow the search."
                )
                .into());
            }
            let warning = (!unreadable.is_empty()).then(|| ("warning", unreadable.to_string().into()));
            return Ok(Output::value(
                [(key, Value::Array(self.values))].into_iter().chain(warning).collect(),
            ));
        }
        if self.offered == 0 {
            return Ok(Output::text(nothing));
        }
        if self.kept == 0 {
            self.text += &format!("[The offset is past the end: there are {} results.]\n", self.offered);
        }
        if self.stopped.is_some() {
            let next = self.range.skip + self.kept;
            self.text += &format!("[There are more. Narrow the search, or pass offset {next} to go on.]\n");
        }
        if !unreadable.is_empty() {
            self.text += &format!("[{unreadable}]\n");
        }
        self.text.pop();
        Ok(Output::text(self.text))
    }
}
