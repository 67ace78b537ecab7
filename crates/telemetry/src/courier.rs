//! Carries the SDK's requests over drover's own kind of connection, and knows whether the collector answers them.

use std::io;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use tokio::runtime::Handle;
use url::Url;

use crate::lock;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// A collector that has never answered is taken for dead this long after it was first tried.
const FIRST_ANSWER: Duration = Duration::from_millis(200);
/// The same for one that has answered before. It is also the longest that an exit waits.
const NEXT_ANSWER: Duration = Duration::from_secs(1);

/// Serves one endpoint.
#[derive(Debug)]
pub(crate) struct Courier {
    url: Url,
    /// Made on an exporter's thread, since reading the system's certificates is slow.
    client: OnceLock<reqwest::Result<reqwest::Client>>,
    runtime: Handle,
    pulse: Arc<Pulse>,
}

/// The SDK's threads have none, and a session's must not be needed after the session is over.
pub(crate) fn runtime() -> io::Result<Handle> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>())).map(|_| handle)
}

impl Courier {
    pub(crate) fn new(url: Url, runtime: Handle, pulse: Arc<Pulse>) -> Self {
        Self { url, client: OnceLock::new(), runtime, pulse }
    }
}

#[async_trait::async_trait]
impl HttpClient for Courier {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let connect = || drover_model::http_client(&self.url)?.timeout(REQUEST_TIMEOUT).build();
        let client = self.client.get_or_init(connect).as_ref().map_err(ToString::to_string)?.clone();
        let (url, (head, body)) = (self.url.clone(), request.into_parts());
        self.pulse.change(|signs| signs.silent_since = signs.silent_since.or(Some(Instant::now())));
        let sending = async move {
            let response = client.post(url).headers(head.headers).body(body).send().await?;
            // A body that is left unread would cost the connection.
            let status = response.status();
            response.bytes().await.map(|_| status)
        };
        let sent = self.runtime.spawn(sending).await?.map_err(reqwest::Error::without_url);
        let status = sent.inspect_err(|error| tracing::warn!(?error, "the collector cannot be reached"))?;
        if status.is_success() {
            self.pulse.change(|signs| (signs.has_answered, signs.silent_since) = (true, None));
        } else {
            tracing::warn!(%status, "the collector refused an export");
        }
        Ok(Response::builder().status(status).body(Bytes::new())?)
    }
}

/// The collector's signs of life.
#[derive(Debug, Default)]
pub(crate) struct Pulse {
    signs: Mutex<Signs>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Signs {
    has_answered: bool,
    /// When the first request since its last answer began.
    silent_since: Option<Instant>,
    errands_done: usize,
}

impl Pulse {
    fn change(&self, change: impl FnOnce(&mut Signs)) {
        change(&mut lock(&self.signs));
        self.changed.notify_all();
    }

    /// Starts the errands, and waits until they are done or the collector is taken for dead.
    pub(crate) fn attend<const N: usize>(&'static self, errands: [Box<dyn FnOnce() + Send>; N]) {
        let latest = Instant::now() + NEXT_ANSWER;
        for errand in errands {
            let _ = std::thread::Builder::new().spawn(move || {
                errand();
                self.change(|signs| signs.errands_done += 1);
            });
        }
        let mut signs = lock(&self.signs);
        while signs.errands_done < N {
            let patience = if signs.has_answered { NEXT_ANSWER } else { FIRST_ANSWER };
            let deadline = signs.silent_since.map_or(latest, |since| latest.min(since + patience));
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return };
            signs = self.changed.wait_timeout(signs, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}
