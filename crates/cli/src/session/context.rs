//! `session context`: what fills the model's window.

use drover_engine::{Saving, Stored};
use serde_json::json;

use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::terminal;

pub(super) fn run(stored: &Stored, json: bool) -> Result<Exit, Failure> {
    let place = Place::for_looking(super::directory_of(stored)?)?;
    let journal = stored.open(&place.workspace, Saving::Off)?;
    let Some(usage) = journal.read(drover_kernel::context_use) else {
        return Err(Failure::runtime("the session has made no request yet"));
    };
    let mut parts = vec![("system", None, usage.system)];
    parts.extend(usage.tools.into_iter().map(|(name, tokens)| ("tool", Some(name), tokens)));
    parts.extend([("history", None, usage.history), ("results", None, usage.results)]);
    let used: u64 = parts.iter().map(|(_, _, tokens)| tokens).sum();
    let free = usage.window.map(|window| ("free", None, window.saturating_sub(used)));
    let rows = parts.into_iter().chain(free).map(|(part, name, tokens)| {
        let share =
            usage.window.map(|window| format!("{:5.1}%", tokens as f64 * 100.0 / window.max(1) as f64));
        match json {
            true => json!({"part": part, "name": name, "tokens": tokens}).to_string(),
            false => format!(
                "{:<22} {tokens:>9}  {}",
                format!("{part} {}", name.unwrap_or_default()),
                share.unwrap_or_default()
            ),
        }
    });
    let window = usage.window.map_or("a window of unknown size".into(), |window| window.to_string());
    let total = format!("About {used} tokens of {window}. It is compacted past {}.", usage.threshold);
    terminal::print_lines(rows.chain((!json).then_some(total)))
}
