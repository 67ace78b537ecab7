//! What a client sends to a session, and what it gets back.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Answer, Entry, Prompt};

/// Something that a client asks of a session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Operation {
    /// Starts a turn, or steers the running one at its next step.
    Prompt(Prompt),
    /// Ends the running turn, and its calls.
    Cancel,
    /// Answers the question that was asked under this id.
    Answer { id: String, answer: Answer },
    /// Replaces the history with a summary, at the next step.
    Compact {
        /// What the summary should dwell on.
        #[serde(default)]
        instructions: String,
    },
}

/// Something that a session tells its clients.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    Entry(Arc<Entry>),
    /// An entry in the log of a subagent, at any depth.
    Subagent {
        agent: String,
        entry: Arc<Entry>,
    },
    Progress(Progress),
}

/// Passing news, which the log does not keep.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Progress {
    /// More of the reply's text.
    Text { delta: String },
    /// More of the reply's reasoning.
    Reasoning { delta: String },
    /// The request failed and is sent again after the wait. Deltas since the last entry are void.
    Retrying { attempt: u32, wait_ms: u64, reason: String },
    /// The history, of about this size, is being summarised.
    Compacting { tokens: u64 },
    /// The router's `verify` command is checking the work.
    Verifying { command: String },
    /// More of what a running call prints.
    Output { call: String, text: String },
    /// What a file tool is about to change, as a unified diff. It is sent only while a person attends.
    Change { call: String, diff: String },
    /// The provider reads this request in full, and not from its cache.
    CacheBreak { cause: String },
    /// The code index is being built in the background. That is over when `done` is `total`, and both are 0 if it stopped early.
    Indexing { done: u64, total: u64 },
    /// Something that the user should know, though the run goes on.
    Warning { message: String },
}
