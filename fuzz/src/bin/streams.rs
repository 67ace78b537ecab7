//! A provider's response. Its first byte chooses the wire.
#![no_main]

use std::convert::Infallible;

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message as Frame};
use bytes::Bytes;
use drover_fuzz::{CLIENTS, assert_sendable, block_on, mutate_lines};
use drover_model::encode;
use drover_protocol::{Message, Part, Reply, Request, Setup, ToolResult};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde_json::json;

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate_lines(data, size, most, seed)
});

fuzz_target!(|data: &[u8]| {
    let Some((first, text)) = data.split_first() else { return };
    let wire = usize::from(first.wrapping_sub(b'0')) % CLIENTS.len();
    let (client, bytes) = (&CLIENTS[wire], if wire == 4 { framed(text) } else { text.to_vec() });
    let tool =
        json!({"name": "Read", "description": "", "input": {"type": "json", "schema": {"type": "object"}}});
    let setup = json!({"model": client.model().name(), "profile": "minimal", "system": "", "tools": [tool]});
    let setup: Setup = serde_json::from_value(setup).unwrap();
    let mut messages = vec![Message::User(vec![Part::Text("Go.".into())])];
    let request = Request { cache_key: "", setup: &setup, messages: &[], max_output_tokens: None };
    let body = encode(client.model(), Request { messages: &messages, ..request }, &|_| None);

    let read = |size: usize| {
        let chunk = |chunk| Ok::<_, Infallible>(http_body::Frame::data(Bytes::copy_from_slice(chunk)));
        let chunks = futures_util::stream::iter(Vec::from_iter(bytes.chunks(size).map(chunk)));
        let response = http::Response::new(reqwest::Body::wrap(http_body_util::StreamBody::new(chunks)));
        // A call with no id is given a random one.
        fastrand::seed(0);
        block_on(client.read(&body, response.into()))
    };
    let reply = read(usize::MAX);
    assert_eq!(reply, read(1 + data.len() % 23));

    let Some(reply) = reply else { return };
    assert_eq!(serde_json::from_str::<Reply>(&json!(reply).to_string()).unwrap(), reply);
    let results = reply.calls.iter().map(|_| ToolResult::default());
    let results = Vec::from_iter(results);
    messages.push(Message::Assistant(reply.into()));
    messages.extend((!results.is_empty()).then_some(Message::Results(results)));
    for client in [client, &CLIENTS[data.len() % CLIENTS.len()]] {
        assert_sendable(client, Request { messages: &messages, ..request });
    }
});

/// A line `KIND NAME PAYLOAD` becomes a frame, since no mutation would hit on its checksums. Any other stays as it is.
fn framed(text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for line in text.split(|byte| *byte == b'\n') {
        let words = Vec::from_iter(str::from_utf8(line).unwrap_or_default().splitn(3, ' '));
        let [kind, name, payload] = words[..] else {
            bytes.extend(line);
            continue;
        };
        let header =
            |key: &'static str, value: &str| Header::new(key, HeaderValue::String(value.to_owned().into()));
        let headers =
            vec![header(":message-type", kind), header(":event-type", name), header(":exception-type", name)];
        let _ = write_message_to(&Frame::new_from_parts(headers, payload.to_owned()), &mut bytes);
    }
    bytes
}
