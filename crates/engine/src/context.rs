//! Observes the session's surroundings, and words them for the model.

use std::path::{Path, PathBuf};

use drover_config::{Extensions, Instructions, Source, Sourcebook};
use drover_host::git;
use drover_policy::Scope;
use drover_protocol::{Autonomy, ContextChange};

use crate::{Gate, UNINSTRUCTED_TAG, lock, skills};

const SPEC_MODE: &str = include_str!("prompts/spec_mode.md");

/// The surroundings as they are now. The kernel passes on only what changed.
pub(crate) fn observe(gate: &Gate) -> Vec<ContextChange> {
    let mut context = vec![piece("environment", environment(gate))];
    let extensions = gate.options().extensions();
    let is_uninstructed = gate.journal().has_tag(UNINSTRUCTED_TAG);
    if !is_uninstructed && gate.role().is_none_or(|role| role.agent.project_rules) {
        context.extend(instructions(gate, &extensions));
    }
    context.extend(offers(gate, &extensions));
    context.extend(crate::mcp::listing(gate).map(|text| piece("the MCP servers", text)));
    let known = gate.options().secrets.now();
    known
        .problems
        .iter()
        .for_each(|problem| gate.warn_once(format!("{problem}. Until then it is not masked")));
    context.extend(crate::secrets::introduce(gate.options()).map(|text| piece("the secrets", text)));
    if gate.in_spec_mode() {
        context.push(piece("spec mode", SPEC_MODE.trim_end().into()));
    }
    if let Some(schema) = gate.journal().read(|state| state.output_schema().map(ToString::to_string)) {
        let text = format!(
            "<output-schema>\nA program reads your final answer. Do the task first. Then answer with one JSON \
             value that satisfies this JSON Schema, and no other text:\n{schema}\n</output-schema>"
        );
        context.push(piece("the output schema", text));
    }
    // They are compared with those in the log, which are masked.
    let masked = |ContextChange { key, text }| piece(&known.mask.text(&key), known.mask.text(&text).into());
    context.into_iter().map(masked).collect()
}

fn instructions(gate: &Gate, extensions: &Extensions) -> Vec<ContextChange> {
    let (workspace, settings) = (gate.workspace(), &gate.options().settings);
    let mut sourcebook = lock(gate.sourcebook());
    let sourcebook = sourcebook
        .get_or_insert_with(|| Sourcebook::new(settings, extensions, workspace.dir(), workspace.root()));
    gate.journal().read(|state| {
        state.keepsakes().touched().for_each(|path| sourcebook.touch(path, extensions, &settings.project))
    });
    let may_read = |path: &Path, source: Source| {
        // A reading room limits what the repository brings in. The user's files may lie anywhere, and in a worktree the
        // project's are read from the checkout.
        let is_checkouts = settings.project != workspace.root() && path.starts_with(&settings.project);
        let mut policy = gate.policy();
        policy.reading_room.take_if(|_| source == Source::User || is_checkouts);
        gate.readable_under(policy, "Read", &[])(path)
    };
    let Instructions { files, warnings } = sourcebook.read(&may_read);
    warnings.into_iter().for_each(|warning| gate.warn_once(warning));
    let block = |(path, text): (PathBuf, String)| {
        let path = path.strip_prefix(workspace.root()).unwrap_or(&path).display();
        piece(
            &format!("the instructions in {path}"),
            format!("<instructions file=\"{path}\">\n{text}\n</instructions>"),
        )
    };
    files.into_iter().map(block).collect()
}

/// The user's skills and subagents. They are here and not in the tools, so that a new one keeps the cache.
fn offers(gate: &Gate, extensions: &Extensions) -> Vec<ContextChange> {
    let has = |tool| gate.toolbox().find(tool).is_some();
    let mut offers = Vec::from_iter(
        skills::listing(extensions).filter(|_| has("Skill")).map(|text| piece("the skills", text)),
    );
    let agents = extensions.agents.iter().filter(|agent| agent.origin.shadowed_by.is_none() && has("Task"));
    let agents = skills::within_budget(agents.map(|agent| (agent.name.as_str(), agent.description.as_str())));
    if !agents.is_empty() {
        offers.push(piece(
            "the user's subagents",
            format!("<subagents>\nTask also takes these as subagent_type.\n{agents}\n</subagents>"),
        ));
    }
    for name in
        gate.role().and_then(|role| role.agent.file.as_ref()).into_iter().flat_map(|file| &file.skills)
    {
        let skill = extensions
            .document(name, |skill| skill.model_invocable)
            .ok_or_else(|| format!("there is no skill named {name}"));
        match skill.and_then(|skill| Ok(skills::wrapped(skill, &skill.body()?))) {
            Ok(text) => offers.push(piece(&format!("the skill {name}"), text)),
            Err(reason) => gate.warn_once(format!("a subagent starts without a skill: {reason}")),
        }
    }
    offers
}

fn piece(key: &str, text: String) -> ContextChange {
    ContextChange { key: key.into(), text }
}

fn environment(gate: &Gate) -> String {
    let (dir, root) = (gate.workspace().dir(), gate.workspace().root());
    let mut lines = Vec::new();
    if gate.role().is_some_and(|role| role.in_worktree) {
        // Its path would keep sibling subagents from sharing a prefix.
        lines.push("Directory: a git worktree of your own, where commands and relative paths start".into());
    } else {
        lines.push(format!("Directory: {}", dir.display()));
        lines.extend((root != dir).then(|| format!("Repository: {}", root.display())));
        lines.extend(git::head(root).map(|head| format!("Git branch: {head}")));
    }
    lines.push(format!("System: {}", std::env::consts::OS));
    lines.push(format!("Date: {}", jiff::Zoned::now().date()));
    lines.push(format!("Allowed: {}", allowed(gate)));
    if gate.authority().permissions().sandbox.enabled
        && gate.scope() != Scope::ReadOnly
        && gate.autonomy() > Autonomy::Off
    {
        lines.push(
            "Sandbox: writes outside the project and /tmp, and new network hosts, need approval".into(),
        );
    }
    if gate.authority().is_attended() && gate.scope() == Scope::Any && gate.autonomy() < Autonomy::High {
        lines.push("Beyond that: make the call, and the user is asked".into());
    }
    format!("<environment>\n{}\n</environment>", lines.join("\n"))
}

fn allowed(gate: &Gate) -> &'static str {
    match (gate.scope(), gate.autonomy()) {
        (Scope::ReadOnly, _) | (_, Autonomy::Off) | (Scope::Checks, Autonomy::Low) => {
            "reading files and read-only commands; no changes"
        }
        (Scope::Checks, _) => "reading, building, testing and linting; no changes to files",
        (_, Autonomy::Low) => "reading, and editing files in the project; no builds, tests or installs",
        (_, Autonomy::Medium) => {
            "editing the project, building, testing, installing, committing; no pushes or deploys"
        }
        (_, Autonomy::High) => "all actions",
    }
}
