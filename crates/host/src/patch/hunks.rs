//! Applies a file's hunks to its bytes.

use bstr::ByteSlice;

use super::{Hunk, HunkError};
use crate::edit::{Found, Rewrite, ending_at, find_lines, fold, nearest, split_bom};

/// The new content, and whether any hunk matched only loosely.
pub(crate) fn apply(content: &[u8], hunks: &[Hunk]) -> Result<(Vec<u8>, bool), HunkError> {
    let (bom, text) = split_bom(content);
    let mut text = text.to_vec();
    // Hunks deal in whole lines, so a last line with no ending borrows one for the duration.
    let unended = text.last().is_some_and(|last| *last != b'\n');
    if unended {
        text.extend_from_slice(ending_at(&text, text.len()));
    }

    let (mut cursor, mut loose) = (0, false);
    let length = text.lines().count();
    for (index, hunk) in hunks.iter().enumerate() {
        let fail = |problem| HunkError { number: index + 1, problem };
        let found = locate(&text, cursor, hunk, length).map_err(fail)?;
        loose |= found.reindent.is_some();
        let after = text.len() - found.range.end;
        text = Rewrite::new(&hunk.old, &hunk.new)
            .apply(&text, &[found])
            .map_err(|error| fail(format!("cannot be applied: {error}")))?;
        cursor = text.len() - after;
    }

    let ending = if unended && !text.is_empty() { ending_at(&text, text.len()).len() } else { 0 };
    Ok(([bom, &text[..text.len() - ending]].concat(), loose))
}

/// The first match after the previous hunk and after this one's anchors. Failing that, a hunk with no anchor
/// may be out of order, if there is only one place where it fits. `length` is the number of lines that
/// the file had before the first hunk.
fn locate(text: &[u8], cursor: usize, hunk: &Hunk, length: usize) -> Result<Found, String> {
    let (mut from, mut below) = (cursor, cursor);
    let mut anchored = false;
    for anchor in &hunk.anchors {
        match seek(text, below, anchor, !anchored) {
            Some(line) => ((from, below), anchored) = (line, true),
            // A unified diff quotes the line as it was, and an earlier hunk may have changed it.
            None if hunk.line.is_some() && cursor > 0 => {}
            None => {
                return Err(format!("seeks `@@ {anchor}`, which is not there. {}", nearest(text, anchor)));
            }
        }
    }
    if hunk.old.is_empty() {
        if hunk.line.is_some() && !hunk.at_end && !text.is_empty() {
            return Err(
                "has no context, and line numbers do not place it. Add the lines around it.".to_owned()
            );
        }
        let at = if hunk.anchors.is_empty() || hunk.at_end { text.len() } else { below };
        return Ok(Found { range: at..at, reindent: None });
    }

    let mut earlier = Vec::new();
    for loosely in [false, true] {
        let (mut later, before): (Vec<_>, Vec<_>) =
            find_lines(text, &hunk.old, loosely).into_iter().partition(|found| found.range.start >= from);
        if hunk.at_end {
            later.reverse();
        } else if let Some(ahead) = later.iter().position(|found| found.range.start >= cursor) {
            later.drain(..ahead);
        }
        if let (Some(line), [first, _, ..], false) = (hunk.line, later.as_slice(), hunk.at_end) {
            // Counted from the end, which earlier hunks have not moved.
            let real = (length + 1).saturating_sub(text[first.range.start..].lines().count());
            if !anchored || real != line {
                return Err(format!(
                    "matches in {} places, and line numbers do not pick one. Add lines of context.",
                    later.len()
                ));
            }
        }
        if let Some(found) = later.into_iter().next() {
            return Ok(found);
        }
        if earlier.is_empty() {
            earlier = before;
        }
    }
    match earlier.pop() {
        Some(only) if earlier.is_empty() && !anchored => Ok(only),
        Some(_) => {
            Err("matches only above its `@@` line or the hunk before it. Put hunks in file order.".to_owned())
        }
        None => Err(format!("does not match. {}", nearest(text, &hunk.old))),
    }
}

/// The start and end of the first line from `from` on that is the anchor, or else that holds it as whole words,
/// or else that holds it at all.
///
/// Several hunks in one function each repeat its name, which by then lies behind the cursor. So with `wrap`, a
/// line above `from` comes before a worse one below.
fn seek(text: &[u8], from: usize, anchor: &str, wrap: bool) -> Option<(usize, usize)> {
    let anchor = fold(anchor.as_bytes());
    let fits: [fn(&str, &str) -> bool; 3] =
        [|line, anchor| line == anchor, holds_words, |line, anchor| line.contains(anchor)];
    fits.into_iter().find_map(|fits| {
        let first = |from: usize| {
            let mut end = from;
            text[from..].lines_with_terminator().find_map(|line| {
                end += line.len();
                fits(&fold(line), &anchor).then_some((end - line.len(), end))
            })
        };
        first(from).or_else(|| if wrap { first(0) } else { None })
    })
}

fn holds_words(line: &str, words: &str) -> bool {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    let joined = |left: &str, right: &str| left.ends_with(in_word) && right.starts_with(in_word);
    line.match_indices(words)
        .any(|(at, _)| !joined(&line[..at], words) && !joined(words, &line[at + words.len()..]))
}
