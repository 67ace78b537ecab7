//! Nobody's work is lost: not a worker's between attempts, and not the user's in the repository that they share.

use super::*;

fn resume(project: &Project) -> Run {
    project.drover(&["mission", "resume", "--json", text(&status(project)["id"])])
}

fn files(project: &Project, mission: &Value) -> String {
    project.shell(&format!("git ls-tree -r --name-only {} | xargs", text(&mission["branch"])))
}

/// Only the first worker does anything.
fn once(command: &'static str, outcome: &'static str) -> Project {
    repository(move |request| match part(request) {
        Part::Worker(_) if said(request).contains("An earlier worker's") => handoff("done"),
        Part::Worker(_) => after(request, command, handoff(outcome)),
        _ => honest(request),
    })
}

#[test]
fn what_a_hook_would_not_let_be_committed_is_there_for_the_next_worker() {
    let project = once("echo hello > hello.txt", "done");
    project.shell("printf '#!/bin/sh\\nexit 1\\n' > .git/hooks/pre-commit && chmod +x .git/hooks/pre-commit");
    start(&project, &["--retries", "0"]).exits(1);
    project.shell("rm .git/hooks/pre-commit");
    assert_has(&files(&project, &resume(&project).exits(0).json()), "hello.txt");
}

#[test]
fn a_feature_that_is_edited_keeps_its_workers_commits_and_files() {
    let project = repository(|request| match part(request) {
        Part::Worker(_) if said(request).contains("An earlier worker's") => handoff("done"),
        Part::Worker(_) => after(
            request,
            "touch kept && git add . && git commit -qm Kept && echo hello > hello.txt",
            Step::http(400, &[], "down"),
        ),
        _ => honest(request),
    });
    let file = text(&start(&project, &[]).exits(1).json()["plan_file"]).to_owned();
    project.write(&file, project.read(&file).replace("It greets.", "It says hello."));
    assert_has(&files(&project, &resume(&project).exits(0).json()), "hello.txt kept");
}

#[test]
fn a_mission_whose_branch_was_merged_and_deleted_goes_on_from_its_last_merge() {
    let project = repository(honest);
    let mission = start(&project, &[]).exits(0).json();
    project.shell(&format!("git merge -q {0} && git branch -qd {0}", text(&mission["branch"])));
    project.write(text(&mission["plan_file"]), format!("{PLAN}### bye\nCheck: test -f bye.txt\n"));
    assert_has(&files(&project, &resume(&project).exits(0).json()), "bye.txt hello.txt");
}

#[test]
fn the_users_branches_and_stash_stay_as_they_are() {
    let project = repository(|request| match (part(request), request.tool_results().len()) {
        (Part::Worker(_), 0) => shell("git stash pop"),
        (Part::Worker(_), _) => builds(request, "git checkout -q other; echo hello > hello.txt"),
        _ => honest(request),
    });
    let look = || project.shell("git stash list; git rev-parse other");
    project.shell("git branch other; echo draft >> README; git stash -q");
    let before = look();
    start(&project, &[]).exits(0);
    assert_eq!(look(), before);
}

#[test]
fn submodules_are_there_and_what_the_setup_leaves_is_not_committed() {
    let project = repository(honest);
    project.shell(
        "git init -q ../lib && echo one > ../lib/part && git -C ../lib add . && git -C ../lib commit -qm Lib \
        && git -c protocol.file.allow=always submodule add -q ../lib && git commit -qm Lib && rm -rf ../lib",
    );
    project.write(
        "../plan.md",
        PLAN.replace("## Words", "Setup: mkdir -p deps && cp lib/part deps\nCheck: touch report\n## Words"),
    );
    assert_eq!(
        files(&project, &start(&project, &[]).exits(0).json()),
        ".gitmodules README hello.txt lib tests/test_old.sh\n"
    );
}

mod sandbox {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap"]
    fn a_worker_cannot_move_a_branch() {
        let project = once(
            "echo hello > hello.txt; git add .; git commit -qm Hello; git branch -f other; true",
            "done",
        );
        project.shell("git branch other");
        start(&project, &[]).exits(0);
        assert_eq!(project.shell("git log --format=%s other"), "Start\n");
    }
}
