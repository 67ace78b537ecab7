//! Splits a response into events, whether it is server-sent events or AWS's binary frames.

use aws_smithy_eventstream::frame::read_message_from;
use serde_json::{Value, json};

use crate::sse::{self, LARGEST_EVENT};
use crate::wire::Wire;

/// Reads as an event that was damaged on its way.
const DAMAGED: &[u8] = b"{";

pub(crate) enum Frames {
    Text(sse::Events),
    /// The bytes of frames that are not whole yet.
    Binary(Vec<u8>),
}

impl Frames {
    pub(crate) fn of(wire: Wire) -> Self {
        if wire == Wire::Converse { Self::Binary(Vec::new()) } else { Self::Text(sse::Events::default()) }
    }

    /// The JSON of the next event that ends within `input`, which is consumed at least up to there.
    pub(crate) fn next(&mut self, input: &mut &[u8]) -> Option<Vec<u8>> {
        let held = match self {
            Self::Text(events) => return events.next(input),
            Self::Binary(held) => held,
        };
        held.extend_from_slice(std::mem::take(input));
        let length = u32::from_be_bytes(*held.first_chunk()?) as usize;
        let event = as_event(held.get(..length)?).map_or(DAMAGED.into(), |event| event.to_string().into());
        held.drain(..length);
        Some(event)
    }

    /// The data of an event that the stream ended without closing.
    pub(crate) fn rest(&mut self) -> Vec<u8> {
        if let Self::Text(events) = self { events.rest() } else { Vec::new() }
    }

    pub(crate) fn is_oversized(&self) -> bool {
        match self {
            Self::Text(events) => events.is_oversized(),
            Self::Binary(held) => held.len() > LARGEST_EVENT,
        }
    }
}

/// A frame's payload under the name of its kind, or an error object.
fn as_event(frame: &[u8]) -> Option<Value> {
    let message = read_message_from(frame).ok()?;
    let header = |name: &str| {
        let header = message.headers().iter().find(|header| header.name().as_str() == name)?;
        Some(header.value().as_string().ok()?.as_str())
    };
    let payload = serde_json::from_slice::<Value>(message.payload()).ok();
    Some(match header(":message-type")? {
        "event" => json!({header(":event-type")?: payload?}),
        "exception" => json!({"error": {"type": header(":exception-type"), "message": payload?["message"]}}),
        _ => json!({"error": {"type": header(":error-code"), "message": header(":error-message")}}),
    })
}
