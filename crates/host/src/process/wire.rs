//! The messages on the socket between drover and a supervisor.
//!
//! Each is a list of fields that end in NUL. drover sends the directory and the command, and closes its
//! half to have everything ended. The supervisor sends [`Report`]s of three fields.

use std::ffi::OsStr;
use std::io::{self, BufRead};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How the shell ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exit {
    /// As bash counts it: 128 plus the signal's number when a signal ended it.
    pub code: i32,
    /// Where it was by then. Unknown when it was killed, or replaced itself with `exec`.
    pub dir: Option<PathBuf>,
}

#[derive(Debug)]
pub(super) enum Report {
    /// The shell runs, in a process group with this id.
    Started(i32),
    Exited(Exit),
    /// The shell could not be started.
    Failed(String),
}

pub(super) fn request(dir: &Path, command: &str) -> Vec<u8> {
    [dir.as_os_str().as_bytes(), b"\0", command.as_bytes(), b"\0"].concat()
}

/// Reads one field of a request. A request that was cut short is an error, so that half a command never runs.
pub(super) fn field(socket: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut field = Vec::new();
    socket.read_until(0, &mut field)?;
    field.pop_if(|last| *last == 0).ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(field)
}

impl Report {
    pub(super) fn encode(&self) -> Vec<u8> {
        let (kind, number, text) = match self {
            Self::Started(group) => ("started", *group, &[][..]),
            Self::Exited(Exit { code, dir }) => {
                ("exited", *code, dir.as_ref().map_or(&[][..], |dir| dir.as_os_str().as_bytes()))
            }
            Self::Failed(reason) => ("failed", 0, reason.as_bytes()),
        };
        [format!("{kind}\0{number}\0").as_bytes(), text, b"\0"].concat()
    }

    /// Takes the first report off `received`, once all of it is there.
    pub(super) fn take(received: &mut Vec<u8>) -> Option<Self> {
        let mut fields = received.splitn(4, |byte| *byte == 0);
        let (kind, number, text, rest) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
        let number = str::from_utf8(number).ok()?.parse().ok()?;
        let report = match kind {
            b"started" => Self::Started(number),
            b"exited" => Self::Exited(Exit {
                code: number,
                dir: (!text.is_empty()).then(|| OsStr::from_bytes(text).into()),
            }),
            _ => Self::Failed(String::from_utf8_lossy(text).into_owned()),
        };
        *received = rest.to_vec();
        Some(report)
    }
}
