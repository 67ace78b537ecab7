//! Turns a session's updates into those that an editor draws.

use std::collections::HashMap;
use std::path::PathBuf;

use drover_protocol::{Call, CallInput, Entry, Event, Fact, Outcome, Progress, Todo};
use serde_json::{Value, json};

use crate::terminal;

/// How much of the end of a call's output is shown.
const TAIL: usize = 16 << 10;
const AGENT: &str = "agent_message_chunk";
const THOUGHT: &str = "agent_thought_chunk";

#[derive(Default)]
pub(super) struct View {
    cwd: PathBuf,
    /// Those that have not ended, by their ids in the log.
    calls: HashMap<String, Open>,
    /// What the editor has of the reply that is being written.
    text: String,
    reasoning: String,
    pub(super) cost_usd: f64,
}

struct Open {
    /// A model may use an id again in a later reply, and an editor's ids must differ.
    name: String,
    tool: String,
    diffs: Vec<Value>,
    output: String,
}

impl View {
    pub(super) fn new(cwd: PathBuf) -> Self {
        Self { cwd, ..Self::default() }
    }

    pub(super) fn name_of(&self, call: &str) -> Option<&str> {
        self.calls.get(call).map(|open| open.name.as_str())
    }

    /// The editor's name for an open call of this tool, or else `other`.
    pub(super) fn running<'a>(&'a self, tool: &str, other: &'a str) -> &'a str {
        self.calls.values().find(|open| open.tool == tool).map_or(other, |open| &open.name)
    }

