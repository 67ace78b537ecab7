//! Asks the kernel which TCP ports of a network's loopback are listened on (see `sock_diag(7)`).
//!
//! Reading `/proc/net/tcp` would scan the table of all connections, which takes milliseconds.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use rustix::net::{RecvFlags, SendFlags};

use super::handles::Handle;
use crate::helper::Helper;
use crate::lock;

const BY_FAMILY: u16 = 20;
const LISTENING: u32 = 1 << 10;
const HEADER: usize = 16;
const REQUEST: usize = HEADER + 56;
// Offsets in a reply's `inet_diag_msg`.
const PORT: usize = HEADER + 4;
const ADDRESS: usize = HEADER + 8;
const INODE: usize = HEADER + 68;

#[derive(Debug, Clone, Copy)]
pub(super) struct Listener {
    /// A loopback address at which it should answer.
    pub(super) address: SocketAddr,
    pub(super) inode: u64,
}

pub(super) struct Listeners(Option<Mutex<OwnedFd>>);

impl Listeners {
    /// Those in the helper's network, or without one the host's.
    pub(super) fn of(helper: Option<&Helper>) -> Self {
        Self(Handle::Diagnostics.open(helper).ok().map(Mutex::new))
    }

    /// Nothing if this kernel cannot tell.
    pub(super) fn list(&self) -> Option<Vec<Listener>> {
        let socket = lock(self.0.as_ref()?);
        let mut found = dump(&socket, libc::AF_INET).ok()?;
        found.extend(dump(&socket, libc::AF_INET6).unwrap_or_default());
        Some(found)
    }
}

fn dump(socket: &OwnedFd, family: i32) -> io::Result<Vec<Listener>> {
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let header =
        [&(REQUEST as u32).to_ne_bytes()[..], &BY_FAMILY.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]];
    let query = [&[family as u8, libc::IPPROTO_TCP as u8, 0, 0][..], &LISTENING.to_ne_bytes(), &[0; 48]];
    rustix::net::send(socket, &[header.concat(), query.concat()].concat(), SendFlags::empty())?;

    let (mut found, mut buffer) = (Vec::new(), [0; 8192]);
    loop {
        let (length, _) = rustix::net::recv(socket, &mut buffer[..], RecvFlags::DONTWAIT)?;
        let mut rest = &buffer[..length];
        while let Some((size, kind)) = field(rest, 0).map(u32::from_ne_bytes).zip(field(rest, 4)) {
            match i32::from(u16::from_ne_bytes(kind)) {
                libc::NLMSG_DONE if field(rest, HEADER) == Some([0; 4]) => return Ok(found),
                libc::NLMSG_DONE | libc::NLMSG_ERROR => return Err(io::ErrorKind::Unsupported.into()),
                _ => found.extend(parse(rest, family).into_iter().flatten()),
            }
            rest = rest.get((size as usize).max(HEADER).next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn parse(message: &[u8], family: i32) -> Option<Vec<Listener>> {
    let bound = match family {
        libc::AF_INET => IpAddr::from(field::<4>(message, ADDRESS)?),
        _ => IpAddr::from(field::<16>(message, ADDRESS)?).to_canonical(),
    };
    let addresses: Vec<IpAddr> = match bound {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => vec![Ipv4Addr::LOCALHOST.into()],
        // Such a socket usually takes IPv4 as well.
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => vec![Ipv6Addr::LOCALHOST.into(), Ipv4Addr::LOCALHOST.into()],
        _ => Vec::from_iter(bound.is_loopback().then_some(bound)),
    };
    let (port, inode) =
        (u16::from_be_bytes(field(message, PORT)?), u32::from_ne_bytes(field(message, INODE)?));
    Some(
        addresses
            .into_iter()
            .map(|ip| Listener { address: (ip, port).into(), inode: inode.into() })
            .collect(),
    )
}

fn field<const N: usize>(message: &[u8], at: usize) -> Option<[u8; N]> {
    message.get(at..)?.first_chunk().copied()
}
