//! Starts supervisors, keeps each alive for as long as its command may run, and reuses those that fall idle.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use drover_sandbox::{IDLE, Launch, Lease, Sandbox};
use rustix::process::{Pid, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::child::{Leftover, Process};
use super::streams::{Connection, Input, Interaction};
use super::supervisor::MARKER;
use super::wire::{self, Ends, Report};
use crate::workspace::lock;

/// A supervisor gives up on unkillable processes well within this, so it runs out only when one is itself stuck.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
/// Starting a supervisor takes longer than most commands do. So this many are kept for confined commands, and as many
/// for others, each for [`IDLE`].
const MAX_IDLE: usize = 2;

/// Every supervisor that a workspace has started and that is still alive.
#[derive(Debug)]
pub(crate) struct Processes {
    executable: Option<PathBuf>,
    idle: Arc<Mutex<Vec<Supervisor>>>,
    stop_all: Mutex<CancellationToken>,
    keepers: TaskTracker,
}

impl Processes {
    pub(crate) fn new(executable: Option<PathBuf>) -> Self {
        let keepers = TaskTracker::new();
        // A closed tracker still takes tasks; closing only lets `wait` return whenever it is empty.
        keepers.close();
        Self { executable, idle: Arc::default(), stop_all: Mutex::default(), keepers }
    }

    pub(crate) async fn end_all(&self) {
        std::mem::take(&mut *lock(&self.stop_all)).cancel();
        let _ = timeout(PATIENCE, self.keepers.wait()).await;
        let idle = std::mem::take(&mut *lock(&self.idle));
        for mut supervisor in idle {
            let _ = supervisor.child.kill().await;
        }
    }

    pub(super) fn spawn(
        &self,
        command: super::Command<'_>,
        launch: Option<Launch>,
        interaction: Option<Interaction>,
    ) -> io::Result<Process> {
        let Connection { ends, input, stdout, stderr } = Connection::open(command.streams, interaction)?;
        let supervisor = self.engage(&ends, command.confinement.map(|confinement| &confinement.sandbox))?;
        let fields = wire::fields(command, launch.as_ref());
        let tree = Leftover { stop: lock(&self.stop_all).child_token(), gone: CancellationToken::new() };
        let (outcome, outcomes) = mpsc::unbounded_channel();
        let keeper = Keeper {
            supervisor,
            group: None,
            lease: launch.map(|launch| launch.lease),
            // A supervisor keeps its terminal, on which a later command could prompt.
            idle: (!ends.terminal).then(|| self.idle.clone()),
            outcome,
            stop: tree.stop.clone(),
            _gone: tree.gone.clone().drop_guard(),
        };
        self.keepers.spawn(keeper.keep(fields, input));
        Ok(Process::new(outcomes, stdout, stderr, tree))
    }

    /// Finds a supervisor that takes the command's streams. An idle one may have been killed meanwhile.
    fn engage(&self, ends: &Ends, sandbox: Option<&Sandbox>) -> io::Result<Supervisor> {
        for supervisor in lock(&self.idle).extract_if(.., |idle| idle.sandbox.as_ref() == sandbox) {
            if ends.send(&supervisor.socket).is_ok() {
                return Ok(supervisor);
            }
        }
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = UnixStream::from_std(ours)?;
        ends.send(&socket)?;
        let mut command = Command::new(self.executable.clone().map_or_else(own_executable, Ok)?);
        command.arg(MARKER).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        let child = match sandbox {
            Some(sandbox) => sandbox.spawn(command)?,
            None => command.spawn()?,
        };
        Ok(Supervisor {
            child,
            socket,
            received: Vec::new(),
            sandbox: sandbox.cloned(),
            until: Instant::now(),
        })
    }
}

/// Ends the supervisors that have had no command by `when`.
async fn let_go(idle: Weak<Mutex<Vec<Supervisor>>>, when: Instant) {
    tokio::time::sleep_until(when).await;
    let Some(idle) = idle.upgrade() else { return };
    let unused: Vec<_> = lock(&idle).extract_if(.., |supervisor| supervisor.until <= when).collect();
    for mut supervisor in unused {
        let _ = supervisor.child.kill().await;
    }
}

/// On Linux this still works after an upgrade has replaced the file.
fn own_executable() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

#[derive(Debug)]
struct Supervisor {
    child: Child,
    socket: UnixStream,
    received: Vec<u8>,
    /// The one that it was started in, and cannot leave.
    sandbox: Option<Sandbox>,
    /// When it is let go, if it is idle.
    until: Instant,
}

impl Supervisor {
    /// Nothing once it has exited.
    async fn next_report(&mut self) -> Option<Report> {
        loop {
            if let Some(report) = Report::take(&mut self.received) {
                return Some(report);
            }
            self.socket.read_buf(&mut self.received).await.ok().filter(|count| *count > 0)?;
        }
    }
}

/// Holds a supervisor's socket open, and so its command alive, until all of it has exited or is told to stop.
struct Keeper {
    supervisor: Supervisor,
    group: Option<Pid>,
    lease: Option<Lease>,
    /// Where the supervisor goes if it is fit for another command.
    idle: Option<Arc<Mutex<Vec<Supervisor>>>>,
    outcome: mpsc::UnboundedSender<Report>,
    stop: CancellationToken,
    _gone: DropGuard,
}

impl Keeper {
    async fn keep(mut self, fields: Vec<u8>, input: Option<Input>) {
        let stop = self.stop.clone();
        let mut outcome = stop.run_until_cancelled(self.follow(fields, input)).await.flatten();
        if outcome.is_none() {
            // The shell's exit is still reported when it is ended by a shutdown.
            let _ = self.supervisor.socket.shutdown().await;
            outcome = self.follow(Vec::new(), None).await;
        }
        let leftover = matches!(outcome, Some(Report::Exited { leftover: true, .. }));
        let is_idle = matches!(outcome, Some(Report::Exited { leftover: false, .. })) && !stop.is_cancelled();
        if matches!(outcome, Some(Report::Exited { leftover: false, .. })) {
            // Whoever looks at the workspace next must not find the sandbox's placeholders.
            self.lease = None;
        } else if let Some(lease) = &self.lease {
            lease.enforce();
        }
        if let Some(outcome) = outcome {
            let _ = self.outcome.send(outcome);
        }
        if let Some((pool, mut idle)) = self.idle.as_ref().map(|pool| (pool, lock(pool)))
            && is_idle
            && idle.iter().filter(|other| other.sandbox == self.supervisor.sandbox).count() < MAX_IDLE
        {
            self.supervisor.until = Instant::now() + IDLE;
            tokio::spawn(let_go(Arc::downgrade(pool), self.supervisor.until));
            return idle.push(self.supervisor);
        }

        let Supervisor { mut child, socket, .. } = self.supervisor;
        if leftover {
            stop.run_until_cancelled(child.wait()).await;
        }
        drop(socket);
        // A supervisor that was killed could not clean up. The shell's group is what can still be found.
        if child.wait().await.is_ok_and(|status| status.signal().is_some())
            && let Some(group) = self.group
        {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
    }

    /// Completes the request, and returns the report that says how the shell ended.
    async fn follow(&mut self, fields: Vec<u8>, input: Option<Input>) -> Option<Report> {
        // A supervisor that cannot be written to has died, which reading shows.
        let _ = self.supervisor.socket.write_all(&fields).await;
        drop(fields);
        let report = self.supervisor.next_report().await?;
        let Report::Started(group) = report else { return Some(report) };
        self.group = Pid::from_raw(group.max(0));
        // Input waits until now, because an earlier Ctrl-C would find no shell to interrupt.
        if let Some(input) = input {
            tokio::select! {
                report = self.supervisor.next_report() => return report,
                () = input.feed() => {}
            }
        }
        self.supervisor.next_report().await
    }
}
