//! A connection to a daemon, which hands each message to its session.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex, Weak};

use drover_protocol::{
    Answer, Callback, ClientMessage, Event, Joined, Listed, Method, Notification, Operation, PROTOCOL,
    Question, ServerMessage, Update, Welcome,
};
use futures_util::{FutureExt, SinkExt, StreamExt, future};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::ClientRequestBuilder;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

use crate::options::Lent;
use crate::wire::{self, Incoming, Peer, Transport};
use crate::{Error, Options, Result, Session, lock, open_questions};

/// What the SDK's sessions are counted under.
const NAME: &str = "sdk";
/// More bytes than JSON-RPC puts around a result.
const ENVELOPE: usize = 100;

/// Clones share the connection, which ends with the last of them and of its sessions.
#[derive(Clone)]
pub struct Client(Arc<Connection>);

struct Connection {
    peer: Peer,
    routes: Arc<Routes>,
    welcome: Welcome,
}

type Routes = Mutex<HashMap<String, Route>>;

#[derive(Clone)]
struct Route {
    messages: mpsc::UnboundedSender<ServerMessage>,
    lent: Arc<Lent>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.peer.close();
    }
}

impl Client {
    /// Runs a daemon that ends with the connection. The program is `$DROVER_BIN`, or else `drover` on the path.
    ///
    /// # Errors
    /// It cannot be run.
    pub async fn start() -> Result<Self> {
        let program = std::env::var_os("DROVER_BIN").unwrap_or_else(|| "drover".into());
        Self::spawn(Command::new(program).args(["daemon", "stdio"])).await
    }

    /// Speaks to a command's stdin and stdout, such as those of `ssh HOST drover daemon connect`.
    ///
    /// # Errors
    /// It cannot be run, or is no daemon.
    pub async fn spawn(command: &mut Command) -> Result<Self> {
        Self::over(Self::pipes(command)?, NAME).await
    }

    #[doc(hidden)]
    pub fn pipes(command: &mut Command) -> Result<Transport> {
        let program = command.as_std().get_program().display().to_string();
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| Error::failed(format!("cannot run {program}: {error}")))?;
        let (reader, writer) = child.stdout.take().zip(child.stdin.take()).expect("both are piped");
        tokio::spawn(async move { child.wait().await });
        Ok(Transport::lines(reader, writer, usize::MAX))
    }

    /// Connects to a daemon's socket, which is `daemon/socket` in drover's folder.
    ///
    /// # Errors
    /// No daemon listens there.
    pub async fn connect(socket: impl AsRef<Path>) -> Result<Self> {
        let stream = tokio::net::UnixStream::connect(&socket).await.map_err(|error| {
            let socket = socket.as_ref().display();
            Error::failed(format!("no daemon answers at {socket}: {error}. Run `drover daemon start`"))
        })?;
        let (reader, writer) = stream.into_split();
        Self::over(Transport::lines(reader, writer, usize::MAX), NAME).await
    }

    /// Connects to a daemon's URL, as `drover daemon status` prints it. It has no TLS.
    ///
    /// # Errors
    /// No daemon listens there, or it refuses the token.
    pub async fn dial(url: &str, token: &str) -> Result<Self> {
        let cannot =
            |error: &dyn std::fmt::Display| Error::failed(format!("cannot connect to {url}: {error}"));
        let address = format!("{}/rpc", url.trim_end_matches('/').replacen("http", "ws", 1));
        let request = ClientRequestBuilder::new(address.parse().map_err(|error| cannot(&error))?)
            .with_header("Authorization", format!("Bearer {token}"));
        let unlimited = WebSocketConfig::default().max_message_size(None).max_frame_size(None);
        let connected = tokio_tungstenite::connect_async_with_config(request, Some(unlimited), true).await;
        let (outgoing, incoming) = connected.map_err(|error| cannot(&error))?.0.split();
        let incoming = incoming.filter_map(|message| {
            future::ready(match message {
                Ok(Message::Text(text)) => Some(Ok(text.to_string())),
                Ok(_) => None,
                Err(error) => Some(Err(Error::failed(error))),
            })
        });
        let outgoing = outgoing.sink_map_err(drop).with(|text: String| future::ok(Message::text(text)));
        Self::over(Transport { incoming: Box::pin(incoming), outgoing: Box::pin(outgoing) }, NAME).await
    }

    #[doc(hidden)]
    pub async fn over(transport: Transport, name: &str) -> Result<Self> {
        let ((peer, pump), routes) = (Peer::new(transport), Arc::<Routes>::default());
        let (own_peer, own_routes) = (peer.clone(), Arc::clone(&routes));
        tokio::spawn(async move {
            pump.run(|incoming| deliver(&own_peer, &own_routes, incoming)).await;
            lock(&own_routes).clear();
        });
        let greeted = peer.request(&Method::Initialize { protocol: PROTOCOL, client: name.into() }).await;
        let welcome = greeted.inspect_err(|_| peer.close())?;
        Ok(Self(Arc::new(Connection { peer, routes, welcome })))
    }

    /// Who the daemon takes this client for.
    pub fn welcome(&self) -> &Welcome {
        &self.0.welcome
    }

    /// # Errors
    /// The session does not exist, another process has it, or an option or a setting is wrong.
    pub async fn open(&self, options: Options) -> Result<Session> {
        self.join(&Method::Open(Box::new(options.request)), options.lent).await
    }

    /// Follows a session without running it. With `after`, only later entries come.
    ///
    /// # Errors
    /// The session does not exist.
    pub async fn watch(&self, id: &str, after: Option<u64>) -> Result<Session> {
        self.join(&Method::Watch { session: id.into(), after }, Lent::default()).await
    }

    /// The newest sessions, of one directory or of all.
    ///
    /// # Errors
    /// The connection has ended.
    pub async fn sessions(&self, cwd: Option<&str>) -> Result<Vec<Listed>> {
        self.request(&Method::List { cwd: cwd.map(Into::into), limit: None }).await
    }

    /// Calls any method. The request is sent at once, so requests leave in the order of these calls.
    pub fn request<T: DeserializeOwned>(
        &self,
        method: &Method,
    ) -> impl Future<Output = Result<T>> + Send + use<T> {
        self.0.peer.request(method)
    }

    /// Resolves when the connection has ended.
    pub async fn closed(&self) {
        self.0.peer.closed().cancelled().await;
    }

    async fn join(&self, method: &Method, lent: Lent) -> Result<Session> {
        let ((messages, inbox), (sender, receiver)) = (mpsc::unbounded_channel(), oneshot::channel());
        let routes: Weak<Routes> = Arc::downgrade(&self.0.routes);
        self.0.peer.request_then(method, move |result| {
            let joined = result.and_then(wire::decode::<Joined>);
            if let (Ok(joined), Some(routes)) = (&joined, routes.upgrade()) {
                lock(&routes).insert(joined.session.clone(), Route { messages, lent: Arc::new(lent) });
            }
            let _ = sender.send(joined);
        });
        let joined = receiver.await.map_err(|_| wire::disconnected())??;
        Ok(Session::new(self.clone(), joined, inbox))
    }

    pub(crate) fn forget(&self, session: &str) {
        lock(&self.0.routes).remove(session);
    }
}

