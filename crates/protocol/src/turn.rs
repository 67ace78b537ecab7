//! A turn: the prompt that starts it, what drover says during it, and how it ends.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Image, Usage};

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
    /// The reply described a call without making it.
    UnmadeCall,
    /// The answer does not satisfy the output schema.
    InvalidOutput,
    /// A hook wants the turn to go on.
    Hook,
    /// The work does not pass `router.verify`.
    FailedCheck,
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
    /// A hook stopped the turn, or its prompt was dropped.
    Hook,
}

/// What a turn came to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The last thing that the model said, joined up if it was cut into several replies.
    pub answer: String,
    /// The answer as a value, when it satisfies the prompt's output schema.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// The session's own replies. The totals below also count its subagents and summaries.
    pub replies: u32,
    pub usage: Usage,
    /// Replies with an unknown price count as free.
    pub cost_usd: f64,
    pub spend: Vec<Spend>,
}

/// What one source of requests used.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    /// `main`, `compaction`, `web search`, `shield`, `router`, or a subagent's id.
    pub source: String,
    pub usage: Usage,
    pub cost_usd: f64,
}
