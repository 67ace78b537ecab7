//! The sessions that one daemon hosts: finds or makes each, starts its host, and closes those that nobody uses.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use drover_engine::{Store, StoreError, Stored};
use drover_protocol::{Activity, DaemonStatus, Listed, OWNER, OpenSession, Role, RpcError, SessionOptions};
use drover_sdk::Result;
use drover_sdk::wire::Transport;
use drover_shield::Secrets;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use crate::lanes::Lanes;
use crate::remembered::Remembered;
use crate::room::{Phase, Presence, Room};
use crate::tokens::Caller;
use crate::{Letter, Outlet, Tokens, aside, connection, lock};

/// An idle session that no client has open is closed after this long, which frees its log and its MCP servers.
const UNUSED: Duration = Duration::from_secs(10 * 60);
const SWEEP: Duration = Duration::from_secs(60);
const MOST_SESSIONS: usize = 10_000;

/// Runs one session until its inbox closes. An error says why it could not open, or could not go on.
pub type Host =
    Box<dyn Fn(Hosting) -> LocalBoxFuture<'static, std::result::Result<(), String>> + Send + Sync>;

/// A session for a [`Host`] to run.
pub struct Hosting {
    pub stored: Stored,
    pub cwd: PathBuf,
    pub options: SessionOptions,
    pub inbox: UnboundedReceiver<Letter>,
    pub outlet: Outlet,
}

/// Clones are the same daemon.
#[derive(Clone)]
pub struct Daemon(pub(crate) Arc<Hub>);

pub(crate) struct Hub {
    pub(crate) home: PathBuf,
    pub(crate) tokens: Tokens,
    pub(crate) secrets: Secrets,
    pub(crate) url: OnceLock<String>,
    pub(crate) stop: CancellationToken,
    pub(crate) events: tokio::sync::Notify,
    host: Host,
    started_at: i64,
    rooms: Mutex<HashMap<String, Arc<Room>>>,
    lanes: Lanes,
}

/// A session on disk, and what its header says.
pub(crate) struct Found {
    pub(crate) stored: Stored,
    pub(crate) cwd: PathBuf,
    user: String,
}

impl Daemon {
    pub fn new(home: &Path, secrets: Secrets, host: Host) -> Self {
        let hub = Arc::new(Hub {
            home: home.into(),
            tokens: Tokens::new(home),
            secrets,
            url: OnceLock::new(),
            stop: CancellationToken::new(),
            events: Default::default(),
            host,
            started_at: jiff::Timestamp::now().as_millisecond(),
            rooms: Mutex::default(),
            lanes: Lanes::default(),
        });
        let swept = Arc::clone(&hub);
        tokio::spawn(hub.stop.clone().run_until_cancelled_owned(async move {
            loop {
                tokio::time::sleep(SWEEP).await;
                swept
                    .all()
                    .iter()
                    .filter(|room| room.is_unused_for(UNUSED))
                    .for_each(|room| drop(room.close()));
            }
        }));
        Self(hub)
    }

    /// Serves the machine's owner, until the connection ends.
    pub async fn serve(self, transport: Transport) {
        connection::serve(self.0, transport, Caller::owner()).await;
    }

    /// Resolves when a client has asked the daemon to stop.
    pub async fn stopping(&self) {
        self.0.stop.cancelled().await;
    }

    /// Resolves when a webhook has been stored since it last did.
    pub async fn event(&self) {
        self.0.events.notified().await;
    }

    /// Closes every session, and opens no more.
    pub async fn shut_down(&self) {
        self.0.stop.cancel();
        self.0.close_all().await;
    }
}

impl Hub {
    pub(crate) fn room(&self, id: &str) -> Option<Arc<Room>> {
        lock(&self.rooms).get(id).cloned()
    }

    fn all(&self) -> Vec<Arc<Room>> {
        lock(&self.rooms).values().cloned().collect()
    }

    pub(crate) async fn close_all(&self) {
        join_all(self.all().iter().map(|room| room.close())).await;
    }

