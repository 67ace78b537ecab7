//! What an interactive client can look up, and the answers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Extension, PluginOutline, PluginRequest};

/// Asks for the [`Report`] of the same name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    Sessions,
    Prompts,
    Files,
    Models,
    Context,
    /// What has changed on disk since just before the user's Nth prompt, counted from 1.
    Changes {
        turn: usize,
    },
    Permissions,
    Extensions,
    Plugins,
    McpServers,
    Missions,
    Doctor,
    /// Scores the repository, and stores the report. `focus` names the criteria or pillars that the remedy is for.
    Readiness {
        #[serde(default)]
        focus: String,
    },
    Export {
        html: bool,
    },
}

/// The answer to a [`Query`], or to a message that has one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// This directory's, newest first.
    Sessions(Vec<SessionOutline>),
    /// What the user has lately asked in this directory, oldest first.
    Prompts(Vec<String>),
    /// The paths under the working directory that no ignore file excludes.
    Files(Vec<String>),
    Models(Vec<ProviderOffer>),
    Context(ContextUse),
    Changes {
        turn: usize,
        files: Vec<FileDiff>,
    },
    /// The rules in force, for a person, a line each.
    Permissions(Vec<String>),
    /// The skills, commands, agents and hooks that are in force.
    Extensions(Vec<Extension>),
    /// Those that are installed, and then those on offer.
    Plugins(Vec<PluginOutline>),
    /// The plugin is left as it was, until the client asks again and agrees to these.
    PluginRuns {
        request: PluginRequest,
    },
    /// A message was carried out. The text is for a person.
    Done(String),
    McpServers(Vec<crate::McpServer>),
    /// This repository's, newest first.
    Missions(Vec<crate::Mission>),
    Doctor(Vec<Check>),
    Readiness {
        text: String,
        /// A prompt that mends what fails.
        remedy: Option<String>,
    },
    /// The conversation as a document.
    Export(String),
    Aside {
        question: String,
        answer: String,
    },
    Rewound {
        /// How many paths went back.
        restored: usize,
        /// Those that did not, each with the reason.
        left: Vec<String>,
    },
}

/// Enough of a saved session to know it by.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SessionOutline {
    pub id: String,
    /// The name that the user gave it, or else its first prompt.
    pub title: String,
    /// Milliseconds since the Unix epoch.
    pub updated_at: i64,
    pub turns: usize,
    pub last_prompt: String,
    pub last_answer: String,
}

/// A provider, and the models that it is known to have.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProviderOffer {
    pub name: String,
    /// It runs on the user's own machines, and needs no key.
    pub local: bool,
    /// Each as `provider/id`. Empty for a service that has no key yet, and for a server that does not answer.
    pub models: Vec<String>,
}

/// What fills the model's window, in tokens.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ContextUse {
    pub system: u64,
    /// Each declared tool, by name.
    pub tools: Vec<(String, u64)>,
    pub history: u64,
    pub results: u64,
    pub window: Option<u64>,
    /// The size past which the history is compacted.
    pub threshold: u64,
}

/// How one path has changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileDiff {
    pub path: String,
    /// The hunks of a unified diff from then to now. Empty for what is not text.
    pub diff: String,
    /// Why a rewind would leave it as it is.
    pub obstacle: Option<String>,
}

/// One finding about the installation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub ok: bool,
    /// What was found, and what to do if it is not in order.
    pub detail: String,
}
