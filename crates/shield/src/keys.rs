//! Finds private keys in PEM's frame, whether on lines of their own or inside a string.

use crate::scan::{Certainty, Hit};

/// The shortest body is an Ed25519 key's.
const SHORTEST_BODY: usize = 60;
/// Room for the fields of an encrypted or armoured key.
const FARTHEST_BODY: usize = 300;
const LONGEST_KEY: usize = 16 * 1024;

pub(crate) fn find(text: &str) -> impl Iterator<Item = Hit> {
    text.match_indices("PRIVATE KEY").filter_map(|(label, words)| {
        let before = text.ceil_char_boundary(label.saturating_sub(24));
        let start = before + text[before..label].rfind("BEGIN ")?;
        let rest = &text[label + words.len()..text.floor_char_boundary(label + LONGEST_KEY)];
        let rest = &rest[..rest.find("END ").unwrap_or(rest.len())];
        let body = body_length(rest)?;
        Some(Hit {
            span: start..label + words.len() + body,
            rule: "private-key",
            certainty: Certainty::Finding,
        })
    })
}

/// Where the last row of base64 ends. A frame alone, as a parser has it, has no body.
fn body_length(rest: &str) -> Option<usize> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let (mut offset, mut end, mut total) = (0, 0, 0);
    for run in rest.as_bytes().chunk_by(|a, b| is_base64(a) == is_base64(b)) {
        if offset > end + FARTHEST_BODY {
            break;
        }
        offset += run.len();
        let is_row = run.len() >= 40
            && run.iter().any(u8::is_ascii_lowercase)
            && run.iter().any(u8::is_ascii_uppercase);
        if is_row && is_base64(&run[0]) {
            (end, total) = (offset, total + run.len());
        }
    }
    (total >= SHORTEST_BODY).then_some(end)
}
