//! What survives a compaction by code, whatever the summary says.

use std::collections::VecDeque;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use drover_protocol::{Fact, FileChange, Image, Job, Prompt, Todo, TodoStatus, Version};

use crate::clip;

/// How many of the files that were touched last are remembered, of each kind.
const MOST_FILES: usize = 200;
/// A message is cut to no less than this. When even that is too much, messages are left out.
const SHORTEST_CUT: usize = 300;

/// The user's words, the plan, the todo list and the files touched, since the session began.
#[derive(Debug, Default)]
pub struct Keepsakes {
    words: Vec<String>,
    /// The pictures of the latest prompt.
    images: Vec<Image>,
    todos: Vec<Todo>,
    plan: Option<PathBuf>,
    /// Newest first.
    changed: VecDeque<PathBuf>,
    read: VecDeque<PathBuf>,
}

impl Keepsakes {
    pub(crate) fn hear(&mut self, prompt: &Prompt) {
        self.quote(&prompt.text);
        self.images.clone_from(&prompt.images);
    }

    /// Words that are said again move to the end, so that a hundred "go on"s take one place.
    pub(crate) fn quote(&mut self, words: &str) {
        self.words.retain(|earlier| earlier != words);
        self.words.push(words.to_owned());
    }

    pub(crate) fn learn(&mut self, fact: &Fact) {
        match fact {
            Fact::Seen { path, .. } => touch(&mut self.read, path),
            Fact::Wrote { path } => touch(&mut self.changed, path),
            Fact::Todos { todos } => self.todos.clone_from(todos),
            Fact::PlanApproved { path } => self.plan = Some(path.clone()),
            Fact::Told { words } => self.quote(words),
            Fact::ShellMoved { .. }
            | Fact::Revealed { .. }
            | Fact::Collected { .. }
            | Fact::Committed { .. }
            | Fact::OpenedPullRequest
            | Fact::LoadedSkill { .. }
            | Fact::Returned { .. } => {}
        }
    }

    pub(crate) fn notice(&mut self, changes: &[FileChange]) {
        let is_folder = |version: &Version| matches!(version, Version::Folder { .. });
        let files = changes.iter().filter(|c| !c.shared && !is_folder(&c.before) && !is_folder(&c.after));
        files.for_each(|change| touch(&mut self.changed, &change.path));
    }

    pub fn images(&self) -> &[Image] {
        &self.images
    }

    pub fn has_read(&self, path: &Path) -> bool {
        self.read.iter().any(|known| known == path)
    }

    /// The files that were lately read or written, oldest first.
    pub fn touched(&self) -> impl Iterator<Item = &PathBuf> {
        self.read.iter().rev().chain(self.changed.iter().rev())
    }

    pub fn last_words(&self) -> &str {
        self.words.last().map_or("", String::as_str)
    }

    /// The files that were written, newest first.
    pub fn changed_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.changed.iter()
    }

    /// The user's messages in about `room` bytes. The longest give way first, so short rules stay whole.
    pub fn user_messages(&self, room: usize) -> String {
        let mut kept: Vec<_> = self.words.iter().collect();
        // The newest is the task in hand, so it may take twice that room by itself.
        let newest = kept.pop().map(|words| clip(words, room.saturating_mul(2).max(SHORTEST_CUT)));
        let room = room.saturating_sub(newest.as_ref().map_or(0, |words| words.len())).max(room / 2);
        let size =
            |kept: &[&String], cut: usize| kept.iter().map(|words| words.len().min(cut)).sum::<usize>();
        let mut left_out = 0;
        // The first messages set the task and its rules, and the last ones say what is wanted now.
        while kept.len() > 2 && size(&kept, SHORTEST_CUT) > room {
            kept.remove(kept.len() / 2);
            left_out += 1;
        }
        let cuts = std::iter::successors(Some(room.max(SHORTEST_CUT)), |cut| Some(cut * 7 / 8));
        let cut = cuts.take_while(|cut| *cut > SHORTEST_CUT).find(|cut| size(&kept, *cut) <= room);
        let mut text = String::new();
        for words in kept.into_iter().map(|words| clip(words, cut.unwrap_or(SHORTEST_CUT))).chain(newest) {
            let _ = writeln!(text, "<user-message>\n{words}\n</user-message>");
        }
        if left_out > 0 {
            let _ =
                writeln!(text, "[{left_out} messages from the middle are left out. The history has them.]");
        }
        text
    }

    /// The plan, todos, files and jobs. A list of files takes at most `room` bytes.
    pub fn standing<'a>(&self, jobs: impl Iterator<Item = &'a Job>, dir: &Path, room: usize) -> String {
        let todo = |todo: &Todo| match todo.status {
            TodoStatus::Pending => format!("\n- [ ] {}", todo.content),
            TodoStatus::InProgress => format!("\n- [in progress] {}", todo.content),
            TodoStatus::Completed => format!("\n- [x] {}", todo.content),
        };
        let only_read = self.read.iter().filter(|path| !self.changed.contains(path));
        let sections = [
            (
                "The approved plan is in",
                self.plan.iter().map(|path| format!(" {}", path.display())).collect(),
            ),
            ("Todo list", self.todos.iter().map(todo).collect()),
            ("Files changed, newest first", names(self.changed.iter(), dir, room)),
            ("Files read, whose text is no longer here", names(only_read, dir, room / 2)),
            (
                "Jobs still running",
                jobs.map(|job| format!("\n- {}: {}", job.id, job.description)).collect::<String>(),
            ),
        ];
        sections
            .iter()
            .filter(|(_, body)| !body.is_empty())
            .map(|(title, body)| format!("{title}:{body}\n"))
            .collect()
    }
}

fn touch(recent: &mut VecDeque<PathBuf>, path: &Path) {
    recent.retain(|known| known.as_os_str() != path.as_os_str());
    recent.push_front(path.to_owned());
    recent.truncate(MOST_FILES);
}

fn names<'a>(paths: impl Iterator<Item = &'a PathBuf>, dir: &Path, room: usize) -> String {
    let mut text = String::new();
    for path in paths {
        if text.len() > room {
            return text + "\n- and more";
        }
        let _ = write!(text, "\n- {}", path.strip_prefix(dir).unwrap_or(path).display());
    }
    text
}
