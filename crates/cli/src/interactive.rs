//! Bare `drover`: runs the terminal interface on one thread, and the [`host`] of its sessions on another.

mod host;
mod live;
mod reports;

use std::io::{self, IsTerminal};

use clap::CommandFactory;
use drover_config::interface::Interface;
use drover_engine::{Saving, Store, Stored};
use drover_tui::{Ending, Preferences};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use self::host::Host;
use self::live::Outfit;
use crate::args::{AuthorityFlags, Cli, ModelFlags, SessionFlags, SpecFlags, ToolFlags};
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::{exec, models, tools};

#[derive(Debug, clap::Args)]
pub(crate) struct Interactive {
    /// The first thing to ask in the interface
    #[arg(value_parser = opening)]
    prompt: Option<String>,
    /// Carry on this directory's latest session
    #[arg(short, long = "continue", group = "earlier", help_heading = "Session")]
    continue_latest: bool,
    /// Carry on this session; the start of its id is enough [default: pick one]
    #[arg(long, value_name = "ID", group = "earlier", help_heading = "Session")]
    resume: Option<Option<String>>,
    /// Carry on in a copy of this session
    #[arg(long, value_name = "ID", group = "earlier", help_heading = "Session")]
    fork: Option<String>,
    /// Bring the code index up to date before the interface opens
    #[arg(long)]
    wait_for_indexing: bool,
    #[command(flatten)]
    authority: AuthorityFlags,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    spec: SpecFlags,
    #[command(flatten)]
    tools: ToolFlags,
}

/// What is wrong with the flags or the settings is said before the terminal is touched.
pub(crate) fn run(args: Interactive, runtime: &Runtime) -> Result<Exit, Failure> {
    let is_dumb = std::env::var("TERM").is_ok_and(|term| term == "dumb");
    if is_dumb || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Failure::usage(
            "the interface needs a terminal. For a pipe or a script, use `drover exec`",
        ));
    }
    let _within = runtime.enter();
    let place = Place::chosen(&args.authority, Saving::On)?;
    let Interface { theme, notifications, keys } =
        Interface::of(&place.options.settings).map_err(Failure::usage)?;
    let preferences = Preferences::new(theme.as_deref(), notifications.as_deref(), &keys)
        .map_err(|reason| Failure::usage(format!("cannot use the settings: {reason}")))?;
    let opening = match (&args.resume, args.prompt.clone()) {
        (Some(None), Some(_)) => return Err(Failure::usage("with a prompt, --resume needs a session's id")),
        (Some(None), None) => Some("/resume".into()),
        (_, prompt) => prompt.filter(|prompt| !prompt.trim().is_empty()),
    };
    args.model.profile.as_deref().map(models::profile).transpose()?;
    let ((toolbox, more_tools), addition) =
        (tools::choose(&args.tools)?, exec::input::addition(&args.model)?);
    let earlier = earlier(&args, &place)?;
    if args.wait_for_indexing {
        crate::search::index_now(&place)?;
    }
    let outfit = Outfit { model: args.model, spec: args.spec, toolbox, more_tools, addition };

    let (mailer, mailbox) = drover_tui::mailbox().map_err(Failure::runtime)?;
    let (outbox, inbox) = mpsc::unbounded_channel();
    let settings_file = place.options.home.join("settings.json");
    let options = drover_tui::Options {
        dir: place.workspace.dir().into(),
        opening,
        preferences,
        settings_file: settings_file.clone(),
        save_setting: Box::new(move |key, text| {
            drover_config::edit::set(&settings_file, key, &text.into()).map_err(|error| error.to_string())
        }),
        send: Box::new(move |message| drop(outbox.send(message))),
    };
    // Each side ends when the other does, even by a panic, so the terminal is always given back.
    std::thread::scope(|threads| {
        let interface = threads.spawn(move || drover_tui::run(options, &mailbox));
        let hosted = runtime.block_on(Host::new(place, args.authority, outfit, earlier, mailer).serve(inbox));
        match interface.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
            Ok(Ending::Closed) => hosted.map(|()| Exit::Done),
            Ok(Ending::Signalled) => hosted.map(|()| Exit::Interrupted),
            Err(error) => Err(Failure::runtime(format!("cannot use the terminal: {error}"))),
        }
    })
}

/// The session to carry on, which for `--fork` is a new copy.
fn earlier(args: &Interactive, place: &Place) -> Result<Option<Stored>, Failure> {
    let flags = SessionFlags {
        continue_latest: args.continue_latest,
        session_id: args.resume.clone().flatten(),
        fork: args.fork.clone(),
        ..SessionFlags::default()
    };
    let store = Store::new(&place.options.home).used_by("terminal-ui", None);
    Ok(match exec::earlier_session(&flags, &store, place)? {
        Some(original) if args.fork.is_some() => {
            Some(store.fork(&original, place.workspace.dir(), Vec::new())?)
        }
        found => found,
    })
}

/// A mistyped command must not be paid for as a prompt.
fn opening(text: &str) -> Result<String, String> {
    let cli = Cli::command();
    let mut names = cli.get_subcommands().map(clap::Command::get_name).filter(|_| !text.contains(' '));
    match names.find(|name| strsim::osa_distance(name, &text.to_lowercase()) <= 1) {
        Some(name) => Err(format!("did you mean `drover {name}`?")),
        None => Ok(text.into()),
    }
}
