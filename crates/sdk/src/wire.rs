//! One end of a JSON-RPC 2.0 connection, on which either side may ask.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_protocol::RpcError;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};
use tokio_util::sync::CancellationToken;

use crate::{Result, lock};

/// How many paced messages may wait to be written.
const WINDOW: usize = 256;
/// With this many messages unwritten, the other end has stopped reading, and is dropped.
const BACKLOG: usize = 65_536;
/// How long the last messages may take to leave.
const FAREWELL: Duration = Duration::from_secs(2);

/// The texts of a connection. An error is the last thing read, and is told to the other end.
pub struct Transport {
    pub incoming: Pin<Box<dyn Stream<Item = Result<String>> + Send>>,
    pub outgoing: Pin<Box<dyn Sink<String, Error = ()> + Send>>,
}

impl Transport {
    /// A message a line, of which those that are read have at most `longest` bytes.
    pub fn lines(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
        longest: usize,
    ) -> Self {
        let explain = move |error| match error {
            LinesCodecError::MaxLineLengthExceeded => too_long(longest),
            LinesCodecError::Io(error) => RpcError::new(RpcError::PARSE, error),
        };
        let incoming = FramedRead::new(reader, LinesCodec::new_with_max_length(longest));
        let outgoing = SinkExt::<String>::sink_map_err(FramedWrite::new(writer, LinesCodec::new()), drop);
        Self {
            incoming: Box::pin(incoming.map(move |line| line.map_err(explain))),
            outgoing: Box::pin(outgoing),
        }
    }
}

/// The most bytes that a message from a client may have. It leaves room for several pictures.
pub const LONGEST_MESSAGE: usize = 32 << 20;

pub fn too_long(longest: usize) -> RpcError {
    RpcError::new(RpcError::LIMIT, format!("a message may have at most {} MB", longest >> 20))
}

/// A request, or without an id a notification.
pub struct Incoming {
    pub id: Option<Value>,
    pub method: String,
    /// An object, if the other end keeps to the protocol.
    pub params: Value,
}

impl Incoming {
    /// Reads it as an enum that is tagged by `method`.
    pub fn parse<T: DeserializeOwned>(self) -> Result<T> {
        let unknown = format!("unknown variant `{}`", self.method);
        let both = [("method", self.method.as_str().into()), ("params", self.params)];
        serde_json::from_value(Value::from_iter(both)).map_err(|error| match error.to_string() {
            reason if reason.starts_with(&unknown) => unknown_method(&self.method),
            reason => RpcError::new(RpcError::INVALID_PARAMS, format!("{}: {reason}", self.method)),
        })
    }
}

pub fn unknown_method(name: &str) -> RpcError {
    RpcError::new(RpcError::UNKNOWN_METHOD, format!("there is no method named {name}"))
}

type Waiter = Box<dyn FnOnce(Result<Value>) + Send>;
type Queued = (String, Option<OwnedSemaphorePermit>);

/// Clones are the same end.
#[derive(Clone)]
pub struct Peer(Arc<Shared>);

struct Shared {
    outbox: mpsc::Sender<Queued>,
    window: Arc<Semaphore>,
    /// Absent once the connection has ended.
    waiting: Mutex<Option<HashMap<u64, Waiter>>>,
    next_id: AtomicU64,
    closed: CancellationToken,
}

/// Moves a [`Peer`]'s messages.
pub struct Pump {
    peer: Peer,
    outbox: mpsc::Receiver<Queued>,
    transport: Transport,
}

/// `body` gives the `method` and the `params`.
#[derive(Serialize)]
struct Outgoing<'a, T> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    #[serde(flatten)]
    body: &'a T,
}

fn encode(id: Option<u64>, body: &impl Serialize) -> String {
    serde_json::to_string(&Outgoing { jsonrpc: "2.0", id, body }).expect("a message is a JSON object")
}

impl Peer {
    pub fn new(transport: Transport) -> (Self, Pump) {
        let (sender, outbox) = mpsc::channel(BACKLOG);
        let peer = Self(Arc::new(Shared {
            outbox: sender,
            window: Arc::new(Semaphore::new(WINDOW)),
            waiting: Mutex::new(Some(HashMap::new())),
            next_id: AtomicU64::new(1),
            closed: CancellationToken::new(),
        }));
        (peer.clone(), Pump { peer, outbox, transport })
    }

    pub fn respond(&self, id: Value, result: Result<Value>) {
        let outcome = result.map_or_else(|error| ("error", json!(error)), |result| ("result", result));
        self.post(Value::from_iter([("jsonrpc", "2.0".into()), ("id", id), outcome]).to_string(), None);
    }

    /// Waits while the other end is behind with its reading.
    pub async fn notify(&self, body: &impl Serialize) {
        let permit = Arc::clone(&self.0.window).acquire_owned().await;
        self.post(encode(None, body), permit.ok());
    }

