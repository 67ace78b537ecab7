//! Writes to the terminal, where text from a model or a repository must stay text.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use drover_protocol::{Call, CallInput};
use serde_json::Value;

use crate::exit::{Exit, Failure};

const LINE_CHARS: usize = 160;
/// The arguments that say most about a call, best first.
const TELLING_ARGUMENTS: [&str; 13] = [
    "command",
    "pattern",
    "patterns",
    "file_path",
    "directory_path",
    "path",
    "code",
    "patch",
    "description",
    "prompt",
    "url",
    "query",
    "title",
];

/// Writes a line to stderr. Progress that nobody reads is no reason to fail.
pub(crate) fn note(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", inert(text)).as_bytes());
}

/// Writes to stdout: exactly for a program, and without control characters for a person.
pub(crate) fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let text = if stdout.is_terminal() { inert(text) } else { text.into() };
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

pub(crate) fn print_line(line: impl std::fmt::Display) -> io::Result<()> {
    print(&format!("{line}\n"))
}

/// Prints a listing. A reader that has seen enough, such as `head`, is no failure.
pub(crate) fn print_lines(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> Result<Exit, Failure> {
    printed(lines.into_iter().try_for_each(print_line))
}

pub(crate) fn printed(written: io::Result<()>) -> Result<Exit, Failure> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::runtime(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(Exit::Done),
    }
}

/// Whether a person can be asked something.
pub(crate) fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Shows a question and waits for a line. Gives nothing at the end of input.
pub(crate) fn ask(question: &str) -> Option<String> {
    let _ = io::stderr().write_all(inert(question).as_bytes());
    io::stdin().lines().next()?.ok().map(|line| line.trim().to_owned())
}

/// `text` on one line of bounded length.
pub(crate) fn one_line(text: &str) -> String {
    let mut chars = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut line: String = chars.by_ref().take(LINE_CHARS).collect();
    line.extend(chars.next().map(|_| '…'));
    line
}

/// A call in a few words, such as `Read src/lib.rs`.
pub(crate) fn describe(call: &Call) -> String {
    let subject: Cow<'_, str> = match &call.input {
        CallInput::Text(text) | CallInput::Broken(text) => text.into(),
        CallInput::Json(arguments) => match TELLING_ARGUMENTS.iter().find_map(|name| arguments.get(name)) {
            Some(Value::String(text)) => text.into(),
            value => value.unwrap_or(arguments).to_string().into(),
        },
    };
    format!("{} {}", one_line(&call.name), one_line(&subject))
}

/// Control characters become JSON's escapes, so that a line of JSON stays valid.
fn inert(text: &str) -> Cow<'_, str> {
    let active = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if !text.contains(active) {
        return text.into();
    }
    let shown = |c: char| if active(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.replace("\r\n", "\n").chars().map(shown).collect()
}
