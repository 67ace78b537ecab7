//! How every connection is made, to a model or a web page: proxies, certificates and what their failures mean.

use std::cell::RefCell;
use std::error::Error;
use std::fmt::Display;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use reqwest::{Certificate, redirect};
use tokio::runtime::{Handle, Id};
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

thread_local! {
    /// A connection lives only while the runtime that opened it runs, so no other runtime may take it up.
    static POOLS: RefCell<Vec<(Option<Id>, Route, reqwest::Client)>> = const { RefCell::new(Vec::new()) };
}

/// All that a connection pool needs to know of the addresses that it serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Route {
    loopback: bool,
    tls: bool,
}

impl Route {
    pub(crate) fn to(url: &Url) -> Self {
        let over_tls = |var| std::env::var(var).is_ok_and(|proxy| proxy.starts_with("https:"));
        let proxies = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
        let loopback = is_loopback(url);
        Self { loopback, tls: url.scheme() == "https" || (!loopback && proxies.into_iter().any(over_tls)) }
    }

    /// The pool that all sessions share, made on first use. Proxies come from the process's environment.
    pub(crate) fn connect(self) -> reqwest::Result<reqwest::Client> {
        let runtime = Handle::try_current().ok().map(|runtime| runtime.id());
        POOLS.with_borrow_mut(|pools| {
            pools.retain(|(owner, ..)| *owner == runtime);
            if let Some((.., pool)) = pools.iter().find(|(_, route, _)| *route == self) {
                return Ok(pool.clone());
            }
            let pool = self.builder()?.build()?;
            pools.push((runtime, self, pool.clone()));
            Ok(pool)
        })
    }

    fn builder(self) -> reqwest::Result<reqwest::ClientBuilder> {
        // An error means that one is installed already.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds far faster than aws-lc"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would carry the key and the conversation to an address that the user never chose.
            .redirect(redirect::Policy::none());
        if self.loopback {
            builder = builder.no_proxy();
        }
        if !self.tls {
            // Reading the system's certificates would be most of the time to the first request.
            builder = builder.tls_certs_only([]);
        } else if cfg!(any(target_vendor = "apple", windows)) {
            // Elsewhere the verifier reads the variable itself.
            let bundle = std::env::var_os("SSL_CERT_FILE").and_then(|path| std::fs::read(path).ok());
            builder = builder.tls_certs_merge(Certificate::from_pem_bundle(&bundle.unwrap_or_default())?);
        }
        Ok(builder)
    }
}

/// The makings of a client for `url`, with the same proxies and certificates as a model's. It follows no redirect.
///
/// # Errors
/// `SSL_CERT_FILE` is not a bundle of certificates.
pub fn http_client(url: &Url) -> reqwest::Result<reqwest::ClientBuilder> {
    Route::to(url).builder()
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let this_machine = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => this_machine(address.into()),
        Some(Host::Ipv6(address)) => this_machine(address.to_canonical()),
        None => false,
    }
}

/// The words of the innermost error. The outermost is passed over, since it quotes the URL.
pub(crate) fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map_or_else(|| "no reason was given".to_owned(), ToString::to_string)
}

pub(crate) fn is_untrusted(error: &reqwest::Error) -> bool {
    let tls = causes(error).find_map(|cause| cause.downcast_ref::<rustls::Error>());
    matches!(tls, Some(rustls::Error::InvalidCertificate(_) | rustls::Error::General(_)))
}

pub(crate) fn untrusted(server: impl Display, detail: &str) -> String {
    format!(
        "The certificate of {server} is not trusted: {detail}\n\
         If a proxy or a private CA signs it, add that CA to the system's store, or set SSL_CERT_FILE \
         to a PEM file that holds it."
    )
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| deeper(cause))
}

/// `io::Error::source` skips the error that it wraps, which is where a TLS failure is.
fn deeper<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}
