//! Starts a flow's sessions and runs its commands, all within one authority.

use std::path::{Path, PathBuf};

use drover_protocol::{
    Autonomy, ClientMessage, Evidence, OpenSession, Outcome, SessionOptions, WORKSPACE_ONLY_TAG,
};
use drover_sdk::{Client, Options, Tool};
use futures_util::future::LocalBoxFuture;
use tokio_util::sync::CancellationToken;

use crate::{Agent, Halt, Leash, Result, tail};

/// How much of a command's output is kept.
const KEPT_OUTPUT: usize = 3_000;

type Pending<T> = LocalBoxFuture<'static, Result<T>>;
type Run = dyn Fn(PathBuf, String, CancellationToken) -> Pending<(Outcome, String)>;
type Object = dyn Fn(PathBuf, Vec<String>) -> Pending<Option<String>>;

/// The gate, for a flow's own commands in a folder.
pub struct Shell {
    /// Runs one as if a model had called it. Gives how it ended and what it printed.
    pub run: Box<Run>,
    /// Runs none, and says why one of them would not be allowed.
    pub object: Box<Object>,
}

pub struct Crew {
    pub client: Client,
    /// The most that any of its sessions gets, and what they get unless their role asks for less.
    pub autonomy: Autonomy,
    pub shell: Shell,
}

/// What a session is for.
#[derive(Default, Clone)]
pub struct Role {
    pub dir: PathBuf,
    /// What a new session is listed as. When empty, that is its first prompt.
    pub title: String,
    pub options: SessionOptions,
    pub tools: Vec<Tool>,
    /// The session of an earlier step, to carry on in.
    pub after: Option<String>,
}

impl Role {
    /// `brief` is added to the system prompt, where sessions with the same role share its cache.
    pub fn new(dir: &Path, brief: &str) -> Self {
        let options =
            SessionOptions { append_system_prompt: Some(brief.into()), ..SessionOptions::default() };
        Self { dir: dir.into(), options, ..Self::default() }
    }

    /// It runs no command and reaches no network. What it says may be published, and the repository's text may steer
    /// it, so it reads nothing else on the machine.
    pub fn keep_to_reading(&mut self) {
        self.options.autonomy = Some(Autonomy::Off);
        self.options.restrict_tools = Some(["Read", "Grep", "Glob", "LS"].map(String::from).into());
        self.options.tags.push(WORKSPACE_ONLY_TAG.into());
    }
}

impl Crew {
    /// Takes up the step's own session if it has one, and that is still there.
    ///
    /// # Errors
    /// No session opens, as when there is no model.
    pub async fn hire<'a>(&self, role: Role, leash: Leash<'a>) -> Result<Agent<'a>> {
        let Role { dir, title, mut options, tools, after } = role;
        options.autonomy = Some(options.autonomy.map_or(self.autonomy, |own| own.min(self.autonomy)));
        options.attended = Some(false);
        let open = |resume| {
            let cwd = Some(dir.to_string_lossy().into());
            let request = OpenSession { cwd, resume, options: options.clone(), ..OpenSession::default() };
            self.client.open(tools.iter().cloned().fold(Options::from(request), Options::tool))
        };
        if let Some(id) = leash.session.clone().or(after) {
            match open(Some(id)).await {
                Ok(session) => return Ok(Agent::new(session, leash).await),
                Err(error) if error.code == drover_sdk::Error::NOT_FOUND => {}
                Err(error) => return Err(Halt::broken(error)),
            }
        }
        let session = open(None).await.map_err(Halt::broken)?;
        if !title.is_empty() {
            session.send(ClientMessage::Rename { title }).await.map_err(Halt::broken)?;
        }
        Ok(Agent::new(session, leash.afresh()).await)
    }

    /// # Errors
    /// The command is not allowed, or is interrupted.
    pub async fn run(&self, dir: &Path, command: &str, stop: &CancellationToken) -> Result<Evidence> {
        let (outcome, text) = (self.shell.run)(dir.into(), command.into(), stop.clone()).await?;
        let output = tail(&text, KEPT_OUTPUT);
        match outcome {
            _ if stop.is_cancelled() => Err(Halt::Interrupted),
            Outcome::Interrupted => Err(Halt::Interrupted),
            Outcome::Denied => Err(Halt::Broken(format!("`{command}` is not allowed. {output}"))),
            Outcome::Ok | Outcome::Failed => {
                Ok(Evidence { command: command.into(), passed: outcome == Outcome::Ok, output })
            }
        }
    }
}
