//! Finds files by name, and lists a folder.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::pattern::{Pattern, alternatives};
use super::walk::walker;
use super::{SearchError, Unreadable};
use crate::Workspace;

/// A search for the files that match any of several globs.
#[derive(Debug)]
pub struct Globs {
    folder: PathBuf,
    /// Each glob under the deepest folder that it names outright, which is where its walk starts.
    by_root: BTreeMap<PathBuf, Vec<Pattern>>,
    excluded: Arc<[Pattern]>,
}

impl Globs {
    /// Relative globs start at `folder`. One that starts with `!` excludes.
    pub fn new(workspace: &Workspace, folder: &Path, globs: &[String]) -> Result<Self, SearchError> {
        let mut by_root: BTreeMap<PathBuf, Vec<Pattern>> = BTreeMap::new();
        for glob in globs.iter().filter(|glob| !glob.starts_with('!')).flat_map(|glob| alternatives(glob)) {
            let (root, rest) = split_root(workspace, folder, &glob);
            by_root.entry(root).or_default().push(Pattern::parse(&rest)?);
        }
        let excluded = Pattern::parse_all(globs.iter().filter_map(|glob| glob.strip_prefix('!')))?.into();
        Ok(Self { folder: folder.to_owned(), by_root, excluded })
    }

    /// The trees that the search reads. A glob can name one outside its folder.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        self.by_root.keys().map(PathBuf::as_path)
    }

    /// Visits each matching file once.
    pub fn run(
        &self,
        cancel: &CancellationToken,
        mut visit: impl FnMut(&Path) -> ControlFlow<()>,
    ) -> Result<Unreadable, SearchError> {
        let mut unreadable = Unreadable::default();
        let mut walks = Vec::new();
        for (root, patterns) in &self.by_root {
            let depth = patterns.iter().try_fold(0, |deepest, pattern| Some(pattern.depth()?.max(deepest)));
            let walk = walker(root, &self.folder, &self.excluded)?.max_depth(depth).build();
            let wanted = move |found: &Result<ignore::DirEntry, ignore::Error>| match found {
                Ok(entry) if !cancel.is_cancelled() => {
                    entry.file_type().is_some_and(|kind| !kind.is_dir())
                        && patterns.iter().any(|pattern| pattern.matches(root, entry.path()))
                }
                _ => true,
            };
            walks.push(walk.filter(wanted).peekable());
        }
        // Each walk is in path order, so merging them keeps that order and puts duplicates side by side.
        let mut previous = None;
        loop {
            if cancel.is_cancelled() {
                return Err(SearchError::Interrupted);
            }
            let heads = walks.iter_mut().enumerate().filter_map(|(index, walk)| {
                Some((walk.peek()?.as_ref().ok().map(ignore::DirEntry::path), index))
            });
            let first = heads.min().map(|(_, index)| index);
            match first.and_then(|index| walks[index].next()) {
                None => return Ok(unreadable),
                Some(Err(error)) => unreadable.note_walk(&error),
                Some(Ok(entry)) => {
                    if previous.as_deref() != Some(entry.path()) && visit(entry.path()).is_break() {
                        return Ok(unreadable);
                    }
                    previous = Some(entry.into_path());
                }
            }
        }
    }
}

/// Moves a glob's leading folders, as far as they exist, into the root.
fn split_root(workspace: &Workspace, folder: &Path, glob: &str) -> (PathBuf, String) {
    let (mut root, mut rest) = (folder.to_owned(), None);
    for (slash, _) in glob.match_indices('/') {
        let deeper = workspace.resolve_from(folder, Path::new(&glob[..=slash]));
        if !deeper.is_dir() || glob[..slash].ends_with("**") {
            break;
        }
        (root, rest) = (deeper, Some(&glob[slash..]));
    }
    // What is left keeps its leading slash, which ties it to the root.
    (root, rest.unwrap_or(glob).to_owned())
}

/// One name in a folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub path: PathBuf,
    pub is_folder: bool,
}

/// Everything directly in `folder`, ignored by git or not, in name order, except what matches `excluded`.
pub fn list(folder: &Path, excluded: &[String]) -> Result<Vec<Entry>, SearchError> {
    let excluded =
        Pattern::parse_all(excluded.iter().map(|glob| glob.trim_end_matches("/**").trim_end_matches('/')))?;
    let read = || -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in folder.read_dir()? {
            let path = entry?.path();
            if !excluded.iter().any(|pattern| pattern.matches(folder, &path)) {
                entries.push(Entry { is_folder: path.is_dir(), path });
            }
        }
        entries.sort_unstable();
        Ok(entries)
    };
    read().map_err(|cause| SearchError::Root { path: folder.to_owned(), cause })
}
