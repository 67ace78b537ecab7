//! Writes a Converse request.

use drover_protocol::ToolSpec;
use serde::Serialize;
use serde_json::json;

use crate::body::{Section, Writer};
use crate::history::{Answer, Arguments, Piece, Turn};
use crate::wire::messages::request::{cap, thinking};
use crate::wire::{Plan, schema};

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Block<'a> {
    Text(&'a str),
    Image {
        format: &'a str,
        source: Source<'a>,
    },
    ToolUse {
        tool_use_id: &'a str,
        name: &'a str,
        input: Arguments<'a>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
    },
}

#[derive(Serialize)]
struct Source<'a> {
    bytes: &'a str,
}

/// Other makers' models refuse Claude's options, cache points and a result's status.
pub(crate) fn write(plan: &Plan<'_>, out: &mut Writer) {
    let is_claude = plan.model.is_claude();
    let cap = if is_claude { Some(cap(plan)) } else { plan.output_cap };
    cap.into_iter().for_each(|cap| out.loose_field("inferenceConfig", json!({"maxTokens": cap})));
    let (mode, effort) = cap.filter(|_| is_claude).map(|cap| thinking(plan, cap)).unwrap_or_default();
    mode.into_iter().for_each(|mode| {
        out.field(Section::Options, "additionalModelRequestFields", json!({"thinking": mode}))
    });
    effort
        .into_iter()
        .for_each(|effort| out.field(Section::Options, "outputConfig", json!({"effort": effort})));
    let declare = |tool: &ToolSpec| json!({"toolSpec": {"name": tool.name, "description": tool.description, "inputSchema": {"json": schema(tool)}}});
    if !plan.setup.tools.is_empty() {
        out.field(
            Section::Tools,
            "toolConfig",
            json!({"tools": plan.setup.tools.iter().map(declare).collect::<Vec<_>>()}),
        );
    }
    if let Some(text) = plan.system() {
        out.list("system", |out| {
            out.item(Section::System, Block::Text(text));
            if is_claude {
                out.cache_point();
            }
        });
    }
    let cache_points = plan.history.cache_points();
    let turns: Vec<_> = plan.history.turns.iter().enumerate().collect();
    out.list("messages", |out| {
        // The roles must alternate. Each block is an item, so that a message which grows still extends the last request.
        for run in turns.chunk_by(|a, b| a.1.is_reply() == b.1.is_reply()) {
            out.object(|out| {
                out.loose_field("role", if run[0].1.is_reply() { "assistant" } else { "user" });
                out.list("content", |out| {
                    for (index, turn) in run {
                        blocks(turn, is_claude, out);
                        if is_claude && cache_points.contains(&Some(*index)) {
                            out.cache_point();
                        }
                    }
                });
            });
        }
    });
}

fn blocks(turn: &Turn<'_>, has_status: bool, out: &mut Writer) {
    let blocks: Vec<_> = match turn {
        Turn::Native(blocks) => return blocks.iter().for_each(|block| out.item(Section::Messages, block)),
        Turn::User(pieces) => pieces.iter().map(block).collect(),
        Turn::Results(answers) => answers.iter().map(|answer| result(answer, has_status)).collect(),
        Turn::Rebuilt { text, calls } => {
            let calls = calls.iter().map(|call| Block::ToolUse {
                tool_use_id: &call.id,
                name: &call.name,
                input: call.input,
            });
            (!text.is_empty()).then_some(Block::Text(text)).into_iter().chain(calls).collect()
        }
    };
    blocks.iter().for_each(|block| out.item(Section::Messages, block));
}

fn block<'a>(piece: &'a Piece<'_>) -> Block<'a> {
    match piece {
        Piece::Text(text) => Block::Text(text),
        Piece::Image(image) => Block::Image {
            format: image.media_type.trim_start_matches("image/"),
            source: Source { bytes: &image.base64 },
        },
    }
}

fn result<'a>(answer: &'a Answer<'_>, has_status: bool) -> Block<'a> {
    let is_error = has_status && answer.is_error && !answer.pieces.iter().any(Piece::is_image);
    Block::ToolResult {
        tool_use_id: &answer.id,
        content: answer.pieces.iter().map(block).collect(),
        status: is_error.then_some("error"),
    }
}
