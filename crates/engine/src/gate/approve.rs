//! Gets the leave that a verdict calls for, from the user's referees and from the user.

use std::path::Path;
use std::time::Duration;

use drover_config::permissions;
use drover_policy::{Allowance, Decision, Review, Scope, Verdict};
use drover_protocol::{Answer, Approval, Autonomy, Effect, Fact, Outcome, Question};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Ended, NOT_STARTED};
use crate::{Gate, Output, questions};

const MOVE_ON: &str = "Do not work around this. Do what you can without it, and tell the user what is left.";

/// A call, or a further step of one, that wants leave.
pub(crate) struct Petition<'a> {
    pub(crate) tool: &'a str,
    pub(crate) call: Option<String>,
    pub(crate) arguments: &'a Value,
    pub(crate) effects: &'a [Effect],
    pub(crate) unconfined: bool,
    pub(crate) diff: Option<String>,
    /// Why a hook wants the user asked, whatever the verdict.
    pub(crate) insisted: Option<&'a str>,
}

impl Gate {
    /// Returns the verdict under which the call may run.
    pub(crate) async fn approve(
        &self,
        petition: Petition<'_>,
        mut verdict: Verdict,
        cancel: &CancellationToken,
    ) -> Result<Verdict, Box<Ended>> {
        let Petition { tool, call, arguments, effects, unconfined, diff, insisted } = petition;
        let denied = |text: String| match cancel.is_cancelled() {
            true => Ended::unrun(Outcome::Interrupted, NOT_STARTED),
            false => Ended::unrun(Outcome::Denied, text),
        };
        self.turn_down(&verdict)?;
        let referred = self.refer(&verdict.referees, tool, effects, None, cancel).await;
        referred.map_err(|reason| denied(format!("Denied: {reason}\n{MOVE_ON}")))?;
        if verdict.decision == Decision::Allow && insisted.is_none() {
            return Ok(verdict);
        }
        let floor = cancel.run_until_cancelled(self.authority().floor.lock()).await;
        // While it waited its turn, the user may have allowed its like, or raised the level.
        verdict = self.judge(tool, arguments, effects, unconfined);
        self.turn_down(&verdict)?;
        if let Some(rule) = insisted {
            verdict = Verdict {
                decision: Decision::Ask,
                rule: rule.into(),
                level: None,
                always: Vec::new(),
                ..verdict
            };
        }
        if verdict.decision == Decision::Allow && floor.is_some() {
            return Ok(verdict);
        }
        let approval = self.approval(tool, effects.to_vec(), verdict.risk, verdict.rule.clone());
        let approval = Approval { call, diff, unconfined: verdict.unconfined, ..approval };
        let always: Option<Vec<_>> = verdict.always.iter().map(|allowance| self.widened(allowance)).collect();
        let rule = &verdict.rule;
        Err(match self.ask_leave(approval, &always.unwrap_or_default(), cancel).await {
            Answer::Approve | Answer::Always => return Ok(verdict),
            Answer::Deny => denied(format!("Denied by the user. {MOVE_ON}")),
            Answer::Text(words) => {
                let mut ended = denied(format!("Denied by the user, who says:\n{words}"));
                ended.output.facts.push(Fact::Told { words: format!("Denying a call of {tool}: {words}") });
                ended
            }
            Answer::Nobody => denied(format!(
                "Denied: {rule}{}, and nobody is here to approve it. {MOVE_ON}",
                remedy(&verdict)
            )),
        })
    }

    /// Ends a call that no approval could let run.
    fn turn_down(&self, Verdict { decision, rule, .. }: &Verdict) -> Result<(), Box<Ended>> {
        let failed = |text| Err(Ended::unrun(Outcome::Failed, text));
        match decision {
            Decision::Allow | Decision::Ask => Ok(()),
            Decision::Deny => Err(Ended::unrun(Outcome::Denied, format!("Denied: {rule}. {MOVE_ON}"))),
            Decision::Refuse if self.policy().scope == Scope::Any => failed(format!("Not run: {rule}.")),
            Decision::Refuse if self.root().in_spec_mode() => {
                failed(format!("Not run: {rule}, and spec mode is read-only until the plan is approved."))
            }
            Decision::Refuse => failed(format!(
                "Not run: {rule}, which your role does not allow. Say in your report what is needed."
            )),
        }
    }

