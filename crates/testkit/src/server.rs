//! A model server on loopback that plays a script and records what it was sent.

mod recorded;
mod step;
mod streams;

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use recorded::Recorded;
pub use step::Step;
use step::{Answer, Delivery};

/// In the paths of Gemini and Converse, whose replies a test gives as bytes.
const RAW_WIRES: [&str; 2] = [":streamGenerateContent", "/converse-stream"];
const KEEPALIVE_EVERY: Duration = Duration::from_millis(10);
const STREAM_HEAD: &[u8] =
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

/// Speaks Anthropic Messages, OpenAI Responses and Chat Completions, chosen by the request's path.
/// Dropping it closes its port and its connections.
pub struct ModelServer {
    address: SocketAddr,
    shared: Arc<Shared>,
}

type Responder = Box<dyn FnMut(&Recorded) -> Step + Send>;

struct Shared {
    state: Mutex<State>,
    /// Locked apart from the state, so that a slow responder does not block the test that watches it.
    responder: Mutex<Responder>,
}

#[derive(Default)]
struct State {
    script: VecDeque<Step>,
    routes: HashMap<String, (u16, Value)>,
    requests: Vec<Recorded>,
    other_paths: Vec<String>,
    open: HashMap<usize, TcpStream>,
    connections: usize,
    stopped: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Wire {
    Messages,
    Responses,
    Chat,
}

impl Wire {
    fn of(path: &str) -> Option<Self> {
        // As a proxy, it is given the whole URL.
        let path =
            path.strip_prefix("http://").and_then(|url| url.find('/').map(|at| &url[at..])).unwrap_or(path);
        match path.split_once('?').map_or(path, |(path, _query)| path) {
            "/v1/messages" | "/anthropic/v1/messages" => Some(Self::Messages),
            path if path.ends_with(":streamRawPredict") => Some(Self::Messages),
            "/v1/responses" | "/openai/v1/responses" => Some(Self::Responses),
            path if path.ends_with("/v1/chat/completions") => Some(Self::Chat),
            _ => None,
        }
    }
}

impl ModelServer {
    /// Answers each request with the next step, and with HTTP 400 once there is none.
    pub fn start(steps: impl IntoIterator<Item = Step>) -> Self {
        let server = Self::answering(|_| {
            let error = json!({"type": "invalid_request_error", "message": "the test's script is exhausted"});
            Step::http(400, &[], json!({"type": "error", "error": error}))
        });
        server.push(steps);
        server
    }

    /// Answers each request with what `responder` makes of it. Pushed steps come first.
    pub fn answering(responder: impl FnMut(&Recorded) -> Step + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free loopback port");
        let address = listener.local_addr().expect("a bound socket has an address");
        let shared = Arc::new(Shared { state: Mutex::default(), responder: Mutex::new(Box::new(responder)) });
        let accepting = Arc::clone(&shared);
        thread::spawn(move || accepting.accept(&listener));
        Self { address, shared }
    }

    /// `http://127.0.0.1:PORT`, without `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Adds steps to the end of the script.
    pub fn push(&self, steps: impl IntoIterator<Item = Step>) {
        self.shared.state().script.extend(steps);
    }

    /// Serves `body` at `path`, for any method.
    pub fn route(&self, path: &str, body: Value) {
        self.shared.state().routes.insert(path.to_owned(), (200, body));
    }

    /// Answers at `path` with this error.
    pub fn route_status(&self, path: &str, status: u16) {
        self.shared
            .state()
            .routes
            .insert(path.to_owned(), (status, json!({"error": {"message": "scripted"}})));
    }

    /// The requests to the three model endpoints, in order of arrival.
    pub fn requests(&self) -> Vec<Recorded> {
        self.shared.state().requests.clone()
    }

    /// The paths of all other requests.
    pub fn other_paths(&self) -> Vec<String> {
        self.shared.state().other_paths.clone()
    }

    /// How many connections were accepted.
    pub fn connections(&self) -> usize {
        self.shared.state().connections
    }
}

impl Drop for ModelServer {
    fn drop(&mut self) {
        let mut state = self.shared.state();
        state.stopped = true;
        for socket in state.open.values() {
            let _ = socket.shutdown(Shutdown::Both);
        }
        drop(state);
        // Only a connection wakes a thread that waits in `accept`.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn accept(self: Arc<Self>, listener: &TcpListener) {
        for (id, socket) in listener.incoming().flatten().enumerate() {
            let mut state = self.state();
            if state.stopped {
                return;
            }
            state.connections += 1;
            state.open.extend(socket.try_clone().map(|handle| (id, handle)));
            let shared = Arc::clone(&self);
            thread::spawn(move || {
                // A client may hang up at any point, and many tests make it do so.
                let _ = shared.serve(&socket);
                shared.state().open.remove(&id);
            });
        }
    }

