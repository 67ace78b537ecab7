//! What the gate hands to a call that it lets through.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use drover_host::Workspace;
use drover_protocol::{Call, CallInput};
use serde_json::Value;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use crate::{Gate, Style};

/// Permission to run one call, and all that the call can reach. Only the gate makes one.
#[derive(Clone)]
pub struct Grant {
    pub(crate) gate: Gate,
    pub(crate) cancel: CancellationToken,
    pub(crate) in_script: bool,
    pub(crate) family: Arc<Family>,
}

/// What the calls of one script share.
#[derive(Default)]
pub(crate) struct Family {
    pub(crate) parent: String,
    count: AtomicU64,
    /// Fair, so that file operations happen in the order that the script asked for them.
    pub(crate) files: RwLock<()>,
    /// The log has been synced since the script began.
    pub(crate) synced: AtomicBool,
    changes: Mutex<Vec<String>>,
}

impl Family {
    pub(crate) fn of(parent: &str) -> Arc<Self> {
        Arc::new(Self { parent: parent.into(), ..Self::default() })
    }

    pub(crate) fn record(&self, changes: impl IntoIterator<Item = String>) {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner).extend(changes);
    }
}

impl Grant {
    pub fn workspace(&self) -> &Arc<Workspace> {
        self.gate.workspace()
    }

    pub fn style(&self) -> Style {
        self.gate.style()
    }

    /// Fires when the user interrupts.
    pub fn cancel(&self) -> &CancellationToken {
        &self.cancel
    }

    /// The caller is a script, which wants a whole typed value rather than bounded text.
    pub fn in_script(&self) -> bool {
        self.in_script
    }

    /// The tools that [`Grant::call`] reaches.
    pub fn tool_names(&self) -> Vec<String> {
        self.gate.toolbox().names()
    }

    /// Makes a call of this call's own. It goes through the gate like any other.
    ///
    /// # Errors
    /// What the model would have read, had it made the call itself and seen it fail or be denied.
    pub async fn call(&self, name: String, arguments: Value) -> Result<Value, String> {
        let number = self.family.count.fetch_add(1, Ordering::Relaxed) + 1;
        let input = match arguments {
            Value::String(text) => CallInput::Text(text),
            arguments => CallInput::Json(arguments),
        };
        let call = Call { id: format!("{}.{number}", self.family.parent), name, input };
        self.gate.run_nested(call, &self.family, &self.cancel).await
    }

    /// What the calls made so far may have changed, in order, such as `wrote src/lib.rs`.
    pub fn changes(&self) -> Vec<String> {
        self.family.changes.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
