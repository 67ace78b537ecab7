//! Finds and reads the settings files.

pub(crate) mod files;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use self::files::Shelf;
use crate::dialect::{self, Dialect, Folder};
use crate::extensions::Problem;
use crate::json::flag;
use crate::plugins::{self, Plugin};
use crate::trust::{self, Withheld};
use crate::{parse_json, read_text};

const MANAGED: &str = "/etc/drover";
const OTHER_TOOLS: &str = "discoverOtherTools";

/// Where to look for settings.
#[derive(Debug, Clone, Copy)]
pub struct Sources<'a> {
    /// drover's own folder.
    pub home: &'a Path,
    /// The user's home folder, where other tools keep theirs.
    pub user_home: Option<&'a Path>,
    /// The workspace's root.
    pub project: &'a Path,
    /// The file named by `--settings`.
    pub named: Option<&'a Path>,
    /// A managed file beside the system's. It can only add to that one's restrictions.
    pub managed: Option<&'a Path>,
    /// The user trusts the project for this run.
    pub trust: bool,
    /// Plugins for this run.
    pub plugin_dirs: &'a [PathBuf],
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
    pub dialect: Dialect,
    /// The plugin that brings it, which can have only hooks and MCP servers.
    pub plugin: Option<Arc<Plugin>>,
}

/// All that the files and flags come to.
pub(crate) struct Loaded {
    pub(crate) shelf: Shelf,
    pub(crate) withheld: Option<Withheld>,
    pub(crate) folders: Vec<Folder>,
    pub(crate) plugins: Vec<Arc<Plugin>>,
    pub(crate) finds_other_tools: bool,
}

/// A settings file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the settings in {}: {reason}", path.display())]
pub struct SettingsError {
    pub(crate) path: PathBuf,
    pub(crate) reason: String,
}

impl SettingsError {
    pub(crate) fn problem(self) -> Problem {
        Problem { path: self.path, line: None, reason: self.reason }
    }
}

impl Layer {
    /// A trusted layer in drover's own dialect.
    pub fn new(source: Source, path: PathBuf, value: Value) -> Self {
        Self { source, path, trusted: true, value, dialect: Dialect::Drover, plugin: None }
    }

    pub fn fault(&self, reason: impl Into<String>) -> SettingsError {
        SettingsError { path: self.path.clone(), reason: reason.into() }
    }

    /// Something wrong at `key`, which is looked up in the file for its line.
    pub fn problem(&self, key: &str, reason: String) -> Problem {
        let (text, key) = (read_text(&self.path).unwrap_or_default(), format!("\"{key}\""));
        let line = text.lines().position(|line| line.contains(&key)).map(|index| index + 1);
        Problem { path: self.path.clone(), line, reason }
    }
}

pub(crate) fn read(sources: &Sources) -> Result<Loaded, SettingsError> {
    let (mut shelf, mut folders) = (Shelf::default(), dialect::folders(sources));
    if Path::new(MANAGED).exists() {
        shelf.folder(&Folder { path: MANAGED.into(), dialect: Dialect::Drover, source: Source::Managed })?;
    }
    for (source, path) in [(Source::Managed, sources.managed), (Source::Named, sources.named)] {
        path.map_or(Ok(()), |path| shelf.file(Layer::new(source, path.into(), Value::Null), None, true))?;
    }
    folders
        .iter()
        .filter(|folder| folder.dialect == Dialect::Drover)
        .try_for_each(|own| shelf.folder(own))?;
    // Their denies would go with the rest, so only a trusted project may turn other tools' files off.
    let mut trusted = shelf.layers.clone();
    trust::withhold(&mut trusted, sources);
    let said =
        |layer: &Layer| flag(&layer.value, OTHER_TOOLS).map_err(|reason| layer.fault(reason)).transpose();
    let finds_other_tools = trusted.iter().find_map(said).transpose()?.unwrap_or(true);
    folders.retain(|folder| finds_other_tools || folder.dialect == Dialect::Drover);
    if finds_other_tools {
        folders
            .iter()
            .filter(|folder| folder.dialect != Dialect::Drover)
            .try_for_each(|other| shelf.folder(other))?;
        let servers = Layer::new(Source::Project, sources.project.join(".mcp.json"), Value::Null);
        shelf.file(Layer { dialect: Dialect::Claude, ..servers }, Some("mcpServers"), false)?;
        sources.user_home.inspect(|home| shelf.claude_servers(home.join(".claude.json"), sources.project));
        shelf.layers.sort_by_key(|layer| layer.source);
    }
    let withheld = trust::withhold(&mut shelf.layers, sources);
    let plugins = plugins::load(&mut shelf, sources)?;
    Ok(Loaded { shelf, withheld, folders, plugins, finds_other_tools })
}

pub(crate) fn object(text: &str) -> Result<Value, String> {
    let value = parse_json(text)?;
    let is_object = value.is_object() || value.is_null();
    is_object.then_some(value).ok_or_else(|| "the file must hold one object, in braces".into())
}
