//! What a call would do, and how much a session may do unasked.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::change::any_path;

/// How much runs without approval. An action's risk is the lowest level that lets it run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Autonomy {
    /// Read-only.
    #[default]
    Off,
    /// Also edits in the workspace.
    Low,
    /// Also reversible work: build, test, install, commit.
    Medium,
    /// Everything: push, deploy, migrate.
    High,
}

impl Autonomy {
    /// The name that flags and settings use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

/// One thing that a call would do. Paths are absolute, with symlinks resolved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Effect {
    /// Reads a file, or the tree under a folder.
    Read {
        #[serde(with = "any_path")]
        #[schemars(with = "any_path::AnyPath")]
        path: PathBuf,
    },
    /// Creates, changes or deletes a file.
    Write {
        #[serde(with = "any_path")]
        #[schemars(with = "any_path::AnyPath")]
        path: PathBuf,
    },
    /// Runs a bash command.
    Run {
        command: String,
        #[serde(with = "any_path")]
        #[schemars(with = "any_path::AnyPath")]
        cwd: PathBuf,
    },
    /// Types into a command that is running.
    Type { job: String },
    /// Sends a request over the network.
    Fetch { url: String },
    /// A command in the sandbox connects to a host.
    Connect { host: String },
    /// Calls a tool of an MCP server, by the server's own name for it. Its risk is what the server says of it.
    Mcp { server: String, tool: String, arguments: serde_json::Value, risk: Autonomy },
}

/// Something that may not happen unless the user agrees.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub tool: String,
    /// The id of the call that waits to start. Absent when one that is running wants more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    pub effects: Vec<Effect>,
    /// What a file tool would change, as a unified diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    pub risk: Autonomy,
    /// Why it needs approval, such as "`git push` changes a remote".
    pub rule: String,
    /// What [`Answer::Always`](crate::Answer::Always) would allow from now on. Absent when that is not on offer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub always: Option<String>,
    /// The command would run outside the sandbox.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfined: bool,
    /// The subagent that wants it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// It is denied if no answer comes within this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
}
