//! The process that lives as long as a sandbox: it opens sockets inside its network, and tidies up after `kill -9`.
//!
//! It is drover's own executable, run again with a marker and a socket for stdin. A request is a letter, a
//! path and a NUL. Where there is a reply, it is one byte that carries a descriptor.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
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
    let mut litter = BTreeSet::new();
    for request in BufReader::new(&socket).split(0).map_while(Result::ok) {
        match request.split_first() {
            Some((&kind @ (REMOVE_TEMP | REMOVE_PLACEHOLDER), path)) => {
                litter.insert((kind, PathBuf::from(OsStr::from_bytes(path))));
            }
            #[cfg(target_os = "linux")]
            Some((&kind, _)) => crate::linux::handles::answer(kind, &socket),
            _ => {}
        }
    }
    if litter.iter().any(|(kind, path)| *kind == REMOVE_TEMP && path.exists()) {
        std::thread::sleep(LAST_COMMANDS);
    }
    for (kind, path) in litter {
        if kind == REMOVE_TEMP { temp::remove(&path) } else { Placeholder::clear(&path) }
    }
    Ok(())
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
        lock(&self.socket).write_all(&[&[kind], path.as_os_str().as_bytes(), b"\0"].concat())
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
