//! Hands each key and paste to the pager, a dialog or the composer.

use std::time::Instant;

use drover_protocol::{Autonomy, ClientMessage, Query, Report};

use super::{App, Errand, HINT_TIME, is_shell};
use crate::commands;
use crate::dialog::{Choice, Dialog, Verdict};
use crate::keys::{Action, Edit, Motion, Press};
use crate::pager::Pager;
use crate::terminal::desktop;
use crate::terminal::input::Input;
use crate::text::{Ink, Line};

impl App {
    pub(crate) fn handle(&mut self, input: Input) {
        match input {
            Input::Focus(focused) => return self.presence.focused = Some(focused),
            Input::Background(colour) => return self.theme.background = Some(colour),
            Input::Key(key) => {
                self.preferences.keys.press(key).into_iter().for_each(|press| self.press(press))
            }
            Input::Paste(text) => {
                self.end_doubt(true);
                self.make_way(None);
                match (&mut self.overlay.pager, self.overlay.dialogs.last_mut()) {
                    (Some(pager), _) => pager.paste(&text),
                    (None, Some(dialog)) => dialog.paste(&text),
                    (None, None) => self.composer.paste(&text),
                }
            }
        }
        self.presence.last_key = Instant::now();
        self.complete();
    }

    pub(super) fn press(&mut self, press: Press) {
        let invited = self.hint.take().is_some_and(|(_, again, _)| again.map(Press::Do) == Some(press));
        if self.settle_doubt(press) {
            return;
        }
        if let Press::Type(letter) = press {
            self.make_way(Some(letter));
            if self.doubt(letter) {
                return;
            }
        }
        if press == Press::Do(Action::Suspend) {
            self.errand = Some(Errand::Suspend);
        } else if let Some(pager) = &mut self.overlay.pager {
            if !pager.press(press, &self.conversation, (self.width, self.height)) {
                self.overlay.pager = None;
            }
        } else if press == Press::Do(Action::Transcript) {
            self.overlay.pager = Some(Pager::transcript());
        } else if press == Press::Do(Action::Submit) && self.may_mean_the_draft() {
            self.hint("You have a draft, so answer with a number or the arrows");
        } else if let Some(dialog) = self.overlay.dialogs.last_mut() {
            let verdict = dialog.press(press);
            self.conclude(verdict);
        } else {
            match press {
                Press::Type('?') if self.composer.is_empty() => self.submit("/help"),
                Press::Type(letter) => self.composer.editor.insert(letter.encode_utf8(&mut [0; 4])),
                Press::Do(action) if self.completion.is_open() && self.steer_completion(action) => {}
                Press::Do(action) => self.compose(action, invited),
            }
        }
    }

    pub(super) fn conclude(&mut self, verdict: Verdict) {
        let dialogs = &mut self.overlay.dialogs;
        let deed = match verdict {
            Verdict::Stay => None,
            Verdict::Open(deed) => Some(deed),
            Verdict::Back(deed) => dialogs.pop().and(deed),
            Verdict::Done(deed) => {
                dialogs.clear();
                Some(deed)
            }
        };
        if dialogs.is_empty() {
            (self.overlay.asking, self.overlay.watcher) = (None, None);
        }
        deed.into_iter().chain(self.overlay.watcher.clone()).for_each(|deed| deed(self));
    }

    /// Says whether the key was the list's.
    fn steer_completion(&mut self, action: Action) -> bool {
        match action {
            Action::Up => self.completion.step(-1),
            Action::Down => self.completion.step(1),
            Action::Interrupt => self.completion.close(),
            Action::Complete | Action::Submit => self.completion.accept(&mut self.composer.editor),
            _ => return false,
        }
        action != Action::Submit || !self.completion.is_command()
    }

    /// `invited` says that a hint has just asked for this key again.
    fn compose(&mut self, action: Action, invited: bool) {
        let (is_busy, is_empty) = (self.conversation.is_busy(), self.composer.is_empty());
        let editor = &mut self.composer.editor;
        match action {
            Action::Submit if editor.before_caret().ends_with('\\') => editor.replace_last(1, "\n"),
            Action::Submit if is_empty && !self.conversation.steering.is_empty() => {
                self.send(ClientMessage::Continue)
            }
            Action::Submit | Action::Complete => self.enter(action == Action::Complete),
            Action::Newline => editor.insert("\n"),
            Action::Cancel if !is_empty => drop(self.composer.take()),
            Action::Interrupt | Action::Cancel if is_busy => self.interrupt(),
            Action::Interrupt if invited && is_empty => self.submit("/rewind"),
            Action::Interrupt if invited => drop(self.composer.take()),
            Action::Interrupt => self.invite(action, if is_empty { "rewind" } else { "clear" }),
            Action::Cancel if !invited => self.invite(action, "quit"),
            Action::Quit if !is_empty => editor.edit(Edit::Delete(Motion::Right)),
            Action::Quit if is_busy && !invited && self.rejoin.is_none() => {
                self.invite(action, "stop the work and quit")
            }
            Action::Cancel | Action::Quit => self.errand = Some(Errand::Quit),
            Action::Mode | Action::Autonomy => self.change_mode(action),
            Action::History => self.open_history(),
            Action::Editor => self.errand = Some(Errand::EditDraft),
            Action::PastePicture => match desktop::pasted_picture() {
                Some(picture) => self.composer.attach(picture),
                None => {
                    self.hint("No picture on the clipboard, or no wl-paste, xclip or pngpaste to read it")
                }
            },
            Action::Up if is_empty && !self.queue.is_empty() => {
                editor.set(&self.queue.pop_back().unwrap_or_default())
            }
            Action::Up | Action::Down => {
                if !editor.move_by_row(if action == Action::Up { -1 } else { 1 }, self.width - 2) {
                    self.composer.browse(action == Action::Up);
                }
            }
            Action::Edit(edit) => {
                if !(edit == Edit::Delete(Motion::Left) && self.composer.delete_label()) {
                    self.composer.editor.edit(edit);
                }
            }
            Action::Suspend | Action::Transcript | Action::PageUp | Action::PageDown => {}
        }
    }

