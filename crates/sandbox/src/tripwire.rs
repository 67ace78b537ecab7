//! Undoes, after a command, a change to a protected path that no mount could prevent.
//!
//! A mount cannot cover a link, and some names cannot have a placeholder. Nothing is deleted, since the change
//! may have been the user's own.

use std::fs;
use std::io;
use std::path::PathBuf;

use crate::pattern::Route;
use crate::placeholder::Placeholder;

#[derive(Debug)]
pub(crate) struct Tripwire {
    /// Its folder has no link in it.
    pub(crate) path: PathBuf,
    /// The target of the link that belongs there. Without one, nothing does.
    pub(crate) link: Option<PathBuf>,
}

impl Tripwire {
    pub(crate) fn reset(&self) {
        if let Err(error) = self.try_reset() {
            tracing::warn!(%error, path = %self.path.display(), "a protected path could not be put back");
        }
    }

    fn try_reset(&self) -> io::Result<()> {
        let Self { path, link } = self;
        // This runs unconfined, so it must not be led elsewhere by a folder that has become a link.
        if path.parent().is_none_or(|folder| Route::to(folder).end != folder)
            || Placeholder::is_at(path)
            || link.as_ref().is_some_and(|link| fs::read_link(path).is_ok_and(|found| found == *link))
        {
            return Ok(());
        }
        if path.symlink_metadata().is_ok() {
            let mut aside = path.with_added_extension("blocked");
            for number in 2.. {
                if aside.symlink_metadata().is_err() {
                    break;
                }
                aside = path.with_added_extension(format!("blocked-{number}"));
            }
            fs::rename(path, aside)?;
        }
        link.iter().try_for_each(|link| std::os::unix::fs::symlink(link, path))
    }
}
