//! Where tasks are performed: a repository, a folder for worktrees, and a crew.
//!
//! The mission's branch holds the truth about its code. Only a merge whose checks have passed moves it, and only forwards.

mod merge;
mod planner;
mod validators;
mod worker;

use std::path::{Path, PathBuf};

use drover_flow::{Crew, Git, Halt, Leash, Result, Role, Tree};
use drover_protocol::Evidence;

use crate::schedule::Job;
use crate::{Casting, Charter, Outcome, Performer, Task};

/// No feature's id has an underscore.
const MERGING: &str = "_merge";

pub struct Site {
    pub crew: Crew,
    pub git: Git,
    /// The mission's own folder for worktrees.
    pub trees: PathBuf,
    /// The branch is at the charter's URL, and the next step may be on another machine.
    pub is_remote: bool,
}

/// Makes `folder` a checkout of a remote mission's first commit, whose settings then hold for its tasks.
///
/// # Errors
/// Git fails.
pub async fn mirror(folder: &Path, charter: &Charter) -> Result<()> {
    let _turn = drover_flow::Claim::wait(&folder.with_added_extension("lock")).await?;
    std::fs::create_dir_all(folder).map_err(Halt::at(folder))?;
    let git = Git::new(folder);
    git.run(&["init", "--quiet"]).await?;
    if git.commit("HEAD").await.is_err() {
        fetch(&git, charter, &charter.base).await?;
        git.run(&["checkout", "--quiet", "--force", "--detach", &charter.base]).await?;
    }
    Ok(())
}

async fn fetch(git: &Git, charter: &Charter, commit: &str) -> Result<()> {
    let fetch = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", &charter.repository, commit];
    git.in_turn().await?.run(&fetch).await.map(drop)
}

impl Performer for Site {
    async fn perform(&self, task: &Task, leash: Leash<'_>) -> Outcome {
        let name = match &task.job {
            Job::Plan { .. } => "_plan",
            Job::Work { feature, .. } => &feature.id,
            Job::Merge { .. } | Job::Check { .. } => MERGING,
            Job::Review(_) => "_review",
            Job::Trial(_) => "_trial",
        };
        let performed = async {
            let tree = self.git.tree(&self.trees.join(name)).await?;
            let at = Bench { site: self, task, tree: &tree, leash };
            let outcome = match &task.job {
                Job::Plan { talk, after, done } => at.plan(talk, after.clone(), done).await,
                Job::Work { feature, last, handoffs } => at.work(feature, last.as_ref(), handoffs).await,
                Job::Merge { feature, commit } => at.merge(feature, commit).await,
                Job::Check { commands } => at.check(commands).await,
                Job::Review(scope) => at.review(scope).await,
                Job::Trial(scope) => at.trial(scope).await,
            }?;
            // A worker's tree holds its commit until that is merged, and the merging tree keeps builds warm.
            // On a fleet the commit is pushed, and the tree stays only for what could not be committed.
            let is_stuck = matches!(&outcome, Outcome::Worked(attempt) if !attempt.setback.is_empty());
            let is_spent = self.is_remote && !(is_stuck && tree.git.is_dirty().await?);
            if is_spent || name.starts_with('_') && name != MERGING {
                tree.remove().await;
            }
            Ok(outcome)
        };
        performed.await.unwrap_or_else(|halt| Outcome::Halted { halt })
    }

    async fn tidy(&self, is_kept: impl Fn(&str) -> bool) {
        let entries = std::fs::read_dir(&self.trees).into_iter().flatten().flatten();
        // A tree has its lock from before it is made until after it is removed.
        let names =
            entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".lock")?.to_owned()));
        for name in names.filter(|name| !is_kept(name)).collect::<Vec<_>>() {
            self.clear(name).await;
        }
        let _ = std::fs::remove_dir(&self.trees);
    }

    async fn clear(&self, name: String) {
        if let Ok(tree) = self.git.tree(&self.trees.join(name)).await {
            tree.remove().await;
        }
    }
}

