//! Reads a Chat Completions stream.

use drover_protocol::{Call, Finish, Reply};
use serde_json::{Value, json};

use super::calls::{Draft, absorb};
use crate::dialect::Replay;
use crate::wire::{
    Flow, Reader, Sink, append, distinct_id, legal_name, list, parse_arguments, replayable_arguments,
    show_reasoning, show_text, string, usage_within,
};

pub(crate) struct Stream {
    replay: Replay,
    reply: Reply,
    /// The field in which the reasoning came, and in which it goes back.
    reasoning_field: Option<&'static str>,
    /// OpenRouter's signed form of the reasoning. Each is an object.
    details: Vec<Value>,
    calls: Vec<Draft>,
    finish: Option<Finish>,
    refused: bool,
}

impl Reader for Stream {
    fn event(&mut self, event: Value, progress: Sink<'_>) -> Flow {
        let choice = &event["choices"][0];
        self.delta(&choice["delta"], progress);
        let places = [&event["usage"], &choice["usage"], &event["x_groq"]["usage"]];
        if let Some(usage) = places.into_iter().find(|usage| usage.is_object()) {
            self.count(usage);
        }
        self.finish = Some(match string(&choice["finish_reason"]) {
            "" => return Flow::More,
            "length" => Finish::OutputLimit,
            "model_context_window_exceeded" | "model_length" => Finish::WindowFull,
            "content_filter" | "sensitive" => Finish::Refused,
            reason @ ("error" | "network_error" | "insufficient_system_resource") => {
                let unexplained = || json!({"message": format!("the reply ended with `{reason}`")});
                return Flow::Failed(choice.get("error").cloned().unwrap_or_else(unexplained));
            }
            _ => Finish::Complete,
        });
        // Usage, or even an error, may still follow.
        Flow::More
    }

    /// Without a finish reason, only whole calls show that nothing is missing.
    fn may_end(&self, orderly: bool) -> bool {
        self.finish.is_some() || (orderly && !self.calls.is_empty() && self.calls.iter().all(Draft::is_whole))
    }

    fn finish(self: Box<Self>) -> Reply {
        let Self { replay, mut reply, reasoning_field, details, calls, finish, refused } = *self;
        reply.finish = if refused { Finish::Refused } else { finish.unwrap_or_default() };
        let mut tool_calls = Vec::new();
        for (position, draft) in calls.iter().enumerate() {
            let maybe_cut = reply.finish != Finish::Complete && position + 1 == calls.len();
            let input = parse_arguments(&draft.arguments, maybe_cut);
            let id = distinct_id(&draft.id, &reply.calls);
            let arguments = replayable_arguments(&draft.arguments, &input);
            let function = json!({"name": legal_name(&draft.name), "arguments": arguments});
            tool_calls.push(json!({"id": id, "type": "function", "function": function}));
            reply.calls.push(Call { id, name: draft.name.clone(), input });
        }

        let text = if reply.text.trim().is_empty() { "" } else { reply.text.as_str() };
        if text.is_empty() && tool_calls.is_empty() {
            return reply;
        }
        let mut message = json!({"role": "assistant", "content": text});
        match (replay, reasoning_field) {
            (Replay::Never, _) => {}
            _ if !details.is_empty() => message["reasoning_details"] = details.into(),
            (_, Some(field)) => message[field] = reply.reasoning.as_str().into(),
            (Replay::Required, None) if !tool_calls.is_empty() => message["reasoning_content"] = "".into(),
            (_, None) => {}
        }
        if !tool_calls.is_empty() {
            message["tool_calls"] = tool_calls.into();
        }
        reply.native = vec![message];
        reply
    }
}

impl Stream {
    pub(crate) fn new(replay: Replay) -> Self {
        Self {
            replay,
            reply: Reply::default(),
            reasoning_field: None,
            details: Vec::new(),
            calls: Vec::new(),
            finish: None,
            refused: false,
        }
    }

    fn delta(&mut self, delta: &Value, progress: Sink<'_>) {
        let filled = |field: &&str| !string(&delta[*field]).is_empty();
        if let Some(field) = ["reasoning_content", "reasoning"].into_iter().find(filled) {
            self.reasoning_field = Some(field);
            self.reason(string(&delta[field]), progress);
        }
        for detail in list(&delta["reasoning_details"]).iter().filter(|detail| detail.is_object()) {
            self.detail(detail);
        }
        self.say(string(&delta["content"]), progress);
        // Mistral's content is a list of parts, with the reasoning among them.
        for part in list(&delta["content"]) {
            list(&part["thinking"])
                .iter()
                .for_each(|thought| self.reason(string(&thought["text"]), progress));
            self.say(string(&part["text"]), progress);
        }
        self.refused |= filled(&"refusal");
        self.say(string(&delta["refusal"]), progress);
        list(&delta["tool_calls"]).iter().for_each(|fragment| absorb(&mut self.calls, fragment));
    }

    fn say(&mut self, text: &str, progress: Sink<'_>) {
        self.reply.text.push_str(text);
        show_text(progress, text);
    }

    fn reason(&mut self, text: &str, progress: Sink<'_>) {
        self.reply.reasoning.push_str(text);
        show_reasoning(progress, text);
    }

    /// Text arrives in pieces and its signature after them. Encrypted entries come whole.
    fn detail(&mut self, piece: &Value) {
        let continues = |last: &&mut Value| {
            piece["type"] != "reasoning.encrypted"
                && last["type"] == piece["type"]
                && last["index"] == piece["index"]
        };
        let Some(last) = self.details.last_mut().filter(continues) else {
            return self.details.push(piece.clone());
        };
        for (field, value) in piece.as_object().into_iter().flatten() {
            match (field.as_str(), value) {
                ("text" | "summary", Value::String(more)) => append(last, field, more),
                _ if value.is_null() || value == "" => {}
                _ => last[field] = value.clone(),
            }
        }
    }

    fn count(&mut self, usage: &Value) {
        let cache = &usage["prompt_tokens_details"];
        let places = [&cache["cached_tokens"], &usage["prompt_cache_hit_tokens"], &usage["cached_tokens"]];
        let read = places.into_iter().find(|count| count.is_u64()).unwrap_or(&Value::Null);
        let written = &cache["cache_write_tokens"];
        self.reply.usage = usage_within(&usage["prompt_tokens"], read, written, &usage["completion_tokens"]);
        self.reply.cost_usd = usage["cost"].as_f64().filter(|&cost| cost >= 0.0);
    }
}
