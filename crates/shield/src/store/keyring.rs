//! Reaches the OS keyring through the system's own client: `secret-tool`, or `security` on macOS.
//!
//! A child process can be given up on, which a library call that waits for a dialog cannot. Values travel on its
//! standard streams, never in arguments, and as base64, which both clients pass through unchanged.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

const SERVICE: &str = "drover";
const PATIENCE: Duration = Duration::from_secs(5);
const ON_MACOS: bool = cfg!(target_os = "macos");
/// `security` reads lines of 4,096 bytes and `secret-tool` values of 8,192.
const LONGEST: usize = if ON_MACOS { 3_800 } else { 8_000 };

pub(super) fn put(account: &str, value: &str) -> Result<(), String> {
    let encoded = STANDARD.encode(value);
    if encoded.len() > LONGEST {
        return Err("the value is too long".into());
    }
    if ON_MACOS {
        ask(&["-i"], &format!("add-generic-password -s {SERVICE} -a {account} -w {encoded}\n"))?;
    } else {
        let label = format!("--label={SERVICE}: {account}");
        ask(&["store", &label, "service", SERVICE, "account", account], &encoded)?;
    }
    // `security -i` exits with 0 whatever became of its commands.
    if get(account)? == value { Ok(()) } else { Err("it gave another value back".into()) }
}

pub(super) fn get(account: &str) -> Result<String, String> {
    let printed = match ON_MACOS {
        true => ask(&["find-generic-password", "-s", SERVICE, "-a", account, "-w"], ""),
        false => ask(&["lookup", "service", SERVICE, "account", account], ""),
    }?;
    let bytes = STANDARD.decode(printed.trim()).ok().filter(|bytes| !bytes.is_empty());
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| "its item is damaged".into())
}

pub(super) fn delete(account: &str) -> Result<(), String> {
    match ON_MACOS {
        true => ask(&["delete-generic-password", "-s", SERVICE, "-a", account], ""),
        false => ask(&["clear", "service", SERVICE, "account", account], ""),
    }
    .map(drop)
}

fn ask(arguments: &[&str], input: &str) -> Result<String, String> {
    // With no address, the client would start a bus and a keyring of its own.
    if !ON_MACOS && std::env::var_os("DBUS_SESSION_BUS_ADDRESS").is_none_or(|address| address.is_empty()) {
        return Err("this is not a desktop session".into());
    }
    let program = if ON_MACOS { "/usr/bin/security" } else { "secret-tool" };
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(|error| format!("{program} does not start ({error})"))?;
    let (pipes, input) = (child.stdin.take().zip(child.stdout.take()), input.to_owned());
    let (sender, answer) = mpsc::channel();
    std::thread::spawn(move || {
        let Some((mut stdin, mut stdout)) = pipes else { return };
        // A client that refuses the input says so with its exit code.
        let _ = stdin.write_all(input.as_bytes());
        drop(stdin);
        let mut printed = String::new();
        let _ = sender.send(stdout.read_to_string(&mut printed).map(|_| printed));
    });
    let Ok(printed) = answer.recv_timeout(PATIENCE) else {
        let _ = child.kill();
        let _ = child.wait();
        return Err(format!("it did not answer in {} s", PATIENCE.as_secs()));
    };
    match (child.wait(), printed) {
        (Ok(status), Ok(printed)) if status.success() => Ok(printed),
        _ => Err("it is locked, or has no such item".into()),
    }
}
