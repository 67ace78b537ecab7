//! Takes in the server's messages, and does what is due because of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_protocol::{
    ClientMessage, Entry, Event, Query, Question, Report, ServerMessage, StopCause, Update,
};

use super::App;
use crate::figures::count;
use crate::keys::Action;
use crate::terminal::desktop;
use crate::text::{Ink, Line, flat};
use crate::transcript::Item;
use crate::transcript::fold::Conversation;
use crate::transcript::scrollback::Scrollback;
use crate::{activity, commands, questions};

/// Where the terminal does not report focus, a user who has typed nothing for this long may be elsewhere.
const ABSENCE: Duration = Duration::from_secs(10);
/// About how much of a conversation is printed when it is opened.
const RECAP_LINES: usize = 120;

pub(super) enum Arrival {
    /// The session with which drover starts.
    First,
    Asked(&'static str),
    /// The same session, with new settings.
    Again,
}

impl App {
    pub(crate) fn receive(&mut self, message: ServerMessage) {
        match message {
            ServerMessage::Opened { entries } => self.arrive(&entries),
            ServerMessage::Update(update) => {
                self.conversation.apply(&update);
                if let Update::Entry(entry) = &update {
                    self.react(&entry.event);
                }
            }
            ServerMessage::Status(mut status) => {
                if let Some(own) = self.status.as_ref().filter(|own| own.mode_changes > status.mode_changes) {
                    (status.spec_mode, status.autonomy, status.mode_changes) =
                        (own.spec_mode, own.autonomy, own.mode_changes);
                }
                let earlier = self.status.replace(status.clone());
                if earlier.as_ref().is_some_and(|earlier| earlier.model != status.model) {
                    self.conversation.served_by = None;
                }
                if earlier.is_none() {
                    self.send_queued();
                }
            }
            ServerMessage::Report(report) => self.take_report(report),
            ServerMessage::ModelWanted { reason } => {
                self.hint = None;
                commands::set_up(self, reason);
            }
            ServerMessage::TrustWanted { wants } => {
                let dialog = questions::trust(self, &wants);
                self.offer(dialog);
            }
            ServerMessage::Failed { message } | ServerMessage::Closed { reason: message } => {
                self.hint = None;
                self.conversation.note(Ink::Bad, message);
                if self.status.is_some() && !self.conversation.is_busy() {
                    self.give_back();
                }
            }
        }
    }

    /// Opens and closes the dialogs that follow from the state, and drops a hint whose time is up.
    pub(crate) fn settle(&mut self) {
        self.hint.take_if(|(.., until)| *until <= Instant::now());
        if self.missions.due.take_if(|due| *due <= Instant::now()).is_some() {
            self.send(ClientMessage::Query(Query::Missions));
        }
        self.settle_dialogs();
    }

    /// How long until the screen changes by itself. Absent when it never will.
    pub(crate) fn next_change(&self) -> Option<Duration> {
        let is_moving =
            self.conversation.is_busy() && self.overlay.asking.is_none() && self.overlay.pager.is_none();
        let tick = is_moving.then_some(Duration::from_millis(activity::TICK_MS.unsigned_abs()));
        let hint = self.hint.as_ref().map(|(.., until)| until.saturating_duration_since(Instant::now()));
        let missions = self.missions.due.map(|due| due.saturating_duration_since(Instant::now()));
        [tick, hint, missions, self.dialogs_due()].into_iter().flatten().min()
    }

    fn arrive(&mut self, entries: &[Arc<Entry>]) {
        let last_words = self.scrollback.take(&self.conversation, self.width);
        self.unprinted.extend(last_words);
        if matches!(self.arrival, Arrival::Asked(_)) {
            self.withdraw_from_session();
            self.unprinted.extend(self.unsent(&[]));
        }
        if self.rejoin.is_some() && (self.conversation.is_busy() || !self.conversation.jobs.is_empty()) {
            self.unprinted.extend(self.way_back("That session's work goes on. To join it: "));
        }
        self.conversation = Conversation::new(self.dir.display().to_string());
        entries.iter().for_each(|entry| self.conversation.enter(entry));
        // Only a daemon's session can be joined in the middle of a question.
        if self.rejoin.is_none() {
            self.conversation.questions.clear();
        }
        self.overlay.pager = None;

        let announcement = match self.arrival {
            Arrival::First if self.conversation.prompts.is_empty() => "",
            Arrival::First => "Resumed",
            Arrival::Asked(words) => words,
            Arrival::Again => "Reloaded",
        };
        let (scrollback, mut skipped) =
            Scrollback::from_end(&self.conversation.items, self.width, RECAP_LINES);
        self.scrollback = scrollback;
        if matches!(self.arrival, Arrival::Again) {
            // It is all on the screen already.
            self.scrollback.take(&self.conversation, self.width);
            skipped = 0;
        }
        if !announcement.is_empty() {
            let mut rule = Line::of("── ", Ink::Muted).and(announcement, Ink::Plain.bold());
            if skipped > 0 {
                let (turns, key) = (
                    count(self.conversation.prompts.len(), "turn"),
                    self.preferences.keys.name(Action::Transcript),
                );
                rule = rule.and(format!(" · {key} shows all {turns}"), Ink::Muted);
            }
            self.print_now(&Item::Lines(vec![rule.and(" ──", Ink::Muted)]));
        }
        if matches!(std::mem::replace(&mut self.arrival, Arrival::Asked("Opened")), Arrival::First) {
            self.send(ClientMessage::Query(Query::Extensions));
            self.query(Query::Prompts, |app, report| {
                if let Report::Prompts(earlier) = report {
                    app.take_history(earlier);
                }
            });
        }
    }

