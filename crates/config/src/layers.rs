//! Finds and reads the settings files.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::trust::{self, Withheld};
use crate::{parse_json, read_text};

const MANAGED: &str = "/etc/drover/settings.json";
/// In each folder, the stronger first.
const NAMES: [&str; 2] = ["settings.local.json", "settings.json"];

/// Where to look for settings.
#[derive(Debug, Clone, Copy)]
pub struct Sources<'a> {
    /// drover's own folder.
    pub home: &'a Path,
    /// The workspace's root.
    pub project: &'a Path,
    /// The file named by `--settings`.
    pub named: Option<&'a Path>,
    /// A managed file beside the system's. It can only add to that one's restrictions.
    pub managed: Option<&'a Path>,
    /// The user trusts the project for this run.
    pub trust: bool,
}

/// Whose a settings file is, from the strongest to the weakest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Managed,
    /// Named by `--settings`, or made of flags.
    Named,
    Project,
    User,
}

/// One settings file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layer {
    pub source: Source,
    pub path: PathBuf,
    /// If not, `value` holds only what restricts or is harmless.
    pub trusted: bool,
    pub value: Value,
}

/// A settings file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the settings in {}: {reason}", path.display())]
pub struct SettingsError {
    pub(crate) path: PathBuf,
    pub(crate) reason: String,
}

impl Layer {
    pub fn fault(&self, reason: impl Into<String>) -> SettingsError {
        SettingsError { path: self.path.clone(), reason: reason.into() }
    }
}

pub(crate) fn read(sources: &Sources) -> Result<(Vec<Layer>, Option<Withheld>), SettingsError> {
    let mut files = vec![(Source::Managed, PathBuf::from(MANAGED), false)];
    files.extend(sources.managed.map(|path| (Source::Managed, path.into(), true)));
    files.extend(sources.named.map(|path| (Source::Named, path.into(), true)));
    let project = sources.project.join(".drover");
    // In the home folder, the project's folder is the user's own.
    if project.canonicalize().is_ok_and(|real| sources.home.canonicalize().ok() != Some(real)) {
        files.extend(NAMES.map(|name| (Source::Project, project.join(name), false)));
    }
    files.extend(NAMES.map(|name| (Source::User, sources.home.join(name), false)));

    let mut layers = Vec::new();
    for (source, path, required) in files {
        let text = match read_text(&path) {
            Err(error) if !required && is_absent(&error) => continue,
            text => text.map_err(|error| error.to_string()),
        };
        match text.and_then(|text| object(&text)) {
            Ok(value) => layers.push(Layer { source, path, trusted: true, value }),
            Err(reason) => return Err(SettingsError { path, reason }),
        }
    }
    let withheld = trust::withhold(&mut layers, sources);
    Ok((layers, withheld))
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

pub(crate) fn object(text: &str) -> Result<Value, String> {
    let value = parse_json(text)?;
    let is_object = value.is_object() || value.is_null();
    is_object.then_some(value).ok_or_else(|| "the file must hold one object, in braces".into())
}
