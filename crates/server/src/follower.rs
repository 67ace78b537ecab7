//! Sends one session's messages to one client, at that client's pace. What it has missed is read from the log.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use drover_engine::Stored;
use drover_protocol::{Entry, Event, RpcError, ServerMessage, Update};
use drover_sdk::Result;
use drover_sdk::wire::Peer;
use serde::Serialize;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::watch;

use crate::hub::Hub;
use crate::room::{Phase, Presence, Room, Subscription};
use crate::{aside, guest};

/// How often the log of a session that runs elsewhere is looked at.
const POLL: Duration = Duration::from_secs(1);

pub(crate) struct Follower {
    pub(crate) hub: Arc<Hub>,
    pub(crate) peer: Peer,
    pub(crate) stored: Stored,
    /// What the client knows the session by.
    pub(crate) id: String,
    pub(crate) is_guest: bool,
    /// The `seq` of the last entry that the client has.
    pub(crate) sent: watch::Sender<Option<u64>>,
}

/// [`drover_protocol::Notification`], without a copy of the message.
#[derive(Serialize)]
#[serde(tag = "method", content = "params")]
enum Borrowed<'a, T> {
    #[serde(rename = "session/message")]
    Message { session: &'a str, message: &'a T },
}

impl Follower {
    /// Follows a hosted session until it closes.
    pub(crate) async fn attend(self, presence: Presence, first: Subscription) {
        let reason = self.relay(&presence.0, first).await.unwrap_or_else(|error| error.message);
        self.tell(&ServerMessage::Closed { reason }).await;
    }

    /// Follows a session wherever it runs, until it is deleted.
    pub(crate) async fn watch(self) {
        let mut seen = None;
        let error = loop {
            let room = self.hub.room(&self.id).filter(|room| *room.phase.borrow() == Phase::Open);
            let size = std::fs::metadata(self.stored.log_path()).map(|log| log.len()).ok();
            let followed = match room {
                Some(room) => self.relay(&room, room.subscribe(true)).await.map(drop),
                None if size.is_none() => Err(RpcError::failed("the session was deleted")),
                None if std::mem::replace(&mut seen, size) != size => self.catch_up(u64::MAX).await,
                None => Ok(()),
            };
            match followed {
                Ok(()) => tokio::time::sleep(POLL).await,
                Err(error) => break error,
            }
        };
        self.tell(&ServerMessage::Closed { reason: error.message }).await;
    }

    /// Gives the reason why the session closed.
    async fn relay(&self, room: &Room, mut subscription: Subscription) -> Result<String> {
        loop {
            if *self.sent.borrow() != Some(subscription.last_seq) {
                self.catch_up(subscription.last_seq).await?;
            }
            let mut standing = subscription.standing.into_iter().map(Arc::new);
            loop {
                let message = match standing.next() {
                    Some(message) => message,
                    None => match subscription.feed.recv().await {
                        Ok(message) => message,
                        Err(RecvError::Lagged(_) | RecvError::Closed) => break,
                    },
                };
                match &*message {
                    ServerMessage::Closed { reason } => return Ok(reason.clone()),
                    message => self.tell(message).await,
                }
            }
            subscription = room.subscribe(false);
        }
    }

    /// A client that has nothing, or whose history a rewind has changed, gets the whole conversation.
    async fn catch_up(&self, up_to: u64) -> Result<()> {
        let (stored, sent) = (self.stored.clone(), *self.sent.borrow());
        let missed = aside(move || {
            let (mut entries, mut is_known) = (Vec::new(), false);
            let read = stored.read_conversation(|entry| {
                is_known |= Some(entry.seq) == sent;
                if entry.seq > up_to {
                    return ControlFlow::Break(());
                }
                entries.push(Arc::new(entry));
                ControlFlow::Continue(())
            });
            read.map_err(RpcError::failed)?;
            let new = entries.partition_point(|entry| Some(entry.seq) <= sent);
            let is_rewind = |entry: &Arc<Entry>| matches!(entry.event, Event::Rewound { .. });
            Ok(match is_known && !entries[new..].iter().any(is_rewind) {
                true => entries.drain(new..).map(Update::Entry).map(ServerMessage::Update).collect(),
                false => vec![ServerMessage::Opened { entries }],
            })
        });
        for message in missed.await? {
            self.tell(&message).await;
        }
        Ok(())
    }

    async fn tell(&self, message: &ServerMessage) {
        let session = &self.id;
        if !self.is_guest {
            self.peer.notify(&Borrowed::Message { session, message }).await;
        } else if let Some(shown) = guest::trim(message) {
            let secrets = self.hub.secrets.clone();
            if let Ok(message) = aside(move || guest::redact(&shown, &secrets)).await {
                self.peer.notify(&Borrowed::Message { session, message: &message }).await;
            }
        }
        let last = match message {
            ServerMessage::Opened { entries } => entries.last(),
            ServerMessage::Update(Update::Entry(entry)) => Some(entry),
            _ => None,
        };
        if let Some(entry) = last {
            self.sent.send_replace(Some(entry.seq));
        }
    }
}
