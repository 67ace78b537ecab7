//! One session between an editor and the daemon. All that the editor hears of it leaves from here, in order.

use drover_protocol::{
    Answer, ClientMessage, Ending, Event, NewPrompt, Operation, Query, Report, RpcError, ServerMessage,
    Status, StopCause, Update,
};
use drover_sdk::wire::Incoming;
use drover_sdk::{Result, Session};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::view::{self, View};
use super::{Editor, input, questions, settings};

pub(super) const METHODS: [&str; 5] =
    ["session/prompt", "session/cancel", "session/set_mode", "session/set_config_option", "session/close"];

type Id = Option<Value>;

pub(super) struct Chat {
    editor: Editor,
    session: Session,
    view: View,
    status: Status,
    models: Vec<String>,
    /// The `seq` of the last entry that the editor has.
    shown: u64,
    /// What the project's settings want. The user is asked with the first prompt, when the editor can show it.
    untrusted: Option<Vec<String>>,
    /// Requests that the next `stopped` entry answers.
    compacting: Vec<Id>,
    /// The questions of the running turn.
    asked: Vec<String>,
    has_asked_for_commands: bool,
    pending: FuturesUnordered<BoxFuture<'static, Finished>>,
}

/// What the chat was waiting for.
enum Finished {
    Request(Id, Result<Value>),
    /// With the option and its new value.
    OptionSet(Id, Result<(String, String)>),
    Question(String, Option<Answer>),
    Trust(Id, NewPrompt, Option<Answer>),
    Models(Vec<String>),
    Commands(Value),
    Nothing,
}

impl Chat {
    pub(super) fn new(editor: Editor, session: Session) -> Self {
        let view = View::new(session.joined().cwd.clone().into());
        let (status, models, shown, untrusted, compacting, asked, has_asked_for_commands, pending) =
            Default::default();
        Self {
            editor,
            session,
            view,
            status,
            models,
            shown,
            untrusted,
            compacting,
            asked,
            has_asked_for_commands,
            pending,
        }
    }

    /// Answers the request that opened the session, and goes on until the session closes.
    pub(super) async fn run(mut self, opening: Incoming, mut requests: UnboundedReceiver<Incoming>) {
        let greeted = self.greet(&opening.method).await;
        self.editor.respond(opening.id, greeted);
        self.look_up_commands();
        let models = self.session.send(ClientMessage::Query(Query::Models));
        self.wait(models, |report| match report {
            Ok(Some(Report::Models(offers))) => {
                Finished::Models(offers.into_iter().flat_map(|it| it.models).collect())
            }
            _ => Finished::Nothing,
        });
        loop {
            tokio::select! {
                biased;
                Some(request) = requests.recv() => {
                    self.catch_up().await;
                    let id = request.id.clone();
                    self.obey(request).unwrap_or_else(|error| self.editor.respond(id, Err(error)));
                }
                message = self.session.next() => match message {
                    Some(message) => self.hear(message).await,
                    None => break,
                },
                Some(finished) = self.pending.next() => {
                    self.catch_up().await;
                    self.finish(finished).await;
                }
            }
        }
        drop(requests);
        while let Some(finished) = self.pending.next().await {
            self.finish(finished).await;
        }
    }

    async fn greet(&mut self, method: &str) -> Result<Value> {
        loop {
            match self.session.next().await {
                Some(ServerMessage::Opened { entries }) => {
                    for entry in entries {
                        let updates = self.view.entry(&entry, true);
                        self.tell(updates.into_iter().filter(|_| method == "session/load").collect()).await;
                        self.shown = entry.seq;
                    }
                }
                Some(ServerMessage::Status(status)) => break self.status = status,
                Some(ServerMessage::Closed { reason }) => return Err(RpcError::failed(reason)),
                Some(_) => {}
                None => return Err(drover_sdk::wire::disconnected()),
            }
        }
        let mut state = json!({"modes": settings::mode_state(&self.status), "configOptions": self.options()});
        if method == "session/new" {
            state["sessionId"] = self.session.id().into();
        }
        Ok(state)
    }

    /// An answer from the daemon comes after the messages that led to it, and the editor must get them so too.
    async fn catch_up(&mut self) {
        while let Some(message) = tokio::task::unconstrained(self.session.next()).now_or_never().flatten() {
            self.hear(message).await;
        }
    }

