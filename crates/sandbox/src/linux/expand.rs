//! Turns globs into the paths that they now match, since a mount covers only a path.
//!
//! A tree is walked once. After that only folders that have changed are listed again: a small tree's are found
//! by their times, and a large one's by inotify.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fs;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use globset::GlobSet;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::pattern::{Pattern, compile};

/// `**` does not look inside these: they are huge, and hold nothing that the user put there.
const SKIPPED: [&str; 7] =
    [".git", ".venv", "__pycache__", "node_modules", "site-packages", "target", ".next"];
const KERNEL: [&str; 3] = ["/dev", "/proc", "/sys"];
/// Outside the workspace, a search stops after this many folders, the nearest first.
const FOLDERS_OUTSIDE: usize = 5000;
/// This many folders are checked by their times, which also shows what another machine did to them.
const FOLDERS_POLLED: usize = 300;
/// A folder that changed within this many seconds could change again and keep its time.
const CLOCK_STEP: u64 = 2;
const MAX_SEARCHES: usize = 256;

#[derive(Default)]
pub(super) struct Expander {
    searches: HashMap<Query, Search>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Query {
    /// What `globs` are relative to.
    base: PathBuf,
    globs: Vec<String>,
    /// `base`, or a folder below it.
    start: PathBuf,
    max_folders: usize,
}

impl Expander {
    /// What the patterns that have wildcards match. Links are matched by their own names, and not followed.
    pub(super) fn matches(
        &mut self,
        patterns: &[Pattern],
        workspace: Option<&Path>,
    ) -> io::Result<Vec<PathBuf>> {
        let mut by_base = BTreeMap::<&Path, Vec<String>>::new();
        for Pattern { base, rest } in patterns {
            by_base.entry(&base.end).or_default().extend(rest.clone());
        }
        if self.searches.len() > MAX_SEARCHES {
            self.searches.clear();
        }
        let mut found = Vec::new();
        for (base, globs) in by_base.into_iter().filter(|(base, globs)| !globs.is_empty() && base.is_dir()) {
            let is_inside = workspace.is_some_and(|workspace| base.starts_with(workspace));
            let whole = (base, if is_inside { usize::MAX } else { FOLDERS_OUTSIDE });
            let below = workspace.filter(|workspace| !is_inside && workspace.starts_with(base));
            for (start, max_folders) in [whole].into_iter().chain(below.map(|start| (start, usize::MAX))) {
                let query =
                    Query { base: base.into(), globs: globs.clone(), start: start.into(), max_folders };
                let mut search = self.searches.remove(&query).map_or_else(|| Search::new(&query), Ok)?;
                search.refresh(&query);
                found.extend(search.matches.values().flatten().cloned());
                self.searches.insert(query, search);
            }
        }
        Ok(found)
    }
}

/// A folder's inode and time of change. Nothing if it cannot be relied on.
type Stamp = Option<(u64, i64, i64)>;

#[derive(Default)]
struct Folder {
    /// With their inodes, which show when one has been replaced.
    children: BTreeSet<(PathBuf, u64)>,
    watch: Option<i32>,
}

struct Search {
    set: GlobSet,
    /// How many segments a match can have, unless there is a `**`.
    max_depth: Option<usize>,
    folders: HashMap<PathBuf, Folder>,
    matches: HashMap<PathBuf, Vec<PathBuf>>,
    polled: HashMap<PathBuf, Stamp>,
    watched: HashMap<i32, PathBuf>,
    inotify: Option<OwnedFd>,
}

impl Search {
    fn new(Query { globs, start, .. }: &Query) -> io::Result<Self> {
        let is_bounded = globs.iter().all(|glob| !glob.contains("**"));
        Ok(Self {
            set: compile(globs)?,
            max_depth: globs.iter().map(|glob| glob.split('/').count()).max().filter(|_| is_bounded),
            folders: [(start.clone(), Folder::default())].into(),
            matches: HashMap::new(),
            polled: [(start.clone(), None)].into(),
            watched: HashMap::new(),
            inotify: None,
        })
    }

    fn refresh(&mut self, query: &Query) {
        let mut changed = self.notified();
        let stale = self.polled.iter().filter(|(folder, seen)| seen.is_none() || **seen != stamp(folder));
        changed.extend(stale.map(|(folder, _)| folder.clone()));
        let mut queue = VecDeque::from_iter(changed);
        while let Some(folder) = queue.pop_front() {
            if self.folders.contains_key(&folder) {
                self.list(folder, query, &mut queue);
            }
        }
    }

