//! What a review finds: where code places it, and when two findings are one.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diff::{File, Side};
use crate::one_line;

const LONGEST_TITLE: usize = 80;
const LONGEST_TEXT: usize = 4_000;
/// A model that words a finding again may cite a line this far from the first.
const NEARBY: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Priority {
    P0,
    P1,
    P2,
    P3,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Correctness,
    Security,
    Concurrency,
    Performance,
    Compatibility,
    HouseRule,
}

/// What the first pass says.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct Candidate {
    pub(crate) path: String,
    /// `old` only for a line that the change removes.
    side: Side,
    /// The first line, by the number that you were shown.
    line: u32,
    /// The last line. Keep the range short.
    end_line: u32,
    /// The text of the first line, copied exactly.
    quote: String,
    priority: Priority,
    category: Category,
    /// The defect, in at most 80 characters.
    pub(crate) title: String,
    /// One paragraph: the input or state that brings it about, and what then goes wrong.
    body: String,
    /// How to mend it, in a sentence. May be empty.
    fix: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Stands for the first line's path and text.
    pub id: String,
    pub priority: Priority,
    pub category: Category,
    pub title: String,
    pub body: String,
    pub fix: String,
    pub path: String,
    pub side: Side,
    pub line: u32,
    pub end_line: u32,
}

/// What is remembered of a finding that was posted or dismissed.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Known {
    pub(crate) id: String,
    /// Empty stands for any.
    pub(crate) category: String,
    pub(crate) title: String,
}

impl Candidate {
    /// For one whose number is wrong, though its quote is one whole line that no other reads like.
    pub(crate) fn moved(&self, file: Option<&File>) -> Option<Finding> {
        let quote = one_line(self.quote.trim().lines().next()?);
        let alike = file?.lines.iter().filter(|line| one_line(&line.text) == quote);
        let [line] = Vec::from_iter(alike.filter_map(|line| line.number(self.side)))[..] else { return None };
        Self { line, end_line: line, ..self.clone() }.place(file).ok()
    }

    /// The finding, or for the model why it is none.
    pub(crate) fn place(&self, file: Option<&File>) -> Result<Finding, String> {
        let Self { path, side, line, end_line, .. } = self;
        let file = file.ok_or_else(|| format!("{path} is not among the files that you were shown"))?;
        let at = |number: u32| {
            file.index(*side, number)
                .ok_or_else(|| format!("line {number} of {path} is not in what you were shown"))
        };
        let (first, last) = (at(*line)?, at(*end_line)?);
        let (text, quote) = (
            one_line(&file.lines[first].text),
            one_line(self.quote.trim().lines().next().unwrap_or_default()),
        );
        if !text.contains(&quote) || quote.is_empty() != text.is_empty() {
            return Err(format!("line {line} of {path} does not read {quote:?}"));
        }
        if last < first || file.lines[first].hunk != file.lines[last].hunk {
            return Err(format!("lines {line} to {end_line} of {path} are not one run of lines"));
        }
        if !file.lines[first..=last].iter().any(|line| line.is_changed()) {
            return Err(format!(
                "the change leaves line {line} of {path} as it was. Cite the changed line that causes the defect"
            ));
        }
        if *side == Side::Old && [first, last].iter().any(|index| file.lines[*index].new.is_some()) {
            return Err(format!("a range on the old side of {path} must start and end at removed lines"));
        }
        if self.title.trim().is_empty() || self.body.trim().is_empty() {
            return Err(format!("the finding at line {line} of {path} needs a title and a body"));
        }
        Ok(Finding {
            id: file.id(first),
            priority: self.priority,
            category: self.category,
            title: clip(&self.title, LONGEST_TITLE),
            body: clip(&self.body, LONGEST_TEXT),
            fix: clip(&self.fix, LONGEST_TEXT),
            path: path.clone(),
            side: *side,
            line: *line,
            end_line: *end_line,
        })
    }
}

impl Finding {
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        (&self.path, self.side) == (&other.path, other.side)
            && self.line <= other.end_line
            && other.line <= self.end_line
    }

    pub(crate) fn repeats(&self, other: &Self) -> bool {
        self.overlaps(other) && are_alike(&self.title, &other.title)
    }

    /// `file` is its own. A model words a defect anew each time, so its line counts for more than its title.
    pub(crate) fn is_among(&self, known: &[Known], file: &File) -> bool {
        let Some(index) = file.index(self.side, self.line) else { return false };
        let around = index.saturating_sub(NEARBY)..file.lines.len().min(index + NEARBY + 1);
        let nearby: Vec<_> = around.map(|index| file.id(index)).collect();
        known.iter().any(|Known { id, category, title }| {
            *id == self.id && (category.is_empty() || category == self.category.name())
                || nearby.contains(id) && are_alike(title, &self.title)
        })
    }

    pub(crate) fn place(&self) -> String {
        let end = if self.end_line > self.line { format!("-{}", self.end_line) } else { String::new() };
        let side = if self.side == Side::Old { " (removed)" } else { "" };
        format!("{}:{}{end}{side}", self.path, self.line)
    }
}

impl Category {
    pub(crate) const ALL: [Self; 6] = [
        Self::Correctness,
        Self::Security,
        Self::Concurrency,
        Self::Performance,
        Self::Compatibility,
        Self::HouseRule,
    ];

    pub(crate) fn name(self) -> &'static str {
        ["correctness", "security", "concurrency", "performance", "compatibility", "house_rule"]
            [self as usize]
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "P{}", *self as u8)
    }
}

impl FromStr for Priority {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(text.to_ascii_uppercase().into()).map_err(|_| "it must be P0, P1, P2 or P3")
    }
}

/// They share more than half of their words.
fn are_alike(one: &str, other: &str) -> bool {
    let words = |title: &str| -> HashSet<String> {
        title
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .collect()
    };
    let (one, other) = (words(one), words(other));
    2 * one.intersection(&other).count() > one.union(&other).count()
}

fn clip(text: &str, most: usize) -> String {
    let text = one_line(text);
    if text.chars().count() <= most { text } else { text.chars().take(most - 1).chain(['…']).collect() }
}