    fn serve(&self, mut socket: &TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut reader = BufReader::new(socket);
        while let Some(request) = read_request(&mut reader)? {
            let wire = Wire::of(&request.path);
            if wire.is_none() && !RAW_WIRES.iter().any(|mark| request.path.contains(mark)) {
                socket.write_all(&self.routed(request.path))?;
                continue;
            }
            let (number, step) = self.next_step(&request);
            let (stream, cut) = match step.answer {
                Answer::Silence => return io::copy(&mut reader, &mut io::sink()).map(drop),
                Answer::Http { status, headers, body } => {
                    self.mark_replied(number);
                    socket.write_all(&plain_response(status, &headers, &body))?;
                    continue;
                }
                Answer::Raw(bytes) => {
                    let middle = bytes.len() / 2;
                    (bytes, middle)
                }
                Answer::Reply(reply) => {
                    streams::encode(wire.expect("a wire that is scripted"), &reply, &request, number)
                }
            };
            let sent = if step.delivery.cut { &stream[..cut] } else { &stream };
            self.stream(socket, sent, step.delivery, number)?;
            if step.delivery.cut {
                break;
            }
        }
        Ok(())
    }

    fn routed(&self, path: String) -> Vec<u8> {
        let mut state = self.state();
        let response = match state.routes.get(&path) {
            Some((status, body)) => plain_response(*status, &[], &body.to_string()),
            None => plain_response(404, &[], r#"{"error":{"message":"no such path"}}"#),
        };
        state.other_paths.push(path);
        response
    }

    fn next_step(&self, request: &Recorded) -> (usize, Step) {
        let mut state = self.state();
        let number = state.requests.len();
        state.requests.push(request.clone());
        let scripted = state.script.pop_front();
        drop(state);
        let respond = || self.responder.lock().unwrap_or_else(PoisonError::into_inner)(request);
        (number, scripted.unwrap_or_else(respond))
    }

    /// Called before the write, so that a client which has the reply finds the time recorded.
    fn mark_replied(&self, number: usize) {
        self.state().requests[number].replied = Some(Instant::now());
    }

    fn stream(&self, mut socket: &TcpStream, body: &[u8], how: Delivery, number: usize) -> io::Result<()> {
        let mut pending = STREAM_HEAD.to_vec();
        let began = Instant::now();
        while began.elapsed() < how.keepalives {
            push_chunk(&mut pending, b": keep-alive\n\n");
            socket.write_all(&std::mem::take(&mut pending))?;
            thread::sleep(KEEPALIVE_EVERY);
        }
        self.mark_replied(number);
        if how.bytewise {
            // One HTTP chunk a byte: the client sees them apart even if TCP joins the packets.
            for byte in body.chunks(1) {
                push_chunk(&mut pending, byte);
                socket.write_all(&std::mem::take(&mut pending))?;
            }
        } else if !body.is_empty() {
            push_chunk(&mut pending, body);
        }
        if !how.cut && !how.held_open {
            push_chunk(&mut pending, b"");
        }
        socket.write_all(&pending)?;
        if how.held_open {
            io::copy(&mut socket, &mut io::sink())?;
        }
        Ok(())
    }
}

fn push_chunk(out: &mut Vec<u8>, data: &[u8]) {
    out.extend(format!("{:x}\r\n", data.len()).bytes());
    out.extend(data);
    out.extend(b"\r\n");
}

pub(crate) fn plain_response(status: u16, headers: &[(String, String)], body: &str) -> Vec<u8> {
    let mut head = format!("HTTP/1.1 {status} Scripted\r\ncontent-length: {}\r\n", body.len());
    if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type")) {
        head.push_str("content-type: application/json\r\n");
    }
    head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    format!("{head}\r\n{body}").into_bytes()
}

pub(crate) fn read_request(reader: &mut impl BufRead) -> io::Result<Option<Recorded>> {
    let mut lines = reader.by_ref().lines();
    let Some(first) = lines.next().transpose()? else { return Ok(None) };
    let path = first.split(' ').nth(1).unwrap_or_default().to_owned();
    let mut headers = HashMap::new();
    for line in lines {
        let line = line?;
        let Some((name, value)) = line.split_once(':') else { break };
        headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
    }
    let length = headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
    let mut raw = vec![0; length];
    reader.read_exact(&mut raw)?;
    let arrived = Instant::now();
    let body = serde_json::from_slice(&raw).unwrap_or_default();
    Ok(Some(Recorded { path, headers, raw, body, arrived, replied: None }))
}
