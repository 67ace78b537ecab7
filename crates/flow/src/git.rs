//! The git that a flow runs itself, and the worktrees that it gives to agents.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::Arc;

use crate::{Claim, Halt, Result};

/// These commands run outside the sandbox, in trees that a model wrote, so they run no hook. Nor do they leave a process behind.
const SETTINGS: [&str; 6] = [
    "submodule.recurse=false",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.quotePath=false",
];
/// Git sets these for hooks, where they would override the folder that a command is run in.
const REDIRECTS: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];
/// In the repository's git folder. All of drover changes worktrees under it, one at a time.
const TURN: &str = "drover-worktrees.lock";

/// Git, in one folder.
#[derive(Debug, Clone)]
pub struct Git {
    dir: PathBuf,
    claim: Option<Arc<Claim>>,
}

/// A worktree with a detached `HEAD`, which nobody else has meanwhile. It stays on disk until it is removed.
#[derive(Debug)]
pub struct Tree {
    pub git: Git,
    repository: Git,
}

impl Git {
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), claim: None }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Gives the output, without its last newline.
    ///
    /// # Errors
    /// Git fails.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        let stdout = self.bytes(args).await?;
        Ok(String::from_utf8_lossy(stdout.strip_suffix(b"\n").unwrap_or(&stdout)).into())
    }

    /// Gives the output as it is.
    ///
    /// # Errors
    /// Git fails.
    pub async fn bytes(&self, args: &[&str]) -> Result<Vec<u8>> {
        let Output { status, stdout, stderr } = self.output(args).await?;
        if status.success() {
            return Ok(stdout);
        }
        let said = String::from_utf8_lossy(if stderr.is_empty() { &stdout } else { &stderr });
        Err(Halt::Broken(format!("`git {}` failed: {}", args.first().unwrap_or(&""), said.trim())))
    }

    /// For a command that answers by its exit code.
    ///
    /// # Errors
    /// Git does not start.
    pub async fn holds(&self, args: &[&str]) -> Result<bool> {
        Ok(self.output(args).await?.status.success())
    }

    /// The full id of the commit that `name` stands for.
    ///
    /// # Errors
    /// It stands for none.
    pub async fn commit(&self, name: &str) -> Result<String> {
        let found =
            self.run(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]).await;
        found.map_err(|_| Halt::Broken(format!("{} has no commit called {name}", self.dir.display())))
    }

    /// # Errors
    /// Git does not start.
    pub async fn descends(&self, commit: &str, from: &str) -> Result<bool> {
        self.holds(&["merge-base", "--is-ancestor", from, commit]).await
    }

    /// Whether anything but ignored files differs from `HEAD`.
    ///
    /// # Errors
    /// Git fails.
    pub async fn is_dirty(&self) -> Result<bool> {
        self.has_changes(&[]).await
    }

    /// As [`Git::is_dirty`], within these pathspecs. It does not look into a repository that lies inside, whose config could run anything.
    ///
    /// # Errors
    /// Git fails.
    pub async fn has_changes(&self, pathspecs: &[&str]) -> Result<bool> {
        let status = [
            "--no-optional-locks",
            "status",
            "--porcelain",
            "--untracked-files=normal",
            "--ignore-submodules=dirty",
            "--",
        ];
        Ok(!self.run(&[&status[..], pathspecs].concat()).await?.is_empty())
    }

    /// The files that a merge has left in conflict.
    ///
    /// # Errors
    /// Git fails.
    pub async fn unmerged(&self) -> Result<Vec<String>> {
        let listed = self.run(&["ls-files", "--unmerged", "-z"]).await?;
        let mut files: Vec<String> =
            listed.split('\0').filter_map(|row| Some(row.split_once('\t')?.1.into())).collect();
        files.dedup();
        Ok(files)
    }

    /// Fills each submodule that `origin` has, from there, as plain files. No address in the tree is ever fetched.
    ///
    /// # Errors
    /// Git fails.
    pub async fn fill_submodules(&self, origin: &Path) -> Result<()> {
        if !self.dir.join(".gitmodules").exists() {
            return Ok(());
        }
        let listed = self.run(&["ls-files", "--stage", "-z"]).await?;
        for (facts, name) in
            listed.split('\0').filter_map(|row| row.strip_prefix("160000 ")?.split_once('\t'))
        {
            let (commit, source, inner) = (
                facts.split(' ').next().unwrap_or_default(),
                origin.join(name),
                Self::new(self.dir.join(name)),
            );
            if !source.join(".git").exists() || Self::new(&source).commit(commit).await.is_err() {
                continue;
            }
            let _ = fs::remove_dir_all(&inner.dir);
            self.run(&[
                "clone",
                "--quiet",
                "--shared",
                "--no-checkout",
                "--",
                &source.to_string_lossy(),
                name,
            ])
            .await?;
            inner.run(&["checkout", "--quiet", "--detach", commit]).await?;
            Box::pin(inner.fill_submodules(&source)).await?;
            fs::remove_dir_all(inner.dir.join(".git")).map_err(Halt::at(&inner.dir))?;
        }
        Ok(())
    }

    /// Absent when `HEAD` is detached.
    pub async fn branch(&self) -> Option<String> {
        self.run(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await.ok()
    }

    /// Where `origin` is on the web, with no credentials.
    pub async fn web_address(&self) -> Option<String> {
        web_address(&self.run(&["config", "--get", "remote.origin.url"]).await.ok()?)
    }

    /// Waits until the worktree at `path` is free. It need not exist yet.
    ///
    /// # Errors
    /// Its folder cannot be written.
    pub async fn tree(&self, path: &Path) -> Result<Tree> {
        let claim = Some(Arc::new(Claim::wait(&path.with_added_extension("lock")).await?));
        Ok(Tree { git: Self { dir: path.into(), claim }, repository: self.clone() })
    }

    /// Git fails when it comes upon a worktree that another git has half made, so those who list or change them take turns.
    ///
    /// # Errors
    /// The repository is gone.
    pub async fn in_turn(&self) -> Result<Self> {
        let common = self.dir.join(self.run(&["rev-parse", "--git-common-dir"]).await?);
        Ok(Self { dir: self.dir.clone(), claim: Some(Arc::new(Claim::wait(&common.join(TURN)).await?)) })
    }

    async fn output(&self, args: &[&str]) -> Result<Output> {
        let cannot = |error| Halt::Broken(format!("git did not start ({error}); is it on PATH?"));
        let mut git = tokio::process::Command::new("git");
        git.arg("-C").arg(&self.dir).args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
        git.stdin(self.claim.as_ref().map_or(Ok(Stdio::null()), |claim| claim.share()).map_err(cannot)?);
        // Its own group keeps a Ctrl-C from cutting it short.
        git.env("GIT_TERMINAL_PROMPT", "0").process_group(0);
        for name in REDIRECTS {
            git.env_remove(name);
        }
        git.output().await.map_err(cannot)
    }
}

