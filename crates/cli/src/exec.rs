//! `drover exec`: sets a session up, and is its client until the work is done.

mod client;
pub(crate) mod input;
mod json;
mod progress;
mod report;

use std::path::PathBuf;

use drover_config::Settings;
use drover_engine::{Gate, Saving, Session, Store, Stored, WORKTREE_TAG};
use drover_host::worktree::{self, Closed, Worktree};
use drover_protocol::{Limits, Operation, Prompt, Update};

use self::client::Client;
use self::input::Input;
use self::report::Report;
use crate::args::{Exec, Format, InputFormat, SessionFlags};
use crate::exit::{Exit, Failure};
use crate::place::{self, Place};
use crate::seats::Seating;
use crate::{interrupts, search, terminal, tools};

/// With `opening`, that is sent in place of a task.
pub(crate) async fn run(
    mut args: Exec,
    opening: Option<Operation>,
    ready: Result<(), Failure>,
) -> Result<Exit, Failure> {
    let mut report = Report::new(args.output_format);
    // In `-w "fix it"` the words are the task, since a branch's name has no spaces.
    if let (None, Some(branch)) = (&args.prompt, &mut args.worktree) {
        args.prompt = branch.take_if(|words| words.contains(char::is_whitespace));
    }
    let ran = async {
        if let Some(name) = &args.computer {
            return crate::computer::work::exec(name, &args).await;
        }
        ready?;
        if args.mission {
            let goal = Input::read(&args, false, true)?.text.unwrap_or_default();
            return crate::mission::exec(args, goal).await;
        }
        if args.terms != Default::default() {
            return Err(Failure::usage("the flags of a mission need --mission"));
        }
        let dir = place::directory(args.authority.place.cwd.as_deref())?;
        let mut settings = place::settings(&dir, &args.authority.place)?;
        if let Some(folder) = &args.worktree_dir {
            settings.worktree_folder = Some(std::path::absolute(folder).map_err(Failure::usage)?);
        }
        require_worktree(&args, &dir)?;
        let worktree =
            args.worktree.as_ref().map(|branch| enter(&dir, branch.as_deref(), &settings)).transpose()?;
        let branch = worktree.as_ref().map(|worktree| worktree.branch.clone());
        args.session.tag.extend(branch.iter().map(|branch| format!("{WORKTREE_TAG}{branch}")));
        report.resume_flags = branch
            .map(|branch| format!(" --worktree '{}'", branch.replace('\'', r"'\''")))
            .unwrap_or_default();
        let dir = worktree.as_ref().map_or(dir, Worktree::dir);
        let exit = execute(args, opening, dir, settings, &mut report).await;
        worktree.map(leave).inspect(|news| terminal::note(news));
        exit
    };
    let ran = ran.await;
    ran.inspect_err(|failure| report.failure(failure))
}

