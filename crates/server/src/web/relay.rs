//! The relay: joins a WebSocket that a machine has offered to one that calls it. It carries ssh, and reads nothing.
//!
//! An offer serves one call, and the machine then makes another. So there is no control channel, and no multiplexing.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use axum::extract::{Path, State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Extension, Router, middleware};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpListener;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

use super::guard::{self, Guard};
use super::refusal;
use crate::tokens::Caller;
use crate::{Tokens, lock};

/// A call on which one side says nothing for this long is dead, since ssh is told to speak every 15 seconds.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(5 * 60);
/// How long a call waits for the machine's next offer.
const RINGING: Duration = Duration::from_secs(5);
/// Often enough for the routers and proxies that forget an idle connection.
const PING: Duration = Duration::from_secs(20);
const REVOCATION: Duration = Duration::from_secs(1);
/// Of offers and calls together. A call holds two descriptors, and the usual limit on those is 1,024.
const MOST_LINES: usize = 400;
const LONGEST_FRAME: usize = 256 << 10;

/// A user, and the name of one of their machines.
type Place = (String, String);

struct Relay {
    tokens: Tokens,
    offers: Mutex<HashMap<Place, oneshot::Sender<(WebSocket, Caller)>>>,
    offered: Notify,
    room: Arc<Semaphore>,
}

/// Serves whoever has one of `tokens`. `hosts` are the names that it may be called by.
///
/// # Errors
/// The port fails.
pub async fn relay(listener: TcpListener, tokens: Tokens, hosts: Vec<String>) -> io::Result<()> {
    let guard = Guard::new(tokens.clone(), hosts, listener.local_addr()?.port());
    let room = Arc::new(Semaphore::new(MOST_LINES));
    let routes = Router::new()
        .route("/api/v1/relay/{name}/offer", get(offer))
        .route("/api/v1/relay/{name}/call", get(call))
        .fallback(async || refusal(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(middleware::from_fn_with_state(guard, guard::check))
        .with_state(Arc::new(Relay { tokens, offers: Mutex::default(), offered: Notify::new(), room }));
    axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).await
}

async fn offer(
    State(relay): State<Arc<Relay>>,
    Extension(machine): Extension<Caller>,
    Path(name): Path<String>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let Ok(room) = Arc::clone(&relay.room).try_acquire_owned() else {
        return refusal(StatusCode::SERVICE_UNAVAILABLE, format!("it has its {MOST_LINES} offers and calls"));
    };
    let ((sender, called), mut offers) = (oneshot::channel(), lock(&relay.offers));
    offers.retain(|_, offer| !offer.is_closed());
    // The newest wins, since the last may be from before the machine's network changed.
    offers.insert((machine.user.clone(), name.to_lowercase()), sender);
    drop(offers);
    relay.offered.notify_waiters();
    bounded(upgrade).on_upgrade(async move |socket| {
        tokio::select! {
            _ = hold(socket, called, &relay, room) => {}
            () = relay.revoked(&machine) => {}
        }
    })
}

async fn call(
    State(relay): State<Arc<Relay>>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    upgrade: WebSocketUpgrade,
) -> Response {
    match timeout(RINGING, relay.take(&(caller.user.clone(), name.to_lowercase()))).await {
        Ok(offer) => bounded(upgrade).on_upgrade(async |socket| drop(offer.send((socket, caller)))),
        Err(_) => {
            let reason =
                format!("no machine of {} is there as {name}. Its daemon needs --relay", caller.user);
            refusal(StatusCode::NOT_FOUND, reason)
        }
    }
}

impl Relay {
    async fn take(&self, place: &Place) -> oneshot::Sender<(WebSocket, Caller)> {
        loop {
            let offered = self.offered.notified();
            let offer = lock(&self.offers).remove(place);
            match offer.filter(|offer| !offer.is_closed()) {
                Some(offer) => return offer,
                None => offered.await,
            }
        }
    }

    async fn revoked(&self, caller: &Caller) {
        while !caller.is_revoked(&self.tokens) {
            tokio::time::sleep(REVOCATION).await;
        }
    }
}

fn bounded(upgrade: WebSocketUpgrade) -> WebSocketUpgrade {
    upgrade.max_message_size(LONGEST_FRAME).max_frame_size(LONGEST_FRAME)
}

/// Keeps an offer alive until it is called, and then carries the call.
async fn hold(
    mut machine: WebSocket,
    mut called: oneshot::Receiver<(WebSocket, Caller)>,
    relay: &Relay,
    _room: OwnedSemaphorePermit,
) -> Option<()> {
    let (socket, caller) = loop {
        tokio::select! {
            call = &mut called => break call.ok()?,
            heard = machine.recv() => drop(heard?.ok()?),
            () = tokio::time::sleep(PING) => machine.send(Message::Ping(Vec::new().into())).await.ok()?,
        }
    };
    machine.send(Message::binary(Vec::new())).await.ok()?;
    let ((to_machine, from_machine), (to_caller, from_caller)) = (machine.split(), socket.split());
    tokio::select! {
        ended = carry(from_machine, to_caller) => ended,
        ended = carry(from_caller, to_machine) => ended,
        () = relay.revoked(&caller) => None,
    }
}

/// Reads no faster than the other side does, so the relay holds one message at most.
async fn carry(mut from: SplitStream<WebSocket>, mut to: SplitSink<WebSocket, Message>) -> Option<()> {
    loop {
        if let message @ Message::Binary(_) = timeout(LONGEST_SILENCE, from.next()).await.ok()??.ok()? {
            timeout(LONGEST_SILENCE, to.send(message)).await.ok()?.ok()?;
        }
    }
}
