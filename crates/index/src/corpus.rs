//! What an index is made from: named documents that can tell when they have changed.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// The coarsest clock among common file systems.
const TICK: Duration = Duration::from_secs(2);

/// A set of documents.
pub trait Corpus: Sync {
    /// Tells it from every other corpus.
    fn identity(&self) -> Vec<u8>;

    /// Every document's name and stamp, in any order. `memo` is a file that it may keep notes in.
    fn list(&self, memo: &Path) -> Vec<(String, Stamp)>;

    /// Absent when it cannot be read, or this caller may not read it. It is then neither indexed nor found.
    fn read(&self, name: &str) -> Option<Document>;
}

/// A text to index.
#[derive(Debug, Default)]
pub struct Document {
    pub text: String,
    /// Its parts, in order. Without any, it is parsed as the language that its name implies.
    pub sections: Vec<Section>,
}

/// A part of a document that shares no chunk with another.
#[derive(Debug)]
pub struct Section {
    /// Counted from 0.
    pub first_line: usize,
    pub label: String,
}

/// Changes whenever a file does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    size: u64,
    inode: u64,
    /// Of the last change to the inode, which unlike the time of modification cannot be set back.
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self { size: file.len(), inode: file.ino(), changed: (file.ctime(), file.ctime_nsec()) }
    }

    #[allow(clippy::unnecessary_cast, reason = "the types of these fields differ between systems")]
    pub(crate) fn of_stat(file: &rustix::fs::Stat) -> Self {
        let changed = (file.st_ctime as i64, file.st_ctime_nsec as i64);
        Self { size: file.st_size as u64, inode: file.st_ino as u64, changed }
    }

    /// Itself, if a write after `now` is sure to give another stamp.
    pub(crate) fn settled(self, now: SystemTime) -> Option<Self> {
        let changed = UNIX_EPOCH + Duration::from_secs(self.changed.0.max(0).unsigned_abs() + 1);
        (changed + TICK <= now).then_some(self)
    }
}
