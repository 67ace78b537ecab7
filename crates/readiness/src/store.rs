//! Keeps reports in drover's home: a folder for each repository, and a file for each report.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Report;

const FORMAT: u32 = 1;
/// For each repository.
const KEPT: usize = 500;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    report: Report,
}

pub struct Reports(PathBuf);

impl Reports {
    pub fn new(home: &Path) -> Self {
        Self(home.join("readiness"))
    }

    /// # Errors
    /// The file cannot be written.
    pub fn save(&self, report: &Report) -> io::Result<()> {
        let folder = self.folder(&report.repo_url);
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&serde_json::to_vec(&Stored { format: FORMAT, report: report.clone() })?)?;
        file.persist(folder.join(format!("{:015}-{}.json", report.created_at, report.report_id)))?;
        newest_first(vec![folder]).iter().skip(KEPT).try_for_each(fs::remove_file)
    }

    /// Newest first, starting after the report whose id is `after`. Damaged files and later formats are passed over.
    pub fn list(&self, repo_url: Option<&str>, after: Option<&str>, limit: usize) -> Vec<Report> {
        let files = newest_first(repo_url.map_or_else(|| children(&self.0), |url| vec![self.folder(url)]));
        let is_last_seen = |id, file: &PathBuf| file.to_string_lossy().ends_with(&format!("-{id}.json"));
        let start = after.map_or(0, |id| {
            files.iter().position(|it| is_last_seen(id, it)).map_or(files.len(), |at| at + 1)
        });
        let stored =
            files[start..].iter().filter_map(|it| serde_json::from_slice::<Stored>(&fs::read(it).ok()?).ok());
        stored.filter(|it| it.format <= FORMAT).map(|it| it.report).take(limit).collect()
    }

    fn folder(&self, repo_url: &str) -> PathBuf {
        self.0.join(&blake3::hash(repo_url.as_bytes()).to_hex()[..16])
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn newest_first(folders: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut files: Vec<_> = folders.iter().flat_map(|folder| children(folder)).collect();
    files.retain(|file| file.extension() == Some("json".as_ref()));
    files.sort_by(|one, other| other.file_name().cmp(&one.file_name()));
    files
}
