//! Checks every HTTP request: the name that it calls the daemon by, the page that it comes from, its token and its rate.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZero;
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use drover_protocol::Role;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::refusal;
use crate::tokens::Caller;
use crate::{Token, Tokens};

pub(super) const SUBPROTOCOL: &str = "drover";
/// A browser cannot set a WebSocket's headers, so it offers the token as a second subprotocol.
const BEARER: &str = "bearer.";
const REQUESTS_A_SECOND: NonZero<u32> = NonZero::new(50).unwrap();
const BURST: NonZero<u32> = NonZero::new(200).unwrap();
const COOKIE_SECONDS: u32 = 400 * 24 * 60 * 60;

const ALWAYS: [(HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
];

pub(super) struct Guard {
    tokens: Tokens,
    hosts: Vec<String>,
    /// Browsers share cookies between the ports of a host, so the names have the port in them. The second is a
    /// guest's, so that opening a shared link does not sign its owner out.
    cookies: [String; 2],
    rates: DefaultKeyedRateLimiter<String>,
}

pub(super) async fn check(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Response {
    harden(match guard.admit(&request) {
        Err((status, reason)) => refusal(status, reason),
        Ok(token) => {
            let name = &guard.cookies[usize::from(token.role == Role::Guest)];
            let cookie =
                format!("{name}={}; HttpOnly; SameSite=Lax; Path=/; Max-Age={COOKIE_SECONDS}", token.hash());
            let cookie = HeaderValue::try_from(cookie).ok().filter(|_| is_page(&request));
            request.extensions_mut().insert(Caller::from(token));
            let mut response = next.run(request).await;
            response.headers_mut().extend(cookie.map(|cookie| (header::SET_COOKIE, cookie)));
            response
        }
    })
}

pub(super) fn harden(mut response: Response) -> Response {
    for (name, value) in ALWAYS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

impl Guard {
    pub(super) fn new(tokens: Tokens, hosts: Vec<String>, port: u16) -> Arc<Self> {
        let rates = RateLimiter::keyed(Quota::per_second(REQUESTS_A_SECOND).allow_burst(BURST));
        Arc::new(Self {
            tokens,
            hosts,
            cookies: [format!("drover_{port}"), format!("drover_{port}_guest")],
            rates,
        })
    }

    fn admit(&self, request: &Request) -> Result<Token, (StatusCode, String)> {
        let host = values(request, header::HOST).next().unwrap_or_default();
        if !self.is_called(host) {
            let reason = "the daemon does not answer to this name. Start it with --allow-host";
            return Err((StatusCode::FORBIDDEN, reason.into()));
        }
        let is_own = |origin: &HeaderValue| {
            let named = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            named.is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
        };
        if !request.headers().get_all(header::ORIGIN).iter().all(is_own) {
            return Err((StatusCode::FORBIDDEN, "pages from other origins may not use the daemon".into()));
        }
        let reason = "this needs a valid token. `drover web` and `drover daemon token create` give one";
        let token = self.token(request).ok_or((StatusCode::UNAUTHORIZED, reason.into()))?;
        // A page is dozens of files, and a whole team may open one shared link at once.
        if is_page(request) {
            return Ok(token);
        }
        match self.rates.check_key(&token.hash().to_owned()) {
            Ok(()) => Ok(token),
            Err(_) => Err((
                StatusCode::TOO_MANY_REQUESTS,
                format!("a token may make {REQUESTS_A_SECOND} requests a second"),
            )),
        }
    }

    /// Anyone can point a name of theirs at this machine. An address is nobody's to point.
    fn is_called(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        let mut known = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || known.any(|known| known.eq_ignore_ascii_case(name))
    }

    /// The cookie is the token's hash and opens only pages, since any server on this host is sent it too.
    fn token(&self, request: &Request) -> Option<Token> {
        let bearer = values(request, header::AUTHORIZATION).find_map(|value| {
            let (scheme, secret) = value.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
        });
        let offered = || {
            let mut offers = values(request, header::SEC_WEBSOCKET_PROTOCOL).flat_map(|list| list.split(','));
            offers.find_map(|offer| offer.trim().strip_prefix(BEARER))
        };
        if let Some(secret) = bearer.or_else(offered) {
            return self.tokens.check(secret);
        }
        let Query(query) = Query::<HashMap<String, String>>::try_from_uri(request.uri())
            .ok()
            .filter(|_| is_page(request))?;
        if let Some(secret) = query.get("token") {
            return self.tokens.check(secret);
        }
        let cookies = values(request, header::COOKIE).flat_map(|list| list.split(';'));
        let mut own = cookies
            .filter_map(|cookie| cookie.trim().split_once('='))
            .filter(|(name, _)| self.cookies.iter().any(|own| own == name));
        own.find_map(|(_, hash)| self.tokens.hashed(hash))
    }
}

/// The console's own files, which hold nothing of the user's.
fn is_page(request: &Request) -> bool {
    let path = request.uri().path();
    path != "/rpc" && !path.starts_with("/api/")
}

fn values(request: &Request, name: HeaderName) -> impl Iterator<Item = &str> {
    request.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}
