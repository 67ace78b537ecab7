//! The names of MCP tools: `mcp__server__tool`, in the letters and the length that every provider takes.

use drover_policy::wildcard;

pub const PREFIX: &str = "mcp__";
const LONGEST: usize = 64;
const LONGEST_SERVER: usize = 32;
const DIGEST: usize = 8;

/// What stands for a server in its tools' names. It never holds `__`, so a name splits in one way.
pub fn server(name: &str) -> Option<String> {
    let plain = plain(name);
    let label = plain.split('_').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_");
    match label.len() {
        _ if !name.chars().any(char::is_alphanumeric) => None,
        1..=LONGEST_SERVER if name.is_ascii() => Some(label),
        _ => Some(marked(&label, name, LONGEST_SERVER).trim_start_matches('_').into()),
    }
}

/// How the names of all of a server's tools start. No tool has this name, so it can stand for any of them.
pub fn prefix(label: &str) -> String {
    format!("{PREFIX}{label}__")
}

/// A tool's name, unless another has it.
pub fn tool(label: &str, name: &str) -> String {
    let whole = format!("{}{}", prefix(label), plain(name));
    if whole.len() > LONGEST || whole.ends_with("__") { distinct(label, name) } else { whole }
}

/// A name that depends on this tool alone, and that no other has.
pub fn distinct(label: &str, name: &str) -> String {
    let prefix = prefix(label);
    let (plain, room) = (plain(name), LONGEST.saturating_sub(prefix.len()));
    // Both ends stay, so that a rule such as `drop_*` or `*_delete` still takes it.
    let end = &plain[plain.len().saturating_sub(room.saturating_sub(DIGEST + 2) / 2)..];
    let separator = if end.is_empty() || end.starts_with('_') { "" } else { "_" };
    let end = if end.ends_with("__") { String::new() } else { format!("{separator}{end}") };
    format!("{prefix}{}{end}", marked(&plain, name, room - end.len()))
}

/// The server's label and the tool's part of a name.
pub fn split(name: &str) -> Option<(&str, &str)> {
    let (start, rest) = name.split_at_checked(PREFIX.len())?;
    rest.split_once("__").filter(|_| start.eq_ignore_ascii_case(PREFIX))
}

/// Whether a pattern that grants tools takes this name. For a server's [`prefix`], whether it may take any of its tools.
pub fn grants(pattern: &str, name: &str) -> bool {
    let may_follow = || match pattern.split_once('*') {
        Some((start, _)) if start.starts_with(PREFIX) => start.starts_with(name) || name.starts_with(start),
        _ => pattern.starts_with(name),
    };
    wildcard(pattern, name) || name.ends_with("__") && may_follow()
}

/// Every name of drover's that a rule or a list may mean by this one. Empty unless it is for MCP.
///
/// Droid writes `server___tool`, Claude Code `mcp__plugin_name_server__tool` for a plugin's, and either a server alone.
pub fn meant_by(written: &str) -> Vec<String> {
    let (server_name, tool_name) = match (written.strip_prefix(PREFIX), written.split_once("___")) {
        (Some(rest), _) => rest.split_once("__").unwrap_or((rest, "*")),
        (None, Some(parts)) => parts,
        (None, None) => return Vec::new(),
    };
    let in_plugin =
        server_name.strip_prefix("plugin_").into_iter().flat_map(splits).map(|(_, server)| server);
    [server_name].into_iter().chain(in_plugin).flat_map(|server| spellings(server, tool_name)).collect()
}

/// As [`meant_by`], for Auggie's `tool_server`, which does not show where the tool's name ends.
pub(crate) fn meant_by_auggie(written: &str) -> Vec<String> {
    splits(written).flat_map(|(tool, server)| spellings(server, tool)).collect()
}

fn splits(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.match_indices('_').map(|(at, _)| (&text[..at], &text[at + 1..]))
}

fn spellings(server_name: &str, tool_name: &str) -> Vec<String> {
    let starred = |pattern: &str| pattern.split('*').map(plain).collect::<Vec<_>>().join("*");
    let Some(label) =
        (if server_name.contains('*') { Some(starred(server_name)) } else { server(server_name) })
    else {
        return Vec::new();
    };
    if tool_name.contains('*') {
        return vec![format!("{}{}", prefix(&label), starred(tool_name))];
    }
    let mut names = vec![tool(&label, tool_name), distinct(&label, tool_name)];
    names.dedup();
    names
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn marked(plain: &str, name: &str, room: usize) -> String {
    let start = &plain[..plain.len().min(room.saturating_sub(DIGEST + 1))];
    format!("{}_{}", start.trim_end_matches('_'), &blake3::hash(name.as_bytes()).to_hex()[..DIGEST])
}
