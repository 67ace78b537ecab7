//! Runs an admitted call: checkpoint, log the start, run, and hand over to a job when it should not be waited for.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use drover_host::process::Leftover;
use drover_policy::Decision;
use drover_protocol::{Autonomy, Call, Effect, Event, Fact, Job, Outcome};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio_util::sync::CancellationToken;

use super::admit::{Admission, Admitted};
use super::deeds::Witness;
use super::{Ended, Launch, NOT_STARTED, Petition};
use crate::grant::{Family, Grant, Leave};
use crate::jobs::MOST_RUNNING;
use crate::{Gate, JobEnding, JobHandle, JobPlan, LogError, Output, Printed, Start};

const WAKE: &str =
    "Its result will be sent to you, so do not poll: carry on, or end your turn to wait for it.";

/// A call that has started.
struct Underway {
    work: BoxFuture<'static, Result<Ended, LogError>>,
    effects: Vec<Effect>,
    printed: Arc<Printed>,
    input: Option<UnboundedSender<Vec<u8>>>,
    cancel: CancellationToken,
    began: Instant,
    /// Set once the model has gone on without it.
    detached: Arc<AtomicBool>,
}

impl Gate {
    /// `family` is that of the script that made the call.
    pub(super) async fn perform(
        &self,
        call: &Call,
        admission: Admission,
        family: Option<&Family>,
        cancel: &CancellationToken,
    ) -> Result<Ended, LogError> {
        let mut admitted = match admission {
            Ok(admitted) => admitted,
            Err(ended) => return Ok(*ended),
        };
        let plan = admitted.action.job();
        let in_background = plan.as_ref().filter(|plan| plan.start != Start::Foreground);
        if family.is_some() && admitted.tool == "Script" {
            return Ok(*Ended::unrun(Outcome::Failed, "Script cannot be called from a script."));
        }
        if in_background.is_some() && self.jobs().running() >= MOST_RUNNING {
            let text = format!("Not run: {MOST_RUNNING} jobs are running. Wait for some, or stop them.");
            return Ok(*Ended::unrun(Outcome::Failed, text));
        }
        if let Some(ended) =
            self.heed_buffers(&admitted.tool, &admitted.effects, &admitted.verdict, cancel).await?
        {
            return Ok(*ended);
        }
        let Admitted { tool, effects, arguments, verdict, insisted, .. } = &admitted;
        let unconfined = admitted.action.is_unconfined();
        if unconfined {
            crate::lock(&self.0.credit).retry = false;
        }
        let in_transcript = verdict.decision == Decision::Allow && family.is_none() && self.role().is_none();
        let is_shown = (in_transcript || verdict.decision == Decision::Ask || insisted.is_some())
            && self.authority().is_attended();
        let diff = is_shown.then(|| admitted.action.preview(self.workspace())).flatten();
        if let Some(diff) = diff.clone() {
            self.journal().progress(drover_protocol::Progress::Change { call: call.id.clone(), diff });
        }
        let petition = Petition {
            tool,
            call: Some(call.id.clone()),
            arguments,
            effects,
            unconfined,
            diff,
            insisted: insisted.as_deref(),
        };
        admitted.verdict = match self.approve(petition, verdict.clone(), cancel).await {
            Ok(verdict) => verdict,
            Err(ended) => return Ok(*ended),
        };
        let writes_files = admitted.effects.iter().any(|effect| matches!(effect, Effect::Write { .. }));
        let reads_files = admitted.effects.iter().any(|effect| matches!(effect, Effect::Read { .. }));
        let may_change = admitted.verdict.risk > Autonomy::Off;
        // In a script, a file is written only after the reads and the changing commands that came before it.
        let _place = match family {
            Some(family) if writes_files => (Some(family.files.write().await), None),
            Some(family) => (None, Some(family.files.read().await).filter(|_| reads_files || may_change)),
            None => (None, None),
        };
        let started = self.start(call, admitted, family, in_background.is_some(), cancel).await?;
        let Some(mut underway) = started else { return Ok(*Ended::unrun(Outcome::Interrupted, NOT_STARTED)) };

        let effects = underway.effects.clone();
        let mut ended = if let Some(plan) = in_background {
            self.detach(underway, plan)?
        } else {
            // A script waits as long as it takes. It is the script that becomes a job.
            let may_hand_over = plan.as_ref().filter(|_| family.is_none());
            tokio::select! {
                ended = &mut underway.work => ended?,
                () = cancel.cancelled() => {
                    underway.cancel.cancel();
                    underway.work.await?
                }
                () = tokio::time::sleep(self.options().handover()), if may_hand_over.is_some() => {
                    self.detach(underway, may_hand_over.expect("the branch needs it"))?
                }
            }
        };
        self.adopt(&mut ended.output, plan.as_ref())?;
        if let Some(family) = family.filter(|_| may_change) {
            family.record(self.changes(&effects, &ended.output.facts));
        }
        Ok(ended)
    }

