//! The only way out of the sandbox: HTTP and SOCKS5 on one port, with each connection put to the decider.

mod address;
mod http;
mod socks;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

pub use address::normalize_host;
use address::{Class, LOCALHOST, classify};

use crate::system::System;

/// How long one address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const CONNECT_PATIENCE: Duration = Duration::from_secs(30);
/// Accepting fails at once, again and again, while the process is out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub(crate) type Decider =
    Arc<dyn Fn(String, u16) -> Pin<Box<dyn Future<Output = bool> + Send>> + Send + Sync>;

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("drover's sandbox blocked the connection to {0}: it is not an allowed host.")]
    Blocked(String),
    #[error(
        "drover's sandbox blocked the connection to {0}: it leads to this machine, and localhost is not allowed."
    )]
    Loopback(String),
    #[error(
        "drover's sandbox blocked the connection to {0}: link-local and metadata addresses are never allowed."
    )]
    Reserved(String),
    #[error("drover's sandbox blocked a connection: {0:?} is not a valid host.")]
    Invalid(String),
    #[error("drover's sandbox could not reach {0}: {1}.")]
    Unreachable(String, io::Error),
}

pub(crate) struct Proxy {
    system: Arc<System>,
    decide: Decider,
    /// The proxies that drover's own environment names.
    upstream: Matcher,
    stop: CancellationToken,
}

/// A connection that was allowed.
struct Route {
    stream: TcpStream,
    host: String,
    /// The user's own proxy, if that is where `stream` leads.
    via: Option<Intercept>,
}

impl Proxy {
    pub(crate) fn start(
        system: Arc<System>,
        decide: Decider,
        stop: CancellationToken,
    ) -> io::Result<Arc<Self>> {
        let listener = system.proxy_listener.try_clone()?;
        listener.set_nonblocking(true)?;
        let proxy = Arc::new(Self { system, decide, upstream: Matcher::from_env(), stop });
        proxy.accept(TcpListener::from_std(listener)?, |proxy, client| async move {
            let mut first = [0];
            client.peek(&mut first).await?;
            if first == [socks::VERSION] {
                socks::serve(&proxy, client).await
            } else {
                http::serve(proxy, client).await
            }
        });
        Ok(proxy)
    }

    /// Runs a task until the sandbox shuts down.
    pub(crate) fn spawn<T>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<()> {
        let stop = self.stop.clone();
        tokio::spawn(async move { drop(stop.run_until_cancelled(task).await) })
    }

    /// Serves each of a listener's clients in a task of its own. Aborting this one closes only the listener.
    pub(crate) fn accept<F>(
        self: &Arc<Self>,
        listener: TcpListener,
        serve: impl Fn(Arc<Self>, TcpStream) -> F + Send + 'static,
    ) -> JoinHandle<()>
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let proxy = self.clone();
        self.spawn(async move {
            loop {
                let Ok((client, _)) = listener.accept().await else {
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                let _ = client.set_nodelay(true);
                proxy.spawn(serve(proxy.clone(), client));
            }
        })
    }

    /// Connects to a service on the host's loopback, if the decider allows it.
    pub(crate) async fn reach_host(
        &self,
        addresses: Vec<SocketAddr>,
        port: u16,
    ) -> Result<TcpStream, Refusal> {
        // The user's own proxy leads everywhere, which is more than allowing this machine means.
        let is_upstream = |scheme| {
            let via = self.intercept(scheme, "any.invalid", 1);
            via.is_some_and(|via| endpoint(&via) == Some((LOCALHOST.to_owned(), port)))
        };
        if is_upstream("http") || is_upstream("https") || !(self.decide)(LOCALHOST.into(), port).await {
            return Err(Refusal::Blocked(format!("{LOCALHOST}:{port}")));
        }
        connect(addresses).await.map_err(|error| Refusal::Unreachable(format!("{LOCALHOST}:{port}"), error))
    }

    async fn route(&self, scheme: &str, asked: &str, port: u16) -> Result<Route, Refusal> {
        // A wildcard here could end up in a saved rule.
        let is_plain =
            |host: &String| host.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._:".contains(&b));
        let host = normalize_host(asked).filter(is_plain).ok_or_else(|| Refusal::Invalid(asked.into()))?;
        let unreachable = |error| Refusal::Unreachable(host.clone(), error);
        if host == LOCALHOST {
            let stream = match self.system.reach_confined(port).await {
                Some(outcome) => outcome.map_err(unreachable)?,
                None => {
                    let exact =
                        asked.parse().ok().filter(Ipv4Addr::is_loopback).unwrap_or(Ipv4Addr::LOCALHOST);
                    self.reach_host(vec![(exact, port).into(), (Ipv6Addr::LOCALHOST, port).into()], port)
                        .await?
                }
            };
            return Ok(Route { stream, host, via: None });
        }
        if host.parse().is_ok_and(|address| classify(address) == Class::Reserved) {
            return Err(Refusal::Reserved(host));
        }
        // Not even looked up before this, since a name can itself carry data out.
        if !(self.decide)(host.clone(), port).await {
            return Err(Refusal::Blocked(host));
        }
        let via = self.intercept(scheme, &host, port);
        let addresses = match &via {
            Some(via) => upstream_addresses(via).await.map_err(unreachable)?,
            None => {
                let found = tokio::net::lookup_host((host.as_str(), port)).await.map_err(unreachable)?;
                vet(&host, found.collect(), || (self.decide)(LOCALHOST.into(), port)).await?
            }
        };
        let stream = connect(addresses).await.map_err(unreachable)?;
        Ok(Route { stream, host, via })
    }

