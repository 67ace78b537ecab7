//! Works out how to put changed paths back, and which of them cannot or should not be.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use drover_protocol::{FileChange, UnsavedReason, Version};

use crate::checkpoints::Checkpoints;
use crate::observe::{self, MAX_FILE_BYTES, Seen, alike, digest_of};
use crate::place::Places;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// By path, so a folder comes before what it holds.
    pub steps: Vec<PlannedStep>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PlannedStep {
    pub path: PathBuf,
    pub action: Action,
    pub status: Status,
    pub(crate) current: Seen,
    pub(crate) target: Version,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Replaces what is there with what was.
    Restore,
    /// Brings back what was deleted.
    Recreate,
    /// Removes what was not there before.
    Delete,
}

/// A reason is a clause about the path, such as "it has changed since the agent left it".
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Status {
    Clean,
    /// Done only by force.
    Conflict(String),
    /// Never done.
    Impossible(String),
}

impl Status {
    fn worsen(&mut self, other: Self) {
        if matches!((&*self, &other), (Self::Clean, _) | (Self::Conflict(_), Self::Impossible(_))) {
            *self = other;
        }
    }
}

/// All of one path's changes in one.
struct Chain<'a> {
    original: &'a Version,
    last: &'a Version,
    broken: bool,
    shared: bool,
}

impl Checkpoints {
    /// How to put each path back as it was before the first of its `changes`, which are in the log's order.
    pub fn plan(&self, changes: &[FileChange]) -> Plan {
        let mut chains = BTreeMap::new();
        for FileChange { path, before, after, shared } in changes {
            let chain = chains.entry(path).or_insert(Chain {
                original: before,
                last: before,
                broken: false,
                shared: false,
            });
            chain.broken |= !alike(chain.last, before);
            chain.shared |= shared;
            chain.last = after;
        }
        chains.retain(|_, chain| chain.broken || !alike(chain.original, chain.last));

        let pruned = self.store.missing(chains.values().filter_map(|chain| digest_of(chain.original)));
        let (mut steps, mut reappeared) = (Vec::new(), HashSet::new());
        for (path, chain) in chains {
            let current = observe::look(self.places(), path);
            if current.is(chain.original) {
                reappeared.extend((*chain.last == Version::Absent).then_some(current.stamp));
                continue;
            }
            let obstacle = match (chain.original, &pruned) {
                (Version::Unsaved { reason, .. }, _) => {
                    Some(format!("it was not saved, because {}", why(*reason)))
                }
                (Version::File { .. }, Err(error)) => Some(error.to_string()),
                (Version::File { .. }, Ok(pruned))
                    if digest_of(chain.original).is_none_or(|d| pruned.contains(&d)) =>
                {
                    Some(PRUNED.to_owned())
                }
                _ if current.is(chain.last) => irreplaceable(chain.last),
                _ => irreplaceable(&current.version),
            };
            let status = match obstacle {
                Some(reason) => Status::Impossible(reason),
                None if !current.is(chain.last) => {
                    Status::Conflict("it has changed since the agent left it".into())
                }
                None if chain.broken => {
                    Status::Conflict("something else changed it between the agent's changes".into())
                }
                None if chain.shared => Status::Conflict("the change may not have been the agent's".into()),
                None => Status::Clean,
            };
            let action = match (&current.version, chain.original) {
                (_, Version::Absent) => Action::Delete,
                (Version::Absent, _) => Action::Recreate,
                _ => Action::Restore,
            };
            steps.push(PlannedStep {
                path: path.clone(),
                action,
                status,
                current,
                target: chain.original.clone(),
            });
        }
        guard_aliases(&mut steps, &reappeared);
        guard_moves(&mut steps);
        check_contents(&mut steps);
        check_parents(self.places(), &mut steps);
        Plan { steps }
    }
}

pub(crate) const PRUNED: &str = "its saved copy has been pruned";

fn why(reason: UnsavedReason) -> String {
    match reason {
        UnsavedReason::TooLarge => return format!("it is over {} MB", MAX_FILE_BYTES >> 20),
        UnsavedReason::OverBudget => "the snapshot had no room for it",
        UnsavedReason::IgnoredFolder => "it is an ignored folder",
        UnsavedReason::Unreadable => "it could not be read",
        UnsavedReason::Special => "it is not a regular file",
        UnsavedReason::Private => "it is in drover's own home",
    }
    .to_owned()
}

/// An undo never destroys what it could not bring back, even by force.
pub(crate) fn irreplaceable(version: &Version) -> Option<String> {
    let Version::Unsaved { reason, .. } = version else { return None };
    Some(format!(
        "what is there now is left for you to remove: it has no saved copy, because {}",
        why(*reason)
    ))
}

