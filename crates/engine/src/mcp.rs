//! Joins a session to its MCP servers. They belong to the session that the user started, and its subagents share them.
//!
//! A server's tools are never part of the set-up, so no server delays a request or changes its prefix. The model is
//! told the servers' names, and finds their tools with `ToolSearch`.

mod content;
pub(crate) mod prompts;
mod tool;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use drover_config::mcp::{Standing, names};
use drover_mcp::{Launch, Server, State, Surroundings};
use drover_protocol::{Answer, McpAction, McpPrompt, McpServer, McpStatus, McpTool, Question};
use drover_shield::Store;
use futures_util::future::{BoxFuture, join_all};
use tokio_util::sync::CancellationToken;

pub(crate) use self::tool::Served;
use crate::{Gate, lock, questions};

/// How long after its start a server is waited for by a search that does not name it.
const SEARCH_PATIENCE: Duration = Duration::from_secs(10);

/// To start a process blocks the session's thread and takes a core, so the first request goes ahead and has gaps to go on in.
const HEAD_START: Duration = Duration::from_millis(25);
const STAGGER: Duration = Duration::from_millis(2);

/// What a gate keeps about servers.
#[derive(Default)]
pub(crate) struct Fleet {
    /// Filled in the root session alone.
    servers: OnceLock<Vec<Arc<Server>>>,
    /// The servers whose instructions this session's model has been given.
    introduced: Mutex<BTreeSet<String>>,
}

/// What one server has for this session.
pub struct Stock {
    pub label: String,
    pub tools: Vec<drover_mcp::Tool>,
    pub instructions: String,
    /// Why it has nothing, as a sentence.
    pub absence: Option<String>,
}

impl Gate {
    /// Every server that the settings define and none shadows. None is started by this.
    pub fn servers(&self) -> &[Arc<Server>] {
        let root = self.root();
        root.fleet().servers.get_or_init(|| {
            let surroundings = Arc::new(root.surroundings());
            let server =
                |config| Arc::new(Server::new(root.options().switched(config), Arc::clone(&surroundings)));
            root.options().mcp_servers().in_force().map(server).collect()
        })
    }

    /// Those that are on, and of whose tools this session may use some.
    fn reachable(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.servers()
            .iter()
            .filter(|server| server.is_on() && self.toolbox().admits(&names::prefix(&server.config.label)))
    }

    /// Whether a server's tools may come within reach while the session lasts.
    pub(crate) fn may_have_servers(&self) -> bool {
        let may_run = |server: &&Arc<Server>| {
            server.is_on() || server.config.standing == Standing::Disabled && self.authority().is_attended()
        };
        self.servers()
            .iter()
            .filter(may_run)
            .any(|server| self.toolbox().admits(&names::prefix(&server.config.label)))
    }

    /// Starts them one by one, once the first request is on its way. A call or a search that comes sooner does not wait for this.
    pub(crate) fn start_servers(&self) {
        let servers: Vec<_> = self.reachable().cloned().collect();
        tokio::spawn(async move {
            tokio::time::sleep(HEAD_START).await;
            for server in servers {
                server.wake();
                tokio::time::sleep(STAGGER).await;
            }
        });
    }

    /// Returns when nothing of them is left.
    pub async fn stop_servers(&self) {
        join_all(self.fleet().servers.get().into_iter().flatten().map(|server| server.stop())).await;
    }

    /// The tools of each server in reach. One that `is_sought`, by its label, is waited for however long it takes to start.
    /// The others are waited for briefly, and only if none is sought.
    pub async fn stock(&self, is_sought: impl Fn(&str) -> bool) -> Vec<Stock> {
        let others = if self.reachable().any(|server| is_sought(&server.config.label)) {
            Duration::ZERO
        } else {
            SEARCH_PATIENCE
        };
        let of = |server: &Arc<Server>| {
            let (server, patience) =
                (Arc::clone(server), Some(others).filter(|_| !is_sought(&server.config.label)));
            async move {
                let (label, name) = (server.config.label.clone(), &server.config.name);
                let (offer, absence) = match server.settled(patience).await {
                    State::Ready(connection) => (connection.offer(), None),
                    State::Failed(failure) => (Arc::default(), Some(failure.about(name))),
                    _ => (
                        Arc::default(),
                        Some(format!(
                            "The MCP server {name} is still starting. A search for {label} waits for it."
                        )),
                    ),
                };
                let tools = offer
                    .tools
                    .iter()
                    .filter(|tool| self.toolbox().admits(&tool.spec.name))
                    .cloned()
                    .collect();
                Stock { label, tools, instructions: offer.instructions.clone(), absence }
            }
        };
        join_all(Vec::from_iter(self.reachable().map(of))).await
    }

    /// Whether this session's model has yet to be given this server's instructions. From now on it counts as having them.
    pub(crate) fn introduces(&self, label: &str) -> bool {
        lock(&self.fleet().introduced).insert(label.into())
    }

    /// The tool of this name, once its server has started. Nothing if it is no server's.
    ///
    /// # Errors
    /// Why it cannot be called, for the model.
    pub(crate) async fn served(&self, name: &str) -> Result<Option<Served>, String> {
        let has = |label: &str| {
            self.servers().iter().find(|server| server.config.label.eq_ignore_ascii_case(label))
        };
        let Some(server) = names::split(name).and_then(|(label, _)| has(label)) else { return Ok(None) };
        let (config, is_usable) = (&server.config, |name: &str| self.toolbox().admits(name));
        if !is_usable(&names::prefix(&config.label)) {
            return Ok(None);
        }
        let offer = server.connection().await.map_err(|failure| failure.about(&config.name))?.offer();
        match offer.tool(name).filter(|tool| is_usable(&tool.spec.name)) {
            Some(tool) => Ok(Some(Served { server: Arc::clone(server), tool: tool.clone() })),
            None => Err(format!(
                "There is no tool named {name}. ToolSearch with the query {} lists that server's.",
                config.label
            )),
        }
    }

