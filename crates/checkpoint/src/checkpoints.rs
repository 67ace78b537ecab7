//! Brackets a call with a mark, to learn what it changed.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use drover_protocol::{FileChange, Version};

use crate::digest::Digest;
use crate::error::Error;
use crate::ledger::{Cover, Ledger, Reach};
use crate::observe::{self, digest_of};
use crate::place::{Places, resolve};
use crate::snapshot::{self, Folder};
use crate::store::{Batch, Blob, Store};
use crate::tree::{Limits, Tree};
use crate::{eviction, listing};

/// What a call may change.
#[derive(Debug, Clone)]
pub enum Scope {
    /// These paths, wherever they are, with the targets of symlinks and any parents that do not exist yet.
    Files(Vec<PathBuf>),
    /// Anything in the workspace, outside ignored folders.
    Tree,
}

/// The state before a call. If it is dropped instead of ended, the call's changes pass for the user's.
#[derive(Debug)]
#[must_use]
pub struct Mark {
    cover: Arc<Cover>,
    token: String,
}

impl Mark {
    /// Names this state for [`Checkpoints::recover`], in at most 50 characters.
    pub fn token(&self) -> String {
        self.token.clone()
    }
}

/// The checkpoints of one workspace. Its methods block. Calls that can run at once must share one of these,
/// or each would report the other's changes too.
pub struct Checkpoints {
    pub(crate) store: Store,
    root: PathBuf,
    places: OnceLock<Places>,
    cap_bytes: u64,
    /// Held while the disk is looked at, so that it hears of states in order. It is locked before `tree`.
    ledger: Mutex<Ledger>,
    tree: Mutex<Tree>,
}

impl Checkpoints {
    /// Does no I/O. The parent of `store` is taken for drover's home, whose files are never saved.
    pub fn new(store: PathBuf, root: PathBuf, cap_bytes: u64) -> Self {
        let tree = Mutex::new(Tree::new(cap_bytes));
        Self {
            store: Store::new(store),
            root,
            places: OnceLock::new(),
            cap_bytes,
            ledger: Mutex::default(),
            tree,
        }
    }

    pub fn with_limits(self, limits: Limits) -> Self {
        self.tree().limits = limits;
        self
    }

    /// Takes the first snapshot ahead of need. A failure shows again at the first tree mark.
    pub fn warm(&self) {
        if let Err(error) = self.first_snapshot().and_then(|()| self.enforce_cap()) {
            tracing::debug!(%error, "no first snapshot");
        }
    }

    pub fn begin(&self, scope: Scope) -> Result<Mark, Error> {
        match scope {
            Scope::Files(named) => {
                let paths = self.affected(&named);
                let mut ledger = self.ledger();
                let mut batch = Batch::new(&self.store);
                let states = self.note_paths(&mut ledger, &paths, &mut batch)?;
                let record = serde_json::to_vec(&states).expect("changes are plain data");
                let token = format!("f{}", batch.add(Blob::new(&record))?);
                batch.flush()?;
                Ok(Mark { cover: ledger.open(Reach::Files(paths)), token })
            }
            Scope::Tree => {
                self.first_snapshot()?;
                let mut ledger = self.ledger();
                let digest = self.note_tree(&mut ledger)?.digest.expect("a snapshot is saved");
                let token = format!("{}{digest}", self.tree_prefix());
                Ok(Mark { cover: ledger.open(Reach::Tree(self.places().root.clone())), token })
            }
        }
    }

    /// What changed since the mark began, less what other marks have reported meanwhile.
    ///
    /// If a path that changed had also changed just before, under another mark that is still open, that change
    /// comes first, as `shared`. So each path's changes form a chain in the order in which they are returned.
    pub fn end(&self, mark: Mark) -> Result<Vec<FileChange>, Error> {
        let mut ledger = self.ledger();
        match &mark.cover.reach {
            Reach::Files(paths) => {
                let mut batch = Batch::new(&self.store);
                self.note_paths(&mut ledger, paths, &mut batch)?;
                batch.flush()?;
            }
            Reach::Tree(_) => drop(self.note_tree(&mut ledger)?),
        }
        let changes = ledger.close(mark.cover);
        drop(ledger);
        self.keep_house(&changes);
        Ok(changes)
    }

