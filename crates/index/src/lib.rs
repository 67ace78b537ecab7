//! Finds the passages of a corpus that answer a query, from an index that is brought up to date first.

mod catalogue;
mod chunk;
mod corpus;
mod evidence;
mod meaning;
mod modules;
mod query;
mod rank;
mod record;
mod role;
mod snapshot;
mod store;
mod syntax;
mod terms;
mod tree;
mod update;
mod vectors;

use std::io;
use std::path::PathBuf;

pub use corpus::{Corpus, Document, Section, Stamp};
pub use meaning::Embedder;
pub use rank::Hit;
pub use snapshot::Snapshot;
pub use store::{Index, prune};
pub use tree::Tree;

/// Hears how an update goes, and may stop it.
pub trait Observer: Sync {
    /// `done` of the `total` new and changed documents have been read, or chunks embedded.
    fn progress(&self, _done: usize, _total: usize) {}

    /// Another thread or process is updating the index, and goes first.
    fn waiting(&self) {}

    /// If nobody waits for the work, it takes less of the machine, and is left to whoever is already doing it.
    fn is_awaited(&self) -> bool {
        true
    }

    /// What has been read by then is kept.
    fn is_cancelled(&self) -> bool {
        false
    }
}

impl Observer for () {}

/// Why an index cannot be used, even after an attempt to rebuild it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the search was interrupted")]
    Cancelled,
    #[error("cannot use the index in {}: {reason}. Check that folder's permissions and free space", folder.display())]
    Unusable { folder: PathBuf, reason: String },
}

/// What went wrong inside an index, before it is known whether a rebuild helps.
type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn damaged<T>(reason: &str) -> Fallible<T> {
    Err(io::Error::new(io::ErrorKind::InvalidData, reason).into())
}

/// More threads than this gain little, and each holds a syntax tree.
fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(6)
}
