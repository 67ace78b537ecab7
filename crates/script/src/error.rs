//! Why a script did not finish, and where.

use std::fmt;

const MAX_MESSAGE_CHARS: usize = 4_000;
const MAX_QUOTED_CHARS: usize = 160;

/// Shown as `line 3: what went wrong`, with the text of that line below.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScriptError {
    /// What went wrong. When `line` is known, the message ends with that line's text.
    pub message: String,
    /// Counted from 1.
    pub line: Option<u32>,
}

impl ScriptError {
    pub(crate) fn new(message: &str) -> Self {
        Self { message: shorten(message, MAX_MESSAGE_CHARS), line: None }
    }

    /// Points at a line of `source`, if it has that line.
    pub(crate) fn at(mut self, line: Option<usize>, source: &str) -> Self {
        if let Some(text) = line.and_then(|line| source.lines().nth(line.checked_sub(1)?)) {
            self.message = format!("{}\n    {}", self.message, shorten(text.trim(), MAX_QUOTED_CHARS));
            self.line = line.and_then(|line| line.try_into().ok());
        }
        self
    }
}

fn shorten(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for ScriptError {}
