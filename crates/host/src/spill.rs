//! A size-capped folder for output that is too long to show the model.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_shield::Secrets;
use tempfile::NamedTempFile;

use crate::Capture;

const DEFAULT_CAPACITY: u64 = 256 << 20;
/// Even a tiny file takes a block, and counting it so also bounds the number of files.
const SMALLEST_CHARGE: u64 = 64 << 10;
const NAME_LENGTH: usize = 16;

/// Where long output is kept for the model to read or grep. The oldest files make room for new ones.
#[derive(Debug, Clone)]
pub struct Spill {
    folder: Arc<Path>,
    capacity: u64,
    pub(crate) secrets: Secrets,
}

impl Spill {
    /// The folder is made, for its owner alone, on first use. It must hold nothing else.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder: folder.into(), capacity: DEFAULT_CAPACITY, secrets: Secrets::default() }
    }

    /// Sets how many bytes the folder may hold. The newest file stays whatever its size.
    pub fn with_capacity(self, capacity: u64) -> Self {
        Self { capacity, ..self }
    }

    /// Has every [`Capture`] mask these, before it cuts or saves anything.
    pub fn masking(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// `text` if it has at most `limit` bytes, or else its head and tail around the name of a file with the rest.
    pub fn fit(&self, text: String, limit: usize) -> String {
        if text.len() <= limit {
            return text;
        }
        let mut capture = Capture::new(self.clone(), limit);
        capture.push(text);
        capture.finish()
    }

    pub(crate) fn draft(&self) -> io::Result<Draft> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        Ok(Draft { file: NamedTempFile::new_in(&self.folder)?, hasher: blake3::Hasher::new() })
    }

    /// Names the file by its content, so that a repeated call has a repeated result.
    pub(crate) fn keep(&self, draft: Draft) -> io::Result<PathBuf> {
        let path = self.folder.join(format!("{}.txt", &draft.hasher.finalize().to_hex()[..NAME_LENGTH]));
        draft.file.persist(&path)?;
        if let Err(error) = self.evict(&path) {
            tracing::warn!(%error, folder = %self.folder.display(), "could not trim the spill folder");
        }
        Ok(path)
    }

    fn evict(&self, newest: &Path) -> io::Result<()> {
        let mut files: Vec<_> = fs::read_dir(&self.folder)?
            .flatten()
            .filter_map(|entry| {
                let (path, metadata) = (entry.path(), entry.metadata().ok()?);
                Some((path == newest, metadata.modified().ok()?, path, metadata.len().max(SMALLEST_CHARGE)))
            })
            .collect();
        files.sort_unstable();
        let mut total = 0;
        for (is_newest, _, path, size) in files.into_iter().rev() {
            total += size;
            if total > self.capacity && !is_newest {
                // Another session that shares the folder may have removed it first.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// A spill file that is still being written. Dropping it removes it.
#[derive(Debug)]
pub(crate) struct Draft {
    file: NamedTempFile,
    hasher: blake3::Hasher,
}

impl Draft {
    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.file.as_file_mut().write_all(bytes)
    }
}
