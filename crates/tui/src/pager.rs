//! Pages through items on the alternate screen, and searches them. Only what is looked at is laid out.

use std::collections::HashMap;
use std::rc::Rc;

use crate::editor::Editor;
use crate::keys::{Action, Edit, Motion, Press};
use crate::terminal::screen::Frame;
use crate::text::{Ink, Line, Tint};
use crate::transcript::fold::Conversation;
use crate::transcript::{Detail, Item};

/// An item, and a row of it.
type Place = (usize, usize);

pub(crate) struct Pager {
    title: &'static str,
    /// Absent when it shows the conversation.
    own: Option<Vec<Item>>,
    view: View,
}

#[derive(Default)]
struct View {
    /// Absent while it follows the end.
    top: Option<Place>,
    size: (usize, usize),
    laid_out: HashMap<usize, Rc<[Line]>>,
    typing: Option<Editor>,
    /// What is searched for, in lower case, and where it was last found.
    words: String,
    found: Option<Place>,
    missed: bool,
}

/// A view together with the items that it shows.
struct Reader<'a> {
    view: &'a mut View,
    items: &'a [Item],
    /// The item that is still growing.
    open: Option<usize>,
}

impl Pager {
    pub(crate) fn transcript() -> Self {
        Self { title: "Transcript", own: None, view: View::default() }
    }

    pub(crate) fn of(title: &'static str, items: Vec<Item>) -> Self {
        Self { title, own: Some(items), view: View { top: Some((0, 0)), ..View::default() } }
    }

    /// Shows these items from the same place, if it is the pager of that title.
    pub(crate) fn refresh(&mut self, title: &str, items: Vec<Item>) {
        if self.title == title {
            self.own = Some(items);
            self.view.laid_out.clear();
        }
    }

    /// Says whether it stays open.
    pub(crate) fn press(&mut self, press: Press, conversation: &Conversation, size: (usize, usize)) -> bool {
        let mut reader = self.reader(conversation, size);
        let page = size.1.saturating_sub(2).max(1) as isize;
        match (press, &mut reader.view.typing) {
            (Press::Do(Action::Interrupt | Action::Cancel), Some(_)) => reader.view.typing = None,
            (Press::Do(Action::Submit), Some(editor)) => {
                (reader.view.words, reader.view.found) = (editor.text().to_lowercase(), None);
                reader.view.typing = None;
                reader.find(reader.view.top.is_some());
            }
            (Press::Do(Action::Edit(edit)), Some(editor)) => editor.edit(edit),
            (Press::Type(letter), Some(editor)) => editor.insert(&letter.to_string()),
            (Press::Do(Action::Interrupt | Action::Cancel | Action::Transcript) | Press::Type('q'), _) => {
                return false;
            }
            (Press::Do(Action::Up) | Press::Type('k'), _) => reader.scroll(-1),
            (Press::Do(Action::Down | Action::Submit) | Press::Type('j'), _) => reader.scroll(1),
            (Press::Do(Action::PageUp) | Press::Type('b'), _) => reader.scroll(-page),
            (Press::Do(Action::PageDown) | Press::Type(' '), _) => reader.scroll(page),
            (Press::Do(Action::Edit(Edit::Move(Motion::LineStart))) | Press::Type('g'), _) => {
                reader.view.top = Some((0, 0))
            }
            (Press::Do(Action::Edit(Edit::Move(Motion::LineEnd))) | Press::Type('G'), _) => {
                reader.view.top = None
            }
            (Press::Type('/'), _) => reader.view.typing = Some(Editor::default()),
            (Press::Type(letter @ ('n' | 'N')), _) => reader.find(letter == 'n'),
            _ => {}
        }
        true
    }

    pub(crate) fn paste(&mut self, text: &str) {
        self.view.typing.iter_mut().for_each(|editor| editor.insert(text.trim()));
    }

