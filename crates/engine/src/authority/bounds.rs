//! Words one set of permissions twice: for the policy, and for the sandbox that enforces it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_config::permissions::Permissions;
use drover_host::Workspace;
use drover_policy::{Allowance, Disk, Fence, PathPattern, Rules};
use drover_sandbox::{Limits, Sandbox};

/// What holds in one workspace, until the user allows something more.
pub(crate) struct Bounds {
    /// Globs for what is sealed beyond the standard limits.
    sealed: Vec<String>,
    /// drover's own folder.
    pub(crate) home: PathBuf,
    pub(crate) rules: Arc<Rules>,
    pub(crate) fence: Option<Arc<Fence>>,
}

impl Bounds {
    pub(super) fn new(permissions: Permissions, workspace: &Path, home: PathBuf, confines: bool) -> Self {
        let sandbox = permissions.sandbox;
        let sealed: Vec<_> = sandbox.sealed.iter().map(|path| drover_sandbox::literal(path)).collect();
        let fence = sandbox.enabled.then(|| {
            let standard = Limits::standard(workspace, &home);
            let patterns = |globs: &[String]| {
                globs.iter().filter_map(|glob| PathPattern::new(glob).ok()).collect::<Vec<_>>()
            };
            Arc::new(Fence {
                confines,
                annexes: sandbox.writable,
                sealed: [patterns(&standard.deny_write), patterns(&sealed)].concat(),
                hidden: patterns(&standard.deny_read),
                revealed: [patterns(&standard.allow_read), sandbox.readable].concat(),
                writable: standard.writable,
                domains: sandbox.domains,
                excluded: sandbox.excluded,
                has_exit: sandbox.has_exit,
            })
        });
        Self { home, sealed, rules: Arc::new(Rules(permissions.rules)), fence }
    }

    /// The limits for one command. `openings` are what the user has approved for it alone.
    pub(crate) fn limits(&self, workspace: &Path, openings: &[Allowance]) -> Limits {
        // Looked up afresh, since a command may have made a repository or a submodule.
        let mut limits = Limits::standard(workspace, &self.home);
        let (unread, unwritten) = self.rules.denied_paths();
        limits.deny_read.extend(unread);
        limits.deny_write.extend(unwritten.into_iter().chain(self.sealed.iter().cloned()));
        if let Some(fence) = &self.fence {
            limits.writable.extend(fence.annexes.iter().cloned());
            limits.allow_read = fence.revealed.iter().map(|pattern| pattern.glob().to_owned()).collect();
        }
        for opening in openings {
            match opening {
                Allowance::Write(folder) => limits.writable.push(folder.clone()),
                Allowance::Read(path) => limits.allow_read.push(drover_sandbox::literal(path)),
                _ => {}
            }
        }
        limits
    }
}

/// The file system, as the policy may ask about it.
pub(crate) struct Places<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) sandbox: &'a Sandbox,
}

impl Disk for Places<'_> {
    fn locate(&self, path: &Path) -> Option<PathBuf> {
        Some(self.workspace.resolve(path)).filter(|real| !self.sandbox.is_temp(real))
    }

    fn repository(&self, dir: &Path) -> Option<PathBuf> {
        // Git also takes a folder that looks like a bare repository for one.
        let is_repository = |folder: &&Path| folder.join(".git").exists() || folder.join("HEAD").is_file();
        self.workspace.resolve(dir).ancestors().find(is_repository).map(Path::to_owned)
    }
}