impl Tree {
    pub fn path(&self) -> &Path {
        self.git.dir()
    }

    /// What [`Tree::set_label`] last said, unless the tree was reset or deleted since. A tree that has one is whole.
    pub async fn label(&self) -> Option<String> {
        let label =
            fs::read_to_string(self.label_file()).ok().filter(|_| self.path().join(".git").is_file())?;
        // A git that was killed leaves its locks, and nobody else is here.
        let own = PathBuf::from(self.git.run(&["rev-parse", "--absolute-git-dir"]).await.ok()?);
        let files = fs::read_dir(own).into_iter().flatten().flatten().map(|entry| entry.path());
        files
            .filter(|file| file.extension() == Some("lock".as_ref()))
            .for_each(|lock| drop(fs::remove_file(lock)));
        Some(label)
    }

    /// # Errors
    /// The label cannot be written.
    pub fn set_label(&self, label: &str) -> Result<()> {
        fs::write(self.label_file(), label).map_err(Halt::at(&self.label_file()))
    }

    /// Makes the tree hold `commit` and no changes. One that has a label keeps its ignored files, so builds stay warm.
    ///
    /// # Errors
    /// Git fails.
    pub async fn reset(&self, commit: &str) -> Result<()> {
        let is_whole = self.label().await.is_some();
        let _ = fs::remove_file(self.label_file());
        if is_whole {
            self.git.run(&["checkout", "--quiet", "--force", "--detach", commit]).await?;
            self.git.run(&["clean", "--quiet", "-ffd"]).await?;
            return self.git.fill_submodules(self.repository.dir()).await;
        }
        let (repository, path) = (self.repository.in_turn().await?, self.path().to_string_lossy());
        self.erase(&repository).await;
        repository.run(&["worktree", "add", "--quiet", "--no-checkout", "--detach", &path, commit]).await?;
        // The slow part need not hold up the others.
        drop(repository);
        self.git.run(&["reset", "--quiet", "--hard"]).await?;
        self.git.fill_submodules(self.repository.dir()).await
    }

    /// Deletes the tree, with all that is not committed.
    pub async fn remove(self) {
        let _ = fs::remove_file(self.label_file());
        if let Ok(repository) = self.repository.in_turn().await {
            self.erase(&repository).await;
        }
        let _ = fs::remove_file(self.path().with_added_extension("lock"));
    }

    /// `prune` would also forget the user's worktrees on drives that are not mounted.
    async fn erase(&self, repository: &Git) {
        let path = self.path().to_owned();
        let _ = tokio::task::spawn_blocking(move || fs::remove_dir_all(path)).await;
        let _ = repository
            .holds(&["worktree", "remove", "--force", "--force", &self.path().to_string_lossy()])
            .await;
    }

    fn label_file(&self) -> PathBuf {
        self.path().with_added_extension("label")
    }
}

fn web_address(remote: &str) -> Option<String> {
    let (scheme, (host, path)) = match remote.split_once("://") {
        Some((scheme, rest)) => (scheme, rest.split_once('/')?),
        None => ("ssh", remote.split_once(':').filter(|(host, _)| !host.contains('/'))?),
    };
    let (host, path) = (host.rsplit('@').next()?, path.trim_matches('/').trim_end_matches(".git"));
    match scheme {
        "file" => None,
        "http" | "https" => Some(format!("{scheme}://{host}/{path}")),
        _ => Some(format!("https://{}/{path}", host.split(':').next()?)),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_of_a_remote_has_one_address_and_no_password() {
        for remote in
            ["git@forge.test:a/b.git", "ssh://git@forge.test:22/a/b", "https://me:pw@forge.test/a/b.git/"]
        {
            assert_eq!(super::web_address(remote).as_deref(), Some("https://forge.test/a/b"));
        }
        assert_eq!(["../b", "/a/b:c", "file:///a/b"].map(super::web_address), [None, None, None]);
    }
}