/// One task, in its worktree.
struct Bench<'a> {
    site: &'a Site,
    task: &'a Task,
    tree: &'a Tree,
    leash: Leash<'a>,
}

impl Bench<'_> {
    /// The commit that the mission's branch is at. If there is no such branch, yet or any more, it goes on from its last merge.
    async fn tip(&self) -> Result<String> {
        let (git, charter, branch) = (&self.site.git, &self.task.charter, self.branch());
        let found = match self.site.is_remote {
            true => git.run(&["ls-remote", "--", &charter.repository, &branch]).await?,
            false => git.run(&["for-each-ref", "--format=%(objectname)", &branch]).await?,
        };
        let tip = found.split_whitespace().next().unwrap_or(&self.task.merged);
        self.obtain(tip).await.map(|()| tip.into())
    }

    fn branch(&self) -> String {
        format!("refs/heads/{}", self.task.charter.branch())
    }

    async fn obtain(&self, commit: &str) -> Result<()> {
        if self.site.is_remote { fetch(&self.site.git, &self.task.charter, commit).await } else { Ok(()) }
    }

    async fn push(&self, refspec: &str) -> Result<()> {
        self.site.git.run(&["push", "--quiet", "--", &self.task.charter.repository, refspec]).await.map(drop)
    }

    /// Where a remote keeps a worker's commit until it is merged.
    fn shelf(&self, commit: &str) -> String {
        format!("refs/drover/{}/{commit}", self.task.charter.id)
    }

    /// What [`Bench::mark_ready`] said, if the tree is as this very step left it. Only then does its session go on.
    async fn readiness(&mut self) -> Option<String> {
        let label = self.tree.label().await.unwrap_or_default();
        let said = label.strip_prefix(&self.label()).map(str::to_owned);
        self.leash.session.take_if(|_| said.is_none());
        said
    }

    fn mark_ready(&self, commit: &str) -> Result<()> {
        self.tree.set_label(&(self.label() + commit))
    }

    fn label(&self) -> String {
        format!("{} {}\n", self.task.step, self.task.step.number)
    }

    /// Why one of these commands could never run. It is better known before a model has been paid.
    async fn objection(&self, commands: &[String]) -> Result<Option<String>> {
        (self.site.crew.shell.object)(self.tree.path().into(), commands.into()).await
    }

    async fn run(&self, commands: &[String]) -> Result<Vec<Evidence>> {
        let mut evidence = Vec::new();
        for command in commands {
            evidence.push(self.site.crew.run(self.tree.path(), command, &self.leash.stop).await?);
        }
        Ok(evidence)
    }

    fn role(&self, brief: &str, Casting { model, effort }: &Casting) -> Role {
        let mut role = Role::new(self.tree.path(), brief);
        (role.options.model, role.options.effort) = (model.clone(), *effort);
        role.title = format!("Mission {}: {}", self.task.charter.id, self.task.step);
        role.options.tags = vec![format!("mission:{}", self.task.charter.id)];
        role.options.disabled_tools = Some(["AskUser", "GenerateAgent"].map(Into::into).into());
        role
    }

    /// The plan's title and brief, and then each section that has anything in it.
    fn prompt(&self, sections: &[(&str, String)]) -> String {
        let plan = &self.task.plan;
        let mission = [("The mission", format!("{}\n\n{}", plan.title, plan.brief))];
        let filled = mission.iter().chain(sections).filter(|(_, text)| !text.trim().is_empty());
        filled
            .map(|(heading, text)| format!("# {heading}\n\n{}", text.trim()))
            .collect::<Vec<_>>()
            .join("\n\n")
    }
}

fn bullets(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("- {item}\n")).collect()
}

fn refuse<T>(fault: impl ToString) -> Result<T> {
    Err(Halt::Unanswered(fault.to_string()))
}
