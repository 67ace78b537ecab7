//! A session as its client sees it: prompts go in, and messages come out.

use std::pin::pin;
use std::sync::Arc;

use drover_protocol::{
    ClientMessage, Ending, Entry, Event, Joined, Method, NewPrompt, Operation, Question, Report,
    ServerMessage, Update,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::options::schema_of;
use crate::{Client, Error, Result, wire};

/// Clones are the same session. Dropping them does not end it.
#[derive(Clone)]
pub struct Session {
    client: Client,
    joined: Arc<Joined>,
    inbox: Arc<Mutex<UnboundedReceiver<ServerMessage>>>,
}

impl Session {
    pub(crate) fn new(client: Client, joined: Joined, inbox: UnboundedReceiver<ServerMessage>) -> Self {
        Self { client, joined: Arc::new(joined), inbox: Arc::new(Mutex::new(inbox)) }
    }

    pub fn id(&self) -> &str {
        &self.joined.session
    }

    pub fn joined(&self) -> &Joined {
        &self.joined
    }

    /// Runs a turn to its end. [`Ending::cause`] says whether it went well. During a turn, it steers that turn.
    ///
    /// # Errors
    /// The prompt is refused, or the session or the connection ends first.
    pub async fn run(&self, prompt: impl Into<NewPrompt>) -> Result<Ending> {
        self.stream(prompt, drop).await
    }

    /// As [`Session::run`], and gives `on_update` each update until the turn has ended.
    ///
    /// # Errors
    /// The prompt is refused, or the session or the connection ends first.
    pub async fn stream(
        &self,
        prompt: impl Into<NewPrompt>,
        mut on_update: impl FnMut(Update),
    ) -> Result<Ending> {
        let mut ending = pin!(self.prompt(prompt.into()));
        let mut inbox = self.inbox.lock().await;
        loop {
            tokio::select! {
                biased;
                Some(message) = inbox.recv() => {
                    if let ServerMessage::Update(update) = message {
                        on_update(update);
                    }
                }
                // The queue yields now and then, though it has more.
                ending = &mut ending => {
                    while let Ok(message) = inbox.try_recv() {
                        if let ServerMessage::Update(update) = message {
                            on_update(update);
                        }
                    }
                    return ending;
                }
            }
        }
    }

    /// Runs a turn whose answer must be a `T`.
    ///
    /// # Errors
    /// As for [`Session::run`], or the turn ended without such an answer.
    pub async fn ask<T: DeserializeOwned + JsonSchema>(&self, prompt: impl Into<NewPrompt>) -> Result<T> {
        let ending = self.run(NewPrompt { output_schema: Some(schema_of::<T>()), ..prompt.into() }).await?;
        let none =
            || Error::failed(format!("the turn gave no answer ({:?}). {}", ending.cause, ending.detail));
        wire::decode(ending.summary.output.ok_or_else(none)?)
    }

    /// Sends a prompt at once, and leaves the messages to [`Session::next`]. During a turn, it steers that turn.
    pub fn prompt(&self, prompt: NewPrompt) -> impl Future<Output = Result<Ending>> + Send + use<> {
        self.client.request(&Method::Prompt { session: self.id().into(), prompt })
    }

    /// The next message, from the conversation so far on. They wait for this or for [`Session::stream`].
    pub async fn next(&self) -> Option<ServerMessage> {
        self.inbox.lock().await.recv().await
    }

    /// Sends any message at once, and gives its report if it has one.
    pub fn send(
        &self,
        message: ClientMessage,
    ) -> impl Future<Output = Result<Option<Report>>> + Send + use<> {
        self.client.request(&Method::Send { session: self.id().into(), message })
    }

    /// Ends the running turn.
    ///
    /// # Errors
    /// The session or the connection has ended.
    pub async fn cancel(&self) -> Result<()> {
        self.send(ClientMessage::Operate(Operation::Cancel)).await.map(drop)
    }

    /// Stops following the session, which goes on.
    ///
    /// # Errors
    /// The connection has ended.
    pub async fn leave(&self) -> Result<()> {
        self.client.forget(self.id());
        self.client.request(&Method::Leave { session: self.id().into() }).await
    }

    /// Ends its turn and its jobs. It can be resumed.
    ///
    /// # Errors
    /// The connection has ended.
    pub async fn close(&self) -> Result<()> {
        self.client.request(&Method::Close { session: self.id().into() }).await
    }
}

/// The questions of a conversation that still wait for an answer, each with its id.
pub fn open_questions(entries: &[Arc<Entry>]) -> Vec<(&str, &Question)> {
    let mut open = Vec::new();
    for entry in entries {
        match &entry.event {
            Event::Asked { id, question } => open.push((id.as_str(), question)),
            Event::Answered { id, .. } => open.retain(|(own, _)| own != id),
            Event::Stopped { cause: drover_protocol::StopCause::Interrupted, .. } => open.clear(),
            _ => {}
        }
    }
    open
}
