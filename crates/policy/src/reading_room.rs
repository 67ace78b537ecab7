//! All that a session may read, when what it says may be published.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Some folders, less git's own, where a CI job's token may be.
#[derive(Debug)]
pub struct ReadingRoom {
    pub folders: Vec<PathBuf>,
    /// The files and folders that git ignores, where a checkout's secrets are.
    pub ignored: HashSet<PathBuf>,
}

impl ReadingRoom {
    pub fn holds(&self, path: &Path) -> bool {
        let mut inner = self.folders.iter().filter_map(|folder| path.strip_prefix(folder).ok());
        inner.any(|inner| !inner.iter().any(|part| part.eq_ignore_ascii_case(".git")))
            && !path.ancestors().any(|path| self.ignored.contains(path))
    }
}
