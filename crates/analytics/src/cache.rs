//! Keeps each session's counts in one file, so that only logs which have changed are read again.
//!
//! The file is a version, a checksum and the data. It is replaced whole, so readers need no lock, and one that is
//! damaged or of another version is rebuilt from the logs.

use std::collections::HashMap;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::logs::{self, Counted, Stamp};
use crate::params::Day;
use crate::{Error, Measure};

const VERSION: &[u8] = b"drover analytics 1\n";
const FOLDER: &str = "analytics";
const FILE: &str = "counts";

/// What is counted, and its name.
pub(crate) type Key = (Measure, String);
/// Amounts, each after the place of its key in [`Cache::keys`].
pub(crate) type Amounts = Vec<(usize, i64)>;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Cache {
    pub(crate) keys: Vec<Key>,
    pub(crate) sessions: Vec<Session>,
    /// How many logs could not be read. They are tried again each time.
    #[serde(skip)]
    pub(crate) unreadable: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Session {
    id: String,
    stamp: Stamp,
    pub(crate) user: String,
    pub(crate) client: String,
    pub(crate) days: Vec<(Day, Amounts)>,
}

impl Cache {
    /// The counts of the logs as they are now.
    pub(crate) fn current(home: &Path) -> Result<Self, Error> {
        let folder = home.join(FOLDER);
        let Self { keys, sessions, .. } = Self::load(&folder.join(FILE)).unwrap_or_default();
        let mut known: HashMap<_, _> =
            sessions.into_iter().map(|session| (session.id.clone(), session)).collect();
        let (mut cache, mut fresh) = (Self { keys, ..Self::default() }, Vec::new());
        let mut dropped = false;
        for (path, stamp) in logs::list(home)? {
            let id = path.file_name().unwrap_or_default().to_string_lossy();
            match known.remove(&*id) {
                Some(session) if session.stamp == stamp => cache.sessions.push(session),
                stale => {
                    dropped |= stale.is_some();
                    fresh.push((id.into_owned(), stamp, path));
                }
            }
        }
        if !dropped && known.is_empty() && fresh.is_empty() {
            return Ok(cache);
        }
        let (mut places, kept) = (cache.drop_unused_keys(), cache.sessions.len());
        for (id, stamp, path) in fresh {
            match logs::count(&path) {
                Ok(counted) => cache.insert(id, stamp, counted, &mut places),
                Err(error) => {
                    tracing::warn!("the figures leave out {}: {error}", path.display());
                    cache.unreadable += 1;
                }
            }
        }
        if (dropped || !known.is_empty() || cache.sessions.len() > kept)
            && let Err(error) = cache.save(&folder)
        {
            tracing::warn!(
                "cannot keep the counts in {}, so every report reads the logs: {error}",
                folder.display()
            );
        }
        Ok(cache)
    }

    fn insert(&mut self, id: String, stamp: Stamp, counted: Counted, places: &mut HashMap<Key, usize>) {
        let mut place = |key: Key| {
            *places.entry(key).or_insert_with_key(|key| {
                self.keys.push(key.clone());
                self.keys.len() - 1
            })
        };
        let mut days = Vec::new();
        for (day, amounts) in counted.days {
            days.push((day, amounts.into_iter().map(|(key, amount)| (place(key), amount)).collect()));
        }
        self.sessions.push(Session { id, stamp, user: counted.user, client: counted.client, days });
    }

    /// Leaves no name of a deleted session behind. Gives the place of each key that stays.
    fn drop_unused_keys(&mut self) -> HashMap<Key, usize> {
        let old = std::mem::take(&mut self.keys);
        let mut moved = vec![None; old.len()];
        let days = self.sessions.iter_mut().flat_map(|session| &mut session.days);
        for (place, _) in days.flat_map(|(_, amounts)| amounts) {
            let was = *place;
            *place = *moved[was].get_or_insert_with(|| {
                self.keys.push(old[was].clone());
                self.keys.len() - 1
            });
        }
        self.keys.iter().cloned().zip(0..).collect()
    }

    fn load(path: &Path) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let (checksum, data) = bytes.strip_prefix(VERSION)?.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        (blake3::hash(data) == *checksum).then(|| postcard::from_bytes(data).ok())?
    }

    fn save(&self, folder: &Path) -> io::Result<()> {
        let data = postcard::to_allocvec(self).map_err(io::Error::other)?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        [VERSION, blake3::hash(&data).as_bytes(), &data].iter().try_for_each(|part| file.write_all(part))?;
        file.persist(folder.join(FILE))?;
        Ok(())
    }
}