    /// How each server stands. With `patience`, those that are on are started and waited for.
    pub async fn server_reports(&self, patience: Option<Duration>) -> Vec<McpServer> {
        let of = async |server: &Arc<Server>| match (patience, server.state()) {
            (None, State::Ready(_)) | (Some(_), _) => {
                report(server, server.settled(patience.or(Some(Duration::ZERO))).await)
            }
            (None, state) => report(server, state),
        };
        let mut reports = join_all(self.servers().iter().map(of)).await;
        let known = self.options().secrets.now();
        reports.iter_mut().for_each(|report| report.detail = known.mask.text(&report.detail).into());
        reports
    }

    /// To turn a server on or off lasts beyond the session.
    ///
    /// # Errors
    /// Why not, or why it holds only until drover exits, for a person.
    pub fn manage_server(&self, name: &str, action: McpAction) -> Result<(), String> {
        let server = self.servers().iter().find(|server| server.config.name == name);
        let server = server.ok_or_else(|| format!("there is no MCP server named {name}"))?;
        match (action, &server.config.standing) {
            (_, Standing::Blocked(reason)) => {
                return Err(format!("the MCP server {name} is blocked: {reason}"));
            }
            (McpAction::Restart, _) if !server.is_on() => {
                return Err(format!("the MCP server {name} is turned off"));
            }
            (McpAction::Restart | McpAction::Enable, _) => server.restart(),
            (McpAction::Disable, _) => drop(server.stop()),
        }
        if action == McpAction::Restart {
            Ok(())
        } else {
            self.options().switch(name, action == McpAction::Enable)
        }
    }

    /// They hold the gate weakly, since the gate holds them.
    fn surroundings(&self) -> Surroundings {
        let (launcher, warner) = (self.weak(), self.weak());
        let launch = move |confined: bool| -> BoxFuture<'static, Result<Launch, String>> {
            let gate = launcher();
            Box::pin(async move {
                let gate = gate.ok_or("was not started, as the session has ended")?;
                let mut launch = if confined { gate.launch_confined().await? } else { gate.launch_keyless() };
                let (confinement, env) = (launch.confinement.take(), std::mem::take(&mut launch.env));
                Ok(Launch { confinement, env, lease: launch.lease() })
            })
        };
        let warn = move |message: String| {
            warner().inspect(|gate| gate.warn_once(gate.options().secrets.now().mask.text(&message).into()));
        };
        Surroundings {
            workspace: Arc::clone(self.workspace()),
            store: Store::new(&self.options().home),
            launch: Box::new(launch),
            warn: Box::new(warn),
        }
    }
}

/// What the model is told of the servers. It does not depend on how far they have started.
pub(crate) fn listing(gate: &Gate) -> Option<String> {
    let labels: Vec<_> = gate.reachable().map(|server| server.config.label.as_str()).collect();
    (!labels.is_empty() && gate.toolbox().find("ToolSearch").is_some()).then(|| {
        format!(
            "<mcp-servers>\n{}\nToolSearch finds their tools: give a server's name, and keywords if you have any. \
             In a Script such a tool gives {{content, structuredContent}}.\n</mcp-servers>",
            labels.join(", ")
        )
    })
}

/// Takes a server's questions to the user.
fn asker(
    gate: &Gate,
    cancel: &CancellationToken,
) -> impl Fn(Question) -> BoxFuture<'static, Answer> + Sync + use<> {
    let (gate, cancel) = (gate.root().clone(), cancel.clone());
    move |question| {
        let (gate, cancel) = (gate.clone(), cancel.clone());
        Box::pin(async move {
            let Some(_floor) = cancel.run_until_cancelled(gate.authority().floor.lock()).await else {
                return Answer::Nobody;
            };
            questions::ask(&gate, question, &cancel).await
        })
    }
}

fn report(server: &Server, state: State) -> McpServer {
    let config = &server.config;
    let offer = if let State::Ready(connection) = &state { connection.offer() } else { Arc::default() };
    let (status, detail) = match (state, &config.standing) {
        (State::Off, Standing::Blocked(reason)) => (McpStatus::Blocked, reason.clone()),
        (State::Off, _) => (McpStatus::Disabled, String::new()),
        (State::Idle, _) => (McpStatus::Stopped, String::new()),
        (State::Starting, _) => (McpStatus::Starting, String::new()),
        (State::Ready(_), _) => (McpStatus::Connected, offer.dropped.join("; ")),
        (State::Failed(failure @ drover_mcp::Failure::Unauthorized(_)), _) => {
            (McpStatus::NeedsLogin, failure.about(&config.name))
        }
        (State::Failed(failure), _) => (McpStatus::Failed, failure.about(&config.name)),
    };
    let tool = |tool: &drover_mcp::Tool| McpTool {
        name: tool.spec.name.clone(),
        description: tool.spec.description.clone(),
        risk: tool.risk,
    };
    let prompt = |prompt: &drover_mcp::Prompt| McpPrompt {
        name: format!("{}:{}", config.label, prompt.command()),
        description: prompt.description.clone(),
        arguments: prompt.usage(),
    };
    McpServer {
        name: config.name.clone(),
        status,
        detail,
        transport: config.transport.name().into(),
        target: config.target.clone(),
        path: config.path.to_string_lossy().into(),
        tools: offer.tools.iter().map(tool).collect(),
        prompts: offer.prompts.iter().map(prompt).collect(),
    }
}
