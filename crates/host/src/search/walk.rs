//! Walks a tree in name order, and keeps account of what could not be read.

use std::fmt;
use std::io;
use std::path::Path;
use std::sync::Arc;

use ignore::WalkBuilder;

use super::SearchError;
use super::pattern::Pattern;
use crate::git;

const NAMED: usize = 5;

/// The paths that a search had to leave out. Unless it is empty, finding nothing proves nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Unreadable {
    first: Vec<String>,
    count: usize,
}

impl Unreadable {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn note(&mut self, what: impl fmt::Display) {
        self.count += 1;
        if self.first.len() < NAMED {
            self.first.push(what.to_string());
        }
    }

    /// A bad line in an ignore file hides nothing, so only failures to read count.
    pub(super) fn note_walk(&mut self, error: &ignore::Error) {
        if error.io_error().is_some() {
            self.note(error);
        }
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Could not search: {}", self.first.join("; "))?;
        match self.count - self.first.len() {
            0 => Ok(()),
            more => write!(formatter, "; and {more} more"),
        }
    }
}

/// A walk of `root` that leaves out whatever matches `excluded`, seen from `root` or from `folder`.
pub(super) fn walker(
    root: &Path,
    folder: &Path,
    excluded: &Arc<[Pattern]>,
) -> Result<WalkBuilder, SearchError> {
    let fail = |cause| SearchError::Root { path: root.to_owned(), cause };
    let metadata = root.metadata().map_err(fail)?;
    if !metadata.is_dir() && !metadata.is_file() {
        return Err(fail(io::Error::other("it is a pipe, socket or device")));
    }
    // In a repository its rules apply, from its root down. Outside one only the ignore files in the tree do,
    // or a home folder's `*` would hide every project below it.
    let in_repository = git::project_root(root).is_some();
    let (bases, excluded) = ([root.to_owned(), folder.to_owned()], excluded.clone());
    let mut builder = WalkBuilder::new(root);
    builder
        .hidden(false)
        .parents(in_repository)
        .require_git(in_repository)
        .current_dir(folder)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| {
            let is_excluded = |base| excluded.iter().any(|pattern| pattern.matches(base, entry.path()));
            entry.file_name() != ".git" && !bases.iter().map(|base| base.as_path()).any(is_excluded)
        });
    Ok(builder)
}
