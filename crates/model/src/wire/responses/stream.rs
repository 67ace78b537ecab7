//! Reads a Responses stream.

use drover_protocol::{Call, CallInput, Finish, Reply};
use serde_json::{Value, json};

use crate::wire::{
    Flow, Reader, Sink, distinct_id, list, parse_arguments, replayable_arguments, show_reasoning, show_text,
    string, take, usage_within,
};

/// Items are taken in the order in which they end, since some servers give them neither index nor id.
#[derive(Default)]
pub(crate) struct Stream {
    /// Each is an object.
    items: Vec<Value>,
    /// The item that has begun and not ended, and the text that has streamed for it.
    open: Option<(Value, String)>,
    /// From the terminal event.
    response: Value,
}

impl Reader for Stream {
    fn event(&mut self, mut event: Value, progress: Sink<'_>) -> Flow {
        let delta = string(&event["delta"]);
        match string(&event["type"]).trim_start_matches("response.") {
            "output_item.added" if event["item"].is_object() => {
                self.open = Some((take(&mut event, "item"), String::new()));
            }
            "output_item.done" if event["item"].is_object() => {
                self.open = None;
                self.items.push(take(&mut event, "item"));
            }
            "output_text.delta" | "refusal.delta" => {
                show_text(progress, delta);
                self.grow(delta);
            }
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => self.grow(delta),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => show_reasoning(progress, delta),
            "completed" | "incomplete" => {
                self.response = take(&mut event, "response");
                return Flow::Done;
            }
            "failed" => return Flow::Failed(event["response"]["error"].clone()),
            _ => {}
        }
        Flow::More
    }

    fn finish(mut self: Box<Self>) -> Reply {
        self.complete_items();
        let counts = &self.response["usage"];
        let cache = &counts["input_tokens_details"];
        let (read, written) = (&cache["cached_tokens"], &cache["cache_write_tokens"]);
        let usage = usage_within(&counts["input_tokens"], read, written, &counts["output_tokens"]);
        let finish = match string(&self.response["incomplete_details"]["reason"]) {
            "content_filter" => Finish::Refused,
            "" if self.response["status"] != "incomplete" => Finish::Complete,
            _ => Finish::OutputLimit,
        };

        let mut reply = Reply { finish, usage, ..Reply::default() };
        let count = self.items.len();
        for (position, item) in self.items.into_iter().enumerate() {
            let unfinished = matches!(string(&item["status"]), "incomplete" | "in_progress");
            add(item, unfinished || (finish != Finish::Complete && position + 1 == count), &mut reply);
        }
        drop_unreplayable_reasoning(&mut reply.native);
        reply
    }
}

impl Stream {
    fn grow(&mut self, delta: &str) {
        if let Some((_, text)) = &mut self.open {
            text.push_str(delta);
        }
    }

    /// Adds what only the terminal event has, or else what arrived of an item that never ended.
    fn complete_items(&mut self) {
        let listed = list(&self.response["output"]);
        for item in self.items.iter_mut().filter(|item| item["type"] == "reasoning") {
            let twin = listed.iter().find(|twin| twin["id"] == item["id"]);
            if let (None, Some(sealed)) = (sealed_reasoning(item), twin.and_then(sealed_reasoning)) {
                item["encrypted_content"] = sealed.into();
            }
        }
        if listed.len() > self.items.len() {
            self.items.extend(listed[self.items.len()..].iter().filter(|item| item.is_object()).cloned());
        } else if let Some((mut item, text)) = self.open.take() {
            match string(&item["type"]) {
                "message" => {
                    item["content"] = json!([{"type": "output_text", "text": text, "annotations": []}])
                }
                "function_call" => item["arguments"] = text.into(),
                "custom_tool_call" => item["input"] = text.into(),
                _ => return,
            }
            item["status"] = "incomplete".into();
            self.items.push(item);
        }
    }
}

fn add(mut item: Value, cut: bool, reply: &mut Reply) {
    let name = string(&item["name"]).to_owned();
    let structured = |value: &Value| {
        if cut { CallInput::Broken(value.to_string()) } else { CallInput::Json(value.clone()) }
    };
    let (name, input) = match string(&item["type"]) {
        "message" => return add_message(item, reply),
        "reasoning" => {
            for part in list(&item["summary"]).iter().chain(list(&item["content"])) {
                add_paragraph(&mut reply.reasoning, string(&part["text"]));
            }
            return reply.native.extend((!cut).then_some(item));
        }
        "function_call" => {
            let input = parse_arguments(string(&item["arguments"]), cut);
            item["arguments"] = replayable_arguments(string(&item["arguments"]), &input).into();
            (name, input)
        }
        // Raw text has no syntax that would show whether it is whole.
        "custom_tool_call" if cut => (name, CallInput::Broken(string(&item["input"]).to_owned())),
        "custom_tool_call" => (name, CallInput::Text(string(&item["input"]).to_owned())),
        "apply_patch_call" => ("apply_patch".to_owned(), structured(&item["operation"])),
        "tool_search_call" if item["execution"] == "client" => {
            ("tool_search".to_owned(), structured(&item["arguments"]))
        }
        _ => return reply.native.push(item),
    };
    let id = distinct_id(string(&item["call_id"]), &reply.calls);
    item["call_id"] = id.as_str().into();
    if cut {
        item["status"] = "completed".into();
    }
    reply.calls.push(Call { id, name, input });
    reply.native.push(item);
}

fn add_message(item: Value, reply: &mut Reply) {
    let parts = list(&item["content"]);
    if parts.iter().any(|part| part["type"] == "refusal") {
        reply.finish = Finish::Refused;
    }
    let text: String =
        parts.iter().map(|part| string(part.get("refusal").unwrap_or(&part["text"]))).collect();
    if !text.trim().is_empty() {
        add_paragraph(&mut reply.text, &text);
        reply.native.push(item);
    }
}

fn add_paragraph(text: &mut String, paragraph: &str) {
    if !text.is_empty() && !paragraph.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(paragraph);
}

fn sealed_reasoning(item: &Value) -> Option<&str> {
    item["encrypted_content"].as_str().filter(|sealed| !sealed.is_empty())
}

/// The server refuses reasoning that nothing follows, and reasoning that it would have to look up.
fn drop_unreplayable_reasoning(items: &mut Vec<Value>) {
    while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    let hollow = |item: &Value| {
        item["type"] == "reasoning" && sealed_reasoning(item).is_none() && list(&item["content"]).is_empty()
    };
    if items.iter().any(hollow) {
        items.retain(|item| item["type"] != "reasoning");
        // An item's id ties it to the reasoning that came before it.
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.shift_remove("id");
        }
    }
}
