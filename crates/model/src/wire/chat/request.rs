//! Writes a Chat Completions request, in the server's dialect.

use std::borrow::Cow;

use drover_protocol::{Effort, ToolSpec};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::body::{Section, Writer};
use crate::catalogue::{Reasoning, nearest_level};
use crate::dialect::{Dialect, Replay};
use crate::history::{Answer, PastCall, Picture, Piece, Turn};
use crate::wire::{Plan, revealed, schema};

const IMAGES_FOLLOW: &str = "The images from the tool results above:";
/// Stands between a tool result and a user message, where the server demands that something does.
const BRIDGE: &str = "I have the results.";

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Declaration<'a>,
}

#[derive(Serialize)]
struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
}

/// `content` comes last in the messages that can take a cache mark.
#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: Content<'a>,
    },
    #[serde(rename = "system")]
    AddedTools {
        tools: Vec<Tool<'a>>,
    },
    User {
        content: Content<'a>,
    },
    Tool {
        tool_call_id: &'a str,
        content: Content<'a>,
    },
    Assistant {
        content: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'static str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<ToolCall<'a>>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ToolCall<'a> {
    id: &'a str,
    function: Invocation<'a>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: String,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: ImageUrl<'a> },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: &'a Picture<'a>,
}

pub(crate) fn write(plan: &Plan<'_>, out: &mut Writer) {
    let dialect = plan.model.dialect;
    if dialect.usage_on_request {
        out.loose_field("stream_options", json!({"include_usage": true}));
    }
    if let Some(cap) = plan.output_cap {
        out.loose_field(dialect.cap_field, cap);
    }
    dialect.flags.iter().for_each(|flag| out.loose_field(flag, true));
    if plan.odds {
        out.loose_field("logprobs", true);
        out.loose_field("top_logprobs", crate::odds::ALTERNATIVES);
    }
    effort(plan, out);
    if let Some(key) = plan.short_cache_key().filter(|_| dialect.cache_key) {
        out.field(Section::Options, "prompt_cache_key", key);
    }
    out.tools(&plan.setup.tools, declare);
    out.list("messages", |out| {
        let mut messages = Messages { out, dialect, after_tool: false };
        if let Some(text) = plan.system() {
            messages.out.item(Section::System, Message::System { content: messages.text(text.into()) });
            messages.mark(Section::System);
        }
        let cache_points = plan.history.cache_points();
        for (index, turn) in plan.history.turns.iter().enumerate() {
            messages.turn(turn);
            if cache_points.contains(&Some(index)) {
                messages.mark(Section::Messages);
            }
        }
    });
}

fn declare(tool: &ToolSpec) -> Tool<'_> {
    Tool {
        function: Declaration { name: &tool.name, description: &tool.description, parameters: schema(tool) },
    }
}

fn effort(plan: &Plan<'_>, out: &mut Writer) {
    let (dialect, effort) = (plan.model.dialect, plan.setup.effort);
    if let Some(switch) = dialect.switch.filter(|switch| switch.always || effort.is_some()) {
        let off = effort == Some(Effort::Off);
        let value: &RawValue = serde_json::from_str(if off { switch.off } else { switch.on })
            .expect("a dialect holds valid JSON");
        out.field(Section::Options, switch.field, value);
        if off {
            return;
        }
    }
    let model_takes = |level: &Effort| match plan.model.reasoning() {
        Some(Reasoning::Levels(levels)) => levels.contains(level),
        Some(Reasoning::Unable) => false,
        Some(Reasoning::Budget) | None => true,
    };
    let levels: Vec<_> = dialect.levels.iter().copied().filter(model_takes).collect();
    match effort.and_then(|effort| nearest_level(&levels, effort)) {
        Some(level) if dialect.nested_effort => {
            out.field(Section::Options, "reasoning", json!({"effort": level}))
        }
        Some(level) => out.field(Section::Options, "reasoning_effort", level),
        None => {}
    }
}

struct Messages<'w> {
    out: &'w mut Writer,
    dialect: &'static Dialect,
    after_tool: bool,
}

impl Messages<'_> {
    fn turn(&mut self, turn: &Turn<'_>) {
        match turn {
            Turn::User(pieces) if pieces.iter().any(Piece::is_image) => {
                self.user(Content::Parts(pieces.iter().map(part).collect()));
            }
            Turn::User(pieces) => self.user(self.text(Piece::joined(pieces))),
            Turn::Native(messages) => {
                messages.iter().for_each(|message| self.out.item(Section::Messages, message));
                self.after_tool = false;
            }
            Turn::Rebuilt { text, calls } => self.assistant(text, calls),
            Turn::Results(answers) => self.results(answers),
        }
    }

    fn user(&mut self, content: Content<'_>) {
        if self.after_tool && self.dialect.strict_turns {
            self.assistant(BRIDGE, &[]);
        }
        self.push(Message::User { content });
    }

    fn assistant(&mut self, content: &str, calls: &[PastCall<'_>]) {
        let tool_calls = calls.iter().map(|call| ToolCall {
            id: &call.id,
            function: Invocation { name: &call.name, arguments: call.input.to_json() },
        });
        let reasoning_content = (self.dialect.replay == Replay::Required && !calls.is_empty()).then_some("");
        self.push(Message::Assistant { content, reasoning_content, tool_calls: tool_calls.collect() });
    }

    /// A tool message holds only text, so the images follow in a user message.
    fn results(&mut self, answers: &[Answer<'_>]) {
        for answer in answers {
            self.push(Message::Tool {
                tool_call_id: &answer.id,
                content: self.text(Piece::joined(&answer.pieces)),
            });
        }
        let tools: Vec<_> = revealed(answers).map(declare).collect();
        if !tools.is_empty() {
            self.push(Message::AddedTools { tools });
        }
        let images = answers.iter().flat_map(|answer| &answer.pieces).filter(|piece| piece.is_image());
        let mut parts: Vec<_> = images.map(part).collect();
        if !parts.is_empty() {
            parts.insert(0, Part::Text { text: IMAGES_FOLLOW.into() });
            self.user(Content::Parts(parts));
        }
    }

    /// Every server takes a string, but only a part can carry a cache mark.
    fn text<'a>(&self, text: Cow<'a, str>) -> Content<'a> {
        if self.dialect.cache_marks { Content::Parts(vec![Part::Text { text }]) } else { Content::Text(text) }
    }

    fn mark(&mut self, section: Section) {
        if self.dialect.cache_marks {
            self.out.mark(section);
        }
    }

    fn push(&mut self, message: Message<'_>) {
        self.after_tool = matches!(message, Message::Tool { .. });
        self.out.item(Section::Messages, message);
    }
}

fn part<'a>(piece: &'a Piece<'a>) -> Part<'a> {
    match piece {
        Piece::Text(text) => Part::Text { text: Cow::Borrowed(text) },
        Piece::Image(url) => Part::ImageUrl { image_url: ImageUrl { url } },
    }
}
