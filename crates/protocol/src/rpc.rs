//! The daemon's JSON-RPC methods, which carry the messages of many sessions over one connection.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Autonomy, ClientMessage, Effort, NewPrompt, ServerMessage, SessionOutline, StopCause, Summary};

/// The version of these methods. Additions do not raise it, so a client must skip what it does not know.
pub const PROTOCOL: u32 = 1;

/// A request from a client.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "method", content = "params", deny_unknown_fields)]
pub enum Method {
    /// Comes first on every connection. Gives a `Welcome`.
    #[serde(rename = "initialize")]
    Initialize {
        protocol: u32,
        /// The client's name, which its sessions are counted under.
        #[serde(default)]
        client: String,
    },
    /// Gives `Listed` sessions, newest first.
    #[serde(rename = "session/list")]
    List {
        /// Only this directory's.
        #[serde(default)]
        cwd: Option<String>,
        /// 100 when absent.
        #[serde(default)]
        limit: Option<usize>,
    },
    /// Has the daemon host a session, if it does not yet, and follows it. Gives `Joined`.
    #[serde(rename = "session/open")]
    Open(Box<OpenSession>),
    /// Follows a session without hosting it, even one that another process runs. Gives `Joined`.
    #[serde(rename = "session/watch")]
    Watch {
        session: String,
        /// The `seq` of the last entry that the client has.
        #[serde(default)]
        after: Option<u64>,
    },
    /// Stops following a session, which goes on.
    #[serde(rename = "session/leave")]
    Leave { session: String },
    /// Ends a session's turn and jobs, and stops hosting it. It can be opened again.
    #[serde(rename = "session/close")]
    Close { session: String },
    /// Gives the message's `Report`, or null if it has none.
    #[serde(rename = "session/send")]
    Send { session: String, message: ClientMessage },
    /// Gives the `Ending` of the turn that deals with the prompt, after all of that turn's messages.
    #[serde(rename = "session/prompt")]
    Prompt { session: String, prompt: NewPrompt },
    /// Gives a token that can only watch this session, with secrets masked.
    #[serde(rename = "session/share")]
    Share { session: String },
    /// Revokes every such token of this session.
    #[serde(rename = "session/unshare")]
    Unshare { session: String },
    /// Gives a `DaemonStatus`.
    #[serde(rename = "daemon/status")]
    Status {},
    /// Closes every session, and exits.
    #[serde(rename = "daemon/stop")]
    Stop {},
}

/// What the daemon tells a client, with no answer wanted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "method", content = "params")]
pub enum Notification {
    #[serde(rename = "session/message")]
    Message { session: String, message: ServerMessage },
}

/// A request from the daemon, to the client that last opened the session with `tools` or `buffers`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "method", content = "params")]
pub enum Callback {
    /// The result is any value. The model reads an error's message.
    #[serde(rename = "tool/call")]
    CallTool { session: String, name: String, arguments: Value },
    /// The result is the file's text as the editor has it, or null.
    #[serde(rename = "buffer/read")]
    ReadBuffer { session: String, path: String },
    /// Asks the editor to save this text as the file.
    #[serde(rename = "buffer/save")]
    SaveBuffer { session: String, path: String, text: String },
}

/// The answer to `initialize`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Welcome {
    pub protocol: u32,
    /// drover's.
    pub version: String,
    pub user: String,
    pub role: Role,
    /// The one session that a guest may watch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
}

/// What a token may do. Each role may do all that the one before it may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Watches one shared session.
    Guest,
    /// Runs sessions, and sees their own.
    Member,
    /// Sees everyone's sessions and figures, and changes what all share.
    Manager,
}

/// Which session to open. With neither `resume` nor `fork`, it is a new one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OpenSession {
    /// An absolute path. A session that is resumed or forked stays in its own directory without it.
    pub cwd: Option<String>,
    /// A session's id, or its start.
    pub resume: Option<String>,
    pub fork: Option<String>,
    /// The `seq` of the last entry that the client has. Later ones come as updates, in place of `opened`.
    pub after: Option<u64>,
    /// A session that is hosted already keeps the options that it has.
    pub options: SessionOptions,
}

/// How a session is run. What is left out stays as it was when the daemon last hosted the session.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SessionOptions {
    /// `provider/id`.
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// As `--profile`. By default it is the model's.
    pub profile: Option<String>,
    /// By default `off`, or for an attended session what the terminal interface would start with.
    pub autonomy: Option<Autonomy>,
    /// A client answers questions, and they wait for one. Otherwise what needs approval is denied.
    pub attended: Option<bool>,
    /// Starts in spec mode.
    pub spec: bool,
    pub append_system_prompt: Option<String>,
    pub disabled_tools: Option<Vec<String>>,
    /// Removes all built-in and MCP tools but these.
    pub restrict_tools: Option<Vec<String>>,
    /// Tools that this client runs, through `tool/call`. They must be given each time.
    pub tools: Vec<ClientTool>,
    /// More servers, as in the `mcpServers` setting. They must be given each time.
    pub mcp_servers: Map<String, Value>,
    /// Trusts the project's settings, as `--trust` does. It must be given each time.
    pub trust: bool,
    /// This client is an editor, and answers `buffer/read` and `buffer/save`.
    pub buffers: bool,
    /// Labels a new or forked session.
    pub tags: Vec<String>,
}

/// A tool that a client provides. In an approval, it is the tool of an MCP server called `client`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientTool {
    /// Letters, digits and underscores.
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments, which are checked against it.
    pub input_schema: Value,
    /// The lowest autonomy at which it runs unasked.
    #[serde(default)]
    pub risk: Autonomy,
}

/// A session that the connection now follows. Its messages come after this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Joined {
    pub session: String,
    pub cwd: String,
    /// The daemon was hosting it already.
    pub was_hosted: bool,
}

/// How a turn ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ending {
    pub cause: StopCause,
    /// What went wrong, for a person. Empty when nothing did.
    pub detail: String,
    pub summary: Summary,
}

/// A session in a list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    #[serde(flatten)]
    pub outline: SessionOutline,
    pub cwd: String,
    pub user: String,
    pub activity: Activity,
    /// A token lets a guest watch it.
    pub shared: bool,
}

/// What a session is doing in the daemon.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// The daemon does not host it.
    Saved,
    Idle,
    Working,
    /// A question waits for an answer.
    Asking,
}

/// The answer to `daemon/status`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DaemonStatus {
    pub version: String,
    pub pid: u32,
    /// Milliseconds since the Unix epoch.
    pub started_at: i64,
    /// Where it serves HTTP and WebSocket, if it does.
    pub url: Option<String>,
    /// How many it hosts.
    pub sessions: usize,
    /// How many of those are in a turn.
    pub working: usize,
}

/// Why a request failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RpcError {
    pub code: i64,
    /// For a person.
    pub message: String,
}

impl RpcError {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const UNKNOWN_METHOD: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    /// The request was understood, and could not be carried out.
    pub const FAILED: i64 = 1;
    /// The token's role does not allow it.
    pub const FORBIDDEN: i64 = 2;
    /// There is no such session, or it is not open.
    pub const NOT_FOUND: i64 = 3;
    /// A limit on size or rate was passed.
    pub const LIMIT: i64 = 4;
    /// The connection ended before the answer came.
    pub const DISCONNECTED: i64 = 5;

    pub fn new(code: i64, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }

    pub fn failed(message: impl ToString) -> Self {
        Self::new(Self::FAILED, message)
    }
}

impl std::fmt::Display for RpcError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for RpcError {}
