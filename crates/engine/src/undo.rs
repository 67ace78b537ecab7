//! Brackets each call that may write with a checkpoint, and logs what it changed.

use std::sync::{Arc, Once};
use std::time::Duration;

use drover_checkpoint::{Checkpoints, Error, Mark, Scope};
use drover_protocol::{Effect, Event, FileChange};

use crate::{Journal, LogError};

/// The first snapshot waits this long, so that it does not compete with the first request.
const HEAD_START: Duration = Duration::from_millis(20);

/// The checkpoints of a session. Its subagents share them, so that one log has every change in order.
pub(crate) struct Undo {
    checkpoints: Arc<Checkpoints>,
    journal: Arc<Journal>,
    /// Changes must be logged in the order in which they are found.
    turnstile: tokio::sync::Mutex<()>,
    warmed: Once,
    warned: Once,
}

impl Undo {
    pub(crate) fn new(checkpoints: Arc<Checkpoints>, journal: Arc<Journal>) -> Self {
        let (warmed, warned) = (Once::new(), Once::new());
        Self { checkpoints, journal, turnstile: Default::default(), warmed, warned }
    }

    /// Starts on the first snapshot while the model thinks.
    pub(crate) fn warm(&self) {
        self.warmed.call_once(|| {
            let checkpoints = Arc::clone(&self.checkpoints);
            tokio::spawn(async move {
                tokio::time::sleep(HEAD_START).await;
                tokio::task::spawn_blocking(move || checkpoints.warm());
            });
        });
    }

    /// A failure to take the checkpoint is announced, and does not stop the work.
    pub(crate) async fn begin(&self, effects: &[Effect]) -> Result<Option<Mark>, LogError> {
        let written = effects.iter().filter_map(|effect| match effect {
            Effect::Write { path } => Some(path.clone()),
            _ => None,
        });
        let runs = effects
            .iter()
            .any(|effect| matches!(effect, Effect::Run { .. } | Effect::Type { .. } | Effect::Mcp { .. }));
        let scope = match written.collect::<Vec<_>>() {
            _ if runs => Scope::Tree,
            paths if paths.is_empty() => return Ok(None),
            paths => Scope::Files(paths),
        };
        let Some(mark) = self.blocking(move |checkpoints| checkpoints.begin(scope)).await else {
            return Ok(None);
        };
        self.journal.append(Event::Marked { token: mark.token() })?;
        Ok(Some(mark))
    }

    /// `shared` says that the call ran in the background, when the user may have been at work too.
    pub(crate) async fn end(&self, mark: Mark, shared: bool) -> Result<(), LogError> {
        let _turn = self.turnstile.lock().await;
        let token = mark.token();
        // Without its end, a mark stays open in the log, and the next run recovers it.
        let Some(changes) = self.blocking(move |checkpoints| checkpoints.end(mark)).await else {
            return Ok(());
        };
        let changes =
            changes.into_iter().map(|change| FileChange { shared: change.shared || shared, ..change });
        self.journal.append(Event::Changed { token, changes: changes.collect() })
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Checkpoints) -> Result<T, Error> + Send + 'static,
    ) -> Option<T> {
        let checkpoints = Arc::clone(&self.checkpoints);
        let error = match tokio::task::spawn_blocking(move || work(&checkpoints)).await {
            Ok(Ok(done)) => return Some(done),
            Ok(Err(error)) => error.to_string(),
            Err(error) => format!("a checkpoint failed: {error}"),
        };
        self.warned.call_once(|| self.journal.warn(error));
        None
    }

    pub(crate) fn recover(&self) -> Result<(), LogError> {
        recover(&self.checkpoints, &self.journal)
    }
}

/// Logs what has changed since the checkpoints of calls that drover died in.
pub(crate) fn recover(checkpoints: &Checkpoints, journal: &Journal) -> Result<(), LogError> {
    for token in journal.read(|state| state.marks().to_vec()) {
        let changes = checkpoints.recover(&token).unwrap_or_else(|error| {
            journal.warn(error.to_string());
            Vec::new()
        });
        journal.append(Event::Changed { token, changes })?;
    }
    Ok(())
}
