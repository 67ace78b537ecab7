//! What each key does, and the user's changes to that.

use terminput::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Submit,
    Newline,
    Complete,
    Interrupt,
    Cancel,
    Quit,
    Suspend,
    Mode,
    Autonomy,
    Transcript,
    History,
    Editor,
    PastePicture,
    Up,
    Down,
    PageUp,
    PageDown,
    Edit(Edit),
}

/// What can be done to any text that is being typed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Edit {
    Move(Motion),
    Delete(Motion),
    Yank,
    Undo,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Motion {
    Left,
    Right,
    WordLeft,
    WordRight,
    /// Back to the last space, as a shell's Ctrl+W goes.
    TokenLeft,
    LineStart,
    LineEnd,
}

const fn moves(motion: Motion) -> Action {
    Action::Edit(Edit::Move(motion))
}

const fn deletes(motion: Motion) -> Action {
    Action::Edit(Edit::Delete(motion))
}

/// Each action's name in the settings, its usual keys, and what `/help` says of it.
const ACTIONS: &[(Action, &str, &str, &str)] = &[
    (Action::Submit, "submit", "enter", "send; during a turn, steer it"),
    (Action::Newline, "newline", "ctrl+j shift+enter alt+enter", "new line"),
    (Action::Complete, "complete", "tab", "complete; during a turn, queue"),
    (Action::Interrupt, "interrupt", "esc", "interrupt or close; twice, rewind"),
    (Action::Cancel, "cancel", "ctrl+c", "clear or interrupt; twice, quit"),
    (Action::Mode, "mode", "shift+tab", "switch between Auto and Spec"),
    (Action::Autonomy, "autonomy", "ctrl+l", "cycle how much runs unasked"),
    (Action::Transcript, "transcript", "ctrl+o", "the full transcript"),
    (Action::History, "history", "ctrl+r", "search earlier prompts"),
    (Action::Editor, "editor", "ctrl+g", "write in $EDITOR"),
    (Action::PastePicture, "pastePicture", "ctrl+v", "paste a picture"),
    (Action::Suspend, "suspend", "ctrl+z", ""),
    (Action::Quit, "quit", "ctrl+d", ""),
    (Action::Up, "up", "up ctrl+p", ""),
    (Action::Down, "down", "down ctrl+n", ""),
    (Action::PageUp, "pageUp", "pageup", ""),
    (Action::PageDown, "pageDown", "pagedown", ""),
    (moves(Motion::Left), "left", "left ctrl+b", ""),
    (moves(Motion::Right), "right", "right ctrl+f", ""),
    (moves(Motion::WordLeft), "wordLeft", "alt+b alt+left ctrl+left", ""),
    (moves(Motion::WordRight), "wordRight", "alt+f alt+right ctrl+right", ""),
    (moves(Motion::LineStart), "lineStart", "home ctrl+a", ""),
    (moves(Motion::LineEnd), "lineEnd", "end ctrl+e", ""),
    (deletes(Motion::Left), "deleteLeft", "backspace ctrl+h shift+backspace", ""),
    (deletes(Motion::Right), "deleteRight", "delete", ""),
    (deletes(Motion::WordLeft), "deleteWordLeft", "alt+backspace ctrl+backspace", ""),
    (deletes(Motion::WordRight), "deleteWordRight", "alt+d ctrl+delete", ""),
    (deletes(Motion::TokenLeft), "deleteToSpace", "ctrl+w", ""),
    (deletes(Motion::LineStart), "deleteToStart", "ctrl+u", ""),
    (deletes(Motion::LineEnd), "deleteToEnd", "ctrl+k", ""),
    (Action::Edit(Edit::Yank), "yank", "ctrl+y", ""),
    // Terminals send Ctrl+_ in all of these ways.
    (Action::Edit(Edit::Undo), "undo", "ctrl+_ ctrl+7 ctrl+- ctrl+shift+-", ""),
];

const NAMED_KEYS: [(&str, KeyCode); 16] = [
    ("enter", KeyCode::Enter),
    ("return", KeyCode::Enter),
    ("tab", KeyCode::Tab),
    ("esc", KeyCode::Esc),
    ("escape", KeyCode::Esc),
    ("space", KeyCode::Char(' ')),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pageup", KeyCode::PageUp),
    ("pagedown", KeyCode::PageDown),
];

