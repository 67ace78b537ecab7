//! `drover acp`: the Agent Client Protocol, translated to and from drover's own, for a daemon in this process.

mod chat;
mod input;
mod questions;
mod settings;
mod view;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use drover_protocol::{Listed, OpenSession, RpcError, SessionOptions};
use drover_sdk::wire::{self, Incoming, Peer};
use drover_sdk::{Buffers, Client, Options, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use self::chat::Chat;
use crate::args::AgentFlags;
use crate::exit::{Exit, Failure};
use crate::{daemon, interrupts};

const VERSION: u32 = 1;
const NOT_FOUND: i64 = -32002;
const INTERNAL: i64 = -32603;

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    agent: AgentFlags,
}

struct Agent {
    editor: Editor,
    client: Client,
    options: SessionOptions,
    chats: Mutex<HashMap<String, UnboundedSender<Incoming>>>,
}

/// The other end. Clones are the same one.
#[derive(Clone)]
struct Editor {
    peer: Peer,
    /// What it said that it can do.
    abilities: Arc<OnceLock<Value>>,
}

pub(crate) async fn run(flags: Flags) -> std::result::Result<Exit, Failure> {
    let (daemon, interrupt, (peer, pump)) =
        (daemon::private()?, interrupts::watch()?, Peer::new(daemon::stdio()));
    let agent = Arc::new(Agent {
        editor: Editor { peer, abilities: Arc::default() },
        client: daemon::client_of(&daemon, "acp").await?,
        options: SessionOptions { attended: Some(true), ..flags.agent.options() },
        chats: Mutex::default(),
    });
    interrupt.run_until_cancelled(pump.run(|incoming| agent.take(incoming))).await;
    daemon.shut_down().await;
    Ok(Exit::Done)
}

impl Agent {
    fn take(self: &Arc<Self>, incoming: Incoming) {
        let (agent, id) = (Arc::clone(self), incoming.id.clone());
        let outcome = match incoming.method.as_str() {
            "initialize" => Ok(self.initialize(incoming.params)),
            "authenticate" => Ok(json!({})),
            "session/list" => {
                return drop(tokio::spawn(async move {
                    agent.editor.respond(id, agent.list(&incoming.params).await)
                }));
            }
            "session/new" | "session/load" | "session/resume" => {
                return drop(tokio::spawn(async move {
                    if let Err(error) = agent.open(incoming).await {
                        agent.editor.respond(id, Err(error));
                    }
                }));
            }
            method if chat::METHODS.contains(&method) => {
                let session = incoming.params["sessionId"].as_str().unwrap_or_default().to_owned();
                match self.chats().get(&session).map(|chat| chat.send(incoming).is_ok()) {
                    Some(true) => return,
                    _ => Err(RpcError::new(NOT_FOUND, format!("session {session:?} is not open"))),
                }
            }
            method => Err(wire::unknown_method(method)),
        };
        self.editor.respond(id, outcome);
    }

    fn initialize(&self, mut params: Value) -> Value {
        self.editor
            .abilities
            .get_or_init(|| params.get_mut("clientCapabilities").map(Value::take).unwrap_or_default());
        json!({
            "protocolVersion": VERSION,
            "agentInfo": {"name": "drover", "version": env!("CARGO_PKG_VERSION")},
            "authMethods": [],
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": {"image": true, "embeddedContext": true},
                "mcpCapabilities": {"http": true, "sse": true},
                "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
            },
        })
    }

    async fn list(&self, params: &Value) -> Result<Value> {
        let describe = |Listed { outline, cwd, .. }| {
            let time = jiff::Timestamp::from_millisecond(outline.updated_at).unwrap_or_default().to_string();
            json!({"sessionId": outline.id, "cwd": cwd, "title": outline.title, "updatedAt": time})
        };
        let sessions = self.client.sessions(params["cwd"].as_str()).await?.into_iter();
        let used = sessions.filter(|listed| listed.outline.turns > 0);
        Ok(json!({"sessions": used.map(describe).collect::<Vec<_>>()}))
    }

    /// The chat answers the request, unless this fails.
    async fn open(&self, request: Incoming) -> Result<()> {
        let (cwd, mcp_servers) = (input::text(&request.params, "cwd")?, input::servers(&request.params)?);
        let resume = (request.method != "session/new")
            .then(|| input::text(&request.params, "sessionId"))
            .transpose()?;
        let options = SessionOptions { mcp_servers, ..self.options.clone() };
        let mut options =
            Options::from(OpenSession { cwd: Some(cwd), resume, options, ..OpenSession::default() });
        let name = Arc::new(OnceLock::new());
        if self.editor.can("/fs/readTextFile") {
            options = options.buffers(OpenFiles { editor: self.editor.clone(), session: Arc::clone(&name) });
        }
        let session = self.client.open(options).await?;
        let id = name.get_or_init(|| session.id().to_owned()).clone();
        let (sender, requests) = tokio::sync::mpsc::unbounded_channel();
        self.chats().insert(id, sender);
        Chat::new(self.editor.clone(), session).run(request, requests).await;
        Ok(())
    }

    fn chats(&self) -> std::sync::MutexGuard<'_, HashMap<String, UnboundedSender<Incoming>>> {
        self.chats.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Editor {
    fn can(&self, ability: &str) -> bool {
        let said = self.abilities.get().and_then(|abilities| abilities.pointer(ability));
        said.is_some_and(|said| said.is_object() || said == true)
    }

    /// A notification has no id, and gets no answer.
    fn respond(&self, id: Option<Value>, outcome: Result<Value>) {
        let translate = |error: RpcError| match error.code {
            RpcError::NOT_FOUND => RpcError { code: NOT_FOUND, ..error },
            0.. => RpcError { code: INTERNAL, ..error },
            _ => error,
        };
        if let Some(id) = id {
            self.peer.respond(id, outcome.map_err(translate));
        }
    }

    fn ask(&self, method: &str, params: Value) -> BoxFuture<'static, Result<Value>> {
        self.peer.request(&json!({"method": method, "params": params})).boxed()
    }
}

struct OpenFiles {
    editor: Editor,
    session: Arc<OnceLock<String>>,
}

impl Buffers for OpenFiles {
    fn read(&self, path: String) -> BoxFuture<'static, Option<String>> {
        let answer =
            self.editor.ask("fs/read_text_file", json!({"sessionId": self.session.get(), "path": path}));
        async { Some(answer.await.ok()?["content"].as_str()?.to_owned()) }.boxed()
    }

    fn save(&self, path: String, text: String) -> BoxFuture<'static, Result<()>> {
        if !self.editor.can("/fs/writeTextFile") {
            return async { Err(RpcError::failed("it lets no agent write files")) }.boxed();
        }
        let params = json!({"sessionId": self.session.get(), "path": path, "content": text});
        self.editor.ask("fs/write_text_file", params).map(|answer| answer.map(drop)).boxed()
    }
}
