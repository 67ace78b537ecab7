//! Reads a query, from one symbol to a whole bug report, for its terms and for the code that it names.

use std::collections::BTreeMap;

use crate::role::Role;
use crate::terms::{Analyzer, identifiers, stem, words};

/// The rest of a longer query is most likely a pasted log.
const MAX_BYTES: usize = 20_000;
/// A report's first line sums it up.
const TITLE: f32 = 3.0;
/// How soon repeating a term stops adding to its weight.
const SATURATION: f32 = 4.0;
/// Two neighbouring words may be one identifier in the code.
const JOINED: f32 = 0.5;
/// A plain word may be a symbol's name by chance.
const PLAIN_NAME: f32 = 0.1;
const CAPITALISED_NAME: f32 = 0.5;
/// The share of its weight that a frame of a stack trace passes to its caller.
const CALLER: f32 = 0.7;
/// Lines of a stack trace are many, and mostly about callers.
const TRACE_LINE: f32 = 0.5;

/// An import shows how the reporter reached the code, not where it went wrong.
const IMPORT_LINE: f32 = 0.25;
/// An example is full of the reporter's own names.
const CODE_LINE: f32 = 0.5;
/// What the last line of a report loses: it ends with versions and asides.
const LATE: f32 = 0.5;

const STOP_WORDS: &str = "a about also am an and any are as at be because been but by can could did do does for from \
    had has have here how i if in into is it its just like me my no not of on or our should so some such than that \
    the their them then there these they this those to too us very was we were what when where which while who why \
    will with would you your";
/// Words by which a query asks for something other than source.
const WISHES: [(Role, &str); 4] = [
    (Role::Test, "test tests tested spec specs"),
    (Role::Example, "example examples sample demo benchmark"),
    (Role::Prose, "docs documentation documented readme guide changelog"),
    (Role::Data, "config configuration json yaml toml css stylesheet html template workflow"),
];
/// In a longer query, such a word is no wish.
const SHORT_QUERY: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct Query {
    /// Each with its weight.
    pub(crate) terms: BTreeMap<String, f32>,
    /// What may be the names of symbols, as spelled.
    pub(crate) names: BTreeMap<String, f32>,
    /// What may be paths or modules.
    pub(crate) mentions: BTreeMap<String, f32>,
    /// The stems of its words, in order.
    pub(crate) stems: String,
    pub(crate) wishes: Vec<Role>,
    /// From 0 for a phrase to 1 for a report.
    pub(crate) length: f32,
}

impl Query {
    pub(crate) fn parse(text: &str, analyzer: &mut Analyzer) -> Self {
        let text = text[..text.floor_char_boundary(MAX_BYTES)].trim();
        let count = identifiers(text).count();
        let length = ((count as f32 / 8.0).ln() / 8_f32.ln()).clamp(0.0, 1.0);
        let mut query = Self { stems: analyzer.stems(text), length, ..Self::default() };
        let lines: Vec<_> = text.lines().collect();
        let frames = frames(&lines);
        for (number, line) in lines.iter().enumerate() {
            let is_title = number == 0 && lines.len() > 1;
            let (weight, naming) = match frames.get(&number) {
                Some(nearness) => (TRACE_LINE, *nearness),
                None if is_title => (TITLE, TITLE.sqrt()),
                None if number == 0 => (1.0, 1.0),
                None if is_import(line) => (IMPORT_LINE, IMPORT_LINE),
                None if is_code(line) => (CODE_LINE, CODE_LINE),
                None => (1.0, 1.0),
            };
            let weight = weight * (1.0 - LATE * number as f32 / lines.len() as f32);
            query.read_terms(line, weight, analyzer);
            query.read_names(line, naming, count == 1);
        }
        if query.terms.is_empty() {
            query.terms.extend(query.stems.split_whitespace().map(|stem| (stem.to_owned(), 1.0)));
        }
        query.terms.values_mut().for_each(|weight| *weight *= (SATURATION + 1.0) / (SATURATION + *weight));
        let is_wished = |list: &str| count <= SHORT_QUERY && identifiers(text).any(|word| has(list, word));
        query.wishes = WISHES.iter().filter(|(_, list)| is_wished(list)).map(|(role, _)| *role).collect();
        query
    }

    fn read_terms(&mut self, line: &str, weight: f32, analyzer: &mut Analyzer) {
        let mut before = None;
        for identifier in identifiers(line) {
            if has(STOP_WORDS, identifier) {
                before = None;
                continue;
            }
            for term in analyzer.terms(identifier).split_whitespace() {
                *self.terms.entry(term.into()).or_default() += weight;
            }
            let own = words(identifier).concat();
            if let Some(before) = before.replace(own.clone()) {
                *self.terms.entry(stem(&(before + &own))).or_default() += weight * JOINED;
            }
        }
    }

