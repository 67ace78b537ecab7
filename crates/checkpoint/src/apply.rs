//! Carries out a plan, and saves whatever it overwrites.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use drover_protocol::{FileChange, Version};

use crate::checkpoints::Checkpoints;
use crate::error::Error;
use crate::observe::{self, Seen, digest_of};
use crate::plan::{PRUNED, Plan, PlannedStep, Status, irreplaceable};
use crate::store::Batch;
use crate::write;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Applied {
    /// What was done. A plan from these undoes the undo.
    pub changes: Vec<FileChange>,
    /// Steps that were tried and not done, and why. Those that the plan already ruled out are not among them.
    pub failed: Vec<(PathBuf, String)>,
}

const CHANGED: &str = "it changed after the preview, so it was left alone";

/// A step that is under way.
struct Job<'a> {
    step: &'a PlannedStep,
    /// What was there at the start, all of it saved.
    before: Seen,
    /// What should be there now.
    expected: Seen,
    written: bool,
    failure: Option<String>,
}

fn folder_mode(version: &Version) -> Option<u32> {
    match version {
        Version::Folder { mode } => Some(*mode),
        _ => None,
    }
}

impl Checkpoints {
    /// Takes the clean steps, and with `force` those in conflict too. If it is cut short, planning the same
    /// changes again gives the steps that remain.
    pub fn apply(&self, plan: &Plan, force: bool) -> Applied {
        let is_chosen = |step: &&PlannedStep| match step.status {
            Status::Clean => true,
            Status::Conflict(_) => force,
            Status::Impossible(_) => false,
        };
        let mut steps: Vec<_> = plan.steps.iter().filter(is_chosen).collect();
        steps.sort_by_key(|step| &step.path);
        let mut ledger = self.ledger();
        let mut jobs = match self.prepare(&steps, force) {
            Ok(jobs) => jobs,
            Err(error) => {
                let failed = steps.iter().map(|step| (step.path.clone(), error.to_string())).collect();
                return Applied { changes: Vec::new(), failed };
            }
        };
        for job in &jobs {
            ledger.saw_path(&job.step.path, job.before.clone());
        }

        let mut made = Vec::new();
        run(jobs.iter_mut(), |job| self.unlock(job));
        run(jobs.iter_mut().rev(), |job| self.clear(job));
        run(jobs.iter_mut(), |job| self.put_back(job, &mut made));
        jobs.iter_mut().rev().for_each(|job| self.set_folder_mode(job));

        let mut failed = Vec::new();
        let mut written: BTreeMap<_, _> = made.into_iter().map(|path| (path, Seen::ABSENT)).collect();
        for job in jobs {
            failed.extend(job.failure.map(|reason| (job.step.path.clone(), reason)));
            if job.written {
                written.insert(job.step.path.clone(), job.before);
            }
        }
        let mut changes = Vec::new();
        for (path, before) in written {
            let after = observe::look(self.places(), &path);
            ledger.overrule(&path, after.clone());
            if !before.same(&after) {
                changes.push(FileChange {
                    path,
                    before: before.version,
                    after: after.version,
                    shared: false,
                });
            }
        }
        Applied { changes, failed }
    }

