//! Random work by the agent and the user, then an undo, then the undo of that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use drover_checkpoint::{Limits, Scope, Status};
use fastrand::Rng;

use crate::scratch::Scratch;

type State = BTreeMap<PathBuf, String>;

fn pick(rng: &mut Rng, root: &Path) -> PathBuf {
    (0..rng.u8(1..=3)).fold(root.to_owned(), |path, _| path.join(["a", "b", "c"][rng.usize(..3)]))
}

fn write(rng: &mut Rng, path: &Path) -> std::io::Result<()> {
    fs::create_dir_all(path.parent().unwrap())?;
    fs::write(path, rng.u8(..4).to_string())
}

/// Many of these fail, as when a parent is a file. That is part of the test.
fn meddle(rng: &mut Rng, root: &Path) {
    let path = pick(rng, root);
    let _ = match rng.u8(..10) {
        0..=3 => write(rng, &path),
        4 => fs::create_dir_all(path),
        5 | 6 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
        7 => fs::rename(path, pick(rng, root)),
        8 => symlink(["a", "b", "c"][rng.usize(..3)], path),
        _ => fs::set_permissions(path, fs::Permissions::from_mode([0o700, 0o755][rng.usize(..2)])),
    };
}

fn differing(a: &State, b: &State) -> BTreeSet<PathBuf> {
    a.keys().chain(b.keys()).filter(|path| a.get(*path) != b.get(*path)).cloned().collect()
}

#[test]
fn an_undo_takes_back_the_agents_work_alone_and_can_be_undone() {
    for seed in 0..60 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let watch_from = if seed % 4 == 0 { 0 } else { usize::MAX };
        let mut scratch = Scratch::with("", 1 << 30, Limits { watch_from, ..Limits::default() });
        let (root, has_user, force) = (scratch.root.clone(), seed % 3 != 0, rng.bool());
        (0..15).for_each(|_| meddle(rng, &root));

        let start = scratch.state();
        let (mut log, mut by_agent, mut by_user) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for _ in 0..15 {
            let before = scratch.state();
            let changes = match rng.u8(..10) {
                0..=1 if has_user => {
                    meddle(rng, &root);
                    by_user.extend(differing(&before, &scratch.state()));
                    continue;
                }
                2 => {
                    scratch.checkpoints = scratch.reopen();
                    continue;
                }
                3..=5 => {
                    let path = pick(rng, &root);
                    scratch.marked(Scope::Files(vec![path.clone()]), || drop(write(rng, &path)))
                }
                _ => scratch.marked(Scope::Tree, || (0..3).for_each(|_| meddle(rng, &root))),
            };
            let changed = differing(&before, &scratch.state());
            assert!(changes.iter().map(|change| &change.path).eq(&changed), "{changes:#?} {changed:#?}");
            by_agent.extend(changed);
            log.extend(changes);
        }

        let end = scratch.state();
        let steps = scratch.checkpoints.plan(&log).steps;
        let listed: BTreeSet<_> =
            steps.iter().filter(|step| step.status != Status::Clean).map(|step| &step.path).collect();
        assert!(has_user || listed.is_empty(), "{steps:#?}");
        let undo = scratch.undo(&log, force);
        let undone = scratch.state();
        for path in differing(&start, &undone) {
            assert!(by_user.contains(&path) || listed.contains(&path), "{path:?} is neither back nor listed");
        }
        for path in differing(&end, &undone).into_iter().filter(|_| !force) {
            assert!(by_agent.contains(&path) && !listed.contains(&path), "{path:?} was not to be touched");
        }
        scratch.undo(&undo, false);
        assert_eq!(scratch.state(), end);
    }
}

#[test]
fn overlapping_marks_report_every_change_once_and_in_order() {
    for seed in 0..40 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let watch_from = if seed % 4 == 0 { 0 } else { usize::MAX };
        let scratch = Scratch::with("", 1 << 30, Limits { watch_from, ..Limits::default() });
        let (root, checkpoints) = (&scratch.root, &scratch.checkpoints);
        (0..15).for_each(|_| meddle(rng, root));

        let start = scratch.state();
        let job = checkpoints.begin(Scope::Tree).unwrap();
        let (mut open, mut log) = (Vec::new(), Vec::new());
        for _ in 0..50 {
            match rng.u8(..8) {
                0 => open.push(checkpoints.begin(Scope::Tree).unwrap()),
                1 => open.push(checkpoints.begin(Scope::Files(vec![pick(rng, root)])).unwrap()),
                2 | 3 if !open.is_empty() => {
                    log.extend(checkpoints.end(open.remove(rng.usize(..open.len()))).unwrap())
                }
                _ => meddle(rng, root),
            }
        }
        log.extend(open.into_iter().chain([job]).flat_map(|mark| checkpoints.end(mark).unwrap()));

        let mut last = BTreeMap::new();
        for change in &log {
            assert!(
                last.insert(&change.path, &change.after).is_none_or(|after| *after == change.before),
                "{log:#?}"
            );
        }
        scratch.undo(&log, true);
        assert_eq!(scratch.state(), start);
    }
}
