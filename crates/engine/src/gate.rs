//! The one path from a call to its result: validate, decide, log the start, run, spill, log the end.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use drover_host::Workspace;
use drover_policy::{Decision, Policy, Verdict};
use drover_protocol::{Autonomy, Call, CallInput, Effect, Event, Fact, Outcome};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::grant::Family;
use crate::{Action, Grant, Input, Journal, LogError, Output, Style, Toolbox};

/// How many of one reply's reads run at once.
const MOST_PARALLEL: usize = 16;
/// How much of a value the log keeps when it went to a script and not to the model.
const PREVIEW_BYTES: usize = 400;

pub(crate) const NOT_STARTED: &str = "Not run: the run was interrupted before this call started.";
const BROKEN: &str = "Not run: the arguments were cut off or are not valid JSON, so nothing was changed. \
    Send the whole call again. If it is long, split it into smaller calls.";

/// Decides on calls and runs them, for one session.
#[derive(Clone)]
pub struct Gate(Arc<Parts>);

struct Parts {
    journal: Journal,
    workspace: Arc<Workspace>,
    toolbox: Toolbox,
    policy: Policy,
    style: Style,
}

/// A call that may run.
struct Admitted {
    action: Box<dyn Action>,
    effects: Vec<Effect>,
    verdict: Verdict,
}

/// How a call ended, before it is logged.
struct Ended {
    outcome: Outcome,
    output: Output,
}

impl Ended {
    fn unrun(outcome: Outcome, text: impl Into<String>) -> Box<Self> {
        Box::new(Self { outcome, output: Output::error(text) })
    }
}

type Admission = Result<Admitted, Box<Ended>>;

impl Gate {
    pub fn new(
        journal: Journal,
        workspace: Arc<Workspace>,
        toolbox: Toolbox,
        policy: Policy,
        style: Style,
    ) -> Self {
        Self(Arc::new(Parts { journal, workspace, toolbox, policy, style }))
    }

    pub fn journal(&self) -> &Journal {
        &self.0.journal
    }

    pub(crate) fn workspace(&self) -> &Arc<Workspace> {
        &self.0.workspace
    }

    pub(crate) fn toolbox(&self) -> &Toolbox {
        &self.0.toolbox
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.0.policy
    }

    pub(crate) fn style(&self) -> Style {
        self.0.style
    }

    /// Runs the calls of one reply. Neighbouring reads run together; anything else runs alone, in order.
    ///
    /// # Errors
    /// The log cannot be written.
    pub async fn run(&self, calls: &[Call], cancel: &CancellationToken) -> Result<(), LogError> {
        let mut running = FuturesUnordered::new();
        for call in calls {
            // Only reads can still be running here, so the decision rests on the workspace as it will be.
            let admission = self.admit(call);
            let alone = admission.as_ref().is_ok_and(|a| !a.verdict.independent || a.action.makes_calls());
            let direct = async move {
                let ended = self.pass(call, admission, None, cancel).await?;
                self.log_direct(call, ended)
            };
            let room = if alone { 0 } else { MOST_PARALLEL - 1 };
            while running.len() > room {
                running.next().await.transpose()?;
            }
            if alone {
                direct.await?;
            } else {
                running.push(direct);
            }
        }
        while running.next().await.transpose()?.is_some() {}
        Ok(())
    }

    /// Runs a call that a script made.
    pub(crate) async fn run_nested(
        &self,
        call: Call,
        family: &Family,
        cancel: &CancellationToken,
    ) -> Result<Value, String> {
        let logged = async {
            self.journal().append(Event::Called { parent: family.parent.clone(), call: call.clone() })?;
            let admission = self.admit(&call).and_then(|admitted| match admitted.action.makes_calls() {
                true => Err(Ended::unrun(
                    Outcome::Failed,
                    format!("{} cannot be called from a script.", call.name),
                )),
                false => Ok(admitted),
            });
            let Ended { outcome, output } = self.pass(&call, admission, Some(family), cancel).await?;
            let result = match outcome {
                Outcome::Ok => Ok(output.value.unwrap_or(Value::String(output.text))),
                _ => Err(output.text),
            };
            let (id, text) = (call.id.clone(), preview(&result));
            self.journal().append(Event::CallEnded {
                id,
                outcome,
                text,
                images: Vec::new(),
                facts: output.facts,
            })?;
            Ok(result)
        };
        logged.await.unwrap_or_else(|error: LogError| Err(error.to_string()))
    }

