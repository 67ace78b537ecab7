//! Writes a Messages request.

use drover_protocol::{Effort, ToolSpec};
use serde::Serialize;
use serde_json::{Value, json};

use crate::body::{Section, Writer};
use crate::catalogue::{Reasoning, nearest_level, thinking_budget};
use crate::history::{Answer, Arguments, Piece, Turn};
use crate::wire::{Plan, schema};

/// The wire requires a cap, also for a model of which nothing is known.
const FALLBACK_CAP: u64 = 16_384;
const SMALLEST_BUDGET: u64 = 1_024;

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    defer_loading: bool,
}

#[derive(Serialize)]
struct Message<T> {
    role: &'static str,
    content: T,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: Source<'a>,
    },
    ToolReference {
        tool_name: &'a str,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: Arguments<'a>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

pub(crate) fn write(plan: &Plan<'_>, out: &mut Writer) {
    let cap = cap(plan);
    out.loose_field("max_tokens", cap);
    let (mode, effort) = thinking(plan, cap);
    mode.into_iter().for_each(|mode| out.field(Section::Options, "thinking", mode));
    effort
        .into_iter()
        .for_each(|effort| out.field(Section::Options, "output_config", json!({"effort": effort})));
    let deferred = if plan.model.takes_late_tools() { plan.setup.deferred.as_slice() } else { &[] };
    out.tools(plan.setup.tools.iter().chain(deferred), |tool| Tool {
        name: &tool.name,
        description: &tool.description,
        input_schema: schema(tool),
        defer_loading: deferred.iter().any(|later| later.name == tool.name),
    });
    if let Some(text) = plan.system() {
        out.field(Section::System, "system", [Block::Text { text }]);
        out.mark(Section::System);
    }
    let cache_points = plan.history.cache_points();
    out.list("messages", |out| {
        for (index, turn) in plan.history.turns.iter().enumerate() {
            message(turn, deferred, out);
            if matches!(plan.history.turns.as_slice(), [Turn::User(pieces)] if matches!(pieces[..], [_, .., Piece::Text(_)])) {
                out.mark_preamble();
            }
            if cache_points.contains(&Some(index)) {
                out.mark(Section::Messages);
            }
        }
    });
}

/// The cap on Claude's reply.
pub(crate) fn cap(plan: &Plan<'_>) -> u64 {
    // A thinking budget follows from the cap, and a change of budget would lose the cache.
    let budgeted =
        plan.setup.effort.is_some() && !matches!(plan.model.reasoning(), Some(Reasoning::Levels(_)));
    if budgeted { plan.usual_cap } else { plan.output_cap }.unwrap_or(FALLBACK_CAP)
}

/// Claude's `thinking`, and its level of effort.
pub(crate) fn thinking(plan: &Plan<'_>, cap: u64) -> (Option<Value>, Option<&'static str>) {
    match (plan.model.reasoning().unwrap_or(Reasoning::Budget), plan.setup.effort) {
        (Reasoning::Levels(levels), Some(Effort::Off)) if levels.contains(&Effort::Off) => {
            (Some(json!({"type": "disabled"})), None)
        }
        (Reasoning::Levels(levels), effort) => {
            let thinking_levels = levels.strip_prefix(&[Effort::Off]).unwrap_or(levels);
            (
                Some(json!({"type": "adaptive", "display": "summarized"})),
                effort.and_then(|effort| nearest_level(thinking_levels, effort)),
            )
        }
        (Reasoning::Budget, Some(effort)) => {
            // A quarter of the cap is kept for the answer.
            let budget = thinking_budget(effort).min(cap * 3 / 4);
            ((budget >= SMALLEST_BUDGET).then(|| json!({"type": "enabled", "budget_tokens": budget})), None)
        }
        (Reasoning::Budget, None) | (Reasoning::Unable, _) => (None, None),
    }
}

fn message(turn: &Turn<'_>, deferred: &[ToolSpec], out: &mut Writer) {
    let (role, content): (_, Vec<_>) = match turn {
        Turn::Native(content) => return out.item(Section::Messages, Message { role: "assistant", content }),
        Turn::User(pieces) => ("user", pieces.iter().map(block).collect()),
        Turn::Results(answers) => ("user", answers.iter().map(|answer| result(answer, deferred)).collect()),
        Turn::Rebuilt { text, calls } => {
            let text = (!text.is_empty()).then_some(Block::Text { text });
            let calls =
                calls.iter().map(|call| Block::ToolUse { id: &call.id, name: &call.name, input: call.input });
            ("assistant", text.into_iter().chain(calls).collect())
        }
    };
    out.item(Section::Messages, Message { role, content });
}

fn block<'a>(piece: &'a Piece<'_>) -> Block<'a> {
    match piece {
        Piece::Text(text) => Block::Text { text },
        Piece::Image(image) => {
            Block::Image { source: Source { media_type: image.media_type, data: &image.base64 } }
        }
    }
}

fn result<'a>(answer: &'a Answer<'_>, deferred: &[ToolSpec]) -> Block<'a> {
    // A reference must be to a declared tool, and cannot be mixed with text.
    let declared = answer.revealed.iter().filter(|tool| deferred.iter().any(|later| later.name == tool.name));
    let references: Vec<_> = declared.map(|tool| Block::ToolReference { tool_name: &tool.name }).collect();
    Block::ToolResult {
        tool_use_id: &answer.id,
        content: if references.is_empty() { answer.pieces.iter().map(block).collect() } else { references },
        // An error may hold only text. Its words say that it failed, so the flag gives way to the image.
        is_error: answer.is_error && !answer.pieces.iter().any(Piece::is_image),
    }
}
