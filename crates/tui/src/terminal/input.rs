//! Cuts the terminal's bytes into keys, pastes and its answers to questions.

use std::io;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use terminput::{Event, KeyEvent, KeyEventKind};

use super::theme::Rgb;

/// Asks for the background colour. Nothing waits for the answer.
pub(crate) const ASK_BACKGROUND: &str = "\x1b]11;?\x1b\\";
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
/// How long the rest of a sequence or of a paste may take to arrive.
const LULL: Timespec = Timespec { tv_sec: 0, tv_nsec: 12_000_000 };
const LONGEST_SEQUENCE: usize = 64;

#[derive(Debug, PartialEq)]
pub(crate) enum Input {
    Key(KeyEvent),
    Paste(String),
    Focus(bool),
    Background(Rgb),
}

/// Holds the start of a sequence whose end has not come yet.
#[derive(Default)]
pub(crate) struct Decoder(Vec<u8>);

impl Decoder {
    /// Reads what is waiting. Gives nothing once the terminal has gone.
    pub(crate) fn read(&mut self) -> Option<Vec<Input>> {
        let (stdin, mut chunk) = (io::stdin(), [0; 4096]);
        loop {
            let length = rustix::io::retry_on_intr(|| rustix::io::read(&stdin, &mut chunk)).ok()?;
            self.0.extend(chunk.get(..length).filter(|bytes| !bytes.is_empty())?);
            let may_go_on = length > 256 || self.0.ends_with(b"\x1b") || is_bare_paste(&self.0);
            if !(may_go_on
                && poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&LULL)).is_ok_and(|n| n > 0))
            {
                return Some(self.decode());
            }
        }
    }

    fn decode(&mut self) -> Vec<Input> {
        if is_bare_paste(&self.0) {
            return vec![paste(&std::mem::take(&mut self.0))];
        }
        let (mut inputs, mut rest) = (Vec::new(), self.0.as_slice());
        while let Some((token, later)) = token_length(rest).and_then(|length| rest.split_at_checked(length)) {
            inputs.extend(interpret(token));
            rest = later;
        }
        self.0 = rest.to_vec();
        inputs
    }
}

/// Nobody types a line break and more text in the same instant, so that is a paste without its brackets.
fn is_bare_paste(bytes: &[u8]) -> bool {
    let is_break = |byte: &u8| matches!(byte, b'\r' | b'\n');
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    bytes.iter().all(is_text) && bytes.trim_ascii_end().iter().any(is_break)
}

/// Absent while the first token is incomplete.
fn token_length(bytes: &[u8]) -> Option<usize> {
    let end = |from: usize, last: &dyn Fn(&u8) -> bool| {
        let found = bytes.iter().skip(from).take(LONGEST_SEQUENCE).position(last).map(|at| from + at + 1);
        found.or((bytes.len() > LONGEST_SEQUENCE).then_some(from))
    };
    let character = |first: u8| (first.leading_ones() as usize).clamp(1, 4);
    match bytes {
        [] => None,
        _ if bytes.starts_with(PASTE_START) => {
            bytes.windows(PASTE_END.len()).position(|here| here == PASTE_END).map(|at| at + PASTE_END.len())
        }
        [0x1b] | [0x1b, 0x1b, ..] => Some(1),
        [0x1b, b'[', ..] => end(2, &|byte| !(0x20..0x40).contains(byte)),
        [0x1b, b']', b'0'..=b'9', ..] => end(2, &|byte| matches!(byte, 0x07 | b'\\')),
        [0x1b, b'O', _, ..] => Some(3),
        [0x1b, next, ..] => Some(1 + character(*next)),
        // A byte of some other encoding must not swallow the keys after it.
        [0xc0..=0xff, next, ..] if next & 0xc0 != 0x80 => Some(1),
        [first, ..] => Some(character(*first)),
    }
}

fn interpret(token: &[u8]) -> Option<Input> {
    if let Some(pasted) = token.strip_prefix(PASTE_START) {
        return Some(paste(pasted.strip_suffix(PASTE_END)?));
    }
    if let Some(colour) = token.strip_prefix(b"\x1b]11;rgb:") {
        let mut channels = str::from_utf8(colour).ok()?.split('/');
        let mut channel = || u8::from_str_radix(channels.next()?.get(..2)?, 16).ok();
        return Some(Input::Background([channel()?, channel()?, channel()?]));
    }
    match Event::parse_from(Some(token).filter(|token| !token.starts_with(b"\x1b]"))?).ok()?? {
        Event::Key(key) if key.kind != KeyEventKind::Release => Some(Input::Key(key)),
        Event::FocusGained => Some(Input::Focus(true)),
        Event::FocusLost => Some(Input::Focus(false)),
        _ => None,
    }
}

fn paste(bytes: &[u8]) -> Input {
    Input::Paste(String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use terminput::KeyCode;

    use super::*;

    #[test]
    fn a_stream_cut_at_any_byte_but_after_an_escape_decodes_alike() {
        let stream = "語\x1b[200~a\r\nb\x1b[201~\x1b]11;rgb:ffff/8080/0000\x07\x1b[D".as_bytes();
        let key = |code: KeyCode| Input::Key(code.into());
        let expected = [
            key(KeyCode::Char('語')),
            Input::Paste("a\nb".into()),
            Input::Background([255, 128, 0]),
            key(KeyCode::Left),
        ];
        for cut in (1..stream.len()).filter(|cut| !matches!(stream[cut - 1], 0x1b | b']')) {
            let mut decoder = Decoder(stream[..cut].to_vec());
            let mut inputs = decoder.decode();
            decoder.0.extend(&stream[cut..]);
            inputs.extend(decoder.decode());
            assert_eq!(inputs, expected, "cut at {cut}");
        }
    }
}
