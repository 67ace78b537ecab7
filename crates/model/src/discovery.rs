//! Finding a model when none is named, and the window of a model on a local server.

use std::time::Duration;

use drover_protocol::ProviderOffer;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use serde_json::{Value, json};
use url::Url;

use crate::catalogue;
use crate::model::{Env, Model, ResolveError};
use crate::provider::{Hosting, PROVIDERS, Provider};
use crate::transport::{Endpoint, read_up_to, variable};
use crate::wire::{Wire, list};

/// A closed port answers at once, so only a server that hangs takes this long.
const PROBE_TIMEOUT: Duration = Duration::from_millis(1_500);
const LARGEST_ANSWER: usize = 4 << 20;
const KEY_CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// What Ollama gives a model on most machines, unless it is told otherwise.
const OLLAMA_DEFAULT_WINDOW: u64 = 4_096;

/// The model of the first provider whose key or address is set, else of a server on a usual local port.
pub async fn discover(env: Env<'_>) -> Result<Model, ResolveError> {
    let mut model = match configured(env).await? {
        Some(model) => model,
        None => running_locally(env).await?,
    };
    model.detect_window().await;
    Ok(model)
}

/// Every provider but the clouds, whose ids depend on the account, with the models that can be asked now. Only the user's own servers are contacted.
pub async fn offers(env: Env<'_>) -> Vec<ProviderOffer> {
    let offer = async |provider: &'static Provider| {
        let moved = variable(env, provider.base_url_var).is_some();
        let ids = match (Endpoint::of(provider, env), provider.default_model) {
            (Ok(_), Some(usual)) => {
                let others = catalogue::current(provider.name).filter(|id| *id != usual);
                [usual].into_iter().chain(others).map(str::to_owned).collect()
            }
            (Ok(endpoint), None) if moved || provider.hosting == Hosting::Desktop => {
                models_at(&endpoint).await
            }
            _ => Vec::new(),
        };
        let models = ids.iter().map(|id| format!("{}/{id}", provider.name)).collect();
        // A compatible server is one of the user's own, for all that a client can do about it.
        ProviderOffer { name: provider.name.into(), local: provider.default_model.is_none(), models }
    };
    futures_util::future::join_all(PROVIDERS.iter().filter(|provider| provider.cloud.is_none()).map(offer))
        .await
}

/// In the order in which a first run prefers them.
pub fn provider_names() -> Vec<&'static str> {
    PROVIDERS.iter().map(|provider| provider.name).collect()
}

/// The variables from which the provider's key is read, the usual one first.
pub fn key_variables_of(provider: &str) -> impl Iterator<Item = &'static str> + use<> {
    Provider::named(provider).into_iter().flat_map(|provider| provider.keys).map(|(name, _)| *name)
}

/// The provider's usual model, if it has one.
pub fn usual_model(provider: &str) -> Option<String> {
    Some(format!("{provider}/{}", Provider::named(provider)?.default_model?))
}

async fn configured(env: Env<'_>) -> Result<Option<Model>, ResolveError> {
    for provider in
        PROVIDERS.iter().filter(|provider| provider.hosting != Hosting::Desktop && provider.cloud.is_none())
    {
        let moved = variable(env, provider.base_url_var).is_some();
        if !moved && provider.keys.iter().all(|(var, _)| variable(env, var).is_none()) {
            continue;
        }
        let endpoint = Endpoint::of(provider, env)?;
        // `OPENAI_BASE_URL` mostly points at some compatible server, which has models of its own.
        let ask = provider.default_model.is_none() || (moved && provider.wire == Wire::Responses);
        let offered = if ask { models_at(&endpoint).await } else { Vec::new() };
        return Ok(Some(match (provider.default_model, offered.first()) {
            (Some(usual), Some(other)) if offered.iter().all(|id| id != usual) => {
                Model::at(Endpoint::of(Provider::compatible(), env)?, other)
            }
            (Some(usual), _) => Model::at(endpoint, usual),
            (None, Some(first)) => Model::at(endpoint, first),
            (None, None) => continue,
        }));
    }
    Ok(None)
}

async fn running_locally(env: Env<'_>) -> Result<Model, ResolveError> {
    let desktop = PROVIDERS.iter().filter(|provider| provider.hosting == Hosting::Desktop);
    let endpoints = desktop.map(|provider| Endpoint::of(provider, env)).collect::<Result<Vec<_>, _>>()?;
    let mut answers: FuturesOrdered<_> =
        endpoints.iter().map(async |endpoint| (endpoint, models_at(endpoint).await)).collect();
    while let Some((endpoint, offered)) = answers.next().await {
        if let Some(id) = offered.first() {
            return Ok(Model::at(endpoint.clone(), id));
        }
    }
    let with_default = PROVIDERS.iter().filter(|provider| provider.default_model.is_some());
    Err(ResolveError::NoneFound {
        keys: either(with_default.map(|provider| provider.keys[0].0.to_owned()).collect()),
        addresses: either(endpoints.iter().map(Endpoint::to_string).collect()),
    })
}

