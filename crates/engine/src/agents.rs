//! The kinds of subagent, built in or from a file. Each has a prompt, tools, a limit on authority, and a weight of model.

use std::sync::Arc;

use drover_config::mcp::names;
use drover_config::{AgentFile, Extensions, by_name};
use drover_policy::{Scope, wildcard};

/// What a subagent is. It never has a tool or an authority that its parent lacks.
#[derive(Debug)]
pub(crate) struct Agent {
    pub(crate) name: String,
    pub(crate) prompt: String,
    /// Names in which `*` stands for any text.
    tools: Vec<String>,
    pub(crate) scope: Scope,
    pub(crate) tier: Tier,
    /// It is given the project's instruction files.
    pub(crate) project_rules: bool,
    /// Its report is a set of findings, which drover checks.
    pub(crate) reports_findings: bool,
    /// Present when the user has defined it.
    pub(crate) file: Option<AgentFile>,
}

/// A subagent that drover comes with.
#[derive(Debug)]
pub struct BuiltIn {
    pub name: &'static str,
    /// What the parent is told about it.
    pub purpose: &'static str,
    pub prompt: &'static str,
    tools: &'static [&'static [&'static str]],
    scope: Scope,
    tier: Tier,
    project_rules: bool,
    reports_findings: bool,
}

/// How capable a model the work needs. The settings say which model that is; by default, the parent's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    Light,
    Medium,
    Heavy,
}

impl Tier {
    pub fn named(name: &str) -> Option<Self> {
        let all = [("light", Self::Light), ("medium", Self::Medium), ("heavy", Self::Heavy)];
        all.into_iter().find_map(|(own, tier)| own.eq_ignore_ascii_case(name).then_some(tier))
    }
}

/// Only the session that the user started can reach the user.
const ROOT_ONLY: [&str; 3] = ["AskUser", "ExitSpecMode", "GenerateAgent"];
const EVERY_TOOL: &[&str] = &["*"];
const LOOK: &[&str] = &["Read", "LS", "Glob", "Grep", "CodeSearch"];
const ORGANISE: &[&str] = &["Script", "TodoWrite", "ToolSearch", "Job", "Skill"];
const WEB: &[&str] = &["FetchUrl", "WebSearch"];

const RESEARCH: BuiltIn = BuiltIn {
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
pub static AGENTS: [BuiltIn; 6] = [
    BuiltIn {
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
    BuiltIn {
        name: "plan",
        purpose: "designs a change, read-only",
        prompt: include_str!("prompts/agents/plan.md"),
        tier: Tier::Heavy,
        ..RESEARCH
    },
    BuiltIn {
        name: "code",
        purpose: "edits, no shell",
        prompt: include_str!("prompts/agents/code.md"),
        tools: &[LOOK, ORGANISE, &["Create", "Edit", "ApplyPatch"]],
        scope: Scope::Any,
        ..RESEARCH
    },
    BuiltIn {
        name: "validate",
        purpose: "runs checks, changes nothing",
        prompt: include_str!("prompts/agents/validate.md"),
        tools: &[LOOK, ORGANISE, &["Execute"]],
        scope: Scope::Checks,
        ..RESEARCH
    },
    BuiltIn {
        name: "worker",
        purpose: "all tools",
        prompt: include_str!("prompts/agents/worker.md"),
        tools: &[EVERY_TOOL],
        scope: Scope::Any,
        ..RESEARCH
    },
];

impl Agent {
    /// The user's own come first. It also answers to Claude Code's and Droid's names, and to `_` for `-`.
    ///
    /// # Errors
    /// A message for the model that names the kinds.
    pub(crate) fn named(name: &str, extensions: &Extensions) -> Result<Arc<Self>, String> {
        let own = || extensions.agents.iter().filter(|agent| agent.origin.shadowed_by.is_none());
        let plain = name.to_lowercase().replace(['_', ' '], "-");
        let usual = match plain.as_str() {
            "explore" | "explorer" => "research",
            "general-purpose" => "worker",
            name => name,
        };
        let exact =
            own().find(|agent| agent.name == plain || agent.name.eq_ignore_ascii_case(name)).map(Self::from);
        let found = exact
            .or_else(|| AGENTS.iter().find(|agent| agent.name == usual).map(Self::from))
            .or_else(|| by_name(own().map(|agent| (agent.name.as_str(), agent)), name).map(Self::from));
        found.map(Arc::new).ok_or_else(|| {
            let names: Vec<_> =
                AGENTS.iter().map(|agent| agent.name).chain(own().map(|agent| &*agent.name)).collect();
            format!(
                "There is no subagent of the type {name}. `subagent_type` must be one of {}.",
                names.join(", ")
            )
        })
    }

    pub(crate) fn may_use(&self, tool: &str) -> bool {
        let is_among = |names: &[String]| names.iter().any(|name| wildcard(name, tool));
        let is_server = |server: &String| {
            names::server(server).is_some_and(|label| tool.starts_with(&names::prefix(&label)))
        };
        let is_granted = self.tools.iter().any(|name| names::grants(name, tool));
        let granted = match self.file.as_ref().and_then(|file| file.mcp_servers.as_ref()) {
            Some(servers) if tool.starts_with("mcp__") => {
                let names_some = self.tools.iter().any(|name| name.starts_with("mcp__"));
                servers.iter().any(is_server) && (!names_some || is_granted)
            }
            _ => is_granted,
        };
        let barred =
            |file: &AgentFile| is_among(&file.disallowed_tools) || tool == "Skill" && !file.has_skills;
        granted && !ROOT_ONLY.contains(&tool) && !self.file.as_ref().is_some_and(barred)
    }
}

impl From<&BuiltIn> for Agent {
    fn from(
        &BuiltIn { name, prompt, tools, scope, tier, project_rules, reports_findings, .. }: &BuiltIn,
    ) -> Self {
        let tools = tools.concat().into_iter().map(str::to_owned).collect();
        Self {
            name: name.into(),
            prompt: prompt.into(),
            tools,
            scope,
            tier,
            project_rules,
            reports_findings,
            file: None,
        }
    }
}

impl From<&AgentFile> for Agent {
    /// The tools that organise work give no authority, so every agent has them.
    fn from(file: &AgentFile) -> Self {
        Self {
            name: file.name.clone(),
            prompt: file.prompt.clone(),
            tools: file.tools.iter().cloned().chain(ORGANISE.iter().map(|&tool| tool.into())).collect(),
            scope: if file.read_only { Scope::ReadOnly } else { Scope::Any },
            tier: Tier::Medium,
            project_rules: file.has_rules,
            reports_findings: false,
            file: Some(file.clone()),
        }
    }
}
