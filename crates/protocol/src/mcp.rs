//! How a session's MCP servers stand.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Autonomy;

/// One MCP server of the settings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct McpServer {
    pub name: String,
    pub status: McpStatus,
    /// What is wrong, and what to do about it, for a person. Empty when all is well.
    pub detail: String,
    /// `stdio`, `http` or `sse`.
    pub transport: String,
    /// Its command line or URL, as it was written.
    pub target: String,
    /// The file that defines it.
    pub path: String,
    pub tools: Vec<McpTool>,
    pub prompts: Vec<McpPrompt>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum McpStatus {
    Connected,
    Starting,
    /// It starts when it is needed.
    Stopped,
    NeedsLogin,
    Failed,
    Disabled,
    /// A policy forbids it.
    Blocked,
}

impl McpStatus {
    /// For a person.
    pub fn name(self) -> &'static str {
        match self {
            Self::Connected => "connected",
            Self::Starting => "starting",
            Self::Stopped => "stopped",
            Self::NeedsLogin => "needs login",
            Self::Failed => "failed",
            Self::Disabled => "disabled",
            Self::Blocked => "blocked",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct McpTool {
    /// As the model, rules and hooks know it.
    pub name: String,
    pub description: String,
    pub risk: Autonomy,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct McpPrompt {
    /// What follows the slash in a command.
    pub name: String,
    pub description: String,
    /// As a usage line has them, such as `<city> [state]`.
    pub arguments: String,
}

/// What the user can do to a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum McpAction {
    Restart,
    Enable,
    Disable,
}
