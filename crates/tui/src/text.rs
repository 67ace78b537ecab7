//! Styled lines that are safe to print, and their wrapping.

use std::fmt::Write;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// What a piece of text means. The theme decides how that looks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Ink {
    #[default]
    Plain,
    Muted,
    Accent,
    Good,
    Bad,
    Warn,
    /// Code in prose. It is never broken across lines, so that it can be copied.
    Code,
    Keyword,
    Name,
}

/// What lies behind a piece of text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Tint {
    #[default]
    None,
    Prompt,
    Code,
    Added,
    AddedWord,
    Removed,
    RemovedWord,
    Match,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Style {
    pub(crate) ink: Ink,
    pub(crate) tint: Tint,
    pub(crate) bold: bool,
    pub(crate) italic: bool,
    pub(crate) underline: bool,
    pub(crate) strike: bool,
}

impl Ink {
    pub(crate) fn bold(self) -> Style {
        Style { bold: true, ..self.into() }
    }

    pub(crate) fn italic(self) -> Style {
        Style { italic: true, ..self.into() }
    }
}

impl From<Ink> for Style {
    fn from(ink: Ink) -> Self {
        Self { ink, ..Self::default() }
    }
}

/// One line. Its text can only come through [`Line::push`], so it never holds a control character.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Line {
    spans: Vec<(String, Style)>,
    /// Lies behind the whole line, to the edge of the screen.
    pub(crate) fill: Tint,
}

type Cell<'a> = (&'a str, Style);

impl Line {
    pub(crate) fn of(text: impl AsRef<str>, style: impl Into<Style>) -> Self {
        Self::default().and(text, style)
    }

    pub(crate) fn and(mut self, text: impl AsRef<str>, style: impl Into<Style>) -> Self {
        self.push(text.as_ref(), style.into());
        self
    }

    /// Adds one of drover's own messages, in which backticks set code apart.
    pub(crate) fn and_message(self, text: &str, style: impl Into<Style>) -> Self {
        let style = style.into();
        if !text.matches('`').count().is_multiple_of(2) {
            return self.and(text, style);
        }
        let styles = [style, Ink::Code.into()].into_iter().cycle();
        text.split('`').zip(styles).fold(self, |line, (part, style)| line.and(part, style))
    }

    pub(crate) fn then(mut self, other: &Self) -> Self {
        other.spans().for_each(|(text, style)| self.push(text, style));
        self
    }

    pub(crate) fn on(self, fill: Tint) -> Self {
        Self { fill, ..self }
    }

    pub(crate) fn push(&mut self, text: &str, style: Style) {
        if text.is_empty() {
            return;
        }
        if self.spans.last().is_none_or(|(_, last)| *last != style) {
            self.spans.push((String::new(), style));
        }
        if let Some((shown, _)) = self.spans.last_mut() {
            text.chars().for_each(|c| show(c, shown));
        }
    }