fn deliver(peer: &Peer, routes: &Routes, mut incoming: Incoming) {
    if let Some(id) = incoming.id.take() {
        let callback = incoming.parse::<Callback>().map(|callback| {
            let (Callback::CallTool { session, .. }
            | Callback::ReadBuffer { session, .. }
            | Callback::SaveBuffer { session, .. }) = &callback;
            (lock(routes).get(session).map(|route| Arc::clone(&route.lent)).unwrap_or_default(), callback)
        });
        let peer = peer.clone();
        let result = AssertUnwindSafe(async { serve(callback?).await }).catch_unwind();
        tokio::spawn(async move {
            let result = result.await.unwrap_or_else(|_| Err(Error::failed("the function panicked")));
            // The daemon would hang up on it, and on all of this client's sessions with it.
            let is_too_long =
                result.as_ref().is_ok_and(|value| value.to_string().len() > wire::LONGEST_MESSAGE - ENVELOPE);
            peer.respond(id, if is_too_long { Err(wire::too_long(wire::LONGEST_MESSAGE)) } else { result });
        });
        return;
    }
    // What a later daemon has added is skipped.
    let Ok(Notification::Message { session, message }) = incoming.parse() else { return };
    let Some(route) = lock(routes).get(&session).cloned() else { return };
    match &message {
        ServerMessage::Opened { entries } => {
            open_questions(entries)
                .into_iter()
                .for_each(|(id, asked)| answer(peer, &session, &route, id, asked));
        }
        ServerMessage::Update(Update::Entry(entry)) => {
            if let Event::Asked { id, question } = &entry.event {
                answer(peer, &session, &route, id, question);
            }
        }
        ServerMessage::Closed { .. } => drop(lock(routes).remove(&session)),
        _ => {}
    }
    let _ = route.messages.send(message);
}

fn answer(peer: &Peer, session: &str, route: &Route, id: &str, question: &Question) {
    let Some(ask) = route.lent.on_question.clone() else { return };
    let (peer, session, id, question) = (peer.clone(), session.to_owned(), id.to_owned(), question.clone());
    tokio::spawn(async move {
        let answer = AssertUnwindSafe(async { ask(question).await }).catch_unwind().await;
        let message =
            ClientMessage::Operate(Operation::Answer { id, answer: answer.unwrap_or(Answer::Nobody) });
        peer.request_then(&Method::Send { session, message }, drop);
    });
}

async fn serve((lent, callback): (Arc<Lent>, Callback)) -> Result<Value> {
    let buffers = || lent.buffers.as_ref().ok_or_else(|| Error::failed("this client has no buffers"));
    match callback {
        Callback::CallTool { name, arguments, .. } => {
            let tool = lent.tools.iter().find(|tool| tool.declaration.name == name);
            (tool.ok_or_else(|| Error::failed(format!("this client has no tool named {name}")))?.run)(
                arguments,
            )
            .await
        }
        Callback::ReadBuffer { path, .. } => Ok(json!(buffers()?.read(path).await)),
        Callback::SaveBuffer { path, text, .. } => buffers()?.save(path, text).await.map(|()| Value::Null),
    }
}
