//! `drover daemon`: starts, stops and reaches the process that hosts sessions.

mod hosting;
pub(crate) mod tokens;

use std::fs::{DirBuilder, File};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use drover_engine::Saving;
use drover_protocol::{DaemonStatus, Method};
use drover_sdk::Client;
use drover_sdk::wire::Transport;
use drover_server::{Daemon, Doors, LONGEST_MESSAGE, Tokens};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::UnixStream;

use crate::args::AuthorityFlags;
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::relay::{self, Line};
use crate::{interrupts, place, terminal};

/// How long a daemon may take to start listening, or to go once its sessions are closed.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(5);

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Start the daemon, unless it runs. Its sessions get this shell's environment
    Start(Start),
    /// End the turns and jobs of its sessions, and stop it. They can be resumed
    Stop,
    /// Say how it stands, or exit 1 if none runs
    Status {
        /// One JSON object
        #[arg(long)]
        json: bool,
    },
    /// Be a private daemon on stdin and stdout, which ends when stdin does
    Stdio,
    /// Join stdin and stdout to the daemon, which is started if need be
    Connect,
    /// Give and take back access over the network
    #[command(subcommand)]
    Token(tokens::Command),
}

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Start {
    /// Serve HTTP and WebSocket here: a port, or IP:PORT [default: a free port on 127.0.0.1]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Answer to this host name too, as behind a proxy (repeatable)
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Offer this machine's sshd at a relay's URL that ends in a name for it. The token is in DROVER_RELAY_TOKEN
    #[arg(long, value_name = "URL", value_parser = relay::address)]
    relay: Option<String>,
    /// The port of that sshd, on 127.0.0.1 [default: 22]
    #[arg(long, value_name = "PORT", requires = "relay")]
    ssh_port: Option<u16>,
    /// Stay in this process, as under systemd
    #[arg(long)]
    foreground: bool,
    #[arg(long, hide = true)]
    detached: bool,
}

pub(crate) async fn run(command: Command) -> Result<Exit, Failure> {
    match command {
        Command::Start(start) if start.foreground => serve(start).await,
        Command::Start(start) => {
            let was_running = reach("cli").await?.is_some();
            if was_running
                && (start.listen.is_some() || start.relay.is_some() || !start.allow_host.is_empty())
            {
                return Err(Failure::usage(
                    "a daemon is running already. Stop it first, to change where it listens",
                ));
            }
            terminal::print_lines([describe(&status(&ensure("cli", &start).await?).await?)])
        }
        Command::Stop => stop().await,
        Command::Status { json } => {
            let client = reach("cli").await?.ok_or_else(|| Failure::runtime("no daemon is running"))?;
            let status = status(&client).await?;
            terminal::print_lines([if json {
                serde_json::json!(status).to_string()
            } else {
                describe(&status)
            }])
        }
        Command::Stdio => {
            let (daemon, interrupt) = (private()?, interrupts::watch()?);
            let mut serving = tokio::spawn(daemon.clone().serve(stdio()));
            tokio::select! {
                _ = &mut serving => {}
                () = daemon.stopping() => {}
                () = interrupt.cancelled() => {}
            }
            daemon.shut_down().await;
            Ok(Exit::Done)
        }
        Command::Connect => {
            ensure("cli", &Start::default()).await?;
            let socket = UnixStream::connect(drover_server::socket(&place::home()?)).await;
            let (mut from_daemon, mut to_daemon) = socket.map_err(Failure::runtime)?.into_split();
            tokio::spawn(async move { tokio::io::copy(&mut tokio::io::stdin(), &mut to_daemon).await });
            tokio::io::copy(&mut from_daemon, &mut tokio::io::stdout()).await.map_err(Failure::runtime)?;
            Ok(Exit::Done)
        }
        Command::Token(command) => tokens::run(&Tokens::new(&place::home()?), command),
    }
}

pub(crate) fn stdio() -> Transport {
    Transport::lines(tokio::io::stdin(), tokio::io::stdout(), LONGEST_MESSAGE)
}

/// A daemon in this process, which listens nowhere yet.
pub(crate) fn private() -> Result<Daemon, Failure> {
    placing(|flags| Place::chosen(flags, Saving::On))
}

/// As [`private`]. `place` makes each session's place from what its client has asked for.
pub(crate) fn placing(
    place: impl Fn(&AuthorityFlags) -> Result<Place, Failure> + Send + Sync + 'static,
) -> Result<Daemon, Failure> {
    // Each session holds its log open. Children inherit the limit, and some walk all of it, so it stays modest.
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(65_536);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: current.map(|now| now.max(wanted)), maximum });
    Ok(Daemon::new(
        &place::home()?,
        place::secrets(),
        Box::new(move |session| hosting::host(session, &place)),
    ))
}

