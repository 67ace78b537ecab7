//! An action whose work blocks, and so runs off the runtime's one thread.

use drover_engine::{Action, Grant, Output, Prepared};
use drover_protocol::Effect;
use futures_util::future::BoxFuture;

/// The error is a message for the model.
pub(crate) type Worked = Result<Output, Box<dyn std::error::Error>>;

pub(crate) fn action(effects: Vec<Effect>, work: impl FnOnce(&Grant) -> Worked + Send + 'static) -> Prepared {
    Ok(Box::new(Blocking { effects, work: Box::new(work) }))
}

struct Blocking {
    effects: Vec<Effect>,
    work: Box<dyn FnOnce(&Grant) -> Worked + Send>,
}

impl Action for Blocking {
    fn effects(&self) -> Vec<Effect> {
        self.effects.clone()
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        let work = move || (self.work)(&grant).unwrap_or_else(|error| Output::error(error.to_string()));
        Box::pin(async move {
            match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
                Ok(output) => output,
                // The gate words a crash the same way for every tool.
                Err(Ok(panic)) => std::panic::resume_unwind(panic),
                Err(Err(_)) => Output::error("Not run: drover is shutting down."),
            }
        })
    }
}
