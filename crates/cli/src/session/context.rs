//! `session context`: what fills the model's window.

use drover_engine::{Saving, Stored};
use drover_kernel::{State, message_bytes, threshold, tool_bytes};
use drover_protocol::Message;
use serde_json::json;

use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::terminal;

pub(super) fn run(stored: &Stored, json: bool) -> Result<Exit, Failure> {
    let place = Place::for_looking(super::directory_of(stored)?)?;
    let journal = stored.open(&place.workspace, Saving::Off)?;
    let (Some(parts), Some(setup)) = (journal.read(parts), journal.setup()) else {
        return Err(Failure::runtime("the session has made no request yet"));
    };
    let used: u64 = parts.iter().map(|(_, _, tokens)| tokens).sum();
    let free = setup.window.map(|window| ("free", None, window.saturating_sub(used)));
    let rows = parts.into_iter().chain(free).map(|(part, name, tokens)| {
        let share =
            setup.window.map(|window| format!("{:5.1}%", tokens as f64 * 100.0 / window.max(1) as f64));
        match json {
            true => json!({"part": part, "name": name, "tokens": tokens}).to_string(),
            false => format!(
                "{:<22} {tokens:>9}  {}",
                format!("{part} {}", name.unwrap_or_default()),
                share.unwrap_or_default()
            ),
        }
    });
    let window = setup.window.map_or("a window of unknown size".into(), |window| window.to_string());
    let total = format!("About {used} tokens of {window}. It is compacted past {}.", threshold(&setup));
    terminal::print_lines(rows.chain((!json).then_some(total)))
}

/// Each part with its name and tokens. The total rests on the provider's last count, and is shared out by size.
fn parts(state: &State) -> Option<Vec<(&'static str, Option<String>, u64)>> {
    let request = state.render()?;
    let sum = |results: bool| {
        request
            .messages
            .iter()
            .filter(|m| matches!(m, Message::Results(_)) == results)
            .map(message_bytes)
            .sum()
    };
    let mut parts = vec![("system", None, request.setup.system.len() as u64)];
    parts.extend(request.setup.tools.iter().map(|tool| ("tool", Some(tool.name.clone()), tool_bytes(tool))));
    parts.extend([("history", None, sum(false)), ("results", None, sum(true))]);
    let tokens_per_byte =
        state.context_tokens() as f64 / parts.iter().map(|(_, _, bytes)| bytes).sum::<u64>().max(1) as f64;
    parts.iter_mut().for_each(|(_, _, size)| *size = (*size as f64 * tokens_per_byte).round() as u64);
    Some(parts)
}
