//! When dialogs open and close by themselves, so that no key that was meant for something else answers one.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{App, Watcher};
use crate::dialog::Dialog;
use crate::keys::{Action, Press};
use crate::pager::Pager;
use crate::questions;

/// A dialog that opens by itself waits for this long a pause in the typing.
const TYPING_PAUSE: Duration = Duration::from_millis(900);
/// For this long after it has opened, the user may not have noticed it.
const SURPRISE: Duration = Duration::from_millis(1_500);
/// A letter that no other follows within this time is no start of a word.
const LETTER_GAP: Duration = Duration::from_millis(400);

/// What has the keyboard in place of the composer.
#[derive(Default)]
pub(crate) struct Overlay {
    pub(crate) pager: Option<Pager>,
    /// The last is shown, and Esc goes back to the one before.
    pub(crate) dialogs: Vec<Dialog>,
    pub(crate) watcher: Option<Watcher>,
    /// The question that the dialogs are about.
    pub(super) asking: Option<String>,
    /// Dialogs that wait for their turn, and for the user to stop typing.
    wanted: VecDeque<Dialog>,
    /// When the first of the dialogs opened, if it did so by itself.
    unbidden: Option<Instant>,
    /// A key that answers it unless it turns out to start a message, and when that is settled.
    doubtful: Option<(char, Instant)>,
    /// When a dialog last went from under the user's fingers, as when another client answers its question.
    withdrawn: Option<Instant>,
    pub(super) awaits_history: bool,
}

impl App {
    pub(crate) fn open(&mut self, dialog: Dialog) {
        self.overlay.unbidden.take_if(|_| self.overlay.dialogs.is_empty());
        self.overlay.dialogs.push(dialog);
    }

    /// Opens a dialog whose moment the user did not choose, as soon as no key that was meant for something else
    /// can land in it.
    pub(crate) fn offer(&mut self, dialog: Dialog) {
        self.overlay.wanted.push_back(dialog);
    }

    /// As [`offer`](Self::offer), for one that has been open and comes back.
    pub(crate) fn offer_first(&mut self, dialog: Dialog) {
        self.overlay.wanted.push_front(dialog);
    }

    /// Opens and closes the dialogs that follow from the state.
    pub(super) fn settle_dialogs(&mut self) {
        let is_closed = |id: &String| self.conversation.questions.iter().all(|(open, _)| open != id);
        if self.overlay.asking.as_ref().is_some_and(is_closed) {
            self.withdraw();
        }
        if self.overlay.doubtful.is_some_and(|(_, until)| until <= Instant::now()) {
            self.end_doubt(false);
        }
        if self.opening_due().is_none_or(|wait| !wait.is_zero()) {
            return;
        }
        let lines = self.scrollback.take(&self.conversation, self.width);
        self.unprinted.extend(lines);
        let mut dialog = match (self.overlay.wanted.pop_front(), self.conversation.questions.first().cloned())
        {
            (Some(dialog), _) => dialog,
            (None, Some((id, question))) => {
                self.overlay.asking = Some(id.clone());
                questions::dialog(self, &id, &question).surprising()
            }
            (None, None) => return,
        };
        dialog.subject.take().iter().for_each(|subject| self.print_now(subject));
        self.open(if self.composer.is_empty() { dialog } else { dialog.behind_a_menu() });
        self.overlay.unbidden = Some(Instant::now());
    }

    /// How long until a dialog opens or is answered by itself.
    pub(super) fn dialogs_due(&self) -> Option<Duration> {
        let doubt = self.overlay.doubtful.map(|(_, until)| until.saturating_duration_since(Instant::now()));
        doubt.or(self.opening_due())
    }

    fn opening_due(&self) -> Option<Duration> {
        let is_wanted = !self.overlay.wanted.is_empty() || !self.conversation.questions.is_empty();
        let has_room = self.overlay.dialogs.is_empty() && self.overlay.pager.is_none();
        let pause = if self.composer.is_empty() { Duration::ZERO } else { TYPING_PAUSE };
        let typing = pause.saturating_sub(self.presence.last_key.elapsed());
        // Nor may a key that was meant for the last question answer the next.
        let answering = self.overlay.withdrawn.map(|at| TYPING_PAUSE.saturating_sub(at.elapsed()));
        (is_wanted && has_room).then(|| typing.max(answering.unwrap_or_default()))
    }

    /// Closes the dialogs, whose subject has gone. What was written in them goes to the draft.
    pub(super) fn withdraw(&mut self) {
        let overlay = &mut self.overlay;
        (overlay.asking, overlay.watcher, overlay.doubtful) = (None, None, None);
        let Some(last) = std::mem::take(&mut overlay.dialogs).pop() else { return };
        overlay.withdrawn = Some(Instant::now());
        if let Some(words) = last.written() {
            let draft = [self.composer.editor.text(), words].join("\n");
            self.composer.editor.set(draft.trim_start());
        }
    }

