//! A project's daemon, and the ways to reach it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde_json::{Value, json};
use tungstenite::ClientRequestBuilder;

use crate::project::PATIENCE;
use crate::{Project, Rpc, Running, wait_until};

/// It is killed if dropped.
pub struct Daemon {
    pub running: Running,
    pub socket: PathBuf,
    /// `127.0.0.1:PORT`.
    pub address: String,
}

impl Daemon {
    pub fn start(project: &Project, args: &[&str]) -> Self {
        let running =
            Running::start(&mut project.command(&[&["daemon", "start", "--foreground"], args].concat()));
        let socket = project.drover_home().join("daemon/socket");
        wait_until("the daemon's socket", || UnixStream::connect(&socket).is_ok());
        let mut daemon = Self { running, socket, address: String::new() };
        let status = daemon.owner().call("daemon/status", json!({}));
        daemon.address = status["url"].as_str().expect("a URL").replace("http://", "");
        daemon
    }

    /// A client on the socket, which has introduced itself.
    pub fn owner(&self) -> Rpc {
        Rpc::over(UnixStream::connect(&self.socket).expect("a daemon")).introduced()
    }

    /// A client on a WebSocket, which has introduced itself.
    pub fn dial(&self, token: &str) -> Rpc {
        let request = ClientRequestBuilder::new(format!("ws://{}/rpc", self.address).parse().expect("a URL"))
            .with_header("Authorization", format!("Bearer {token}"));
        Rpc::framed(tungstenite::client(request, self.connect()).expect("a WebSocket").0).introduced()
    }

    /// The status and text of a POST of JSON.
    pub fn post(&self, path: &str, headers: &[&str], body: &str) -> (u16, String) {
        let (mut stream, host, length) = (self.connect(), &self.address, body.len());
        let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
        let usual = format!("Host: {host}\r\nContent-Type: application/json\r\nContent-Length: {length}");
        // A refusal may come before the whole body has been taken.
        let _ =
            stream.write_all(format!("POST {path} HTTP/1.0\r\n{headers}{usual}\r\n\r\n{body}").as_bytes());
        let mut answer = Vec::new();
        let _ = std::io::Read::read_to_end(&mut stream, &mut answer);
        let answer = String::from_utf8_lossy(&answer);
        let (head, body) = answer.split_once("\r\n\r\n").expect("a body");
        (head.split(' ').nth(1).and_then(|status| status.parse().ok()).expect("a status"), body.into())
    }

    /// The status of a GET. It calls the daemon by its address, unless `headers` has a `Host`.
    pub fn status_of(&self, path: &str, headers: &[&str]) -> u16 {
        let host = Some(format!("Host: {}", self.address))
            .filter(|_| !headers.iter().any(|it| it.starts_with("Host:")));
        let headers: Vec<_> = host.as_deref().into_iter().chain(headers.iter().copied()).collect();
        let (mut stream, mut line) = (self.connect(), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\n{}\r\n\r\n", headers.join("\r\n")).expect("a request");
        BufReader::new(stream).read_line(&mut line).expect("an answer");
        line.split(' ').nth(1).and_then(|status| status.parse().ok()).expect("a status")
    }

    /// The status and JSON of a GET with a token.
    pub fn get(&self, path: &str, token: &str) -> (u16, Value) {
        let (mut stream, host) = (self.connect(), &self.address);
        write!(stream, "GET {path} HTTP/1.0\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\n\r\n")
            .expect("a request");
        let answer = std::io::read_to_string(stream).expect("an answer");
        let (head, body) = answer.split_once("\r\n\r\n").expect("a body");
        let status = head.split(' ').nth(1).and_then(|status| status.parse().ok());
        (status.expect("a status"), serde_json::from_str(body).expect("JSON"))
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).expect("a daemon");
        stream.set_read_timeout(Some(PATIENCE)).expect("a timeout");
        stream
    }
}

impl Project {
    /// Makes a token for this project's daemon.
    pub fn token(&self, user: &str, role: &str) -> String {
        self.drover(&["daemon", "token", "create", "--user", user, "--role", role])
            .exits(0)
            .stdout
            .trim()
            .into()
    }
}

impl Rpc {
    #[must_use]
    pub fn introduced(mut self) -> Self {
        self.call("initialize", json!({"protocol": 1}));
        self
    }

    /// Starts a session in the project, on its model, and gives its id.
    #[track_caller]
    pub fn open(&mut self, project: &Project, mut options: Value) -> String {
        options["model"] = project.model.as_str().into();
        let joined = self.call("session/open", json!({"cwd": project.dir, "options": options}));
        joined["session"].as_str().expect("an id").into()
    }

    /// Starts a turn, and gives the id of the request.
    pub fn prompt(&mut self, session: &str, text: &str) -> u64 {
        self.begin("session/prompt", json!({"session": session, "prompt": {"text": text}}))
    }

    /// Runs a turn, and gives its ending.
    #[track_caller]
    pub fn run(&mut self, session: &str, text: &str) -> Value {
        let request = self.prompt(session, text);
        self.outcome(request).expect("an ending")
    }

    /// The entries of a session that have been heard, in the order in which they came.
    pub fn entries(&self, session: &str) -> Vec<Value> {
        self.heard
            .iter()
            .filter(|heard| heard["params"]["session"] == session)
            .flat_map(entries_in)
            .cloned()
            .collect()
    }

    /// Waits for an entry of this type, in any session.
    #[track_caller]
    pub fn entry(&mut self, kind: &str) -> Value {
        let find = |heard: &Value| entries_in(heard).find(|entry| entry["type"] == kind).cloned();
        find(&self.until(|heard| find(heard).is_some())).unwrap_or_default()
    }
}

fn entries_in(heard: &Value) -> impl Iterator<Item = &Value> {
    let message = &heard["params"]["message"];
    message["opened"]["entries"].as_array().into_iter().flatten().chain(message["update"].get("entry"))
}
