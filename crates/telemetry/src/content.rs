//! What was said and done, in the conventions' forms. It is sent only if the user has opted in.

use drover_protocol::{CallInput, Reply};
use opentelemetry::KeyValue;
use serde_json::{Value, json};

/// Collectors refuse a batch that is too large, and with it every span in it.
const LONGEST_TEXT: usize = 16 << 10;

pub(crate) fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_TEXT)]
}

pub(crate) fn arguments(input: &CallInput) -> String {
    match input {
        CallInput::Json(value) => cut(&value.to_string()).into(),
        CallInput::Text(text) | CallInput::Broken(text) => cut(text).into(),
    }
}

pub(crate) fn prompts(texts: &[String]) -> KeyValue {
    let messages = texts.iter().map(|prompt| json!({"role": "user", "parts": [text("text", prompt)]}));
    KeyValue::new("gen_ai.input.messages", Value::from_iter(messages).to_string())
}

pub(crate) fn answer(words: &str, finish: &str) -> KeyValue {
    output(vec![text("text", words)], finish)
}

pub(crate) fn reply(reply: &Reply, finish: &str) -> KeyValue {
    let said = [("reasoning", &reply.reasoning), ("text", &reply.text)];
    let said = said.into_iter().filter(|(_, words)| !words.is_empty()).map(|(kind, words)| text(kind, words));
    let calls = reply.calls.iter().map(|call| {
        let arguments = arguments(&call.input);
        let arguments = serde_json::from_str(&arguments).unwrap_or(Value::String(arguments));
        json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments})
    });
    output(said.chain(calls).collect(), finish)
}

fn output(parts: Vec<Value>, finish: &str) -> KeyValue {
    let messages = json!([{"role": "assistant", "parts": parts, "finish_reason": finish}]);
    KeyValue::new("gen_ai.output.messages", messages.to_string())
}

fn text(kind: &str, words: &str) -> Value {
    json!({"type": kind, "content": cut(words)})
}
