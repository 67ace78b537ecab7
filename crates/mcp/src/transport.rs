//! Reaches a server over its transport, and agrees on a revision of the protocol with it.

mod sse;
mod stdio;

use drover_config::mcp::{self, Remote, Transport};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect;
use rmcp::model::ProtocolVersion;
use rmcp::service::RunningService;
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpClientTransportConfig};
use rmcp::transport::{AuthClient, StreamableHttpClientTransport};
use rmcp::{ClientLifecycleMode, ClientServiceExt, RoleClient};
use url::Url;

pub(crate) use self::stdio::Child;
use crate::handler::Handler;
use crate::oauth::Login;
use crate::{Failure, Surroundings};

const MOST_REDIRECTS: usize = 5;

pub(crate) type Service = RunningService<RoleClient, Handler>;

/// A program that was started is left in `child`, whether or not it answers.
pub(crate) async fn connect(
    config: &mcp::Server,
    surroundings: &Surroundings,
    child: &mut Option<Child>,
) -> Result<Service, Failure> {
    let program = match &config.transport {
        Transport::Stdio(program) => program,
        Transport::Http(remote) | Transport::Sse(remote) => {
            let client = http_client(remote).await?;
            let manager = match Login::of(config, &surroundings.store) {
                Some(login) => login.resume().await?,
                None => None,
            };
            return match manager {
                Some(manager) => over_http(AuthClient::new(client, manager), config, remote).await,
                None => over_http(client, config, remote).await,
            };
        }
    };
    // Many programs exit or fall silent if anything comes before `initialize`, so the older way is tried first.
    let mut refusal = None;
    for lifecycle in
        [ClientLifecycleMode::Initialize, ClientLifecycleMode::Discover { preferred_versions: newest() }]
    {
        if let Some(earlier) = child.take() {
            earlier.end().await;
        }
        let (pipes, started) = stdio::start(&config.name, program, surroundings).await?;
        *child = Some(started);
        match Handler::new().serve_with_lifecycle(pipes, lifecycle).await.map_err(Failure::from) {
            Err(failure @ Failure::Refused(_)) => refusal = refusal.or(Some(failure)),
            served => return served.map_err(|failure| refusal.unwrap_or(failure)),
        }
    }
    Err(refusal.expect("both ways were refused"))
}

/// Tries the newest way first, and reports the failure of the way that the settings name.
pub(crate) async fn over_http<C>(client: C, config: &mcp::Server, remote: &Remote) -> Result<Service, Failure>
where
    C: StreamableHttpClient + Sync,
{
    let legacy = async || {
        let stream = sse::open(client.clone(), &remote.url).await?;
        Ok(Handler::new().serve_with_lifecycle(stream, ClientLifecycleMode::Initialize).await?)
    };
    if matches!(config.transport, Transport::Sse(_)) {
        return legacy().await;
    }
    let streamable = |lifecycle| {
        let config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str());
        let transport = StreamableHttpClientTransport::with_client(client.clone(), config);
        async { Ok(Handler::new().serve_with_lifecycle(transport, lifecycle).await?) }
    };
    let is_final =
        |served: &Result<Service, Failure>| matches!(served, Ok(_) | Err(Failure::Unauthorized(_)));
    let served =
        streamable(ClientLifecycleMode::Auto { preferred_versions: newest(), legacy_version: None }).await;
    if is_final(&served) {
        return served;
    }
    // An older server may answer the probe for the newer revision with anything at all.
    let served = streamable(ClientLifecycleMode::Initialize).await;
    if is_final(&served) {
        return served;
    }
    Some(legacy().await).filter(is_final).unwrap_or(served)
}

fn newest() -> Vec<ProtocolVersion> {
    vec![ProtocolVersion::LATEST]
}

/// It follows a redirect only within the server's own origin, since every request carries the credentials.
pub(crate) async fn http_client(remote: &Remote) -> Result<reqwest::Client, Failure> {
    let url = Url::parse(&remote.url).map_err(|error| Failure::broken("has a wrong `url`", &error))?;
    let mut headers = HeaderMap::new();
    for (name, value) in &remote.headers {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        let (name, mut value) =
            header.ok_or_else(|| Failure::Broken(format!("has a header that HTTP cannot carry: {name}")))?;
        value.set_sensitive(true);
        headers.append(name, value);
    }
    let origin = url.origin();
    let redirects = redirect::Policy::custom(move |attempt| {
        let stays = attempt.url().origin() == origin && attempt.previous().len() <= MOST_REDIRECTS;
        if stays { attempt.follow() } else { attempt.stop() }
    });
    // Reading the system's certificates takes long enough to hold up the model's first request.
    let build = move || drover_model::http_client(&url)?.default_headers(headers).redirect(redirects).build();
    crate::off_thread(build).await.map_err(|error| Failure::broken("cannot be reached", &error))
}
