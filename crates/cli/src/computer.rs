//! `drover computer`: other machines that run drover, reached with the system's `ssh`.

mod provision;
mod record;
mod setup;
mod ssh;
pub(crate) mod work;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, TcpListener};
use std::num::NonZero;
use std::path::PathBuf;

use serde_json::json;

pub(crate) use self::record::Computer;
use self::record::name;
use self::ssh::Login;
use crate::exit::{Exit, Failure};
use crate::relay::{self, Line};
use crate::terminal;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Give a machine a key of its own, install drover there and start its daemon. Run it again to upgrade
    Add {
        #[arg(value_parser = name)]
        name: String,
        /// As ssh takes it, such as ann@example.com or a host in your ssh config, and then any :PORT
        #[arg(value_parser = record::destination)]
        destination: String,
        /// Log in with this key the first time [default: as `ssh` would]
        #[arg(short, long, value_name = "PATH")]
        identity: Option<PathBuf>,
        /// Reach it at the URL that its daemon dials. The token is in DROVER_RELAY_TOKEN
        #[arg(long, value_name = "URL", value_parser = relay::address)]
        relay: Option<String>,
        #[command(flatten)]
        build: Build,
    },
    /// Run your own command to make a machine from drover's cloud-init, and add that machine
    Create {
        #[arg(value_parser = name)]
        name: String,
        #[command(flatten)]
        build: Build,
        /// It gets DROVER_COMPUTER and the file DROVER_CLOUD_INIT, and prints the machine's address last
        #[arg(last = true, required = true, value_name = "COMMAND")]
        provisioner: Vec<OsString>,
    },
    /// List the computers, without contacting them
    List {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Take its key off a computer, and forget it. Its daemon and its files stay
    Remove { name: String },
    /// Open a shell on a computer, or run a command there
    Ssh {
        name: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Bring a computer's ports to 127.0.0.1, until you interrupt it
    PortForward {
        name: String,
        /// LOCAL:REMOTE, PORT for the same on both, or :REMOTE for any free one here
        #[arg(required = true, value_parser = ports)]
        ports: Vec<(u16, u16)>,
    },
    /// Join stdin and stdout to a computer's sshd through its relay, as ssh's ProxyCommand
    #[command(hide = true)]
    Tunnel { name: String },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Build {
    /// Install this build of drover, for another system or processor [default: this one]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub(crate) async fn run(command: Command) -> Result<Exit, Failure> {
    match command {
        Command::Add { name, destination, identity, relay, build } => {
            setup::add(&name, destination, identity.as_deref(), relay, &build)
        }
        Command::Create { name, build, provisioner } => provision::create(&name, &provisioner, &build),
        Command::List { json } => {
            terminal::print_lines(Computer::all()?.iter().map(|computer| describe(computer, json)))
        }
        Command::Remove { name } => setup::remove(&name),
        Command::Ssh { name, command } => {
            let mut login = Login::to(&Computer::named(&name)?)?;
            if io::stdin().is_terminal() && io::stdout().is_terminal() {
                login = login.with(["-t"]);
            }
            Err(ssh::replace_with(match command.is_empty() {
                true => login.command(),
                // As with ssh itself, the words are a line for the computer's shell.
                false => login.running(&format!("PATH={}:$PATH\n{}", ssh::PROGRAMS, command.join(" "))),
            }))
        }
        Command::PortForward { name, ports } => forward(&Computer::named(&name)?, &ports),
        Command::Tunnel { name } => {
            let relay = Computer::named(&name)?.relay.ok_or_else(|| Failure::usage("it has no relay"))?;
            Line::new(&relay.url, relay.token)?.call().await
        }
    }
}

fn describe(Computer { name, destination, relay, .. }: &Computer, json: bool) -> String {
    let relay = relay.as_ref().map(|relay| &relay.url);
    if json {
        return json!({"name": name, "destination": destination, "relay": relay}).to_string();
    }
    format!("{name}  {destination}{}", relay.map(|url| format!("  through {url}")).unwrap_or_default())
}

fn forward(computer: &Computer, ports: &[(u16, u16)]) -> Result<Exit, Failure> {
    let bind = |&(local, remote): &(u16, u16)| {
        let held =
            TcpListener::bind((Ipv4Addr::LOCALHOST, local)).and_then(|held| Ok((held.local_addr()?, held)));
        let cannot = |error| Failure::runtime(format!("cannot listen on port {local}: {error}"));
        held.map(|(address, held)| (address, remote, held)).map_err(cannot)
    };
    let mut login = Login::to(computer)?.with(["-N", "-oExitOnForwardFailure=yes"]);
    // All are held at once, so that no free port is chosen twice. Each is let go before it is named, or a quick client
    // would reach this listener and not ssh's.
    for (address, remote, held) in ports.iter().map(bind).collect::<Result<Vec<_>, _>>()? {
        drop(held);
        terminal::print_lines([format!("{address} leads to port {remote} of {}", computer.name)])?;
        login = login.with([format!("-L{address}:localhost:{remote}")]);
    }
    Err(ssh::replace_with(login.command()))
}

/// A local port of 0 is any.
fn ports(text: &str) -> Result<(u16, u16), &'static str> {
    let port = |text: &str| text.parse().ok().map(NonZero::<u16>::get);
    let (local, remote) = text.split_once(':').unwrap_or((text, text));
    let local = if local.is_empty() { Some(0) } else { port(local) };
    local.zip(port(remote)).ok_or("write 8080:3000, 3000 or :3000, with ports from 1 to 65535")
}
