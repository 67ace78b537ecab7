//! The cache monitor: says when a request is paid for in full, and why.

use drover_kernel::State;
use drover_model::Body;
use drover_protocol::{Message, Progress, Usage};

use crate::Journal;

/// Providers cache in blocks, so a smaller loss says nothing.
const LEAST_LOSS: u64 = 4_096;

/// Checks that `body` extends the last request. If so, gives how many tokens the provider should have cached.
pub(crate) fn before(journal: &Journal, body: &Body) -> u64 {
    let (changed, expected, compacted) = journal.read(|state| {
        (body.first_change(state.last_request()), state.break_logged(), state.just_compacted())
    });
    match changed {
        None => {
            tracing::debug!("cache: the request extends the last one");
            return journal.read(cached);
        }
        Some(part) if compacted => tracing::info!("cache: {part} changed, after a compaction"),
        Some(part) if expected => broke(journal, format!("{part} changed")),
        Some(part) => broke(journal, format!("{part} changed unexpectedly")),
    }
    0
}

/// Checks that the provider used what it had cached.
pub(crate) fn after(journal: &Journal, cached: u64, usage: &Usage) {
    if cached >= LEAST_LOSS && usage.cache_read_input_tokens < cached / 2 {
        broke(journal, "the provider let it expire".into());
    }
}

fn cached(state: &State) -> u64 {
    let mut messages = state.render().map(|request| request.messages).unwrap_or_default().iter().rev();
    let usage =
        messages.find_map(|m| if let Message::Assistant(reply) = m { Some(reply.usage) } else { None });
    usage.map_or(0, |usage| usage.cache_read_input_tokens.saturating_add(usage.cache_creation_input_tokens))
}

fn broke(journal: &Journal, cause: String) {
    tracing::warn!("the prompt cache starts afresh: {cause}");
    journal.progress(Progress::CacheBreak { cause });
}
