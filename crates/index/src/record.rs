//! Small files that are replaced whole, and carry a checksum.

use std::io::Write;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Fallible, damaged};

pub(crate) type Digest = [u8; 16];

pub(crate) fn digest(bytes: &[u8]) -> Digest {
    let mut digest = Digest::default();
    blake3::Hasher::new().update(bytes).finalize_xof().fill(&mut digest);
    digest
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Fallible<T> {
    match std::fs::read(path)?.split_first_chunk() {
        Some((sum, bytes)) if *sum == digest(bytes) => Ok(postcard::from_bytes(bytes)?),
        _ => damaged("a record fails its checksum"),
    }
}

pub(crate) fn save(path: &Path, value: &impl Serialize) -> Fallible<()> {
    let bytes = postcard::to_stdvec(value)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(&digest(&bytes))?;
    file.write_all(&bytes)?;
    file.persist(path)?;
    Ok(())
}
