//! The loop: ask the kernel for the next step, take it, and log what came of it.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use drover_config::hooks::{Moment, Trigger};
use drover_kernel::{State, Step};
use drover_model::ModelError;
use drover_policy::Scope;
use drover_protocol::{
    Autonomy, Call, CallInput, Event, NoticeKind, Operation, Prompt, Setup, Spend, StopCause, Summary,
};
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use crate::compaction::{self, Halt};
use crate::intake::{self, Intake};
use crate::lineup::Lineup;
use crate::{Gate, Journal, LogError, Seat, aside, cache, context, lock, unfinished};

/// How much of a call that the provider refused is quoted back to the model.
const QUOTED_BYTES: usize = 2000;
/// How long the user may be away before the hooks hear of it.
const IDLE: Duration = Duration::from_secs(60);

/// A conversation with a model, in a workspace. Clones are the same session.
#[derive(Clone)]
pub struct Session {
    gate: Gate,
    lineup: Arc<Lineup>,
    /// The user's own commands, which wait for the turn to end, and whether each gets the providers' keys.
    commands: Arc<Mutex<VecDeque<(String, bool)>>>,
    /// Says that there may be work, though no operation has come.
    nudge: Arc<Notify>,
}

/// A step that ends the turn, when one that was taken calls for it.
type Stop = Option<(StopCause, String)>;

impl Session {
    /// Closes whatever the last run left unfinished, and logs the set-up if it is new. With a `planner`, the
    /// session is in spec mode.
    ///
    /// # Errors
    /// The log cannot be written.
    pub fn open(gate: Gate, main: Seat, planner: Option<Seat>) -> Result<Self, LogError> {
        let plans = planner.is_some();
        let lineup = Arc::new(Lineup::new(gate.clone(), main, planner));
        let session = Self { gate, lineup, commands: Arc::default(), nudge: Arc::default() };
        let journal = session.journal();
        if let lines @ 1.. = journal.damaged_lines() {
            journal.warn(format!(
                "{lines} damaged line(s) of the session log were lost; all the rest is loaded"
            ));
        }
        if let (Some(undo), None) = (session.gate.undo(), session.gate.role()) {
            undo.recover()?;
        }
        unfinished::close_jobs(journal)?;
        unfinished::close_calls(journal)?;
        if journal.read(State::in_turn) {
            session.log_stop(StopCause::Interrupted, "drover stopped in the middle of this turn.".into())?;
        }
        if plans {
            session.note_spec()?;
        }
        session.lineup.sit()?;
        Ok(session)
    }

    /// Changes the model that works, from the next request on.
    ///
    /// # Errors
    /// The log cannot be written.
    pub fn set_main(&self, seat: Seat) -> Result<(), LogError> {
        self.lineup.set_main(seat);
        if self.gate.in_spec_mode() { self.note_spec() } else { Ok(()) }
    }

    /// Enters spec mode. Without a `planner`, the model that works plans too.
    ///
    /// # Errors
    /// The log cannot be written.
    pub fn start_spec(&self, planner: Option<Seat>) -> Result<(), LogError> {
        self.lineup.set_planner(planner);
        self.note_spec()
    }

    /// Leaves spec mode without a plan.
    ///
    /// # Errors
    /// The log cannot be written.
    pub fn end_spec(&self) -> Result<(), LogError> {
        if self.gate.in_spec_mode() { self.journal().append(Event::SpecEnded) } else { Ok(()) }
    }

    /// # Errors
    /// The log cannot be written.
    pub fn rename(&self, title: String) -> Result<(), LogError> {
        self.journal().append(Event::Renamed { title })
    }

    /// Runs the user's own command, once no turn is running.
    pub fn run_command(&self, command: String) {
        lock(&self.commands).push_back((command, false));
        self.carry_on();
    }

    /// As [`Self::run_command`], for a command that is drover itself and nothing else. It gets the providers' keys.
    pub fn run_drover(&self, command: String) {
        lock(&self.commands).push_back((command, true));
        self.carry_on();
    }

    /// Takes up what an interrupt left in the inbox.
    pub fn carry_on(&self) {
        self.nudge.notify_one();
    }

    /// Asks the model about the conversation, and logs only the cost.
    ///
    /// # Errors
    /// Why there is no answer, for a person.
    pub async fn aside(&self, question: &str) -> Result<String, String> {
        aside::ask(&self.gate, &self.gate.seat().unwrap_or_else(|| self.next_seat()).client, question).await
    }

