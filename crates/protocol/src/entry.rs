//! The entries of a session log.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Answer, Autonomy, Call, Fact, Failover, FileChange, Image, Job, NoticeKind, Outcome, Prompt, Question,
    Reply, Route, Setup, Spend, StopCause, Summary,
};

/// The version of the log format that this crate writes.
pub const FORMAT: u32 = 1;

/// One line of a session log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// Rises through the log, from 0.
    pub seq: u64,
    /// Milliseconds since the Unix epoch.
    pub at: i64,
    #[serde(flatten)]
    pub event: Event,
}

/// Something that happened in a session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The first entry of every log.
    Started(Header),
    /// The model, system prompt and tools from here on.
    Configured(Arc<Setup>),
    /// A prompt entered the inbox.
    Prompted(Prompt),
    /// A prompt in the inbox has been put to the user's hooks, and looked up among their commands.
    Prepared {
        /// The `seq` of its entry.
        prompt: u64,
        /// What its `/name` stands for. The model reads this after it.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        expansion: String,
        /// It leaves the inbox, and the model never sees it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        dropped: bool,
    },
    /// One of the user's hooks was run.
    Hooked {
        event: String,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        matcher: String,
        /// Its command line, or the origin of its URL.
        command: String,
    },
    /// Words from the user's hooks entered the inbox. They start no turn.
    Briefed { text: String },
    /// The inbox went to the model, after what changed in its surroundings.
    Delivered {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        context: Vec<ContextChange>,
    },
    /// drover told the model something.
    Noticed { kind: NoticeKind, text: String },
    /// The router chose the model.
    Routed(Route),
    /// The model was changed because its provider failed.
    FailedOver(Failover),
    /// The model replied.
    Replied {
        reply: Arc<Reply>,
        /// Fingerprints of the request, for the cache monitor.
        request: Vec<PrefixPart>,
        duration_ms: u64,
    },
    /// A script made a call. The model does not see it or its result.
    Called { parent: String, call: Call },
    /// The user made a call. Its result enters the inbox, after `preface`.
    UserCalled { call: Call, preface: String },
    /// A call passed the gate, and may take effect from here on.
    CallStarted {
        id: String,
        /// The tool's own name, however the call spelled it.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        tool: String,
        /// The session's level at the time.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        level: Option<Autonomy>,
        /// It is a command that runs outside the sandbox, though the sandbox is on.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        unconfined: bool,
    },
    /// A call has its result.
    CallEnded {
        id: String,
        outcome: Outcome,
        /// What the model reads; for a script's call, the start of its value.
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        facts: Vec<Fact>,
    },
    /// A call waits for the user's answer.
    Asked { id: String, question: Question },
    /// A question is closed, by the user or for want of one.
    Answered { id: String, answer: Answer },
    /// A call goes on in the background.
    JobStarted(Job),
    /// A job is over. Its text, if it has any, enters the inbox.
    JobEnded {
        id: String,
        outcome: Outcome,
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        facts: Vec<Fact>,
    },
    /// A checkpoint was taken before a call that may write, in this session or in a subagent's.
    Marked { token: String },
    /// What changed on disk since a checkpoint.
    Changed {
        token: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        changes: Vec<FileChange>,
    },
    /// A request other than the session's own was paid for.
    Spent(Spend),
    /// The session is read-only until a plan is approved, and then goes on with `then_model`.
    SpecStarted { then_model: String },
    /// The user left spec mode without a plan.
    SpecEnded,
    /// The user named the session.
    Renamed { title: String },
    /// The user asked for a compaction.
    CompactionAsked { instructions: String },
    /// The history so far is replaced by one message: the surroundings, then `text`.
    Compacted {
        context: Vec<ContextChange>,
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    /// The user went back. Any changes to files follow as `changed`.
    Rewound {
        /// The conversation goes on from this entry, as if those between had never been. Absent when
        /// only files went back.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        parent: Option<u64>,
        /// Prompts before `parent` that had not been delivered by then, and that go too.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        without: Vec<u64>,
        /// Whether files went back too.
        files: bool,
        /// What the model must know about the files. It enters the inbox.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        note: String,
    },
    /// The provider rejected part of the history, which is left out from here on.
    Repaired { repair: Repair },
    /// The turn is over.
    Stopped {
        cause: StopCause,
        /// What went wrong, for a person. Empty when nothing did.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        detail: String,
        summary: Summary,
    },
}

/// What identifies a session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Header {
    pub format: u32,
    pub id: String,
    /// The working directory in which it began.
    pub cwd: String,
    /// Shared by a session and its forks, so that they share a provider's cache.
    pub cache_key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// What it was started from: `terminal-ui`, `non-interactive-cli`, `web`, `acp`, `sdk` or a client's own name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub client: String,
    /// The user of the daemon's token that started it. Absent for the machine's owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

/// The id of the user whose sessions name none.
pub const OWNER: &str = "owner";

/// Marks a flow's session that may read nothing but its workspace's files. It is not part of the contract.
#[doc(hidden)]
pub const WORKSPACE_ONLY_TAG: &str = "workspace-only";

/// A new or changed piece of the session's surroundings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ContextChange {
    /// What it is about. A later change with the same key replaces this one.
    pub key: String,
    /// What the model reads.
    pub text: String,
}

/// The fingerprint of one part of a request body, cache marks aside.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PrefixPart {
    /// `model`, `tools`, `system`, `options` or `messages`.
    pub name: String,
    /// How many items the part has.
    pub items: usize,
    pub digest: String,
}

/// What is dropped from the history so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Repair {
    Images,
    Reasoning,
}
