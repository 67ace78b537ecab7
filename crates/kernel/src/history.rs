//! The messages that the model sees, kept valid whatever order the log offers them in.

use std::sync::Arc;

use drover_protocol::{Call, Message, Part, Repair, Reply, Setup, ToolResult};

use crate::window::Gauge;

/// Stands in for a result whose log entry was destroyed.
const LOST: &str = "Interrupted: the result of this call was lost, so its outcome is unknown.";
const IMAGE_DROPPED: &str = "[An image was here. The provider rejected it, so it is left out.]";

#[derive(Debug, Default)]
pub(crate) struct History {
    messages: Vec<Message>,
    /// The last reply's calls, until all of them have results.
    batch: Vec<Slot>,
    gauge: Gauge,
}

#[derive(Debug)]
struct Slot {
    call: Call,
    started: bool,
    result: Option<ToolResult>,
}

impl History {
    pub(crate) fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// About how large the next request is.
    pub(crate) fn tokens(&self, setup: &Setup) -> u64 {
        self.gauge.tokens(setup)
    }

    pub(crate) fn has_revealed(&self, tool: &str) -> bool {
        let earlier = self.messages.iter().flat_map(|message| match message {
            Message::Results(results) => results.as_slice(),
            _ => &[],
        });
        let results = earlier.chain(self.batch.iter().flat_map(|slot| &slot.result));
        results.flat_map(|result| &result.revealed).any(|spec| spec.name == tool)
    }

    pub(crate) fn has_reply(&self) -> bool {
        self.messages.iter().any(|message| matches!(message, Message::Assistant(_)))
    }

    /// The calls that have no result yet, and whether each has started.
    pub(crate) fn open_calls(&self) -> impl Iterator<Item = (&Call, bool)> {
        self.batch.iter().filter(|slot| slot.result.is_none()).map(|slot| (&slot.call, slot.started))
    }

    pub(crate) fn say(&mut self, parts: Vec<Part>) {
        self.close_batch();
        if !parts.is_empty() {
            self.push(Message::User(parts));
        }
    }

    pub(crate) fn reply(&mut self, reply: Arc<Reply>) {
        self.close_batch();
        let slot = |call: &Call| Slot { call: call.clone(), started: false, result: None };
        self.batch = reply.calls.iter().map(slot).collect();
        self.push(Message::Assistant(reply));
    }

    pub(crate) fn start(&mut self, id: &str) {
        if let Some(slot) = self.open_slot(id) {
            slot.started = true;
        }
    }

    /// Records a result. When it is the last of its batch, returns all of them in the order of the calls.
    pub(crate) fn end(&mut self, id: &str, result: ToolResult) -> Option<&[ToolResult]> {
        self.open_slot(id)?.result = Some(result);
        if self.open_calls().next().is_some() {
            return None;
        }
        self.close_batch();
        match self.messages.last() {
            Some(Message::Results(results)) => Some(results),
            _ => None,
        }
    }

    /// Whether [`History::repair`] would change anything.
    pub(crate) fn can_repair(&self, repair: Repair) -> bool {
        self.messages.iter().any(|message| match (repair, message) {
            (Repair::Reasoning, Message::Assistant(reply)) => !reply.native.is_empty(),
            (Repair::Images, Message::User(parts)) => parts.iter().any(|part| matches!(part, Part::Image(_))),
            (Repair::Images, Message::Results(results)) => results.iter().any(|r| !r.images.is_empty()),
            _ => false,
        })
    }

    pub(crate) fn repair(&mut self, repair: Repair) {
        for message in &mut self.messages {
            match (repair, message) {
                (Repair::Reasoning, Message::Assistant(reply)) => Arc::make_mut(reply).native.clear(),
                (Repair::Images, Message::User(parts)) => {
                    for part in parts.iter_mut().filter(|part| matches!(part, Part::Image(_))) {
                        *part = Part::Text(IMAGE_DROPPED.into());
                    }
                }
                (Repair::Images, Message::Results(results)) => {
                    for result in results.iter_mut().filter(|result| !result.images.is_empty()) {
                        result.images.clear();
                        result.text = format!("{}\n{IMAGE_DROPPED}", result.text);
                    }
                }
                _ => {}
            }
        }
    }

    fn push(&mut self, message: Message) {
        self.gauge.add(&message);
        self.messages.push(message);
    }

    fn open_slot(&mut self, id: &str) -> Option<&mut Slot> {
        self.batch.iter_mut().find(|slot| slot.call.id == id && slot.result.is_none())
    }

    fn close_batch(&mut self) {
        if self.batch.is_empty() {
            return;
        }
        let lost = || ToolResult { text: LOST.into(), is_error: true, ..ToolResult::default() };
        let results = self.batch.drain(..).map(|slot| slot.result.unwrap_or_else(lost)).collect();
        self.push(Message::Results(results));
    }
}
