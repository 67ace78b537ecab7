//! The daemon, through the real binary: its life, and sessions that outlast their clients.

mod access;
mod lending;
mod sdks;

use std::os::unix::fs::PermissionsExt;

use drover_testkit::{Daemon, Project, Rpc, Step, is_alive, wait_until};
use serde_json::{Value, json};

use crate::{assert_has, configure, done, shell};

/// With no sandbox, so that it asks the same on every machine.
fn project(steps: impl IntoIterator<Item = Step>) -> Project {
    let project = crate::project(steps);
    configure(&project, json!({"sandbox": {"enabled": false}}));
    project
}

fn resume(client: &mut Rpc, session: &str) -> Value {
    client.call("session/open", json!({"resume": session}))
}

fn answer(client: &mut Rpc, session: &str, asked: &Value, answer: &str) {
    let message = json!({"operate": {"type": "answer", "id": asked["id"], "answer": answer}});
    client.call("session/send", json!({"session": session, "message": message}));
}

fn activity(client: &mut Rpc) -> Value {
    client.call("session/list", json!({}))[0]["activity"].clone()
}

#[test]
fn it_starts_once_says_how_it_stands_and_stops() {
    let project = project([]);
    assert_has(&project.drover(&["daemon", "status"]).exits(1).stderr, "no daemon");
    let started = project.drover(&["daemon", "start"]).exits(0).stdout;
    let again = project.drover(&["daemon", "start"]).stdout;
    let elsewhere = project.drover(&["daemon", "start", "--listen", "1"]);
    let status = project.drover(&["daemon", "status", "--json"]).json();
    let mode =
        project.drover_home().join("daemon/socket").metadata().map(|socket| socket.permissions().mode());
    let bridged =
        Rpc::spawn(project.command(&["daemon", "connect"])).introduced().call("daemon/status", json!({}));
    project.drover(&["daemon", "stop"]).exits(0);

    assert_has(&started, "http://127.0.0.1:");
    assert_eq!((again, mode.unwrap() & 0o777, &bridged["pid"]), (started, 0o600, &status["pid"]));
    assert_has(&elsewhere.exits(2).stderr, "running already");
    wait_until("its exit", || !is_alive(status["pid"].as_u64().unwrap() as u32));
    assert_has(&project.drover(&["daemon", "stop"]).exits(0).stdout, "No daemon");
}

