//! Reads a prompt's words for how hard its task is. The weights are estimates, fitted to no data.

use std::fmt;

/// Only this much is read, so a pasted log costs no time.
const READ_BYTES: usize = 8_000;
/// A task that shows no sign either way.
const USUAL: f64 = 0.45;
/// Past this, a word such as "rename" is likelier to be incidental than to be the task.
const SHORT_BYTES: usize = 400;

/// What a sign is called, its weight, and how its phrases start.
type Sign = (&'static str, f64, &'static [&'static str]);

const EASY: [Sign; 2] = [
    (
        "a small edit",
        -0.3,
        &[
            "typo",
            "spelling",
            "rename",
            "reformat",
            "indentation",
            "whitespace",
            "docstring",
            "a comment",
            "readme",
            "changelog",
            "bump",
            "unused import",
            "commit message",
            "gitignore",
        ],
    ),
    (
        "a lookup",
        -0.25,
        &["what is ", "what does ", "where is ", "which file", "list the ", "show me ", "summari"],
    ),
];
const HARD: [Sign; 4] = [
    (
        "design work",
        0.25,
        &["architect", "redesign", "design a", "refactor", "migrat", "rewrite", "from scratch"],
    ),
    (
        "a subtle fault",
        0.25,
        &[
            "race ",
            "deadlock",
            "concurren",
            "flaky",
            "intermittent",
            "memory leak",
            "corrupt",
            "root cause",
            "segfault",
            "vulnerab",
            "security",
            "optimi",
            "performance",
        ],
    ),
    (
        "a wide change",
        0.15,
        &["across ", "codebase", "every module", "all callers", "end to end", "backward"],
    ),
    ("a stack trace", 0.05, &["traceback", "stack trace", "panicked at"]),
];
const ASSENT: [&str; 22] = [
    "yes", "y", "yep", "ok", "okay", "sure", "go", "on", "ahead", "do", "it", "that", "please", "continue",
    "carry", "proceed", "keep", "going", "next", "good", "sounds", "thanks",
];
const OBJECTIONS: [&str; 13] = [
    "that s wrong",
    "that is wrong",
    "this is wrong",
    "that s not ",
    "not what i ",
    "still fail",
    "still broken",
    "still doesn t",
    "still does not",
    "still not ",
    "didn t work",
    "did not work",
    "you broke",
];

/// How hard a task looks.
#[derive(Debug, Clone, PartialEq)]
pub struct Difficulty {
    /// From 0 to 1.
    pub score: f64,
    signs: Vec<&'static str>,
}

pub fn difficulty(task: &str) -> Difficulty {
    let words = words(task, READ_BYTES);
    let shows = |(.., phrases): &&Sign| phrases.iter().any(|phrase| has(&words, phrase));
    let mut signs: Vec<_> = HARD.iter().filter(shows).map(|(name, weight, _)| (*name, *weight)).collect();
    if task.len() > SHORT_BYTES {
        let doublings = (task.len() as f64 / SHORT_BYTES as f64).log2();
        signs.push(("its length", (0.06 * doublings).min(0.25)));
    } else if signs.is_empty() {
        signs.extend(EASY.iter().find(shows).map(|(name, weight, _)| (*name, *weight)));
    }
    let score = (USUAL + signs.iter().map(|(_, weight)| weight).sum::<f64>()).clamp(0.0, 0.99);
    Difficulty { score, signs: signs.into_iter().map(|(name, _)| name).collect() }
}

/// Whether the prompt only says to go on.
pub(super) fn is_assent(prompt: &str) -> bool {
    let words = words(prompt, SHORT_BYTES);
    !words.trim().is_empty() && words.split_whitespace().all(|word| ASSENT.contains(&word))
}

/// An objection begins within this many words. Later, it is more likely part of a new task.
const OPENING_WORDS: usize = 5;

/// Whether the prompt opens by saying that the last work was wrong.
pub fn is_correction(prompt: &str) -> bool {
    let words = words(prompt, 120);
    let mut openings = words.match_indices(' ').take(OPENING_WORDS).map(|(at, _)| &words[at + 1..]);
    words.starts_with(" wrong ")
        || openings.any(|rest| OBJECTIONS.iter().any(|phrase| rest.starts_with(phrase)))
}

/// The start of `text` in lower case, with one space around each word.
pub(super) fn words(text: &str, bytes: usize) -> String {
    let start = text[..text.floor_char_boundary(bytes)].to_ascii_lowercase();
    let words = start.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.fold(String::from(" "), |all, word| all + word + " ")
}

pub(super) fn has(words: &str, phrase: &str) -> bool {
    words.contains(&format!(" {phrase}"))
}

impl fmt::Display for Difficulty {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let looks = ["easy", "ordinary", "hard"][(self.score * 3.0) as usize];
        write!(out, "the task looks {looks}")?;
        if self.signs.is_empty() { Ok(()) } else { write!(out, " ({})", self.signs.join(", ")) }
    }
}
