//! One tool call: a line with its target, time and outcome, and whatever of its result is worth showing.

use std::borrow::Cow;

use drover_protocol::{Call, CallInput, Outcome};
use serde_json::Value;

use super::Detail;
use crate::diff::Diff;
use crate::figures::{clock, count, duration};
use crate::text::{Ink, Line, flat};

const DIFF_ROWS: usize = 24;
const INNER_CALLS: usize = 5;
const LIVE_LINES: usize = 4;
const KEPT_OUTPUT_BYTES: usize = 4_000;

/// What of a call's result the scrollback shows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shows {
    Nothing,
    /// The last so many lines.
    Ending(usize),
    Change,
}

/// Each tool's name and other spellings, the arguments that name its target, and what it shows.
const TOOLS: [(&[&str], &[&str], Shows); 10] = [
    (&["Execute", "Bash", "shell", "shell_command", "exec_command"], &["command", "cmd"], Shows::Ending(3)),
    (&["Edit", "edit_file", "str_replace"], PATH, Shows::Change),
    (&["Create", "Write", "write_file", "create_file"], PATH, Shows::Change),
    (&["ApplyPatch", "apply_patch"], &[], Shows::Change),
    (&["Script"], &["code"], Shows::Ending(3)),
    (&["Task"], &["description", "prompt"], Shows::Nothing),
    (&["Job"], &["id", "action"], Shows::Nothing),
    (&["AskUser", "AskUserQuestion"], &["question"], Shows::Ending(4)),
    (&["ExitSpecMode", "ExitPlanMode"], &["title"], Shows::Ending(1)),
    (&["TodoWrite"], &[], Shows::Nothing),
];
const PATH: &[&str] = &["file_path", "path", "filePath"];
const USUAL_TARGETS: &[&str] =
    &["pattern", "patterns", "query", "url", "file_path", "directory_path", "path", "name"];

pub(crate) struct CallView {
    pub(crate) call: Call,
    /// The script that made it.
    pub(crate) parent: Option<String>,
    pub(crate) by_user: bool,
    pub(crate) unconfined: bool,
    /// When it passed the gate, which leaves out any wait for approval.
    pub(crate) began: Option<i64>,
    /// While it runs, the end of what it has printed. Afterwards, its result.
    pub(crate) output: String,
    /// What it changes, with the lines around that. The log has only its arguments.
    pub(super) change: Option<String>,
    /// How it ended, and when.
    pub(crate) end: Option<(Outcome, i64)>,
    pub(crate) inner: Vec<CallView>,
}

impl CallView {
    /// Paths under `dir` are shown without it.
    pub(crate) fn new(call: &Call, dir: &str) -> Self {
        let mut call = call.clone();
        // What matters to a person is the tool that the dispatcher stands in for.
        if let CallInput::Json(input) = &call.input
            && let ("UseTool", Some(name)) = (call.name.as_str(), input["name"].as_str())
        {
            (call.name, call.input) = (name.into(), CallInput::Json(input["arguments"].clone()));
        }
        if let CallInput::Json(Value::Object(arguments)) = &mut call.input {
            for (_, path) in arguments.iter_mut().filter(|(name, _)| name.to_lowercase().ends_with("path")) {
                if let Some(rest) = path.as_str().and_then(|path| path.strip_prefix(dir)?.strip_prefix('/')) {
                    *path = rest.into();
                }
            }
        }
        let (parent, by_user, unconfined, began, output, change, end, inner) = Default::default();
        Self { call, parent, by_user, unconfined, began, output, change, end, inner }
    }

    /// The tool and its target, such as `Read src/lib.rs`.
    pub(crate) fn label(&self) -> String {
        format!("{} {}", self.tool().0, flat(&self.target()))
    }

