//! Finding, continuing, forking and deleting sessions.

use std::fs;

use drover_testkit::{MODELS, Project, Step};
use serde_json::json;

use crate::{assert_has, assert_lacks, done, png, project, shell};

fn latest(project: &Project) -> String {
    project.sessions()[0]["session_id"].as_str().unwrap().to_owned()
}

fn history(project: &Project) -> String {
    project.last_request().body.to_string()
}

#[test]
fn each_directory_continues_only_its_own_sessions() {
    let mut project = project(vec![done(); 8]);
    let names = ["日本/app", "中国/app", "a-b/c", "a/b-c"];
    let root = project.dir.clone();
    for again in [&[][..], &["--continue"]] {
        for name in names {
            project.dir = root.join(name);
            fs::create_dir_all(&project.dir).unwrap();
            project.exec(&[again, &[&format!("task-{name}")]].concat()).exits(0);
            assert_eq!(names.iter().filter(|n| history(&project).contains(&format!("task-{n}"))).count(), 1);
            assert_eq!(project.sessions().len(), 1);
        }
    }
    assert_eq!(project.drover(&["session", "list", "--all", "--json"]).lines().len(), 4);
}

#[test]
fn a_session_opens_by_id_after_its_directory_has_moved() {
    let mut project = project([done(), shell("pwd"), done(), done()]);
    project.exec(&["before the move"]).exits(0);
    let (id, moved) = (latest(&project), project.outside().join("moved"));
    fs::rename(&project.dir, &moved).unwrap();
    project.dir = moved;
    project.exec(&["-s", &id[..8], "after"]).exits(0);
    assert!(project.results()[0].trim().ends_with("/moved"));
    project.exec(&["--continue", "once more"]).exits(0);
    assert_has(&history(&project), "before the move");
    project.exec_with([done()], &["--cwd", "..", "-s", &id, "from elsewhere"]).exits(0);
    assert_eq!(project.sessions()[0]["cwd"], project.dir.to_str().unwrap());
}

#[test]
fn a_resumed_session_keeps_its_model_profile_and_effort() {
    let project = project(vec![done(); 2]).on(MODELS[1]);
    project.exec(&["--profile", "minimal", "-r", "high", "first"]).exits(0);
    project.drover(&["exec", "-c", "second"]).exits(0);
    project.assert_append_only();
    assert_eq!(project.last_request().body["reasoning"]["effort"], "high");
}

#[test]
fn a_fork_shares_the_past_and_not_the_future() {
    let project = project(vec![done(); 3]).on(MODELS[1]);
    project.write("shot.png", png(4, 4));
    project.exec(&["--image", "shot.png", "shared"]).exits(0);
    let (original, before) = (latest(&project), project.read(project.log_path()));
    let original_log = project.log_path();
    project.exec(&["--fork", &original, "--tag", "trial", "only in the fork"]).exits(0);
    let fork = &project.sessions()[0];
    assert_eq!((&fork["forked_from"], &fork["tags"]), (&json!(original), &json!(["trial"])));
    assert_eq!(project.read(original_log), before);

    project.drover(&["session", "delete", &original]).exits(0);
    project.exec(&["-c", "the fork lives on"]).exits(0);
    project.assert_append_only();
    assert_eq!(
        project.last_request().body["prompt_cache_key"],
        project.requests()[0].body["prompt_cache_key"]
    );
}

#[test]
fn no_save_leaves_nothing_behind() {
    let project = project([shell("seq 100000"), done(), done(), done()]);
    project.exec(&["--no-save", "go"]).exits(0);
    // The sandbox makes the empty folders of build caches, since it can open only what exists.
    assert_eq!(project.shell("find ../home -type f -o -name .drover; find ../tmp -mindepth 1"), "");
    project.exec(&["kept"]).exits(0);
    let before = project.read(project.log_path());
    project.exec(&["--no-save", "--continue", "off the record"]).exits(0);
    assert_has(&history(&project), "kept");
    assert_eq!(project.read(project.log_path()), before);
}

#[test]
fn sessions_are_listed_shown_and_deleted() {
    let project = project([shell("echo seen"), done()]);
    project.exec(&["Fix the\nparser"]).exits(0);
    let id = latest(&project);
    assert_has(&project.drover(&["session", "list"]).stdout, "  Fix the parser\n");
    assert_has(&project.drover(&["session", "show", &id]).stdout, "> Execute echo seen\n  | seen\nDone.\n");
    assert_eq!(project.shell("find ../home/.drover/sessions -perm -004"), "", "only the user can read them");
    project.drover(&["session", "delete", ""]).exits(2);
    project.drover(&["session", "delete", &id]).exits(0);
    project.drover(&["session", "show", &id]).exits(2);
}

#[test]
fn a_running_session_has_one_writer_and_can_be_forked() {
    let project = project([shell("echo $$ > pid; sleep 300"), done()]);
    let _running = project.start(&["--auto", "high", "go"]);
    project.pid_in("pid");
    let id = latest(&project);
    assert_has(&project.exec(&["-c", "me too"]).exits(1).stderr, "open in another drover");
    project.drover(&["session", "delete", &id]).exits(1);
    project.exec(&["--fork", &id, "aside"]).exits(0);
}

#[test]
fn the_provider_can_change_after_reasoning_and_empty_steps() {
    for (from, to) in MODELS.iter().flat_map(|a| MODELS.iter().map(move |b| (a, b))).filter(|(a, b)| a != b) {
        let steps = [
            shell("true").with_reasoning("private thought"),
            Step::empty(),
            Step::freeform("Script", "return 42"),
            done(),
        ];
        let project = project(steps).on(from);
        project.exec(&["first"]).exits(0);
        let project = project.on(to);
        project.exec_with([done()], &["-c", "second"]).exits(0);
        assert_eq!(project.results()[1], "42");
        ["private thought", "\"signature\"", "\"encrypted_content\""]
            .iter()
            .for_each(|own| assert_lacks(&history(&project), own));
    }
}

#[test]
fn reasoning_goes_back_unchanged_after_a_resume() {
    let project = project([shell("true").with_reasoning("step by step"), done(), done()]).on(MODELS[2]);
    project.exec(&["first"]).exits(0);
    project.exec(&["-c", "second"]).exits(0);
    assert_has(&history(&project), r#""reasoning_content":"step by step""#);
}

#[test]
fn what_the_provider_rejects_is_dropped_and_the_run_goes_on() {
    let rejection = |message: &str| {
        Step::http(400, &[], json!({"error": {"type": "invalid_request_error", "message": message}}))
    };
    let project = project([
        Step::call("Read", json!({"file_path": "shot.png"})).with_reasoning("bound thought"),
        rejection("messages.2.content.0.image.source.base64: Could not process image"),
        rejection("messages.1.content.0: thinking block is bound to a different conversation"),
        done(),
    ]);
    project.write("shot.png", png(4, 4));
    project.exec(&["go"]).exits(0);
    assert_has(&project.results()[0], "provider rejected it");
    ["iVBORw0KGgo", "bound thought"].iter().for_each(|dropped| assert_lacks(&history(&project), dropped));
}

#[test]
fn a_fork_in_another_directory_runs_its_commands_there() {
    let mut project = project([shell("cd sub"), done(), shell("pwd"), done()]);
    project.shell("mkdir sub ../other");
    project.exec(&["go"]).exits(0);
    let id = latest(&project);
    project.dir = project.outside().join("other");
    project.exec(&["--fork", &id, "go"]).exits(0);
    assert!(project.results()[1].ends_with("/other"));
}
