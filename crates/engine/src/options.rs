//! What a session and all of its subagents know of the machine that they run on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use drover_checkpoint::Checkpoints;
use drover_config::hooks::Hooks;
use drover_config::mcp::{self, Standing};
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
    mcp_servers: OnceLock<mcp::Servers>,
    /// The servers that the user has turned on or off since the settings were read.
    switches: Mutex<BTreeMap<String, bool>>,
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

    pub fn mcp_servers(&self) -> &mcp::Servers {
        self.discoveries
            .mcp_servers
            .get_or_init(|| mcp::Servers::gather(&self.settings, &|name| self.server_variable(name)))
    }

    /// What `${name}` stands for in a server's definition. A provider's key that drover has stored is never given.
    pub fn server_variable(&self, name: &str) -> Option<String> {
        std::env::var(name)
            .ok()
            .or_else(|| Some(self.secrets.now().named_in(name).into_iter().find(|(own, _)| own == name)?.1))
    }

    /// Whether commands may have this stored secret.
    pub(crate) fn lends(&self, secret: &str) -> bool {
        self.settings.lent_secrets.as_ref().is_none_or(|lent| lent.iter().any(|name| name == secret))
    }

    /// The secrets that a command names and may have.
    pub(crate) fn secrets_for(&self, command: &str) -> Vec<(String, String)> {
        self.secrets.now().named_in(command).into_iter().filter(|(name, _)| self.lends(name)).collect()
    }

    /// A server as the user has last wanted it.
    pub(crate) fn switched(&self, server: &mcp::Server) -> mcp::Server {
        let mut server = server.clone();
        if let Some(on) = lock(&self.discoveries.switches).get(&server.name) {
            server.standing = if *on { Standing::Enabled } else { Standing::Disabled };
        }
        server
    }

    pub(crate) fn switch(&self, server: &str, on: bool) -> Result<(), String> {
        lock(&self.discoveries.switches).insert(server.into(), on);
        let passing = |reason: String| format!("that holds only until drover exits: {reason}");
        mcp::files::switch(&self.home, server, on).map_err(|error| passing(error.to_string()))?;
        match self
            .mcp_servers()
            .in_force()
            .find(|own| own.name == server)
            .and_then(|own| own.turned_off_by.as_ref())
        {
            Some(file) if on && *file != self.home.join("settings.json") => {
                Err(passing(format!("{} turns it off", file.display())))
            }
            _ => Ok(()),
        }
    }

    /// # Errors
    /// The settings' `modelPolicy` forbids this model.
    pub fn permit(&self, model: &Model) -> Result<(), String> {
        ModelPolicy(self.settings.layers()).check(
            &model.true_name(),
            &model.makers_id(),
            &model.base_url(),
            model.is_custom(),
        )
    }

    pub fn client(&self, model: Model) -> Client {
        let usual = Timeouts::default();
        let idle = self.settings.idle_timeout.unwrap_or(usual.idle);
        Client::new(model, Timeouts { idle, total: self.settings.request_timeout.unwrap_or(usual.total) })
    }

    pub fn checkpoint_store(&self) -> PathBuf {
        self.home.join("checkpoints")
    }

    pub fn index_store(&self) -> PathBuf {
        self.home.join("indexes")
    }

    pub fn checkpoints(&self, root: &Path) -> Checkpoints {
        let cap = self.settings.checkpoint_cap_bytes.unwrap_or(CHECKPOINT_CAP_BYTES);
        Checkpoints::new(self.checkpoint_store(), root.into(), cap)
    }

    /// The sessions of one process that work in one place share these, so that each knows which changes are its own.
    pub fn shared_checkpoints(&self, root: &Path) -> Arc<Checkpoints> {
        static IN_USE: Mutex<BTreeMap<[PathBuf; 2], Weak<Checkpoints>>> = Mutex::new(BTreeMap::new());
        let (mut in_use, key) = (lock(&IN_USE), [self.checkpoint_store(), root.into()]);
        in_use.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let checkpoints = Arc::new(self.checkpoints(root));
            in_use.retain(|_, others| others.strong_count() > 0);
            in_use.insert(key, Arc::downgrade(&checkpoints));
            checkpoints
        })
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
