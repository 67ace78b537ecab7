//! `drover relay`: a meeting place for machines that have no inbound port, and those who would reach them.

mod line;

use std::net::SocketAddr;

use drover_protocol::{OWNER, Role};
use drover_server::Tokens;

pub(crate) use self::line::Line;
use crate::daemon::{self, tokens};
use crate::exit::{Exit, Failure};
use crate::{interrupts, place, terminal};

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Flags {
    /// A port on 127.0.0.1, or IP:PORT
    #[arg(long, value_name = "ADDRESS", default_value = "7421", value_parser = daemon::address)]
    listen: SocketAddr,
    /// Answer to this host name, and not only to an address (repeatable)
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Give and take back the use of the relay
    #[command(subcommand)]
    Token(TokenCommand),
}

#[derive(Debug, clap::Subcommand)]
enum TokenCommand {
    /// Print a new token, which is not shown again
    Create {
        /// Whose it is. It reaches only the machines that dial with a token of the same user
        #[arg(long, value_name = "NAME", default_value = OWNER, value_parser = tokens::user)]
        user: String,
    },
    /// List the tokens
    List {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Revoke a token, and end its connections
    Revoke {
        /// As `list` shows it
        id: String,
    },
}

pub(crate) async fn run(Flags { listen, allow_host, command }: Flags) -> Result<Exit, Failure> {
    // Apart from the daemon's, so that none of them runs a session on the relay's machine.
    let tokens = Tokens::of_relay(&place::home()?);
    if let Some(Command::Token(command)) = command {
        return tokens::run(
            &tokens,
            match command {
                TokenCommand::Create { user } => tokens::Command::Create { user, role: Role::Member },
                TokenCommand::List { json } => tokens::Command::List { json },
                TokenCommand::Revoke { id } => tokens::Command::Revoke { id },
            },
        );
    }
    let cannot = |error| Failure::runtime(format!("cannot listen on {listen}: {error}"));
    let (listener, interrupt) =
        (tokio::net::TcpListener::bind(listen).await.map_err(cannot)?, interrupts::watch()?);
    terminal::print_lines([format!("The relay is at http://{}", listener.local_addr().map_err(cannot)?)])?;
    if tokens.list().is_empty() {
        terminal::note("note: nobody can use it until you run `drover relay token create`");
    }
    let served = interrupt.run_until_cancelled(drover_server::relay(listener, tokens, allow_host)).await;
    served.transpose().map_err(cannot).map(|_| Exit::Done)
}

/// A relay's URL, and then a machine's name there.
pub(crate) fn address(text: &str) -> Result<String, &'static str> {
    line::route(text, "").map(|_| text.trim_end_matches('/').into())
}

pub(crate) fn token() -> Result<String, Failure> {
    let token = std::env::var("DROVER_RELAY_TOKEN").ok().map(|token| token.trim().to_owned());
    token.filter(|token| !token.is_empty()).ok_or_else(|| {
        Failure::usage(
            "--relay needs DROVER_RELAY_TOKEN. On the relay's machine, `drover relay token create` gives one",
        )
    })
}