    fn notified(&mut self) -> BTreeSet<PathBuf> {
        let mut changed = BTreeSet::new();
        let Some(inotify) = &self.inotify else { return changed };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                changed.extend(self.watched.values().cloned());
            }
            changed.extend(self.watched.get(&event.wd()).cloned());
        }
        changed
    }

    fn list(&mut self, folder: PathBuf, query: &Query, queue: &mut VecDeque<PathBuf>) {
        // This comes first, so that a change during the listing is not missed.
        let watch = self.follow(&folder);
        let relative = folder.strip_prefix(&query.base).unwrap_or(&folder).to_owned();
        let goes_deeper = self.max_depth.is_none_or(|depth| relative.components().count() + 1 < depth);
        let (mut children, mut matches) = (BTreeSet::new(), Vec::new());
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            if self.set.is_match(relative.join(&name)) {
                matches.push(entry.path());
            } else if goes_deeper
                && entry.file_type().is_ok_and(|kind| kind.is_dir())
                && (self.max_depth.is_some() || !is_skipped(&entry.path(), &query.globs))
            {
                children.insert((entry.path(), entry.ino()));
            }
        }
        let before = self.folders.remove(&folder).unwrap_or_default();
        before.children.difference(&children).for_each(|(gone, _)| self.forget(gone));
        for (new, _) in children.difference(&before.children) {
            if self.folders.len() < query.max_folders {
                self.folders.insert(new.clone(), Folder::default());
                queue.push_back(new.clone());
            }
        }
        match matches.is_empty() {
            true => self.matches.remove(&folder),
            false => self.matches.insert(folder.clone(), matches),
        };
        self.folders.insert(folder, Folder { children, watch });
    }

    /// Arranges to learn of the folder's next change. Where no watch is to be had, it is polled.
    fn follow(&mut self, folder: &Path) -> Option<i32> {
        if self.polled.len() >= FOLDERS_POLLED && !self.polled.contains_key(folder) {
            self.inotify = self
                .inotify
                .take()
                .or_else(|| inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok());
            let flags = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::DONT_FOLLOW;
            if let Some(Ok(watch)) =
                self.inotify.as_ref().map(|inotify| inotify::add_watch(inotify, folder, flags))
            {
                self.watched.insert(watch, folder.to_owned());
                return Some(watch);
            }
        }
        self.polled.insert(folder.to_owned(), stamp(folder));
        None
    }

    fn forget(&mut self, path: &Path) {
        let Some(Folder { children, watch }) = self.folders.remove(path) else { return };
        self.matches.remove(path);
        self.polled.remove(path);
        // A folder that was moved keeps its watch, which may already be known under the new name.
        if let Some((watch, inotify)) = watch.zip(self.inotify.as_ref())
            && self.watched.get(&watch).is_some_and(|known| known == path)
        {
            self.watched.remove(&watch);
            let _ = inotify::remove_watch(inotify, watch);
        }
        children.iter().for_each(|(child, _)| self.forget(child));
    }
}

/// A folder that a glob names is searched all the same.
fn is_skipped(folder: &Path, globs: &[String]) -> bool {
    let is_named = |name| globs.iter().any(|glob| glob.split('/').any(|segment| segment == name));
    KERNEL.iter().any(|kernel| folder == Path::new(kernel))
        || SKIPPED.into_iter().any(|name| folder.ends_with(name) && !is_named(name))
}

fn stamp(folder: &Path) -> Stamp {
    let found = folder.symlink_metadata().ok()?;
    let is_settled = UNIX_EPOCH.elapsed().ok()?.as_secs().abs_diff(found.ctime().unsigned_abs()) > CLOCK_STEP;
    is_settled.then(|| (found.ino(), found.ctime(), found.ctime_nsec()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::literal;

    #[test]
    fn matches_follow_changes_in_polled_and_watched_folders() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        (0..FOLDERS_POLLED).for_each(|number| fs::create_dir(top.join(number.to_string())).unwrap());
        let patterns = [Pattern::parse(&format!("{}/**/.env", literal(&top)))];
        let mut expander = Expander::default();
        let steps = [
            ("mkdir -p 1/a/b node_modules; touch node_modules/.env .env.example", ""),
            ("touch .env 1/a/b/.env", ".env 1/a/b/.env"),
            ("mv 1/a 0/a", ".env 0/a/b/.env"),
            ("rm .env; touch 0/a/.env", "0/a/.env 0/a/b/.env"),
            ("rm -r 0/a/b; mkdir 0/a/b", "0/a/.env"),
            ("mv 0/a/.env 0/a/b", "0/a/b/.env"),
            ("mv 0/a 2/a; mkdir -p 0/a/.env/x", "0/a/.env 2/a/b/.env"),
        ];
        for (change, expected) in steps {
            let mut shell = std::process::Command::new("sh");
            assert!(shell.args(["-ec", change]).current_dir(&top).status().unwrap().success());
            let found = BTreeSet::from_iter(expander.matches(&patterns, Some(&top)).unwrap());
            assert_eq!(found, expected.split_whitespace().map(|name| top.join(name)).collect(), "{change}");
        }
    }
}
