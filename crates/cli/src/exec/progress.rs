//! What a person sees on stderr while a run goes on.

use std::time::Duration;

use drover_protocol::{Call, Event, Fact, Outcome, Progress, Spend, Summary};

use super::report::Denial;
use crate::exit::Exit;
use crate::terminal::{describe, note, one_line};

pub(super) fn news(news: &Progress) {
    match news {
        Progress::Retrying { attempt, wait_ms, reason } => {
            let wait = Duration::from_millis(*wait_ms).as_secs_f64();
            note(&format!("retrying in {wait:.1} s (attempt {attempt}; Ctrl-C stops): {}", one_line(reason)));
        }
        Progress::Compacting { tokens } => note(&format!("summarising about {tokens} tokens of history")),
        Progress::Verifying { command } => note(&format!("checking the work: {}", one_line(command))),
        Progress::Warning { message } => note(&format!("warning: {message}")),
        Progress::CacheBreak { cause } => note(&format!("warning: the prompt cache starts afresh: {cause}")),
        &Progress::Indexing { done, total } if done == 1 || total > 0 && done * 4 % total < 4 => {
            note(&format!("indexing for code search: {}%", done * 100 / total.max(1)));
        }
        Progress::Text { .. }
        | Progress::Reasoning { .. }
        | Progress::Output { .. }
        | Progress::Indexing { .. }
        | Progress::Change { .. } => {}
    }
}

/// `agent` is the subagent whose event it is, or empty. `ended` is the call that the event ends.
pub(super) fn entry(agent: &str, event: &Event, ended: Option<&Call>) {
    let note = |line: &str| {
        if agent.is_empty() { note(line) } else { note(&format!("  [{agent}] {}", one_line(line))) }
    };
    match (event, ended) {
        (Event::Replied { reply, .. }, _) if !reply.calls.is_empty() => {
            if !reply.text.trim().is_empty() {
                note(reply.text.trim());
            }
            reply.calls.iter().for_each(|call| note(&format!("> {}", describe(call))));
        }
        (Event::CallStarted { unconfined: true, .. }, _) => note("  it runs outside the sandbox"),
        (Event::Called { call, .. }, _) => note(&format!("  > {}", describe(call))),
        (Event::CallEnded { outcome, text, .. }, Some(call)) if *outcome != Outcome::Ok => {
            note(&format!("  ! {}: {}", one_line(&call.name), one_line(text)));
        }
        (Event::CallEnded { facts, .. }, _) => {
            if let [Fact::PlanApproved { path }] = facts.as_slice() {
                note(&format!("  the plan is approved, and saved in {}", path.display()));
            }
        }
        (Event::Noticed { text, .. }, _) => note(&format!("  ! told the model: {}", one_line(text))),
        (Event::JobStarted(job), _) => {
            note(&format!("  {} runs in the background: {}", job.id, job.description))
        }
        (Event::JobEnded { id, .. }, _) => note(&format!("  {id} has ended")),
        (Event::Routed(route), _) => note(&route.to_string()),
        (Event::FailedOver(failover), _) => note(&format!("warning: {failover}")),
        (Event::Compacted { .. }, _) => note("  the history is compacted"),
        _ => {}
    }
}

/// Says why the exit code is not 0, and what to do about it.
pub(super) fn verdict(exit: Exit, detail: &str, denied: &[Denial], saved_as: Option<&str>) {
    if let Some(Denial { call: first, reason }) = denied.first() {
        let (count, first) = (denied.len(), describe(first));
        note(&format!("{count} call(s) were denied, first: {first}\n{reason}"));
    }
    match exit {
        Exit::Done | Exit::Denied => return,
        Exit::Failed | Exit::Usage => note(&format!("error: {detail}")),
        Exit::Limit | Exit::Interrupted => note(detail),
    }
    if let Some(id) = saved_as {
        note(&format!("To carry on: drover exec --session-id {id}"));
    }
}

pub(super) fn totals(summary: &Summary, took: Duration, saved_as: Option<&str>) {
    let usage = summary.usage;
    let mut parts = vec![
        format!("{} turn(s)", summary.replies),
        format!("{} tokens in ({} cached)", usage.prompt_tokens(), usage.cache_read_input_tokens),
        format!("{} out", usage.output_tokens),
    ];
    parts.extend((summary.cost_usd > 0.0).then(|| format!("${:.4}", summary.cost_usd)));
    parts.push(format!("{:.1} s", took.as_secs_f64()));
    parts.extend(saved_as.map(|id| format!("session {id}")));
    note(&parts.join(", "));
    for Spend { source, usage, cost_usd } in summary.spend.iter().filter(|_| summary.spend.len() > 1) {
        note(&format!(
            "  {source}: {} tokens in, {} out, ${cost_usd:.4}",
            usage.prompt_tokens(),
            usage.output_tokens
        ));
    }
}
