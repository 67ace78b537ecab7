//! The `/tmp` that commands see: what they put there is private, and what the user has there is read-only.
//!
//! A mount for each of the user's entries would be too slow. So those that a command names are mounted, and
//! the rest are links into a read-only mount of the whole.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::layout::{Layout, State};
use crate::lock;
use crate::temp::SYSTEM;

/// Where commands can find the host's `/tmp`. Only under `/dev` can a mount point be made without a trace.
pub(super) const HOST: &str = "/dev/.host-tmp";
const MAX_LINKS: usize = 1000;

pub(super) struct TmpView {
    folder: PathBuf,
    borrowed: Mutex<Borrowed>,
}

/// The names in the folder that stand for the user's entries.
#[derive(Default)]
struct Borrowed {
    linked: BTreeSet<OsString>,
    /// These stay, since removing a mount point would take it from the commands that still run.
    mounted: BTreeSet<OsString>,
}

impl TmpView {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, borrowed: Mutex::default() }
    }

    /// Brings the folder up to date, and returns the host's entries to mount in it.
    pub(super) fn show(&self, layout: &Layout, command: &str, dir: &Path) -> Vec<PathBuf> {
        let mut borrowed = lock(&self.borrowed);
        borrowed.mounted.retain(|name| {
            let (path, remains) = (self.folder.join(name), on_host(name).exists());
            if !remains {
                let _ = fs::remove_dir(&path).or_else(|_| fs::remove_file(&path));
            }
            remains
        });
        let open = layout.changes().into_iter().filter(|(_, state)| *state != State::Hidden);
        let needed = open
            .map(|(path, _)| path)
            .chain([dir])
            .filter_map(|path| path.strip_prefix(SYSTEM).ok()?.iter().next());
        for name in needed {
            self.make_mount_point(name, &mut borrowed);
        }
        for name in named_in(command) {
            if !self.is_private(name, &borrowed) {
                self.make_mount_point(name, &mut borrowed);
            }
        }

        let entries = fs::read_dir(SYSTEM).into_iter().flatten().flatten();
        let present: BTreeSet<_> = entries.take(MAX_LINKS).map(|entry| entry.file_name()).collect();
        for name in borrowed.linked.difference(&present).filter(|name| self.is_link(name)) {
            let _ = fs::remove_file(self.folder.join(name));
        }
        for name in present.difference(&borrowed.linked) {
            // This fails where a private entry or a mount point has the name.
            let _ = symlink(Path::new(HOST).join(name), self.folder.join(name));
        }
        borrowed.linked = present;
        // A mount follows links, which could lead it past what hides their target.
        borrowed.mounted.iter().map(|name| on_host(name)).filter(|entry| !entry.is_symlink()).collect()
    }

    fn make_mount_point(&self, name: &OsStr, borrowed: &mut Borrowed) {
        let Ok(theirs) = on_host(name).symlink_metadata() else { return };
        if theirs.is_symlink() || borrowed.mounted.contains(name) {
            return;
        }
        let path = self.folder.join(name);
        let _ = fs::remove_file(&path);
        let made =
            if theirs.is_dir() { fs::create_dir_all(&path) } else { File::create_new(&path).map(drop) };
        if made.is_ok() {
            borrowed.mounted.insert(name.to_owned());
        }
    }

    fn is_link(&self, name: &OsStr) -> bool {
        fs::read_link(self.folder.join(name)).is_ok_and(|target| target.starts_with(HOST))
    }

    fn is_private(&self, name: &OsStr, borrowed: &Borrowed) -> bool {
        self.folder.join(name).symlink_metadata().is_ok()
            && !borrowed.mounted.contains(name)
            && !self.is_link(name)
    }

    /// `path` is an entry of `/tmp`, or [`HOST`].
    pub(super) fn redirect(&self, path: &Path) -> Option<PathBuf> {
        if path == Path::new(HOST) {
            return Some(SYSTEM.into());
        }
        let (name, mut borrowed) = (path.file_name()?, lock(&self.borrowed));
        let ours = self.folder.join(name);
        if path.symlink_metadata().is_ok() {
            return self.is_private(name, &borrowed).then_some(ours);
        }
        // The user's entry has gone, and what stood for it would be in the way.
        if borrowed.mounted.remove(name) || self.is_link(name) {
            let _ = fs::remove_dir(&ours).or_else(|_| fs::remove_file(&ours));
        }
        Some(ours)
    }

    /// Links the private entries that `command` names into the host's `/tmp`, where the names are free.
    pub(super) fn share(&self, command: &str) {
        let borrowed = lock(&self.borrowed);
        for name in named_in(command).filter(|name| self.is_private(name, &borrowed)) {
            let _ = symlink(self.folder.join(name), on_host(name));
        }
    }
}

fn on_host(name: &OsStr) -> PathBuf {
    Path::new(SYSTEM).join(name)
}

fn named_in(command: &str) -> impl Iterator<Item = &OsStr> {
    let ends_name = |c: char| c.is_whitespace() || "/'\"`;:,|&<>()".contains(c);
    let names = command.split("/tmp/").skip(1).filter_map(move |rest| rest.split(ends_name).next());
    names.filter(|name| !matches!(*name, "" | "." | "..")).map(OsStr::new)
}
