//! `Script`: JavaScript that calls tools, of which only what it prints reaches the model.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_engine::{Action, Company, Grant, Input, JobPlan, Output, Prepared, Start, Style, Tool};
use drover_host::Workspace;
use drover_protocol::{Effect, ToolInput, ToolSpec};
use drover_script::{Limits, Script};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::arguments::{Arguments, Names};
use crate::declaration::boolean;
use crate::job::label;

/// How many changes a result lists before it spills the list.
const CHANGES_BYTES: usize = 1500;
/// The first line of a free-form script that is to run as a job.
const IN_BACKGROUND: &str = "// background";
const CODE: Names = &["code", "script", "input"];

type Sink = Arc<dyn Fn(&str) + Send + Sync>;

/// The `Script` tool.
#[derive(Default)]
pub struct ScriptTool {
    sink: Option<Sink>,
}

impl ScriptTool {
    /// A variant for people: prints go to `sink` as they come, whole, and are not part of the result.
    pub fn printing_to(sink: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { sink: Some(Arc::new(sink)) }
    }
}

impl Tool for ScriptTool {
    fn name(&self) -> &'static str {
        "Script"
    }

    fn spellings(&self) -> &'static [Names] {
        &[CODE]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let mut description = include_str!("script/description.md").to_owned();
        let input = if style.freeform {
            description.push_str(include_str!("script/raw_inputs.md"));
            ToolInput::Text { grammar: None }
        } else {
            let inputs = json!({"type": "object", "additionalProperties": {"type": "string"},
                "description": "Literal text by name, read as inputs.NAME. Put file contents here, not in JS strings."});
            let properties = json!({"code": {"type": "string"}, "inputs": inputs, "background": boolean()});
            ToolInput::Json {
                schema: json!({"type": "object", "properties": properties, "required": ["code"]}),
            }
        };
        ToolSpec { name: self.name().into(), description: description.trim_end().into(), input }
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        let (text, inputs) = match input {
            Input::Text(text) => (text, &Value::Null),
            Input::Json(arguments) => {
                let code = CODE.iter().find_map(|name| arguments[name].as_str());
                (code.ok_or("Script needs `code`, a string of JavaScript.")?, &arguments["inputs"])
            }
        };
        let mut script = Script::parse(text).map_err(|error| format!("Script did not run: {error}"))?;
        script.inputs.extend(named_texts(inputs)?);
        let start = match input {
            _ if self.sink.is_some() => Start::Foreground,
            Input::Text(_) if text.lines().next().is_some_and(|line| line.trim() == IN_BACKGROUND) => {
                Start::Background
            }
            _ => Arguments::new("Script", &["code"], input).start()?,
        };
        Ok(Box::new(Run { script, start, sink: self.sink.clone() }))
    }
}

fn named_texts(inputs: &Value) -> Result<Vec<(String, String)>, &'static str> {
    const WRONG: &str = "Script's `inputs` must be an object that maps names to text.";
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match inputs {
        Value::Null => Ok(Vec::new()),
        Value::Object(named) => Ok(named.iter().map(|(name, value)| (name.clone(), text(value))).collect()),
        // Some models send a nested object as a string of JSON.
        Value::String(json) => named_texts(&Value::Object(serde_json::from_str(json).map_err(|_| WRONG)?)),
        _ => Err(WRONG),
    }
}

struct Run {
    script: Script,
    start: Start,
    sink: Option<Sink>,
}

impl Action for Run {
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn company(&self) -> Option<Company> {
        Some(Company::Alone)
    }

    fn job(&self) -> Option<JobPlan> {
        // A person waits for their own script however long it takes.
        self.sink
            .is_none()
            .then(|| JobPlan { description: label("Script", &self.script.code), start: self.start })
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move {
            let Self { script, sink, .. } = *self;
            let spill = grant.workspace().spill();
            let mut print =
                |text: &str| sink.as_ref().map_or_else(|| grant.printed().push(text), |sink| sink(text));
            let call = |name, arguments| grant.call(name, arguments);
            let (names, cancel) = (grant.toolbox().names(), grant.cancel().clone());
            let ended = drover_script::run(script, names, Limits::default(), cancel, call, &mut print).await;

            let changes = Some(list(grant.changes())).filter(|list| !list.is_empty());
            let changes = changes.map(|list| spill.fit(list, CHANGES_BYTES));
            let printed = grant.printed().take();
            let ending = match (&ended, changes) {
                (Ok(()), None) if printed.is_empty() && sink.is_none() => {
                    "The script printed nothing.".into()
                }
                (Ok(()), None) => String::new(),
                (Ok(()), Some(changes)) => format!("Changes:\n{changes}"),
                (Err(error), None) => format!("Script failed: {error}\nNo call had changed anything."),
                (Err(error), Some(changes)) => {
                    format!("Script failed: {error}\nThese calls had already taken effect:\n{changes}")
                }
            };
            let text = [printed.trim_end(), &ending, &grant.notes().join("\n")]
                .join("\n")
                .trim_matches('\n')
                .to_owned();
            Output { failed: ended.is_err(), ..Output::text(text) }
        })
    }
}

/// One line for each change, and one for a file however often it was written.
fn list(changes: Vec<String>) -> String {
    let mut listed = BTreeSet::new();
    let lines: Vec<_> =
        changes.iter().filter(|change| listed.insert(*change)).map(|c| format!("- {c}")).collect();
    lines.join("\n")
}
