//! Reads the state of one path from disk, and says whether two states are the same.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use drover_protocol::{UnsavedReason, Version};
use rustix::fs::{Mode, OFlags};

use crate::digest::Digest;
use crate::error::Error;
use crate::place::{Places, open_parent};
use crate::store::{Batch, Blob};

pub(crate) const MAX_FILE_BYTES: u64 = 20 << 20;

/// A version and its stamp, by which it can be compared with one whose content was not kept.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Seen {
    pub(crate) version: Version,
    pub(crate) stamp: u64,
}

impl Seen {
    pub(crate) const ABSENT: Self = Self { version: Version::Absent, stamp: 0 };

    pub(crate) fn file(digest: Digest, mode: u32, inode: Option<u64>, stamp: u64) -> Self {
        let inode = inode.map(|inode| format!("{inode:x}"));
        Self { version: Version::File { digest: digest.to_string(), mode: mode & 0o7777, inode }, stamp }
    }

    pub(crate) fn folder(mode: u32, stamp: u64) -> Self {
        Self { version: Version::Folder { mode: mode & 0o7777 }, stamp }
    }

    pub(crate) fn unsaved(reason: UnsavedReason, size: u64, stamp: u64) -> Self {
        Self { version: Version::Unsaved { reason, size, stamp: format!("{stamp:x}") }, stamp }
    }

    pub(crate) fn is(&self, version: &Version) -> bool {
        match version {
            Version::Unsaved { stamp, .. } => u64::from_str_radix(stamp, 16) == Ok(self.stamp),
            _ => alike(&self.version, version),
        }
    }

    pub(crate) fn same(&self, other: &Self) -> bool {
        self.is(&other.version) || other.is(&self.version)
    }
}

/// Gaining or losing a hard link does not change a file.
pub(crate) fn alike(a: &Version, b: &Version) -> bool {
    match (a, b) {
        (Version::File { digest, mode, .. }, Version::File { digest: other, mode: other_mode, .. }) => {
            digest == other && mode == other_mode
        }
        (Version::Unsaved { stamp, .. }, Version::Unsaved { stamp: other, .. }) => stamp == other,
        // As paths, `a/` and `a` would be equal.
        (Version::Symlink { target }, Version::Symlink { target: other }) => {
            target.as_os_str() == other.as_os_str()
        }
        _ => a == b,
    }
}

pub(crate) fn digest_of(version: &Version) -> Option<Digest> {
    match version {
        Version::File { digest, .. } => Digest::parse(digest),
        _ => None,
    }
}

pub(crate) fn shared_inode(metadata: &Metadata) -> Option<u64> {
    (metadata.is_file() && metadata.nlink() > 1).then(|| metadata.ino())
}

/// Sums up the metadata that changes with a file's content. For a folder it is the identity, which outlasts
/// changes inside it and a rename. Stamps are logged and stored, so the formula is part of the format.
pub(crate) fn stamp(metadata: &Metadata, path: impl FnOnce() -> PathBuf) -> u64 {
    let mix = |parts: &[u64]| {
        parts.iter().fold(1, |sum: u64, part| {
            let product = (sum ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            product ^ (product >> 29)
        })
    };
    if metadata.is_file() || metadata.is_symlink() {
        let times = [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()];
        return mix(&[
            metadata.ino(),
            metadata.len(),
            metadata.mode().into(),
            mix(&times.map(i64::cast_unsigned)),
        ]);
    }
    // A new folder often gets the inode of the one that was just deleted.
    let born = metadata.created().ok().filter(|_| !is_overlay(metadata, path));
    let born = born.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    mix(&[metadata.ino(), born.as_nanos() as u64])
}

/// On overlayfs, as in a container, a folder gets a new birth time at the first write inside it.
#[cfg(target_os = "linux")]
fn is_overlay(metadata: &Metadata, path: impl FnOnce() -> PathBuf) -> bool {
    rustix::fs::major(metadata.dev()) == 0
        && rustix::fs::statfs(path()).is_ok_and(|fs| fs.f_type == 0x794c_7630)
}

#[cfg(not(target_os = "linux"))]
fn is_overlay(_: &Metadata, _: impl FnOnce() -> PathBuf) -> bool {
    false
}

/// Reads a regular file. It cannot be led astray, or blocked, by a symlink or a pipe that took the file's place.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, UnsavedReason> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file =
        File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(|_| UnsavedReason::Unreadable)?);
    let size = file.metadata().ok().filter(Metadata::is_file).ok_or(UnsavedReason::Unreadable)?.len();
    if size > MAX_FILE_BYTES {
        return Err(UnsavedReason::TooLarge);
    }
    let mut content = Vec::with_capacity(size as usize + 1);
    match file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content) {
        Ok(read) if read as u64 > MAX_FILE_BYTES => Err(UnsavedReason::TooLarge),
        Ok(_) => Ok(content),
        Err(_) => Err(UnsavedReason::Unreadable),
    }
}

/// The state of a path now. What lies behind a symlinked parent is another path, so this one is absent.
pub(crate) fn look(places: &Places, path: &Path) -> Seen {
    inspect(places, path).0
}

/// Like [`look`], and saves the content.
pub(crate) fn keep(places: &Places, path: &Path, batch: &mut Batch) -> Result<Seen, Error> {
    let (seen, content) = inspect(places, path);
    if let Some(content) = content {
        batch.add(Blob::new(&content))?;
    }
    Ok(seen)
}

fn inspect(places: &Places, path: &Path) -> (Seen, Option<Vec<u8>>) {
    let metadata = open_parent(path).and_then(|parent| match parent {
        Some(_) => fs::symlink_metadata(path),
        None => Err(io::ErrorKind::NotFound.into()),
    });
    let metadata = match metadata {
        Ok(metadata) => metadata,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return (Seen::ABSENT, None),
        Err(_) => return (Seen::unsaved(UnsavedReason::Unreadable, 0, 1), None),
    };
    let stamp = stamp(&metadata, || path.to_owned());
    let unsaved = |reason| Seen::unsaved(reason, if metadata.is_file() { metadata.len() } else { 0 }, stamp);
    let seen = if metadata.is_dir() {
        Seen::folder(metadata.mode(), stamp)
    } else if places.is_private(path) {
        unsaved(UnsavedReason::Private)
    } else if metadata.is_symlink() {
        match fs::read_link(path) {
            Ok(target) => Seen { version: Version::Symlink { target }, stamp },
            Err(_) => unsaved(UnsavedReason::Unreadable),
        }
    } else if metadata.is_file() {
        match read(path) {
            Ok(content) => {
                let seen = Seen::file(Digest::of(&content), metadata.mode(), shared_inode(&metadata), stamp);
                return (seen, Some(content));
            }
            Err(reason) => unsaved(reason),
        }
    } else {
        unsaved(UnsavedReason::Special)
    };
    (seen, None)
}
