//! The names of keys, and what each is to a terminal and to a browser.

use serde_json::{Value, json};

/// The name in the DOM, its key code, and the bytes that an xterm sends.
const NAMED: [(&str, u8, &str); 26] = [
    ("Enter", 13, "\r"),
    ("Tab", 9, "\t"),
    ("Escape", 27, "\x1b"),
    ("Backspace", 8, "\x7f"),
    ("Space", 32, " "),
    ("Delete", 46, "\x1b[3~"),
    ("ArrowUp", 38, "\x1b[A"),
    ("ArrowDown", 40, "\x1b[B"),
    ("ArrowRight", 39, "\x1b[C"),
    ("ArrowLeft", 37, "\x1b[D"),
    ("Home", 36, "\x1b[H"),
    ("End", 35, "\x1b[F"),
    ("PageUp", 33, "\x1b[5~"),
    ("PageDown", 34, "\x1b[6~"),
    ("F1", 112, "\x1bOP"),
    ("F2", 113, "\x1bOQ"),
    ("F3", 114, "\x1bOR"),
    ("F4", 115, "\x1bOS"),
    ("F5", 116, "\x1b[15~"),
    ("F6", 117, "\x1b[17~"),
    ("F7", 118, "\x1b[18~"),
    ("F8", 119, "\x1b[19~"),
    ("F9", 120, "\x1b[20~"),
    ("F10", 121, "\x1b[21~"),
    ("F11", 122, "\x1b[23~"),
    ("F12", 123, "\x1b[24~"),
];
const ALIASES: [(&str, &str); 6] = [
    ("return", "Enter"),
    ("esc", "Escape"),
    ("up", "ArrowUp"),
    ("down", "ArrowDown"),
    ("left", "ArrowLeft"),
    ("right", "ArrowRight"),
];
/// With the bits that the DevTools protocol gives them.
const ALT: u8 = 1;
const CTRL: u8 = 2;
const SHIFT: u8 = 8;

pub(crate) struct Key {
    name: String,
    code: u8,
    bytes: String,
    modifiers: u8,
}

impl Key {
    pub(crate) fn parse(typed: &str) -> Result<Self, String> {
        let (mut rest, mut modifiers) = (typed, 0);
        while let Some((first, after)) = rest.split_once(['+', '-']).filter(|(_, after)| !after.is_empty()) {
            modifiers |= match first.to_ascii_lowercase().as_str() {
                "ctrl" | "control" | "c" => CTRL,
                "alt" => ALT,
                "shift" => SHIFT,
                _ => break,
            };
            rest = after;
        }
        let name =
            ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(rest)).map_or(rest, |(_, name)| name);
        if let Some((name, code, bytes)) = NAMED.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name)) {
            return Ok(Self { name: (*name).into(), code: *code, bytes: (*bytes).into(), modifiers });
        }
        if rest.chars().count() != 1 {
            return Err(
                "One of `keys` is no key. Each is one letter, or a name such as Enter, Up or Ctrl+C.".into(),
            );
        }
        let name = match modifiers {
            0 => rest.into(),
            _ if modifiers & SHIFT != 0 => rest.to_uppercase(),
            _ => rest.to_lowercase(),
        };
        let code = rest.bytes().find(u8::is_ascii_alphanumeric).unwrap_or_default().to_ascii_uppercase();
        Ok(Self { bytes: name.clone(), name, code, modifiers })
    }

    /// Full-screen programs ask for the cursor keys in their `application` form.
    pub(crate) fn bytes(&self, application: bool) -> Vec<u8> {
        let held = |bit: u8| self.modifiers & bit != 0;
        let number = 1 + u8::from(held(SHIFT)) + 2 * u8::from(held(ALT)) + 4 * u8::from(held(CTRL));
        let plain = match *self.bytes.as_bytes() {
            [0x1b, _, last] if number > 1 => return format!("\x1b[1;{number}{}", char::from(last)).into(),
            [0x1b, .., b'~'] if number > 1 => return self.bytes.replace('~', &format!(";{number}~")).into(),
            [0x1b, b'[', last] if application => vec![0x1b, b'O', last],
            [b'\t'] if held(SHIFT) => b"\x1b[Z".into(),
            [letter] if held(CTRL) => vec![letter & 0x1f],
            _ => self.bytes.clone().into(),
        };
        held(ALT).then_some(0x1b).into_iter().chain(plain).collect()
    }

    /// The parameters of `Input.dispatchKeyEvent`.
    pub(crate) fn event(&self, kind: &str) -> Value {
        let writes = self.modifiers & (CTRL | ALT) == 0
            && (self.name == "Enter" || !self.bytes.starts_with(char::is_control));
        let (name, text) =
            (if self.name == "Space" { " " } else { &self.name }, if writes { &*self.bytes } else { "" });
        json!({"type": kind, "key": name, "windowsVirtualKeyCode": self.code, "modifiers": self.modifiers, "text": text})
    }
}

#[cfg(test)]
mod tests {
    use super::Key;

    #[test]
    fn keys_are_sent_as_an_xterm_sends_them() {
        let cases = [
            ("enter", "\r"),
            ("Ctrl+C", "\x03"),
            ("C-d", "\x04"),
            ("Alt+X", "\x1bx"),
            ("Up", "\x1bOA"),
            ("ctrl+left", "\x1b[1;5D"),
            ("Shift+Tab", "\x1b[Z"),
            ("Shift+Delete", "\x1b[3;2~"),
            ("+", "+"),
            ("é", "é"),
        ];
        for (name, bytes) in cases {
            assert_eq!(Key::parse(name).unwrap().bytes(true), bytes.as_bytes(), "{name}");
        }
        assert!(Key::parse("hello").is_err());
    }
}
