//! Sends a body until there is a whole reply, or no hope of one.

mod exchange;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use drover_protocol::{CallInput, Progress, Reply, is_too_deep};
use tokio::time::{sleep, timeout};

use crate::body::Body;
use crate::failure::{Failure, ModelError, Trouble};
use crate::model::Model;
use crate::recovery::recover;
use crate::wire::Sink;
use exchange::{Exchange, Watch};

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A server that asks for more is reporting a spent allowance, which the user should decide about.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// No server's window is smaller, so a shorter prompt was not cut.
const SMALLEST_WINDOW: u64 = 2_048;

/// How long one reply may take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timeouts {
    /// Silence for this long is a lost stream. A keep-alive comment is not silence.
    pub idle: Duration,
    /// The limit on one try, however lively.
    pub total: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { idle: Duration::from_secs(4 * 60), total: Duration::from_secs(30 * 60) }
    }
}

/// Asks one model. All clients share their connections.
#[derive(Debug, Clone)]
pub struct Client(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    model: Model,
    timeouts: Timeouts,
    warned_of_truncation: AtomicBool,
    /// A request for log-probabilities failed, and the same one without them did not.
    pub(crate) refused_odds: AtomicBool,
}

impl Client {
    /// Nothing is loaded or contacted before the first request.
    pub fn new(model: Model, timeouts: Timeouts) -> Self {
        Self(Arc::new(Shared {
            model,
            timeouts,
            warned_of_truncation: false.into(),
            refused_odds: false.into(),
        }))
    }

    pub fn model(&self) -> &Model {
        &self.0.model
    }

    /// Has credentials fetched in the background, so that the first request need not wait for them.
    pub fn warm_up(&self) {
        if let Some(account) = self.model().endpoint.account.clone() {
            tokio::spawn(async move { account.prepare().await });
        }
        if let Some(helper) = self.model().endpoint.helper().cloned() {
            tokio::spawn(async move { helper.key().await });
        }
    }

    /// Gets a whole reply, trying again while that may help. Drop the future to cancel.
    pub async fn infer(
        &self,
        body: &Body,
        progress: &mut (dyn FnMut(Progress) + Send),
    ) -> Result<Reply, ModelError> {
        self.infer_watching(body, progress, &|_| {}).await
    }

    /// Reads a response that is at hand, as one try of [`Client::infer`] would. The fuzzer comes in here.
    pub async fn read(&self, body: &Body, response: reqwest::Response) -> Option<Reply> {
        let Shared { model, timeouts, .. } = &*self.0;
        let exchange = Exchange { model, body, idle: timeouts.idle, watch: &|_| {}, named: OnceLock::new() };
        let reply = exchange.receive(response, &mut drop).await.ok()?;
        Some(self.complete(reply, body, &mut drop))
    }

    pub(crate) async fn infer_watching(
        &self,
        body: &Body,
        progress: Sink<'_>,
        watch: Watch<'_>,
    ) -> Result<Reply, ModelError> {
        let mut troubles = Vec::new();
        loop {
            let (trouble, reason, asked_wait) = match self.attempt(body, progress, watch).await {
                Ok(reply) => return Ok(self.complete(reply, body, progress)),
                Err(Failure::Final(error)) => return Err(error),
                Err(Failure::Passing { trouble, reason, wait }) => (trouble, reason, wait),
            };
            troubles.push(trouble);
            let alike = troubles.iter().filter(|&&earlier| earlier == trouble).count();
            let wait = asked_wait.unwrap_or_else(|| backoff(alike));
            let give_up =
                |why| ModelError::Unavailable(format!("{reason}\n{why} {}", trouble.remedy(self.model())));
            if alike >= trouble.tries() {
                return Err(give_up(format!("Gave up after {} tries.", troubles.len())));
            }
            if wait > LONGEST_WAIT {
                return Err(give_up(format!(
                    "The server asks for a wait of {} minutes.",
                    wait.as_secs() / 60
                )));
            }
            tracing::warn!(?trouble, ?wait, reason, "retrying the model request");
            progress(Progress::Retrying {
                attempt: troubles.len() as u32,
                wait_ms: wait.as_millis() as u64,
                reason,
            });
            sleep(wait).await;
        }
    }

    async fn attempt(&self, body: &Body, progress: Sink<'_>, watch: Watch<'_>) -> Result<Reply, Failure> {
        let Shared { model, timeouts, .. } = &*self.0;
        let http = &model.endpoint.connect().map_err(|error| Failure::of_transport(error, model))?;
        let exchange = Exchange { model, body, idle: timeouts.idle, watch, named: OnceLock::new() };
        timeout(timeouts.total, exchange.run(http, progress)).await.unwrap_or_else(|_| {
            let reason = format!("{} was still replying after {:?}.", model.name(), timeouts.total);
            Err(Failure::passing(Trouble::Endless, reason))
        })
    }

    fn complete(&self, mut reply: Reply, body: &Body, progress: Sink<'_>) -> Reply {
        let model = self.model();
        reply.model = model.name().to_owned();
        reply.cost_usd = reply.cost_usd.or_else(|| model.cost(&reply.usage));
        if body.profile.recover_calls {
            recover(&mut reply, &body.tools);
        }
        unwrap_text_inputs(&mut reply, body);
        refuse_depths(&mut reply);
        if let Some(message) =
            truncation(body.estimated_tokens(), reply.usage.prompt_tokens(), model.window())
            && !self.0.warned_of_truncation.swap(true, Ordering::Relaxed)
        {
            progress(Progress::Warning { message });
        }
        reply
    }
}

/// Doubles with each failure, less up to a quarter so that clients do not come back in step.
fn backoff(failures: usize) -> Duration {
    let full = FIRST_WAIT.saturating_mul(1 << (failures - 1)).min(LONGEST_BACKOFF);
    full.mul_f64(1.0 - fastrand::f64() / 4.0)
}

/// Gives a raw-text tool its text, where the wire had to carry it as the argument `input`.
fn unwrap_text_inputs(reply: &mut Reply, body: &Body) {
    for call in &mut reply.calls {
        if let CallInput::Json(arguments) = &call.input
            && let Some(text) = arguments["input"].as_str()
            && body.tools.iter().any(|tool| tool.takes_text && tool.name == call.name)
        {
            call.input = CallInput::Text(text.to_owned());
        }
    }
}

/// Leaves the reply nothing that the log could not give back.
fn refuse_depths(reply: &mut Reply) {
    for call in &mut reply.calls {
        if let CallInput::Json(arguments) = &mut call.input {
            call.input = CallInput::checked(arguments.take());
        }
    }
    if reply.native.iter().any(is_too_deep) {
        reply.native.clear();
    }
}

/// The estimate is rough, so it takes a wide gap, or a prompt that cannot have fitted.
fn truncation(sent: u64, counted: u64, window: Option<u64>) -> Option<String> {
    let far_below = sent > SMALLEST_WINDOW && counted < sent / 2;
    let over_window = window.is_some_and(|window| counted <= window && window < sent * 3 / 4);
    (counted > 0 && (far_below || over_window)).then(|| {
        format!(
            "The server counted {counted} tokens of a prompt of about {sent}, so it may be dropping the start. \
             Give it a larger context (Ollama: OLLAMA_CONTEXT_LENGTH, llama.cpp: -c), and pass the size as \
             --context-window."
        )
    })
}
