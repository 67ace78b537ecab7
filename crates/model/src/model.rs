//! A model's name resolved to an address, a key and what is known of it.

use std::fmt;
use std::time::Duration;

use drover_protocol::{Price, Usage};
use url::Url;

use crate::catalogue::{self, FREE, Facts, Reasoning};
use crate::cloud::Cloud;
use crate::custom::Extras;
use crate::dialect::Dialect;
use crate::profile::Profile;
use crate::provider::{Hosting, Provider};
use crate::transport::Endpoint;
use crate::wire::Wire;

/// Reads an environment variable.
pub type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A window under this size gets the `minimal` profile and always a cap on its output.
const SMALL_WINDOW: u64 = 32_000;
/// More would seldom be used, and some providers count the cap against the rate limit.
const LARGEST_CAP: u64 = 64_000;

/// A model that can be asked.
#[derive(Clone)]
pub struct Model {
    pub(crate) name: String,
    id: String,
    pub(crate) endpoint: Endpoint,
    pub(crate) dialect: &'static Dialect,
    facts: Option<&'static Facts>,
    window: Option<u64>,
}

/// Why there is no model to ask.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ResolveError {
    #[error(
        "`{spec}` does not name a model. Write it as provider/id, such as anthropic/claude-sonnet-5-5, or as \
         openai-chat/ID with OPENAI_BASE_URL for any compatible server. The providers are {}.",
        crate::provider_names().join(", ")
    )]
    Unknown { spec: String },
    #[error(
        "{provider} needs a key. Set {key_var}, run `drover auth set {provider}`, or set {url_var} to a server that needs none."
    )]
    MissingKey { provider: &'static str, key_var: &'static str, url_var: &'static str },
    #[error("{var} holds characters that no key has. Set it again, to the key alone.")]
    BadKey { var: &'static str },
    #[error("{var} is not an http or https URL. Set it to one such as {example}.")]
    BadUrl { var: &'static str, example: &'static str },
    #[error("This provider needs {var}. Set it, to letters, digits and hyphens alone.")]
    MissingPlace { var: &'static str },
    #[error(
        "No model is set up. Do one of these:\n\
         - Set a key: {keys}. Or store one with `drover auth set PROVIDER`.\n\
         - Start Ollama, llama.cpp or LM Studio with a model. None offered one at {addresses}.\n\
         - Set OPENAI_BASE_URL to any compatible server, and pass --model openai-chat/ID."
    )]
    NoneFound { keys: String, addresses: String },
}

impl Model {
    /// Resolves `provider/id`, or a bare id that the catalogue knows. It contacts nothing.
    pub fn resolve(spec: &str, env: Env<'_>) -> Result<Self, ResolveError> {
        let (provider, id) = match spec.split_once('/') {
            Some((provider, id)) => (Some(provider), id),
            None => (catalogue::find(spec).map(|facts| facts.provider), spec),
        };
        match provider.and_then(Provider::named) {
            Some(provider) if !id.is_empty() => Ok(Self::at(Endpoint::of(provider, env)?, id)),
            _ => Err(ResolveError::Unknown { spec: spec.to_owned() }),
        }
    }

    pub(crate) fn at(endpoint: Endpoint, id: &str) -> Self {
        let (provider, endpoint) = (endpoint.provider, endpoint.serving(id));
        // On the user's own server, a well-known name says nothing of window or price.
        let facts = catalogue::find(id).filter(|_| provider.hosting == Hosting::Service);
        Self {
            name: format!("{}/{id}", provider.name),
            id: id.into(),
            dialect: provider.dialect(endpoint.base(), id),
            endpoint,
            facts,
            window: facts.map(|facts| facts.window),
        }
    }

    /// `provider/id`, or `custom:label`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of the context window in tokens, when it is known.
    pub fn window(&self) -> Option<u64> {
        self.window
    }

    /// Overrides what the catalogue or the server says.
    pub fn set_window(&mut self, tokens: u64) {
        self.window = Some(tokens);
    }

    /// True unless the model is known to be blind: a server that refuses an image says so.
    pub fn accepts_images(&self) -> bool {
        self.facts.is_none_or(|facts| facts.images) && !self.extras().is_some_and(|extras| extras.is_blind)
    }

    /// Whether a tool can take raw text in place of JSON.
    pub fn has_freeform_tools(&self) -> bool {
        self.wire() == Wire::Responses && self.facts.is_some_and(|facts| facts.freeform_tools)
    }

