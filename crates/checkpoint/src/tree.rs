//! Keeps the latest snapshot of a workspace current, and whole in the store.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use crate::budget::{self, Tally};
use crate::digest::Digest;
use crate::error::Error;
use crate::place::Places;
use crate::rules::{self, Rules};
use crate::scan::Scan;
use crate::snapshot::Folder;
use crate::store::{Batch, Store};
use crate::watch::Watcher;
use crate::workers::Workers;
use crate::{listing, observe};

/// The sizes of workspace at which the method changes, in files and folders.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// A larger workspace gets no snapshots.
    pub max_entries: usize,
    /// From this size the kernel reports changes, where it can. That delays the process's exit, so a
    /// workspace that is quick to list does without.
    pub watch_from: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_entries: 400_000, watch_from: 10_000 }
    }
}

#[derive(Default)]
pub(crate) struct Tree {
    pub(crate) limits: Limits,
    budget: Tally,
    latest: Option<Latest>,
    watcher: Option<Watcher>,
    tried_watching: bool,
    /// The root's stamp, while the watcher has heard everything since the latest snapshot.
    watched_root: Option<u64>,
    /// Why the workspace is not walked again, and the stamp of its `.gitignore`, an edit to which earns a retry.
    refusal: Option<(Error, Option<u64>)>,
}

#[derive(Clone)]
struct Latest {
    snapshot: Arc<Folder>,
    above: Rules,
    /// The store's epoch in which it held all of the snapshot.
    epoch: i64,
}

impl Tree {
    pub(crate) fn new(cap_bytes: u64) -> Self {
        Self { budget: Tally::budget(cap_bytes), ..Self::default() }
    }

    pub(crate) fn snapshot(&self) -> Option<Arc<Folder>> {
        self.latest.as_ref().map(|latest| latest.snapshot.clone())
    }

    /// Takes the next snapshot. On an error the last one stands.
    pub(crate) fn refresh(
        &mut self,
        places: &Places,
        store: &Store,
        linger: bool,
    ) -> Result<Arc<Folder>, Error> {
        let rules_stamp = || stamp(&places.root.join(rules::FILE));
        if let Some((error, _)) = self.refusal.as_ref().filter(|(_, stamp)| *stamp == rules_stamp()) {
            return Err(error.clone());
        }
        let mut result = self.take_snapshot(places, store, linger);
        // Watches are set during a walk, so a workspace that turns out to be big gets a second one.
        if result.as_ref().is_ok_and(|snapshot| self.start_watching(snapshot)) {
            result = self.take_snapshot(places, store, linger);
        }
        self.refusal = match &result {
            Err(error @ (Error::TooBig { .. } | Error::TooSlow { .. })) => {
                Some((error.clone(), rules_stamp()))
            }
            _ => None,
        };
        result
    }

    fn start_watching(&mut self, snapshot: &Folder) -> bool {
        if self.tried_watching || snapshot.totals.entries < self.limits.watch_from {
            return false;
        }
        self.tried_watching = true;
        self.watched_root = None;
        self.watcher = Watcher::start(snapshot.totals.folders);
        self.watcher.is_some()
    }

    fn take_snapshot(&mut self, places: &Places, store: &Store, linger: bool) -> Result<Arc<Folder>, Error> {
        let root = &places.root;
        let epoch = store.epoch()?;
        let is_first = self.latest.is_none();
        let (old, old_epoch, above) = match self.latest.clone() {
            Some(Latest { snapshot, epoch, above }) => (Some(snapshot), Some(epoch), above),
            None => {
                let (digest, epoch) = store.latest_snapshot(root)?.unzip();
                let old = digest.map(|digest| listing::load(store, digest, &mut true)).transpose()?.flatten();
                if let Some(old) = &old {
                    self.start_watching(old);
                }
                (old, epoch, Rules::above(root))
            }
        };
        let lost = match &old {
            Some(old) if old_epoch != Some(epoch) => store.missing(old.digests())?,
            _ => HashSet::new(),
        };

        let root_stamp = stamp(root);
        let in_step = self.watched_root.take().is_some_and(|watched| Some(watched) == root_stamp);
        let dirty = self.watcher.as_mut().and_then(|watcher| watcher.take(root));
        let dirty = dirty.filter(|_| in_step && lost.is_empty());

        let workers = Workers::default();
        let saved = old.as_ref().map(|old| old.totals.saved).unwrap_or_default();
        let scan = Scan {
            places,
            workers: &workers,
            watcher: self.watcher.as_ref(),
            max_entries: self.limits.max_entries,
            linger,
            is_lost: &|digest: Digest| lost.contains(&digest),
            retry: &|entry| is_first && self.budget.has_room_again(saved, entry),
        };
        let mut snapshot = scan.run(old.as_ref(), &above, dirty.as_ref())?;

        let mut batch = Batch::new(store);
        budget::save_files(root, &mut snapshot, self.budget, &workers, &mut batch)?;
        let digest = listing::save(&mut snapshot, &mut batch)?;
        batch.flush()?;
        if old.and_then(|old| old.digest) != Some(digest) || old_epoch != Some(epoch) {
            store.set_latest_snapshot(root, digest, epoch)?;
        }

        self.watcher.take_if(|watcher| watcher.is_blind());
        self.watched_root = root_stamp;
        self.latest = Some(Latest { snapshot: snapshot.clone(), above, epoch });
        Ok(snapshot)
    }
}

fn stamp(path: &Path) -> Option<u64> {
    fs::symlink_metadata(path).ok().map(|metadata| observe::stamp(&metadata, || path.to_owned()))
}
