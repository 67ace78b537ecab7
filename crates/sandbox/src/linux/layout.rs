//! Applies `Limits` to the files that exist now, giving real paths for each kind of access.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::expand::Expander;
use crate::Limits;
use crate::pattern::{Matcher, Pattern, Route, is_within};
use crate::placeholder::Placeholder;
use crate::temp::{self, Temp};
use crate::tripwire::Tripwire;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Writable,
    ReadOnly,
    Hidden,
}

/// Each path covers its tree, and has no link in it.
#[derive(Debug, Default)]
pub(super) struct Layout {
    pub(super) roots: Vec<PathBuf>,
    frozen: Vec<PathBuf>,
    /// Those of `frozen` that do not exist, and need a placeholder.
    pub(super) reserved: Vec<PathBuf>,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) shown: Vec<PathBuf>,
    /// The links on the way to what is frozen or hidden.
    links: BTreeSet<PathBuf>,
    /// Those that would be `reserved`, if a placeholder were not in the way.
    watched: Vec<PathBuf>,
}

impl Layout {
    pub(super) fn of(limits: &Limits, temp: &Temp, expander: &mut Expander) -> io::Result<Self> {
        let mut layout = Self { roots: limits.roots(), ..Self::default() };
        let workspace = layout.roots.first().cloned();
        let workspace = workspace.as_deref();
        layout.roots.retain(|root| root.exists() || fs::create_dir_all(root).is_ok());
        for part in [&temp.own, &temp.view] {
            if Route::to(part).end != *part {
                return Err(io::Error::other(format!("{} has been replaced by a link", part.display())));
            }
            layout.roots.push(part.clone());
        }
        layout.hide(limits, workspace, expander)?;
        layout.freeze(limits, workspace, expander)?;
        Ok(layout)
    }

    fn hide(&mut self, limits: &Limits, workspace: Option<&Path>, expander: &mut Expander) -> io::Result<()> {
        let (denied, mut allowed) = (Pattern::all(&limits.deny_read), Pattern::all(&limits.allow_read));
        // A command could otherwise point an allowed name at a secret.
        allowed.retain(|pattern| !pattern.base.has_link_in(&self.roots));
        let exceptions = Matcher::new(&allowed)?;
        let matches =
            expander.matches(&denied, workspace)?.into_iter().filter(|path| !exceptions.covers(path));
        let routes: Vec<Route> = matches.map(|path| Route::to(&path)).collect();
        self.note_links(&denied, &routes);
        let all = plain(&denied).chain(routes.into_iter().map(|route| route.end));
        self.hidden = all.filter(|path| path.exists() && !exceptions.covers(path)).collect();

        let is_related = |base: &Path, hidden: &Path| base.starts_with(hidden) || hidden.starts_with(base);
        allowed.retain(|pattern| {
            self.hidden.iter().any(|path| is_related(&pattern.base.end, path) && path.is_dir())
        });
        let all = plain(&allowed).chain(expander.matches(&allowed, workspace)?);
        self.shown =
            all.filter(|path| is_within(path, &self.hidden) && path.exists() && !path.is_symlink()).collect();
        Ok(())
    }

