//! Stores a snapshot as one blob for each folder, and loads it back.
//!
//! A listing is a postcard list of [`Record`]s, and names each subfolder by the digest of its listing. So one
//! digest names a whole snapshot, and a change rewrites only the folders above it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use drover_protocol::UnsavedReason;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::error::Error;
use crate::snapshot::{Content, Entry, Folder};
use crate::store::{Batch, Blob, Store};

#[derive(Serialize, Deserialize)]
struct Record<'a> {
    name: &'a [u8],
    stamp: u64,
    size: u64,
    inode: u64,
    mode: u16,
    is_folder: bool,
    racy: bool,
    content: Stored<'a>,
}

#[derive(Serialize, Deserialize)]
enum Stored<'a> {
    File(Digest),
    Symlink(&'a [u8]),
    Folder(Digest),
    /// An index into [`REASONS`].
    Unsaved(u8),
}

/// The order is part of the format.
const REASONS: [UnsavedReason; 6] = [
    UnsavedReason::Unreadable,
    UnsavedReason::TooLarge,
    UnsavedReason::OverBudget,
    UnsavedReason::IgnoredFolder,
    UnsavedReason::Special,
    UnsavedReason::Private,
];

/// Saves the listings that are new, and returns the digest of this one.
pub(crate) fn save(folder: &mut Arc<Folder>, batch: &mut Batch) -> Result<Digest, Error> {
    if let Some(digest) = folder.digest {
        return Ok(digest);
    }
    let folder = Arc::get_mut(folder).expect("only saved folders are shared");
    let mut records = Vec::with_capacity(folder.entries.len());
    for entry in &mut folder.entries {
        let content = match &mut entry.content {
            Content::File(digest) => Stored::File(*digest),
            Content::Symlink(target) => Stored::Symlink(target.as_bytes()),
            Content::Folder(below) => Stored::Folder(save(below, batch)?),
            Content::Unsaved(reason) => {
                Stored::Unsaved(REASONS.iter().position(|r| r == reason).unwrap_or(0) as u8)
            }
            Content::Unread => Stored::Unsaved(0),
        };
        let Entry { stamp, size, inode, mode, is_folder, racy, .. } = *entry;
        records.push(Record {
            name: entry.name.as_bytes(),
            stamp,
            size,
            inode,
            mode,
            is_folder,
            racy,
            content,
        });
    }
    let listing = postcard::to_allocvec(&records).expect("records are plain data");
    let digest = batch.add(Blob::new(&listing))?;
    folder.digest = Some(digest);
    folder.add_up();
    Ok(digest)
}

/// Loads a snapshot. A subfolder whose listing was pruned comes back unlisted, and clears `whole`.
pub(crate) fn load(store: &Store, digest: Digest, whole: &mut bool) -> Result<Option<Arc<Folder>>, Error> {
    let listing = store.get(digest)?;
    let Some(records) = listing.as_deref().and_then(|bytes| postcard::from_bytes::<Vec<Record>>(bytes).ok())
    else {
        *whole = false;
        return Ok(None);
    };
    let mut entries = Vec::with_capacity(records.len());
    for Record { name, stamp, size, inode, mode, is_folder, racy, content } in records {
        let content = match content {
            Stored::File(digest) => Content::File(digest),
            Stored::Symlink(target) => Content::Symlink(OsStr::from_bytes(target).into()),
            Stored::Folder(digest) => load(store, digest, whole)?
                .map_or(Content::Unsaved(UnsavedReason::Unreadable), Content::Folder),
            Stored::Unsaved(index) => {
                Content::Unsaved(*REASONS.get(usize::from(index)).unwrap_or(&REASONS[0]))
            }
        };
        let name = OsStr::from_bytes(name).into();
        entries.push(Entry { name, stamp, size, inode, mode, is_folder, racy, content });
    }
    Ok(Some(Arc::new(Folder { digest: Some(digest), ..Folder::new(entries, false) })))
}
