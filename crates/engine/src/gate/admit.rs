//! Validates a call, derives its effects, and decides.

use drover_policy::{Decision, Verdict};
use drover_protocol::{Call, CallInput, Effect, Outcome};
use serde_json::Value;

use super::Ended;
use crate::{Action, Company, DISPATCHER, Gate, Input};

const BROKEN: &str = "Not run: the arguments were cut off or are not valid JSON, so nothing was changed. \
    Send the whole call again. If it is long, split it into smaller calls.";

/// A call that may run.
pub(super) struct Admitted {
    pub(super) tool: &'static str,
    pub(super) action: Box<dyn Action>,
    pub(super) effects: Vec<Effect>,
    pub(super) verdict: Verdict,
}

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
    pub(super) fn admit(&self, call: &Call) -> Admission {
        let failed = |text| Ended::unrun(Outcome::Failed, text);
        let (name, input) = match &call.input {
            CallInput::Json(value) if call.name.eq_ignore_ascii_case(DISPATCHER) => {
                let name =
                    value["name"].as_str().ok_or_else(|| failed(format!("{DISPATCHER} needs `name`.")))?;
                (name, Input::Json(value.get("arguments").unwrap_or(&Value::Null)))
            }
            CallInput::Json(value) => (call.name.as_str(), Input::Json(value)),
            CallInput::Text(text) => (call.name.as_str(), Input::Text(text)),
            CallInput::Broken(_) => return Err(failed(BROKEN.to_owned())),
        };
        let toolbox = self.toolbox();
        let tool = toolbox.find(name).ok_or_else(|| {
            failed(format!("There is no tool named {name}. The tools are: {}.", toolbox.names().join(", ")))
        })?;
        let action = tool.prepare(name, input, self.workspace()).map_err(failed)?;
        let mut effects = action.effects();
        effects.extend(self.steered_commands(&effects));
        let verdict = drover_policy::decide(&self.policy(), &effects);
        let (rule, level) = (&verdict.rule, verdict.risk.name());
        tracing::info!(tool = tool.name(), decision = ?verdict.decision, risk = level, rule, "graded a call");
        Err(match verdict.decision {
            Decision::Allow => return Ok(Admitted { tool: tool.name(), action, effects, verdict }),
            Decision::Ask => Ended::unrun(
                Outcome::Denied,
                format!(
                    "Denied: {rule}, which needs `--auto {level}`, and nobody is here to approve it. Do not work \
                     around this. Do what you can without it, and tell the user what is left."
                ),
            ),
            Decision::Deny if self.policy().scope == drover_policy::Scope::Any => {
                failed(format!("Not run: {rule}."))
            }
            Decision::Deny if self.root().in_spec_mode() => {
                failed(format!("Not run: {rule}, and spec mode is read-only until the plan is approved."))
            }
            Decision::Deny => failed(format!(
                "Not run: {rule}, which your role does not allow. Say in your report what is needed."
            )),
        })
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
