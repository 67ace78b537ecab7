//! Opens, loads and overwrites single files without hanging on them or losing what they are.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use tempfile::NamedTempFile;

use super::Problem;
use crate::WHOLE_LIMIT;

/// Opens a regular file. Anything else is refused unopened, since opening a pipe or device has effects.
pub(super) fn open(path: &Path, options: &mut OpenOptions) -> Result<(File, Metadata), Problem> {
    let regular = |metadata: Metadata| match metadata.file_type() {
        kind if kind.is_file() => Ok(metadata),
        kind if kind.is_dir() => Err(Problem::Folder),
        _ => Err(Problem::Special),
    };
    regular(fs::metadata(path)?)?;
    // The path may have become a pipe, or a link to somewhere that nobody approved, since it was resolved.
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path)?;
    let metadata = regular(file.metadata()?)?;
    Ok((file, metadata))
}

pub(super) fn load(path: &Path) -> Result<Vec<u8>, Problem> {
    let (file, metadata) = open(path, File::options().read(true))?;
    read_up_to(file, metadata.len(), WHOLE_LIMIT)
}

/// `size` is only a hint: a file can grow, and those in `/proc` claim to be empty.
pub(super) fn read_up_to(file: impl Read, size: u64, limit: usize) -> Result<Vec<u8>, Problem> {
    if size > limit as u64 {
        return Err(Problem::TooLarge);
    }
    let mut content = Vec::with_capacity(size as usize);
    file.take(limit as u64 + 1).read_to_end(&mut content)?;
    if content.len() > limit { Err(Problem::TooLarge) } else { Ok(content) }
}

/// Replaces the content of an existing file: in one step where a new file can be its exact stand-in, and
/// otherwise in place. After an error it has its former content.
pub(super) fn overwrite(path: &Path, content: &[u8]) -> Result<(), Problem> {
    // Opening it for writing is what stops a rename from getting round a read-only mode.
    let (file, metadata) = open(path, File::options().read(true).write(true))?;
    if let Some(mut twin) = twin(path, &file, &metadata) {
        twin.as_file_mut().write_all(content)?;
        // After the write, which would clear a set-user-id bit.
        twin.as_file().set_permissions(metadata.permissions())?;
        twin.as_file().sync_data()?;
        // This fails for a file that is a mount point, as single files in containers often are.
        if twin.persist(path).is_ok() {
            return Ok(());
        }
    }
    Ok(in_place(&file, metadata.len(), content)?)
}

/// An empty file beside `path` with the same owner, if renaming it over `path` would lose nothing.
fn twin(path: &Path, file: &File, metadata: &Metadata) -> Option<NamedTempFile> {
    if metadata.nlink() > 1 || has_attributes(file) {
        return None;
    }
    let twin = tempfile::Builder::new().prefix(".drover-").tempfile_in(path.parent()?).ok()?;
    fchown(twin.as_file(), Some(metadata.uid()), Some(metadata.gid())).ok()?;
    // It may have inherited an access list from the folder.
    (!has_attributes(twin.as_file())).then_some(twin)
}

/// Extended attributes hold access lists and security labels.
fn has_attributes(file: &File) -> bool {
    rustix::fs::flistxattr(file, &mut [0_u8; 0][..]).is_ok_and(|length| length > 0)
}

/// Truncates last, so that the space for putting the former content back is never given up.
fn in_place(file: &File, former_length: u64, content: &[u8]) -> io::Result<()> {
    let mut covered = vec![0; former_length.min(content.len() as u64) as usize];
    file.read_exact_at(&mut covered, 0)?;
    if let Err(error) = file.write_all_at(content, 0) {
        file.write_all_at(&covered, 0).and_then(|()| file.set_len(former_length))?;
        return Err(error);
    }
    file.set_len(content.len() as u64)
}
