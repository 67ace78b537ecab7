//! One session of a flow: asks it until its answer holds, counts what it spends, and passes the user's words on.

use drover_protocol::{
    Call, CallInput, Ending, Entry, Event, Limits, NewPrompt, Outcome, ServerMessage, StopCause, Summary,
    Update, Usage,
};
use drover_sdk::Session;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{Halt, Result};

/// How many answers a session may give to one question.
const TRIES: usize = 3;
const CARRY_ON: &str = "You were interrupted, and your last calls may be half done. See how things stand, and carry on with the task.";
const LONGEST_DOING: usize = 160;

/// What bounds one step, and how it reports.
#[derive(Clone)]
pub struct Leash<'a> {
    pub stop: CancellationToken,
    /// What is left of the flow's budget.
    pub budget_usd: Option<f64>,
    /// All that the user has said. What is added steers the session at once.
    pub notes: watch::Receiver<Vec<String>>,
    /// The session that this step had before it was interrupted.
    pub session: Option<String>,
    pub tell: &'a dyn Fn(Activity),
}

/// How a session stands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub session: String,
    /// Since the session began, so a report that is lost or repeated does no harm.
    pub cost_usd: f64,
    /// Its last call, in a few words.
    pub doing: String,
}

/// Call [`Agent::dismiss`] when it has served.
pub struct Agent<'a> {
    session: Session,
    leash: Leash<'a>,
    activity: Activity,
    /// What the session had cost when it was hired.
    earlier_usd: f64,
    notes_heard: usize,
    calls: Vec<Call>,
    usage: Usage,
    /// How its last turn ended, if that was well.
    answered: Option<Summary>,
    /// The most replies in one turn.
    pub max_turns: Option<u32>,
}

impl Leash<'_> {
    /// For a step whose earlier session is of no use.
    #[must_use]
    pub fn afresh(self) -> Self {
        Self { session: None, ..self }
    }
}

impl<'a> Agent<'a> {
    pub(crate) async fn new(session: Session, leash: Leash<'a>) -> Self {
        let activity = Activity { session: session.id().into(), ..Activity::default() };
        let (earlier_usd, notes_heard, calls, usage, answered, max_turns) = Default::default();
        let mut agent =
            Self { session, leash, activity, earlier_usd, notes_heard, calls, usage, answered, max_turns };
        while let Some(message) = agent.session.next().await {
            if let ServerMessage::Opened { entries } = message {
                entries.iter().for_each(|entry| _ = agent.note(entry));
                break;
            }
        }
        agent.earlier_usd = agent.activity.cost_usd;
        agent
    }

    /// Asks for a `T`. When `accept` finds the answer [`Halt::Unanswered`], the model is told why, and answers again.
    /// `accept` is also given the calls that the session has made, less those that were denied.
    ///
    /// # Errors
    /// No answer holds, or the step is halted.
    pub async fn ask<T: DeserializeOwned + JsonSchema>(
        &mut self,
        prompt: &str,
        accept: impl AsyncFn(&T, &[Call]) -> Result<()>,
    ) -> Result<T> {
        let (schema, mut prompt, mut fault) =
            (drover_sdk::schema_of::<T>(), prompt.to_owned(), String::new());
        for _ in 0..TRIES {
            let output = self.run(&prompt, Some(&schema)).await?.output.unwrap_or_default();
            fault = match serde_json::from_value(output) {
                Err(error) => error.to_string(),
                Ok(answer) => match accept(&answer, &self.calls).await {
                    Err(Halt::Unanswered(fault)) => fault,
                    verdict => return verdict.map(|()| answer),
                },
            };
            prompt =
                format!("That is not accepted: {fault}\n\nPut it right, and give your whole answer again.");
        }
        Err(Halt::Unanswered(format!("after {TRIES} tries the answer is not accepted: {fault}")))
    }

    /// Runs a turn. A session that is taken up again has had `prompt` already, and may have answered it.
    ///
    /// # Errors
    /// The turn does not end in an answer.
    pub async fn run(&mut self, prompt: &str, schema: Option<&Value>) -> Result<Summary> {
        let prompt = match (self.leash.session.take(), self.answered.take()) {
            (Some(_), Some(summary)) => return Ok(summary),
            (Some(_), None) => CARRY_ON,
            (None, _) => prompt,
        };
        let Ending { cause, detail, summary } = self.turn(prompt, schema).await?;
        match cause {
            StopCause::Completed => Ok(summary),
            StopCause::Interrupted => Err(Halt::Interrupted),
            StopCause::MaxBudget => Err(Halt::Budget),
            StopCause::ProviderError | StopCause::Hook => Err(Halt::Broken(detail)),
            StopCause::MaxTurns
            | StopCause::Refusal
            | StopCause::Loop
            | StopCause::EmptyReplies
            | StopCause::OutputLimit
            | StopCause::InvalidOutput
            | StopCause::ContextOverflow => Err(Halt::Unanswered(detail)),
        }
    }

