//! Which redirects may be followed.

use std::net::{IpAddr, Ipv4Addr};

use url::{Host, Url};

use super::excerpt;

/// A user and password in a URL would be sent as a key.
pub(crate) fn is_fetchable(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
}

/// Where `location` leads from `from`.
///
/// # Errors
/// Why it is not followed.
pub(super) async fn next(from: &Url, location: &str) -> Result<Url, String> {
    let refusal =
        |reason| format!("{from} redirects to {}, {reason}. Try another source.", excerpt(location, 200));
    let to = from.join(location).ok().filter(is_fetchable);
    let to = to.ok_or_else(|| refusal("which is not a plain http or https URL"))?;
    if to.host() != from.host() && leads_inward(&addresses(from).await, &addresses(&to).await) {
        return Err(refusal("but a public site may not lead to a local or private address"));
    }
    Ok(to)
}

/// Empty for a name that only a proxy can resolve.
async fn addresses(url: &Url) -> Vec<IpAddr> {
    match url.host() {
        Some(Host::Ipv4(address)) => vec![address.into()],
        Some(Host::Ipv6(address)) => vec![address.into()],
        Some(Host::Domain(name)) if name.trim_end_matches('.').rsplit('.').next() == Some("localhost") => {
            vec![Ipv4Addr::LOCALHOST.into()]
        }
        Some(Host::Domain(name)) => {
            tokio::net::lookup_host((name, 0)).await.into_iter().flatten().map(|found| found.ip()).collect()
        }
        None => Vec::new(),
    }
}

/// A name's owner can give it addresses of both kinds, so each side is taken at its worst.
fn leads_inward(from: &[IpAddr], to: &[IpAddr]) -> bool {
    (from.is_empty() || !from.iter().all(is_private)) && to.iter().any(is_private)
}

fn is_private(address: &IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            // "This network", and the shared range that carriers, clouds and VPNs use inside.
            let reserved = matches!(v4.octets(), [0, ..] | [100, 64..128, ..]);
            reserved || v4.is_loopback() || v4.is_private() || v4.is_link_local()
        }
        IpAddr::V6(v6) => {
            v6.is_loopback() || v6.is_unspecified() || v6.is_unique_local() || v6.is_unicast_link_local()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::leads_inward;

    fn refused(from: &[&str], to: &[&str]) -> bool {
        let parse = |texts: &[&str]| texts.iter().map(|text| text.parse().unwrap()).collect::<Vec<_>>();
        leads_inward(&parse(from), &parse(to))
    }

    #[test]
    fn only_a_step_from_public_to_private_is_refused() {
        let public = "203.0.113.7";
        let v4 =
            ["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"];
        for private in v4.into_iter().chain(["::1", "::", "::ffff:10.0.0.1", "fd00::1", "fe80::1"]) {
            assert!(refused(&[public], &[private]) && refused(&[], &[private]), "{private}");
            assert!(refused(&[private, public], &[public, private]), "{private}");
            assert!(!refused(&[private], &["127.0.0.1"]) && !refused(&[private], &[public]), "{private}");
        }
        assert!(!refused(&[public], &["2001:db8::1", "172.32.0.1"]) && !refused(&[public], &[]));
    }
}
