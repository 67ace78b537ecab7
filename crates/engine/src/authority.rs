//! What the user allows a session and all of its subagents: the level, the rules and the sandbox.

mod bounds;
mod network;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use drover_config::permissions::{self, Anchors, Permissions};
use drover_config::{Dialect, Layer, SettingsError, Source};
use drover_policy::{Allowance, Policy, Scope};
use drover_protocol::Autonomy;
use drover_sandbox::{Sandbox, Strength};
use drover_shield::Guard;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub(crate) use self::bounds::{Bounds, Places};
pub(crate) use self::network::{Network, Visit};
use crate::{Editor, Options, lock};

/// What the flags ask for.
#[derive(Debug, Clone, Default)]
pub struct Terms {
    pub level: Autonomy,
    pub skip_permissions: bool,
    pub domains: Vec<String>,
}

/// How well commands are confined.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SandboxState {
    /// The user has turned it off.
    Off,
    Full,
    Weak {
        reason: String,
        remedy: String,
    },
    Absent {
        reason: String,
        remedy: String,
    },
}

/// Shared by a session and its subagents, so that what the user changes holds for all of them at once.
pub struct Authority {
    options: Arc<Options>,
    root: PathBuf,
    user_home: Option<PathBuf>,
    asked_to_skip: bool,
    /// As the settings were at the start.
    permissions: Permissions,
    level: Mutex<Autonomy>,
    attended: AtomicBool,
    /// What flags and approvals have allowed, in the form of settings.
    granted: Mutex<Layer>,
    /// What the user's commands allow for this turn.
    lent: Mutex<Vec<Layer>>,
    bounds: Mutex<HashMap<PathBuf, Arc<Bounds>>>,
    pub(crate) sandbox: Sandbox,
    state: OnceCell<SandboxState>,
    /// Whether commands may run, once the user knows how the sandbox stands.
    pub(crate) consent: OnceCell<bool>,
    pub(crate) network: Network,
    /// Absent until a command runs.
    pub(crate) guard: Mutex<Option<Guard>>,
    pub(crate) editor: OnceLock<Editor>,
    /// A person gets one question at a time.
    pub(crate) floor: tokio::sync::Mutex<()>,
}

impl Authority {
    /// `root` is the workspace's.
    ///
    /// # Errors
    /// A rule in the settings is wrong.
    pub fn new(options: Arc<Options>, root: &Path, terms: Terms) -> Result<Arc<Self>, SettingsError> {
        let user_home = std::env::home_dir().map(real);
        let value = json!({"sandbox": {"network": {"allowedDomains": terms.domains}}});
        let granted = Layer::new(Source::Named, "this session".into(), value);
        let layers = [options.settings.layers(), std::slice::from_ref(&granted)].concat();
        let anchors = Anchors { workspace: root, home: user_home.as_deref() };
        let mut permissions = Permissions::gather(&layers, anchors, terms.skip_permissions)?;
        let asked_to_skip = terms.skip_permissions && permissions.cap == Autonomy::High;
        if terms.skip_permissions && !asked_to_skip {
            // Under a cap the flag only asks for the highest level, and the sandbox stays.
            permissions = Permissions::gather(&layers, anchors, false)?;
        }
        Ok(Arc::new_cyclic(|authority: &Weak<Self>| {
            let authority = authority.clone();
            let decide = move |host, _port| network::decide(authority.clone(), host);
            Self {
                root: root.into(),
                level: Mutex::new(terms.level.min(permissions.cap)),
                attended: AtomicBool::new(false),
                granted: Mutex::new(granted),
                lent: Mutex::default(),
                bounds: Mutex::default(),
                sandbox: Sandbox::new(root, decide),
                state: OnceCell::new(),
                consent: OnceCell::new(),
                network: Network::default(),
                guard: Mutex::default(),
                editor: OnceLock::new(),
                floor: tokio::sync::Mutex::new(()),
                options,
                user_home,
                asked_to_skip,
                permissions,
            }
        }))
    }

    /// From now on a person answers approvals. Until then they are denied at once.
    pub fn attend(&self) {
        self.attended.store(true, Ordering::Relaxed);
    }

    /// From now on, the file tools heed what the user has typed in this editor and not saved.
    pub fn work_with(&self, editor: Editor) {
        self.editor.get_or_init(|| editor);
    }

    pub(crate) fn is_attended(&self) -> bool {
        self.attended.load(Ordering::Relaxed)
    }

    pub fn level(&self) -> Autonomy {
        *lock(&self.level)
    }

    /// Returns the level that the cap leaves of it.
    pub fn set_level(&self, level: Autonomy) -> Autonomy {
        *lock(&self.level) = level.min(self.cap());
        self.level()
    }

    pub fn cap(&self) -> Autonomy {
        self.permissions.cap
    }

    /// The level that the settings name for an interactive session.
    pub fn preferred_level(&self) -> Option<Autonomy> {
        self.permissions.level
    }

