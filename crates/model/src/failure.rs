//! What a failed attempt means: whether to try again, and what to tell the user.

use std::time::{Duration, SystemTime};

use drover_protocol::Repair;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::body::Body;
use crate::cloud::Account;
use crate::http::{is_untrusted, root_cause, untrusted};
use crate::model::Model;
use crate::wire::{list, string};

const LONGEST_MESSAGE: usize = 1_000;
const LONGEST_GENERATION: usize = 4_000;

// What providers say, in lower case.
const OUT_OF_CREDIT: &[&str] = &["insufficient_quota", "enforced_spend_limit_reached", "credit balance"];
const BUSY: &[&str] = &[
    "rate_limit",
    "rate limit",
    "too many requests",
    "overloaded",
    "tokens per minute",
    "throttlingexception",
    "serviceunavailableexception",
];
const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "exceeds the context window",
    "context_length_exceeded",
    "maximum context length",
    "input is too long",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
    "exceeded model token limit",
    "exceeds the available context size",
    "exceed_context_size_error",
    "exceed context limit",
    "request_too_large",
];
/// What stands just before the size of the window.
const BEFORE_WINDOW: &[&str] =
    &["context length is ", "tokens > ", "token limit: ", "context size (", "tokens allowed ("];
const BAD_CALL: &[&str] = &["tool_use_failed", "failed to parse input at pos", "error parsing tool call"];
const BAD_REASONING: &[&str] = &[
    "bound to a different conversation",
    "invalid_encrypted_content",
    "encrypted content",
    "required following item",
    "required 'reasoning' item",
    "`thinking` block",
    "`redacted_thinking` block",
    "thinking.signature",
    "thought_signature",
    "thought signature",
    "reasoning_content' is unsupported",
];
const BAD_IMAGE: &[&str] = &["image", "multimodal", "multi-modal"];
const BAD_REQUEST: &[&str] =
    &["invalid_", "authentication_error", "permission_error", "not_found", "validationexception"];

/// Why there is no reply.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    /// `window` is the limit, when the server names it.
    #[error(
        "The conversation no longer fits the model's context window: {message}\n\
         Start a new session, or use a model with a larger window."
    )]
    Overflow { message: String, window: Option<u64> },
    /// The server checks calls itself, and would not pass one on. `generation` is what the model wrote.
    #[error(
        "The server could not use the tool call that the model wrote: {message}\nAsk the model to try again."
    )]
    RejectedCall { message: String, generation: String },
    /// The request can succeed once `repair` is made to the history.
    #[error("The provider refused {} in the conversation: {message}\nStart a new session.", refused(*repair))]
    Rejected { repair: Repair, message: String },
    /// Every try failed, or the account has no credit. Another provider may do better.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Failed(String),
}

fn refused(repair: Repair) -> &'static str {
    match repair {
        Repair::Images => "an image",
        Repair::Reasoning => "earlier reasoning",
    }
}

/// How one attempt failed.
pub(crate) enum Failure {
    Final(ModelError),
    Passing { trouble: Trouble, reason: String, wait: Option<Duration> },
}

/// A kind of failure that may be gone on the next try.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trouble {
    /// Overloaded or rate-limited.
    Busy,
    /// A server error, or a connection that broke.
    Lost,
    /// No connection could be made.
    Unreachable,
    Silent,
    /// The reply reached the limit on its total time.
    Endless,
}

impl Trouble {
    pub(crate) fn tries(self) -> usize {
        match self {
            Self::Busy => 11,
            Self::Lost => 6,
            Self::Unreachable | Self::Silent => 3,
            Self::Endless => 2,
        }
    }

    pub(crate) fn remedy(self, model: &Model) -> String {
        let url_var = model.endpoint.url_var();
        match self {
            Self::Busy | Self::Lost => "Try again later, or choose another model with --model.".to_owned(),
            Self::Unreachable if model.endpoint.is_local() => {
                format!("Start the server, or set {url_var} to its address.")
            }
            Self::Unreachable => format!("Check the network, {url_var} and HTTPS_PROXY."),
            Self::Silent => "If the server is only slow, raise `llmIdleTimeout` in the settings.".to_owned(),
            Self::Endless => {
                "Lower --reasoning-effort, or raise `llmRequestTimeout` in the settings.".to_owned()
            }
        }
    }
}

impl Failure {
    pub(crate) fn passing(trouble: Trouble, reason: String) -> Self {
        Self::Passing { trouble, reason, wait: None }
    }

    pub(crate) fn fatal(message: String) -> Self {
        Self::Final(ModelError::Failed(message))
    }

    /// A request that got no HTTP answer, or whose answer broke off.
    pub(crate) fn of_transport(error: reqwest::Error, model: &Model) -> Self {
        let server = &model.endpoint;
        let detail = server.mask(&root_cause(&error));
        match error {
            _ if is_untrusted(&error) => Self::fatal(untrusted(server, &detail)),
            _ if error.is_builder() => Self::fatal(format!("A request to {server} cannot be made: {detail}")),
            _ if error.is_connect() => {
                Self::passing(Trouble::Unreachable, format!("Cannot reach {server}: {detail}"))
            }
            _ => Self::passing(Trouble::Lost, format!("The connection to {server} broke: {detail}")),
        }
    }
}