    /// Gives nothing when the run is interrupted first.
    async fn start(
        &self,
        call: &Call,
        Admitted { tool, action, effects, verdict, review, gets_keys, .. }: Admitted,
        family: Option<&Family>,
        in_background: bool,
        interrupt: &CancellationToken,
    ) -> Result<Option<Underway>, LogError> {
        let may_change = verdict.risk > Autonomy::Off;
        let undo = self.undo().filter(|_| may_change).cloned();
        let checkpoint = async { if let Some(undo) = &undo { undo.begin(&effects).await } else { Ok(None) } };
        let Some(mark) = interrupt.run_until_cancelled(checkpoint).await.transpose()? else {
            return Ok(None);
        };
        let (id, level, unconfined) = (call.id.clone(), Some(self.autonomy()), verdict.unconfined);
        self.journal().append(Event::CallStarted { id, tool: tool.clone(), level, unconfined })?;
        // After a power cut the log must still show that this may have happened. Once covers a script.
        if may_change && family.is_none_or(|family| !family.synced.swap(true, Ordering::Relaxed)) {
            self.journal().sync()?;
        }

        let (input, typed) = in_background.then(mpsc::unbounded_channel).unzip();
        let printed = Printed::new(self.workspace().spill(), self.style().max_result_bytes);
        printed.relay(self.journal(), &call.id);
        let cancel = CancellationToken::new();
        let script = family.filter(|_| !in_background).map(|family| family.number);
        // A command that is typed into has its surroundings already.
        let (dir, launch) = match effects.first() {
            Some(Effect::Run { command, cwd }) => {
                let mut launch = self.launch(command, &verdict);
                launch.env.remove.retain(|_| !gets_keys);
                (Some(cwd.clone()), Arc::new(launch))
            }
            _ => (None, Arc::default()),
        };
        // Nothing of a result that has yet to be reviewed may be read from its job.
        let own = match review {
            Some(_) => Printed::new(self.workspace().spill(), self.style().max_result_bytes),
            None => Arc::clone(&printed),
        };
        let leave = Leave { tool: tool.clone(), effects: effects.clone(), launch: Arc::clone(&launch) };
        let grant = Grant::new(self.clone(), &call.id, leave, cancel.clone(), script, own, typed);
        let (detached, refused) = (Arc::clone(&grant.detached), Arc::clone(&grant.refused));
        let (cancelled, was_detached) = (cancel.clone(), Arc::clone(&detached));
        let (gate, reviewed) = (self.clone(), effects.clone());
        let witness = may_change.then(|| Witness::before(&effects));
        let work = Box::pin(async move {
            let mut output = AssertUnwindSafe(action.run(grant)).catch_unwind().await.unwrap_or_else(|_| {
                Output::error(format!("{tool} crashed, which is a bug in drover. Its outcome is unknown."))
            });
            // While a job ran, the user may have made commits of their own.
            let deeds = witness.map(|witness| witness.after(&output, was_detached.load(Ordering::Relaxed)));
            output.facts.extend(deeds.into_iter().flatten());
            crate::secrets::mask_output(&gate.options().secrets.now().mask, &mut output);
            if let Some((undo, mark)) = undo.zip(mark) {
                undo.end(mark, was_detached.load(Ordering::Relaxed)).await?;
            }
            output.denied |= refused.load(Ordering::Relaxed);
            if let Some(dir) = dir {
                gate.explain(&launch, &dir, &mut output, &cancelled).await;
                linger(launch, output.leftover.clone());
            }
            if let Some(review) = review {
                output = gate.release(review, (&tool, &reviewed), output, &cancelled).await;
            }
            let outcome = match output {
                Output { failed: false, .. } => Outcome::Ok,
                _ if cancelled.is_cancelled() => Outcome::Interrupted,
                Output { denied: true, .. } => Outcome::Denied,
                _ => Outcome::Failed,
            };
            Ok(Ended::new(outcome, output))
        });
        Ok(Some(Underway { work, effects, printed, input, cancel, began: Instant::now(), detached }))
    }

