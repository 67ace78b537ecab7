//! Validates a call, derives its effects, and decides.

use std::path::Path;

use drover_policy::{Attempt, Decision, Policy, Review, Scope, Verdict};
use drover_protocol::{Call, CallInput, Effect, Outcome};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Ended;
use crate::authority::Places;
use crate::{Action, Company, DISPATCHER, Gate, Input, Tool, lock};

const NO_SANDBOX: &str =
    "Denied: the sandbox cannot start, and the user has not agreed to commands without it.";
const NO_RETRY: &str = "Not run: unconfined is for one retry of a command that has just failed in the sandbox. \
    Send it without.";
const BROKEN: &str = "Not run: the arguments were cut off or are not valid JSON, so nothing was changed. \
    Send the whole call again. If it is long, split it into smaller calls.";

/// A valid call, and the verdict on it.
pub(super) struct Admitted {
    pub(super) tool: String,
    pub(super) action: Box<dyn Action>,
    pub(super) effects: Vec<Effect>,
    pub(super) arguments: Value,
    pub(super) verdict: Verdict,
    pub(super) review: Option<Review>,
    /// Why a hook wants the user asked, whatever the verdict.
    pub(super) insisted: Option<String>,
    /// The command is drover itself, which needs the providers' keys.
    pub(super) gets_keys: bool,
}

/// A call's tool, what it will do, and its arguments.
type Valid = (String, Box<dyn Action>, Value);

pub(super) type Admission = Result<Admitted, Box<Ended>>;

impl Admitted {
    pub(super) fn company(&self) -> Company {
        self.action.company().unwrap_or(if self.verdict.independent {
            Company::Reads
        } else {
            Company::Alone
        })
    }
}

impl Gate {
    pub(super) async fn admit(&self, call: &Call, cancel: &CancellationToken) -> Admission {
        let name = unwrapped(call).map(|(name, _)| name).unwrap_or_default();
        let served = tokio::select! {
            biased;
            served = self.served(name) => served.map_err(|reason| Ended::unrun(Outcome::Failed, reason))?,
            () = cancel.cancelled() => return Err(Ended::unrun(Outcome::Interrupted, super::NOT_STARTED)),
        };
        let (tool, action, arguments) = self.validate(call, served.as_ref().map(|tool| tool as _))?;
        let mut effects = action.effects();
        if let Some(reason) = self.danger_to_secrets(call, &effects) {
            return Err(Ended::unrun(Outcome::Failed, format!("Not run: {reason}")));
        }
        let runs = effects.iter().any(|effect| matches!(effect, Effect::Run { .. }));
        if runs && !self.check_sandbox(cancel).await {
            return Err(Ended::unrun(Outcome::Denied, NO_SANDBOX));
        }
        let unconfined = action.is_unconfined() && self.authority().confines();
        if unconfined && !lock(&self.0.credit).retry {
            return Err(Ended::unrun(Outcome::Failed, NO_RETRY));
        }
        effects.extend(self.steered_commands(&effects));
        let policy = self.policy();
        let (verdict, review) = self.attempt(&tool, &arguments, &effects, unconfined, |attempt| {
            (drover_policy::decide(&policy, attempt), drover_policy::review(&policy, attempt))
        });
        let (rule, risk) = (&verdict.rule, verdict.risk.name());
        tracing::info!(tool, decision = ?verdict.decision, risk, rule, "graded a call");
        Ok(Admitted { tool, action, effects, arguments, verdict, review, insisted: None, gets_keys: false })
    }

    fn danger_to_secrets(&self, call: &Call, effects: &[Effect]) -> Option<String> {
        let evasion = |effect: &Effect| match effect {
            Effect::Run { command, .. } if self.options().settings.shield.is_enabled() => {
                drover_shield::evasion(command)
            }
            _ => None,
        };
        crate::secrets::objection(&self.options().secrets.now(), call, effects)
            .or_else(|| effects.iter().find_map(evasion))
    }

    /// The user typed it, so only what forbids holds.
    pub(super) fn admit_for_user(&self, call: &Call, gets_keys: bool) -> Admission {
        let (tool, action, arguments) = self.validate(call, None)?;
        let (effects, policy) =
            (action.effects(), Policy { scope: Scope::Any, fence: None, ..self.policy() });
        let verdict = self
            .attempt(&tool, &arguments, &effects, false, |attempt| drover_policy::decide(&policy, attempt));
        let decision = if verdict.decision == Decision::Ask { Decision::Allow } else { verdict.decision };
        let verdict = Verdict { decision, unconfined: true, referees: Vec::new(), ..verdict };
        Ok(Admitted { tool, action, effects, arguments, verdict, review: None, insisted: None, gets_keys })
    }

