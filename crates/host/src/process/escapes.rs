//! Removes terminal escape sequences from a stream, and nothing else.
//!
//! A terminal parser would also drop other control bytes, and let one unfinished sequence hide the rest of a
//! log. Here no sequence reaches past the end of its line.

const ESCAPE: u8 = 0x1B;
const BELL: u8 = 0x07;

/// Remembers a sequence that is split between two chunks.
#[derive(Debug, Default)]
pub struct EscapeFilter(State);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Text,
    Escape,
    /// After `ESC [`, as in colours and cursor moves.
    Control,
    /// After `ESC ]` and its kin, as in titles and links.
    String,
}

impl EscapeFilter {
    /// Hands `keep` the parts of `chunk` that are text.
    pub fn feed(&mut self, chunk: &[u8], mut keep: impl FnMut(&[u8])) {
        if self.0 == State::Text && !chunk.contains(&ESCAPE) {
            return keep(chunk);
        }
        let text: Vec<u8> = chunk.iter().copied().filter(|byte| self.is_text(*byte)).collect();
        keep(&text);
    }

    fn is_text(&mut self, byte: u8) -> bool {
        let (next, is_text) = match (self.0, byte) {
            (_, ESCAPE) => (State::Escape, false),
            (State::Text, _) | (_, b'\n') => (State::Text, true),
            (State::Escape, b'[') => (State::Control, false),
            (State::Escape, b']' | b'P' | b'X' | b'^' | b'_') => (State::String, false),
            (State::Escape, 0x20..=0x2F) | (State::Control, 0x20..=0x3F) => (self.0, false),
            (State::Escape | State::Control, 0x30..=0x7E) | (State::String, BELL) => (State::Text, false),
            (State::Escape | State::Control, _) => (State::Text, true),
            (State::String, _) => (State::String, false),
        };
        self.0 = next;
        is_text
    }
}
