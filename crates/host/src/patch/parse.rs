//! Reads the text of a patch into operations.

use std::iter::Peekable;

use super::{Hunk, Operation};

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const END_OF_FILE: &str = "*** End of File";

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("The patch must start with `{BEGIN}`.")]
    NoBeginning,
    #[error("The patch must end with `{END}`; it may have been cut off. Send all of it again.")]
    NoEnd,
    #[error(
        "The patch changes nothing. Add an `*** Add File:`, `*** Update File:` or `*** Delete File:` section."
    )]
    Empty,
    #[error("Line {line} of the patch is `{text}`, but {expected}.")]
    Unexpected { line: usize, text: String, expected: &'static str },
}

/// A line and its index.
type Line<'a> = (usize, &'a str);

/// Text around the patch, such as a code fence or a here-document, is ignored.
pub fn parse(text: &str) -> Result<Vec<Operation<String>>, SyntaxError> {
    let lines: Vec<Line> = text.lines().enumerate().collect();
    let begin = lines.iter().position(|(_, line)| line.trim() == BEGIN).ok_or(SyntaxError::NoBeginning)?;
    let end = lines.iter().rposition(|(_, line)| line.trim() == END).filter(|end| *end > begin);
    let mut lines = lines[begin + 1..end.ok_or(SyntaxError::NoEnd)?].iter().copied().peekable();

    let mut operations = Vec::new();
    while let Some(line) = lines.next() {
        if let Some(path) = header(line, "*** Add File:") {
            operations.push(Operation::Add { path, content: added(&section(&mut lines))? });
        } else if let Some(path) = header(line, "*** Delete File:") {
            operations.push(Operation::Delete { path });
        } else if let Some(path) = header(line, "*** Update File:") {
            let move_to = lines.next_if_map(|next| header(next, "*** Move to:").ok_or(next));
            let hunks = hunks(&section(&mut lines))?;
            if hunks.is_empty() && move_to.is_none() {
                return Err(unexpected(line, "no changed lines follow it"));
            }
            operations.push(Operation::Update { path, move_to, hunks });
        } else if !matches!(line.1.trim(), "" | BEGIN | END) {
            let expected = "a section starts with `*** Add File: `, `*** Update File: ` or `*** Delete File: ` and a path";
            return Err(unexpected(line, expected));
        }
    }
    if operations.is_empty() { Err(SyntaxError::Empty) } else { Ok(operations) }
}

/// Reads the lines of one added file, with no headers around them.
pub fn parse_added(diff: &str) -> Result<String, SyntaxError> {
    added(&diff.lines().enumerate().collect::<Vec<_>>())
}

/// Reads the hunks of one file, with no headers around them.
pub fn parse_hunks(diff: &str) -> Result<Vec<Hunk>, SyntaxError> {
    let lines: Vec<Line> = diff.trim_end_matches(['\r', '\n']).lines().enumerate().collect();
    Some(hunks(&lines)?).filter(|hunks| !hunks.is_empty()).ok_or(SyntaxError::Empty)
}

fn header((_, text): Line, label: &str) -> Option<String> {
    text.strip_prefix(label).map(str::trim).filter(|path| !path.is_empty()).map(str::to_owned)
}

/// The lines up to the next header, without the empty ones that only set it apart.
fn section<'a>(lines: &mut Peekable<impl Iterator<Item = Line<'a>>>) -> Vec<Line<'a>> {
    let in_section = |(_, text): &Line| !text.starts_with("*** ") || text.trim_end() == END_OF_FILE;
    let mut section: Vec<Line> = std::iter::from_fn(|| lines.next_if(in_section)).collect();
    while section.pop_if(|(_, text)| text.is_empty()).is_some() {}
    section
}

fn added(lines: &[Line]) -> Result<String, SyntaxError> {
    let content = |line: &Line| match line.1.strip_prefix('+') {
        Some(text) => Ok(format!("{text}\n")),
        None if line.1.is_empty() => Ok("\n".to_owned()),
        None if line.1.trim_end() == END_OF_FILE => Ok(String::new()),
        None => Err(unexpected(*line, "every line of an added file starts with `+`")),
    };
    lines.iter().map(content).collect()
}

fn hunks(lines: &[Line]) -> Result<Vec<Hunk>, SyntaxError> {
    let (mut hunks, mut hunk) = (Vec::new(), Hunk::default());
    let has_lines = |hunk: &Hunk| !hunk.old.is_empty() || !hunk.new.is_empty();
    for (index, &line) in lines.iter().enumerate() {
        let text = line.1;
        if let Some(heading) = text.strip_prefix("@@") {
            if has_lines(&hunk) {
                hunks.push(std::mem::take(&mut hunk));
            }
            let (number, anchor) = split_heading(heading);
            hunk.line = number.or(hunk.line);
            hunk.anchors.extend(anchor);
        } else if text.trim_end() == END_OF_FILE {
            hunk.at_end = true;
        } else if let Some(added) = text.strip_prefix('+') {
            hunk.new.extend([added, "\n"]);
        } else if let Some(removed) = text.strip_prefix('-') {
            hunk.old.extend([removed, "\n"]);
        } else if text.is_empty() || text.starts_with(' ') {
            // An empty line is context that has lost its space, unless it only sets two hunks apart.
            let mut later = lines[index..].iter().filter(|(_, text)| !text.is_empty());
            if !text.is_empty() || later.next().is_some_and(|(_, next)| !next.starts_with("@@")) {
                let context = text.get(1..).unwrap_or_default();
                hunk.old.extend([context, "\n"]);
                hunk.new.extend([context, "\n"]);
            }
        } else if !text.starts_with("\\ No newline") {
            return Err(unexpected(line, "every line of a hunk starts with a space, `-`, `+` or `@@`"));
        }
    }
    hunks.extend(Some(hunk).filter(has_lines));
    Ok(hunks)
}

/// The first line number and the anchor of what follows `@@`, as in `-4,2 +4,3 @@ def b():`.
fn split_heading(heading: &str) -> (Option<usize>, Option<String>) {
    let heading = heading.trim();
    let digits = heading.strip_prefix('-').and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
    let number = digits.and_then(|digits| digits.parse().ok());
    let anchor = match number {
        Some(_) => heading.split_once("@@").map_or("", |(_, anchor)| anchor),
        None => heading,
    };
    let anchor = anchor.trim_end_matches("@@").trim();
    (number, (!anchor.is_empty()).then(|| anchor.to_owned()))
}

fn unexpected((index, text): Line, expected: &'static str) -> SyntaxError {
    SyntaxError::Unexpected { line: index + 1, text: crate::excerpt::clip(text.as_bytes(), 0, 120), expected }
}
