//! Reads a Converse stream, whose frames have each become an object with one key.

use std::collections::BTreeMap;

use drover_protocol::{Call, CallInput, Finish, Reply, Usage};
use serde_json::{Value, json};

use crate::wire::{
    Flow, Reader, Sink, distinct_id, legal_name, parse_arguments, show_reasoning, show_text, string,
};

#[derive(Default)]
pub(crate) struct Stream {
    blocks: BTreeMap<u64, Block>,
    finish: Option<Finish>,
    usage: Usage,
}

/// Only a call announces itself, so what a block is shows in what it gathers.
#[derive(Default)]
struct Block {
    text: String,
    reasoning: String,
    signature: String,
    redacted: String,
    /// Its id and name.
    call: Option<(String, String)>,
    input: String,
}

impl Reader for Stream {
    fn event(&mut self, event: Value, progress: Sink<'_>) -> Flow {
        let Some((kind, event)) = event.as_object().and_then(|event| event.iter().next()) else {
            return Flow::More;
        };
        let index = event["contentBlockIndex"].as_u64().unwrap_or(0);
        match kind.as_str() {
            "contentBlockStart" => {
                let call = event["start"]
                    .get("toolUse")
                    .map(|call| (string(&call["toolUseId"]).into(), string(&call["name"]).into()));
                self.blocks.entry(index).or_default().call = call;
            }
            "contentBlockDelta" => self.blocks.entry(index).or_default().grow(&event["delta"], progress),
            "messageStop" => {
                self.finish = Some(match string(&event["stopReason"]) {
                    "max_tokens" => Finish::OutputLimit,
                    "model_context_window_exceeded" => Finish::WindowFull,
                    "guardrail_intervened" | "content_filtered" | "refusal" => Finish::Refused,
                    "malformed_tool_use" => {
                        return Flow::Failed(
                            json!({"code": "tool_use_failed", "message": "malformed_tool_use"}),
                        );
                    }
                    _ => Finish::Complete,
                });
            }
            "metadata" if self.finish.is_some() => {
                let count = |field: &str| event["usage"][field].as_u64().unwrap_or(0);
                self.usage = Usage {
                    input_tokens: count("inputTokens"),
                    output_tokens: count("outputTokens"),
                    cache_read_input_tokens: count("cacheReadInputTokens"),
                    cache_creation_input_tokens: count("cacheWriteInputTokens"),
                };
                return Flow::Done;
            }
            _ => {}
        }
        Flow::More
    }

    fn may_end(&self, _orderly: bool) -> bool {
        self.finish.is_some()
    }

    fn finish(self: Box<Self>) -> Reply {
        let mut reply =
            Reply { finish: self.finish.unwrap_or_default(), usage: self.usage, ..Reply::default() };
        let (count, is_cut) = (self.blocks.len(), reply.finish != Finish::Complete);
        for (position, block) in self.blocks.into_values().enumerate() {
            block.add_to(&mut reply, is_cut && position + 1 == count);
        }
        // Reasoning that leads to nothing was cut off, and a message may not end with it.
        while reply.native.pop_if(|block| block.get("reasoningContent").is_some()).is_some() {}
        reply
    }
}

impl Block {
    fn grow(&mut self, delta: &Value, progress: Sink<'_>) {
        let (text, reasoning) = (string(&delta["text"]), &delta["reasoningContent"]);
        show_text(progress, text);
        show_reasoning(progress, string(&reasoning["text"]));
        self.text += text;
        self.reasoning += string(&reasoning["text"]);
        self.signature += string(&reasoning["signature"]);
        self.redacted += string(&reasoning["redactedContent"]);
        self.input += string(&delta["toolUse"]["input"]);
    }

    fn add_to(self, reply: &mut Reply, maybe_cut: bool) {
        reply.text += &self.text;
        reply.reasoning += &self.reasoning;
        // Reasoning without a signature is another maker's, which refuses to have it back.
        if !self.signature.is_empty() {
            reply.native.push(json!({"reasoningContent": {"reasoningText": {"text": self.reasoning, "signature": self.signature}}}));
        }
        reply.native.extend(
            (!self.redacted.is_empty())
                .then(|| json!({"reasoningContent": {"redactedContent": self.redacted}})),
        );
        reply.native.extend((!self.text.trim().is_empty()).then(|| json!({"text": self.text})));
        if let Some((id, name)) = self.call {
            let (id, input) = (distinct_id(&id, &reply.calls), parse_arguments(&self.input, maybe_cut));
            let replayed = if let CallInput::Json(value) = &input { value.clone() } else { json!({}) };
            reply
                .native
                .push(json!({"toolUse": {"toolUseId": id, "name": legal_name(&name), "input": replayed}}));
            reply.calls.push(Call { id, name, input });
        }
    }
}
