//! Reads and changes a workspace's files. Paths given here come from [`Workspace::resolve`](crate::Workspace::resolve).

mod change;
mod disk;
mod patching;
mod preview;
mod read;
mod transaction;

use std::io;

pub use change::Change;
pub use read::{Contents, Lines, Page};

use crate::edit::EditError;
use crate::image::ImageError;
use crate::patch::HunkError;
use crate::{WHOLE_LIMIT, Workspace};

/// What went wrong, and with which file. No message names a tool, since the model may not have been given it.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {problem}")]
pub struct FileError {
    /// As the model would write it.
    pub path: String,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("no such file. Check the path, or search for the name.")]
    Missing,
    #[error("no such file, but there is one with the path {0}")]
    Misplaced(String),
    #[error("it is a folder. Name a file in it.")]
    Folder,
    #[error("it is a pipe, socket or device, not a file. Only a shell command can reach it.")]
    Special,
    #[error(
        "it is not text, or it is UTF-16. A shell command can inspect or convert it (file, xxd, pdftotext, iconv)."
    )]
    Binary,
    #[error("it is over {} MiB, too much to take whole. Ask for a range of lines, search it, or use a shell command.", WHOLE_LIMIT >> 20)]
    TooLarge,
    #[error("it already exists. Update it, or delete it earlier in the same patch.")]
    Exists,
    #[error(
        "it has changed since you read it, so it was left alone. Read all of it again, and keep the changes.{0}"
    )]
    Stale(String),
    #[error(
        "it is not UTF-8, and the new content has U+FFFD where its other characters were. \
         Replace only the text that changes, which keeps their bytes."
    )]
    WouldGarble,
    #[error(
        "the text has U+FFFD, which this script was given in place of the bytes of {0} that are not UTF-8. \
         Writing it would lose those characters. Replace only the text that changes, or copy or convert the \
         file with a shell command (cp, iconv)."
    )]
    Lossy(String),
    #[error("it is a symlink, which a patch cannot move. Move it with a shell command (mv).")]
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
        // Models often get the name right and guess at the folder.
        let namesake = path.file_name().map(|name| self.dir().join(name));
        let problem = match (problem.into(), namesake) {
            (Problem::Missing, Some(near)) if near != path && near.is_file() => {
                Problem::Misplaced(self.show(&near))
            }
            (problem, _) => problem,
        };
        FileError { path: self.show(path), problem }
    }
}
