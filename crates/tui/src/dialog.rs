//! The one kind of dialog: a title, something to read, and choices or a line of text or both.

use std::ops::Range;
use std::rc::Rc;

use crate::app::App;
use crate::editor::Editor;
use crate::keys::{Action, Keymap, Press};
use crate::terminal::screen::Frame;
use crate::text::{Ink, Line, Style, flat};
use crate::transcript::Item;

const LIST_ROWS: usize = 8;
const PREVIEW_ROWS: usize = 7;

/// What happens when something is chosen.
pub(crate) type Deed = Rc<dyn Fn(&mut App)>;
type Submit = Rc<dyn Fn(&mut App, &str)>;

#[derive(Default)]
pub(crate) struct Dialog {
    title: Line,
    body: Vec<Line>,
    /// What it is about, to be printed just above it when it opens.
    pub(crate) subject: Option<Item>,
    choices: Vec<Choice>,
    /// The indices of the choices that match the search, and which of them is selected.
    shown: Vec<usize>,
    selected: usize,
    /// No command of the user's has just asked for it.
    pub(crate) is_surprise: bool,
    /// It has had a key.
    pub(crate) is_touched: bool,
    field: Option<Field>,
    /// What Esc does besides closing it, and the word for that.
    escape: Option<(&'static str, Deed)>,
}

struct Field {
    editor: Editor,
    placeholder: String,
    secret: bool,
    /// Absent when the text searches the choices.
    submit: Option<Submit>,
}

#[derive(Clone)]
pub(crate) struct Choice {
    label: String,
    note: String,
    pub(crate) preview: Vec<Line>,
    /// A letter that chooses it.
    key: Option<char>,
    /// It opens another dialog, from which Esc comes back.
    pub(crate) opens: bool,
    deed: Deed,
}

/// What a key does to a dialog.
pub(crate) enum Verdict {
    Stay,
    /// Closes this dialog alone.
    Back(Option<Deed>),
    /// Closes all dialogs.
    Done(Deed),
    Open(Deed),
}

impl Choice {
    pub(crate) fn new(label: &str, note: impl AsRef<str>, deed: impl Fn(&mut App) + 'static) -> Self {
        let (label, note) = (flat(label), flat(note.as_ref()));
        Self { label, note, preview: Vec::new(), key: None, opens: false, deed: Rc::new(deed) }
    }

    pub(crate) fn opening(
        label: &str,
        note: impl AsRef<str>,
        next: impl Fn(&App) -> Dialog + 'static,
    ) -> Self {
        Self { opens: true, ..Self::new(label, note, move |app| app.open(next(app))) }
    }

    pub(crate) fn on_key(self, key: char) -> Self {
        Self { key: Some(key), ..self }
    }

    pub(crate) fn previewing(self, preview: Vec<Line>) -> Self {
        Self { preview, ..self }
    }

    fn verdict(&self) -> Verdict {
        (if self.opens { Verdict::Open } else { Verdict::Done })(Rc::clone(&self.deed))
    }
}

impl Dialog {
    /// A short list, whose choices are numbered.
    pub(crate) fn menu(title: &str, choices: Vec<Choice>) -> Self {
        let title = Line::of(flat(title), Ink::Plain.bold());
        Self { title, shown: (0..choices.len()).collect(), choices, ..Self::default() }
    }

    /// A list that narrows as the user types.
    pub(crate) fn search(title: &str, choices: Vec<Choice>) -> Self {
        let field = Field {
            editor: Editor::default(),
            placeholder: "Type to search".into(),
            secret: false,
            submit: None,
        };
        Self { field: Some(field), ..Self::menu(title, choices) }
    }

    pub(crate) fn question(
        title: &str,
        placeholder: &str,
        submit: impl Fn(&mut App, &str) + 'static,
    ) -> Self {
        let field = Field {
            editor: Editor::default(),
            placeholder: placeholder.into(),
            secret: false,
            submit: Some(Rc::new(submit)),
        };
        Self { field: Some(field), ..Self::menu(title, Vec::new()) }
    }

    pub(crate) fn secret(self) -> Self {
        Self { field: self.field.map(|field| Field { secret: true, ..field }), ..self }
    }

    pub(crate) fn with_body(self, body: Vec<Line>) -> Self {
        Self { body, ..self }
    }

    pub(crate) fn surprising(self) -> Self {
        Self { is_surprise: true, ..self }
    }

