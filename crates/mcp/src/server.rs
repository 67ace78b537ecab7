//! Keeps one server running: starts it in the background, and again when it has died or is stuck.

use std::any::Any;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_config::mcp::{self, Standing};
use drover_host::Workspace;
use drover_host::process::Env;
use drover_sandbox::Confinement;
use drover_shield::Store;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::oauth::Login;
use crate::transport::{self, Child};
use crate::{Caller, Connection, Deed, Failure, lock};

/// The first start of a server may have to download it.
const START_PATIENCE: Duration = Duration::from_secs(120);
/// How long a server that is closed has to end by itself.
const FAREWELL: Duration = Duration::from_millis(300);
/// A server that could not start is left alone for this long.
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// What all the servers of a session need from it.
pub struct Surroundings {
    /// Its supervisors end a server's processes, however drover ends.
    pub workspace: Arc<Workspace>,
    /// Where logins are kept.
    pub store: Store,
    /// Told whether the program is to be confined. An error is a clause.
    pub launch: Box<dyn Fn(bool) -> BoxFuture<'static, Result<Launch, String>> + Send + Sync>,
    pub warn: Box<dyn Fn(String) + Send + Sync>,
}

/// Where and with what a server's program runs.
pub struct Launch {
    pub confinement: Option<Confinement>,
    pub env: Env,
    /// Dropped when the program has ended.
    pub lease: Box<dyn Any + Send + Sync>,
}

#[derive(Clone)]
pub enum State {
    /// It is turned off, or blocked.
    Off,
    /// It starts when it is needed.
    Idle,
    Starting,
    Ready(Arc<Connection>),
    Failed(Failure),
}

pub struct Server {
    pub config: mcp::Server,
    surroundings: Arc<Surroundings>,
    state: watch::Sender<State>,
    run: Mutex<Option<Run>>,
}

