//! Finds the documentation inside source code, where a value beside a telling name is nearly always an example.

use std::ops::Range;

const DOC_COMMENTS: [&str; 4] = ["///", "//!", "/**", "* "];
const DOCSTRING: &str = "\"\"\"";

/// The lines of doc comments and docstrings, in order. Code that is merely commented out is not among them.
///
/// A change may start in the middle of a string, so a docstring counts only with the colon that it follows.
pub(crate) fn spans(text: &str) -> Vec<Range<usize>> {
    let (mut spans, mut offset) = (Vec::new(), 0);
    let (mut in_docstring, mut after_colon) = (false, false);
    for line in text.split_inclusive('\n') {
        let words = line.trim();
        let opens = after_colon && words.trim_start_matches('r').starts_with(DOCSTRING);
        let is_docstring = in_docstring || opens;
        if is_docstring || DOC_COMMENTS.iter().any(|mark| words.starts_with(mark)) {
            spans.push(offset..offset + line.len());
        }
        in_docstring ^= is_docstring && words.matches(DOCSTRING).count() % 2 == 1;
        (after_colon, offset) = (!is_docstring && words.ends_with(':'), offset + line.len());
    }
    spans
}
