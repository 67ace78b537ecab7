//! Where a command works: drover's home, the workspace, and the policy over them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_engine::Saving;
use drover_host::{Spill, Workspace};
use drover_policy::Policy;
use tempfile::TempDir;

use crate::args::Authority;
use crate::exit::Failure;

pub(crate) struct Place {
    pub(crate) home: PathBuf,
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) policy: Policy,
    /// Holds the spilled output of a run that keeps no record, and goes when the run does.
    _scratch: Option<TempDir>,
}

impl Place {
    pub(crate) fn new(authority: &Authority, saving: Saving) -> Result<Self, Failure> {
        let home = home()?;
        let dir = directory(authority.cwd.as_deref())?;
        let scratch = (saving == Saving::Off).then(|| TempDir::with_prefix("drover-")).transpose();
        let scratch =
            scratch.map_err(|error| Failure::runtime(format!("cannot make a temporary folder: {error}")))?;
        let spill = Spill::new(scratch.as_ref().map_or(home.as_path(), TempDir::path).join("spill"));
        let workspace = Arc::new(Workspace::new(dir, spill));
        let policy = Policy {
            autonomy: authority.auto,
            skip_permissions: authority.skip_permissions_unsafe,
            workspace: workspace.root().into(),
            home: std::env::home_dir().map(real),
            protected: vec![real(home.clone())],
        };
        Ok(Self { home, workspace, policy, _scratch: scratch })
    }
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
