//! What comes of calls: their outcomes, the facts that they establish, their jobs and their questions.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::change::any_path;
use crate::{Approval, ToolSpec};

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
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Fact {
    /// The model knows this file as it is when its BLAKE3 hash is `digest`.
    Seen {
        #[serde(with = "any_path")]
        #[schemars(with = "any_path::AnyPath")]
        path: PathBuf,
        digest: String,
    },
    /// The call created, changed or deleted this file.
    Wrote {
        #[serde(with = "any_path")]
        #[schemars(with = "any_path::AnyPath")]
        path: PathBuf,
    },
    /// Later commands start in this directory.
    ShellMoved {
        #[serde(with = "any_path")]
        #[schemars(with = "any_path::AnyPath")]
        cwd: PathBuf,
    },
    /// The whole todo list.
    Todos { todos: Vec<Todo> },
    /// The model has been given these deferred tools.
    Revealed { tools: Vec<ToolSpec> },
    /// The model has read how this job ended, and need not be told again.
    Collected { job: String },
    /// The call made this git commit.
    Committed { id: String },
    /// The call opened a pull request.
    OpenedPullRequest,
    /// The model has loaded this skill.
    LoadedSkill { name: String },
    /// A script got the result in the model's place. The model would have read this many bytes of it.
    Returned { bytes: u64 },
    /// The user said this in answer to a question.
    Told { words: String },
    /// The user approved the plan in this file, which ends spec mode.
    PlanApproved {
        #[serde(with = "any_path")]
        #[schemars(with = "any_path::AnyPath")]
        path: PathBuf,
    },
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

/// A call that goes on after its result was given.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub id: String,
    /// The tool and what it was given, in a few words.
    pub description: String,
    /// It is not expected to end, so no turn waits for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub service: bool,
}

/// Something that only the user can decide.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Question {
    /// The answer is free text, whether or not there are options.
    Choice { question: String, options: Vec<String> },
    /// Approval ends spec mode.
    Plan { title: String, plan: String },
    /// A call, or a command that has met the sandbox's limits, waits for leave.
    Approval(Approval),
}

/// The user's answer to a [`Question`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Yes, this once.
    Approve,
    /// Yes, and save the rule that the approval offered.
    Always,
    Deny,
    /// The answer to a choice, what should change in a plan, or why an approval is denied.
    Text(String),
    /// Nobody is there to ask.
    Nobody,
}
