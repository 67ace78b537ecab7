//! Finds the token formats of `rules.txt`. A pattern is compiled only once one of its keywords has been seen.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Regex, RegexBuilder};

use crate::checks::Check;
use crate::lines::line_around;
use crate::randomness::{is_labelled_fake, is_made_up, is_wordy};
use crate::scan::{Certainty, Hit};

const CLASSES: [(&str, &str); 8] = [
    ("<uuid>", "<hex>{8}-<hex>{4}-<hex>{4}-<hex>{4}-<hex>{12}"),
    ("<hex>", "[0-9a-f]"),
    ("<alnum>", "[A-Za-z0-9]"),
    ("<upper>", "[A-Z0-9]"),
    ("<lower>", "[a-z0-9]"),
    ("<url>", "[A-Za-z0-9_-]"),
    ("<b64>", "[A-Za-z0-9+/]"),
    ("<b58>", "[1-9A-HJ-NP-Za-km-z]"),
];

struct Rule {
    name: &'static str,
    keywords: &'static str,
    pattern: &'static str,
    check: Option<Check>,
    regex: OnceLock<Regex>,
}

struct Table {
    rules: Vec<Rule>,
    keywords: AhoCorasick,
    /// The rule of each keyword.
    owners: Vec<usize>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let (mut rules, mut keywords, mut owners) = (Vec::new(), Vec::new(), Vec::new());
    for row in include_str!("rules.txt").lines().filter(|row| !row.is_empty() && !row.starts_with('#')) {
        let mut cells = row.split_ascii_whitespace();
        let mut cell = || cells.next().expect("a rule has three columns");
        let (name, words, pattern) = (cell(), cell(), cell());
        keywords.extend(words.split(','));
        owners.resize(keywords.len(), rules.len());
        rules.push(Rule {
            name,
            keywords: words,
            pattern,
            check: cells.next().map(Check::named),
            regex: OnceLock::new(),
        });
    }
    // A DFA would take longer to build than a commit takes to scan.
    let keywords = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(keywords);
    Table { rules, keywords: keywords.expect("the keywords are few"), owners }
});

/// The hits come in the order of the rules.
pub(crate) fn find(text: &str) -> Vec<Hit> {
    let Table { rules, keywords, owners } = &*TABLE;
    let (mut hits, mut tried_to, mut line) = (Vec::new(), vec![0; rules.len()], 0..0);
    for keyword in keywords.find_overlapping_iter(text) {
        let number = owners[keyword.pattern()];
        if keyword.start() < tried_to[number] {
            continue;
        }
        if !line.contains(&keyword.start()) {
            line = line_around(text, keyword.start());
        }
        tried_to[number] = line.end;
        hits.extend(rules[number].find(text, line.clone()).map(|hit| (number, hit)));
    }
    hits.sort_by_key(|(number, _)| *number);
    hits.into_iter().map(|(_, hit)| hit).collect()
}

impl Rule {
    fn expanded(&self) -> String {
        CLASSES.iter().fold(self.pattern.to_owned(), |pattern, (name, class)| pattern.replace(name, class))
    }

    fn find(&self, text: &str, line: Range<usize>) -> impl Iterator<Item = Hit> {
        let compile = || RegexBuilder::new(&self.expanded()).unicode(false).build().expect("a valid pattern");
        self.regex.get_or_init(compile).captures_iter(&text.as_bytes()[line.clone()]).filter_map(
            move |groups| {
                let found = groups.get(1).or(groups.get(0))?;
                let span = line.start + found.start()..line.start + found.end();
                let value = &text[span.clone()];
                let own_part = self.keywords.split(',').find_map(|keyword| value.strip_prefix(keyword));
                let is_fake = if self.check == Some(Check::Padded) { is_labelled_fake } else { is_made_up };
                if is_fake(value) || is_wordy(own_part.unwrap_or(value)) || !stands_alone(text, &span) {
                    return None;
                }
                let certainty = match self.check {
                    Some(check) if !check.passes(value) => check.when_failed()?,
                    _ => Certainty::Finding,
                };
                Some(Hit { span, rule: self.name, certainty })
            },
        )
    }
}

/// Whether the span is a token of its own, and not a stretch of a longer one or of encoded data.
fn stands_alone(text: &str, span: &Range<usize>) -> bool {
    let (before, after) = (&text.as_bytes()[..span.start], &text.as_bytes()[span.end..]);
    let starts = match before {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', b'0'..=b'3', _] => true,
        _ => !before.last().is_some_and(u8::is_ascii_alphanumeric),
    };
    let is_data = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let around = before.iter().rev().take(64).take_while(is_data).count()
        + after.iter().take(64).take_while(is_data).count();
    starts && !after.first().is_some_and(u8::is_ascii_alphanumeric) && around < 64
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::strategy::{Strategy, ValueTree};
    use proptest::test_runner::TestRunner;

    use super::*;

    /// A sample can happen to look made up, so each rule may miss one in twenty.
    #[test]
    fn every_rule_finds_samples_of_its_own_pattern() {
        let (mut runner, mut missed) = (TestRunner::deterministic(), Vec::new());
        for rule in &TABLE.rules {
            let samples = proptest::string::string_regex(&rule.expanded()).unwrap();
            let mut is_found = || {
                let text = format!("call(\"{}\")", samples.new_tree(&mut runner).unwrap().current());
                find(&text).iter().any(|hit| hit.rule == rule.name)
            };
            let needs_structure = matches!(rule.check, Some(Check::Jwt | Check::WrappedKey));
            if !needs_structure && (0..20).filter(|_| is_found()).count() < 19 {
                missed.push(rule.name);
            }
        }
        assert_eq!(missed, [""; 0]);
        assert!(TABLE.rules.iter().map(|rule| rule.name).collect::<BTreeSet<_>>().len() >= 150);
    }
}
