//! What a hook can be run for, in drover's own terms.

use std::path::PathBuf;

use drover_protocol::Autonomy;
use serde_json::Value;

/// An event, by Droid's and Claude Code's name for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    PreToolUse,
    PostToolUse,
    UserPromptSubmit,
    Stop,
    SubagentStop,
    PreCompact,
    SessionStart,
    SessionEnd,
    Notification,
}

impl Trigger {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().replace(['_', '-'], "").as_str() {
            "pretooluse" => Self::PreToolUse,
            "posttooluse" => Self::PostToolUse,
            "userpromptsubmit" | "promptsubmit" => Self::UserPromptSubmit,
            "stop" => Self::Stop,
            "subagentstop" => Self::SubagentStop,
            "precompact" => Self::PreCompact,
            "sessionstart" => Self::SessionStart,
            "sessionend" => Self::SessionEnd,
            "notification" => Self::Notification,
            _ => return None,
        })
    }
}

/// The session in which something happens.
#[derive(Debug, Clone)]
pub struct Backdrop {
    pub session_id: String,
    /// Absent when the session is not saved.
    pub log: Option<PathBuf>,
    pub cwd: PathBuf,
    pub project: PathBuf,
    pub model: String,
    pub autonomy: Autonomy,
    pub in_spec_mode: bool,
    pub skips_permissions: bool,
    /// A subagent's id and kind.
    pub agent: Option<(String, String)>,
    pub timestamp: String,
}

/// A call with drover's names for the tool and its parameters.
#[derive(Debug, Clone)]
pub struct ToolCall {
    pub id: String,
    pub tool: String,
    pub input: Value,
    /// The files that it would write.
    pub writes: Vec<PathBuf>,
}

/// What is happening.
#[derive(Debug, Clone, Copy)]
pub enum Moment<'a> {
    BeforeCall(&'a ToolCall),
    AfterCall {
        call: &'a ToolCall,
        output: &'a str,
        failed: bool,
    },
    Prompt {
        text: &'a str,
        has_images: bool,
    },
    /// `again` says that a hook has already kept this turn going.
    Stop {
        again: bool,
        prompt: &'a str,
        answer: &'a str,
        in_subagent: bool,
    },
    Compact {
        manual: bool,
        instructions: &'a str,
    },
    /// `startup`, `resume` or `compact`.
    Start {
        source: &'a str,
    },
    End,
    /// `permission_prompt` or `idle_prompt`.
    Notice {
        kind: &'a str,
        message: &'a str,
    },
}

impl Moment<'_> {
    pub fn trigger(&self) -> Trigger {
        match self {
            Self::BeforeCall(_) => Trigger::PreToolUse,
            Self::AfterCall { .. } => Trigger::PostToolUse,
            Self::Prompt { .. } => Trigger::UserPromptSubmit,
            Self::Stop { in_subagent: false, .. } => Trigger::Stop,
            Self::Stop { in_subagent: true, .. } => Trigger::SubagentStop,
            Self::Compact { .. } => Trigger::PreCompact,
            Self::Start { .. } => Trigger::SessionStart,
            Self::End => Trigger::SessionEnd,
            Self::Notice { .. } => Trigger::Notification,
        }
    }
}
