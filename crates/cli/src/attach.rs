//! `drover attach`: the terminal interface, as a client of the daemon.

use drover_protocol::{Activity, ClientMessage, OpenSession, Opening, ServerMessage, SessionOptions};
use drover_sdk::{Client, Session};
use drover_server::Letter;
use drover_tui::Mailer;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::args::PlaceFlags;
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
}

pub(crate) fn run(flags: Flags, runtime: &Runtime) -> Result<Exit, Failure> {
    interactive::require_terminal()?;
    let dir = place::directory(None)?;
    let preferences = interactive::preferences(&place::settings(&dir, &PlaceFlags::default())?)?;
    let (client, session) = runtime.block_on(async {
        let (client, cwd) =
            (daemon::ensure(interactive::CLIENT, &Default::default()).await?, dir.to_string_lossy());
        let mut id = flags.id;
        if id.is_none() && !flags.new {
            let sessions = client.sessions(Some(&cwd)).await.map_err(Failure::runtime)?;
            id = sessions
                .into_iter()
                .find(|listed| listed.activity != Activity::Saved)
                .map(|listed| listed.outline.id);
        }
        let session = open(&client, id.map_or(Opening::New, |id| Opening::Resume { id }), &cwd, None).await;
        Ok::<_, Failure>((client, session.map_err(Failure::usage)?))
    })?;
    let (dir, rejoin) = (session.joined().cwd.clone().into(), Some("drover attach".into()));
    Screen { dir, opening: None, preferences, rejoin }
        .show(runtime, |mailer, inbox| relay(client, session, mailer, inbox))
}

async fn open(
    client: &Client,
    opening: Opening,
    cwd: &str,
    current: Option<&str>,
) -> drover_sdk::Result<Session> {
    let options = SessionOptions { attended: Some(true), ..SessionOptions::default() };
    let mut request = OpenSession { options, ..OpenSession::default() };
    match opening {
        Opening::New => request.cwd = Some(cwd.into()),
        Opening::Resume { id } => request.resume = Some(id),
        Opening::Fork => request.fork = current.map(Into::into),
    }
    client.open(request.into()).await
}

/// Carries messages both ways until the user quits. A session that the user leaves goes on.
pub(crate) async fn relay(
    client: Client,
    mut session: Session,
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
                    match open(&client, opening, &session.joined().cwd, Some(session.id())).await {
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
