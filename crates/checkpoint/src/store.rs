//! Keeps content by digest, in one SQLite database that all sessions and workspaces share.
//!
//! Format 1 has these tables:
//!
//! - `blobs` gives each digest its body, stored size and time of last use.
//! - `bodies` holds a byte for the encoding (0 plain, 1 an LZ4 block after its length), then the content.
//!   It is apart so that noting a use does not rewrite it.
//! - `snapshots` names each workspace's latest snapshot, and the epoch in which that was known to be whole.
//! - `epoch` holds one random number, which changes whenever something is removed.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, TransactionBehavior, params};

use crate::digest::Digest;
use crate::error::Error;

pub(crate) const DATABASE: &str = "store.db";
const FORMAT: i64 = 1;
const SCHEMA: &str = "
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE blobs (digest BLOB PRIMARY KEY, body INT NOT NULL, size INT NOT NULL, used INT NOT NULL) WITHOUT ROWID;
    CREATE TABLE bodies (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE snapshots (root BLOB PRIMARY KEY, digest BLOB NOT NULL, epoch INT NOT NULL) WITHOUT ROWID;
    CREATE TABLE epoch (value INT NOT NULL);
    INSERT INTO epoch VALUES (random());
    PRAGMA user_version = 1;
    COMMIT;";
const PLAIN: u8 = 0;
const LZ4: u8 = 1;
/// A batch is written when it reaches either limit. They bound memory, and how long other processes wait.
pub(crate) const BATCH_BYTES: usize = 4 << 20;
pub(crate) const BATCH_BLOBS: usize = 8192;

/// Content that is ready to be stored.
pub(crate) struct Blob {
    pub(crate) digest: Digest,
    body: Vec<u8>,
}

impl Blob {
    pub(crate) fn new(content: &[u8]) -> Self {
        let packed = (content.len() >= 128).then(|| lz4_flex::compress_prepend_size(content));
        let body = match packed.filter(|packed| packed.len() < content.len()) {
            Some(packed) => [&[LZ4], &packed[..]].concat(),
            None => [&[PLAIN], content].concat(),
        };
        Self { digest: Digest::of(content), body }
    }
}

fn unpack(body: &[u8]) -> Option<Vec<u8>> {
    match body.split_first()? {
        (&PLAIN, content) => Some(content.to_vec()),
        (&LZ4, packed) => {
            let (size, block) = packed.split_first_chunk()?;
            let size = u32::from_le_bytes(*size) as usize;
            // LZ4 cannot shrink anything further, so a larger size is damage and must not be allocated.
            (size / 255 <= block.len()).then(|| lz4_flex::decompress(block, size).ok())?
        }
        _ => None,
    }
}

pub(crate) struct Store {
    pub(crate) folder: PathBuf,
    /// With the database's inode, to notice that the user has deleted the folder.
    open: Mutex<Option<(Connection, u64)>>,
}

impl Store {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, open: Mutex::new(None) }
    }

    pub(crate) fn with<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let inode = || fs::metadata(self.folder.join(DATABASE)).map_or(0, |metadata| metadata.ino());
        let current = match open.take().filter(|(_, opened)| *opened == inode()) {
            Some(current) => current,
            None => (self.connect()?, inode()),
        };
        work(&mut open.insert(current).0).map_err(|error| self.explain(&error))
    }

    pub(crate) fn write<T>(
        &self,
        work: impl FnOnce(&Transaction) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        self.with(|db| {
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = work(&transaction)?;
            transaction.commit().map(|()| value)
        })
    }

    fn connect(&self) -> Result<Connection, Error> {
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            File::open(&self.folder)
        };
        let lock =
            lock().map_err(|error| Error::Store { store: self.folder.clone(), reason: error.to_string() })?;
        // SQLite does not wait for its turn to switch a new database to WAL. Where folders cannot be locked,
        // the loser of that race gets an error and tries again on its next call.
        let _ = lock.lock();
        let connect = || {
            let db = Connection::open(self.folder.join(DATABASE))?;
            db.busy_timeout(Duration::from_secs(10))?;
            // Closing would otherwise sync to disk, which delays the exit.
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            let format: i64 = db.query_row("PRAGMA user_version", [], |row| row.get(0))?;
            if format == 0 {
                db.execute_batch("PRAGMA synchronous = OFF")?;
                db.execute_batch(SCHEMA)?;
            }
            db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304")?;
            Ok((db, format))
        };
        match connect().map_err(|error| self.explain(&error))? {
            (_, format) if format > FORMAT => Err(Error::Newer { store: self.folder.clone(), format }),
            (db, _) => Ok(db),
        }
    }

    fn explain(&self, error: &rusqlite::Error) -> Error {
        let store = self.folder.clone();
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Error::Damaged { store },
            _ => Error::Store { store, reason: error.to_string() },
        }
    }

    /// Damaged content counts as missing, and is dropped so that it can be saved again.
    pub(crate) fn get(&self, digest: Digest) -> Result<Option<Vec<u8>>, Error> {
        let body: Option<Vec<u8>> = self.with(|db| {
            db.prepare_cached("SELECT data FROM blobs JOIN bodies ON id = body WHERE digest = ?")?
                .query_row([digest.0], |row| row.get(0))
                .optional()
        })?;
        let Some(body) = body else { return Ok(None) };
        let content = unpack(&body).filter(|content| Digest::of(content) == digest);
        if content.is_none() {
            self.write(|db| remove(db, digest, i64::MAX).and_then(|()| next_epoch(db)))?;
        }
        Ok(content)
    }

    pub(crate) fn missing(
        &self,
        digests: impl IntoIterator<Item = Digest>,
    ) -> Result<HashSet<Digest>, Error> {
        self.with(|db| {
            let db = db.transaction()?;
            let mut find = db.prepare_cached("SELECT 1 FROM blobs WHERE digest = ?")?;
            let mut missing = HashSet::new();
            for digest in digests {
                if !find.exists([digest.0])? {
                    missing.insert(digest);
                }
            }
            Ok(missing)
        })
    }

    /// Moves content to the back of the queue for eviction.
    pub(crate) fn touch(&self, digests: &[Digest]) -> Result<(), Error> {
        if digests.is_empty() {
            return Ok(());
        }
        let now = now();
        self.write(|db| digests.iter().try_for_each(|digest| touch(db, *digest, now).map(drop)))
    }

    pub(crate) fn epoch(&self) -> Result<i64, Error> {
        self.with(|db| db.prepare_cached("SELECT value FROM epoch")?.query_row([], |row| row.get(0)))
    }

    pub(crate) fn latest_snapshot(&self, root: &Path) -> Result<Option<(Digest, i64)>, Error> {
        self.with(|db| {
            let sql = "SELECT digest, epoch FROM snapshots WHERE root = ?";
            db.query_row(sql, [root.as_os_str().as_bytes()], |row| Ok((Digest(row.get(0)?), row.get(1)?)))
                .optional()
        })
    }

    pub(crate) fn set_latest_snapshot(&self, root: &Path, digest: Digest, epoch: i64) -> Result<(), Error> {
        self.write(|db| {
            db.prepare_cached("REPLACE INTO snapshots VALUES (?, ?, ?)")?
                .execute(params![root.as_os_str().as_bytes(), digest.0, epoch])
                .map(drop)
        })
    }

    /// Makes what is stored survive a power cut as well as a crash, and empties the write-ahead log.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.with(|db| db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())))
    }
}

