//! A session in Harbor's Agent Trajectory Interchange Format, with its subagents' inside it.

use std::ops::ControlFlow;

use drover_engine::Stored;
use drover_protocol::{Call, CallInput, Entry, Event, Usage};
use serde_json::{Value, json};

use crate::exit::Failure;

#[derive(Default)]
struct Trajectory {
    agent: Value,
    steps: Vec<Value>,
    /// The place of the latest reply among the steps.
    reply: usize,
    usage: Usage,
    cost_usd: f64,
}

pub(super) fn of(stored: &Stored) -> Result<Value, Failure> {
    let mut own = Trajectory {
        agent: json!({"name": "drover", "version": env!("CARGO_PKG_VERSION")}),
        ..Trajectory::default()
    };
    stored.read_conversation(|entry| {
        own.take(&entry);
        ControlFlow::Continue(())
    })?;
    if own.steps.is_empty() {
        return Err(Failure::usage(format!("the session {} has no steps", stored.id)));
    }
    let Trajectory { agent, steps, usage, cost_usd, .. } = own;
    let totals = json!({
        "total_prompt_tokens": usage.prompt_tokens(), "total_completion_tokens": usage.output_tokens,
        "total_cached_tokens": usage.cache_read_input_tokens, "total_cost_usd": cost_usd, "total_steps": steps.len(),
    });
    let subagents: Vec<_> = stored.agents().iter().flat_map(of).collect();
    Ok(json!({
        "schema_version": "ATIF-v1.8", "session_id": stored.id, "trajectory_id": stored.id, "agent": agent, "steps": steps,
        "final_metrics": totals, "subagent_trajectories": Some(subagents).filter(|all| !all.is_empty()),
    }))
}

impl Trajectory {
    fn take(&mut self, Entry { at, event, .. }: &Entry) {
        let said = |source: &str, text: &str| json!({"source": source, "message": text});
        let mut step = match event {
            Event::Configured(setup) => {
                self.agent["model_name"] = json!(setup.model);
                said("system", &setup.system)
            }
            Event::Prompted(prompt) => said("user", &prompt.text),
            Event::Delivered { context } if !context.is_empty() => said(
                "system",
                &context.iter().map(|change| change.text.as_str()).collect::<Vec<_>>().join("\n\n"),
            ),
            Event::Noticed { text, .. }
            | Event::Briefed { text }
            | Event::Compacted { text, .. }
            | Event::JobEnded { text, .. }
                if !text.is_empty() =>
            {
                said("system", text)
            }
            Event::Replied { reply, .. } => {
                self.spend(reply.usage, reply.cost_usd.unwrap_or_default());
                self.reply = self.steps.len();
                let metrics = json!({
                    "prompt_tokens": reply.usage.prompt_tokens(), "completion_tokens": reply.usage.output_tokens,
                    "cached_tokens": reply.usage.cache_read_input_tokens, "cost_usd": reply.cost_usd,
                });
                json!({
                    "source": "agent", "model_name": reply.model, "message": reply.text, "metrics": metrics,
                    "reasoning_content": Some(&reply.reasoning).filter(|text| !text.is_empty()),
                    "tool_calls": Some(reply.calls.iter().map(call).collect::<Vec<_>>()).filter(|calls| !calls.is_empty()),
                })
            }
            Event::Spent(spend) => return self.spend(spend.usage, spend.cost_usd),
            Event::CallEnded { id, text, .. } => return self.observe(id, text),
            _ => return,
        };
        step["step_id"] = json!(self.steps.len() + 1);
        step["timestamp"] = json!(jiff::Timestamp::from_millisecond(*at).unwrap_or_default().to_string());
        self.steps.push(step);
    }

    fn spend(&mut self, usage: Usage, cost_usd: f64) {
        self.usage += usage;
        self.cost_usd += cost_usd;
    }

    /// The model never sees the result of a script's call, so that is no observation.
    fn observe(&mut self, id: &str, text: &str) {
        let is_own = |step: &&mut Value| {
            step["tool_calls"].as_array().is_some_and(|calls| calls.iter().any(|it| it["tool_call_id"] == id))
        };
        if let Some(step) = self.steps.get_mut(self.reply).filter(is_own) {
            let mut results =
                step["observation"]["results"].as_array_mut().map(std::mem::take).unwrap_or_default();
            results.push(json!({"source_call_id": id, "content": text}));
            step["observation"]["results"] = results.into();
        }
    }
}

fn call(Call { id, name, input }: &Call) -> Value {
    let arguments = match input {
        CallInput::Json(arguments) if arguments.is_object() => arguments.clone(),
        CallInput::Json(other) => json!({"input": other}),
        CallInput::Text(text) | CallInput::Broken(text) => json!({"input": text}),
    };
    json!({"tool_call_id": id, "function_name": name, "arguments": arguments})
}
