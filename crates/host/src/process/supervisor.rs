//! The small process that runs one shell at a time, reports its exit, and ends all that it started when drover goes.
//!
//! It is drover's own executable, run again with a marker and a socket for stdin. The kernel closes that socket
//! however drover dies, so even `kill -9` is noticed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeReader, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Command};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, FdFlags};
use rustix::process::{Pid, WaitOptions};

use super::tree;
use super::wire::{Exit, Report, Request};

pub(super) const MARKER: &str = "--supervise-commands";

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

/// Returns at once, unless this process was started as a supervisor or for the sandbox. Call it first in `main`.
pub fn supervise_if_asked() {
    drover_sandbox::help_if_asked();
    if std::env::args_os().nth(1).is_some_and(|first| first == MARKER) {
        process::exit(i32::from(supervise().is_err()));
    }
}

fn supervise() -> io::Result<()> {
    let socket = Arc::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    // A session of its own has no terminal to prompt on, and is spared signals meant for drover's group.
    rustix::process::setsid()?;
    // An idle supervisor must not keep a folder in use.
    std::env::set_current_dir("/")?;
    treat_signals_as_hang_up();
    tree::adopt_orphans();

    let mut latest: Option<(Pid, JoinHandle<()>)> = None;
    while let Ok(request) = Request::receive(&socket) {
        // The next shell must not inherit the last one's note.
        if let Some((_, reaper)) = latest.take() {
            let _ = reaper.join();
        }
        let shell = match start(request) {
            Ok(shell) => shell,
            Err(error) => {
                report(&socket, &Report::Failed(error.to_string()));
                return Ok(());
            }
        };
        let (id, socket) = (shell.id, socket.clone());
        report(&socket, &Report::Started(id.as_raw_pid()));
        let reaper =
            thread::Builder::new().spawn(move || reap(shell, &socket)).inspect_err(|_| tree::end(id))?;
        latest = Some((id, reaper));
    }

    if let Some((id, reaper)) = latest.filter(|(_, reaper)| !reaper.is_finished()) {
        let _ = thread::Builder::new().spawn(move || {
            let _ = reaper.join();
            process::exit(0);
        });
        tree::end(id);
    }
    Ok(())
}

/// A report fails only when drover is gone, which the main thread acts on.
fn report(mut socket: &UnixStream, report: &Report) {
    let _ = socket.write_all(&report.encode());
}

struct Shell {
    id: Pid,
    note: File,
    command_length: usize,
}

/// Returns only if the shell left nothing running, so that no two commands ever share a tree.
fn reap(mut shell: Shell, socket: &UnixStream) {
    let status = loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((id, status))) if id == shell.id => break status,
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => process::exit(1),
        }
    };
    let code = status.exit_status().unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or(0));
    let exit = Exit { code, dir: last_dir(&mut shell.note, shell.command_length) };
    let leftover = tree::has_survivors(shell.id);
    report(socket, &Report::Exited { exit, leftover });
    if leftover {
        tree::wait_for_survivors(shell.id);
        process::exit(0);
    }
}

/// A wrapper fails if a path that it is to hide is deleted while it starts. Then it is started again without that path.
fn start(mut request: Request) -> io::Result<Shell> {
    if request.wrapper.is_empty() {
        return spawn(&request, None);
    }
    loop {
        let (mut reader, writer) = io::pipe()?;
        let shell = spawn(&request, Some(writer.into()))?;
        let (complaint, has_failed) = hear_wrapper(&mut reader)?;
        if !(has_failed && drover_sandbox::forget_vanished(&mut request.wrapper)) {
            let _ = File::from(request.ends.streams[2].try_clone()?).write_all(&complaint);
            return Ok(shell);
        }
        let _ = rustix::process::waitpid(Some(shell.id), WaitOptions::empty());
    }
}

/// What the wrapper says before bash speaks up with a NUL, and whether it ended with no bash. A hang-up ends the wait.
fn hear_wrapper(reader: &mut PipeReader) -> io::Result<(Vec<u8>, bool)> {
    let (mut said, mut buffer, drover) = (Vec::new(), [0; 512], io::stdin());
    while said.pop_if(|last| *last == 0).is_none() {
        let mut ends = [PollFd::new(reader, PollFlags::IN), PollFd::new(&drover, PollFlags::IN)];
        if poll(&mut ends, None).is_err() || ends[0].revents().is_empty() {
            break;
        }
        match reader.read(&mut buffer)? {
            0 => return Ok((said, true)),
            length => said.extend(&buffer[..length]),
        }
    }
    Ok((said, false))
}

