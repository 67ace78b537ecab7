//! Refuses the system calls that lead out of the sandbox past its mounts, network and Landlock rules.

use std::collections::BTreeMap;
use std::error::Error;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, c_int};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::restrict::{UNIX_SOCKETS, abi};

/// The kernel's keyring holds secrets, and what io_uring does is not seen by this filter.
const NEVER: [libc::c_long; 4] =
    [libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key, libc::SYS_io_uring_setup];
/// The rest of that argument is flags.
const SOCKET_TYPE: u64 = 0xf;

/// A call, and the tests on its arguments that together refuse it.
type Refusal = (libc::c_long, Vec<(u8, SeccompCmpOp, c_int)>);

/// `is_alone` says that the command has the host's own network.
pub(super) fn apply(is_alone: bool) -> Result<(), Box<dyn Error>> {
    let mut refusals: Vec<Refusal> = vec![
        // These would type into a terminal.
        (libc::SYS_ioctl, vec![(1, Eq, libc::TIOCSTI as c_int)]),
        (libc::SYS_ioctl, vec![(1, Eq, libc::TIOCLINUX as c_int)]),
        // Some other families, such as vsock, ignore network namespaces.
        (libc::SYS_socket, [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK].map(|family| (0, Ne, family)).into()),
    ];
    if is_alone {
        refusals.extend(what_landlock_misses());
    }
    let mut rules: BTreeMap<_, Vec<SeccompRule>> = NEVER.map(|call| (call, Vec::new())).into();
    for (call, tests) in refusals {
        let conditions = tests.into_iter().map(|(argument, comparison, value)| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value as u64)
        });
        rules.entry(call).or_default().push(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?);
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// Landlock's rules on the network cover only plain TCP, connected in the usual way.
fn what_landlock_misses() -> Vec<Refusal> {
    let mut refusals = Vec::new();
    for family in [AF_INET, AF_INET6] {
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW, libc::SOCK_SEQPACKET] {
            refusals.push((libc::SYS_socket, vec![(0, Eq, family), (1, MaskedEq(SOCKET_TYPE), kind)]));
        }
        refusals.push((libc::SYS_socket, vec![(0, Eq, family), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)]));
    }
    for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        refusals.push((call, vec![(flags, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)]));
    }
    if abi() < UNIX_SOCKETS {
        refusals.push((libc::SYS_socket, vec![(0, Eq, AF_UNIX)]));
        // One of a pair of datagram sockets can still send to any path.
        refusals.push((libc::SYS_socketpair, vec![(1, MaskedEq(SOCKET_TYPE), libc::SOCK_DGRAM)]));
    }
    refusals
}