    /// Whether the wire can add a tool without changing the prefix. Elsewhere its schema goes as text.
    pub fn takes_late_tools(&self) -> bool {
        // Another host of the same weights does not have its maker's extensions.
        let provider = self.endpoint.provider.name;
        self.facts.is_some_and(|facts| facts.late_tools && facts.provider == provider)
            && !self.dialect.is_gateway()
            && self.extras().is_none()
    }

    /// Whether it can also add one that the first request did not mention.
    pub fn takes_unforeseen_tools(&self) -> bool {
        self.takes_late_tools() && self.wire() != Wire::Messages
    }

    /// The profile to use when the user names none.
    pub fn profile(&self) -> &'static Profile {
        let usual = self.facts.map_or("default", |facts| facts.profile);
        Profile::named_or_default(if self.small_window().is_some() { "minimal" } else { usual })
    }

    /// Whether replies come with a cost. The user's own servers cost nothing.
    pub fn is_priced(&self) -> bool {
        self.dialect.reports_cost || self.price().is_some()
    }

    /// Whether the server may know the window better.
    pub(crate) fn is_window_in_doubt(&self) -> bool {
        let is_hosted_elsewhere =
            |facts: &&Facts| facts.open_weights && facts.provider != self.endpoint.provider.name;
        self.window.is_none_or(|window| {
            self.facts.filter(is_hosted_elsewhere).is_some_and(|facts| facts.window == window)
        })
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn extras(&self) -> Option<&Extras> {
        self.endpoint.extras.as_deref()
    }

    pub(crate) fn wire(&self) -> Wire {
        self.endpoint.wire
    }

    pub(crate) fn is_claude(&self) -> bool {
        self.facts.is_some_and(|facts| facts.provider == "anthropic")
    }

    pub(crate) fn is_named_in_url(&self) -> bool {
        matches!(self.wire(), Wire::Gemini | Wire::Converse)
            || self.endpoint.provider.cloud == Some(Cloud::Vertex)
    }

    pub(crate) fn reasoning(&self) -> Option<Reasoning> {
        self.facts.map(|facts| facts.reasoning)
    }

    pub(crate) fn cost(&self, usage: &Usage) -> Option<f64> {
        self.price().map(|price| price.of(usage))
    }

    /// The most that one reply may be, or none to leave it to the server.
    pub(crate) fn output_cap(&self, profile: &Profile, prompt_tokens: u64) -> Option<u64> {
        let set = self.extras().and_then(|extras| extras.max_output);
        let own = set.or(self.facts.map(|facts| facts.max_output.min(LARGEST_CAP)));
        let share = self.small_window().map(|window| window / 2);
        let cap = [profile.max_output_tokens, own, share].into_iter().flatten().min()?;
        // Some servers refuse a request whose prompt and cap together are over the window. The prompt's size
        // is a guess, so it gets a margin, and a prompt that seems not to fit is the server's to judge.
        let room = self.window.map_or(cap, |window| window.saturating_sub(prompt_tokens + prompt_tokens / 3));
        Some(cap.min(room.max(cap / 4)).max(16))
    }

    pub(crate) fn url(&self) -> Url {
        // Bedrock's ids may be ARNs, and its signature needs their colons escaped too.
        let id: String = url::form_urlencoded::byte_serialize(self.id().as_bytes()).collect();
        let mut url = self.endpoint.api(&match self.wire() {
            Wire::Messages if self.is_named_in_url() => {
                format!("/models/{}:streamRawPredict", id.replace("%40", "@"))
            }
            Wire::Messages => "/messages".into(),
            Wire::Responses => "/responses".into(),
            Wire::Chat => "/chat/completions".into(),
            Wire::Gemini => format!("/models/{id}:streamGenerateContent"),
            Wire::Converse => format!("/model/{id}/converse-stream"),
        });
        if self.wire() == Wire::Gemini {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        url
    }

    fn small_window(&self) -> Option<u64> {
        self.window.filter(|&window| window < SMALL_WINDOW)
    }

    /// How long the provider keeps a prefix that is not used.
    pub fn cache_life(&self) -> Duration {
        Duration::from_secs(if self.wire() == Wire::Responses { 30 * 60 } else { 5 * 60 })
    }

    pub fn price(&self) -> Option<Price> {
        match self.endpoint.provider.hosting {
            Hosting::Service => self.facts?.price,
            Hosting::Own | Hosting::Desktop => Some(FREE),
        }
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("name", &self.name)
            .field("server", &self.endpoint.to_string())
            .field("window", &self.window)
            .finish_non_exhaustive()
    }
}
