//! Turns bytes into text to scan, and finds lines in it.

use std::borrow::Cow;
use std::ops::Range;

/// How much of a file's start shows whether it is text.
const SNIFFED: usize = 8000;

/// Nothing for binary data. Secrets are ASCII, so UTF-16 needs only its zeros dropped.
pub(crate) fn text_of(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let start = &bytes[..bytes.len().min(SNIFFED)];
    let zeros = start.iter().filter(|byte| **byte == 0).count();
    if zeros == 0 {
        return Some(String::from_utf8_lossy(bytes));
    }
    let printable = start.iter().filter(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()).count();
    (zeros.min(printable) * 5 >= start.len() * 2)
        .then(|| String::from_utf8_lossy(bytes).replace('\0', "").into())
}

/// The line that holds `offset`, without its line feed.
pub(crate) fn line_around(text: &str, offset: usize) -> Range<usize> {
    let start = text[..offset].rfind('\n').map_or(0, |feed| feed + 1);
    start..text[offset..].find('\n').map_or(text.len(), |feed| offset + feed)
}
