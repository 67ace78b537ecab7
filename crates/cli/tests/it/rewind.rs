//! Going back: in the conversation, in the files, or in both.

use drover_testkit::{Project, Run, Step};
use serde_json::json;

use crate::{assert_has, assert_lacks, done, project, shell};

fn rewind(project: &Project, args: &[&str]) -> Run {
    let id = project.sessions()[0]["session_id"].clone();
    project.drover(&[&["session", "rewind", id.as_str().unwrap()], args].concat())
}

fn turn(project: &Project, call: Step, prompt: &str) {
    let resume = if project.sessions().is_empty() { &[][..] } else { &["-c"] };
    project.exec_with([call, done()], &[resume, &["--auto", "high", prompt]].concat()).exits(0);
}

fn edit(old: &str, new: &str) -> Step {
    Step::call("Edit", json!({"file_path": "a.txt", "old_str": old, "new_str": new}))
}

#[test]
fn only_the_agents_changes_go_back_after_a_preview_and_the_undo_can_be_undone() {
    let project = project([]);
    project.shell("echo one > a.txt; echo mine > b.txt; git add .; git -c user.name=t -c user.email=t@example.com commit -qm first");
    let git = || project.shell("cksum .git/index; find .git -type f | sort; git rev-parse HEAD");
    let before = git();
    turn(&project, edit("one", "two"), "first");
    project.write("b.txt", "edited by hand\n");
    turn(&project, shell("echo three > a.txt"), "second");
    let files = || project.read("a.txt") + &project.read("b.txt");

    let preview = rewind(&project, &["--turn", "1", "--files"]).exits(0).stdout;
    ["drop      second", "restore   a.txt", "+one", "nothing was changed"]
        .iter()
        .for_each(|part| assert_has(&preview, part));
    assert_lacks(&preview, "b.txt");
    assert_eq!(files(), "three\nedited by hand\n");

    rewind(&project, &["--turn", "2", "--files", "--yes"]).exits(0);
    assert_eq!(files(), "two\nedited by hand\n");
    rewind(&project, &["--turn", "1", "--files", "--yes"]).exits(0);
    assert_eq!(files(), "one\nedited by hand\n");
    rewind(&project, &["--undo", "--yes"]).exits(0);
    assert_eq!((files().as_str(), git()), ("two\nedited by hand\n", before));
    project.exec_with([done()], &["-c", "third"]).exits(0);
    assert_eq!(
        project
            .last_request()
            .user_texts()
            .into_iter()
            .filter(|text| !text.starts_with('<'))
            .collect::<Vec<_>>(),
        ["first", "third"]
    );
}

#[test]
fn a_hand_edit_to_the_same_file_is_a_conflict() {
    let project = project([]);
    project.write("a.txt", "one\n");
    turn(&project, edit("one", "two"), "first");
    project.write("a.txt", "two\nmine\n");
    assert_has(
        &rewind(&project, &["--turn", "1", "--files-only", "--yes"]).exits(1).stdout,
        "conflict  a.txt",
    );
    assert_eq!(project.read("a.txt"), "two\nmine\n");
    rewind(&project, &["--turn", "1", "--files-only", "--yes", "--force"]).exits(0);
    assert_eq!(project.read("a.txt"), "one\n");
    rewind(&project, &["--undo", "--yes"]).exits(0);
    assert_eq!(project.read("a.txt"), "two\nmine\n");
}

#[test]
fn shell_changes_go_back_outside_git_and_what_cannot_is_listed() {
    let project = project([]);
    project
        .shell("rm -rf .git; echo one > a.txt; mkdir sub; echo kept > sub/b.txt; truncate -s 30M huge.bin");
    turn(&project, shell("sed -i s/one/two/ a.txt; rm -r sub huge.bin; echo new > c.txt"), "first");
    let said = rewind(&project, &["--turn", "1", "--files", "--yes"]).exits(1).stdout;
    assert_has(&said, "cannot    huge.bin");
    assert_has(&said, "and 1 did not");
    assert_eq!(project.shell("cat a.txt sub/b.txt; ls"), "one\nkept\na.txt\nsub\n");
}

#[test]
fn a_rewound_conversation_reuses_the_prefix_and_knows_about_the_files() {
    let project = project([]);
    turn(&project, shell("echo 1").with_reasoning("Think."), "first");
    turn(&project, shell("touch stays"), "second");
    rewind(&project, &["--turn", "2", "--yes"]).exits(0);
    assert_lacks(
        &project.exec_with([done()], &["--auto", "high", "-c", "instead"]).exits(0).stderr,
        "prompt cache",
    );
    let last = project.last_request();
    assert_eq!(last.extends(&project.requests()[1]), Ok(()));
    assert_lacks(&last.body.to_string(), "touch stays");
    assert!(project.path("stays").exists() && last.user_texts().concat().contains("conversation: stays]"));
    rewind(&project, &["--turn", "3", "--yes"]).exits(2);
}

