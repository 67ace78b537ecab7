//! Takes a saved session back to an earlier point: its conversation, its files, or both.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use drover_checkpoint::{Applied, Checkpoints, Plan, Status};
use drover_host::Workspace;
use drover_protocol::{Entry, Event, FileChange};

use crate::{Journal, LogError, Saving, StoreError, Stored, undo};

/// How many files a note to the model names.
const NAMED_FILES: usize = 30;

/// The point to go back to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// Just before the user's Nth prompt, counted from 1.
    Turn(usize),
    /// Just before the last rewind.
    Undo,
}

/// What goes back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reach {
    pub conversation: bool,
    pub files: bool,
}

/// A rewind that is worked out and not yet done. It holds the session's lock.
pub struct Rewind {
    /// The prompts that leave the conversation.
    pub dropped_prompts: Vec<String>,
    /// How the files would go back, whether or not they are within reach.
    pub plan: Plan,
    pub reach: Reach,
    pub checkpoints: Checkpoints,
    journal: Journal,
    workspace: Workspace,
    stored: Stored,
    target: Target,
    cut: Cut,
}

/// Where a log is cut.
#[derive(Default)]
struct Cut {
    /// The first entry that goes.
    seq: u64,
    /// Subagents go back to how they stood before this time.
    at: i64,
    /// Earlier entries that go too.
    without: Vec<u64>,
    prompts: Vec<String>,
}

/// Why a session cannot be rewound.
#[derive(Debug, thiserror::Error)]
pub enum RewindError {
    #[error(
        "the session has {0} prompt(s), so --turn must be from 1 to {0}. `drover session show` numbers them"
    )]
    NoSuchTurn(usize),
    #[error("the session has not been rewound, so there is nothing to undo")]
    NothingToUndo,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Log(#[from] LogError),
}

impl Rewind {
    /// An undo reaches as far as the rewind that it undoes, whatever `reach` says.
    ///
    /// # Errors
    /// There is no such point, or the session is in use or unreadable.
    pub fn prepare(
        stored: &Stored,
        workspace: Workspace,
        checkpoints: Checkpoints,
        target: Target,
        mut reach: Reach,
    ) -> Result<Self, RewindError> {
        let journal = stored.open(&workspace, Saving::On)?;
        undo::recover(&checkpoints, &journal)?;
        let cut = match target {
            Target::Turn(number) => cut_before_turn(stored, number)?,
            Target::Undo => {
                let mut last = None;
                stored.read(|Entry { seq, at, event }| {
                    if let Event::Rewound { parent, files, .. } = event {
                        reach = Reach { conversation: parent.is_some(), files };
                        last = Some(Cut { seq, at, ..Cut::default() });
                    }
                    ControlFlow::Continue(())
                })?;
                last.ok_or(RewindError::NothingToUndo)?
            }
        };
        let plan = checkpoints.plan(&changes_since(stored, &workspace, cut.seq)?);
        let dropped_prompts = if reach.conversation { cut.prompts.clone() } else { Vec::new() };
        Ok(Self {
            dropped_prompts,
            plan,
            reach,
            checkpoints,
            journal,
            workspace,
            stored: stored.clone(),
            target,
            cut,
        })
    }

    /// Does it. With `force`, files in conflict go back too; what they held is saved first.
    ///
    /// # Errors
    /// The log cannot be written.
    pub fn apply(self, force: bool) -> Result<Applied, RewindError> {
        let goes_back = |status: &Status| match status {
            Status::Clean => self.reach.files,
            Status::Conflict(_) => self.reach.files && force,
            Status::Impossible(_) => false,
        };
        let paths = |back: bool| {
            self.plan.steps.iter().filter(move |step| goes_back(&step.status) == back).map(|step| &step.path)
        };
        // The model must hear of whatever differs from what its conversation leads it to expect.
        let note = match self.reach.conversation {
            true => self.note(
                "These files hold changes that were made after this point in the conversation",
                paths(false),
            ),
            false if self.target == Target::Undo => {
                self.note("The user took back their last undo of these files", paths(true))
            }
            false => self.note("The user undid your changes to these files", paths(true)),
        };
        self.journal.append(Event::Rewound {
            parent: self.reach.conversation.then_some(self.cut.seq.saturating_sub(1)),
            without: if self.reach.conversation { self.cut.without.clone() } else { Vec::new() },
            files: self.reach.files,
            note,
        })?;
        if self.reach.conversation {
            self.rewind_agents(&self.stored)?;
        }
        if !self.reach.files {
            return Ok(Applied::default());
        }
        // The mark lets a rewind that is cut short be undone.
        let scope = drover_checkpoint::Scope::Files(paths(true).cloned().collect());
        let token = self.checkpoints.begin(scope).ok().map(|mark| mark.token());
        token.iter().try_for_each(|token| self.journal.append(Event::Marked { token: token.clone() }))?;
        let applied = self.checkpoints.apply(&self.plan, force);
        self.journal
            .append(Event::Changed { token: token.unwrap_or_default(), changes: applied.changes.clone() })?;
        self.journal.sync()?;
        Ok(applied)
    }

