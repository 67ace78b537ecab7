//! Estimates how full the context is, and says when that is too full.

use drover_protocol::{CallInput, ContextUse, Message, Part, Reply, Setup, ToolInput, ToolResult, ToolSpec};

use crate::State;

/// The usual rate for English and code. It is for estimates only.
pub const BYTES_PER_TOKEN: u64 = 4;
/// Logs and data take more tokens than prose, and to guess low about new text is to overflow.
const CAUTIOUS_BYTES_PER_TOKEN: u64 = 3;
const IMAGE_BYTES: u64 = 1_500 * BYTES_PER_TOKEN;
const LONGEST_SUMMARY: u64 = 16_000;
/// Past this, models lose track and some providers double their price.
const USUAL_LIMIT: u64 = 250_000;

/// How long a summary may be in a window of this size.
pub fn summary_tokens(window: u64) -> u64 {
    (window / 8).clamp(256, LONGEST_SUMMARY)
}

/// The size past which the history is compacted. It leaves room to ask for a summary and to get it.
pub fn threshold(setup: &Setup) -> u64 {
    let room =
        setup.window.map_or(u64::MAX, |window| window.saturating_sub(summary_tokens(window) + window / 8));
    room.min(setup.compaction_limit.unwrap_or(USUAL_LIMIT))
}

/// What fills the window. The total rests on the provider's last count, and is shared out by size.
pub fn context_use(state: &State) -> Option<ContextUse> {
    let request = state.render()?;
    let (setup, messages) = (request.setup, request.messages);
    let sum = |results: bool| -> u64 {
        messages.iter().filter(|m| matches!(m, Message::Results(_)) == results).map(message_bytes).sum()
    };
    let (system, history, results) = (setup.system.len() as u64, sum(false), sum(true));
    let all = system + history + results + setup.tools.iter().map(tool_bytes).sum::<u64>();
    let tokens =
        |bytes: u64| (bytes as f64 * state.context_tokens() as f64 / all.max(1) as f64).round() as u64;
    Some(ContextUse {
        system: tokens(system),
        tools: setup.tools.iter().map(|tool| (tool.name.clone(), tokens(tool_bytes(tool)))).collect(),
        history: tokens(history),
        results: tokens(results),
        window: setup.window,
        threshold: threshold(setup),
    })
}

/// Follows the size of the history.
#[derive(Debug, Default)]
pub(crate) struct Gauge {
    bytes: u64,
    /// The provider's last count, and how many bytes there were then.
    counted: Option<(u64, u64)>,
}

impl Gauge {
    pub(crate) fn add(&mut self, message: &Message) {
        self.bytes += message_bytes(message);
        if let Message::Assistant(reply) = message
            && reply.usage.prompt_tokens() > 0
        {
            self.counted =
                Some((reply.usage.prompt_tokens().saturating_add(reply.usage.output_tokens), self.bytes));
        }
    }

    /// The size of the next request.
    pub(crate) fn tokens(&self, setup: &Setup) -> u64 {
        let Some((tokens, then)) = self.counted else {
            let fixed = setup.system.len() as u64 + setup.tools.iter().map(tool_bytes).sum::<u64>();
            return (fixed + self.bytes) / BYTES_PER_TOKEN;
        };
        // A server that silently drops the start of a prompt reports only what it kept.
        let floor = self.bytes / (BYTES_PER_TOKEN + 2);
        tokens.saturating_add((self.bytes - then) / CAUTIOUS_BYTES_PER_TOKEN).max(floor)
    }
}

fn tool_bytes(tool: &ToolSpec) -> u64 {
    let input = match &tool.input {
        ToolInput::Json { schema } => schema.to_string().len(),
        ToolInput::Text { grammar } => grammar.as_ref().map_or(0, String::len),
    };
    (tool.name.len() + tool.description.len() + input) as u64
}

/// About how much of the context a message takes, with a picture counted as text of its usual cost.
fn message_bytes(message: &Message) -> u64 {
    let part = |part: &Part| if let Part::Text(text) = part { text.len() as u64 } else { IMAGE_BYTES };
    let result = |result: &ToolResult| {
        result.text.len() as u64
            + result.images.len() as u64 * IMAGE_BYTES
            + result.revealed.iter().map(tool_bytes).sum::<u64>()
    };
    match message {
        Message::User(parts) => parts.iter().map(part).sum(),
        Message::Assistant(reply) => reply_bytes(reply),
        Message::Results(results) => results.iter().map(result).sum(),
    }
}

fn reply_bytes(reply: &Reply) -> u64 {
    let inputs = reply.calls.iter().map(|call| match &call.input {
        CallInput::Json(value) => value.to_string().len(),
        CallInput::Text(text) => text.len(),
        CallInput::Broken(_) => 0,
    });
    (reply.text.len() + reply.reasoning.len() + inputs.sum::<usize>()) as u64
}
