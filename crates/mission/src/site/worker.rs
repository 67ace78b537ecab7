//! One worker's go at a feature. What it says is recorded, and what drover finds decides.

use drover_flow::{Halt, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Bench, bullets, refuse};
use crate::event::{Attempt, failures};
use crate::plan::Feature;
use crate::{Outcome, weakening};

#[derive(Deserialize, JsonSchema)]
struct Handoff {
    outcome: Claim,
    /// What you built, and what whoever builds on it must know. For any other outcome, what stands in the way.
    summary: String,
    left_undone: Vec<String>,
    /// Faults that you noticed outside this feature.
    discovered: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Claim {
    Done,
    Partial,
    Blocked,
}

impl Bench<'_> {
    pub(super) async fn work(
        mut self,
        feature: &Feature,
        last: Option<&Attempt>,
        handoffs: &[String],
    ) -> Result<Outcome> {
        let onto = match self.readiness().await {
            Some(onto) => onto,
            None => self.prepare(last).await?,
        };
        let (git, commands) = (&self.tree.git, self.task.plan.commands([feature]));
        self.objection(&commands).await?.map_or(Ok(()), |reason| Err(Halt::Broken(reason)))?;
        // A setup that fails is the worker's to look into: it is among the checks, and the feature may be what mends it.
        let setup = failures(&self.run(&self.task.plan.setup).await?);
        let unmerged = git.run(&["diff", "--name-only", "--diff-filter=U"]).await?;
        let prompt = self.prompt(&[
            ("What it builds on, in its workers' words", bullets(handoffs)),
            ("Your feature", feature.to_string()),
            (
                "The checks that drover will run",
                bullets(commands.iter().map(|command| format!("`{command}`"))),
            ),
            ("The setup has failed", setup),
            (
                "The last worker's handoff. Its commits are here",
                last.map(|it| it.handoff.clone()).unwrap_or_default(),
            ),
            ("Why that was not merged", last.map(|it| it.setback.clone()).unwrap_or_default()),
            ("A merge of the mission's branch is under way. Resolve these files", bullets(unmerged.lines())),
        ]);
        let role = self.role(include_str!("worker.md"), &self.task.charter.worker);
        let mut agent = self.site.crew.hire(role, self.leash.clone()).await?;
        let handoff = agent.ask(&prompt, async |_: &Handoff, _| self.seal(feature, &onto).await).await;
        agent.dismiss().await;

        let mut attempt = Attempt::default();
        match handoff {
            Ok(handoff) => self.judge(&handoff, feature, &onto, &mut attempt).await?,
            Err(Halt::Unanswered(reason)) => {
                attempt.setback = format!("The worker gave no handoff: {reason}");
                // What it did is worth having, if it can be committed.
                if let Err(halt @ (Halt::Interrupted | Halt::Broken(_))) = self.seal(feature, &onto).await {
                    return Err(halt);
                }
            }
            Err(halt) => return Err(halt),
        }
        attempt.commit = git.commit("HEAD").await?;
        attempt.flags = weakening::flags(&self.diff(&onto).await?, &commands);
        if self.site.is_remote {
            self.push(&format!("{}:{}", attempt.commit, self.shelf(&attempt.commit))).await?;
        }
        Ok(Outcome::Worked(attempt))
    }

    /// Gives the commit of the mission's branch that the tree now rests on.
    async fn prepare(&self, last: Option<&Attempt>) -> Result<String> {
        let tip = self.tip().await?;
        let start = last.map_or(&tip, |last| &last.commit);
        self.obtain(start).await?;
        self.tree.reset(start).await?;
        self.merge_in(&tip, &format!("Merge {}", self.task.charter.branch())).await?;
        self.mark_ready(&tip).map(|()| tip)
    }

    /// Commits what the worker has left, through the gate, so that Shield and the user's hooks see it.
    async fn seal(&self, feature: &Feature, onto: &str) -> Result<()> {
        let git = &self.tree.git;
        if git.is_dirty().await? || git.commit("MERGE_HEAD").await.is_ok() {
            // An id has no quotes.
            let commit = format!("git add --all && git commit --quiet -m 'Build {}'", feature.id);
            let failed = failures(&self.run(&[commit]).await?);
            if !failed.is_empty() {
                return refuse(format!("your changes are not committed, and {failed}"));
            }
        }
        if !git.descends("HEAD", onto).await? {
            return refuse(format!(
                "HEAD must descend from {onto}, where the mission's branch is. Merge that commit."
            ));
        }
        match weakening::conflicts(&self.diff(onto).await?).as_slice() {
            [] => Ok(()),
            files => refuse(format!("conflict markers are left in {}.", files.join(", "))),
        }
    }

    async fn judge(
        &self,
        handoff: &Handoff,
        feature: &Feature,
        onto: &str,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let Handoff { outcome, summary, left_undone, discovered } = handoff;
        let lists = [("Left undone", left_undone), ("Noticed", discovered)];
        let notes = lists
            .iter()
            .flat_map(|(label, items)| items.iter().map(move |item| format!("\n{label}: {item}")));
        attempt.handoff = summary.clone() + &notes.collect::<String>();
        if *outcome != Claim::Done {
            attempt.needs_user = *outcome == Claim::Blocked;
            attempt.setback = format!("The worker did not finish: {summary}");
            return Ok(());
        }
        attempt.evidence = self.run(&self.task.plan.commands([feature])).await?;
        let failed = failures(&attempt.evidence);
        if !failed.is_empty() {
            attempt.setback = format!("The worker said that it was done, but {failed}");
        } else if feature.checks().next().is_none()
            && self.tree.git.holds(&["diff", "--quiet", onto, "HEAD"]).await?
        {
            attempt.setback = "The worker said that it was done, but changed nothing.".into();
        }
        Ok(())
    }

    async fn diff(&self, from: &str) -> Result<String> {
        let plain =
            ["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-prefix", "--no-renames", "-U0"];
        self.tree.git.run(&[&plain[..], &[from, "HEAD"]].concat()).await
    }
}
