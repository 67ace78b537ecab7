//! The catalogue: the tools that a session may use, by name.

use std::sync::Arc;

use drover_protocol::{ToolInput, ToolSpec};
use serde_json::json;

use crate::{Style, Tool};

/// Stands in for every deferred tool on a wire that cannot add one. The gate unwraps it.
pub const DISPATCHER: &str = "UseTool";
const SEARCH: &str = "ToolSearch";

/// Every tool that may be called, whether or not it is declared to the model.
#[derive(Clone)]
pub struct Toolbox {
    tools: Vec<Arc<dyn Tool>>,
}

impl Toolbox {
    pub fn new(tools: Vec<Arc<dyn Tool>>) -> Self {
        Self { tools }
    }

    pub fn find(&self, name: &str) -> Option<&dyn Tool> {
        self.iter().find(|tool| {
            tool.aliases().iter().chain([&tool.name()]).any(|known| known.eq_ignore_ascii_case(name))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &dyn Tool> {
        self.tools.iter().map(AsRef::as_ref)
    }

    pub fn names(&self) -> Vec<String> {
        self.iter().map(|tool| tool.name().to_owned()).collect()
    }

    #[must_use]
    pub fn keeping(&self, keep: impl Fn(&str) -> bool) -> Self {
        Self::new(self.tools.iter().filter(|tool| keep(tool.name())).cloned().collect())
    }

    /// The tools to declare, which are those of `wanted` that are here, and the tools to defer.
    pub fn declarations(&self, wanted: &[String], style: Style) -> (Vec<ToolSpec>, Vec<ToolSpec>) {
        let mut declared: Vec<ToolSpec> = Vec::new();
        for tool in wanted.iter().filter_map(|name| self.find(name)) {
            if declared.iter().all(|spec| spec.name != tool.name()) {
                declared.push(tool.spec(style));
            }
        }
        let is_deferred =
            |tool: &&dyn Tool| tool.is_rare() && declared.iter().all(|spec| spec.name != tool.name());
        let deferred: Vec<_> = self.iter().filter(is_deferred).map(|tool| tool.spec(style)).collect();
        let Some(search) = declared.iter().position(|spec| spec.name == SEARCH) else {
            return (declared, Vec::new());
        };
        if deferred.is_empty() {
            declared.remove(search);
            return (declared, deferred);
        }
        let names: Vec<_> = deferred.iter().map(|spec| spec.name.as_str()).collect();
        declared[search].description += &format!(" Available: {}.", names.join(", "));
        if !style.late_tools {
            let properties = json!({"name": {"type": "string"}, "arguments": {"type": "object"}});
            let schema =
                json!({"type": "object", "properties": properties, "required": ["name", "arguments"]});
            let description = format!("Call a tool that {SEARCH} described.");
            declared.push(ToolSpec {
                name: DISPATCHER.into(),
                description,
                input: ToolInput::Json { schema },
            });
        }
        (declared, deferred)
    }
}
