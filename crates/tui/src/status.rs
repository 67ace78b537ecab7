//! The status line.

use drover_protocol::{Autonomy, Sandboxing, Status};

use crate::figures::{count, dollars, percent, tokens};
use crate::text::{Ink, Line};
use crate::transcript::fold::Conversation;

/// The rule under the composer, which carries what drover may do and where.
pub(crate) fn rule(status: Option<&Status>, conversation: &Conversation, width: usize) -> Line {
    let dashes = |count: usize| Line::of("─".repeat(count), Ink::Muted);
    let Some(status) = status else { return dashes(width) };
    let mode = match status.autonomy {
        _ if status.spec_mode => Line::of("spec", Ink::Keyword.bold()),
        _ if status.unchecked => Line::of("unchecked", Ink::Bad.bold()),
        Autonomy::Off => Line::of("auto off", Ink::Plain),
        Autonomy::High => Line::of("auto high", Ink::Warn),
        level => Line::of(format!("auto {}", level.name()), Ink::Accent),
    };
    let (sandbox, ink) = match status.sandbox {
        Sandboxing::Full => ("sandbox", Ink::Muted),
        Sandboxing::Weak => ("weak sandbox", Ink::Warn),
        Sandboxing::None => ("no sandbox", Ink::Warn),
    };
    let mut left = Line::of("─ ", Ink::Muted).then(&mode).and(" · ", Ink::Muted).and(sandbox, ink);
    if let jobs @ 1.. = conversation.jobs.len() {
        left = left.and(" · ", Ink::Muted).and(count(jobs, "job"), Ink::Accent);
    }
    if let Some((done, total)) = conversation.indexing {
        left = left.and(format!(" · indexing {}%", percent(done, total)), Ink::Muted);
    }
    let room = width.saturating_sub(left.width() + 1);
    let branch = status.branch.as_ref().filter(|_| room > 8).map_or_else(Line::default, |branch| {
        Line::of(format!(" {branch}"), Ink::Muted).clip(room - 3).and(" ─", Ink::Muted)
    });
    left.and(" ", Ink::Muted).then(&dashes(room - branch.width())).then(&branch).clip(width)
}

/// The model and what it uses. A narrow screen gets more rows, so that nothing is dropped.
pub(crate) fn rows(status: &Status, conversation: &Conversation, width: usize) -> Vec<Line> {
    let mut rows = Vec::<Line>::new();
    for part in parts(status, conversation).into_iter().flatten() {
        match rows.pop_if(|row| row.width() + 3 + part.width() <= width) {
            Some(row) => rows.push(row.and(" · ", Ink::Muted).then(&part)),
            None => rows.push(Line::of("  ", Ink::Plain).then(&part).clip(width)),
        }
    }
    rows
}

/// The name that flags and settings use.
pub(crate) fn effort_name(effort: drover_protocol::Effort) -> String {
    format!("{effort:?}").to_lowercase()
}

fn parts(status: &Status, conversation: &Conversation) -> [Option<Line>; 4] {
    let muted = |text: String| Line::of(text, Ink::Muted);
    let effort = status.effort.map(|effort| format!(" {}", effort_name(effort))).unwrap_or_default();
    let id = status.model.split_once('/').map_or(&*status.model, |(_, id)| id);
    let model = match (&conversation.served_by, status.stands_for.as_deref()) {
        (Some(other), _) => Line::of(other, Ink::Warn),
        (None, Some("auto")) => muted(format!("auto: {id}")),
        (None, Some(_)) => Line::of(&status.model, Ink::Warn),
        (None, None) => muted(id.into()),
    };
    let context = match status.context_limit.map(|limit| percent(status.context_tokens, limit)) {
        Some(used) => Line::of(format!("context {used}%"), if used >= 80 { Ink::Warn } else { Ink::Muted }),
        None => muted(format!("context {}", tokens(status.context_tokens))),
    };
    let (usage, cost) = conversation.spending.total();
    let cache = match &conversation.cache_break {
        Some(cause) => Some(Line::of(format!("cache broke: {cause}"), Ink::Warn)),
        None => (usage.prompt_tokens() > 0).then(|| {
            muted(format!("cache {}%", percent(usage.cache_read_input_tokens, usage.prompt_tokens())))
        }),
    };
    [Some(model.and(effort, Ink::Muted)), Some(context), (cost > 0.0).then(|| muted(dollars(cost))), cache]
}
