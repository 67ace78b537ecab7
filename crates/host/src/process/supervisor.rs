//! The small process that starts one shell, reports its exit, and ends all that it started when drover goes.
//!
//! It is drover's own executable, run again with a marker and a socket for stdin. The kernel closes that socket
//! however drover dies, so even `kill -9` is noticed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::thread;

use rustix::io::{Errno, FdFlags};
use rustix::process::{Pid, WaitOptions};

use super::tree;
use super::wire::{self, Exit, Report};

pub(super) const MARKER: &str = "--supervise-one-command";

/// Clear of the descriptors that scripts pick by hand (3 to 9, 99, 200) and those that bash hands out (10 up, 63 down).
const NOTE_FD: i32 = 83;

/// Nobody is there to answer a pager, an editor or a prompt.
const ENVIRONMENT: [(&str, &str); 17] = [
    ("DROVER_AGENT", "1"),
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("AWS_PAGER", ""),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    // Git goes on with the message that it prepared, as in `rebase --continue`, and stops when there is none.
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("GH_PROMPT_DISABLED", "1"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    // Otherwise a script that times out takes all that it printed with it.
    ("PYTHONUNBUFFERED", "1"),
];

/// These would load an rc file, send `cd` somewhere unexpected, or let gpg prompt on the user's terminal.
const WITHHELD: [&str; 3] = ["BASH_ENV", "CDPATH", "GPG_TTY"];

/// Returns at once, unless this process was started as a supervisor. Call it first in `main`.
pub fn supervise_if_asked() {
    if std::env::args_os().nth(1).is_some_and(|first| first == MARKER) {
        process::exit(i32::from(supervise().is_err()));
    }
}

fn supervise() -> io::Result<()> {
    let mut socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut incoming = BufReader::new(socket.try_clone()?);
    // A session of its own has no terminal to prompt on, and is spared signals meant for drover's group.
    rustix::process::setsid()?;
    treat_signals_as_hang_up();
    let (dir, command) = (wire::field(&mut incoming)?, wire::field(&mut incoming)?);

    // A report fails only when drover is gone, which the watcher below acts on.
    let mut report = |report: Report| drop(socket.write_all(&report.encode()));
    let (shell, mut note) = match start(Path::new(OsStr::from_bytes(&dir)), &command) {
        Ok(started) => started,
        Err(error) => {
            report(Report::Failed(error.to_string()));
            return Ok(());
        }
    };
    report(Report::Started(shell.as_raw_pid()));

    let watcher = thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut incoming, &mut io::sink());
        tree::end(shell);
        process::exit(0);
    });
    if watcher.is_err() {
        tree::end(shell);
    }

    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == shell => {
                let code =
                    status.exit_status().unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or(0));
                report(Report::Exited(Exit { code, dir: last_dir(&mut note, command.len()) }));
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => break,
        }
    }
    tree::wait_for_strays(shell);
    Ok(())
}

/// Starts bash on a nameless file that holds the command, and to which bash appends its last directory.
///
/// Keeping the command out of the arguments lifts their size limit, and stops `pkill -f` from matching the
/// shell that runs it.
fn start(dir: &Path, command: &[u8]) -> io::Result<(Pid, File)> {
    tree::adopt_orphans();
    let mut note = File::from(rustix::io::fcntl_dupfd_cloexec(nameless_file()?, NOTE_FD)?);
    rustix::io::fcntl_setfd(&note, FdFlags::empty())?;
    note.write_all(&[command, b"\0"].concat())?;
    note.rewind()?;

    // The trap covers a command that calls `exit`; the last step covers one that sets a trap of its own.
    let fd = note.as_raw_fd();
    let tell = format!(r#"builtin printf "%s\0" "${{PWD-}}" >&{fd} || :"#);
    let script = format!(
        "IFS= read -r -d '' -u {fd} __command; trap '{{ {tell}; }} 2>/dev/null' EXIT; eval \"$__command\"; \
         {{ __status=$?; set +x; {tell}; }} 2>/dev/null; exit $__status"
    );
    let mut bash = Command::new("bash");
    bash.args(["--noprofile", "--norc", "-c", &script]).current_dir(dir).env("PWD", dir).envs(ENVIRONMENT);
    for name in WITHHELD {
        bash.env_remove(name);
    }
    // With a group of its own, the command's `kill 0` spares the supervisor.
    let child = bash.stdin(Stdio::null()).process_group(0).spawn()?;
    Ok((Pid::from_child(&child), note))
}

#[cfg(target_os = "linux")]
fn nameless_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("command", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn nameless_file() -> io::Result<File> {
    tempfile::tempfile()
}

fn last_dir(note: &mut File, command_length: usize) -> Option<PathBuf> {
    let mut told = Vec::new();
    note.seek(io::SeekFrom::Start(command_length as u64 + 1)).ok()?;
    note.take(64 << 10).read_to_end(&mut told).ok()?;
    let dir = told.strip_suffix(b"\0")?.rsplit(|byte| *byte == 0).next()?;
    Some(PathBuf::from(OsStr::from_bytes(dir))).filter(|dir| dir.is_absolute())
}

/// Makes a signal that would end the supervisor alone look like drover hanging up, which ends everything.
fn treat_signals_as_hang_up() {
    extern "C" fn hang_up(_: libc::c_int) {
        // SAFETY: `shutdown` is async-signal-safe and takes no pointers.
        unsafe { libc::shutdown(libc::STDIN_FILENO, libc::SHUT_RD) };
    }
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        // SAFETY: the handler has the signature that `signal` expects, and makes one async-signal-safe call.
        unsafe { libc::signal(signal, hang_up as extern "C" fn(libc::c_int) as libc::sighandler_t) };
    }
}
