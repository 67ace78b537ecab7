//! Grades a write, or a piece of work, by where it lands.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use drover_protocol::Autonomy::{High, Low, Medium};

use crate::Allowance;
use crate::argument::{Arg, Shape};
use crate::grader::Grader;
use crate::rules::Subject;

/// Folders whose contents decide what git and drover run.
const GUARDED: [&str; 2] = [".git", ".drover"];
const SINKS: [&str; 5] = ["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2"];
const WILDCARDS: [char; 3] = ['*', '?', '['];
const MAX_DIRS: usize = 8;

/// Every directory that a command may be in, since a `cd` can fail. `None` when that could be anywhere.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Dirs(Option<BTreeSet<PathBuf>>);

impl Dirs {
    pub(crate) const UNKNOWN: Self = Self(None);

    pub(crate) fn at(path: &Path) -> Self {
        Self(Some(BTreeSet::from([normalize(path)])))
    }

    pub(crate) fn single(&self) -> Option<&str> {
        self.0.as_ref().filter(|dirs| dirs.len() == 1)?.first()?.to_str()
    }

    pub(crate) fn known(&self) -> Option<Vec<PathBuf>> {
        self.0.as_ref().map(|dirs| dirs.iter().cloned().collect())
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        let both = self.0.take().zip(other.0.as_ref());
        self.0 = both.map(|(ours, theirs)| &ours | theirs).filter(|dirs| dirs.len() <= MAX_DIRS);
    }

    /// Every folder from these up to `top`, which must hold them all.
    pub(crate) fn up_to(&self, top: &Path) -> Self {
        let dirs = self.0.as_ref().filter(|dirs| dirs.iter().all(|dir| dir.starts_with(top)));
        Self(dirs.map(|dirs| {
            dirs.iter()
                .flat_map(|dir| dir.ancestors())
                .filter(|dir| dir.starts_with(top))
                .map(Path::to_owned)
                .collect()
        }))
    }

    /// Every place that a path may name from here.
    pub(crate) fn resolve(&self, path: &Arg) -> Self {
        let absolute = path.text.starts_with('/');
        let readable = match path.shape {
            Shape::Exact => true,
            // The stand-in for a number must not be what spells the way back into the workspace.
            Shape::Counted => !absolute && !path.text.contains(".."),
            // A hidden name with a wildcard can match `..` and the guarded folders.
            Shape::Glob => {
                !path.text.split('/').any(|part| part.starts_with('.') && part.contains(WILDCARDS))
            }
            Shape::Unknown | Shape::Split => false,
        };
        match &self.0 {
            _ if readable && absolute => Self::at(Path::new(&path.text)),
            Some(dirs) if readable => {
                Self(Some(dirs.iter().map(|dir| normalize(&dir.join(&path.text))).collect()))
            }
            _ => Self::UNKNOWN,
        }
    }
}

pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

