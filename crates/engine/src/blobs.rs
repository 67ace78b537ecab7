//! A session's pictures, stored beside its log under the hash of their bytes.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_host::image::Picture;
use drover_protocol::Image;

#[derive(Debug, Default)]
pub(crate) struct Blobs {
    folder: Option<PathBuf>,
    /// Every request carries every picture, so each is read and encoded once.
    encoded: HashMap<String, Arc<str>>,
}

impl Blobs {
    pub(crate) fn in_folder(folder: PathBuf) -> Self {
        Self { folder: Some(folder), encoded: HashMap::new() }
    }

    pub(crate) fn put(&mut self, picture: &Picture, save: bool) -> io::Result<Image> {
        let blob = blake3::hash(&picture.bytes).to_hex().to_string();
        if let Some(folder) = self.folder.as_ref().filter(|_| save) {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&picture.bytes)?;
            file.persist(folder.join(&blob))?;
        }
        self.encoded.insert(blob.clone(), BASE64_STANDARD.encode(&picture.bytes).into());
        Ok(Image { media_type: picture.media_type.into(), blob })
    }

    /// Frees the memory of pictures that can be read again.
    pub(crate) fn forget(&mut self) {
        self.encoded.clear();
    }

    /// The picture in base64, unless it is missing or is no longer what its name says.
    pub(crate) fn base64(&mut self, image: &Image) -> Option<Arc<str>> {
        if !self.encoded.contains_key(&image.blob) {
            let hash = blake3::Hash::from_hex(&image.blob).ok()?;
            let bytes = fs::read(self.folder.as_ref()?.join(&image.blob)).ok()?;
            (blake3::hash(&bytes) == hash).then_some(())?;
            self.encoded.insert(image.blob.clone(), BASE64_STANDARD.encode(bytes).into());
        }
        self.encoded.get(&image.blob).cloned()
    }
}
