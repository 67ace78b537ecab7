//! The messages on the socket between drover and a supervisor.
//!
//! A request is one byte that carries the command's three streams, then the directory, the command, and
//! two lists that each end in an empty field: the sandbox's wrapper, and changes to the environment.
//! drover closes its half to have everything ended. The supervisor sends [`Report`]s of three fields.
//! Every field ends in NUL.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use drover_sandbox::Launch;
use rustix::io::FdFlags;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};

use super::Command;

/// The command's ends of its stdin, stdout and stderr.
pub(super) struct Ends {
    pub(super) streams: [OwnedFd; 3],
    /// They are one terminal, which is to control the command.
    pub(super) terminal: bool,
}

pub(super) struct Request {
    pub(super) ends: Ends,
    pub(super) dir: PathBuf,
    pub(super) command: Vec<u8>,
    /// Empty for an unconfined command.
    pub(super) wrapper: Vec<OsString>,
    /// In order: `NAME=value` to set, or `NAME` to remove.
    pub(super) env: Vec<OsString>,
}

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
    Exited {
        exit: Exit,
        /// Children of the shell still run. The supervisor then takes no more commands, and exits with the last.
        leftover: bool,
    },
    /// The shell could not be started.
    Failed(String),
}

impl Ends {
    /// Opens a request. The socket is empty between commands, so there is always room.
    pub(super) fn send(&self, socket: impl AsFd) -> io::Result<()> {
        let streams = self.streams.each_ref().map(AsFd::as_fd);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&streams));
        let byte = [u8::from(self.terminal)];
        rustix::net::sendmsg(socket, &[IoSlice::new(&byte)], &mut control, SendFlags::empty())?;
        Ok(())
    }

    fn receive(socket: &UnixStream) -> io::Result<Self> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut byte = [0];
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::empty())?;
        let streams: Vec<OwnedFd> = match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(streams)) => streams.collect(),
            _ => Vec::new(),
        };
        for stream in &streams {
            rustix::io::fcntl_setfd(stream, FdFlags::CLOEXEC)?;
        }
        let streams = streams.try_into().map_err(|_| io::ErrorKind::UnexpectedEof)?;
        Ok(Self { streams, terminal: byte == [1] })
    }
}

impl Request {
    pub(super) fn receive(socket: &UnixStream) -> io::Result<Self> {
        let ends = Ends::receive(socket)?;
        // Nothing follows a request until it has been answered, so the buffer cannot take too much.
        let mut fields = BufReader::new(socket);
        let dir = OsString::from_vec(field(&mut fields)?).into();
        let command = field(&mut fields)?;
        Ok(Self { ends, dir, command, wrapper: list(&mut fields)?, env: list(&mut fields)? })
    }
}

/// The part of a request that follows its [`Ends`].
pub(super) fn fields(command: Command<'_>, launch: Option<&Launch>) -> Vec<u8> {
    let (wrapper, sandbox_env) = launch.map_or((&[][..], &[][..]), |launch| (&launch.wrapper, &launch.env));
    let set = |name: &OsStr, value: &OsStr| [name, value].join(OsStr::new("="));
    let mut fields = vec![command.dir.into(), OsString::from(command.text)];
    fields.extend(wrapper.iter().cloned().chain([OsString::new()]));
    fields.extend(command.env.remove.iter().map(Into::into));
    fields.extend(command.env.set.iter().map(|(name, value)| set(name.as_ref(), value.as_ref())));
    fields.extend(sandbox_env.iter().map(|(name, value)| set(name, value)).chain([OsString::new()]));
    fields.iter().flat_map(|field| [field.as_bytes(), b"\0"]).collect::<Vec<_>>().concat()
}

fn list(socket: &mut impl BufRead) -> io::Result<Vec<OsString>> {
    let fields = std::iter::repeat_with(|| field(socket).map(OsString::from_vec));
    fields.take_while(|field| !field.as_ref().is_ok_and(|field| field.is_empty())).collect()
}

/// Reads one field of a request. A request that was cut short is an error, so that half a command never runs.
fn field(socket: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut field = Vec::new();
    socket.read_until(0, &mut field)?;
    field.pop_if(|last| *last == 0).ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(field)
}

impl Report {
    pub(super) fn encode(&self) -> Vec<u8> {
        let (kind, number, text) = match self {
            Self::Started(group) => ("started", *group, &[][..]),
            Self::Exited { exit: Exit { code, dir }, leftover } => {
                let kind = if *leftover { "left" } else { "exited" };
                (kind, *code, dir.as_ref().map_or(&[][..], |dir| dir.as_os_str().as_bytes()))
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
            b"exited" | b"left" => Self::Exited {
                exit: Exit { code: number, dir: (!text.is_empty()).then(|| OsStr::from_bytes(text).into()) },
                leftover: kind == b"left",
            },
            _ => Self::Failed(String::from_utf8_lossy(text).into_owned()),
        };
        *received = rest.to_vec();
        Some(report)
    }
}
