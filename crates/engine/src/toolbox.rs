//! The tools that a session may use, by name.

use std::sync::Arc;

use crate::Tool;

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
        let answers = |tool: &&Arc<dyn Tool>| {
            tool.aliases().iter().chain([&tool.name()]).any(|known| known.eq_ignore_ascii_case(name))
        };
        self.tools.iter().find(answers).map(AsRef::as_ref)
    }

    pub fn names(&self) -> Vec<String> {
        self.tools.iter().map(|tool| tool.name().to_owned()).collect()
    }
}