    pub fn skips_permissions(&self) -> bool {
        self.asked_to_skip && self.level() == Autonomy::High
    }

    /// What the settings and flags said at the start.
    pub fn permissions(&self) -> &Permissions {
        &self.permissions
    }

    /// The rules in force now, with those that approvals have added.
    pub fn rules(&self) -> Arc<drover_policy::Rules> {
        Arc::clone(&self.bounds(&self.root).rules)
    }

    /// Tries the sandbox the first time.
    pub async fn sandbox(&self) -> &SandboxState {
        let probe = async || {
            if !self.permissions.sandbox.enabled {
                return SandboxState::Off;
            }
            let sandbox = self.sandbox.clone();
            let probed = tokio::task::spawn_blocking(move || match sandbox.strength().clone() {
                Strength::Full => SandboxState::Full,
                Strength::Weak { reason, remedy } => SandboxState::Weak { reason, remedy },
                Strength::Absent { reason, remedy } => SandboxState::Absent { reason, remedy },
            });
            let crashed = |error: tokio::task::JoinError| SandboxState::Absent {
                reason: error.to_string(),
                remedy: "This is a bug in drover.".into(),
            };
            let state = probed.await.unwrap_or_else(crashed);
            lock(&self.bounds).clear();
            state
        };
        self.state.get_or_init(probe).await
    }

    /// Whether commands are confined. It is taken to work until it has been tried.
    pub(crate) fn confines(&self) -> bool {
        self.permissions.sandbox.enabled && !matches!(self.state.get(), Some(SandboxState::Absent { .. }))
    }

    /// Ends the sandbox and Shield's guard, and removes their temp folders.
    pub fn shutdown(&self) {
        self.sandbox.shutdown();
        lock(&self.guard).take();
    }

    /// The policy for work in `workspace`, which is the session's own or a subagent's worktree.
    pub(crate) fn policy(&self, workspace: &Path, scope: Scope, is_subagent: bool) -> Policy {
        let bounds = self.bounds(workspace);
        let cap = if is_subagent { self.cap().min(self.permissions.subagent_cap) } else { self.cap() };
        Policy {
            autonomy: self.level().min(cap),
            cap,
            skip_permissions: self.skips_permissions() && cap == Autonomy::High,
            scope,
            workspace: workspace.into(),
            reading_room: None,
            home: self.user_home.clone(),
            protected: vec![bounds.home.clone()],
            rules: Arc::clone(&bounds.rules),
            fence: bounds.fence.clone(),
        }
    }

    pub(crate) fn bounds(&self, workspace: &Path) -> Arc<Bounds> {
        let gather = |workspace| {
            let layers = [
                self.options.settings.layers(),
                std::slice::from_ref(&*lock(&self.granted)),
                &lock(&self.lent),
            ]
            .concat();
            let anchors = Anchors { workspace, home: self.user_home.as_deref() };
            // The same layers were sound at the start, and approvals add only what is sound.
            Permissions::gather(&layers, anchors, self.asked_to_skip)
                .unwrap_or_else(|_| self.permissions.clone())
        };
        let mut known = lock(&self.bounds);
        let bounds = known.entry(workspace.into()).or_insert_with(|| {
            let mut permissions = gather(workspace);
            if workspace != self.root {
                // What is denied in the user's own checkout stays denied to a subagent that has another.
                let outer = gather(&self.root).rules.into_iter();
                permissions.rules.extend(outer.filter(|rule| rule.ruling == drover_policy::Ruling::Deny));
            }
            Arc::new(Bounds::new(permissions, workspace, real(self.options.home.clone()), self.confines()))
        });
        Arc::clone(bounds)
    }

    /// Allows what a command's file lists, in Claude Code's syntax, until [`take_back`](Self::take_back).
    pub(crate) fn lend(&self, file: &Path, rules: &[String]) {
        if !rules.is_empty() {
            let layer = Layer::new(Source::Project, file.into(), json!({"permissions": {"allow": rules}}));
            lock(&self.lent).push(Layer { dialect: Dialect::Claude, ..layer });
            lock(&self.bounds).clear();
        }
    }

    pub(crate) fn take_back(&self) {
        if !std::mem::take(&mut *lock(&self.lent)).is_empty() {
            lock(&self.bounds).clear();
        }
    }

    /// Allows these for the rest of the session, and saves them for later ones.
    ///
    /// # Errors
    /// They cannot be saved. They hold for this session all the same.
    pub(crate) fn allow(&self, allowances: &[Allowance]) -> Result<(), SettingsError> {
        for (key, item) in allowances.iter().map(permissions::entry) {
            let mut granted = lock(&self.granted);
            match key.split('.').fold(&mut granted.value, |section, name| &mut section[name]) {
                Value::Array(items) => items.push(item.into()),
                absent => *absent = json!([item]),
            }
        }
        lock(&self.bounds).clear();
        allowances.iter().try_for_each(|allowance| permissions::save(&self.options.home, allowance))
    }
}

fn real(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}
