//! The loop: ask the kernel for the next step, take it, and log what came of it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use drover_kernel::{State, Step};
use drover_model::{Body, Client, ModelError};
use drover_protocol::{Event, NoticeKind, Operation, Outcome, StopCause};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use crate::gate::NOT_STARTED;
use crate::{Gate, Journal, LogError, Wishes, context, setup};

const OUTCOME_UNKNOWN: &str = "This call was interrupted when drover stopped, so its outcome is unknown. \
    It was not run again. Check what it did before you repeat it.";
/// How much of a call that the provider refused is quoted back to the model.
const QUOTED_BYTES: usize = 2000;

/// A conversation with a model, in a workspace.
pub struct Session {
    gate: Gate,
    client: Client,
}

impl Session {
    /// Closes whatever the last run left unfinished, and logs the set-up if it is new.
    ///
    /// # Errors
    /// The log cannot be written.
    pub fn open(gate: Gate, client: Client, wishes: &Wishes) -> Result<Self, LogError> {
        let session = Self { gate, client };
        let journal = session.journal();
        if let lines @ 1.. = journal.damaged_lines() {
            journal.warn(format!(
                "{lines} damaged line(s) of the session log were lost; all the rest is loaded"
            ));
        }
        if journal.read(State::in_turn) {
            session.stop(StopCause::Interrupted, "drover stopped in the middle of this turn.".into())?;
        }
        if let Some(setup) = setup::revise(&session.gate, session.client.model(), wishes) {
            journal.append(Event::Configured(setup))?;
        }
        Ok(session)
    }

    /// Serves operations until their sender is dropped.
    ///
    /// # Errors
    /// The log cannot be written.
    pub async fn serve(self, mut operations: UnboundedReceiver<Operation>) -> Result<(), LogError> {
        while let Some(operation) = operations.recv().await {
            let Operation::Prompt(prompt) = operation else { continue };
            self.journal().append(Event::Prompted(prompt))?;
            let cancel = CancellationToken::new();
            let mut work = pin!(self.work(&cancel));
            loop {
                tokio::select! {
                    done = &mut work => break done?,
                    // After a cancel, later operations wait for the next turn.
                    Some(operation) = operations.recv(), if !cancel.is_cancelled() => match operation {
                        Operation::Prompt(prompt) => self.journal().append(Event::Prompted(prompt))?,
                        Operation::Cancel => cancel.cancel(),
                    },
                }
            }
        }
        Ok(())
    }

    async fn work(&self, cancel: &CancellationToken) -> Result<(), LogError> {
        loop {
            match self.journal().read(State::next) {
                Step::Wait => return Ok(()),
                _ if cancel.is_cancelled() => {
                    return self.stop(StopCause::Interrupted, "Interrupted.".into());
                }
                Step::Deliver => self.deliver()?,
                Step::Infer => cancel.run_until_cancelled(self.infer()).await.unwrap_or(Ok(()))?,
                Step::Run(calls) => self.gate.run(&calls, cancel).await?,
                Step::Notify { kind, text } => self.journal().append(Event::Noticed { kind, text })?,
                Step::Stop { cause, detail } => self.stop(cause, detail)?,
            }
        }
    }

    fn deliver(&self) -> Result<(), LogError> {
        let journal = self.journal();
        let schema = journal.read(|state| state.output_schema().cloned());
        let observed = context::observe(self.gate.workspace(), self.gate.policy(), schema.as_ref());
        observed.warnings.into_iter().for_each(|warning| journal.warn(warning));
        journal.append(Event::Delivered {
            context: journal.read(|state| state.context_changes(observed.context)),
        })
    }

    async fn infer(&self) -> Result<(), LogError> {
        let journal = self.journal();
        let Some(body) = journal.encode(self.client.model()) else {
            return self.stop(StopCause::ProviderError, "The session has no model.".into());
        };
        self.watch_cache(&body);
        let began = Instant::now();
        match self.client.infer(&body, &mut |progress| journal.progress(progress)).await {
            Ok(reply) => {
                let duration_ms = u64::try_from(began.elapsed().as_millis()).unwrap_or(u64::MAX);
                tracing::info!(duration_ms, usage = ?reply.usage, finish = ?reply.finish, "the model replied");
                journal.append(Event::Replied {
                    reply: Arc::new(reply),
                    request: body.fingerprint(),
                    duration_ms,
                })
            }
            Err(ModelError::RejectedCall { message, generation }) => {
                let generation = &generation[..generation.floor_char_boundary(QUOTED_BYTES)];
                let text = format!(
                    "Your tool call was rejected: {message}\n{generation}\nCorrect it and try again."
                );
                journal.append(Event::Noticed { kind: NoticeKind::RejectedCall, text })
            }
            Err(ModelError::Rejected { repair, message })
                if journal.read(|state| state.can_repair(repair)) =>
            {
                journal.warn(format!(
                    "the provider rejected part of the history, which is now left out: {message}"
                ));
                journal.append(Event::Repaired { repair })
            }
            Err(error @ ModelError::Overflow { .. }) => {
                self.stop(StopCause::ContextOverflow, error.to_string())
            }
            Err(error) => self.stop(StopCause::ProviderError, error.to_string()),
        }
    }

    /// The cache monitor: a request that does not extend the last is paid for in full.
    fn watch_cache(&self, body: &Body) {
        let journal = self.journal();
        let (changed, expected) =
            journal.read(|state| (body.first_change(state.last_request()), state.break_logged()));
        match changed {
            None => tracing::debug!("cache: the request extends the last one"),
            Some(part) if expected => journal.warn(format!("the prompt cache starts afresh: {part} changed")),
            Some(part) => journal.warn(format!("the prompt cache broke unexpectedly: {part} changed")),
        }
    }

    /// Ends the turn, with a result for every call. None is ever run a second time.
    fn stop(&self, cause: StopCause, detail: String) -> Result<(), LogError> {
        let journal = self.journal();
        for call in journal.read(State::unfinished) {
            // In a damaged log, the record of a start may be what was lost.
            let text =
                if call.started || journal.damaged_lines() > 0 { OUTCOME_UNKNOWN } else { NOT_STARTED };
            journal.append(Event::CallEnded {
                id: call.id,
                outcome: Outcome::Interrupted,
                text: text.into(),
                images: Vec::new(),
                facts: Vec::new(),
            })?;
        }
        tracing::info!(?cause, detail, "the turn stopped");
        journal.append(Event::Stopped { cause, detail, summary: journal.read(|state| state.summary(cause)) })
    }

    fn journal(&self) -> &Journal {
        self.gate.journal()
    }
}
