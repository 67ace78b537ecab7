//! Where a command works: drover's home, the workspace, and the policy over them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_config::Settings;
use drover_engine::{Equipment, Journal, Options, Saving, Toolbox};
use drover_host::{Spill, Workspace};
use drover_policy::{Policy, Scope};
use tempfile::TempDir;

use crate::args::Authority;
use crate::exit::Failure;

/// The folder for large outputs.
pub(crate) const SPILL: &str = "spill";

pub(crate) struct Place {
    pub(crate) options: Arc<Options>,
    pub(crate) workspace: Arc<Workspace>,
    policy: Policy,
    /// Holds what a run that keeps no record must write, and goes when the run does.
    _scratch: Option<TempDir>,
}

impl Place {
    /// `dir` has its symlinks resolved.
    pub(crate) fn new(
        dir: PathBuf,
        authority: &Authority,
        settings: Settings,
        saving: Saving,
    ) -> Result<Self, Failure> {
        let home = home()?;
        let scratch = (saving == Saving::Off).then(|| TempDir::with_prefix("drover-")).transpose();
        let scratch =
            scratch.map_err(|error| Failure::runtime(format!("cannot make a temporary folder: {error}")))?;
        let writable = scratch.as_ref().map_or(home.as_path(), TempDir::path).to_owned();
        let workspace = Arc::new(Workspace::new(dir, Spill::new(writable.join(SPILL))));
        let policy = Policy {
            autonomy: authority.auto,
            skip_permissions: authority.skip_permissions_unsafe,
            scope: Scope::Any,
            workspace: workspace.root().into(),
            home: std::env::home_dir().map(real),
            protected: vec![real(home.clone())],
        };
        let options = Arc::new(Options { settings, home, scratch: writable, env: variable });
        Ok(Self { options, workspace, policy, _scratch: scratch })
    }

    /// A place from which to look at a session that was made in `dir`.
    pub(crate) fn for_looking(dir: PathBuf) -> Result<Self, Failure> {
        Self::new(dir, &Authority::default(), settings(None)?, Saving::On)
    }

    pub(crate) fn equip(&self, journal: Journal, toolbox: Toolbox) -> Equipment {
        let (workspace, options) = (Arc::clone(&self.workspace), Arc::clone(&self.options));
        Equipment { journal: Arc::new(journal), workspace, toolbox, policy: self.policy.clone(), options }
    }
}

pub(crate) fn settings(named: Option<&Path>) -> Result<Settings, Failure> {
    Settings::load(&home()?, named).map_err(Failure::usage)
}

/// drover's own folder.
pub(crate) fn home() -> Result<PathBuf, Failure> {
    let chosen = std::env::var_os("DROVER_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let home = chosen.or_else(|| Some(std::env::home_dir()?.join(".drover")));
    let home = home.ok_or_else(|| Failure::usage("there is no home folder. Set HOME or DROVER_HOME"))?;
    std::path::absolute(home).map_err(Failure::usage)
}

/// The working directory, with symlinks resolved.
pub(crate) fn directory(chosen: Option<&Path>) -> Result<PathBuf, Failure> {
    let path = chosen.unwrap_or(Path::new("."));
    let cannot = |reason: &dyn std::fmt::Display| {
        Failure::usage(format!("cannot work in {}: {reason}", path.display()))
    };
    let dir = path.canonicalize().map_err(|error| cannot(&error))?;
    if dir.is_dir() { Ok(dir) } else { Err(cannot(&"it is not a folder")) }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn real(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}
