//! One session's view of the machine: its folders, what it has seen, and its processes.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use drover_protocol::Fact;
use drover_sandbox::Confinement;

use crate::ledger::Ledger;
use crate::process::{Processes, Shell};
use crate::{Spill, git, paths};

/// A session's folders, files and processes. Clones share them.
#[derive(Debug, Clone)]
pub struct Workspace(Arc<Shared>, Option<u64>);

#[derive(Debug)]
struct Shared {
    dir: PathBuf,
    root: OnceLock<PathBuf>,
    spill: Spill,
    ledger: Mutex<Ledger>,
    shell_dir: Mutex<PathBuf>,
    processes: Processes,
    confinement: Mutex<Option<Arc<Confinement>>>,
    overlays: Mutex<std::collections::HashMap<PathBuf, String>>,
    kept: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Workspace {
    /// `dir` is the canonical working directory. Nothing is read or started yet.
    pub fn new(dir: PathBuf, spill: Spill) -> Self {
        Self::supervised_by(None, dir, spill)
    }

    /// As [`new`](Self::new), for a program that cannot call [`supervise_if_asked`](crate::supervise_if_asked)
    /// itself, such as a test binary. `supervisor` is an executable that does.
    pub fn supervised_by(supervisor: Option<PathBuf>, dir: PathBuf, spill: Spill) -> Self {
        Self(
            Arc::new(Shared {
                shell_dir: Mutex::new(dir.clone()),
                dir,
                root: OnceLock::new(),
                spill,
                ledger: Mutex::default(),
                processes: Processes::new(supervisor),
                confinement: Mutex::default(),
                overlays: Mutex::default(),
                kept: Mutex::default(),
            }),
            None,
        )
    }

    /// The same workspace as one script uses it, or the model when there is none. What a script reads is
    /// not shown to the model, so it vouches only for that script's writes.
    #[must_use]
    pub fn for_script(&self, script: Option<u64>) -> Self {
        Self(Arc::clone(&self.0), script)
    }

    pub(crate) fn script(&self) -> Option<u64> {
        self.1
    }

    /// Where relative paths in file tools start, wherever the shell has moved.
    pub fn dir(&self) -> &Path {
        &self.0.dir
    }

    /// The repository's root, or [`dir`](Self::dir) when there is none or it spans the home folder.
    pub fn root(&self) -> &Path {
        self.0.root.get_or_init(|| git::project_root(self.dir()).unwrap_or_else(|| self.dir().to_owned()))
    }

    /// Has [`Workspace::read`] show this text in place of the file's, or with none the file's again.
    pub fn overlay(&self, path: &Path, text: Option<String>) {
        let mut overlays = lock(&self.0.overlays);
        drop(match text {
            Some(text) => overlays.insert(path.into(), text),
            None => overlays.remove(path),
        });
    }

    pub(crate) fn overlaid(&self, path: &Path) -> Option<String> {
        lock(&self.0.overlays).get(path).cloned()
    }

    /// The session's one `T`, for a tool that keeps something from call to call. It does not outlast the process.
    pub fn kept<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut kept = lock(&self.0.kept);
        let found = kept.iter().find_map(|it| Arc::clone(it).downcast().ok());
        found.unwrap_or_else(|| {
            let new = Arc::new(T::default());
            kept.push(new.clone());
            new
        })
    }

    pub fn spill(&self) -> &Spill {
        &self.0.spill
    }

    pub fn shell(&self) -> Shell<'_> {
        Shell::new(self, &self.0.shell_dir, &self.0.processes)
    }

    /// Makes [`resolve`](Self::resolve) and unconfined commands see the `/tmp` that confined ones do. It confines
    /// nothing: each command says for itself whether it is confined.
    pub fn set_confinement(&self, confinement: Option<Confinement>) {
        *lock(&self.0.confinement) = confinement.map(Arc::new);
    }

    pub(crate) fn confinement(&self) -> Option<Arc<Confinement>> {
        lock(&self.0.confinement).clone()
    }

    /// Takes back what an earlier run of the session established.
    pub fn restore(&self, fact: &Fact) {
        match fact {
            Fact::Seen { path, digest } => self.ledger().restore(path, digest),
            Fact::ShellMoved { cwd } => lock(&self.0.shell_dir).clone_from(cwd),
            _ => {}
        }
    }

    /// Ends every process that is still alive. Commands can be run again afterwards.
    pub async fn shutdown(&self) {
        self.0.processes.end_all().await;
    }

    /// The absolute path, with symlinks resolved, that a write to `path` would reach. It need not exist.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.resolve_from(self.dir(), path.as_ref())
    }

    pub(crate) fn resolve_from(&self, base: &Path, path: &Path) -> PathBuf {
        paths::resolve(base, path, self.confinement().as_deref())
    }

    /// The real name of a path that does not exist as typed, when exactly one name looks the same.
    pub fn look_alike(&self, path: &Path) -> Option<PathBuf> {
        paths::look_alike(path).map(|real| self.resolve(real))
    }

    /// A path as the model should read it: relative when it lies under [`dir`](Self::dir).
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(self.dir()) {
            Ok(rest) if rest.as_os_str().is_empty() => ".".to_owned(),
            // A leading tilde would be read back as the home folder.
            Ok(rest) if rest.starts_with("~") => format!("./{}", rest.display()),
            Ok(rest) => rest.display().to_string(),
            Err(_) => path.display().to_string(),
        }
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.0.ledger)
    }
}

/// The guarded values are valid between any two statements, so a panic elsewhere does not spoil them.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
