//! Finds the tool calls that a small model wrote as text.

use drover_protocol::{Call, CallInput, Finish, Reply};
use serde_json::Value;

use crate::body::Declared;
use crate::wire::distinct_id;

const TAG: &str = "<tool_call>";
/// What may stand around and between the calls. The longer of two that start alike comes first.
const WRAPPERS: [&str; 5] = [TAG, "</tool_call>", "```json", "```tool_call", "```"];
const ARGUMENT_FIELDS: [&str; 3] = ["arguments", "parameters", "input"];

/// Turns the end of the text into calls, if from the start of a line or a tag it is nothing but calls to
/// declared tools. A model that means a call stops to wait for the result; one that goes on is quoting it.
pub(crate) fn recover(reply: &mut Reply, tools: &[Declared]) {
    if !reply.calls.is_empty() || reply.finish != Finish::Complete {
        return;
    }
    let text = &reply.text;
    let starts = text.char_indices().map(|(at, _)| at);
    let mut starts =
        starts.filter(|&at| at == 0 || text[..at].ends_with('\n') || text[at..].starts_with(TAG));
    if let Some((start, calls)) = starts.find_map(|at| Some((at, only_calls(&text[at..], tools)?))) {
        reply.text.truncate(reply.text[..start].trim_end().len());
        reply.calls = calls;
        // Rebuilt, the history shows the model a proper call, and has one for the result to answer.
        reply.native.clear();
    }
}

fn only_calls(mut text: &str, tools: &[Declared]) -> Option<Vec<Call>> {
    let mut calls = Vec::new();
    loop {
        text = text.trim_start();
        if text.is_empty() {
            return (!calls.is_empty()).then_some(calls);
        }
        if let Some(rest) = WRAPPERS.iter().find_map(|wrapper| text.strip_prefix(wrapper)) {
            text = rest;
            continue;
        }
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let value = values.next()?.ok()?;
        text = &text[values.byte_offset()..];
        for written in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
            let (name, arguments) = as_call(written, tools)?;
            calls.push(Call { id: distinct_id("", &calls), name, input: CallInput::Json(arguments) });
        }
    }
}

/// A name and arguments with nothing else beside them: a tool's definition, say, is no call.
fn as_call(value: &Value, tools: &[Declared]) -> Option<(String, Value)> {
    let fields = value.get("function").unwrap_or(value).as_object()?;
    let expected = |field: &str| ARGUMENT_FIELDS.contains(&field) || ["name", "id", "type"].contains(&field);
    if !fields.keys().all(|field| expected(field)) {
        return None;
    }
    let name = fields.get("name")?.as_str()?;
    let tool = tools.iter().find(|tool| tool.name.eq_ignore_ascii_case(name))?;
    let arguments = match ARGUMENT_FIELDS.iter().find_map(|&field| fields.get(field))? {
        Value::String(text) => serde_json::from_str(text).ok()?,
        other => other.clone(),
    };
    arguments.is_object().then(|| (tool.name.clone(), arguments))
}
