//! Translates a call's parameters to a dialect's, and a hook's changes to them back.

use serde_json::{Map, Value};

use crate::dialect::Dialect;

/// A tool, then drover's, Claude Code's and Auggie's names for one of its parameters.
const PARAMETERS: [(&str, &str, &str, &str); 14] = [
    ("Read", "file_path", "file_path", "path"),
    ("Create", "file_path", "file_path", "path"),
    ("Create", "content", "content", "file_content"),
    ("Edit", "file_path", "file_path", "path"),
    ("Edit", "old_str", "old_string", "old_str_1"),
    ("Edit", "new_str", "new_string", "new_str_1"),
    ("Edit", "change_all", "replace_all", "change_all"),
    ("LS", "directory_path", "path", "path"),
    ("Glob", "patterns", "pattern", "pattern"),
    ("Glob", "folder", "path", "path"),
    ("Grep", "pattern", "pattern", "query"),
    ("Grep", "glob_pattern", "glob", "files_include_glob_pattern"),
    ("Execute", "background", "run_in_background", "background"),
    ("Execute", "timeout", "timeout", "max_wait_seconds"),
];

/// Each of a tool's parameters that has another name in the dialect: ours, and theirs.
fn names(dialect: Dialect, tool: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    PARAMETERS.iter().filter(move |row| row.0 == tool).map(move |&(_, ours, claude, auggie)| match dialect {
        Dialect::Drover | Dialect::Droid => (ours, ours),
        Dialect::Claude => (ours, claude),
        Dialect::Auggie => (ours, auggie),
    })
}

pub(super) fn outward(dialect: Dialect, tool: &str, input: &Value) -> Value {
    let mut input = renamed(input, names(dialect, tool), timeout_factor(dialect, tool));
    if let Some(patterns) =
        input.get_mut("pattern").filter(|patterns| patterns.as_array().is_some_and(|all| all.len() == 1))
    {
        *patterns = patterns[0].take();
    }
    input
}

pub(super) fn inward(dialect: Dialect, tool: &str, input: &Value) -> Value {
    renamed(
        input,
        names(dialect, tool).map(|(ours, theirs)| (theirs, ours)),
        timeout_factor(dialect, tool).recip(),
    )
}

/// Claude Code times a command in milliseconds.
fn timeout_factor(dialect: Dialect, tool: &str) -> f64 {
    if (dialect, tool) == (Dialect::Claude, "Execute") { 1000.0 } else { 1.0 }
}

fn renamed(input: &Value, names: impl Iterator<Item = (&'static str, &'static str)>, factor: f64) -> Value {
    let Some(fields) = input.as_object() else { return input.clone() };
    let names: Vec<_> = names.collect();
    let field = |(name, value): (&String, &Value)| {
        let value = match value.as_f64().filter(|_| name == "timeout").map(|time| time * factor) {
            Some(time) if time.fract() == 0.0 => Value::from(time as u64),
            Some(time) => time.into(),
            None => value.clone(),
        };
        (names.iter().find(|(from, _)| from == name).map_or(name.clone(), |(_, to)| (*to).into()), value)
    };
    fields.iter().map(field).collect::<Map<_, _>>().into()
}