    pub(crate) fn lines(&self, width: usize, detail: Detail) -> Vec<Line> {
        let Some((outcome, ended)) = self.end else { return Vec::new() };
        let shows = self.tool().2;
        let (result, exit) = match self.output.rsplit_once("\n[Exit code ") {
            Some((result, code)) => {
                (result, Some(format!("exit {}", code.split(']').next().unwrap_or(code))))
            }
            None if outcome == Outcome::Denied => (denial(&self.output), None),
            None => (self.output.as_str(), None),
        };
        let (mark, word) = match outcome {
            Outcome::Ok => (Line::of("✓ ", Ink::Good), None),
            Outcome::Failed => (Line::of("✗ ", Ink::Bad), exit.or(Some("failed".into()))),
            Outcome::Denied => (Line::of("✗ ", Ink::Warn), Some("denied".into())),
            Outcome::Interrupted => (Line::of("■ ", Ink::Warn), Some("interrupted".into())),
        };
        let diff = (shows == Shows::Change && outcome == Outcome::Ok).then(|| self.diff()).flatten();
        let notes = [
            word,
            (!self.inner.is_empty()).then(|| count(self.inner.len(), "call")),
            self.unconfined.then(|| "outside the sandbox".into()),
            self.began.map(|began| duration(ended - began)),
        ];
        let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        let tally = diff.as_ref().map(Diff::tally).unwrap_or_default();
        let mut lines =
            vec![self.headline(mark, &tally.and(format!("  {notes}").trim_end(), Ink::Muted), width)];
        if self.parent.is_some() {
            return lines;
        }

        let target = self.target();
        if detail == Detail::Full && !lines[0].text().contains(target.trim()) {
            lines.extend(target.lines().map(|line| Line::of(line, Ink::Code)));
        }
        lines.extend(self.inner_lines(width, detail.most(INNER_CALLS)));
        let most = match (shows, outcome) {
            _ if self.by_user => 200,
            (_, Outcome::Interrupted) => 0,
            (_, Outcome::Denied) => 3,
            (_, Outcome::Failed) => 6,
            (Shows::Ending(lines), _) => lines,
            _ => 0,
        };
        match diff {
            Some(diff) => lines.extend(diff.lines(detail.most(DIFF_ROWS))),
            None => lines.extend(self.result_lines(result, detail, most, width)),
        }
        lines
    }

    /// How it looks while it runs.
    pub(crate) fn live_lines(&self, spinner: &str, now: i64, width: usize) -> Vec<Line> {
        let (mark, time) = match self.began {
            Some(began) => {
                (Line::of(format!("{spinner} "), Ink::Accent), format!("  {}", clock(now - began)))
            }
            None => (Line::of("○ ", Ink::Muted), String::new()),
        };
        let mut lines = vec![self.headline(mark, &Line::of(time, Ink::Muted), width)];
        lines.extend(self.inner_lines(width, LIVE_LINES - 1));
        // A subagent has a row of its own, which says more than its output does.
        let most = if self.tool().0 == "Task" { 0 } else { LIVE_LINES };
        lines.extend(last_lines(&self.output, most).map(|line| quoted(line, Ink::Muted).clip(width)));
        lines
    }

