//! The built-in tools, called by a model.

use std::fs;

use drover_testkit::{MODELS, Project, Step, is_alive, wait_until};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, done, png, project, shell};

/// Makes one call in a new turn of the project's session, and returns what the model got.
fn call(project: &Project, name: &str, arguments: Value) -> String {
    let resume = if project.sessions().is_empty() { &[][..] } else { &["--continue"] };
    project
        .exec_with([Step::call(name, arguments), done()], &[resume, &["--auto", "high", "go"]].concat())
        .exits(0);
    project.results().pop().unwrap()
}

#[test]
fn a_model_finds_reads_edits_and_checks_on_every_wire() {
    let patch = "*** Begin Patch\n*** Update File: calc.sh\n@@\n-echo $(($1 - $2))\n+echo $(($1 + $2))\n*** End Patch\n";
    for model in MODELS {
        let edit = match model.starts_with("openai/") {
            true => Step::freeform("ApplyPatch", patch),
            false => Step::call("Edit", json!({"file_path": "calc.sh", "old_str": " - ", "new_str": " + "})),
        };
        let look =
            Step::calls([("Grep", json!({"pattern": "echo"})), ("Read", json!({"file_path": "calc.sh"}))]);
        let todos =
            Step::call("TodoWrite", json!({"todos": [{"content": "Fix it", "status": "in_progress"}]}));
        let project =
            project([look, todos, edit, shell("sh calc.sh 40 2; echo $DROVER_AGENT"), done()]).on(model);
        project.write("calc.sh", "echo $(($1 - $2))\n");
        project.exec(&["--auto", "high", "Fix the sum"]).exits(0);
        assert_eq!(project.results().pop().unwrap().trim(), "42\n1");
        let declared = project.last_request().tool_names();
        assert_eq!(declared.contains(&"ApplyPatch".into()), !declared.contains(&"Edit".into()));
        project.assert_append_only();
    }
}

