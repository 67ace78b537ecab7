//! A session's shell: commands with a time limit, in a directory that lasts from one to the next.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use drover_protocol::Fact;
use drover_sandbox::Confinement;
use tokio_util::sync::CancellationToken;

use super::{Env, Interaction, Leftover, Process, Processes, Stream, Streams};
use crate::workspace::lock;
use crate::{WHOLE_LIMIT, Workspace};

/// Runs commands for a [`Workspace`]. Each gets a fresh bash; only the directory carries over.
#[derive(Debug, Clone, Copy)]
pub struct Shell<'a> {
    workspace: &'a Workspace,
    dir: &'a Mutex<PathBuf>,
    processes: &'a Processes,
    pinned: Option<&'a AtomicBool>,
}

#[derive(Debug, Clone, Copy)]
pub struct Command<'a> {
    pub text: &'a str,
    /// Usually [`Shell::dir`], as it was when the command was approved.
    pub dir: &'a Path,
    pub timeout: Duration,
    pub streams: Streams,
    /// Whether later commands start where this one ends.
    pub moves_shell: bool,
    /// Without one, the command can do all that the user can.
    pub confinement: Option<&'a Confinement>,
    pub env: &'a Env,
}

impl<'a> Command<'a> {
    /// Unconfined, with merged output and no time limit. It does not move the shell.
    pub fn new(text: &'a str, dir: &'a Path) -> Self {
        let (timeout, streams) = (Duration::MAX, Streams::Merged);
        Self { text, dir, timeout, streams, moves_shell: false, confinement: None, env: Env::NONE }
    }
}

/// Each output is cut at [`WHOLE_LIMIT`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Captured {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finished {
    pub ending: Ending,
    /// Where later commands start, if that has changed.
    pub moved_to: Option<PathBuf>,
    /// The children that were still running when the shell exited.
    pub leftover: Option<Leftover>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    TimedOut,
    Interrupted,
}

#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    #[error(
        "The command was not run: the shell's directory, {}, no longer exists. The shell is now in {}; \
         send the command again if it is right there.", .old.display(), .new.display()
    )]
    DirectoryGone { old: PathBuf, new: PathBuf },
    #[error("The command was not run: it holds a NUL character, which bash cannot take. Use printf '\\0'.")]
    Nul,
    #[error(
        "The command was not run: the variable {0:?} has a name or value that an environment cannot hold."
    )]
    Variable(String),
    #[error("The command was not run: {0}")]
    Sandbox(io::Error),
    #[error("The command failed: {0}")]
    Io(#[from] io::Error),
}

impl Finished {
    fn cut_short(ending: Ending) -> Self {
        Self { ending, moved_to: None, leftover: None }
    }

    pub fn fact(&self) -> Option<Fact> {
        self.moved_to.clone().map(|cwd| Fact::ShellMoved { cwd })
    }
}

impl ShellError {
    pub fn fact(&self) -> Option<Fact> {
        match self {
            Self::DirectoryGone { new, .. } => Some(Fact::ShellMoved { cwd: new.clone() }),
            Self::Nul | Self::Variable(_) | Self::Sandbox(_) | Self::Io(_) => None,
        }
    }
}

impl<'a> Shell<'a> {
    pub(crate) fn new(workspace: &'a Workspace, dir: &'a Mutex<PathBuf>, processes: &'a Processes) -> Self {
        Self { workspace, dir, processes, pinned: None }
    }

    /// A command that ends after `pinned` is set does not move the shell, since others have run meanwhile.
    #[must_use]
    pub fn pinned_by(self, pinned: &'a AtomicBool) -> Self {
        Self { pinned: Some(pinned), ..self }
    }

    /// Where the next command starts.
    pub fn dir(&self) -> PathBuf {
        lock(self.dir).clone()
    }