/// An error that a server sent, as an HTTP response or inside a stream.
pub(crate) struct Complaint {
    status: Option<u16>,
    /// The error object, or the body as a string.
    error: Value,
    wait: Option<Duration>,
    /// The server's own word on trying again.
    should_retry: Option<bool>,
}

impl Complaint {
    pub(crate) fn of_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let error = match serde_json::from_slice::<Value>(body) {
            Ok(mut json) if json.get("error").is_some_and(|error| !error.is_null()) => json["error"].take(),
            Ok(json) => json,
            Err(_) => String::from_utf8_lossy(body).into(),
        };
        let number =
            |name, unit: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok();
        let date =
            || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
        let googles = |detail: &Value| {
            Duration::try_from_secs_f64(detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok()?).ok()
        };
        let wait = number("retry-after-ms", 0.001).or_else(|| number("retry-after", 1.0)).or_else(date);
        Self {
            status: Some(status),
            wait: wait.or_else(|| list(&error["details"]).iter().find_map(googles)),
            error,
            should_retry: header("x-should-retry").and_then(|value| value.parse().ok()),
        }
    }

    pub(crate) fn in_stream(error: Value) -> Self {
        let as_status =
            |field| u16::try_from(error[field].as_u64()?).ok().filter(|code| (400..600).contains(code));
        let status = as_status("status_code").or_else(|| as_status("code"));
        Self { status, error, wait: None, should_retry: None }
    }

    pub(crate) fn judge(self, model: &Model, body: &Body) -> Failure {
        let said = self.error.to_string().to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        let words = model.endpoint.mask(&self.words());
        let message = shorten(&words, LONGEST_MESSAGE);
        let status = self.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
        let reason = format!("{} failed{status}: {message}", model.name());

        // First, since this error quotes the model, who may have written any of the other phrases.
        if says(BAD_CALL) {
            let quoted = words.split_once(": ").map_or("", |(_, generation)| generation);
            let generation = model.endpoint.mask(self.error["failed_generation"].as_str().unwrap_or(quoted));
            let generation = shorten(&generation, LONGEST_GENERATION);
            return Failure::Final(ModelError::RejectedCall { message, generation });
        }
        if says(OUT_OF_CREDIT) || self.status == Some(402) {
            let message = format!("{reason}\nAdd credit, or raise the account's spending limit.");
            return Failure::Final(ModelError::Unavailable(message));
        }
        let busy = matches!(self.status, Some(429 | 503 | 529)) || says(BUSY);
        if !busy {
            if says(OVERFLOW) || self.status == Some(413) {
                let window = self.error["n_ctx"].as_u64().or_else(|| named_window(&said));
                return Failure::Final(ModelError::Overflow { message, window });
            }
            if body.has_native && says(BAD_REASONING) {
                return Failure::Final(ModelError::Rejected { repair: Repair::Reasoning, message });
            }
            if body.has_images && says(BAD_IMAGE) {
                return Failure::Final(ModelError::Rejected { repair: Repair::Images, message });
            }
        }
        let remedy = self.remedy(model, &said);
        let may_pass = match self.status {
            Some(status) => matches!(status, 408 | 409 | 429 | 500..) && remedy.is_none(),
            None => busy || !says(BAD_REQUEST),
        };
        if self.should_retry.unwrap_or(may_pass) {
            let trouble = if busy { Trouble::Busy } else { Trouble::Lost };
            return Failure::Passing { trouble, reason, wait: self.wait };
        }
        Failure::fatal(remedy.map_or_else(|| reason.clone(), |remedy| format!("{reason}\n{remedy}")))
    }

    fn words(&self) -> String {
        let error = &self.error;
        let found = [error, &error["message"], &error["detail"]]
            .map(string)
            .into_iter()
            .find(|text| !text.is_empty());
        match found {
            Some(text) => text.trim().to_owned(),
            None if error.is_null() || error.is_string() => "no reason was given".to_owned(),
            None => error.to_string(),
        }
    }

    fn remedy(&self, model: &Model, said: &str) -> Option<String> {
        let server = &model.endpoint;
        let url_var = server.url_var();
        Some(match self.status? {
            _ if said.contains("--jinja") => "Start llama-server with --jinja.".to_owned(),
            300..400 => format!("Redirects are not followed. Set {url_var} to the final address."),
            400 if said.contains("/v1/responses") => format!("Use --model openai/{}.", model.id()),
            401 | 403 => (server.account.as_ref().and_then(Account::refused))
                .unwrap_or_else(|| format!("Check that {} holds a key for {server}.", server.key_var())),
            404 | 405 => format!("Check the model's id, and that {url_var} is right: it is {server}."),
            407 => "Put the proxy's user and password in HTTPS_PROXY or HTTP_PROXY.".to_owned(),
            _ => return None,
        })
    }
}

fn named_window(said: &str) -> Option<u64> {
    BEFORE_WINDOW.iter().find_map(|phrase| {
        let (_, after) = said.split_once(phrase)?;
        after.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    })
}

fn shorten(text: &str, limit: usize) -> String {
    let end = text.floor_char_boundary(limit);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}
