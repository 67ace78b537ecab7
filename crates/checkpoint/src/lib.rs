//! Notices what the agent does to files, and puts them back.
//!
//! A call that may write is bracketed by [`Checkpoints::begin`] and [`Checkpoints::end`], which yields its
//! changes for the log. What happens between marks is the user's, and is never reported. To undo,
//! [`Checkpoints::plan`] checks logged changes against the disk and [`Checkpoints::apply`] writes. That saves
//! all that it overwrites, so an undo can be undone.
//!
//! Git plays no part: the content lives in a store of drover's own, and only `.gitignore` files are read.

mod apply;
mod budget;
mod checkpoints;
mod digest;
mod error;
mod eviction;
mod ledger;
mod listing;
mod observe;
mod place;
mod plan;
mod preview;
mod rules;
mod scan;
mod snapshot;
mod store;
mod tree;
mod watch;
mod workers;
mod write;

pub use apply::Applied;
pub use checkpoints::{Checkpoints, Mark, Scope};
pub use error::Error;
pub use eviction::{prune, usage};
pub use plan::{Action, Plan, PlannedStep, Status};
pub use tree::Limits;
