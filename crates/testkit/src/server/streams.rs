//! Writes a scripted reply as the event stream of each wire.

use serde_json::{Value, json};

use super::step::{Call, Ending, Reply};
use super::{Recorded, Wire};

const OUTPUT_TOKENS: u64 = 20;

/// The stream, and the offset at which a cut falls. `number` makes ids differ between replies.
pub(super) fn encode(wire: Wire, reply: &Reply, request: &Recorded, number: usize) -> (Vec<u8>, usize) {
    let usage = reply.usage.unwrap_or((request.raw.len() as u64 / 4, OUTPUT_TOKENS));
    let mut stream =
        Stream { text: String::new(), cut: 0, number, usage, logprobs: logprobs(reply, request) };
    match wire {
        Wire::Messages => stream.messages(reply),
        Wire::Responses => stream.responses(reply),
        Wire::Chat => stream.chat(reply),
    }
    (stream.text.into_bytes(), stream.cut)
}

struct Stream {
    text: String,
    cut: usize,
    number: usize,
    usage: (u64, u64),
    logprobs: Option<Value>,
}

fn logprobs(reply: &Reply, request: &Recorded) -> Option<Value> {
    let entry = |(token, chance): &(String, f64)| json!({"token": token, "logprob": chance.ln()});
    let mut drawn = entry(reply.odds.iter().find(|(token, _)| *token == reply.text)?);
    drawn["top_logprobs"] =
        reply.odds.iter().take(request.body["top_logprobs"].as_u64()? as usize).map(entry).collect();
    Some(json!([drawn]))
}

impl Stream {
    fn event(&mut self, kind: &str, mut fields: Value) {
        fields["type"] = kind.into();
        self.text.push_str(&format!("event: {kind}\ndata: {fields}\n\n"));
    }

    fn in_halves(&mut self, text: &str, mut send: impl FnMut(&mut Self, &str)) {
        let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
        send(self, first);
        self.cut = self.text.len();
        send(self, second);
    }

    fn id(&self, prefix: &str, index: usize) -> String {
        format!("{prefix}_{}_{index}", self.number)
    }

    fn messages(&mut self, reply: &Reply) {
        let (input, output) = self.usage;
        let usage = json!({"input_tokens": input, "output_tokens": 1});
        let message = json!({"id": self.id("msg", 0), "role": "assistant", "content": [], "usage": usage});
        self.event("message_start", json!({"message": message}));

        let mut blocks = Vec::new();
        if !reply.reasoning.is_empty() {
            let start = json!({"type": "thinking", "thinking": "", "signature": ""});
            blocks.push((start, "thinking_delta", "thinking", reply.reasoning.clone()));
        }
        if !reply.text.is_empty() {
            blocks.push((json!({"type": "text", "text": ""}), "text_delta", "text", reply.text.clone()));
        }
        for (index, call) in reply.calls.iter().enumerate() {
            let id = self.id("toolu", index);
            let start = json!({"type": "tool_use", "id": id, "name": call.name, "input": {}});
            blocks.push((start, "input_json_delta", "partial_json", json_arguments(call)));
        }
        for (index, (start, kind, field, text)) in blocks.into_iter().enumerate() {
            self.event("content_block_start", json!({"index": index, "content_block": start}));
            self.in_halves(&text, |stream, half| {
                let delta = json!({"type": kind, field: half});
                stream.event("content_block_delta", json!({"index": index, "delta": delta}));
            });
            if field == "thinking" {
                let delta = json!({"type": "signature_delta", "signature": self.id("signature", index)});
                self.event("content_block_delta", json!({"index": index, "delta": delta}));
            }
            self.event("content_block_stop", json!({"index": index}));
        }

        let reason = match reply.ending {
            Ending::Complete if reply.calls.is_empty() => "end_turn",
            Ending::Complete => "tool_use",
            Ending::OutputLimit => "max_tokens",
            Ending::Refusal => "refusal",
        };
        let usage = json!({"output_tokens": output});
        self.event("message_delta", json!({"delta": {"stop_reason": reason}, "usage": usage}));
        self.event("message_stop", json!({}));
    }