    /// Sends the draft. With `later`, only queues it, and only during a turn.
    fn enter(&mut self, later: bool) {
        let (is_busy, draft) = (self.conversation.is_busy(), self.composer.editor.text().trim());
        if matches!(draft, "" | "!") || (later && !is_busy) {
            return;
        }
        if let Some(name) = commands::unknown(draft).filter(|name| !self.completion.knows(name)) {
            // It may be newer than the list.
            let (name, draft) = (name.to_owned(), draft.to_owned());
            return self.query(Query::Extensions, move |app, _| match app.completion.knows(&name) {
                true if app.composer.editor.text().trim() == draft => app.enter(later),
                true => {}
                false => app.hint(format!("There is no /{name}. /help and /skills list the commands")),
            });
        }
        let typed = self.composer.take();
        let must_wait = later || (is_busy && is_shell(&typed)) || (self.status.is_none() && typed != "/quit");
        if must_wait { self.queue.push_back(typed) } else { self.submit(&typed) }
    }

    /// Just after the start, other sessions' prompts may still be on their way.
    fn open_history(&mut self) {
        if !self.reactions.iter().any(|(query, _)| *query == Query::Prompts) {
            return self.open(history(&self.composer.history));
        }
        self.overlay.awaits_history = true;
    }

    pub(super) fn take_history(&mut self, earlier: Vec<String>) {
        let own = std::mem::replace(&mut self.composer.history, earlier);
        self.composer.history.retain(|prompt| !own.contains(prompt));
        self.composer.history.extend(own);
        if std::mem::take(&mut self.overlay.awaits_history) {
            self.offer(history(&self.composer.history));
        }
    }

    fn invite(&mut self, action: Action, deed: &str) {
        let words = format!("{} again to {deed}", self.preferences.keys.name(action));
        self.hint = Some((words, Some(action), Instant::now() + HINT_TIME));
    }

    /// The status changes at once, so that a second press builds on the first.
    fn change_mode(&mut self, action: Action) {
        let Some(status) = &mut self.status else { return };
        let (message, words) = if action == Action::Mode {
            status.spec_mode = !status.spec_mode;
            let words = if status.spec_mode { "Spec: read-only until you approve a plan" } else { "Auto" };
            (ClientMessage::SetSpecMode(status.spec_mode), words.into())
        } else if status.unchecked {
            return self.hint("Nothing is checked in a session with --skip-permissions-unsafe");
        } else {
            let mut higher = commands::LEVELS
                .iter()
                .filter(|(level, _)| *level > status.autonomy && *level <= status.autonomy_cap);
            let (level, meaning) = higher.next().unwrap_or(&commands::LEVELS[0]);
            status.autonomy = *level;
            let capped = *level == status.autonomy_cap && *level != Autonomy::High;
            let words = format!(
                "Autonomy {}: {meaning}{}",
                level.name(),
                if capped { " (the managed cap)" } else { "" }
            );
            (ClientMessage::SetAutonomy(*level), words)
        };
        status.mode_changes += 1;
        self.send(message);
        self.hint(words);
    }

    /// Keeps the list of completions in step with the draft.
    fn complete(&mut self) {
        // An earlier command would otherwise take the arrow keys from the history.
        let before = if self.composer.is_browsing() { "" } else { self.composer.editor.before_caret() };
        let has_begun = self.completion.follow(before);
        if has_begun && self.completion.is_command() {
            self.send(ClientMessage::Query(Query::Extensions));
        } else if has_begun {
            self.query(Query::Files, |app, report| {
                if let Report::Files(files) = report {
                    app.completion.set_files(files);
                }
            });
        }
    }
}

fn history(messages: &[String]) -> Dialog {
    let choice = |message: &String| {
        let (text, lines) = (message.clone(), message.lines().take(8).map(|line| Line::of(line, Ink::Muted)));
        let preview = if message.len() > 60 || message.contains('\n') { lines.collect() } else { Vec::new() };
        Choice::new(message, "", move |app| app.composer.editor.set(&text)).previewing(preview)
    };
    Dialog::search("Earlier prompts", messages.iter().rev().map(choice).collect())
}