    /// Lets a call go on as a job, and gives the result that stands in for its own.
    fn detach(&self, underway: Underway, plan: &JobPlan) -> Result<Ended, LogError> {
        let so_far = underway.printed.take_so_far();
        let id = self.enlist(underway, plan.description.clone(), plan.start == Start::Service)?;
        let text = match plan.start {
            Start::Service => {
                format!("Started {id}, a service. It runs until you stop it or the session ends.")
            }
            Start::Background => format!("Started {id}. {WAKE}"),
            Start::Foreground => {
                format!("{}\n[Still running, now in the background as {id}. {WAKE}]", so_far.trim_end())
            }
        };
        let output = Output { value: Some(json!({"id": id})), ..Output::text(text.trim_start()) };
        Ok(Ended { unfinished: plan.start == Start::Foreground, ..Ended::new(Outcome::Ok, output) })
    }

    fn enlist(&self, underway: Underway, description: String, service: bool) -> Result<String, LogError> {
        let Underway { work, effects, printed, input, cancel, began, detached } = underway;
        detached.store(true, Ordering::Relaxed);
        let job = Job { id: self.journal().read(|state| state.next_job_id()), description, service };
        self.journal().append(Event::JobStarted(job.clone()))?;
        let ending = Default::default();
        let handle = Arc::new(JobHandle { job: job.clone(), printed, effects, input, cancel, began, ending });
        self.jobs().add(Arc::clone(&handle));
        let gate = self.clone();
        tokio::spawn(async move {
            let mut ended =
                work.await.unwrap_or_else(|error| *Ended::unrun(Outcome::Failed, error.to_string()));
            let adopted = gate.adopt(&mut ended.output, None);
            let Ended { outcome, output: Output { text, facts, .. }, .. } = ended;
            let is_news = !text.is_empty();
            let ending = JobEnding::new(&handle.job, outcome, &gate.fit(text));
            let text = if is_news { ending.report.clone() } else { String::new() };
            let end = Event::JobEnded { id: handle.job.id.clone(), outcome, text, facts };
            if let Err(error) = adopted.and_then(|()| gate.journal().append(end)) {
                gate.journal().break_down(error);
            }
            let _ = handle.ending.set(ending);
        });
        Ok(job.id)
    }

    /// Makes a job of the processes that a command left running, so that they can be listed and stopped.
    fn adopt(&self, output: &mut Output, plan: Option<&JobPlan>) -> Result<(), LogError> {
        let Some(leftover) = output.leftover.take() else { return Ok(()) };
        let cancel = CancellationToken::new();
        let underway = Underway {
            work: Box::pin(outlast(leftover, cancel.clone())),
            effects: Vec::new(),
            printed: Printed::new(self.workspace().spill(), self.style().max_result_bytes),
            input: None,
            cancel,
            began: Instant::now(),
            detached: Arc::default(),
        };
        let description = format!("left running by {}", plan.map_or("a job", |plan| &plan.description));
        let id = self.enlist(underway, description, true)?;
        output.text += &format!("\n[It left processes running, as {id}. They end with the session.]");
        Ok(())
    }

    fn changes(&self, effects: &[Effect], facts: &[Fact]) -> Vec<String> {
        let ran = effects.iter().filter_map(|effect| match effect {
            Effect::Run { command, .. } => {
                Some(format!("ran `{}`", &command[..command.floor_char_boundary(80)]))
            }
            Effect::Mcp { server, tool, .. } => Some(format!("called {tool} of {server}")),
            _ => None,
        });
        let wrote = facts.iter().filter_map(|fact| match fact {
            Fact::Wrote { path } => Some(format!("wrote {}", self.workspace().show(path))),
            _ => None,
        });
        ran.chain(wrote).collect()
    }
}

/// Keeps a command's surroundings for as long as anything that it started still runs.
fn linger(launch: Arc<Launch>, leftover: Option<Leftover>) {
    tokio::spawn(async move {
        if let Some(leftover) = leftover {
            leftover.ended().await;
        }
        launch.visit.iter().for_each(|visit| visit.over.cancel());
    });
}

/// Ends without a word, since the model is not waiting for it.
async fn outlast(leftover: Leftover, cancel: CancellationToken) -> Result<Ended, LogError> {
    let outcome = match cancel.run_until_cancelled(leftover.ended()).await {
        Some(()) => Outcome::Ok,
        None => {
            leftover.stop().await;
            Outcome::Interrupted
        }
    };
    Ok(Ended::new(outcome, Output::default()))
}
