//! Stored secrets are kept privately, reach the commands that name them, and reach no log, blob or request.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use drover_testkit::{MODELS, Project, Run, Running, Step};
use serde_json::json;

use crate::{assert_has, assert_lacks, done, png, project, script, shell};

const VALUE: &str = "plain words for a test";

fn set_with(project: &Project, mut command: Command, value: &str) -> Run {
    let input = project.outside().join("input");
    fs::write(&input, value).unwrap();
    Running::start(command.stdin(File::open(input).unwrap())).wait()
}

pub(crate) fn set(project: &Project, name: &str, value: &str) -> Run {
    set_with(project, project.command(&["secrets", "set", name]), value)
}

/// drover on a desktop whose keyring client is the shell script `client`.
fn on_desktop(project: &Project, client: &str, args: &[&str]) -> Command {
    let path = project.outside().join("secret-tool");
    project.shell(&format!("cat > {0} <<'END'\n#!/bin/sh\n{client}\nEND\nchmod +x {0}", path.display()));
    let mut command = project.command(args);
    command.env("PATH", format!("{}:/usr/bin:/bin", project.outside().display()));
    command.env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
    command
}

#[test]
fn without_a_keyring_values_go_to_a_private_file() {
    let project = project([]);
    assert_eq!(project.drover(&["secrets", "list"]).exits(0).stdout, "");
    assert!(!project.drover_home().exists());
    assert_has(&set(&project, "TOKEN", &format!("{VALUE}\r\n")).exits(0).stderr, "secrets.json");
    let file = project.drover_home().join("secrets.json");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&project.read(&file), &format!("\"{VALUE}\""));
    let listed = project.drover(&["secrets", "list", "--json"]).exits(0).lines();
    assert_eq!(listed, [json!({"name": "TOKEN", "storage": "file"})]);
    project.drover(&["secrets", "remove", "TOKEN"]).exits(0);
    assert_lacks(&project.read(&file), VALUE);
    assert_has(&project.drover(&["secrets", "remove", "TOKEN"]).exits(2).stderr, "no secret named TOKEN");
}

#[test]
fn unfit_names_and_values_are_refused_without_being_repeated() {
    let project = project([]);
    for args in [&["TOKEN", VALUE][..], &[&format!("TOKEN={VALUE}")], &[VALUE]] {
        assert_lacks(&project.drover(&[&["secrets", "set"], args].concat()).exits(2).stderr, VALUE);
    }
    assert_has(&set(&project, "TOKEN", "").exits(2).stderr, "empty");
    assert_has(&set(&project, "TOKEN", "abc").exits(2).stderr, "shorter than 6");
}

#[test]
#[cfg(target_os = "linux")]
fn a_keyring_holds_the_value_and_one_that_fails_or_hangs_is_passed_over() {
    let project = project([]);
    let keyring = r#"for item; do :; done; cd "$HOME"
        case $1 in store) cat > "item-$item";; lookup) cat "item-$item";; clear) rm "item-$item";; esac"#;
    let items = || project.shell("ls ~ | grep -c item- || true");
    for _replaced in 0..2 {
        let command = on_desktop(&project, keyring, &["secrets", "set", "TOKEN"]);
        assert_has(&set_with(&project, command, VALUE).exits(0).stderr, "the OS keyring");
        assert_eq!(items(), "1\n");
    }
    assert_lacks(&project.read(project.drover_home().join("secrets.json")), VALUE);
    Running::start(&mut on_desktop(&project, keyring, &["secrets", "remove", "TOKEN"])).wait().exits(0);
    assert_eq!(items(), "0\n");

    for client in ["exit 1", "exec sleep 600"] {
        let command = on_desktop(&project, client, &["secrets", "set", "TOKEN"]);
        assert_has(&set_with(&project, command, VALUE).exits(0).stderr, "secrets.json");
    }
}

#[test]
fn a_command_gets_the_secrets_that_it_names_and_no_others() {
    for flags in [&["--auto", "medium", "Go."][..], &["--skip-permissions-unsafe", "Go."]] {
        let project = project([
            shell("printf %s \"$DOOR\" > door.txt; env | grep -c ^GA.E="),
            shell("python3 -c 'import os; print(len(os.environ[\"GATE\"]))'; env | grep -c ^DO.R=; : DOORS"),
            done(),
        ]);
        set(&project, "DOOR", VALUE).exits(0);
        set(&project, "GATE", "another").exits(0);
        project.exec(flags).exits(0);
        assert_eq!(project.read("door.txt"), VALUE);
        assert_eq!(project.results(), ["0\n[Exit code 1]", "7\n0"]);
        assert_has(&project.requests()[0].user_texts().concat(), "<secrets>\nDOOR, GATE\n");
    }
}

