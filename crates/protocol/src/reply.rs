//! A complete reply from a model.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What the model said, both in neutral form and in the provider's own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reply {
    /// `provider/id` of the model that was asked.
    pub model: String,
    /// The id of the model that answered, when the provider names another than the one that was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served_by: Option<String>,
    /// All visible text, the wording of a refusal included.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// Reasoning that the provider shows. It is for display; `native` is what goes back.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// Calls for drover to run. Their ids differ within the reply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// The provider's own blocks, replayed unchanged to the model that wrote them. For any other model,
    /// or when this is empty, the reply is rebuilt from `text` and `calls`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub native: Vec<Value>,
    pub finish: Finish,
    pub usage: Usage,
    /// Absent when the model's price is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
}

/// A request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub input: CallInput,
}

/// The arguments of a call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallInput {
    Json(Value),
    /// The raw text of a free-form call.
    Text(String),
    /// What arrived of a call that was cut off or is not valid JSON. It is never run.
    Broken(String),
}

impl CallInput {
    /// Arguments that [are too deep](is_too_deep) count as broken.
    #[doc(hidden)]
    pub fn checked(arguments: Value) -> Self {
        if is_too_deep(&arguments) { Self::Broken(arguments.to_string()) } else { Self::Json(arguments) }
    }
}

/// Whether it nests past 100 levels. Parsers stop at 128, so such a value might not be read back from within an entry.
#[doc(hidden)]
pub fn is_too_deep(value: &Value) -> bool {
    fn nests_past(value: &Value, depth: usize) -> bool {
        let inner = |value| depth == 0 || nests_past(value, depth - 1);
        match value {
            Value::Array(items) => items.iter().any(inner),
            Value::Object(fields) => fields.values().any(inner),
            _ => false,
        }
    }
    nests_past(value, 100)
}

/// Why the model stopped writing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    /// It ended the reply, with or without calls.
    #[default]
    Complete,
    /// The reply reached a limit on its length.
    OutputLimit,
    /// The reply filled the context window.
    WindowFull,
    /// The provider paused a long turn, and goes on when the reply is sent back.
    Paused,
    /// The model or a content filter declined.
    Refused,
}

/// Token counts. The four do not overlap, whichever way the provider counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input_tokens: u64,
    /// Output, reasoning included.
    pub output_tokens: u64,
    pub cache_read_input_tokens: u64,
    pub cache_creation_input_tokens: u64,
}

impl Usage {
    /// The size of the whole prompt.
    pub fn prompt_tokens(&self) -> u64 {
        self.input_tokens
            .saturating_add(self.cache_read_input_tokens)
            .saturating_add(self.cache_creation_input_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        let add = |total: &mut u64, more: u64| *total = total.saturating_add(more);
        add(&mut self.input_tokens, other.input_tokens);
        add(&mut self.output_tokens, other.output_tokens);
        add(&mut self.cache_read_input_tokens, other.cache_read_input_tokens);
        add(&mut self.cache_creation_input_tokens, other.cache_creation_input_tokens);
    }
}
