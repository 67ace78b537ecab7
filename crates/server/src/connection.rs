//! One client's connection: checks each request against its role and the limits, and carries it out.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use drover_engine::Stored;
use drover_protocol::{
    Answer, ClientMessage, Joined, Method, NewPrompt, OpenSession, Operation, PROTOCOL, Query, Role,
    RpcError, Welcome,
};
use drover_sdk::Result;
use drover_sdk::wire::{Incoming, Peer, Transport};
use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::follower::Follower;
use crate::hub::Hub;
use crate::room::{Presence, Room, closed_first};
use crate::tokens::Caller;
use crate::{aside, lock};

const REQUESTS_A_SECOND: NonZero<u32> = NonZero::new(1_000).unwrap();
const BURST: NonZero<u32> = NonZero::new(5_000).unwrap();
/// How long a connection that asks nothing may outlive its token.
const RECHECK: Duration = Duration::from_secs(1);
/// How many sessions a list has by default, and at most.
const LISTED: (usize, usize) = (100, 10_000);
const LONGEST_NAME: usize = 64;

struct Connection {
    hub: Arc<Hub>,
    peer: Peer,
    caller: Caller,
    /// The client's name, once it has introduced itself.
    client: OnceLock<String>,
    rate: DefaultDirectRateLimiter,
    following: Mutex<HashMap<String, Following>>,
}

/// The follower ends when this is dropped.
struct Following {
    sent: watch::Receiver<Option<u64>>,
    _stop: DropGuard,
}

