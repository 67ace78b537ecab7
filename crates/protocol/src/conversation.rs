//! A request to a model, in a form that belongs to no provider.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Reply;

/// All that a wire needs to build a request body.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// Keeps a session's requests on the server that holds its cache. It never enters the prompt.
    pub cache_key: &'a str,
    pub setup: &'a Setup,
    pub messages: &'a [Message],
    /// A cap on the reply, below the model's usual one.
    pub max_output_tokens: Option<u64>,
}

/// The start of every request. It stays as it is until the log says otherwise.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Setup {
    /// `provider/id`.
    pub model: String,
    /// What the user chose, when that is not `model`: `auto`, or a model whose provider has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stands_for: Option<String>,
    pub profile: String,
    /// The model's own default when absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// Tools that stay out of the context until a result reveals them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deferred: Vec<ToolSpec>,
    /// The model's context window in tokens, when it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u64>,
    /// The user's limit on the context, past which it is compacted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compaction_limit: Option<u64>,
    /// The model is apt to describe a call instead of making it, and is told when it does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prompt_for_calls: bool,
}

/// How hard the model reasons. A wire sends the nearest level that the model accepts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effort {
    #[serde(alias = "none")]
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

/// A tool as it is declared to the model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub input: ToolInput,
}

/// The form that a tool's input takes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToolInput {
    Json {
        schema: Value,
    },
    /// Raw text, for wires that have free-form tools.
    Text {
        /// A Lark grammar that the text follows.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        grammar: Option<String>,
    },
}

/// One step of the history. Any order may occur, except that a reply with calls is always followed by
/// their results, one for each call and in the same order.
#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    User(Vec<Part>),
    Assistant(Arc<Reply>),
    Results(Vec<ToolResult>),
}

/// A piece of a user message.
#[derive(Debug, Clone, PartialEq)]
pub enum Part {
    Text(String),
    Image(Image),
}

/// The answer to one call.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ToolResult {
    pub text: String,
    pub images: Vec<Image>,
    pub is_error: bool,
    /// Deferred tools that the model may call from here on.
    pub revealed: Vec<ToolSpec>,
}

/// A picture, stored beside the log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    pub media_type: String,
    /// The BLAKE3 hash of the bytes, in hex.
    pub blob: String,
}
