//! An action whose work blocks, and so runs off the runtime's one thread.

use std::sync::Arc;

use drover_engine::{Action, Grant, Output, Prepared};
use drover_host::Workspace;
use drover_protocol::Effect;
use futures_util::future::BoxFuture;

/// The error is a message for the model.
pub(crate) type Worked = Result<Output, Box<dyn std::error::Error>>;

pub(crate) fn action(effects: Vec<Effect>, work: impl FnOnce(&Grant) -> Worked + Send + 'static) -> Prepared {
    Ok(Box::new(Blocking { effects, preview: Box::new(|_| None), work: Box::new(work) }))
}

/// A change to files, which can be shown before it is made.
pub(crate) fn change<T: Send + Sync + 'static>(
    effects: Vec<Effect>,
    change: T,
    preview: fn(&Workspace, &T) -> Option<String>,
    make: fn(&Workspace, &T) -> Worked,
) -> Prepared {
    let change = Arc::new(change);
    let shown = Arc::clone(&change);
    Ok(Box::new(Blocking {
        effects,
        preview: Box::new(move |workspace| preview(workspace, &shown)),
        work: Box::new(move |grant| make(&grant.workspace().for_script(grant.script()), &change)),
    }))
}

type Preview = Box<dyn Fn(&Workspace) -> Option<String> + Send>;

struct Blocking {
    effects: Vec<Effect>,
    preview: Preview,
    work: Box<dyn FnOnce(&Grant) -> Worked + Send>,
}

impl Action for Blocking {
    fn effects(&self) -> Vec<Effect> {
        self.effects.clone()
    }

    fn preview(&self, workspace: &Workspace) -> Option<String> {
        (self.preview)(workspace)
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
