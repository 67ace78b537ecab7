//! Words a session's log as a document, with a section for each message.

use std::ops::ControlFlow;

use drover_engine::Stored;
use drover_index::{Document, Section};
use drover_protocol::{Call, CallInput, Event};

/// Of a call or a result. Their bulk is files and logs, which would drown what was said.
const MAX_TOOL_BYTES: usize = 2000;

/// A conversation, parted at its latest compaction.
#[derive(Default)]
pub(super) struct Transcript {
    pub(super) compacted: Document,
    pub(super) current: Document,
    lines: usize,
    turn: usize,
    /// A search of history repeats what it finds, and would be found in its place.
    searches: Vec<String>,
}

impl Transcript {
    pub(super) fn of(stored: &Stored) -> Option<Self> {
        let (mut whole, mut compacted) = (Self::default(), (0, 0));
        let read = stored.read_conversation(|entry| {
            if matches!(entry.event, Event::Compacted { .. }) {
                compacted = (whole.current.text.len(), whole.current.sections.len());
            }
            whole.take(&entry.event);
            ControlFlow::Continue(())
        });
        read.ok()?;
        let (bytes, sections) = compacted;
        whole.compacted.text = whole.current.text.drain(..bytes).collect();
        whole.compacted.sections = whole.current.sections.drain(..sections).collect();
        let moved = whole.compacted.text.lines().count();
        whole.current.sections.iter_mut().for_each(|section| section.first_line -= moved);
        Some(whole)
    }

    fn take(&mut self, event: &Event) {
        match event {
            Event::Prompted(prompt) => {
                self.turn += 1;
                self.add("user", &prompt.text);
            }
            Event::Replied { reply, .. } => {
                self.add("assistant", &reply.text);
                reply.calls.iter().for_each(|call| self.add_call(call));
            }
            Event::UserCalled { call, .. } | Event::Called { call, .. } => self.add_call(call),
            Event::CallEnded { id, .. } if self.searches.contains(id) => {}
            Event::CallEnded { text, .. } | Event::JobEnded { text, .. } => self.add("result", start(text)),
            _ => {}
        }
    }

    fn add_call(&mut self, call: &Call) {
        let input = match &call.input {
            CallInput::Json(serde_json::Value::Object(fields)) => {
                let plain =
                    |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
                fields.values().map(plain).collect::<Vec<_>>().join("\n")
            }
            CallInput::Json(other) => other.to_string(),
            CallInput::Text(text) | CallInput::Broken(text) => text.clone(),
        };
        let call_text = format!("{} {input}", call.name);
        if call_text.split_whitespace().take(2).any(|name| name.eq_ignore_ascii_case("HistorySearch")) {
            self.searches.push(call.id.clone());
        } else {
            self.add("call", start(&call_text));
        }
    }

    fn add(&mut self, role: &str, text: &str) {
        if !text.trim().is_empty() {
            self.current
                .sections
                .push(Section { first_line: self.lines, label: format!("{} {role}", self.turn) });
            for line in text.trim().lines() {
                self.current.text.extend([line, "\n"]);
                self.lines += 1;
            }
        }
    }

    /// All the messages of one turn, each after its role.
    pub(super) fn turn(&self, wanted: usize) -> String {
        let mut messages = Vec::new();
        for Document { text, sections } in [&self.compacted, &self.current] {
            let lines: Vec<_> = text.lines().collect();
            let ends = sections.iter().skip(1).map(|next| next.first_line).chain([lines.len()]);
            for (section, end) in sections.iter().zip(ends) {
                if let Some((_, role)) = place(&section.label).filter(|(turn, _)| *turn == wanted) {
                    messages.push(format!("[{role}] {}", lines[section.first_line..end].join("\n")));
                }
            }
        }
        messages.join("\n")
    }
}

/// The turn and the role that a section's label gives.
pub(super) fn place(label: &str) -> Option<(usize, &str)> {
    label.split_once(' ').and_then(|(turn, role)| Some((turn.parse().ok()?, role)))
}

fn start(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TOOL_BYTES)]
}
