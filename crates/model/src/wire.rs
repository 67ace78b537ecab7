//! The request formats, and what their writers and readers share.

mod chat;
mod converse;
mod gemini;
mod messages;
mod responses;

use std::borrow::Cow;
use std::sync::LazyLock;

use drover_protocol::{Call, CallInput, Progress, Reply, Setup, ToolInput, ToolSpec, Usage};
use serde_json::{Value, json};

use crate::body::Writer;
use crate::history::{Answer, History};
use crate::model::Model;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wire {
    /// Anthropic Messages.
    Messages,
    /// OpenAI Responses.
    Responses,
    /// Chat Completions.
    Chat,
    Gemini,
    /// Bedrock Converse.
    Converse,
}

/// What a wire writes a body from.
pub(crate) struct Plan<'a> {
    pub(crate) model: &'a Model,
    pub(crate) setup: &'a Setup,
    pub(crate) history: &'a History<'a>,
    pub(crate) cache_key: &'a str,
    pub(crate) output_cap: Option<u64>,
    /// The cap that the session's other requests have, where this one's is lower.
    pub(crate) usual_cap: Option<u64>,
    /// Log-probabilities are wanted.
    pub(crate) odds: bool,
}

pub(crate) type Sink<'a> = &'a mut (dyn FnMut(Progress) + Send);

/// Builds a reply from the events of one stream. Events and fields that it does not know are ignored.
pub(crate) trait Reader: Send {
    fn event(&mut self, event: Value, progress: Sink<'_>) -> Flow;

    /// Whether the reply is whole, should the stream end here. `orderly` means that the server ended it.
    fn may_end(&self, _orderly: bool) -> bool {
        false
    }

    /// The reply, still without the model's name and, unless the server gave one, its cost.
    fn finish(self: Box<Self>) -> Reply;
}

/// What an event means for the stream.
pub(crate) enum Flow {
    More,
    Done,
    /// The server's error object.
    Failed(Value),
}

impl Wire {
    pub(crate) fn write(self, plan: &Plan<'_>, out: &mut Writer) {
        match self {
            Self::Messages => messages::request::write(plan, out),
            Self::Responses => responses::request::write(plan, out),
            Self::Chat => chat::request::write(plan, out),
            Self::Gemini => gemini::request::write(plan, out),
            Self::Converse => converse::request::write(plan, out),
        }
    }

    pub(crate) fn reader(self, model: &Model) -> Box<dyn Reader> {
        match self {
            Self::Messages => Box::<messages::stream::Stream>::default(),
            Self::Responses => Box::<responses::stream::Stream>::default(),
            Self::Chat => Box::new(chat::stream::Stream::new(model.dialect.replay)),
            Self::Gemini => Box::<gemini::stream::Stream>::default(),
            Self::Converse => Box::<converse::stream::Stream>::default(),
        }
    }
}

impl Plan<'_> {
    fn system(&self) -> Option<&str> {
        Some(self.setup.system.as_str()).filter(|text| !text.trim().is_empty())
    }

    /// The cache key, within OpenAI's limit on its length.
    fn short_cache_key(&self) -> Option<&str> {
        Some(&self.cache_key[..self.cache_key.floor_char_boundary(64)]).filter(|key| !key.is_empty())
    }
}

/// The tools that a turn's results add.
fn revealed<'a>(answers: &'a [Answer<'_>]) -> impl Iterator<Item = &'a ToolSpec> {
    answers.iter().flat_map(|answer| answer.revealed)
}

/// A tool's schema. Where there are no free-form tools, raw text travels as the one argument `input`.
fn schema(tool: &ToolSpec) -> &Value {
    static TEXT: LazyLock<Value> = LazyLock::new(
        || json!({"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}),
    );
    match &tool.input {
        ToolInput::Json { schema } => schema,
        ToolInput::Text { .. } => &TEXT,
    }
}

/// Reads a call's arguments, and never patches them up. No text means no arguments, unless the reply may
/// have been cut before they began.
fn parse_arguments(text: &str, maybe_cut: bool) -> CallInput {
    if !maybe_cut && matches!(text.trim(), "" | "null") {
        return CallInput::Json(json!({}));
    }
    let value = match serde_json::from_str(text) {
        // Some servers encode the arguments twice.
        Ok(Value::String(inner)) => serde_json::from_str(&inner),
        other => other,
    };
    value.ok().filter(Value::is_object).map_or_else(|| CallInput::Broken(text.to_owned()), CallInput::Json)
}

/// The text to replay for arguments that parsed as `input`: the model's own if it is an object.
fn replayable_arguments(text: &str, input: &CallInput) -> String {
    match input {
        CallInput::Json(_) if text.trim_start().starts_with('{') => text.to_owned(),
        CallInput::Json(value) => value.to_string(),
        CallInput::Text(_) | CallInput::Broken(_) => "{}".to_owned(),
    }
}

/// The server's id, unless it is missing or an earlier call of the reply has it.
pub(crate) fn distinct_id(id: &str, earlier: &[Call]) -> String {
    if id.is_empty() || earlier.iter().any(|call| call.id == id) {
        return std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
    }
    id.to_owned()
}

/// A tool name that every provider takes, even if the model made up one that none does.
pub(crate) fn legal_name(name: &str) -> Cow<'_, str> {
    let legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    match name.len() {
        0 => Cow::Borrowed("unnamed"),
        1..=64 if name.chars().all(legal) => Cow::Borrowed(name),
        _ => name.chars().take(64).map(|c| if legal(c) { c } else { '_' }).collect(),
    }
}

/// Usage from a wire whose count of the prompt includes the cached tokens.
fn usage_within(prompt: &Value, read: &Value, written: &Value, output: &Value) -> Usage {
    let [prompt, read, written, output] = [prompt, read, written, output].map(|n| n.as_u64().unwrap_or(0));
    Usage {
        input_tokens: prompt.saturating_sub(read).saturating_sub(written),
        output_tokens: output,
        cache_read_input_tokens: read,
        cache_creation_input_tokens: written,
    }
}

fn show_text(progress: Sink<'_>, delta: &str) {
    if !delta.is_empty() {
        progress(Progress::Text { delta: delta.to_owned() });
    }
}

fn show_reasoning(progress: Sink<'_>, delta: &str) {
    if !delta.is_empty() {
        progress(Progress::Reasoning { delta: delta.to_owned() });
    }
}

/// Adds to a string field of an object, which may be missing or null so far.
fn append(object: &mut Value, field: &str, more: &str) {
    match &mut object[field] {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

/// Moves a field out of what may not be an object.
fn take(value: &mut Value, field: &str) -> Value {
    value.get_mut(field).map(Value::take).unwrap_or_default()
}

pub(crate) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
