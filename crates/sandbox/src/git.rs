//! Finds the parts of a repository that git would later run outside the sandbox: its hooks and config.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Limits;
use crate::pattern::{Route, literal};

/// Bounds the search for submodules, whose folders a command can add to.
const MAX_DEPTH: usize = 8;

pub(crate) fn protect(root: &Path, limits: &mut Limits) {
    let dot_git = root.join(".git");
    if dot_git.is_dir() {
        protect_store(&dot_git, root, limits, 0);
    } else if let Some(own) = pointer(&dot_git, "gitdir:") {
        limits.deny_write.push(literal(&dot_git));
        let common = pointer(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
        // The pointer came with the workspace, so it opens only a repository that points back.
        let is_worktree = own.parent() == Some(&common.join("worktrees"))
            && pointer(&own.join("gitdir"), "").is_some_and(|back| back == dot_git);
        if is_worktree {
            // Refs are locked and packed at the top of the folder, so opening only `refs` is not enough.
            limits.writable.push(common.clone());
            limits.deny_write.push(format!("{}/{{HEAD,index}}", literal(&common)));
        } else if work_tree(&own).is_some_and(|back| back == root) {
            limits.writable.push(own);
        }
        protect_store(&common, root, limits, 0);
    } else {
        // As a glob, this lets `git init` through and covers what it made.
        limits.deny_write.push(format!("{}/{{hooks,config}}", literal(&dot_git)));
        for project in subfolders(root).into_iter().filter(|folder| folder.join(".git").is_dir()) {
            protect_store(&project.join(".git"), &project, limits, 0);
        }
    }
}

/// `store` holds the objects and config of the files in `tree`.
fn protect_store(store: &Path, tree: &Path, limits: &mut Limits, depth: usize) {
    let at = literal(store);
    limits.deny_write.extend([
        format!("{at}/hooks"),
        format!("{at}/{{config,config.worktree,commondir}}"),
        format!("{at}/worktrees/*/{{config.worktree,commondir}}"),
    ]);
    if let Some(hooks) = setting(store, "hookspath").map(|hooks| Route::to(&tree.join(hooks)).end)
        && hooks.is_dir()
        && !tree.starts_with(&hooks)
    {
        limits.deny_write.push(literal(&hooks));
    }
    for holder in subfolders(&store.join("worktrees")).into_iter().chain([store.to_owned()]) {
        protect_submodules(&holder.join("modules"), limits, depth);
    }
}

/// A submodule's name may hold slashes, so its store is at any depth.
fn protect_submodules(folder: &Path, limits: &mut Limits, depth: usize) {
    for store in subfolders(folder).into_iter().filter(|_| depth < MAX_DEPTH) {
        if !store.join("config").is_file() {
            protect_submodules(&store, limits, depth + 1);
            continue;
        }
        let tree = work_tree(&store).unwrap_or_else(|| store.clone());
        if tree.join(".git").is_file() {
            limits.deny_write.push(literal(&tree.join(".git")));
        }
        protect_store(&store, &tree, limits, depth + 1);
    }
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut paths: Vec<_> = folders.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// A command could leave a pipe under any of these names, and reading that would never end.
fn read(file: &Path) -> Option<String> {
    file.is_file().then(|| fs::read_to_string(file).ok())?
}

/// The path that one of git's one-line files names.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    Some(Route::to(&file.parent()?.join(read(file)?.strip_prefix(prefix)?.trim())).end)
}

fn work_tree(store: &Path) -> Option<PathBuf> {
    Some(Route::to(&store.join(setting(store, "worktree")?)).end)
}

/// The keys that are looked up occur in one section only, so sections are not read.
fn setting(store: &Path, key: &str) -> Option<String> {
    read(&store.join("config"))?.lines().rev().find_map(|line| {
        let (name, value) = line.split_once('=')?;
        name.trim().eq_ignore_ascii_case(key).then(|| value.trim().trim_matches('"').to_owned())
    })
}
