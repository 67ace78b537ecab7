//! What the user has added to drover, as an interactive client sees and manages it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A skill, a command, a kind of subagent or a hook.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Extension {
    pub kind: ExtensionKind,
    /// For a hook, its event and matcher.
    pub name: String,
    /// For a hook, what it runs.
    pub description: String,
    /// Absent for what has no file.
    pub path: Option<String>,
    /// Present if a prompt can start with `/name`: a hint at what may follow, which may be empty.
    pub arguments: Option<String>,
    /// About what it adds to every request.
    pub tokens: u64,
    /// About what it adds when it is used.
    pub body_tokens: u64,
    /// The weaker files of the same name.
    pub shadows: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExtensionKind {
    Skill,
    #[default]
    Command,
    Agent,
    Hook,
}

/// A plugin that is installed or on offer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PluginOutline {
    /// `name@marketplace`.
    pub id: String,
    pub description: String,
    pub installed: bool,
    /// Whether it is on, with its version, for a person.
    pub standing: String,
}

/// A change to the user's plugins.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PluginRequest {
    pub deed: PluginDeed,
    /// A plugin's id, or where a marketplace is.
    pub subject: String,
    /// What the user has agreed that the plugin may run.
    #[serde(default)]
    pub agreed: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PluginDeed {
    /// For the user, in all projects.
    Install,
    Update,
    Uninstall,
    AddMarketplace,
}
