//! Opens a git worktree for a branch, and removes it afterwards if that loses nothing.
//!
//! Everything here blocks, and runs `git` itself so that the user's hooks, filters and settings apply.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bstr::ByteSlice;

/// In the repository's git folder. Git fails when it comes upon a worktree that another git has half made.
const LOCK: &str = "drover-worktrees.lock";
/// In a worktree's own git folder, when drover made it. Each user of the worktree holds a shared lock on it.
const MARK: &str = "made-by-drover";
/// Git sets these for hooks, where they would override the folder that a command is run in.
const REDIRECTS: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];
/// In characters, of up to four bytes each. A file name holds 255 bytes.
const MAX_SLUG: usize = 48;

#[derive(Debug)]
pub struct Worktree {
    pub path: PathBuf,
    pub branch: String,
    /// Where the folder given to [`open`] lies in its own tree.
    subfolder: PathBuf,
    /// The git folder that all worktrees share.
    common: PathBuf,
    /// The commit that it had when it was opened.
    base: String,
    /// Nothing when the worktree is not ours to remove.
    mark: Option<File>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Closed {
    Removed {
        /// Made since it was opened. They stay on the branch.
        commits: usize,
    },
    Kept {
        /// Untracked files included. It is zero when the worktree was kept for another reason.
        changed_files: usize,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum WorktreeError {
    #[error("{} is not in a git repository, which a worktree needs. Run `git init` and commit, or do without one.", .0.display())]
    NoRepository(PathBuf),
    #[error("{} has no commit for a worktree to start from. Make a commit first.", .0.display())]
    NoCommit(PathBuf),
    #[error("{0:?} is not a valid branch name. Use letters, digits, `-` and `/`, as in `fix/parser`.")]
    InvalidBranch(String),
    #[error("The branch `{branch}` is checked out in the main tree, {}. Name another branch.", .path.display())]
    InMainTree { branch: String, path: PathBuf },
    #[error("`git {command}` failed: {message}")]
    Git { command: String, message: String },
    #[error("git did not start ({0}); is it on PATH?")]
    NoGit(io::Error),
    #[error("Cannot use {} for a worktree: {source}", .path.display())]
    Io { path: PathBuf, source: io::Error },
}

/// Finds or makes the worktree of `branch`, which is `<current>-wt` by default, in the repository around `dir`.
///
/// A new branch starts at `HEAD`. A new worktree is `parent/<repository>-wt-<branch>`, with a number added
/// when that is taken.
pub fn open(dir: &Path, branch: Option<&str>, parent: &Path) -> Result<Worktree, WorktreeError> {
    let dir = dir.canonicalize().map_err(at(dir))?;
    let root = crate::git::root(&dir).ok_or_else(|| WorktreeError::NoRepository(dir.clone()))?;
    let common = root.join(as_path(&git(&root, ["rev-parse", "--git-common-dir"])?));
    let head = commit(&root, "HEAD").ok_or_else(|| WorktreeError::NoCommit(root.clone()))?;
    let branch = branch.map_or_else(|| default_branch(&root, &head), str::to_owned);
    let reference = format!("refs/heads/{branch}");
    let is_special = branch.starts_with('-') || matches!(branch.as_str(), "HEAD" | "@");
    if is_special || git(&root, ["check-ref-format", &reference]).is_err() {
        return Err(WorktreeError::InvalidBranch(branch));
    }

    let _turn = take_turn(&common)?;
    let trees = list(&root)?;
    let path = match trees.iter().enumerate().find(|(_, tree)| tree.reference == reference) {
        Some((0, main)) => return Err(WorktreeError::InMainTree { branch, path: main.path.clone() }),
        Some((_, tree)) if tree.path.exists() => tree.path.canonicalize().map_err(at(&tree.path))?,
        Some((_, deleted)) => {
            // `prune` would also forget the user's worktrees on drives that are not mounted.
            remove(&root, &deleted.path)?;
            add(&root, &branch, &head, parent)?
        }
        None => add(&root, &branch, &head, parent)?,
    };
    // The tree that the caller already stands in stays, whoever made it.
    let mark = File::open(mark_path(&path)?).ok().filter(|mark| path != root && mark.lock_shared().is_ok());
    let base = commit(&path, "HEAD").ok_or_else(|| WorktreeError::NoCommit(path.clone()))?;
    let subfolder = dir.strip_prefix(&root).unwrap_or(Path::new("")).to_owned();
    Ok(Worktree { path, branch, subfolder, common, base, mark })
}

impl Worktree {
    /// The counterpart of the folder given to [`open`], or the worktree's root if it has none.
    pub fn dir(&self) -> PathBuf {
        // On this branch the folder may be a link that leads out of the worktree.
        let dir = self.path.join(&self.subfolder).canonicalize().ok();
        dir.filter(|dir| dir.is_dir() && dir.starts_with(&self.path)).unwrap_or_else(|| self.path.clone())
    }

    /// Removes the worktree if drover made it, nobody else has it open, and all but ignored files are
    /// committed. The branch always stays.
    pub fn close(self) -> Result<Closed, WorktreeError> {
        let _turn = take_turn(&self.common)?;
        let is_ours_alone = self.mark.as_ref().is_some_and(|mark| {
            let is_alone = mark.try_lock().is_ok();
            let _ = mark.unlock();
            is_alone
        });
        // The flags overrule settings that would hide changes.
        let status = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=none",
        ];
        let changed_files = git(&self.path, status)?.iter().filter(|byte| **byte == 0).count();
        let ignored = git(
            &self.path,
            ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"],
        )?;
        let is_work = |entry: &&[u8]| {
            !entry.is_empty()
                && !entry.split_str("/").any(|name| CACHES.iter().any(|cache| cache.as_bytes() == name))
        };
        let changed_files = changed_files + ignored.split_str("\0").filter(is_work).count();
        // Commits on a detached `HEAD`, as in the middle of a rebase, would go with the worktree.
        if !is_ours_alone || changed_files > 0 || current_branch(&self.path).is_none() {
            return Ok(Closed::Kept { changed_files });
        }
        let commits = git(&self.path, ["rev-list", &format!("{}..HEAD", self.base), "--"])?.lines().count();
        match remove(&self.path, &self.path) {
            Ok(()) => Ok(Closed::Removed { commits }),
            // Git declines, and touches nothing, when the worktree is locked or has submodules.
            Err(_) if crate::git::root(&self.path).as_ref() == Some(&self.path) => {
                Ok(Closed::Kept { changed_files })
            }
            Err(error) => Err(error),
        }
    }
}

/// Ignored folders that a build makes again. Anything else that git ignores may be somebody's work.
const CACHES: [&str; 8] = [
    "target",
    "node_modules",
    "__pycache__",
    ".venv",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".gradle",
];

fn default_branch(root: &Path, head: &str) -> String {
    current_branch(root).unwrap_or_else(|| head.chars().take(7).collect()) + "-wt"
}

fn current_branch(tree: &Path) -> Option<String> {
    let reference = git(tree, ["symbolic-ref", "--quiet", "HEAD"]).ok()?;
    Some(reference.strip_prefix(b"refs/heads/")?.to_str_lossy().into_owned())
}

fn commit(tree: &Path, reference: &str) -> Option<String> {
    String::from_utf8(git(tree, ["rev-parse", "--quiet", "--verify", reference]).ok()?).ok()
}

fn mark_path(tree: &Path) -> Result<PathBuf, WorktreeError> {
    Ok(as_path(&git(tree, ["rev-parse", "--absolute-git-dir"])?).join(MARK))
}

/// Waits until no other thread or process of drover is changing this repository's worktrees.
fn take_turn(common: &Path) -> Result<File, WorktreeError> {
    let path = common.join(LOCK);
    File::create(&path).and_then(|file| file.lock().map(|()| file)).map_err(at(&path))
}

struct Listed {
    path: PathBuf,
    /// Empty when no branch is checked out.
    reference: String,
}

/// The main tree comes first.
fn list(root: &Path) -> Result<Vec<Listed>, WorktreeError> {
    let mut trees = Vec::new();
    for line in git(root, ["worktree", "list", "--porcelain"])?.lines() {
        if let Some(path) = line.strip_prefix(b"worktree ") {
            trees.push(Listed { path: as_path(path).to_owned(), reference: String::new() });
        } else if let (Some(reference), Some(tree)) = (line.strip_prefix(b"branch "), trees.last_mut()) {
            tree.reference = reference.to_str_lossy().into_owned();
        }
    }
    Ok(trees)
}

fn add(root: &Path, branch: &str, head: &str, parent: &Path) -> Result<PathBuf, WorktreeError> {
    let parent = fs::create_dir_all(parent).and_then(|()| parent.canonicalize()).map_err(at(parent))?;
    let path = free_path(&list(root)?, branch, &parent);
    let exists = commit(root, &format!("refs/heads/{branch}")).is_some();
    let (flags, start) = if exists { (&[][..], branch) } else { (&["-b", branch][..], head) };
    let before = ["worktree", "add", "--quiet"].iter().chain(flags).chain(&["--"]).map(OsStr::new);
    git(root, before.chain([path.as_os_str(), start.as_ref()]))?;
    let mark = mark_path(&path)?;
    File::create(&mark).map_err(at(&mark))?;
    Ok(path)
}

fn free_path(trees: &[Listed], branch: &str, parent: &Path) -> PathBuf {
    let repository =
        trees.first().and_then(|main| main.path.file_name()).unwrap_or_default().to_string_lossy();
    let plain = |c: char| if c.is_alphanumeric() || matches!(c, '.' | '_') { c } else { '-' };
    let slug: String = branch.chars().map(plain).take(MAX_SLUG).collect();
    let name = format!("{}-wt-{slug}", repository.trim_end_matches(".git"));
    let (mut path, mut number) = (parent.join(&name), 1);
    while path.symlink_metadata().is_ok() || trees.iter().any(|tree| tree.path == path) {
        number += 1;
        path = parent.join(format!("{name}-{number}"));
    }
    path
}

/// What git ignores in the checkout at `root`. A folder stands for all that is in it.
///
/// # Errors
/// It is no repository, or git fails.
pub fn ignored(root: &Path) -> Result<Vec<PathBuf>, WorktreeError> {
    let names = git(root, ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])?;
    Ok(names.split_str("\0").filter(|name| !name.is_empty()).map(|name| root.join(as_path(name))).collect())
}

fn remove(from: &Path, tree: &Path) -> Result<(), WorktreeError> {
    git(from, ["worktree", "remove", "--"].map(OsStr::new).into_iter().chain([tree.as_os_str()])).map(drop)
}

/// Returns the output, without its last newline.
fn git(dir: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Vec<u8>, WorktreeError> {
    let mut git = Command::new("git");
    git.arg("-C").arg(dir).args(args).stdin(Stdio::null());
    for name in REDIRECTS {
        git.env_remove(name);
    }
    let mut output = git.output().map_err(WorktreeError::NoGit)?;
    if !output.status.success() {
        let words: Vec<_> = git.get_args().skip(2).map(OsStr::to_string_lossy).collect();
        let message = match output.stderr.trim_ascii() {
            [] => output.status.to_string(),
            said => said.to_str_lossy().into_owned(),
        };
        return Err(WorktreeError::Git { command: words.join(" "), message });
    }
    output.stdout.pop_if(|last| *last == b'\n');
    Ok(output.stdout)
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> WorktreeError {
    move |source| WorktreeError::Io { path: path.to_owned(), source }
}
