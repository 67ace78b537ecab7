//! The sandbox through the real binary, run by a user who is not root.
//!
//! The tests that need more than a bare machine are ignored, and `.ci/run` runs them. Those of `drover-host` go
//! further into what each limit holds against, and run cargo, npm and pip.

mod exits;
mod extensions;
mod files;
mod idle;
mod network;
mod start;

use std::os::unix::fs::PermissionsExt;

use drover_testkit::{Project, Step};
use serde_json::json;

use crate::{assert_has, assert_lacks, done, project, script, shell};

const MEDIUM: &[&str] = &["--auto", "medium", "go"];
const HIGH: &[&str] = &["--auto", "high", "go"];

/// A repository of one commit, with an empty folder `../other` beside it.
fn site() -> Project {
    let project = project([]).unprivileged();
    project.shell(
        "git config --global user.name Ann; git config --global user.email ann@a.test
        echo one >file; git add file; git commit -qm one; mkdir ../other",
    );
    project
}

/// Writes a bash script into `../bin`, and returns its path.
fn program(project: &Project, name: &str, text: &str) -> String {
    let path = project.outside().join("bin").join(name);
    project.write(&path, format!("#!/bin/bash\n{text}\n"));
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    path.to_str().unwrap().into()
}

/// As [`program`], found first on `PATH`.
fn install(project: &mut Project, name: &str, text: &str) {
    program(project, name, text);
    project.env.insert("PATH", format!("{}/bin:/usr/local/bin:/usr/bin:/bin", project.outside().display()));
}

/// A command that runs `text` where the policy cannot read it, so that only the sandbox stands in its way.
fn unread(project: &Project, text: &str) -> String {
    let number = std::fs::read_dir(project.outside().join("bin")).map_or(0, Iterator::count);
    program(project, &format!("step{number}"), text)
}

/// Has the model run each of these as an [`unread`] command, and end its turn.
fn plan(project: &Project, texts: &[&str]) {
    project.server.push(texts.iter().map(|text| shell(&unread(project, text))).chain([done()]));
}

/// What the model was shown, with `@` for the folder that holds the repository and the home.
fn results(project: &Project) -> Vec<String> {
    let top = project.outside().to_str().unwrap();
    project.results().iter().map(|result| result.replace(top, "@")).collect()
}

#[test]
#[ignore = "needs bubblewrap"]
fn every_command_of_the_agent_and_its_subagents_is_confined_and_has_no_key() {
    let mut project = site();
    let keys = ["ANTHROPIC_AUTH_TOKEN", "OPENROUTER_API_KEY", "BRAVE_API_KEY"];
    project.env.extend(keys.map(|name| (name, "test-key-other".into())));
    project.env.insert("MINE", "kept".into());
    let probe =
        unread(&project, "echo user $(id -u) $MINE; env | grep test-key; touch ~/escaped 2>&1 | cut -d: -f3");
    let task = |worktree| {
        Step::call("Task", json!({"subagent_type": "worker", "prompt": "x", "worktree": worktree}))
    };
    let routes = [
        vec![shell(&probe)],
        vec![script(&format!("return (await tools.Execute({{command: '{probe}'}})).stdout"))],
        vec![Step::call("Execute", json!({"command": probe, "background": true})), done()],
        vec![Step::call("Execute", json!({"command": probe, "tty": true})), done()],
        vec![task(false), shell(&probe), done()],
        vec![task(true), shell(&probe), done()],
    ];
    for steps in routes {
        let before = project.requests().len();
        project.exec_with(steps.into_iter().chain([done()]), HIGH).exits(0);
        let seen: String =
            project.requests()[before..].iter().map(|request| request.body.to_string()).collect();
        for part in [" kept", "Read-only file system"] {
            assert_has(&seen, part);
        }
        for part in ["user 0", "test-key"] {
            assert_lacks(&seen, part);
        }
    }
    assert!(!project.path("../home/escaped").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn git_works_in_the_sessions_worktree_and_in_a_subagents() {
    let project = site();
    let work = |name| {
        shell(&format!(
            "mkdir a; echo x >a/{name}; git add a; git mv a/{name} .; git commit -qm {name}; rmdir a"
        ))
    };
    project.exec_with([work("session"), done()], &[&["--worktree", "topic"], MEDIUM].concat()).exits(0);
    assert_eq!(results(&project), ["[No output]"]);
    let task = Step::call("Task", json!({"subagent_type": "worker", "prompt": "x", "worktree": true}));
    project.exec_with([task, work("subagent"), done(), done()], MEDIUM).exits(0);
    assert_eq!(
        project.shell("git log --all --format=%s | sort; git status --short"),
        "one\nsession\nsubagent\n"
    );
}

#[test]
#[ignore = "needs bubblewrap, npm and pytest"]
fn a_projects_tests_run_unasked_at_medium() {
    let project = site();
    project.write("package.json", r#"{"scripts": {"test": "node -p 6*7"}}"#);
    project.write("../home/.npmrc", "offline=true\naudit=false\n");
    project.write("test_it.py", "def test_it(tmp_path):\n    (tmp_path / 'a').write_text('a')\n");
    let commands = ["npm install && npm test", "/usr/bin/python3 -m pytest -q", "npm get update-notifier"];
    project.exec_with(commands.map(shell).into_iter().chain([done()]), MEDIUM).exits(0);
    assert_has(&results(&project)[0], "42");
    assert_has(&results(&project)[1], "1 passed");
    assert_has(&results(&project)[2], "false");
    assert_ne!(project.shell("ls ~/.npm"), "");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_cannot_reach_the_daemon_or_its_tokens() {
    let project = site();
    project.token("ann", "manager");
    let _daemon = drover_testkit::Daemon::start(&project, &[]);
    let connect = r#"python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"#;
    let probe = format!(
        "{connect} ~/.drover/daemon/socket && echo reached; cat ~/.drover/daemon/tokens/*; echo tried"
    );
    assert_has(&project.shell(&probe), "reached");
    plan(&project, &[&probe]);
    project.exec(HIGH).exits(0);
    assert_has(&results(&project)[0], "tried");
    ["reached", "manager"].into_iter().for_each(|part| assert_lacks(&results(&project)[0], part));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_runs_once_though_a_socket_that_is_to_be_hidden_goes_as_it_starts() {
    let (mut project, real) = (site(), "/usr/bin/bwrap");
    let socket = project.outside().join("other/socket");
    let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    // It deletes the socket after drover has listed it, and before bwrap covers it.
    let late = format!(r#"[[ "$*" = *read\ -r* ]] && rm -f {}; exec {real} "$@""#, socket.display());
    install(&mut project, "bwrap", &late);
    plan(&project, &["echo ran | tee -a log; echo warned >&2"]);
    project.exec(MEDIUM).exits(0);
    assert_eq!(
        (results(&project), project.read("log"), socket.exists()),
        (vec!["ran\nwarned".into()], "ran\n".into(), false)
    );
}