/// A client of the daemon in this process.
pub(crate) async fn client_of(daemon: &Daemon, name: &str) -> Result<Client, Failure> {
    let (near, far) = tokio::io::duplex(1 << 16);
    let [near, far] =
        [near, far].map(tokio::io::split).map(|(from, to)| Transport::lines(from, to, usize::MAX));
    tokio::spawn(daemon.clone().serve(far));
    Client::over(near, name).await.map_err(Failure::runtime)
}

/// A client of the user's daemon, if one runs.
async fn reach(name: &str) -> Result<Option<Client>, Failure> {
    let Ok(stream) = UnixStream::connect(drover_server::socket(&place::home()?)).await else {
        return Ok(None);
    };
    let (reader, writer) = stream.into_split();
    Client::over(Transport::lines(reader, writer, usize::MAX), name).await.map(Some).map_err(Failure::runtime)
}

/// A client of the user's daemon, which is started if none runs.
pub(crate) async fn ensure(name: &str, start: &Start) -> Result<Client, Failure> {
    if let Some(client) = reach(name).await? {
        return Ok(client);
    }
    let home = place::home()?;
    let cannot = |error| Failure::runtime(format!("cannot start the daemon in {}: {error}", home.display()));
    let (folder, log) = (drover_server::folder(&home), drover_server::folder(&home).join("log"));
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(cannot)?;
    let mut child = std::process::Command::new(std::env::current_exe().map_err(cannot)?)
        .args(["daemon", "start", "--foreground", "--detached"])
        .args(start.listen.map(|address| format!("--listen={address}")))
        .args(start.allow_host.iter().map(|host| format!("--allow-host={host}")))
        .args(start.relay.iter().map(|url| format!("--relay={url}")))
        .args(start.ssh_port.map(|port| format!("--ssh-port={port}")))
        .envs(std::env::var_os("DROVER_HOME").map(|_| ("DROVER_HOME", &home)))
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(&log).map_err(cannot)?)
        .spawn()
        .map_err(cannot)?;
    let began = Instant::now();
    loop {
        // It may have lost a race to another, which serves as well.
        let has_ended = child.try_wait().map_err(cannot)?.is_some();
        tokio::time::sleep(if has_ended { 20 * POLL } else { POLL }).await;
        if let Some(client) = reach(name).await? {
            return Ok(client);
        }
        if has_ended || began.elapsed() > PATIENCE {
            let said = std::fs::read_to_string(&log).unwrap_or_default();
            return Err(Failure::runtime(format!(
                "the daemon did not start: {}",
                said.trim().trim_start_matches("error: ")
            )));
        }
    }
}

async fn serve(start: Start) -> Result<Exit, Failure> {
    if start.detached {
        rustix::process::setsid().map_err(Failure::runtime)?;
    }
    let (daemon, interrupt) = (private()?, interrupts::watch()?);
    if let Some(url) = &start.relay {
        Line::new(url, relay::token()?)?.offer(start.ssh_port.unwrap_or(22)).await?;
    }
    let doors = Doors::open(&place::home()?, start.listen).await.map_err(Failure::runtime)?;
    let ending = tokio_util::sync::CancellationToken::new();
    let asked = async {
        tokio::select! {
            () = interrupt.cancelled() => {}
            () = daemon.stopping() => {}
        }
        ending.cancel();
    };
    let stop = async { tokio::join!(asked, crate::expert::watch(&daemon, &ending)) };
    doors.serve(&daemon, start.allow_host, stop).await.map_err(Failure::runtime)?;
    Ok(Exit::Done)
}

async fn stop() -> Result<Exit, Failure> {
    let Some(client) = reach("cli").await? else { return terminal::print_lines(["No daemon is running."]) };
    match client.request::<()>(&Method::Stop {}).await {
        Err(error) if error.code != drover_sdk::Error::DISCONNECTED => return Err(Failure::runtime(error)),
        _ => tokio::time::timeout(PATIENCE, client.closed())
            .await
            .map_err(|_| Failure::runtime("it does not stop"))?,
    }
    terminal::print_lines(["The daemon has stopped."])
}

pub(crate) async fn status(client: &Client) -> Result<DaemonStatus, Failure> {
    client.request(&Method::Status {}).await.map_err(Failure::runtime)
}

fn describe(DaemonStatus { version, pid, url, sessions, working, .. }: &DaemonStatus) -> String {
    let url = url.as_deref().unwrap_or_default();
    format!(
        "drover {version} runs as process {pid}, at {url}. It hosts {sessions} session(s), {working} at work."
    )
}

pub(crate) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.trim_start_matches("localhost").trim_start_matches(':').parse();
    let loopback = port.map(|port| (IpAddr::from(Ipv4Addr::LOCALHOST), port).into());
    loopback.or_else(|_| text.parse()).map_err(|_| "write a port, or IP:PORT such as 0.0.0.0:7420")
}
