//! Words the `ssh` commands that reach a computer. The user's own ssh configuration applies beneath them.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::Computer;
use crate::exit::Failure;

/// Where drover is installed on a computer, as its shell reads it.
pub(super) const PROGRAMS: &str = "\"$HOME\"/.drover/bin";
pub(super) const KNOWN_HOSTS: &str = "known_hosts";

/// An `ssh` that has yet to be told where to go.
pub(super) struct Login {
    ssh: Command,
    destination: String,
}

impl Login {
    /// With the computer's own key. It never prompts, and refuses a host whose key is new or has changed.
    pub(super) fn to(computer: &Computer) -> Result<Self, Failure> {
        Ok(Self::meeting(computer, false)?.with_key(&computer.key()).with(["-oBatchMode=yes"]))
    }

    /// With whatever ssh would log in by. If `is_new`, the key of a host that is not known yet is kept.
    pub(super) fn meeting(computer: &Computer, is_new: bool) -> Result<Self, Failure> {
        let users = std::env::home_dir().map(|home| home.join(".ssh").join(KNOWN_HOSTS));
        let known: Vec<_> =
            [computer.folder.join(KNOWN_HOSTS)].into_iter().chain(users).map(|file| option(&file)).collect();
        let login = Self { ssh: Command::new("ssh"), destination: computer.destination.clone() }
            .with([format!("-oUserKnownHostsFile={}", known.join(" "))])
            .with([if is_new { "-oStrictHostKeyChecking=accept-new" } else { "-oStrictHostKeyChecking=yes" }])
            // A shared connection would skip both keys, and the other two would change what is run and how.
            .with(["-oControlPath=none", "-oRemoteCommand=none", "-oRequestTTY=no"])
            .with(["-oConnectTimeout=20", "-oServerAliveInterval=15"]);
        if computer.relay.is_none() {
            return Ok(login);
        }
        let drover = std::env::current_exe().map_err(Failure::runtime)?;
        let drover = quote(drover.as_os_str())?.replace('%', "%%");
        Ok(login.with([format!("-oProxyCommand={drover} computer tunnel {}", computer.name)]))
    }

    pub(super) fn with_key(self, key: &Path) -> Self {
        self.with([format!("-oIdentityFile={}", option(key)), "-oIdentitiesOnly=yes".into()])
    }

    pub(super) fn with(mut self, flags: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.ssh.args(flags);
        self
    }

    pub(super) fn command(mut self) -> Command {
        self.ssh.arg("--").arg(self.destination);
        self.ssh
    }

    /// `script` is for the account's shell, and starts in its home folder.
    pub(super) fn running(self, script: &str) -> Command {
        let mut ssh = self.command();
        ssh.arg(script);
        ssh
    }

    /// Gives the last line that `script` prints, since the account's start-up files may print too.
    /// ssh and the script explain their own failures, on stderr.
    pub(super) fn ask(self, what: &str, script: &str, input: impl Into<Stdio>) -> Result<String, Failure> {
        let destination = self.destination.clone();
        let output = self.running(script).stdin(input).stderr(Stdio::inherit()).output();
        let output = output.map_err(|error| missing("ssh", &error))?;
        if !output.status.success() {
            return Err(Failure::runtime(format!("cannot {what} on {destination}")));
        }
        Ok(String::from_utf8_lossy(&output.stdout).lines().last().unwrap_or_default().into())
    }
}

/// A line for a computer's shell, which runs its drover with exactly these arguments.
pub(super) fn drover(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String, Failure> {
    let words: Result<Vec<_>, _> = arguments.into_iter().map(|word| quote(word.as_ref())).collect();
    Ok(format!("exec {PROGRAMS}/drover {}", words?.join(" ")))
}

pub(super) fn quote(word: &OsStr) -> Result<String, Failure> {
    let quoted = word.to_str().and_then(|word| shlex::try_quote(word).ok());
    quoted.map(Into::into).ok_or_else(|| Failure::usage(format!("{} is not valid text", word.display())))
}

/// A path in the value of an option, where ssh splits words and expands `%`.
fn option(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}

/// From here on this process is `ssh`, with its signals and its exit code.
pub(super) fn replace_with(mut ssh: Command) -> Failure {
    missing("ssh", &ssh.exec())
}

pub(super) fn missing(program: &str, error: &io::Error) -> Failure {
    Failure::runtime(format!("cannot run {program}: {error}. Computers need OpenSSH's client"))
}