    /// `is_wanted` says that a question waits behind the pager.
    pub(crate) fn frame(
        &mut self,
        conversation: &Conversation,
        size: (usize, usize),
        is_wanted: bool,
    ) -> Frame {
        let title = self.title;
        let mut reader = self.reader(conversation, size);
        let (top, height) = (reader.top(), reader.height());
        let mut rows = Vec::new();
        for index in top.0..reader.items.len() {
            let (lines, skipped) = (reader.rows(index), if index == top.0 { top.1 } else { 0 });
            rows.extend(
                lines.iter().skip(skipped).take(height - rows.len()).map(|line| reader.view.marked(line)),
            );
            if rows.len() == height {
                break;
            }
        }
        rows.resize(height, Line::default());
        let mut frame = Frame { rows, caret: None };
        let news = match () {
            () if is_wanted => "  drover is waiting for you",
            () if reader.view.missed => "  not found",
            () => "",
        };
        let bar = Line::of(format!(" {title}"), Ink::Accent.bold()).and(news, Ink::Warn);
        let bar = bar.and("  ↑↓ scroll · / search · n next match · q close", Ink::Muted);
        frame.append(match &reader.view.typing {
            Some(editor) => editor.frame(&Line::of(" / ", Ink::Accent.bold()), "", size.0 - 3, 1),
            None => Frame { rows: vec![bar.clip(size.0).on(Tint::Prompt)], caret: None },
        });
        frame
    }

    fn reader<'a>(&'a mut self, conversation: &'a Conversation, size: (usize, usize)) -> Reader<'a> {
        if std::mem::replace(&mut self.view.size, size) != size {
            self.view.laid_out.clear();
            self.view.top = self.view.top.map(|(item, _)| (item, 0));
        }
        let open = conversation.writing.filter(|_| self.own.is_none());
        Reader { view: &mut self.view, items: self.own.as_ref().unwrap_or(&conversation.items), open }
    }
}

impl View {
    fn marked(&self, line: &Line) -> Line {
        let text = line.text().to_lowercase();
        let hits = text.match_indices(&self.words).filter(|_| !self.words.is_empty());
        hits.fold(line.clone(), |line, (at, hit)| line.marked(&(at..at + hit.len()), Tint::Match))
    }
}

impl Reader<'_> {
    fn height(&self) -> usize {
        self.view.size.1.saturating_sub(1).max(1)
    }

    /// With the blank row that follows the item, so there is always one.
    fn rows(&mut self, index: usize) -> Rc<[Line]> {
        let (width, item) = (self.view.size.0, self.items.get(index));
        let lay_out = || {
            let lines = item.into_iter().flat_map(|item| item.lines(width, Detail::Full));
            lines.flat_map(|line| line.rows(width)).chain([Line::default()]).collect()
        };
        if item.is_none() || self.open == Some(index) {
            return lay_out();
        }
        Rc::clone(self.view.laid_out.entry(index).or_insert_with(lay_out))
    }

    /// The top of the last page.
    fn end(&mut self) -> Place {
        self.moved((self.items.len(), 0), -(self.height() as isize))
    }

    fn top(&mut self) -> Place {
        let end = self.end();
        self.view.top.map_or(end, |top| top.min(end))
    }

    fn moved(&mut self, (mut item, row): Place, by: isize) -> Place {
        let mut row = row as isize + by;
        while row < 0 && item > 0 {
            item -= 1;
            row += self.rows(item).len() as isize;
        }
        while item < self.items.len() && row >= self.rows(item).len() as isize {
            row -= self.rows(item).len() as isize;
            item += 1;
        }
        (item, row.max(0) as usize)
    }

    fn scroll(&mut self, by: isize) {
        let top = self.top();
        self.view.top = Some(self.moved(top, by)).filter(|top| *top < self.end());
    }

    /// Goes to the next match below, or above, and round the end if need be.
    fn find(&mut self, forward: bool) {
        let (words, count) = (self.view.words.clone(), self.items.len());
        let from = self.view.found.or(self.view.top).unwrap_or((count, 0));
        let mut found = None;
        for step in (0..=count).filter(|_| count > 0 && !words.is_empty()) {
            let index = if forward {
                from.0 + step
            } else {
                from.0 + 2 * count - step - usize::from(from.0 == count)
            } % count;
            if !self.items[index].may_show(&words) {
                continue;
            }
            let rows = self.rows(index);
            let mut hits = (0..rows.len())
                .filter(|row| {
                    step > 0 || index != from.0 || if forward { *row > from.1 } else { *row < from.1 }
                })
                .filter(|row| rows[*row].text().to_lowercase().contains(&words));
            found = if forward { hits.next() } else { hits.next_back() }.map(|row| (index, row));
            if found.is_some() {
                break;
            }
        }
        self.view.missed = found.is_none();
        if let Some(place) = found {
            (self.view.found, self.view.top) =
                (found, Some(self.moved(place, -(self.height() as isize) / 3)));
        }
    }
}
