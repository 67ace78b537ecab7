//! One worker's go at a feature. What it says is recorded, and what drover finds decides.

use drover_flow::{Halt, Result};
use drover_protocol::Evidence;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Bench, bullets, refuse};
use crate::event::{Attempt, failures};
use crate::plan::Feature;
use crate::{Outcome, weakening};

const USED: &str = "An earlier worker's commits or files are here. See `git status` and `git log`, and build on what is good.";

/// What is known of a worker's tree. It is kept in the tree's label, a line each.
struct Ground {
    /// The commit of the mission's branch that the work must rest on.
    onto: String,
    /// The paths that drover's own commands have left, and that git does not ignore.
    strays: Vec<String>,
}

impl Ground {
    fn read(said: &str) -> Self {
        let mut lines = said.lines().map(str::to_owned);
        Self { onto: lines.next().unwrap_or_default(), strays: lines.collect() }
    }

    fn pathspecs(&self) -> Vec<String> {
        [".".into()]
            .into_iter()
            .chain(self.strays.iter().map(|path| format!(":(exclude,literal){path}")))
            .collect()
    }
}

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
        let mut ground = match self.readiness().await {
            Some(said) => Ground::read(&said),
            None => self.prepare(last).await?,
        };
        let (git, commands) = (&self.tree.git, self.task.plan.commands([feature]));
        self.objection(&commands).await?.map_or(Ok(()), |reason| Err(Halt::Broken(reason)))?;
        // A setup that fails is the worker's to look into: it is among the checks, and the feature may be what mends it.
        let setup = failures(&self.run_on(&mut ground, &self.task.plan.setup).await?);
        let unmerged = git.unmerged().await?;
        let is_used = git.commit("HEAD").await? != ground.onto || self.has_work(&ground).await?;
        let prompt = self.prompt(&[
            ("What it builds on, in its workers' words", bullets(handoffs)),
            ("Your feature", feature.to_string()),
            (
                "The checks that drover will run",
                bullets(commands.iter().map(|command| format!("`{command}`"))),
            ),
            ("The setup has failed", setup),
            ("The last worker's handoff", last.map(|it| it.handoff.clone()).unwrap_or_default()),
            ("Why that was not merged", last.map(|it| it.setback.clone()).unwrap_or_default()),
            ("A merge of the mission's branch is under way. Resolve these files", bullets(&unmerged)),
            ("This checkout", if is_used { USED.into() } else { String::new() }),
            ("The setup and checks have left these, which drover will not commit", bullets(&ground.strays)),
        ]);
        let role = self.role(include_str!("worker.md"), &self.task.charter.worker);
        let mut agent = self.site.crew.hire(role, self.leash.clone()).await?;
        let handoff = agent.ask(&prompt, async |_: &Handoff, _| self.seal(feature, &ground).await).await;
        agent.dismiss().await;

        let mut attempt = Attempt::default();
        match handoff {
            Ok(handoff) => self.judge(&handoff, feature, &mut ground, &mut attempt).await?,
            Err(Halt::Unanswered(reason)) => {
                attempt.setback = format!("The worker gave no handoff: {reason}");
                // What it did is worth having, if it can be committed.
                if let Err(halt @ (Halt::Interrupted | Halt::Broken(_))) = self.seal(feature, &ground).await {
                    return Err(halt);
                }
            }
            Err(halt) => return Err(halt),
        }
        attempt.commit = git.commit("HEAD").await?;
        attempt.flags = weakening::flags(&self.diff(&ground.onto).await?, &commands);
        if self.site.is_remote {
            self.push(&format!("{}:{}", attempt.commit, self.shelf(&attempt.commit))).await?;
        }
        Ok(Outcome::Worked(attempt))
    }

    /// A tree that an earlier worker has used stays as it is, since it may hold work that is nowhere else.
    async fn prepare(&self, last: Option<&Attempt>) -> Result<Ground> {
        let (git, tip, mut earlier) = (&self.tree.git, self.tip().await?, self.tree.label().await);
        if let Some(Attempt { commit, .. }) = last.filter(|_| self.site.is_remote) {
            self.obtain(commit).await?;
            // Another machine may have got further.
            if earlier.is_some() && !git.descends("HEAD", commit).await? {
                earlier = None;
            }
        }
        if earlier.is_none() {
            self.tree.reset(last.map_or(&tip, |last| &last.commit)).await?;
        }
        self.detach().await?;
        let merged = self.merge_in(&tip, &format!("Merge {}", self.task.charter.branch())).await;
        // Where uncommitted work is in the way, the merge is left to the worker.
        merged.map(drop).or_else(|halt| earlier.as_ref().map(drop).ok_or(halt))?;
        let strays = earlier.as_ref().and_then(|label| Some(Ground::read(label.split_once('\n')?.1).strays));
        let ground = Ground { onto: tip, strays: strays.unwrap_or_default() };
        self.keep(&ground).map(|()| ground)
    }

    fn keep(&self, Ground { onto, strays }: &Ground) -> Result<()> {
        self.mark_ready(&[std::slice::from_ref(onto), strays].concat().join("\n"))
    }

    /// Runs drover's own commands, and notes what they leave.
    async fn run_on(&self, ground: &mut Ground, commands: &[String]) -> Result<Vec<Evidence>> {
        let untracked =
            async || self.tree.git.run(&["ls-files", "--others", "--exclude-standard", "--directory"]).await;
        let before = untracked().await?;
        let evidence = self.run(commands).await;
        let after = untracked().await?;
        ground.strays.retain(|path| after.lines().any(|own| own == path));
        ground
            .strays
            .extend(after.lines().filter(|path| before.lines().all(|own| own != *path)).map(Into::into));
        self.keep(ground).and(evidence)
    }

    async fn has_work(&self, ground: &Ground) -> Result<bool> {
        self.tree.git.has_changes(&ground.pathspecs().iter().map(String::as_str).collect::<Vec<_>>()).await
    }

    /// A worker may have switched to a branch, which drover's commits must not move.
    async fn detach(&self) -> Result<()> {
        self.tree.git.run(&["update-ref", "--no-deref", "HEAD", "HEAD"]).await.map(drop)
    }

    /// Commits what the worker has left, through the gate, so that Shield and the user's hooks see it.
    async fn seal(&self, feature: &Feature, ground: &Ground) -> Result<()> {
        let (git, onto) = (&self.tree.git, &ground.onto);
        self.detach().await?;
        if self.has_work(ground).await? || git.commit("MERGE_HEAD").await.is_ok() {
            let quote = |word: &String| format!("'{}'", word.replace('\'', r"'\''"));
            let paths = ground.pathspecs().iter().map(quote).collect::<Vec<_>>().join(" ");
            let commit = format!("git add --all -- {paths} && git commit --quiet -m 'Build {}'", feature.id);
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
        ground: &mut Ground,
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
        attempt.evidence = self.run_on(ground, &self.task.plan.commands([feature])).await?;
        let failed = failures(&attempt.evidence);
        if !failed.is_empty() {
            attempt.setback = format!("The worker said that it was done, but {failed}");
        } else if feature.checks().next().is_none()
            && self.tree.git.holds(&["diff", "--quiet", &ground.onto, "HEAD"]).await?
        {
            attempt.setback = "The worker said that it was done, but changed nothing.".into();
        }
        Ok(())
    }

    async fn diff(&self, from: &str) -> Result<String> {
        let plain =
            ["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-prefix", "--no-renames", "-U0"];
        self.tree.git.run(&[&plain[..], &[&format!("{from}...HEAD")]].concat()).await
    }
}
