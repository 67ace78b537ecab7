//! The ignore files that apply in a folder.

use std::cell::LazyCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// A later kind wins over an earlier one. Within a kind, the deeper file wins.
pub(super) const FILES: [&str; 3] = [".gitignore", ".augmentignore", ".droverignore"];
const GIT: usize = 0;

/// The files of each kind, the weakest first.
#[derive(Clone, Default)]
pub(super) struct Ignores([Vec<Arc<Gitignore>>; FILES.len()]);

impl Ignores {
    /// Those that `folder` inherits in `repository`.
    pub(super) fn above(folder: &Path, repository: &Path) -> Self {
        let mut ignores = Self::default();
        let parents: Vec<_> =
            folder.ancestors().skip(1).take_while(|parent| parent.starts_with(repository)).collect();
        for parent in parents.into_iter().rev() {
            ignores.enter(parent, |name| parent.join(name).exists());
        }
        ignores
    }

    /// Adds those of `folder`, which `has` some names in it.
    pub(super) fn enter(&mut self, folder: &Path, has: impl Fn(&str) -> bool) {
        if has(".git") {
            // Git's rules do not reach into a submodule.
            let global = GitignoreBuilder::new(folder).build_global().0;
            self.0[GIT] = vec![Arc::new(global), read(folder, &git_folder(folder).join("info/exclude"))];
        }
        for (files, name) in self.0.iter_mut().zip(FILES).filter(|(_, name)| has(name)) {
            files.push(read(folder, &folder.join(name)));
        }
    }

    pub(super) fn hide(&self, folder: &Path, name: &str, is_folder: bool) -> bool {
        let path = LazyCell::new(|| folder.join(name));
        let files = self.0.iter().flatten().rev().filter(|file| !file.is_empty());
        let mut verdicts = files.map(|file| file.matched(&*path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// As in git, a bad line hides nothing and spoils no other.
fn read(folder: &Path, file: &Path) -> Arc<Gitignore> {
    let bytes = file.is_file().then(|| fs::read(file).ok()).flatten().unwrap_or_default();
    let mut builder = GitignoreBuilder::new(folder);
    for line in encoding_rs::UTF_8.decode(&bytes).0.split(['\r', '\n']) {
        let _ = builder.add_line(None, line);
    }
    Arc::new(builder.build().unwrap_or_else(|_| Gitignore::empty()))
}

/// A worktree's `.git` is a file that leads to the folder that all worktrees share.
fn git_folder(repository: &Path) -> PathBuf {
    let follow = |base: &Path, file: &str| {
        let target = Some(base.join(file))
            .filter(|file| file.is_file())
            .and_then(|file| fs::read_to_string(file).ok())?;
        Some(base.join(target.trim_start_matches("gitdir:").trim()))
    };
    let own = follow(repository, ".git").unwrap_or_else(|| repository.join(".git"));
    follow(&own, "commondir").unwrap_or(own)
}
