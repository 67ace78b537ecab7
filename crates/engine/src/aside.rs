//! Answers a question about the conversation without adding to it.

use drover_model::Client;
use drover_protocol::{Message, Part, Spend};

use crate::Gate;

const PREFACE: &str =
    "This is a side question. Answer it briefly from what you already know, and call no tools.";

/// The request extends the session's last, so the provider reads nearly all of it from its cache.
pub(crate) async fn ask(gate: &Gate, client: &Client, question: &str) -> Result<String, String> {
    let journal = gate.journal();
    let mut messages =
        journal.read(|state| state.render().map(|request| request.messages.to_vec())).unwrap_or_default();
    // Providers refuse calls that have no results.
    messages.pop_if(|last| matches!(last, Message::Assistant(reply) if !reply.calls.is_empty()));
    messages.push(Message::User(vec![Part::Text(format!("{PREFACE}\n\n{question}"))]));
    let body = journal.encode_aside(client.model(), Some(&messages), None).ok_or("there is no model")?;
    let reply = client.infer(&body, &mut |_| {}).await.map_err(|error| error.to_string())?;
    let cost_usd = reply.cost_usd.unwrap_or_default();
    gate.charge(Spend { source: "side question".into(), usage: reply.usage, cost_usd })
        .map_err(|error| error.to_string())?;
    match reply.text.trim() {
        "" => Err("the model cannot answer that without tools. Send it as a prompt".into()),
        answer => Ok(answer.into()),
    }
}
