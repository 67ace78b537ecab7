//! An MCP server in the test's own process, reached over any of the three transports.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use serde_json::{Value, json};

use crate::Recorded;
use crate::server::{plain_response, read_request};

/// Gives a request's `{"result": …}` or `{"error": …}`, null to stay silent, or nothing for the usual answer.
type Responder = dyn Fn(&Value, &Peer) -> Option<Value> + Send + Sync;
/// A status, headers and a body.
pub type HttpAnswer = (u16, Vec<(String, String)>, Value);
/// Answers an HTTP request, or lets it through.
type Doorman = dyn Fn(&Recorded) -> Option<HttpAnswer> + Send + Sync;

/// By default it lists its tools, and answers a call with the call's own parameters. It lasts as long as the test.
#[derive(Clone)]
pub struct McpServer(Arc<Shared>);

struct Shared {
    lines_port: u16,
    http_port: u16,
    tools: Mutex<Vec<Value>>,
    responder: Mutex<Arc<Responder>>,
    doorman: Mutex<Arc<Doorman>>,
    received: Mutex<Vec<Value>>,
    /// The latest stream of events.
    stream: Mutex<Option<Peer>>,
    /// Who waits for the client's answer, by the id of the question.
    asked: Mutex<HashMap<String, mpsc::Sender<Value>>>,
}

/// One client's connection.
#[derive(Clone)]
pub struct Peer {
    server: McpServer,
    socket: Arc<Mutex<TcpStream>>,
    /// What stands before and after each message.
    frame: (&'static str, &'static str),
}

impl McpServer {
    /// A tool that says that it only reads.
    pub fn tool(name: &str) -> Value {
        let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
        json!({"name": name, "description": format!("Does {name}."), "inputSchema": schema, "annotations": {"readOnlyHint": true}})
    }

    pub fn start(tools: impl IntoIterator<Item = Value>) -> Self {
        let [lines, http] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
        let port = |listener: &TcpListener| listener.local_addr().expect("its address").port();
        let server = Self(Arc::new(Shared {
            lines_port: port(&lines),
            http_port: port(&http),
            tools: Mutex::new(tools.into_iter().collect()),
            responder: Mutex::new(Arc::new(|_, _| None)),
            doorman: Mutex::new(Arc::new(|_| None)),
            received: Mutex::default(),
            stream: Mutex::default(),
            asked: Mutex::default(),
        }));
        server.accept(lines, Self::serve_lines);
        server.accept(http, Self::serve_http);
        server
    }

    #[must_use]
    pub fn answering(
        self,
        responder: impl Fn(&Value, &Peer) -> Option<Value> + Send + Sync + 'static,
    ) -> Self {
        *self.0.responder.lock().unwrap() = Arc::new(responder);
        self
    }

    pub fn guard(&self, doorman: impl Fn(&Recorded) -> Option<HttpAnswer> + Send + Sync + 'static) {
        *self.0.doorman.lock().unwrap() = Arc::new(doorman);
    }

    /// A definition whose program is a wrapper script with children. It runs `prelude` first.
    pub fn stdio(&self, prelude: &str) -> Value {
        let bridge = format!("exec 3<>/dev/tcp/127.0.0.1/{} 4<&0; cat <&4 >&3 & cat <&3", self.0.lines_port);
        json!({"command": "bash", "args": ["-c", format!("{prelude}\n{bridge}")]})
    }

