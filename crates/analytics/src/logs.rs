//! Finds the logs on disk, and counts a session together with its subagents.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use drover_protocol::{Entry, Event, FORMAT, OWNER};
use serde::Deserialize;

use crate::params::{Day, day_at};
use crate::{Error, Measure, Meter};

const LOG: &str = "log.jsonl";
const UNKNOWN_CLIENT: &str = "unknown";

/// A log's size and time of change. It stands for the subagents' logs too, since their work shows in their parent's.
pub(crate) type Stamp = (u64, i64, i64);

/// What a session and its subagents come to.
pub(crate) struct Counted {
    pub(crate) user: String,
    pub(crate) client: String,
    pub(crate) days: BTreeMap<Day, BTreeMap<(Measure, String), i64>>,
    /// In a fork, entries from before this time are copies, which count in the original.
    since: i64,
}

/// The folder of each session.
pub(crate) fn list(home: &Path) -> Result<Vec<(PathBuf, Stamp)>, Error> {
    let path = home.join("sessions");
    let shelves = match fs::read_dir(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        shelves => shelves.map_err(|source| Error::Unreadable { path, source })?,
    };
    let stamped = |folder: PathBuf| {
        let log = fs::metadata(folder.join(LOG)).ok().filter(fs::Metadata::is_file)?;
        Some((folder, (log.len(), log.mtime(), log.mtime_nsec())))
    };
    Ok(shelves.flatten().flat_map(|shelf| folders_in(&shelf.path())).filter_map(stamped).collect())
}

/// Damaged lines are passed over.
pub(crate) fn count(folder: &Path) -> io::Result<Counted> {
    let (user, client) = (OWNER.into(), UNKNOWN_CLIENT.into());
    let mut counted = Counted { user, client, days: BTreeMap::new(), since: i64::MIN };
    counted.read(folder, true)?;
    Ok(counted)
}

impl Counted {
    fn read(&mut self, folder: &Path, is_root: bool) -> io::Result<()> {
        let mut meter = if is_root { Meter::default() } else { Meter::for_subagent() };
        for (number, line) in BufReader::new(File::open(folder.join(LOG))?).split(b'\n').enumerate() {
            let line = line?;
            if number == 0 && is_newer(&line) {
                return Err(io::Error::other("it is from a newer drover"));
            }
            // A crash can leave a run of NULs between whole records.
            let records = line.split(|byte| *byte == 0).filter(|record| !record.is_empty());
            for entry in records.flat_map(serde_json::from_slice::<Entry>) {
                if let (Event::Started(header), true) = (&entry.event, is_root) {
                    header.user.iter().for_each(|user| self.user.clone_from(user));
                    if !header.client.is_empty() {
                        self.client.clone_from(&header.client);
                    }
                    if header.forked_from.is_some() {
                        self.since = entry.at;
                    }
                }
                for count in meter.count(&entry).filter(|_| entry.at >= self.since) {
                    let day = self.days.entry(day_at(entry.at)).or_default();
                    let sum = day.entry((count.measure, count.name)).or_default();
                    *sum = sum.saturating_add(count.amount);
                }
            }
        }
        let mut agents = folders_in(&folder.join("agents")).filter(|agent| agent.join(LOG).is_file());
        agents.try_for_each(|agent| self.read(&agent, false))
    }
}

fn is_newer(first_line: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    serde_json::from_slice(first_line).is_ok_and(|Versioned { format }| format > FORMAT)
}

fn folders_in(parent: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let children = fs::read_dir(parent).into_iter().flatten().flatten();
    children.filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir())).map(|child| child.path())
}
