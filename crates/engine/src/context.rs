//! Observes the session's surroundings, and words them for the model.

use drover_host::{Workspace, git};
use drover_policy::Policy;
use drover_protocol::{Autonomy, ContextChange};
use serde_json::Value;

/// The surroundings as they are now. The kernel passes on only what changed.
pub(crate) struct Observation {
    pub(crate) context: Vec<ContextChange>,
    pub(crate) warnings: Vec<String>,
}

pub(crate) fn observe(workspace: &Workspace, policy: &Policy, output_schema: Option<&Value>) -> Observation {
    let instructions = drover_config::load_instructions(workspace.dir(), workspace.root());
    let mut context = vec![piece("environment", environment(workspace, policy))];
    for (path, text) in &instructions.files {
        let path = path.strip_prefix(workspace.root()).unwrap_or(path).display();
        let text = format!("<instructions file=\"{path}\">\n{text}\n</instructions>");
        context.push(piece(&format!("the instructions in {path}"), text));
    }
    if let Some(schema) = output_schema {
        let text = format!(
            "<output-schema>\nA program reads your final answer. Do the task first. Then answer with one JSON \
             value that satisfies this JSON Schema, and no other text:\n{schema}\n</output-schema>"
        );
        context.push(piece("the output schema", text));
    }
    Observation { context, warnings: instructions.warnings }
}

fn piece(key: &str, text: String) -> ContextChange {
    ContextChange { key: key.into(), text }
}

fn environment(workspace: &Workspace, policy: &Policy) -> String {
    let (dir, root) = (workspace.dir(), workspace.root());
    let mut lines = vec![format!("Directory: {}", dir.display())];
    if root != dir {
        lines.push(format!("Repository: {}", root.display()));
    }
    lines.extend(git::head(root).map(|head| format!("Git branch: {head}")));
    lines.push(format!("System: {}", std::env::consts::OS));
    lines.push(format!("Date: {}", jiff::Zoned::now().date()));
    lines.push(format!("Allowed: {}", allowed(policy)));
    format!("<environment>\n{}\n</environment>", lines.join("\n"))
}

fn allowed(policy: &Policy) -> &'static str {
    match if policy.skip_permissions { Autonomy::High } else { policy.autonomy } {
        Autonomy::Off => "reading files and read-only commands; no changes",
        Autonomy::Low => "reading, and editing files in the project; no builds, tests or installs",
        Autonomy::Medium => {
            "editing the project, building, testing, installing, committing; no pushes or deploys"
        }
        Autonomy::High => "all actions",
    }
}
