//! Puts the screen together.

use std::path::Path;

use super::{App, is_shell};
use crate::keys::Action;
use crate::terminal::screen::Frame;
use crate::text::{Ink, Line};
use crate::{activity, figures, status};

pub(super) fn banner(dir: &Path) -> Line {
    let below_home =
        std::env::home_dir().and_then(|home| Some(Path::new("~").join(dir.strip_prefix(home).ok()?)));
    let place = format!(" {}  {}", env!("CARGO_PKG_VERSION"), below_home.as_deref().unwrap_or(dir).display());
    Line::of("drover", Ink::Accent.bold()).and(place, Ink::Muted)
}

impl App {
    /// What the alternate screen shows, while the pager is open.
    pub(crate) fn page(&mut self) -> Option<Frame> {
        let is_wanted = !self.conversation.questions.is_empty();
        Some(self.overlay.pager.as_mut()?.frame(&self.conversation, (self.width, self.height), is_wanted))
    }

    /// The lines that are due in the scrollback. While a question is open, its subject stays the last of them.
    pub(crate) fn printed(&mut self) -> Vec<Line> {
        let mut lines = std::mem::take(&mut self.unprinted);
        if self.overlay.asking.is_none() {
            lines.extend(self.scrollback.take(&self.conversation, self.width));
        }
        lines
    }

    /// The last lines before the shell's prompt.
    pub(crate) fn farewell(&mut self) -> Vec<Line> {
        self.withdraw();
        self.conversation.writing = None;
        let mut lines = self.printed();
        let typed: Vec<_> = self.queue.drain(..).chain([self.composer.editor.text().into()]).collect();
        lines.extend(self.unsent(&typed));
        lines.extend(self.way_back("To carry on: "));
        lines
    }

    /// The command that leads back to the session, if that is saved.
    pub(super) fn way_back(&self, lead: &str) -> Vec<Line> {
        let Some(id) = self.status.as_ref().and_then(|status| status.session_id.as_ref()) else {
            return Vec::new();
        };
        let (program, id) =
            (self.rejoin.as_deref().unwrap_or("drover --resume"), &id[..id.floor_char_boundary(8)]);
        vec![Line::default(), Line::of(lead, Ink::Muted).and(format!("{program} {id}"), Ink::Code)]
    }

    /// The live area.
    pub(crate) fn frame(&self) -> Frame {
        let mut foot = Frame { rows: self.waiting(), caret: None };
        foot.rows.insert(0, Line::default());
        foot.rows.extend((foot.rows.len() > 1).then(Line::default));
        foot.append(match self.overlay.dialogs.last() {
            Some(dialog) => dialog.frame(&self.preferences.keys, self.width, self.height.saturating_sub(6)),
            None => self.draft(),
        });
        foot.rows.push(status::rule(self.status.as_ref(), &self.conversation, self.width));
        foot.rows.extend(self.below());

        let mut rows = self.scrollback.pending(&self.conversation, self.width);
        let stop_key = self.preferences.keys.name(Action::Interrupt);
        let work = activity::rows(&self.conversation, figures::now(), stop_key, self.width);
        if self.overlay.dialogs.is_empty() && !work.is_empty() {
            rows.push(Line::default());
            rows.extend(work);
        }
        let mut frame = Frame { rows, caret: None };
        frame.append(foot);
        frame
    }

    fn waiting(&self) -> Vec<Line> {
        let is_busy = self.conversation.is_busy();
        let steering = self
            .conversation
            .steering
            .iter()
            .map(|(text, _)| (text, if is_busy { "at the next step" } else { "not sent yet" }));
        let queued = self
            .queue
            .iter()
            .map(|text| (text, if is_busy { "after this turn" } else { "once drover is ready" }));
        steering.chain(queued).map(|(text, when)| activity::waiting(text, when, self.width)).collect()
    }

    fn draft(&self) -> Frame {
        let keys = &self.preferences.keys;
        let placeholder = match self.conversation.turn {
            Some(_) => {
                format!("{} to steer, {} to queue", keys.name(Action::Submit), keys.name(Action::Complete))
            }
            None if self.conversation.prompts.is_empty() => {
                "Describe a task · / commands · @ files · ! shell".into()
            }
            None => String::new(),
        };
        let ink = match &self.status {
            _ if is_shell(self.composer.editor.text().trim_start()) => Ink::Warn,
            Some(status) if status.spec_mode => Ink::Keyword,
            _ => Ink::Accent,
        };
        self.composer.editor.frame(
            &Line::of("❯ ", ink.bold()),
            &placeholder,
            self.width - 2,
            (self.height / 3).max(3),
        )
    }

    fn below(&self) -> Vec<Line> {
        if self.completion.is_open() && self.overlay.dialogs.is_empty() {
            let mut rows = self.completion.rows(self.width);
            rows.truncate(self.height.saturating_sub(4));
            return rows;
        }
        let mut rows = self
            .status
            .as_ref()
            .map(|status| status::rows(status, &self.conversation, self.width))
            .unwrap_or_default();
        let is_held_up = self.overlay.asking.is_none() && !self.conversation.questions.is_empty();
        let hint = self
            .hint
            .as_ref()
            .map(|(words, ..)| words.as_str())
            .or(is_held_up.then_some("drover has a question for you"));
        rows.extend(hint.map(|words| Line::of(format!("  {words}"), Ink::Plain).clip(self.width)));
        rows
    }
}