    fn obey(&mut self, Incoming { id, method, params }: Incoming) -> Result<()> {
        match method.as_str() {
            "session/prompt" => {
                let prompt = input::prompt(&params, self.session.joined().cwd.as_ref())?;
                match self.untrusted.take() {
                    None => self.prompt(id, prompt),
                    Some(wants) => {
                        let asked = questions::ask_trust(&self.editor, self.session.id(), &wants);
                        self.wait(asked, |answer| Finished::Trust(id, prompt, answer));
                    }
                }
            }
            "session/cancel" => self.post(ClientMessage::Operate(Operation::Cancel)),
            "session/close" => {
                let session = self.session.clone();
                self.wait(async move { session.close().await }, |closed| {
                    Finished::Request(id, closed.map(|()| json!({})))
                });
            }
            "session/set_mode" => {
                let changed = self.change("mode", input::text(&params, "modeId")?)?;
                self.wait(changed, |changed| Finished::Request(id, changed.map(|()| json!({}))));
            }
            _ => {
                let (option, value) = (input::text(&params, "configId")?, input::text(&params, "value")?);
                let changed = self.change(&option, value.clone())?;
                self.wait(changed, |changed| Finished::OptionSet(id, changed.map(|()| (option, value))));
            }
        }
        Ok(())
    }

    fn change(&self, option: &str, value: String) -> Result<impl Future<Output = Result<()>> + use<>> {
        let sent = settings::change(&self.status, option, value)?
            .into_iter()
            .map(|message| self.session.send(message));
        Ok(futures_util::future::try_join_all(sent).map(|reports| reports.map(drop)))
    }

