//! The HTTP transport of 2024: one stream of events from the server, which first names where messages are posted.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpError};
use url::Url;

use crate::Failure;

pub(super) struct EventStream<C> {
    client: C,
    endpoint: Arc<str>,
    /// The data of each `message` event.
    messages: BoxStream<'static, String>,
}

pub(super) async fn open<C: StreamableHttpClient>(client: C, url: &str) -> Result<EventStream<C>, Failure> {
    let events = client.get_stream(url.into(), None, None, None, HashMap::new()).await.map_err(|error| {
        let unreachable = || Failure::broken("cannot be reached", &error);
        error.auth_challenge().map_or_else(unreachable, |challenge| Failure::Unauthorized(challenge.into()))
    })?;
    let events = events.scan((), |(), event| std::future::ready(event.ok()));
    let mut events =
        events.filter_map(|event| std::future::ready(event.data.map(|data| (event.event, data))));
    let first = events.next().await.filter(|(kind, _)| kind.as_deref() == Some("endpoint"));
    let (_, path) =
        first.ok_or(Failure::Broken("did not say where to post messages, so it is no SSE server".into()))?;
    let own = |base: Url| base.join(path.trim()).ok().filter(|endpoint| endpoint.origin() == base.origin());
    let endpoint = Url::parse(url).ok().and_then(own);
    let endpoint = endpoint.ok_or(Failure::Broken(
        "wants its messages posted to another host, which drover does not do".into(),
    ))?;
    let messages = events.filter_map(|(kind, data)| {
        std::future::ready(kind.is_none_or(|kind| kind == "message").then_some(data))
    });
    Ok(EventStream { client, endpoint: endpoint.as_str().into(), messages: messages.boxed() })
}

impl<C: StreamableHttpClient> Transport<RoleClient> for EventStream<C> {
    type Error = StreamableHttpError<C::Error>;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        let (client, endpoint) = (self.client.clone(), Arc::clone(&self.endpoint));
        async move {
            match client.post_message(endpoint, message, None, None, HashMap::new()).await {
                // The answer comes on the stream, so the body of a success means nothing.
                Ok(_) | Err(StreamableHttpError::UnexpectedContentType(_)) => Ok(()),
                Err(error) => Err(error),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            match serde_json::from_str(&self.messages.next().await?) {
                Ok(message) => return Some(message),
                Err(error) => tracing::info!(%error, "an MCP server sent an event that is no message"),
            }
        }
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        self.messages = futures_util::stream::empty().boxed();
        Ok(())
    }
}
