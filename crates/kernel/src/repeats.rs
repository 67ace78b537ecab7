//! Notices when the same calls keep giving the same results.

use std::collections::VecDeque;

use drover_protocol::{Call, CallInput, ToolResult};

pub(crate) const HINT_AT: usize = 3;
pub(crate) const STOP_AT: usize = 6;
/// The longest cycle that is looked for, in replies.
const LONGEST_CYCLE: usize = 5;

/// The fingerprints of the latest steps. A step is one reply's calls with their results, so a poll
/// whose result changes is never a repeat.
#[derive(Debug, Default)]
pub(crate) struct Repeats {
    steps: VecDeque<blake3::Hash>,
}

impl Repeats {
    pub(crate) fn record(&mut self, calls: &[Call], results: &[ToolResult]) {
        let mut pairs: Vec<_> = calls.iter().zip(results).map(fingerprint).collect();
        pairs.sort_unstable();
        if self.steps.len() == STOP_AT * LONGEST_CYCLE {
            self.steps.pop_front();
        }
        self.steps.push_back(blake3::hash(pairs.as_flattened()));
    }

    /// Whether the latest step completes exactly the round at which a hint is due.
    pub(crate) fn wants_hint(&self) -> bool {
        let (cycle, length) = self.longest_run();
        length == HINT_AT * cycle
    }

    pub(crate) fn is_stuck(&self) -> bool {
        let (cycle, length) = self.longest_run();
        length >= STOP_AT * cycle
    }

    /// The cycle length that has gone round most often, and how many of the latest steps follow it.
    fn longest_run(&self) -> (usize, usize) {
        let run = |cycle: usize| {
            let newest_first = || self.steps.iter().rev();
            let echoes = newest_first().zip(newest_first().skip(cycle)).take_while(|(a, b)| a == b).count();
            (cycle, cycle + echoes)
        };
        (1..=LONGEST_CYCLE).rev().map(run).max_by_key(|(cycle, length)| length / cycle).unwrap_or((1, 0))
    }
}

fn fingerprint((call, result): (&Call, &ToolResult)) -> [u8; 32] {
    let input = match &call.input {
        CallInput::Json(value) => {
            let mut value = value.clone();
            value.sort_all_objects();
            value.to_string()
        }
        CallInput::Text(text) => text.clone(),
        // A call that keeps arriving broken is a repeat, wherever it breaks.
        CallInput::Broken(_) => String::new(),
    };
    let images = result.images.iter().map(|image| &image.blob);
    let mut hasher = blake3::Hasher::new();
    for field in [&call.name, &input, &result.text].into_iter().chain(images) {
        hasher.update(&field.len().to_le_bytes()).update(field.as_bytes());
    }
    hasher.finalize().into()
}