    fn responses(&mut self, reply: &Reply) {
        let mut response = json!({"id": self.id("resp", 0), "status": "in_progress", "output": []});
        self.event("response.created", json!({"response": response}));

        let at_limit = reply.ending == Ending::OutputLimit;
        let items = self.response_items(reply);
        let count = items.len();
        let mut output = Vec::new();
        for (index, (mut item, delta, text)) in items.into_iter().enumerate() {
            let mut start = json!({"status": "in_progress"});
            for key in ["type", "id", "call_id", "name", "role"] {
                if let Some(value) = item.get(key) {
                    start[key] = value.clone();
                }
            }
            self.event("response.output_item.added", json!({"output_index": index, "item": start}));
            self.in_halves(text, |stream, half| {
                let fields = json!({"output_index": index, "item_id": item["id"], "delta": half});
                stream.event(&format!("response.{delta}.delta"), fields);
            });
            if let Some(logprobs) = self.logprobs.take_if(|_| delta == "output_text") {
                self.event("response.output_text.done", json!({"text": text, "logprobs": logprobs}));
            }
            let whole_call = item["type"] == "function_call" && serde_json::from_str::<Value>(text).is_ok();
            if at_limit && index + 1 == count && !whole_call {
                item["status"] = "incomplete".into();
            } else if item["type"] != "reasoning" {
                item["status"] = "completed".into();
            }
            self.event("response.output_item.done", json!({"output_index": index, "item": item}));
            output.push(item);
        }

        let status = if at_limit { "incomplete" } else { "completed" };
        response["status"] = status.into();
        response["output"] = output.into();
        response["usage"] = json!({"input_tokens": self.usage.0, "output_tokens": self.usage.1});
        if at_limit {
            response["incomplete_details"] = json!({"reason": "max_output_tokens"});
        }
        self.event(&format!("response.{status}"), json!({"response": response}));
    }

    /// Each finished item, with the name of its delta event and the text that streams in it.
    fn response_items<'a>(&self, reply: &'a Reply) -> Vec<(Value, &'static str, &'a str)> {
        let mut items = Vec::new();
        if !reply.reasoning.is_empty() {
            let item = json!({
                "type": "reasoning",
                "id": self.id("rs", 0),
                "summary": [{"type": "summary_text", "text": reply.reasoning}],
                "encrypted_content": self.id("encrypted", 0),
            });
            items.push((item, "reasoning_summary_text", reply.reasoning.as_str()));
        }
        if !reply.text.is_empty() {
            let (delta, part) = match reply.ending {
                Ending::Refusal => ("refusal", json!({"type": "refusal", "refusal": reply.text})),
                _ => ("output_text", json!({"type": "output_text", "text": reply.text, "annotations": []})),
            };
            let item =
                json!({"type": "message", "id": self.id("msg", 0), "role": "assistant", "content": [part]});
            items.push((item, delta, &reply.text));
        }
        for (index, call) in reply.calls.iter().enumerate() {
            let (kind, prefix, field, delta) = if call.freeform {
                ("custom_tool_call", "ctc", "input", "custom_tool_call_input")
            } else {
                ("function_call", "fc", "arguments", "function_call_arguments")
            };
            let item = json!({
                "type": kind,
                "id": self.id(prefix, index),
                "call_id": self.id("call", index),
                "name": call.name,
                field: call.input,
            });
            items.push((item, delta, &call.input));
        }
        items
    }

    fn chat(&mut self, reply: &Reply) {
        self.chunk(json!({"role": "assistant", "content": ""}), None);
        let text_field = if reply.ending == Ending::Refusal { "refusal" } else { "content" };
        for (field, text) in [("reasoning_content", &reply.reasoning), (text_field, &reply.text)] {
            if !text.is_empty() {
                self.in_halves(text, |stream, half| stream.chunk(json!({field: half}), None));
            }
        }
        for (index, call) in reply.calls.iter().enumerate() {
            let function = json!({"name": call.name, "arguments": ""});
            let start = json!({"index": index, "id": self.id("call", index), "type": "function", "function": function});
            self.chunk(json!({"tool_calls": [start]}), None);
            self.in_halves(&json_arguments(call), |stream, half| {
                stream
                    .chunk(json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]}), None);
            });
        }
        let finish = match reply.ending {
            Ending::OutputLimit => "length",
            _ if reply.calls.is_empty() => "stop",
            _ => "tool_calls",
        };
        self.chunk(json!({}), Some(finish));
        let usage = json!({"prompt_tokens": self.usage.0, "completion_tokens": self.usage.1});
        self.text.push_str(&format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [], "usage": usage})));
    }

    fn chunk(&mut self, delta: Value, finish: Option<&str>) {
        let mut chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
        if let Some(logprobs) = self.logprobs.take_if(|_| finish.is_some()) {
            chunk["choices"][0]["logprobs"] = json!({"content": logprobs});
        }
        self.text.push_str(&format!("data: {chunk}\n\n"));
    }
}

fn json_arguments(call: &Call) -> String {
    if call.freeform { json!({"input": call.input}).to_string() } else { call.input.clone() }
}
