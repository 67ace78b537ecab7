//! What an interactive client and the process that hosts its session say to each other.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Autonomy, Effort, Entry, Limits, Operation, PluginRequest, Query, Report, Update};

/// A message from an interactive client. It concerns the one session that the client has open.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClientMessage {
    Operate(Operation),
    Prompt(NewPrompt),
    /// Takes up the prompts that an interrupt left in the inbox.
    Continue,
    /// Runs the user's own command, once no turn is running. The model sees it with the next prompt.
    Shell {
        command: String,
    },
    /// Runs a flow as the user's own command, with this session's model and autonomy. `text` is what follows its `/name`.
    RunFlow {
        flow: FlowName,
        text: String,
    },
    /// Asks the model about the conversation, and keeps both question and answer out of it.
    Aside {
        question: String,
    },
    StopJob {
        id: String,
    },
    Rename {
        title: String,
    },
    /// Closes the session, with its jobs, and opens another.
    Open(Opening),
    /// Goes back to just before the user's Nth prompt, counted from 1.
    Rewind {
        turn: usize,
        conversation: bool,
        files: bool,
    },
    SetModel {
        model: String,
        effort: Option<Effort>,
    },
    SetAutonomy(Autonomy),
    SetSpecMode(bool),
    ManageMcpServer {
        name: String,
        action: crate::McpAction,
    },
    /// Checks a provider's key, stores it, and takes up that provider's usual model.
    SignIn {
        provider: String,
        key: String,
    },
    /// Answers [`ServerMessage::TrustWanted`].
    Trust(bool),
    Plugin(PluginRequest),
    /// Reads the settings, hooks and plugins again, and opens the same session with them.
    Reload,
    /// Has a mission planned in this repository, at this session's autonomy. It waits for answers and for approval.
    StartMission {
        goal: String,
    },
    OrderMission {
        id: String,
        order: crate::MissionOrder,
    },
    Query(Query),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FlowName {
    Review,
    Verify,
    QaTest,
    Demo,
    Wiki,
    Readiness,
}

/// A prompt with pictures that the session has not stored yet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPrompt {
    pub text: String,
    /// Each in base64.
    #[serde(default)]
    pub pictures: Vec<String>,
    /// A JSON Schema that the answer must satisfy.
    #[serde(default)]
    pub output_schema: Option<Value>,
    #[serde(default)]
    pub limits: Limits,
}

impl<T: Into<String>> From<T> for NewPrompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// Which session to open.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Opening {
    New,
    Resume {
        id: String,
    },
    /// A copy of the one that is open.
    Fork,
}

/// A message to an interactive client.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServerMessage {
    /// A session is open, and this is its conversation so far. Updates follow on from it.
    Opened {
        entries: Vec<Arc<Entry>>,
    },
    Update(Update),
    /// Sent whenever it changes.
    Status(Status),
    Report(Report),
    /// No session opens until the client has sent a model or a key that works.
    ModelWanted {
        reason: String,
    },
    /// Asks whether the settings may do these things. The first session does not open until the client has said.
    TrustWanted {
        wants: Vec<String>,
    },
    /// A message from the client was not carried out. The text is for a person.
    Failed {
        message: String,
    },
    /// The daemon no longer hosts the session. No message follows.
    Closed {
        reason: String,
    },
}

/// How the open session stands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// Absent until there is something to save.
    pub session_id: Option<String>,
    pub branch: Option<String>,
    /// The model that will be asked next, as `provider/id`.
    pub model: String,
    /// What the user chose, when that is not `model`: `auto`, or a model that cannot be reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stands_for: Option<String>,
    pub effort: Option<Effort>,
    pub autonomy: Autonomy,
    /// The highest autonomy that managed settings allow.
    pub autonomy_cap: Autonomy,
    /// Nothing is asked and nothing is confined, whatever the autonomy.
    pub unchecked: bool,
    pub spec_mode: bool,
    /// How many `SetAutonomy` and `SetSpecMode` messages have been dealt with. A client that has sent more knows
    /// those two fields better.
    pub mode_changes: u64,
    pub sandbox: Sandboxing,
    /// About how large the next request is.
    pub context_tokens: u64,
    /// The size past which the history is compacted. Absent when the model's window is unknown.
    pub context_limit: Option<u64>,
}

impl Status {
    /// The name that, in `SetModel` or the settings, keeps the user's choice.
    pub fn chosen(&self) -> &str {
        self.stands_for.as_ref().unwrap_or(&self.model)
    }
}

/// How well commands are confined.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sandboxing {
    /// The sandbox is turned off, or cannot start.
    #[default]
    None,
    /// This machine lacks something that the whole sandbox needs.
    Weak,
    Full,
}
