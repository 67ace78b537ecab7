//! drover's end of a supervised command: follow its output, stop it, or let what it left run on.

use std::io;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::keeper::PATIENCE;
use super::streams::{Output, Stream};
use super::wire::{Exit, Report};

/// The children that a shell left running. Dropping it lets them run until the workspace shuts down.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leftover {
    pub(super) stop: CancellationToken,
    pub(super) gone: CancellationToken,
}

impl Leftover {
    /// Returns when the last of them is gone.
    pub async fn ended(&self) {
        self.gone.cancelled().await;
    }

    /// Ends them and all that they started.
    pub async fn stop(&self) {
        self.stop.cancel();
        let _ = timeout(PATIENCE, self.ended()).await;
    }
}

/// A running command. Dropping it ends the command and everything that it started.
#[derive(Debug)]
pub struct Process {
    outcome: UnboundedReceiver<Report>,
    stdout: Output,
    stderr: Output,
    /// Everything that the command starts, the shell included while it runs.
    tree: Leftover,
    /// The shell has exited, and left nothing running.
    is_over: bool,
    guard: DropGuard,
}

impl Process {
    pub(super) fn new(
        outcome: UnboundedReceiver<Report>,
        stdout: Output,
        stderr: Output,
        tree: Leftover,
    ) -> Self {
        let guard = tree.stop.clone().drop_guard();
        Self { outcome, stdout, stderr, tree, is_over: false, guard }
    }

    /// Hands output to `sink` until the shell exits, without waiting for children that it left running.
    ///
    /// The future can be dropped and made again with nothing lost.
    pub async fn wait(&mut self, sink: &mut impl FnMut(Stream, &[u8])) -> io::Result<Exit> {
        match copy_until(self.outcome.recv(), &mut self.stdout, &mut self.stderr, sink).await {
            Some(Report::Exited { exit, leftover }) => {
                self.is_over = !leftover;
                Ok(exit)
            }
            Some(Report::Failed(reason)) => {
                Err(io::Error::other(format!("bash did not start ({reason}); is it on PATH?")))
            }
            Some(Report::Started(_)) | None => {
                Err(io::Error::other("the process that supervises it was killed"))
            }
        }
    }

    /// Ends the command and all that it started, and hands `sink` what they had printed.
    pub async fn stop(mut self, sink: &mut impl FnMut(Stream, &[u8])) {
        copy_until(self.tree.stop(), &mut self.stdout, &mut self.stderr, sink).await;
    }

    /// Lets what is left, if anything is, run until the workspace shuts down. Its output is thrown away.
    pub fn release(self) -> Option<Leftover> {
        self.guard.disarm();
        if self.is_over {
            return None;
        }
        self.stdout.discard();
        self.stderr.discard();
        Some(self.tree)
    }
}

/// Hands `sink` all that is printed before `event`.
async fn copy_until<T>(
    event: impl Future<Output = T>,
    stdout: &mut Output,
    stderr: &mut Output,
    sink: &mut impl FnMut(Stream, &[u8]),
) -> T {
    let mut event = std::pin::pin!(event);
    loop {
        tokio::select! {
            bytes = stdout.read() => sink(Stream::Stdout, bytes),
            bytes = stderr.read() => sink(Stream::Stderr, bytes),
            value = &mut event => {
                sink(Stream::Stdout, stdout.read_waiting());
                sink(Stream::Stderr, stderr.read_waiting());
                return value;
            }
        }
    }
}
