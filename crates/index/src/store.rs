//! An index on disk: its schema, the lock that lets processes share it, and its repair.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tantivy::schema::{
    FAST, Field, INDEXED, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions,
};

use crate::catalogue::Catalogue;
use crate::{Corpus, Error, Fallible, Observer, Snapshot, Stamp, damaged, update};

/// Raise it with any change to the schema, the catalogue, the chunks or the terms.
const FORMAT: u32 = 1;
const POSTINGS: &str = "postings";
pub(crate) const VECTORS: &str = "vectors";
const MEMO: &str = "memo";
const LOCK: &str = "lock";
const LOCK_POLL: Duration = Duration::from_millis(10);
const NOTICEABLE_POLLS: u64 = 50;

/// The id of the chunk's document.
pub(crate) const DOCUMENT: Field = Field::from_field_id(0);
/// The chunk's number in its document.
pub(crate) const ORDINAL: Field = Field::from_field_id(1);
pub(crate) const BODY: Field = Field::from_field_id(2);
/// The terms of the symbols that it defines or lies in.
pub(crate) const NAMES: Field = Field::from_field_id(3);
/// The symbols that it defines, as they are spelled.
pub(crate) const DEFINES: Field = Field::from_field_id(4);
/// Marks a term of [`DEFINES`] as a name that the file only exports again.
pub(crate) const REEXPORT: char = '=';
/// The terms of the file's name and of its folders, on the first chunk only.
pub(crate) const FILE_NAME: Field = Field::from_field_id(5);
pub(crate) const FOLDERS: Field = Field::from_field_id(6);
/// A serialised [`Details`](crate::snapshot::Details). No text is stored: it is read from the corpus.
pub(crate) const DETAILS: Field = Field::from_field_id(7);

fn schema() -> Schema {
    let terms = TextFieldIndexing::default()
        .set_tokenizer("whitespace")
        .set_index_option(IndexRecordOption::WithFreqs);
    let mut schema = Schema::builder();
    schema.add_u64_field("document", INDEXED | FAST);
    schema.add_u64_field("ordinal", FAST);
    for name in ["body", "names", "defines", "file_name", "folders"] {
        schema.add_text_field(name, TextOptions::default().set_indexing_options(terms.clone()));
    }
    schema.add_bytes_field("details", STORED);
    schema.build()
}

/// The index of one corpus. Making one touches nothing.
pub struct Index<'a> {
    folder: PathBuf,
    corpus: &'a dyn Corpus,
}

impl<'a> Index<'a> {
    /// `shelf` is the folder that holds all of a user's indexes.
    pub fn new(shelf: &Path, corpus: &'a dyn Corpus) -> Self {
        let key = blake3::hash(&corpus.identity()).to_hex();
        Self { folder: shelf.join(format!("{}-{FORMAT}", &key[..24])), corpus }
    }

    /// Brings the index up to date, after any other process that is doing so, and opens it for searches.
    ///
    /// # Errors
    /// It was cancelled, or the index cannot be written.
    pub fn refresh(&self, observer: &dyn Observer) -> Result<Snapshot<'a>, Error> {
        let refreshed = (|| {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let postings = self.folder.join(POSTINGS);
            // Most of the time nothing has changed, so the index is opened while that is found out.
            let (listing, opened) = std::thread::scope(|threads| {
                let listing = threads.spawn(|| self.list());
                let opened = self.lock(observer).map(|lock| (lock, self.open(&postings)));
                (listing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), opened)
            });
            let (_lock, opened) = opened?;
            let updated = opened.and_then(|(snapshot, stored)| match update::backlog(&stored.1, &listing) {
                0 => Ok(snapshot),
                _ => self.update(&postings, stored, &listing, observer),
            });
            updated.or_else(|error| {
                if observer.is_cancelled() {
                    return Err(error);
                }
                tracing::debug!("building the index in {} anew: {error}", self.folder.display());
                self.update(&postings, create(&postings)?, &listing, observer)
            })
        })();
        refreshed.map_err(|error| match observer.is_cancelled() {
            true => Error::Cancelled,
            false => Error::Unusable { folder: self.folder.clone(), reason: error.to_string() },
        })
    }

    /// How many documents a refresh would have to read or drop. It costs far less memory than one.
    pub fn backlog(&self) -> usize {
        update::backlog(&Catalogue::load(&self.folder.join(POSTINGS)).unwrap_or_default(), &self.list())
    }

    fn list(&self) -> Vec<(String, Stamp)> {
        let mut listing = self.corpus.list(&self.folder.join(MEMO));
        listing.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        listing
    }

    fn open(&self, folder: &Path) -> Fallible<(Snapshot<'a>, (tantivy::Index, Catalogue))> {
        let (postings, catalogue) = open(folder)?;
        Ok((Snapshot::open(&self.folder, &postings, &catalogue, self.corpus)?, (postings, catalogue)))
    }

    fn update(
        &self,
        folder: &Path,
        (postings, mut catalogue): (tantivy::Index, Catalogue),
        listing: &[(String, Stamp)],
        observer: &dyn Observer,
    ) -> Fallible<Snapshot<'a>> {
        update::run(folder, &postings, &mut catalogue, self.corpus, listing, observer)?;
        // Its files are mapped now, so it stays whole when the next writer removes them.
        Snapshot::open(&self.folder, &postings, &catalogue, self.corpus)
    }

    /// The system drops the lock of a process that dies.
    fn lock(&self, observer: &dyn Observer) -> Fallible<File> {
        let (file, mut polls) = (File::create(self.folder.join(LOCK))?, 0);
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) if !observer.is_cancelled() => {
                    polls += 1;
                    if polls == NOTICEABLE_POLLS {
                        observer.waiting();
                    }
                    std::thread::sleep(LOCK_POLL);
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// Empties each index on `shelf` that is not being updated. The lock stays, since a process may be waiting on it.
pub fn prune(shelf: &Path) {
    for folder in fs::read_dir(shelf).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if let Ok(lock) = File::create(folder.join(LOCK))
            && lock.try_lock().is_ok()
        {
            // What cannot be removed shows in the caller's count of the disk.
            let _ = (
                [POSTINGS, VECTORS].map(|name| fs::remove_dir_all(folder.join(name))),
                fs::remove_file(folder.join(MEMO)),
            );
        }
    }
}

/// Checks every byte, since the postings' decoders trust what they read.
fn open(folder: &Path) -> Fallible<(tantivy::Index, Catalogue)> {
    let (postings, catalogue) = (tantivy::Index::open_in_dir(folder)?, Catalogue::load(folder)?);
    if postings.schema() != schema() || postings.load_metas()?.opstamp != catalogue.commit {
        return damaged("the postings are not those of the catalogue");
    }
    if !postings.validate_checksum()?.is_empty() {
        return damaged("the postings fail their checksum");
    }
    Ok((postings, catalogue))
}

fn create(folder: &Path) -> Fallible<(tantivy::Index, Catalogue)> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => fs::remove_file(folder)?,
        _ => {}
    }
    fs::create_dir(folder)?;
    let catalogue = Catalogue::default();
    catalogue.save(folder)?;
    Ok((tantivy::Index::create_in_dir(folder, schema())?, catalogue))
}
