//! `--computer`: the interface is a client of the computer's daemon, and `exec` is run there whole.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use drover_sdk::Client;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Signal, getpid, kill_process};

use super::Computer;
use super::ssh::{self, Login};
use crate::args::{Exec, InputFormat};
use crate::exit::{Exit, Failure};
use crate::{interrupts, terminal};

/// What ssh exits with when the fault is its own.
const SSH_FAILED: i32 = 255;

impl Computer {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// A path there. A relative one starts at the account's home folder.
    pub(crate) fn locate(&self, path: Option<&Path>) -> Result<PathBuf, Failure> {
        let Self { name, destination, home, .. } = self;
        let unready =
            || Failure::usage(format!("{name} is not set up. Run: drover computer add {name} {destination}"));
        let mut place = home.clone().ok_or_else(unready)?;
        place.extend(path.map(|path| path.strip_prefix("~").unwrap_or(path)));
        Ok(place)
    }

    /// A client of its daemon, which is started if need be.
    pub(crate) async fn connect(&self, client: &str) -> Result<Client, Failure> {
        let ssh = Login::to(self)?.running(&ssh::drover(["daemon", "connect"])?);
        let pipes = Client::pipes(&mut ssh.into()).map_err(Failure::runtime)?;
        let cannot = |error| Failure::runtime(format!("cannot reach the daemon of {}: {error}", self.name));
        Client::over(pipes, client).await.map_err(cannot)
    }
}

/// Runs this process's own command line there.
pub(crate) async fn exec(name: &str, args: &Exec) -> Result<Exit, Failure> {
    let computer = Computer::named(name)?;
    computer.locate(None)?;
    let (mut login, asks) = (Login::to(&computer)?, args.ask && terminal::is_attended());
    let streamed = args.input_format == InputFormat::StreamJson;
    if asks && !streamed {
        login = login.with(["-t"]);
    }
    let line = ssh::drover(["--tethered".into()].into_iter().chain(std::env::args_os().skip(1)))?;
    let mut ssh = tokio::process::Command::from(login.running(&line));
    // There it would look like a pipe that has yet to speak.
    if io::stdin().is_terminal() && !asks && !streamed {
        ssh.stdin(Stdio::null());
    }
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe {
        ssh.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?));
    }
    let interrupt = interrupts::watch()?;
    let mut ssh = ssh.kill_on_drop(true).spawn().map_err(|error| ssh::missing("ssh", &error))?;
    let status = tokio::select! {
        biased;
        () = interrupt.cancelled() => return Ok(Exit::Interrupted),
        status = ssh.wait() => status.map_err(Failure::runtime)?,
    };
    let exits = [Exit::Done, Exit::Failed, Exit::Usage, Exit::Limit, Exit::Denied, Exit::Interrupted];
    exits.into_iter().find(|exit| status.code() == Some(*exit as i32)).ok_or_else(|| match status.code() {
        Some(SSH_FAILED) => Failure::runtime(format!("there is no connection to {name}")),
        _ => Failure::runtime(format!("drover did not run to its end on {name}: {status}")),
    })
}

/// Interrupts this process when nobody reads its stdout any more. sshd sends no signal when a connection ends.
pub(crate) fn tether() {
    std::thread::spawn(|| {
        let stdout = io::stdout();
        // With no events asked for, only an error or a hang-up wakes it.
        while poll(&mut [PollFd::new(&stdout, PollFlags::empty())], None) == Err(rustix::io::Errno::INTR) {}
        let _ = kill_process(getpid(), Signal::INT);
    });
}
