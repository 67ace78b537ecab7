//! How a wiki stands against the code: which pages are stale and why, and which of their words are people's.

use std::ops::Range;
use std::path::Path;

use drover_flow::{Git, Halt, Result};
use drover_shield::Mask;
use serde::Serialize;

use crate::audit::{Anchors, Auditor};
use crate::code::Code;
use crate::meta::{self, Meta, Written};
use crate::plan::Entry;
use crate::secrets::Sentry;
use crate::{FOLDER, NUMBERS, Shelf, markdown, some_of};

/// A wiki and its repository, as they were when it was opened.
pub struct Writing {
    pub(crate) git: Git,
    pub(crate) code: Code,
    pub(crate) meta: Meta,
    pub(crate) shelf: Shelf,
    pub(crate) sentry: Sentry,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub page: String,
    pub reason: String,
    /// Otherwise it is a fault in a person's words, which only a person mends.
    #[serde(rename = "stale")]
    pub is_stale: bool,
}

impl Writing {
    /// No page may hold one of the `keys`.
    ///
    /// # Errors
    /// `root` is no git repository, or the wiki's record cannot be used.
    pub async fn open(root: &Path, keys: Mask) -> Result<Self> {
        if !root.join(".git").exists() {
            return Err(Halt::Broken(format!("{} is not a git repository. Run `git init`", root.display())));
        }
        let (git, meta, shelf) = (Git::new(root), Meta::load(root)?, Shelf::read(root, &|_| true));
        let code = Code::read(&git).await?;
        if code.files.is_empty() {
            return Err(Halt::broken("the repository has no files to write about"));
        }
        Ok(Self { git, code, meta, shelf, sentry: Sentry::new(root, keys)? })
    }

    pub fn findings(&self) -> Vec<Finding> {
        let finding = |page: &str, is_stale, reason| Finding { page: page.into(), reason, is_stale };
        if self.meta.plan.pages.is_empty() {
            return vec![finding(meta::FILE, true, "there is no wiki yet".into())];
        }
        let (mut all, anchors) = (Vec::new(), self.anchors());
        all.extend(
            self.meta.plan.faults(&self.code).into_iter().map(|fault| finding(meta::FILE, true, fault)),
        );
        for entry in &self.meta.plan.pages {
            all.extend(
                self.reasons(entry, &anchors).into_iter().map(|reason| finding(&entry.path, true, reason)),
            );
        }
        for page in &self.shelf.pages {
            let theirs = self.peoples(&page.path, &page.text);
            let faults = self
                .faults(&page.path, &page.text, &anchors, |at| theirs.iter().any(|it| it.0.contains(&at)));
            all.extend(faults.into_iter().map(|fault| finding(&page.path, false, fault)));
        }
        all
    }

    /// Why a page must be written. Empty if it need not be.
    pub(crate) fn reasons(&self, entry: &Entry, anchors: &Anchors) -> Vec<String> {
        let Some((text, was)) = self.text(&entry.path).zip(self.meta.written.get(&entry.path)) else {
            return vec!["it is not written".into()];
        };
        let (now, theirs) = (self.basis(entry), self.peoples(&entry.path, text));
        let mut reasons =
            self.faults(&entry.path, text, anchors, |at| !theirs.iter().any(|it| it.0.contains(&at)));
        let changed: Vec<_> =
            entry.sources.iter().filter(|it| was.sources.get(*it) != now.sources.get(*it)).collect();
        if !changed.is_empty() {
            reasons.insert(0, format!("{} changed", some_of(&changed, 5)));
        } else if was.outline != now.outline || was.sources != now.sources {
            reasons.insert(0, "its place in the plan changed".into());
        }
        reasons
    }

    /// What the page would be written from now.
    pub(crate) fn basis(&self, entry: &Entry) -> Written {
        let sources = entry.sources.iter().map(|source| (source.clone(), self.code.digest(source))).collect();
        Written { outline: self.meta.plan.outline(entry), sources, blocks: String::new() }
    }

    pub(crate) fn text(&self, path: &str) -> Option<&str> {
        self.shelf.pages.iter().find(|page| page.path == path).map(|page| page.text.as_str())
    }

    /// The blocks of a page that a person wrote or changed.
    pub(crate) fn peoples(&self, path: &str, text: &str) -> Vec<(Range<usize>, String)> {
        let own = self.meta.written.get(path).map(Written::own_blocks).unwrap_or_default();
        markdown::blocks(text).into_iter().filter(|(_, digest)| !own.contains(digest.as_str())).collect()
    }

    /// Each fault once, of those at the places that count.
    pub(crate) fn faults(
        &self,
        path: &str,
        text: &str,
        pages: &Anchors,
        counts: impl Fn(usize) -> bool,
    ) -> Vec<String> {
        let mut faults = Vec::new();
        let found = Auditor { code: &self.code, pages }.faults(path, text);
        for (at, fault) in self.sentry.faults(path, text).into_iter().chain(found) {
            if counts(at) && !faults.contains(&fault) {
                faults.push(fault);
            }
        }
        faults
    }

    /// Of the pages that are planned or there, and of the other files in the folder, such as pictures.
    pub(crate) fn anchors(&self) -> Anchors {
        let folder = self.git.dir().join(FOLDER);
        let files = walkdir::WalkDir::new(&folder).follow_root_links(false).into_iter().flatten();
        let files = files.filter_map(|it| Some(it.path().strip_prefix(&folder).ok()?.to_str()?.to_owned()));
        let planned = self.meta.plan.pages.iter().map(|page| page.path.clone()).chain([NUMBERS.into()]);
        let there = self.shelf.pages.iter().map(|page| (page.path.clone(), markdown::anchors(&page.text)));
        files.chain(planned).map(|path| (path, Vec::new())).chain(there).collect()
    }
}
