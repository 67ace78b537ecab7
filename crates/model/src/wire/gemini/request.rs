//! Writes a Gemini request.

use std::borrow::Cow;

use drover_protocol::{Effort, ToolSpec};
use serde::Serialize;
use serde_json::{Value, json};

use crate::body::{Section, Writer};
use crate::catalogue::{Reasoning, nearest_level, thinking_budget};
use crate::history::{Answer, Arguments, Piece, Turn};
use crate::wire::{Plan, schema};

/// The base64 of `skip_thought_signature_validator`, which stands in for the signature of a call that Gemini did not make.
const NO_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";
/// A Pro model cannot be told not to think.
const SMALLEST_PRO_BUDGET: u64 = 128;

#[derive(Serialize)]
struct Content<T> {
    role: &'static str,
    parts: T,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Part<'a> {
    Text(&'a str),
    InlineData {
        mime_type: &'a str,
        data: &'a str,
    },
    FunctionResponse {
        name: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        response: Response<'a>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        parts: Vec<Part<'a>>,
    },
    #[serde(untagged)]
    Call {
        function_call: Function<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        thought_signature: Option<&'static str>,
    },
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    args: Arguments<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Response<'a> {
    Output(Cow<'a, str>),
    Error(Cow<'a, str>),
}

pub(crate) fn write(plan: &Plan<'_>, out: &mut Writer) {
    let mut config = json!({});
    plan.output_cap.into_iter().for_each(|cap| config["maxOutputTokens"] = cap.into());
    thinking(plan).into_iter().for_each(|thinking| config["thinkingConfig"] = thinking);
    out.loose_field("generationConfig", config);
    let declare = |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": schema(tool)});
    if !plan.setup.tools.is_empty() {
        out.field(
            Section::Tools,
            "tools",
            [json!({"functionDeclarations": plan.setup.tools.iter().map(declare).collect::<Value>()})],
        );
    }
    if let Some(text) = plan.system() {
        out.field(Section::System, "systemInstruction", json!({"parts": [Part::Text(text)]}));
    }
    let nests_images = !plan.model.id().starts_with("gemini-2");
    out.list("contents", |out| {
        // A result is matched to its call by name and place, and by id only if Gemini gave one.
        let mut calls: Vec<(&str, Option<&str>)> = Vec::new();
        for turn in &plan.history.turns {
            let (role, parts): (_, Vec<_>) = match turn {
                Turn::Native(parts) => {
                    let made = parts.iter().filter_map(|part| part.get("functionCall"));
                    calls = made
                        .map(|call| (call["name"].as_str().unwrap_or_default(), call["id"].as_str()))
                        .collect();
                    out.item(Section::Messages, Content { role: "model", parts });
                    continue;
                }
                Turn::Rebuilt { text, calls: past } => {
                    calls = past.iter().map(|call| (&*call.name, None)).collect();
                    let past = past.iter().enumerate().map(|(number, call)| Part::Call {
                        function_call: Function { name: &call.name, args: call.input },
                        thought_signature: (number == 0).then_some(NO_SIGNATURE),
                    });
                    (
                        "model",
                        (!text.is_empty()).then_some(Part::Text(text)).into_iter().chain(past).collect(),
                    )
                }
                Turn::User(pieces) => ("user", pieces.iter().map(part).collect()),
                Turn::Results(answers) => {
                    let responses = answers
                        .iter()
                        .zip(&calls)
                        .map(|(answer, call)| response(answer, *call, nests_images));
                    (
                        "user",
                        responses.chain(answers.iter().filter(|_| !nests_images).flat_map(images)).collect(),
                    )
                }
            };
            out.item(Section::Messages, Content { role, parts });
        }
    });
}

fn thinking(plan: &Plan<'_>) -> Option<Value> {
    let mut config = json!({"includeThoughts": true});
    match (plan.model.reasoning()?, plan.setup.effort) {
        (Reasoning::Unable, _) => return None,
        (_, None) => {}
        (Reasoning::Levels(levels), Some(effort)) => {
            config["thinkingLevel"] = nearest_level(levels, effort)?.to_ascii_uppercase().into()
        }
        (Reasoning::Budget, Some(Effort::Off)) if plan.model.id().contains("pro") => {
            config["thinkingBudget"] = SMALLEST_PRO_BUDGET.into()
        }
        (Reasoning::Budget, Some(Effort::Off)) => return Some(json!({"thinkingBudget": 0})),
        (Reasoning::Budget, Some(effort)) => config["thinkingBudget"] = thinking_budget(effort).into(),
    }
    Some(config)
}

fn part<'a>(piece: &'a Piece<'_>) -> Part<'a> {
    match piece {
        Piece::Text(text) => Part::Text(text),
        Piece::Image(image) => Part::InlineData { mime_type: image.media_type, data: &image.base64 },
    }
}

fn images<'a>(answer: &'a Answer<'_>) -> impl Iterator<Item = Part<'a>> {
    answer.pieces.iter().filter(|piece| piece.is_image()).map(part)
}

fn response<'a>(
    answer: &'a Answer<'_>,
    (name, id): (&'a str, Option<&'a str>),
    with_images: bool,
) -> Part<'a> {
    let text = Piece::joined(&answer.pieces);
    let response = if answer.is_error { Response::Error(text) } else { Response::Output(text) };
    Part::FunctionResponse { name, id, response, parts: images(answer).filter(|_| with_images).collect() }
}
