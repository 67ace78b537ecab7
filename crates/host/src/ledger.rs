//! Remembers, by content, which version of each file the model and its scripts have seen.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::path::{Path, PathBuf};

use blake3::Hash;
use drover_protocol::Fact;

/// Contents are kept only to show what changed, so a small cache of recent ones is enough.
const CACHE_BYTES: usize = 2 << 20;
const CACHE_FILES: usize = 256;
/// Nothing says when a script has ended, so only the latest ones are remembered.
const SCRIPTS: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    digests: HashMap<PathBuf, Hash>,
    /// Oldest first.
    contents: VecDeque<(PathBuf, Vec<u8>)>,
    /// For a stale file that is being read in pages: its version, and how many of its first lines were shown.
    paged: HashMap<PathBuf, (Hash, usize)>,
    scripts: BTreeMap<u64, HashMap<PathBuf, Hash>>,
    /// For each script that was given U+FFFD in place of a file's bytes, the first such file.
    lossy: HashMap<u64, PathBuf>,
}

/// How a file's contents relate to what the model knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Knowledge {
    Unseen,
    Current,
    Stale,
    /// Stale to the model, but the script that asks has read it as it is.
    ScriptOnly,
}

impl Ledger {
    /// Notes that the lines `shown`, out of `total`, were read uncut. A stale file stays so until the model
    /// has been shown every line of one version.
    pub(crate) fn read(
        &mut self,
        script: Option<u64>,
        path: &Path,
        content: &[u8],
        shown: Range<usize>,
        total: usize,
    ) -> Option<Fact> {
        if shown == (0..total) {
            self.show_script(script, path, content);
        }
        if self.knowledge(None, path, content) == Knowledge::Stale {
            if script.is_some() {
                return None;
            }
            let digest = blake3::hash(content);
            let earlier =
                self.paged.get(path).filter(|(version, _)| *version == digest).map_or(0, |(_, lines)| *lines);
            let lines = if shown.start <= earlier { earlier.max(shown.end) } else { earlier };
            if lines < total {
                self.paged.insert(path.to_owned(), (digest, lines));
                return None;
            }
        }
        Some(self.see(path, content))
    }

    /// Notes content that the writer knows in full. `before` is what it knew of the content that this replaced.
    pub(crate) fn wrote(
        &mut self,
        script: Option<u64>,
        path: &Path,
        content: &[u8],
        before: Knowledge,
    ) -> Option<Fact> {
        self.show_script(script, path, content);
        (before != Knowledge::ScriptOnly).then(|| self.see(path, content))
    }

    fn show_script(&mut self, script: Option<u64>, path: &Path, content: &[u8]) {
        let Some(script) = script else { return };
        if self.scripts.len() >= SCRIPTS && !self.scripts.contains_key(&script) {
            self.scripts.pop_first();
        }
        self.scripts.entry(script).or_default().insert(path.to_owned(), blake3::hash(content));
    }

    pub(crate) fn note_lossy(&mut self, script: u64, path: &Path) {
        self.lossy.entry(script).or_insert_with(|| path.to_owned());
    }

    pub(crate) fn lossy_source(&self, script: u64) -> Option<&Path> {
        self.lossy.get(&script).map(PathBuf::as_path)
    }

    fn see(&mut self, path: &Path, content: &[u8]) -> Fact {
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

    fn forget(&mut self, path: &Path) {
        self.paged.remove(path);
        self.digests.remove(path);
        self.contents.retain(|(kept, _)| kept.as_os_str() != path.as_os_str());
    }

    pub(crate) fn has_seen(&self, path: &Path) -> bool {
        self.digests.contains_key(path)
    }

    pub(crate) fn knowledge(&self, script: Option<u64>, path: &Path, content: &[u8]) -> Knowledge {
        let is_current = |digest: &Hash| *digest == blake3::hash(content);
        let own = script.and_then(|script| self.scripts.get(&script)?.get(path));
        match (own.map(is_current), self.digests.get(path).map(is_current)) {
            (None, None) => Knowledge::Unseen,
            (Some(true), Some(false)) => Knowledge::ScriptOnly,
            (Some(false), _) | (None, Some(false)) => Knowledge::Stale,
            (Some(true), _) | (None, Some(true)) => Knowledge::Current,
        }
    }

    /// The file as the model last saw it, while that is still cached.
    pub(crate) fn content(&self, path: &Path) -> Option<&[u8]> {
        self.contents.iter().find(|(kept, _)| kept == path).map(|(_, content)| content.as_slice())
    }
}