    pub(crate) fn about(self, subject: Item) -> Self {
        Self { subject: Some(subject), ..self }
    }

    /// A question becomes a menu that leads to it, since its field would take the rest of a draft.
    pub(crate) fn behind_a_menu(self) -> Self {
        let Some(Field { submit: Some(submit), placeholder, secret: false, .. }) = &self.field else {
            return self;
        };
        let (title, placeholder, submit) = (self.title.text(), placeholder.clone(), Rc::clone(submit));
        let answer = Choice::opening("Answer it", "", move |_| {
            let submit = Rc::clone(&submit);
            Self::question(&title, &placeholder, move |app, words| submit(app, words))
        });
        Self { field: None, choices: vec![answer], shown: vec![0], ..self }
    }

    pub(crate) fn starting_at(self, selected: usize) -> Self {
        Self { selected, ..self }
    }

    pub(crate) fn on_escape(self, word: &'static str, deed: impl Fn(&mut App) + 'static) -> Self {
        Self { escape: Some((word, Rc::new(deed))), ..self }
    }

    /// The selected choice's index among all of them.
    pub(crate) fn selection(&self) -> Option<usize> {
        self.shown.get(self.selected).copied()
    }

    pub(crate) fn choice_mut(&mut self, index: usize) -> Option<&mut Choice> {
        self.choices.get_mut(index)
    }

    /// What has been typed into it, if anything.
    pub(crate) fn written(&self) -> Option<&str> {
        Some(self.field.as_ref().filter(|field| !field.secret)?.editor.text()).filter(|text| !text.is_empty())
    }

    pub(crate) fn is_menu(&self) -> bool {
        self.field.is_none()
    }

    /// The choice that has this number or letter.
    pub(crate) fn chosen_by(&self, letter: char) -> Option<&Choice> {
        let numbered =
            letter.to_digit(10).and_then(|number| self.choices.get((number as usize).checked_sub(1)?));
        numbered.or_else(|| self.choices.iter().find(|choice| choice.key == Some(letter)))
    }

    pub(crate) fn press(&mut self, press: Press) -> Verdict {
        self.is_touched = true;
        let last = self.shown.len().saturating_sub(1);
        match (press, &mut self.field) {
            (Press::Do(Action::Interrupt | Action::Cancel), _) => {
                return Verdict::Back(self.escape.clone().map(|(_, deed)| deed));
            }
            (Press::Do(Action::Submit), Some(Field { editor, submit: Some(submit), .. })) => {
                let (text, submit) = (editor.text().trim().to_owned(), Rc::clone(submit));
                return if text.is_empty() {
                    Verdict::Stay
                } else {
                    Verdict::Done(Rc::new(move |app| submit(app, &text)))
                };
            }
            (Press::Do(Action::Submit), _) => {
                return self.selection().map_or(Verdict::Stay, |at| self.choices[at].verdict());
            }
            (Press::Do(Action::Up), _) => self.selected = self.selected.checked_sub(1).unwrap_or(last),
            (Press::Do(Action::Down | Action::History), _) => {
                self.selected = (self.selected + 1) % (last + 1)
            }
            (Press::Do(Action::PageUp), _) => self.selected = self.selected.saturating_sub(LIST_ROWS),
            (Press::Do(Action::PageDown), _) => self.selected = (self.selected + LIST_ROWS).min(last),
            (Press::Do(Action::Edit(edit)), Some(field)) => {
                field.editor.edit(edit);
                self.narrow();
            }
            (Press::Type(letter), Some(_)) => self.paste(&letter.to_string()),
            (Press::Type(letter), None) => {
                return self.chosen_by(letter).map_or(Verdict::Stay, Choice::verdict);
            }
            (Press::Do(_), _) => {}
        }
        Verdict::Stay
    }

    pub(crate) fn paste(&mut self, text: &str) {
        if let Some(field) = &mut self.field {
            field.editor.insert(text.trim_end_matches('\n'));
            self.narrow();
        }
    }

