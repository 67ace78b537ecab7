//! Grades what a call would do, holds it against the user's rules, and decides whether it may run.
//!
//! Nothing here touches the file system. What must be known of it is asked of a [`Disk`].

mod argument;
mod fence;
mod grader;
mod places;
mod programs;
mod reading_room;
mod rules;
mod ruling;
mod shell;
mod verdict;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_protocol::{Autonomy, Effect};
use serde_json::Value;

pub use crate::fence::Fence;
pub use crate::reading_room::ReadingRoom;
pub use crate::rules::{
    CommandPattern, DomainPattern, PathPattern, Referee, Rule, Rules, Ruling, Stage, Target, wildcard,
};
pub use crate::verdict::{Allowance, Decision, Review, Verdict, decide, review};

/// How much a session may do, and where. Paths are absolute, with symlinks resolved.
#[derive(Debug, Clone)]
pub struct Policy {
    pub autonomy: Autonomy,
    /// Only a managed rule allows more than this unasked.
    pub cap: Autonomy,
    /// Allows what would have been asked about, unless a managed rule asks. Calls are still graded.
    pub skip_permissions: bool,
    pub scope: Scope,
    pub workspace: PathBuf,
    /// When present, a read of anything else is denied.
    pub reading_room: Option<Arc<ReadingRoom>>,
    /// What `~` and `$HOME` stand for in a command.
    pub home: Option<PathBuf>,
    /// Folders that do not count as the workspace even when they lie in it, such as drover's own home.
    pub protected: Vec<PathBuf>,
    pub rules: Arc<Rules>,
    /// Absent when the user has turned the sandbox off.
    pub fence: Option<Arc<Fence>>,
}

/// A limit that no level of autonomy and no approval lifts. The narrower of two is the lesser.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Nothing that is graded above off, apart from fetching, which changes nothing.
    ReadOnly,
    /// Reads, and commands that build, test, lint or type-check. What those write by themselves is not limited.
    Checks,
    #[default]
    Any,
}

/// A call, as the policy sees it.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub tool: &'a str,
    pub arguments: &'a Value,
    /// Where relative paths in the arguments start.
    pub dir: &'a Path,
    pub effects: &'a [Effect],
    /// The model asks to run its command outside the sandbox.
    pub unconfined: bool,
    pub disk: &'a dyn Disk,
}

/// What a path's spelling does not tell.
pub trait Disk {
    /// The file that an absolute path leads to. Nothing when that is in the sandbox's private temp folder.
    fn locate(&self, path: &Path) -> Option<PathBuf>;

    /// The repository whose settings git would use in this folder.
    fn repository(&self, dir: &Path) -> Option<PathBuf>;
}