    /// Validates a call, derives its effects and decides.
    fn admit(&self, call: &Call) -> Admission {
        let Parts { workspace, toolbox, policy, .. } = &*self.0;
        let failed = |text| Ended::unrun(Outcome::Failed, text);
        let input = match &call.input {
            CallInput::Json(value) => Input::Json(value),
            CallInput::Text(text) => Input::Text(text),
            CallInput::Broken(_) => return Err(failed(BROKEN.to_owned())),
        };
        let tool = toolbox.find(&call.name).ok_or_else(|| {
            failed(format!(
                "There is no tool named {}. The tools are: {}.",
                call.name,
                toolbox.names().join(", ")
            ))
        })?;
        let action = tool.prepare(&call.name, input, workspace).map_err(failed)?;
        let effects = action.effects();
        let verdict = drover_policy::decide(policy, &effects);
        tracing::debug!(tool = tool.name(), risk = verdict.risk.name(), rule = verdict.rule, "graded a call");
        match verdict.decision {
            Decision::Allow => Ok(Admitted { action, effects, verdict }),
            Decision::Ask => Err(Ended::unrun(Outcome::Denied, denial(&verdict))),
        }
    }

    /// Logs the start of an admitted call and runs it.
    async fn pass(
        &self,
        call: &Call,
        admission: Admission,
        family: Option<&Family>,
        cancel: &CancellationToken,
    ) -> Result<Ended, LogError> {
        let Admitted { action, effects, verdict } = match admission {
            Ok(admitted) => admitted,
            Err(ended) => return Ok(*ended),
        };
        let writes_files = effects.iter().any(|effect| matches!(effect, Effect::Write { .. }));
        let runs_command = effects.iter().any(|effect| matches!(effect, Effect::Run { .. }));
        // A script's command waits for the writes before it, and then holds up nothing.
        let _place = match family {
            Some(family) if writes_files => (Some(family.files.write().await), None),
            Some(family) => (None, Some(family.files.read().await).filter(|_| !runs_command)),
            None => (None, None),
        };
        if cancel.is_cancelled() {
            return Ok(*Ended::unrun(Outcome::Interrupted, NOT_STARTED));
        }

        self.journal().append(Event::CallStarted { id: call.id.clone() })?;
        let may_change = verdict.risk > Autonomy::Off;
        // After a power cut the log must still show that this may have happened. Once covers a script.
        if may_change && family.is_none_or(|family| !family.synced.swap(true, Ordering::Relaxed)) {
            self.journal().sync()?;
        }
        let grant = Grant {
            gate: self.clone(),
            cancel: cancel.clone(),
            in_script: family.is_some(),
            family: Family::of(&call.id),
        };
        let output = AssertUnwindSafe(action.run(grant)).catch_unwind().await.unwrap_or_else(|_| {
            Output::error(format!("{} crashed, which is a bug in drover. Its outcome is unknown.", call.name))
        });
        if let Some(family) = family.filter(|_| may_change) {
            family.record(self.changes(&effects, &output.facts));
        }
        let outcome = match (output.failed, cancel.is_cancelled()) {
            (false, _) => Outcome::Ok,
            (true, false) => Outcome::Failed,
            (true, true) => Outcome::Interrupted,
        };
        Ok(Ended { outcome, output })
    }

    fn log_direct(&self, call: &Call, Ended { outcome, output }: Ended) -> Result<(), LogError> {
        let Parts { journal, workspace, style, .. } = &*self.0;
        let images = output.pictures.iter().map(|p| journal.store_picture(p)).collect::<Result<_, _>>()?;
        let text = workspace.spill().fit(output.text, style.max_result_bytes);
        journal.append(Event::CallEnded { id: call.id.clone(), outcome, text, images, facts: output.facts })
    }

    fn changes(&self, effects: &[Effect], facts: &[Fact]) -> Vec<String> {
        let ran = effects.iter().filter_map(|effect| match effect {
            Effect::Run { command, .. } => {
                Some(format!("ran `{}`", &command[..command.floor_char_boundary(80)]))
            }
            _ => None,
        });
        let wrote = facts.iter().filter_map(|fact| match fact {
            Fact::Wrote { path } => {
                Some(format!("wrote {}", path.strip_prefix(self.workspace().dir()).unwrap_or(path).display()))
            }
            _ => None,
        });
        ran.chain(wrote).collect()
    }
}

fn denial(verdict: &Verdict) -> String {
    format!(
        "Denied: {}, which needs `--auto {}`, and nobody is here to approve it. Do not work around this. \
         Do what you can without it, and tell the user what is left.",
        verdict.rule,
        verdict.risk.name()
    )
}

fn preview(result: &Result<Value, String>) -> String {
    match result {
        Ok(Value::String(text)) | Err(text) => text[..text.floor_char_boundary(PREVIEW_BYTES)].to_owned(),
        Ok(value) => {
            let mut buffer = [0; PREVIEW_BYTES];
            let mut rest = buffer.as_mut_slice();
            // It fails when the buffer is full, which is the point: the value may be megabytes long.
            let _ = serde_json::to_writer(&mut rest, value);
            let length = PREVIEW_BYTES - rest.len();
            String::from_utf8_lossy(&buffer[..length]).into_owned()
        }
    }
}
