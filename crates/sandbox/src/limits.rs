//! What a confined command may read and write.

use std::path::{Path, PathBuf};

use crate::pattern::{Route, literal};
use crate::{defaults, git};

/// The strings are absolute globs in `globset`'s syntax, in which only `**` crosses a slash. One that
/// matches a folder covers its tree.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Limits {
    /// The workspace comes first. A path that is missing is created as a folder.
    pub writable: Vec<PathBuf>,
    /// Beats `writable`. A plain path cannot be created either; a glob covers what exists when a command starts.
    pub deny_write: Vec<String>,
    /// What cannot be read cannot be written.
    pub deny_read: Vec<String>,
    /// Beats `deny_read`.
    pub allow_read: Vec<String>,
}

impl Limits {
    /// The defaults for the workspace at `root`, given this process's environment and what is now on disk.
    pub fn standard(root: &Path, drover_home: &Path) -> Self {
        let variable = |name: &str| std::env::var_os(name);
        let mut limits = Self {
            writable: vec![root.to_owned()],
            deny_write: vec![literal(&root.join(".drover")), literal(drover_home)],
            // Checkpoints hold copies of the workspace's files, and indexes their words, denied ones included.
            deny_read: vec![
                format!("{}/secrets*", literal(drover_home)),
                literal(&drover_home.join("checkpoints")),
                literal(&drover_home.join("indexes")),
                // Whoever reaches the daemon's socket can start a session with any authority.
                literal(&drover_home.join("daemon")),
                // The keys to other machines.
                literal(&drover_home.join("computers")),
            ],
            allow_read: Vec::new(),
        };
        git::protect(root, &mut limits);
        limits.deny_write.extend(defaults::git_settings(&variable).iter().map(|path| literal(path)));
        limits.writable.extend(defaults::build_caches(&variable));
        limits.deny_read.extend(defaults::credential_stores(&variable).iter().map(|path| literal(path)));
        limits
    }

    /// Where the writable paths really are.
    ///
    /// One that leads through a link in a writable folder is dropped, since a command may have made the link.
    pub(crate) fn roots(&self) -> Vec<PathBuf> {
        let routes: Vec<Route> = self.writable.iter().map(|path| Route::to(path)).collect();
        let all: Vec<PathBuf> = routes.iter().map(|route| route.end.clone()).collect();
        routes.into_iter().filter(|route| !route.has_link_in(&all)).map(|route| route.end).collect()
    }
}
