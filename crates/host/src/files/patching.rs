//! Applies a patch to a workspace: all of it, or none.
//!
//! The whole patch is first played on copies in memory, so that the disk is touched only once every hunk fits.

use std::fs::{self, Permissions};
use std::path::{Path, PathBuf};

use drover_protocol::Fact;

use super::change::{LOOSE_NOTE, WRITING};
use super::read::is_text;
use super::transaction::Transaction;
use super::{Change, FileError, Problem, disk};
use crate::Workspace;
use crate::ledger::Knowledge;
use crate::patch::{self, Hunk, Operation};
use crate::workspace::lock;

/// A file that the patch touches.
struct Planned {
    path: PathBuf,
    before: Before,
    /// Nothing when the file ends up absent.
    after: Option<Vec<u8>>,
    knowledge: Knowledge,
    /// Those of the file that it was moved from.
    permissions: Option<Permissions>,
    origin: Option<PathBuf>,
    loose: bool,
}

enum Before {
    Absent,
    Content(Vec<u8>),
    /// A symlink or a huge file, which can be deleted but not changed.
    Opaque,
}

struct Plan<'a> {
    workspace: &'a Workspace,
    files: Vec<Planned>,
}

impl Workspace {
    /// Resolves an operation's paths to the files that it would change. Deleting or moving a symlink acts on
    /// the link, so there the last component is left as it is.
    pub fn resolve_operation(&self, operation: Operation<String>) -> Operation<PathBuf> {
        let entry = |path: &str| match (Path::new(path).parent(), Path::new(path).file_name()) {
            (Some(folder), Some(name)) => self.resolve(folder).join(name),
            _ => self.resolve(path),
        };
        match operation {
            Operation::Add { path, content } => Operation::Add { path: self.resolve(path), content },
            Operation::Delete { path } => Operation::Delete { path: entry(&path) },
            Operation::Update { path, move_to, hunks } => {
                let move_to = move_to.map(|to| self.resolve(to)).filter(|to| *to != self.resolve(&path));
                let path = if move_to.is_some() { entry(&path) } else { self.resolve(path) };
                Operation::Update { path, move_to, hunks }
            }
        }
    }

    pub fn apply_patch(&self, operations: &[Operation<PathBuf>]) -> Result<Change, FileError> {
        let _writing = lock(&WRITING);
        let plan = self.plan(operations)?;
        plan.commit()?;
        Ok(plan.report())
    }

    /// Nothing when the patch would fail.
    pub fn preview_patch(&self, operations: &[Operation<PathBuf>]) -> Option<String> {
        let diff = |file: &Planned| match &file.before {
            Before::Absent => self.diff(&file.path, None, file.after.as_deref()),
            Before::Content(content) => self.diff(&file.path, Some(content), file.after.as_deref()),
            Before::Opaque => {
                self.diff(&file.path, Some(b"(a link, or a very large file)\n"), file.after.as_deref())
            }
        };
        Some(self.plan(operations).ok()?.files.iter().map(diff).collect())
    }

    fn plan(&self, operations: &[Operation<PathBuf>]) -> Result<Plan<'_>, FileError> {
        let mut plan = Plan { workspace: self, files: Vec::new() };
        for operation in operations {
            match operation {
                Operation::Add { path, content } => {
                    self.require_lossless(path, b"", content.as_bytes())?;
                    let file = plan.vacant(path)?;
                    // What replaces a file may be made from it, changes that the model has not seen included.
                    let unshown = file.knowledge == Knowledge::ScriptOnly;
                    file.fill(
                        content.clone().into_bytes(),
                        if unshown { Knowledge::ScriptOnly } else { Knowledge::Current },
                    );
                }
                Operation::Delete { path } => plan.delete(path)?,
                Operation::Update { path, move_to, hunks } => plan.update(path, move_to.as_deref(), hunks)?,
            }
        }
        Ok(plan)
    }
}

impl Planned {
    fn exists(&self) -> bool {
        self.after.is_some()
    }

    fn fill(&mut self, content: Vec<u8>, knowledge: Knowledge) {
        (self.after, self.knowledge) = (Some(content), knowledge);
    }
}

