//! The `*** Begin Patch` format, in which context rather than line numbers locates each change. No I/O happens here.

mod hunks;
mod parse;

pub(crate) use hunks::apply;
pub use parse::{SyntaxError, parse, parse_added, parse_hunks};

/// What a patch does to one file. `P` is the path, first as it was written and then resolved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operation<P> {
    Add { path: P, content: String },
    Delete { path: P },
    Update { path: P, move_to: Option<P>, hunks: Vec<Hunk> },
}

/// One run of changed lines, with its context.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Hunk {
    /// Lines to seek first, one after another, such as a class and then its method.
    anchors: Vec<String>,
    /// The lines before and after the change, each ending in LF.
    old: String,
    new: String,
    at_end: bool,
    /// The line that a unified diff's heading gives. Models seldom count right, so it never picks a place alone.
    line: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("hunk {number} {problem}")]
pub struct HunkError {
    /// Counting from 1 within its file.
    pub number: usize,
    problem: String,
}