/// Blobs on their way into the store. They are not all there until `flush` returns.
pub(crate) struct Batch<'a> {
    store: &'a Store,
    blobs: Vec<Blob>,
    bytes: usize,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(store: &'a Store) -> Self {
        Self { store, blobs: Vec::new(), bytes: 0 }
    }

    pub(crate) fn add(&mut self, blob: Blob) -> Result<Digest, Error> {
        let digest = blob.digest;
        self.bytes += blob.body.len();
        self.blobs.push(blob);
        if self.bytes >= BATCH_BYTES || self.blobs.len() >= BATCH_BLOBS {
            self.flush()?;
        }
        Ok(digest)
    }

    pub(crate) fn flush(&mut self) -> Result<(), Error> {
        if self.blobs.is_empty() {
            return Ok(());
        }
        self.bytes = 0;
        // In the order of the index, each of its pages is visited once.
        self.blobs.sort_unstable_by_key(|blob| blob.digest.0);
        let now = now();
        self.store.write(|db| {
            let mut add_body = db.prepare_cached("INSERT INTO bodies (data) VALUES (?)")?;
            let mut add_blob = db.prepare_cached("INSERT INTO blobs VALUES (?, ?, ?, ?)")?;
            for Blob { digest, body } in self.blobs.drain(..) {
                if !touch(db, digest, now)? {
                    add_blob.execute(params![digest.0, add_body.insert([&body])?, body.len() as i64, now])?;
                }
            }
            Ok(())
        })
    }
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64
}

fn touch(db: &Transaction, digest: Digest, now: i64) -> rusqlite::Result<bool> {
    Ok(db.prepare_cached("UPDATE blobs SET used = ? WHERE digest = ?")?.execute(params![now, digest.0])? > 0)
}

/// Removes a blob, unless it was used after `used`. The same transaction must call [`next_epoch`].
pub(crate) fn remove(db: &Transaction, digest: Digest, used: i64) -> rusqlite::Result<()> {
    let key = params![digest.0, used];
    db.prepare_cached(
        "DELETE FROM bodies WHERE id = (SELECT body FROM blobs WHERE digest = ? AND used <= ?)",
    )?
    .execute(key)?;
    db.prepare_cached("DELETE FROM blobs WHERE digest = ? AND used <= ?")?.execute(key).map(drop)
}

/// Tells every process to check that the content of its snapshot is still there.
pub(crate) fn next_epoch(db: &Transaction) -> rusqlite::Result<()> {
    db.execute_batch(
        "UPDATE epoch SET value = random();
         DELETE FROM snapshots WHERE NOT EXISTS (SELECT 1 FROM blobs WHERE blobs.digest = snapshots.digest)",
    )
}
