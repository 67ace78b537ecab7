//! Reads a Messages stream.

use drover_protocol::{Call, CallInput, Finish, Reply, Usage};
use serde_json::{Value, json};

use crate::wire::{
    Flow, Reader, Sink, append, distinct_id, parse_arguments, show_reasoning, show_text, string, take,
};

#[derive(Default)]
pub(crate) struct Stream {
    blocks: Vec<Block>,
    finish: Finish,
    /// Why the model declined, when the provider says.
    explanation: String,
    usage: Usage,
}

struct Block {
    index: Option<u64>,
    /// Always an object.
    value: Value,
    input_json: String,
}

impl Reader for Stream {
    fn event(&mut self, mut event: Value, progress: Sink<'_>) -> Flow {
        match string(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" if event["content_block"].is_object() => {
                let value = take(&mut event, "content_block");
                show_text(progress, string(&value["text"]));
                self.blocks.push(Block { index: event["index"].as_u64(), value, input_json: String::new() });
            }
            "content_block_delta" => {
                let index = event["index"].as_u64();
                if let Some(block) = self.blocks.iter_mut().rfind(|block| block.index == index) {
                    block.grow(&event["delta"], progress);
                }
            }
            "message_delta" => {
                self.count(&event["usage"]);
                self.stop(&event["delta"]);
            }
            "message_stop" => return Flow::Done,
            _ => {}
        }
        Flow::More
    }

    fn finish(self: Box<Self>) -> Reply {
        let mut reply = Reply { finish: self.finish, usage: self.usage, ..Reply::default() };
        let count = self.blocks.len();
        for (position, block) in self.blocks.into_iter().enumerate() {
            block.add_to(&mut reply, self.finish != Finish::Complete && position + 1 == count);
        }
        // Thinking that leads to nothing was cut off, and a message may not end with it.
        while reply.native.pop_if(|block| string(&block["type"]).ends_with("thinking")).is_some() {}
        if reply.text.trim().is_empty() {
            reply.text = self.explanation;
        }
        reply
    }
}

impl Stream {
    /// Later counts replace earlier ones.
    fn count(&mut self, usage: &Value) {
        for (field, count) in [
            ("input_tokens", &mut self.usage.input_tokens),
            ("output_tokens", &mut self.usage.output_tokens),
            ("cache_read_input_tokens", &mut self.usage.cache_read_input_tokens),
            ("cache_creation_input_tokens", &mut self.usage.cache_creation_input_tokens),
        ] {
            *count = usage[field].as_u64().unwrap_or(*count);
        }
    }

    fn stop(&mut self, delta: &Value) {
        self.finish = match string(&delta["stop_reason"]) {
            "" => return,
            "max_tokens" => Finish::OutputLimit,
            "model_context_window_exceeded" => Finish::WindowFull,
            "pause_turn" | "compaction" | "server_timeout" => Finish::Paused,
            "refusal" => Finish::Refused,
            _ => Finish::Complete,
        };
        self.explanation = string(&delta["stop_details"]["explanation"]).to_owned();
    }
}

impl Block {
    fn grow(&mut self, delta: &Value, progress: Sink<'_>) {
        let field = match string(&delta["type"]) {
            "text_delta" => "text",
            "thinking_delta" => "thinking",
            "signature_delta" => "signature",
            "compaction_delta" => "content",
            "input_json_delta" => return self.input_json.push_str(string(&delta["partial_json"])),
            "citations_delta" => {
                return match &mut self.value["citations"] {
                    Value::Array(citations) => citations.push(delta["citation"].clone()),
                    none => *none = json!([delta["citation"]]),
                };
            }
            _ => return,
        };
        let more = string(&delta[field]);
        append(&mut self.value, field, more);
        match field {
            "text" => show_text(progress, more),
            "thinking" => show_reasoning(progress, more),
            _ => {}
        }
    }

    fn add_to(mut self, reply: &mut Reply, maybe_cut: bool) {
        match string(&self.value["type"]) {
            "text" => {
                let text = string(&self.value["text"]);
                reply.text.push_str(text);
                if text.trim().is_empty() {
                    return;
                }
            }
            "thinking" => reply.reasoning.push_str(string(&self.value["thinking"])),
            "tool_use" => {
                let input = self.input(maybe_cut);
                let id = distinct_id(string(&self.value["id"]), &reply.calls);
                self.value["id"] = id.as_str().into();
                self.value["input"] =
                    if let CallInput::Json(value) = &input { value.clone() } else { json!({}) };
                reply.calls.push(Call { id, name: string(&self.value["name"]).to_owned(), input });
            }
            // The provider runs these itself, and one that was cut off would never get its result.
            kind if kind.ends_with("_tool_use") => match self.input(maybe_cut) {
                CallInput::Json(value) => self.value["input"] = value,
                _ => return,
            },
            _ => {}
        }
        reply.native.push(self.value);
    }

    fn input(&self, maybe_cut: bool) -> CallInput {
        match &self.value["input"] {
            Value::Object(whole) if self.input_json.is_empty() && !whole.is_empty() => {
                CallInput::Json(whole.clone().into())
            }
            _ => parse_arguments(&self.input_json, maybe_cut),
        }
    }
}
