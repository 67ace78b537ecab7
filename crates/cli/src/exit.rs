//! Exit codes, and the failures that lead to them.

use std::fmt::Display;
use std::io::ErrorKind;
use std::path::Path;

use drover_engine::{LogError, StoreError};
use drover_protocol::StopCause;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Limit = 3,
    Denied = 4,
    Interrupted = 130,
}

impl Exit {
    pub(crate) fn after(cause: StopCause, any_denied: bool) -> Self {
        match cause {
            StopCause::Completed if any_denied => Self::Denied,
            StopCause::Completed => Self::Done,
            StopCause::MaxTurns | StopCause::MaxBudget => Self::Limit,
            StopCause::Interrupted => Self::Interrupted,
            StopCause::Refusal
            | StopCause::Loop
            | StopCause::EmptyReplies
            | StopCause::OutputLimit
            | StopCause::InvalidOutput
            | StopCause::ContextOverflow
            | StopCause::Hook
            | StopCause::ProviderError => Self::Failed,
        }
    }
}

/// Why a command could not do its job.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) message: String,
}

impl Failure {
    /// The user must change an argument or a setting.
    pub(crate) fn usage(message: impl Display) -> Self {
        Self { exit: Exit::Usage, message: message.to_string() }
    }

    pub(crate) fn unreadable(path: &Path, reason: impl Display) -> Self {
        Self::usage(format!("cannot read {}: {reason}", path.display()))
    }

    pub(crate) fn runtime(message: impl Display) -> Self {
        Self { exit: Exit::Failed, message: message.to_string() }
    }
}

impl From<LogError> for Failure {
    fn from(error: LogError) -> Self {
        Self::runtime(error)
    }
}

const UNWRITABLE: [ErrorKind; 4] = [
    ErrorKind::PermissionDenied,
    ErrorKind::ReadOnlyFilesystem,
    ErrorKind::StorageFull,
    ErrorKind::QuotaExceeded,
];

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unknown(_) | StoreError::Ambiguous(_) => Self::usage(error),
            StoreError::Io { ref source, .. } if UNWRITABLE.contains(&source.kind()) => {
                Self::runtime(format!(
                    "{error}. Make room or fix the permissions, or set DROVER_HOME. `exec --no-save` keeps no session"
                ))
            }
            _ => Self::runtime(error),
        }
    }
}
