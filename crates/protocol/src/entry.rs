//! The entries of a session log.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Call, Image, Reply, Setup, Usage};

/// The version of the log format that this crate writes.
pub const FORMAT: u32 = 1;

/// One line of a session log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// Rises through the log, from 0.
    pub seq: u64,
    /// Milliseconds since the Unix epoch.
    pub at: i64,
    #[serde(flatten)]
    pub event: Event,
}

/// Something that happened in a session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The first entry of every log.
    Started(Header),
    /// The model, system prompt and tools from here on.
    Configured(Arc<Setup>),
    /// A prompt entered the inbox.
    Prompted(Prompt),
    /// The inbox went to the model, after what changed in its surroundings.
    Delivered {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        context: Vec<ContextChange>,
    },
    /// drover told the model something.
    Noticed { kind: NoticeKind, text: String },
    /// The model replied.
    Replied {
        reply: Arc<Reply>,
        /// Fingerprints of the request, for the cache monitor.
        request: Vec<PrefixPart>,
        duration_ms: u64,
    },
    /// A script made a call. The model does not see it or its result.
    Called { parent: String, call: Call },
    /// A call passed the gate, and may take effect from here on.
    CallStarted { id: String },
    /// A call has its result.
    CallEnded {
        id: String,
        outcome: Outcome,
        /// What the model reads; for a script's call, the start of its value.
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        facts: Vec<Fact>,
    },
    /// The provider rejected part of the history, which is left out from here on.
    Repaired { repair: Repair },
    /// The turn is over.
    Stopped {
        cause: StopCause,
        /// What went wrong, for a person. Empty when nothing did.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        detail: String,
        summary: Summary,
    },
}

/// What a turn came to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The last thing that the model said, joined up if it was cut into several replies.
    pub answer: String,
    /// The answer as a value, when it satisfies the prompt's output schema.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    pub replies: u32,
    pub usage: Usage,
    /// Replies with an unknown price count as free.
    pub cost_usd: f64,
}

/// What identifies a session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Header {
    pub format: u32,
    pub id: String,
    /// The working directory in which it began.
    pub cwd: String,
    /// Shared by a session and its forks, so that they share a provider's cache.
    pub cache_key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
}

/// What the user asks for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Prompt {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// A JSON Schema that the answer must satisfy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    #[serde(default)]
    pub limits: Limits,
}

/// Bounds on the turn that a prompt starts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    /// Replies from the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_budget_usd: Option<f64>,
}

/// A new or changed piece of the session's surroundings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ContextChange {
    /// What it is about. A later change with the same key replaces this one.
    pub key: String,
    /// What the model reads.
    pub text: String,
}

/// Why drover spoke to the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    /// The same calls keep giving the same results.
    Repeating,
    EmptyReply,
    /// The reply was cut off at the output limit.
    CutReply,
    /// The provider refused a call that the model wrote.
    RejectedCall,
    /// The answer does not satisfy the output schema.
    InvalidOutput,
}

/// How a call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Failed,
    /// It needed an approval that it did not get, and did not run.
    Denied,
    /// It was cancelled, or drover died first.
    Interrupted,
}

/// Something that a call established, and that a resumed session must still know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Fact {
    /// The model knows this file as it is when its BLAKE3 hash is `digest`.
    Seen { path: PathBuf, digest: String },
    /// The call created, changed or deleted this file.
    Wrote { path: PathBuf },
    /// Later commands start in this directory.
    ShellMoved { cwd: PathBuf },
    /// The whole todo list.
    Todos { todos: Vec<Todo> },
}

/// An item of the model's plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Todo {
    pub content: String,
    pub status: TodoStatus,
}

/// How far a todo has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

/// The fingerprint of one part of a request body, cache marks aside.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PrefixPart {
    /// `model`, `tools`, `system`, `options` or `messages`.
    pub name: String,
    /// How many items the part has.
    pub items: usize,
    pub digest: String,
}

/// What is dropped from the history so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Repair {
    Images,
    Reasoning,
}

/// Why a turn ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopCause {
    /// The model answered.
    Completed,
    MaxTurns,
    MaxBudget,
    Interrupted,
    Refusal,
    /// The same calls kept giving the same results.
    Loop,
    EmptyReplies,
    /// Reply after reply was cut off at the output limit.
    OutputLimit,
    /// No answer satisfied the output schema.
    InvalidOutput,
    ContextOverflow,
    ProviderError,
}