fn either(mut choices: Vec<String>) -> String {
    let last = choices.pop().unwrap_or_default();
    format!("{} or {last}", choices.join(", "))
}

/// The ids that a server lists, without the embedding models, which cannot chat.
async fn models_at(endpoint: &Endpoint) -> Vec<String> {
    let Some(probe) = Probe::new(endpoint) else { return Vec::new() };
    let listing = probe.ask(endpoint.api("/models"), None).await.unwrap_or_default();
    let ids = list(&listing["data"]).iter().filter_map(|model| model["id"].as_str());
    ids.filter(|id| !id.is_empty() && !id.to_lowercase().contains("embed")).map(str::to_owned).collect()
}

impl Model {
    /// Whether the server says that the key is wrong. One that cannot be reached does not say so.
    pub async fn refuses_key(&self) -> bool {
        let Ok(http) = self.endpoint.connect() else { return false };
        let request = self.endpoint.request(&http, self.endpoint.api("/models"), None);
        request.timeout(KEY_CHECK_TIMEOUT).send().await.is_ok_and(|response| response.status() == 401)
    }

    /// Asks a local server for the window of a model. When the window is known, or the server is not
    /// local, it does nothing.
    pub async fn detect_window(&mut self) {
        if !self.is_window_in_doubt() || !self.endpoint.is_local() || self.endpoint.account.is_some() {
            return;
        }
        let Some(probe) = Probe::new(&self.endpoint) else { return };
        if let Some(helper) = self.endpoint.helper() {
            // The first request says what is wrong.
            let _ = helper.key().await;
        }
        let id = self.id();
        let windows = tokio::join!(
            probe.llamacpp_window(),
            probe.ollama_window(id),
            probe.listed_window(self.endpoint.root("/api/v0/models"), id, "loaded_context_length"),
            probe.listed_window(self.endpoint.api("/models"), id, "max_model_len"),
        );
        if let Some(window) = <[_; 4]>::from(windows).into_iter().flatten().find(|&window| window > 0) {
            self.set_window(window);
        }
    }
}

/// Short questions to a server, where any failure is just no answer.
struct Probe<'a> {
    endpoint: &'a Endpoint,
    http: reqwest::Client,
}

impl<'a> Probe<'a> {
    fn new(endpoint: &'a Endpoint) -> Option<Self> {
        Some(Self { endpoint, http: endpoint.connect().ok()? })
    }

    async fn ask(&self, url: Url, body: Option<Value>) -> Option<Value> {
        let request = self.endpoint.request(&self.http, url, body.map(|body| body.to_string().into()));
        let response = request.timeout(PROBE_TIMEOUT).send().await.ok()?.error_for_status().ok()?;
        serde_json::from_slice(&read_up_to(response, LARGEST_ANSWER).await).ok()
    }

    async fn llamacpp_window(&self) -> Option<u64> {
        self.ask(self.endpoint.root("/props"), None).await?["default_generation_settings"]["n_ctx"].as_u64()
    }

    /// LM Studio and vLLM give the window in their lists of models.
    async fn listed_window(&self, url: Url, id: &str, field: &str) -> Option<u64> {
        list(&self.ask(url, None).await?["data"]).iter().find(|model| model["id"] == id)?[field].as_u64()
    }

    /// The window that Ollama runs the model with, which is seldom the one that it was trained for.
    async fn ollama_window(&self, id: &str) -> Option<u64> {
        let running = self.ask(self.endpoint.root("/api/ps"), None).await?;
        let tagged = format!("{id}:latest");
        let mut loaded = running.get("models").map(list)?.iter();
        let loaded = loaded.find(|model| model["name"] == id || model["name"] == tagged);
        if let Some(window) = loaded.and_then(|model| model["context_length"].as_u64()) {
            return Some(window);
        }
        let shown = self.ask(self.endpoint.root("/api/show"), Some(json!({"model": id}))).await?;
        let mut parameters = shown["parameters"].as_str().unwrap_or_default().lines();
        let set = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
        set.or(shown.get("remote_host").is_none().then_some(OLLAMA_DEFAULT_WINDOW))
    }
}
