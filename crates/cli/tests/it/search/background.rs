//! The index that `exec` builds while the model works.

use std::fs::File;

use drover_testkit::{Project, Step, wait_until};
use serde_json::json;

use super::{index_files, library, paths};
use crate::{assert_has, assert_lacks, done, shell};

fn large(steps: impl IntoIterator<Item = Step>) -> Project {
    let project = library(steps);
    (0..250).for_each(|number| project.write(format!("notes/{number}.txt"), format!("walrus{number}\n")));
    project
}

fn grep() -> Step {
    Step::call("Grep", json!({"pattern": "Backoff"}))
}

#[test]
fn it_is_built_with_progress_once_the_model_looks_for_code() {
    for look in [grep(), shell("cd net && grep -r Backoff .")] {
        let project = large([look, Step::silence()]);
        let running = project.start(&["go"]);
        wait_until("the index is built", || running.stderr().contains("indexing for code search: 100%"));
        let shown = running.stderr();
        let shares: Vec<_> = shown.lines().filter_map(|line| line.split("code search: ").nth(1)).collect();
        assert_eq!(shares, ["0%", "25%", "50%", "75%", "100%"]);
        // It may be killed before it has saved anything.
        drop(running);
        assert_eq!(paths(&project, "walrus249")[0], "notes/249.txt");
    }
}

#[test]
fn neither_a_request_nor_the_exit_waits_for_it() {
    let project = large([]);
    paths(&project, "Backoff");
    project.drover(&["session", "prune"]).exits(0);
    let lock = File::open(index_files(&project).remove(0)).unwrap();
    lock.lock().unwrap();
    assert_lacks(&project.exec_with([grep(), done()], &["go"]).exits(0).stderr, "indexing");
    assert_has(&project.results()[0], "retry.py");
}

#[test]
fn a_run_that_does_not_look_or_cannot_search_builds_none() {
    let project = large([]);
    project.exec_with([shell("ls"), done()], &["go"]).exits(0);
    project.exec_with([grep(), done()], &["--disabled-tools", "CodeSearch", "go"]).exits(0);
    project.exec_with([grep(), done()], &["--no-save", "go"]).exits(0);
    assert!(!project.drover_home().join("indexes").exists());
}
