//! Shows what a step of a plan would do to a text file.

use std::time::Duration;

use drover_protocol::Version;
use similar::TextDiff;

use crate::checkpoints::Checkpoints;
use crate::observe::{self, digest_of};
use crate::plan::{Plan, PlannedStep};

const MAX_FILE_BYTES: usize = 2 << 20;
const MAX_LINES: usize = 80;
const MAX_LINE_CHARS: usize = 200;

impl Plan {
    /// The hunks of a unified diff from what is there to what the step puts back, cut to a screen or two and
    /// safe to print. It is `None` for folders, symlinks, binary or huge files, and content that is not saved.
    pub fn diff(&self, checkpoints: &Checkpoints, step: &PlannedStep) -> Option<String> {
        let (current, target) = texts(checkpoints, step)?;
        let hunks = hunks(&current, &target);

        let mut lines = hunks.lines();
        let mut shown = String::new();
        for line in lines.by_ref().take(MAX_LINES) {
            let mut chars = line.chars().map(|c| if c.is_control() && c != '\t' { '\u{fffd}' } else { c });
            shown.extend(chars.by_ref().take(MAX_LINE_CHARS));
            shown += if chars.next().is_some() { "…\n" } else { "\n" };
        }
        if let more @ 1.. = lines.count() {
            shown += &format!("… {more} more lines\n");
        }
        (!shown.is_empty()).then_some(shown)
    }

    /// The other way round, and whole: the change that the step would undo.
    pub fn change(&self, checkpoints: &Checkpoints, step: &PlannedStep) -> Option<String> {
        texts(checkpoints, step).map(|(current, target)| hunks(&target, &current))
    }
}

fn texts(checkpoints: &Checkpoints, step: &PlannedStep) -> Option<(String, String)> {
    let current = text(&step.current.version, || observe::read(&step.path).ok())?;
    Some((current, text(&step.target, || checkpoints.store.get(digest_of(&step.target)?).ok()?)?))
}

fn hunks(from: &str, to: &str) -> String {
    TextDiff::configure().timeout(Duration::from_millis(500)).diff_lines(from, to).unified_diff().to_string()
}

fn text(version: &Version, read: impl FnOnce() -> Option<Vec<u8>>) -> Option<String> {
    let content = match version {
        Version::Absent => Vec::new(),
        Version::File { .. } => {
            read().filter(|content| content.len() <= MAX_FILE_BYTES && !content.contains(&0))?
        }
        _ => return None,
    };
    Some(String::from_utf8_lossy(&content).into_owned())
}
