//! The objects of `-o json` and `-o stream-json`. Their field names are Droid's, and a public contract.

use std::path::Path;
use std::time::Duration;

use drover_protocol::{Call, CallInput, Entry, Event, Failover, Outcome, Route, Setup, StopCause, Summary};
use serde_json::{Value, json};

use super::report::Denial;

pub(super) fn init(session_id: &str, cwd: &Path, setup: &Setup) -> Value {
    let tools: Vec<_> = setup.tools.iter().map(|tool| &tool.name).collect();
    json!({"type": "system", "subtype": "init", "cwd": cwd.to_string_lossy(), "session_id": session_id,
        "tools": tools, "model": setup.stands_for.as_ref().unwrap_or(&setup.model), "reasoning_effort": setup.effort})
}

/// The stream's objects for one entry. `ended` is the call that it ends, and the entry that made that call.
/// `agent` is the subagent whose entry it is, or empty.
pub(super) fn events(agent: &str, entry: &Entry, ended: Option<&(Call, u64)>) -> Vec<Value> {
    let id = entry.seq.to_string();
    let tool_call = |call: &Call| {
        json!({"type": "tool_call", "id": call.id, "messageId": id, "toolId": call.name, "toolName": call.name,
            "parameters": parameters(call)})
    };
    let mut events = Vec::new();
    match (&entry.event, ended) {
        (Event::Prompted(prompt), _) => {
            events.push(json!({"type": "message", "role": "user", "id": id, "text": prompt.text}));
        }
        (Event::Replied { reply, .. }, _) => {
            if !reply.reasoning.is_empty() {
                events.push(json!({"type": "reasoning", "id": id, "text": reply.reasoning}));
            }
            if !reply.text.is_empty() {
                events.push(json!({"type": "message", "role": "assistant", "id": id, "text": reply.text}));
            }
            events.extend(reply.calls.iter().map(tool_call));
        }
        (Event::Called { parent, call }, _) => events.push(with(tool_call(call), "parentId", json!(parent))),
        (Event::CallEnded { outcome, text, .. }, Some((call, made_by))) => {
            let result = json!({"type": "tool_result", "id": call.id, "messageId": made_by.to_string(),
                "toolId": call.name, "isError": *outcome != Outcome::Ok});
            events.push(match outcome {
                Outcome::Ok => with(result, "value", json!(text)),
                _ => with(result, "error", json!({"type": outcome, "message": text})),
            });
        }
        (Event::CallStarted { id, unconfined: true, .. }, _) => {
            events.push(json!({"type": "unconfined", "id": id}))
        }
        (Event::Asked { id, question }, _) => {
            events.push(json!({"type": "question", "id": id, "question": question}))
        }
        (Event::JobStarted(job), _) => {
            events.push(json!({"type": "job_started", "id": job.id, "description": job.description, "service": job.service}));
        }
        (Event::JobEnded { id, outcome, text, .. }, _) => {
            events.push(
                json!({"type": "job_ended", "id": id, "isError": *outcome != Outcome::Ok, "text": text}),
            );
        }
        (Event::Routed(route), _) => events.push(with(json!(route), "type", json!("route"))),
        (Event::FailedOver(failover), _) => events.push(with(json!(failover), "type", json!("failover"))),
        (Event::Compacted { .. }, _) => events.push(json!({"type": "compacted", "id": id})),
        _ => {}
    }
    if !agent.is_empty() {
        // Wrapped, so that a program which reads the session's own messages never mistakes these for them.
        events = events
            .into_iter()
            .map(|event| json!({"type": "subagent", "agent": agent, "event": event}))
            .collect();
    }
    events.into_iter().map(|event| with(event, "timestamp", json!(entry.at))).collect()
}

/// The answer; bare JSON when a schema was asked for.
pub(super) fn answer(summary: &Summary) -> String {
    summary
        .output
        .as_ref()
        .map_or_else(|| summary.answer.clone(), |_| drover_kernel::bare_json(&summary.answer).into())
}

/// How a run ended.
pub(super) struct Ending<'a> {
    /// Absent when drover itself could not go on.
    pub(super) cause: Option<StopCause>,
    pub(super) detail: &'a str,
    pub(super) summary: &'a Summary,
    pub(super) denied: &'a [Denial],
    pub(super) routes: &'a [Route],
    pub(super) failovers: &'a [Failover],
    pub(super) took: Duration,
}

impl Ending<'_> {
    pub(super) fn result(&self) -> Value {
        let subtype = match self.cause {
            Some(StopCause::Completed) => "success",
            Some(StopCause::MaxTurns) => "error_max_turns",
            Some(StopCause::MaxBudget) => "error_max_budget_usd",
            _ => "error_during_execution",
        };
        let result = if self.failed() { self.detail.to_owned() } else { answer(self.summary) };
        self.with_totals(json!({"type": "result", "subtype": subtype, "is_error": self.failed(),
            "duration_ms": self.took.as_millis(), "num_turns": self.summary.replies, "result": result}))
    }

    pub(super) fn last_events(&self) -> Vec<Value> {
        let now = jiff::Timestamp::now().as_millisecond();
        let source = if self.cause.is_some() { "agent_loop" } else { "cli" };
        let error = json!({"type": "error", "source": source, "message": self.detail, "timestamp": now});
        let completion = self.with_totals(json!({"type": "completion", "finalText": answer(self.summary),
            "numTurns": self.summary.replies, "durationMs": self.took.as_millis(), "timestamp": now}));
        self.failed().then_some(error).into_iter().chain([completion]).collect()
    }

    fn failed(&self) -> bool {
        self.cause != Some(StopCause::Completed)
    }

    fn with_totals(&self, mut object: Value) -> Value {
        let denial = |Denial { call, reason }: &Denial| json!({"tool_name": call.name, "tool_use_id": call.id, "tool_input": parameters(call), "reason": reason});
        object["usage"] = json!(self.summary.usage);
        object["total_cost_usd"] = json!(self.summary.cost_usd);
        object["spend"] = json!(self.summary.spend);
        object["stop_reason"] = self.cause.map_or(json!("error"), |cause| json!(cause));
        object["permission_denials"] = self.denied.iter().map(denial).collect();
        if !self.routes.is_empty() {
            object["routes"] = json!(self.routes);
        }
        if !self.failovers.is_empty() {
            object["failovers"] = json!(self.failovers);
        }
        if let Some(output) = &self.summary.output {
            object["structured_output"] = output.clone();
        }
        object
    }
}

fn parameters(call: &Call) -> Value {
    match &call.input {
        CallInput::Json(arguments) => arguments.clone(),
        CallInput::Text(text) | CallInput::Broken(text) => json!({"input": text}),
    }
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}
