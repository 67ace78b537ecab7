//! `drover computer create`: has the user's own command make a machine, and waits for it to boot.

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use super::ssh::{self, Login};
use super::{Build, Computer, record, setup};
use crate::exit::{Exit, Failure};
use crate::terminal;

/// The account that cloud-init makes.
const USER: &str = "drover";
const BOOT: Duration = Duration::from_secs(5 * 60);
const POLL: Duration = Duration::from_secs(2);

pub(super) fn create(name: &str, provisioner: &[OsString], build: &Build) -> Result<Exit, Failure> {
    let binary = setup::open(build)?;
    if Computer::find(name)?.is_some() {
        return Err(Failure::usage(format!("{name} exists already. Remove it, or choose another name")));
    }
    let mut computer = Computer::prepare(name)?;
    let cloud_init = computer.folder.join("cloud-init.yaml");
    std::fs::write(&cloud_init, user_data(&computer.public_key()?))
        .map_err(|error| computer.unwritable(&error))?;

    let (program, arguments) = provisioner.split_first().expect("it is required");
    let mut command = Command::new(program);
    command.args(arguments).env("DROVER_COMPUTER", name).env("DROVER_CLOUD_INIT", &cloud_init);
    let (output, program) =
        (command.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output(), program.display());
    let output = output.map_err(|error| Failure::usage(format!("cannot run {program}: {error}")))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let mut lines: Vec<_> = printed.trim().lines().collect();
    let address = lines.pop_if(|_| output.status.success()).unwrap_or_default().trim();
    lines.into_iter().for_each(terminal::note);
    if !output.status.success() {
        return Err(Failure::runtime(format!("{program} failed, with {}", output.status)));
    }
    let address = address.strip_prefix("ssh://").unwrap_or(address);
    let account = if address.contains('@') { address.into() } else { format!("{USER}@{address}") };
    computer.destination = record::destination(&account).map_err(|_| {
        Failure::runtime(format!(
            "the last line from {program} must be the machine's address, and is {address:?}. If it made a machine, \
             run: drover computer add {name} {USER}@HOST --identity {}",
            computer.key().display()
        ))
    })?;
    computer.save()?;
    await_boot(&computer)?;
    setup::install(computer, binary)
}

/// JSON is YAML too. It holds nothing secret, since any process on the machine may be able to read it.
fn user_data(public_key: &str) -> String {
    let account =
        json!({"name": USER, "shell": "/bin/bash", "lock_passwd": true, "ssh_authorized_keys": [public_key]});
    format!(
        "#cloud-config\n{:#}\n",
        json!({"users": ["default", account], "packages": ["bubblewrap", "git"]})
    )
}

fn await_boot(computer: &Computer) -> Result<(), Failure> {
    let (Computer { name, destination, .. }, began) = (computer, Instant::now());
    terminal::note(&format!("Waiting for {destination} to boot."));
    loop {
        let login = Login::meeting(computer, true)?.with_key(&computer.key()).with(["-oBatchMode=yes"]);
        let tried = login.running("true").output().map_err(|error| ssh::missing("ssh", &error))?;
        let said = String::from_utf8_lossy(&tried.stderr);
        if tried.status.success() {
            return Ok(());
        }
        // An address that a cloud hands out again may be in the user's own list, with its last owner's key.
        if began.elapsed() > BOOT || said.contains("Host key verification failed") {
            return Err(Failure::runtime(format!(
                "cannot log in to {destination}: {}\nTo try again: drover computer add {name} {destination}",
                said.trim()
            )));
        }
        std::thread::sleep(POLL);
    }
}
