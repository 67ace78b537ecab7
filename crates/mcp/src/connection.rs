//! One live connection to a server: what it offers, and calls that are watched for silence and for questions.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_config::mcp;
use drover_protocol::{Answer, Question};
use futures_util::future::BoxFuture;
use rmcp::model::{ClientRequest, GetPromptRequestParams, ReadResourceRequestParams, SubscriptionFilter};
use rmcp::service::RunningService;
use rmcp::{ClientCacheConfig, RoleClient, ServiceError};
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::handler::{Handler, Signals};
use crate::offer::{Deed, Offer};
use crate::{Failure, form, lock};

/// Without `timeoutMs`, a silent server is pinged after this long, and given this many such spells while it answers.
const SILENCE: (Duration, u32) = (Duration::from_secs(120), 5);
const PING_PATIENCE: Duration = Duration::from_secs(5);
const RELIST_PATIENCE: Duration = Duration::from_secs(10);
const MOST_PAGES: usize = 500;

/// Who makes a call.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub cancel: &'a CancellationToken,
    /// Puts a question to the user, and returns promptly once `cancel` has fired.
    pub ask: &'a (dyn Fn(Question) -> BoxFuture<'static, Answer> + Sync),
}

pub struct Connection {
    config: mcp::Server,
    service: RunningService<RoleClient, Handler>,
    offer: Mutex<Arc<Offer>>,
    listing: tokio::sync::Mutex<()>,
    /// Held for reading while the user is asked, which is no silence of the server's.
    asking: tokio::sync::RwLock<()>,
}

impl Connection {
    pub(crate) async fn new(
        config: mcp::Server,
        service: RunningService<RoleClient, Handler>,
    ) -> Result<Self, Failure> {
        service.set_response_cache_config(ClientCacheConfig::disabled()).await;
        let (offer, listing, asking) = Default::default();
        let connection = Self { config, service, offer, listing, asking };
        connection.follow_changes();
        connection.relist().await?;
        Ok(connection)
    }

    /// As it was last listed.
    pub fn offer(&self) -> Arc<Offer> {
        Arc::clone(&lock(&self.offer))
    }