async fn execute(
    args: Exec,
    opening: Option<Operation>,
    dir: PathBuf,
    settings: Settings,
    report: &mut Report,
) -> Result<Exit, Failure> {
    let saving = if args.session.no_save { Saving::Off } else { Saving::On };
    let place = Place::new(dir, &args.authority, settings, saving)?;
    let store = Store::new(&place.options.home).used_by("non-interactive-cli", None);
    let earlier = earlier_session(&args.session, &store, &place)?;
    let (toolbox, more_tools) = tools::choose(&args.tools)?;
    let streamed = args.input_format == InputFormat::StreamJson;
    if args.ask && !streamed && !terminal::is_attended() {
        return Err(Failure::usage("--ask needs a terminal, or --input-format stream-json"));
    }
    if args.ask {
        place.authority.attend();
    }
    place.warn();
    let input = Input::read(&args, earlier.is_some(), opening.is_none() && !args.list_tools)?;

    if args.wait_for_indexing {
        search::index_now(&place)?;
    }

    // Nothing is written until all is known to be in order, so a mistake leaves no empty session behind.
    let forking = args.session.fork.is_some();
    let resume = |stored, saving| store.resume(stored, &place.workspace, saving);
    let resumed =
        earlier.as_ref().map(|s| resume(s, if forking { Saving::Off } else { saving })).transpose()?;
    let (options, addition) = (&*place.options, input.addition);
    let seating = Seating { flags: &args.model, spec: &args.spec, options, addition, more_tools };
    let seats = seating.choose(resumed.as_ref()).await?;
    let model = seats.main.client.model();
    if args.list_tools {
        let listing = tools::Listing::new(
            &args.tools,
            seats.main.profile,
            drover_engine::style(model, seats.main.profile),
            &place,
        )
        .await?;
        return listing.print(args.output_format != Format::Text);
    }
    if !input.pictures.is_empty() && !model.accepts_images() {
        return Err(Failure::usage(format!(
            "{} cannot see pictures. Drop --image, or change --model",
            model.name()
        )));
    }
    if args.max_budget_usd.is_some() {
        crate::models::warn_if_unpriced(model);
    }
    let (dir, tags) = (place.workspace.dir(), args.session.tag);
    let journal = match (earlier.as_ref().zip(resumed), saving) {
        (Some((original, _)), Saving::On) if forking => {
            store.resume(&store.fork(original, dir, tags)?, &place.workspace, saving)?
        }
        (Some((_, journal)), _) => journal,
        (None, Saving::On) => store.create(dir, tags)?,
        (None, Saving::Off) => store.unsaved(dir),
    };

    let usual = Prompt {
        limits: Limits { max_turns: args.max_turns, max_budget_usd: args.max_budget_usd },
        // To carry on with a task is to owe the same form of answer.
        output_schema: input
            .schema
            .or_else(|| journal.read(|state| state.owed_schema().cloned()).filter(|_| input.text.is_none())),
        ..Prompt::default()
    };
    let images =
        input.pictures.iter().map(|picture| journal.store_picture(picture)).collect::<Result<_, _>>()?;
    let text = input.text.or_else(|| (!streamed).then(|| "Continue.".into()));
    let opening = opening.or(text.map(|text| Operation::Prompt(Prompt { text, images, ..usual.clone() })));
    let checkpoints =
        (saving == Saving::On).then(|| place.options.shared_checkpoints(place.workspace.root()));
    let gate = Gate::new(place.equip(journal, toolbox), checkpoints);

    let (interrupt, updates) = (interrupts::watch()?, gate.journal().follow());
    let session = Session::open(gate.clone(), seats.main, seats.planner)?;
    report.begin(gate.journal(), dir, saving);
    let may_change = place.authority.level() > drover_protocol::Autonomy::Off;
    // A run that keeps no record leaves no index unasked.
    let watch = &|update: &Update| {
        if saving == Saving::On && search::is_looking(update, &gate) {
            search::index_in_background(&place, &gate);
        }
    };
    Client { report, interrupt, usual, streamed, may_change, watch }.converse(session, updates, opening).await
}

pub(crate) fn earlier_session(
    flags: &SessionFlags,
    store: &Store,
    place: &Place,
) -> Result<Option<Stored>, Failure> {
    if !flags.continue_latest {
        let Some(id) = flags.session_id.as_ref().or(flags.fork.as_ref()) else { return Ok(None) };
        let stored = store.find(id)?;
        return match id.split_once('/') {
            Some((parent, _)) => Err(Failure::usage(format!(
                "{id} is a subagent, which only its parent can resume. Carry on {parent}"
            ))),
            None => Ok(Some(stored)),
        };
    }
    let dir = place.workspace.dir();
    let none = || {
        let dir = dir.display();
        Failure::usage(format!(
            "{dir} has no session to continue. `drover session list --all` shows the others"
        ))
    };
    crate::session::conversations(store, dir).next().map(Some).ok_or_else(none)
}

/// A session that worked in a worktree must not drift into the user's own checkout.
fn require_worktree(args: &Exec, dir: &std::path::Path) -> Result<(), Failure> {
    let (Some(id), None) = (&args.session.session_id, &args.worktree) else { return Ok(()) };
    let Some(header) = Store::new(&place::home()?).find(id)?.header() else { return Ok(()) };
    match header.tags.iter().find_map(|tag| tag.strip_prefix(WORKTREE_TAG)).filter(|_| *dir != header.cwd) {
        None => Ok(()),
        Some(branch) => Err(Failure::usage(format!(
            "this session works in a worktree. Add `--worktree {branch}`, or use `--fork {id}` to carry on here"
        ))),
    }
}

fn enter(dir: &std::path::Path, branch: Option<&str>, settings: &Settings) -> Result<Worktree, Failure> {
    let here = Place::new(dir.into(), &Default::default(), settings.clone(), Saving::On)?;
    let folder = here.workspace.resolve(here.options.worktree_folder(here.workspace.root()));
    worktree::open(dir, branch, &folder).map_err(Failure::usage)
}

/// Removes the worktree if nothing would be lost, and says where the work is.
fn leave(worktree: Worktree) -> String {
    let (path, branch) = (worktree.path.display().to_string(), worktree.branch.clone());
    match worktree.close() {
        Ok(Closed::Removed { commits }) => format!(
            "The worktree was clean, and is removed. The branch {branch} has {commits} new commit(s)."
        ),
        Ok(Closed::Kept { .. }) => format!("The work is in {path}, on the branch {branch}."),
        Err(error) => format!("warning: the worktree {path} stays: {error}"),
    }
}
