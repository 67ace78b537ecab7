//! The vocabulary of a drover session: what its log holds, and what its clients send and receive.
//!
//! A session is a list of [`Entry`] values. A client sends an [`Operation`] and follows [`Update`]s. A client
//! that a person sits at wraps those in [`ClientMessage`] and [`ServerMessage`], which also manage sessions. A daemon
//! carries those in JSON-RPC, as [`Method`]s and [`Notification`]s.

mod authority;
mod change;
mod client;
mod conversation;
mod entry;
mod extension;
mod mcp;
mod mission;
mod reply;
mod report;
mod route;
mod rpc;
mod service;
mod turn;
mod work;

pub use authority::{Approval, Autonomy, Effect};
pub use change::{FileChange, UnsavedReason, Version};
pub use client::{Operation, Progress, Update};
pub use conversation::{Effort, Image, Message, Part, Request, Setup, ToolInput, ToolResult, ToolSpec};
pub use entry::{ContextChange, Entry, Event, FORMAT, Header, OWNER, PrefixPart, Repair, WORKSPACE_ONLY_TAG};
pub use extension::{Extension, ExtensionKind, PluginDeed, PluginOutline, PluginRequest};
pub use mcp::{McpAction, McpPrompt, McpServer, McpStatus, McpTool};
pub use mission::{Evidence, Feature, Milestone, Mission, MissionOrder, MissionState, Stage, Worker};
pub use reply::{Call, CallInput, Finish, Reply, Usage, is_too_deep};
pub use report::{Check, ContextUse, FileDiff, ProviderOffer, Query, Report, SessionOutline};
pub use route::{Failover, Price, Route, RouteCause, Surcharge};
pub use rpc::{
    Activity, Callback, ClientTool, DaemonStatus, Ending, Joined, Listed, Method, Notification, OpenSession,
    PROTOCOL, Role, RpcError, SessionOptions, Welcome,
};
pub use service::{ClientMessage, FlowName, NewPrompt, Opening, Sandboxing, ServerMessage, Status};
pub use turn::{Limits, NoticeKind, Prompt, Spend, StopCause, Summary};
pub use work::{Answer, Fact, Job, Outcome, Question, Todo, TodoStatus};

/// The JSON Schema of every type here. Its root is an [`Entry`].
pub fn schema() -> serde_json::Value {
    let mut generator = schemars::SchemaGenerator::default();
    generator.subschema_for::<(Method, Notification, Callback, RpcError)>();
    generator.subschema_for::<(Welcome, Joined, Ending, Listed, DaemonStatus)>();
    let mut schema = generator.into_root_schema_for::<Entry>();
    schema.insert("x-protocol".into(), PROTOCOL.into());
    schema.to_value()
}
