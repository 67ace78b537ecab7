//! The stored embeddings of one model: a file that processes append to, and that is rewritten when spoilt or stale.
//!
//! A record is a key, a length, a byte for each dimension, and a checksum. One that is lost is only asked for again.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};

const HEADER: usize = 12;

pub(crate) struct Vectors {
    path: PathBuf,
    known: HashMap<u64, Vec<i8>>,
}

impl Vectors {
    /// Keeps only the vectors of `live` keys.
    pub(crate) fn load(folder: &Path, model: &str, live: &[u64]) -> Self {
        let path = folder.join(&blake3::hash(model.as_bytes()).to_hex()[..16]);
        let (bytes, live): (_, HashSet<_>) = (fs::read(&path).unwrap_or_default(), live.iter().collect());
        let (mut rest, mut known, mut records) = (&bytes[..], HashMap::default(), 0);
        while let Some((key, vector, after)) = decode(rest) {
            if live.contains(&key) {
                known.insert(key, vector.iter().map(|byte| byte.cast_signed()).collect());
            }
            (rest, records) = (after, records + 1);
        }
        let vectors = Self { path, known };
        if (!rest.is_empty() || records > 2 * live.len())
            && let Err(error) = vectors.rewrite(folder)
        {
            tracing::warn!("cannot tidy {}: {error}", vectors.path.display());
        }
        vectors
    }

    pub(crate) fn get(&self, key: u64) -> Option<&[i8]> {
        self.known.get(&key).map(Vec::as_slice)
    }

    /// They are known from now on, even if they cannot be saved.
    pub(crate) fn add(&mut self, vectors: impl Iterator<Item = (u64, Vec<i8>)>) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.known.extend(vectors.inspect(|(key, vector)| bytes.extend(encode(*key, vector))));
        self.path.parent().map(fs::create_dir_all).transpose()?;
        OpenOptions::new().create(true).append(true).open(&self.path)?.write_all(&bytes)
    }

    fn rewrite(&self, folder: &Path) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(
            &self.known.iter().flat_map(|(key, vector)| encode(*key, vector)).collect::<Vec<_>>(),
        )?;
        Ok(file.persist(&self.path).map(drop)?)
    }
}

/// Keeps a vector's direction, in a quarter of the space.
pub(crate) fn quantise(vector: &[f32]) -> Vec<i8> {
    let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    vector.iter().map(|value| (value / largest * 127.0).round() as i8).collect()
}

/// Absent for vectors of different lengths, which come from different models.
pub(crate) fn cosine(a: &[i8], b: &[i8]) -> Option<f32> {
    let dot =
        |a: &[i8], b: &[i8]| a.iter().zip(b).map(|(a, b)| i64::from(*a) * i64::from(*b)).sum::<i64>() as f32;
    (a.len() == b.len()).then(|| dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(1.0))
}

fn encode(key: u64, vector: &[i8]) -> Vec<u8> {
    let mut record = [&key.to_le_bytes()[..], &(vector.len() as u32).to_le_bytes()].concat();
    record.extend(vector.iter().map(|value| value.cast_unsigned()));
    record.extend(crc32fast::hash(&record).to_le_bytes());
    record
}

fn decode(bytes: &[u8]) -> Option<(u64, &[u8], &[u8])> {
    let (key, rest) = bytes.split_first_chunk()?;
    let (record, rest) =
        bytes.split_at_checked(HEADER + u32::from_le_bytes(*rest.first_chunk()?) as usize)?;
    let (sum, rest) = rest.split_first_chunk()?;
    (crc32fast::hash(record) == u32::from_le_bytes(*sum))
        .then(|| (u64::from_le_bytes(*key), &record[HEADER..], rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_record_costs_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let load = || Vectors::load(folder.path(), "model", &[1, 2, 3]);
        load().add([(1, quantise(&[0.5, -1.0])), (2, vec![1, 1])].into_iter()).unwrap();
        let bytes = fs::read(load().path).unwrap();
        fs::write(load().path, &bytes[..bytes.len() - 1]).unwrap();
        load().add([(3, vec![2, 2])].into_iter()).unwrap();
        let vectors = load();
        assert_eq!([1, 2, 3].map(|key| vectors.get(key)), [Some(&[64, -127][..]), None, Some(&[2, 2])]);
    }
}
