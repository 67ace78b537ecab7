//! The drover command.

mod acp;
mod args;
mod attach;
mod auth;
mod browser;
mod completions;
mod computer;
mod daemon;
mod doctor;
mod eval;
mod exec;
mod exit;
mod expert;
mod extensions;
mod flows;
mod host;
mod insights;
mod interactive;
mod interrupts;
mod logging;
mod mcp;
mod mission;
mod models;
mod place;
mod plugin;
mod policy;
mod readiness;
mod relay;
mod review;
mod router;
mod script;
mod search;
mod seats;
mod secrets;
mod session;
mod shield;
mod staff;
mod stats;
mod terminal;
mod tools;
mod verify;
mod web;
mod wiki;

use drover_protocol::ExtensionKind;

use crate::args::{Cli, Command};
use crate::exit::{Exit, Failure};

fn main() {
    drover_shield::guard_if_asked();
    drover_host::supervise_if_asked();
    let exit = run(Cli::read()).unwrap_or_else(|failure| {
        terminal::note(&format!("error: {}", failure.message));
        failure.exit
    });
    drover_telemetry::finish();
    std::process::exit(exit as i32);
}

fn run(mut cli: Cli) -> Result<Exit, Failure> {
    if let (true, Some(Command::Exec(args))) = (cli.tethered, &mut cli.command) {
        args.computer = None;
        computer::work::tether();
    }
    let logging = logging::start(&cli.logging);
    // One thread is enough: drover waits on models and children, and blocking work has its own pool.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::runtime)?;
    let result = match cli.command {
        None | Some(Command::Attach(_))
            if cli.logging.log_level.is_some() && cli.logging.log_file.is_none() =>
        {
            Err(Failure::usage("the interface has the terminal to itself, so --log-level needs --log-file"))
        }
        None => logging.and_then(|()| interactive::run(cli.interactive, &runtime)),
        Some(Command::Attach(flags)) => logging.and_then(|()| attach::run(flags, &runtime)),
        Some(command) => runtime.block_on(dispatch(command, logging)),
    };
    // A read that hangs on a dead mount must not hold up the exit.
    runtime.shutdown_background();
    result
}

async fn dispatch(command: Command, logging: Result<(), Failure>) -> Result<Exit, Failure> {
    match command {
        // It reports its failures in the format that was asked for.
        Command::Exec(args) => exec::run(*args, None, logging).await,
        _ if logging.is_err() => logging.map(|()| Exit::Failed),
        Command::Attach(_) => unreachable!("it runs the runtime itself"),
        Command::Acp(flags) => acp::run(flags).await,
        Command::Web(flags) => web::run(flags).await,
        Command::Daemon(command) => daemon::run(command).await,
        Command::Computer(command) => computer::run(command).await,
        Command::Relay(flags) => relay::run(flags).await,
        Command::Mission(command) => mission::run(command).await,
        Command::Expert(command) => expert::run(command).await,
        Command::Eval(command) => eval::run(command).await,
        Command::Insights(flags) => insights::run(flags).await,
        Command::Review(flags) => review::run(*flags).await,
        Command::Verify(flags) => verify::verify(*flags).await,
        Command::QaTest(flags) => verify::test(*flags).await,
        Command::Demo(flags) => verify::demo(*flags).await,
        Command::Wiki(flags) => wiki::run(flags).await,
        Command::Readiness(flags) => readiness::run(flags).await,
        Command::Session(command) => session::run(command).await,
        Command::Stats(flags) => stats::run(&flags),
        Command::Search(flags) => search::run(flags),
        Command::Skills(command) => extensions::run(ExtensionKind::Skill, command),
        Command::Commands(command) => extensions::run(ExtensionKind::Command, command),
        Command::Agents(command) => extensions::run(ExtensionKind::Agent, command),
        Command::Plugin(flags) => plugin::run(flags),
        Command::Tools(command) => tools::run(command).await,
        Command::Mcp(command) => mcp::run(command).await,
        Command::Script(command) => script::run(command).await,
        Command::Models(command) => models::run(command).await,
        Command::Router(command) => router::run(command),
        Command::Policy(command) => policy::run(command).await,
        Command::Doctor(flags) => doctor::run(flags).await,
        Command::Completions(flags) => completions::run(flags),
        Command::Auth(command) => auth::run(command),
        Command::Secrets(command) => secrets::run(command),
        Command::Shield(command) => shield::run(command).await,
    }
}
