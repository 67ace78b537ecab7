//! Resolves paths, and reaches their parents without following a symlink.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// The workspace and drover's own home, both resolved.
pub(crate) struct Places {
    pub(crate) root: PathBuf,
    pub(crate) home: PathBuf,
}

impl Places {
    pub(crate) fn new(root: &Path, store: &Path) -> Self {
        Self { root: resolve(root), home: resolve(store.parent().unwrap_or(store)) }
    }

    /// A workspace inside drover's home, such as a worktree, is still the user's.
    pub(crate) fn is_private(&self, path: &Path) -> bool {
        let in_own_workspace = path.starts_with(&self.root) && !self.home.starts_with(&self.root);
        path.starts_with(&self.home) && !in_own_workspace
    }
}

/// Follows every symlink in a path, also where the end of it does not exist yet.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    fn follow(mut base: PathBuf, path: &Path, hops: &mut u32) -> PathBuf {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(base.pop()),
                _ => base.push(component),
            }
            if *hops > 0
                && let Ok(target) = fs::read_link(&base)
            {
                *hops -= 1;
                base.pop();
                base = follow(base, &target, hops);
            }
        }
        base
    }
    follow(PathBuf::new(), &std::path::absolute(path).unwrap_or_else(|_| path.to_owned()), &mut 40)
}

/// Opens the folder that holds `path`. It is `None` if a parent is missing, or is a file or a symlink.
pub(crate) fn open_parent(path: &Path) -> io::Result<Option<(OwnedFd, &OsStr)>> {
    // `O_PATH` also opens a folder that may be entered but not listed.
    #[cfg(target_os = "linux")]
    let access = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    let access = OFlags::RDONLY;
    let flags = access | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;

    let (Some(parent), Some(name), true) = (path.parent(), path.file_name(), path.is_absolute()) else {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not the absolute path of a file"));
    };
    let mut folder = rustix::fs::open("/", flags, Mode::empty())?;
    for step in parent.iter().skip(1) {
        folder = match rustix::fs::openat(&folder, step, flags, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
            opened => opened?,
        };
    }
    Ok(Some((folder, name)))
}
