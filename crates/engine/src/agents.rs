//! The kinds of subagent. Each is a row: a prompt, tools, a limit on authority, and a weight of model.

use drover_policy::Scope;

/// What a subagent is. It never has a tool or an authority that its parent lacks.
#[derive(Debug)]
pub struct Agent {
    pub name: &'static str,
    /// What the parent is told about it.
    pub purpose: &'static str,
    pub(crate) prompt: &'static str,
    pub(crate) tools: &'static [&'static [&'static str]],
    pub(crate) scope: Scope,
    pub(crate) tier: Tier,
    /// It is given the project's instruction files.
    pub(crate) project_rules: bool,
    /// Its report is a set of findings, which drover checks.
    pub(crate) reports_findings: bool,
}

/// How capable a model the work needs. The settings say which model that is; by default, the parent's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    Light,
    Medium,
    Heavy,
}

/// Only the session that the user started can reach the user.
const ROOT_ONLY: [&str; 2] = ["AskUser", "ExitSpecMode"];
const EVERY_TOOL: &[&str] = &["*"];
const LOOK: &[&str] = &["Read", "LS", "Glob", "Grep"];
const ORGANISE: &[&str] = &["Script", "TodoWrite", "ToolSearch", "Job"];
const WEB: &[&str] = &["FetchUrl", "WebSearch"];

const RESEARCH: Agent = Agent {
    name: "research",
    purpose: "answers a question, read-only",
    prompt: include_str!("prompts/agents/research.md"),
    tools: &[LOOK, ORGANISE, WEB, &["Execute"]],
    scope: Scope::ReadOnly,
    tier: Tier::Medium,
    project_rules: true,
    reports_findings: false,
};

/// The built-in subagents.
pub static AGENTS: [Agent; 6] = [
    Agent {
        name: "context-gathering",
        purpose: "cheap, checked search of the code",
        prompt: include_str!("prompts/agents/context-gathering.md"),
        tools: &[LOOK],
        tier: Tier::Light,
        project_rules: false,
        reports_findings: true,
        ..RESEARCH
    },
    RESEARCH,
    Agent {
        name: "plan",
        purpose: "designs a change, read-only",
        prompt: include_str!("prompts/agents/plan.md"),
        tier: Tier::Heavy,
        ..RESEARCH
    },
    Agent {
        name: "code",
        purpose: "edits, no shell",
        prompt: include_str!("prompts/agents/code.md"),
        tools: &[LOOK, ORGANISE, &["Create", "Edit", "ApplyPatch"]],
        scope: Scope::Any,
        ..RESEARCH
    },
    Agent {
        name: "validate",
        purpose: "runs checks, changes nothing",
        prompt: include_str!("prompts/agents/validate.md"),
        tools: &[LOOK, ORGANISE, &["Execute"]],
        scope: Scope::Checks,
        ..RESEARCH
    },
    Agent {
        name: "worker",
        purpose: "all tools",
        prompt: include_str!("prompts/agents/worker.md"),
        tools: &[EVERY_TOOL],
        scope: Scope::Any,
        ..RESEARCH
    },
];

impl Agent {
    /// Also answers to the names that Claude Code and Droid use, and to `_` for `-`.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.to_ascii_lowercase().replace(['_', ' '], "-");
        let name = match name.as_str() {
            "explore" | "explorer" => "research",
            "general-purpose" => "worker",
            name => name,
        };
        AGENTS.iter().find(|agent| agent.name == name)
    }

    pub(crate) fn may_use(&self, tool: &str) -> bool {
        !ROOT_ONLY.contains(&tool)
            && self.tools.iter().any(|group| *group == EVERY_TOOL || group.contains(&tool))
    }
}
