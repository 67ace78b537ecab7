//! `drover mcp`: adds, lists and removes MCP servers, logs in to them, and serves as one.

mod add;
mod agent;
mod login;
mod serve;

use std::path::Path;
use std::time::Duration;

use drover_config::Source;
use drover_config::mcp::{self, Standing, Transport};
use drover_engine::{Gate, Journal, Saving, Toolbox};
use drover_mcp::catalogue::{self, Known};
use drover_mcp::oauth::Login;
use drover_protocol::{Extension, McpPrompt, McpServer, McpStatus};
use drover_shield::Store;
use serde_json::json;

use crate::args::{AgentFlags, AuthorityFlags, PlaceFlags};
use crate::doctor::Status;
use crate::exit::{Exit, Failure};
use crate::place::{self, Place};
use crate::terminal;

const LIST_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Add a server: a well-known one by its name alone, or any other with its URL or command
    Add(add::Flags),
    /// Add a server from its JSON, as an entry of `mcpServers` has it
    AddJson {
        name: String,
        json: String,
        #[command(flatten)]
        destination: add::Destination,
    },
    /// Start the servers, and show how each stands
    List {
        /// List the well-known servers instead, and start nothing
        #[arg(long)]
        catalogue: bool,
        /// One JSON object a line, with each server's tools and prompts
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        place: PlaceFlags,
    },
    /// Remove a server from drover's own files, and forget its login
    Remove {
        name: String,
        /// Which to remove, if the project and you both define it [default: the project's]
        #[arg(long, value_enum)]
        scope: Option<add::Scope>,
    },
    /// Log in to a server with OAuth, in a browser
    Login {
        name: String,
        #[command(flatten)]
        place: PlaceFlags,
    },
    /// Offer code search, and if asked the agent itself, as a server on stdin and stdout
    Serve {
        /// Also offer the tool `Agent`, which carries out a task as `exec` would
        #[arg(long = "agent")]
        with_agent: bool,
        #[command(flatten)]
        agent: AgentFlags,
        #[command(flatten)]
        place: PlaceFlags,
    },
}

pub(crate) async fn run(command: Command) -> Result<Exit, Failure> {
    match command {
        Command::Add(flags) => add::from_flags(flags),
        Command::AddJson { name, json, destination } => add::from_json(&name, &json, &destination),
        Command::List { catalogue: true, json, .. } => {
            terminal::print_lines(catalogue::all().iter().map(|Known { name, description, docs, server }| {
                match json {
                    true => json!({"name": name, "description": description, "docs": docs, "server": server})
                        .to_string(),
                    false => format!("{name:<20} {description}"),
                }
            }))
        }
        Command::List { json, place, .. } => list(&chosen(place)?, json).await,
        Command::Serve { with_agent, agent, place } => {
            let agent = agent::Agent::offer(with_agent, &agent, &place).await?;
            serve::run(chosen(place)?, agent).await
        }
        Command::Remove { name, scope } => remove(&name, scope).await,
        Command::Login { name, place } => login::run(&name, &chosen(place)?).await,
    }
}

fn chosen(place: PlaceFlags) -> Result<Place, Failure> {
    Place::chosen(&AuthorityFlags { place, ..AuthorityFlags::default() }, Saving::Off)
}

/// A gate with no model behind it, through which to look at the servers.
pub(crate) fn gate(place: &Place, toolbox: Toolbox) -> Gate {
    Gate::new(place.equip(Journal::unsaved(place.workspace.dir()), toolbox), None)
}

/// A server's prompts, as the interface completes them.
pub(crate) fn commands(McpServer { prompts, path, .. }: McpServer) -> impl Iterator<Item = Extension> {
    prompts.into_iter().map(move |McpPrompt { name, description, arguments }| Extension {
        name: name.to_lowercase(),
        description,
        path: Some(path.clone()),
        arguments: Some(arguments),
        ..Extension::default()
    })
}

