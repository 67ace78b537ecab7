//! Remembers, by content, which version of each file the model has seen.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use blake3::Hash;
use drover_protocol::Fact;

/// Contents are kept only to show what changed, so a small cache of recent ones is enough.
const CACHE_BYTES: usize = 2 << 20;
const CACHE_FILES: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    digests: HashMap<PathBuf, Hash>,
    /// Oldest first.
    contents: VecDeque<(PathBuf, Vec<u8>)>,
}

/// How a file's contents relate to what the model knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Knowledge {
    Unseen,
    Current,
    Stale,
}

impl Ledger {
    pub(crate) fn see(&mut self, path: &Path, content: &[u8]) -> Fact {
        let digest = blake3::hash(content);
        self.forget(path);
        self.digests.insert(path.to_owned(), digest);
        if content.len() <= CACHE_BYTES / 4 {
            self.contents.push_back((path.to_owned(), content.to_vec()));
            while self.contents.len() > CACHE_FILES
                || self.contents.iter().map(|(_, kept)| kept.len()).sum::<usize>() > CACHE_BYTES
            {
                self.contents.pop_front();
            }
        }
        Fact::Seen { path: path.to_owned(), digest: digest.to_hex().to_string() }
    }

    pub(crate) fn restore(&mut self, path: &Path, digest: &str) {
        self.forget(path);
        if let Ok(digest) = Hash::from_hex(digest) {
            self.digests.insert(path.to_owned(), digest);
        }
    }

    pub(crate) fn forget(&mut self, path: &Path) {
        self.digests.remove(path);
        self.contents.retain(|(kept, _)| kept.as_os_str() != path.as_os_str());
    }

    pub(crate) fn has_seen(&self, path: &Path) -> bool {
        self.digests.contains_key(path)
    }

    pub(crate) fn knowledge(&self, path: &Path, content: &[u8]) -> Knowledge {
        match self.digests.get(path) {
            None => Knowledge::Unseen,
            Some(digest) if *digest == blake3::hash(content) => Knowledge::Current,
            Some(_) => Knowledge::Stale,
        }
    }

    /// The file as the model last saw it, while that is still cached.
    pub(crate) fn content(&self, path: &Path) -> Option<&[u8]> {
        self.contents.iter().find(|(kept, _)| kept == path).map(|(_, content)| content.as_slice())
    }
}
