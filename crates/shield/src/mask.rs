//! Replaces known values with placeholders, in whole texts and in streams.

use std::borrow::Cow;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

/// A shorter value would be found all over ordinary text.
pub const SHORTEST_SECRET: usize = 6;
/// A line of a longer value is masked alone from this length, since tools number, cut and indent lines.
const SHORTEST_LINE: usize = 16;

/// A shorter part of a value, beside a cut, is likelier to be chance.
const SHORTEST_PART: usize = 4;
const OPENING: &str = "[secret:";

/// The values to hide, each under a name.
#[derive(Default)]
pub struct Mask {
    /// Absent when there is nothing to hide.
    finder: Option<AhoCorasick>,
    forms: Vec<Form>,
    placeholders: Vec<String>,
}

/// One way in which a value is written.
struct Form {
    text: String,
    placeholder: usize,
}

impl Mask {
    /// Takes names and values.
    pub fn new<'a>(values: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut mask = Self::default();
        for (name, value) in values.into_iter().filter(|(_, value)| value.trim().len() >= SHORTEST_SECRET) {
            let placeholder = mask.placeholders.len();
            mask.placeholders.push(format!("{OPENING}{name}]"));
            mask.forms.extend(forms(value.trim()).into_iter().map(|text| Form { text, placeholder }));
        }
        if !mask.forms.is_empty() {
            let texts = mask.forms.iter().map(|form| &form.text);
            mask.finder = Some(AhoCorasick::new(texts).expect("the store bounds the size of values"));
        }
        mask
    }

    pub fn is_empty(&self) -> bool {
        self.finder.is_none()
    }

    /// Masking twice is the same as masking once.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.bytes(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let spans = self.spans(bytes);
        if spans.is_empty() { Cow::Borrowed(bytes) } else { Cow::Owned(self.replace(bytes, &spans)) }
    }

    /// Masks the next chunk of a stream. An end that may be the start of a value stays in `held` for the next call.
    /// When the stream ends, pass what is held through [`Mask::bytes`].
    pub fn chunk(&self, held: &mut Vec<u8>, chunk: &[u8]) -> Vec<u8> {
        held.extend_from_slice(chunk);
        let mut spans = self.spans(held);
        let open = self.forms.iter().filter_map(|form| unfinished(held, form.text.as_bytes())).min();
        let mut cut = open.unwrap_or(held.len());
        while let Some((span, _)) = spans.pop_if(|(span, _)| span.end > cut) {
            cut = cut.min(span.start);
        }
        let masked = self.replace(&held[..cut], &spans);
        held.drain(..cut);
        masked
    }

    /// As [`Mask::text`], where `cut` stands for what was left out of a line. It may have gone through a value.
    pub fn cut_text<'a>(&self, text: &'a str, cut: &str) -> Cow<'a, str> {
        let masked = self.text(text);
        if !masked.contains(cut) {
            return masked;
        }
        let mut pieces: Vec<String> = masked.split(cut).map(str::to_owned).collect();
        for after in 1..pieces.len() {
            if let Some((length, placeholder)) =
                self.longest_part(|form, end| pieces[after - 1].ends_with(&form[..end]).then_some(end))
            {
                let piece = &mut pieces[after - 1];
                piece.replace_range(piece.len() - length.., placeholder);
            }
            if let Some((length, placeholder)) = self.longest_part(|form, start| {
                pieces[after].starts_with(&form[start..]).then_some(form.len() - start)
            }) {
                pieces[after].replace_range(..length, placeholder);
            }
        }
        pieces.join(cut).into()
    }

    /// `shown` takes a form and a place to cut it, and gives the length of the part that shows, if it does.
    fn longest_part(&self, shown: impl Fn(&str, usize) -> Option<usize>) -> Option<(usize, &str)> {
        let cuts = self.forms.iter().flat_map(|form| form.text.char_indices().map(move |(at, _)| (form, at)));
        let parts = cuts.filter_map(|(form, at)| {
            Some((shown(&form.text, at)?, self.placeholders[form.placeholder].as_str()))
        });
        parts.max().filter(|(length, _)| *length >= SHORTEST_PART)
    }

    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.finder.as_ref().is_some_and(|finder| finder.is_match(bytes))
    }

    /// Where values are, in order, with their placeholders. Overlapping ones are joined, so no part of either shows.
    pub(crate) fn spans(&self, bytes: &[u8]) -> Vec<(Range<usize>, &str)> {
        let mut found: Vec<_> =
            self.finder.iter().flat_map(|finder| finder.find_overlapping_iter(bytes)).collect();
        found.sort_by_key(|found| (found.start(), std::cmp::Reverse(found.end())));
        let mut spans: Vec<(Range<usize>, &str)> = Vec::new();
        for found in found.into_iter().filter(|found| !self.is_in_placeholder(bytes, found.range())) {
            match spans.last_mut() {
                Some((last, _)) if found.start() < last.end => last.end = last.end.max(found.end()),
                _ => spans.push((found.range(), &self.placeholders[self.forms[found.pattern()].placeholder])),
            }
        }
        spans
    }

    /// A value such as `secret` is also part of a placeholder.
    fn is_in_placeholder(&self, bytes: &[u8], span: Range<usize>) -> bool {
        self.placeholders.iter().any(|placeholder| {
            (span.end.saturating_sub(placeholder.len())..=span.start)
                .any(|start| bytes[start..].starts_with(placeholder.as_bytes()))
        })
    }

    fn replace(&self, bytes: &[u8], spans: &[(Range<usize>, &str)]) -> Vec<u8> {
        let (mut masked, mut done) = (Vec::with_capacity(bytes.len()), 0);
        for (span, placeholder) in spans {
            masked.extend_from_slice(&bytes[done..span.start]);
            masked.extend_from_slice(placeholder.as_bytes());
            done = span.end;
        }
        masked.extend_from_slice(&bytes[done..]);
        masked
    }
}

/// The first placeholder in `text`, whatever its name and even if its case has been changed.
pub fn placeholder_in(text: &str) -> Option<&str> {
    text.match_indices('[').find_map(|(start, _)| {
        let name = text[start..]
            .split_at_checked(OPENING.len())
            .filter(|(opening, _)| opening.eq_ignore_ascii_case(OPENING))?
            .1;
        let length = name.find(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c))?;
        (length > 0 && name[length..].starts_with(']')).then(|| &text[start..=start + OPENING.len() + length])
    })
}

/// Where the longest end of `bytes` starts that is a proper start of `form`.
fn unfinished(bytes: &[u8], form: &[u8]) -> Option<usize> {
    ((bytes.len() + 1).saturating_sub(form.len())..bytes.len())
        .find(|start| form.starts_with(&bytes[*start..]))
}

/// The value as it is, and as programs commonly print it: in JSON, in a URL, in base64, and line by line.
fn forms(value: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(value).to_string();
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let mut forms =
        vec![value.to_owned(), quoted[1..quoted.len() - 1].to_owned(), value.bytes().map(escape).collect()];
    // The frame of a PEM block is public.
    let is_telling = |line: &&str| line.len() >= SHORTEST_LINE && !line.starts_with("-----");
    forms.extend(value.lines().map(str::trim).filter(is_telling).map(str::to_owned));
    // Inside longer base64, such as a Basic header, the value starts at one of three offsets.
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], value.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        forms.extend(
            [STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|code| code.encode(&shifted)[own.clone()].to_owned()),
        );
    }
    forms.sort();
    forms.dedup();
    forms
}
