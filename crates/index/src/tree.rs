//! The text files under a folder, as a corpus.

mod ignores;
mod walk;

use std::fs;
use std::path::{Path, PathBuf};

use self::ignores::Ignores;
use crate::{Corpus, Document, Stamp};

/// A file whose lines are longer than this on average is minified, or data.
const MAX_MEAN_LINE: usize = 500;

/// A folder's files, named by their paths from it.
pub struct Tree<'a> {
    root: PathBuf,
    repository: Option<PathBuf>,
    may_read: &'a (dyn Fn(&Path) -> bool + Sync),
}

impl<'a> Tree<'a> {
    /// The ignore files under `root` apply, and those above it in its `repository`.
    pub fn new(
        root: &Path,
        repository: Option<PathBuf>,
        may_read: &'a (dyn Fn(&Path) -> bool + Sync),
    ) -> Self {
        Self { root: root.into(), repository, may_read }
    }
}

impl Corpus for Tree<'_> {
    fn identity(&self) -> Vec<u8> {
        self.root.as_os_str().as_encoded_bytes().into()
    }

    fn list(&self, memo: &Path) -> Vec<(String, Stamp)> {
        let inherited = self.repository.as_ref().map(|repository| Ignores::above(&self.root, repository));
        walk::files(&self.root, &inherited.unwrap_or_default(), memo)
    }

    fn read(&self, name: &str) -> Option<Document> {
        let path = self.root.join(name);
        let bytes = (self.may_read)(&path).then(|| fs::read(&path).ok())??;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let lines = || text.lines().count() + 20;
        let is_readable = !text.contains('\0') && text.len() <= MAX_MEAN_LINE * lines();
        // An empty document is remembered, so a binary file is not read again on every search.
        Some(Document { text: if is_readable { text.into() } else { String::new() }, sections: Vec::new() })
    }
}