/// A request's result, and what must come only after the client has been told of it.
struct Done(Value, Option<BoxFuture<'static, ()>>);

type Work = BoxFuture<'static, Result<Done>>;

pub(crate) async fn serve(hub: Arc<Hub>, transport: Transport, caller: Caller) {
    let (peer, pump) = Peer::new(transport);
    let rate = RateLimiter::direct(Quota::per_second(REQUESTS_A_SECOND).allow_burst(BURST));
    let connection = Arc::new(Connection {
        hub,
        peer,
        caller,
        client: OnceLock::new(),
        rate,
        following: Mutex::default(),
    });
    let Connection { peer, caller, .. } = &*connection;
    let revoked = async {
        while caller.hash.is_some() && !connection.dismiss_if_revoked() {
            tokio::time::sleep(RECHECK).await;
        }
    };
    tokio::join!(pump.run(|incoming| connection.take(incoming)), peer.closed().run_until_cancelled(revoked));
}

impl Connection {
    fn dismiss_if_revoked(&self) -> bool {
        let is_revoked = self.caller.is_revoked(&self.hub.tokens);
        if is_revoked {
            self.peer.respond(Value::Null, Err(RpcError::new(RpcError::FORBIDDEN, "the token was revoked")));
            self.peer.close();
        }
        is_revoked
    }

    fn take(self: &Arc<Self>, mut incoming: Incoming) {
        if self.dismiss_if_revoked() {
            return;
        }
        let (id, peer) = (incoming.id.take(), self.peer.clone());
        let work = self.admit(incoming).and_then(|method| self.begin(method));
        tokio::spawn(async move {
            let (result, then) = match async { work?.await }.await {
                Ok(Done(value, then)) => (Ok(value), then),
                Err(error) => (Err(error), None),
            };
            if let Some(id) = id {
                peer.respond(id, result);
            }
            future::OptionFuture::from(then).await;
        });
    }

    fn admit(&self, incoming: Incoming) -> Result<Method> {
        if self.rate.check().is_err() {
            let reason = format!("a connection may make {REQUESTS_A_SECOND} requests a second");
            return Err(RpcError::new(RpcError::LIMIT, reason));
        }
        let method = incoming.parse()?;
        if self.client.get().is_none() && !matches!(method, Method::Initialize { .. }) {
            return Err(RpcError::new(RpcError::INVALID_REQUEST, "`initialize` must come first"));
        }
        match least_role(&method) {
            role if role <= self.caller.role => Ok(method),
            role => Err(RpcError::new(
                RpcError::FORBIDDEN,
                format!("this needs a token with the role {}", json!(role)),
            )),
        }
    }

    /// Whatever has an order is done before this returns.
    fn begin(self: &Arc<Self>, method: Method) -> Result<Work> {
        let (own, hub) = (Arc::clone(self), Arc::clone(&self.hub));
        Ok(match method {
            Method::Initialize { protocol, client } => answer(future::ready(self.greet(protocol, &client))),
            Method::List { cwd, limit } => {
                let limit = limit.unwrap_or(LISTED.0).min(LISTED.1);
                answer(aside(move || Ok(hub.list(cwd.as_deref(), limit, &own.caller))))
            }
            Method::Open(request) => own.open(*request).boxed(),
            Method::Watch { session, after } => own.watch(session, after).boxed(),
            Method::Leave { session } => {
                lock(&self.following).remove(&session);
                answer(future::ok(()))
            }
            Method::Close { session } => {
                let closing = self.room(&session).ok().map(|room| room.close());
                answer(async move {
                    match closing {
                        Some(closing) => closing.map(Ok).await,
                        None => hub.find(&session, &own.caller).await.map(drop),
                    }
                })
            }
            Method::Send { message: ClientMessage::Open(_), .. } => {
                return Err(RpcError::new(RpcError::INVALID_PARAMS, "use `session/open` to open a session"));
            }
            Method::Send { session, message } => answer(self.room(&session)?.post(message, None)),
            Method::Prompt { session, prompt } => self.prompt(&session, prompt)?,
            Method::Share { session } => answer(async move {
                let id = hub.find(&session, &own.caller).await?.stored.id;
                if session.contains('/') {
                    return Err(RpcError::new(RpcError::INVALID_PARAMS, "a subagent cannot be shared"));
                }
                hub.tokens.create(&own.caller.user, Role::Guest, Some(id)).map_err(RpcError::failed)
            }),
            Method::Unshare { session } => answer(async move {
                let id = hub.find(&session, &own.caller).await?.stored.id;
                hub.tokens
                    .revoke(|token| token.session.as_ref() == Some(&id))
                    .map(drop)
                    .map_err(RpcError::failed)
            }),
            Method::Status {} => answer(future::ok(hub.status())),
            Method::Stop {} => {
                hub.stop.cancel();
                answer(async move { hub.close_all().map(Ok).await })
            }
        })
    }

    fn greet(&self, protocol: u32, client: &str) -> Result<Welcome> {
        if !(1..=PROTOCOL).contains(&protocol) {
            let reason =
                format!("this daemon speaks protocol {PROTOCOL}, and not {protocol}. Upgrade drover");
            return Err(RpcError::new(RpcError::INVALID_PARAMS, reason));
        }
        let name =
            if client.is_empty() { "sdk" } else { &client[..client.floor_char_boundary(LONGEST_NAME)] };
        self.client.get_or_init(|| name.into());
        let Caller { user, role, session, .. } = self.caller.clone();
        Ok(Welcome { protocol: PROTOCOL, version: env!("CARGO_PKG_VERSION").into(), user, role, session })
    }

    async fn open(self: Arc<Self>, request: OpenSession) -> Result<Done> {
        let (after, lends) = (request.after, request.options.buffers || !request.options.tools.is_empty());
        let client = self.client.get().map_or("", String::as_str);
        let (presence, was_hosted) = self.hub.open(request, &self.caller, client).await?;
        let Presence(room) = &presence;
        if lends {
            room.lend(self.peer.clone());
        }
        let (session, subscription) = (room.stored.id.clone(), room.subscribe(true));
        let joined = Joined { session, cwd: room.cwd.to_string_lossy().into(), was_hosted };
        Ok(self
            .follow(joined, room.stored.clone(), after, |follower| follower.attend(presence, subscription)))
    }

    async fn watch(self: Arc<Self>, id: String, after: Option<u64>) -> Result<Done> {
        // A subagent's log has the user and the guests of no session.
        let (root, agents) = id.split_once('/').map_or((&*id, None), |(root, agents)| (root, Some(agents)));
        let found = self.hub.find(root, &self.caller).await?;
        let (mut stored, mut session) = (found.stored.clone(), found.stored.id);
        for name in agents.into_iter().flat_map(|agents| agents.split('/')) {
            let agent = stored.agents().into_iter().find(|agent| agent.id == name);
            stored = agent
                .ok_or_else(|| RpcError::new(RpcError::NOT_FOUND, format!("no session has the id {id}")))?;
            session = format!("{session}/{name}");
        }
        let was_hosted = self.hub.room(&session).is_some();
        let joined = Joined { session, cwd: found.cwd.to_string_lossy().into(), was_hosted };
        Ok(self.follow(joined, stored, after, Follower::watch))
    }

    /// Takes the place of any earlier follower of that session.
    fn follow<F: Future<Output = ()> + Send + 'static>(
        &self,
        joined: Joined,
        stored: Stored,
        after: Option<u64>,
        run: impl FnOnce(Follower) -> F,
    ) -> Done {
        let ((sent, progress), stop) = (watch::channel(after), self.peer.closed().child_token());
        let (id, is_guest) = (joined.session.clone(), self.caller.role == Role::Guest);
        let mut following = lock(&self.following);
        following.retain(|_, earlier| earlier.sent.has_changed().is_ok());
        following.insert(id.clone(), Following { sent: progress, _stop: stop.clone().drop_guard() });
        let follower =
            Follower { hub: Arc::clone(&self.hub), peer: self.peer.clone(), stored, id, is_guest, sent };
        Done(
            json!(joined),
            Some(CancellationToken::run_until_cancelled_owned(stop, run(follower)).map(drop).boxed()),
        )
    }

    fn prompt(self: &Arc<Self>, session: &str, prompt: NewPrompt) -> Result<Work> {
        let (waiter, ended) = oneshot::channel();
        let taken = self.room(session)?.post(ClientMessage::Prompt(prompt), Some(waiter));
        let (own, session) = (Arc::clone(self), session.to_owned());
        Ok(answer(async move {
            taken.await?;
            let (ending, seq) = ended.await.map_err(|_| closed_first())?;
            let progress = lock(&own.following).get(&session).map(|following| following.sent.clone());
            if let Some(mut sent) = progress {
                let _ = sent.wait_for(|sent| *sent >= Some(seq)).await;
            }
            Ok(ending)
        }))
    }

    fn room(&self, id: &str) -> Result<Arc<Room>> {
        let absent =
            || RpcError::new(RpcError::NOT_FOUND, format!("session {id} is not open. Use `session/open`"));
        self.hub.room(id).filter(|room| self.caller.may_see(id, &room.user)).ok_or_else(absent)
    }
}