    pub(crate) fn spans(&self) -> impl Iterator<Item = Cell<'_>> {
        self.spans.iter().map(|(text, style)| (text.as_str(), *style))
    }

    pub(crate) fn text(&self) -> String {
        self.spans().map(|(text, _)| text).collect()
    }

    pub(crate) fn width(&self) -> usize {
        self.spans().map(|(text, _)| text.width()).sum()
    }

    /// Tints the bytes of [`Line::text`] in `range`.
    pub(crate) fn marked(&self, range: &std::ops::Range<usize>, tint: Tint) -> Self {
        let mut at = 0;
        let cells = self.cells().into_iter().map(|(text, style)| {
            at += text.len();
            (text, if range.contains(&(at - text.len())) { Style { tint, ..style } } else { style })
        });
        self.rebuilt(&cells.collect::<Vec<_>>())
    }

    /// At most `width` columns, ending in an ellipsis if something is left out.
    pub(crate) fn clip(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let mut used = 1;
        let cells =
            self.spans().flat_map(|(text, style)| text.graphemes(true).map(move |cell| (cell, style)));
        let fitting = cells.take_while(|(text, _)| {
            used += text.width();
            used <= width
        });
        self.rebuilt(&fitting.collect::<Vec<_>>()).and("…", Ink::Muted)
    }

    /// Rows of at most `width` columns, as a terminal would wrap it.
    pub(crate) fn rows(self, width: usize) -> Vec<Self> {
        if self.width() <= width {
            return vec![self];
        }
        let mut used = 0;
        let cells = self.cells();
        let rows = cells.chunk_by(|(last, _), (next, _)| {
            used += last.width();
            let fits = used + next.width() <= width;
            used *= usize::from(fits);
            fits
        });
        rows.map(|cells| self.rebuilt(cells)).collect()
    }

    /// Breaks between words, and puts `first` or `rest` before each line. A word that is wider than `width`
    /// stays whole for the terminal to wrap, so that an address or a command is copied in one piece.
    pub(crate) fn wrap(&self, width: usize, first: &Self, rest: &Self) -> Vec<Self> {
        let cells = self.cells();
        let is_gap = |(text, style): &Cell<'_>| *text == " " && style.ink != Ink::Code;
        let is_wide = |(text, style): &Cell<'_>| text.width() > 1 && style.ink != Ink::Code;
        let words = cells.chunk_by(|a, b| is_gap(b) || !(is_gap(a) || is_wide(a) || is_wide(b)));
        let visible =
            |word: &[Cell<'_>]| word.iter().rposition(|cell| !is_gap(cell)).map_or(0, |last| last + 1);
        let columns = |cells: &[Cell<'_>]| cells.iter().map(|(text, _)| text.width()).sum::<usize>();

        let (mut breaks, mut at, mut used) = (vec![0], 0, first.width());
        for word in words {
            if at > 0 && used + columns(&word[..visible(word)]) > width {
                breaks.push(at);
                used = rest.width();
            }
            (at, used) = (at + word.len(), used + columns(word));
        }
        breaks.push(cells.len());
        let line = |ends: &[usize]| {
            let cells = &cells[ends[0]..ends[1]];
            let prefix = if ends[0] == 0 { first } else { rest };
            prefix.clone().then(&self.rebuilt(&cells[..visible(cells)])).on(self.fill)
        };
        breaks.windows(2).map(line).collect()
    }

    fn cells(&self) -> Vec<Cell<'_>> {
        self.spans().flat_map(|(text, style)| text.graphemes(true).map(move |cell| (cell, style))).collect()
    }

    fn rebuilt(&self, cells: &[Cell<'_>]) -> Self {
        cells.iter().fold(Self::default().on(self.fill), |line, (text, style)| line.and(text, *style))
    }
}

/// Each line of `text`, wrapped, with `mark` before the first and the rest indented to match.
pub(crate) fn paragraphs(mark: &Line, text: &str, style: impl Into<Style>, width: usize) -> Vec<Line> {
    let style = style.into();
    hang(mark, text.lines().map(|line| Line::of(line, style)), width)
}

/// As [`paragraphs`], for one of drover's own messages.
pub(crate) fn message(mark: &Line, text: &str, ink: Ink, width: usize) -> Vec<Line> {
    hang(mark, text.lines().map(|line| Line::default().and_message(line, ink)), width)
}

fn hang(mark: &Line, lines: impl Iterator<Item = Line>, width: usize) -> Vec<Line> {
    let indent = Line::of(" ".repeat(mark.width()), Ink::Plain);
    let wrapped =
        |(number, line): (usize, Line)| line.wrap(width, if number == 0 { mark } else { &indent }, &indent);
    lines.enumerate().flat_map(wrapped).collect()
}

/// The start of `text`, on one line.
pub(crate) fn flat(text: &str) -> String {
    text[..text.floor_char_boundary(1_000)].split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Writes `c`, or a visible stand-in if it could steer the terminal or disguise the text around it.
fn show(c: char, out: &mut String) {
    match c {
        '\t' => out.push_str("    "),
        '\0'..='\x1f' => out.extend(char::from_u32(0x2400 + u32::from(c))),
        '\x7f'..='\u{9f}'
        | '\u{200b}'
        | '\u{2028}'..='\u{202e}'
        | '\u{2066}'..='\u{2069}'
        | '\u{e0000}'..='\u{e007f}' => drop(write!(out, "<U+{:04X}>", u32::from(c))),
        c => out.push(c),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrapped(line: &Line, width: usize) -> Vec<String> {
        line.wrap(width, &Line::default(), &Line::default()).iter().map(Line::text).collect()
    }

    #[test]
    fn words_wrap_and_what_must_be_copied_stays_whole() {
        assert_eq!(wrapped(&Line::of("one two three", Ink::Plain), 7), ["one two", "three"]);
        assert_eq!(wrapped(&Line::of("日本語のテキスト", Ink::Plain), 7), ["日本語", "のテキ", "スト"]);
        let command = Line::of("run ", Ink::Plain).and("cargo test --all", Ink::Code).and(" now", Ink::Plain);
        assert_eq!(wrapped(&command, 10), ["run", "cargo test --all", "now"]);
    }

    #[test]
    fn rows_and_clips_never_split_a_wide_character() {
        let line = Line::of("a日本語", Ink::Plain);
        assert_eq!(line.clone().rows(4).iter().map(Line::text).collect::<Vec<_>>(), ["a日", "本語"]);
        assert_eq!(line.clip(5).text(), "a日…");
    }

    #[test]
    fn control_characters_are_shown_not_obeyed() {
        assert_eq!(Line::of("\x1b[2J\r\u{9b}\u{202e}", Ink::Plain).text(), "␛[2J␍<U+009B><U+202E>");
    }
}
