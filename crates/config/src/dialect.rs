//! The agents whose files drover reads: their folders, and their names for tools.

use std::path::{Path, PathBuf};

use crate::layers::{Source, Sources};

/// Whose conventions a file follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dialect {
    /// Droid's conventions, with drover's additions.
    Drover,
    Droid,
    Auggie,
    Claude,
}

/// The other tools' folders, the strongest first. The first two belong to no one tool.
const FOLDERS: [(&str, Dialect); 5] = [
    (".agents", Dialect::Droid),
    (".agent", Dialect::Droid),
    (".factory", Dialect::Droid),
    (".augment", Dialect::Auggie),
    (".claude", Dialect::Claude),
];

/// drover's name for a tool, then Claude Code's names, then Auggie's. A hook is told the first of its own.
const TOOLS: [(&str, &str, &str); 21] = [
    ("Execute", "Bash", "launch-process terminal bash"),
    ("Read", "Read NotebookRead", "view read"),
    ("LS", "LS", "view ls"),
    ("Glob", "Glob", "find"),
    ("Grep", "Grep", "grep-search grep"),
    ("CodeSearch", "", "codebase-retrieval"),
    ("HistorySearch", "", "conversation-retrieval"),
    ("Create", "Write", "save-file write"),
    ("Edit", "Edit MultiEdit NotebookEdit", "str-replace-editor edit"),
    ("ApplyPatch", "", "apply_patch remove-files"),
    ("FetchUrl", "WebFetch", "web-fetch"),
    ("WebSearch", "WebSearch", "web-search"),
    ("Task", "Agent Task", "sub-agent"),
    (
        "Job",
        "TaskOutput TaskStop BashOutput KillShell KillBash",
        "read-process write-process kill-process list-processes",
    ),
    ("TodoWrite", "TodoWrite", "add_tasks update_tasks view_tasklist"),
    ("AskUser", "AskUserQuestion", "ask-user"),
    ("ExitSpecMode", "ExitPlanMode", ""),
    ("Skill", "Skill SlashCommand", ""),
    ("ToolSearch", "ToolSearch", "find-tool"),
    ("Script", "", ""),
    ("GenerateAgent", "", ""),
];

/// Droid's names for groups of tools.
const CATEGORIES: [(&str, &[&str]); 6] = [
    ("read-only", &["Read", "LS", "Grep", "Glob"]),
    ("edit", &["Create", "Edit", "ApplyPatch"]),
    ("execute", &["Execute", "Job"]),
    ("web", &["FetchUrl", "WebSearch"]),
    ("mcp", &["mcp__*"]),
    ("all", &["*"]),
];

/// A folder in which an agent keeps its set-up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    pub(crate) dialect: Dialect,
    pub(crate) source: Source,
}

/// Those that exist, the strongest first: the project's before the user's, and in each drover's own first.
pub(crate) fn folders(sources: &Sources) -> Vec<Folder> {
    let within = |base: Option<&Path>, own: PathBuf, source| {
        let others = FOLDERS.iter().filter_map(|(name, dialect)| Some((base?.join(name), *dialect)));
        let all = [(own, Dialect::Drover)].into_iter().chain(others);
        let found = all.filter(|(path, _)| path.is_dir());
        found.map(|(path, dialect)| Folder { path, dialect, source }).collect::<Vec<_>>()
    };
    let users = within(sources.user_home, sources.home.into(), Source::User);
    let mut folders = within(Some(sources.project), sources.project.join(".drover"), Source::Project);
    // In the home folder, the project's folders are the user's own.
    folders.retain(|folder| {
        let real = folder.path.canonicalize().ok();
        users.iter().all(|own| own.path.canonicalize().ok() != real)
    });
    [folders, users].concat()
}

impl Dialect {
    /// This dialect's names for one of drover's tools, the usual one first.
    pub(crate) fn names(self, tool: &str) -> Vec<String> {
        let row = TOOLS.iter().find(|row| row.0 == tool);
        let theirs = match (self, row, tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"))) {
            (Self::Auggie, _, Some((server, tool))) => return vec![format!("{tool}_{server}")],
            (Self::Drover | Self::Droid, _, Some((server, own))) => format!("{tool} {server}___{own}"),
            (Self::Auggie, Some(row), _) => row.2.to_owned(),
            (Self::Claude, Some(row), _) => row.1.to_owned(),
            (_, Some(row), _) => format!("{} {}", row.0, row.1),
            (_, None, _) => String::new(),
        };
        theirs.split_whitespace().chain([tool]).map(str::to_owned).collect()
    }
}

/// drover's tools for a name or a category of any dialect, in which `*` stands for any text. Empty if there is none.
pub(crate) fn native_tools(name: &str) -> Vec<String> {
    let name = name.split('(').next().unwrap_or_default().trim();
    if let served @ [_, ..] = &crate::mcp::names::meant_by(name)[..] {
        return served.into();
    }
    // `edit` is the category, and `Edit` the tool.
    if let Some((_, tools)) = CATEGORIES.iter().find(|(category, _)| *category == name) {
        return tools.iter().map(|&tool| tool.into()).collect();
    }
    let is_named = |row: &&(&str, &str, &str)| {
        [row.0, row.1, row.2]
            .iter()
            .flat_map(|names| names.split(' '))
            .any(|own| own.eq_ignore_ascii_case(name))
    };
    let mut tools: Vec<String> = TOOLS.iter().filter(is_named).map(|row| row.0.into()).collect();
    // Models that edit by patch have no other way.
    if tools.iter().any(|tool| tool == "Edit" || tool == "Create") {
        tools.push("ApplyPatch".into());
    }
    match name.to_ascii_lowercase().as_str() {
        "" => Vec::new(),
        "*" => vec!["*".into()],
        lower if tools.is_empty() && lower != name => native_tools(lower),
        _ => tools,
    }
}
