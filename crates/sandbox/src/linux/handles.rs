//! Has the helper open things inside the sandbox's network. A socket stays in the network where it was made.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, netlink,
};

use crate::helper::{self, Helper};
use crate::lock;

#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Handle {
    Tcp4 = b'4',
    Tcp6 = b'6',
    /// Lists the network's sockets.
    Diagnostics = b'd',
    UserNamespace = b'u',
    NetworkNamespace = b'n',
}

impl Handle {
    const ALL: [Self; 5] =
        [Self::Tcp4, Self::Tcp6, Self::Diagnostics, Self::UserNamespace, Self::NetworkNamespace];

    /// Opens it in the helper's network, or without one in this process's own.
    pub(super) fn open(self, helper: Option<&Helper>) -> io::Result<OwnedFd> {
        if let Some(helper) = helper {
            return self.request(&lock(&helper.socket));
        }
        let socket = |family, kind, protocol| {
            Ok(rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, protocol)?)
        };
        match self {
            Self::Tcp4 => socket(AddressFamily::INET, SocketType::STREAM, None),
            Self::Tcp6 => socket(AddressFamily::INET6, SocketType::STREAM, None),
            Self::Diagnostics => socket(AddressFamily::NETLINK, SocketType::DGRAM, Some(netlink::SOCK_DIAG)),
            Self::UserNamespace => File::open("/proc/self/ns/user").map(Into::into),
            Self::NetworkNamespace => File::open("/proc/self/ns/net").map(Into::into),
        }
    }

    fn request(self, socket: &UnixStream) -> io::Result<OwnedFd> {
        rustix::net::send(socket, &helper::request(self as u8, Path::new("")), SendFlags::NOSIGNAL)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        rustix::io::retry_on_intr(|| {
            rustix::net::recvmsg(
                socket,
                &mut [IoSliceMut::new(&mut [0])],
                &mut control,
                RecvFlags::CMSG_CLOEXEC,
            )
        })?;
        let handle = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut handles) => handles.next(),
            _ => None,
        });
        handle.ok_or_else(|| io::Error::other("the sandbox's helper did not answer"))
    }
}

/// The helper's side. A failure is a reply with no descriptor.
pub(crate) fn answer(kind: u8, socket: &UnixStream) {
    let handle =
        Handle::ALL.iter().find(|handle| **handle as u8 == kind).and_then(|handle| handle.open(None).ok());
    let handles: Vec<_> = handle.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&handles));
    let _ = rustix::net::sendmsg(socket, &[IoSlice::new(&[kind])], &mut control, SendFlags::NOSIGNAL);
}

/// The helper's namespaces that this process is not in, in the order to join them. root's has no user namespace.
pub(super) fn namespaces(helper: &Helper) -> io::Result<Vec<OwnedFd>> {
    let mut foreign = Vec::new();
    for handle in [Handle::UserNamespace, Handle::NetworkNamespace] {
        let theirs = handle.open(Some(helper)).map(File::from).map_err(|error| {
            io::Error::other(helper.stop().lines().next().map_or(error.to_string(), Into::into))
        })?;
        if theirs.metadata()?.ino() != File::from(handle.open(None)?).metadata()?.ino() {
            foreign.push(theirs.into());
        }
    }
    Ok(foreign)
}