/// One start of a server, and the task that sees it to its end.
struct Run {
    began: Instant,
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Server {
    /// Starts nothing.
    pub fn new(config: mcp::Server, surroundings: Arc<Surroundings>) -> Self {
        let state = if config.standing == Standing::Enabled { State::Idle } else { State::Off };
        Self { config, surroundings, state: watch::Sender::new(state), run: Mutex::default() }
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub fn is_on(&self) -> bool {
        !matches!(*self.state.borrow(), State::Off)
    }

    /// Starts it in the background, unless it runs, is off, or has just failed to start.
    pub fn wake(&self) {
        let is_due = match self.state() {
            State::Off | State::Starting => false,
            State::Idle | State::Failed(Failure::Unauthorized(_)) => true,
            State::Ready(connection) => connection.is_closed(),
            State::Failed(_) => self.began().elapsed() > RETRY_AFTER,
        };
        if is_due {
            self.restart();
        }
    }

    /// Ends it if it runs, and starts it anew. This turns it on too, unless it is blocked.
    pub fn restart(&self) {
        if !matches!(self.config.standing, Standing::Enabled | Standing::Disabled) {
            return;
        }
        let earlier = self.halt(State::Starting);
        let stop = CancellationToken::new();
        let life =
            live(self.config.clone(), Arc::clone(&self.surroundings), self.state.clone(), stop.clone());
        let task = tokio::spawn(async move {
            // The old one may hold a port or a lock that the new one needs.
            earlier.await;
            life.await;
        });
        *lock(&self.run) = Some(Run { began: Instant::now(), stop: stop.drop_guard(), task });
    }

    /// Turns it off. The future resolves when nothing of it is left, and need not be awaited.
    pub fn stop(&self) -> impl Future<Output = ()> + use<> {
        self.halt(State::Off)
    }

    /// Wakes it, and waits until it has started or failed, but no longer than until `patience` after its start.
    pub async fn settled(&self, patience: Option<Duration>) -> State {
        self.wake();
        let (mut states, deadline) =
            (self.state.subscribe(), self.began() + patience.unwrap_or(START_PATIENCE * 2));
        let _ = timeout_at(deadline, states.wait_for(|state| !matches!(state, State::Starting))).await;
        let state = self.state();
        if let State::Ready(connection) = &state {
            connection.refresh().await;
            report_dropped(&self.config, connection, &self.surroundings);
        }
        state
    }

    /// # Errors
    /// It is off, or cannot start.
    pub async fn connection(&self) -> Result<Arc<Connection>, Failure> {
        match (self.settled(None).await, &self.config.standing) {
            (State::Ready(connection), _) => Ok(connection),
            (State::Failed(failure), _) => Err(failure),
            (State::Off, Standing::Blocked(reason)) => Err(Failure::Broken(format!("is blocked: {reason}"))),
            (State::Off, _) => Err(Failure::Broken("is turned off".into())),
            (State::Idle | State::Starting, _) => Err(Failure::Broken("keeps restarting".into())),
        }
    }

    /// Gives the result as a tool's: `content`, and perhaps `structuredContent` and `isError`. A call is never repeated.
    ///
    /// # Errors
    /// There is no result.
    pub async fn perform(
        &self,
        deed: &Deed,
        arguments: Map<String, Value>,
        caller: Caller<'_>,
    ) -> Result<Value, Failure> {
        self.attend(caller, |connection| async move { connection.perform(deed, arguments, caller).await })
            .await
    }

    /// Gives the prompt's messages.
    ///
    /// # Errors
    /// There are none.
    pub async fn prompt(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        caller: Caller<'_>,
    ) -> Result<Value, Failure> {
        self.attend(caller, |connection| async move { connection.prompt(name, arguments, caller).await })
            .await
    }

    async fn attend<F: Future<Output = Result<Value, Failure>>>(
        &self,
        caller: Caller<'_>,
        work: impl FnOnce(Arc<Connection>) -> F,
    ) -> Result<Value, Failure> {
        let connection =
            caller.cancel.run_until_cancelled(self.connection()).await.ok_or(Failure::Interrupted)??;
        let failure = match work(Arc::clone(&connection)).await {
            Ok(result) => return Ok(result),
            Err(failure) => failure,
        };
        // Of several calls that fail together, only the first starts the server again.
        let is_current = matches!(self.state(), State::Ready(current) if Arc::ptr_eq(&current, &connection));
        match failure {
            Failure::Stuck if is_current => self.restart(),
            Failure::Broken(clause) => {
                if is_current {
                    self.restart();
                }
                return Err(Failure::Broken(format!(
                    "{clause}. The outcome of the call is unknown. It starts again for the next"
                )));
            }
            Failure::Unauthorized(ref challenge) => {
                if is_current {
                    // The next call connects anew, with whatever login there is by then.
                    drop(self.halt(State::Failed(failure.clone())));
                }
                return Err(refused_login(&self.config, &self.surroundings, challenge).await);
            }
            _ => {}
        }
        Err(failure)
    }

    fn began(&self) -> Instant {
        lock(&self.run).as_ref().map_or_else(Instant::now, |run| run.began)
    }

    fn halt(&self, then: State) -> impl Future<Output = ()> + use<> {
        let task = lock(&self.run).take().map(|Run { stop, task, .. }| {
            drop(stop);
            task
        });
        self.state.send_replace(then);
        async {
            if let Some(task) = task {
                let _ = task.await;
            }
        }
    }
}

/// Once `stop` has fired, the state is another run's to set.
async fn live(
    config: mcp::Server,
    surroundings: Arc<Surroundings>,
    state: watch::Sender<State>,
    stop: CancellationToken,
) {
    let mut child = None;
    let start = async {
        let service = transport::connect(&config, &surroundings, &mut child).await?;
        Connection::new(config.clone(), service).await
    };
    let late = || Err(Failure::Slow(format!("did not start within {} seconds", START_PATIENCE.as_secs())));
    let started = stop.run_until_cancelled(timeout(START_PATIENCE, start)).await;
    match started.map(|started| started.unwrap_or_else(|_| late())) {
        Some(Ok(connection)) if !stop.is_cancelled() => {
            let connection = Arc::new(connection);
            report_dropped(&config, &connection, &surroundings);
            state.send_replace(State::Ready(Arc::clone(&connection)));
            match stop.run_until_cancelled(last_words(child.as_ref())).await {
                Some(words) if !stop.is_cancelled() => {
                    state.send_replace(State::Idle);
                    (surroundings.warn)(
                        Failure::Broken(words).about(&config.name) + " It starts again when it is needed.",
                    );
                }
                _ => {
                    let ended = async {
                        if let Some(child) = &child {
                            drop(child.last_words().await)
                        }
                    };
                    let _ = timeout(FAREWELL, async { tokio::join!(connection.close(), ended) }).await;
                }
            }
        }
        Some(Err(failure)) => {
            let failure = match failure {
                Failure::Unauthorized(challenge) => refused_login(&config, &surroundings, &challenge).await,
                Failure::Broken(_) => {
                    timeout(FAREWELL, last_words(child.as_ref())).await.map_or(failure, Failure::Broken)
                }
                failure => failure,
            };
            if !stop.is_cancelled() {
                (surroundings.warn)(failure.about(&config.name));
                state.send_replace(State::Failed(failure));
            }
        }
        Some(Ok(_)) | None => {}
    }
    if let Some(child) = child {
        child.end().await;
    }
}

/// Never resolves for a server that runs elsewhere.
async fn last_words(child: Option<&Child>) -> String {
    match child {
        Some(child) => child.last_words().await,
        None => std::future::pending().await,
    }
}

/// Keeps what the server wants for the next login, if a login is what can help.
async fn refused_login(config: &mcp::Server, surroundings: &Surroundings, challenge: &str) -> Failure {
    match Login::of(config, &surroundings.store) {
        Some(login) => {
            login.note(challenge).await;
            Failure::Unauthorized(challenge.into())
        }
        None => Failure::Refused(format!(
            "refuses drover's credentials. Check its `headers` in {}",
            config.path.display()
        )),
    }
}

fn report_dropped(config: &mcp::Server, connection: &Connection, surroundings: &Surroundings) {
    for reason in &connection.offer().dropped {
        (surroundings.warn)(format!("The MCP server {} works, but {reason}.", config.name));
    }
}