    fn freeze(
        &mut self,
        limits: &Limits,
        workspace: Option<&Path>,
        expander: &mut Expander,
    ) -> io::Result<()> {
        let mut denied = Pattern::all(&limits.deny_write);
        let is_related =
            |base: &Path| self.roots.iter().any(|root| base.starts_with(root) || root.starts_with(base));
        denied.retain(|pattern| is_related(&pattern.base.end) || pattern.base.has_link_in(&self.roots));
        let matches = expander.matches(&denied, workspace)?;
        let routes: Vec<Route> = matches.iter().map(|path| Route::to(path)).collect();
        self.note_links(&denied, &routes);
        self.frozen = routes.into_iter().map(|route| route.end).filter(|path| path.exists()).collect();
        // In order, so that a folder comes before what it holds.
        for path in BTreeSet::from_iter(plain(&denied)) {
            let absent =
                path.ancestors().take_while(|part| !part.exists() || Placeholder::is_at(part)).last();
            match absent {
                None => self.frozen.push(path),
                Some(first)
                    if self.state(first) == State::Writable && first.parent().is_some_and(Path::is_dir) =>
                {
                    self.frozen.push(first.to_owned());
                    self.reserved.push(first.to_owned());
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn note_links(&mut self, patterns: &[Pattern], matches: &[Route]) {
        let plain = patterns.iter().filter(|pattern| pattern.rest.is_none()).map(|pattern| &pattern.base);
        self.links.extend(plain.chain(matches).flat_map(|route| route.links.clone()));
    }

    pub(super) fn state(&self, path: &Path) -> State {
        if is_within(path, &self.hidden) && !is_within(path, &self.shown) {
            State::Hidden
        } else if is_within(path, &self.roots) && !is_within(path, &self.frozen) {
            State::Writable
        } else {
            State::ReadOnly
        }
    }

    pub(super) fn open_roots(&self) -> Vec<PathBuf> {
        self.roots.iter().filter(|root| self.state(root) == State::Writable).cloned().collect()
    }

    /// The paths whose state differs from their folder's, with folders before what they hold.
    pub(super) fn changes(&self) -> Vec<(&Path, State)> {
        let all =
            BTreeSet::from_iter([&self.roots, &self.frozen, &self.hidden, &self.shown].into_iter().flatten());
        let states = all.into_iter().map(|path| (path.as_path(), self.state(path)));
        states
            .filter(|(path, state)| path.parent().is_some_and(|folder| self.state(folder) != *state))
            .collect()
    }

    /// The folders that a command could rename to take a protected path out from under its protection.
    pub(super) fn pins(&self) -> BTreeSet<&Path> {
        let protected = self.changes().into_iter().filter(|(_, state)| *state != State::Writable);
        let is_writable = |path: &Path| self.state(path) == State::Writable;
        let folders = protected.flat_map(|(path, _)| path.ancestors().skip(1));
        folders.filter(|folder| is_writable(folder) && folder.parent().is_some_and(is_writable)).collect()
    }

    /// `git clone` and most project generators refuse a folder that is not empty, so in an empty workspace a
    /// missing path is only watched, unless the command names it.
    pub(super) fn keep_empty(&mut self, workspace: &Path, command: &str) {
        let is_empty = |mut entries: fs::ReadDir| {
            entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == ".git"))
        };
        if fs::read_dir(workspace).is_ok_and(is_empty) {
            let is_spared = |path: &mut PathBuf| {
                path.parent() == Some(workspace)
                    && path.file_name().is_some_and(|name| !command.contains(&*name.to_string_lossy()))
            };
            self.watched = self.reserved.extract_if(.., is_spared).collect();
            self.frozen.retain(|path| !self.watched.contains(path));
        }
    }

    /// For the protected paths that no mount covers.
    pub(super) fn tripwires(&self) -> Vec<Tripwire> {
        // git takes hooks and config from wherever `commondir` says, and stops if a folder has that name.
        let is_gits = |path: &&PathBuf| path.ends_with("config") && path.with_file_name("HEAD").exists();
        let pointers = self.frozen.iter().filter(is_gits).map(|config| config.with_file_name("commondir"));
        let absent = pointers.filter(|path| !path.exists()).chain(self.watched.iter().cloned());
        let paths =
            absent.chain(self.links.iter().cloned()).filter(|path| self.state(path) == State::Writable);
        paths.map(|path| Tripwire { link: fs::read_link(&path).ok(), path }).collect()
    }

    pub(super) fn has_private_tmp(&self) -> bool {
        self.state(Path::new(temp::SYSTEM)) == State::ReadOnly
    }
}

fn plain(patterns: &[Pattern]) -> impl Iterator<Item = PathBuf> {
    patterns.iter().filter(|pattern| pattern.rest.is_none()).map(|pattern| pattern.base.end.clone())
}

/// Whether a folder belongs to another user and is closed to this one, who so cannot open it with `chmod`.
pub(super) fn is_foreign(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|found| found.uid() != rustix::process::geteuid().as_raw())
        && rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_err()
}
