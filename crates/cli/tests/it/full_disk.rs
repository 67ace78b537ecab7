//! A disk that fills up: the error names the cause, no file of the user's is cut short, and the session resumes.

use std::path::Path;
use std::process::Command;

use drover_testkit::{ModelServer, Project, Run, Step};
use serde_json::json;

use crate::{assert_has, assert_lacks, configure, done, project, shell};

const FULL: &str = "No space left on device";

/// Unless this is that run, runs the test again where it may mount things that nobody else sees.
fn is_in_namespace() -> bool {
    if std::env::var_os("DROVER_TEST_NAMESPACE").is_some() {
        return true;
    }
    let (scratch, thread) = (tempfile::tempdir().unwrap(), std::thread::current());
    let mut again = Command::new("unshare");
    again.arg("-Urm").arg(std::env::current_exe().unwrap()).args([
        "--ignored",
        "--exact",
        thread.name().unwrap(),
    ]);
    let output = again.env("DROVER_TEST_NAMESPACE", "1").env("TMPDIR", scratch.path()).output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stdout), "1 passed");
    false
}

fn mount(project: &Project, folder: &Path) {
    project.shell(&format!("mkdir -p {folder:?} && mount -t tmpfs -o size=2m none {folder:?}"));
}

/// Leaves this many kilobytes free.
fn fill(project: &Project, folder: &Path, free: u32) {
    project
        .shell(&format!("cd {folder:?} && ! head -c 3M /dev/zero > filler && truncate -s -{free}K filler"));
}

fn empty(folder: &Path) {
    std::fs::remove_file(folder.join("filler")).unwrap();
}

#[track_caller]
fn assert_refused(run: &Run) {
    assert!(matches!(run.code, Some(1 | 2)), "{run:?}");
    assert_has(&run.stderr, FULL);
}

/// It does not compress, so it takes as much room in a checkpoint.
fn text() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..600).map(|_| String::from_iter((0..60).map(|_| random.alphanumeric())) + "\n").collect::<String>()
        + "old\n"
}

fn read(name: &str) -> Step {
    Step::call("Read", json!({"file_path": name, "offset": 599}))
}

fn edit(name: &str, new: &str) -> Step {
    Step::call("Edit", json!({"file_path": name, "old_str": "old\n", "new_str": new}))
}

#[test]
#[ignore = "needs user namespaces"]
fn the_home_fills_up_under_the_log_the_checkpoints_and_the_spill() {
    if !is_in_namespace() {
        return;
    }
    let (old, mut codes) = (text(), Vec::new());
    for free in [0, 4, 8, 16, 32, 64, 128, 256, 1024] {
        let server = ModelServer::answering(|request| match request.tool_results().len() {
            _ if !request.user_texts().last().unwrap().contains("Work.") => done(),
            0 => read("a.txt"),
            1 => edit("a.txt", "new\n"),
            2 => shell("seq 20000"),
            _ => done(),
        });
        let project = Project::new(env!("CARGO_BIN_EXE_drover"), server);
        let home = project.drover_home();
        mount(&project, &home);
        configure(&project, json!({"sandbox": {"enabled": false}}));
        project.write("a.txt", &old);
        project.exec(&["Hello."]).exits(0);

        fill(&project, &home, free);
        let run = project.exec(&["-c", "--auto", "high", "Work."]);
        if run.code != Some(0) {
            assert_refused(&run);
        }
        codes.push(run.code);
        assert!([old.clone(), old.replace("\nold\n", "\nnew\n")].contains(&project.read("a.txt")), "{free}");

        empty(&home);
        project.exec(&["-c", "Again."]).exits(0);
        assert_has(&project.last_request().user_texts().concat(), "Hello.");
        if project.read("a.txt") != old {
            let id = project.sessions()[0]["session_id"].as_str().unwrap().to_owned();
            let rewind = project.drover(&["session", "rewind", &id, "--turn", "2", "--files", "--yes"]);
            let was_told = run.stderr.contains(FULL);
            assert!(project.read("a.txt") == old || was_told, "{free}: {run:?} {rewind:?}");
        }
    }
    assert_eq!((codes[0], codes[8]), (Some(1), Some(0)));
}