#[test]
fn edits_keep_the_bytes_that_were_not_asked_for() {
    let project = project([]);
    for (before, old, new, after) in [
        (&b"\xEF\xBB\xBFa\r\nb\r\nc"[..], "a\nb", "a\nx\nb", &b"\xEF\xBB\xBFa\r\nx\r\nb\r\nc"[..]),
        (b"caf\xE9\nn=1\n", "n=1", "n=2", b"caf\xE9\nn=2\n"),
        (b"s = 1\n", "1", r#""$$ $& $1 \n""#, b"s = \"$$ $& $1 \\n\"\n"),
    ] {
        project.write("a.txt", before);
        call(&project, "Edit", json!({"file_path": "a.txt", "old_string": old, "new_string": new}));
        assert_eq!(fs::read(project.path("a.txt")).unwrap(), after);
    }
}

#[test]
fn a_miss_shows_the_nearest_text() {
    let project = project([]);
    project.write("a.py", "import os\n\ndef total(items):\n    return sum(items)\n");
    let said =
        call(&project, "Edit", json!({"file_path": "a.py", "old_str": "def total(item):", "new_str": "x"}));
    assert_has(&said, "def total(items):");
}

#[test]
fn an_overwrite_never_loses_what_the_user_added_even_after_a_resume() {
    let project = project([]);
    let overwrite = || call(&project, "Create", json!({"file_path": "a.txt", "content": "new\n"}));
    project.write("a.txt", "old\n");
    call(&project, "Read", json!({"file_path": "a.txt"}));
    project.write("a.txt", "old\n");
    overwrite();
    assert_eq!(project.read("a.txt"), "new\n");
    project.write("a.txt", "new\nthe user's line\n");
    assert_has(&overwrite(), "changed");
    assert_eq!(project.read("a.txt"), "new\nthe user's line\n");
}

#[test]
fn a_picture_is_read_and_a_huge_one_is_scaled() {
    let project = project([]);
    project.write("wide.png", png(12_000, 60));
    call(&project, "Read", json!({"file_path": "wide.png"}));
    let blobs = project.log_path().with_file_name("blobs");
    let blob = fs::read(fs::read_dir(blobs).unwrap().next().unwrap().unwrap().path()).unwrap();
    assert_eq!(image::load_from_memory(&blob).unwrap().width(), 2000);
    assert_has(&project.last_request().body.to_string(), "\"type\":\"image\"");
}

#[test]
fn large_output_is_spilled_where_the_model_can_search_it() {
    let project = project([]);
    let said = call(&project, "Execute", json!({"command": "seq 200000"}));
    assert!(said.len() <= 30_000 && said.starts_with("1\n2\n") && said.contains("\n200000"));
    assert_lacks(&said, "\n123456\n");
    let spill = project.drover_home().join("spill");
    let file = fs::read_dir(spill).unwrap().next().unwrap().unwrap().path();
    assert_has(&said, file.to_str().unwrap());
    assert_has(&call(&project, "Grep", json!({"pattern": "^123456$", "path": file})), "123456");
    assert_has(&call(&project, "Read", json!({"file_path": file, "offset": 99_998, "limit": 3})), "100000");
}

#[test]
fn a_background_child_does_not_hold_up_the_call_or_outlive_the_run() {
    let project = project([
        shell("sleep 300 & echo $! > pid; echo up"),
        shell("kill -0 $(cat pid) && echo alive"),
        done(),
    ]);
    project.exec(&["--auto", "high", "go"]).exits(0);
    assert!(project.results()[0].starts_with("up") && project.results()[1].starts_with("alive"));
    assert!(!is_alive(project.pid_in("pid")));
}

#[test]
fn a_timeout_keeps_the_output_and_ends_the_children() {
    let project = project([]);
    let said = call(
        &project,
        "Execute",
        json!({"command": "echo step1; sleep 300 & echo $! > pid; wait", "timeout": 2}),
    );
    assert_has(&said, "step1");
    assert_has(&said.to_lowercase(), "timed out");
    wait_until("the child to die", || !is_alive(project.pid_in("pid")));
}

#[test]
fn commands_get_the_users_path_and_no_interactive_program() {
    let project =
        project([shell("echo $PATH"), shell("git commit --allow-empty; cat; git log; echo through"), done()]);
    project.write("../home/.bash_profile", "export PATH=/rebuilt");
    project.write("../home/.gitconfig", "[user]\nname = t\nemail = t@example.com\n");
    let mut command = project.exec_command(&["--auto", "high", "go"]);
    command.env("PATH", "/venv/bin:/usr/bin:/bin").env("EDITOR", "sleep 300 #").env("PAGER", "sleep 300");
    drover_testkit::Running::start(&mut command).wait().exits(0);
    assert_eq!(project.results()[0].trim(), "/venv/bin:/usr/bin:/bin");
    assert_has(&project.results()[1], "through");
}

#[test]
fn a_scripts_read_does_not_pass_for_the_models_own() {
    let project = project([]);
    project.write("a.txt", "old\n");
    call(&project, "Read", json!({"file_path": "a.txt"}));
    project.write("a.txt", "old\nmine\n");
    call(&project, "Script", json!({"code": "await tools.Read({file_path: 'a.txt'})"}));
    call(&project, "Create", json!({"file_path": "a.txt", "content": "new\n"}));
    assert_eq!(project.read("a.txt"), "old\nmine\n");
    let code = "const file_path = 'a.txt'; await tools.Create({file_path, content: (await tools.Read({file_path})).content + 'more'})";
    call(&project, "Script", json!({"code": code}));
    assert_eq!(project.read("a.txt"), "old\nmine\nmore");
}

#[test]
fn a_file_that_is_sought_in_the_wrong_folder_is_pointed_to() {
    let read = |path: &str| Step::call("Read", json!({"file_path": path}));
    let project = project([read("path/to/notes.txt"), read("path/to/other.txt"), done()]);
    project.write("notes.txt", "");
    project.exec(&["Go."]).exits(0);
    assert_has(&project.results()[0], "there is one with the path notes.txt");
    assert_has(&project.results()[1], "no such file. Check the path");
}
