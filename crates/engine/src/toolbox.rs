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
    /// What has narrowed it, kept for the tools that servers bring later.
    filters: Vec<Filter>,
}

type Filter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

impl Toolbox {
    pub fn new(tools: Vec<Arc<dyn Tool>>) -> Self {
        Self { tools, filters: Vec::new() }
    }

    pub fn add(&mut self, tool: Arc<dyn Tool>) {
        self.tools.push(tool);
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

    /// `keep` is also asked about `mcp__server__`, which stands for any tool of that server.
    #[must_use]
    pub fn keeping(&self, keep: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        let tools = self.tools.iter().filter(|tool| keep(tool.name())).cloned().collect();
        Self { tools, filters: self.filters.iter().cloned().chain([Arc::new(keep) as _]).collect() }
    }

    /// Whether a server's tool of this name may be called.
    pub(crate) fn admits(&self, name: &str) -> bool {
        self.filters.iter().all(|keep| keep(name))
    }

    /// Whether a model with these declarations can call a server's tool once it has found it.
    pub(crate) fn reaches_servers(&self, declared: &[ToolSpec], style: Style) -> bool {
        style.unforeseen_tools
            || self.find(SEARCH).is_none()
            || declared.iter().any(|spec| spec.name == DISPATCHER)
    }

    /// The tools to declare, which are those of `wanted` that are here, and the tools to defer.
    pub fn declarations(
        &self,
        wanted: &[String],
        style: Style,
        has_servers: bool,
    ) -> (Vec<ToolSpec>, Vec<ToolSpec>) {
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
        if deferred.is_empty() && !has_servers {
            declared.remove(search);
            return (declared, deferred);
        }
        let names: Vec<_> = deferred.iter().map(|spec| spec.name.as_str()).collect();
        if !names.is_empty() {
            declared[search].description += &format!(" Available: {}.", names.join(", "));
        }
        if !style.late_tools || has_servers && !style.unforeseen_tools {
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
