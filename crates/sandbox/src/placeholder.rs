//! Empty folders that stand at protected paths while commands run, because a mount needs something to cover.
//!
//! Removing one would uncover it for every command, in any session, so each holds a shared lock and the last
//! to let go removes it. Its mode marks it, so one that a power cut left behind goes after the next command.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MODE: u32 = 0o1700;

#[derive(Debug)]
pub(crate) struct Placeholder {
    path: PathBuf,
    folder: File,
}

impl Placeholder {
    pub(crate) fn is_at(path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|found| found.is_dir() && found.mode() & 0o1777 == MODE)
            && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
    }

    /// Makes one, or shares the one that is there.
    #[cfg(target_os = "linux")]
    pub(crate) fn hold(path: &Path) -> std::io::Result<Self> {
        use std::io::ErrorKind::{AlreadyExists, NotFound};
        use std::os::unix::fs::DirBuilderExt;
        loop {
            match fs::DirBuilder::new().mode(MODE).create(path) {
                Err(error) if error.kind() != AlreadyExists => return Err(error),
                _ => {}
            }
            let folder = match File::open(path) {
                Err(error) if error.kind() == NotFound && !path.is_symlink() => continue,
                opened => opened?,
            };
            // Some network file systems have no locks.
            let _ = folder.lock_shared();
            // Its last holder may have removed it meanwhile.
            if path.exists() && folder.metadata()?.nlink() > 0 {
                return Ok(Self { path: path.to_owned(), folder });
            }
        }
    }

    /// Removes the one at `path`, unless it is held.
    pub(crate) fn clear(path: &Path) {
        if Self::is_at(path)
            && let Ok(folder) = File::open(path)
        {
            drop(Self { path: path.to_owned(), folder });
        }
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        if !matches!(self.folder.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            // This fails, as it should, once the user has put something in it.
            let _ = fs::remove_dir(&self.path);
        }
        let _ = self.folder.unlock();
    }
}