    /// A stream of bytes to a host, through the user's own proxy if they have one.
    async fn tunnel(&self, host: &str, port: u16) -> Result<Box<dyn Duplex>, Refusal> {
        match self.route("https", host, port).await? {
            Route { stream, via: None, .. } => Ok(Box::new(stream)),
            Route { stream, via: Some(via), host } => {
                let opened = http::tunnel_through(self, stream, &via, &authority(&host, port)).await;
                opened.map_err(|error| Refusal::Unreachable(host, error))
            }
        }
    }

    fn intercept(&self, scheme: &str, host: &str, port: u16) -> Option<Intercept> {
        self.upstream.intercept(&format!("{scheme}://{}", authority(host, port)).parse().ok()?)
    }
}

/// The addresses of an allowed name that may be used. These very ones are connected to, with no second look-up.
async fn vet<F: Future<Output = bool>>(
    host: &str,
    found: Vec<SocketAddr>,
    allows_localhost: impl FnOnce() -> F,
) -> Result<Vec<SocketAddr>, Refusal> {
    let of =
        |class| found.iter().copied().filter(|address| classify(address.ip()) == class).collect::<Vec<_>>();
    match (of(Class::Ordinary), of(Class::Loopback)) {
        (ordinary, _) if !ordinary.is_empty() => Ok(ordinary),
        (_, local) if local.is_empty() => Err(Refusal::Reserved(host.into())),
        (_, local) => allows_localhost().await.then_some(local).ok_or_else(|| Refusal::Loopback(host.into())),
    }
}

fn authority(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

fn endpoint(via: &Intercept) -> Option<(String, u16)> {
    Some((normalize_host(via.uri().host()?)?, via.uri().port_u16().unwrap_or(80)))
}

async fn upstream_addresses(via: &Intercept) -> io::Result<Vec<SocketAddr>> {
    let uri = via.uri();
    let host = uri.host().filter(|_| uri.scheme_str() == Some("http")).ok_or_else(|| {
        io::Error::other(format!("only an http:// proxy can be chained to, and yours is {uri}"))
    })?;
    Ok(tokio::net::lookup_host(format!("{host}:{}", uri.port_u16().unwrap_or(80))).await?.collect())
}

/// The first address to answer. One that is silent, as IPv6 often is, does not hold up the rest.
async fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let (mut waiting, mut attempts) = (addresses.into_iter(), JoinSet::new());
    let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        let patience = if waiting.len() > 0 { HEAD_START } else { CONNECT_PATIENCE };
        match tokio::time::timeout(patience, attempts.join_next()).await {
            Ok(Some(attempt)) => match attempt? {
                Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
                Err(error) => failure = error,
            },
            Ok(None) => return Err(failure),
            Err(_) if patience == HEAD_START => {}
            Err(elapsed) => return Err(elapsed.into()),
        }
    }
}

pub(crate) async fn relay(mut one: impl Duplex, mut other: impl Duplex) -> io::Result<()> {
    const BUFFER: usize = 32 << 10;
    tokio::io::copy_bidirectional_with_sizes(&mut one, &mut other, BUFFER, BUFFER).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_allowed_name_does_not_lead_to_this_machine_or_its_metadata() {
        let cases = [
            ("169.254.169.254 127.0.0.1 10.0.0.1", false, "[10.0.0.1:80]"),
            ("169.254.169.254", true, "never allowed"),
            ("127.0.0.1", false, "localhost is not allowed"),
            ("fe80::1 127.0.0.1", true, "[127.0.0.1:80]"),
        ];
        for (found, allows_localhost, expected) in cases {
            let found = found.split(' ').map(|address| SocketAddr::new(address.parse().unwrap(), 80));
            let vetted = vet("a.test", found.collect(), async || allows_localhost).await;
            let told = vetted.map_or_else(|refusal| refusal.to_string(), |usable| format!("{usable:?}"));
            assert!(told.contains(expected), "{told}");
        }
    }
}
