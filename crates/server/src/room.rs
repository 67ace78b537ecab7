//! One hosted session, between its host and its clients: messages go in by one queue, and out to all who follow.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use drover_engine::Stored;
use drover_protocol::{
    Activity, Callback, ClientMessage, Ending, Entry, Event, Operation, Progress, Report, RpcError,
    ServerMessage, Status, StopCause, Update,
};
use drover_sdk::Result;
use drover_sdk::wire::Peer;
use serde_json::Value;
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use crate::lock;
use crate::remembered::Remembered;

/// How far a client may fall behind before it has to catch up from the log.
const FEED: usize = 1024;

/// A message for a session's host.
pub struct Letter {
    pub message: ClientMessage,
    /// Without it, the report or the failure is sent as a message.
    pub reply: Option<Reply>,
}

/// For a prompt, it must be called before the prompt's entry is sent.
pub type Reply = Box<dyn FnOnce(std::result::Result<Option<Report>, String>) + Send>;

/// Takes the ending of a prompt's turn, and the `seq` of its entry.
pub(crate) type Waiter = oneshot::Sender<(Ending, u64)>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Phase {
    Opening,
    Open,
    Closed(String),
}

pub(crate) struct Room {
    pub(crate) stored: Stored,
    pub(crate) cwd: PathBuf,
    pub(crate) user: String,
    pub(crate) phase: watch::Sender<Phase>,
    /// Absent once the session has been told to close.
    letters: Mutex<Option<mpsc::UnboundedSender<Letter>>>,
    /// The client that runs its tools and has its buffers.
    lender: Mutex<Option<Peer>>,
    feed: broadcast::Sender<Arc<ServerMessage>>,
    view: Mutex<View>,
}

/// What the messages so far add up to.
#[derive(Default)]
struct View {
    last_seq: u64,
    status: Option<Status>,
    /// What was said while the session opened, which each new client hears too.
    greeting: Vec<ServerMessage>,
    /// The reply that is being written.
    text: String,
    in_turn: bool,
    questions: HashSet<String>,
    jobs: HashSet<String>,
    /// Prompts that the host has taken, that are logged, and that the model has.
    taken: VecDeque<Option<Waiter>>,
    logged: Vec<(u64, Option<Waiter>)>,
    delivered: Vec<Waiter>,
    /// The daemon made it, and nobody has used it.
    is_blank: bool,
    clients: usize,
    touched: Option<Instant>,
    remembered: Remembered,
}

/// How the session stood at one moment, and all that it has said since.
pub(crate) struct Subscription {
    pub(crate) last_seq: u64,
    /// What the log does not hold.
    pub(crate) standing: Vec<ServerMessage>,
    pub(crate) feed: broadcast::Receiver<Arc<ServerMessage>>,
}

/// Keeps a session hosted while a client has it open.
pub(crate) struct Presence(pub(crate) Arc<Room>);

impl Drop for Presence {
    fn drop(&mut self) {
        let mut view = lock(&self.0.view);
        (view.clients, view.touched) = (view.clients - 1, Some(Instant::now()));
    }
}

impl Room {
    pub(crate) fn new(
        stored: Stored,
        cwd: PathBuf,
        user: String,
        remembered: Remembered,
        is_blank: bool,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Letter>) {
        let (letters, inbox) = mpsc::unbounded_channel();
        let room = Self {
            stored,
            cwd,
            user,
            phase: watch::Sender::new(Phase::Opening),
            letters: Mutex::new(Some(letters)),
            lender: Mutex::default(),
            feed: broadcast::Sender::new(FEED),
            view: Mutex::new(View { remembered, is_blank, touched: Some(Instant::now()), ..View::default() }),
        };
        (Arc::new(room), inbox)
    }

    pub(crate) fn enter(self: &Arc<Self>) -> Presence {
        lock(&self.view).clients += 1;
        Presence(Arc::clone(self))
    }

    pub(crate) fn lend(&self, peer: Peer) {
        *lock(&self.lender) = Some(peer);
    }

    /// A client that has fallen behind has had the greeting, and some of the reply.
    pub(crate) fn subscribe(&self, is_first: bool) -> Subscription {
        let view = lock(&self.view);
        let mut standing: Vec<_> = view.status.iter().cloned().map(ServerMessage::Status).collect();
        if is_first {
            standing.extend(view.greeting.iter().cloned());
            let text = Some(view.text.clone()).filter(|text| !text.is_empty());
            standing
                .extend(text.map(|delta| ServerMessage::Update(Update::Progress(Progress::Text { delta }))));
        }
        if let Phase::Closed(reason) = self.phase.borrow().clone() {
            standing.push(ServerMessage::Closed { reason });
        }
        Subscription { last_seq: view.last_seq, standing, feed: self.feed.subscribe() }
    }

    /// The message is queued at once. `waiter` is for a prompt.
    pub(crate) fn post(
        self: &Arc<Self>,
        message: ClientMessage,
        waiter: Option<Waiter>,
    ) -> impl Future<Output = Result<Option<Report>>> + use<> {
        let is_prompt =
            matches!(message, ClientMessage::Prompt(_) | ClientMessage::Operate(Operation::Prompt(_)));
        if matches!(message, ClientMessage::Trust(_)) {
            lock(&self.view).greeting.retain(|said| !matches!(said, ServerMessage::TrustWanted { .. }));
        }
        let (room, (sender, receiver)) = (Arc::clone(self), oneshot::channel());
        let reply: Reply = Box::new(move |outcome| {
            if is_prompt && outcome.is_ok() {
                lock(&room.view).taken.push_back(waiter);
            }
            let _ = sender.send(outcome);
        });
        if let Some(letters) = &*lock(&self.letters) {
            let _ = letters.send(Letter { message, reply: Some(reply) });
        }
        async { receiver.await.map_err(|_| closed_first())?.map_err(RpcError::failed) }
    }

