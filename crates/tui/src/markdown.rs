//! Renders Markdown a line at a time, so that what has streamed into the scrollback never has to change.

mod inline;
mod table;

use self::inline::inline;
use crate::highlight::Highlighter;
use crate::text::{Ink, Line, Style, Tint};

/// A document that is being rendered.
#[derive(Clone, Default)]
pub(crate) struct Markdown {
    fence: Option<Fence>,
    /// A table's columns depend on all of its rows, so they wait for its end.
    table: Vec<String>,
    begun: bool,
    /// A blank line is owed, if anything follows.
    gap: bool,
}

#[derive(Clone)]
struct Fence {
    marks: String,
    indent: usize,
    highlighter: Highlighter,
}

pub(crate) fn render(text: &str, width: usize) -> Vec<Line> {
    let mut markdown = Markdown::default();
    let mut lines: Vec<_> = text.lines().flat_map(|line| markdown.feed(line, width)).collect();
    lines.extend(markdown.finish(width));
    lines
}

impl Markdown {
    /// Takes one whole line of source, and gives the lines that are now final.
    pub(crate) fn feed(&mut self, source: &str, width: usize) -> Vec<Line> {
        let text = source.trim();
        let indent = source.len() - source.trim_start_matches(' ').len();
        if let Some(fence) = &mut self.fence {
            if text.starts_with(&fence.marks) && text.chars().all(|c| fence.marks.contains(c)) {
                (self.fence, self.gap) = (None, true);
                return Vec::new();
            }
            // No margin and no wrapping of ours: a selection holds exactly the code.
            let line = fence.highlighter.line(&source[indent.min(fence.indent)..]).on(Tint::Code);
            return self.spaced(vec![line]);
        }
        if text.starts_with('|') {
            self.table.push(text.into());
            return Vec::new();
        }
        let mut lines = self.finish(width);
        if let Some((marks, language)) = opening_fence(text) {
            self.fence = Some(Fence { marks: marks.into(), indent, highlighter: Highlighter::new(language) });
            self.gap = true;
        } else if text.is_empty() {
            self.gap = true;
        } else {
            lines.extend(self.spaced(block(text, indent, width)));
        }
        lines
    }

    /// Gives what was held back.
    pub(crate) fn finish(&mut self, width: usize) -> Vec<Line> {
        let rows = std::mem::take(&mut self.table);
        let as_prose = || rows.iter().flat_map(|row| block(row, 0, width)).collect();
        self.spaced(table::render(&rows, width).unwrap_or_else(as_prose))
    }

    /// How the rest would look if the document ended after `partial`.
    pub(crate) fn preview(&self, partial: &str, width: usize) -> Vec<Line> {
        let mut copy = self.clone();
        // Half a fence or half a row would show as something that it is not.
        let is_unsure = partial.trim_start().starts_with('|') || partial.trim().chars().all(|c| c == '`');
        let lines = if is_unsure { Vec::new() } else { copy.feed(partial, width) };
        [lines, copy.finish(width)].concat()
    }

    fn spaced(&mut self, mut lines: Vec<Line>) -> Vec<Line> {
        if !lines.is_empty() && (std::mem::take(&mut self.gap) & std::mem::replace(&mut self.begun, true)) {
            lines.insert(0, Line::default());
        }
        lines
    }
}

fn opening_fence(text: &str) -> Option<(&str, &str)> {
    let mark = text.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let (marks, info) = text.split_at(text.len() - text.trim_start_matches(mark).len());
    let language = info.trim().split([' ', ',', ':']).next().unwrap_or_default();
    (marks.len() >= 3 && !info.contains('`')).then_some((marks, language))
}

fn block(mut text: &str, indent: usize, width: usize) -> Vec<Line> {
    let (mut margin, mut style) = (Line::of(" ".repeat(indent.min(width / 2)), Ink::Plain), Style::default());
    if ['-', '*', '_'].iter().any(|mark| text.len() >= 3 && text.chars().all(|c| c == *mark)) {
        return vec![Line::of("─".repeat(width.min(40)), Ink::Muted)];
    }
    while let Some(quoted) = text.strip_prefix('>') {
        (text, margin, style) = (quoted.trim_start(), margin.and("│ ", Ink::Muted), Ink::Plain.italic());
    }
    let (mark, rest) = text.split_once(' ').unwrap_or_default();
    let is_number =
        |mark: &str| mark.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u16>().is_ok());
    let (bullet, text) = match mark {
        "#" | "##" | "###" | "####" | "#####" | "######" => {
            style = if mark.len() <= 2 { Ink::Accent.bold() } else { Ink::Plain.bold() };
            (String::new(), rest)
        }
        "-" | "*" | "+" => match rest.split_at_checked(4) {
            Some(("[ ] ", rest)) => ("○ ".into(), rest),
            Some(("[x] " | "[X] ", rest)) => ("✓ ".into(), rest),
            _ => ("• ".into(), rest),
        },
        _ if is_number(mark) => (format!("{mark} "), rest),
        _ => (String::new(), text),
    };
    let hanging = margin.clone().and(" ".repeat(bullet.chars().count()), Ink::Plain);
    inline(text, style).wrap(width, &margin.and(bullet, Ink::Muted), &hanging)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(source: &str, width: usize, expected: &str) {
        assert_eq!(render(source, width).iter().map(Line::text).collect::<Vec<_>>().join("\n"), expected);
    }

    #[test]
    fn blocks() {
        check("\n# Title\n\n\n**a** _b_ `c` 2 * 3 Vec<u8>\n", 40, "Title\n\na b c 2 * 3 Vec<u8>");
        check("- one two three\n  1. four\n- [x] done", 10, "• one two\n  three\n  1. four\n✓ done");
        check("pkg/__init__.py is __very much__ so", 40, "pkg/__init__.py is very much so");
        check("> one two", 6, "│ one\n│ two");
        check(
            "[docs](https://a.example) <https://b.example>",
            80,
            "docs (https://a.example) https://b.example",
        );
        check("1. Run:\n   ````\n   ```\n     # x\n   ````\nend", 40, "1. Run:\n\n```\n  # x\n\nend");
    }

    #[test]
    fn tables_fit_the_width() {
        let table = "| Name | N |\n|---|--:|\n| `a\\|b` long words | 12 |";
        check(table, 40, "Name             N\n──────────────  ──\na|b long words  12");
        check(table, 14, "Name         N\n──────────  ──\na|b long    12\nwords");
        check("| not a table", 40, "| not a table");
    }
}
