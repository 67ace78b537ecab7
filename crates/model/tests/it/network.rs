//! Connections, proxies and certificates.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::thread;

use drover_model::{Client, Timeouts};
use drover_testkit::Step;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::session::{GLM, Session, WIRES, model_at};

const URL_VAR: &str = "DROVER_TEST_MODEL_URL";
const REPLY: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"Sealed\"}}]}\n\ndata: [DONE]\n\n";

/// A server behind a private CA. As a proxy, it ends each tunnel at itself, as one that re-signs does.
struct PrivateServer {
    port: u16,
    ca_pem: String,
    tunnels: mpsc::Receiver<String>,
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, format!("Test CA {}", fastrand::u64(..)));
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

impl PrivateServer {
    fn start() -> Self {
        let (ca, key) = (authority(), KeyPair::generate().unwrap());
        let names = CertificateParams::new(["127.0.0.1".to_owned(), "model.invalid".to_owned()]).unwrap();
        let chain = vec![names.signed_by(&key, &ca).unwrap().der().clone()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        #[allow(deprecated, reason = "ring is the only provider built, and naming it is deprecated too")]
        let config =
            Arc::new(ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (sender, tunnels) = mpsc::channel();
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|socket| drop(serve(socket, &config, &sender)))
        });
        Self { port, ca_pem: ca.pem(), tunnels }
    }
}

fn serve(
    mut socket: TcpStream,
    config: &Arc<ServerConfig>,
    tunnels: &mpsc::Sender<String>,
) -> io::Result<()> {
    let mut first = [0];
    socket.peek(&mut first)?;
    if first == *b"C" {
        let _ = tunnels.send(head(&mut socket).swap_remove(0));
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    let mut tls = StreamOwned::new(ServerConnection::new(Arc::clone(config)).unwrap(), socket);
    head(&mut tls);
    write!(tls, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{REPLY}", REPLY.len())?;
    io::copy(&mut tls, &mut io::sink()).map(drop)
}

fn head(stream: &mut impl Read) -> Vec<String> {
    BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

/// Asks `url` from a process that has only this environment, since proxies and CAs are read from there.
fn ask_in_child(url: &str, trusted_pem: &str, env: &[(&str, &str)]) -> String {
    let bundle = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&bundle, trusted_pem).unwrap();
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "network::proxies_and_certificates_come_from_the_environment", "--nocapture"])
        .env_clear()
        .env(URL_VAR, url)
        .env("SSL_CERT_FILE", bundle.path())
        .envs(env.iter().copied())
        .output()
        .unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

async fn ask(url: &str) -> String {
    let mut session = Session::new(GLM, []);
    session.client = Client::new(model_at(GLM, url), Timeouts::default());
    let outcome = session.ask().await.map_or_else(|error| error.to_string(), |reply| reply.text);
    format!("{outcome} after {} retries", session.waits().len())
}

#[tokio::test]
async fn proxies_and_certificates_come_from_the_environment() {
    if let Ok(url) = std::env::var(URL_VAR) {
        return println!("{}", ask(&url).await);
    }
    let server = PrivateServer::start();
    let direct = format!("https://127.0.0.1:{}", server.port);
    let proxy = format!("http://127.0.0.1:{}", server.port);
    let proxied = [("HTTPS_PROXY", proxy.as_str()), ("HTTP_PROXY", proxy.as_str())];
    let check = |output: String, expected: &str| assert!(output.contains(expected), "{output}");

    check(ask_in_child(&direct, &server.ca_pem, &proxied), "Sealed");
    assert!(server.tunnels.try_recv().is_err(), "loopback went through the proxy");

    check(ask_in_child("https://model.invalid", &server.ca_pem, &proxied), "Sealed");
    assert_eq!(server.tunnels.try_recv().unwrap(), "CONNECT model.invalid:443 HTTP/1.1");

    for trusted in [authority().pem(), String::new()] {
        check(ask_in_child(&direct, &trusted, &[]), "set SSL_CERT_FILE to a PEM file that holds it. after 0");
    }

    // Loading the empty bundle would fail, so plain HTTP must not have read it.
    let plain = drover_testkit::ModelServer::start([Step::text("Plain")]);
    check(ask_in_child(&plain.url(), "", &proxied), "Plain");
}

#[tokio::test]
async fn a_refused_connection_fails_after_a_few_tries_with_a_remedy() {
    // Bound but not listening, so that no other test's server can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let outcome = ask(&format!("http://{}", socket.local_addr().unwrap())).await;
    assert!(outcome.contains("Start the server, or set OPENAI_BASE_URL"), "{outcome}");
    assert!(outcome.ends_with("after 2 retries"), "{outcome}");
}

#[tokio::test]
async fn turns_share_one_connection() {
    for spec in WIRES {
        let mut session = Session::new(spec, vec![Step::text("Hi"); 5]);
        for _ in 0..5 {
            session.turn().await;
            // As a tool call would, this lets the connection return to the pool.
            for _ in 0..10 {
                tokio::task::yield_now().await;
            }
        }
        assert_eq!(session.server.connections(), 1, "{spec}");
    }
}
