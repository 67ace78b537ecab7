//! What users bring with them: instructions, skills, commands, agents, hooks and plugins, in each dialect.

mod agents;
mod discovery;
mod hooks;
mod instructions;
pub(crate) mod plugins;
mod samples;
mod skills;

use drover_testkit::Project;
use serde_json::{Value, json};

/// Writes a file in the user's home.
fn at_home(project: &Project, name: &str, text: impl AsRef<[u8]>) {
    project.write(project.outside().join("home").join(name), text);
}

/// A file with frontmatter.
pub(crate) fn document(fields: &str, body: &str) -> String {
    format!("---\n{fields}\n---\n{body}\n")
}

/// The value of `hooks` for one command on one event.
pub(crate) fn hook(event: &str, matcher: &str, command: &str) -> Value {
    json!({event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]})
}

/// All that the model has been told in the user's turn.
fn told(project: &Project) -> String {
    project.last_request().user_texts().join("\n")
}

fn listed(project: &Project, what: &str) -> Vec<Value> {
    project.drover(&[what, "list", "--json"]).exits(0).lines()
}

fn names(rows: &[Value]) -> Vec<&str> {
    rows.iter().map(|row| row["name"].as_str().unwrap()).collect()
}

/// What `drover doctor` has against the files.
fn complaints(project: &Project, args: &[&str]) -> String {
    let findings = project.drover(&[&["doctor", "--json"], args].concat()).lines();
    let about_files = |row: &&Value| {
        ["extensions", "settings"].iter().any(|check| row["check"] == *check) && row["status"] != "ok"
    };
    findings.iter().filter(about_files).map(|row| format!("{}\n", row["detail"].as_str().unwrap())).collect()
}
