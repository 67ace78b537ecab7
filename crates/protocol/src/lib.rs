//! The vocabulary of a drover session: what its log holds, and what its clients send and receive.
//!
//! A session is a list of [`Entry`] values. A client sends an [`Operation`] and follows [`Update`]s. A client
//! that a person sits at wraps those in [`ClientMessage`] and [`ServerMessage`], which also manage sessions.

mod authority;
mod change;
mod client;
mod conversation;
mod entry;
mod extension;
mod mcp;
mod reply;
mod report;
mod route;
mod service;
mod turn;
mod work;

pub use authority::{Approval, Autonomy, Effect};
pub use change::{FileChange, UnsavedReason, Version};
pub use client::{Operation, Progress, Update};
pub use conversation::{Effort, Image, Message, Part, Request, Setup, ToolInput, ToolResult, ToolSpec};
pub use entry::{ContextChange, Entry, Event, FORMAT, Header, OWNER, PrefixPart, Repair};
pub use extension::{Extension, ExtensionKind, PluginDeed, PluginOutline, PluginRequest};
pub use mcp::{McpAction, McpPrompt, McpServer, McpStatus, McpTool};
pub use reply::{Call, CallInput, Finish, Reply, Usage};
pub use report::{Check, ContextUse, FileDiff, ProviderOffer, Query, Report, SessionOutline};
pub use route::{Failover, Price, Route, RouteCause, Surcharge};
pub use service::{ClientMessage, Opening, Sandboxing, ServerMessage, Status};
pub use turn::{Limits, NoticeKind, Prompt, Spend, StopCause, Summary};
pub use work::{Answer, Fact, Job, Outcome, Question, Todo, TodoStatus};
