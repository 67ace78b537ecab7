//! Reads the criteria, which are rows of data in `criteria/`, a file for each pillar.
//!
//! A criterion is `ID LEVEL repo|app: what it wants`, and then its lines. The first line that holds passes it.
//!
//! | Line | Holds when |
//! |---|---|
//! | `file GLOBS` | such a file exists |
//! | `text GLOBS = REGEX` | such a file matches outside a comment, in any letter case |
//! | `has @FACT`, `lacks @FACT` | a fact of `facts.txt` does, or does not |
//! | `code NAME` | that function of `checks.rs` says so |
//! | `given REASON` | always |
//!
//! A line may start with the languages that it is for, or with `and`, which joins it to the one before.
//! `needs @FACT` skips the criterion where the fact does not hold. `judge` and `forge` say who decides if no line holds.

use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexBuilder};
use serde::Serialize;

use crate::apps::Language;
use crate::checks::{self, Check};

const PILLARS: [(&str, &str); 9] = [
    ("Style & Validation", include_str!("criteria/style.txt")),
    ("Build System", include_str!("criteria/build.txt")),
    ("Testing", include_str!("criteria/testing.txt")),
    ("Documentation", include_str!("criteria/documentation.txt")),
    ("Development Environment", include_str!("criteria/environment.txt")),
    ("Debugging & Observability", include_str!("criteria/observability.txt")),
    ("Security", include_str!("criteria/security.txt")),
    ("Task Discovery", include_str!("criteria/discovery.txt")),
    ("Product & Experimentation", include_str!("criteria/product.txt")),
];

pub static CRITERIA: LazyLock<Vec<Criterion>> =
    LazyLock::new(|| PILLARS.iter().flat_map(|(pillar, rows)| parse(pillar, rows)).collect());
static FACTS: LazyLock<Vec<Criterion>> = LazyLock::new(|| parse("", include_str!("criteria/facts.txt")));

#[derive(Default, Serialize)]
pub struct Criterion {
    pub id: &'static str,
    pub pillar: &'static str,
    pub level: u8,
    /// A noun phrase.
    pub wants: &'static str,
    /// Its lines, as they are written.
    #[serde(skip)]
    pub(crate) rows: &'static str,
    #[serde(skip)]
    pub(crate) is_per_app: bool,
    #[serde(skip)]
    pub(crate) needs: Option<&'static str>,
    #[serde(skip)]
    pub(crate) ways: Vec<Way>,
    #[serde(skip)]
    pub(crate) referee: Option<Referee>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Referee {
    Model,
    Forge,
}

/// One way to pass: all of its probes hold.
pub(crate) struct Way {
    /// Empty for all.
    pub(crate) languages: Vec<Language>,
    pub(crate) probes: Vec<Probe>,
}

pub(crate) enum Probe {
    File(&'static str),
    Text(&'static str, Pattern),
    Has(&'static str),
    Lacks(&'static str),
    Code(Check),
    Given(&'static str),
}

/// Compiled when a file is first there to match, which for most is never.
pub(crate) struct Pattern(&'static str, OnceLock<Regex>);

impl Pattern {
    pub(crate) const fn new(source: &'static str) -> Self {
        Self(source, OnceLock::new())
    }

    pub(crate) fn regex(&self) -> &Regex {
        self.1.get_or_init(|| {
            let mut builder = RegexBuilder::new(self.0);
            builder.unicode(false).case_insensitive(true).multi_line(true).crlf(true);
            builder.build().expect("a test compiles each pattern")
        })
    }
}

pub(crate) fn fact(id: &str) -> &'static Criterion {
    FACTS.iter().find(|fact| fact.id == id).expect("a test looks each fact up")
}

/// The globs of a list, with its sets spelled out.
pub(crate) fn globs(list: &'static str) -> Vec<&'static str> {
    let sets = include_str!("criteria/sets.txt").lines().filter_map(|line| line.split_once(' '));
    let spelled = |word| match sets.clone().find(|(name, _)| *name == word) {
        Some((_, members)) => globs(members),
        None => vec![word],
    };
    list.split(' ').flat_map(spelled).collect()
}

fn parse(pillar: &'static str, rows: &'static str) -> Vec<Criterion> {
    let read = |block| criterion(pillar, block).unwrap_or_else(|| panic!("a malformed criterion: {block}"));
    rows.split("\n\n").map(read).collect()
}

fn criterion(pillar: &'static str, block: &'static str) -> Option<Criterion> {
    let word = |line: &'static str| line.split_once(' ').unwrap_or((line, ""));
    let mut lines = block.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let (head, wants) = lines.next()?.split_once(": ")?;
    let (id, (level, scope)) = (word(head).0, word(word(head).1));
    let level = if id.starts_with('@') { 0 } else { level.parse().ok()? };
    let mut own = Criterion {
        id,
        pillar,
        level,
        wants,
        rows: block.split_once('\n')?.1,
        is_per_app: scope == "app",
        ..Criterion::default()
    };
    for line in lines {
        let (first, rest) = word(line);
        match (first, first.split(',').map(Language::named).collect::<Option<Vec<_>>>()) {
            ("needs", _) => own.needs = Some(rest),
            ("judge", _) => own.referee = Some(Referee::Model),
            ("forge", _) => own.referee = Some(Referee::Forge),
            ("and", _) => own.ways.last_mut()?.probes.push(probe(rest)?),
            (_, Some(languages)) => own.ways.push(Way { languages, probes: vec![probe(rest)?] }),
            (_, None) => own.ways.push(Way { languages: Vec::new(), probes: vec![probe(line)?] }),
        }
    }
    Some(own)
}

fn probe(line: &'static str) -> Option<Probe> {
    Some(match line.split_once(' ')? {
        ("file", globs) => Probe::File(globs),
        ("text", rest) => {
            rest.split_once(" = ").map(|(globs, text)| Probe::Text(globs, Pattern::new(text)))?
        }
        ("has", fact) => Probe::Has(fact),
        ("lacks", fact) => Probe::Lacks(fact),
        ("code", name) => Probe::Code(checks::named(name)?),
        ("given", reason) => Probe::Given(reason),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::files::{SOURCE, TESTS, matcher};

    #[test]
    fn every_row_is_sound() {
        assert_eq!((CRITERIA.len(), BTreeSet::from_iter(CRITERIA.iter().map(|it| it.id)).len()), (82, 82));
        let check = |list| {
            let mut globs = globs(list).into_iter().filter(|glob| ![SOURCE, TESTS].contains(glob));
            assert!(globs.all(|glob| !glob.starts_with('@') && matcher(&[glob]).len() == 1), "{list}");
        };
        for criterion in CRITERIA.iter().chain(FACTS.iter()) {
            assert!(criterion.level <= 5 && (criterion.referee.is_some() || !criterion.ways.is_empty()));
            criterion.needs.map(fact);
            for probe in criterion.ways.iter().flat_map(|way| &way.probes) {
                match probe {
                    Probe::File(list) => check(list),
                    Probe::Text(list, pattern) => {
                        check(list);
                        assert!(!pattern.regex().is_match(b""), "{}", criterion.id);
                    }
                    Probe::Has(id) | Probe::Lacks(id) => _ = fact(id),
                    Probe::Code(_) | Probe::Given(_) => {}
                }
            }
        }
    }
}
