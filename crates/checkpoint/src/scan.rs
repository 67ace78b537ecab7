//! Walks the workspace and builds the next snapshot from the last one, reading metadata alone.

use std::fs::{self, DirEntry, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use drover_protocol::UnsavedReason;

use crate::digest::Digest;
use crate::error::Error;
use crate::observe::{self, MAX_FILE_BYTES};
use crate::place::Places;
use crate::rules::{self, Rules};
use crate::snapshot::{Content, Entry, Folder, find};
use crate::watch::{Dirty, Watcher};
use crate::workers::Workers;

const MAX_TIME: Duration = Duration::from_secs(20);
/// Keeps the recursion within the stack.
const MAX_DEPTH: usize = 100;
/// Below this many entries, starting threads costs more than it saves.
const SPREAD_FROM: usize = 1000;

/// What a walk needs besides the last snapshot.
pub(crate) struct Scan<'a> {
    pub(crate) places: &'a Places,
    pub(crate) workers: &'a Workers,
    pub(crate) watcher: Option<&'a Watcher>,
    pub(crate) max_entries: usize,
    /// Keeps following folders that have become ignored, so that an open mark sees what happened in them.
    pub(crate) linger: bool,
    /// Whether the store has lost this content.
    pub(crate) is_lost: &'a (dyn Fn(Digest) -> bool + Sync),
    /// Whether to offer an unchanged file to the budget again.
    pub(crate) retry: &'a (dyn Fn(&Entry) -> bool + Sync),
}

impl Scan<'_> {
    /// Lists what is `dirty`, or everything. New files come back [`Content::Unread`].
    pub(crate) fn run(
        &self,
        old: Option<&Arc<Folder>>,
        above: &Rules,
        dirty: Option<&Dirty>,
    ) -> Result<Arc<Folder>, Error> {
        let walk = Walk {
            scan: self,
            dirty,
            started: Instant::now(),
            clock: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(),
            listed: AtomicUsize::new(0),
            new_link: AtomicBool::new(false),
        };
        let root = &self.places.root;
        let new = match fs::symlink_metadata(root) {
            Ok(metadata) if metadata.is_dir() && !self.places.is_private(root) => {
                walk.folder(root, old, above, false, 0)?
            }
            _ => None,
        };
        if dirty.is_some() && walk.new_link.load(Relaxed) {
            // The folder of the file's other name got no event.
            return self.run(old, above, None);
        }
        let new = new.unwrap_or_else(|| Arc::new(Folder::new(Vec::new(), false)));
        walk.check_size(new.totals.entries).map(|()| new)
    }
}

struct Walk<'a> {
    scan: &'a Scan<'a>,
    dirty: Option<&'a Dirty>,
    started: Instant,
    clock: Duration,
    listed: AtomicUsize,
    new_link: AtomicBool,
}

