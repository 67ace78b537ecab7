//! A server's prompts as commands: `/server:prompt`, Claude Code's `/mcp__server__prompt`, or `/prompt` alone.

use std::sync::Arc;

use drover_config::mcp::names;
use drover_mcp::{Caller, Prompt, Server, State};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::{SEARCH_PATIENCE, asker, content};
use crate::Gate;

/// The most of a prompt that enters the history. The rest is spilled.
const LARGEST: usize = 100_000;

/// What the command stands for, or why it cannot be had. Nothing if it is no server's.
pub(crate) async fn expand(
    gate: &Gate,
    name: &str,
    arguments: &str,
    cancel: &CancellationToken,
) -> Option<Result<String, String>> {
    let (server, prompt) = match cancel.run_until_cancelled(find(gate, name)).await?? {
        Ok(found) => found,
        Err(reason) => return Some(Err(reason)),
    };
    let arguments = match prompt.bind(arguments) {
        Ok(arguments) => arguments,
        Err(missing) => return Some(Err(format!("/{name} needs its {missing}: /{name} {}", prompt.usage()))),
    };
    let messages = server.prompt(&prompt.name, arguments, Caller { cancel, ask: &asker(gate, cancel) }).await;
    Some(messages.map_err(|failure| failure.about(&server.config.name)).map(|messages| {
        let said = messages.as_array().into_iter().flatten().map(|message| {
            let speaker = if message["role"] == "assistant" { "[As the assistant:] " } else { "" };
            format!("{speaker}{}", content::words(&message["content"]))
        });
        let body = gate.workspace().spill().fit(said.collect::<Vec<_>>().join("\n\n"), LARGEST);
        format!("<prompt server=\"{}\">\n{body}\n</prompt>", server.config.label)
    }))
}

async fn find(gate: &Gate, name: &str) -> Option<Result<(Arc<Server>, Prompt), String>> {
    let named = |prompts: &[Prompt], name: &str| {
        prompts.iter().find(|prompt| prompt.command().eq_ignore_ascii_case(name)).cloned()
    };
    if let Some((label, own)) = names::split(name).or(name.split_once(':')) {
        let server = gate.reachable().find(|server| server.config.label.eq_ignore_ascii_case(label))?;
        let found = server.connection().await.map_err(|failure| failure.about(&server.config.name)).and_then(
            |connection| {
                let prompts = &connection.offer().prompts;
                let all = || prompts.iter().map(Prompt::command).collect::<Vec<_>>().join(", ");
                named(prompts, own).ok_or_else(|| {
                    format!("The MCP server {label} has no prompt named {own}. It has: {}", all())
                })
            },
        );
        return Some(found.map(|prompt| (Arc::clone(server), prompt)));
    }
    // A request may start with a path, and must not wait for the servers then.
    if name.is_empty() || name.contains(['/', '.']) {
        return None;
    }
    let servers: Vec<_> = gate.reachable().collect();
    let states =
        join_all(Vec::from_iter(servers.iter().map(|server| server.settled(Some(SEARCH_PATIENCE))))).await;
    servers.into_iter().zip(states).find_map(|(server, state)| match state {
        State::Ready(connection) => Some(Ok((Arc::clone(server), named(&connection.offer().prompts, name)?))),
        _ => None,
    })
}
