//! Asks Shield about a page, since a writer can read files that git ignores, and a wiki is published.

use std::path::Path;

use drover_flow::{Halt, Result};
use drover_shield::{Baseline, Mask, Passage, Scanner};

use crate::FOLDER;

pub(crate) struct Sentry {
    keys: Mask,
    baseline: Baseline,
}

impl Sentry {
    pub(crate) fn new(root: &Path, keys: Mask) -> Result<Self> {
        Ok(Self { keys, baseline: Baseline::load(root).map_err(Halt::Broken)? })
    }

    /// Each fault, and where in `text` its line starts.
    pub(crate) fn faults(&self, page: &str, text: &str) -> Vec<(usize, String)> {
        let passage =
            Passage { path: format!("{FOLDER}/{page}"), commit: None, first_line: 1, text: text.into() };
        let found = Scanner { stored: &self.keys, baseline: &self.baseline, suspects: false }.scan(&passage);
        let start = |line: usize| text.split_inclusive('\n').take(line - 1).map(str::len).sum();
        let fault = |line| (start(line), format!("line {line} holds a secret. Put a placeholder there"));
        found.iter().map(|it| fault(it.finding.line)).collect()
    }
}
