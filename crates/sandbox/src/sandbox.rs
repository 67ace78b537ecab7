//! A session's sandbox: what its commands share, started when it is first needed.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::process::{Child, Command};
use tokio::sync::{OnceCell, watch};
use tokio_util::sync::CancellationToken;

use crate::proxy::{Decider, Proxy};
use crate::system::System;
use crate::temp::{self, Temp};
use crate::{Launch, Limits};

/// How soon a server that has started on one side of the sandbox can be reached from the other.
const PORT_CHECK: Duration = Duration::from_millis(200);

/// How much of the [`Limits`] this machine can enforce.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Strength {
    Full,
    /// `reason` says why, and what is not enforced.
    Weak {
        reason: String,
        remedy: String,
    },
    /// A confined command fails to start.
    Absent {
        reason: String,
        remedy: String,
    },
}

/// Clones share one network, proxy and temp folder, and are equal.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    workspace: PathBuf,
    decide: Decider,
    started: OnceLock<(Strength, Option<Arc<System>>)>,
    proxy: OnceCell<Arc<Proxy>>,
    running: watch::Sender<usize>,
    stop: CancellationToken,
}

/// The sandbox, and what one command may do in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Confinement {
    pub sandbox: Sandbox,
    pub limits: Limits,
}

impl Sandbox {
    /// Starts nothing yet. The program must call [`help_if_asked`](crate::help_if_asked) first in `main`.
    ///
    /// `decide` is asked about each connection that leaves the sandbox, with the host as
    /// [`normalize_host`](crate::normalize_host) gives it. No part of the sandbox is taken from `workspace`.
    pub fn new<F>(workspace: &Path, decide: impl Fn(String, u16) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        Self(Arc::new(Shared {
            workspace: workspace.to_owned(),
            decide: Arc::new(move |host, port| Box::pin(decide(host, port))),
            started: OnceLock::new(),
            proxy: OnceCell::new(),
            running: watch::Sender::new(0),
            stop: CancellationToken::new(),
        }))
    }

    /// The first call blocks while it starts the sandbox and tries a command in it. It needs no runtime.
    pub fn strength(&self) -> &Strength {
        &self.start().0
    }

    fn start(&self) -> &(Strength, Option<Arc<System>>) {
        self.0.started.get_or_init(|| match Temp::create(&self.0.workspace) {
            Ok(temp) => {
                let top = temp.top.clone();
                let (strength, system) = System::start(&self.0.workspace, Arc::new(temp));
                if system.is_none() {
                    temp::remove(&top);
                }
                (strength, system.map(Arc::new))
            }
            Err(error) => {
                let reason = format!("Its temp folder could not be made: {error}.");
                (Strength::Absent { reason, remedy: "Set TMPDIR to a writable folder.".into() }, None)
            }
        })
    }

    fn system(&self) -> io::Result<&Arc<System>> {
        match self.start() {
            (_, Some(system)) if !self.0.stop.is_cancelled() => Ok(system),
            (Strength::Absent { reason, remedy }, _) => {
                Err(io::Error::other(format!("the sandbox cannot start. {reason} {remedy}")))
            }
            _ => Err(io::Error::other("the sandbox has been shut down")),
        }
    }

    /// Whether a path, with its links resolved, is in the private temp folder.
    pub fn is_temp(&self, path: &Path) -> bool {
        self.0.system().is_some_and(|system| system.temp.holds(path))
    }

    /// Starts the process below which [`Launch`]es work. It is not itself held to any [`Limits`].
    pub fn spawn(&self, command: Command) -> io::Result<Child> {
        self.system()?.spawn(command)
    }

    /// Lets an unconfined command find the files in the private `/tmp` that its text names.
    pub fn share_temp(&self, command: &str) {
        if let Some(system) = self.0.system() {
            system.share_temp(command);
        }
    }

    /// Makes the servers that commands have started reachable from the host's loopback now, not shortly.
    pub async fn sync_ports(&self) {
        if let Some((proxy, system)) = self.0.proxy.get().zip(self.0.system()) {
            system.sync_ports(proxy).await;
        }
    }

    /// Closes the proxy and removes the temp folder, as dropping the last clone does. End the commands first.
    pub fn shutdown(&self) {
        self.0.shutdown();
    }

    async fn proxy(&self, system: &Arc<System>) -> io::Result<&Arc<Proxy>> {
        let start = async || {
            let Shared { decide, running, stop, .. } = &*self.0;
            let proxy = Proxy::start(system.clone(), decide.clone(), stop.clone())?;
            proxy.spawn(follow_ports(system.clone(), proxy.clone(), running.subscribe()));
            Ok(proxy)
        };
        self.0.proxy.get_or_try_init(start).await
    }

    pub(crate) fn command_ended(&self) {
        self.0.running.send_modify(|count| *count -= 1);
    }
}

/// Nothing announces a new listener, so this looks for them, though only while a command is alive.
async fn follow_ports(system: Arc<System>, proxy: Arc<Proxy>, mut running: watch::Receiver<usize>) {
    while *running.borrow_and_update() > 0 || running.changed().await.is_ok() {
        tokio::time::sleep(PORT_CHECK).await;
        system.sync_ports(&proxy).await;
    }
}

impl Confinement {
    /// Works out how to confine `command`, which is to start in `dir`, from what is now on disk.
    pub async fn launch(&self, command: &str, dir: &Path) -> io::Result<Launch> {
        let (Self { sandbox, limits }, command, dir) = (self.clone(), command.to_owned(), dir.to_owned());
        let plan = move || {
            let system = sandbox.system()?;
            let has_company = *sandbox.0.running.borrow() > 0;
            system.launch(&limits, &command, &dir, has_company)
        };
        let mut launch = tokio::task::spawn_blocking(plan).await??;
        let system = self.sandbox.system()?;
        system.sync_ports(self.sandbox.proxy(system).await?).await;
        self.sandbox.0.running.send_modify(|count| *count += 1);
        launch.lease.sandbox = Some(self.sandbox.clone());
        Ok(launch)
    }

    /// Where the entry that commands see at `path` really is, if that differs. It does only at the top of `/tmp`.
    pub fn redirect(&self, path: &Path) -> Option<PathBuf> {
        if !System::may_redirect(path) {
            return None;
        }
        self.sandbox.system().ok()?.redirect(path, &self.limits)
    }
}

impl Shared {
    fn system(&self) -> Option<&Arc<System>> {
        self.started.get()?.1.as_ref()
    }

    fn shutdown(&self) {
        if let Some(system) = self.system().filter(|_| !self.stop.is_cancelled()) {
            temp::remove(&system.temp.top);
            system.helper.stop();
        }
        self.stop.cancel();
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl PartialEq for Sandbox {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Sandbox {}

impl fmt::Debug for Sandbox {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Sandbox").field(&self.0.started.get().map(|started| &started.0)).finish()
    }
}
