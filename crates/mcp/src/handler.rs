//! Takes what a server sends unasked: news of changed lists, signs of progress, and questions for the user.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, ProgressNotificationParam,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify, mpsc, oneshot};

/// A server's question, and where the answer goes.
pub(crate) type Elicitation = (Value, oneshot::Sender<ElicitResult>);

/// What a connection and its handler share.
pub(crate) struct Signals {
    /// A list has changed since it was last fetched.
    pub(crate) stale: AtomicBool,
    /// Wakes the calls that count the server's silence.
    pub(crate) progress: Notify,
    /// How many calls are under way. Only a call can put a question to the user.
    pub(crate) calls: AtomicUsize,
    pub(crate) questions: Mutex<mpsc::UnboundedReceiver<Elicitation>>,
    asker: mpsc::UnboundedSender<Elicitation>,
}

#[derive(Clone)]
pub(crate) struct Handler(pub(crate) Arc<Signals>);

impl Handler {
    pub(crate) fn new() -> Self {
        let (asker, questions) = mpsc::unbounded_channel();
        let (progress, calls) = Default::default();
        Self(Arc::new(Signals { stale: true.into(), progress, calls, questions: questions.into(), asker }))
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let config = json!({
            "protocolVersion": rmcp::model::ProtocolVersion::LATEST_WITH_INITIALIZE,
            "capabilities": {"elicitation": {"form": {}, "url": {}}},
            "clientInfo": {"name": "drover", "version": env!("CARGO_PKG_VERSION")},
        });
        serde_json::from_value(config).expect("the client's description of itself")
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        if self.0.calls.load(Ordering::Relaxed) == 0 {
            return Ok(ElicitResult::new(ElicitationAction::Decline));
        }
        let (sender, answer) = oneshot::channel();
        let _ = self.0.asker.send((json!(request), sender));
        Ok(answer.await.unwrap_or_else(|_| ElicitResult::new(ElicitationAction::Cancel)))
    }

    async fn on_progress(&self, _: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.0.progress.notify_waiters();
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.stale.store(true, Ordering::Relaxed);
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.stale.store(true, Ordering::Relaxed);
    }
}
