//! `hosting.json`, beside a session's log: the options that bound it, so that it does not resume with wider ones.

use std::io;
use std::path::PathBuf;

use drover_engine::Stored;
use drover_protocol::{Autonomy, SessionOptions};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Remembered {
    format: u32,
    pub(crate) autonomy: Option<Autonomy>,
    attended: Option<bool>,
    append_system_prompt: Option<String>,
    disabled_tools: Option<Vec<String>>,
    restrict_tools: Option<Vec<String>>,
}

impl Remembered {
    pub(crate) fn of(options: &SessionOptions) -> Self {
        let SessionOptions {
            autonomy, attended, append_system_prompt, disabled_tools, restrict_tools, ..
        } = options.clone();
        Self { format: FORMAT, autonomy, attended, append_system_prompt, disabled_tools, restrict_tools }
    }

    /// Fills in what `options` leaves open.
    pub(crate) fn recall(stored: &Stored, options: &mut SessionOptions) -> Result<(), String> {
        let path = path(stored);
        let cannot = |reason: &dyn std::fmt::Display| {
            format!(
                "cannot read {}: {reason}. Remove it, and give the session's options again",
                path.display()
            )
        };
        let own: Self = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            bytes => serde_json::from_slice(&bytes.map_err(|e| cannot(&e))?).map_err(|e| cannot(&e))?,
        };
        if own.format > FORMAT {
            return Err(format!("{} is from a newer drover. Upgrade drover to open it", path.display()));
        }
        options.autonomy = options.autonomy.or(own.autonomy);
        options.attended = options.attended.or(own.attended);
        options.append_system_prompt = options.append_system_prompt.take().or(own.append_system_prompt);
        options.disabled_tools = options.disabled_tools.take().or(own.disabled_tools);
        options.restrict_tools = options.restrict_tools.take().or(own.restrict_tools);
        Ok(())
    }

    pub(crate) fn keep(&self, stored: &Stored) -> io::Result<()> {
        crate::replace(&path(stored), self)
    }
}

fn path(stored: &Stored) -> PathBuf {
    stored.log_path().with_file_name("hosting.json")
}
