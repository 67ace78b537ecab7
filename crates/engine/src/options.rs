//! What a session and all of its subagents know of the machine that they run on.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use drover_checkpoint::Checkpoints;
use drover_config::hooks::Hooks;
use drover_config::permissions::ModelPolicy;
use drover_config::{Extensions, Settings};
use drover_model::{Client, Model, Timeouts};
use drover_shield::Secrets;

use crate::lock;

const HANDOVER: Duration = Duration::from_secs(5 * 60);
const CHECKPOINT_CAP_BYTES: u64 = 2_000_000_000;

/// The user's settings, and where things go.
#[derive(Debug)]
pub struct Options {
    pub settings: Settings,
    /// drover's own folder.
    pub home: PathBuf,
    /// For what the model must be able to read, but the user has asked not to keep.
    pub scratch: PathBuf,
    pub secrets: Secrets,
    pub discoveries: Discoveries,
    /// Reads an environment variable.
    pub env: fn(&str) -> Option<String>,
}

/// What the settings lead to, which is read when it is first needed.
#[derive(Debug, Default)]
pub struct Discoveries {
    extensions: Mutex<Option<Arc<Extensions>>>,
    hooks: OnceLock<Hooks>,
}

impl Options {
    pub fn extensions(&self) -> Arc<Extensions> {
        Arc::clone(
            lock(&self.discoveries.extensions)
                .get_or_insert_with(|| Arc::new(Extensions::find(&self.settings))),
        )
    }

    /// Has skills, commands, rules and agents looked for again. Hooks stay as the user trusted them at the start.
    pub fn rediscover(&self) {
        lock(&self.discoveries.extensions).take();
    }

    pub fn hooks(&self) -> &Hooks {
        self.discoveries.hooks.get_or_init(|| Hooks::gather(self.settings.layers()))
    }

    /// # Errors
    /// The settings' `modelPolicy` forbids this model.
    pub fn permit(&self, model: &Model) -> Result<(), String> {
        ModelPolicy(self.settings.layers()).check(model.name(), &model.base_url(), model.is_custom())
    }

    pub fn client(&self, model: Model) -> Client {
        let usual = Timeouts::default();
        let idle = self.settings.idle_timeout.unwrap_or(usual.idle);
        Client::new(model, Timeouts { idle, total: self.settings.request_timeout.unwrap_or(usual.total) })
    }

    pub fn checkpoint_store(&self) -> PathBuf {
        self.home.join("checkpoints")
    }

    pub fn checkpoints(&self, root: &Path) -> Checkpoints {
        let cap = self.settings.checkpoint_cap_bytes.unwrap_or(CHECKPOINT_CAP_BYTES);
        Checkpoints::new(self.checkpoint_store(), root.into(), cap)
    }

    /// The folder that holds the worktrees of the repository at `root`: by default, the one that holds it.
    pub fn worktree_folder(&self, root: &Path) -> PathBuf {
        self.settings.worktree_folder.clone().unwrap_or_else(|| root.parent().unwrap_or(root).into())
    }

    pub(crate) fn spec_folder(&self) -> PathBuf {
        self.settings.spec_folder.clone().unwrap_or_else(|| self.home.join("specs"))
    }

    pub(crate) fn handover(&self) -> Duration {
        self.settings.job_handover.unwrap_or(HANDOVER)
    }
}
