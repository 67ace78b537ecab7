//! Merges a feature and checks the result, in a tree that no agent has written to.

use drover_flow::{Halt, Result};

use super::Bench;
use crate::Outcome;
use crate::plan::Feature;

impl Bench<'_> {
    /// To take it again does no harm, since git finds a commit that is in the branch already.
    pub(super) async fn merge(self, feature: &Feature, commit: &str) -> Result<Outcome> {
        self.obtain(commit).await?;
        loop {
            let tip = self.start_at_tip().await?;
            let files = self.merge_in(commit, &format!("Merge {}", feature.id)).await?;
            if !files.is_empty() {
                return Ok(Outcome::Conflicted { files });
            }
            let merged = self.tree.git.commit("HEAD").await?;
            self.tree.git.fill_submodules(self.site.git.dir()).await?;
            let evidence = self.run(&self.task.plan.commands([feature])).await?;
            if evidence.iter().any(|check| !check.passed) {
                return Ok(Outcome::Rejected { evidence });
            }
            match self.advance(&tip, &merged).await {
                Ok(()) if self.site.is_remote => _ = self.push(&format!(":{}", self.shelf(commit))).await,
                Ok(()) => {}
                // Someone has committed to the branch meanwhile.
                Err(_) if self.tip().await? != tip => continue,
                Err(halt) => return Err(halt),
            }
            return Ok(Outcome::Merged { commit: merged, evidence });
        }
    }

    pub(super) async fn check(self, commands: &[String]) -> Result<Outcome> {
        Ok(Outcome::Checked { commit: self.start_at_tip().await?, evidence: self.run(commands).await? })
    }

    /// Gives the files that are left in conflict.
    pub(super) async fn merge_in(&self, commit: &str, message: &str) -> Result<Vec<String>> {
        let git = &self.tree.git;
        let merged = git.run(&["merge", "--quiet", "--ff", "--no-edit", "-m", message, commit]).await;
        let files = git.unmerged().await?;
        if files.is_empty() { merged.map(|_| files) } else { Ok(files) }
    }

    async fn start_at_tip(&self) -> Result<String> {
        let tip = self.tip().await?;
        self.tree.reset(&tip).await?;
        self.mark_ready(&tip).map(|()| tip)
    }

    /// Fails unless the branch is still at `from`.
    async fn advance(&self, from: &str, to: &str) -> Result<()> {
        let branch = self.branch();
        if self.site.is_remote {
            return self.push(&format!("{to}:{branch}")).await;
        }
        let git = self.site.git.in_turn().await?;
        if git
            .run(&["worktree", "list", "--porcelain"])
            .await?
            .lines()
            .any(|line| line == format!("branch {branch}"))
        {
            let name = self.task.charter.branch();
            return Err(Halt::Broken(format!(
                "you have {name} checked out, so it cannot move. Switch away from it"
            )));
        }
        let from = if git.commit(&branch).await.is_ok() { from } else { "" };
        git.run(&["update-ref", "-m", "mission", &branch, to, from]).await.map(drop)
    }
}
