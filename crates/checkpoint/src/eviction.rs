//! Measures the store, and shrinks it by dropping what was used longest ago.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use crate::digest::Digest;
use crate::error::Error;
use crate::store::{self, BATCH_BLOBS, DATABASE, Store};

/// About what a blob's rows cost besides its body.
const ROW_BYTES: u64 = 64;
/// SQLite's shared-memory file, which is there while the store is open.
const OVERHEAD_BYTES: u64 = 32 << 10;
/// Other processes get a turn after this much is removed.
const ROUND_BYTES: u64 = 32 << 20;

/// The bytes that the store takes on disk.
pub fn usage(store: &Path) -> u64 {
    let size = |suffix| fs::metadata(store.join(format!("{DATABASE}{suffix}"))).map_or(0, |file| file.len());
    ["", "-wal", "-shm"].into_iter().map(size).sum()
}

/// Shrinks the store to `keep_bytes`, oldest content first, and returns the bytes freed. An empty store takes
/// about 60 kB. Other processes may be using it: they save their current files again at their next mark.
pub fn prune(store: &Path, keep_bytes: u64) -> Result<u64, Error> {
    let before = usage(store);
    if before > keep_bytes {
        shrink(&Store::new(store.to_owned()), keep_bytes, &HashSet::new())?;
    }
    Ok(before.saturating_sub(usage(store)))
}

/// What is in `current` goes last.
pub(crate) fn shrink(store: &Store, keep_bytes: u64, current: &HashSet<Digest>) -> Result<(), Error> {
    let excess = || {
        let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        let bytes: i64 = store.with(|db| db.query_row(sql, [], |row| row.get(0)))?;
        Ok::<_, Error>((bytes as u64 + OVERHEAD_BYTES).saturating_sub(keep_bytes))
    };
    if excess()? > 0 {
        let mut queue: Vec<(Digest, u32, i64)> = store.with(|db| {
            db.prepare("SELECT digest, size, used FROM blobs")?
                .query_map([], |row| Ok((Digest(row.get(0)?), row.get(1)?, row.get(2)?)))?
                .collect()
        })?;
        queue.sort_by_cached_key(|(digest, _, used)| (current.contains(digest), *used));
        let mut queue = queue.into_iter();
        while queue.len() > 0
            && let mut wanted @ 1.. = excess()?.min(ROUND_BYTES)
        {
            store.write(|db| {
                for (digest, size, used) in queue.by_ref().take(BATCH_BLOBS) {
                    store::remove(db, digest, used)?;
                    wanted = wanted.saturating_sub(u64::from(size) + ROW_BYTES);
                    if wanted == 0 {
                        break;
                    }
                }
                store::next_epoch(db)
            })?;
        }
    }
    store.sync()
}
