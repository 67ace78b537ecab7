//! Makes a computer of a machine that the user can log in to, and undoes that.

use std::fs::File;
use std::path::Path;
use std::process::Stdio;

use super::record::Relay;
use super::ssh::{self, Login, PROGRAMS};
use super::{Build, Computer};
use crate::exit::{Exit, Failure};
use crate::{relay, terminal};

/// The file may end without a line break, hence the empty line.
const AUTHORIZE: &str = r#"set -e; umask 077; mkdir -p "$HOME"/.ssh; cd "$HOME"/.ssh; touch authorized_keys
grep -qF "$key" authorized_keys || printf '\n%s\n' "$key" >>authorized_keys"#;

/// grep's status is 1 when no line is left.
const REVOKE: &str = r#"set -e; umask 077; cd "$HOME"/.ssh
grep -vF "$key" authorized_keys >authorized_keys.drover || [ $? = 1 ]
cat authorized_keys.drover >authorized_keys; rm authorized_keys.drover"#;

/// A build replaces the last only once it has run. The same build is left in place, under the daemon that runs it.
const INSTALL: &str = r#"set -e; umask 077; mkdir -p "$programs"; cd "$programs"; trap 'rm -f drover.$$' EXIT
cat >drover.$$; chmod 755 drover.$$
./drover.$$ --version >/dev/null || { echo "This build does not run on $(uname -sm). Give --binary one that does." >&2; exit 1; }
if ! cmp -s drover.$$ drover; then
    ! ./drover daemon status >/dev/null 2>&1 || echo "warning: its daemon runs the earlier build until you restart it" >&2
    mv drover.$$ drover
fi
echo "$HOME""#;

pub(super) fn add(
    name: &str,
    destination: String,
    identity: Option<&Path>,
    relay: Option<String>,
    build: &Build,
) -> Result<Exit, Failure> {
    let binary = open(build)?;
    let relay = relay.map(|url| relay::token().map(|token| Relay { url, token })).transpose()?;
    if let Some(mut known) = Computer::find(name)? {
        if known.destination != destination {
            let other = known.destination;
            return Err(Failure::usage(format!(
                "{name} is {other} already. Remove it, or choose another name"
            )));
        }
        known.relay = relay.or(known.relay);
        known.save()?;
        return install(known, binary);
    }
    if let Some(key) = identity {
        File::open(key).map_err(|error| Failure::unreadable(key, error))?;
    }
    let mut computer = Computer::prepare(name)?;
    (computer.destination, computer.relay) = (destination, relay);
    // The tunnel is another process, which reads the record.
    computer.save()?;
    let mut login = Login::meeting(&computer, true)?;
    if let Some(key) = identity {
        login = login.with_key(key);
    }
    let authorized = login.ask("log in and add a key", &about_key(&computer, AUTHORIZE)?, Stdio::null());
    authorized.inspect_err(|_| computer.unlist())?;
    install(computer, binary)
}

pub(super) fn open(build: &Build) -> Result<File, Failure> {
    let path = build.binary.clone().map_or_else(std::env::current_exe, Ok).map_err(Failure::runtime)?;
    File::open(&path).map_err(|error| Failure::unreadable(&path, error))
}

/// Installs `binary` with the computer's own key, and starts its daemon unless that runs.
pub(super) fn install(mut computer: Computer, binary: File) -> Result<Exit, Failure> {
    let Computer { name, destination, .. } = &computer;
    terminal::note(&format!("Installing drover on {destination}."));
    let again = format!("To try again: drover computer add {name} {destination}");
    let again = |failure: Failure| Failure::runtime(format!("{}. {again}", failure.message));
    // A host that `create` gave up waiting for has not been met yet.
    let login = Login::meeting(&computer, computer.home.is_none())?.with_key(&computer.key());
    let home =
        login.ask("install drover", &format!("programs={PROGRAMS}\n{INSTALL}"), binary).map_err(again)?;
    computer.home = Some(home.into());
    computer.save()?;
    let start = ssh::drover(["daemon", "start"])?;
    let status = Login::to(&computer)?.ask("start the daemon", &start, Stdio::null()).map_err(again)?;
    terminal::print_lines([format!("{} is ready. {status}", computer.name)])
}

pub(super) fn remove(name: &str) -> Result<Exit, Failure> {
    let computer = Computer::named(name)?;
    let revoke =
        || Login::to(&computer)?.ask("remove the key", &about_key(&computer, REVOKE)?, Stdio::null());
    // The machine may be gone, and without its private half the key opens nothing.
    if let Err(Failure { message, .. }) = revoke() {
        let comment = format!("drover-{}", computer.name);
        terminal::note(&format!(
            "warning: {message}. It is the line of authorized_keys that ends in {comment}"
        ));
    }
    computer.forget().map(|()| Exit::Done)
}

fn about_key(computer: &Computer, script: &str) -> Result<String, Failure> {
    Ok(format!("key={}\n{script}", ssh::quote(computer.public_key()?.as_ref())?))
}
