//! Which entries of a log lead to its end, once rewinds have cut others out.

use std::ops::RangeInclusive;

/// The stretches of a log that the conversation still rests on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ancestry(Vec<RangeInclusive<u64>>);

impl Ancestry {
    /// `rewinds` holds the sequence number and the parent of each rewind of the conversation, oldest first.
    pub fn of(rewinds: &[(u64, u64)]) -> Self {
        let (mut stretches, mut end) = (Vec::new(), u64::MAX);
        for &(seq, parent) in rewinds.iter().rev() {
            if seq <= end && parent < seq {
                stretches.push(seq..=end);
                end = parent;
            }
        }
        stretches.push(0..=end);
        Self(stretches)
    }

    pub fn holds(&self, seq: u64) -> bool {
        self.0.iter().any(|stretch| stretch.contains(&seq))
    }
}