#[test]
fn a_private_daemon_runs_turns_and_ends_with_its_input() {
    let project = project([Step::text("One."), Step::text(r#"{"count": 2}"#)]);
    let mut client = Rpc::spawn(project.command(&["daemon", "stdio"])).introduced();
    let (session, unused) = (client.open(&project, json!({})), client.open(&project, json!({})));
    assert_ne!(session, unused);
    assert_eq!(client.run(&session, "First")["summary"]["answer"], "One.");
    let prompt = json!({"text": "Count", "output_schema": {"type": "object", "required": ["count"]}});
    let ending = client.call("session/prompt", json!({"session": session, "prompt": prompt}));
    assert_eq!(ending["summary"]["output"], json!({"count": 2}));
    let heard = client.entries(&session);
    assert_eq!(client.hang_up(), Some(0));
    assert_eq!((project.sessions().len(), project.log()), (1, heard));
    assert!(!project.drover_home().join("daemon/socket").exists());
}

#[test]
fn a_question_outlasts_its_client_and_any_of_several_may_answer() {
    let project = project([shell("touch made"), done()]);
    let daemon = Daemon::start(&project, &[]);
    let mut first = daemon.owner();
    let session = first.open(&project, json!({"attended": true, "autonomy": "off"}));
    first.prompt(&session, "Go");
    let asked = first.entry("asked");
    assert_eq!(asked["question"]["call"], first.entry("replied")["reply"]["calls"][0]["id"]);
    let mut had = first.entries(&session);
    drop(first);

    let (mut back, mut other, mut watcher) =
        (daemon.owner(), daemon.dial(&project.token("bo", "manager")), daemon.owner());
    assert_eq!(activity(&mut back), "asking");
    back.call("session/open", json!({"resume": session, "after": asked["seq"]}));
    watcher.call("session/watch", json!({"session": session}));
    assert_eq!(resume(&mut other, &session[..session.len() - 4])["was_hosted"], true);
    assert_eq!(other.entry("asked"), asked);
    answer(&mut other, &session, &asked, "approve");
    [&mut back, &mut other, &mut watcher].into_iter().for_each(|client| drop(client.entry("stopped")));
    assert!(project.path("made").exists());
    had.extend(back.entries(&session));
    assert_eq!([had, other.entries(&session), watcher.entries(&session)], [(); 3].map(|()| project.log()));
}

#[test]
fn a_client_that_stops_reading_holds_up_nobody_and_then_gets_every_entry() {
    let calls = "for (let n = 0; n < 1500; n++) await tools.Read({file_path: 'a.txt'})";
    let project = project([crate::script(calls), done()]);
    project.write("a.txt", "words ".repeat(100));
    let daemon = Daemon::start(&project, &[]);
    let (mut quick, mut slow) = (daemon.owner(), daemon.owner());
    let session = quick.open(&project, json!({}));
    resume(&mut slow, &session);
    assert_eq!(quick.run(&session, "Go")["cause"], "completed");
    slow.entry("stopped");
    let log = project.log();
    assert!(log.len() > 3000);
    assert!(slow.entries(&session) == log && quick.entries(&session) == log);
}

#[test]
fn after_a_kill_every_session_resumes_within_its_old_bounds() {
    let project = project([Step::text("Rested."), shell("echo $$ >pid; sleep 600")]);
    let mut daemon = Daemon::start(&project, &[]);
    let mut client = daemon.owner();
    let idle =
        client.open(&project, json!({"disabled_tools": ["Execute"], "append_system_prompt": "Be terse."}));
    client.run(&idle, "Rest");
    let busy = client.open(&project, json!({"autonomy": "high"}));
    client.prompt(&busy, "Work");
    let command = project.pid_in("pid");
    daemon.running.child.kill().unwrap();
    daemon.running.child.wait().unwrap();
    wait_until("the command's end", || !is_alive(command));

    let (address, daemon) = (daemon.address.clone(), Daemon::start(&project, &[]));
    assert_eq!(daemon.address, address);
    let mut client = daemon.owner();
    project.server.push([done(), shell("touch again"), done()]);
    for session in [&idle, &busy] {
        assert_eq!(resume(&mut client, session)["was_hosted"], false);
        assert_eq!(client.run(session, "Go on")["cause"], "completed");
    }
    let requests = project.requests();
    assert_eq!((requests[2].extends(&requests[0]), requests[3].extends(&requests[1])), (Ok(()), Ok(())));
    assert!(project.path("again").exists() && !requests[2].tool_names().contains(&"Execute".into()));
}

#[test]
fn options_stored_in_format_1_still_bind_a_session() {
    let project = project([done(), done()]);
    project.exec(&["Go"]).exits(0);
    project.write(project.log_path().with_file_name("hosting.json"), include_str!("fixtures/hosting-1.json"));
    let daemon = Daemon::start(&project, &[]);
    let (mut client, session) =
        (daemon.owner(), project.sessions()[0]["session_id"].as_str().unwrap().to_owned());
    resume(&mut client, &session);
    client.run(&session, "More");
    assert_has(&project.last_request().body.to_string(), "Speak like a sailor.");
    client.until(|heard| heard["params"]["message"]["status"]["autonomy"] == "low");
}

#[test]
fn a_hosted_session_is_no_other_processes_until_it_is_closed() {
    let project = project([shell("touch made"), done(), done()]);
    let daemon = Daemon::start(&project, &[]);
    let mut client = daemon.owner();
    let session = client.open(&project, json!({}));
    client.run(&session, "Go");
    assert_eq!(client.entry("call_ended")["outcome"], "denied");
    assert_ne!(project.exec(&["--continue", "More"]).code, Some(0));
    client.call("session/close", json!({"session": session}));
    client.until(|heard| heard["params"]["message"].get("closed").is_some());
    assert_eq!(activity(&mut client), "saved");

    client.heard.clear();
    client.call("session/watch", json!({"session": session, "after": project.log().last().unwrap()["seq"]}));
    project.exec(&["--continue", "More"]).exits(0);
    assert_eq!(client.entry("prompted")["text"], "More");
}

#[test]
fn a_prompt_steers_a_running_turn_and_a_cancel_ends_it() {
    let project = project([shell("echo $$ >pid; until [ -e go ]; do sleep 0.01; done"), Step::silence()]);
    let daemon = Daemon::start(&project, &[]);
    let mut client = daemon.owner();
    let session = client.open(&project, json!({"autonomy": "high"}));
    let first = client.prompt(&session, "Go");
    project.pid_in("pid");
    let second = client.prompt(&session, "And hurry");
    client.until(|heard| heard["params"]["message"]["update"]["entry"]["text"] == "And hurry");
    project.write("go", "");
    wait_until("the second request", || project.server.requests().len() == 2);
    client.call("session/send", json!({"session": session, "message": {"operate": {"type": "cancel"}}}));
    for request in [first, second] {
        assert_eq!(client.outcome(request).unwrap()["cause"], "interrupted");
    }
    assert_has(&project.last_request().body.to_string(), "And hurry");
}

#[test]
fn bad_requests_are_named_and_leave_nothing_behind() {
    let project = project([]);
    let mut client = Rpc::spawn(project.command(&["daemon", "stdio"]));
    assert_has(&client.refusal("session/list", json!({})).to_string(), "must come first");
    assert_has(&client.refusal("initialize", json!({"protocol": 99})).to_string(), "Upgrade");
    let mut client = client.introduced();
    for (method, params, code, words) in [
        ("session/nope", json!({}), -32601, "no method named session/nope"),
        ("session/open", json!({}), -32602, "needs `cwd`"),
        ("session/open", json!({"cwd": "relative"}), -32602, "absolute"),
        ("session/open", json!({"cwd": project.dir, "options": {"autonmy": "low"}}), -32602, "autonmy"),
        ("session/open", json!({"cwd": project.dir, "options": {"model": "nobody/nothing"}}), 1, "nobody"),
        ("session/open", json!({"cwd": project.dir, "options": {"disabled_tools": ["Nope"]}}), 1, "Nope"),
        ("session/open", json!({"resume": "../../etc"}), -32602, "subagent"),
        ("session/watch", json!({"session": "absent"}), 3, "no session"),
        ("session/prompt", json!({"session": "absent", "prompt": {"text": "Go"}}), 3, "not open"),
    ] {
        let error = client.refusal(method, params);
        assert_eq!(error["code"], code, "{error}");
        assert_has(&error.to_string(), words);
    }
    for (text, code) in [("{nope", -32700), ("[]", -32600), (&"[".repeat(10_000), -32700)] {
        client.write(text);
        assert_eq!(client.read().unwrap()["error"]["code"], code);
    }
    assert_eq!(client.call("session/list", json!({})), json!([]));
}