#[test]
fn a_rewind_reaches_back_past_a_compaction() {
    let project =
        project([done(), shell("true").with_usage(300_000, 1), Step::text("Summary."), done(), done()]);
    project.exec(&["first"]).exits(0);
    project.exec(&["-c", "second"]).exits(0);
    rewind(&project, &["--turn", "2", "--yes"]).exits(0);
    project.exec(&["-c", "instead"]).exits(0);
    assert_eq!(project.last_request().extends(&project.requests()[0]), Ok(()));
}

#[test]
fn changes_by_subagents_and_by_a_killed_command_are_covered() {
    let task = Step::call("Task", json!({"subagent_type": "worker", "prompt": "x"}));
    let project =
        project([task, shell("touch by-child"), done(), shell("touch cut-short; echo $$ > pid; sleep 300")]);
    let running = project.start(&["--auto", "high", "go"]);
    project.pid_in("pid");
    running.signal("KILL");
    running.wait();
    let said = rewind(&project, &["--turn", "1", "--files", "--yes"]).exits(1).stdout;
    assert_has(&said, "conflict  cut-short");
    assert!(!project.path("by-child").exists());
}

#[test]
fn storage_is_capped_shown_and_freed_and_conversations_stay() {
    let project = project([]);
    project.write(project.drover_home().join("settings.json"), r#"{"checkpointStorageMB": 4}"#);
    project.shell("mkdir data; for n in $(seq 30); do head -c 1000000 /dev/urandom > data/$n.bin; done; echo one > a.txt");
    turn(&project, shell("echo two > a.txt; seq 100000"), "first");
    let bytes = |args: &[&str]| -> Vec<u64> {
        let rows = project.drover(&[&["session", "prune", "--json"], args].concat()).exits(0).lines();
        rows.iter().map(|row| row["bytes"].as_u64().unwrap()).collect()
    };
    let before = bytes(&["--dry-run"]);
    assert!(before[1] <= 5_000_000 && before[2] > 0, "{before:?}");
    let after = bytes(&[]);
    assert!(after[0] == before[0] && after[1] < before[1] && after[2] == 0, "{after:?}");
    assert_has(&rewind(&project, &["--turn", "1", "--files", "--yes"]).exits(1).stdout, "cannot    a.txt");
}

#[test]
fn files_go_back_where_the_project_is_now_and_never_in_a_forks_original() {
    let mut project = project([]);
    project.write("a.txt", "one\n");
    turn(&project, edit("one", "two"), "first");
    let (id, first_place) =
        (project.sessions()[0]["session_id"].as_str().unwrap().to_owned(), project.dir.clone());
    project.shell("mkdir ../other");
    project.dir = project.outside().join("other");
    project.exec_with([done()], &["--fork", &id, "aside"]).exits(0);
    rewind(&project, &["--turn", "1", "--files", "--yes"]).exits(0);
    assert_eq!(project.read(first_place.join("a.txt")), "two\n");

    project.shell("mv ../repo ../moved");
    project.dir = project.outside().join("moved");
    project.exec_with([done()], &["-s", &id, "again"]).exits(0);
    rewind(&project, &["--turn", "1", "--files", "--yes"]).exits(0);
    assert_eq!((project.read("a.txt").as_str(), first_place.exists()), ("one\n", false));
}

#[test]
fn a_turn_goes_with_its_set_up_and_with_what_it_told_subagents() {
    let task = |arguments| Step::call("Task", arguments);
    let again = |prompt: &str| task(json!({"resume": "research-1", "prompt": prompt}));
    let project = project([task(json!({"subagent_type": "research", "prompt": "kept"})), done(), done()]);
    project.exec(&["first"]).exits(0);
    project.exec_with([again("forgotten"), done(), done()], &["-c", "--use-spec", "second"]).exits(0);
    rewind(&project, &["--turn", "2", "--yes"]).exits(0);
    project.exec_with([again("instead"), done(), done()], &["-c", "third"]).exits(0);
    let requests = project.requests();
    assert_eq!((requests[6].extends(&requests[2]), requests[7].extends(&requests[1])), (Ok(()), Ok(())));
    assert_lacks(&requests[7].body.to_string(), "forgotten");
    assert_lacks(&requests[6].body.to_string(), "spec mode");
}