    pub(crate) fn status(&self) -> DaemonStatus {
        let rooms = self.all();
        DaemonStatus {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            started_at: self.started_at,
            url: self.url.get().cloned(),
            sessions: rooms.len(),
            working: rooms.iter().filter(|room| room.activity() != Activity::Idle).count(),
        }
    }

    /// Another user's session is as good as absent.
    pub(crate) async fn find(&self, id: &str, caller: &Caller) -> Result<Found> {
        let (store, wanted) = (Store::new(&self.home), id.to_owned());
        let unknown = || RpcError::new(RpcError::NOT_FOUND, format!("no session has the id {id}"));
        let found = match self.room(id) {
            Some(room) => {
                Found { stored: room.stored.clone(), cwd: room.cwd.clone(), user: room.user.clone() }
            }
            None => match aside(move || Ok(store.find(&wanted).map(Found::new))).await? {
                Err(StoreError::Unknown(_)) => return Err(unknown()),
                found => found.map_err(RpcError::failed)?,
            },
        };
        if caller.may_see(&found.stored.id, &found.user) { Ok(found) } else { Err(unknown()) }
    }

    pub(crate) fn list(&self, cwd: Option<&str>, limit: usize, caller: &Caller) -> Vec<Listed> {
        let dir = cwd.map(|cwd| Path::new(cwd).canonicalize().unwrap_or_else(|_| cwd.into()));
        let shared: Vec<_> = self.tokens.list().into_iter().filter_map(|token| token.session).collect();
        let all = Store::new(&self.home).list(dir.as_deref()).into_iter().map(Found::new);
        let listed = |Found { stored, cwd, user }| Listed {
            activity: self.room(&stored.id).map_or(Activity::Saved, |room| room.activity()),
            shared: shared.contains(&stored.id),
            outline: stored.outline(),
            cwd: cwd.to_string_lossy().into(),
            user,
        };
        all.filter(|found| caller.may_see(&found.stored.id, &found.user)).take(limit).map(listed).collect()
    }

    /// Also says whether it was hosted already.
    pub(crate) async fn open(
        self: &Arc<Self>,
        request: OpenSession,
        caller: &Caller,
        client: &str,
    ) -> Result<(Presence, bool)> {
        let invalid = |reason| RpcError::new(RpcError::INVALID_PARAMS, reason);
        let OpenSession { cwd, resume, fork, mut options, .. } = request;
        if caller.role < Role::Manager && (options.trust || !options.mcp_servers.is_empty()) {
            return Err(RpcError::new(
                RpcError::FORBIDDEN,
                "only a manager may give `trust` or `mcp_servers`",
            ));
        }
        let earlier = match (&resume, &fork) {
            (Some(_), Some(_)) => return Err(invalid("give `resume` or `fork`, and not both")),
            (Some(id), _) | (_, Some(id)) if id.contains('/') => {
                return Err(invalid("that is a subagent, which only its parent can resume"));
            }
            (Some(id), _) | (_, Some(id)) => Some(self.find(id, caller).await?),
            (None, None) => None,
        };
        if let Some(room) =
            earlier.as_ref().filter(|_| resume.is_some()).and_then(|it| self.room(&it.stored.id))
        {
            if !room.is_closing() {
                return enter(&room).await.map(|presence| (presence, true));
            }
            room.close().await;
        }
        if lock(&self.rooms).len() >= MOST_SESSIONS {
            let reason = format!("the daemon hosts {MOST_SESSIONS} sessions. Close some");
            return Err(RpcError::new(RpcError::LIMIT, reason));
        }
        let cwd = cwd.map(PathBuf::from).or_else(|| Some(earlier.as_ref()?.cwd.clone()));
        let cwd = directory(&cwd.ok_or_else(|| invalid("a new session needs `cwd`"))?)?;
        if let Some(earlier) = &earlier {
            Remembered::recall(&earlier.stored, &mut options).map_err(RpcError::failed)?;
        }
        let (is_new, user) = (earlier.is_none(), caller.user.clone());
        let (store, dir, tags) =
            (Store::new(&self.home).used_by(client, Some(&user)), cwd.clone(), options.tags.clone());
        let (stored, user) = match earlier {
            Some(found) if resume.is_some() => (found.stored, found.user),
            Some(found) => {
                (aside(move || store.fork(&found.stored, &dir, tags).map_err(RpcError::failed)).await?, user)
            }
            None => (aside(move || create(&store, &dir, tags)).await?, user),
        };
        let (room, was_hosted) = self.host(Found { stored, cwd, user }, options, is_new)?;
        let entered = enter(&room).await;
        if entered.is_err() && fork.is_some() {
            let _ = room.stored.clone().delete();
        }
        entered.map(|presence| (presence, was_hosted))
    }

