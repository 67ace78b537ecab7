//! Reads a repository's root and current branch from `.git`, without starting git.

use std::fs;
use std::path::{Path, PathBuf};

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

/// In a worktree or submodule, `.git` is a file that names the real folder.
fn head_file(root: &Path) -> Option<PathBuf> {
    let mut git = root.join(".git");
    if git.is_file() {
        git = root.join(fs::read_to_string(&git).ok()?.strip_prefix("gitdir:")?.trim());
    }
    Some(git.join("HEAD")).filter(|head| head.is_file())
}