impl Grader<'_> {
    /// Grades a write by one of the file tools.
    pub(crate) fn write_file(&mut self, path: &Path) {
        let path = normalize(path);
        let real = self.attempt.disk.locate(&path);
        self.land("it", &self.name(&path), &path, real, false);
    }

    /// Grades a write to one place. `real` is absent in the private temp folder.
    fn land(&mut self, who: &str, shown: &str, spelled: &Path, real: Option<PathBuf>, by_command: bool) {
        let path = real.as_deref().unwrap_or(spelled);
        if path != spelled {
            self.consult(Subject::Path { path: spelled, write: true }, false);
        }
        let cover = self.consult(Subject::Path { path, write: true }, !by_command);
        let objection = real.as_deref().and_then(|path| self.objection(path));
        if real.is_some() {
            self.fence_write(who, path, by_command);
        }
        let Some(place) = objection else {
            let workspace = &self.policy.workspace;
            let offer = path.starts_with(workspace).then(|| Allowance::Edits(workspace.clone()));
            let place = if real.is_some() { "workspace" } else { "private temp folder" };
            let rule = format!("{who} writes {shown} in the {place}");
            return self.covered(cover, |grader| grader.offering(offer, |grader| grader.raise(Low, rule)));
        };
        let rule = format!("{who} writes {shown}, {place}");
        self.found.mixed = true;
        if self.guard(path).is_some() {
            // No rule speaks for a write that would change what git or drover runs.
            let outer = self.cover.take();
            self.offering(None, |grader| grader.raise(High, rule));
            (self.cover, self.guarded) = (outer, true);
        } else {
            // Inside the sandbox, what makes the place writable makes it part of the workspace too.
            let offer = Some(Allowance::Write(path.into())).filter(|_| self.fence().is_some());
            self.covered(cover, |grader| grader.offering(offer, |grader| grader.raise(High, rule)));
        }
    }

    /// Grades a write by a command. `who` is the subject of the rule.
    pub(crate) fn write(&mut self, who: &str, target: &Arg, dirs: &Dirs) {
        if !SINKS.iter().any(|sink| target.is(sink)) {
            self.change(who, target, dirs, false);
        }
    }

    /// Grades a change that reaches everything under the target, such as a removal or a move.
    pub(crate) fn write_tree(&mut self, who: &str, target: &Arg, dirs: &Dirs) {
        self.change(who, target, dirs, true);
    }

    fn change(&mut self, who: &str, target: &Arg, dirs: &Dirs, whole_tree: bool) {
        let Some(paths) = dirs.resolve(target).0 else {
            // The sandbox keeps it to the workspace, where only the loss of `.git` cannot be undone.
            let risk = if self.confined && !whole_tree { Medium } else { High };
            let rule = format!("{who} writes to a place known only at run time");
            self.found.mixed = true;
            return self.offering(None, |grader| grader.raise(risk, rule));
        };
        let shown = target.shown();
        for spelled in paths {
            let disk = self.attempt.disk;
            // To remove or move a link leaves what it leads to alone.
            let real = match (spelled.parent(), spelled.file_name()) {
                (Some(folder), Some(name)) if whole_tree && !target.text.ends_with('/') => {
                    disk.locate(&spelled).and_then(|_| Some(disk.locate(folder)?.join(name)))
                }
                _ => disk.locate(&spelled),
            };
            let path = real.clone().unwrap_or_else(|| spelled.clone());
            let reaches = |kept: &PathBuf| match target.shape {
                Shape::Glob => may_match(&path, kept),
                _ => whole_tree && kept.starts_with(&path),
            };
            self.land(who, &shown, &spelled, real.clone(), true);
            if whole_tree && path == self.policy.workspace {
                self.raise(High, format!("{who} changes the whole workspace, `.git` included"));
            } else if real.is_some() && self.policy.protected.iter().any(reaches) {
                self.raise(High, format!("{who} writes {shown}, which reaches drover's own files"));
            }
        }
    }

    /// Whether all of these places are ordinary parts of the workspace, or temporary.
    pub(crate) fn holds(&self, places: &Dirs) -> bool {
        let is_held =
            |path: &PathBuf| self.objection(path).is_none() || self.attempt.disk.locate(path).is_none();
        places.0.as_ref().is_some_and(|paths| paths.iter().all(is_held))
    }

    /// Whether it names one file that, with its links followed, is in the workspace, temporary or `/dev/null`.
    pub(crate) fn is_workspace_file(&self, file: &Arg, dirs: &Dirs) -> bool {
        let is_held = |path: &PathBuf| {
            self.attempt.disk.locate(path).is_none_or(|real| {
                self.objection(&real).is_none() && !self.fence().is_some_and(|fence| fence.hides(&real))
            })
        };
        file.is("/dev/null")
            || file.shape == Shape::Exact
                && dirs.resolve(file).0.is_some_and(|paths| paths.iter().all(is_held))
    }

    /// Says where a path lies, unless that is an ordinary part of the workspace.
    fn objection(&self, path: &Path) -> Option<String> {
        let annexes = self.policy.fence.iter().flat_map(|fence| &fence.annexes);
        let is_inside = annexes.chain([&self.policy.workspace]).any(|folder| path.starts_with(folder));
        self.guard(path).or_else(|| (!is_inside).then(|| "outside the workspace".into()))
    }

    /// Says where a path lies, if that is among the files that decide what git and drover run.
    fn guard(&self, path: &Path) -> Option<String> {
        if self.policy.protected.iter().any(|kept| path.starts_with(kept)) {
            return Some("among drover's own files".into());
        }
        let inside = path.strip_prefix(&self.policy.workspace).unwrap_or(path);
        // Case is ignored because the usual macOS file system ignores it.
        let guarded =
            GUARDED.iter().find(|name| inside.iter().any(|part| part.eq_ignore_ascii_case(name)))?;
        Some(format!("inside `{guarded}`"))
    }
}

/// Whether a glob may name `path`, something above it or something under it.
fn may_match(glob: &Path, path: &Path) -> bool {
    glob.iter().zip(path).all(|(pattern, name)| {
        let name = name.to_string_lossy();
        match pattern.to_string_lossy().split_once(WILDCARDS) {
            Some(("", _)) => !name.starts_with('.'),
            Some((start, _)) => name.starts_with(start),
            None => pattern == &*name,
        }
    })
}
