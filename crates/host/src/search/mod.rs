//! Finds files by name and text in files, in process and in a fixed order.
//!
//! Searches skip `.git` and what ignore files exclude, enter other dot-folders, and do not follow symlinks.

mod glob;
mod grep;
mod pattern;
mod walk;

use std::path::PathBuf;

pub use glob::{Entry, Globs, list};
pub use grep::{Grep, GrepOptions, Hit};
pub use walk::Unreadable;

#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    #[error("Cannot search {}: {cause}. Check the path.", .path.display())]
    Root { path: PathBuf, cause: std::io::Error },
    #[error(
        "The pattern is not valid: {0}\nEscape special characters with a backslash to match them literally."
    )]
    Regex(String),
    #[error(
        "The glob is not valid: {0}. Escape special characters with a backslash to match them literally."
    )]
    Glob(#[from] globset::Error),
    #[error("`{0}` is not a file type that ripgrep knows. Use a glob such as `*.{0}` instead.")]
    FileType(String),
    #[error("The search was interrupted.")]
    Interrupted,
}
