//! Gives each host one spelling, and tells the addresses that need care from the rest.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::Host;

pub(crate) const LOCALHOST: &str = "localhost";

/// Cloud metadata services outside the link-local ranges. They hand out the machine's credentials.
const METADATA: [IpAddr; 5] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// Private ranges too: a company's registry is usually in one.
    Ordinary,
    Loopback,
    /// Link-local, multicast and metadata addresses, which are never reached.
    Reserved,
}

/// Lower-case ASCII without a final dot or brackets, with every name for this machine as `localhost`.
///
/// A `*` is left alone, so that rules can be given the same spelling as the hosts that they are to match.
pub fn normalize_host(host: &str) -> Option<String> {
    let address = match host.parse::<Ipv6Addr>().map(Host::Ipv6).or_else(|_| Host::parse(host)).ok()? {
        Host::Ipv4(address) => IpAddr::V4(address),
        Host::Ipv6(address) => address.to_canonical(),
        Host::Domain(name) => {
            let name = name.trim_end_matches('.');
            let is_local = name.rsplit('.').next() == Some(LOCALHOST);
            return (!name.is_empty()).then(|| if is_local { LOCALHOST } else { name }.to_owned());
        }
    };
    Some(if classify(address) == Class::Loopback { LOCALHOST.to_owned() } else { address.to_string() })
}

pub(super) fn classify(address: IpAddr) -> Class {
    match address.to_canonical() {
        address if address.is_loopback() || address.is_unspecified() => Class::Loopback,
        address if address.is_multicast() || METADATA.contains(&address) => Class::Reserved,
        IpAddr::V4(v4) if v4.is_link_local() || v4.is_broadcast() || v4.octets()[0] == 0 => Class::Reserved,
        IpAddr::V6(v6) if v6.is_unicast_link_local() => Class::Reserved,
        // NAT64 carries an IPv4 address in its last four bytes.
        IpAddr::V6(v6) if v6.segments()[..2] == [0x64, 0xff9b] => {
            let carried = classify(Ipv4Addr::from_bits(v6.to_bits() as u32).into());
            if carried == Class::Ordinary { carried } else { Class::Reserved }
        }
        _ => Class::Ordinary,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_one_spelling() {
        let cases = [
            ("Example.ORG.", Some("example.org")),
            ("bücher.example", Some("xn--bcher-kva.example")),
            ("*.Example.org", Some("*.example.org")),
            ("*", Some("*")),
            ("[2001:DB8:0::1]", Some("2001:db8::1")),
            ("::ffff:192.0.2.1", Some("192.0.2.1")),
            ("0xc0.0.2.1", Some("192.0.2.1")),
            ("localhost.example.org", Some("localhost.example.org")),
            ("a.test/b.test", None),
            ("a.test\0.b.test", None),
            ("me@a.test", None),
            (".", None),
        ];
        for (host, expected) in cases {
            assert_eq!(normalize_host(host).as_deref(), expected, "{host}");
        }
        for host in
            ["LOCALHOST.", "app.localhost", "127.1", "2130706433", "0.0.0.0", "[::1]", "::ffff:127.0.0.2"]
        {
            assert_eq!(normalize_host(host).as_deref(), Some(LOCALHOST), "{host}");
        }
    }

    #[test]
    fn addresses_are_classified() {
        let cases = [
            (Class::Ordinary, "192.0.2.1 10.0.0.1 100.64.0.1 2001:db8::1 fd12::1 64:ff9b::192.0.2.1"),
            (Class::Loopback, "127.0.0.1 127.9.9.9 0.0.0.0 :: ::1 ::ffff:127.0.0.1"),
            (Class::Reserved, "169.254.169.254 ::ffff:169.254.0.1 64:ff9b::169.254.0.1 fe80::1 0.1.2.3"),
            (Class::Reserved, "100.100.100.200 fd00:ec2::254 224.0.0.1 255.255.255.255"),
        ];
        for (class, addresses) in cases {
            for address in addresses.split(' ') {
                assert_eq!(classify(address.parse().unwrap()), class, "{address}");
            }
        }
    }
}