    /// What changed since a mark that an earlier process never ended. Anyone may have done it, so all is `shared`.
    pub fn recover(&self, token: &str) -> Result<Vec<FileChange>, Error> {
        let forgotten = || Error::Forgotten { token: token.to_owned() };
        let mut changes = Vec::new();
        if let Some(digest) = token.strip_prefix('f').and_then(Digest::parse) {
            let record = self.store.get(digest)?.ok_or_else(forgotten)?;
            let states: Vec<FileChange> = serde_json::from_slice(&record).map_err(|_| forgotten())?;
            let mut batch = Batch::new(&self.store);
            for state in states {
                let now = observe::keep(self.places(), &state.path, &mut batch)?;
                if !now.is(&state.before) {
                    changes.push(FileChange { after: now.version, shared: true, ..state });
                }
            }
            batch.flush()?;
        } else {
            let digest =
                token.strip_prefix(&self.tree_prefix()).and_then(Digest::parse).ok_or_else(forgotten)?;
            let mut whole = true;
            let old =
                listing::load(&self.store, digest, &mut whole)?.filter(|_| whole).ok_or_else(forgotten)?;
            let new = self.note_tree(&mut self.ledger())?;
            snapshot::compare(&self.places().root, &old.entries, &new.entries, &mut |path, before, after| {
                let (before, after) = (before.version, after.version);
                changes.push(FileChange { path: path.to_owned(), before, after, shared: true });
            });
        }
        self.keep_house(&changes);
        Ok(changes)
    }

    pub(crate) fn places(&self) -> &Places {
        self.places.get_or_init(|| Places::new(&self.root, &self.store.folder))
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        let mut ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        ledger.tidy();
        ledger
    }

    fn tree(&self) -> MutexGuard<'_, Tree> {
        self.tree.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It can take seconds, so it runs without the ledger, and marks on single files need not wait for it.
    fn first_snapshot(&self) -> Result<(), Error> {
        let mut tree = self.tree();
        match tree.snapshot() {
            Some(_) => Ok(()),
            None => tree.refresh(self.places(), &self.store, false).map(drop),
        }
    }

    fn note_tree(&self, ledger: &mut Ledger) -> Result<Arc<Folder>, Error> {
        let snapshot = self.tree().refresh(self.places(), &self.store, ledger.has_tree_mark())?;
        ledger.saw_tree(&self.places().root, snapshot.clone());
        Ok(snapshot)
    }

    /// Returns each state as the `before` of a change that is yet to be completed.
    fn note_paths(
        &self,
        ledger: &mut Ledger,
        paths: &BTreeSet<PathBuf>,
        batch: &mut Batch,
    ) -> Result<Vec<FileChange>, Error> {
        let note = |path: &PathBuf| {
            let now = observe::keep(self.places(), path, batch)?;
            ledger.saw_path(path, now.clone());
            Ok(FileChange { path: path.clone(), before: now.version, after: Version::Absent, shared: false })
        };
        paths.iter().map(note).collect()
    }

    /// The paths that writing to or deleting these may change.
    fn affected(&self, named: &[PathBuf]) -> BTreeSet<PathBuf> {
        let mut paths = BTreeSet::new();
        for path in named.iter().map(|path| self.places().root.join(path)) {
            let itself = path.parent().zip(path.file_name()).map(|(parent, name)| resolve(parent).join(name));
            for path in itself.into_iter().chain([resolve(&path)]) {
                paths.extend(
                    path.ancestors().skip(1).take_while(|parent| !parent.is_dir()).map(Path::to_owned),
                );
                paths.insert(path);
            }
        }
        paths
    }

    /// A snapshot holds relative names, so its token has to say which workspace it is of.
    fn tree_prefix(&self) -> String {
        format!("t{}", &Digest::of(self.places().root.as_os_str().as_bytes()).to_string()[..8])
    }

    /// A failure here must not cost the caller the list of changes.
    fn keep_house(&self, changes: &[FileChange]) {
        // However long ago it was saved, what was just overwritten is what an undo needs first.
        let replaced: Vec<_> = changes.iter().filter_map(|change| digest_of(&change.before)).collect();
        if let Err(error) = self.store.touch(&replaced).and_then(|()| self.enforce_cap()) {
            tracing::warn!(%error, "cannot keep the checkpoints within their cap");
        }
    }

    fn enforce_cap(&self) -> Result<(), Error> {
        if eviction::usage(&self.store.folder) <= self.cap_bytes {
            return Ok(());
        }
        // A snapshot is being taken, and the cap is enforced once that is done.
        let Ok(snapshot) = self.tree.try_lock().map(|tree| tree.snapshot()) else { return Ok(()) };
        let current = snapshot.iter().flat_map(|snapshot| snapshot.digests()).collect();
        // Well below the cap, so that this is rare.
        eviction::shrink(&self.store, self.cap_bytes / 5 * 4, &current)
    }
}
