//! The built-in tools.
//!
//! Each module declares one tool, reads its arguments and words its result. The work itself is done in `drover-host`.

mod apply_patch;
mod arguments;
mod ask;
mod blocking;
mod browser;
mod code_search;
mod declaration;
mod driving;
mod execute;
mod generate_agent;
mod grep;
mod history_search;
mod job;
mod keys;
mod listing;
mod paths;
mod read;
mod read_wiki;
pub mod retrieval;
mod script;
mod skill;
mod task;
mod terminal;
#[cfg(test)]
mod tests;
mod todo;
mod tool_search;
mod web;
mod write;

use std::sync::Arc;

pub use driving::{Film, Frame};
use drover_engine::Tool;
pub use drover_host::process::SCREEN_SIZE;
pub use script::ScriptTool;
pub use tool_search::describe;

/// Every built-in tool. A model's profile picks which of them are declared.
pub fn builtin() -> Vec<Arc<dyn Tool>> {
    vec![
        Arc::new(read::Read),
        Arc::new(write::Create),
        Arc::new(write::Edit),
        Arc::new(apply_patch::ApplyPatch),
        Arc::new(paths::Ls),
        Arc::new(paths::Glob),
        Arc::new(grep::Grep),
        Arc::new(code_search::CodeSearch),
        Arc::new(history_search::HistorySearch),
        Arc::new(read_wiki::ReadWiki),
        Arc::new(execute::Execute),
        Arc::new(todo::TodoWrite),
        Arc::new(ScriptTool::default()),
        Arc::new(task::Task),
        Arc::new(job::JobTool),
        Arc::new(tool_search::ToolSearch),
        Arc::new(skill::Skill),
        Arc::new(generate_agent::GenerateAgent),
        Arc::new(ask::AskUser),
        Arc::new(ask::ExitSpecMode),
        Arc::new(web::FetchUrl::default()),
        Arc::new(web::WebSearch::default()),
        Arc::new(terminal::Terminal),
        Arc::new(browser::Browser),
    ]
}