    async fn start(
        &self,
        command: Command<'_>,
        interaction: Option<Interaction>,
    ) -> Result<Process, ShellError> {
        let Command { text, dir, .. } = command;
        if text.contains('\0') {
            return Err(ShellError::Nul);
        }
        if let Some(name) = command.env.invalid() {
            return Err(ShellError::Variable(name.to_owned()));
        }
        if !dir.is_dir() {
            let root = self.workspace.root();
            let new = root.ancestors().find(|folder| folder.is_dir()).unwrap_or(root).to_owned();
            lock(self.dir).clone_from(&new);
            return Err(ShellError::DirectoryGone { old: dir.to_owned(), new });
        }
        let launch = match command.confinement {
            Some(confinement) => Some(confinement.launch(text, dir).await.map_err(ShellError::Sandbox)?),
            None => None,
        };
        if let Some(Confinement { sandbox, .. }) =
            self.workspace.confinement().as_deref().filter(|_| launch.is_none())
        {
            sandbox.share_temp(text);
            sandbox.sync_ports().await;
        }
        Ok(self.processes.spawn(command, launch, interaction)?)
    }

    /// Runs a command until its shell exits. Children that it leaves running live on until the workspace
    /// shuts down; a timeout or cancellation ends them too.
    pub async fn run(
        &self,
        command: Command<'_>,
        cancel: &CancellationToken,
        sink: impl FnMut(Stream, &[u8]),
    ) -> Result<Finished, ShellError> {
        self.run_with(command, None, cancel, sink).await
    }

    /// As [`run`](Self::run), for a command that is given input while it runs.
    pub async fn run_interactive(
        &self,
        command: Command<'_>,
        interaction: Interaction,
        cancel: &CancellationToken,
        sink: impl FnMut(Stream, &[u8]),
    ) -> Result<Finished, ShellError> {
        self.run_with(command, Some(interaction), cancel, sink).await
    }

    /// Runs a command on `input`, and collects its two outputs. What it leaves running is ended.
    pub async fn capture(
        &self,
        command: Command<'_>,
        input: Vec<u8>,
        cancel: &CancellationToken,
    ) -> Result<Captured, ShellError> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let collect = |stream, bytes: &[u8]| {
            let output = if stream == Stream::Stdout { &mut stdout } else { &mut stderr };
            output.extend(bytes.iter().take(WHOLE_LIMIT - output.len()));
        };
        let (sender, receiver) = tokio::sync::mpsc::unbounded_channel();
        let _ = sender.send(input);
        drop(sender);
        let command = Command { streams: Streams::Separate, ..command };
        let interaction = Interaction { terminal: false, input: receiver };
        let Finished { ending, leftover, .. } =
            self.run_interactive(command, interaction, cancel, collect).await?;
        if let Some(leftover) = leftover {
            leftover.stop().await;
        }
        Ok(Captured { ending, stdout, stderr })
    }

    async fn run_with(
        &self,
        command: Command<'_>,
        interaction: Option<Interaction>,
        cancel: &CancellationToken,
        mut sink: impl FnMut(Stream, &[u8]),
    ) -> Result<Finished, ShellError> {
        let Some(process) = cancel.run_until_cancelled(self.start(command, interaction)).await else {
            return Ok(Finished::cut_short(Ending::Interrupted));
        };
        let mut process = process?;
        let exit = tokio::select! {
            biased;
            () = cancel.cancelled() => Err(Ending::Interrupted),
            () = tokio::time::sleep(command.timeout) => Err(Ending::TimedOut),
            exit = process.wait(&mut sink) => Ok(exit?),
        };
        match exit {
            Ok(exit) => {
                let leftover = process.release();
                let moved_to = exit
                    .dir
                    .filter(|dir| command.moves_shell && dir != command.dir)
                    .filter(|_| !self.pinned.is_some_and(|pinned| pinned.load(Ordering::Relaxed)))
                    .map(|dir| self.workspace.resolve(dir))
                    .filter(|dir| dir != command.dir);
                if let Some(dir) = &moved_to {
                    lock(self.dir).clone_from(dir);
                }
                Ok(Finished { ending: Ending::Exited(exit.code), moved_to, leftover })
            }
            Err(ending) => {
                process.stop(&mut sink).await;
                Ok(Finished::cut_short(ending))
            }
        }
    }
}
