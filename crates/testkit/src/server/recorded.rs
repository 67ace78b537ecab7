//! A request that the scripted server received, read the same way on every wire.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use serde_json::{Value, json};

use super::Wire;

/// One request to a model endpoint.
#[derive(Debug, Clone)]
pub struct Recorded {
    pub path: String,
    /// Names are in lower case.
    pub headers: HashMap<String, String>,
    pub raw: Vec<u8>,
    /// Null when the body is not JSON.
    pub body: Value,
    /// When the last byte of the request was read.
    pub arrived: Instant,
    /// When the reply went out.
    pub replied: Option<Instant>,
}

/// A piece of the history, whichever wire carried it.
enum Item<'a> {
    System(String),
    User(&'a str),
    Assistant,
    Call { id: &'a str, node: &'a Value },
    Result { id: &'a str, text: String },
}

impl Recorded {
    /// The system prompt.
    pub fn system(&self) -> String {
        match self.items().into_iter().next() {
            Some(Item::System(text)) => text,
            _ => texts(&self.body["system"]).join("\n"),
        }
    }

    /// The declared tools, in order, without the deferred ones.
    pub fn tool_names(&self) -> Vec<String> {
        let name = |tool: &Value| string(&tool.get("function").unwrap_or(tool)["name"]).to_owned();
        list(&self.body["tools"]).iter().filter(|tool| tool["defer_loading"] != true).map(name).collect()
    }

    /// The tools that the history adds in the wire's own way, oldest first.
    pub fn revealed_tools(&self) -> Vec<String> {
        let added = self.messages().iter().flat_map(|message| list(&message["tools"]));
        let added = added.map(|tool| string(&tool.get("function").unwrap_or(tool)["name"]));
        self.references().chain(added).map(str::to_owned).collect()
    }

    /// The text of every tool result in the history, oldest first. A tool reference reads as the tool's name.
    pub fn tool_results(&self) -> Vec<String> {
        let text = |item| if let Item::Result { text, .. } = item { Some(text) } else { None };
        self.items().into_iter().filter_map(text).collect()
    }

    /// Every text block of every user message, oldest first.
    pub fn user_texts(&self) -> Vec<String> {
        let text = |item| if let Item::User(text) = item { Some(text.to_owned()) } else { None };
        self.items().into_iter().filter_map(text).collect()
    }

    /// Reasons for which a real provider would refuse this request.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.call_problems();
        if self.messages().is_empty() {
            problems.push("there are no messages".to_owned());
        }
        for (index, message) in self.messages().iter().enumerate() {
            let content = &message["content"];
            let blank = content.as_str().map_or(list(content).is_empty(), |text| text.trim().is_empty());
            let bare = list(&message["tool_calls"]).is_empty() && list(&message["tools"]).is_empty();
            if message.get("role").is_some() && blank && bare {
                problems.push(format!("message {index} is empty"));
            }
            for block in list(content) {
                if block["text"].as_str().is_some_and(|text| text.trim().is_empty()) {
                    problems.push(format!("message {index} has an empty text block"));
                }
                if block["type"] == "thinking" && block["signature"].as_str().is_none_or(str::is_empty) {
                    problems.push(format!("message {index} has unsigned thinking"));
                }
                let images = list(&block["content"]).iter().any(|part| part["type"] != "text");
                if block["is_error"] == true && images {
                    problems.push(format!("message {index} has an error result that is not all text"));
                }
            }
            let next = self.messages().get(index + 1);
            if message["type"] == "reasoning" && next.is_none_or(|next| next["role"] == "user") {
                problems.push(format!("reasoning item {index} lacks its following item"));
            }
        }
        let tools = list(&self.body["tools"]);
        for name in self.references().filter(|name| tools.iter().all(|tool| tool["name"] != *name)) {
            problems.push(format!("the reference to {name} names no declared tool"));
        }
        if !tools.is_empty() && self.tool_names().is_empty() {
            problems.push("every tool is deferred".to_owned());
        }
        let marks = String::from_utf8_lossy(&self.raw).matches("\"cache_control\":").count();
        if marks > 4 {
            problems.push(format!("there are {marks} cache marks"));
        }
        problems
    }

    /// Checks that this request only appends to `earlier`, cache marks aside.
    pub fn extends(&self, earlier: &Self) -> Result<(), String> {
        let compare = |what: &str, before: &Value, after: &Value| {
            let (before, after) = (unmarked(before).to_string(), unmarked(after).to_string());
            if before == after { Ok(()) } else { Err(format!("{what} changed from {before} to {after}")) }
        };
        for key in ["model", "tools", "system", "instructions"] {
            compare(key, &earlier.body[key], &self.body[key])?;
        }
        earlier.messages().iter().enumerate().try_for_each(|(index, before)| {
            compare(&format!("message {index}"), before, self.messages().get(index).unwrap_or(&Value::Null))
        })
    }

    fn messages(&self) -> &[Value] {
        let key = if Wire::of(&self.path) == Some(Wire::Responses) { "input" } else { "messages" };
        list(&self.body[key])
    }

    fn references(&self) -> impl Iterator<Item = &str> {
        let blocks = self.messages().iter().flat_map(|message| list(&message["content"]));
        blocks.flat_map(|block| list(&block["content"])).filter_map(|part| part["tool_name"].as_str())
    }

    fn items(&self) -> Vec<Item<'_>> {
        let result = |id, content: &Value| Item::Result { id: string(id), text: texts(content).join("\n") };
        let mut items = Vec::new();
        for message in self.messages() {
            let content = &message["content"];
            match string(message.get("role").unwrap_or(&message["type"])) {
                "system" | "developer" => items.push(Item::System(texts(content).join("\n"))),
                "user" if content.is_string() => items.push(Item::User(string(content))),
                "user" => {
                    items.extend(list(content).iter().filter_map(|block| match block.get("tool_use_id") {
                        Some(id) => Some(result(id, &block["content"])),
                        None => block["text"].as_str().map(Item::User),
                    }))
                }
                "assistant" => {
                    // On Responses, a reply is a run of items, and text may follow a call within it.
                    if Wire::of(&self.path) != Some(Wire::Responses) {
                        items.push(Item::Assistant);
                    }
                    let uses = list(content).iter().filter(|block| block["type"] == "tool_use");
                    let calls = uses.chain(list(&message["tool_calls"]));
                    items.extend(calls.map(|node| Item::Call { id: string(&node["id"]), node }));
                }
                "tool" => items.push(result(&message["tool_call_id"], content)),
                "function_call" | "custom_tool_call" => {
                    items.push(Item::Call { id: string(&message["call_id"]), node: message });
                }
                "function_call_output" | "custom_tool_call_output" => {
                    items.push(result(&message["call_id"], &message["output"]));
                }
                _ => {}
            }
        }
        items
    }

    fn call_problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        let mut seen = HashSet::new();
        let mut open = Vec::new();
        for item in self.items().into_iter().chain([Item::Assistant]) {
            match item {
                Item::Call { id, node } => {
                    let legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
                    if id.is_empty() || id.len() > 64 || !id.chars().all(legal) {
                        problems.push(format!("call id {id:?} is not valid"));
                    }
                    if !seen.insert(id) {
                        problems.push(format!("call id {id} is used twice"));
                    }
                    if !has_valid_input(node) {
                        problems.push(format!("the arguments of call {id} are not a JSON object"));
                    }
                    open.push(id);
                }
                Item::Result { id, text } => {
                    match open.iter().position(|call| *call == id) {
                        Some(position) => drop(open.remove(position)),
                        None => problems.push(format!("result {id} answers no call")),
                    }
                    if text.trim().is_empty() {
                        problems.push(format!("result {id} is empty"));
                    }
                }
                _ => problems.extend(open.drain(..).map(|id| format!("call {id} has no result"))),
            }
        }
        problems
    }
}

fn has_valid_input(call: &Value) -> bool {
    match call.get("function").unwrap_or(call)["arguments"].as_str() {
        Some(text) => serde_json::from_str::<Value>(text).is_ok_and(|value| value.is_object()),
        None if call["type"] == "custom_tool_call" => call["input"].is_string(),
        None => call["input"].is_object(),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn texts(content: &Value) -> Vec<&str> {
    match content.as_str() {
        Some(text) => vec![text],
        None => list(content)
            .iter()
            .filter_map(|block| block.get("tool_name").unwrap_or(&block["text"]).as_str())
            .collect(),
    }
}

/// Drops cache marks, and spells string content as the block that a mark needs.
fn unmarked(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(unmarked).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| *key != "cache_control")
            .map(|(key, value)| match value {
                Value::String(text) if key == "content" => (key, json!([{"type": "text", "text": text}])),
                _ => (key, unmarked(value)),
            })
            .collect(),
        other => other.clone(),
    }
}
