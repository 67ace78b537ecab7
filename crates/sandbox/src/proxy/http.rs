//! The HTTP side of the proxy: `CONNECT`, and plain requests with an absolute address.

use std::io;
use std::sync::Arc;

use http_body_util::{Either, Empty, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::{Duplex, Proxy, Refusal, Route, relay};

type Reply = Response<Either<Incoming, Full<Bytes>>>;

pub(super) async fn serve(proxy: Arc<Proxy>, client: TcpStream) -> io::Result<()> {
    let service = hyper::service::service_fn(move |request| {
        let proxy = proxy.clone();
        async move { answer(&proxy, request).await.or_else(refuse) }
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.preserve_header_case(true).auto_date_header(false);
    server.serve_connection(TokioIo::new(client), service).with_upgrades().await.map_err(io::Error::other)
}

async fn answer(proxy: &Proxy, mut request: Request<Incoming>) -> Result<Reply, Refusal> {
    let uri = request.uri().clone();
    let invalid = || Refusal::Invalid(uri.to_string());
    let host = uri.host().ok_or_else(invalid)?;
    let upgrade = hyper::upgrade::on(&mut request);
    if request.method() == Method::CONNECT {
        let server = proxy.tunnel(host, uri.port_u16().ok_or_else(invalid)?).await?;
        proxy.spawn(async move { relay(upgraded(upgrade).await?, server).await });
        return Ok(Response::new(Either::Right(Full::default())));
    }
    if uri.scheme_str() != Some("http") {
        return Err(invalid());
    }

    let Route { stream, host, via } = proxy.route("http", host, uri.port_u16().unwrap_or(80)).await?;
    request.headers_mut().remove(header::PROXY_AUTHORIZATION);
    request.headers_mut().remove("proxy-connection");
    // A server that hosts many sites must be asked for the one that was allowed.
    let site = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    let site = site.and_then(|site| HeaderValue::from_str(site).ok()).ok_or_else(invalid)?;
    request.headers_mut().insert(header::HOST, site);
    match &via {
        Some(via) => authorize(&mut request, via),
        None => *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default(),
    }
    let mut response =
        send(proxy, stream, request).await.map_err(|error| Refusal::Unreachable(host, error))?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let server = hyper::upgrade::on(&mut response);
        proxy.spawn(async move { relay(upgraded(upgrade).await?, upgraded(server).await?).await });
    }
    Ok(response.map(Either::Left))
}

/// An error closes the connection without a reply.
fn refuse(refusal: Refusal) -> io::Result<Reply> {
    let status = match refusal {
        // A loop that waits for a local server to start would take any reply for the server's.
        Refusal::Unreachable(host, error) if host == super::LOCALHOST => return Err(error),
        Refusal::Unreachable(..) => StatusCode::BAD_GATEWAY,
        _ => StatusCode::FORBIDDEN,
    };
    let mut response = Response::builder().status(status).header(header::CONTENT_TYPE, "text/plain");
    // Of a refused `CONNECT`, most clients show only the status line.
    if let Ok(reason) = ReasonPhrase::try_from(refusal.to_string()) {
        response = response.extension(reason);
    }
    response.body(Either::Right(format!("{refusal}\n").into())).map_err(io::Error::other)
}

/// Asks the user's own proxy, at the end of `stream`, for a tunnel to `authority`.
pub(super) async fn tunnel_through(
    proxy: &Proxy,
    stream: TcpStream,
    via: &Intercept,
    authority: &str,
) -> io::Result<Box<dyn Duplex>> {
    let request = Request::connect(authority).header(header::HOST, authority).body(Empty::<Bytes>::new());
    let mut request = request.map_err(io::Error::other)?;
    authorize(&mut request, via);
    let response = send(proxy, stream, request).await?;
    if !response.status().is_success() {
        return Err(io::Error::other(format!("your own proxy answered {}", response.status())));
    }
    Ok(Box::new(upgraded(hyper::upgrade::on(response)).await?))
}

fn authorize<B>(request: &mut Request<B>, via: &Intercept) {
    if let Some(credentials) = via.basic_auth() {
        request.headers_mut().insert(header::PROXY_AUTHORIZATION, credentials.clone());
    }
}

async fn send<B>(proxy: &Proxy, stream: TcpStream, request: Request<B>) -> io::Result<Response<Incoming>>
where
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let mut client = hyper::client::conn::http1::Builder::new();
    let handshake = client.preserve_header_case(true).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    proxy.spawn(connection.with_upgrades());
    sender.send_request(request).await.map_err(io::Error::other)
}

async fn upgraded(upgrade: OnUpgrade) -> io::Result<impl Duplex> {
    upgrade.await.map(TokioIo::new).map_err(io::Error::other)
}