    /// How the session stands, and the tokens that it has used with its subagents.
    pub fn spending(&self) -> (&Activity, Usage) {
        (&self.activity, self.usage)
    }

    /// The calls that the session has made, its scripts' too, less those that were denied.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// Ends the session's jobs and processes.
    pub async fn dismiss(self) {
        let _ = self.session.close().await;
    }

    async fn turn(&mut self, prompt: &str, schema: Option<&Value>) -> Result<Ending> {
        let (session, stop, mut notes) =
            (self.session.clone(), self.leash.stop.clone(), self.leash.notes.clone());
        let mut endings = FuturesOrdered::new();
        let opening = [prompt.into(), self.unheard(&notes.borrow_and_update())].join("\n\n");
        endings.push_back(self.send(opening.trim_end(), schema)?);
        loop {
            tokio::select! {
                biased;
                Some(message) = session.next() => self.hear(message),
                Some(ending) = endings.next() => if endings.is_empty() {
                    while let Some(Some(message)) = tokio::task::unconstrained(session.next()).now_or_never() {
                        self.hear(message);
                    }
                    return ending.map_err(Halt::broken);
                },
                () = stop.cancelled() => {
                    session.cancel().await.map_err(Halt::broken)?;
                    // A prompt that was never delivered has no ending to wait for.
                    return Err(Halt::Interrupted);
                }
                Ok(()) = notes.changed() => {
                    let words = self.unheard(&notes.borrow_and_update());
                    if !words.is_empty() {
                        endings.push_back(self.send(&words, schema)?);
                    }
                }
            }
        }
    }

    fn send(
        &self,
        text: &str,
        schema: Option<&Value>,
    ) -> Result<impl Future<Output = drover_sdk::Result<Ending>> + use<>> {
        let left = self.leash.budget_usd.map(|usd| usd - (self.activity.cost_usd - self.earlier_usd));
        if self.leash.stop.is_cancelled() {
            return Err(Halt::Interrupted);
        }
        if left.is_some_and(|usd| usd <= 0.0) {
            return Err(Halt::Budget);
        }
        let limits = Limits { max_turns: self.max_turns, max_budget_usd: left };
        Ok(self.session.prompt(NewPrompt { output_schema: schema.cloned(), limits, ..text.into() }))
    }

    fn unheard(&mut self, notes: &[String]) -> String {
        let unheard = notes.iter().skip(std::mem::replace(&mut self.notes_heard, notes.len()));
        let said =
            |note| format!("The user says to everyone on this work, so heed it if it concerns you: {note}");
        unheard.map(said).collect::<Vec<_>>().join("\n\n")
    }

    fn hear(&mut self, message: ServerMessage) {
        if let ServerMessage::Update(Update::Entry(entry)) = message
            && self.note(&entry)
        {
            (self.leash.tell)(self.activity.clone());
        }
    }

    /// Says whether it is news.
    fn note(&mut self, entry: &Entry) -> bool {
        match &entry.event {
            Event::Prompted(_) => self.answered = None,
            Event::Replied { reply, .. } => {
                self.activity.cost_usd += reply.cost_usd.unwrap_or_default();
                self.usage += reply.usage;
                self.activity.doing = reply.calls.last().map(describe).unwrap_or_default();
                self.calls.extend_from_slice(&reply.calls);
            }
            Event::Spent(spend) => {
                self.activity.cost_usd += spend.cost_usd;
                self.usage += spend.usage;
            }
            Event::Called { call, .. } => self.calls.push(call.clone()),
            Event::CallEnded { id, outcome: Outcome::Denied, .. } => {
                if let Some(denied) = self.calls.iter().rposition(|call| call.id == *id) {
                    self.calls.remove(denied);
                }
            }
            Event::Stopped { cause: StopCause::Completed, summary, .. } => {
                self.answered = Some(summary.clone())
            }
            _ => {}
        }
        matches!(entry.event, Event::Prompted(_) | Event::Replied { .. } | Event::Spent(_))
    }
}

/// The tool, and the start of its first text.
fn describe(call: &Call) -> String {
    let subject = match &call.input {
        CallInput::Json(arguments) => {
            arguments.as_object().and_then(|all| all.values().find_map(Value::as_str))
        }
        CallInput::Text(text) | CallInput::Broken(text) => Some(text.as_str()),
    };
    let line = subject.unwrap_or_default().trim().lines().next().unwrap_or_default();
    format!("{} {}", call.name, &line[..line.floor_char_boundary(LONGEST_DOING)])
}
