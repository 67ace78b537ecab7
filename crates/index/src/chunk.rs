//! Cuts a document into chunks that follow its definitions or sections, and never overlap.

use std::ops::Range;

use crate::Section;
use crate::syntax::{Definition, Kind};

const MAX_LINES: usize = 60;
const MAX_BYTES: usize = 4000;
/// Neighbours are joined while both fit in this many lines, since a few lines say too little to rank.
const JOINED_LINES: usize = 16;

#[derive(Debug, PartialEq)]
pub(crate) struct Chunk<'a> {
    /// From 0.
    pub(crate) lines: Range<usize>,
    /// Empty outside any definition or section.
    pub(crate) symbol: &'a str,
}

pub(crate) fn by_definitions<'a>(lines: &[&str], definitions: &'a [Definition]) -> Vec<Chunk<'a>> {
    let mut owners = vec![None; lines.len()];
    for (number, definition) in definitions
        .iter()
        .enumerate()
        .filter(|(_, found)| !matches!(found.kind, Kind::Value | Kind::Reexport))
    {
        let Range { start, end } = definition.lines;
        owners[start.min(lines.len())..end.min(lines.len())].fill(Some(number));
    }
    let (mut chunks, mut start) = (Vec::<Chunk<'a>>::new(), 0);
    for run in owners.chunk_by(|a, b| a == b) {
        let symbol = run[0].map_or("", |number| definitions[number].symbol.as_str());
        for piece in windows(lines, start..start + run.len()) {
            // A closing brace belongs with what it closes.
            let is_closing = lines[piece.clone()]
                .iter()
                .all(|line| matches!(line.trim(), "" | "}" | "};" | "});" | "end"));
            match chunks.last_mut() {
                Some(last) if is_closing || piece.end - last.lines.start <= JOINED_LINES => {
                    last.lines.end = piece.end;
                    last.symbol = if last.symbol.is_empty() { symbol } else { last.symbol };
                }
                _ => chunks.push(Chunk { lines: piece, symbol }),
            }
        }
        start += run.len();
    }
    chunks
}

pub(crate) fn by_sections<'a>(lines: &[&str], sections: &'a [Section]) -> Vec<Chunk<'a>> {
    let ends = sections.iter().skip(1).map(|next| next.first_line).chain([lines.len()]);
    let chunks = |(section, end): (&'a Section, usize)| {
        let windows = windows(lines, section.first_line..end.min(lines.len()));
        windows.into_iter().map(|lines| Chunk { lines, symbol: &section.label })
    };
    sections.iter().zip(ends).flat_map(chunks).collect()
}

/// Pieces of bounded size with no blank line at either end. A cut falls at a paragraph or a shallow line.
fn windows(lines: &[&str], Range { mut start, end }: Range<usize>) -> Vec<Range<usize>> {
    let is_blank = |line: usize| lines[line].trim().is_empty();
    let mut windows = Vec::new();
    while let Some(first) = (start..end).find(|line| !is_blank(*line)) {
        let mut bytes = 0;
        let fits = |line: &usize| {
            bytes += lines[*line].len();
            bytes <= MAX_BYTES
        };
        let reach = first + (first..end).take(MAX_LINES).take_while(fits).count().max(1);
        let cost = |line: &usize| (!is_blank(line - 1), lines[*line].len() - lines[*line].trim_start().len());
        let cuts = ((first + reach) / 2 + 1..=reach).rev().filter(|line| reach < end && !is_blank(*line));
        start = cuts.min_by_key(cost).unwrap_or(reach);
        windows.push(first..(first..start).rfind(|line| !is_blank(*line)).unwrap_or(first) + 1);
    }
    windows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_follow_definitions_and_cover_every_line_once() {
        let body = |count| "        work()\n".repeat(count);
        let text = format!("import os\n\nclass A:\n    def f():\n{}\n    def g():\n{}", body(20), body(150));
        let (lines, outline) = (text.lines().collect::<Vec<_>>(), crate::syntax::outline("a.py", &text));
        let chunks = by_definitions(&lines, &outline.definitions);
        let found: Vec<_> = chunks.iter().map(|chunk| (chunk.lines.clone(), chunk.symbol)).collect();
        assert_eq!(
            found,
            [(0..3, "A"), (3..24, "A.f"), (25..85, "A.g"), (85..145, "A.g"), (145..176, "A.g")]
        );
    }

    #[test]
    fn plain_text_is_cut_between_paragraphs() {
        let text = format!("{0}\n{0}", "words\n".repeat(40));
        let chunks = by_definitions(&text.lines().collect::<Vec<_>>(), &[]);
        assert_eq!(chunks, [Chunk { lines: 0..40, symbol: "" }, Chunk { lines: 41..81, symbol: "" }]);
    }
}
