//! Translates the indentation that an edit was typed with into the file's own.

use bstr::ByteSlice;

/// Any width would do, since only proportions are used. This one is the likeliest to have been typed for a tab.
const TAB: usize = 4;

pub(super) fn indentation(line: &[u8]) -> &[u8] {
    &line[..line.find_not_byteset(" \t").unwrap_or(line.len())]
}

pub(super) fn columns(indent: &[u8]) -> usize {
    indent.iter().map(|byte| if *byte == b'\t' { TAB } else { 1 }).sum()
}

#[derive(Debug)]
pub(crate) struct Reindent {
    /// Typed and real indentation of the matched lines, shallowest first.
    levels: Vec<(Vec<u8>, Vec<u8>)>,
    /// Unknown when nothing in the file is indented.
    tabs: Option<bool>,
    /// The match begins with its line's indentation, rather than somewhere after it.
    pub(super) covers_first_line: bool,
}

impl Reindent {
    /// Nothing when the two sides do not nest in the same way.
    pub(super) fn new<'a>(
        file: &[u8],
        pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>,
        covers_first_line: bool,
    ) -> Option<Self> {
        let mut levels: Vec<_> = pairs.map(|(typed, real)| (typed.to_vec(), real.to_vec())).collect();
        let widths = |(typed, real): &(Vec<u8>, Vec<u8>)| (columns(typed), columns(real));
        levels.sort_by_key(widths);
        levels.dedup_by_key(|level| widths(level));
        let deepens = |outer, inner| {
            let (outer, inner) = (widths(outer), widths(inner));
            outer.0 < inner.0 && outer.1 < inner.1
        };
        if !levels.is_sorted_by(deepens) {
            return None;
        }
        let nearby = levels.iter().rev().map(|(_, real)| real.as_slice());
        // One leading space is the margin of a block comment, which says nothing about the file's style.
        let sample = nearby.chain(file.lines().map(indentation)).find(|indent| columns(indent) > 1);
        let tabs = sample.map(|indent| indent.starts_with(b"\t"));
        Some(Self { levels, tabs, covers_first_line })
    }

    pub(super) fn apply(&self, typed: &[u8]) -> Vec<u8> {
        let width = columns(typed);
        let base = self.levels.iter().rfind(|(level, _)| columns(level) <= width).or(self.levels.first());
        let (typed_base, real_base) = match base {
            Some((level, real)) if columns(level) == width => return real.clone(),
            Some((level, real)) => (columns(level), columns(real)),
            None => (0, 0),
        };
        let (typed_step, real_step) = self.step();
        let distance = width.abs_diff(typed_base) * real_step / typed_step;
        let width =
            if width > typed_base { real_base + distance } else { real_base.saturating_sub(distance) };
        let tabs = self.tabs.unwrap_or(typed.starts_with(b"\t"));
        if tabs { [b"\t".repeat(width / TAB), b" ".repeat(width % TAB)].concat() } else { b" ".repeat(width) }
    }

    /// How many typed columns make how many real ones.
    fn step(&self) -> (usize, usize) {
        match self.levels.as_slice() {
            [outer, .., inner] => {
                (columns(&inner.0) - columns(&outer.0), columns(&inner.1) - columns(&outer.1))
            }
            [(typed, real)] if typed.first().zip(real.first()).is_some_and(|(one, other)| one != other) => {
                (columns(typed), columns(real))
            }
            _ => (1, 1),
        }
    }
}
