//! Bare `drover`: runs the terminal interface on one thread, and the [`Host`] of its sessions on another.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::CommandFactory;
use drover_config::Settings;
use drover_config::interface::Interface;
use drover_engine::{Saving, Store, Stored};
use drover_protocol::SessionOptions;
use drover_server::Letter;
use drover_tui::{Ending, Mailer, Preferences};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use crate::args::{AuthorityFlags, Cli, ModelFlags, SessionFlags, SpecFlags, ToolFlags};
use crate::attach::{Visit, Wish};
use crate::computer::Computer;
use crate::exit::{Exit, Failure};
use crate::host::{Client, Host, Outfit};
use crate::place::Place;
use crate::{exec, models, tools};

/// What the interface's sessions are counted under.
pub(crate) const CLIENT: &str = "terminal-ui";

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
    /// Work on this computer, in a session of its daemon. --cwd starts at its home folder
    #[arg(long, value_name = "NAME", conflicts_with_all = [
        "wait_for_indexing", "skip_permissions_unsafe", "allow_domain", "settings", "plugin_dir", "profile",
        "context_window", "spec_model", "spec_reasoning_effort", "additional_tools",
    ])]
    computer: Option<String>,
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
    require_terminal()?;
    let opening = match (&args.resume, args.prompt.clone()) {
        (Some(None), Some(_)) => return Err(Failure::usage("with a prompt, --resume needs a session's id")),
        (Some(None), None) => Some("/resume".into()),
        (_, prompt) => prompt.filter(|prompt| !prompt.trim().is_empty()),
    };
    if let Some(name) = &args.computer {
        let computer = Some(Computer::named(name)?);
        let wish = match (args.resume.clone().flatten(), args.fork.clone()) {
            (Some(id), _) => Wish::Resume(id),
            (_, Some(id)) => Wish::Fork(id),
            _ if args.continue_latest => Wish::Latest,
            _ => Wish::New,
        };
        let (options, cwd) = (session_options(&args)?, args.authority.place.cwd);
        return Visit { computer, cwd, wish, options, opening }.pay(runtime);
    }
    let _within = runtime.enter();
    let place = Place::chosen(&args.authority, Saving::On)?;
    let preferences = preferences(&place.options.settings)?;
    args.model.profile.as_deref().map(models::profile).transpose()?;
    let ((toolbox, more_tools), addition) =
        (tools::choose(&args.tools)?, exec::input::addition(&args.model)?);
    let earlier = earlier(&args, &place)?;
    if args.wait_for_indexing {
        crate::search::index_now(&place)?;
    }
    let Interactive { model, spec, authority, .. } = args;
    let outfit = Outfit { model, spec, toolbox, more_tools, addition, is_attended: true, editor: None };
    let screen = Screen { dir: place.workspace.dir().into(), opening, preferences, rejoin: None };
    screen.show(runtime, |mailer, inbox| {
        let client = Client(Box::new(move |message| mailer.send(message)));
        Host::new(place, authority, outfit, earlier, client).serve(inbox, || ())
    })
}

/// The flags, as a daemon takes them.
fn session_options(args: &Interactive) -> Result<SessionOptions, Failure> {
    let given = |names: &[String]| (!names.is_empty()).then(|| names.to_vec());
    Ok(SessionOptions {
        model: args.model.model.clone(),
        effort: args.model.reasoning_effort,
        autonomy: args.authority.auto,
        spec: args.spec.use_spec,
        append_system_prompt: exec::input::addition(&args.model)?,
        disabled_tools: given(&args.tools.disabled_tools),
        restrict_tools: given(&args.tools.restrict_tools),
        trust: args.authority.place.trust,
        ..SessionOptions::default()
    })
}

pub(crate) fn require_terminal() -> Result<(), Failure> {
    let is_dumb = std::env::var("TERM").is_ok_and(|term| term == "dumb");
    if is_dumb || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Failure::usage(
            "the interface needs a terminal. For a pipe or a script, use `drover exec`",
        ));
    }
    Ok(())
}

pub(crate) fn preferences(settings: &Settings) -> Result<Preferences, Failure> {
    let Interface { theme, notifications, keys } = Interface::of(settings).map_err(Failure::usage)?;
    Preferences::new(theme.as_deref(), notifications.as_deref(), &keys)
        .map_err(|reason| Failure::usage(format!("cannot use the settings: {reason}")))
}

/// What the interface is started with. See [`drover_tui::Options`].
pub(crate) struct Screen {
    pub(crate) dir: PathBuf,
    pub(crate) opening: Option<String>,
    pub(crate) preferences: Preferences,
    pub(crate) rejoin: Option<String>,
}

impl Screen {
    /// `serve` is the interface's other end.
    pub(crate) fn show<F: Future<Output = Result<(), Failure>>>(
        self,
        runtime: &Runtime,
        serve: impl FnOnce(Mailer, UnboundedReceiver<Letter>) -> F,
    ) -> Result<Exit, Failure> {
        let (mailer, mailbox) = drover_tui::mailbox().map_err(Failure::runtime)?;
        let (outbox, inbox) = mpsc::unbounded_channel();
        let (Self { dir, opening, preferences, rejoin }, settings_file) =
            (self, crate::place::home()?.join("settings.json"));
        let options = drover_tui::Options {
            dir,
            opening,
            preferences,
            rejoin,
            settings_file: settings_file.clone(),
            save_setting: Box::new(move |key, text| {
                drover_config::edit::set(&settings_file, key, &text.into()).map_err(|error| error.to_string())
            }),
            send: Box::new(move |message| drop(outbox.send(Letter { message, reply: None }))),
        };
        // Each side ends when the other does, even by a panic, so the terminal is always given back.
        std::thread::scope(|threads| {
            let interface = threads.spawn(move || drover_tui::run(options, &mailbox));
            let hosted = runtime.block_on(serve(mailer, inbox));
            match interface.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                Ok(Ending::Closed) => hosted.map(|()| Exit::Done),
                Ok(Ending::Signalled) => hosted.map(|()| Exit::Interrupted),
                Err(error) => Err(Failure::runtime(format!("cannot use the terminal: {error}"))),
            }
        })
    }
}

/// The session to carry on, which for `--fork` is a new copy.
fn earlier(args: &Interactive, place: &Place) -> Result<Option<Stored>, Failure> {
    let flags = SessionFlags {
        continue_latest: args.continue_latest,
        session_id: args.resume.clone().flatten(),
        fork: args.fork.clone(),
        ..SessionFlags::default()
    };
    let store = Store::new(&place.options.home).used_by(CLIENT, None);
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
