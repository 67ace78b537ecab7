//! Turns text into terms: each identifier gives the stems of its words, and itself as a whole.

use foldhash::HashMap;
use rust_stemmers::{Algorithm, Stemmer};

/// Longer runs of letters are hashes and encoded data.
const MAX_IDENTIFIER: usize = 80;
const REMEMBERED: usize = 100_000;

/// The runs of letters, digits and underscores in `text`.
pub(crate) fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|run| !run.is_empty())
}

/// Splits at underscores, changes of case and digits: `parseHTTP2_header` has four words.
pub(crate) fn words(identifier: &str) -> Vec<String> {
    let mut words = Vec::new();
    for piece in identifier.split('_').filter(|piece| !piece.is_empty()) {
        let letters: Vec<char> = piece.chars().collect();
        // Scripts without spaces are indexed by overlapping pairs.
        if letters.len() > 2 && letters.iter().all(|c| ('\u{3040}'..='\u{9fff}').contains(c)) {
            words.extend(letters.windows(2).map(String::from_iter));
            continue;
        }
        let mut word = String::new();
        for (at, &letter) in letters.iter().enumerate() {
            let starts_word = at > 0 && {
                let (before, rest) = (letters[at - 1], &letters[at + 1..]);
                // The `s` of `URLs` starts nothing.
                let lower_follows = rest.first().is_some_and(|c| c.is_lowercase()) && rest != ['s'];
                before.is_numeric() != letter.is_numeric()
                    || letter.is_uppercase() && (!before.is_uppercase() || lower_follows)
            };
            if starts_word {
                words.push(std::mem::take(&mut word));
            }
            word.extend(letter.to_lowercase());
        }
        words.push(word);
    }
    words
}

pub(crate) fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

/// Remembers the identifiers that it has split, since code repeats them.
#[derive(Default)]
pub(crate) struct Analyzer {
    /// The terms, each followed by a space, and where those of the single words end.
    known: HashMap<Box<str>, (Box<str>, usize)>,
}

impl Analyzer {
    /// Every term of `text`, with spaces between.
    pub(crate) fn terms(&mut self, text: &str) -> String {
        self.analyze(text, true)
    }

    /// As [`Analyzer::terms`], without the whole identifiers, so that neighbours in the text stay neighbours.
    pub(crate) fn stems(&mut self, text: &str) -> String {
        self.analyze(text, false)
    }

    fn analyze(&mut self, text: &str, wholes: bool) -> String {
        if self.known.len() > REMEMBERED {
            self.known.clear();
        }
        let mut all = String::with_capacity(text.len());
        for identifier in identifiers(text).filter(|run| (2..=MAX_IDENTIFIER).contains(&run.len())) {
            let mut add = |(terms, words_end): &(Box<str>, usize)| {
                all.push_str(if wholes { terms } else { &terms[..*words_end] });
            };
            match self.known.get(identifier) {
                Some(known) => add(known),
                None => add(self.known.entry(identifier.into()).or_insert_with(|| split(identifier))),
            }
        }
        all
    }
}

fn split(identifier: &str) -> (Box<str>, usize) {
    let words = words(identifier);
    let mut terms: String = words.iter().filter(|word| word.len() > 1).map(|word| stem(word) + " ").collect();
    let words_end = terms.len();
    if words.len() > 1 {
        terms += &(stem(&words.concat()) + " ");
    }
    (terms.into(), words_end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_name_gives_the_same_terms() {
        for (text, terms) in [
            ("QuerySet", "queri set queryset "),
            ("query_sets", "queri set queryset "),
            ("QUERY_SET", "queri set queryset "),
            ("parseHTTPHeaders", "pars http header parsehttphead "),
            ("a.größe(x)", "größe "),
            ("搜索引擎", "搜索 索引 引擎 搜索索引引擎 "),
        ] {
            assert_eq!(Analyzer::default().terms(text), terms);
        }
        assert_eq!(words("baseURLs"), ["base", "urls"]);
    }
}