impl Walk<'_> {
    /// `None` is a folder that has never been readable. `deep` lists all below it, whatever the watcher says.
    fn folder(
        &self,
        path: &Path,
        old: Option<&Arc<Folder>>,
        above: &Rules,
        deep: bool,
        depth: usize,
    ) -> Result<Option<Arc<Folder>>, Error> {
        let deep = deep || self.dirty.is_none_or(|dirty| dirty.is_deep(path));
        let dirty = deep || self.dirty.is_some_and(|dirty| dirty.touches(path));
        if depth > MAX_DEPTH || !dirty && old.is_some_and(|old| !old.totals.restless) {
            return Ok(old.cloned());
        }
        // Before the listing, so that no change falls between the two.
        if let Some(watcher) = self.scan.watcher {
            watcher.add(path);
        }
        let old_entries = old.map_or(&[][..], |old| &old.entries);
        let Some(mut entries) = self.list(path, old_entries)? else { return Ok(old.cloned()) };

        let rules_file = find(&entries, rules::FILE.as_ref());
        let same_rules = rules_file == find(old_entries, rules::FILE.as_ref());
        let fresh_rules = OnceLock::new();
        let own_rules = old.filter(|_| same_rules).map_or(&fresh_rules, |old| &old.rules);
        let subfolders: Vec<_> = (0..entries.len()).filter(|index| entries[*index].is_folder).collect();
        let needs_rules = rules_file.is_some() && !subfolders.is_empty();
        let rules = above.and(
            needs_rules.then(|| own_rules.get_or_init(|| rules::compile(path))).and_then(Option::as_ref),
        );

        let lingering = AtomicBool::new(false);
        let visit = |index: &usize| {
            let name = &*entries[*index].name;
            let path = path.join(name);
            let old = find(old_entries, name).and_then(Entry::folder);
            if path == self.scan.places.home {
                return Ok(Content::Unsaved(UnsavedReason::Private));
            }
            if rules.ignore(&path) {
                if old.is_none() || !self.scan.linger {
                    return Ok(Content::Unsaved(UnsavedReason::IgnoredFolder));
                }
                lingering.store(true, Relaxed);
            }
            let below = self.folder(&path, old, &rules, deep || !same_rules, depth + 1)?;
            Ok(below.map_or(Content::Unsaved(UnsavedReason::Unreadable), Content::Folder))
        };
        let ahead = old.filter(|_| deep).map_or(0, |old| old.totals.entries);
        let spread = self.listed.load(Relaxed) + ahead > SPREAD_FROM;
        let contents: Vec<Result<_, Error>> = self.scan.workers.map(spread, &subfolders, visit);
        for (index, content) in subfolders.into_iter().zip(contents) {
            entries[index].content = content?;
        }

        let lingering = lingering.into_inner();
        if let Some(old) = old
            && old.entries == entries
            && old.lingering == lingering
            && !old.digest.is_some_and(self.scan.is_lost)
        {
            return Ok(Some(old.clone()));
        }
        entries.shrink_to_fit();
        Ok(Some(Arc::new(Folder { rules: own_rules.clone(), ..Folder::new(entries, lingering) })))
    }

    /// `None` if the folder cannot be read, which must not pass for its files being deleted.
    fn list(&self, path: &Path, old: &[Entry]) -> Result<Option<Vec<Entry>>, Error> {
        let is_gone =
            |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
        self.check_limits(0)?;
        let items = match fs::read_dir(path) {
            Ok(items) => items,
            Err(error) => return Ok(is_gone(&error).then(Vec::new)),
        };
        let mut entries = Vec::with_capacity(old.len());
        for item in items {
            match item.and_then(|item| self.entry(&item, old)) {
                Ok(entry) => entries.push(entry),
                Err(error) if is_gone(&error) => continue,
                Err(_) => return Ok(None),
            }
            if entries.len() % 256 == 0 {
                self.check_limits(256)?;
            }
        }
        self.check_limits(entries.len() % 256)?;
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(Some(entries))
    }

    fn entry(&self, item: &DirEntry, old: &[Entry]) -> io::Result<Entry> {
        let metadata = item.metadata()?;
        let name = item.file_name().into_boxed_os_str();
        let stamp = observe::stamp(&metadata, || item.path());
        let size = if metadata.is_file() { metadata.len() } else { 0 };
        let inode = observe::shared_inode(&metadata).unwrap_or(0);
        let old = find(old, &name);
        if inode != 0 && old.is_none_or(|old| old.inode != inode) {
            self.new_link.store(true, Relaxed);
        }
        let has_content = metadata.is_file() || metadata.is_symlink();
        let still_holds = |old: &&Entry| match old.content {
            _ if old.stamp != stamp || old.racy => false,
            Content::File(digest) => !(self.scan.is_lost)(digest),
            Content::Unsaved(UnsavedReason::OverBudget) => !(self.scan.retry)(old),
            _ => true,
        };
        let content = if !has_content {
            // A folder's content is filled in by its own visit.
            Content::Unsaved(UnsavedReason::Special)
        } else if let Some(old) = old.filter(still_holds) {
            old.content.clone()
        } else if metadata.is_symlink() {
            Content::Symlink(fs::read_link(item.path())?.into_os_string().into())
        } else if size > MAX_FILE_BYTES {
            Content::Unsaved(UnsavedReason::TooLarge)
        } else {
            Content::Unread
        };
        let (mode, racy) = (metadata.mode() as u16 & 0o7777, has_content && self.is_recent(&metadata));
        Ok(Entry { name, stamp, size, inode, mode, is_folder: metadata.is_dir(), racy, content })
    }

    /// Whether another write could still get the same timestamp. Some file systems count whole seconds, or two.
    fn is_recent(&self, metadata: &Metadata) -> bool {
        let tick = Duration::from_millis(if metadata.ctime_nsec() == 0 { 2100 } else { 25 });
        Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32) + tick > self.clock
    }

    fn check_limits(&self, newly_listed: usize) -> Result<(), Error> {
        self.check_size(self.listed.fetch_add(newly_listed, Relaxed) + newly_listed)?;
        if self.started.elapsed() > MAX_TIME {
            return Err(Error::TooSlow { root: self.scan.places.root.clone(), seconds: MAX_TIME.as_secs() });
        }
        Ok(())
    }

    fn check_size(&self, entries: usize) -> Result<(), Error> {
        let limit = self.scan.max_entries;
        if entries > limit {
            Err(Error::TooBig { root: self.scan.places.root.clone(), limit })
        } else {
            Ok(())
        }
    }
}
