//! `drover session`: lists, shows and deletes saved sessions.

use std::io;
use std::ops::ControlFlow;

use drover_engine::{Store, Stored};
use drover_protocol::{Entry, Event, Outcome, StopCause};
use serde_json::json;

use crate::args::SessionCommand;
use crate::exit::{Exit, Failure};
use crate::place;
use crate::terminal::{self, describe, one_line};

/// How many lines of a result the transcript shows.
const RESULT_LINES: usize = 12;

pub(crate) fn run(command: SessionCommand) -> Result<Exit, Failure> {
    let store = Store::new(&place::home()?);
    let written = match command {
        SessionCommand::List { all, json } => {
            let dir = (!all).then(|| place::directory(None)).transpose()?;
            let sessions = store.list(dir.as_deref());
            if sessions.is_empty() && !json {
                terminal::note(if all {
                    "No sessions yet."
                } else {
                    "No sessions here. --all lists every directory's."
                });
            }
            sessions.iter().try_for_each(|stored| terminal::print_line(row(stored, all, json)))
        }
        SessionCommand::Show { id, json } => show(&store.find(&id)?, json)?,
        SessionCommand::Delete { id } => {
            let stored = store.find(&id)?;
            let deleted = format!("Deleted session {}", stored.id);
            stored.delete()?;
            terminal::print_line(deleted)
        }
    };
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::runtime(error)),
        _ => Ok(Exit::Done),
    }
}

fn row(stored: &Stored, with_directory: bool, json: bool) -> String {
    let (mut header, mut model, mut title) = (None, None, String::new());
    let read = stored.read(|entry| {
        match entry.event {
            Event::Started(found) => header = Some(found),
            Event::Configured(setup) => model = Some(setup.model.clone()),
            Event::Prompted(prompt) => {
                title = one_line(&prompt.text);
                return ControlFlow::Break(());
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    if let Err(error) = read {
        terminal::note(&format!("warning: {error}"));
    }
    let updated = jiff::Timestamp::try_from(stored.updated).unwrap_or_default();
    let (cwd, forked_from, tags) = header.map(|h| (h.cwd, h.forked_from, h.tags)).unwrap_or_default();
    if json {
        return json!({"session_id": stored.id, "title": title, "cwd": cwd, "model": model, "tags": tags,
            "forked_from": forked_from, "updated_at": updated.to_string(), "path": stored.log_path().to_string_lossy()})
        .to_string();
    }
    let when = updated.to_zoned(jiff::tz::TimeZone::system()).strftime("%F %R").to_string();
    let columns = [Some(stored.id.clone()), Some(when), with_directory.then_some(cwd), Some(title)];
    columns.into_iter().flatten().collect::<Vec<_>>().join("  ")
}

fn show(stored: &Stored, json: bool) -> Result<io::Result<()>, Failure> {
    let mut written = Ok(());
    let damaged = stored.read(|entry| {
        let text = if json { Some(json!(entry).to_string()) } else { transcript(&entry) };
        written = text.map_or(Ok(()), terminal::print_line);
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    if damaged > 0 {
        terminal::note(&format!("warning: {damaged} damaged line(s) of the session log were lost"));
    }
    Ok(written)
}

fn transcript(entry: &Entry) -> Option<String> {
    Some(match &entry.event {
        Event::Started(header) => format!("Session {} in {}", header.id, header.cwd),
        Event::Configured(setup) => format!("Model {}, profile {}", setup.model, setup.profile),
        Event::Prompted(prompt) => format!("\n## User\n{}\n\n## drover", prompt.text),
        Event::Replied { reply, .. } => {
            let text = Some(reply.text.trim().to_owned()).filter(|text| !text.is_empty());
            let calls = reply.calls.iter().map(|call| format!("> {}", describe(call)));
            text.into_iter().chain(calls).collect::<Vec<_>>().join("\n")
        }
        Event::Called { call, .. } => format!("  > {}", describe(call)),
        Event::CallEnded { outcome, text, .. } => {
            let mark = if *outcome == Outcome::Ok { '|' } else { '!' };
            let mut lines: Vec<_> =
                text.lines().take(RESULT_LINES).map(|line| format!("  {mark} {line}")).collect();
            if let more @ 1.. = text.lines().count().saturating_sub(RESULT_LINES) {
                lines.push(format!("  {mark} … {more} more line(s)"));
            }
            lines.join("\n")
        }
        Event::Noticed { text, .. } => format!("[told the model: {text}]"),
        Event::Stopped { cause, detail, .. } if *cause != StopCause::Completed => format!("[{detail}]"),
        _ => return None,
    })
}
