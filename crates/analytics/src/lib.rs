//! Usage figures, computed from session logs.
//!
//! A [`Meter`] turns one log's entries into counts. The counts of each session are cached by day, and a report
//! adds them up.

mod cache;
mod languages;
mod logs;
mod meter;
mod params;
mod reports;
mod tally;

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub use meter::{Count, Measure, Meter, NANODOLLARS};
pub use params::{KINDS, Params};

use crate::cache::Cache;
use crate::params::Question;

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no report called {:?}. Ask for one of: {}", .0, KINDS.join(", "))]
    UnknownKind(String),
    /// The asker's mistake.
    #[error("{0}")]
    BadParameter(String),
    #[error("cannot list the sessions in {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
}

/// One of [`KINDS`], over the sessions in drover's `home`. With `only_user`, nothing in it comes from anyone else's.
/// It blocks while it reads the logs that have changed.
///
/// # Errors
/// The kind or a parameter is wrong, or the sessions cannot be listed.
pub fn report(home: &Path, kind: &str, params: &Params, only_user: Option<&str>) -> Result<Value, Error> {
    let question = Question::new(kind, params)?;
    Ok(reports::answer(&Cache::current(home)?, &question, only_user))
}

/// The sessions as they were at one moment, for several reports that must agree.
pub struct Figures(Cache);

impl Figures {
    /// # Errors
    /// The sessions cannot be listed.
    pub fn read(home: &Path) -> Result<Self, Error> {
        Cache::current(home).map(Self)
    }

    /// As [`report`].
    ///
    /// # Errors
    /// The kind or a parameter is wrong.
    pub fn report(&self, kind: &str, params: &Params, only_user: Option<&str>) -> Result<Value, Error> {
        Ok(reports::answer(&self.0, &Question::new(kind, params)?, only_user))
    }
}
