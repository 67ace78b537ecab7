//! What was typed to be sent later: when it goes, and when it comes back to the user.

use drover_protocol::Query;

use super::{App, is_shell};
use crate::commands::{self, Sequel};
use crate::text::{Ink, Line};

impl App {
    /// Sends the first thing that is queued, and sees to what is behind it.
    pub(super) fn send_queued(&mut self) {
        let Some(typed) = self.queue.pop_front() else { return };
        let sequel = commands::sequel(&typed);
        // What is queued behind `/new` is meant for the new session, and is kept from being given back.
        let kept = if matches!(sequel, Sequel::Brief) {
            std::mem::take(&mut self.queue)
        } else {
            Default::default()
        };
        self.submit(&typed);
        self.queue.extend(kept);
        match sequel {
            Sequel::Stop => self.give_back(),
            // Any query would do: it is answered after the command is done, or a refusal has emptied the queue.
            Sequel::Brief if !self.queue.is_empty() => {
                self.query(Query::Permissions, |app, _| app.send_queued())
            }
            Sequel::Brief | Sequel::Work => {}
        }
    }

    /// For a command that was to start work, and has none to do.
    pub(crate) fn decline(&mut self, why: &str) {
        self.hint(why);
        if !self.conversation.is_busy() {
            self.give_back();
        }
    }

    /// What was to follow something that went well is the user's to think over again, in the draft.
    pub(super) fn give_back(&mut self) {
        let is_command = |typed: &String| is_shell(typed) || commands::is_one(typed);
        let (mut commands, mut all): (Vec<_>, Vec<_>) = self.queue.drain(..).partition(is_command);
        // A command is one only when it is alone in the draft.
        if all.is_empty() && self.composer.is_empty() && !commands.is_empty() {
            all.push(commands.remove(0));
        }
        for command in commands {
            self.conversation.note(Ink::Muted, format!("Not run, but in the history: {command}"));
        }
        if !all.is_empty() {
            all.extend((!self.composer.is_empty()).then(|| self.composer.editor.text().to_owned()));
            self.composer.editor.set(&all.join("\n"));
        }
    }

    /// Lists `typed` and the steering messages that no turn is left to take, for a session that is being left.
    pub(super) fn unsent(&self, typed: &[String]) -> Vec<Line> {
        let goes_on = self.rejoin.is_some() && self.conversation.is_busy();
        let steering = self.conversation.steering.iter().filter(|_| !goes_on).map(|(text, _)| text.clone());
        let all: Vec<_> = steering.chain(typed.iter().map(|typed| self.composer.unfolded(typed))).collect();
        let lines = all.iter().flat_map(|text| text.lines()).map(|line| Line::of(line, Ink::Plain));
        let lines: Vec<_> = lines.collect();
        if lines.is_empty() {
            lines
        } else {
            [vec![Line::default(), Line::of("Not sent:", Ink::Warn)], lines].concat()
        }
    }
}
