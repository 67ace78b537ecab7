//! `drover exec`: sets a session up, sends it one prompt, and reports until the turn ends.

mod input;
mod json;
mod progress;
mod report;

use drover_config::Settings;
use drover_engine::{Gate, Journal, Saving, Session, Store, Stored, Toolbox, Wishes};
use drover_model::{Client, Model, Profile, Timeouts};
use drover_protocol::{Limits, Operation, Prompt, Setup};
use tokio::sync::mpsc;

use self::input::Input;
use self::report::Report;
use crate::args::{Exec, ModelFlags, SessionFlags};
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::{interrupts, models, terminal};

pub(crate) async fn run(args: Exec) -> Result<Exit, Failure> {
    let mut report = Report::new(args.output_format);
    execute(args, &mut report).await.inspect_err(|failure| report.failure(failure))
}

async fn execute(args: Exec, report: &mut Report) -> Result<Exit, Failure> {
    let saving = if args.session.no_save { Saving::Off } else { Saving::On };
    let place = Place::new(&args.authority, saving)?;
    let settings = Settings::load(&place.home, args.settings.as_deref()).map_err(Failure::usage)?;
    let store = Store::new(&place.home);
    let earlier = earlier_session(&args.session, &store, &place)?;
    let input = Input::read(&args, earlier.is_some())?;

    // Nothing is written until all is known to be in order, so a mistake leaves no empty session behind.
    let forking = args.session.fork.is_some();
    let resume = |stored, saving| store.resume(stored, &place.workspace, saving);
    let resumed =
        earlier.as_ref().map(|s| resume(s, if forking { Saving::Off } else { saving })).transpose()?;
    let logged = resumed.as_ref().and_then(Journal::setup);
    let name =
        args.model.model.as_ref().or(logged.as_ref().map(|setup| &setup.model)).or(settings.model.as_ref());
    let model = models::choose(name.map(String::as_str), args.model.context_window).await?;
    let wishes = wishes(&args.model, &settings, logged.as_deref(), &model, input.addition)?;
    if !input.pictures.is_empty() && !model.accepts_images() {
        return Err(Failure::usage(format!(
            "{} cannot see pictures. Drop --image, or change --model",
            model.name()
        )));
    }
    if args.max_budget_usd.is_some() && !model.is_priced() {
        let name = model.name();
        terminal::note(&format!(
            "warning: the price of {name} is unknown; the budget holds only if its server reports costs"
        ));
    }
    let (dir, tags) = (place.workspace.dir(), args.session.tag);
    let journal = match (earlier.as_ref().zip(resumed), saving) {
        (Some((original, _)), Saving::On) if forking => {
            store.resume(&store.fork(original, dir, tags)?, &place.workspace, saving)?
        }
        (Some((_, journal)), _) => journal,
        (None, Saving::On) => store.create(dir, tags)?,
        (None, Saving::Off) => Journal::unsaved(dir)?,
    };

    let prompt = Prompt {
        text: input.text,
        images: input
            .pictures
            .iter()
            .map(|picture| journal.store_picture(picture))
            .collect::<Result<_, _>>()?,
        output_schema: input.schema,
        limits: Limits { max_turns: args.max_turns, max_budget_usd: args.max_budget_usd },
    };
    let style = drover_engine::style(&model, wishes.profile);
    let toolbox = Toolbox::new(drover_tools::builtin());
    let gate = Gate::new(journal, place.workspace.clone(), toolbox, place.policy.clone(), style);
    let exit =
        converse(gate, Client::new(model, timeouts(&settings)), &wishes, prompt, report, &place, saving)
            .await;
    place.workspace.shutdown().await;
    exit
}

/// Acts as the session's client for one turn.
async fn converse(
    gate: Gate,
    client: Client,
    wishes: &Wishes,
    prompt: Prompt,
    report: &mut Report,
    place: &Place,
    saving: Saving,
) -> Result<Exit, Failure> {
    let interrupt = interrupts::watch()?;
    let mut updates = gate.journal().follow();
    let session = Session::open(gate.clone(), client, wishes)?;
    report.begin(gate.journal(), place.workspace.dir(), saving);

    let (operations, inbox) = mpsc::unbounded_channel();
    let send = |operation| drop(operations.send(operation));
    send(Operation::Prompt(prompt));
    let mut serving = std::pin::pin!(session.serve(inbox));
    let mut cancelling = false;
    loop {
        tokio::select! {
            biased;
            () = interrupt.cancelled(), if !cancelling => {
                cancelling = true;
                send(Operation::Cancel);
            }
            Some(update) = updates.recv() => match report.update(&update) {
                Ok(Some(exit)) => return Ok(exit),
                Ok(None) => {}
                // Whoever was reading has gone, so nobody is watching the work.
                Err(_) => interrupt.cancel(),
            },
            served = &mut serving => return served.map(|()| Exit::Failed).map_err(Failure::from),
        }
    }
}

fn earlier_session(flags: &SessionFlags, store: &Store, place: &Place) -> Result<Option<Stored>, Failure> {
    if !flags.continue_latest {
        return Ok(flags.session_id.as_ref().or(flags.fork.as_ref()).map(|id| store.find(id)).transpose()?);
    }
    let dir = place.workspace.dir();
    let none = || {
        let dir = dir.display();
        Failure::usage(format!(
            "{dir} has no session to continue. `drover session list --all` shows the others"
        ))
    };
    store.list(Some(dir)).into_iter().next().map(Some).ok_or_else(none)
}

/// Flags come first, then what the session had, then the settings.
fn wishes(
    flags: &ModelFlags,
    settings: &Settings,
    logged: Option<&Setup>,
    model: &Model,
    addition: Option<String>,
) -> Result<Wishes, Failure> {
    let kept =
        logged.filter(|setup| setup.model == model.name()).and_then(|setup| Profile::named(&setup.profile));
    let profile = match &flags.profile {
        None => kept.unwrap_or(model.profile()),
        Some(name) => Profile::named(&name.to_ascii_lowercase()).ok_or_else(|| {
            let known: Vec<_> = Profile::names().into_iter().collect();
            Failure::usage(format!(
                "there is no profile named {name}. The profiles are: {}",
                known.join(", ")
            ))
        })?,
    };
    let effort = flags.reasoning_effort.or(settings.reasoning_effort.filter(|_| logged.is_none()));
    Ok(Wishes { profile, effort, addition })
}

fn timeouts(settings: &Settings) -> Timeouts {
    let usual = Timeouts::default();
    Timeouts {
        idle: settings.idle_timeout.unwrap_or(usual.idle),
        total: settings.request_timeout.unwrap_or(usual.total),
    }
}