    /// The model that works, though another may be planning.
    pub fn main_seat(&self) -> Seat {
        self.lineup.main()
    }

    /// The model that will be asked next.
    pub fn next_seat(&self) -> Seat {
        self.lineup.next()
    }

    /// Serves operations until their sender is dropped, and then ends every job and process.
    ///
    /// # Errors
    /// The log cannot be written.
    pub async fn serve(self, mut operations: UnboundedReceiver<Operation>) -> Result<(), LogError> {
        self.gate.start_servers();
        let gate = self.gate.clone();
        let greeting = tokio::spawn(async move {
            gate.greet().await;
        });
        let served = async {
            let mut may_remind = false;
            loop {
                let cancel = CancellationToken::new();
                tokio::select! {
                    biased;
                    operation = operations.recv() => match operation {
                        Some(operation) => self.accept(operation, &cancel)?,
                        None => return Ok(()),
                    },
                    () = self.nudge.notified() => {}
                    () = tokio::time::sleep(IDLE), if std::mem::take(&mut may_remind) => {
                        self.gate.call_user("idle_prompt", "drover is waiting for your input".into());
                        continue;
                    }
                }
                may_remind =
                    self.gate.authority().is_attended() && self.gate.has_hooks(Trigger::Notification);
                let mut work = pin!(self.work(&cancel));
                loop {
                    tokio::select! {
                        done = &mut work => break drop(done?),
                        // After a cancel, later operations wait for the next turn.
                        Some(operation) = operations.recv(), if !cancel.is_cancelled() => self.accept(operation, &cancel)?,
                        // The work in hand finds whatever it was about, and an interrupt must outlast it.
                        () = self.nudge.notified(), if !cancel.is_cancelled() => {}
                    }
                }
            }
        };
        let served = served.await;
        greeting.abort();
        self.gate.fire(Moment::End, &CancellationToken::new()).await;
        self.close().await;
        served
    }

    /// Runs one turn to its end, for a subagent.
    pub(crate) async fn take_turn(
        &self,
        prompt: Prompt,
        cancel: &CancellationToken,
    ) -> Result<(StopCause, String, Summary), LogError> {
        self.journal().append(Event::Prompted(prompt))?;
        Ok(self.work(cancel).await?.expect("a prompt starts a turn"))
    }

    pub(crate) async fn close(&self) {
        self.gate.jobs().stop(|_| true).await;
        self.gate.stop_servers().await;
        self.gate.workspace().shutdown().await;
    }

    fn accept(&self, operation: Operation, cancel: &CancellationToken) -> Result<(), LogError> {
        match operation {
            Operation::Prompt(prompt) => {
                self.gate.crew().new_turn();
                return self.journal().append(Event::Prompted(prompt));
            }
            Operation::Compact { instructions } => {
                return self.journal().append(Event::CompactionAsked { instructions });
            }
            Operation::Answer { id, answer } => self.gate.questions().answer(&id, answer),
            Operation::Cancel => cancel.cancel(),
        }
        Ok(())
    }

    /// Takes steps until there is nothing to do, and gives the last turn's ending.
    async fn work(
        &self,
        cancel: &CancellationToken,
    ) -> Result<Option<(StopCause, String, Summary)>, LogError> {
        let (journal, mut ending, mut put_off) = (self.journal(), None, 0);
        loop {
            let stop = match self.next() {
                Step::Wait if !journal.read(State::in_turn) => {
                    let command = lock(&self.commands).pop_front();
                    let Some(command) = command.filter(|_| !cancel.is_cancelled()) else { return Ok(ending) };
                    self.run_for_user(command, cancel).await.map(|()| None)?
                }
                _ if cancel.is_cancelled() => Some((StopCause::Interrupted, "Interrupted.".into())),
                Step::Deliver => self.take_in(cancel).await?,
                Step::Infer => cancel.run_until_cancelled(self.infer()).await.transpose()?.flatten(),
                Step::Run(calls) => self.gate.run(&calls, cancel).await.map(|()| None)?,
                Step::Notify { kind, text } => {
                    journal.append(Event::Noticed { kind, text }).map(|()| None)?
                }
                Step::Compact { instructions } => cancel
                    .run_until_cancelled(self.compact(&instructions, false))
                    .await
                    .transpose()?
                    .flatten(),
                Step::Wait => {
                    let woken = journal.until(|state| state.next() != Step::Wait);
                    cancel.run_until_cancelled(woken).await.transpose().map(|_| None)?
                }
                Step::Stop { cause: StopCause::Completed, .. } if self.lineup.fails_check(cancel).await? => {
                    None
                }
                Step::Stop { cause: StopCause::Completed, .. }
                    if self.gate.puts_off_stop(put_off, cancel).await? =>
                {
                    put_off += 1;
                    None
                }
                Step::Stop { cause, detail } => Some((cause, detail)),
            };
            let Some((cause, detail)) = stop else { continue };
            put_off = 0;
            if cause != StopCause::Completed {
                self.gate.jobs().stop(|job| !job.service).await;
            }
            let summary = self.log_stop(cause, detail.clone())?;
            ending = Some((cause, detail, summary));
            if cancel.is_cancelled() {
                return Ok(ending);
            }
        }
    }

