//! A throw-away repository at one commit. It is no worktree, since that would share the history that comes after.

use std::path::Path;

use drover_flow::{Crew, Git, Halt, Leash, Result};
use drover_protocol::Evidence;

/// How many commits of history the agent can read.
const DEPTH: &str = "--depth=100";

/// It is deleted when this is dropped.
pub(crate) struct Checkout<'a> {
    pub(crate) git: Git,
    origin: &'a Git,
    crew: &'a Crew,
    leash: &'a Leash<'a>,
    _folder: tempfile::TempDir,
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
        let folder =
            std::fs::create_dir_all(shelf).and_then(|()| tempfile::TempDir::with_prefix_in(name, shelf));
        let _folder = folder.map_err(Halt::at(shelf))?;
        let checkout = Self { git: Git::new(_folder.path()), origin, crew, leash, _folder };
        checkout.git.run(&["init", "--quiet"]).await?;
        checkout.fetch(commit, DEPTH).await?;
        checkout.git.run(&["checkout", "--quiet", "-B", "main", commit]).await?;
        checkout.git.fill_submodules(origin.dir()).await?;
        Ok(checkout)
    }

    /// Gives these paths the content that they have in `commit`. Git follows no link that an agent may have left there.
    pub(crate) async fn take(&self, commit: &str, paths: &[String]) -> Result<()> {
        self.fetch(commit, "--depth=1").await?;
        let paths: Vec<_> = paths.iter().map(String::as_str).collect();
        let checkout =
            [&["--literal-pathspecs", "checkout", "--quiet", "--force", commit, "--"], &paths[..]].concat();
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

/// Of these paths, or of all when there are none.
pub(crate) async fn diff(git: &Git, from: &str, to: &str, paths: &[String]) -> Result<String> {
    let plain =
        ["--literal-pathspecs", "diff", "--no-ext-diff", "--no-textconv", "--no-color", from, to, "--"];
    git.run(&plain.into_iter().chain(paths.iter().map(String::as_str)).collect::<Vec<_>>()).await
}
