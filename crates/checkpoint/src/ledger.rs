//! Decides which open mark reports each change that is noticed. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use drover_protocol::FileChange;

use crate::observe::Seen;
use crate::snapshot::{self, Folder};

/// What a mark answers for.
#[derive(Debug)]
pub(crate) struct Cover {
    pub(crate) reach: Reach,
    /// Changes noticed before this time are not its own.
    since: u64,
}

#[derive(Debug)]
pub(crate) enum Reach {
    Files(BTreeSet<PathBuf>),
    Tree(PathBuf),
}

impl Cover {
    fn reaches(&self, path: &Path) -> bool {
        match &self.reach {
            Reach::Files(paths) => paths.contains(path),
            Reach::Tree(root) => path.starts_with(root),
        }
    }

    fn covers(&self, path: &Path, change: &Noticed) -> bool {
        change.time >= self.since && self.reaches(path)
    }
}

struct Noticed {
    before: Seen,
    after: Seen,
    time: u64,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// Weak, so that a mark which is dropped without being ended stops claiming changes.
    open: Vec<Weak<Cover>>,
    /// Counts the marks that have begun.
    time: u64,
    /// Each path's changes that no mark has reported yet, in order.
    pending: BTreeMap<PathBuf, Vec<Noticed>>,
    /// Paths that were looked at one by one. These states are newer than the snapshot's, and overrule them.
    known: BTreeMap<PathBuf, Seen>,
    /// The workspace and its latest snapshot, while a tree mark is open.
    tree: Option<(PathBuf, Arc<Folder>)>,
}

impl Ledger {
    /// Forgets whatever no open mark answers for. That is how the user's edits go unreported.
    pub(crate) fn tidy(&mut self) {
        self.open.retain(|cover| cover.strong_count() > 0);
        let open: Vec<_> = self.open.iter().filter_map(Weak::upgrade).collect();
        self.pending.retain(|path, changes| {
            changes.retain(|change| open.iter().any(|cover| cover.covers(path, change)));
            !changes.is_empty()
        });
        self.known.retain(|path, _| open.iter().any(|cover| cover.reaches(path)));
        if !open.iter().any(|cover| matches!(cover.reach, Reach::Tree(_))) {
            self.tree = None;
        }
    }

    pub(crate) fn has_tree_mark(&self) -> bool {
        self.tree.is_some()
    }

    pub(crate) fn open(&mut self, reach: Reach) -> Arc<Cover> {
        self.time += 1;
        let cover = Arc::new(Cover { reach, since: self.time });
        self.open.push(Arc::downgrade(&cover));
        self.tidy();
        cover
    }

    pub(crate) fn saw_path(&mut self, path: &Path, now: Seen) {
        let in_snapshot =
            || self.tree.as_ref().and_then(|(root, tree)| tree.seen(path.strip_prefix(root).ok()?));
        if let Some(before) = self.known.insert(path.to_owned(), now.clone()).or_else(in_snapshot) {
            self.notice(path, before, now);
        }
    }

    /// Takes note of a change that is reported by other means, so that no mark reports it too.
    pub(crate) fn overrule(&mut self, path: &Path, now: Seen) {
        self.known.insert(path.to_owned(), now);
    }

    pub(crate) fn saw_tree(&mut self, root: &Path, new: Arc<Folder>) {
        if let Some((_, old)) = self.tree.take().filter(|(_, old)| *old != new) {
            snapshot::compare(root, &old.entries, &new.entries, &mut |path, before, after| {
                if !self.known.contains_key(path) {
                    self.notice(path, before, after);
                }
            });
        }
        let open: Vec<_> = self.open.iter().filter_map(Weak::upgrade).collect();
        for (path, before) in std::mem::take(&mut self.known) {
            let now = path.strip_prefix(root).ok().and_then(|relative| new.seen(relative));
            // The snapshot may know only the stamp of a file whose content a mark has saved.
            let latest = now.filter(|now| !now.same(&before)).unwrap_or_else(|| before.clone());
            self.notice(&path, before, latest.clone());
            if open.iter().any(|cover| matches!(&cover.reach, Reach::Files(paths) if paths.contains(&path))) {
                self.known.insert(path, latest);
            }
        }
        self.tree = Some((root.to_owned(), new));
    }

    fn notice(&mut self, path: &Path, before: Seen, after: Seen) {
        if !before.same(&after) {
            self.pending.entry(path.to_owned()).or_default().push(Noticed { before, after, time: self.time });
        }
    }

    /// Ends a mark, and returns its changes by path.
    pub(crate) fn close(&mut self, cover: Arc<Cover>) -> Vec<FileChange> {
        let mut changes = Vec::new();
        let is_touched =
            |path: &PathBuf, noticed: &mut Vec<Noticed>| noticed.iter().any(|n| cover.covers(path, n));
        for (path, noticed) in self.pending.extract_if(.., is_touched) {
            // What happened to this path under another mark, before this one began, has to come first in the
            // chain. That mark may be a background job's, so it may be the user's doing.
            for run in noticed.chunk_by(|a, b| cover.covers(&path, a) == cover.covers(&path, b)) {
                let (first, last) = (&run[0], &run[run.len() - 1]);
                if !first.before.same(&last.after) {
                    let (before, after) = (first.before.version.clone(), last.after.version.clone());
                    changes.push(FileChange {
                        path: path.clone(),
                        before,
                        after,
                        shared: !cover.covers(&path, first),
                    });
                }
            }
        }
        drop(cover);
        self.tidy();
        changes
    }
}
