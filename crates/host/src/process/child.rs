//! drover's end of a supervised command: start it, follow its output, stop it.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::process::{Child, Command};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::supervisor::MARKER;
use super::wire::{self, Exit, Report};
use crate::workspace::lock;

/// A supervisor gives up on unkillable processes well within this, so it runs out only when one is itself stuck.
const PATIENCE: Duration = Duration::from_secs(2);
/// The capacity of a pipe.
const CHUNK: usize = 64 << 10;

/// Whether a command's two outputs share a pipe, which is the only way to keep their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    /// Everything arrives as [`Stream::Stdout`].
    Merged,
    Separate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Every supervisor that a workspace has started and that is still alive.
#[derive(Debug)]
pub(crate) struct Processes {
    supervisor: Option<PathBuf>,
    stop_all: Mutex<CancellationToken>,
    keepers: TaskTracker,
}

impl Processes {
    pub(crate) fn new(supervisor: Option<PathBuf>) -> Self {
        let keepers = TaskTracker::new();
        // A closed tracker still takes tasks; closing only lets `wait` return whenever it is empty.
        keepers.close();
        Self { supervisor, stop_all: Mutex::default(), keepers }
    }

    pub(crate) async fn end_all(&self) {
        std::mem::take(&mut *lock(&self.stop_all)).cancel();
        let _ = timeout(PATIENCE, self.keepers.wait()).await;
    }

    pub(super) fn spawn(&self, command: &str, dir: &Path, streams: Streams) -> io::Result<Process> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (reports, requests) = UnixStream::from_std(ours)?.into_split();
        let (stdout, their_stdout) = Pipe::open()?;
        let (stderr, their_stderr) = match streams {
            Streams::Merged => (Pipe(None, Vec::new()), their_stdout.try_clone()?),
            Streams::Separate => Pipe::open()?,
        };
        let supervisor = Command::new(self.supervisor.clone().map_or_else(own_executable, Ok)?)
            .arg(MARKER)
            .stdin(OwnedFd::from(theirs))
            .stdout(their_stdout)
            .stderr(their_stderr)
            .spawn()?;

        let stop = lock(&self.stop_all).child_token();
        let group = Arc::new(OnceLock::new());
        self.keepers.spawn(keep(
            supervisor,
            requests,
            wire::request(dir, command),
            stop.clone(),
            group.clone(),
        ));
        let guard = stop.clone().drop_guard();
        Ok(Process { reports, received: Vec::new(), stdout, stderr, group, stop, guard })
    }
}

/// On Linux this still works after an upgrade has replaced the file.
fn own_executable() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Holds the socket open, and so the command alive, until the supervisor exits or is told to stop.
async fn keep(
    mut supervisor: Child,
    mut requests: OwnedWriteHalf,
    request: Vec<u8>,
    stop: CancellationToken,
    group: Arc<OnceLock<Pid>>,
) {
    let serve = async {
        // A supervisor that cannot be written to has died, which `wait` reports.
        let _ = requests.write_all(&request).await;
        drop(request);
        supervisor.wait().await
    };
    let ended = stop.run_until_cancelled(serve).await;
    drop(requests);
    let status = match ended {
        Some(status) => status,
        None => supervisor.wait().await,
    };
    // A supervisor that was killed could not clean up. The shell's group is what can still be found.
    if status.is_ok_and(|status| status.signal().is_some())
        && let Some(group) = group.get()
    {
        let _ = rustix::process::kill_process_group(*group, Signal::KILL);
    }
}

/// A running command. Dropping it ends the command and everything that it started.
#[derive(Debug)]
pub struct Process {
    reports: OwnedReadHalf,
    received: Vec<u8>,
    stdout: Pipe,
    stderr: Pipe,
    group: Arc<OnceLock<Pid>>,
    stop: CancellationToken,
    guard: DropGuard,
}

impl Process {
    /// Hands output to `sink` until the shell exits, without waiting for children that it left running.
    ///
    /// The future can be dropped and made again with nothing lost.
    pub async fn wait(&mut self, sink: &mut impl FnMut(Stream, &[u8])) -> io::Result<Exit> {
        loop {
            match self.next_report(sink).await? {
                Some(Report::Started(group)) => {
                    if let Some(group) = Pid::from_raw(group.max(0)) {
                        self.group.get_or_init(|| group);
                    }
                }
                Some(Report::Exited(exit)) => {
                    self.drain(sink);
                    return Ok(exit);
                }
                Some(Report::Failed(reason)) => {
                    return Err(io::Error::other(format!("bash did not start ({reason}); is it on PATH?")));
                }
                None => {
                    self.drain(sink);
                    return Err(io::Error::other("the process that supervises it was killed"));
                }
            }
        }
    }

    /// Ends the command and all that it started, and hands `sink` what they had printed.
    pub async fn stop(mut self, sink: &mut impl FnMut(Stream, &[u8])) {
        self.stop.cancel();
        let _ = timeout(PATIENCE, async { while let Ok(Some(_)) = self.next_report(sink).await {} }).await;
        self.drain(sink);
    }

    /// Lets what is left run until the workspace shuts down. Its output is read and thrown away, because a
    /// full pipe would block it and a closed one would kill it.
    pub fn release(self) {
        self.guard.disarm();
        for mut pipe in [self.stdout.0, self.stderr.0].into_iter().flatten() {
            tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
        }
    }

    /// Nothing once the supervisor has exited.
    async fn next_report(&mut self, sink: &mut impl FnMut(Stream, &[u8])) -> io::Result<Option<Report>> {
        loop {
            if let Some(report) = Report::take(&mut self.received) {
                return Ok(Some(report));
            }
            tokio::select! {
                bytes = self.stdout.read() => sink(Stream::Stdout, bytes),
                bytes = self.stderr.read() => sink(Stream::Stderr, bytes),
                count = self.reports.read_buf(&mut self.received) => if count? == 0 {
                    return Ok(None);
                },
            }
        }
    }

    fn drain(&mut self, sink: &mut impl FnMut(Stream, &[u8])) {
        sink(Stream::Stdout, self.stdout.read_waiting());
        sink(Stream::Stderr, self.stderr.read_waiting());
    }
}

/// The reading end of an output, until it closes, and its buffer.
#[derive(Debug)]
struct Pipe(Option<pipe::Receiver>, Vec<u8>);

impl Pipe {
    fn open() -> io::Result<(Self, io::PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self(Some(pipe::Receiver::from_owned_fd(reader.into())?), Vec::with_capacity(CHUNK)), writer))
    }

    /// Never returns once the pipe has closed.
    async fn read(&mut self) -> &[u8] {
        if let Some(pipe) = &mut self.0 {
            self.1.clear();
            if pipe.read_buf(&mut self.1).await.is_ok_and(|count| count > 0) {
                return &self.1;
            }
            self.0 = None;
        }
        std::future::pending().await
    }

    /// What is in the pipe now and no more, so that a child which keeps printing cannot hold up the call.
    fn read_waiting(&mut self) -> &[u8] {
        let Some(pipe) = &self.0 else { return &[] };
        self.1.resize(rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize, 0);
        // The runtime's own idea of whether the pipe is readable may lag, so ask the kernel.
        let count = rustix::io::read(pipe, &mut self.1[..]).unwrap_or(0);
        &self.1[..count]
    }
}
