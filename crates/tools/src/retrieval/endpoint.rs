//! Gets embeddings from the OpenAI-compatible server that the settings name.

use std::sync::OnceLock;
use std::time::Duration;

use drover_config::Embeddings;
use drover_config::permissions::ModelPolicy;
use drover_engine::Options;
use drover_index::{Embedder, Observer};
use drover_model::Downloader;
use serde_json::{Value, json};

const KEY: &str = "DROVER_EMBEDDINGS_API_KEY";
const PATIENCE: Duration = Duration::from_secs(30);
const CANCEL_POLL: Duration = Duration::from_millis(50);
const LARGEST_REPLY: usize = 16 << 20;

pub(super) struct Endpoint<'a> {
    settings: &'a Embeddings,
    options: &'a Options,
    observer: &'a dyn Observer,
    fault: OnceLock<String>,
}

impl<'a> Endpoint<'a> {
    pub(super) fn configured(options: &'a Options, observer: &'a dyn Observer) -> Option<Self> {
        Some(Self {
            settings: options.settings.embeddings.as_ref()?,
            options,
            observer,
            fault: OnceLock::new(),
        })
    }

    /// For the user, if a request failed.
    pub(super) fn warning(self) -> Option<String> {
        let fault = self.fault.into_inner()?;
        Some(format!("search is lexical only, since `embeddings` in the settings failed: {fault}"))
    }

    async fn request(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String> {
        let Embeddings { url, model } = self.settings;
        ModelPolicy(self.options.settings.layers()).check(&format!("embeddings/{model}"), url, true)?;
        let key = (self.options.env)(KEY).map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let headers: Vec<_> =
            key.iter().map(|key| ("authorization".into(), format!("Bearer {key}"))).collect();
        let secrets = self.options.secrets.now();
        let input: Vec<_> = texts.iter().map(|text| secrets.mask.text(text)).collect();
        let body = json!({"model": model, "input": input}).to_string();
        let reply =
            Downloader::default().post(&format!("{url}/embeddings"), &headers, body, LARGEST_REPLY).await?;
        if reply.status != 200 {
            let body = String::from_utf8_lossy(&reply.body);
            // Some servers quote the key that they refuse.
            let body = key.map_or_else(|| body.to_string(), |key| body.replace(&key, "[key]"));
            return Err(format!("HTTP {}: {}", reply.status, drover_host::clip(body.as_bytes(), 0, 200)));
        }
        let vectors = vectors(&reply.body).filter(|vectors| vectors.len() == texts.len());
        vectors.ok_or_else(|| format!("{url} did not give one embedding for each text"))
    }

    async fn request_in_time(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, String> {
        let cancelled = async {
            while !self.observer.is_cancelled() {
                tokio::time::sleep(CANCEL_POLL).await;
            }
        };
        tokio::select! {
            vectors = self.request(texts) => vectors,
            _ = tokio::time::timeout(PATIENCE, cancelled) => Err(format!("no answer within {PATIENCE:?}")),
        }
    }
}

impl Embedder for Endpoint<'_> {
    fn model(&self) -> &str {
        &self.settings.model
    }

    /// On a thread and a runtime of its own, since the caller blocks and may be on the session's.
    fn embed(&self, texts: &[String]) -> Option<Vec<Vec<f32>>> {
        let request = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.map_err(|error| error.to_string())?.block_on(self.request_in_time(texts))
        };
        let vectors = std::thread::scope(|threads| threads.spawn(request).join());
        let vectors = vectors.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        vectors.map_err(|fault| self.fault.set(fault)).ok()
    }
}

fn vectors(reply: &[u8]) -> Option<Vec<Vec<f32>>> {
    let mut reply: Value = serde_json::from_slice(reply).ok()?;
    let items = reply.get_mut("data")?.as_array_mut()?;
    items.sort_by_key(|item| item["index"].as_u64());
    items.iter_mut().map(|item| serde_json::from_value(item.get_mut("embedding")?.take()).ok()).collect()
}
