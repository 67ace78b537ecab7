//! Stored secrets are kept privately, reach the commands that name them, and reach no log, blob or request.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use drover_testkit::{Project, Run, Running};
use serde_json::json;

use crate::{assert_has, assert_lacks, project};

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