    pub(crate) fn activity(&self) -> Activity {
        let view = lock(&self.view);
        match () {
            () if !view.questions.is_empty() => Activity::Asking,
            () if view.in_turn => Activity::Working,
            () => Activity::Idle,
        }
    }

    /// Nobody has had it open for this long, and closing it would end nothing.
    pub(crate) fn is_unused_for(&self, time: Duration) -> bool {
        let view = lock(&self.view);
        let is_busy = view.clients > 0 || view.in_turn || !view.jobs.is_empty() || !view.taken.is_empty();
        !is_busy && view.touched.is_some_and(|touched| touched.elapsed() >= time)
    }

    pub(crate) fn is_blank(&self) -> bool {
        lock(&self.view).is_blank
    }

    pub(crate) fn is_closing(&self) -> bool {
        lock(&self.letters).is_none()
    }

    /// Tells the host at once, and resolves when it has finished.
    pub(crate) fn close(&self) -> impl Future<Output = ()> + use<> {
        lock(&self.letters).take();
        let mut phase = self.phase.subscribe();
        async move { drop(phase.wait_for(|phase| matches!(phase, Phase::Closed(_))).await) }
    }

    /// The host has finished.
    pub(crate) fn end(&self, reason: String) {
        lock(&self.letters).take();
        let mut view = lock(&self.view);
        (view.taken, view.logged, view.delivered) = Default::default();
        self.phase.send_replace(Phase::Closed(reason.clone()));
        let _ = self.feed.send(Arc::new(ServerMessage::Closed { reason }));
    }
}

pub(crate) fn closed_first() -> RpcError {
    RpcError::failed("the session was closed first")
}

/// A host's way to its clients.
#[derive(Clone)]
pub struct Outlet(pub(crate) Arc<Room>);

impl Outlet {
    /// Never waits for a client.
    pub fn send(&self, message: ServerMessage) {
        let mut view = lock(&self.0.view);
        match &message {
            ServerMessage::Opened { entries } => view.last_seq = entries.last().map_or(0, |entry| entry.seq),
            ServerMessage::Update(Update::Entry(entry)) => view.enter(entry),
            ServerMessage::Update(Update::Progress(Progress::Text { delta })) => view.text.push_str(delta),
            ServerMessage::Update(Update::Progress(Progress::Retrying { .. })) => view.text.clear(),
            ServerMessage::Status(status) => {
                if view.remembered.autonomy.replace(status.autonomy) != Some(status.autonomy)
                    || view.status.is_none()
                {
                    let kept = view.remembered.keep(&self.0.stored);
                    kept.unwrap_or_else(|error| tracing::warn!("cannot save the session's options: {error}"));
                }
                view.status = Some(status.clone());
            }
            _ if *self.0.phase.borrow() == Phase::Opening => view.greeting.push(message.clone()),
            _ => {}
        }
        let _ = self.0.feed.send(Arc::new(message));
    }

    /// Lets clients in.
    pub fn ready(&self) {
        self.0.phase.send_replace(Phase::Open);
    }

    pub fn session(&self) -> String {
        self.0.stored.id.clone()
    }

    /// Asks the client that lends the session its tools and buffers.
    ///
    /// # Errors
    /// The client's own, or it has left.
    pub async fn call(&self, callback: Callback) -> Result<Value> {
        let lender = lock(&self.0.lender).clone().ok_or_else(drover_sdk::wire::disconnected)?;
        lender.request(&callback).await
    }
}

impl View {
    fn enter(&mut self, entry: &Entry) {
        (self.last_seq, self.touched) = (entry.seq, Some(Instant::now()));
        self.is_blank &=
            matches!(entry.event, Event::Configured(_) | Event::SpecStarted { .. } | Event::SpecEnded);
        match &entry.event {
            Event::Prompted(_) => {
                self.logged.push((entry.seq, self.taken.pop_front().flatten()));
                self.in_turn = true;
            }
            Event::Prepared { prompt, dropped: true, .. } => {
                let dropped = self.logged.extract_if(.., |(seq, _)| seq == prompt);
                self.delivered.extend(dropped.filter_map(|(_, waiter)| waiter));
            }
            Event::Delivered { .. } | Event::CompactionAsked { .. } => {
                self.in_turn = true;
                if matches!(entry.event, Event::Delivered { .. }) {
                    self.deliver();
                }
            }
            Event::Replied { .. } => self.text = String::new(),
            Event::Asked { id, .. } => _ = self.questions.insert(id.clone()),
            Event::Answered { id, .. } => _ = self.questions.remove(id),
            Event::JobStarted(drover_protocol::Job { id, .. })
            | Event::UserCalled { call: drover_protocol::Call { id, .. }, .. } => {
                _ = self.jobs.insert(id.clone())
            }
            Event::JobEnded { id, .. } | Event::CallEnded { id, .. } => _ = self.jobs.remove(id),
            Event::Stopped { cause, detail, summary } => {
                // After an interrupt, a prompt that was still queued waits for the next one, and its client does not.
                if *cause == StopCause::Interrupted {
                    self.deliver();
                }
                (self.in_turn, self.text) = (!self.logged.is_empty(), String::new());
                for waiter in self.delivered.drain(..) {
                    let ending = Ending { cause: *cause, detail: detail.clone(), summary: summary.clone() };
                    let _ = waiter.send((ending, entry.seq));
                }
            }
            _ => {}
        }
    }

    fn deliver(&mut self) {
        self.delivered.extend(self.logged.drain(..).filter_map(|(_, waiter)| waiter));
    }
}
