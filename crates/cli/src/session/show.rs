//! `session show`: the conversation as plain text, or the whole log as JSON.

use std::ops::ControlFlow;

use drover_engine::Stored;
use drover_protocol::{Entry, Event, Outcome, StopCause};
use serde_json::json;

use crate::exit::{Exit, Failure};
use crate::terminal::{self, describe};

/// How many lines of a result the transcript shows.
const RESULT_LINES: usize = 12;

pub(super) fn run(stored: &Stored, json: bool) -> Result<Exit, Failure> {
    let (mut written, mut prompts) = (Ok(()), 0);
    let print = |entry: Entry| {
        prompts += usize::from(matches!(entry.event, Event::Prompted(_)));
        let text = if json { Some(json!(entry).to_string()) } else { line(&entry.event, prompts) };
        written = text.map_or(Ok(()), terminal::print_line);
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let damaged = if json { stored.read(print) } else { stored.read_conversation(print) }?;
    if damaged > 0 {
        terminal::note(&format!("warning: {damaged} damaged line(s) of the session log were lost"));
    }
    let agents = stored.agents().into_iter().filter(|_| !json);
    written = written.and_then(|()| {
        agents
            .map(|agent| format!("[subagent: {}/{}]", stored.id, agent.id))
            .try_for_each(terminal::print_line)
    });
    terminal::printed(written)
}

fn line(event: &Event, prompts: usize) -> Option<String> {
    Some(match event {
        Event::Started(header) => format!("Session {} in {}", header.id, header.cwd),
        Event::Configured(setup) => format!("Model {}, profile {}", setup.model, setup.profile),
        Event::Routed(route) => format!("[{route}]"),
        Event::FailedOver(failover) => format!("[{failover}]"),
        Event::Prompted(prompt) => format!("\n## Turn {prompts}\n{}\n\n## drover", prompt.text),
        Event::Replied { reply, .. } => {
            let text = Some(reply.text.trim().to_owned()).filter(|text| !text.is_empty());
            let calls = reply.calls.iter().map(|call| format!("> {}", describe(call)));
            text.into_iter().chain(calls).collect::<Vec<_>>().join("\n")
        }
        Event::Called { call, .. } => format!("  > {}", describe(call)),
        Event::CallEnded { outcome, text, .. } | Event::JobEnded { outcome, text, .. } => {
            let mark = if *outcome == Outcome::Ok { '|' } else { '!' };
            let mut lines: Vec<_> =
                text.lines().take(RESULT_LINES).map(|line| format!("  {mark} {line}")).collect();
            if let more @ 1.. = text.lines().count().saturating_sub(RESULT_LINES) {
                lines.push(format!("  {mark} … {more} more line(s)"));
            }
            lines.join("\n")
        }
        Event::Prepared { dropped: true, .. } => "[a prompt was dropped]".into(),
        Event::Noticed { text, .. } | Event::Briefed { text } => format!("[told the model: {text}]"),
        Event::Compacted { .. } => "[the history was compacted]".into(),
        Event::Rewound { .. } => "[rewound to here]".into(),
        Event::Stopped { cause, detail, .. } if *cause != StopCause::Completed => format!("[{detail}]"),
        _ => return None,
    })
}