    /// Applies the rules that wait for a call's result, and returns what the model may see.
    pub(super) async fn release(
        &self,
        review: Review,
        (tool, effects): (&str, &[Effect]),
        output: Output,
        cancel: &CancellationToken,
    ) -> Output {
        let text = output.value.as_ref().map_or_else(|| output.text.clone(), Value::to_string);
        let objection = match self.refer(&review.referees, tool, effects, Some(&text), cancel).await {
            Err(reason) => reason,
            Ok(()) if review.decision == Decision::Allow => return output,
            Ok(()) if review.decision == Decision::Deny => review.rule,
            Ok(()) => {
                let _floor = self.authority().floor.lock().await;
                let rule = format!(
                    "it has run, and the model may see its result only if you agree: {}",
                    review.rule
                );
                match self
                    .ask_leave(self.approval(tool, effects.to_vec(), Autonomy::Off, rule), &[], cancel)
                    .await
                {
                    Answer::Approve | Answer::Always => return output,
                    _ => format!("{}, and it was not approved", review.rule),
                }
            }
        };
        let facts = output.facts.into_iter().filter(|fact| !matches!(fact, Fact::Seen { .. })).collect();
        let text = format!("The call ran, but its result is withheld: {objection}\n{MOVE_ON}");
        Output { facts, leftover: output.leftover, ..Output::denied(text) }
    }

    pub(crate) fn approval(
        &self,
        tool: &str,
        effects: Vec<Effect>,
        risk: Autonomy,
        rule: String,
    ) -> Approval {
        let agent = self.role().map(|role| role.id.clone());
        Approval {
            tool: tool.into(),
            call: None,
            effects,
            diff: None,
            risk,
            rule,
            always: None,
            unconfined: false,
            agent,
            timeout_ms: None,
        }
    }

    /// Asks the user, if there is one, and keeps `always` if they choose that. The caller has the floor.
    pub(crate) async fn ask_leave(
        &self,
        approval: Approval,
        always: &[Allowance],
        cancel: &CancellationToken,
    ) -> Answer {
        if !self.authority().is_attended() || cancel.is_cancelled() {
            return Answer::Nobody;
        }
        let offer = always.iter().map(permissions::describe).collect::<Vec<_>>().join(", ");
        let (patience, give_up) =
            (approval.timeout_ms.map_or(Duration::MAX, Duration::from_millis), cancel.child_token());
        let question =
            Question::Approval(Approval { always: (!always.is_empty()).then_some(offer), ..approval });
        let mut asking = std::pin::pin!(questions::ask(self.root(), question, &give_up));
        let answer = match tokio::time::timeout(patience, &mut asking).await {
            Ok(answer) => answer,
            Err(_) => {
                give_up.cancel();
                asking.await
            }
        };
        if answer == Answer::Always
            && let Err(error) = self.authority().allow(always)
        {
            self.warn_once(format!("the rule holds for this session only: {error}"));
        }
        answer
    }

    /// An allowance in the form worth keeping. Nothing when that would be far more than the user was asked about.
    pub(super) fn widened(&self, allowance: &Allowance) -> Option<Allowance> {
        let Allowance::Write(path) = allowance else { return Some(allowance.clone()) };
        let folder = nearest_folder(path);
        let is_vast =
            folder.parent().is_none() || self.policy().home.is_some_and(|home| home.starts_with(folder));
        (!is_vast).then(|| Allowance::Write(folder.into()))
    }
}

/// The sandbox can open only what exists, and programs write a file by way of its folder.
pub(super) fn nearest_folder(path: &Path) -> &Path {
    path.ancestors().find(|folder| folder.is_dir()).unwrap_or(path)
}

/// What a headless run would need, as a clause.
fn remedy(verdict: &Verdict) -> String {
    let openings = verdict.openings.iter().map(|opening| match opening {
        Allowance::Domain(host) => format!("`--allow-domain {host}`"),
        other => format!("an entry in `{}`", permissions::entry(other).0),
    });
    let mut needs: Vec<_> =
        verdict.level.map(|level| format!("`--auto {}`", level.name())).into_iter().chain(openings).collect();
    needs.dedup();
    if needs.is_empty() {
        ", which needs approval".into()
    } else {
        format!(", which needs {}", needs.join(" and "))
    }
}
