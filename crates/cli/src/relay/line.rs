//! The two ends that dial a relay: a daemon that offers its sshd, and an `ssh` that calls it.

use std::error::Error;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::io::ReaderStream;
use url::Url;

use crate::exit::{Exit, Failure};
use crate::terminal;

const HANDSHAKE: Duration = Duration::from_secs(15);
/// The relay pings an offer three times as often.
const SILENCE: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const CHUNK_BYTES: usize = 32 << 10;

type Socket = WebSocketStream<reqwest::Upgraded>;

/// One machine's place at a relay.
pub(crate) struct Line {
    address: String,
    token: String,
    http: reqwest::Client,
}

impl Line {
    pub(crate) fn new(address: &str, token: String) -> Result<Self, Failure> {
        let builder = drover_model::http_client(&route(address, "").map_err(Failure::usage)?);
        let http = builder.and_then(|builder| builder.http1_only().build()).map_err(Failure::runtime)?;
        Ok(Self { address: address.into(), token, http })
    }

    /// Joins stdin and stdout to the machine's sshd.
    pub(crate) async fn call(&self) -> Result<Exit, Failure> {
        join(self.dial("call").await?, tokio::io::stdin(), tokio::io::stdout()).await;
        Ok(Exit::Done)
    }

    /// Offers this machine's sshd for as long as the process runs. A relay that is down is tried again and again,
    /// but one that refuses the first offer is the user's mistake.
    pub(crate) async fn offer(self, port: u16) -> Result<(), Failure> {
        let mut offer = match self.dial("offer").await {
            Err(refusal) if refusal.exit == Exit::Usage => return Err(refusal),
            offer => offer,
        };
        tokio::spawn(async move {
            let mut pause = SHORTEST_PAUSE;
            loop {
                match offer {
                    Ok(mut socket) => {
                        pause = SHORTEST_PAUSE;
                        if is_called(&mut socket).await {
                            tokio::spawn(answer(socket, port));
                        } else {
                            tokio::time::sleep(pause).await;
                        }
                    }
                    Err(failure) => {
                        if pause == SHORTEST_PAUSE {
                            terminal::note(&format!("warning: {}. It will be tried again", failure.message));
                        }
                        pause = LONGEST_PAUSE.min(2 * pause);
                        tokio::time::sleep(pause).await;
                    }
                }
                offer = self.dial("offer").await;
            }
        });
        Ok(())
    }

    /// The handshake is an ordinary request, so that it takes the same proxies and certificates as a model's.
    async fn dial(&self, end: &str) -> Result<Socket, Failure> {
        let fault =
            |reason: &dyn std::fmt::Display| format!("cannot use the relay {}: {reason}", self.address);
        let unreachable = |error: reqwest::Error| {
            let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
            Failure::runtime(fault(&causes.last().unwrap_or(&error)))
        };
        let request =
            self.http.get(route(&self.address, end).map_err(Failure::usage)?).bearer_auth(&self.token);
        let request = request.header("connection", "upgrade").header("upgrade", "websocket");
        let request =
            request.header("sec-websocket-version", "13").header("sec-websocket-key", generate_key());
        let dialled = async {
            let mut response = request.send().await.map_err(unreachable)?;
            let status = response.status();
            if status == reqwest::StatusCode::SWITCHING_PROTOCOLS {
                let stream = response.upgrade().await.map_err(unreachable)?;
                return Ok(WebSocketStream::from_raw_socket(stream, Role::Client, None).await);
            }
            let body = response.chunk().await.ok().flatten().unwrap_or_default();
            let body = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default();
            let reason = match status {
                reqwest::StatusCode::UNAUTHORIZED => fault(&"it refuses the token"),
                _ => fault(&body["detail"].as_str().unwrap_or(&status.to_string())),
            };
            let may_pass = status.is_server_error() || status == reqwest::StatusCode::TOO_MANY_REQUESTS;
            Err(if may_pass { Failure::runtime(reason) } else { Failure::usage(reason) })
        };
        timeout(HANDSHAKE, dialled).await.map_err(|_| Failure::runtime(fault(&"it does not answer")))?
    }
}

/// Where one end dials: `https://HOST/NAME` stands for `https://HOST/api/v1/relay/NAME/END`.
pub(super) fn route(address: &str, end: &str) -> Result<Url, &'static str> {
    let form =
        "write the relay's URL and then a name for the machine, such as https://relay.example.com/shed";
    let mut url =
        Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(form)?;
    let (above, name) = url.path().trim_end_matches('/').rsplit_once('/').ok_or(form)?;
    if url.query().is_some() || url.password().is_some() || !url.username().is_empty() {
        return Err(form);
    }
    url.set_path(&format!("{above}/api/v1/relay/{name}/{end}"));
    Ok(url)
}

/// The relay says so with an empty message. Reading answers its pings.
async fn is_called(socket: &mut Socket) -> bool {
    while let Ok(Some(Ok(message))) = timeout(SILENCE, socket.next()).await {
        if message.is_binary() {
            return true;
        }
    }
    false
}

/// A caller chooses neither the host nor the port.
async fn answer(socket: Socket, port: u16) {
    match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
        Ok(sshd) => {
            let _ = sshd.set_nodelay(true);
            let (reader, writer) = sshd.into_split();
            join(socket, reader, writer).await;
        }
        Err(error) => {
            terminal::note(&format!("warning: no sshd takes the relay's call on port {port}: {error}"))
        }
    }
}

/// Carries bytes both ways, until either side ends.
async fn join(socket: Socket, reader: impl AsyncRead, mut writer: impl AsyncWrite + Unpin) {
    let (outgoing, mut incoming) = socket.split();
    let chunks = ReaderStream::with_capacity(reader, CHUNK_BYTES).map_ok(Message::Binary).map_err(drop);
    let receive = async {
        while let Ok(Some(Ok(message))) = timeout(drover_server::LONGEST_SILENCE, incoming.next()).await {
            if let Message::Binary(bytes) = message {
                writer.write_all(&bytes).await?;
                writer.flush().await?;
            }
        }
        std::io::Result::Ok(())
    };
    tokio::select! {
        _ = chunks.forward(outgoing.sink_map_err(drop)) => {}
        _ = receive => {}
    }
}
