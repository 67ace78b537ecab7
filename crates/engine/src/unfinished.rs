//! Gives an ending to the calls and jobs that an interrupt or a crash left without one. None is ever run again.

use drover_kernel::State;
use drover_protocol::{Call, Event, Outcome};

use crate::gate::NOT_STARTED;
use crate::{JobEnding, Journal, LogError, Stored};

const OUTCOME_UNKNOWN: &str = "This call was interrupted when drover stopped, so its outcome is unknown. \
    It was not run again. Check what it did before you repeat it.";

pub(crate) fn close_jobs(journal: &Journal) -> Result<(), LogError> {
    for job in journal.read(|state| state.jobs().to_vec()) {
        let lost = format!("{OUTCOME_UNKNOWN}{}", resumable(journal, job.description.starts_with("Task ")));
        let text = JobEnding::new(&job, Outcome::Interrupted, &lost).report;
        journal.append(Event::JobEnded {
            id: job.id,
            outcome: Outcome::Interrupted,
            text,
            facts: Vec::new(),
        })?;
    }
    Ok(())
}

pub(crate) fn close_calls(journal: &Journal) -> Result<(), LogError> {
    for call in journal.read(State::unfinished) {
        // In a damaged log, the record of a start may be what was lost.
        let text = if call.started || journal.damaged_lines() > 0 { OUTCOME_UNKNOWN } else { NOT_STARTED };
        let made: String = journal.read(|state| state.calls_of(&call.id).map(mention).collect());
        let text = if made.is_empty() {
            text.into()
        } else {
            format!("{text}\nThe script had made these calls:{made}")
        };
        let text = text + &resumable(journal, call.started && call.tool.eq_ignore_ascii_case("Task"));
        let (outcome, images, facts) = (Outcome::Interrupted, Vec::new(), Vec::new());
        journal.append(Event::CallEnded { id: call.id, outcome, text, images, facts })?;
    }
    Ok(())
}

/// For a `Task` that was cut short, names the subagents that were last at work.
fn resumable(journal: &Journal, is_task: bool) -> String {
    let agents = journal.folder().filter(|_| is_task).map(Stored::agents_in).unwrap_or_default();
    let ids: Vec<_> = agents.iter().rev().take(8).map(|agent| agent.id.as_str()).collect();
    match ids.is_empty() {
        true => String::new(),
        false => format!("\nTask can resume these subagents, the latest first: {}.", ids.join(", ")),
    }
}

fn mention(call: &Call) -> String {
    let input = serde_json::json!(call.input);
    let input = input.get("json").unwrap_or(&input).to_string();
    format!("\n- {} {}", call.name, &input[..input.floor_char_boundary(100)])
}
