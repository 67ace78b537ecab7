//! Follows a run's updates, and writes them out in the format that was asked for.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::Instant;

use drover_engine::{Journal, Saving};
use drover_protocol::{Call, Entry, Event, Failover, Outcome, Route, StopCause, Summary, Update};

use super::json::{self, Ending};
use super::progress;
use crate::args::Format;
use crate::exit::{Exit, Failure};
use crate::terminal;

pub(super) struct Report {
    format: Format,
    began: Instant,
    session_id: Option<String>,
    saved: bool,
    /// What a command that resumes the session needs besides its id.
    pub(super) resume_flags: String,
    /// Entries before the prompt only tidy up after an earlier run.
    prompted: bool,
    /// Calls that have not ended, by subagent and id, with the entry that made each.
    open: HashMap<(String, String), (Call, u64)>,
    denied: Vec<Denial>,
    routes: Vec<Route>,
    failovers: Vec<Failover>,
}

pub(super) struct Denial {
    pub(super) call: Call,
    /// The line of its result that says why.
    pub(super) reason: String,
}

impl Denial {
    fn new(call: &Call, result: &str) -> Self {
        // What the sandbox has to say comes last, in brackets, after the command's own output.
        let note = result.lines().last().and_then(|line| line.strip_prefix('[')?.strip_suffix(']'));
        let reason = note.or(result.lines().next()).unwrap_or_default();
        Self {
            call: call.clone(),
            reason: reason.split(" Do not work around").next().unwrap_or(reason).into(),
        }
    }
}

impl Report {
    pub(super) fn new(format: Format) -> Self {
        let (open, denied, routes, failovers) = Default::default();
        Self {
            format,
            began: Instant::now(),
            session_id: None,
            saved: false,
            resume_flags: String::new(),
            prompted: false,
            open,
            denied,
            routes,
            failovers,
        }
    }

    pub(super) fn begin(&mut self, journal: &Journal, cwd: &Path, saving: Saving) {
        self.session_id = Some(journal.id().into());
        self.saved = saving == Saving::On;
        if let (Format::StreamJson, Some(setup)) = (self.format, journal.setup()) {
            // If stdout is closed, the next line finds that out too.
            let _ = terminal::print_line(json::init(journal.id(), cwd, &setup));
        }
    }

    /// Reports one update, and gives the exit code once the turn is over.
    ///
    /// # Errors
    /// stdout is closed, and the turn is not over.
    pub(super) fn update(&mut self, update: &Update) -> io::Result<Option<Exit>> {
        let (agent, entry) = match update {
            Update::Entry(entry) => ("", entry),
            Update::Subagent { agent, entry } => (agent.as_str(), entry),
            Update::Progress(news) => {
                progress::news(news);
                return Ok(None);
            }
        };
        self.prompted |= matches!(entry.event, Event::Prompted(_) | Event::CompactionAsked { .. });
        if !self.prompted {
            return Ok(None);
        }
        if let (Event::Stopped { cause, detail, summary }, "") = (&entry.event, agent) {
            let exit = self.finish(*cause, detail, summary);
            (self.began, self.denied) = (Instant::now(), Vec::new());
            (self.routes, self.failovers) = Default::default();
            return Ok(Some(exit));
        }
        let ended = self.track(agent, entry);
        match self.format {
            Format::Text => progress::entry(agent, &entry.event, ended.as_ref().map(|(call, _)| call)),
            Format::Json => {}
            Format::StreamJson => {
                json::events(agent, entry, ended.as_ref()).into_iter().try_for_each(|e| self.emit(e))?
            }
        }
        Ok(None)
    }

    /// Gives a program that reads stdout its last object, though the turn never ended.
    pub(super) fn failure(&self, failure: &Failure) {
        let _ = self.end_json(None, &failure.message, &Summary::default());
    }

    /// Keeps the table of open calls, and returns the call that `entry` ends.
    fn track(&mut self, agent: &str, entry: &Entry) -> Option<(Call, u64)> {
        let made = match &entry.event {
            Event::Replied { reply, .. } => reply.calls.as_slice(),
            Event::Called { call, .. } => std::slice::from_ref(call),
            Event::CallEnded { id, outcome, text, .. } => {
                let ended = self.open.remove(&(agent.into(), id.clone()))?;
                self.denied.extend((*outcome == Outcome::Denied).then(|| Denial::new(&ended.0, text)));
                return Some(ended);
            }
            Event::Routed(route) => {
                self.routes.push(route.clone());
                return None;
            }
            Event::FailedOver(failover) => {
                self.failovers.push(failover.clone());
                return None;
            }
            _ => return None,
        };
        self.open
            .extend(made.iter().map(|call| ((agent.into(), call.id.clone()), (call.clone(), entry.seq))));
        None
    }

    fn finish(&self, cause: StopCause, detail: &str, summary: &Summary) -> Exit {
        let exit = Exit::after(cause, !self.denied.is_empty());
        let written = match (self.format, cause) {
            (Format::Text, _) if summary.answer.is_empty() => Ok(()),
            (Format::Text, StopCause::Completed) => terminal::print_line(json::answer(summary).trim_end()),
            _ => self.end_json(Some(cause), detail, summary),
        };
        let saved_as = self.session_id.as_deref().filter(|_| self.saved);
        // To resume after an overflow would only overflow again.
        let resume = saved_as
            .filter(|_| cause != StopCause::ContextOverflow)
            .map(|id| format!("{id}{}", self.resume_flags));
        progress::verdict(exit, detail, &self.denied, resume.as_deref());
        if self.format == Format::Text {
            progress::totals(summary, self.began.elapsed(), saved_as);
        }
        match written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                terminal::note(&format!("error: cannot write the answer: {error}"));
                Exit::Failed
            }
            _ => exit,
        }
    }

    fn end_json(&self, cause: Option<StopCause>, detail: &str, summary: &Summary) -> io::Result<()> {
        let Self { denied, routes, failovers, .. } = self;
        let ending = Ending { cause, detail, summary, denied, routes, failovers, took: self.began.elapsed() };
        match self.format {
            Format::Text => Ok(()),
            Format::Json => self.emit(ending.result()),
            Format::StreamJson => ending.last_events().into_iter().try_for_each(|event| self.emit(event)),
        }
    }

    fn emit(&self, mut object: serde_json::Value) -> io::Result<()> {
        object["session_id"] = self.session_id.clone().into();
        terminal::print_line(object)
    }
}
