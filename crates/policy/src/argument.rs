//! What is known of a command's argument before the command runs.

use crate::grader::quote;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Arg {
    pub(crate) text: String,
    pub(crate) shape: Shape,
}

/// How far an argument's text can be trusted, from most to least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shape {
    Exact,
    /// Exact, but for numbers that are only known at run time. Each is written as `0`.
    Counted,
    /// The names of any files that match the text.
    Glob,
    /// One argument that starts with the text.
    Unknown,
    /// Any number of arguments, of which the first starts with the text.
    Split,
}

impl Arg {
    pub(crate) fn new(text: impl Into<String>, shape: Shape) -> Self {
        Self { text: text.into(), shape }
    }

    pub(crate) fn number() -> Self {
        Self::new("0", Shape::Counted)
    }

    pub(crate) fn unknown() -> Self {
        Self::new("", Shape::Unknown)
    }

    pub(crate) fn exact(&self) -> Option<&str> {
        (self.shape == Shape::Exact).then_some(&self.text)
    }

    pub(crate) fn is(&self, text: &str) -> bool {
        self.exact() == Some(text)
    }

    pub(crate) fn is_number(&self) -> bool {
        self.shape <= Shape::Counted && is_digits(self.text.trim_start_matches('-'))
    }

    /// Whether the shell may turn it into several arguments, or into none.
    pub(crate) fn is_many(&self) -> bool {
        matches!(self.shape, Shape::Glob | Shape::Split)
    }

    /// Whether it may turn out to be a flag that its text does not show.
    pub(crate) fn may_hide_flag(&self) -> bool {
        match self.shape {
            Shape::Exact | Shape::Counted => false,
            Shape::Glob => self.text.starts_with(['*', '?', '[']),
            Shape::Unknown => self.text.is_empty(),
            Shape::Split => true,
        }
    }

    /// The part from a byte offset on, such as the value in `--output=file`.
    pub(crate) fn tail(&self, offset: usize) -> Self {
        Self::new(self.text.get(offset..).unwrap_or_default(), self.shape)
    }

    /// Names it in a rule.
    pub(crate) fn shown(&self) -> String {
        if self.shape >= Shape::Unknown { "a value known only at run time".into() } else { quote(&self.text) }
    }
}

pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
