//! The log file: JSON Lines with one writer, read so that damage loses only what it touched.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use drover_kernel::Ancestry;
use drover_protocol::{Entry, FORMAT};
use serde::Deserialize;

/// The one handle through which a log grows. It holds a lock on the file.
#[derive(Debug)]
pub(crate) struct Writer {
    file: File,
    /// The file ends in the middle of a line.
    torn: bool,
}

impl Writer {
    /// Opens or creates a log. Fails with [`io::ErrorKind::WouldBlock`] while another process has it.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(io::ErrorKind::WouldBlock.into()),
            // Some network file systems have no locks, which is no reason to refuse to work.
            Err(TryLockError::Error(error)) => tracing::warn!("cannot lock {}: {error}", path.display()),
            Ok(()) => {}
        }
        let mut last = [b'\n'];
        if let Some(offset) = file.metadata()?.len().checked_sub(1) {
            file.read_exact_at(&mut last, offset)?;
        }
        Ok(Self { file, torn: last != [b'\n'] })
    }

    /// Hands the entry to the operating system in one write, so that it outlives the process.
    pub(crate) fn append(&mut self, entry: &Entry) -> io::Result<()> {
        let mut line = if self.torn { vec![b'\n'] } else { Vec::new() };
        serde_json::to_writer(&mut line, entry)?;
        line.push(b'\n');
        let written = self.file.write_all(&line);
        self.torn = written.is_err();
        written
    }

    /// Writes a line that stands for one that was lost.
    pub(crate) fn mark_damage(&mut self) -> io::Result<()> {
        self.file.write_all(b"lost\n")
    }

    /// Makes what was written outlive a power cut.
    pub(crate) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

impl Drop for Writer {
    /// Closing would not be enough: a child that is being started shares the lock until it execs.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

/// Gives `visit` each intact entry until it breaks off. Returns how many lines were damaged.
pub(crate) fn read(path: &Path, mut visit: impl FnMut(Entry) -> ControlFlow<()>) -> io::Result<usize> {
    let mut damaged = 0;
    for (number, line) in BufReader::new(File::open(path)?).split(b'\n').enumerate() {
        let line = line?;
        if number == 0 {
            check_format(&line)?;
        }
        let mut intact = !line.contains(&0);
        // A crash can leave a run of NULs in place of a block, with whole records on either side.
        for record in line.split(|byte| *byte == 0).filter(|record| !record.trim_ascii().is_empty()) {
            match serde_json::from_slice(record).map(&mut visit) {
                Ok(ControlFlow::Break(())) => return Ok(damaged),
                Ok(ControlFlow::Continue(())) => {}
                Err(_) => intact = false,
            }
        }
        damaged += usize::from(!intact);
    }
    Ok(damaged)
}

/// The entries that the conversation rests on. Only the lines of rewinds are parsed to find that out.
pub(crate) fn ancestry(path: &Path) -> io::Result<Ancestry> {
    const MARK: &[u8] = br#""type":"rewound""#;
    let mut rewinds = Vec::new();
    for line in BufReader::new(File::open(path)?).split(b'\n') {
        for record in line?.split(|byte| *byte == 0) {
            // The type follows two numbers, at the start of the record.
            if record[..record.len().min(96)].windows(MARK.len()).any(|here| here == MARK) {
                rewinds.extend(serde_json::from_slice::<Entry>(record));
            }
        }
    }
    Ok(Ancestry::of(&rewinds))
}

fn check_format(first_line: &[u8]) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_slice(first_line) {
        Ok(Versioned { format }) if format > FORMAT => Err(io::Error::other(format!(
            "it has format {format} and this drover reads up to {FORMAT}; upgrade drover to open it"
        ))),
        _ => Ok(()),
    }
}
