//! Builds the bytes that replace a match, taking from the file whatever the edit leaves as it was.

use std::time::{Duration, Instant};

use bstr::ByteSlice;
use similar::{Algorithm, DiffTag};

use super::indent::{Reindent, indentation};
use super::loose::{Unit, units};
use super::{EditError, Found, may_split};

/// Past this, the diff counts the remaining lines as changed, which is coarser but still right.
const DIFF_TIME: Duration = Duration::from_secs(2);

/// The line ending in force at `offset`: its own line's, or else the one before.
pub(crate) fn ending_at(text: &[u8], offset: usize) -> &'static [u8] {
    let lf = text[offset..].find_byte(b'\n').map(|at| offset + at).or_else(|| text.rfind_byte(b'\n'));
    if lf.is_some_and(|lf| text[..lf].ends_with(b"\r")) { b"\r\n" } else { b"\n" }
}

/// A change from one text to another, both with LF for their line endings, lined up line by line.
#[derive(Debug)]
pub(crate) struct Rewrite<'a> {
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    /// For each new line, the old line that it is or replaces.
    sources: Vec<Option<usize>>,
}

/// A file in the making.
struct Output {
    bytes: Vec<u8>,
    /// Whether all that came from the edit, rather than from the file, is ASCII.
    ascii: bool,
    /// Whether a change starts or ends where an encoding other than UTF-8 could be inside a character.
    splits: bool,
}

impl Output {
    fn keep(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    fn add(&mut self, bytes: &[u8]) {
        self.ascii &= bytes.is_ascii();
        self.keep(bytes);
    }
}

impl<'a> Rewrite<'a> {
    pub(crate) fn new(old: &'a str, new: &'a str) -> Self {
        let (old, new): (Vec<_>, Vec<_>) = (old.split('\n').collect(), new.split('\n').collect());
        // What follows a final newline is not a line, so it must not pair up with a blank one.
        let lines = |parts: &[&str]| parts.len() - usize::from(parts.len() > 1 && parts.last() == Some(&""));
        let (old_lines, new_lines) = (&old[..lines(&old)], &new[..lines(&new)]);
        let deadline = Some(Instant::now() + DIFF_TIME);
        let mut sources = vec![None; new.len()];
        for change in similar::capture_diff_slices_deadline(Algorithm::Myers, old_lines, new_lines, deadline)
        {
            if let (DiffTag::Equal | DiffTag::Replace, from, to) = change.as_tag_tuple() {
                from.zip(to).for_each(|(from, to)| sources[to] = Some(from));
            }
        }
        Self { old, new, sources }
    }

    /// `found` is in order and has no overlaps.
    pub(crate) fn apply(&self, text: &[u8], found: &[Found]) -> Result<Vec<u8>, EditError> {
        let mut output = Output { bytes: Vec::with_capacity(text.len()), ascii: true, splits: false };
        let has_crlf = text.contains_str("\r\n");
        let mut done = 0;
        for (index, place) in found.iter().enumerate() {
            output.splits |= may_split(text, &place.range);
            output.keep(&text[done..place.range.start]);
            let fallback = if has_crlf { ending_at(text, place.range.end.saturating_sub(1)) } else { b"\n" };
            // The ending just after the match belongs to its last line, which may move or go.
            let after =
                &text[place.range.end..found.get(index + 1).map_or(text.len(), |next| next.range.start)];
            let ends_line = |ending: &&[u8]| after.starts_with(ending) && self.old.last() != Some(&"");
            let closing = [&b"\r\n"[..], b"\n"].into_iter().find(ends_line);
            done = place.range.end + closing.map_or(0, <[u8]>::len);
            let matched = &text[place.range.start..done];
            self.write(matched, place.reindent.as_ref(), fallback, closing.is_some(), &mut output);
        }
        output.keep(&text[done..]);
        if output.ascii && !output.splits || text.is_utf8() {
            Ok(output.bytes)
        } else {
            Err(if output.ascii { EditError::SplitsCharacter } else { EditError::NotUtf8 })
        }
    }

    fn write(
        &self,
        matched: &[u8],
        loose: Option<&Reindent>,
        fallback: &[u8],
        closed: bool,
        output: &mut Output,
    ) {
        let real: Vec<(&[u8], &[u8])> = matched.lines_with_terminator().map(split_ending).collect();
        let ending_of =
            |line: usize| real.get(line).map(|(_, ending)| *ending).filter(|ending| !ending.is_empty());
        let mut ending = ending_of(0).unwrap_or(fallback);
        for (index, (new, source)) in self.new.iter().zip(&self.sources).enumerate() {
            let new = new.as_bytes();
            let before = source.and_then(|source| Some((self.old[source].as_bytes(), real.get(source)?.0)));
            match (before, loose) {
                (Some((old, real)), _) if old == new => output.keep(real),
                (_, None) => output.add(new),
                (_, Some(reindent)) => {
                    let indent = indentation(new);
                    if index == 0 && !reindent.covers_first_line {
                        output.add(indent);
                    } else if indent != new {
                        let level = before.filter(|(old, _)| indentation(old) == indent && *old != indent);
                        let kept = level.filter(|_| *source != Some(0) || reindent.covers_first_line);
                        output.add(
                            &kept.map_or_else(
                                || reindent.apply(indent),
                                |(_, real)| indentation(real).to_vec(),
                            ),
                        );
                    }
                    match before {
                        Some((old, real)) => blend(old, real, new, output),
                        None => output.add(&new[indent.len()..]),
                    }
                }
            }
            ending = source.and_then(ending_of).unwrap_or(ending);
            if index + 1 < self.new.len() || closed {
                output.keep(if new.ends_with(b"\r") { b"\n" } else { ending });
            }
        }
    }
}

fn split_ending(line: &[u8]) -> (&[u8], &[u8]) {
    let body = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    line.split_at(body.len())
}

/// Writes a changed line after its indentation. The start and end that `new` shares with `old` are taken
/// from `real`, so they keep the file's own quotes, dashes and blanks.
fn blend(old: &[u8], real: &[u8], new: &[u8], output: &mut Output) {
    let (old_units, real_units, new_units) = (units(old), units(real), units(new));
    let same = |(one, other): &(&Unit, &Unit)| old[one.range.clone()] == new[other.range.clone()];
    let prefix = old_units.iter().zip(&new_units).take_while(same).count();
    let suffix =
        old_units[prefix..].iter().rev().zip(new_units[prefix..].iter().rev()).take_while(same).count();

    // A loose match has the same units as the text that it matched, one for one.
    let start = real_units[..prefix].last().map_or(0, |unit| unit.range.end);
    let end = real_units.get(real_units.len() - suffix).map_or(real.len(), |unit| unit.range.start);
    output.splits |= may_split(real, &(start..end));
    output.keep(span(real, &real_units[..prefix]));
    output.add(span(new, &new_units[prefix..new_units.len() - suffix]));
    output.keep(span(real, &real_units[real_units.len() - suffix..]));
    if trailing(old, &old_units) == trailing(new, &new_units) && !new_units.is_empty() {
        output.keep(trailing(real, &real_units));
    } else {
        output.add(trailing(new, &new_units));
    }
}

fn span<'a>(line: &'a [u8], units: &[Unit]) -> &'a [u8] {
    units.first().zip(units.last()).map_or(&[], |(first, last)| &line[first.range.start..last.range.end])
}

fn trailing<'a>(line: &'a [u8], units: &[Unit]) -> &'a [u8] {
    units.last().map_or(&[], |last| &line[last.range.end..])
}
