//! Runs every detector over a piece of text, and reports what they find without the values.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::lines::line_around;
use crate::randomness::is_random;
use crate::{Baseline, Mask, context, keys, rules};

/// On a line, it says that what looks like a secret there may be committed.
pub const ALLOW_MARK: &str = "drover:allow";
/// The rule that finds the user's own stored values. Nothing waives it.
const STORED: &str = "stored-secret";
/// How much of a line a model gate sees on each side of the value.
const EXCERPT_REACH: usize = 160;
/// The languages in which a string has quotes.
const CODE: [&str; 31] = [
    "c", "cc", "cjs", "cpp", "cs", "cts", "dart", "ex", "exs", "go", "h", "hpp", "java", "js", "jsx", "kt",
    "lua", "m", "mjs", "mts", "php", "pl", "py", "pyi", "rb", "rs", "scala", "swift", "ts", "tsx", "zig",
];

/// What [`Scanner::redact`] puts in place of a secret.
pub const REDACTED: &str = "[masked]";

/// Neighbouring lines of one file: all of it, or a run that a change adds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passage {
    /// From the repository's root.
    pub path: String,
    /// The commit that added it, when a push is scanned.
    pub commit: Option<String>,
    pub first_line: usize,
    pub text: String,
}

/// A secret, told in a way that is safe to print.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub path: String,
    pub line: usize,
    pub rule: String,
    pub masked: String,
    /// Stands for this value in this file, on whatever line.
    pub fingerprint: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

/// How sure the rules are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// It is one of the user's stored values.
    Known,
    Finding,
    /// The rules pass it, but the Risk gate may not.
    Suspect,
}

/// A finding or a suspect, with what a model gate may see of it.
#[derive(Debug, Clone)]
pub struct Candidate {
    pub finding: Finding,
    pub certainty: Certainty,
    /// Its line. A suspect's own value shows; a finding's is only described, and so is any other on the line.
    pub excerpt: String,
}

pub(crate) struct Hit {
    pub(crate) span: Range<usize>,
    pub(crate) rule: &'static str,
    pub(crate) certainty: Certainty,
}

/// What a scan knows beside the rules.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    pub stored: &'a Mask,
    pub baseline: &'a Baseline,
    /// Whether suspects are wanted too.
    pub suspects: bool,
}

impl Scanner<'_> {
    /// In the order of the text, less what the allow mark or the baseline waives.
    pub fn scan(&self, passage: &Passage) -> Vec<Candidate> {
        let Passage { path, commit, text, .. } = passage;
        let hits = self.hits(passage);
        let (mut line, mut number, mut is_marked) = (0..0, passage.first_line, false);
        let mut candidates = Vec::new();
        for (index, hit) in hits.iter().enumerate() {
            if !line.contains(&hit.span.start) {
                number += text[line.start..hit.span.start].matches('\n').count();
                line = line_around(text, hit.span.start);
                is_marked = text[line.clone()].contains(ALLOW_MARK);
            }
            let value = &text[hit.span.clone()];
            let fingerprint = fingerprint(path, value);
            let is_wanted = match hit.certainty {
                Certainty::Known => true,
                Certainty::Suspect if !self.suspects => false,
                _ => !is_marked && !self.baseline.has(&fingerprint),
            };
            if is_wanted {
                let masked = match hit.certainty {
                    Certainty::Known => self.stored.text(value).into_owned(),
                    _ => format!("{}********", shown_start(hit, value)),
                };
                let (path, commit) = (path.clone(), commit.clone());
                let finding =
                    Finding { path, line: number, rule: hit.rule.into(), masked, fingerprint, commit };
                candidates.push(Candidate {
                    finding,
                    certainty: hit.certainty,
                    excerpt: excerpt(text, &line, &hits, index),
                });
            }
        }
        candidates
    }

    /// The text with each secret replaced, whatever waives it.
    pub fn redact(&self, text: &str) -> String {
        let passage = Passage { path: String::new(), commit: None, first_line: 1, text: text.into() };
        let (mut shown, mut done) = (String::new(), 0);
        for hit in self.hits(&passage) {
            shown.extend([&text[done..hit.span.start], REDACTED]);
            done = hit.span.end;
        }
        shown + &text[done..]
    }

    /// In order, and apart. Hits that overlap become one, under the surest rule.
    fn hits(&self, Passage { path, text, .. }: &Passage) -> Vec<Hit> {
        let in_code = path.rsplit_once('.').is_some_and(|(_, extension)| CODE.contains(&extension));
        let stored = self.stored.spans(text.as_bytes()).into_iter();
        let all = stored.map(|(span, _)| Hit { span, rule: STORED, certainty: Certainty::Known });
        let all = all.chain(keys::find(text)).chain(rules::find(text)).chain(context::find(text, in_code));
        let all = all.chain(self.suspects.then(|| context::unexplained(text)).into_iter().flatten());
        let mut ranked: Vec<_> = all.enumerate().collect();
        ranked.sort_by_key(|(_, hit)| hit.span.start);
        let mut kept: Vec<(usize, Hit)> = Vec::new();
        for (rank, hit) in ranked {
            match kept.last_mut() {
                Some((last_rank, last)) if hit.span.start < last.span.end => {
                    // The surer hit keeps its span, so that its fingerprint does not depend on the others.
                    if (hit.certainty, rank) < (last.certainty, *last_rank) {
                        (*last_rank, *last) = (rank, hit);
                    }
                }
                _ => kept.push((rank, hit)),
            }
        }
        kept.into_iter().map(|(_, hit)| hit).collect()
    }
}

