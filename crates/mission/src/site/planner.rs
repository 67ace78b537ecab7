//! Has a model interview the user, and write a plan that is sound.

use drover_flow::Result;
use drover_protocol::{Autonomy, Call};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Bench, refuse};
use crate::{Outcome, Plan};

#[derive(Deserialize, JsonSchema)]
struct Draft {
    /// Empty when you give a plan.
    questions: Vec<String>,
    /// Null when you ask questions.
    plan: Option<Plan>,
}

impl Bench<'_> {
    pub(super) async fn plan(
        mut self,
        talk: &[String],
        after: Option<String>,
        done: &[String],
    ) -> Result<Outcome> {
        if self.readiness().await.is_none() {
            self.tree.reset(&self.tip().await?).await?;
            self.mark_ready("")?;
        }
        let (charter, plan) = (&self.task.charter, &self.task.plan);
        let is_revision = !plan.milestones.is_empty();
        let may_ask = charter.asks || is_revision;
        let audience = match may_ask {
            true => "The user is there, and can answer questions.",
            false => "Nobody can answer questions. Decide for yourself, and put each decision in the brief.",
        };
        let prompt = self.prompt(&[
            ("The goal", charter.goal.clone()),
            (
                "The plan in force, which you are to revise",
                if is_revision { plan.to_string() } else { String::new() },
            ),
            ("These features are merged. Keep them, with their ids", done.join(", ")),
            ("So far", talk.join("\n\n")),
            ("Questions", audience.into()),
        ]);
        let mut role = self.role(include_str!("planner.md"), &charter.planner);
        (role.options.autonomy, role.after) = (Some(Autonomy::Off), after);
        let mut agent = self.site.crew.hire(role, self.leash.clone()).await?;
        let accept = async |draft: &Draft, _: &[Call]| {
            let Outcome::Proposed { plan } = outcome(draft, may_ask)? else { return Ok(()) };
            let objection = self.objection(&plan.commands(plan.features())).await?;
            objection.map_or(Ok(()), |reason| refuse(format!("{reason}. Use another command, or none.")))
        };
        let draft = agent.ask(&prompt, accept).await;
        agent.dismiss().await;
        outcome(&draft?, may_ask)
    }
}

fn outcome(Draft { questions, plan }: &Draft, may_ask: bool) -> Result<Outcome> {
    match plan {
        _ if may_ask && !questions.is_empty() => Ok(Outcome::Asked { questions: questions.clone() }),
        Some(plan) => plan.settled().map(|plan| Outcome::Proposed { plan }).or_else(refuse),
        None if may_ask => refuse("give either questions or a plan."),
        None => refuse("nobody can answer questions, so give a plan."),
    }
}