    /// The kernel's step, unless it would spend what the whole family of sessions no longer has.
    fn next(&self) -> Step {
        let halt = lock(&self.gate.root().traces().halt).clone();
        if let Some(detail) = halt.filter(|_| self.journal().read(State::in_turn)) {
            return Step::Stop { cause: StopCause::Hook, detail };
        }
        match self.journal().read(State::next) {
            step @ (Step::Infer | Step::Compact { .. }) => {
                self.gate.root().journal().read(State::over_budget).unwrap_or(step)
            }
            step => step,
        }
    }

    /// Readies the prompts, and delivers the inbox.
    async fn take_in(&self, cancel: &CancellationToken) -> Result<Stop, LogError> {
        if !self.journal().read(State::in_turn) {
            self.lineup.begin_turn();
        }
        loop {
            let Intake { command, refusal } = intake::prepare(&self.gate, cancel).await?;
            match refusal {
                Some(refusal) if self.journal().read(|state| !state.in_turn() && !state.has_prompt()) => {
                    return Ok(Some((StopCause::Hook, refusal)));
                }
                Some(refusal) => self.journal().warn(refusal),
                None => {}
            }
            let Some(command) = command.filter(|command| command.model.is_some() || command.effort.is_some())
            else {
                break;
            };
            // More prompts may come while this waits, so they are looked for again.
            self.lineup.invite(&format!("/{}", command.name), command.model.as_deref(), command.effort).await;
        }
        if cancel.is_cancelled() { Ok(None) } else { self.deliver().map(|()| None) }
    }

    async fn run_for_user(
        &self,
        (command, gets_keys): (String, bool),
        cancel: &CancellationToken,
    ) -> Result<(), LogError> {
        let preface = format!("[The user ran this command themselves: {command}]\n");
        let input = CallInput::Json(serde_json::json!({"command": command}));
        let call = Call { id: format!("user-{}", self.journal().next_seq()), name: "Execute".into(), input };
        self.journal().append(Event::UserCalled { call: call.clone(), preface })?;
        self.gate.run_for_user(&call, gets_keys, cancel).await
    }

    fn note_spec(&self) -> Result<(), LogError> {
        let then_model = self.lineup.main().chosen().to_owned();
        if self.journal().read(|state| state.after_spec() == Some(&then_model)) {
            return Ok(());
        }
        self.journal().append(Event::SpecStarted { then_model })
    }

    /// Hands the model the inbox, and whatever has changed around it.
    fn deliver(&self) -> Result<(), LogError> {
        let observed = context::observe(&self.gate);
        let (context, due) =
            self.journal().read(|state| (state.context_changes(observed), state.next() == Step::Deliver));
        if due || !context.is_empty() {
            self.journal().append(Event::Delivered { context })?;
        }
        Ok(())
    }

    /// Gives the turn to a stand-in, or ends it.
    async fn fail_over(&self, reason: String) -> Result<Stop, LogError> {
        Ok((!self.lineup.fail_over(&reason).await?).then_some((StopCause::ProviderError, reason)))
    }

