//! The message that is being written: its text, what is folded into it, and the messages before it.

pub(crate) mod completion;

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::editor::Editor;
use crate::figures::count;

/// A paste with more lines or bytes than these is folded.
const PASTE_LINES: usize = 6;
const PASTE_BYTES: usize = 800;
const PICTURE_ENDINGS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];
const LARGEST_PICTURE: u64 = 64 << 20;

pub(crate) struct Composer {
    pub(crate) editor: Editor,
    /// Oldest first.
    pub(crate) history: Vec<String>,
    /// While the history is browsed: how far back, and the draft to come back to.
    browsing: Option<(usize, String)>,
    /// What each label in the text stands for. They are kept, since undo or the history may bring one back.
    folded: Vec<(String, Folded)>,
    dir: PathBuf,
}

enum Folded {
    Text(String),
    Picture(Vec<u8>),
}

impl Composer {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self { editor: Editor::default(), history: Vec::new(), browsing: None, folded: Vec::new(), dir }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.editor.text().is_empty()
    }

    /// Whether the text is an earlier message, unchanged.
    pub(crate) fn is_browsing(&self) -> bool {
        self.browsing.as_ref().is_some_and(|(back, _)| {
            self.history.iter().rev().nth(*back).is_some_and(|old| old == self.editor.text())
        })
    }

    pub(crate) fn paste(&mut self, text: &str) {
        // A file that is dropped on the terminal arrives as its path, quoted for a shell.
        let dropped =
            || self.picture_at(text.trim()).or_else(|| self.picture_at(&shlex::split(text)?.join(" ")));
        match (text.len() < PASTE_BYTES && !self.editor.text().starts_with(['!', '/']))
            .then(dropped)
            .flatten()
        {
            Some(picture) => self.attach(picture),
            None if text.len() > PASTE_BYTES || text.lines().count() > PASTE_LINES => {
                let label = format!("Pasted {}", count(text.lines().count(), "line"));
                self.fold(&label, Folded::Text(text.into()));
            }
            None => self.editor.insert(text),
        }
    }

    pub(crate) fn attach(&mut self, picture: Vec<u8>) {
        self.fold("Picture", Folded::Picture(picture));
    }

    /// Deletes the whole label before the caret. Says whether there was one.
    pub(crate) fn delete_label(&mut self) -> bool {
        let label = self
            .folded
            .iter()
            .map(|(label, _)| label)
            .find(|label| self.editor.before_caret().ends_with(*label));
        label.map(|label| self.editor.replace_last(label.len(), "")).is_some()
    }

    /// Empties it, and gives what was typed, which the history keeps.
    pub(crate) fn take(&mut self) -> String {
        let typed = self.editor.text().trim().to_owned();
        self.editor.set("");
        self.browsing = None;
        if !typed.is_empty() {
            self.history.retain(|earlier| *earlier != typed);
            self.history.push(typed.clone());
        }
        typed
    }

    /// `typed` with its pastes written out.
    pub(crate) fn unfolded(&self, typed: &str) -> String {
        self.folded.iter().fold(typed.into(), |text, (label, folded)| match folded {
            Folded::Text(pasted) => text.replace(label, pasted),
            Folded::Picture(_) => text,
        })
    }

    /// The pictures that `typed` holds or names.
    pub(crate) fn pictures(&self, typed: &str) -> Vec<Vec<u8>> {
        let held = self.folded.iter().filter_map(|(label, folded)| match folded {
            Folded::Picture(bytes) if typed.contains(label) => Some(bytes.clone()),
            _ => None,
        });
        // Between quotes, a path may have spaces.
        let names = typed.split('"').enumerate().flat_map(|(number, part)| match number % 2 {
            0 => part.split_whitespace().collect(),
            _ => vec![part],
        });
        let names = names
            .map(|name| name.trim_matches(['@', '`', '\'', '(', ')']).trim_end_matches([',', '.', '?', ':']));
        held.chain(names.filter_map(|name| self.picture_at(name))).collect()
    }

    /// Goes one message back in the history, or with `older` false, forward.
    pub(crate) fn browse(&mut self, older: bool) {
        let browsing = self.is_browsing().then(|| self.browsing.take()).flatten();
        let (back, draft) = match (browsing, older) {
            (None, true) => (0, self.editor.text().to_owned()),
            (None, false) => return,
            (Some((0, draft)), false) => return self.editor.set(&draft),
            (Some((back, draft)), false) => (back - 1, draft),
            (Some((back, draft)), true) => ((back + 1).min(self.history.len() - 1), draft),
        };
        if let Some(message) = self.history.iter().rev().nth(back) {
            self.editor.set(message);
            self.browsing = Some((back, draft));
        }
    }

    fn fold(&mut self, words: &str, folded: Folded) {
        let label = format!("[{words} #{}]", self.folded.len() + 1);
        self.editor.insert(&label);
        self.folded.push((label, folded));
    }

    fn picture_at(&self, name: &str) -> Option<Vec<u8>> {
        let ending = Path::new(name).extension()?;
        PICTURE_ENDINGS.iter().find(|known| ending.eq_ignore_ascii_case(known))?;
        let (path, mut bytes) = (resolve(&self.dir, name.trim_start_matches("file://")), Vec::new());
        path.is_file()
            .then(|| std::fs::File::open(&path))?
            .ok()?
            .take(LARGEST_PICTURE)
            .read_to_end(&mut bytes)
            .ok()?;
        Some(bytes)
    }
}

/// A path as the user typed it, where `~` is their home.
pub(crate) fn resolve(dir: &Path, typed: &str) -> PathBuf {
    typed
        .strip_prefix("~/")
        .zip(std::env::home_dir())
        .map_or_else(|| dir.join(typed), |(rest, home)| home.join(rest))
}