    fn react(&mut self, event: &Event) {
        let has_interrupted =
            matches!(event, Event::Stopped { .. }) && std::mem::take(&mut self.has_interrupted);
        match event {
            Event::Asked { question: Question::Approval(approval), .. } => {
                self.call_back(&questions::title(approval))
            }
            Event::Asked { .. } => self.call_back("There is a question for you"),
            // To interrupt with a message waiting is to say that it cannot wait.
            Event::Stopped { cause: StopCause::Interrupted, .. }
                if has_interrupted && !self.conversation.steering.is_empty() =>
            {
                self.send(ClientMessage::Continue);
            }
            Event::Stopped { cause: StopCause::Completed, .. } if !self.queue.is_empty() => {
                self.send_queued()
            }
            Event::Stopped { cause, detail, summary } => {
                self.give_back();
                if *cause != StopCause::Interrupted {
                    self.call_back(&flat(if detail.is_empty() { &summary.answer } else { detail }));
                }
            }
            Event::CallEnded { .. } if !self.conversation.is_busy() => self.send_queued(),
            _ => {}
        }
    }

    fn take_report(&mut self, report: Report) {
        // These are the slow ones, whose hint says that they are on their way.
        self.hint.take_if(|_| {
            matches!(
                report,
                Report::Doctor(_) | Report::Aside { .. } | Report::PluginRuns { .. } | Report::Done(_)
            )
        });
        match &report {
            Report::Extensions(all) => self.completion.set_commands(all),
            Report::Missions(missions) => commands::missions::receive(self, missions),
            _ => {}
        }
        let answers = |(query, _): &(Query, _)| match (query, &report) {
            (Query::Changes { turn }, Report::Changes { turn: answered, .. }) => turn == answered,
            pair => matches!(
                pair,
                (Query::Sessions, Report::Sessions(_))
                    | (Query::Prompts, Report::Prompts(_))
                    | (Query::Files, Report::Files(_))
                    | (Query::Models, Report::Models(_))
                    | (Query::Context, Report::Context(_))
                    | (Query::Permissions, Report::Permissions(_))
                    | (Query::Extensions, Report::Extensions(_))
                    | (Query::Plugins, Report::Plugins(_))
                    | (Query::McpServers, Report::McpServers(_))
                    | (Query::Missions, Report::Missions(_))
                    | (Query::Readiness { .. }, Report::Readiness { .. })
                    | (Query::Doctor, Report::Doctor(_))
                    | (Query::Export { .. }, Report::Export(_))
            ),
        };
        match (self.reactions.iter().position(answers), report) {
            (Some(index), report) => self.reactions.remove(index).1(self, report),
            (None, Report::Aside { question, answer }) => {
                self.conversation
                    .items
                    .push(Item::Document { heading: format!("By the way: {question}"), text: answer });
            }
            (None, Report::Rewound { restored, left }) => {
                self.conversation.note(Ink::Muted, format!("{} went back.", count(restored, "path")));
                left.into_iter().for_each(|path| self.conversation.note(Ink::Warn, path));
            }
            (None, Report::PluginRuns { request }) => commands::confirm_plugin(self, request),
            (None, Report::Done(news)) => {
                news.lines().for_each(|line| self.conversation.note(Ink::Muted, line));
                self.reload();
            }
            (None, _) => {}
        }
    }

    pub(crate) fn call_back(&self, words: &str) {
        let is_away =
            self.presence.focused.map_or(self.presence.last_key.elapsed() > ABSENCE, |focused| !focused);
        match self.preferences.notifications {
            "bell" if is_away => desktop::call_back(None),
            "desktop" if is_away => desktop::call_back(Some(words)),
            _ => {}
        }
    }
}