    /// Subagents forget what they were told after the cut.
    fn rewind_agents(&self, parent: &Stored) -> Result<(), RewindError> {
        for agent in parent.agents() {
            let mut first_gone = None;
            agent.read(|entry| {
                first_gone = first_gone.or((entry.at >= self.cut.at).then_some(entry.seq));
                ControlFlow::Continue(())
            })?;
            if let Some(seq) = first_gone {
                let (parent, without, note) = (Some(seq.saturating_sub(1)), Vec::new(), String::new());
                agent.open(&self.workspace, Saving::On)?.append(Event::Rewound {
                    parent,
                    without,
                    files: false,
                    note,
                })?;
            }
            self.rewind_agents(&agent)?;
        }
        Ok(())
    }

    fn note<'a>(&self, lead: &str, paths: impl Iterator<Item = &'a PathBuf>) -> String {
        let names: Vec<_> = paths.map(|path| self.workspace.show(path)).collect();
        match names.len() {
            0 => String::new(),
            1..=NAMED_FILES => format!("[{lead}: {}]", names.join(", ")),
            count => {
                format!("[{lead}: {}, and {} more]", names[..NAMED_FILES].join(", "), count - NAMED_FILES)
            }
        }
    }
}

/// How the files would go back to just before a turn. The session may be open.
///
/// # Errors
/// There is no such turn, or the log is unreadable.
pub fn plan_since(
    stored: &Stored,
    workspace: &Workspace,
    checkpoints: &Checkpoints,
    turn: usize,
) -> Result<Plan, RewindError> {
    Ok(checkpoints.plan(&changes_since(stored, workspace, cut_before_turn(stored, turn)?.seq)?))
}

/// A prompt that began a turn goes with the set-up that was logged for it. One that steered a turn is cut
/// where it was delivered, since the calls that ran while it waited came before it.
fn cut_before_turn(stored: &Stored, number: usize) -> Result<Cut, RewindError> {
    let (mut count, mut in_turn, mut set_up_from) = (0, false, None);
    let (mut cut, mut waiting) = (Cut::default(), false);
    stored.read_conversation(|Entry { seq, at, event }| {
        match &event {
            Event::Prompted(prompt) => {
                count += 1;
                if count == number {
                    // The first turn keeps its set-up, or the session would have no model.
                    (cut.seq, cut.at, waiting) =
                        (set_up_from.filter(|_| number > 1).unwrap_or(seq), at, in_turn);
                }
                cut.prompts.extend((count >= number).then(|| prompt.text.clone()));
                cut.without.extend(waiting.then_some(seq));
            }
            Event::Delivered { .. } => {
                if std::mem::take(&mut waiting) {
                    (cut.seq, cut.at) = (seq, at + 1);
                }
                in_turn = true;
            }
            Event::Stopped { .. } => in_turn = false,
            _ => {}
        }
        let sets_up = matches!(event, Event::Configured(_) | Event::SpecStarted { .. } | Event::SpecEnded);
        if !matches!(event, Event::Hooked { .. }) {
            set_up_from = set_up_from.or(Some(seq)).filter(|_| sets_up);
        }
        ControlFlow::Continue(())
    })?;
    if (1..=count).contains(&number) { Ok(cut) } else { Err(RewindError::NoSuchTurn(count)) }
}

/// What the calls that began at `first` or later have changed. Files have only one past, so changes count
/// whichever branch of the conversation made them.
fn changes_since(stored: &Stored, workspace: &Workspace, first: u64) -> Result<Vec<FileChange>, StoreError> {
    let (root, header) = (workspace.root(), stored.header());
    let depth = workspace.dir().strip_prefix(root).map_or(0, |below| below.components().count());
    let old_root = header.as_ref().and_then(|header| Path::new(&header.cwd).ancestors().nth(depth));
    let moved_from =
        old_root.filter(|old| !old.exists() && stored.directory().as_deref() == Some(workspace.dir()));
    let is_fork = header.as_ref().is_some_and(|header| header.forked_from.is_some());

    let (mut changes, mut earlier_marks, mut born) = (Vec::new(), Vec::new(), 0);
    stored.read(|Entry { seq, at, event }| {
        match event {
            Event::Started(_) => born = at,
            Event::Marked { token } if seq < first => earlier_marks.push(token),
            Event::Changed { token, changes: more } => {
                match earlier_marks.iter().position(|open| *open == token) {
                    Some(index) => drop(earlier_marks.remove(index)),
                    None if seq < first => {}
                    None => {
                        let moved = |change: FileChange| match moved_from
                            .and_then(|old| change.path.strip_prefix(old).ok())
                        {
                            Some(rest) => FileChange { path: root.join(rest), ..change },
                            None => change,
                        };
                        // What a fork's original did in another directory is not the fork's to undo.
                        let is_ours =
                            |change: &FileChange| !is_fork || at > born || change.path.starts_with(root);
                        changes.extend(more.into_iter().map(moved).filter(is_ours));
                    }
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    Ok(changes)
}
