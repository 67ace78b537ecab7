//! A workspace at one moment, as a tree that shares its unchanged folders with the snapshot before.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use drover_protocol::{UnsavedReason, Version};
use ignore::gitignore::Gitignore;

use crate::budget::Tally;
use crate::digest::Digest;
use crate::observe::Seen;

pub(crate) struct Folder {
    /// Sorted by name.
    pub(crate) entries: Vec<Entry>,
    /// The name of its listing in the store, once it is saved.
    pub(crate) digest: Option<Digest>,
    pub(crate) totals: Totals,
    /// It holds a folder that is ignored by now, but is followed until the open marks have ended.
    pub(crate) lingering: bool,
    /// Its `.gitignore`, compiled when first needed.
    pub(crate) rules: OnceLock<Option<Arc<Gitignore>>>,
}

/// Sums over everything below a folder.
#[derive(Default, Clone, Copy)]
pub(crate) struct Totals {
    pub(crate) entries: usize,
    pub(crate) folders: usize,
    pub(crate) bytes: u64,
    pub(crate) saved: Tally,
    /// Something here can change with no event from its own folder, as a hard link can.
    pub(crate) restless: bool,
}

#[derive(PartialEq)]
pub(crate) struct Entry {
    pub(crate) name: Box<OsStr>,
    pub(crate) stamp: u64,
    /// 0 for anything but a file.
    pub(crate) size: u64,
    /// 0 unless the file has other hard links.
    pub(crate) inode: u64,
    /// The permission bits.
    pub(crate) mode: u16,
    pub(crate) is_folder: bool,
    /// The stamp cannot vouch for the content, so the next scan reads it again.
    pub(crate) racy: bool,
    pub(crate) content: Content,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Content {
    File(Digest),
    Symlink(Box<OsStr>),
    Folder(Arc<Folder>),
    Unsaved(UnsavedReason),
    /// A file that the scan found and that is yet to be saved.
    Unread,
}

impl PartialEq for Folder {
    fn eq(&self, other: &Self) -> bool {
        self.digest.is_some() && self.digest == other.digest
    }
}

impl Folder {
    pub(crate) fn new(entries: Vec<Entry>, lingering: bool) -> Self {
        let mut folder =
            Self { entries, digest: None, totals: Totals::default(), lingering, rules: OnceLock::new() };
        folder.add_up();
        folder
    }

    pub(crate) fn add_up(&mut self) {
        let entries = self.entries.len();
        let mut totals = Totals { entries, folders: 1, restless: self.lingering, ..Totals::default() };
        for entry in &self.entries {
            totals.bytes += entry.size;
            totals.restless |= entry.inode != 0;
            match &entry.content {
                Content::File(_) => totals.saved.count(entry),
                Content::Folder(below) => {
                    totals.entries += below.totals.entries;
                    totals.folders += below.totals.folders;
                    totals.bytes += below.totals.bytes;
                    totals.saved += below.totals.saved;
                    totals.restless |= below.totals.restless;
                }
                _ => {}
            }
        }
        self.totals = totals;
    }

    pub(crate) fn entry(&self, name: &OsStr) -> Option<&Entry> {
        find(&self.entries, name)
    }

    /// The state of a path below this folder, or `None` if it lies where the snapshot does not reach.
    pub(crate) fn seen(&self, relative: &Path) -> Option<Seen> {
        let mut steps = relative.iter();
        let Some(entry) = self.entry(steps.next()?) else { return Some(Seen::ABSENT) };
        match &entry.content {
            _ if steps.as_path().as_os_str().is_empty() => Some(entry.seen()),
            Content::Folder(below) => below.seen(steps.as_path()),
            _ => (!entry.is_folder).then_some(Seen::ABSENT),
        }
    }

    /// All that the store must hold for this snapshot to be whole.
    pub(crate) fn digests(&self) -> Box<dyn Iterator<Item = Digest> + '_> {
        let below = self.entries.iter().filter_map(Entry::folder).flat_map(|folder| folder.digests());
        let files = self.entries.iter().filter_map(|entry| match entry.content {
            Content::File(digest) => Some(digest),
            _ => None,
        });
        Box::new(self.digest.into_iter().chain(files).chain(below))
    }
}

pub(crate) fn find<'a>(entries: &'a [Entry], name: &OsStr) -> Option<&'a Entry> {
    entries.binary_search_by(|entry| (*entry.name).cmp(name)).ok().map(|index| &entries[index])
}

impl Entry {
    pub(crate) fn folder(&self) -> Option<&Arc<Folder>> {
        match &self.content {
            Content::Folder(folder) => Some(folder),
            _ => None,
        }
    }

    fn seen(&self) -> Seen {
        let Self { stamp, size, inode, .. } = *self;
        match &self.content {
            Content::File(digest) => {
                Seen::file(*digest, self.mode.into(), (inode != 0).then_some(inode), stamp)
            }
            Content::Symlink(target) => {
                Seen { version: Version::Symlink { target: (&**target).into() }, stamp }
            }
            Content::Folder(_) => Seen::folder(self.mode.into(), stamp),
            Content::Unsaved(reason) => Seen::unsaved(*reason, size, stamp),
            Content::Unread => Seen::unsaved(UnsavedReason::Unreadable, size, stamp),
        }
    }
}

/// Reports each path that differs between two listings of `folder`, parents first.
pub(crate) fn compare(
    folder: &Path,
    old: &[Entry],
    new: &[Entry],
    report: &mut dyn FnMut(&Path, Seen, Seen),
) {
    /// A folder that was not listed is not an empty one. If it were, a change to `.gitignore` would seem to
    /// create or delete all that it holds.
    fn inside(entry: Option<&Entry>) -> Option<&[Entry]> {
        match entry {
            Some(entry) if entry.is_folder => entry.folder().map(|folder| &folder.entries[..]),
            _ => Some(&[]),
        }
    }
    let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
    loop {
        let order = match (old.peek(), new.peek()) {
            (Some(old), Some(new)) => old.name.cmp(&new.name),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let (was, is) = (old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge()));
        let Some(entry) = was.or(is) else { return };
        if was == is {
            continue;
        }
        let path = folder.join(&*entry.name);
        let [before, after] = [was, is].map(|entry| entry.map_or(Seen::ABSENT, Entry::seen));
        if !before.same(&after) {
            report(&path, before, after);
        }
        if let (Some(old), Some(new)) = (inside(was), inside(is)) {
            compare(&path, old, new, report);
        }
    }
}
