//! All that the interface knows. [`keyboard`] and [`messages`] change it, and [`view`] shows it.

mod keyboard;
mod messages;
mod overlay;
mod queue;
mod view;

use std::collections::VecDeque;
use std::mem::discriminant;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_protocol::{Answer, ClientMessage, Operation, Query, Report, Status};

use self::messages::Arrival;
use self::overlay::Overlay;
use crate::composer::Composer;
use crate::composer::completion::Completion;
use crate::keys::Action;
use crate::terminal::theme::{self, Theme};
use crate::text::{Ink, Line};
use crate::transcript::fold::Conversation;
use crate::transcript::scrollback::Scrollback;
use crate::transcript::{Detail, Item};
use crate::{Options, Preferences, SaveSetting, commands};

const HINT_TIME: Duration = Duration::from_millis(2_500);

type Reaction = Box<dyn FnOnce(&mut App, Report)>;
/// Runs whenever the selection in a dialog may have moved.
pub(crate) type Watcher = std::rc::Rc<dyn Fn(&mut App)>;

pub(crate) struct App {
    pub(crate) conversation: Conversation,
    /// Absent until a session is open.
    pub(crate) status: Option<Status>,
    pub(crate) composer: Composer,
    completion: Completion,
    /// What was typed to be sent after the turn.
    queue: VecDeque<String>,
    /// This user has interrupted the turn, which has yet to stop.
    has_interrupted: bool,
    pub(crate) overlay: Overlay,
    pub(crate) errand: Option<Errand>,
    pub(crate) missions: commands::missions::Watch,
    pub(crate) preferences: Preferences,
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) dir: PathBuf,
    pub(crate) settings_file: PathBuf,
    rejoin: Option<String>,
    scrollback: Scrollback,
    /// Lines for the scrollback that are no part of the conversation.
    unprinted: Vec<Line>,
    /// How the session that is being opened is announced.
    arrival: Arrival,
    /// Passing words under the composer, the key that they invite again, and when they go.
    hint: Option<(String, Option<Action>, Instant)>,
    presence: Presence,
    theme: Theme,
    reactions: Vec<(Query, Reaction)>,
    save_setting: SaveSetting,
    outbox: Box<dyn Fn(ClientMessage) + Send>,
}

/// Whether the user is there.
struct Presence {
    /// Absent while the terminal has not said.
    focused: Option<bool>,
    last_key: Instant,
}

/// Something for the loop to do, since it involves the terminal.
pub(crate) enum Errand {
    Quit,
    Wipe,
    Suspend,
    EditDraft,
    /// With `reload`, the session is opened afresh if the file has changed.
    EditFile {
        path: PathBuf,
        reload: bool,
    },
}

impl App {
    pub(crate) fn new(options: Options) -> Self {
        let mut app = Self {
            conversation: Conversation::new(options.dir.display().to_string()),
            status: None,
            composer: Composer::new(options.dir.clone()),
            completion: Completion::default(),
            queue: options.opening.into_iter().collect(),
            has_interrupted: false,
            overlay: Overlay::default(),
            errand: None,
            missions: Default::default(),
            preferences: options.preferences,
            width: 80,
            height: 24,
            unprinted: vec![view::banner(&options.dir)],
            dir: options.dir,
            settings_file: options.settings_file,
            rejoin: options.rejoin,
            scrollback: Scrollback::default(),
            arrival: Arrival::First,
            hint: None,
            presence: Presence { focused: None, last_key: Instant::now() },
            theme: Theme::from_environment(),
            reactions: Vec::new(),
            save_setting: options.save_setting,
            outbox: options.send,
        };
        app.composer.history.extend(app.queue.iter().cloned());
        if let Some(complaint) = app.preferences.complaint.take() {
            app.conversation.note(Ink::Warn, complaint);
        }
        app
    }

    pub(crate) fn theme(&self) -> Theme {
        let mut theme = self.theme;
        match self.preferences.theme {
            "dark" => theme.background = Some(theme::DARK),
            "light" => theme.background = Some(theme::LIGHT),
            _ => {}
        }
        theme
    }

    pub(crate) fn send(&self, message: ClientMessage) {
        (self.outbox)(message);
    }

    /// Calls `react` with the answer, unless another query of the same kind is made first.
    pub(crate) fn query(&mut self, query: Query, react: impl FnOnce(&mut Self, Report) + 'static) {
        self.reactions.retain(|(earlier, _)| discriminant(earlier) != discriminant(&query));
        self.reactions.push((query.clone(), Box::new(react)));
        self.send(ClientMessage::Query(query));
    }

    /// Acts on what was typed: a command, a shell command or a prompt. What a folded paste hides never decides which.
    fn submit(&mut self, typed: &str) {
        let text = self.composer.unfolded(typed);
        if is_shell(typed) {
            self.send(ClientMessage::Shell { command: text[1..].trim().into() });
        } else if !(typed.starts_with('/') && commands::run(self, &text)) {
            let pictures =
                self.composer.pictures(typed).iter().map(|bytes| BASE64_STANDARD.encode(bytes)).collect();
            self.send(ClientMessage::Prompt(drover_protocol::NewPrompt { pictures, ..text.into() }));
        }
    }

    pub(crate) fn interrupt(&mut self) {
        self.conversation.questions.clear();
        self.has_interrupted = true;
        self.send(ClientMessage::Operate(Operation::Cancel));
    }

    pub(crate) fn answer(&mut self, id: &str, answer: Answer) {
        self.conversation.questions.retain(|(open, _)| open != id);
        self.send(ClientMessage::Operate(Operation::Answer { id: id.into(), answer }));
    }

    /// Sends a message that puts another conversation in this one's place, and says what to print then.
    pub(crate) fn change_session(&mut self, message: ClientMessage, announcement: &'static str) {
        self.give_back();
        (self.arrival, self.has_interrupted) = (Arrival::Asked(announcement), false);
        self.send(message);
    }

    pub(crate) fn reload(&mut self) {
        self.arrival = Arrival::Again;
        self.send(ClientMessage::Reload);
    }

    pub(crate) fn trust(&mut self, trusted: bool) {
        if self.status.is_some() {
            self.arrival = Arrival::Again;
        }
        self.send(ClientMessage::Trust(trusted));
    }

    pub(crate) fn show(&mut self, lines: Vec<Line>) {
        self.conversation.items.push(Item::Lines(lines));
    }

    /// Prints it even while the conversation is held back.
    pub(crate) fn print_now(&mut self, item: &Item) {
        self.unprinted.push(Line::default());
        self.unprinted.extend(item.lines(self.width, Detail::Brief));
    }

    pub(crate) fn hint(&mut self, words: impl Into<String>) {
        self.hint = Some((words.into(), None, Instant::now() + HINT_TIME));
    }

    /// Says whether it is saved, and tells the user if it is not.
    pub(crate) fn save_setting(&mut self, key: &str, value: &str) -> bool {
        (self.save_setting)(key, value).map_err(|reason| self.conversation.note(Ink::Bad, reason)).is_ok()
    }
}

/// Markdown for a picture starts with the same sign.
fn is_shell(typed: &str) -> bool {
    typed.starts_with('!') && !(typed.starts_with("![") && typed.contains("]("))
}