    /// Closes what was about the conversation that is being replaced. A mission's dialog is not, nor that of trust.
    pub(super) fn withdraw_from_session(&mut self) {
        if self.overlay.asking.is_some()
            || self.overlay.dialogs.first().is_some_and(|first| !first.is_surprise)
        {
            self.withdraw();
        }
    }

    /// The menu that has opened by itself, while it has the keyboard.
    fn unbidden_menu(&self) -> Option<&Dialog> {
        let ([dialog], None) = (&self.overlay.dialogs[..], &self.overlay.pager) else { return None };
        (self.overlay.unbidden.is_some() && dialog.is_menu()).then_some(dialog)
    }

    /// That menu goes back to waiting when the user writes, so that no word of theirs answers it.
    pub(super) fn make_way(&mut self, letter: Option<char>) {
        let Some(menu) = self.unbidden_menu() else { return };
        let is_answer = |letter: char| {
            menu.chosen_by(letter).is_some() && (letter.is_ascii_digit() || self.composer.is_empty())
        };
        if !letter.is_some_and(is_answer)
            && let Some(menu) = self.overlay.dialogs.pop()
            && self.overlay.asking.take().is_none()
        {
            self.offer_first(menu);
        }
    }

    /// Holds back an answer that comes so early that it may be the start of "you should stop". Says whether it has.
    pub(super) fn doubt(&mut self, letter: char) -> bool {
        let choice =
            self.unbidden_menu().filter(|menu| menu.is_surprise).and_then(|menu| menu.chosen_by(letter));
        let is_doubtful = choice.is_some_and(|choice| !choice.opens)
            && self.overlay.unbidden.is_some_and(|at| at.elapsed() < SURPRISE);
        self.overlay.doubtful = is_doubtful.then(|| (letter, Instant::now() + LETTER_GAP));
        is_doubtful
    }

    /// Lets the next key settle the doubt. Says whether that was all that the key meant.
    pub(super) fn settle_doubt(&mut self, press: Press) -> bool {
        let Some((letter, _)) = self.overlay.doubtful else { return false };
        let insists = [Press::Type(letter), Press::Do(Action::Submit)].contains(&press);
        self.end_doubt(
            !insists && matches!(press, Press::Type(_) | Press::Do(Action::Edit(_) | Action::Newline)),
        );
        insists
    }

    /// Gives the letter that was held back to the draft if the user `writes` on, and otherwise to the menu.
    pub(super) fn end_doubt(&mut self, writes: bool) {
        let Some((letter, _)) = self.overlay.doubtful.take() else { return };
        if writes {
            self.make_way(None);
            self.composer.editor.insert(letter.encode_utf8(&mut [0; 4]));
        } else if let Some(menu) = self.overlay.dialogs.last_mut() {
            let verdict = menu.press(Press::Type(letter));
            self.conclude(verdict);
        }
    }

    /// One who has paused before sending "do not push" must not approve the push by it.
    pub(super) fn may_mean_the_draft(&self) -> bool {
        self.unbidden_menu().is_some_and(|menu| !menu.is_touched) && !self.composer.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialog::Choice;
    use crate::{Options, Preferences};

    /// Whether a menu that has only just opened is answered by these letters and a pause, and the draft.
    fn check(letters: &str, is_answered: bool, draft: &str) {
        let mut app = App::new(Options {
            dir: "/".into(),
            opening: None,
            preferences: Preferences::new(None, None, &[]).unwrap(),
            rejoin: None,
            settings_file: "/".into(),
            save_setting: Box::new(|_, _| Ok(())),
            send: Box::new(drop),
        });
        app.offer(
            Dialog::menu("May I?", vec![Choice::new("Yes", "", |app| app.hint("Done")).on_key('y')])
                .surprising(),
        );
        app.settle_dialogs();
        app.overlay.unbidden = Some(Instant::now() + Duration::from_secs(3_600));
        letters.chars().for_each(|letter| app.press(Press::Type(letter)));
        app.overlay.doubtful.iter_mut().for_each(|(_, until)| *until = Instant::now());
        app.settle_dialogs();
        assert_eq!((app.hint.is_some(), app.composer.editor.text()), (is_answered, draft));
    }

    #[test]
    fn the_start_of_a_message_does_not_answer_a_menu_that_has_just_opened() {
        check("y", true, "");
        check("yy", true, "");
        check("1", true, "");
        check("you should stop", false, "you should stop");
        check("1 more thing", false, "1 more thing");
    }
}
