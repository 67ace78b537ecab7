//! Reads and changes a workspace's files. Paths given here come from [`Workspace::resolve`](crate::Workspace::resolve).

mod change;
mod disk;
mod patching;
mod read;
mod transaction;

use std::io;

pub use change::Change;
pub use read::{Contents, Lines, Page};

use crate::edit::EditError;
use crate::image::ImageError;
use crate::patch::HunkError;
use crate::{WHOLE_LIMIT, Workspace};

/// What went wrong, and with which file.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {problem}")]
pub struct FileError {
    /// As the model would write it.
    pub path: String,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("no such file. Check the path, or find it with Glob.")]
    Missing,
    #[error("it is a folder. List it with LS, or name a file.")]
    Folder,
    #[error("it is a pipe, socket or device, not a file. Use Execute if you must reach it.")]
    Special,
    #[error("it is not text. Use Execute to inspect or convert it (file, xxd, pdftotext, iconv).")]
    Binary,
    #[error("it is over {} MiB, too much to take whole. Read a range of lines, or use Grep or Execute.", WHOLE_LIMIT >> 20)]
    TooLarge,
    #[error("it already exists. Update it, or delete it earlier in the same patch.")]
    Exists,
    #[error(
        "it has changed since you read it, so it was left alone. Read it again, and keep the changes.{0}"
    )]
    Stale(String),
    #[error(
        "it is not UTF-8, and the new content has U+FFFD where its other characters were. \
         Use Edit, which keeps their bytes."
    )]
    WouldGarble,
    #[error("it is a symlink, which a patch cannot move. Use Execute with mv.")]
    Link,
    #[error("interrupted.")]
    Interrupted,
    #[error(transparent)]
    Edit(#[from] EditError),
    #[error(transparent)]
    Hunk(#[from] HunkError),
    #[error("{0}.")]
    Image(#[from] ImageError),
    #[error("{0}.")]
    Io(io::Error),
    #[error("{cause} Undoing the earlier changes failed too, so check these files: {paths}.")]
    NotUndone { cause: Box<Problem>, paths: String },
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::Missing } else { Self::Io(error) }
    }
}

impl Workspace {
    fn blame(&self, path: &std::path::Path, problem: impl Into<Problem>) -> FileError {
        FileError { path: self.show(path), problem: problem.into() }
    }
}