    /// `then` runs before any later message is looked at.
    pub fn request_then(&self, body: &impl Serialize, then: impl FnOnce(Result<Value>) + Send + 'static) {
        let id = self.0.next_id.fetch_add(1, Ordering::Relaxed);
        let mut waiting = lock(&self.0.waiting);
        match waiting.as_mut() {
            Some(waiting) => drop(waiting.insert(id, Box::new(then))),
            None => {
                drop(waiting);
                return then(Err(disconnected()));
            }
        }
        self.post(encode(Some(id), body), None);
    }

    /// It is sent at once, so requests leave in the order of these calls.
    pub fn request<T: DeserializeOwned, B: Serialize>(
        &self,
        body: &B,
    ) -> impl Future<Output = Result<T>> + Send + use<T, B> {
        let (sender, receiver) = oneshot::channel();
        self.request_then(body, |result| drop(sender.send(result)));
        async { decode(receiver.await.map_err(|_| disconnected())??) }
    }

    /// Ends the connection, once what is queued has left.
    pub fn close(&self) {
        self.0.closed.cancel();
    }

    pub fn closed(&self) -> &CancellationToken {
        &self.0.closed
    }

    fn post(&self, text: String, permit: Option<OwnedSemaphorePermit>) {
        if self.0.outbox.try_send((text, permit)).is_err() {
            self.close();
        }
    }

    /// Deals with answers and with what is malformed. An answer that has no id and is an error is a last word.
    fn receive(&self, text: &str, last_word: &mut RpcError) -> Option<Incoming> {
        let refuse = |id: Option<Value>, code, reason: String| {
            self.respond(id.unwrap_or_default(), Err(RpcError::new(code, reason)));
            None
        };
        let mut message = match serde_json::from_str(text) {
            Ok(Value::Object(message)) => message,
            Ok(_) => return refuse(None, RpcError::INVALID_REQUEST, "a message is one JSON object".into()),
            Err(_) if text.trim().is_empty() => return None,
            Err(error) => return refuse(None, RpcError::PARSE, format!("the message is not JSON: {error}")),
        };
        let id = message.remove("id").filter(|id| !id.is_null());
        let outcome = match (message.remove("method"), message.remove("result"), message.remove("error")) {
            (Some(Value::String(method)), ..) => {
                let params = message.remove("params").filter(|params| !params.is_null());
                return Some(Incoming { id, method, params: params.unwrap_or_else(|| json!({})) });
            }
            (None, _, Some(error)) if !error.is_null() => Err(decode(error).unwrap_or_else(|error| error)),
            (None, Some(result), _) => Ok(result),
            _ => return refuse(id, RpcError::INVALID_REQUEST, "the message names no method".into()),
        };
        let Some(id) = id else {
            last_word.message = outcome.err()?.message;
            return None;
        };
        let waiter = lock(&self.0.waiting).as_mut()?.remove(&id.as_u64()?)?;
        waiter(outcome);
        None
    }
}

impl Pump {
    /// Returns when the connection has ended, and fails every request that is still open.
    pub async fn run(self, mut handle: impl FnMut(Incoming)) {
        let Self { peer, mut outbox, transport: Transport { mut incoming, mut outgoing } } = self;
        let mut last_word = disconnected();
        let reading = async {
            while let Some(text) = incoming.next().await {
                match text {
                    Ok(text) => peer.receive(&text, &mut last_word).into_iter().for_each(&mut handle),
                    Err(error) => return peer.respond(Value::Null, Err(error)),
                }
                // A reader with a full buffer never waits, and the writer needs its turn.
                tokio::task::coop::consume_budget().await;
            }
        };
        let mut writing = pin!(async {
            let mut batch = Vec::new();
            loop {
                tokio::select! {
                    biased;
                    _ = outbox.recv_many(&mut batch, WINDOW) => {}
                    () = peer.closed().cancelled() => return outgoing.close().await,
                }
                for (text, _permit) in batch.drain(..) {
                    outgoing.feed(text).await?;
                }
                outgoing.flush().await?;
            }
        });
        let is_written = tokio::select! {
            _ = peer.closed().run_until_cancelled(reading) => false,
            _ = &mut writing => true,
        };
        peer.close();
        peer.0.window.close();
        let waiting = lock(&peer.0.waiting).take();
        waiting.into_iter().flatten().for_each(|(_, waiter)| waiter(Err(last_word.clone())));
        if !is_written {
            let _ = tokio::time::timeout(FAREWELL, writing).await;
        }
    }
}

pub fn decode<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value)
        .map_err(|error| RpcError::failed(format!("cannot read the answer: {error}")))
}

pub fn disconnected() -> RpcError {
    RpcError::new(RpcError::DISCONNECTED, "the connection has ended")
}