    pub(crate) fn frame(&self, keys: &Keymap, width: usize, height: usize) -> Frame {
        let (indent, inner) = (Line::of("  ", Ink::Plain), width - 2);
        let margined =
            |line: &Line| line.wrap(width, &indent, &indent).into_iter().flat_map(|line| line.rows(width));
        let mut frame = Frame { rows: vec![Line::of("─".repeat(width), Ink::Accent)], caret: None };
        frame.rows.extend(margined(&self.title));
        frame.rows.extend(self.body.iter().flat_map(margined));
        frame.rows.extend((self.field.is_none() || !self.body.is_empty()).then(Line::default));
        if let Some(Field { editor, placeholder, secret, submit }) = &self.field {
            let mut dots = Editor::default();
            dots.insert(&"•".repeat(editor.text().chars().count().min(inner - 1)));
            let mark = Line::of(if submit.is_some() { "❯ " } else { "  " }, Ink::Accent.bold());
            frame.append(if *secret { &dots } else { editor }.frame(&mark, placeholder, inner, 4));
            frame.rows.extend(submit.is_none().then(Line::default));
        }

        let room = height.saturating_sub(frame.rows.len() + 2).max(3);
        let visible = window(
            self.selected,
            self.shown.len(),
            room.min(if self.field.is_some() { LIST_ROWS } else { 12 }),
        );
        frame.rows.extend(self.list(visible.clone(), width));
        let preview = self.selection().map(|at| self.choices[at].preview.as_slice()).unwrap_or_default();
        if !preview.is_empty() && room > visible.len() + 1 {
            let bar = Line::of("  │ ", Ink::Muted);
            let rows =
                preview.iter().flat_map(|line| line.wrap(width, &bar, &bar)).map(|row| row.clip(width));
            frame.rows.push(Line::default());
            frame.rows.extend(rows.take(PREVIEW_ROWS.min(room - visible.len() - 1)));
        }

        let place = (visible.len() < self.shown.len())
            .then(|| format!(" · {} of {}", self.selected + 1, self.shown.len()));
        let (enter, escape) = (keys.name(Action::Submit), keys.name(Action::Interrupt));
        let leave = self.escape.as_ref().map_or("go back", |(word, _)| word);
        let hint = format!("  {enter} to confirm · {escape} to {leave}{}", place.unwrap_or_default());
        frame.rows.extend([Line::default(), Line::of(hint, Ink::Muted).clip(width)]);
        frame
    }

    fn list(&self, visible: Range<usize>, width: usize) -> Vec<Line> {
        if self.shown.is_empty() && self.field.as_ref().is_some_and(|field| field.submit.is_none()) {
            return vec![Line::of("  Nothing matches.", Ink::Muted)];
        }
        let columns = |text: &str| Line::of(text, Ink::Plain).width();
        let choices = || visible.clone().map(|row| (row, &self.choices[self.shown[row]]));
        let widest_note = choices().map(|(_, choice)| columns(&choice.note)).max().unwrap_or(0);
        let widest = choices().map(|(_, choice)| columns(&choice.label)).max().unwrap_or(0);
        let widest = widest.min(width.saturating_sub(widest_note.min(width / 3) + 7));
        let row = |(row, choice): (usize, &Choice)| {
            let number = if self.field.is_none() { format!("{}. ", row + 1) } else { String::new() };
            let label = Line::of(&choice.label, Ink::Plain).clip(widest);
            let label =
                format!("{number}{}{}", label.text(), " ".repeat(widest.saturating_sub(label.width())));
            choice_row(&label, &choice.note, row == self.selected, width)
        };
        choices().map(row).collect()
    }

    fn narrow(&mut self) {
        let wanted = self.field.as_ref().map(|field| field.editor.text().to_lowercase()).unwrap_or_default();
        let matches = |index: &usize| {
            let Choice { label, note, preview, .. } = &self.choices[*index];
            let all = format!("{label} {note} {}", preview.iter().map(Line::text).collect::<String>())
                .to_lowercase();
            wanted.split_whitespace().all(|word| all.contains(word))
        };
        (self.shown, self.selected) = ((0..self.choices.len()).filter(matches).collect(), 0);
    }
}

pub(crate) fn choice_row(label: &str, note: &str, selected: bool, width: usize) -> Line {
    let (mark, style) = if selected { ("❯ ", Ink::Accent.bold()) } else { ("  ", Style::default()) };
    let row = Line::of(mark, style).and(if note.is_empty() { label.trim_end() } else { label }, style);
    row.and(format!("  {note}").trim_end(), Ink::Muted).clip(width)
}

/// The part of a list that is shown, which keeps the selection in the middle where it can.
pub(crate) fn window(selected: usize, length: usize, rows: usize) -> Range<usize> {
    let first = selected.saturating_sub(rows / 2).min(length.saturating_sub(rows));
    first..length.min(first + rows)
}
