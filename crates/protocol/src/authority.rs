//! What a call would do, and how much a session may do unasked.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    Read { path: PathBuf },
    /// Creates, changes or deletes a file.
    Write { path: PathBuf },
    /// Runs a bash command.
    Run { command: String, cwd: PathBuf },
    /// Types into a command that is running.
    Type { job: String },
    /// Sends a request over the network.
    Fetch { url: String },
}