    fn host(
        self: &Arc<Self>,
        found: Found,
        options: SessionOptions,
        is_new: bool,
    ) -> Result<(Arc<Room>, bool)> {
        let Found { stored, cwd, user } = found;
        let mut rooms = lock(&self.rooms);
        if let Some(room) = rooms.get(&stored.id) {
            return Ok((Arc::clone(room), true));
        }
        if self.stop.is_cancelled() {
            return Err(RpcError::failed("the daemon is stopping"));
        }
        let (room, inbox) = Room::new(stored.clone(), cwd.clone(), user, Remembered::of(&options), is_new);
        let hosting = Hosting { stored, cwd, options, inbox, outlet: Outlet(Arc::clone(&room)) };
        let (hub, own) = (Arc::clone(self), Arc::clone(&room));
        let run = move || {
            async move {
                let reason = match AssertUnwindSafe(async { (hub.host)(hosting).await }).catch_unwind().await
                {
                    Ok(Ok(())) if hub.stop.is_cancelled() => "the daemon has stopped".into(),
                    Ok(Ok(())) => "the session was closed".into(),
                    Ok(Err(reason)) => reason,
                    Err(_) => "the session crashed, which is a bug in drover. It can be resumed".into(),
                };
                if own.is_blank() {
                    let _ = own.stored.clone().delete();
                }
                lock(&hub.rooms).remove(&own.stored.id);
                own.end(reason);
            }
            .boxed_local()
        };
        self.lanes
            .run(Box::new(run))
            .map_err(|error| RpcError::failed(format!("cannot run the session: {error}")))?;
        rooms.insert(room.stored.id.clone(), Arc::clone(&room));
        Ok((room, false))
    }
}

impl Found {
    fn new(stored: Stored) -> Self {
        let user = stored.header().and_then(|header| header.user).unwrap_or_else(|| OWNER.into());
        Self { cwd: stored.directory().unwrap_or_default(), user, stored }
    }
}

async fn enter(room: &Arc<Room>) -> Result<Presence> {
    let (presence, mut phase) = (room.enter(), room.phase.subscribe());
    match phase.wait_for(|phase| *phase != Phase::Opening).await.as_deref() {
        Ok(Phase::Closed(reason)) => Err(RpcError::failed(reason)),
        _ => Ok(presence),
    }
}

fn create(store: &Store, dir: &Path, tags: Vec<String>) -> Result<Stored> {
    let journal = store.create(dir, tags).map_err(RpcError::failed)?;
    let stored = journal.folder().and_then(|folder| Stored::at(folder.into()));
    stored.ok_or_else(|| RpcError::failed("the session's folder was removed"))
}

/// With symlinks resolved.
fn directory(path: &Path) -> Result<PathBuf> {
    let cannot = |reason: &dyn std::fmt::Display| {
        RpcError::new(RpcError::INVALID_PARAMS, format!("cannot work in {}: {reason}", path.display()))
    };
    if path.is_relative() {
        return Err(cannot(&"give an absolute path"));
    }
    let dir = path.canonicalize().map_err(|error| cannot(&error))?;
    if dir.is_dir() { Ok(dir) } else { Err(cannot(&"it is not a folder")) }
}
