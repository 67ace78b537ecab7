//! Stored files of each released format open. Those of other formats are opened beside their own features' tests.

use drover_testkit::Daemon;
use serde_json::json;

use crate::{assert_has, project};

#[test]
fn settings_that_use_every_key_load_with_no_complaint() {
    let project = project([]);
    project.write(project.drover_home().join("settings.json"), include_str!("fixtures/settings-1.json"));
    let run = project.drover(&["policy", "check", "npm publish"]);
    assert_has(&run.stdout, "CI publishes");
    assert_eq!(run.stderr, "");
}

#[test]
fn eval_tasks_and_their_results_are_reported() {
    let project = project([]);
    project.write(".drover/evals/tasks.jsonl", include_str!("fixtures/tasks-1.jsonl"));
    project.write(".drover/evals/results.jsonl", include_str!("fixtures/results-1.jsonl"));
    let row = project.drover(&["eval", "report", "--json"]).exits(0).json();
    let figures =
        ["tasks", "trials", "pass_rate", "cost_usd_per_pass"].map(|name| row[name].as_f64().unwrap());
    assert_eq!((figures, &row["scores"]["reuse"]), ([2.0, 2.0, 0.5, 0.75], &json!(0.25)));
}

#[test]
fn each_kind_of_proposal_can_be_accepted() {
    let project = project([]);
    let key = blake3::hash(project.dir.to_str().unwrap().as_bytes()).to_hex();
    let path = project.drover_home().join("insights").join(&key[..24]).join("advice.jsonl");
    project.write(path, include_str!("fixtures/advice-1.jsonl"));
    project.write("AGENTS.md", "Use tabs.\nUse spaces.\n");
    let said =
        ["1", "2", "3"].map(|number| project.drover(&["insights", "--accept", number]).exits(0).stdout);
    assert_eq!(project.read("AGENTS.md"), "Use tabs.\n");
    assert_has(&project.read(".drover/settings.local.json"), "Bash(make check)");
    assert_has(&said[2], "--profile minimal");
}

#[test]
fn a_shared_link_lets_its_guest_in() {
    let project = project([]);
    let path =
        project.drover_home().join("daemon/tokens").join(blake3::hash(b"drv_fixture").to_hex().as_str());
    project.write(path, include_str!("fixtures/share-1.json"));
    let listed = project.drover(&["daemon", "token", "list", "--json"]).exits(0).json();
    assert_eq!(listed["session"], "7fb19a3c-cb5c-44ab-9261-ddc128dc2d1a");
    assert_eq!(Daemon::start(&project, &[]).dial("drv_fixture").heard[0]["result"]["role"], "guest");
}
