//! Chooses which new files a snapshot has room for, and saves them.
//!
//! Source and data have a budget each, so no amount of data can crowd out source.

use std::collections::HashSet;
use std::ops::AddAssign;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use drover_protocol::UnsavedReason;

use crate::error::Error;
use crate::observe;
use crate::snapshot::{Content, Entry, Folder};
use crate::store::{BATCH_BLOBS, BATCH_BYTES, Batch, Blob};
use crate::workers::Workers;

/// Endings of what people write by hand. JSON, XML and plain text are as often data, and rank by folder instead.
static SOURCE: LazyLock<HashSet<&[u8]>> = LazyLock::new(|| {
    "adoc asm astro bash bat bazel bzl c cc cfg cjs clj cmake conf cpp cs css cu cxx dart el elm env erl ex exs \
     f90 fish fs gd glsl go gradle graphql groovy h hcl hh hpp hs htm html ini ipynb java jl js jsx kt kts less \
     lisp lua m md mdx mjs mk ml mli mm nim nix org php pl pm properties proto ps1 py pyi r R rb rs rst s S sass \
     scala scm scss sh sol sql svelte swift tex tf toml ts tsx v vb vim vue yaml yml zig zsh"
        .split(' ')
        .map(str::as_bytes)
        .collect()
});
/// Anything larger was generated.
const MAX_SOURCE_BYTES: u64 = 1 << 20;
/// What even an empty file costs in the store.
const FILE_BYTES: u64 = 128;

/// Bytes of source and of data.
#[derive(Default, Clone, Copy)]
pub(crate) struct Tally {
    source: u64,
    data: u64,
}

impl Tally {
    /// Leaves room under the cap for older versions, and bounds how long the first snapshot takes.
    pub(crate) fn budget(cap_bytes: u64) -> Self {
        Self { source: (cap_bytes / 3).min(512 << 20), data: (cap_bytes / 4).min(128 << 20) }
    }

    pub(crate) fn count(&mut self, entry: &Entry) {
        *self.share(entry) += entry.size + FILE_BYTES;
    }

    /// Whether so much of the budget has come free that a file left out earlier deserves another try.
    pub(crate) fn has_room_again(mut self, mut saved: Self, entry: &Entry) -> bool {
        *saved.share(entry) + entry.size < *self.share(entry) / 2
    }

    fn share(&mut self, entry: &Entry) -> &mut u64 {
        let name = entry.name.as_bytes();
        let ending = name.rsplit(|byte| *byte == b'.').next().unwrap_or_default();
        let is_source = entry.size <= MAX_SOURCE_BYTES && (name.starts_with(b".") || SOURCE.contains(ending));
        if is_source { &mut self.source } else { &mut self.data }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.source += other.source;
        self.data += other.data;
    }
}

struct Unread<'a> {
    folder: Arc<Path>,
    entry: &'a mut Entry,
    /// How much lies around it. A file in a heap is less likely to be missed.
    bulk: u64,
}

/// Leaves no file of the snapshot unread.
pub(crate) fn save_files(
    root: &Path,
    snapshot: &mut Arc<Folder>,
    budget: Tally,
    workers: &Workers,
    batch: &mut Batch,
) -> Result<(), Error> {
    let saved = snapshot.totals.saved;
    // A full budget still takes a little each time, or nothing new would be saved beside a big data folder.
    let left = |budget: u64, saved| budget.saturating_sub(saved).max(budget / 16);
    let mut room = Tally { source: left(budget.source, saved.source), data: left(budget.data, saved.data) };

    let mut files = Vec::new();
    collect(root.into(), snapshot, None, &mut files);
    files.sort_unstable_by_key(|file| (file.bulk, file.entry.size));
    files.retain_mut(|Unread { entry, .. }| {
        let room = room.share(entry);
        let rest = room.checked_sub(entry.size + FILE_BYTES);
        match rest {
            Some(rest) => *room = rest,
            None => entry.content = Content::Unsaved(UnsavedReason::OverBudget),
        }
        rest.is_some()
    });

    let spread = files.len() > 256;
    let mut rest = &mut files[..];
    while !rest.is_empty() {
        let mut bytes = 0;
        let fitting = rest.iter().take(BATCH_BLOBS).take_while(|file| {
            bytes += file.entry.size;
            bytes <= BATCH_BYTES as u64
        });
        let count = fitting.count().max(1);
        let group;
        (group, rest) = rest.split_at_mut(count);
        let read = |file: &Unread| {
            observe::read(&file.folder.join(&*file.entry.name)).map(|bytes| Blob::new(&bytes))
        };
        for (blob, Unread { entry, .. }) in workers.map(spread, group, read).into_iter().zip(group) {
            entry.content = match blob {
                Ok(blob) => Content::File(batch.add(blob)?),
                Err(reason) => {
                    // The failure may pass without the stamp changing.
                    entry.racy = true;
                    Content::Unsaved(reason)
                }
            };
        }
    }
    Ok(())
}

/// `top` is the size of the workspace's own subfolder that this one lies in.
fn collect<'a>(path: Arc<Path>, folder: &'a mut Arc<Folder>, top: Option<u64>, files: &mut Vec<Unread<'a>>) {
    // A folder that is shared with the last snapshot has nothing new.
    let Some(folder) = Arc::get_mut(folder) else { return };
    let bulk = top.unwrap_or(0) + folder.entries.iter().map(|entry| entry.size).sum::<u64>();
    for entry in &mut folder.entries {
        if matches!(entry.content, Content::Unread) {
            files.push(Unread { folder: path.clone(), entry, bulk });
        } else if let Content::Folder(below) = &mut entry.content
            && below.digest.is_none()
        {
            let top = top.unwrap_or(below.totals.bytes);
            collect(path.join(&*entry.name).into(), below, Some(top), files);
        }
    }
}
