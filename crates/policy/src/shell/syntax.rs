//! The parts of bash's syntax that bear on a grade.

/// A command and its tie to the one before. Lists and pipelines are flat runs of these.
#[derive(Debug)]
pub(super) struct Command {
    pub(super) joint: Joint,
    pub(super) negated: bool,
    /// It ends a list that runs in the background.
    pub(super) background: bool,
    pub(super) body: Body,
    pub(super) redirects: Vec<Redirect>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Joint {
    #[default]
    Then,
    And,
    Or,
    Pipe,
}

#[derive(Debug)]
pub(super) enum Body {
    Simple {
        assignments: Vec<(String, Word)>,
        words: Vec<Word>,
    },
    Group(Vec<Command>),
    Subshell(Vec<Command>),
    Function {
        name: String,
        body: Vec<Command>,
    },
    /// The parts of an `if` or a `case`, each of which may or may not run.
    Branches(Vec<Vec<Command>>),
    /// A loop's condition and body together.
    While(Vec<Command>),
    For {
        name: String,
        values: Vec<Word>,
        body: Vec<Command>,
    },
}

#[derive(Debug)]
pub(super) enum Redirect {
    From(Word),
    To(Word),
    /// `>&`, which copies a descriptor when given a number and otherwise writes a file.
    Copy(Word),
    /// A here-document or here-string.
    Text(Word),
}

pub(super) type Word = Vec<Piece>;

#[derive(Debug)]
pub(super) enum Piece {
    Text {
        text: String,
        quoted: bool,
    },
    Variable {
        name: String,
        quoted: bool,
    },
    /// `$(…)` or backticks.
    Output {
        commands: Vec<Command>,
        quoted: bool,
    },
    /// `<(…)` or `>(…)`.
    Pipe(Vec<Command>),
    /// `$((…))`, with the substitutions inside it.
    Arithmetic {
        text: String,
        inner: Word,
    },
    /// Text that cannot be known but that runs nothing, apart from what `inner` runs.
    Opaque {
        inner: Word,
        quoted: bool,
    },
}

/// A construct that is not understood, worded to follow "the command has".
pub(super) type Unreadable = &'static str;

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_char)
}

pub(super) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
