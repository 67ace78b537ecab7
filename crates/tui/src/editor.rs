//! Text that is being typed, with a caret and readline's ways of changing it.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use crate::keys::{Edit, Motion};
use crate::terminal::screen::Frame;
use crate::text::{Ink, Line};

const MOST_UNDOS: usize = 100;

#[derive(Default)]
pub(crate) struct Editor {
    text: String,
    /// In bytes.
    caret: usize,
    killed: String,
    earlier: Vec<(String, usize)>,
}

impl Editor {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn before_caret(&self) -> &str {
        &self.text[..self.caret]
    }

    pub(crate) fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), text);
    }

    pub(crate) fn insert(&mut self, text: &str) {
        self.replace_last(0, text);
    }

    /// Replaces so many bytes before the caret.
    pub(crate) fn replace_last(&mut self, bytes: usize, text: &str) {
        self.replace(self.caret - bytes..self.caret, text);
    }

    pub(crate) fn edit(&mut self, edit: Edit) {
        match edit {
            Edit::Move(motion) => self.caret = self.target(motion),
            Edit::Delete(motion) => {
                let is_character = matches!(motion, Motion::Left | Motion::Right);
                let target = match self.target(motion) {
                    target if target == self.caret && motion == Motion::LineEnd => self.target(Motion::Right),
                    target if target == self.caret && motion == Motion::LineStart => {
                        self.target(Motion::Left)
                    }
                    target => target,
                };
                let range = target.min(self.caret)..target.max(self.caret);
                if !is_character && !range.is_empty() {
                    self.killed = self.text[range.clone()].into();
                }
                self.replace(range, "");
            }
            Edit::Yank => self.insert(&self.killed.clone()),
            Edit::Undo => {
                if let Some(earlier) = self.earlier.pop() {
                    (self.text, self.caret) = earlier;
                }
            }
        }
    }

    /// Moves the caret a row up or down. Says whether there was one.
    pub(crate) fn move_by_row(&mut self, step: isize, width: usize) -> bool {
        let rows = self.rows(width);
        let (row, column) = self.place(&rows);
        let Some(range) = row.checked_add_signed(step).and_then(|row| rows.get(row)) else { return false };
        // The end of a wrapped row is the start of the next.
        let is_wrapped = self.text[range.end..].starts_with(|c| c != '\n');
        let stops = self.text[range.clone()].grapheme_indices(true).map(|(at, _)| range.start + at);
        let stops = stops.chain((!is_wrapped).then_some(range.end));
        let reached = stops.take_while(|at| columns(&self.text[range.start..*at]) <= column).last();
        self.caret = reached.unwrap_or(range.start);
        true
    }

    /// At most `height` rows around the caret, each `width` columns after `mark`.
    pub(crate) fn frame(&self, mark: &Line, placeholder: &str, width: usize, height: usize) -> Frame {
        if self.text.is_empty() {
            let row = mark.clone().then(&Line::of(placeholder, Ink::Muted).clip(width));
            return Frame { rows: vec![row], caret: Some((0, mark.width())) };
        }
        let rows = self.rows(width);
        let (row, column) = self.place(&rows);
        let top = (row + 1).saturating_sub(height.max(1));
        let line = |(number, range): (usize, &Range<usize>)| {
            let margin =
                if number == 0 { mark.clone() } else { Line::of(" ".repeat(mark.width()), Ink::Plain) };
            margin.and(&self.text[range.clone()], Ink::Plain)
        };
        let rows = rows.iter().enumerate().skip(top).take(height.max(1)).map(line).collect();
        Frame { rows, caret: Some((row - top, mark.width() + column)) }
    }

    fn replace(&mut self, range: Range<usize>, text: &str) {
        // The letters of one word are undone together.
        let continues_word = range.is_empty()
            && text.parse().is_ok_and(char::is_alphanumeric)
            && self.before_caret().ends_with(char::is_alphanumeric);
        if !continues_word {
            self.earlier.drain(..self.earlier.len().saturating_sub(MOST_UNDOS));
            self.earlier.push((self.text.clone(), self.caret));
        }
        self.caret = range.start + text.len();
        self.text.replace_range(range, text);
    }

    fn target(&self, motion: Motion) -> usize {
        let (before, after) = self.text.split_at(self.caret);
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        match motion {
            Motion::Left => self.caret - before.graphemes(true).next_back().map_or(0, str::len),
            Motion::Right => self.caret + after.graphemes(true).next().map_or(0, str::len),
            Motion::WordLeft => before.trim_end_matches(|c| !in_word(c)).trim_end_matches(in_word).len(),
            Motion::WordRight => {
                self.text.len() - after.trim_start_matches(|c| !in_word(c)).trim_start_matches(in_word).len()
            }
            Motion::TokenLeft => before.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len(),
            Motion::LineStart => before.rfind('\n').map_or(0, |at| at + 1),
            Motion::LineEnd => self.caret + after.find('\n').unwrap_or(after.len()),
        }
    }

    /// The bytes of each row. Rows break after a space where they can.
    fn rows(&self, width: usize) -> Vec<Range<usize>> {
        let (mut rows, mut start, mut used, mut gap) = (Vec::new(), 0, 0, None);
        for (at, cell) in self.text.grapheme_indices(true) {
            if cell == "\n" {
                rows.push(start..at);
                (start, used, gap) = (at + 1, 0, None);
                continue;
            }
            if used > 0 && used + columns(cell) > width {
                let end = gap.take().unwrap_or(at);
                rows.push(start..end);
                (start, used) = (end, columns(&self.text[end..at]));
            }
            used += columns(cell);
            gap = if cell == " " { Some(at + 1) } else { gap };
        }
        rows.push(start..self.text.len());
        rows
    }

    fn place(&self, rows: &[Range<usize>]) -> (usize, usize) {
        let row = rows.iter().rposition(|row| row.start <= self.caret).unwrap_or(0);
        (row, columns(&self.text[rows[row].start..self.caret]))
    }
}

/// As it is shown, which for a tab or a control character is not as it is.
fn columns(text: &str) -> usize {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        text.len()
    } else {
        Line::of(text, Ink::Plain).width()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_do_what_readline_does() {
        use {Edit::*, Motion::*};
        let cases: [(&str, &[Edit], &str); 6] = [
            ("ls src/a.rs", &[Delete(TokenLeft)], "ls |"),
            ("ls src/a.rs", &[Delete(WordLeft), Move(LineStart), Yank], "rs|ls src/a."),
            ("one two", &[Move(LineStart), Move(WordRight), Delete(LineEnd)], "one|"),
            ("a\nb", &[Delete(LineStart), Delete(LineStart)], "a|"),
            ("e\u{301}👩‍👧", &[Delete(Left), Move(Left)], "|e\u{301}"),
            ("kept", &[Delete(LineStart), Undo], "kept|"),
        ];
        for (text, edits, expected) in cases {
            let mut editor = Editor::default();
            editor.insert(text);
            edits.iter().for_each(|edit| editor.edit(*edit));
            editor.insert("|");
            assert_eq!(editor.text(), expected);
        }
    }

    #[test]
    fn the_caret_keeps_its_column_across_wrapped_rows() {
        let mut editor = Editor::default();
        editor.insert("日本語 abcd");
        assert_eq!(editor.frame(&Line::default(), "", 8, 5).caret, Some((1, 4)));
        assert!(editor.move_by_row(-1, 8));
        assert_eq!(editor.before_caret(), "日本");
        assert!(!editor.move_by_row(-1, 8));
    }
}
