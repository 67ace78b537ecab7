//! Runs sessions: the log store, the loop, the gate, jobs, subagents and compaction.

mod agents;
mod aside;
mod authority;
mod blobs;
mod cache;
mod compaction;
mod context;
mod delegation;
mod failover;
mod findings;
mod gate;
mod grant;
mod hooks;
mod intake;
mod jobs;
mod journal;
mod lineup;
mod log;
mod mcp;
mod models;
mod options;
mod outline;
mod questions;
mod rewind;
mod routing;
mod seating;
mod secrets;
mod session;
mod setup;
pub mod shield;
pub mod skills;
mod store;
mod tool;
mod toolbox;
mod undo;
mod unfinished;

pub use agents::{AGENTS, BuiltIn, Tier};
pub use authority::{Authority, SandboxState, Terms};
pub use delegation::Delegation;
pub use gate::{Editor, Equipment, Gate, Launch};
pub use grant::Grant;
pub use jobs::{JobEnding, JobHandle, Jobs, Printed};
pub use journal::{Journal, LogError};
pub use mcp::Stock;
pub use models::{AUTO, is_auto};
pub use options::{Discoveries, Options};
pub use rewind::{Reach, Rewind, RewindError, Target, plan_since};
pub use session::Session;
pub use setup::{Seat, style};
pub use store::{Saving, Store, StoreError, Stored, UNINSTRUCTED_TAG, WORKTREE_TAG};
pub use tool::{Action, Company, Input, JobPlan, Output, Prepared, Start, Style, Tool};
pub use toolbox::{DISPATCHER, Toolbox};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What the engine guards is valid between any two statements, so a panic elsewhere does not spoil it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
