//! Takes a saved session back to an earlier point: its conversation, its files, or both.

use std::ops::ControlFlow;
use std::path::PathBuf;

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
    /// The last entry that stays.
    parent: u64,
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
        let mut prompts = Vec::new();
        stored.read_conversation(|Entry { seq, event, .. }| {
            if let Event::Prompted(prompt) = event {
                prompts.push((seq, prompt.text));
            }
            ControlFlow::Continue(())
        })?;

        // Files have only one past, so changes count whichever branch of the conversation made them.
        let (mut changes, mut last_rewind) = (Vec::<(u64, FileChange)>::new(), None);
        stored.read(|Entry { seq, event, .. }| {
            match event {
                Event::Changed { changes: more, .. } => {
                    changes.extend(more.into_iter().map(|change| (seq, change)));
                }
                Event::Rewound { parent, files, .. } => {
                    last_rewind = Some((seq, Reach { conversation: parent.is_some(), files }))
                }
                _ => {}
            }
            ControlFlow::Continue(())
        })?;
        let first_gone = match target {
            Target::Turn(number) => {
                prompts.get(number.wrapping_sub(1)).ok_or(RewindError::NoSuchTurn(prompts.len()))?.0
            }
            Target::Undo => {
                let seq;
                (seq, reach) = last_rewind.ok_or(RewindError::NothingToUndo)?;
                seq
            }
        };
        let since: Vec<_> =
            changes.into_iter().filter(|(seq, _)| *seq >= first_gone).map(|(_, change)| change).collect();
        let dropped = prompts.into_iter().filter(|(seq, _)| reach.conversation && *seq >= first_gone);
        let (dropped_prompts, plan) = (dropped.map(|(_, text)| text).collect(), checkpoints.plan(&since));
        Ok(Self {
            dropped_prompts,
            plan,
            reach,
            checkpoints,
            journal,
            workspace,
            parent: first_gone.saturating_sub(1),
        })
    }

    /// Does it. With `force`, files in conflict go back too; what they held is saved first.
    ///
    /// # Errors
    /// The log cannot be written.
    pub fn apply(self, force: bool) -> Result<Applied, LogError> {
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
            false => self.note("The user undid your changes to these files", paths(true)),
        };
        self.journal.append(Event::Rewound {
            parent: self.reach.conversation.then_some(self.parent),
            files: self.reach.files,
            note,
        })?;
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
