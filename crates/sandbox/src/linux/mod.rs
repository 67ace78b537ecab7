//! The sandbox on Linux: bubblewrap with Landlock and seccomp inside it, or those two alone.
//!
//! ```text
//! drover ─┬─ bwrap ── helper                    holds the session's network namespace
//!         └─ supervisor ── bwrap ── restrict    joins it; each command then gets mounts of its own
//! ```
//!
//! There is no PID namespace, so that one command can see and stop the server that another started. The user
//! namespace and Landlock keep commands out of other processes' memory and environment.

mod bwrap;
mod domain;
mod expand;
pub(crate) mod handles;
mod layout;
mod listeners;
mod network;
mod probe;
pub(crate) mod restrict;
mod seccomp;
mod tmp;
mod unix_sockets;

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use tokio::net::TcpStream;

pub use bwrap::{forget_vanished, wrap};
use domain::Domain;
use expand::Expander;
use layout::Layout;
use network::Network;
use restrict::{Alone, Rules};
use tmp::TmpView;

use crate::helper::{Helper, REMOVE_PLACEHOLDER};
use crate::launch::{self, Launch, Lease};
use crate::pattern::is_within;
use crate::placeholder::Placeholder;
use crate::proxy::Proxy;
use crate::temp::{self, Temp};
use crate::{Limits, lock};

pub(crate) struct System {
    pub(crate) temp: Arc<Temp>,
    pub(crate) helper: Arc<Helper>,
    pub(crate) proxy_listener: TcpListener,
    /// Nothing when Landlock and seccomp work alone.
    bwrap: Option<PathBuf>,
    domain: Domain,
    network: Network,
    expander: Mutex<Expander>,
    tmp: TmpView,
}

impl System {
    fn new(bwrap: Option<PathBuf>, temp: Arc<Temp>) -> io::Result<Self> {
        let executable = Executable::open()?;
        let mut command = match &bwrap {
            Some(bwrap) => bwrap::in_new_network(bwrap, &executable.path()),
            None => Command::new(executable.path()),
        };
        executable.pass_to(&mut command);
        let helper = Arc::new(Helper::start(command)?);
        let (namespaces, proxy_listener) = match bwrap {
            Some(_) => (handles::namespaces(&helper)?, network::proxy_listener(&helper)?),
            None => (Vec::new(), TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?),
        };
        Ok(Self {
            domain: Domain::new(executable, namespaces)?,
            network: Network::new(bwrap.is_some().then(|| helper.clone()), &proxy_listener)?,
            expander: Mutex::default(),
            tmp: TmpView::new(temp.view.clone()),
            temp,
            helper,
            proxy_listener,
            bwrap,
        })
    }

    pub(crate) fn spawn(&self, command: tokio::process::Command) -> io::Result<tokio::process::Child> {
        self.domain.spawn(command)
    }

    /// `has_company` says that other confined commands are alive.
    pub(crate) fn launch(
        &self,
        limits: &Limits,
        command: &str,
        dir: &Path,
        has_company: bool,
    ) -> io::Result<Launch> {
        let mut layout = Layout::of(limits, &self.temp, &mut lock(&self.expander))?;
        let port = self.proxy_listener.local_addr()?.port();
        let executable = self.domain.executable();
        let mut rules = Rules { executable: executable.0.as_raw_fd(), alone: None };
        let (mut wrapper, mut lease) = (Vec::new(), Lease::default());
        let mut env = if let Some(bwrap) = &self.bwrap {
            layout.hidden.extend(unix_sockets::places(&layout.roots));
            if let Some(workspace) = limits.writable.first() {
                layout.keep_empty(workspace, command);
            }
            for path in &layout.reserved {
                self.helper.tell(REMOVE_PLACEHOLDER, path)?;
                match Placeholder::hold(path) {
                    Ok(placeholder) => lease.placeholders.push(placeholder),
                    // What drover cannot create, the command cannot either.
                    Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => {}
                    Err(_) if path.parent().is_some_and(layout::is_foreign) => {}
                    Err(error) => {
                        return Err(io::Error::other(format!(
                            "{} cannot be protected: {error}",
                            path.display()
                        )));
                    }
                }
            }
            lease.tripwires = layout.tripwires();
            let shown = layout.has_private_tmp().then(|| self.tmp.show(&layout, command, dir));
            wrapper = bwrap::for_command(bwrap, &layout, &self.temp, shown.as_deref(), dir)?;
            launch::environment(port, launch::LOOPBACK, &self.temp.own)
        } else {
            let mut ports = if has_company { self.network.confined_ports(&self.domain) } else { Vec::new() };
            ports.push(port);
            let writable = layout.open_roots();
            rules.alone = Some(Alone { writable, hidden: layout.hidden, shown: layout.shown, ports });
            // Loopback too goes through the proxy, which can tell a confined server from the user's own.
            launch::environment(port, "", &self.temp.own)
        };
        wrapper.extend([executable.path().into(), OsString::from(restrict::MARKER)]);
        env.push((restrict::VARIABLE.into(), serde_json::to_string(&rules)?.into()));
        Ok(Launch { wrapper, env, lease })
    }

    pub(crate) async fn sync_ports(&self, proxy: &Arc<Proxy>) {
        self.network.mirror(proxy).await;
    }

    /// Connects to a confined command's server. Nothing if the port is, or may be, a service of the host's.
    pub(crate) async fn reach_confined(&self, port: u16) -> Option<io::Result<TcpStream>> {
        self.network.reach_confined(port, &self.domain).await
    }

    pub(crate) fn may_redirect(path: &Path) -> bool {
        path.parent() == Some(Path::new(temp::SYSTEM)) || path == Path::new(tmp::HOST)
    }

    pub(crate) fn redirect(&self, path: &Path, limits: &Limits) -> Option<PathBuf> {
        let is_private = self.bwrap.is_some() && !is_within(Path::new(temp::SYSTEM), &limits.writable);
        is_private.then(|| self.tmp.redirect(path))?
    }

    pub(crate) fn share_temp(&self, command: &str) {
        self.tmp.share(command);
    }
}

/// drover's own executable. A descriptor still leads to it after an upgrade, and where its folder is hidden.
struct Executable(OwnedFd);

impl Executable {
    /// Clear of the descriptors that a child is set up with.
    const LOWEST: i32 = 100;

    fn open() -> io::Result<Self> {
        use rustix::fs::{Mode, OFlags};
        let file = rustix::fs::open("/proc/self/exe", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self(rustix::io::fcntl_dupfd_cloexec(file, Self::LOWEST)?))
    }

    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    /// `self` must outlive the spawning of `command`.
    fn pass_to(&self, command: &mut Command) {
        use std::os::unix::process::CommandExt;
        let descriptor = self.0.as_raw_fd();
        // SAFETY: `fcntl` is async-signal-safe and takes no pointers.
        unsafe { command.pre_exec(move || succeeded(libc::fcntl(descriptor, libc::F_SETFD, 0))) };
    }
}

fn succeeded(status: libc::c_int) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
