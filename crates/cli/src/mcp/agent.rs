//! The agent as a tool of `drover mcp serve`. Each task is a turn of an ordinary saved session.

use std::path::Path;

use drover_protocol::{Ending, Event, OpenSession, SessionOptions, StopCause, Update};
use drover_sdk::Client;
use drover_server::Daemon;
use rmcp::RoleServer;
use rmcp::model::{CallToolResult, ContentBlock, ProgressNotificationParam, Tool};
use rmcp::service::RequestContext;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::args::{AgentFlags, PlaceFlags};
use crate::exit::Failure;
use crate::{daemon, terminal};

pub(super) const NAME: &str = "Agent";
const DESCRIPTION: &str = "Has drover, a coding agent, carry out a task in this project, and gives its final answer. \
    It sees nothing of your conversation, so say all that it needs. To follow up, pass the session_id of its answer.";

pub(super) struct Agent {
    pub(super) daemon: Daemon,
    client: Client,
    options: SessionOptions,
}

#[derive(Deserialize)]
struct Task {
    prompt: String,
    session_id: Option<String>,
}

impl Agent {
    pub(super) async fn offer(
        is_wanted: bool,
        flags: &AgentFlags,
        place: &PlaceFlags,
    ) -> Result<Option<Self>, Failure> {
        let options = flags.options();
        if !is_wanted {
            let is_idle = options == SessionOptions::default();
            return if is_idle {
                Ok(None)
            } else {
                Err(Failure::usage("a model, an effort and --auto are for --agent"))
            };
        }
        if place.settings.is_some() || !place.plugin_dir.is_empty() {
            return Err(Failure::usage("--agent cannot be used with --settings or --plugin-dir"));
        }
        // A session that is carried on must not bring its own authority, or wait for a person.
        let autonomy = Some(options.autonomy.unwrap_or_default());
        let options = SessionOptions { autonomy, attended: Some(false), trust: place.trust, ..options };
        let daemon = daemon::private()?;
        Ok(Some(Self { client: daemon::client_of(&daemon, "mcp").await?, daemon, options }))
    }

    pub(super) fn declare(&self) -> Tool {
        let properties = json!({"prompt": {"type": "string"}, "session_id": {"type": "string"}});
        let schema = [("type", json!("object")), ("properties", properties), ("required", json!(["prompt"]))];
        Tool::new(
            NAME,
            DESCRIPTION,
            serde_json::Map::from_iter(schema.map(|(key, value)| (key.into(), value))),
        )
    }

    pub(super) async fn call(
        &self,
        cwd: &Path,
        arguments: Value,
        context: RequestContext<RoleServer>,
    ) -> CallToolResult {
        let (id, Ending { cause, detail, summary }) = match self.run(cwd, arguments, context).await {
            Ok(ended) => ended,
            Err(error) => return CallToolResult::error(vec![ContentBlock::text(error.message)]),
        };
        let parts =
            [summary.answer, detail, format!("session_id: {id}")].into_iter().filter(|part| !part.is_empty());
        let result =
            if cause == StopCause::Completed { CallToolResult::success } else { CallToolResult::error };
        result(vec![ContentBlock::text(parts.collect::<Vec<_>>().join("\n\n"))])
    }

    async fn run(
        &self,
        cwd: &Path,
        arguments: Value,
        context: RequestContext<RoleServer>,
    ) -> drover_sdk::Result<(String, Ending)> {
        let Task { prompt, session_id: resume } =
            serde_json::from_value(arguments).map_err(drover_sdk::Error::failed)?;
        let cwd = Some(cwd.to_string_lossy().into_owned());
        if let Some(id) = &resume
            && !self.client.sessions(cwd.as_deref()).await?.iter().any(|listed| listed.outline.id == *id)
        {
            return Err(drover_sdk::Error::failed(format!(
                "no recent session of this project has the id {id}"
            )));
        }
        let request = OpenSession { cwd, resume, options: self.options.clone(), ..OpenSession::default() };
        let (session, mut calls) = (self.client.open(request.into()).await?, 0.0);
        // Progress also keeps a client from timing out.
        let report = |update| {
            let (Update::Entry(entry), Some(token)) = (update, context.meta.get_progress_token()) else {
                return;
            };
            let Event::Replied { reply, .. } = &entry.event else { return };
            for call in &reply.calls {
                calls += 1.0;
                let news = ProgressNotificationParam::new(token.clone(), calls)
                    .with_message(terminal::describe(call));
                let peer = context.peer.clone();
                tokio::spawn(async move { peer.notify_progress(news).await });
            }
        };
        let ending = context.ct.run_until_cancelled(session.stream(prompt, report)).await;
        session.close().await?;
        Ok((session.id().into(), ending.ok_or_else(|| drover_sdk::Error::failed("the call was cancelled"))??))
    }
}
