//! Grades a write, or a piece of work, by where it lands.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use drover_protocol::Autonomy::{High, Low};

use crate::argument::{Arg, Shape};
use crate::grader::{Grader, quote};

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

fn normalize(path: &Path) -> PathBuf {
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
        let shown = quote(&path.strip_prefix(&self.policy.workspace).unwrap_or(&path).to_string_lossy());
        match self.objection(&path) {
            Some(place) => self.raise(High, format!("it writes {shown}, {place}")),
            None => self.raise(Low, format!("it writes {shown} in the workspace")),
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
            return self.raise(High, format!("{who} writes to a place known only at run time"));
        };
        let shown = target.shown();
        for path in paths {
            let reaches = |kept: &PathBuf| match target.shape {
                Shape::Glob => may_match(&path, kept),
                _ => whole_tree && kept.starts_with(&path),
            };
            if let Some(place) = self.objection(&path) {
                self.raise(High, format!("{who} writes {shown}, {place}"));
            } else if whole_tree && path == self.policy.workspace {
                self.raise(High, format!("{who} changes the whole workspace, `.git` included"));
            } else if self.policy.protected.iter().any(reaches) {
                self.raise(High, format!("{who} writes {shown}, which reaches drover's own files"));
            }
        }
        self.raise(Low, format!("{who} writes {shown} in the workspace"));
    }

    /// Whether all of these places are ordinary parts of the workspace.
    pub(crate) fn holds(&self, places: &Dirs) -> bool {
        places.0.as_ref().is_some_and(|paths| paths.iter().all(|path| self.objection(path).is_none()))
    }

    /// Says where a path lies, unless that is an ordinary part of the workspace.
    fn objection(&self, path: &Path) -> Option<String> {
        if self.policy.protected.iter().any(|kept| path.starts_with(kept)) {
            return Some("among drover's own files".into());
        }
        let Ok(inside) = path.strip_prefix(&self.policy.workspace) else {
            return Some("outside the workspace".into());
        };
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
