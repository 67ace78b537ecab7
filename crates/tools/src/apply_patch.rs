//! `ApplyPatch`: changes to several files at once, in the format that OpenAI's models are trained on.

use std::path::PathBuf;

use drover_engine::{Input, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_host::patch::{self, Operation};
use drover_protocol::{Effect, ToolInput, ToolSpec};
use serde_json::json;

use crate::arguments::{Arguments, Names};
use crate::blocking;
use crate::declaration::{spec, string};
use crate::write::report;

const PATCH: Names = &["patch", "input", "patch_text", "patchText", "diff"];
const TYPE: Names = &["type"];

pub(crate) struct ApplyPatch;

impl Tool for ApplyPatch {
    fn name(&self) -> &'static str {
        "ApplyPatch"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["apply_patch"]
    }

    fn spellings(&self) -> &'static [Names] {
        &[PATCH]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = include_str!("descriptions/apply_patch.md").trim_end().to_owned();
        let json = spec(self.name(), description, json!({"patch": string()}), json!({}));
        let grammar = Some(include_str!("descriptions/patch.lark").to_owned());
        if style.freeform { ToolSpec { input: ToolInput::Text { grammar }, ..json } } else { json }
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let operations: Vec<_> =
            parse(input)?.into_iter().map(|each| workspace.resolve_operation(each)).collect();
        blocking::change(
            operations.iter().flat_map(effects).collect(),
            operations,
            |workspace, operations| workspace.preview_patch(operations),
            |workspace, operations| match workspace.apply_patch(operations) {
                Ok(change) => Ok(report(change)),
                Err(error) => Err(format!("The patch was not applied. {error}").into()),
            },
        )
    }
}

fn effects(operation: &Operation<PathBuf>) -> Vec<Effect> {
    let write = |path: &PathBuf| Effect::Write { path: path.clone() };
    match operation {
        Operation::Add { path, .. } | Operation::Delete { path } => vec![write(path)],
        // A miss quotes the file, and a move carries its content elsewhere.
        Operation::Update { path, move_to, .. } => [path]
            .into_iter()
            .chain(move_to)
            .map(write)
            .chain([Effect::Read { path: path.clone() }])
            .collect(),
    }
}

pub(crate) fn parse(input: Input<'_>) -> Result<Vec<Operation<String>>, String> {
    let arguments = Arguments::new("ApplyPatch", PATCH, input);
    if let Some(operation) = arguments.get(&["operation"]) {
        return Ok(vec![built_in(&Arguments::new("ApplyPatch", TYPE, Input::Json(operation)))?]);
    }
    if arguments.get(TYPE).is_some() && arguments.get(&["path"]).is_some() {
        return Ok(vec![built_in(&arguments)?]);
    }
    patch::parse(&arguments.required_text(PATCH)?).map_err(|error| error.to_string())
}

/// The Responses API's own form, with one file to a call.
fn built_in(arguments: &Arguments) -> Result<Operation<String>, String> {
    let path = arguments.required_text(&["path"])?;
    match arguments.required_text(TYPE)?.as_str() {
        "create_file" => {
            let content =
                patch::parse_added(&arguments.content(&["diff"])?).map_err(|error| error.to_string())?;
            Ok(Operation::Add { path, content })
        }
        "update_file" => {
            let hunks = patch::parse_hunks(&arguments.required_text(&["diff"])?)
                .map_err(|error| error.to_string())?;
            Ok(Operation::Update { path, move_to: arguments.text(&["move_to"])?, hunks })
        }
        "delete_file" => Ok(Operation::Delete { path }),
        _ => Err(arguments.wrong(TYPE, "create_file, update_file or delete_file")),
    }
}
