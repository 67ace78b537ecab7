//! The rows that show work in progress: running calls, subagents, jobs, todos and waiting prompts.

use drover_protocol::TodoStatus;

use crate::figures::{clock, count};
use crate::text::{Ink, Line, flat};
use crate::transcript::call::last_lines;
use crate::transcript::fold::{Conversation, Turn};
use crate::transcript::todo_line;

/// How often the rows change by themselves.
pub(crate) const TICK_MS: i64 = 120;
const SPINNER: [&str; 8] = ["⠋", "⠙", "⠹", "⠼", "⠴", "⠦", "⠧", "⠏"];
/// How many of each kind are listed.
const MOST: usize = 5;

/// `stop_key` is the key that interrupts.
pub(crate) fn rows(conversation: &Conversation, now: i64, stop_key: &str, width: usize) -> Vec<Line> {
    if !conversation.is_busy() {
        return Vec::new();
    }
    let spinner = SPINNER[(now / TICK_MS).rem_euclid(SPINNER.len() as i64) as usize];
    let calls = conversation.calls.iter().map(|call| match call.parent {
        Some(_) => vec![Line::of("  ", Ink::Plain).then(&call.live_lines(spinner, now, width - 2)[0])],
        None => call.live_lines(spinner, now, width),
    });
    let agents = conversation.agents.iter().map(|agent| {
        let progress = format!("  {}  {}", count(agent.calls, "call"), agent.latest);
        vec![Line::of("  ↳ ", Ink::Muted).and(&agent.id, Ink::Plain).and(progress.trim_end(), Ink::Muted)]
    });
    let jobs = conversation.jobs.iter().filter(|running| !running.job.service).map(|running| {
        let title = Line::of(format!("{spinner} "), Ink::Accent).and(&running.job.id, Ink::Plain.bold());
        let title = title.and(format!(" {}", running.job.description), Ink::Plain);
        let latest = last_lines(&running.output, 1).map(|line| Line::of(format!("  │ {line}"), Ink::Muted));
        [title.and(format!("  {}", clock(now - running.began)), Ink::Muted)]
            .into_iter()
            .chain(latest)
            .collect()
    });

    let mut rows = [some(calls.collect()), some(agents.collect()), some(jobs.collect())].concat();
    if let Some(turn) = &conversation.turn {
        rows.extend((!rows.is_empty()).then(Line::default));
        let has_jobs = conversation.jobs.iter().any(|running| !running.job.service);
        rows.extend(headline(turn, has_jobs, spinner, now, stop_key));
        let todos = if turn.changed_todos { conversation.todos.as_slice() } else { &[] };
        // Of a long list, the part that is being worked on.
        let done = todos.iter().take_while(|todo| todo.status == TodoStatus::Completed).count();
        let skipped = done.saturating_sub(1).min(todos.len().saturating_sub(MOST));
        rows.extend(some(todos[skipped..].iter().map(|todo| vec![todo_line(todo)]).collect()));
    } else {
        rows.push(Line::of(format!("  {stop_key} to interrupt"), Ink::Muted));
    }
    rows.into_iter().map(|row| row.clip(width)).collect()
}

/// A message that has not reached the model, with a word on when it will.
pub(crate) fn waiting(text: &str, when: &str, width: usize) -> Line {
    let message = Line::of("↳ ", Ink::Accent).and(flat(text), Ink::Plain);
    message.clip(width.saturating_sub(when.len() + 2)).and(format!("  {when}"), Ink::Muted)
}

fn headline(turn: &Turn, has_jobs: bool, spinner: &str, now: i64, stop_key: &str) -> Vec<Line> {
    let thought = turn.thinking.trim_end().rsplit(['\n', '.']).find(|part| !part.trim().is_empty());
    let (verb, ink, detail) = match &turn.delay {
        Some((reason, Some(until))) if *until > now => {
            (format!("Retrying in {}", clock(until - now + 999)), Ink::Warn, Some(reason.as_str()))
        }
        Some((reason, Some(_))) => ("Retrying".into(), Ink::Warn, Some(reason.as_str())),
        Some((what, None)) => (what.clone(), Ink::Accent, None),
        None if turn.is_answered && has_jobs => ("Waiting for jobs".into(), Ink::Accent, None),
        None => (if thought.is_some() { "Thinking" } else { "Working" }.into(), Ink::Accent, thought),
    };
    let hint = format!("  {} · {stop_key} to interrupt", clock(now - turn.began));
    let detail =
        detail.map(|text| Line::of(format!("  {}", flat(text).replace("**", "")), Ink::Muted.italic()));
    [Line::of(format!("{spinner} {verb}"), ink).and(hint, Ink::Muted)].into_iter().chain(detail).collect()
}

fn some(groups: Vec<Vec<Line>>) -> Vec<Line> {
    let more =
        (groups.len() > MOST).then(|| Line::of(format!("  … and {} more", groups.len() - MOST), Ink::Muted));
    groups.into_iter().take(MOST).flatten().chain(more).collect()
}
