//! Finds text that was typed with other white space, quotes or dashes than the file has.

use std::ops::Range;

use bstr::ByteSlice;

use super::indent::{Reindent, columns, indentation};
use super::{Extent, Found};
use crate::paths::plain;

/// A character, or a run of blanks, and what it is compared as.
#[derive(Debug)]
pub(super) struct Unit {
    plain: char,
    pub(super) range: Range<usize>,
}

/// The units of a line, without the blanks at either end. Bytes that are not UTF-8 count as U+FFFD, which is
/// how the model saw them.
pub(super) fn units(line: &[u8]) -> Vec<Unit> {
    let mut units: Vec<Unit> = Vec::new();
    for (start, end, character) in line.char_indices() {
        let plain = if matches!(character, '\r' | '\n') { ' ' } else { plain(character) };
        match units.last_mut() {
            None if plain == ' ' => {}
            Some(last) if plain == ' ' && last.plain == ' ' => last.range.end = end,
            _ => units.push(Unit { plain, range: start..end }),
        }
    }
    units.pop_if(|last| last.plain == ' ');
    units
}

/// A line in the form that loose matching compares.
pub(crate) fn fold(line: &[u8]) -> String {
    units(line).iter().map(|unit| unit.plain).collect()
}

struct Line<'a> {
    start: usize,
    /// Without its ending.
    bytes: &'a [u8],
    folded: String,
}

fn lines(text: &[u8]) -> Vec<Line<'_>> {
    let mut start = 0;
    let line = |whole| {
        let bytes = <[u8]>::strip_suffix(whole, b"\r").unwrap_or(whole);
        let line = Line { start, bytes, folded: fold(bytes) };
        start += whole.len() + 1;
        line
    };
    text.split_str("\n").map(line).collect()
}

pub(super) fn find(text: &[u8], wanted: &str, extent: Extent) -> Vec<Found> {
    let parts = lines(wanted.as_bytes());
    if extent == Extent::Any && parts.iter().all(|part| part.folded.is_empty()) {
        return Vec::new();
    }
    let (first, last) = (&parts[0], &parts[parts.len() - 1]);
    let middle = parts.get(1..parts.len() - 1).unwrap_or_default();
    let is_blank = |byte: Option<&u8>| matches!(byte, Some(b' ' | b'\t'));
    let from_start = extent == Extent::WholeLines || is_blank(first.bytes.first());
    let to_end = is_blank(last.bytes.last());

    let mut found = Vec::new();
    for window in lines(text).windows(parts.len()) {
        let ranges = if let [only] = window {
            locate(only, first, from_start, to_end)
        } else if middle.iter().zip(&window[1..]).all(|(part, line)| part.folded == line.folded) {
            let opening = locate(&window[0], first, from_start, true);
            let closing = locate(&window[window.len() - 1], last, true, to_end);
            opening.iter().zip(closing).map(|(opening, closing)| opening.start..closing.end).collect()
        } else {
            continue;
        };
        found.extend(ranges.into_iter().filter_map(|range| settle(text, range, &parts, window, from_start)));
    }
    found
}

/// Where `part` lies in `line`. It takes in the blanks at an end of the line that it is tied to.
fn locate(line: &Line, part: &Line, from_start: bool, to_end: bool) -> Vec<Range<usize>> {
    let (have, want) = (line.folded.as_str(), part.folded.as_str());
    let line_end = line.start + line.bytes.len();
    let offsets: Vec<usize> = match (from_start, to_end) {
        (true, true) => return Vec::from_iter((have == want).then_some(line.start..line_end)),
        (true, false) if want.is_empty() => return Vec::from_iter(Some(line.start..line.start)),
        (false, true) if want.is_empty() => return Vec::from_iter(Some(line_end..line_end)),
        (true, false) => Vec::from_iter(have.starts_with(want).then_some(0)),
        (false, true) => Vec::from_iter(have.strip_suffix(want).map(str::len)),
        (false, false) => super::occurrences(have.as_bytes(), want.as_bytes(), false).collect(),
    };
    if offsets.is_empty() {
        return Vec::new();
    }
    let (units, length) = (units(line.bytes), want.chars().count());
    let unit_offsets: Vec<usize> = have.char_indices().map(|(offset, _)| offset).collect();
    let range = |offset| {
        let index = unit_offsets.partition_point(|earlier| *earlier < offset);
        let start = if from_start { line.start } else { line.start + units[index].range.start };
        start..if to_end { line_end } else { line.start + units[index + length - 1].range.end }
    };
    offsets.into_iter().map(range).collect()
}

/// Works out how the typed indentation maps to the file's. Lines that nest differently are not a match.
fn settle(
    text: &[u8],
    range: Range<usize>,
    parts: &[Line],
    window: &[Line],
    from_start: bool,
) -> Option<Found> {
    let pair = |index: usize| (indentation(parts[index].bytes), indentation(window[index].bytes));
    let filled = |index: &usize| !parts[*index].folded.is_empty();
    let with_first = || Reindent::new(text, (0..parts.len()).filter(filled).map(pair), true);
    if from_start {
        return Some(Found { range, reindent: Some(with_first()?) });
    }
    // A first line with no indentation was either quoted from after it, or is part of a block that was
    // shifted left as a whole. The later lines tell which.
    let later = || (1..parts.len()).filter(filled).map(pair);
    let opens_line = range.start == window[0].start + pair(0).1.len();
    if opens_line
        && later().any(|(typed, real)| columns(typed) != columns(real))
        && let Some(reindent) = with_first()
    {
        return Some(Found { range: window[0].start..range.end, reindent: Some(reindent) });
    }
    Some(Found { range, reindent: Some(Reindent::new(text, later(), false)?) })
}