#[test]
fn a_stored_secret_reaches_no_log_blob_spill_or_request() {
    // A quote is written one way in text and another in JSON. The ends show if any cut goes through the value.
    const WHOLE: &str = "Zq7w \"mid\" Xk3v";
    for model in MODELS {
        let project = project([]).on(model);
        set(&project, "DOOR", WHOLE).exits(0);
        project.write("AGENTS.md", WHOLE);
        project.write("long.txt", format!("{}{WHOLE}{}", "x".repeat(3994), "x".repeat(900)));
        project.write(
            "wide.txt",
            format!("A{0}{WHOLE}{1}\n{0}{WHOLE}{2}A{1}", "x".repeat(393), "y".repeat(900), "y".repeat(94)),
        );
        project.write("a.png", [&png(2, 2), WHOLE.as_bytes()].concat());
        let slowly = "printf %s \"${DOOR:0:7}\"; touch half; until test -e go; do sleep 0.01; done; echo \"${DOOR:7}\"";
        let steps = [
            shell("echo \"$DOOR\"; printf %s \"$DOOR\" | base64"),
            shell("for n in $(seq 9000); do echo \"$n $DOOR\"; done"),
            Step::call("Read", json!({"file_path": "long.txt"})),
            Step::call("Read", json!({"file_path": "a.png"})),
            Step::call("Grep", json!({"pattern": "A", "path": "wide.txt"})),
            script("console.log(JSON.stringify(await tools.Grep({pattern: 'A', path: 'wide.txt'})))"),
            script(
                "return (await tools.Read({file_path: 'AGENTS.md'})).content.toUpperCase().split('').join('')",
            ),
            script("await tools.Execute({command: 'yes \"$DOOR\" | head -999; sleep 9', timeout: 0.5})"),
            Step::call("Execute", json!({"command": slowly, "background": true})),
            shell("until test -e half; do sleep 0.01; done"),
            Step::call("Job", json!({"action": "read", "id": "job-1"})),
            shell("touch go"),
            Step::call("Job", json!({"action": "wait", "id": "job-1"})),
            Step::call("Task", json!({"subagent_type": "worker", "description": "look", "prompt": "Look."})),
            shell("cat AGENTS.md"),
            done(),
            Step::call("TodoWrite", json!({"todos": [{"content": WHOLE, "status": "completed"}]}))
                .with_text(WHOLE),
            done(),
        ];
        let log = project.drover_home().join("diagnostics");
        let flags =
            ["--auto", "medium", "-o", "json", "--log-level", "trace", "--log-file", log.to_str().unwrap()];
        let run = project
            .exec_with(steps, &[&flags[..], &["--append-system-prompt", WHOLE, WHOLE]].concat())
            .exits(0);
        project.exec_with([done()], &["--continue", "--append-system-prompt", WHOLE, "Again."]).exits(0);

        let results = project.results();
        assert_has(&results[0], "[secret:DOOR]\n[secret:DOOR]");
        assert_has(&results[1], "Cut here");
        assert_has(&results[2], "x[secret:DOOR][… line cut]");
        assert_has(&results[3], if model == MODELS[2] { "cannot see" } else { "withheld" });
        assert_has(&results[4], "x[secret:DOOR][… line cut]");
        assert_has(&results[4], "[… line cut][secret:DOOR]y");
        assert_has(&results[12], "[secret:DOOR]");
        assert_eq!(project.last_request().user_texts().concat().matches("<instructions").count(), 1);
        assert_eq!(project.log().iter().filter(|entry| entry["type"] == "configured").count(), 1);
        let kept = project.shell(
            "cd ~/.drover; find . -type f ! -name secrets.json ! -path './checkpoints/*' -exec cat {} +",
        );
        let sent: String = project.requests().iter().map(|request| request.body.to_string()).collect();
        for (place, text) in [("files", kept), ("requests", sent), ("stdout", run.stdout)] {
            for part in ["Zq7w", "Xk3v", "ZQ7W"] {
                let at =
                    text.find(part).map(|at| &text[text.floor_char_boundary(at.saturating_sub(80))..at + 4]);
                assert_eq!(at, None, "in the {place}, on {model}");
            }
        }
    }
}

#[test]
fn a_placeholder_never_overwrites_the_value() {
    let project = project([]);
    set(&project, "DOOR", VALUE).exits(0);
    project.write("app.ini", format!("door={VALUE}\nport=1\n"));
    let seen = "door=[secret:DOOR]\nport=2\n";
    let rewrite = || Step::call("Create", json!({"file_path": "app.ini", "content": seen}));
    let steps = [
        Step::call("Read", json!({"file_path": "app.ini"})),
        rewrite(),
        Step::freeform(
            "ApplyPatch",
            "*** Begin Patch\n*** Update File: app.ini\n@@\n-port=1\n+port=[secret:DOOR]\n*** End Patch",
        ),
        shell(&format!("cat > app.ini <<'END'\n{seen}END")),
        script(
            "const {content} = await tools.Read({file_path: 'app.ini'});
            await tools.Create({file_path: 'app.ini', content: content.toUpperCase()})",
        ),
        Step::call("Edit", json!({"file_path": "app.ini", "old_str": "port=1", "new_str": "port=2"})),
        done(),
    ];
    project.exec_with(steps, &["--auto", "medium", "Go."]).exits(0);
    project.results()[1..5].iter().for_each(|result| assert_has(result, "only stands for a value"));
    project.drover(&["secrets", "remove", "DOOR"]).exits(0);
    project.exec_with([rewrite(), done()], &["--auto", "medium", "--continue", "Go."]).exits(0);
    assert_eq!(project.read("app.ini"), format!("door={VALUE}\nport=2\n"));
}

#[test]
fn a_secret_that_is_stored_during_a_session_is_masked_from_then_on() {
    let project = project([shell("echo $$ > pid; until test -e go; do sleep 0.01; done; cat go"), done()]);
    let running = project.start(&["--auto", "medium", "Go."]);
    project.pid_in("pid");
    set(&project, "DOOR", VALUE).exits(0);
    project.shell(&format!("echo {VALUE} > soon && mv soon go"));
    running.wait().exits(0);
    assert_eq!(project.results(), ["[secret:DOOR]"]);
}
