//! Decides what goes into the terminal's scrollback next, so that each line goes there once.

use super::fold::Conversation;
use super::{Detail, Item};
use crate::markdown::Markdown;
use crate::text::Line;

#[derive(Default)]
pub(crate) struct Scrollback {
    /// The first item that is not wholly printed.
    next: usize,
    stream: Option<Stream>,
    /// The last thing printed was a step of one line.
    tight: bool,
}

/// An answer that is partly printed.
#[derive(Default)]
struct Stream {
    markdown: Markdown,
    /// Lines of source that are used up. Bytes would not do: the logged text may differ from what streamed.
    lines: usize,
    begun: bool,
}

impl Scrollback {
    /// Starts so late in a conversation that about `most` lines are left to print. Says how many items it skips.
    pub(crate) fn from_end(items: &[Item], width: usize, most: usize) -> (Self, usize) {
        let mut lines = 0;
        let fits = |item: &&Item| {
            let before = lines;
            lines += item.lines(width, Detail::Brief).len() + 1;
            before < most
        };
        let next = items.len() - items.iter().rev().take_while(fits).count();
        (Self { next, ..Self::default() }, next)
    }

    /// The lines that have become final.
    pub(crate) fn take(&mut self, conversation: &Conversation, width: usize) -> Vec<Line> {
        let mut printed = Vec::new();
        while let Some(item) = conversation.items.get(self.next) {
            let is_open = conversation.writing == Some(self.next);
            if let Item::Answer(text) = item {
                let stream = self.stream.get_or_insert_default();
                printed.extend(stream.take(text, is_open, width));
                self.tight &= !stream.begun;
            } else {
                let lines = item.lines(width, Detail::Brief);
                printed.extend((!(self.tight && item.is_step())).then(Line::default));
                self.tight = item.is_step() && lines.len() == 1;
                printed.extend(lines);
            }
            if is_open {
                break;
            }
            (self.next, self.stream) = (self.next + 1, None);
        }
        printed
    }

    /// The end of the answer that is being written, which may yet change.
    pub(crate) fn pending(&self, conversation: &Conversation, width: usize) -> Vec<Line> {
        let (Some(stream), Some(Item::Answer(text))) = (&self.stream, conversation.items.get(self.next))
        else {
            return Vec::new();
        };
        let mut lines = stream.markdown.preview(text.rsplit('\n').next().unwrap_or_default(), width);
        if !stream.begun && !lines.is_empty() {
            lines.insert(0, Line::default());
        }
        lines.into_iter().flat_map(|line| line.rows(width)).collect()
    }
}

impl Stream {
    fn take(&mut self, text: &str, is_open: bool, width: usize) -> Vec<Line> {
        let whole = if is_open { &text[..text.rfind('\n').map_or(0, |end| end + 1)] } else { text };
        let mut lines = Vec::new();
        for source in whole.lines().skip(self.lines) {
            lines.extend(self.markdown.feed(source, width));
            self.lines += 1;
        }
        if !is_open {
            lines.extend(self.markdown.finish(width));
        }
        if !lines.is_empty() && !std::mem::replace(&mut self.begun, true) {
            lines.insert(0, Line::default());
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_prints_alike_however_it_is_cut_into_deltas() {
        let text = "# Plan\n\nSome **bold** words that wrap.\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n```\nx\n\ny\n```\nEnd";
        let printed = |step: usize| {
            let (mut conversation, mut scrollback) = (Conversation::default(), Scrollback::default());
            let mut lines = Vec::new();
            for end in (0..text.len()).step_by(step).chain([text.len()]) {
                conversation.items = vec![Item::Answer(text[..end].into())];
                conversation.writing = (end < text.len()).then_some(0);
                lines.extend(scrollback.take(&conversation, 20));
            }
            lines
        };
        let whole = [vec![Line::default()], crate::markdown::render(text, 20)].concat();
        (1..20).for_each(|step| assert_eq!(printed(step), whole));
    }
}
