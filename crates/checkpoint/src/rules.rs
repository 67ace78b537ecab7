//! Decides from `.gitignore` files which folders a snapshot leaves out.

use std::path::Path;
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::observe;

pub(crate) const FILE: &str = ".gitignore";

/// The files that apply in a folder, outermost first.
#[derive(Clone, Default)]
pub(crate) struct Rules(Vec<Arc<Gitignore>>);

impl Rules {
    /// What a workspace inherits when it is a subfolder of a repository.
    pub(crate) fn above(root: &Path) -> Self {
        let top = root.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let mut files: Vec<_> = root.ancestors().skip(1).take(top).filter_map(compile).collect();
        files.reverse();
        Self(files)
    }

    pub(crate) fn and(&self, own: Option<&Arc<Gitignore>>) -> Self {
        Self(self.0.iter().chain(own).cloned().collect())
    }

    pub(crate) fn ignore(&self, folder: &Path) -> bool {
        let mut verdicts = self.0.iter().rev().map(|file| file.matched(folder, true));
        folder.ends_with(".git") || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|v| v.is_ignore())
    }
}

pub(crate) fn compile(folder: &Path) -> Option<Arc<Gitignore>> {
    let text = observe::read(&folder.join(FILE)).ok()?;
    let mut builder = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines() {
        // Git also skips a pattern that it cannot read.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().map(Arc::new)
}
