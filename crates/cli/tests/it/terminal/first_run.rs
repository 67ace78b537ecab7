//! From no model to a working one, and `drover auth`.

use std::io::Write;
use std::process::Stdio;

use drover_testkit::{Run, Running};

use super::*;
use crate::{assert_has, assert_lacks, done};

const KEY: &str = "made-up-key-0123456789";

fn auth(project: &Project, args: &[&str], piped: &str) -> Run {
    let mut running = Running::start(project.bare(&[&["auth"], args].concat()).stdin(Stdio::piped()));
    // A command that refuses its arguments reads nothing.
    let _ = running.child.stdin.take().unwrap().write_all(piped.as_bytes());
    running.wait()
}

#[test]
fn a_local_server_is_found_picked_and_remembered() {
    let project = project([done()]);
    let mut drover = project.bare(&["Say hello"]);
    drover.env("LLAMACPP_BASE_URL", project.server.url());
    let terminal = launch(drover);
    terminal.sees("drover needs a model").looks_like("first-run").press("2").sees("No server answers");
    project.server.route("/v1/models", json!({"data": [{"id": "small"}]}));
    terminal.press(ENTER).sees("llamacpp/small").press("2").sees("Models on this machine").press(ENTER);
    terminal.finishes("Done.");
    assert_has(&last_said(&project), "Say hello");
    assert_eq!(project.last_request().body["model"], "small");
    assert_has(&project.read(project.drover_home().join("settings.json")), "llamacpp/small");
}

#[test]
fn a_pasted_key_is_checked_and_stored_and_never_shown() {
    let project = project([done(), done()]);
    let keyless = |args: &[&str]| {
        let mut drover = project.bare(args);
        drover.env("ANTHROPIC_BASE_URL", project.server.url());
        drover
    };
    let terminal = launch(keyless(&["--model", "nowhere/at-all"]));
    let offer = |key: &str| {
        terminal
            .sees("drover needs a model")
            .press("1")
            .sees("Whose key")
            .press("1")
            .sees("Paste your anthropic key");
        terminal.paste(key).sees("•••").press(ENTER)
    };
    project.server.route_status("/v1/models", 401);
    offer(KEY).sees("anthropic refuses that key");
    assert_eq!(auth(&project, &["list"], "").exits(0).stdout, "");

    project.server.route("/v1/models", json!({"data": []}));
    offer(&format!(" \"{KEY}\"\n")).sees(READY).ask("Go", "Done.");
    assert_eq!(terminal.screen().received(KEY), 0);
    assert_lacks(&project.read(project.log_path()), KEY);

    Running::start(&mut keyless(&["exec", "Again"])).wait().exits(0);
    assert!(project.requests().iter().all(|request| request.headers["x-api-key"] == KEY));
}

#[test]
fn giving_up_on_a_model_leaves_quietly() {
    let project = project([]);
    let mut terminal = launch(project.bare(&[]));
    terminal.sees("drover needs a model").press(ESC);
    assert_eq!(terminal.exit_code(), Some(0));
    assert!(terminal.is_restored());
}

#[test]
fn a_stored_key_serves_until_it_is_removed_and_the_environment_comes_first() {
    let project = project([done(), done()]);
    auth(&project, &["set", "Anthropic"], &format!("{KEY}\r\n")).exits(0);
    let listed = auth(&project, &["list", "--json"], "").exits(0).lines();
    assert_eq!(listed, [json!({"provider": "anthropic", "variable": null, "storage": "file"})]);
    let chosen = || Running::start(&mut project.bare(&["models", "default"])).wait();
    assert_has(&chosen().exits(0).stdout, "anthropic/");

    project.exec(&["Go"]).exits(0);
    assert_eq!(project.last_request().headers["x-api-key"], "test-key-anthropic");
    let mut gateway = project.exec_command(&["Go"]);
    Running::start(gateway.env_remove("ANTHROPIC_API_KEY").env("ANTHROPIC_AUTH_TOKEN", "a-token"))
        .wait()
        .exits(0);
    assert_eq!(project.last_request().headers.get("x-api-key"), None);

    auth(&project, &["remove", "anthropic"], "").exits(0);
    auth(&project, &["remove", "anthropic"], "").exits(2);
    assert_has(&chosen().exits(2).stderr, "drover auth set");
}

#[test]
fn what_is_no_key_is_refused_and_not_repeated() {
    let project = project([]);
    let assignment = format!("OPENAI_API_KEY={KEY}");
    for (args, piped) in [
        (&["set", "openai", KEY][..], ""),
        (&["set", KEY], ""),
        (&["set", "openai"], "\n"),
        (&["set", "openai"], &assignment),
    ] {
        assert_lacks(&auth(&project, args, piped).exits(2).stderr, KEY);
    }
    assert_eq!(auth(&project, &["list"], "").stdout, "");
}
