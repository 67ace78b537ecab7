//! Shows a change to a file, with the words that differ picked out.

use std::ops::Range;
use std::time::Duration;

use similar::{Algorithm, DiffTag, TextDiff, capture_diff_slices};
use unicode_segmentation::UnicodeSegmentation;

use crate::figures::count;
use crate::highlight::Highlighter;
use crate::text::{Ink, Line, Tint};

/// Longer lines are not compared word by word, which takes quadratic time.
const LONGEST_COMPARED: usize = 1_000;

pub(crate) struct Diff {
    path: String,
    rows: Vec<Row>,
}

struct Row {
    kind: Kind,
    number: Option<usize>,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Same,
    Added,
    Removed,
    /// Lines are left out here.
    Gap,
    /// Another file starts here, and the text is its path.
    File,
}

impl Diff {
    /// `first` is the number of the texts' first line, when it is known.
    pub(crate) fn between(path: &str, old: &str, new: &str, first: Option<usize>) -> Self {
        let ended = |text: &str| text.lines().flat_map(|line| [line, "\n"]).collect::<String>();
        let (old, new) = (ended(old), ended(new));
        let lines = TextDiff::configure().timeout(Duration::from_millis(100)).diff_lines(&old, &new);
        let mut diff = Self::parse(path, &lines.unified_diff().to_string());
        for row in &mut diff.rows {
            row.number = row.number.zip(first).map(|(number, first)| (number + first).saturating_sub(1));
        }
        diff
    }

    /// Reads a unified diff, or a patch in the form that `ApplyPatch` takes.
    pub(crate) fn parse(path: &str, text: &str) -> Self {
        let (mut rows, mut numbers) = (Vec::<Row>::new(), [None; 2]);
        let lines: Vec<_> = text.lines().collect();
        // A removed `-- comment` starts like a header, so a header is known by what follows it.
        let is_header = |at: usize| match lines.get(at..) {
            Some([old, new, hunk, ..]) => {
                old.starts_with("--- ") && new.starts_with("+++ ") && hunk.starts_with("@@")
            }
            _ => false,
        };
        for (at, line) in lines.iter().enumerate() {
            let (kind, text) = match line.split_at_checked(1) {
                _ if is_header(at) => continue,
                _ if at > 0 && is_header(at - 1) => {
                    let name = if line[4..] == *"/dev/null" { &lines[at - 1][4..] } else { &line[4..] };
                    (Kind::File, name.strip_prefix("b/").or(name.strip_prefix("a/")).unwrap_or(name))
                }
                Some(("+", text)) => (Kind::Added, text),
                Some(("-", text)) => (Kind::Removed, text),
                Some((" ", text)) => (Kind::Same, text),
                Some(("@", _)) => {
                    let start =
                        |sign| line.split_once(sign)?.1.split([',', ' ']).next()?.parse::<usize>().ok();
                    numbers = [start('-'), start('+')];
                    if rows.last().is_none_or(|row| row.kind == Kind::File) {
                        continue;
                    }
                    (Kind::Gap, "")
                }
                Some(("*", _)) => match line.split_once(": ") {
                    Some((_, path)) => (Kind::File, path),
                    None => continue,
                },
                Some(("\\", _)) => continue,
                _ => (Kind::Same, *line),
            };
            let moves =
                [matches!(kind, Kind::Same | Kind::Removed), matches!(kind, Kind::Same | Kind::Added)];
            let number = numbers[usize::from(moves[1])].filter(|_| moves != [false; 2]);
            numbers =
                [0, 1].map(|side| numbers[side].map(|number| number.saturating_add(moves[side].into())));
            rows.push(Row { kind, number, text: text.into() });
        }
        Self { path: path.into(), rows }
    }

    /// For a place that names the file already.
    pub(crate) fn without_heading(mut self, path: &str) -> Self {
        if !path.is_empty() && self.rows.first().is_some_and(|row| row.kind == Kind::File) {
            self.path = self.rows.remove(0).text;
        }
        self
    }

    /// Whether one of its headings is `path`.
    pub(crate) fn names(&self, path: &str) -> bool {
        self.rows.iter().any(|row| row.kind == Kind::File && row.text == path)
    }

    /// Such as ` +3 −1`.
    pub(crate) fn tally(&self) -> Line {
        let part = |kind, sign, ink| match self.rows.iter().filter(|row| row.kind == kind).count() {
            0 => Line::default(),
            lines => Line::of(format!(" {sign}{lines}"), ink),
        };
        part(Kind::Added, '+', Ink::Good).then(&part(Kind::Removed, '−', Ink::Bad))
    }

