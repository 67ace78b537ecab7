//! The process that lives as long as a sandbox: it opens sockets inside its network, and tidies up after `kill -9`.
//!
//! It is drover's own executable, run again with a marker and a socket for stdin. A request is a newline, a letter,
//! a path and a NUL. Where there is a reply, it is one byte that carries a descriptor.
//!
//! A process of so large a program holds 2 MB, and a daemon has one for each session. So an idle helper becomes a
//! shell, which waits for the newline and then becomes the helper again.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use crate::placeholder::Placeholder;
use crate::{lock, temp};

const MARKER: &str = "--keep-sandbox";
const REMOVE_TEMP: u8 = b't';
pub(crate) const REMOVE_PLACEHOLDER: u8 = b'p';
/// Long enough for the supervisors to end what drover left running.
const LAST_COMMANDS: Duration = Duration::from_millis(500);
/// How long a process that only saves the next command a few milliseconds is kept.
pub const IDLE: Duration = Duration::from_secs(10);

/// Returns at once, unless this process was started as one of the sandbox's helpers. Call it first in `main`.
pub fn help_if_asked() {
    let Some(first) = std::env::args_os().nth(1) else { return };
    if first == MARKER {
        process::exit(i32::from(serve().is_err()));
    }
    #[cfg(target_os = "linux")]
    if first == crate::linux::restrict::MARKER {
        crate::linux::restrict::run();
    }
}

fn serve() -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Only on Linux is the executable named by a descriptor, which an upgrade cannot take away meanwhile.
    socket.set_read_timeout(cfg!(target_os = "linux").then_some(IDLE))?;
    let mut litter: BTreeSet<OsString> = std::env::args_os().skip(2).collect();
    let (mut requests, mut request) = (BufReader::new(&socket), Vec::new());
    loop {
        match requests.read_until(0, &mut request) {
            Ok(_) if request.pop() == Some(0) => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                if request.is_empty() {
                    doze(&socket, &litter)?;
                }
                continue;
            }
            _ => break,
        }
        match std::mem::take(&mut request).trim_ascii_start() {
            whole @ [REMOVE_TEMP | REMOVE_PLACEHOLDER, ..] => {
                litter.insert(OsString::from_vec(whole.into()));
            }
            #[cfg(target_os = "linux")]
            &[kind, ..] => crate::linux::handles::answer(kind, &socket),
            _ => {}
        }
    }
    let litter = litter.iter().filter_map(|request| request.as_bytes().split_first());
    let litter: Vec<_> = litter.map(|(kind, path)| (*kind, Path::new(OsStr::from_bytes(path)))).collect();
    if litter.iter().any(|(kind, path)| *kind == REMOVE_TEMP && path.exists()) {
        std::thread::sleep(LAST_COMMANDS);
    }
    for (kind, path) in litter {
        if kind == REMOVE_TEMP { temp::remove(path) } else { Placeholder::clear(path) }
    }
    Ok(())
}

/// Returns only if there is no shell, and the helper must stay awake. `read` takes no more than its line.
fn doze(socket: &UnixStream, litter: &BTreeSet<OsString>) -> io::Result<()> {
    socket.set_read_timeout(None)?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#"read -r _; exec "$0" "$@""#]).args(std::env::args_os().take(2)).args(litter);
    let _ = shell.exec();
    Ok(())
}

/// A request, as it is sent.
pub(crate) fn request(kind: u8, path: &Path) -> Vec<u8> {
    [&[b'\n', kind], path.as_os_str().as_bytes(), b"\0"].concat()
}

/// drover's end of the helper, which exits when this is dropped.
#[derive(Debug)]
pub(crate) struct Helper {
    pub(crate) socket: Mutex<UnixStream>,
    child: Mutex<Child>,
}

impl Helper {
    /// `command` runs drover's executable, directly or through another program.
    pub(crate) fn start(mut command: Command) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        // With a group of its own, it is spared the Ctrl-C that is meant for drover.
        command.arg(MARKER).env_clear().current_dir("/").process_group(0);
        let child =
            command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        Ok(Self { socket: Mutex::new(ours), child: Mutex::new(child) })
    }

    pub(crate) fn remove_temp_at_exit(&self, top: &Path) -> io::Result<()> {
        self.tell(REMOVE_TEMP, top)
    }

    pub(crate) fn tell(&self, kind: u8, path: &Path) -> io::Result<()> {
        lock(&self.socket).write_all(&request(kind, path))
    }

    /// Ends it, and returns what it printed.
    pub(crate) fn stop(&self) -> String {
        let _ = lock(&self.socket).shutdown(Shutdown::Both);
        let mut child = lock(&self.child);
        let _ = child.wait();
        child.stderr.take().and_then(|stderr| io::read_to_string(stderr).ok()).unwrap_or_default()
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.stop();
    }
}
