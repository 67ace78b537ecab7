//! The log file: JSON Lines with one writer, read so that damage loses only what it touched.

use std::cell::RefCell;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::thread::Builder;

use drover_kernel::Ancestry;
use drover_protocol::{Entry, FORMAT};
use memchr::{memchr, memchr_iter, memmem};
use serde::Deserialize;

/// In bytes. Below this, more threads would save less than they cost.
const LONG_LOG: u64 = 1 << 20;
/// Parsing takes about three times as long as folding.
const PARSERS: usize = 2;
/// In lines.
const BATCH: usize = 256;
const BATCHES_AHEAD: usize = 8;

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
pub(crate) fn read(path: &Path, visit: impl FnMut(Entry) -> ControlFlow<()>) -> io::Result<usize> {
    read_some(path, |_| true, visit)
}

/// As [`read`], for the lines whose numbers are `wanted`.
fn read_some(
    path: &Path,
    mut wanted: impl FnMut(usize) -> bool,
    mut visit: impl FnMut(Entry) -> ControlFlow<()>,
) -> io::Result<usize> {
    let (mut damaged, mut count) = (0, 0);
    lines(path, |line| {
        if count == 0 {
            check_format(line)?;
        }
        count += 1;
        if !wanted(count - 1) {
            return Ok(ControlFlow::Continue(()));
        }
        let mut intact = memchr(0, line).is_none();
        for record in records(line) {
            // Text is checked once here, where bytes would be checked string by string.
            let entry = str::from_utf8(record).ok().and_then(|text| serde_json::from_str(text).ok());
            match entry.map(&mut visit) {
                Some(ControlFlow::Break(())) => return Ok(ControlFlow::Break(())),
                Some(ControlFlow::Continue(())) => {}
                None => intact = false,
            }
        }
        damaged += usize::from(!intact);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(damaged)
}

/// Gives `visit` the entries that the conversation rests on. A long log is parsed on other threads meanwhile.
pub(crate) fn replay(path: &Path, mut visit: impl FnMut(Entry)) -> io::Result<usize> {
    let ancestry = ancestry(path)?;
    let mut visit = |entry: Entry| {
        if ancestry.holds(entry.seq) {
            visit(entry);
        }
    };
    if path.metadata()?.len() < LONG_LOG {
        return read(path, |entry| {
            visit(entry);
            ControlFlow::Continue(())
        });
    }
    std::thread::scope(|scope| {
        let start = |share| {
            let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
            Ok((batches, Builder::new().spawn_scoped(scope, move || parse_share(path, share, &sender))?))
        };
        let (queues, parsers): (Vec<_>, Vec<_>) = (0..PARSERS).map(start).collect::<io::Result<_>>()?;
        for Batch { entries, is_last } in queues.iter().cycle().map_while(|batches| batches.recv().ok()) {
            entries.into_iter().for_each(&mut visit);
            // The log may be growing, and another parser may have seen more of it.
            if is_last {
                break;
            }
        }
        drop(queues);
        parsers.into_iter().map(|parser| parser.join().unwrap_or_else(|panic| resume_unwind(panic))).sum()
    })
}

struct Batch {
    entries: Vec<Entry>,
    is_last: bool,
}

/// The parsers take the batches of lines by turns.
fn parse_share(path: &Path, share: usize, sender: &SyncSender<Batch>) -> io::Result<usize> {
    let (entries, is_own) = (RefCell::new(Vec::new()), |number| number / BATCH % PARSERS == share);
    let wanted = |number: usize| {
        if number.is_multiple_of(BATCH) && number.checked_sub(1).is_some_and(is_own) {
            let _ = sender.send(Batch { entries: entries.take(), is_last: false });
        }
        is_own(number)
    };
    let damaged = read_some(path, wanted, |entry| {
        entries.borrow_mut().push(entry);
        ControlFlow::Continue(())
    })?;
    let _ = sender.send(Batch { entries: entries.take(), is_last: true });
    Ok(damaged)
}

/// The entries that the conversation rests on. Only the lines of rewinds are parsed to find that out.
pub(crate) fn ancestry(path: &Path) -> io::Result<Ancestry> {
    let (mark, mut rewinds) = (memmem::Finder::new(br#""type":"rewound""#), Vec::new());
    lines(path, |line| {
        // The type follows two numbers, at the start of the record.
        let marked = records(line).filter(|record| mark.find(&record[..record.len().min(96)]).is_some());
        rewinds.extend(marked.flat_map(serde_json::from_slice::<Entry>));
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(Ancestry::of(&rewinds))
}

fn lines(path: &Path, mut visit: impl FnMut(&[u8]) -> io::Result<ControlFlow<()>>) -> io::Result<()> {
    let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, File::open(path)?), Vec::new());
    while reader.read_until(b'\n', &mut line)? > 0 && visit(&line)?.is_continue() {
        line.clear();
    }
    Ok(())
}

/// A crash can leave a run of NULs in place of a block, with whole records on either side.
fn records(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let record = move |end| &line[std::mem::replace(&mut start, end + 1)..end];
    memchr_iter(0, line).chain([line.len()]).map(record).filter(|record| !record.trim_ascii().is_empty())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_is_replayed_whole_and_in_order_wherever_it_ends() {
        let (file, title) = (tempfile::NamedTempFile::new().unwrap(), "x".repeat(LONG_LOG as usize));
        let damaged = [3, BATCH - 1, BATCH];
        let line = |seq: usize| match seq {
            _ if damaged.contains(&seq) => "lost\n".into(),
            _ => {
                let title = if seq == 0 { &title } else { "" };
                format!("{}\n", serde_json::json!({"seq": seq, "at": 0, "type": "renamed", "title": title}))
            }
        };
        for length in [1, 2, 3, 40].into_iter().flat_map(|count| count * BATCH - 1..=count * BATCH + 1) {
            std::fs::write(&file, (0..length).map(line).collect::<String>()).unwrap();
            let mut seen = Vec::new();
            let lost = replay(file.path(), |entry| seen.push(entry.seq as usize)).unwrap();
            assert_eq!(seen, Vec::from_iter((0..length).filter(|seq| !damaged.contains(seq))));
            assert_eq!(lost, length - seen.len());
        }
        std::fs::write(&file, format!("{{\"format\":{}}}\n{}", FORMAT + 1, line(0))).unwrap();
        assert!(replay(file.path(), |_| unreachable!()).is_err());
    }
}
