//! Files, edits, searches and processes on the user's machine.
//!
//! A [`Workspace`] is one session's view of the machine. Its file and search methods block, so callers on
//! an async runtime hand them to a blocking thread. Its process methods are async.

mod capture;
pub mod edit;
mod excerpt;
pub mod files;
pub mod git;
pub mod image;
mod interruptible;
mod ledger;
pub mod patch;
mod paths;
pub mod process;
pub mod search;
mod spill;
mod workspace;
pub mod worktree;

pub use capture::Capture;
pub use excerpt::LINE_CUT;
pub use excerpt::clip;
pub use process::supervisor::supervise_if_asked;
pub use spill::Spill;
pub use workspace::Workspace;

/// The most bytes of one file or output that are held in memory whole.
pub const WHOLE_LIMIT: usize = 16 << 20;