    /// The editor knows its user's prompts, unless it is loading the session.
    pub(super) fn entry(&mut self, entry: &Entry, is_replay: bool) -> Vec<Value> {
        match &entry.event {
            Event::Prompted(prompt) if is_replay => vec![chunk("user_message_chunk", &prompt.text)],
            Event::Replied { reply, .. } => {
                self.cost_usd += reply.cost_usd.unwrap_or_default();
                let rest = |kind, whole: &str, shown: String| {
                    let rest =
                        whole.strip_prefix(&shown).unwrap_or(if shown.contains(whole) { "" } else { whole });
                    (!rest.is_empty()).then(|| chunk(kind, rest))
                };
                let thought = rest(THOUGHT, &reply.reasoning, std::mem::take(&mut self.reasoning));
                let text = rest(AGENT, &reply.text, std::mem::take(&mut self.text));
                thought
                    .into_iter()
                    .chain(text)
                    .chain(reply.calls.iter().map(|call| self.begin(entry.seq, call)))
                    .collect()
            }
            Event::Called { call, .. } | Event::UserCalled { call, .. } => vec![self.begin(entry.seq, call)],
            Event::CallStarted { id, .. } if !is_replay => {
                self.calls.get(id).map(|open| open.update(Some("in_progress"))).into_iter().collect()
            }
            Event::CallEnded { id, outcome, text, facts, .. } => {
                let ended = self.calls.remove(id).map(|mut open| {
                    let is_ok = *outcome == Outcome::Ok;
                    open.diffs.retain(|_| is_ok);
                    open.output = if open.diffs.is_empty() { text.clone() } else { String::new() };
                    open.update(Some(if is_ok { "completed" } else { "failed" }))
                });
                let todos = facts.iter().filter_map(|fact| {
                    if let Fact::Todos { todos } = fact { Some(plan(todos)) } else { None }
                });
                ended.into_iter().chain(todos).collect()
            }
            Event::Spent(spend) => {
                self.cost_usd += spend.cost_usd;
                Vec::new()
            }
            Event::Compacted { .. } => vec![aside("The history was replaced with a summary.")],
            Event::Renamed { title } => vec![json!({"sessionUpdate": "session_info_update", "title": title})],
            Event::Stopped { .. } => {
                (self.text, self.reasoning) = Default::default();
                Vec::new()
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn progress(&mut self, progress: Progress) -> Option<Value> {
        match progress {
            Progress::Text { delta } => {
                self.text += &delta;
                Some(chunk(AGENT, &delta))
            }
            Progress::Reasoning { delta } => {
                self.reasoning += &delta;
                Some(chunk(THOUGHT, &delta))
            }
            Progress::Retrying { wait_ms, reason, .. } => {
                (self.text, self.reasoning) = Default::default();
                Some(aside(&format!("Trying again in {} s: {reason}", wait_ms.div_ceil(1000))))
            }
            Progress::Output { call, text } => {
                let open = self.calls.get_mut(&call)?;
                open.output += &text;
                open.output = tail(&open.output).into();
                Some(open.update(None))
            }
            Progress::Change { call, diff } => {
                let diffs = self.diffs(&diff);
                let open = self.calls.get_mut(&call)?;
                open.diffs = diffs;
                Some(open.update(None))
            }
            Progress::Warning { message } => Some(aside(&message)),
            _ => None,
        }
    }

    fn begin(&mut self, seq: u64, call: &Call) -> Value {
        let input = match &call.input {
            CallInput::Json(arguments) => arguments.clone(),
            CallInput::Text(text) | CallInput::Broken(text) => json!({"input": text}),
        };
        let path = input["file_path"].as_str().map(|path| self.cwd.join(path).display().to_string());
        // The log keeps no diff, so this one stands until the gate has made a better one.
        let new = input["new_str"].as_str().or(input["content"].as_str());
        let diff = path.as_ref().zip(new).map(|(path, new)| diff(path, input["old_str"].as_str(), new));
        let (name, tool) = (format!("{seq}:{}", call.id), call.name.clone());
        let update = json!({
            "sessionUpdate": "tool_call",
            "toolCallId": name,
            "title": terminal::describe(call),
            "kind": kind(&tool),
            "status": "pending",
            "locations": path.iter().map(|path| json!({"path": path})).collect::<Vec<_>>(),
            "rawInput": input,
        });
        self.calls.insert(
            call.id.clone(),
            Open { name, tool, diffs: diff.into_iter().collect(), output: String::new() },
        );
        update
    }

    /// One for each hunk of a unified diff.
    pub(super) fn diffs(&self, unified: &str) -> Vec<Value> {
        let (mut lines, mut diffs, mut names) = (unified.split_inclusive('\n'), Vec::new(), ["", ""]);
        while let Some(line) = lines.next() {
            match line.trim_end_matches('\n').split_once(' ') {
                Some(("---", name)) => names[0] = name,
                Some(("+++", name)) => names[1] = name,
                Some(("@@", ranges)) => {
                    let [old, new] = hunk(ranges, &mut lines);
                    let name = if names[1] == "/dev/null" { names[0] } else { names[1] };
                    let old = Some(old.as_str()).filter(|_| names[0] != "/dev/null");
                    diffs.push(diff(&self.cwd.join(name).display().to_string(), old, &new));
                }
                _ => {}
            }
        }
        diffs
    }
}

/// The text before and after. The counts say where it ends, since a removed line may look like a header.
fn hunk<'a>(ranges: &str, lines: &mut impl Iterator<Item = &'a str>) -> [String; 2] {
    let mut counts =
        ranges.split(' ').map(|range| range.split_once(',').and_then(|(_, count)| count.parse().ok()));
    let mut sides = ['-', '+'].map(|sign| (sign, counts.next().flatten().unwrap_or(1_usize), String::new()));
    while sides.iter().any(|(_, left, _)| *left > 0) {
        let Some(line) = lines.next() else { break };
        for (sign, left, text) in &mut sides {
            if let Some(line) = line.strip_prefix([*sign, ' ']) {
                *left = left.saturating_sub(1);
                text.push_str(line);
            }
        }
    }
    sides.map(|(.., text)| text)
}

impl Open {
    fn update(&self, status: Option<&str>) -> Value {
        let output = Some(tail(&self.output)).filter(|output| !output.trim().is_empty()).map(code);
        let content: Vec<_> = self.diffs.iter().cloned().chain(output).collect();
        json!({"sessionUpdate": "tool_call_update", "toolCallId": self.name, "status": status, "content": content})
    }
}

pub(super) fn kind(tool: &str) -> &'static str {
    match tool {
        "Read" | "LS" | "Skill" => "read",
        "Create" | "Edit" | "ApplyPatch" => "edit",
        "Grep" | "Glob" | "CodeSearch" | "HistorySearch" | "ToolSearch" => "search",
        "Execute" | "Script" | "Job" => "execute",
        "FetchUrl" | "WebSearch" => "fetch",
        "TodoWrite" | "Task" => "think",
        "ExitSpecMode" => "switch_mode",
        _ => "other",
    }
}

fn tail(text: &str) -> &str {
    &text[text.floor_char_boundary(text.len().saturating_sub(TAIL))..]
}

fn chunk(kind: &str, text: &str) -> Value {
    json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})
}

/// drover's own words, set off from the model's.
pub(super) fn aside(text: &str) -> Value {
    chunk(AGENT, &format!("\n\n> {}\n\n", text.replace('\n', "\n> ")))
}

pub(super) fn words(markdown: &str) -> Value {
    json!({"type": "content", "content": {"type": "text", "text": markdown}})
}

pub(super) fn code(text: &str) -> Value {
    words(&fenced(text))
}

/// As a block of Markdown that nothing in the text can end.
pub(super) fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

fn diff(path: &str, old: Option<&str>, new: &str) -> Value {
    json!({"type": "diff", "path": path, "oldText": old, "newText": new})
}

fn plan(todos: &[Todo]) -> Value {
    let entry = |todo: &Todo| json!({"content": todo.content, "status": todo.status, "priority": "medium"});
    json!({"sessionUpdate": "plan", "entries": todos.iter().map(entry).collect::<Vec<_>>()})
}
