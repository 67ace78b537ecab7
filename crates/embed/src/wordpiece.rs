//! BERT's tokenizer. Text that spells a special token, such as `[SEP]`, stays text.

use std::collections::HashMap;

use unicode_general_category::{GeneralCategory as Category, get_general_category as category};
use unicode_normalization::UnicodeNormalization;

/// A longer word is one unknown token.
const MAX_WORD: usize = 100;

#[derive(Clone, Copy)]
pub(crate) struct Casing {
    pub(crate) lowers: bool,
    pub(crate) strips_accents: bool,
}

pub(crate) struct WordPiece {
    ids: HashMap<Box<str>, usize>,
    casing: Casing,
    first: usize,
    last: usize,
    unknown: usize,
}

impl WordPiece {
    /// `vocabulary` has a token on each line.
    pub(crate) fn new(vocabulary: &str, casing: Casing) -> Result<Self, String> {
        let tokens = vocabulary.trim_start_matches('\u{feff}').lines();
        let ids: HashMap<Box<str>, _> = tokens.map(Box::from).zip(0..).collect();
        let id = |token| ids.get(token).copied().ok_or_else(|| format!("its vocabulary has no {token}"));
        Ok(Self { first: id("[CLS]")?, last: id("[SEP]")?, unknown: id("[UNK]")?, ids, casing })
    }

    /// Every id is below this.
    pub(crate) fn size(&self) -> usize {
        self.ids.values().max().map_or(0, |id| id + 1)
    }

    /// At most `limit` ids, with the two that mark the ends.
    pub(crate) fn encode(&self, text: &str, limit: usize) -> Vec<usize> {
        let text = self.space_out(text);
        let pieces =
            text.split_whitespace().flat_map(|word| self.cut(word).unwrap_or_else(|| vec![self.unknown]));
        [self.first].into_iter().chain(pieces.take(limit - 2)).chain([self.last]).collect()
    }

    /// Normalises `text`, and puts spaces around each character that is a word by itself.
    fn space_out(&self, text: &str) -> String {
        let is_noise = |c: char| {
            !"\t\n\r".contains(c)
                && (c == char::REPLACEMENT_CHARACTER
                    || matches!(category(c), Category::Control | Category::Format | Category::PrivateUse))
        };
        let mut text: String = text.chars().filter(|c| !is_noise(*c)).collect();
        if self.casing.strips_accents {
            text = text.nfd().filter(|c| category(*c) != Category::NonspacingMark).collect();
        }
        let mut spaced = String::new();
        for c in text.chars() {
            if is_punctuation(c) || is_ideograph(c) {
                spaced.extend([' ', c, ' ']);
            } else if self.casing.lowers {
                spaced.extend(c.to_lowercase());
            } else {
                spaced.push(c);
            }
        }
        spaced
    }

    /// Takes the longest known piece again and again.
    fn cut(&self, word: &str) -> Option<Vec<usize>> {
        if word.chars().count() > MAX_WORD {
            return None;
        }
        let (mut ids, mut rest, mut mark) = (Vec::new(), word.to_owned(), 0);
        while rest.len() > mark {
            let mut ends = (mark + 1..=rest.len()).rev();
            let (end, id) = ends.find_map(|end| Some((end, *self.ids.get(rest.get(..end)?)?)))?;
            ids.push(id);
            rest.replace_range(..end, "##");
            mark = 2;
        }
        Some(ids)
    }
}

fn is_punctuation(c: char) -> bool {
    c.is_ascii_punctuation() || category(c).abbreviation().starts_with('P')
}

fn is_ideograph(c: char) -> bool {
    matches!(
        u32::from(c),
        0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xF900..=0xFAFF | 0x20000..=0x2A6DF | 0x2A700..=0x2CEAF | 0x2F800..=0x2FA1F
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_normalised_split_and_cut_into_the_longest_pieces() {
        let tokens = ["[UNK]", "[CLS]", "[SEP]", "re", "retr", "##y", "##ing", "cafe", "_", "[", "]", "索"];
        let tokenizer =
            WordPiece::new(&tokens.join("\r\n"), Casing { lowers: true, strips_accents: true }).unwrap();
        for (text, limit, expected) in [
            ("Retrying_CAFÉ", 9, "[CLS] retr ##y ##ing _ cafe [SEP]"),
            ("re\u{200b}try\tretrz", 9, "[CLS] retr ##y [UNK] [SEP]"),
            ("re索索[SEP]", 9, "[CLS] re 索 索 [ [UNK] ] [SEP]"),
            ("retrying", 4, "[CLS] retr ##y [SEP]"),
            ("", 4, "[CLS] [SEP]"),
        ] {
            let found: Vec<_> = tokenizer.encode(text, limit).into_iter().map(|id| tokens[id]).collect();
            assert_eq!(found.join(" "), expected);
        }
    }
}