    pub(super) fn may_show(&self, words: &str) -> bool {
        let input: Cow<'_, str> = match &self.call.input {
            CallInput::Json(arguments) => texts(arguments).into(),
            CallInput::Text(text) | CallInput::Broken(text) => text.into(),
        };
        let all = format!("{} {input} {}", self.tool().0, self.output).to_lowercase();
        words.split_whitespace().all(|word| all.contains(word))
            || self.inner.iter().any(|call| call.may_show(words))
    }

    fn headline(&self, mark: Line, notes: &Line, width: usize) -> Line {
        let name = if self.by_user { "$" } else { self.tool().0 };
        let lead = mark
            .and(name, Ink::Plain.bold())
            .and(format!(" {}", flat(&self.target())).trim_end(), Ink::Plain);
        lead.clip(width.saturating_sub(notes.width()).max(width / 2)).then(notes).clip(width)
    }

    fn inner_lines(&self, width: usize, most: usize) -> Vec<Line> {
        let (earlier, shown) = self.inner.split_at(self.inner.len().saturating_sub(most));
        let note = (!earlier.is_empty())
            .then(|| Line::of(format!("… {}", count(earlier.len(), "earlier call")), Ink::Muted));
        let calls = shown.iter().flat_map(|call| call.lines(width - 2, Detail::Brief));
        note.into_iter().chain(calls).map(|line| Line::of("  ", Ink::Plain).then(&line)).collect()
    }

    fn result_lines(&self, result: &str, detail: Detail, brief: usize, width: usize) -> Vec<Line> {
        let result = if result == "[No output]" || detail.most(brief) == 0 { "" } else { result.trim_end() };
        let all: Vec<_> = result.lines().collect();
        // To say that one line is left out would take that line.
        let skipped = Some(all.len().saturating_sub(detail.most(brief))).filter(|lines| *lines > 1);
        let note = skipped.map(|lines| quoted(&format!("… {lines} earlier lines"), Ink::Muted));
        let shown = all[skipped.unwrap_or(0)..].iter().flat_map(|line| match detail {
            Detail::Brief if self.by_user => vec![Line::of(last_state(line), Ink::Plain)],
            _ if self.by_user => vec![Line::of(line, Ink::Plain)],
            Detail::Brief => vec![quoted(last_state(line), Ink::Muted).clip(width)],
            Detail::Full => Line::of(line, Ink::Plain)
                .rows(width - 4)
                .iter()
                .map(|row| quoted("", Ink::Muted).then(row))
                .collect(),
        });
        note.into_iter().chain(shown).collect()
    }

    fn tool(&self) -> (&str, &'static [&'static str], Shows) {
        let named = TOOLS
            .iter()
            .find(|(names, ..)| names.iter().any(|name| name.eq_ignore_ascii_case(&self.call.name)));
        named.map_or((&self.call.name, USUAL_TARGETS, Shows::Nothing), |(names, targets, shows)| {
            (names[0], targets, *shows)
        })
    }

    fn target(&self) -> String {
        match (&self.call.input, self.tool()) {
            (_, (_, [], _)) => String::new(),
            (CallInput::Json(arguments), (_, targets, _)) => {
                targets.iter().find_map(|name| arguments.get(name)).map(texts).unwrap_or_default()
            }
            (CallInput::Text(text) | CallInput::Broken(text), _) => text.clone(),
        }
    }

    fn diff(&self) -> Option<Diff> {
        if let Some(change) = &self.change {
            return Some(Diff::parse("", change).without_heading(&self.target()));
        }
        let arguments = match &self.call.input {
            CallInput::Json(arguments) => arguments,
            CallInput::Text(patch) | CallInput::Broken(patch) => return Some(Diff::parse("", patch)),
        };
        let text = |names: &[&str]| names.iter().find_map(|name| arguments.get(name)?.as_str());
        Some(match self.tool().0 {
            "Create" => {
                Diff::between(&self.target(), "", text(&["content", "contents", "file_text"])?, Some(1))
            }
            "Edit" => {
                let line = self
                    .output
                    .split_once(" at line ")
                    .and_then(|(_, rest)| rest.split(['.', ' ']).next()?.parse().ok());
                Diff::between(
                    &self.target(),
                    text(&["old_str", "old_string"])?,
                    text(&["new_str", "new_string"])?,
                    line,
                )
            }
            _ => Diff::parse("", text(&["patch", "input"])?),
        })
    }
}

/// Adds to output of which only the end is kept.
pub(super) fn keep_ending(output: &mut String, more: &str) {
    output.push_str(more);
    output.drain(..output.ceil_char_boundary(output.len().saturating_sub(KEPT_OUTPUT_BYTES)));
}

pub(crate) fn last_lines(output: &str, most: usize) -> impl Iterator<Item = &str> {
    let lines: Vec<_> = output.trim_end().lines().rev().take(most).collect();
    lines.into_iter().rev().map(last_state)
}

/// What is left of a line that a progress bar has rewritten.
fn last_state(line: &str) -> &str {
    line.trim_end().rsplit('\r').next().unwrap_or(line)
}

/// The reason in a denial, without the advice to the model.
fn denial(text: &str) -> &str {
    let reason = text.split("Do not work around").next().unwrap_or(text).trim_end();
    let leads = ["Denied: ", "Denied by the user.", "Denied by the user, who says:\n"];
    leads.iter().find_map(|lead| reason.strip_prefix(lead)).unwrap_or(reason)
}

fn quoted(text: &str, ink: Ink) -> Line {
    Line::of("  │ ", Ink::Muted).and(text, ink)
}

fn texts(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) => values.iter().map(texts).collect::<Vec<_>>().join(" "),
        Value::Object(fields) => fields.values().map(texts).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}