impl Plan<'_> {
    fn file(&mut self, path: &Path) -> Result<&mut Planned, FileError> {
        let index = self.files.iter().position(|file| file.path == path).unwrap_or(self.files.len());
        if index == self.files.len() {
            let loaded = if path.is_symlink() { Err(Problem::Link) } else { disk::load(path) };
            let (before, after, knowledge) = match loaded {
                Ok(content) => {
                    let knowledge =
                        self.workspace.ledger().knowledge(self.workspace.script(), path, &content);
                    (Before::Content(content.clone()), Some(content), knowledge)
                }
                Err(Problem::Missing) => (Before::Absent, None, Knowledge::Unseen),
                Err(Problem::Link | Problem::TooLarge) => {
                    (Before::Opaque, Some(Vec::new()), Knowledge::Unseen)
                }
                Err(other) => return Err(self.workspace.blame(path, other)),
            };
            let path = path.to_owned();
            self.files.push(Planned {
                path,
                before,
                after,
                knowledge,
                permissions: None,
                origin: None,
                loose: false,
            });
        }
        Ok(&mut self.files[index])
    }

    fn vacant(&mut self, path: &Path) -> Result<&mut Planned, FileError> {
        let workspace = self.workspace;
        let file = self.file(path)?;
        if file.exists() { Err(workspace.blame(path, Problem::Exists)) } else { Ok(file) }
    }

    fn delete(&mut self, path: &Path) -> Result<(), FileError> {
        let workspace = self.workspace;
        let file = self.file(path)?;
        if matches!(file.before, Before::Opaque) && !path.is_symlink() && workspace.ledger().has_seen(path) {
            return Err(workspace.blame(path, Problem::Stale(String::new())));
        }
        if let Before::Content(content) = &file.before {
            workspace.require_fresh(path, content).map_err(|problem| workspace.blame(path, problem))?;
        }
        file.after.take().map(drop).ok_or_else(|| workspace.blame(path, Problem::Missing))
    }

    fn update(&mut self, path: &Path, move_to: Option<&Path>, hunks: &[Hunk]) -> Result<(), FileError> {
        let workspace = self.workspace;
        let file = self.file(path)?;
        let former = match (&file.before, file.after.take()) {
            (_, None) => Err(Problem::Missing),
            (Before::Opaque, _) if path.is_symlink() => Err(Problem::Link),
            (Before::Opaque, _) => Err(Problem::TooLarge),
            (_, Some(content)) if !hunks.is_empty() && !is_text(&content) => Err(Problem::Binary),
            (_, Some(content)) => Ok(content),
        };
        let former = former.map_err(|problem| workspace.blame(path, problem))?;
        let (content, loose) = patch::apply(&former, hunks).map_err(|error| workspace.blame(path, error))?;
        workspace.require_lossless(path, &former, &content)?;
        let knowledge = file.knowledge;
        let file = match move_to {
            None => file,
            Some(destination) => {
                let permissions =
                    file.permissions.take().or_else(|| Some(fs::metadata(path).ok()?.permissions()));
                let moved = self.vacant(destination)?;
                (moved.permissions, moved.origin) = (permissions, Some(path.to_owned()));
                moved
            }
        };
        file.loose |= loose;
        file.fill(content, knowledge);
        Ok(())
    }

    /// Deletes last, so that being killed halfway through a move leaves two copies rather than none.
    fn commit(&self) -> Result<(), FileError> {
        let mut transaction = Transaction::default();
        let (kept, gone): (Vec<_>, Vec<_>) = self.files.iter().partition(|file| file.exists());
        for file in kept.into_iter().chain(gone) {
            let path = file.path.as_path();
            let done = match (&file.before, &file.after) {
                (Before::Absent, None) => Ok(()),
                (Before::Absent, Some(content)) => {
                    transaction.create(path, content, file.permissions.clone())
                }
                (Before::Content(former), Some(content)) if former == content => Ok(()),
                (Before::Content(former), Some(content)) => transaction.overwrite(path, former, content),
                (Before::Opaque, Some(content)) => {
                    transaction.delete(path).and_then(|()| transaction.create(path, content, None))
                }
                (_, None) => transaction.delete(path),
            };
            if let Err(cause) = done {
                return Err(self.workspace.blame(path, transaction.abort(cause)));
            }
        }
        transaction.commit();
        Ok(())
    }

    fn report(&self) -> Change {
        let show = |path| self.workspace.show(path);
        let mut change = Change { summary: String::new(), facts: Vec::new() };
        for file in self.files.iter().filter(|file| file.exists() || !matches!(file.before, Before::Absent)) {
            change.facts.push(Fact::Wrote { path: file.path.clone() });
            let name = show(&file.path);
            let what = match (&file.before, &file.after, &file.origin) {
                (_, None, _) if self.files.iter().any(|other| other.origin.as_ref() == Some(&file.path)) => {
                    continue;
                }
                (_, None, _) => format!("Deleted {name}"),
                (_, _, Some(origin)) => format!("Moved {} to {name}", show(origin)),
                (Before::Absent, ..) => format!("Added {name}"),
                (Before::Content(former), Some(content), _) if former == content => {
                    format!("No change to {name}")
                }
                _ => format!("Updated {name}"),
            };
            let separator = if change.summary.is_empty() { "" } else { "\n" };
            let loosely = if file.loose { format!(" ({LOOSE_NOTE})") } else { String::new() };
            change.summary += &format!("{separator}{what}{loosely}.");
            if let Some(content) = &file.after {
                self.workspace.follow_edit(&file.path, file.knowledge, content, &mut change);
            }
        }
        change
    }
}
