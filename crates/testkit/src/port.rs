//! Ports for programs that must be told where to listen.

use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::ops::Range;
use std::sync::Mutex;

use rustix::net::{AddressFamily, SocketType, bind, socket, sockopt};

/// Below those that Linux and macOS hand out, so no socket is given one by chance before its program binds it.
const PORTS: Range<u16> = 20000..32768;
/// The UDP port of the same number is the claim, which other test processes see too.
static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());

/// A loopback port that nothing listens on, and that no other test gets while this process lives.
pub fn reserve_port() -> u16 {
    let claim = |port| {
        let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, port);
        let claim = UdpSocket::bind(address).ok()?;
        // It never listens, so a copy that another thread's child inherits is in nobody's way.
        let probe = socket(AddressFamily::INET, SocketType::STREAM, None).expect("a socket");
        sockopt::set_socket_reuseaddr(&probe, true).expect("a shared socket");
        bind(&probe, &address).ok()?;
        Some((port, claim))
    };
    let (port, claim) = PORTS.into_iter().find_map(claim).expect("a free port");
    CLAIMS.lock().expect("the claims").push(claim);
    port
}
