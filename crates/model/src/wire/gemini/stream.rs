//! Reads a Gemini stream.

use drover_protocol::{Call, CallInput, Finish, Reply, Usage};
use serde_json::{Value, json};

use crate::wire::{
    Flow, Reader, Sink, append, distinct_id, list, show_reasoning, show_text, string, usage_within,
};

#[derive(Default)]
pub(crate) struct Stream {
    /// Each is an object.
    parts: Vec<Value>,
    /// The stream has no last event of its own, so this says that the reply is whole.
    finish: Option<Finish>,
    /// Why it was refused, in the provider's word.
    ground: String,
    usage: Usage,
}

impl Reader for Stream {
    fn event(&mut self, event: Value, progress: Sink<'_>) -> Flow {
        if let Some(counts) = event.get("usageMetadata").filter(|counts| counts["promptTokenCount"].is_u64())
        {
            self.usage = usage_within(
                &counts["promptTokenCount"],
                &counts["cachedContentTokenCount"],
                &Value::Null,
                &counts["candidatesTokenCount"],
            );
            let thoughts = counts["thoughtsTokenCount"].as_u64().unwrap_or(0);
            self.usage.output_tokens = self.usage.output_tokens.saturating_add(thoughts);
        }
        if let Some(ground) = event["promptFeedback"]["blockReason"].as_str() {
            (self.finish, self.ground) = (Some(Finish::Refused), ground.into());
        }
        let candidate = &event["candidates"][0];
        list(&candidate["content"]["parts"])
            .iter()
            .filter(|part| part.is_object())
            .for_each(|part| self.add(part, progress));
        self.finish = Some(match string(&candidate["finishReason"]) {
            "" => return Flow::More,
            "STOP" => Finish::Complete,
            "MAX_TOKENS" | "CONTINUATION" => Finish::OutputLimit,
            reason @ ("MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL") => {
                return Flow::Failed(
                    json!({"code": "tool_use_failed", "message": reason, "failed_generation": string(&candidate["finishMessage"])}),
                );
            }
            reason @ ("MISSING_THOUGHT_SIGNATURE" | "MALFORMED_RESPONSE" | "OTHER") => {
                return Flow::Failed(json!({"message": reason}));
            }
            ground => {
                self.ground = ground.into();
                Finish::Refused
            }
        });
        Flow::More
    }

    fn may_end(&self, _orderly: bool) -> bool {
        self.finish.is_some()
    }

    fn finish(self: Box<Self>) -> Reply {
        let mut reply =
            Reply { finish: self.finish.unwrap_or_default(), usage: self.usage, ..Reply::default() };
        for part in &self.parts {
            let into = if is_thought(part) { &mut reply.reasoning } else { &mut reply.text };
            into.push_str(string(&part["text"]));
            if let Some(call) = part.get("functionCall") {
                let input = CallInput::Json(
                    call.get("args").filter(|args| args.is_object()).cloned().unwrap_or(json!({})),
                );
                reply.calls.push(Call {
                    id: distinct_id(string(&call["id"]), &reply.calls),
                    name: string(&call["name"]).into(),
                    input,
                });
            }
        }
        if !reply.text.trim().is_empty() || !reply.calls.is_empty() {
            reply.native = self.parts;
        } else if !self.ground.is_empty() {
            reply.text = format!("Gemini gave no answer, on the ground of {}.", self.ground);
        }
        reply
    }
}

impl Stream {
    /// Pieces of one text are joined, but a part that is signed must go back just as it came.
    fn add(&mut self, part: &Value, progress: Sink<'_>) {
        let text = string(&part["text"]);
        if is_thought(part) {
            show_reasoning(progress, text)
        } else {
            show_text(progress, text)
        }
        let is_plain = |part: &Value| part["text"].is_string() && part.get("thoughtSignature").is_none();
        match self.parts.last_mut() {
            _ if is_plain(part) && text.is_empty() => {}
            Some(last) if is_plain(last) && is_plain(part) && is_thought(last) == is_thought(part) => {
                append(last, "text", text)
            }
            _ => self.parts.push(part.clone()),
        }
    }
}

fn is_thought(part: &Value) -> bool {
    part["thought"] == true
}