fn position(steps: &[PlannedStep], path: &Path) -> Option<usize> {
    steps.binary_search_by(|step| step.path.as_path().cmp(path)).ok()
}

/// Where a file system ignores case, after `mv a A` the old name still finds the file, and seems to need no step.
/// Deleting the new name would delete the file.
fn guard_aliases(steps: &mut [PlannedStep], reappeared: &HashSet<u64>) {
    for step in steps
        .iter_mut()
        .filter(|step| step.action == Action::Delete && reappeared.contains(&step.current.stamp))
    {
        step.status
            .worsen(Status::Impossible("its old name leads to the same file, so rename it by hand".into()));
    }
}

/// A move is a deletion and a creation. Where the deletion cannot be undone, undoing the creation would take
/// away the user's only copy.
fn guard_moves(steps: &mut [PlannedStep]) {
    let (mut digests, mut sizes, mut stamps) = (HashSet::new(), HashSet::new(), HashSet::new());
    for step in steps.iter().filter(|step| matches!(step.status, Status::Impossible(_))) {
        match &step.target {
            Version::File { digest, .. } => digests.insert(digest.clone()),
            Version::Unsaved { size: 0, stamp, .. } => stamps.insert(u64::from_str_radix(stamp, 16).ok()),
            Version::Unsaved { size, .. } => sizes.insert(*size),
            _ => false,
        };
    }
    let mut moved_folder = None::<PathBuf>;
    for step in steps {
        moved_folder.take_if(|folder| !step.path.starts_with(folder));
        let is_copy = match &step.current.version {
            Version::Folder { .. } if stamps.contains(&Some(step.current.stamp)) => {
                moved_folder.get_or_insert_with(|| step.path.clone());
                true
            }
            Version::File { digest, .. } => {
                let size_matches =
                    || fs::symlink_metadata(&step.path).is_ok_and(|file| sizes.contains(&file.len()));
                digests.contains(digest) || !sizes.is_empty() && size_matches()
            }
            _ => false,
        };
        if is_copy || moved_folder.is_some() {
            step.status.worsen(Status::Conflict(
                "it may have been moved from a place that cannot be restored".into(),
            ));
        }
    }
}

/// A folder goes only if all that it holds goes.
fn check_contents(steps: &mut [PlannedStep]) {
    for index in (0..steps.len()).rev() {
        let step = &steps[index];
        if !matches!(step.current.version, Version::Folder { .. })
            || matches!(step.target, Version::Folder { .. })
        {
            continue;
        }
        let mut status = step.status.clone();
        for item in fs::read_dir(&step.path).into_iter().flatten().flatten() {
            let name = item.file_name();
            let inner =
                position(steps, &item.path()).map(|at| &steps[at]).filter(|s| s.action == Action::Delete);
            match inner.map(|inner| &inner.status) {
                Some(Status::Clean) => {}
                Some(Status::Conflict(_)) => {
                    status.worsen(Status::Conflict(format!(
                        "it holds {}, which has a conflict",
                        name.display()
                    )));
                }
                Some(Status::Impossible(_)) | None => {
                    status.worsen(Status::Impossible(format!("it holds {}, which stays", name.display())));
                    break;
                }
            }
        }
        steps[index].status = status;
    }
}

/// A path comes back only into a real folder.
fn check_parents(places: &Places, steps: &mut [PlannedStep]) {
    for index in 0..steps.len() {
        if steps[index].action != Action::Recreate {
            continue;
        }
        let mut status = steps[index].status.clone();
        for parent in steps[index].path.ancestors().skip(1).take_while(|parent| parent.parent().is_some()) {
            let own_step = position(steps, parent).map(|at| &steps[at]);
            let current = own_step.map_or_else(|| observe::look(places, parent), |step| step.current.clone());
            let name = parent.display();
            let planned = own_step.filter(|step| matches!(step.target, Version::Folder { .. }));
            match (&current.version, planned.map(|step| &step.status)) {
                (Version::Folder { .. }, _) | (_, Some(Status::Clean)) => break,
                (_, Some(Status::Conflict(_))) => {
                    status.worsen(Status::Conflict(format!("its folder {name} has a conflict")));
                    break;
                }
                // The workspace's own folder is in no snapshot, so its deletion is not among the changes.
                (Version::Absent, _) if places.root.starts_with(parent) => {}
                (Version::Absent, _) => status.worsen(Status::Conflict(format!("its folder {name} is gone"))),
                _ => status.worsen(Status::Impossible(format!("{name} is no longer a folder"))),
            }
        }
        steps[index].status = status;
    }
}