/// Line endings do not count, since git may convert them.
fn fingerprint(path: &str, value: &str) -> String {
    blake3::hash(format!("{path}\0{}", value.replace('\r', "")).as_bytes()).to_hex()[..16].to_owned()
}

/// The start of a long token helps to recognise it. No part of a password shows.
fn shown_start<'a>(hit: &Hit, value: &'a str) -> &'a str {
    let is_formatted = !["password", "url-password", "private-key"].contains(&hit.rule);
    &value[..value.floor_char_boundary(if is_formatted && value.len() >= 20 { 4 } else { 0 })]
}

fn excerpt(text: &str, line: &Range<usize>, hits: &[Hit], index: usize) -> String {
    let own = &hits[index];
    let start = text.ceil_char_boundary(own.span.start.saturating_sub(EXCERPT_REACH).max(line.start));
    let end = text.floor_char_boundary((own.span.end + EXCERPT_REACH).min(line.end));
    let value = &text[own.span.clone()];
    // The value may be on the line twice, and so may others that no rule knows.
    let plain = |span: Range<usize>| {
        let in_token = |c: char| c.is_ascii_alphanumeric() || "-_+/".contains(c);
        let text = text.get(span).unwrap_or_default().replace(value, "[hidden]");
        let hidden = text.split(|c| !in_token(c)).filter(|word| word.len() >= 12 && is_random(word));
        hidden.fold(text.clone(), |text, word| text.replace(word, "[hidden]"))
    };
    let (mut excerpt, mut done) = (String::new(), start);
    let first = hits.partition_point(|hit| hit.span.end <= start);
    for (number, hit) in hits.iter().enumerate().skip(first).take_while(|(_, hit)| hit.span.start < end) {
        excerpt += &plain(done..hit.span.start);
        excerpt += &match hit.certainty {
            _ if number != index => "[hidden]".into(),
            Certainty::Suspect => value.into(),
            _ => describe(value),
        };
        done = hit.span.end;
    }
    (excerpt + &plain(done..end)).trim().to_owned()
}

fn describe(value: &str) -> String {
    let look = if is_random(value) { "random" } else { "word-like" };
    format!("[MASKED: {} {look} characters]", value.chars().count())
}

impl Finding {
    pub fn is_stored_secret(&self) -> bool {
        self.rule == STORED
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}: {} {} ({}", self.path, self.line, self.rule, self.masked, self.fingerprint)?;
        self.commit.iter().try_for_each(|commit| write!(out, ", commit {commit:.12}"))?;
        write!(out, ")")
    }
}
