//! What a mark takes in, and what it leaves out.

use std::fs;

use drover_checkpoint::{Checkpoints, Error, Limits, Scope};
use drover_protocol::Version;

use crate::scratch::{Scratch, both_ways};

const IGNORING: &str =
    "printf 'target/\n.env\ngen*\n' > .gitignore; mkdir -p target .git sub/gen; echo 0 > target/x
    echo '!gen' > sub/.gitignore";

#[test]
fn ignored_folders_are_left_out_but_their_coming_and_going_is_listed() {
    both_ways(IGNORING, |scratch| {
        let changes = scratch.command("touch target/y .git/index .env sub/gen/x; mkfifo pipe");
        assert_eq!(scratch.names(&changes), [".env", "pipe", "sub/gen/x"]);
        let changes = scratch.command("rm -r target .git; mkdir -p gen/a");
        assert_eq!(
            scratch.preview(&changes),
            ["Recreate .git impossible", "Delete gen impossible", "Recreate target impossible"]
        );
    });
}

#[test]
fn a_change_of_rules_neither_creates_nor_deletes() {
    both_ways(IGNORING, |scratch| {
        assert_eq!(scratch.names(&scratch.command("echo sub > .gitignore")), [".gitignore"]);
        assert_eq!(scratch.names(&scratch.command("touch sub/gen/y; rm target/x")), ["target/x"]);
    });
}

#[test]
fn a_subfolder_of_a_repository_inherits_its_rules() {
    let scratch = Scratch::new("mkdir ../.git out; echo /work/out > ../.gitignore");
    assert_eq!(scratch.names(&scratch.command("touch out/x y")), ["y"]);
}

#[test]
fn a_tools_mark_reaches_any_path() {
    let scratch = Scratch::new(IGNORING);
    let mut changes = scratch.tool("target/x", "echo 1 > target/x");
    changes.extend(scratch.tool("../out/side/x", "mkdir -p ../out/side; echo 1 > ../out/side/x"));
    assert_eq!(scratch.undo(&changes, false).len(), 4);
    assert_eq!(scratch.user("cat target/x; ls .."), "0\nhome\nwork\n");
}

#[test]
fn drovers_home_is_never_saved() {
    let mut scratch = Scratch::new("mkdir .drover; echo secret > .drover/auth.json");
    scratch.checkpoints =
        Checkpoints::new(scratch.root.join(".drover/checkpoints"), scratch.root.clone(), 1 << 30);
    assert_eq!(scratch.names(&scratch.command("touch a .drover/log")), ["a"]);
    let changes = scratch.tool(".drover/auth.json", "rm .drover/auth.json");
    assert!(matches!(changes[0].before, Version::Unsaved { .. }));
    assert_eq!(
        scratch.user("grep -rl secret .drover || ls -ld .drover/checkpoints | cut -c-10"),
        "drwx------\n"
    );
}

#[test]
fn a_worktree_inside_drovers_home_is_saved() {
    let mut scratch = Scratch::new("echo 0 > a; echo 0 > b");
    scratch.checkpoints =
        Checkpoints::new(scratch.root.with_file_name("checkpoints"), scratch.root.clone(), 1 << 30);
    let changes = [scratch.command("rm a"), scratch.tool("b", "rm b")].concat();
    assert_eq!(scratch.preview(&changes), ["Recreate a", "Recreate b"]);
}

#[test]
fn source_and_stray_files_win_over_a_heap_of_data() {
    let setup = "mkdir data src; for i in $(seq 100); do printf %020000d $i > data/$i.csv; done
        printf %050000d 1 > src/main.rs; printf %030000d 2 > notes.txt";
    let scratch = Scratch::with(setup, 1 << 20, Limits::default());
    assert_eq!(scratch.preview(&scratch.command("echo {} > new.json")), ["Delete new.json"]);
    let steps = scratch.preview(&scratch.command("rm data/* src/main.rs notes.txt"));
    assert_eq!(steps[100..], ["Recreate notes.txt", "Recreate src/main.rs"]);
    let lost = steps.iter().filter(|step| step.ends_with("impossible")).count();
    assert!((80..100).contains(&lost), "{lost}");
}

#[test]
fn a_workspace_that_is_too_big_says_so_and_tools_still_work() {
    let scratch = Scratch::with(
        "mkdir data; cd data; touch $(seq 600)",
        1 << 30,
        Limits { max_entries: 300, watch_from: 0 },
    );
    scratch.checkpoints.warm();
    assert!(matches!(scratch.checkpoints.begin(Scope::Tree), Err(Error::TooBig { .. })));
    assert_eq!(scratch.preview(&scratch.tool(".gitignore", "echo data > .gitignore")), ["Delete .gitignore"]);
    assert_eq!(scratch.names(&scratch.command("touch a")), ["a"]);
}

#[test]
fn a_flood_of_events_loses_no_change() {
    let scratch = Scratch::with(
        "mkdir busy quiet; touch busy/0 busy/1",
        1 << 30,
        Limits { watch_from: 0, ..Limits::default() },
    );
    let flood = || {
        // The kernel's queue holds 16,384 events by default, and merges only neighbours that are equal.
        (0..20_000).for_each(|i| {
            drop(fs::File::options().write(true).open(scratch.root.join(format!("busy/{}", i % 2))))
        });
        scratch.user("touch quiet/x");
    };
    assert_eq!(scratch.names(&scratch.marked(Scope::Tree, flood)), ["quiet/x"]);
}

#[test]
fn a_tree_that_is_walked_by_several_threads_is_restored() {
    let setup = "for d in $(seq 12); do mkdir -p $d/a $d/b
        for f in $(seq 60); do echo $d > $d/a/$f; echo $f > $d/b/$f; done; done";
    both_ways(setup, |scratch| {
        let before = scratch.state();
        scratch.undo(&scratch.command("rm -r 1 9/b; mv 5 13"), false);
        assert_eq!(scratch.state(), before);
    });
}
