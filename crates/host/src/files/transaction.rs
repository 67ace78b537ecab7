//! Makes several changes to the disk, and takes them all back if one fails.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{Problem, disk};

/// The changes so far. End it with [`commit`](Self::commit) or [`abort`](Self::abort).
#[derive(Debug, Default)]
pub(super) struct Transaction<'a>(Vec<Done<'a>>);

#[derive(Debug)]
enum Done<'a> {
    MadeFolder(&'a Path),
    Made(&'a Path),
    Overwrote(&'a Path, &'a [u8]),
    /// A deleted file waits under another name, so that undoing it restores all that it was.
    SetAside(&'a Path, TempPath),
}

impl<'a> Transaction<'a> {
    pub(super) fn create(
        &mut self,
        path: &'a Path,
        content: &[u8],
        permissions: Option<Permissions>,
    ) -> Result<(), Problem> {
        let missing: Vec<&Path> = path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(folder).map_err(Problem::Io)?;
            self.0.push(Done::MadeFolder(folder));
        }
        let mut file = File::create_new(path).map_err(Problem::Io)?;
        self.0.push(Done::Made(path));
        if let Some(permissions) = permissions {
            file.set_permissions(permissions)?;
        }
        Ok(file.write_all(content)?)
    }

    pub(super) fn overwrite(
        &mut self,
        path: &'a Path,
        former: &'a [u8],
        content: &[u8],
    ) -> Result<(), Problem> {
        disk::overwrite(path, content)?;
        self.0.push(Done::Overwrote(path, former));
        Ok(())
    }

    pub(super) fn delete(&mut self, path: &'a Path) -> Result<(), Problem> {
        let folder = path.parent().ok_or(Problem::Folder)?;
        let aside = tempfile::Builder::new().prefix(".drover-").tempfile_in(folder)?.into_temp_path();
        fs::rename(path, &aside)?;
        self.0.push(Done::SetAside(path, aside));
        Ok(())
    }

    /// Removes the files that were set aside.
    pub(super) fn commit(self) {}

    /// Undoes everything because of `cause`, and returns what to report.
    pub(super) fn abort(self, cause: Problem) -> Problem {
        let stuck: Vec<String> = self
            .0
            .into_iter()
            .rev()
            .filter_map(|done| done.undo().err())
            .map(|path| path.display().to_string())
            .collect();
        if stuck.is_empty() {
            cause
        } else {
            Problem::NotUndone { cause: Box::new(cause), paths: stuck.join(", ") }
        }
    }
}

impl Done<'_> {
    /// The error is the path that is left changed.
    fn undo(self) -> Result<(), PathBuf> {
        let left = |path: &Path, result: io::Result<()>| result.map_err(|_| path.to_owned());
        match self {
            Self::MadeFolder(path) => left(path, fs::remove_dir(path)),
            Self::Made(path) => left(path, fs::remove_file(path)),
            Self::Overwrote(path, former) => disk::overwrite(path, former).map_err(|_| path.to_owned()),
            Self::SetAside(path, mut aside) => {
                aside.disable_cleanup(true);
                left(&aside, fs::rename(&aside, path))
            }
        }
    }
}
