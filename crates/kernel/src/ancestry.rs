//! Which entries of a log lead to its end, once rewinds have cut others out.

use std::ops::RangeInclusive;

use drover_protocol::{Entry, Event};

/// The stretches of a log that the conversation still rests on.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ancestry {
    stretches: Vec<RangeInclusive<u64>>,
    gaps: Vec<u64>,
}

impl Ancestry {
    /// `rewinds` holds the log's `rewound` entries, oldest first.
    pub fn of(rewinds: &[Entry]) -> Self {
        let (mut found, mut end) = (Self::default(), u64::MAX);
        for Entry { seq, event, .. } in rewinds.iter().rev() {
            if let Event::Rewound { parent: Some(parent), without, .. } = event
                && (parent.saturating_add(1)..=end).contains(seq)
            {
                found.stretches.push(*seq..=end);
                found.gaps.extend(without);
                end = *parent;
            }
        }
        found.stretches.push(0..=end);
        found
    }

    pub fn holds(&self, seq: u64) -> bool {
        self.stretches.iter().any(|stretch| stretch.contains(&seq)) && !self.gaps.contains(&seq)
    }
}
