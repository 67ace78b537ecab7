//! `drover session`: the commands on saved sessions, and their listing.

mod atif;
mod context;
pub(crate) mod export;
mod prune;
mod rewind;
pub(crate) mod search;
mod show;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use clap::Parser;
use drover_engine::{Store, Stored};
use drover_protocol::{Event, Operation};
use serde_json::json;

use crate::args::{Cli, Command, SessionCommand};
use crate::exit::{Exit, Failure};
use crate::terminal::{self, one_line};
use crate::{exec, place};

/// The clients whose sessions are a flow's agents, and nobody's conversation.
const FLOWS: [&str; 7] = ["review", "wiki", "readiness", "verify", "qa-test", "demo", crate::eval::CLIENT];

pub(crate) fn is_conversation(stored: &Stored) -> bool {
    stored.header().is_none_or(|header| !FLOWS.contains(&header.client.as_str()))
}

/// Newest first.
pub(crate) fn conversations(store: &Store, dir: &Path) -> impl Iterator<Item = Stored> + use<> {
    store.list(Some(dir)).into_iter().filter(is_conversation)
}

pub(crate) async fn run(command: SessionCommand) -> Result<Exit, Failure> {
    let store = Store::new(&place::home()?);
    match command {
        SessionCommand::List { all, json } => {
            let dir = (!all).then(|| place::directory(None)).transpose()?;
            let sessions = dir.map_or_else(|| store.list(None), |dir| conversations(&store, &dir).collect());
            if sessions.is_empty() && !json {
                terminal::note(if all {
                    "No sessions yet."
                } else {
                    "No sessions here. --all lists every directory's."
                });
            }
            terminal::print_lines(sessions.iter().map(|stored| row(stored, all, json)))
        }
        SessionCommand::Search(flags) => search::run(&flags),
        SessionCommand::Show { id, json } => show::run(&store.find(&id)?, json),
        SessionCommand::Export { id, format, output } => {
            export::run(&store.find(&id)?, format, output.as_deref())
        }
        SessionCommand::Context { id, json } => context::run(&store.find(&id)?, json),
        SessionCommand::Rewind(flags) => rewind::run(&store.find(&flags.id)?, &flags),
        SessionCommand::Prune { keep_mb, dry_run, json } => prune::run(keep_mb, dry_run, json),
        SessionCommand::Compact { id, instructions } => {
            let dir = directory_of(&store.find(&id)?)?;
            let Some(Command::Exec(mut args)) = Cli::parse_from(["drover", "exec"]).command else {
                unreachable!("it is exec")
            };
            (args.session.session_id, args.authority.place.cwd) = (Some(id), Some(dir));
            exec::run(
                *args,
                Some(Operation::Compact { instructions: instructions.unwrap_or_default() }),
                Ok(()),
            )
            .await
        }
        SessionCommand::Delete { id } => {
            let stored = store.find(&id)?;
            let deleted = format!("Deleted session {}", stored.id);
            stored.delete()?;
            terminal::print_lines([deleted])
        }
    }
}

/// Where the session works, or the current directory if that place is gone.
fn directory_of(stored: &Stored) -> Result<PathBuf, Failure> {
    stored.directory().filter(|dir| dir.is_dir()).map_or_else(|| place::directory(None), Ok)
}

fn row(stored: &Stored, with_directory: bool, json: bool) -> String {
    let (mut header, mut model, title) = (None, None, one_line(&stored.outline().title));
    let read = stored.read(|entry| {
        match entry.event {
            Event::Started(found) => header = Some(found),
            Event::Configured(setup) => model = setup.stands_for.clone().or(Some(setup.model.clone())),
            Event::Prompted(_) => return ControlFlow::Break(()),
            _ => {}
        }
        ControlFlow::Continue(())
    });
    if let Err(error) = read {
        terminal::note(&format!("warning: {error}"));
    }
    let updated = jiff::Timestamp::try_from(stored.updated).unwrap_or_default();
    let (forked_from, tags) = header.map(|header| (header.forked_from, header.tags)).unwrap_or_default();
    let cwd = stored.directory().unwrap_or_default().to_string_lossy().into_owned();
    if json {
        return json!({"session_id": stored.id, "title": title, "cwd": cwd, "model": model, "tags": tags,
            "forked_from": forked_from, "updated_at": updated.to_string(), "path": stored.log_path().to_string_lossy()})
        .to_string();
    }
    let when = updated.to_zoned(jiff::tz::TimeZone::system()).strftime("%F %R").to_string();
    let columns = [Some(stored.id.clone()), Some(when), with_directory.then_some(cwd), Some(title)];
    columns.into_iter().flatten().collect::<Vec<_>>().join("  ")
}
