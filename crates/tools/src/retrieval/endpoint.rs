//! Gets embeddings from the OpenAI-compatible server that the settings name.

use std::time::Duration;

use drover_engine::Options;
use drover_index::Observer;
use drover_model::Downloader;
use serde_json::{Value, json};

const KEY: &str = "DROVER_EMBEDDINGS_API_KEY";
const PATIENCE: Duration = Duration::from_secs(30);
const CANCEL_POLL: Duration = Duration::from_millis(50);
const LARGEST_REPLY: usize = 16 << 20;

pub(super) struct Endpoint<'a> {
    pub(super) url: &'a str,
    pub(super) model: &'a str,
    pub(super) options: &'a Options,
}

impl Endpoint<'_> {
    /// On a thread and a runtime of its own, since the caller blocks and may be on the session's.
    pub(super) fn embed(&self, texts: &[&str], observer: &dyn Observer) -> Result<Vec<Vec<f32>>, String> {
        let request = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.map_err(|error| error.to_string())?.block_on(self.request_in_time(texts, observer))
        };
        let vectors = std::thread::scope(|threads| threads.spawn(request).join());
        vectors.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    async fn request(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, String> {
        let Self { url, model, .. } = self;
        let key = (self.options.env)(KEY).map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let headers: Vec<_> =
            key.iter().map(|key| ("authorization".into(), format!("Bearer {key}"))).collect();
        let body = json!({"model": model, "input": texts}).to_string();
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

    async fn request_in_time(
        &self,
        texts: &[&str],
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<f32>>, String> {
        let cancelled = async {
            while !observer.is_cancelled() {
                tokio::time::sleep(CANCEL_POLL).await;
            }
        };
        tokio::select! {
            vectors = self.request(texts) => vectors,
            _ = tokio::time::timeout(PATIENCE, cancelled) => Err(format!("no answer within {PATIENCE:?}")),
        }
    }
}

fn vectors(reply: &[u8]) -> Option<Vec<Vec<f32>>> {
    let mut reply: Value = serde_json::from_slice(reply).ok()?;
    let items = reply.get_mut("data")?.as_array_mut()?;
    items.sort_by_key(|item| item["index"].as_u64());
    items.iter_mut().map(|item| serde_json::from_value(item.get_mut("embedding")?.take()).ok()).collect()
}
