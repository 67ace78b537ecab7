//! Runs a server's program under a supervisor, and exchanges lines of JSON with it.

use std::io;
use std::sync::Arc;

use drover_config::mcp::Program;
use drover_host::process::{Command, Ending, Finished, Interaction, Stream, Streams};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Failure, Launch, Surroundings, clipped};

const LONGEST_LINE: usize = 64 << 20;
/// How much of what a program last printed explains its exit.
const LAST_WORDS: usize = 600;

/// A program that has been started. Dropping it ends the program and all that it started.
pub(crate) struct Child {
    /// Set when it has ended, to a clause that says how.
    ending: watch::Receiver<Option<String>>,
    kill: DropGuard,
}

/// The program's input and output.
pub(super) struct Pipes {
    input: Option<UnboundedSender<Vec<u8>>>,
    output: UnboundedReceiver<ServerJsonRpcMessage>,
}

/// Sorts what a program prints into messages and noise.
struct Reader {
    server: String,
    messages: UnboundedSender<ServerJsonRpcMessage>,
    line: Vec<u8>,
    noise: Vec<u8>,
}

pub(super) async fn start(
    name: &str,
    program: &Program,
    surroundings: &Surroundings,
) -> Result<(Pipes, Child), Failure> {
    if !program.dir.is_dir() {
        return Err(Failure::Broken(format!(
            "cannot start: its `cwd`, {}, is not a folder",
            program.dir.display()
        )));
    }
    let words = shlex::try_join(program.words.iter().map(String::as_str));
    let line = format!("exec -- {}", words.map_err(|error| Failure::broken("cannot start", &error))?);
    let Launch { confinement, mut env, lease } =
        (surroundings.launch)(program.confined).await.map_err(Failure::Broken)?;
    env.set.extend(program.env.iter().cloned());

    let ((input, typed), (messages, output)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let (kill, (ended, ending)) = (CancellationToken::new(), watch::channel(None));
    let child = Child { ending, kill: kill.clone().drop_guard() };
    let (workspace, dir) = (Arc::clone(&surroundings.workspace), program.dir.clone());
    let mut reader = Reader { server: name.into(), messages, line: Vec::new(), noise: Vec::new() };
    tokio::spawn(async move {
        let confinement = confinement.as_ref();
        let command =
            Command { streams: Streams::Separate, confinement, env: &env, ..Command::new(&line, &dir) };
        let interaction = Interaction { terminal: false, input: typed };
        let ran = workspace
            .shell()
            .run_interactive(command, interaction, &kill, |stream, bytes| reader.take(stream, bytes))
            .await;
        if let Ok(Finished { leftover: Some(leftover), .. }) = &ran {
            leftover.stop().await;
        }
        drop(lease);
        ended.send_replace(Some(match ran.map(|finished| finished.ending) {
            Ok(Ending::Exited(code)) => format!("has exited with code {code}{}", reader.last_words()),
            Ok(Ending::Interrupted | Ending::TimedOut) => "was stopped".into(),
            Err(error) => format!("cannot start. {error}"),
        }));
    });
    Ok((Pipes { input: Some(input), output }, child))
}

impl Child {
    /// Waits for it to end, and says how it did.
    pub(crate) async fn last_words(&self) -> String {
        let ending =
            self.ending.clone().wait_for(Option::is_some).await.ok().and_then(|ending| ending.clone());
        ending.unwrap_or_default()
    }

    pub(crate) async fn end(self) {
        let Self { mut ending, kill } = self;
        drop(kill);
        let _ = ending.wait_for(Option::is_some).await;
    }
}

impl Reader {
    fn take(&mut self, stream: Stream, bytes: &[u8]) {
        if stream == Stream::Stderr {
            return self.log("stderr", bytes);
        }
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece.iter().take(LONGEST_LINE - self.line.len()));
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                // A banner that does not end its line stands in front of the first message.
                let (before, json) = line.split_at(line.iter().position(|byte| *byte == b'{').unwrap_or(0));
                match serde_json::from_slice(json) {
                    Ok(message) => {
                        self.log("stdout", before);
                        let _ = self.messages.send(message);
                    }
                    Err(_) => self.log("stdout", &line),
                }
            }
        }
    }

    fn log(&mut self, stream: &str, bytes: &[u8]) {
        if !bytes.trim_ascii().is_empty() {
            let text = || clipped(&String::from_utf8_lossy(bytes), 2000);
            tracing::info!(server = self.server, stream, text = text(), "an MCP server printed");
            self.noise.extend(&bytes[bytes.len().saturating_sub(LAST_WORDS)..]);
            self.noise.drain(..self.noise.len().saturating_sub(LAST_WORDS));
        }
    }

    fn last_words(&self) -> String {
        let noise = String::from_utf8_lossy(&self.noise).split_whitespace().collect::<Vec<_>>().join(" ");
        if noise.is_empty() { noise } else { format!(", after printing: {noise}") }
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let send = || {
            let line = [serde_json::to_vec(&message)?, b"\n".into()].concat();
            self.input
                .as_ref()
                .and_then(|input| input.send(line).ok())
                .ok_or(io::ErrorKind::BrokenPipe.into())
        };
        std::future::ready(send())
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.output.recv().await
    }

    /// The end of its input is how a server is asked to exit.
    async fn close(&mut self) -> io::Result<()> {
        self.input = None;
        Ok(())
    }
}
