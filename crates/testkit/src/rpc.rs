//! A blocking JSON-RPC client, which reads only while it waits for something.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use crate::project::PATIENCE;

/// Gives the result for a request from the other end, or leaves it open.
type Responder = Box<dyn FnMut(&str, &Value) -> Option<Value> + Send>;

pub struct Rpc {
    /// All that has been read, in order.
    pub heard: Vec<Value>,
    link: Link,
    next_id: u64,
    responder: Responder,
    child: Option<Child>,
}

enum Link {
    Lines(BufReader<UnixStream>),
    Frames(Box<WebSocket<TcpStream>>),
}

impl Rpc {
    pub(crate) fn over(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).expect("a timeout");
        Self::new(Link::Lines(BufReader::new(stream)))
    }

    pub(crate) fn framed(socket: WebSocket<TcpStream>) -> Self {
        Self::new(Link::Frames(Box::new(socket)))
    }

    fn new(link: Link) -> Self {
        Self { heard: Vec::new(), link, next_id: 0, responder: Box::new(|_, _| None), child: None }
    }

    /// Speaks to a program's stdin and stdout. It is killed when this is dropped.
    pub fn spawn(mut command: Command) -> Self {
        let (near, far) = UnixStream::pair().expect("a socket pair");
        let end = || OwnedFd::from(far.try_clone().expect("a second handle"));
        let mut rpc = Self::over(near);
        rpc.child = Some(command.stdin(end()).stdout(end()).spawn().expect("a process"));
        rpc
    }

    /// Ends the program's stdin, and gives its exit code.
    pub fn hang_up(mut self) -> Option<i32> {
        if let Link::Lines(reader) = &self.link {
            reader.get_ref().shutdown(std::net::Shutdown::Write).expect("an open socket");
        }
        while self.read().is_some() {}
        self.child.as_mut()?.wait().expect("its status").code()
    }

    pub fn answering(&mut self, responder: impl FnMut(&str, &Value) -> Option<Value> + Send + 'static) {
        self.responder = Box::new(responder);
    }

    /// The other end may hang up first, which shows in what is read.
    pub fn write(&mut self, text: &str) {
        match &mut self.link {
            Link::Lines(reader) => drop(reader.get_mut().write_all(format!("{text}\n").as_bytes())),
            Link::Frames(socket) => drop(socket.send(Message::text(text))),
        }
    }

    /// Absent once the connection has ended.
    pub fn read(&mut self) -> Option<Value> {
        let text = match &mut self.link {
            Link::Lines(reader) => reader.lines().next()?.ok()?,
            Link::Frames(socket) => socket.read().ok().filter(Message::is_text)?.to_string(),
        };
        let message: Value = serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"));
        if let (Some(method), Some(id)) = (message["method"].as_str(), message.get("id"))
            && let Some(result) = (self.responder)(method, &message["params"])
        {
            self.respond(id, result);
        }
        self.heard.push(message.clone());
        Some(message)
    }

    pub fn respond(&mut self, id: &Value, result: Value) {
        self.write(&json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string());
    }

    /// The first message, of those heard and those to come, that is `wanted`.
    #[track_caller]
    pub fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut found = self.heard.iter().find(|message| wanted(message)).cloned();
        while found.is_none() {
            let Some(message) = self.read() else { panic!("it never came, after:\n{:#}", json!(self.heard)) };
            found = Some(message).filter(&wanted);
        }
        found.unwrap_or_default()
    }

    /// Sends a request, and gives its id.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.next_id += 1;
        self.write(
            &json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}).to_string(),
        );
        self.next_id
    }

    /// The result of the request with this id, or its error.
    #[track_caller]
    pub fn outcome(&mut self, id: u64) -> Result<Value, Value> {
        let answer = self.until(|message| message["id"] == id && message.get("method").is_none());
        answer.get("result").cloned().ok_or_else(|| answer["error"].clone())
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.outcome(id).unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    /// The error of a request that must fail.
    #[track_caller]
    pub fn refusal(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params.clone());
        self.outcome(id).map_or_else(|error| error, |result| panic!("{method} {params} gave {result}"))
    }
}

impl Drop for Rpc {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
