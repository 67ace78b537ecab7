//! Writes a Responses request.

use drover_protocol::{ToolInput, ToolSpec};
use serde::Serialize;
use serde_json::{Value, json};

use crate::body::{Section, Writer};
use crate::catalogue::{Reasoning, nearest_level};
use crate::dialect;
use crate::history::{Answer, Arguments, PastCall, Picture, Piece, Turn};
use crate::wire::{Plan, revealed, schema, string};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Tool<'a> {
    Function { name: &'a str, description: &'a str, parameters: &'a Value, strict: bool },
    Custom { name: &'a str, description: &'a str, format: Format<'a> },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Format<'a> {
    Text,
    Grammar { syntax: &'static str, definition: &'a str },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message { role: &'static str, content: Output<'a> },
    FunctionCall { call_id: &'a str, name: &'a str, arguments: String },
    CustomToolCall { call_id: &'a str, name: &'a str, input: &'a str },
    FunctionCallOutput { call_id: &'a str, output: Output<'a> },
    CustomToolCallOutput { call_id: &'a str, output: Output<'a> },
    ApplyPatchCallOutput { call_id: &'a str, status: &'static str, output: Output<'a> },
    AdditionalTools { role: &'static str, tools: Vec<Tool<'a>> },
    ToolSearchOutput { call_id: &'a str, execution: &'static str, status: &'static str, tools: [Value; 0] },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    InputText { text: &'a str },
    InputImage { image_url: &'a Picture<'a>, detail: &'static str },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(std::borrow::Cow<'a, str>),
    Parts(Vec<Content<'a>>),
}

pub(crate) fn write(plan: &Plan<'_>, out: &mut Writer) {
    out.loose_field("store", false);
    if let Some(cap) = plan.output_cap {
        out.loose_field("max_output_tokens", cap);
    }
    if plan.odds {
        out.loose_field("include", ["message.output_text.logprobs"]);
        out.loose_field("top_logprobs", crate::odds::ALTERNATIVES);
    } else if plan.model.reasoning() != Some(Reasoning::Unable) {
        out.loose_field("include", ["reasoning.encrypted_content"]);
    }
    if let Some(reasoning) = reasoning(plan) {
        out.field(Section::Options, "reasoning", reasoning);
    }
    if let Some(key) = plan.short_cache_key() {
        out.field(Section::Options, "prompt_cache_key", key);
    }
    let freeform = plan.model.has_freeform_tools();
    out.tools(&plan.setup.tools, |tool| declare(tool, freeform));
    out.list("input", |out| {
        // Not `instructions`, which recent models put after the input, where it is never cached.
        if let Some(text) = plan.system() {
            out.item(
                Section::System,
                Item::Message {
                    role: "developer",
                    content: Output::Parts(vec![Content::InputText { text }]),
                },
            );
        }
        let mut before = None;
        for turn in &plan.history.turns {
            items(turn, before.replace(turn), freeform, out);
        }
    });
}

fn reasoning(plan: &Plan<'_>) -> Option<Value> {
    let levels = match plan.model.reasoning() {
        Some(Reasoning::Levels(levels)) => levels,
        Some(Reasoning::Unable) => return None,
        Some(Reasoning::Budget) | None => plan.setup.effort.map(|_| dialect::PLAIN.levels)?,
    };
    Some(match plan.setup.effort.and_then(|effort| nearest_level(levels, effort)) {
        Some(level) => json!({"effort": level, "summary": "auto"}),
        None => json!({"summary": "auto"}),
    })
}

fn declare(tool: &ToolSpec, freeform: bool) -> Tool<'_> {
    let ToolSpec { name, description, input } = tool;
    match input {
        ToolInput::Text { grammar } if freeform => {
            let lark = |definition| Format::Grammar { syntax: "lark", definition };
            Tool::Custom { name, description, format: grammar.as_deref().map_or(Format::Text, lark) }
        }
        // Left out, `strict` would mean "try", which makes every optional parameter required.
        _ => Tool::Function { name, description, parameters: schema(tool), strict: false },
    }
}

fn items(turn: &Turn<'_>, before: Option<&Turn<'_>>, freeform: bool, out: &mut Writer) {
    let mut push = |item: Item<'_>| out.item(Section::Messages, item);
    match turn {
        Turn::User(pieces) => {
            push(Item::Message { role: "user", content: Output::Parts(pieces.iter().map(content).collect()) })
        }
        Turn::Rebuilt { text, calls } => {
            if !text.is_empty() {
                // As parts, it would need the id and the status that only the server can give.
                push(Item::Message { role: "assistant", content: Output::Text((*text).into()) });
            }
            calls.iter().for_each(|past| push(call(past, freeform)));
        }
        Turn::Results(answers) => {
            answers.iter().for_each(|answer| push(output(answer, call_type(before, &answer.id, freeform))));
            let tools: Vec<_> = revealed(answers).map(|tool| declare(tool, freeform)).collect();
            if !tools.is_empty() {
                push(Item::AdditionalTools { role: "developer", tools });
            }
        }
        Turn::Native(items) => items.iter().for_each(|item| out.item(Section::Messages, item)),
    }
}

fn content<'a>(piece: &'a Piece<'a>) -> Content<'a> {
    match piece {
        Piece::Text(text) => Content::InputText { text },
        Piece::Image(image_url) => Content::InputImage { image_url, detail: "auto" },
    }
}

/// It has no item `id`, since one that comes without its reasoning is refused.
fn call<'a>(call: &'a PastCall<'_>, freeform: bool) -> Item<'a> {
    let (call_id, name) = (&*call.id, &*call.name);
    match call.input {
        Arguments::Text { input } if freeform => Item::CustomToolCall { call_id, name, input },
        input => Item::FunctionCall { call_id, name, arguments: input.to_json() },
    }
}

/// The type of the item that made a call, which its output has to match.
fn call_type<'a>(reply: Option<&'a Turn<'_>>, id: &str, freeform: bool) -> &'a str {
    let is_raw = |call: &PastCall<'_>| call.id == id && matches!(call.input, Arguments::Text { .. });
    match reply {
        Some(Turn::Native(items)) => {
            items.iter().find(|item| item["call_id"] == id).map_or("", |item| string(&item["type"]))
        }
        Some(Turn::Rebuilt { calls, .. }) if freeform && calls.iter().any(is_raw) => "custom_tool_call",
        _ => "function_call",
    }
}

fn output<'a>(answer: &'a Answer<'a>, call_type: &str) -> Item<'a> {
    let call_id = &*answer.id;
    let output = if answer.pieces.iter().any(Piece::is_image) {
        Output::Parts(answer.pieces.iter().map(content).collect())
    } else {
        Output::Text(Piece::joined(&answer.pieces))
    };
    match call_type {
        "custom_tool_call" => Item::CustomToolCallOutput { call_id, output },
        "apply_patch_call" => Item::ApplyPatchCallOutput {
            call_id,
            status: if answer.is_error { "failed" } else { "completed" },
            output,
        },
        "tool_search_call" => {
            Item::ToolSearchOutput { call_id, execution: "client", status: "completed", tools: [] }
        }
        _ => Item::FunctionCallOutput { call_id, output },
    }
}
