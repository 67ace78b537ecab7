//! What a guest sees of a shared session: the conversation, without the set-up, and with secrets masked.

use std::sync::Arc;

use drover_protocol::{Entry, Event, Fact, Reply, RpcError, ServerMessage, Update};
use drover_sdk::Result;
use drover_shield::{Baseline, Scanner, Secrets};
use serde_json::Value;

/// Progress is left out, since a secret may be split over several deltas.
pub(crate) fn trim(message: &ServerMessage) -> Option<ServerMessage> {
    Some(match message {
        ServerMessage::Opened { entries } => {
            ServerMessage::Opened { entries: entries.iter().filter_map(shown).collect() }
        }
        ServerMessage::Update(Update::Entry(entry)) => ServerMessage::Update(Update::Entry(shown(entry)?)),
        ServerMessage::Closed { .. } => {
            ServerMessage::Closed { reason: "the session is no longer shared".into() }
        }
        _ => return None,
    })
}

/// A kind of entry that is not named here stays private.
fn shown(entry: &Arc<Entry>) -> Option<Arc<Entry>> {
    let mut event = entry.event.clone();
    match &mut event {
        Event::Delivered { context } => context.clear(),
        Event::Prepared { expansion, .. } => expansion.clear(),
        Event::Compacted { context, text, images } => (*context, *text, *images) = Default::default(),
        Event::Replied { reply, request, .. } => {
            *reply = Arc::new(Reply { native: Vec::new(), ..Reply::clone(reply) });
            request.clear();
        }
        Event::CallEnded { facts, .. } | Event::JobEnded { facts, .. } => {
            facts.retain(|fact| matches!(fact, Fact::Todos { .. }));
        }
        Event::Prompted(_)
        | Event::Called { .. }
        | Event::UserCalled { .. }
        | Event::CallStarted { .. }
        | Event::Asked { .. }
        | Event::Answered { .. }
        | Event::JobStarted(_)
        | Event::Renamed { .. }
        | Event::Rewound { .. }
        | Event::Stopped { .. } => {}
        _ => return None,
    }
    Some(Arc::new(Entry { event, ..**entry }))
}

/// Masks the user's stored secrets, and all that Shield takes for a secret.
pub(crate) fn redact(message: &ServerMessage, secrets: &Secrets) -> Result<Value> {
    let (known, mut value) = (secrets.now(), serde_json::to_value(message).map_err(RpcError::failed)?);
    walk(&Scanner { stored: &known.mask, baseline: &Baseline::default(), suspects: false }, "", &mut value);
    Ok(value)
}

fn walk(scanner: &Scanner, key: &str, value: &mut Value) {
    match value {
        Value::String(text) => {
            *text = scanner.redact(text);
            // A password in a call's arguments is known only by the name of its field.
            let assignment = format!("{key} = {text:?}");
            if !text.contains('\n') && scanner.redact(&assignment) != assignment {
                *text = drover_shield::REDACTED.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| walk(scanner, key, item)),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| walk(scanner, key, field)),
        _ => {}
    }
}
