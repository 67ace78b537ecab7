//! The session's private temp folder.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub(crate) const SYSTEM: &str = "/tmp";

/// Commands cannot write to its top, so they cannot swap one of its parts for a link.
#[derive(Debug)]
pub(crate) struct Temp {
    pub(crate) top: PathBuf,
    /// What `TMPDIR` names.
    pub(crate) own: PathBuf,
    /// What commands see as `/tmp`, where the system can arrange that.
    pub(crate) view: PathBuf,
}

impl Temp {
    pub(crate) fn create(workspace: &Path) -> io::Result<Self> {
        let usual = std::env::temp_dir().canonicalize().ok().filter(|base| !base.starts_with(workspace));
        let base = usual.map_or_else(|| Path::new(SYSTEM).canonicalize(), Ok)?;
        let mut builder = tempfile::Builder::new();
        let top = builder.prefix("drover-").permissions(Permissions::from_mode(0o700)).tempdir_in(base)?;
        let [own, view] = ["t", "tmp"].map(|name| top.path().join(name));
        fs::create_dir(&own)?;
        fs::create_dir(&view)?;
        Ok(Self { top: top.keep(), own, view })
    }

    pub(crate) fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.own) || path.starts_with(&self.view)
    }
}

/// Removes the folder at `top`, and the links to it that unconfined commands were given.
pub(crate) fn remove(top: &Path) {
    for entry in fs::read_dir(SYSTEM).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_symlink())
            && fs::read_link(entry.path()).is_ok_and(|target| target.starts_with(top))
        {
            let _ = fs::remove_file(entry.path());
        }
    }
    if fs::remove_dir_all(top).is_err() {
        make_writable(top);
        let _ = fs::remove_dir_all(top);
    }
}

/// Go, for one, leaves read-only folders.
fn make_writable(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_writable(&entry.path());
        }
    }
}