    /// The first `most` rows, and a count of the rest.
    pub(crate) fn lines(&self, most: usize) -> Vec<Line> {
        let rows = &self.rows[..self.rows.len().min(most)];
        let digits = rows.iter().filter_map(|row| row.number).max().map_or(0, |most| most.to_string().len());
        let for_file = |path: &str| Highlighter::new(path.rsplit(['.', '/']).next().unwrap_or_default());
        let mut fresh = for_file(&self.path);
        let mut sides = [fresh.clone(), fresh.clone()];
        let mut lines = Vec::new();
        for row in rows {
            lines.push(match row.kind {
                Kind::File | Kind::Gap => {
                    fresh = if row.kind == Kind::File { for_file(&row.text) } else { fresh };
                    sides = [fresh.clone(), fresh.clone()];
                    Line::of(&row.text, Ink::Plain.bold())
                }
                Kind::Same => {
                    let line = sides[1].line(&row.text);
                    sides[0] = sides[1].clone();
                    line
                }
                kind => sides[usize::from(kind == Kind::Added)].line(&row.text),
            });
        }
        mark_words(rows, &mut lines);
        let framed = rows.iter().zip(lines).map(|(row, code)| {
            let number = row.number.map(|number| number.to_string()).unwrap_or_default();
            let gutter = Line::of(format!("  {number:>digits$}"), Ink::Muted);
            match row.kind {
                Kind::File => Line::of("  ", Ink::Plain).then(&code),
                Kind::Gap => gutter.and(" ⋮", Ink::Muted),
                Kind::Same => gutter.and("   ", Ink::Plain).then(&code),
                Kind::Added => gutter.and(" + ", Ink::Good).then(&code).on(Tint::Added),
                Kind::Removed => gutter.and(" - ", Ink::Bad).then(&code).on(Tint::Removed),
            }
        });
        let more = self.rows.len() - rows.len();
        framed
            .chain((more > 0).then(|| Line::of(format!("  … {}", count(more, "more line")), Ink::Muted)))
            .collect()
    }
}

/// Pairs each removed line with the added line that takes its place.
fn mark_words(rows: &[Row], lines: &mut [Line]) {
    let runs: Vec<_> = rows.chunk_by(|a, b| a.kind == b.kind).collect();
    let mut start = 0;
    for pair in runs.windows(2) {
        if (pair[0][0].kind, pair[1][0].kind) == (Kind::Removed, Kind::Added) {
            for old in start..start + pair[0].len().min(pair[1].len()) {
                let new = old + pair[0].len();
                for (removed, added) in changed_words(&lines[old].text(), &lines[new].text()) {
                    lines[old] = lines[old].marked(&removed, Tint::RemovedWord);
                    lines[new] = lines[new].marked(&added, Tint::AddedWord);
                }
            }
        }
        start += pair[0].len();
    }
}

/// Byte ranges in both lines. Lines that have little in common get none, since all would be marked.
fn changed_words(old: &str, new: &str) -> Vec<(Range<usize>, Range<usize>)> {
    if old.len().max(new.len()) > LONGEST_COMPARED {
        return Vec::new();
    }
    let [before, after] = [old, new].map(|text| {
        text.split_word_bounds().flat_map(|word| word.split_inclusive(['.', ':'])).collect::<Vec<_>>()
    });
    let bytes = |words: &[&str], range: Range<usize>| {
        words[..range.start].concat().len()..words[..range.end].concat().len()
    };
    let steps = capture_diff_slices(Algorithm::Myers, &before, &after);
    let changes = steps.iter().filter(|step| step.tag() != DiffTag::Equal);
    let ranges: Vec<_> =
        changes.map(|step| (bytes(&before, step.old_range()), bytes(&after, step.new_range()))).collect();
    let changed: usize = ranges.iter().map(|(old, new)| old.len() + new.len()).sum();
    if changed * 3 > (old.trim().len() + new.trim().len()) * 2 { Vec::new() } else { ranges }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_differ_are_marked() {
        let lines = Diff::between("", "let limit = 10;", "let limit = 25;", Some(7)).lines(9);
        let marked = |line: &Line| {
            line.spans()
                .filter(|(_, style)| style.tint != Tint::None)
                .map(|(text, _)| text.to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(
            lines.iter().map(Line::text).collect::<Vec<_>>(),
            ["  7 - let limit = 10;", "  7 + let limit = 25;"]
        );
        assert_eq!(lines.iter().flat_map(marked).collect::<Vec<_>>(), ["10", "25"]);
    }

    #[test]
    fn a_changed_line_that_looks_like_a_header_is_still_shown() {
        let lines = Diff::parse("", "--- a/q\n+++ b/q\n@@ -1,2 +1,2 @@\n--- old\n+++ new\n end\n").lines(9);
        let expected = ["  q", "  1 - -- old", "  1 + ++ new", "  2   end"];
        assert_eq!(lines.iter().map(Line::text).collect::<Vec<_>>(), expected);
    }
}