async fn list(place: &Place, json: bool) -> Result<Exit, Failure> {
    place.warn();
    let gate = gate(place, Toolbox::new(Vec::new()));
    let servers = gate.server_reports(Some(LIST_PATIENCE)).await;
    gate.stop_servers().await;
    for server in &place.options.mcp_servers().all {
        if let Standing::Shadowed(by) = &server.standing {
            terminal::note(&format!(
                "{} in {} is shadowed by {}",
                server.name,
                server.path.display(),
                by.display()
            ));
        }
    }
    if servers.is_empty() && !json {
        terminal::note("There are no MCP servers. See `drover mcp add --help`.");
    }
    terminal::print_lines(
        servers.iter().map(|server| if json { json!(server).to_string() } else { row(server) }),
    )
}

fn row(server: &McpServer) -> String {
    let status = match server.status {
        McpStatus::Connected => format!("connected, {} tool(s)", server.tools.len()),
        status => status.name().into(),
    };
    let detail = if server.detail.is_empty() { String::new() } else { format!("\n  {}", server.detail) };
    format!("{:<20} {status:<22} {}{detail}", server.name, terminal::one_line(&server.target))
}

async fn remove(name: &str, scope: Option<add::Scope>) -> Result<Exit, Failure> {
    // Nothing is run, so the project's files can be read whether or not they are trusted.
    let place = chosen(PlaceFlags { trust: true, ..PlaceFlags::default() })?;
    let (options, all) = (&place.options, &place.options.mcp_servers().all);
    let defines = |layer: &&drover_config::Layer| {
        mcp::defines(layer, name) && scope.is_none_or(|scope| scope.source() == layer.source)
    };
    let layers: Vec<_> = options.settings.layers().iter().filter(defines).collect();
    let is_own = |layer: &&&drover_config::Layer| {
        layer.source >= Source::Project
            && layer.plugin.is_none()
            && layer.dialect == drover_config::Dialect::Drover
    };
    let path = match (layers.iter().find(is_own), layers.first()) {
        (Some(layer), _) => &layer.path,
        (None, Some(layer)) => {
            return Err(Failure::usage(format!(
                "{name} is defined in {}, which drover does not change. To turn it off, use /mcp or `{}`",
                layer.path.display(),
                mcp::DISABLED
            )));
        }
        (None, None) => return Err(unknown(name)),
    };
    mcp::files::remove(path, name).map_err(Failure::runtime)?;
    terminal::note(&format!("Removed {name} from {}.", path.display()));
    let store = Store::new(&place::home()?);
    if let Some(login) = all
        .iter()
        .find(|server| server.name == name && server.path == *path)
        .and_then(|server| Login::of(server, &store))
    {
        login.forget().await.map_err(Failure::runtime)?;
    }
    Ok(Exit::Done)
}

fn unknown(name: &str) -> Failure {
    Failure::usage(format!("there is no MCP server named {name}. See `drover mcp list`"))
}

/// What `drover doctor` can tell of a server without starting it.
pub(crate) fn examine(server: &mcp::Server) -> (Status, String) {
    let (status, news) = match (&server.standing, &server.transport) {
        (Standing::Shadowed(by), _) => (Status::Ok, format!("shadowed by {}", by.display())),
        (Standing::Disabled, _) => (Status::Ok, "turned off".into()),
        (Standing::Blocked(reason), _) => (Status::Warn, format!("blocked: {reason}")),
        (Standing::Enabled, Transport::Stdio(program)) if !is_found(program) => {
            (Status::Warn, format!("its program cannot be found: {}", server.target))
        }
        (Standing::Enabled, _) => (Status::Ok, format!("{}; `drover mcp list` tries it", server.target)),
    };
    (status, format!("{} in {}: {news}", server.name, server.path.display()))
}

fn is_found(program: &mcp::Program) -> bool {
    let own = program.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.into());
    let (command, path) = (&program.words[0], own.or_else(|| std::env::var_os("PATH")).unwrap_or_default());
    let has = |folder: &Path| program.dir.join(folder).join(command).is_file();
    if command.contains('/') {
        has(Path::new(""))
    } else {
        std::env::split_paths(&path).any(|folder| has(&folder))
    }
}