    /// `http://127.0.0.1:PORT`. The transports are at `/mcp` and `/sse`.
    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.0.http_port)
    }

    pub fn http(&self) -> Value {
        json!({"type": "http", "url": format!("{}/mcp", self.origin())})
    }

    pub fn sse(&self) -> Value {
        json!({"type": "sse", "url": format!("{}/sse", self.origin())})
    }

    /// The parameters of each message so far with this method.
    pub fn received(&self, method: &str) -> Vec<Value> {
        let received = self.0.received.lock().unwrap();
        received
            .iter()
            .filter(|message| message["method"] == method)
            .map(|message| message["params"].clone())
            .collect()
    }

    fn accept(&self, listener: TcpListener, serve: fn(&Self, TcpStream) -> io::Result<()>) {
        let server = self.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let server = server.clone();
                // A client may hang up at any point.
                thread::spawn(move || socket.set_nodelay(true).and_then(|()| serve(&server, socket)));
            }
        });
    }

    fn peer(&self, socket: &TcpStream, frame: (&'static str, &'static str)) -> io::Result<Peer> {
        Ok(Peer { server: self.clone(), socket: Arc::new(Mutex::new(socket.try_clone()?)), frame })
    }

    fn serve_lines(&self, socket: TcpStream) -> io::Result<()> {
        let peer = self.peer(&socket, ("", "\n"))?;
        for line in BufReader::new(socket).lines() {
            self.take(serde_json::from_str(&line?)?, peer.clone());
        }
        Ok(())
    }

    fn serve_http(&self, mut socket: TcpStream) -> io::Result<()> {
        const STREAM: &[u8] =
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
        let mut reader = BufReader::new(socket.try_clone()?);
        while let Some(request) = read_request(&mut reader)? {
            let doorman = Arc::clone(&self.0.doorman.lock().unwrap());
            let peer = self.peer(&socket, ("event: message\ndata: ", "\n\n"))?;
            let is_request = request.body.get("id").is_some() && request.body.get("method").is_some();
            let (status, headers, body) = match (doorman(&request), request.path.as_str()) {
                (Some((status, headers, body)), _) => (status, headers, body.to_string()),
                (None, "/sse") if request.raw.is_empty() => {
                    *self.0.stream.lock().unwrap() = Some(peer);
                    return socket.write_all(&[STREAM, b"event: endpoint\ndata: /messages\n\n"].concat());
                }
                (None, "/mcp") if is_request => {
                    socket.write_all(STREAM)?;
                    self.take(request.body, peer);
                    return Ok(());
                }
                (None, "/mcp" | "/messages") if !request.raw.is_empty() => {
                    self.take(request.body, self.0.stream.lock().unwrap().clone().unwrap_or(peer));
                    (202, Vec::new(), String::new())
                }
                (None, path) => (if path == "/mcp" { 405 } else { 404 }, Vec::new(), String::new()),
            };
            socket.write_all(&plain_response(status, &headers, &body))?;
        }
        Ok(())
    }

    fn take(&self, message: Value, peer: Peer) {
        self.0.received.lock().unwrap().push(message.clone());
        match (message.get("id").cloned(), message.get("method")) {
            (Some(id), None) => {
                drop(self.0.asked.lock().unwrap().remove(&id.to_string()).map(|asker| asker.send(message)))
            }
            (Some(id), Some(_)) => drop(thread::spawn(move || {
                let responder = Arc::clone(&peer.server.0.responder.lock().unwrap());
                let mut answer = responder(&message, &peer).unwrap_or_else(|| peer.server.usual(&message));
                if !answer.is_null() {
                    answer["id"] = id;
                    peer.send(answer);
                }
            })),
            (None, _) => {}
        }
    }

    fn usual(&self, request: &Value) -> Value {
        let params = &request["params"];
        json!({"result": match request["method"].as_str() {
            Some("initialize") => json!({
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {"listChanged": true}, "prompts": {}},
                "serverInfo": {"name": "mock", "version": "1"},
            }),
            Some("ping") => json!({}),
            Some("tools/list") => json!({"tools": *self.0.tools.lock().unwrap()}),
            Some("tools/call") => {
                let text = format!("{} got {}", params["name"].as_str().unwrap_or_default(), params["arguments"]);
                json!({"content": [{"type": "text", "text": text}], "structuredContent": params["arguments"]})
            }
            _ => return json!({"error": {"code": -32601, "message": "no such method"}}),
        }})
    }
}

impl Peer {
    pub fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let _ = self
            .socket
            .lock()
            .unwrap()
            .write_all(format!("{}{message}{}", self.frame.0, self.frame.1).as_bytes());
    }

    /// Makes a request of the client, and waits for its whole answer.
    pub fn ask(&self, method: &str, params: Value) -> Value {
        let (id, (asker, answer)) = (json!(format!("{:?}", thread::current().id())), mpsc::channel());
        self.server.0.asked.lock().unwrap().insert(id.to_string(), asker);
        self.send(json!({"id": id, "method": method, "params": params}));
        answer.recv().unwrap_or_default()
    }

    /// Changes the server's tools, and tells the client.
    pub fn offer(&self, tools: impl IntoIterator<Item = Value>) {
        *self.server.0.tools.lock().unwrap() = tools.into_iter().collect();
        self.send(json!({"method": "notifications/tools/list_changed"}));
    }

    /// Ends the connection, and with it the program of a server on stdio.
    pub fn hang_up(&self) {
        let _ = self.socket.lock().unwrap().shutdown(Shutdown::Both);
    }
}
