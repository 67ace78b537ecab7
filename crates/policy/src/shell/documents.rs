//! Lifts here-documents out of a command line before it is parsed.
//!
//! They are the grammar's weak spot: it drops the `-` of `python - <<EOF`, and may end one on another
//! line than bash does. So each is replaced by a plain redirect, and the tree must then confirm the guess.

use std::ops::Range;

use tree_sitter::Node;

use super::parse::parse;
use super::syntax::{Piece, Unreadable, Word, is_name_char};
use super::words::parameter;

const DOCUMENT: Unreadable = "an unusual here-document";

pub(super) struct Document<'a> {
    /// From `<<` to the end of the tag.
    pub(super) opening: Range<usize>,
    /// From the newline before the text to the end of the closing tag.
    lines: Range<usize>,
    /// The text, unless the tag is quoted and so nothing in it is expanded.
    expanded: Option<&'a str>,
}

/// Finds what look like here-documents, apart from those that start at one of the `mistaken` offsets.
pub(super) fn find<'a>(line: &'a str, mistaken: &[usize]) -> Vec<Document<'a>> {
    let mut found: Vec<Document> = Vec::new();
    let mut misses = 0;
    for (start, _) in line.match_indices("<<") {
        if misses < 32
            && !mistaken.contains(&start)
            && found.last().is_none_or(|last| start >= last.lines.end)
        {
            let document = Document::at(line, start);
            misses += usize::from(document.is_none());
            found.extend(document);
        }
    }
    found
}

/// The line with each document replaced by a redirect and blanks, so that all offsets stay as they are.
pub(super) fn mask(line: &str, documents: &[Document]) -> String {
    let (mut masked, mut done) = (String::new(), 0);
    for Document { opening, lines, .. } in documents {
        masked.extend([&line[done..opening.start], "<", &"_".repeat(opening.len() - 1)]);
        masked.extend([&line[opening.end..lines.start], "\n", &" ".repeat(lines.len() - 1)]);
        done = lines.end;
    }
    masked + &line[done..]
}

impl<'a> Document<'a> {
    fn at(line: &'a str, start: usize) -> Option<Self> {
        let after = &line[start + 2..];
        let written = after.strip_prefix('-').unwrap_or(after).trim_start_matches([' ', '\t']);
        let bare = written.strip_prefix(['\'', '"', '\\']).unwrap_or(written);
        let quote = &written[..written.len() - bare.len()];
        let (tag, rest) = bare.split_at(bare.find(|c| !is_name_char(c) && !matches!(c, '-' | '.'))?);
        let rest = rest.strip_prefix(quote.trim_matches('\\'))?;
        if tag.is_empty()
            || !rest.starts_with([' ', '\t', '\n', ';', '|', '&', '>'])
            || line[..start].ends_with('<')
        {
            return None;
        }

        let tag_end = line.len() - rest.len();
        let (rest_of_line, _) = rest.split_once('\n')?;
        if rest_of_line.ends_with('\\') || rest_of_line.contains("((") {
            return None;
        }
        let newline = tag_end + rest_of_line.len();
        let mut end = newline;
        for text in line[newline + 1..].split('\n') {
            let body = &line[newline..end];
            end += 1 + text.len();
            let text = if after.starts_with('-') { text.trim_start_matches('\t') } else { text };
            if text == tag {
                return Some(Self {
                    opening: start..tag_end,
                    lines: newline..end,
                    expanded: quote.is_empty().then_some(body),
                });
            }
            // Bash can also end it at `TAG)`, and at a tag that is spread over continued lines.
            let continued = text.strip_suffix('\\').filter(|_| quote.is_empty());
            if text.starts_with(tag) && text.contains(')')
                || continued.is_some_and(|part| tag.starts_with(part))
            {
                return None;
            }
        }
        None
    }

    /// Whether the tree has a redirect here, and its line ends where the text was taken to begin.
    pub(super) fn is_confirmed(&self, root: Node, masked: &str) -> bool {
        let node_at = |offset: usize| root.descendant_for_byte_range(offset, offset + 1);
        let (Some(operator), Some(newline)) = (node_at(self.opening.start), node_at(self.lines.start)) else {
            return false;
        };
        let home = enclosing_word(operator);
        operator.kind() == "<"
            && operator.parent().is_some_and(|parent| parent.kind() == "file_redirect")
            && (newline.child_count() > 0 || newline.kind() == "\n")
            && home == enclosing_word(newline)
            && home.is_none_or(|word| {
                masked.get(word.start_byte()..).is_some_and(|text| !text.trim_start().starts_with('`'))
            })
    }

    /// The expansions in the text. Only plain ones are read, whose end is beyond doubt.
    pub(super) fn expansions(&self) -> Result<Word, Unreadable> {
        let text = self.expanded.unwrap_or_default();
        if text.ends_with('\\') || text.contains("$\\\n") {
            return Err(DOCUMENT);
        }
        let (mut word, mut chars) = (Word::new(), text.chars());
        while let Some(c) = chars.next() {
            let close = match (c, chars.as_str().chars().next()) {
                ('\\', _) => {
                    chars.next();
                    continue;
                }
                ('`', _) => '`',
                ('$', Some('(')) => ')',
                ('$', Some('{')) => '}',
                ('$', Some('[')) => return Err(DOCUMENT),
                _ => continue,
            };
            let (inner, rest) = chars.as_str()[usize::from(c == '$')..].split_once(close).ok_or(DOCUMENT)?;
            word.push(match close {
                '}' => parameter(inner, true)?,
                _ if inner.contains(['(', '#', '\\', '`', '\n']) => return Err(DOCUMENT),
                _ => Piece::Output { commands: parse(inner)?, quoted: true },
            });
            chars = rest.chars();
        }
        Ok(word)
    }
}

/// The innermost quotes, substitution or the like around a node. A newline there ends no outer line.
fn enclosing_word(node: Node<'_>) -> Option<Node<'_>> {
    std::iter::successors(Some(node), Node::parent).find(|node| {
        let kind = node.kind();
        matches!(kind, "string" | "array" | "test_command")
            || kind.ends_with("substitution")
            || kind.ends_with("expansion")
    })
}
