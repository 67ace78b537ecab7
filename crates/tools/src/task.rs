//! `Task`: hands work to a subagent.

use drover_engine::{
    AGENTS, Action, Company, Delegation, Grant, Input, JobPlan, Output, Prepared, Style, Tier, Tool,
};
use drover_host::Workspace;
use drover_protocol::{Effect, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::json;

use crate::arguments::{Arguments, Names};
use crate::declaration::{boolean, description, spec, string};
use crate::job::label;

const PROMPT: Names = &["prompt", "task", "message"];
const KIND: Names = &["subagent_type", "agent", "type"];
const COMPLEXITY: Names = &["complexity"];

pub(crate) struct Task;

impl Tool for Task {
    fn name(&self) -> &'static str {
        "Task"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["Agent"]
    }

    fn spellings(&self) -> &'static [Names] {
        &[PROMPT, KIND]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let kinds: Vec<_> = AGENTS.iter().map(|agent| format!("{}: {}", agent.name, agent.purpose)).collect();
        let required =
            json!({"subagent_type": {"type": "string", "description": kinds.join("; ")}, "prompt": string()});
        let optional = json!({
            "description": {"type": "string", "description": "A few words, for the user"},
            "complexity": {"type": "string", "enum": ["light", "medium", "heavy"]},
            "run_in_background": boolean(), "worktree": boolean(), "resume": string(),
        });
        spec(self.name(), description(include_str!("descriptions/task.md"), style), required, optional)
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new("Task", PROMPT, input);
        let (prompt, resume) = (arguments.required_text(PROMPT)?, arguments.text(&["resume"])?);
        // A subagent's id starts with its kind, which a resume cannot change.
        let kind = match &resume {
            Some(id) => (id.rsplit_once('-').map(|(kind, _)| kind.to_owned()))
                .ok_or_else(|| arguments.wrong(&["resume"], "the id that a subagent's report ended with"))?,
            None => arguments.required_text(KIND)?,
        };
        let tier = match arguments.text(COMPLEXITY)?.map(|word| word.to_ascii_lowercase()).as_deref() {
            None => None,
            Some("light") => Some(Tier::Light),
            Some("medium") => Some(Tier::Medium),
            Some("heavy") => Some(Tier::Heavy),
            Some(_) => return Err(arguments.wrong(COMPLEXITY, "light, medium or heavy")),
        };
        let worktree = arguments.is_set(&["worktree"])?
            || arguments.text(&["isolation"])?.as_deref() == Some("worktree");
        let subject = arguments.text(&["description"])?.unwrap_or_else(|| prompt.clone());
        let plan =
            JobPlan { description: label("Task", &format!("{kind}: {subject}")), start: arguments.start()? };
        Ok(Box::new(Request { delegation: Delegation { kind, prompt, resume, tier, worktree }, plan }))
    }
}

struct Request {
    delegation: Delegation,
    plan: JobPlan,
}

impl Action for Request {
    /// Each of the subagent's own calls passes the gate.
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn company(&self) -> Option<Company> {
        Some(Company::Subagents)
    }

    fn job(&self) -> Option<JobPlan> {
        Some(self.plan.clone())
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move { grant.delegate(self.delegation).await })
    }
}
