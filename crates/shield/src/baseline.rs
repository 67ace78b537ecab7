//! The findings that a repository has accepted, as a text file of fingerprints.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Finding;

const FINGERPRINT_LENGTH: usize = 16;
/// How fingerprints are made. A file without this line has format 1.
const FORMAT: &str = "format 1";
const HEADING: &str =
    "# Findings that `drover shield` accepts. A line starts with a fingerprint; the rest is for people.";

/// Accepted fingerprints.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Baseline(BTreeSet<String>);

impl Baseline {
    /// From the repository's root. The sandbox keeps commands from writing there.
    pub const PATH: &str = ".drover/shield-baseline.txt";

    /// That of the repository at `root`, which is empty if there is no file.
    ///
    /// # Errors
    /// The file is unreadable, or a line is neither blank, a comment nor an entry.
    pub fn load(root: &Path) -> Result<Self, String> {
        let parsed = read(root).map_err(|error| error.to_string()).and_then(|text| Self::parse(&text));
        parsed.map_err(|reason| format!("cannot use {}: {reason}", root.join(Self::PATH).display()))
    }

    /// Adds `findings` to the file, and keeps what it says already.
    ///
    /// # Errors
    /// It cannot be written.
    pub fn accept(root: &Path, findings: &[Finding]) -> io::Result<()> {
        let text = read(root)?;
        let start = if text.trim().is_empty() {
            format!("{HEADING}\n{FORMAT}")
        } else {
            text.trim_end().replace("\r\n", "\n")
        };
        let mut seen = BTreeSet::new();
        let entries = findings.iter().filter(|finding| seen.insert(&finding.fingerprint));
        let entries = entries.map(|finding| {
            format!("{} {} {}\n", finding.fingerprint, finding.rule, finding.path.escape_debug())
        });
        let path = root.join(Self::PATH);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        // A cloned repository could have made it a link to one of the user's files.
        if path.is_symlink() {
            return Err(io::Error::other("it is a symlink"));
        }
        // It is replaced whole, so that a full disk cannot cost it the entries that it has.
        let usual = fs::Permissions::from_mode(0o666);
        let mut file =
            tempfile::Builder::new().permissions(usual).tempfile_in(path.parent().unwrap_or(root))?;
        file.write_all(entries.fold(start + "\n", |text, entry| text + &entry).as_bytes())?;
        Ok(file.persist(path).map(drop)?)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let rows = text
            .lines()
            .zip(1..)
            .flat_map(|(line, number)| line.split('\r').map(move |row| (row.trim(), number)));
        let entry = |(row, number): (&str, usize)| {
            let word = row.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
            match word.len() == FINGERPRINT_LENGTH && word.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                true => Ok(word.to_ascii_lowercase()),
                false if word == "format" => Err(format!(
                    "line {number} names a format that this drover does not read. Upgrade drover"
                )),
                false => Err(format!(
                    "line {number} must start with a fingerprint of {FINGERPRINT_LENGTH} hex digits, or with # for a comment"
                )),
            }
        };
        let is_entry = |row: &str| {
            !row.is_empty() && !row.starts_with('#') && !row.split_whitespace().eq(FORMAT.split(' '))
        };
        rows.filter(|(row, _)| is_entry(row)).map(entry).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn has(&self, fingerprint: &str) -> bool {
        self.0.contains(fingerprint)
    }
}

fn read(root: &Path) -> io::Result<String> {
    match fs::read(root.join(Baseline::PATH)) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(String::new())
        }
        bytes => Ok(encoding_rs::UTF_8.decode(&bytes?).0.into_owned()),
    }
}