    fn prompt(&mut self, id: Id, prompt: NewPrompt) {
        let rest = prompt.text.trim().strip_prefix(settings::COMPACT);
        if let Some(instructions) =
            rest.filter(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace))
        {
            self.post(ClientMessage::Operate(Operation::Compact {
                instructions: instructions.trim().into(),
            }));
            return self.compacting.push(id);
        }
        let ended = |Ending { cause, detail, .. }| stop_reason(cause, &detail);
        self.wait(self.session.prompt(prompt), move |ending| Finished::Request(id, ending.and_then(ended)));
    }

    async fn finish(&mut self, finished: Finished) {
        match finished {
            Finished::Request(id, outcome) => self.editor.respond(id, outcome),
            Finished::OptionSet(id, outcome) => {
                // The status that tells of the change may still be on its way.
                let outcome = outcome.map(|(option, value)| {
                    let mut options = self.options();
                    for set in options.as_array_mut().into_iter().flatten().filter(|it| it["id"] == option) {
                        set["currentValue"] = value.as_str().into();
                    }
                    json!({"configOptions": options})
                });
                self.editor.respond(id, outcome);
            }
            Finished::Question(id, Some(answer)) => {
                self.post(ClientMessage::Operate(Operation::Answer { id, answer }))
            }
            // A denial would set the model going again before the editor's own cancel has come.
            Finished::Question(id, None) if self.asked.contains(&id) => {
                self.post(ClientMessage::Operate(Operation::Cancel))
            }
            Finished::Trust(id, _, None) => self.editor.respond(id, stop_reason(StopCause::Interrupted, "")),
            Finished::Trust(id, prompt, Some(answer)) => {
                let is_trusted = answer == Answer::Always;
                let status = if is_trusted { "completed" } else { "failed" };
                self.tell(vec![
                    json!({"sessionUpdate": "tool_call_update", "toolCallId": "trust", "status": status}),
                ])
                .await;
                self.post(ClientMessage::Trust(is_trusted));
                self.prompt(id, prompt);
            }
            Finished::Models(models) => {
                self.models = models;
                self.tell_options().await;
            }
            Finished::Commands(update) => self.tell(vec![update]).await,
            Finished::Question(_, None) | Finished::Nothing => {}
        }
    }

    async fn hear(&mut self, message: ServerMessage) {
        match message {
            // It has fallen behind, or the settings were read again.
            ServerMessage::Opened { entries } => {
                for entry in entries {
                    self.hear_entry(&entry).await;
                }
                self.look_up_commands();
            }
            ServerMessage::Update(Update::Entry(entry)) => self.hear_entry(&entry).await,
            ServerMessage::Update(Update::Progress(progress)) => {
                let update = self.view.progress(progress);
                self.tell(update.into_iter().collect()).await;
            }
            ServerMessage::Status(status) => self.hear_status(status).await,
            ServerMessage::TrustWanted { wants } => self.untrusted = Some(wants),
            ServerMessage::Failed { message } => self.tell(vec![view::aside(&message)]).await,
            _ => {}
        }
    }

    async fn hear_entry(&mut self, entry: &drover_protocol::Entry) {
        if entry.seq <= self.shown {
            return;
        }
        self.shown = entry.seq;
        let updates = self.view.entry(entry, false);
        self.tell(updates).await;
        match &entry.event {
            Event::Asked { id, question } => {
                self.asked.push(id.clone());
                let (asked, id) =
                    (questions::ask(&self.editor, self.session.id(), &self.view, id, question), id.clone());
                self.wait(asked, |answer| Finished::Question(id, answer));
            }
            Event::Stopped { cause, detail, .. } => {
                self.asked.clear();
                for id in std::mem::take(&mut self.compacting) {
                    self.editor.respond(id, stop_reason(*cause, detail));
                }
                // The first turn has started the MCP servers, which may have prompts.
                if !std::mem::replace(&mut self.has_asked_for_commands, true) {
                    self.look_up_commands();
                }
            }
            _ => {}
        }
    }

    async fn hear_status(&mut self, status: Status) {
        let old = std::mem::replace(&mut self.status, status);
        let (mode, Status { context_tokens, context_limit, .. }) =
            (settings::mode(&self.status), &self.status);
        if let Some(size) = context_limit.filter(|_| *context_tokens != old.context_tokens) {
            let cost = json!({"amount": self.view.cost_usd, "currency": "USD"});
            self.tell(vec![
                json!({"sessionUpdate": "usage_update", "used": context_tokens, "size": size, "cost": cost}),
            ])
            .await;
        }
        if mode != settings::mode(&old) {
            self.tell(vec![json!({"sessionUpdate": "current_mode_update", "currentModeId": mode})]).await;
        }
        if mode != settings::mode(&old) || self.status.model != old.model {
            self.tell_options().await;
        }
    }

    fn look_up_commands(&mut self) {
        let [extensions, servers] = [Query::Extensions, Query::McpServers]
            .map(|query| self.session.send(ClientMessage::Query(query)));
        self.wait(futures_util::future::join(extensions, servers), |reports| match reports {
            (Ok(Some(Report::Extensions(own))), Ok(Some(Report::McpServers(servers)))) => Finished::Commands(
                settings::commands(own.into_iter().chain(servers.into_iter().flat_map(crate::mcp::commands))),
            ),
            _ => Finished::Nothing,
        });
    }

    fn options(&self) -> Value {
        settings::options(&self.status, &self.models)
    }

    fn post(&self, message: ClientMessage) {
        drop(self.session.send(message));
    }

    fn wait<T>(
        &mut self,
        work: impl Future<Output = T> + Send + 'static,
        then: impl FnOnce(T) -> Finished + Send + 'static,
    ) {
        self.pending.push(work.map(then).boxed());
    }

    fn tell_options(&self) -> impl Future<Output = ()> + use<> {
        self.tell(vec![json!({"sessionUpdate": "config_option_update", "configOptions": self.options()})])
    }

    fn tell(&self, updates: Vec<Value>) -> impl Future<Output = ()> + use<> {
        let (peer, session) = (self.editor.peer.clone(), self.session.id().to_owned());
        async move {
            for update in updates {
                let params = json!({"sessionId": session, "update": update});
                peer.notify(&json!({"method": "session/update", "params": params})).await;
            }
        }
    }
}

/// A turn that went wrong is an error, which an editor shows.
fn stop_reason(cause: StopCause, detail: &str) -> Result<Value> {
    let reason = match cause {
        StopCause::Completed => "end_turn",
        StopCause::Interrupted => "cancelled",
        StopCause::Refusal => "refusal",
        StopCause::OutputLimit => "max_tokens",
        StopCause::MaxTurns | StopCause::MaxBudget => "max_turn_requests",
        _ => return Err(RpcError::failed(detail)),
    };
    Ok(json!({"stopReason": reason}))
}
