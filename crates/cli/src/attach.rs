//! `drover attach`: the terminal interface, as a client of the daemon.

use std::path::PathBuf;

use drover_protocol::{Activity, ClientMessage, Listed, OpenSession, Opening, ServerMessage, SessionOptions};
use drover_sdk::{Client, Session};
use drover_server::Letter;
use drover_tui::Mailer;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::args::PlaceFlags;
use crate::computer::Computer;
use crate::exit::{Exit, Failure};
use crate::interactive::{self, Screen};
use crate::{daemon, place};

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// The session's id, or its start [default: the latest that the daemon hosts here, or else a new one]
    id: Option<String>,
    /// Start a new session in this directory
    #[arg(long, conflicts_with = "id")]
    new: bool,
    /// Use this computer's daemon
    #[arg(long, value_name = "NAME")]
    computer: Option<String>,
}

pub(crate) fn run(Flags { id, new, computer }: Flags, runtime: &Runtime) -> Result<Exit, Failure> {
    interactive::require_terminal()?;
    let computer = computer.as_deref().map(Computer::named).transpose()?;
    let wish = id.map_or(if new { Wish::New } else { Wish::Hosted }, Wish::Resume);
    Visit { computer, cwd: None, wish, options: SessionOptions::default(), opening: None }.pay(runtime)
}

/// The interface on a session of this machine's daemon, or of a computer's.
pub(crate) struct Visit {
    pub(crate) computer: Option<Computer>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) wish: Wish,
    pub(crate) options: SessionOptions,
    pub(crate) opening: Option<String>,
}

/// Which session.
pub(crate) enum Wish {
    New,
    Resume(String),
    Fork(String),
    Latest,
    /// The latest that the daemon hosts, or else a new one.
    Hosted,
}

impl Visit {
    pub(crate) fn pay(self, runtime: &Runtime) -> Result<Exit, Failure> {
        let (Self { computer, cwd, wish, options, opening }, here) = (self, place::directory(None)?);
        let preferences = interactive::preferences(&place::settings(&here, &PlaceFlags::default())?)?;
        let dir = computer.as_ref().map_or(Ok(here), |computer| computer.locate(cwd.as_deref()))?;
        let (dir, options) = (dir.to_string_lossy(), SessionOptions { attended: Some(true), ..options });
        let (client, session) = runtime.block_on(async {
            let client = match &computer {
                Some(computer) => computer.connect(interactive::CLIENT).await?,
                None => daemon::ensure(interactive::CLIENT, &Default::default()).await?,
            };
            // No folder of a computer is "here", so without --cwd all of its sessions count.
            let near = (computer.is_none() || cwd.is_some()).then_some(&*dir);
            let latest = async |wanted: fn(&Listed) -> bool| {
                let sessions = client.sessions(near).await.map_err(Failure::runtime)?;
                Ok::<_, Failure>(sessions.into_iter().find(wanted).map(|listed| listed.outline.id))
            };
            let (resume, fork) = match wish {
                Wish::New => (None, None),
                Wish::Resume(id) => (Some(id), None),
                Wish::Fork(id) => (None, Some(id)),
                Wish::Hosted => (latest(|listed| listed.activity != Activity::Saved).await?, None),
                Wish::Latest => {
                    let none = || Failure::usage("there is no session to continue");
                    (Some(latest(|_| true).await?.ok_or_else(none)?), None)
                }
            };
            let cwd = (cwd.is_some() || (resume.is_none() && fork.is_none())).then(|| dir.to_string());
            let request = OpenSession { cwd, resume, fork, options: options.clone(), after: None };
            let session = client.open(request.into()).await.map_err(Failure::usage)?;
            Ok::<_, Failure>((client, session))
        })?;
        let flag = computer.map(|computer| format!(" --computer {}", computer.name())).unwrap_or_default();
        let (dir, rejoin) = (session.joined().cwd.clone().into(), Some(format!("drover attach{flag}")));
        Screen { dir, opening, preferences, rejoin }
            .show(runtime, |mailer, inbox| relay(client, session, options, mailer, inbox))
    }
}

/// The flags' limits hold for every session that the user goes on to, and their model and mode for a new one.
async fn open(
    client: &Client,
    opening: Opening,
    current: &Session,
    options: &SessionOptions,
) -> drover_sdk::Result<Session> {
    let mut request = OpenSession { options: options.clone(), ..OpenSession::default() };
    if !matches!(opening, Opening::New) {
        request.options = SessionOptions { model: None, effort: None, spec: false, ..request.options };
    }
    match opening {
        Opening::New => request.cwd = Some(current.joined().cwd.clone()),
        Opening::Resume { id } => request.resume = Some(id),
        Opening::Fork => request.fork = Some(current.id().into()),
    }
    client.open(request.into()).await
}

/// Carries messages both ways until the user quits. A session that the user leaves goes on.
async fn relay(
    client: Client,
    mut session: Session,
    options: SessionOptions,
    mailer: Mailer,
    mut inbox: UnboundedReceiver<Letter>,
) -> Result<(), Failure> {
    let (mut answers, fail) = (FuturesUnordered::new(), |error: drover_sdk::Error| {
        mailer.send(ServerMessage::Failed { message: error.message });
    });
    loop {
        tokio::select! {
            biased;
            letter = inbox.recv() => match letter.map(|letter| letter.message) {
                // Once this is answered, all that was sent before it has arrived.
                None => return session.leave().await.or(Ok(())),
                Some(ClientMessage::Open(opening)) => {
                    match open(&client, opening, &session, &options).await {
                        Ok(next) => {
                            let last = std::mem::replace(&mut session, next);
                            if last.id() != session.id() {
                                last.leave().await.map_err(Failure::runtime)?;
                            }
                        }
                        Err(error) => fail(error),
                    }
                }
                Some(message) => answers.push(session.send(message)),
            },
            message = session.next() => match message {
                Some(ServerMessage::Closed { reason }) => return Err(Failure::runtime(reason)),
                Some(message) => mailer.send(message),
                None => return Err(Failure::runtime("the connection to the daemon has ended")),
            },
            Some(answer) = answers.next() => match answer {
                Ok(report) => report.into_iter().for_each(|report| mailer.send(ServerMessage::Report(report))),
                Err(error) => fail(error),
            },
        }
    }
}
