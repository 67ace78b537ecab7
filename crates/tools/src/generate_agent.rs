//! `GenerateAgent`: saves a subagent's definition, once it is known to load.

use std::path::PathBuf;

use drover_config::AgentFile;
use drover_engine::{Action, Grant, Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_protocol::{Effect, Fact, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::json;

use crate::arguments::Arguments;
use crate::declaration::{description, spec, string, strings};

pub(crate) struct GenerateAgent;

impl Tool for GenerateAgent {
    fn name(&self) -> &'static str {
        "GenerateAgent"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["GenerateDroid"]
    }

    fn is_rare(&self) -> bool {
        true
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let required = json!({"name": string(), "description": string(), "prompt": string()});
        let optional = json!({"tools": strings(), "model": {"type": "string", "description": "PROVIDER/ID, only if the user names one"}});
        spec(
            self.name(),
            description(include_str!("descriptions/generate_agent.md"), style),
            required,
            optional,
        )
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new("GenerateAgent", &["description"], input);
        let name = arguments.required_text(&["name"])?;
        if name.len() > 64 || !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        {
            return Err(arguments.wrong(&["name"], "up to 64 of a-z, 0-9 and -"));
        }
        let (tools, model) = (arguments.list(&["tools"])?, arguments.text(&["model"])?);
        // JSON is YAML, and keeps any text on one line.
        let mut text = format!(
            "---\nname: {name}\ndescription: {}\n",
            json!(arguments.required_text(&["description"])?)
        );
        text.extend(model.map(|model| format!("model: {}\n", json!(model))));
        text.extend((!tools.is_empty()).then(|| format!("tools: {}\n", json!(tools))));
        text += &format!("---\n\n{}\n", arguments.required_text(&["prompt", "system_prompt"])?.trim());
        AgentFile::check(&text)
            .map_err(|reason| format!("Not saved: {reason}. Correct it and send the call again."))?;
        let path = workspace.resolve(workspace.root().join(format!(".drover/agents/{name}.md")));
        if path.exists() {
            return Err(format!(
                "Not saved: {} exists. Choose another name, or edit that file.",
                workspace.show(&path)
            ));
        }
        Ok(Box::new(Definition { name, path, text }))
    }
}

struct Definition {
    name: String,
    path: PathBuf,
    text: String,
}

impl Action for Definition {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Write { path: self.path.clone() }]
    }

    fn preview(&self, workspace: &Workspace) -> Option<String> {
        Some(workspace.preview_create(&self.path, &self.text))
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move {
            let Self { name, path, text } = *self;
            if let Err(error) = grant.workspace().create(&path, &text) {
                return Output::error(error.to_string());
            }
            grant.options().rediscover();
            let text =
                format!("Saved {}. Task now takes {name} as subagent_type.", grant.workspace().show(&path));
            Output::text(text).with_facts(vec![Fact::Wrote { path }])
        })
    }
}
