//! A throw-away repository at one commit. It is no worktree, since that would share the history that comes after.

use std::path::Path;

use drover_flow::{Claim, Crew, Git, Halt, Leash, Result};
use drover_protocol::Evidence;

/// How many commits of history the agent can read.
const DEPTH: &str = "--depth=100";
/// Marks a checkout as ours, and is locked while it is in use.
const CLAIM: &str = ".git/drover-eval";

/// It is deleted when this is dropped.
pub(crate) struct Checkout<'a> {
    pub(crate) git: Git,
    origin: &'a Git,
    crew: &'a Crew,
    leash: &'a Leash<'a>,
    _folder: tempfile::TempDir,
    _claim: Claim,
}

impl<'a> Checkout<'a> {
    pub(crate) async fn new(
        origin: &'a Git,
        commit: &str,
        shelf: &Path,
        crew: &'a Crew,
        leash: &'a Leash<'a>,
    ) -> Result<Self> {
        let name = format!("{}-eval-", origin.dir().file_name().unwrap_or_default().display());
        clear_abandoned(shelf, &name);
        let folder =
            std::fs::create_dir_all(shelf).and_then(|()| tempfile::TempDir::with_prefix_in(name, shelf));
        let _folder = folder.map_err(Halt::at(shelf))?;
        // It is locked before it has its name, so no other run takes it for abandoned.
        let (early, claim) = (_folder.path().join(CLAIM).with_extension("new"), _folder.path().join(CLAIM));
        let _claim = Claim::wait(&early).await?;
        std::fs::rename(&early, &claim).map_err(Halt::at(&claim))?;
        let checkout = Self { git: Git::new(_folder.path()), origin, crew, leash, _folder, _claim };
        checkout.git.run(&["init", "--quiet"]).await?;
        checkout.fetch(commit, DEPTH).await?;
        checkout.git.run(&["checkout", "--quiet", "-B", "main", commit]).await?;
        checkout.git.fill_submodules(origin.dir()).await?;
        Ok(checkout)
    }

    /// Gives these paths the content that they have in `commit`, or removes them if they have none. Git follows no link
    /// that an agent may have left there.
    pub(crate) async fn take(&self, commit: &str, paths: &[String]) -> Result<()> {
        self.fetch(commit, "--depth=1").await?;
        let paths: Vec<_> = paths.iter().map(String::as_str).collect();
        let checkout = [
            &["--literal-pathspecs", "checkout", "--quiet", "--force", "--no-overlay", commit, "--"],
            &paths[..],
        ]
        .concat();
        if paths.is_empty() { Ok(()) } else { self.git.run(&checkout).await.map(drop) }
    }

    pub(crate) async fn run(&self, command: &str) -> Result<Evidence> {
        self.crew.run(self.git.dir(), command, &self.leash.stop).await
    }

    /// Gives the first that fails.
    pub(crate) async fn run_all(
        &self,
        commands: impl IntoIterator<Item = &String>,
    ) -> Result<Option<Evidence>> {
        for command in commands {
            if let failed @ Evidence { passed: false, .. } = self.run(command).await? {
                return Ok(Some(failed));
            }
        }
        Ok(None)
    }

    /// The id of a tree that holds the files as they are now.
    pub(crate) async fn snapshot(&self) -> Result<String> {
        // It looks into any repository that the agent has left inside, so it runs where the agent does.
        self.run("git add --all").await?;
        self.git.run(&["write-tree"]).await
    }

    async fn fetch(&self, commit: &str, depth: &str) -> Result<()> {
        let origin = self.origin.dir().to_string_lossy();
        self.git
            .run(&["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", depth, "--", &origin, commit])
            .await
            .map(drop)
    }
}

/// Removes the checkouts that a killed run has left.
fn clear_abandoned(shelf: &Path, prefix: &str) {
    for entry in std::fs::read_dir(shelf).into_iter().flatten().flatten() {
        let claim = entry.path().join(CLAIM);
        if entry.file_name().to_string_lossy().starts_with(prefix)
            && claim.is_file()
            && !Claim::is_taken(&claim)
        {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}

/// The paths that differ in the ways of `filter`, which is as for `git diff --diff-filter`.
pub(crate) async fn changed(git: &Git, from: &str, to: &str, filter: &str) -> Result<Vec<String>> {
    let filter = format!("--diff-filter={filter}");
    let listed = git.run(&["diff", "--name-only", "-z", "--no-renames", &filter, from, to]).await?;
    Ok(listed.split_terminator('\0').map(Into::into).collect())
}

/// Of these paths, or of all when there are none.
pub(crate) async fn diff(git: &Git, from: &str, to: &str, paths: &[String]) -> Result<String> {
    let plain =
        ["--literal-pathspecs", "diff", "--no-ext-diff", "--no-textconv", "--no-color", from, to, "--"];
    git.run(&plain.into_iter().chain(paths.iter().map(String::as_str)).collect::<Vec<_>>()).await
}
