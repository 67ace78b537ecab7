//! Changes one path on disk, never through a symlink.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawMode};
use rustix::io::Errno;

use crate::place::open_parent;

const WRITE: OFlags = OFlags::WRONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

fn parent(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    open_parent(path)?.ok_or_else(|| io::Error::other("one of its parents is no longer a folder"))
}

fn bits(mode: u32) -> Mode {
    Mode::from_raw_mode(mode as RawMode)
}

/// A folder has to be empty.
pub(crate) fn remove(path: &Path, is_folder: bool) -> io::Result<()> {
    let (folder, name) = parent(path)?;
    Ok(rustix::fs::unlinkat(folder, name, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })?)
}

pub(crate) fn folder(path: &Path, mode: u32) -> io::Result<()> {
    let (folder, name) = parent(path)?;
    Ok(rustix::fs::mkdirat(folder, name, bits(mode))?)
}

pub(crate) fn set_folder_mode(path: &Path, mode: u32) -> io::Result<()> {
    let (folder, name) = parent(path)?;
    set_mode(&folder, name, FileType::Directory, mode)
}

/// By name, since the mode may not allow opening it. Linux's `chmod` always follows symlinks, hence the check.
fn set_mode(folder: &OwnedFd, name: &OsStr, kind: FileType, mode: u32) -> io::Result<()> {
    if FileType::from_raw_mode(rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode) != kind {
        return Err(io::Error::other("something else has taken its place"));
    }
    Ok(rustix::fs::chmodat(folder, name, bits(mode), AtFlags::empty())?)
}

pub(crate) fn symlink(path: &Path, target: &Path) -> io::Result<()> {
    replace(path, |folder, _, draft| Ok(rustix::fs::symlinkat(target, folder, draft)?))
}

/// Replaces or creates a file in one move, so that a crash leaves the old content or the new.
pub(crate) fn file(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    replace(path, |folder, name, draft| {
        let mut file = File::from(rustix::fs::openat(
            folder,
            draft,
            WRITE | OFlags::CREATE | OFlags::EXCL,
            bits(0o600),
        )?);
        file.write_all(content)?;
        if let Ok(old) = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            // Only root may give a file away, and for anyone else it is rarely another's.
            let _ = fchown(&file, Some(old.st_uid), Some(old.st_gid));
        }
        file.set_permissions(Permissions::from_mode(mode))
    })
}

/// Writes into the existing file, so that its other hard links follow.
pub(crate) fn overwrite(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let (folder, name) = parent(path)?;
    let open = || rustix::fs::openat(&folder, name, WRITE, Mode::empty());
    let mut file = File::from(match open() {
        Err(Errno::ACCESS) => {
            set_mode(&folder, name, FileType::RegularFile, mode | 0o200).and_then(|()| Ok(open()?))?
        }
        opened => opened?,
    });
    file.write_all(content)?;
    file.set_len(content.len() as u64)?;
    if file.metadata()?.permissions().mode() & 0o7777 != mode {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    Ok(())
}

fn replace(path: &Path, make_draft: impl FnOnce(&OwnedFd, &OsStr, &str) -> io::Result<()>) -> io::Result<()> {
    let (folder, name) = parent(path)?;
    let draft = format!(".drover-undo-{:016x}", fastrand::u64(..));
    let result = make_draft(&folder, name, &draft)
        .and_then(|()| Ok(rustix::fs::renameat(&folder, &draft, &folder, name)?));
    if result.is_err() {
        let _ = rustix::fs::unlinkat(&folder, &draft, AtFlags::empty());
    }
    result
}
