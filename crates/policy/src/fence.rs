//! The sandbox's limits, which the file tools obey too.

use std::path::{Path, PathBuf};

use crate::{CommandPattern, DomainPattern, PathPattern};

/// Where a session may read, write and connect before the user is asked. The user's own denies are [`Rules`](crate::Rules).
#[derive(Debug, Clone, Default)]
pub struct Fence {
    /// Commands really are confined. If not, they are held to these limits only as far as they can be read.
    pub confines: bool,
    /// Folders that count as part of the workspace.
    pub annexes: Vec<PathBuf>,
    /// Other folders that may be written, such as build caches.
    pub writable: Vec<PathBuf>,
    /// What decides what runs outside the sandbox: git's hooks and settings, and drover's.
    pub sealed: Vec<PathPattern>,
    /// Stores of keys and credentials.
    pub hidden: Vec<PathPattern>,
    /// Exceptions to `hidden`.
    pub revealed: Vec<PathPattern>,
    pub domains: Vec<DomainPattern>,
    /// Commands that the user wants run outside.
    pub excluded: Vec<CommandPattern>,
    /// Other commands may run outside: those known to need it, and a retry that a person approves.
    pub has_exit: bool,
}

impl Fence {
    pub(crate) fn hides(&self, path: &Path) -> bool {
        covers(&self.hidden, path) && !self.reveals(path)
    }

    pub(crate) fn reveals(&self, path: &Path) -> bool {
        covers(&self.revealed, path)
    }

    pub(crate) fn seals(&self, path: &Path) -> bool {
        covers(&self.sealed, path)
    }

    pub(crate) fn lets_write(&self, path: &Path) -> bool {
        self.annexes.iter().chain(&self.writable).any(|folder| path.starts_with(folder))
    }
}

fn covers(patterns: &[PathPattern], path: &Path) -> bool {
    patterns.iter().any(|pattern| pattern.covers(path))
}
