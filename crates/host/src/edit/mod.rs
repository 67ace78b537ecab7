//! Replaces text in a file's bytes, and changes no byte that was not asked for. No I/O happens here.
//!
//! Text is looked for exactly, with LF standing for CRLF too, and only then loosely.

mod indent;
mod loose;
mod nearest;
mod rewrite;

use std::ops::Range;

use bstr::ByteSlice;

use indent::Reindent;
pub(crate) use loose::fold;
pub(crate) use nearest::nearest;
pub(crate) use rewrite::{Rewrite, ending_at};

pub(crate) const BOM: &str = "\u{FEFF}";
const LINES_NAMED: usize = 12;

/// A request to replace `old` with `new`, where it occurs once or, with `all`, wherever it occurs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edit {
    pub old: String,
    pub new: String,
    pub all: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edited {
    pub content: Vec<u8>,
    pub places: usize,
    /// Where the first of them starts, counting from 1.
    pub line: usize,
    /// The text matched only once white space, quotes and dashes were evened out.
    pub loose: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    #[error("old_str is empty. Give the text to replace, or write the file whole.")]
    EmptyOld,
    #[error("the edit would change nothing: the file already reads that way.")]
    NoChange,
    #[error("old_str was not found. {0}")]
    Miss(String),
    #[error(
        "old_str matches in {count} places, at lines {lines}. Add surrounding text to pick one, or set change_all."
    )]
    Ambiguous { count: usize, lines: String },
    #[error(
        "the file is not UTF-8 and its encoding is unknown, so only ASCII can be written into it. \
         Keep other characters out of the new text, or convert the file with iconv first."
    )]
    NotUtf8,
    #[error(
        "the file is not UTF-8 and its encoding is unknown, so the change could cut a character in two. \
         Match text that does not touch a non-ASCII character, or convert the file with iconv first."
    )]
    SplitsCharacter,
}

/// How much of a line a match must cover.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Any,
    WholeLines,
}

/// Where the wanted text is.
#[derive(Debug)]
pub(crate) struct Found {
    pub(crate) range: Range<usize>,
    /// Present for a loose match.
    pub(crate) reindent: Option<Reindent>,
}

impl Edit {
    pub fn apply(&self, content: &[u8]) -> Result<Edited, EditError> {
        if self.old.is_empty() && !content.is_empty() {
            return Err(EditError::EmptyOld);
        }
        // Text that spells out a CR or a BOM means those very bytes, which is how an edit can change them.
        let spelled_out = self.old.is_empty() || self.old.contains('\r') || self.old.starts_with(BOM);
        let edited = if spelled_out && content.contains_str(&self.old) {
            self.apply_verbatim(content)?
        } else {
            self.apply_by_line(content)?
        };
        if edited.content == content { Err(EditError::NoChange) } else { Ok(edited) }
    }

    fn apply_verbatim(&self, content: &[u8]) -> Result<Edited, EditError> {
        if !self.new.is_ascii() && !content.is_utf8() {
            return Err(EditError::NotUtf8);
        }
        let found = occurrences(content, self.old.as_bytes(), self.all)
            .map(|start| Found { range: start..start + self.old.len(), reindent: None });
        let found = self.choose(content, found.collect())?;
        if found.iter().any(|place| may_split(content, &place.range)) && !content.is_utf8() {
            return Err(EditError::SplitsCharacter);
        }
        let line = line_at(content, found.first().map_or(0, |first| first.range.start));
        Ok(Edited { content: content.replace(&self.old, &self.new), places: found.len(), line, loose: false })
    }

    fn apply_by_line(&self, content: &[u8]) -> Result<Edited, EditError> {
        let (bom, text) = split_bom(content);
        let old = self.old.replace("\r\n", "\n");
        let new = if old == self.old { self.new.clone() } else { self.new.replace("\r\n", "\n") };
        let mut found = find_exact(text, &old, Extent::Any, self.all);
        if found.is_empty() {
            found = loose::find(text, &old, Extent::Any);
        }
        let found = self.choose(text, found)?;
        let Some(first) = found.first() else { return Err(EditError::Miss(nearest(text, &old))) };
        let (line, loose) = (line_at(text, first.range.start), first.reindent.is_some());
        let content = [bom, &Rewrite::new(&old, &new).apply(text, &found)?].concat();
        Ok(Edited { content, places: found.len(), line, loose })
    }

    fn choose(&self, text: &[u8], mut found: Vec<Found>) -> Result<Vec<Found>, EditError> {
        if found.len() > 1 && !self.all {
            let mut lines: Vec<_> = found
                .iter()
                .take(LINES_NAMED)
                .map(|each| line_at(text, each.range.start).to_string())
                .collect();
            lines.dedup();
            let more = if found.len() > LINES_NAMED { " and on" } else { "" };
            return Err(EditError::Ambiguous { count: found.len(), lines: lines.join(", ") + more });
        }
        found.dedup_by(|later, earlier| later.range.start < earlier.range.end);
        Ok(found)
    }
}

/// Whether either end of `range` could lie inside a character, when `text` is not UTF-8. In Shift-JIS, GBK,
/// GB18030 and Big5, a digit or any byte from `@` up can be the second half of one.
fn may_split(text: &[u8], range: &Range<usize>) -> bool {
    [range.start, range.end].into_iter().any(|at| {
        text[..at].last().is_some_and(|lead| !lead.is_ascii())
            && text.get(at).is_some_and(|trail| trail.is_ascii_digit() || *trail >= b'@')
    })
}

pub(crate) fn split_bom(content: &[u8]) -> (&[u8], &[u8]) {
    content.split_at(if content.starts_with_str(BOM) { BOM.len() } else { 0 })
}

/// Every place where a run of whole lines occurs.
pub(crate) fn find_lines(text: &[u8], lines: &str, loosely: bool) -> Vec<Found> {
    if loosely {
        loose::find(text, lines, Extent::WholeLines)
    } else {
        find_exact(text, lines, Extent::WholeLines, false)
    }
}

fn find_exact(text: &[u8], wanted: &str, extent: Extent, disjoint: bool) -> Vec<Found> {
    // For each CRLF, where its LF lies once every CRLF has lost its CR.
    let shortened: Vec<usize> =
        text.find_iter("\r\n").enumerate().map(|(earlier, at)| at - earlier).collect();
    let original = |at: usize| at + shortened.partition_point(|lf| *lf < at);
    let plain = text.replace("\r\n", "\n");
    occurrences(&plain, wanted.as_bytes(), disjoint)
        .filter(|start| extent == Extent::Any || *start == 0 || plain[start - 1] == b'\n')
        .map(|start| Found { range: original(start)..original(start + wanted.len()), reindent: None })
        .collect()
}

/// Unless `disjoint`, occurrences may overlap: `aa` is in `aaa` twice, so it does not pick out one place.
fn occurrences<'a>(text: &'a [u8], wanted: &'a [u8], disjoint: bool) -> impl Iterator<Item = usize> + 'a {
    let (finder, step) = (bstr::Finder::new(wanted), if disjoint { wanted.len().max(1) } else { 1 });
    let mut from = 0;
    std::iter::from_fn(move || {
        let start = from + finder.find(text.get(from..)?)?;
        from = start + step;
        Some(start)
    })
}

fn line_at(text: &[u8], offset: usize) -> usize {
    text[..offset].find_iter("\n").count() + 1
}