    /// What the policy says to a call, without running it or asking anyone.
    pub fn judge(&self, tool: &str, arguments: &Value, effects: &[Effect], unconfined: bool) -> Verdict {
        self.0.prepared.call_once(|| self.share_temp());
        self.attempt(tool, arguments, effects, unconfined, |attempt| {
            drover_policy::decide(&self.policy(), attempt)
        })
    }

    /// Which files a search may look into. It has leave for `roots`, and so for what asks on the same grounds.
    pub fn readable(&self, tool: &str, roots: &[Effect]) -> impl Fn(&Path) -> bool + use<> {
        self.readable_under(self.policy(), tool, roots)
    }

    pub(crate) fn readable_under(
        &self,
        policy: Policy,
        tool: &str,
        roots: &[Effect],
    ) -> impl Fn(&Path) -> bool + use<> {
        let (gate, granted) = (self.clone(), self.judge(tool, &Value::Null, roots, false));
        let tool = tool.to_owned();
        move |path| {
            let effects = [Effect::Read { path: path.into() }];
            let verdict = gate.attempt(&tool, &Value::Null, &effects, false, |attempt| {
                drover_policy::decide(&policy, attempt)
            });
            let is_granted = verdict.decision == Decision::Allow
                || verdict.decision == Decision::Ask
                    && granted.decision == Decision::Ask
                    && verdict.openings.len() <= granted.openings.len();
            is_granted && verdict.referees.iter().all(|referee| granted.referees.contains(referee))
        }
    }

    pub(super) fn attempt<T>(
        &self,
        tool: &str,
        arguments: &Value,
        effects: &[Effect],
        unconfined: bool,
        judge: impl FnOnce(&Attempt) -> T,
    ) -> T {
        let disk = &Places { workspace: self.workspace(), sandbox: &self.authority().sandbox };
        judge(&Attempt { tool, arguments, dir: self.workspace().dir(), effects, unconfined, disk })
    }

    fn validate(&self, call: &Call, served: Option<&dyn Tool>) -> Result<Valid, Box<Ended>> {
        self.0.prepared.call_once(|| self.share_temp());
        let failed = |text| Ended::unrun(Outcome::Failed, text);
        let (name, input) = unwrapped(call).map_err(failed)?;
        let toolbox = self.toolbox();
        let tool = served.or(toolbox.find(name)).ok_or_else(|| {
            failed(format!("There is no tool named {name}. The tools are: {}.", toolbox.names().join(", ")))
        })?;
        let action = tool.prepare(name, input, self.workspace()).map_err(failed)?;
        Ok((
            tool.name().into(),
            action,
            if let Input::Json(value) = input { value.clone() } else { Value::Null },
        ))
    }

    /// To type into a job is graded as piping into its command, since a shell would run what it is given.
    fn steered_commands(&self, effects: &[Effect]) -> Vec<Effect> {
        let jobs = effects.iter().filter_map(|effect| match effect {
            Effect::Type { job } => self.jobs().get(job),
            _ => None,
        });
        let piped = |effect| match effect {
            Effect::Run { command, cwd } => {
                Some(Effect::Run { command: format!("cat | {{\n{command}\n}}"), cwd })
            }
            _ => None,
        };
        jobs.flat_map(|handle| handle.effects.clone()).filter_map(piped).collect()
    }
}

/// The tool that a call is for, and its input, with the dispatcher taken off.
pub(super) fn unwrapped(call: &Call) -> Result<(&str, Input<'_>), String> {
    match &call.input {
        CallInput::Json(value) if call.name.eq_ignore_ascii_case(DISPATCHER) => {
            let name = value["name"].as_str().ok_or_else(|| format!("{DISPATCHER} needs `name`."))?;
            Ok((name, Input::Json(value.get("arguments").unwrap_or(&Value::Null))))
        }
        CallInput::Json(value) => Ok((&call.name, Input::Json(value))),
        CallInput::Text(text) => Ok((&call.name, Input::Text(text))),
        CallInput::Broken(_) => Err(BROKEN.into()),
    }
}