#[test]
#[ignore = "needs user namespaces"]
fn edits_and_rewinds_on_a_full_disk_leave_files_whole() {
    if !is_in_namespace() {
        return;
    }
    let (project, old, long) = (project([]), text(), "new\n".repeat(5_000));
    mount(&project, &project.dir);
    project.shell("git init -q");
    configure(&project, json!({"sandbox": {"enabled": false}}));
    ["a.txt", "linked.txt", "cut.txt"].iter().for_each(|name| project.write(name, &old));
    // A file with two names is written in place.
    project.shell("ln linked.txt twin.txt");
    project.exec_with([shell("echo short > cut.txt"), done()], &["--auto", "high", "Cut."]).exits(0);
    fill(&project, &project.dir, 0);
    let state = || project.shell("ls -A; cksum *.txt");
    let before = state();

    let added = "+new\n".repeat(5_000);
    let patch =
        format!("*** Begin Patch\n*** Delete File: a.txt\n*** Add File: sub/b.txt\n{added}*** End Patch");
    let steps = [
        read("a.txt"),
        read("linked.txt"),
        edit("a.txt", "new\n"),
        edit("linked.txt", &long),
        Step::call("Create", json!({"file_path": "b.txt", "content": long})),
        Step::call("ApplyPatch", json!({"input": patch})),
        done(),
    ];
    project.exec_with(steps, &["-c", "--auto", "high", "--additional-tools", "ApplyPatch", "Work."]).exits(0);
    project.results()[3..].iter().for_each(|result| assert_has(result, FULL));
    assert_eq!(state(), before);

    let id = project.sessions()[0]["session_id"].as_str().unwrap().to_owned();
    let rewind = || project.drover(&["session", "rewind", &id, "--turn", "1", "--files", "--yes"]);
    let refused = rewind().exits(1);
    [FULL, "To try again, undo first."].iter().for_each(|said| assert_has(&refused.stdout, said));
    assert_eq!(state(), before);
    empty(&project.dir);
    project.drover(&["session", "rewind", &id, "--undo", "--yes"]).exits(0);
    rewind().exits(0);
    assert_eq!(project.read("cut.txt"), old);
}

#[test]
#[ignore = "needs user namespaces"]
fn settings_and_the_baseline_keep_what_they_had() {
    if !is_in_namespace() {
        return;
    }
    let project = project([]);
    let (home, own) = (project.drover_home(), project.path(".drover"));
    [&home, &own].into_iter().for_each(|folder| mount(&project, folder));
    let leak = |numbers: std::ops::Range<u64>| {
        let line = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            format!("key = \"glpat-{}\"\n", String::from_iter((0..20).map(|_| random.alphanumeric())))
        };
        project.write("keys.py", String::from_iter(numbers.map(line)));
    };
    leak(0..1);
    project.drover(&["shield", "baseline"]).exits(0);
    project.drover(&["mcp", "add", "one", "true"]).exits(0);
    leak(0..300);
    [&home, &own].into_iter().for_each(|folder| fill(&project, folder, 0));
    let state = || project.shell("find ~/.drover .drover -type f -size +0 -exec cksum {} + | sort");
    let before = state();
    for args in [
        &["mcp", "add", "two", "true"][..],
        &["mcp", "remove", "one"],
        &["shield", "baseline"],
        &["exec", "-m", &project.model, "Go."],
    ] {
        assert_refused(&project.drover(args));
        assert_eq!(state(), before, "{args:?}");
    }
    assert_lacks(&project.drover(&["session", "list"]).exits(0).stdout, "Go.");
}
