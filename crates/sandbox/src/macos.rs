//! The sandbox on macOS: `sandbox-exec` with a profile made for each command. Other systems have none.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use tokio::net::TcpStream;

use crate::helper::Helper;
use crate::launch::{self, Launch, Lease};
use crate::proxy::Proxy;
use crate::temp::Temp;
use crate::{Limits, Strength, seatbelt};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

pub(crate) struct System {
    pub(crate) temp: Arc<Temp>,
    pub(crate) helper: Helper,
    pub(crate) proxy_listener: TcpListener,
}

impl System {
    pub(crate) fn start(_workspace: &Path, temp: Arc<Temp>) -> (Strength, Option<Self>) {
        match Self::tried(temp) {
            Ok(system) => (Strength::Full, Some(system)),
            Err(error) => {
                let reason = format!("{SANDBOX_EXEC} does not work here ({error}).");
                let remedy = "Run drover on macOS or Linux, and outside any other sandbox.".into();
                (Strength::Absent { reason, remedy }, None)
            }
        }
    }

    fn tried(temp: Arc<Temp>) -> io::Result<Self> {
        let helper = Helper::start(Command::new(std::env::current_exe()?))?;
        let system = Self { temp, helper, proxy_listener: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))? };
        let launch = system.launch(&Limits::default(), "", Path::new("/"), false)?;
        let output = wrap(&launch.wrapper)?.arg("/usr/bin/true").stdin(Stdio::null()).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
        }
        system.helper.remove_temp_at_exit(&system.temp.top)?;
        Ok(system)
    }

    pub(crate) fn spawn(&self, mut command: tokio::process::Command) -> io::Result<tokio::process::Child> {
        command.spawn()
    }

    pub(crate) fn launch(&self, limits: &Limits, _command: &str, _dir: &Path, _: bool) -> io::Result<Launch> {
        let mut limits = seatbelt::as_on_disk(limits);
        limits.writable.push(self.temp.own.clone());
        Ok(Launch {
            wrapper: vec![SANDBOX_EXEC.into(), "-p".into(), seatbelt::profile(&limits)?.into()],
            env: launch::environment(
                self.proxy_listener.local_addr()?.port(),
                launch::LOOPBACK,
                &self.temp.own,
            ),
            lease: Lease::default(),
        })
    }

    // Commands share the host's loopback and its `/tmp`, so there is nothing to join or redirect.

    pub(crate) async fn sync_ports(&self, _proxy: &Arc<Proxy>) {}

    pub(crate) async fn reach_confined(&self, _port: u16) -> Option<io::Result<TcpStream>> {
        None
    }

    pub(crate) fn may_redirect(_path: &Path) -> bool {
        false
    }

    pub(crate) fn redirect(&self, _path: &Path, _limits: &Limits) -> Option<PathBuf> {
        None
    }

    pub(crate) fn share_temp(&self, _command: &str) {}
}

/// A profile names paths whether or not they exist, so none has to be forgotten.
pub fn forget_vanished(_wrapper: &mut Vec<OsString>) -> bool {
    false
}

/// The command for a [`Launch`]'s wrapper. Add the program to confine, and its arguments.
pub fn wrap(wrapper: &[OsString]) -> io::Result<Command> {
    let (program, arguments) = wrapper.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments);
    Ok(command)
}