    /// Fetches the lists again if the server has said that they changed. If that fails, the old ones stay.
    pub(crate) async fn refresh(&self) {
        if !matches!(timeout(RELIST_PATIENCE, self.relist()).await, Ok(Ok(()))) {
            tracing::warn!(server = self.config.name, "an MCP server's changed lists could not be fetched");
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.service.is_transport_closed()
    }

    /// Ends the server's session, if it keeps one.
    pub(crate) async fn close(self: Arc<Self>) {
        self.service.cancellation_token().cancel();
        if let Some(connection) = Arc::into_inner(self) {
            let _ = connection.service.waiting().await;
        }
    }

    /// The server's result, in the form that a tool's has.
    pub(crate) async fn perform(
        &self,
        deed: &Deed,
        arguments: Map<String, Value>,
        caller: Caller<'_>,
    ) -> Result<Value, Failure> {
        let work = async {
            Ok(match deed {
                Deed::Call(name) => {
                    let call =
                        rmcp::model::CallToolRequestParams::new(name.clone()).with_arguments(arguments);
                    json!(self.service.call_tool(call).await?)
                }
                Deed::ListResources => json!({"structuredContent": self.resources().await?}),
                Deed::ReadResource => {
                    let uri = arguments.get("uri").and_then(Value::as_str).unwrap_or_default();
                    let read = self.service.read_resource(ReadResourceRequestParams::new(uri)).await?;
                    let blocks = read
                        .contents
                        .iter()
                        .map(|resource| json!({"type": "resource", "resource": resource}));
                    json!({"content": blocks.collect::<Vec<_>>()})
                }
            })
        };
        self.watch(work, caller).await
    }

    /// The messages of a prompt.
    pub(crate) async fn prompt(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        caller: Caller<'_>,
    ) -> Result<Value, Failure> {
        let request = GetPromptRequestParams::new(name).with_arguments(arguments);
        self.watch(async { Ok(json!(self.service.get_prompt(request).await?.messages)) }, caller).await
    }

    /// Any answer will do, an error too, since the newest revision of the protocol has no ping.
    pub(crate) async fn answers(&self) -> bool {
        let patience = self.config.timeout.unwrap_or(PING_PATIENCE).min(PING_PATIENCE);
        timeout(patience, self.request("ping", json!({}))).await.is_ok()
    }

    /// Dropping `work` tells the server that the request is cancelled.
    async fn watch(
        &self,
        work: impl Future<Output = Result<Value, ServiceError>>,
        caller: Caller<'_>,
    ) -> Result<Value, Failure> {
        let signals = self.signals();
        let _counted = Counted::new(signals);
        let (mut work, mut silence) = (pin!(work), pin!(self.silence()));
        // The lock is kept while the user is asked, so that two forms do not interleave.
        let next_question = async || {
            let mut questions = signals.questions.lock().await;
            Some((questions.recv().await?, questions))
        };
        loop {
            tokio::select! {
                biased;
                result = &mut work => return Ok(result?),
                () = caller.cancel.cancelled() => return Err(Failure::Interrupted),
                Some(((request, reply), _turn)) = next_question() => {
                    let _asking = self.asking.read().await;
                    let _ = reply.send(form::fill(&self.config.name, &request, caller).await);
                    signals.progress.notify_waiters();
                }
                failure = &mut silence => return Err(failure),
            }
        }
    }

    /// Resolves when the server has been silent for too long.
    async fn silence(&self) -> Failure {
        let (spell, most) = self.config.timeout.map_or(SILENCE, |timeout| (timeout, 1));
        let mut spells = 0;
        while spells < most {
            tokio::select! {
                biased;
                () = self.signals().progress.notified() => spells = 0,
                () = sleep(spell) => match self.asking.try_write().is_ok() {
                    true if self.answers().await => spells += 1,
                    true => return Failure::Stuck,
                    false => {}
                },
            }
        }
        let limit = (spell * most).as_millis();
        Failure::Slow(format!(
            "did not answer within {limit} ms, so the call was cancelled and its outcome is unknown. \
             `timeoutMs` in the server's settings allows longer"
        ))
    }

    async fn relist(&self) -> Result<(), Failure> {
        let _turn = self.listing.lock().await;
        if !self.signals().stale.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let info = json!(self.service.peer_info().as_deref());
        let has = |capability: &str| info["capabilities"][capability].is_object();
        let tools = match self.pages("tools/list", "tools", "name").await {
            // Some servers have tools and do not say so, which is why all are asked.
            Err(ServiceError::McpError(_)) if !has("tools") => Vec::new(),
            tools => tools?,
        };
        let prompts = if has("prompts") {
            optional(self.pages("prompts/list", "prompts", "name").await)?
        } else {
            Vec::new()
        };
        let instructions = info["instructions"].as_str().unwrap_or_default();
        *lock(&self.offer) =
            Arc::new(Offer::new(&self.config, &tools, &prompts, has("resources"), instructions));
        Ok(())
    }

    async fn resources(&self) -> Result<Value, ServiceError> {
        let resources = self.pages("resources/list", "resources", "uri").await?;
        let templates =
            optional(self.pages("resources/templates/list", "resourceTemplates", "uriTemplate").await)?;
        Ok(json!({"resources": resources, "resourceTemplates": templates}))
    }

    /// Every item once, by its `id`, even if the cursors go round in a circle.
    async fn pages(&self, method: &str, list: &str, id: &str) -> Result<Vec<Value>, ServiceError> {
        let (mut items, mut cursors) = (Map::new(), Vec::<String>::new());
        while cursors.len() < MOST_PAGES {
            let page = self
                .request(method, cursors.last().map_or(json!({}), |cursor| json!({"cursor": cursor})))
                .await?;
            for item in page[list].as_array().into_iter().flatten() {
                items.entry(item[id].to_string()).or_insert_with(|| item.clone());
            }
            match page["nextCursor"].as_str() {
                Some(next) if !next.is_empty() && cursors.iter().all(|seen| seen != next) => {
                    cursors.push(next.into())
                }
                _ => break,
            }
        }
        Ok(items.into_iter().map(|(_, item)| item).collect())
    }

    /// The result is taken as plain JSON, so that one malformed item does not cost the whole list.
    async fn request(&self, method: &str, params: Value) -> Result<Value, ServiceError> {
        let request: ClientRequest = serde_json::from_value(json!({"method": method, "params": params}))
            .expect("any method makes a request");
        Ok(json!(self.service.send_request(request).await?))
    }

    /// From the revision of 2026 on, a server tells of changes only those who subscribe.
    fn follow_changes(&self) {
        let Some(info) = self.service.peer_info().filter(|info| !info.protocol_version.has_initialize())
        else {
            return;
        };
        let capabilities = json!(info.capabilities);
        let mut filter = SubscriptionFilter::default();
        let changes = |list: &str| (capabilities[list]["listChanged"] == true).then_some(true);
        (filter.tools_list_changed, filter.prompts_list_changed) = (changes("tools"), changes("prompts"));
        if filter.tools_list_changed.or(filter.prompts_list_changed).is_none() {
            return;
        }
        let (peer, signals) = (self.service.peer().clone(), Arc::clone(&self.service.service().0));
        tokio::spawn(async move {
            // A stream that a proxy has cut is opened again. What it missed is made up for by listing anew.
            while let Ok(mut subscription) = peer.listen(filter.clone()).await {
                while let Ok(Some(_)) = subscription.next().await {
                    signals.stale.store(true, Ordering::Relaxed);
                }
                signals.stale.store(true, Ordering::Relaxed);
                sleep(RELIST_PATIENCE).await;
            }
        });
    }

    fn signals(&self) -> &Signals {
        &self.service.service().0
    }
}

/// A list that the server refuses is an empty one.
fn optional(list: Result<Vec<Value>, ServiceError>) -> Result<Vec<Value>, ServiceError> {
    if matches!(list, Err(ServiceError::McpError(_))) { Ok(Vec::new()) } else { list }
}

/// Counts a call for as long as it runs.
struct Counted<'a>(&'a Signals);

impl<'a> Counted<'a> {
    fn new(signals: &'a Signals) -> Self {
        signals.calls.fetch_add(1, Ordering::Relaxed);
        Self(signals)
    }
}

impl Drop for Counted<'_> {
    /// The last call takes its open questions with it, so that the next is not asked them.
    fn drop(&mut self) {
        if self.0.calls.fetch_sub(1, Ordering::Relaxed) == 1
            && let Ok(mut questions) = self.0.questions.try_lock()
        {
            while questions.try_recv().is_ok() {}
        }
    }
}
