//! The wiki's tour, with a real pseudo-terminal.

use std::sync::Mutex;

use drover_testkit::{ModelServer, Project, Recorded, Run};
use serde_json::{Value, json};

use super::{GREETER, flow, step};
use crate::missions::{answer, said};
use crate::{assert_has, assert_lacks, wiki};

fn is_guide(request: &Recorded) -> bool {
    request.system().contains("a short tour")
}

/// The guide answers with these steps, a list at a time.
pub(super) fn toured(scripts: Vec<Vec<Value>>) -> Project {
    let scripts = Mutex::new(scripts.into_iter());
    let server = ModelServer::answering(move |request| match is_guide(request) {
        true => {
            let steps = scripts.lock().unwrap().next().unwrap();
            answer(json!({"setup": ["touch built"], "services": [], "steps": steps}))
        }
        false => wiki::honest(1, request),
    });
    let project = Project::new(env!("CARGO_BIN_EXE_drover"), server);
    project.write("greet", GREETER);
    project.shell("chmod +x greet");
    wiki::fill(&project, 1);
    project
}

/// With what the guide was asked.
fn tour(project: &Project, args: &[&str]) -> (Run, Vec<String>) {
    let before = project.requests().len();
    let run = flow(project, &[&["wiki"], args].concat()).exits(0);
    assert_eq!(project.drover(&["wiki", "check"]).exits(0).stdout, "");
    (run, project.requests()[before..].iter().map(said).collect())
}

fn greeting(caption: &str) -> Vec<Value> {
    let mut steps =
        vec![step("terminal_open", "./greet", "", "Name?"), step("terminal_type", "", "<a>&", "Hello, <a>&")];
    steps[0]["caption"] = caption.into();
    steps
}

#[test]
fn a_tour_is_recorded_only_with_leave_and_played_again_without_a_model() {
    let project = toured(vec![greeting("Run `Greeter`"), greeting("Run `greet`\n![](x) <img src=x>")]);
    project.drover(&["wiki", "-m", &project.model, "--auto", "low"]).exits(0);
    assert!(!project.requests().iter().any(is_guide));

    let (run, asked) = tour(&project, &[]);
    assert_has(&run.stdout, "a tour of 2 step(s)");
    assert_has(&asked[1], "the symbol `Greeter`");
    assert_has(
        &project.read("drover-wiki/tour.md"),
        "## 1. Run `greet` ! (x) img src=x\n\n![Step 1](tour/01.svg)",
    );
    assert_has(&project.read("drover-wiki/tour/02.svg"), ">Hello, &lt;a&gt;&amp;!</text>");
    assert_has(&project.read("drover-wiki/tour/tour.cast"), "Hello, <a>&!");
    assert_eq!(project.read("drover-wiki/tour/tour.svg").matches("<animate").count(), 2);
    assert_eq!(
        project.shell("git worktree list | wc -l; git status --short").trim_start(),
        "1\n?? drover-wiki/\n"
    );
    assert_has(&tour(&project, &[]).0.stdout, "up to date");

    project.write("greet", GREETER.replace("$name!", "$name, at last"));
    assert!(tour(&project, &[]).1.is_empty());
    assert_has(&project.read("drover-wiki/tour/02.svg"), "at last");

    project.shell(
        "git init -q --bare ../w.git && git config user.name T && git config user.email t@example.test",
    );
    project.drover(&["wiki", "push", "--remote", "../w.git"]).exits(0);
    project.shell("git clone -q ../w.git ../pushed && cmp ../pushed/tour--02.svg drover-wiki/tour/02.svg");
    assert_has(&project.read("../pushed/tour.md"), "![Step 2](tour--02.svg)");

    let page = project.read("drover-wiki/tour.md");
    project.write("greet", GREETER);
    for edited in [page.replace("![Step 2](tour/02.svg)", ""), page + "\nOur words.\n"] {
        project.write("drover-wiki/tour.md", edited);
        assert_has(&tour(&project, &[]).0.stdout, "up to date");
    }
}

#[test]
fn a_folder_that_has_become_a_link_keeps_its_files() {
    let project = toured(vec![vec![step("terminal_open", "cat notes/a", "", "Precious")]]);
    project.write("notes/a", "Precious\n");
    crate::readiness::commit(&project);
    project.shell("mv notes .. && ln -s \"$PWD/../notes\" notes");
    flow(&project, &["wiki"]).exits(0);
    assert_eq!(project.read("../notes/a"), "Precious\n");
}

#[test]
fn a_tour_that_shows_a_secret_is_not_kept() {
    let project = toured(vec![vec![step("terminal_open", "cat url", "", "db.internal")]]);
    project.write("url", ["postgres://shop:", "Xk93hQz7Lm2pVt8w", "@db.internal/shop\n"].concat());
    assert_has(&tour(&project, &[]).0.stdout, "showed a secret");
    assert_lacks(&project.shell("ls drover-wiki"), "tour");
}

#[test]
fn a_tour_that_no_longer_plays_is_written_again_or_taken_down() {
    let opens = |expect| vec![step("terminal_open", "./greet", "", expect)];
    let project = toured(vec![opens("Name?"), opens("Invented"), opens("Who?"), vec![], vec![]]);
    tour(&project, &[]);
    project.write("greet", "#!/bin/sh\necho 'Who?'\n");
    let (_, asked) = tour(&project, &[]);
    assert_eq!(asked.len(), 2);
    assert_has(&asked[0], "item 2 gave:\n\nWho?");
    assert_has(&project.read("drover-wiki/tour/01.svg"), "Who?");

    project.write("greet", "#!/bin/sh\n");
    assert_has(&tour(&project, &[]).0.stdout, "There is no tour");
    assert_lacks(&project.shell("ls drover-wiki"), "tour");
    project.write("greet", GREETER);
    assert!(tour(&project, &[]).1.is_empty());
    assert_has(tour(&project, &["--replan"]).1.last().unwrap(), "Write the tour.");
}

#[test]
fn a_file_that_a_rule_forbids_by_its_whole_path_is_not_in_the_copy() {
    let project = toured(vec![vec![step("terminal_open", "ls", "", "README.md")]]);
    project.write("private.txt", "");
    crate::configure(
        &project,
        json!({"permissions": {"deny": [format!("Read(/{})", project.path("private.txt").display())]}}),
    );
    tour(&project, &[]);
    assert_lacks(&project.read("drover-wiki/tour/01.svg"), "private");
}
