//! A flow's record: JSON Lines that any process may append to, and that each reads on from where it was.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Halt, Result};

const FORMAT: u32 = 1;

#[derive(Debug)]
pub struct Journal<E> {
    path: PathBuf,
    file: File,
    /// How many bytes [`Journal::catch_up`] has been through.
    read: u64,
    events: PhantomData<E>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry<E> {
    /// Milliseconds since the Unix epoch.
    pub at: i64,
    #[serde(flatten)]
    pub event: E,
}

/// The first line.
#[derive(Serialize, Deserialize)]
struct Heading {
    format: u32,
}

impl<E: Serialize + DeserializeOwned> Journal<E> {
    /// Makes the file and its folder if need be.
    ///
    /// # Errors
    /// They cannot be made.
    pub fn open(path: &Path) -> Result<Self> {
        crate::make_room(path)?;
        let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path);
        Ok(Self { path: path.into(), file: file.map_err(Halt::at(path))?, read: 0, events: PhantomData })
    }

    /// The entries since the last call, whoever wrote them. A line that a crash cut short is skipped.
    ///
    /// # Errors
    /// The file is unreadable, or from a newer drover.
    pub fn catch_up(&mut self) -> Result<Vec<Entry<E>>> {
        let (mut bytes, is_start) = (Vec::new(), self.read == 0);
        let read = self.file.seek(SeekFrom::Start(self.read)).and_then(|_| self.file.read_to_end(&mut bytes));
        read.map_err(Halt::at(&self.path))?;
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1));
        let mut lines = bytes.split(|byte| *byte == b'\n').peekable();
        let heading = lines.peek().filter(|_| is_start).and_then(|line| serde_json::from_slice(line).ok());
        if let Some(Heading { format }) = heading.filter(|heading: &Heading| heading.format > FORMAT) {
            let path = self.path.display();
            return Err(Halt::Broken(format!("{path} has format {format}; upgrade drover to open it")));
        }
        self.read += bytes.len() as u64;
        Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    /// The event outlives a power cut once this returns.
    ///
    /// # Errors
    /// The file cannot be written.
    pub fn append(&self, event: &E) -> Result<()> {
        self.jot(event)?;
        self.file.sync_data().map_err(Halt::at(&self.path))
    }

    /// The event outlives the process, and perhaps not a power cut.
    ///
    /// # Errors
    /// The file cannot be written.
    pub fn jot(&self, event: &E) -> Result<()> {
        let written = self.file.lock().and_then(|()| self.write(event));
        let _ = self.file.unlock();
        written.map_err(Halt::at(&self.path))
    }

    fn write(&self, event: &E) -> io::Result<()> {
        let (mut bytes, mut last) = (Vec::new(), [0]);
        match self.file.metadata()?.len().checked_sub(1) {
            Some(end) => self.file.read_exact_at(&mut last, end)?,
            None => serde_json::to_writer(&mut bytes, &Heading { format: FORMAT })?,
        }
        bytes.extend((last != [b'\n']).then_some(b'\n'));
        serde_json::to_writer(&mut bytes, &Entry { at: jiff::Timestamp::now().as_millisecond(), event })?;
        bytes.push(b'\n');
        (&self.file).write_all(&bytes)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn numbers(journal: &mut Journal<Value>) -> Vec<Value> {
        journal.catch_up().unwrap().into_iter().map(|entry| entry.event["n"].clone()).collect()
    }

    #[test]
    fn a_cut_at_any_byte_loses_only_the_line_that_it_falls_in() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let journal = Journal::open(&path).unwrap();
        (1..=2).for_each(|n| journal.jot(&json!({"n": n})).unwrap());
        let whole = std::fs::read_to_string(&path).unwrap();
        for cut in 0..=whole.len() {
            std::fs::write(&path, &whole[..cut]).unwrap();
            let mut reader = Journal::open(&path).unwrap();
            let mut seen = numbers(&mut reader);
            journal.jot(&json!({"n": 3})).unwrap();
            seen.extend(numbers(&mut reader));
            let kept = (1..=2).filter(|n| whole[..cut].contains(&format!("\"n\":{n}}}")));
            assert_eq!(seen, kept.chain([3]).map(Value::from).collect::<Vec<_>>(), "at {cut}");
        }
    }

    #[test]
    fn a_newer_format_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{\"format\":2}\n").unwrap();
        let refusal = Journal::<Value>::open(file.path()).unwrap().catch_up().unwrap_err();
        assert!(refusal.to_string().contains("upgrade drover"));
    }
}
