//! The conversation as a person reads it: a list of items, and how each looks.

pub(crate) mod call;
pub(crate) mod fold;
pub(crate) mod scrollback;

use drover_protocol::{FileDiff, Todo, TodoStatus};

use self::call::CallView;
use crate::diff::Diff;
use crate::figures::count;
use crate::markdown;
use crate::text::{Ink, Line, Style, Tint, flat, message, paragraphs};

/// How many lines of a prompt the scrollback shows.
const PROMPT_LINES: usize = 12;

pub(crate) enum Item {
    Prompt {
        text: String,
        pictures: usize,
    },
    Thought(String),
    /// The model's words, in Markdown.
    Answer(String),
    /// Markdown that is set apart under a heading.
    Document {
        heading: String,
        text: String,
    },
    Call(Box<CallView>),
    Todos(Vec<Todo>),
    Note(Ink, String),
    Change(FileDiff),
    /// What a command has laid out itself.
    Lines(Vec<Line>),
}

/// The scrollback is brief, and the full transcript leaves nothing out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Brief,
    Full,
}

impl Detail {
    /// How many lines to show of something of which the scrollback shows `brief`.
    fn most(self, brief: usize) -> usize {
        if self == Self::Brief { brief } else { usize::MAX }
    }
}

impl Item {
    /// A line may be wider than `width`, when it is better wrapped by the terminal.
    pub(crate) fn lines(&self, width: usize, detail: Detail) -> Vec<Line> {
        match self {
            Self::Prompt { text, pictures } => prompt(text, *pictures, width, detail),
            Self::Thought(text) if detail == Detail::Brief => {
                vec![
                    Line::of("∴ ", Ink::Muted)
                        .and(flat(text).replace("**", ""), Ink::Muted.italic())
                        .clip(width),
                ]
            }
            Self::Thought(text) => {
                paragraphs(&Line::of("∴ ", Ink::Muted), text.trim(), Ink::Muted.italic(), width)
            }
            Self::Answer(text) => markdown::render(text, width),
            Self::Document { heading, text } => {
                let bar = Line::of("│ ", Ink::Accent);
                let mut lines = Line::of(flat(heading), Ink::Accent.bold()).wrap(width, &bar, &bar);
                lines.push(bar.clone());
                let barred =
                    |line: Line| if line.fill == Tint::Code { line } else { bar.clone().then(&line) };
                lines.extend(markdown::render(text, width - 2).into_iter().map(barred));
                lines
            }
            Self::Call(call) => call.lines(width, detail),
            Self::Todos(todos) => todos.iter().map(|todo| todo_line(todo).clip(width)).collect(),
            Self::Note(ink, text) => {
                let mark = if matches!(ink, Ink::Bad | Ink::Warn) { "! " } else { "· " };
                message(&Line::of(mark, *ink), text, *ink, width)
            }
            Self::Change(FileDiff { path, diff, .. }) => {
                let diff = Diff::parse(path, diff);
                [vec![Line::of(path, Ink::Plain.bold()).then(&diff.tally())], diff.lines(usize::MAX)].concat()
            }
            Self::Lines(lines) => lines.clone(),
        }
    }

    /// Whether it may show `words`, which are in lower case. This saves laying all items out for a search.
    pub(crate) fn may_show(&self, words: &str) -> bool {
        match self {
            // Markup may stand between two words.
            Self::Answer(text) | Self::Document { text, .. } => {
                let text = text.to_lowercase();
                words.split_whitespace().all(|word| text.contains(word))
            }
            Self::Prompt { text, .. } | Self::Thought(text) | Self::Note(_, text) => {
                text.to_lowercase().contains(words)
            }
            Self::Call(call) => call.may_show(words),
            Self::Todos(_) | Self::Change(_) | Self::Lines(_) => true,
        }
    }

    /// Steps of the work follow each other without a blank line.
    fn is_step(&self) -> bool {
        matches!(self, Self::Call(_) | Self::Thought(_))
    }
}

pub(crate) fn todo_line(todo: &Todo) -> Line {
    let (mark, ink, style) = match todo.status {
        TodoStatus::Pending => ("  ○ ", Ink::Muted, Style::default()),
        TodoStatus::InProgress => ("  ● ", Ink::Accent, Ink::Plain.bold()),
        TodoStatus::Completed => ("  ✓ ", Ink::Good, Ink::Muted.into()),
    };
    Line::of(mark, ink).and(flat(&todo.content), style)
}

fn prompt(text: &str, pictures: usize, width: usize, detail: Detail) -> Vec<Line> {
    let shown: Vec<_> = text.lines().take(detail.most(PROMPT_LINES)).collect();
    let mut lines =
        paragraphs(&Line::of("❯ ", Ink::Accent.bold()), &shown.join("\n"), Ink::Plain.bold(), width);
    let more = text.lines().count() - shown.len();
    lines.extend((more > 0).then(|| Line::of(format!("  … {}", count(more, "more line")), Ink::Muted)));
    lines.extend(
        (pictures > 0).then(|| Line::of(format!("  with {}", count(pictures, "picture")), Ink::Muted)),
    );
    lines.into_iter().map(|line| line.on(Tint::Prompt)).collect()
}
