//! Finds the tool calls that a small model wrote as text.

use drover_protocol::{Call, CallInput, Finish, Reply};
use serde_json::Value;

use crate::body::Declared;
use crate::wire::distinct_id;

const TAG: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";
/// What may stand around and between the calls. The longer of two that start alike comes first.
const WRAPPERS: [&str; 4] = [CLOSE, "```json", "```tool_call", "```"];
/// A wire needs a name even for a call that never runs.
const UNNAMED: &str = "unknown";
const ARGUMENT_FIELDS: [&str; 3] = ["arguments", "parameters", "input"];

/// Turns the end of the text into calls, if from the start of a line or a tag it is nothing but calls.
/// A model that means a call stops to wait for the result; one that goes on is quoting it.
pub(crate) fn recover(reply: &mut Reply, tools: &[Declared]) {
    if !reply.calls.is_empty() || reply.finish != Finish::Complete {
        return;
    }
    let text = &reply.text;
    let starts = text.char_indices().map(|(at, _)| at);
    let mut starts = starts.filter(|&at| {
        at == 0 || text[..at].ends_with('\n') || text[at..].starts_with(TAG) && !text[..at].ends_with('`')
    });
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
        if let Some(rest) = strip_wrapper(text) {
            text = rest;
            continue;
        }
        let found;
        (found, text) = match text.strip_prefix(TAG) {
            Some(body) => tagged(body, tools).or_else(|| malformed(body))?,
            None => next_value(text, tools, false)?,
        };
        for (name, input) in found {
            calls.push(Call { id: distinct_id("", &calls), name, input });
        }
    }
}

/// Names with their inputs, and the text after them.
type Found<'a> = (Vec<(String, CallInput)>, &'a str);

fn strip_wrapper(text: &str) -> Option<&str> {
    WRAPPERS.iter().find_map(|wrapper| text.strip_prefix(wrapper))
}

fn split_json(text: &str) -> Option<(Value, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    Some((values.next()?.ok()?, &text[values.byte_offset()..]))
}

fn next_value<'a>(text: &'a str, tools: &[Declared], in_tag: bool) -> Option<Found<'a>> {
    let (value, rest) = split_json(text)?;
    let written = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
    Some((written.iter().map(|each| as_call(each, tools, in_tag)).collect::<Option<_>>()?, rest))
}

/// The calls in one tag, whose end is often left out.
fn tagged<'a>(mut text: &'a str, tools: &[Declared]) -> Option<Found<'a>> {
    let mut calls = Vec::new();
    loop {
        text = text.trim_start();
        if text.is_empty() || text.starts_with(CLOSE) || text.starts_with(TAG) {
            return (!calls.is_empty()).then_some((calls, text));
        }
        let (found, rest) =
            strip_wrapper(text).map(|rest| (Vec::new(), rest)).or_else(|| next_value(text, tools, true))?;
        calls.extend(found);
        text = rest;
    }
}

/// A tag with no readable call in it. One that is never closed may be prose about the tag.
fn malformed(text: &str) -> Option<Found<'_>> {
    let end = [CLOSE, TAG].iter().filter_map(|tag| text.find(tag)).min().unwrap_or(text.len());
    let (body, rest) = (text[..end].trim(), &text[end..]);
    let goes_on = split_json(body).is_some_and(|(_, after)| after.contains(char::is_alphabetic));
    if !rest.starts_with(CLOSE) && (goes_on || !body.starts_with(['{', '[', '<'])) {
        return None;
    }
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let name =
        body.split(|c| !in_name(c)).filter(|word| !word.is_empty()).skip_while(|word| *word != "name").nth(1);
    Some((vec![(name.unwrap_or(UNNAMED).to_owned(), CallInput::Broken(body.to_owned()))], rest))
}

/// A name and arguments with nothing else beside them: a tool's definition, say, is no call. A tag leaves no
/// doubt, so there any name will do: the gate knows the aliases, and answers for a tool that does not exist.
fn as_call(value: &Value, tools: &[Declared], in_tag: bool) -> Option<(String, CallInput)> {
    let fields = value.get("function").unwrap_or(value).as_object()?;
    let expected = |field: &str| ARGUMENT_FIELDS.contains(&field) || ["name", "id", "type"].contains(&field);
    if !fields.keys().all(|field| expected(field)) {
        return None;
    }
    let name = fields.get("name")?.as_str().filter(|name| !name.is_empty())?;
    let declared = tools.iter().map(|tool| tool.name.as_str()).find(|tool| tool.eq_ignore_ascii_case(name));
    let name = declared.or(in_tag.then_some(name))?;
    let arguments = match ARGUMENT_FIELDS.iter().find_map(|&field| fields.get(field)) {
        Some(Value::String(text)) => serde_json::from_str(text).ok()?,
        Some(other) => other.clone(),
        None => in_tag.then(|| Value::Object(serde_json::Map::new()))?,
    };
    arguments.is_object().then(|| (name.to_owned(), CallInput::Json(arguments)))
}