    fn read_names(&mut self, line: &str, weight: f32, is_alone: bool) {
        let raise = |map: &mut BTreeMap<String, f32>, key: &str, weight: f32| {
            let known = map.entry(key.into()).or_default();
            *known = known.max(weight);
        };
        let is_joined = |c: char| c.is_alphanumeric() || "_./\\:-".contains(c);
        let mut before = None;
        for piece in line.split_inclusive(|c| !is_joined(c)) {
            let after = piece.chars().last().filter(|c| !is_joined(*c));
            let is_marked = std::mem::replace(&mut before, after) == Some('`') || after == Some('(');
            // Drops the end of a sentence, and the line and column after a path.
            let mut token = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '_');
            while let Some((start, _)) = token.rsplit_once(':').filter(|(_, end)| end.parse::<u32>().is_ok())
            {
                token = start;
            }
            if token.contains(['.', '/', '\\', ':']) {
                raise(&mut self.mentions, token, weight);
            }
            if token.contains(['/', '\\']) {
                continue;
            }
            let parts: Vec<_> = identifiers(token).collect();
            let is_member = parts.len() > 1 && !token.contains('-');
            for part in &parts {
                let certainty = match () {
                    () if is_alone
                        || is_marked
                        || is_member
                        || part.contains('_')
                        || words(part).len() > 1 =>
                    {
                        1.0
                    }
                    () if has(STOP_WORDS, part) => continue,
                    () if part.starts_with(char::is_uppercase) => CAPITALISED_NAME,
                    () => PLAIN_NAME,
                };
                raise(&mut self.names, part, weight * certainty);
            }
            parts.windows(2).for_each(|pair| raise(&mut self.names, &pair.join("."), weight));
        }
    }
}

fn is_import(line: &str) -> bool {
    let line = line.trim_start_matches(['>', ' ', '\t']);
    line.starts_with("import ")
        || line.starts_with("from ") && line.contains(" import ")
        || line.starts_with("use ") && line.ends_with(';')
}

fn is_code(line: &str) -> bool {
    line.starts_with(['\t', '>'])
        || line.starts_with("  ")
        || line.contains(" = ")
        || line.trim_end().ends_with(['{', ';'])
}

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

/// The lines that are frames of a stack trace, each with a weight that falls from 1 at the point of failure.
fn frames(lines: &[&str]) -> BTreeMap<usize, f32> {
    /// Frames are at most this many lines apart, with source between them.
    const GAP: usize = 4;
    let numbered = |is_frame: fn(&str) -> bool| {
        (0..lines.len()).filter(|number| is_frame(lines[*number].trim_start())).collect::<Vec<_>>()
    };
    // Python puts the failure last, and the others put it first.
    let mut python = numbered(|line| line.starts_with("File \"") && line.contains(", line "));
    python.reverse();
    let others = numbered(|line| line.starts_with("at ") && line.contains(':'));
    let traces = [&python, &others].map(|frames| frames.chunk_by(|a, b| a.abs_diff(*b) <= GAP));
    traces
        .into_iter()
        .flatten()
        .flat_map(|trace| (0..).zip(trace).map(|(depth, line)| (*line, CALLER.powi(depth))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Query {
        Query::parse(text, &mut Analyzer::default())
    }

    #[test]
    fn what_looks_like_code_is_more_surely_a_name() {
        let names = parse("the cache calls `evict` and Pool.drain() in src/pool.rs:12:3.").names;
        assert!(names["evict"] > names["cache"] && names["Pool.drain"] > names["cache"]);
        assert!(!names.contains_key("the") && !names.contains_key("src"));
    }

    #[test]
    fn the_frame_that_failed_weighs_most() {
        for trace in [
            "Crash\n  File \"a/outer.py\", line 1, in f\n    g()\n  File \"a/inner.py\", line 2, in g",
            "Crash\n  at g (a/inner.py:2:1)\n  at f (a/outer.py:1:1)",
        ] {
            let mentions = parse(trace).mentions;
            assert!(mentions["a/inner.py"] > mentions["a/outer.py"], "{trace}");
        }
    }

    #[test]
    fn stop_words_count_only_when_there_is_nothing_else() {
        assert_eq!(
            parse("how is the read buffer").terms.keys().collect::<Vec<_>>(),
            ["buffer", "read", "readbuff"]
        );
        assert_eq!(parse("where").terms.keys().collect::<Vec<_>>(), ["where"]);
    }
}
