//! A throw-away workspace and store, with an agent and a user to change it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use drover_checkpoint::{Checkpoints, Limits, Plan, Scope, Status};
use drover_protocol::FileChange;
use tempfile::TempDir;

pub(crate) struct Scratch {
    _folder: TempDir,
    pub(crate) root: PathBuf,
    pub(crate) store: PathBuf,
    pub(crate) checkpoints: Checkpoints,
    cap: u64,
    limits: Limits,
}

/// Runs a test once with plain walks, and once with the kernel reporting changes.
pub(crate) fn both_ways(setup: &str, test: impl Fn(Scratch)) {
    for watch_from in [usize::MAX, 0] {
        println!("watching from {watch_from} files");
        test(Scratch::with(setup, 1 << 30, Limits { watch_from, ..Limits::default() }));
    }
}

impl Scratch {
    pub(crate) fn new(setup: &str) -> Self {
        Self::with(setup, 1 << 30, Limits::default())
    }

    pub(crate) fn with(setup: &str, cap: u64, limits: Limits) -> Self {
        let folder = TempDir::new().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let (root, store) = (base.join("work"), base.join("home/checkpoints"));
        fs::create_dir(&root).unwrap();
        let checkpoints = Checkpoints::new(store.clone(), root.clone(), cap).with_limits(limits);
        let scratch = Self { _folder: folder, root, store, checkpoints, cap, limits };
        scratch.user(setup);
        scratch
    }

    /// What another process would have.
    pub(crate) fn reopen(&self) -> Checkpoints {
        Checkpoints::new(self.store.clone(), self.root.clone(), self.cap).with_limits(self.limits)
    }

    /// Runs a script outside any mark, and returns what it printed.
    pub(crate) fn user(&self, script: &str) -> String {
        let mut bash = Command::new("bash");
        bash.args(["-ec", script])
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        let output = bash.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub(crate) fn command(&self, script: &str) -> Vec<FileChange> {
        self.marked(Scope::Tree, || drop(self.user(script)))
    }

    pub(crate) fn tool(&self, path: &str, script: &str) -> Vec<FileChange> {
        self.marked(self.files(path), || drop(self.user(script)))
    }

    pub(crate) fn files(&self, path: &str) -> Scope {
        Scope::Files(vec![self.root.join(path)])
    }

    pub(crate) fn marked(&self, scope: Scope, act: impl FnOnce()) -> Vec<FileChange> {
        let mark = self.checkpoints.begin(scope).unwrap();
        act();
        self.checkpoints.end(mark).unwrap()
    }

    pub(crate) fn undo(&self, changes: &[FileChange], force: bool) -> Vec<FileChange> {
        let logged: Vec<FileChange> = serde_json::from_str(&serde_json::to_string(changes).unwrap()).unwrap();
        let applied = self.checkpoints.apply(&self.checkpoints.plan(&logged), force);
        assert_eq!(applied.failed, []);
        applied.changes
    }

    fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    /// The paths, with a `?` after those that are shared.
    pub(crate) fn names(&self, changes: &[FileChange]) -> Vec<String> {
        changes.iter().map(|change| self.name(&change.path) + if change.shared { "?" } else { "" }).collect()
    }

    pub(crate) fn preview(&self, changes: &[FileChange]) -> Vec<String> {
        let Plan { steps } = self.checkpoints.plan(changes);
        let status = |status: &Status| match status {
            Status::Clean => "",
            Status::Conflict(_) => " conflict",
            Status::Impossible(_) => " impossible",
        };
        steps
            .iter()
            .map(|step| format!("{:?} {}{}", step.action, self.name(&step.path), status(&step.status)))
            .collect()
    }

    /// The type, mode and content of everything in the workspace.
    pub(crate) fn state(&self) -> BTreeMap<PathBuf, String> {
        let (mut state, mut folders) = (BTreeMap::new(), vec![self.root.clone()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let metadata = fs::symlink_metadata(&path).unwrap();
                let content = if metadata.is_file() {
                    blake3::hash(&fs::read(&path).unwrap()).to_hex()[..8].to_owned()
                } else {
                    format!("{:?}", fs::read_link(&path).ok())
                };
                state.insert(path.clone(), format!("{:o} {content}", metadata.mode()));
                folders.extend(metadata.is_dir().then_some(path));
            }
        }
        state
    }
}