    /// Saves what is there, durably, before anything is written.
    fn prepare<'a>(&self, steps: &[&'a PlannedStep], force: bool) -> Result<Vec<Job<'a>>, Error> {
        let mut batch = Batch::new(&self.store);
        let mut jobs = Vec::new();
        for step in steps {
            let before = observe::keep(self.places(), &step.path, &mut batch)?;
            if !before.is(&step.target) {
                let changed = (!force && !before.same(&step.current)).then(|| CHANGED.to_owned());
                let failure = changed.or_else(|| irreplaceable(&before.version));
                jobs.push(Job { step, expected: before.clone(), before, written: false, failure });
            }
        }
        batch.flush()?;
        if !jobs.is_empty() {
            self.store.sync()?;
        }
        Ok(jobs)
    }

    /// Lets the steps inside a read-only folder through.
    fn unlock(&self, job: &mut Job) -> Result<(), String> {
        if let Some(mode) = folder_mode(&job.before.version).filter(|mode| mode & 0o700 != 0o700) {
            self.recheck(job)?;
            job.written = true;
            write::set_folder_mode(&job.step.path, mode | 0o700).map_err(describe)?;
            job.expected = observe::look(self.places(), &job.step.path);
        }
        Ok(())
    }

    /// Removes what cannot be replaced in one move.
    fn clear(&self, job: &mut Job) -> Result<(), String> {
        let PlannedStep { path, target, .. } = job.step;
        let is_folder = folder_mode(&job.before.version).is_some();
        let in_the_way = *target == Version::Absent || is_folder != folder_mode(target).is_some();
        if in_the_way && job.before.version != Version::Absent {
            self.recheck(job)?;
            write::remove(path, is_folder).map_err(describe)?;
            (job.expected, job.written) = (Seen::ABSENT, true);
        }
        Ok(())
    }

    fn put_back(&self, job: &mut Job, made: &mut Vec<PathBuf>) -> Result<(), String> {
        let PlannedStep { path, target, .. } = job.step;
        if *target == Version::Absent {
            return Ok(());
        }
        let content = match digest_of(target) {
            Some(digest) => self.store.get(digest).map_err(|error| error.to_string())?.ok_or(PRUNED)?,
            None => Vec::new(),
        };
        let now = observe::look(self.places(), path);
        if now.is(target) {
            // Restoring one hard link restores the others.
            job.written = true;
            return Ok(());
        }
        if !now.same(&job.expected) {
            return Err(CHANGED.to_owned());
        }
        if now.version == Version::Absent {
            self.make_parents(path, made)?;
        }
        job.written = true;
        match (target, &now.version) {
            // Only into the very inode that held this content. Any other is shared with somebody else's file.
            (Version::File { mode, inode: Some(was), .. }, Version::File { inode: Some(is), .. })
                if was == is =>
            {
                write::overwrite(path, &content, *mode)
            }
            (Version::File { mode, .. }, _) => write::file(path, &content, *mode),
            (Version::Symlink { target }, _) => write::symlink(path, target),
            (Version::Folder { .. }, Version::Absent) => write::folder(path, 0o700),
            _ => Ok(()),
        }
        .map_err(describe)
    }

    fn make_parents(&self, path: &Path, made: &mut Vec<PathBuf>) -> Result<(), String> {
        let is_absent = |parent: &&Path| observe::look(self.places(), parent).version == Version::Absent;
        let missing: Vec<_> = path.ancestors().skip(1).take_while(is_absent).collect();
        for parent in missing.into_iter().rev() {
            write::folder(parent, 0o777).map_err(describe)?;
            made.push(parent.to_owned());
        }
        Ok(())
    }

    /// Comes last, since the mode may forbid writing inside. A folder whose step failed gets its own mode back.
    fn set_folder_mode(&self, job: &mut Job) {
        let wanted = if job.failure.is_none() { &job.step.target } else { &job.before.version };
        if let Some(mode) = folder_mode(wanted).filter(|_| job.written)
            && let Err(error) = write::set_folder_mode(&job.step.path, mode)
        {
            job.failure.get_or_insert(describe(error));
        }
    }

    fn recheck(&self, job: &Job) -> Result<(), String> {
        if observe::look(self.places(), &job.step.path).same(&job.expected) {
            Ok(())
        } else {
            Err(CHANGED.into())
        }
    }
}

fn run<'a, 'b: 'a>(
    jobs: impl Iterator<Item = &'a mut Job<'b>>,
    mut stage: impl FnMut(&mut Job) -> Result<(), String>,
) {
    for job in jobs.filter(|job| job.failure.is_none()) {
        job.failure = stage(job).err();
    }
}

fn describe(error: std::io::Error) -> String {
    format!("it could not be put back: {error}")
}
