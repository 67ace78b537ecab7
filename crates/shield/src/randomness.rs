//! Tells a random string from words, from a placeholder and from a pattern typed at the keyboard.

/// For each letter, those that commonly follow it in English and in identifiers: 210 pairs of the 676.
const FOLLOWERS: [&str; 26] = [
    "bcdgiklmnprstuvy",
    "aelosu",
    "aehklortu",
    "aeiors",
    "acdeflmnpqrstvwx",
    "aefilor",
    "aeirs",
    "aeio",
    "acdefglmnoprstvz",
    "o",
    "eis",
    "adefilostuy",
    "aeimopu",
    "acdegiknostu",
    "bcdfgiklmnoprstuvw",
    "aeiloprstu",
    "u",
    "acdegikmnorstuvy",
    "acehikopstuy",
    "acehiorstuy",
    "bceilmnprst",
    "aei",
    "aehinor",
    "t",
    "",
    "e",
];
/// Long enough not to turn up in a random token.
const PLACEHOLDER_WORDS: [&str; 14] = [
    "example",
    "sample",
    "placeholder",
    "redacted",
    "changeme",
    "change_me",
    "change-me",
    "replace",
    "your_",
    "your-",
    "dummy",
    "_here",
    "notreal",
    "deadbeef",
];

/// Whether it reads as words. In random letters, under a third of neighbours are common pairs.
pub(crate) fn is_wordy(value: &str) -> bool {
    let is_common = |pair: &&[u8]| {
        let (first, second) = (pair[0].to_ascii_lowercase(), pair[1].to_ascii_lowercase());
        let starts_word = pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
        first.is_ascii_lowercase()
            && !starts_word
            && FOLLOWERS[usize::from(first - b'a')].contains(char::from(second))
    };
    let pairs = value.as_bytes().windows(2).filter(|pair| pair.iter().all(u8::is_ascii_alphanumeric));
    let (all, common) = (pairs.clone().count(), pairs.filter(is_common).count());
    common * 100 >= all * 55
}

/// Whether a person wrote it to stand in for a secret: `xxxxxxxx`, `12345678`, `EXAMPLE`.
pub(crate) fn is_made_up(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let bytes = lower.as_bytes();
    let longest_run =
        |step: u8| bytes.chunk_by(|a, b| b.wrapping_sub(*a) == step).map(<[u8]>::len).max().unwrap_or(0);
    let repeats = |period: usize| {
        bytes.len() >= period * 3
            && bytes.iter().zip(&bytes[period..]).filter(|(a, b)| a == b).count() * 2 > bytes.len()
    };
    longest_run(0) >= 7 || longest_run(1) >= 6 || (1..=8).any(repeats) || is_labelled_fake(value)
}

pub(crate) fn is_labelled_fake(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    PLACEHOLDER_WORDS.iter().any(|word| lower.contains(word))
}

/// Whether it has nearly the entropy of a random string of its length, even a hexadecimal one.
pub(crate) fn is_random(value: &str) -> bool {
    let mut counts = [0_u32; 256];
    value.bytes().for_each(|byte| counts[usize::from(byte)] += 1);
    let length = value.len() as f64;
    let shares = counts.iter().filter(|count| **count > 0).map(|count| f64::from(*count) / length);
    let entropy: f64 = shares.map(|share| -share * share.log2()).sum();
    entropy >= (length.log2() * 0.68).min(3.1) && !is_wordy(value) && !is_made_up(value)
}