    async fn infer(&self) -> Result<Stop, LogError> {
        self.lineup.route().await?;
        let (journal, client) = (self.journal(), &self.lineup.sit()?.client);
        self.deliver()?;
        let may_write = self.gate.autonomy() > Autonomy::Off && self.gate.policy().scope != Scope::ReadOnly;
        self.gate.undo().filter(|_| may_write).inspect(|undo| undo.warm());
        let body = journal.encode(client.model()).expect("a seated session has a set-up");
        let cached = cache::before(journal, &body);
        let began = Instant::now();
        match client.infer(&body, &mut |progress| journal.progress(progress)).await {
            Ok(reply) => {
                let duration_ms = u64::try_from(began.elapsed().as_millis()).unwrap_or(u64::MAX);
                tracing::info!(duration_ms, usage = ?reply.usage, finish = ?reply.finish, "the model replied");
                cache::after(journal, cached, &reply.usage);
                let spend = Spend {
                    usage: reply.usage,
                    cost_usd: reply.cost_usd.unwrap_or_default(),
                    ..Spend::default()
                };
                journal.append(Event::Replied {
                    reply: Arc::new(reply),
                    request: body.fingerprint(),
                    duration_ms,
                })?;
                self.gate.charge_above(spend)?;
            }
            Err(ModelError::RejectedCall { message, generation }) => {
                let generation = &generation[..generation.floor_char_boundary(QUOTED_BYTES)];
                let text = format!(
                    "Your tool call was rejected: {message}\n{generation}\nCorrect it and try again."
                );
                journal.append(Event::Noticed { kind: NoticeKind::RejectedCall, text })?;
            }
            Err(ModelError::Rejected { repair, message })
                if journal.read(|state| state.can_repair(repair)) =>
            {
                journal.warn(format!(
                    "the provider rejected part of the history, which is now left out: {message}"
                ));
                journal.append(Event::Repaired { repair })?;
            }
            Err(ModelError::Overflow { message, window }) => return self.overflow(&message, window).await,
            Err(ModelError::Unavailable(reason)) => return self.fail_over(reason).await,
            Err(ModelError::Failed(reason)) if self.lineup.has_stand_in() => {
                return self.fail_over(reason).await;
            }
            Err(error) => return Ok(Some((StopCause::ProviderError, error.to_string()))),
        }
        Ok(None)
    }

    /// Learns the real window, if the provider named it, and compacts unless that has proved useless.
    async fn overflow(&self, message: &str, window: Option<u64>) -> Result<Stop, LogError> {
        let journal = self.journal();
        if let Some(setup) = journal.setup().filter(|setup| window.is_some() && setup.window != window) {
            journal.append(Event::Configured(Arc::new(Setup { window, ..Setup::clone(&setup) })))?;
        }
        match journal.read(|state| state.on_overflow(message)) {
            Step::Stop { cause, detail } => Ok(Some((cause, detail))),
            _ => self.compact("", true).await,
        }
    }

    async fn compact(&self, instructions: &str, overflowed: bool) -> Result<Stop, LogError> {
        let (manual, cancel) = (self.journal().read(State::is_compaction_asked), CancellationToken::new());
        if let Some(reason) =
            self.gate.fire(Moment::Compact { manual, instructions }, &cancel).await.objections.first()
        {
            return Ok(Some((StopCause::Hook, format!("A hook forbids the compaction. {reason}"))));
        }
        Ok(match compaction::compact(&self.gate, &self.lineup.sit()?, instructions, overflowed).await {
            Ok(()) if self.gate.role().is_some() => None,
            Ok(()) => {
                let words = self.gate.fire(Moment::Start { source: "compact" }, &cancel).await.context;
                intake::brief(&self.gate, Trigger::SessionStart, &words).map(|()| None)?
            }
            Err(Halt::Log(error)) => return Err(error),
            Err(Halt::Unavailable(reason)) => self.fail_over(reason).await?,
            Err(Halt::Stop(StopCause::ProviderError, reason)) if self.lineup.has_stand_in() => {
                self.fail_over(reason).await?
            }
            Err(Halt::Stop(cause, detail)) => Some((cause, detail)),
            Err(Halt::Overflow(error)) => Some((
                StopCause::ContextOverflow,
                format!("The history cannot be summarised, even in small pieces. {error}"),
            )),
        })
    }

    /// Ends the turn.
    fn log_stop(&self, cause: StopCause, detail: String) -> Result<Summary, LogError> {
        let journal = self.journal();
        unfinished::close_calls(journal)?;
        self.lineup.end_turn()?;
        if self.gate.role().is_none() {
            lock(&self.gate.traces().halt).take();
            self.gate.authority().take_back();
        }
        tracing::info!(?cause, detail, "the turn stopped");
        let summary = journal.read(|state| state.summary(cause));
        journal.append(Event::Stopped { cause, detail, summary: summary.clone() })?;
        Ok(summary)
    }

    fn journal(&self) -> &Journal {
        self.gate.journal()
    }
}
