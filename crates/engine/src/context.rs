//! Observes the session's surroundings, and words them for the model.

use drover_host::git;
use drover_policy::Scope;
use drover_protocol::{Autonomy, ContextChange};

use crate::Gate;

const SPEC_MODE: &str = include_str!("prompts/spec_mode.md");

/// The surroundings as they are now. The kernel passes on only what changed.
pub(crate) fn observe(gate: &Gate) -> Vec<ContextChange> {
    let workspace = gate.workspace();
    let mut context = vec![piece("environment", environment(gate))];
    if gate.role().is_none_or(|role| role.agent.project_rules) {
        let instructions = drover_config::load_instructions(workspace.dir(), workspace.root());
        instructions.warnings.into_iter().for_each(|warning| gate.warn_once(warning));
        for (path, text) in &instructions.files {
            let path = path.strip_prefix(workspace.root()).unwrap_or(path).display();
            let text = format!("<instructions file=\"{path}\">\n{text}\n</instructions>");
            context.push(piece(&format!("the instructions in {path}"), text));
        }
    }
    let known = gate.options().secrets.now();
    known
        .problems
        .iter()
        .for_each(|problem| gate.warn_once(format!("{problem}. Until then it is not masked")));
    context.extend(crate::secrets::introduce(&known).map(|text| piece("the secrets", text)));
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