/// Starts bash on a nameless file that holds the command, and to which bash appends its last directory. `early` is
/// the stderr until bash has begun.
///
/// Keeping the command out of the arguments lifts their size limit, and stops `pkill -f` from matching the
/// shell that runs it.
fn spawn(
    Request { ends, dir, command, wrapper, env }: &Request,
    early: Option<OwnedFd>,
) -> io::Result<Shell> {
    let [stdin, stdout, mut stderr] = ends.streams.each_ref().map(OwnedFd::try_clone);
    let (mut opening, mut _kept) = (String::new(), None);
    if let Some(early) = early {
        let own = rustix::io::fcntl_dupfd_cloexec(std::mem::replace(&mut stderr, Ok(early))?, NOTE_FD + 1)?;
        rustix::io::fcntl_setfd(&own, FdFlags::empty())?;
        opening = format!(r"printf '\0' >&2; exec 2>&{0} {0}>&-; ", own.as_raw_fd());
        _kept = Some(own);
    }
    let mut note = File::from(rustix::io::fcntl_dupfd_cloexec(nameless_file()?, NOTE_FD)?);
    rustix::io::fcntl_setfd(&note, FdFlags::empty())?;
    note.write_all(&[&command[..], b"\0"].concat())?;
    note.rewind()?;

    // The trap covers a command that calls `exit`; the last step covers one that sets a trap of its own.
    let fd = note.as_raw_fd();
    let tell = format!(r#"builtin printf "%s\0" "${{PWD-}}" >&{fd} || :"#);
    let script = format!(
        "{opening}IFS= read -r -d '' -u {fd} __command; trap '{{ {tell}; }} 2>/dev/null' EXIT; eval \"$__command\"; \
         {{ __status=$?; set +x; {tell}; }} 2>/dev/null; exit $__status"
    );
    let mut bash = Command::new("bash");
    if !wrapper.is_empty() {
        bash = drover_sandbox::wrap(wrapper)?;
        bash.arg("bash");
    }
    bash.args(["--noprofile", "--norc", "-c", &script]).current_dir(dir).env("PWD", dir).envs(ENVIRONMENT);
    for name in WITHHELD {
        bash.env_remove(name);
    }
    for change in env {
        let mut parts = change.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        match (parts.next().unwrap_or_default(), parts.next()) {
            (name, Some(value)) => bash.env(name, value),
            (name, None) => bash.env_remove(name),
        };
    }
    if ends.terminal {
        put_in_foreground(&mut bash, &ends.streams[0])?;
    }
    // With a group of its own, the command's `kill 0` spares the supervisor.
    let child = bash.stdin(stdin?).stdout(stdout?).stderr(stderr?).process_group(0).spawn()?;
    Ok(Shell { id: Pid::from_child(&child), note, command_length: command.len() })
}

/// Makes `terminal` that of the supervisor's session, for good, with the shell's group in its foreground.
///
/// If the shell led the session, its exit would hang up on the children that it leaves running.
fn put_in_foreground(bash: &mut Command, terminal: &OwnedFd) -> io::Result<()> {
    rustix::process::ioctl_tiocsctty(terminal)?;
    // Held open, or drover would take a command that redirects all three streams for the end of the output.
    rustix::stdio::dup2_stdout(terminal)?;
    // The first two would override the terminal's size. Python's own line editor needs more than `TERM=dumb`.
    bash.env_remove("COLUMNS").env_remove("LINES").env("PYTHON_BASIC_REPL", "1");
    let claim = || {
        // SAFETY: `signal` is given no handler, and stdin is open: it has just been made the terminal.
        unsafe {
            // A background group is stopped for claiming the terminal, unless it ignores this signal.
            libc::signal(libc::SIGTTOU, libc::SIG_IGN);
            rustix::termios::tcsetpgrp(
                BorrowedFd::borrow_raw(libc::STDIN_FILENO),
                rustix::process::getpid(),
            )?;
            libc::signal(libc::SIGTTOU, libc::SIG_DFL);
        }
        Ok(())
    };
    // SAFETY: `claim` makes only async-signal-safe calls, and does not allocate.
    unsafe { bash.pre_exec(claim) };
    Ok(())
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
