//! Reads a repository's root and current branch from `.git`, without starting git.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const MOST_REFLOG_BYTES: u64 = 1 << 20;
const SHORT_COMMIT: usize = 7;

/// The root of the repository or worktree that holds `dir`.
pub fn root(dir: &Path) -> Option<PathBuf> {
    dir.ancestors().find(|folder| head_file(folder).is_some()).map(Path::to_owned)
}

/// The current branch, or the short commit when `HEAD` is detached.
pub fn head(root: &Path) -> Option<String> {
    let head = fs::read_to_string(head_file(root)?).ok()?;
    match head.trim().strip_prefix("ref:").map(str::trim) {
        // A reftable repository keeps the real branch in a binary table, and this placeholder here.
        Some("refs/heads/.invalid") => None,
        Some(reference) => Some(reference.strip_prefix("refs/heads/").unwrap_or(reference).to_owned()),
        None => {
            head.get(..SHORT_COMMIT).filter(|id| id.bytes().all(|b| b.is_ascii_hexdigit())).map(Into::into)
        }
    }
}

/// As [`root`], except that a repository of dotfiles does not make the whole home folder one project.
pub fn project_root(dir: &Path) -> Option<PathBuf> {
    root(dir).filter(|root| !is_too_wide(root))
}

/// Whether `folder` is the user's home or holds it, and so is no project.
pub fn is_too_wide(folder: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    folder.parent().is_none() || home.is_some_and(|home| home.starts_with(folder))
}

/// The folder that counts as the workspace for work in `dir`.
pub fn root_of(dir: &Path) -> PathBuf {
    project_root(dir).unwrap_or_else(|| dir.to_owned())
}

/// A place in the reflog of `HEAD`, where git notes each commit, however the command was spelled.
#[derive(Debug)]
pub struct Reflog {
    dir: PathBuf,
    /// The file, if there was one, and its length.
    was: Option<(PathBuf, u64)>,
}

impl Reflog {
    /// Its present end, in the repository that holds `dir`. That may have yet to be made.
    pub fn mark(dir: &Path) -> Self {
        Self { dir: dir.into(), was: Self::find(dir) }
    }

    /// The ids of the commits that `git commit` has made since. An amendment is no new commit.
    pub fn commits(&self) -> Vec<String> {
        let Some((path, length)) = Self::find(&self.dir) else { return Vec::new() };
        let from = self.was.as_ref().filter(|(old, _)| *old == path).map_or(0, |(_, length)| *length);
        let mut added = vec![0; length.saturating_sub(from).min(MOST_REFLOG_BYTES) as usize];
        if added.is_empty()
            || fs::File::open(path).and_then(|file| file.read_exact_at(&mut added, from)).is_err()
        {
            return Vec::new();
        }
        let commit = |line: &str| {
            let (ids, action) = line.split_once('\t')?;
            let is_new = action.starts_with("commit") && !action.starts_with("commit (amend)");
            ids.split(' ').nth(1).filter(|_| is_new).map(str::to_owned)
        };
        String::from_utf8_lossy(&added).lines().filter_map(commit).collect()
    }

    fn find(dir: &Path) -> Option<(PathBuf, u64)> {
        let path = dir.ancestors().find_map(head_file)?.with_file_name("logs/HEAD");
        let length = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?.len();
        Some((path, length))
    }
}

/// In a worktree or submodule, `.git` is a file that names the real folder.
fn head_file(root: &Path) -> Option<PathBuf> {
    let mut git = root.join(".git");
    if git.is_file() {
        git = root.join(fs::read_to_string(&git).ok()?.strip_prefix("gitdir:")?.trim());
    }
    Some(git.join("HEAD")).filter(|head| head.is_file())
}
