//! `session prune`: shows drover's use of the disk, and frees what is not a conversation.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::exit::{Exit, Failure};
use crate::place::{self, Place, SPILL};
use crate::terminal;

pub(super) fn run(keep_mb: u64, dry_run: bool, json: bool) -> Result<Exit, Failure> {
    let options = Place::for_looking(place::directory(None)?)?.options.clone();
    let (checkpoints, spill) = (options.checkpoint_store(), options.home.join(SPILL));
    let stores = [
        ("conversations", options.home.join("sessions")),
        ("checkpoints", checkpoints.clone()),
        ("outputs", spill.clone()),
        ("indexes", options.index_store()),
    ];
    let before = stores.each_ref().map(|(_, folder)| size(folder));
    if !dry_run {
        drover_checkpoint::prune(&checkpoints, keep_mb.saturating_mul(1_000_000))
            .map_err(Failure::runtime)?;
        drover_index::prune(&options.index_store());
        // An output that cannot be removed shows in the figures.
        fs::read_dir(spill)
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|entry| drop(fs::remove_file(entry.path())));
    }
    terminal::print_lines(stores.iter().zip(before).map(|((name, folder), before)| {
        let bytes = size(folder);
        let freed = before.saturating_sub(bytes);
        match json {
            true => {
                json!({"store": name, "path": folder.to_string_lossy(), "bytes": bytes, "freed_bytes": freed})
                    .to_string()
            }
            false => format!("{name:<14} {:>9.1} MB, {:.1} MB freed", bytes as f64 / 1e6, freed as f64 / 1e6),
        }
    }))
}

fn size(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => {
            fs::read_dir(path).into_iter().flatten().flatten().map(|entry| size(&entry.path())).sum()
        }
        found => found.map_or(0, |file| file.len()),
    }
}