fn answer<T: serde::Serialize>(work: impl Future<Output = Result<T>> + Send + 'static) -> Work {
    work.map(|result| result.map(|value| Done(json!(value), None))).boxed()
}

/// A member changes nothing that other users share, runs nothing outside the gate, and reads no one else's prompts.
fn least_role(method: &Method) -> Role {
    match method {
        Method::Initialize { .. } | Method::Watch { .. } | Method::Leave { .. } => Role::Guest,
        Method::Stop {} | Method::Status {} => Role::Manager,
        Method::Send { message, .. } => match message {
            ClientMessage::SignIn { .. }
            | ClientMessage::Plugin(_)
            | ClientMessage::Trust(true)
            | ClientMessage::Shell { .. }
            | ClientMessage::RunFlow { .. }
            | ClientMessage::ManageMcpServer { .. }
            | ClientMessage::StartMission { .. }
            | ClientMessage::OrderMission { .. }
            | ClientMessage::Query(Query::Sessions | Query::Prompts | Query::Missions)
            | ClientMessage::Operate(Operation::Answer { answer: Answer::Always, .. }) => Role::Manager,
            _ => Role::Member,
        },
        Method::List { .. }
        | Method::Open(_)
        | Method::Close { .. }
        | Method::Prompt { .. }
        | Method::Share { .. }
        | Method::Unshare { .. } => Role::Member,
    }
}