/// What a key means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Press {
    Do(Action),
    Type(char),
}

/// Each key with its spelling and its action. The first row for a key counts.
pub(crate) struct Keymap(Vec<(KeyEvent, String, Action)>);

impl Keymap {
    /// An action that is named in `changes` has those keys in place of its usual ones.
    pub(crate) fn new(changes: &[(String, Vec<String>)]) -> Result<Self, String> {
        let mut chosen = Vec::new();
        for (name, keys) in changes {
            let (action, ..) =
                ACTIONS.iter().find(|row| row.1.eq_ignore_ascii_case(name)).ok_or_else(|| {
                    let names: Vec<_> = ACTIONS.iter().map(|row| row.1).collect();
                    format!("`keys` has no action named `{name}`. The actions are: {}", names.join(", "))
                })?;
            chosen.extend(keys.iter().map(|key| (key.as_str(), *action)));
        }
        let unchanged =
            ACTIONS.iter().filter(|row| changes.iter().all(|(name, _)| !row.1.eq_ignore_ascii_case(name)));
        chosen.extend(unchanged.flat_map(|(action, _, keys, _)| keys.split(' ').map(|key| (key, *action))));

        let mut map = Self(Vec::new());
        for (spelling, action) in chosen {
            let spelling = spelling.to_lowercase().replace(' ', "");
            let key = parse(&spelling).ok_or_else(|| {
                format!("`{spelling}` in `keys` is not a key. Write it like ctrl+j, alt+enter or f2")
            })?;
            if map.0.iter().all(|(taken, ..)| *taken != key) {
                map.0.push((key, spelling, action));
            }
        }
        // Without these there would be no way to send anything, or to leave a dialog.
        let is_unbound = |action: Action| map.0.iter().all(|row| row.2 != action);
        match ACTIONS
            .iter()
            .find(|row| matches!(row.0, Action::Submit | Action::Interrupt) && is_unbound(row.0))
        {
            Some((_, name, ..)) => Err(format!("`keys` leaves no key for `{name}`. Give it one too")),
            None => Ok(map),
        }
    }

    pub(crate) fn press(&self, key: KeyEvent) -> Option<Press> {
        let key = KeyEvent::new(key.code).modifiers(key.modifiers);
        match (self.0.iter().find(|(bound, ..)| *bound == key), key.code) {
            (Some((.., action)), _) => Some(Press::Do(*action)),
            (None, KeyCode::Char(c)) if (key.modifiers - KeyModifiers::SHIFT).is_empty() => {
                Some(Press::Type(c))
            }
            _ => None,
        }
    }

    /// The first key that does `action`, for a hint.
    pub(crate) fn name(&self, action: Action) -> &str {
        self.0.iter().find(|row| row.2 == action).map_or("(no key)", |row| &row.1)
    }

    /// The keys that are not a shell's, and what each does.
    pub(crate) fn help(&self) -> impl Iterator<Item = (&str, &'static str)> {
        ACTIONS.iter().filter(|row| !row.3.is_empty()).map(|(action, _, _, help)| (self.name(*action), *help))
    }
}

fn parse(mut spelling: &str) -> Option<KeyEvent> {
    let mut modifiers = KeyModifiers::empty();
    while let Some((modifier, rest)) = spelling.split_once(['+', '-']).filter(|(_, rest)| !rest.is_empty()) {
        modifiers |= match modifier {
            "ctrl" | "control" => KeyModifiers::CTRL,
            "alt" | "option" | "meta" => KeyModifiers::ALT,
            "shift" => KeyModifiers::SHIFT,
            _ => return None,
        };
        spelling = rest;
    }
    let named = NAMED_KEYS.iter().find(|(name, _)| *name == spelling).map(|(_, code)| *code);
    let function = || spelling.strip_prefix('f')?.parse().ok().map(KeyCode::F);
    let code = named.or_else(|| spelling.parse().ok().map(KeyCode::Char)).or_else(function)?;
    Some(KeyEvent::new(code).modifiers(modifiers))
}
