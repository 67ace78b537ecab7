//! The result of a review, as text and as SARIF. Its own fields are the JSON form.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::diff::Side;
use crate::finding::Category;
use crate::{Change, Finding, Priority, one_line};

const NOT_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// The note on a file that the money did not reach.
pub(crate) const UNPAID: &str = "the budget was spent first";

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub base: String,
    pub head: Option<String>,
    /// The most urgent first.
    pub findings: Vec<Finding>,
    pub(crate) dropped: Vec<Dropped>,
    pub(crate) files: Vec<Account>,
    pub(crate) cost_usd: f64,
}

/// A candidate that is not reported.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Dropped {
    pub(crate) why: String,
    pub(crate) reason: String,
    pub(crate) finding: Option<Finding>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) path: String,
    pub(crate) state: State,
    pub(crate) note: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Reviewed,
    Skipped,
    Failed,
}

impl Dropped {
    pub(crate) fn of(finding: &Finding, why: &str, reason: &str) -> Self {
        Self { why: why.into(), reason: one_line(reason), finding: Some(finding.clone()) }
    }
}

impl Report {
    /// Before anything is read.
    pub fn of(change: &Change) -> Self {
        let files = change.files.iter().map(|file| Account {
            path: file.path.clone(),
            state: if change.hides(file) { State::Failed } else { State::Skipped },
            note: file.skipped.unwrap_or_default().into(),
        });
        let (base, head) = (change.base.clone(), change.head.clone());
        Self { base, head, findings: Vec::new(), dropped: Vec::new(), files: files.collect(), cost_usd: 0.0 }
    }

    /// All that a model wrote.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let (reasons, dropped): (Vec<_>, Vec<_>) =
            self.dropped.iter_mut().map(|it| (&mut it.reason, it.finding.as_mut())).unzip();
        let findings = self.findings.iter_mut().chain(dropped.into_iter().flatten());
        let notes = self.files.iter_mut().map(|file| &mut file.note);
        findings.flat_map(|it| [&mut it.title, &mut it.body, &mut it.fix]).chain(reasons).chain(notes)
    }

    /// No file has failed.
    pub fn is_complete(&self) -> bool {
        self.count(State::Failed) == 0
    }

    /// The budget was spent before it was done.
    pub fn is_cut_short(&self) -> bool {
        self.files.iter().any(|file| file.state == State::Failed && file.note == UNPAID)
    }

    /// SARIF 2.1.0.
    pub fn sarif(&self) -> Value {
        let location = |path: &str| json!({"artifactLocation": {"uri": utf8_percent_encode(path, NOT_IN_PATHS).to_string(), "uriBaseId": "%SRCROOT%"}});
        // In a message, brackets make a link and braces a placeholder.
        let message = |text: &str| json!({"text": text.replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")});
        let result = |finding: &Finding| {
            let mut place = location(&finding.path);
            // A removed line has no number in the file that a viewer opens.
            if finding.side == Side::New {
                place["region"] = json!({"startLine": finding.line, "endLine": finding.end_line});
            }
            let level = match finding.priority {
                Priority::P0 | Priority::P1 => "error",
                Priority::P2 => "warning",
                Priority::P3 => "note",
            };
            json!({
                "ruleId": finding.category.name(), "level": level,
                "message": message(format!("{}\n\n{} {}", finding.title, finding.body, finding.fix).trim_end()),
                "locations": [{"physicalLocation": place}],
                "partialFingerprints": {"droverLine/v1": finding.id}, "properties": {"priority": finding.priority},
            })
        };
        let unread = self.files.iter().filter(|file| file.state != State::Reviewed).map(|file| {
            let level = if file.state == State::Failed { "error" } else { "note" };
            let text = message(&format!("Not reviewed: {}", file.note));
            json!({"level": level, "message": text, "locations": [{"physicalLocation": location(&file.path)}]})
        });
        let rules = Category::ALL.map(|category| json!({"id": category.name()}));
        json!({"version": "2.1.0", "runs": [{
            "tool": {"driver": {"name": "drover", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": self.is_complete(), "toolExecutionNotifications": Vec::from_iter(unread)}],
            "results": Vec::from_iter(self.findings.iter().map(result)),
        }]})
    }

    /// Each file that a model gave no answer on, and why.
    pub fn failures(&self) -> Vec<String> {
        let failed = self.files.iter().filter(|file| file.state == State::Failed);
        failed.map(|file| format!("{} is not reviewed: {}", file.path, file.note)).collect()
    }

    pub fn summary(&self) -> String {
        let (read, all) = (self.count(State::Reviewed), self.files.len());
        let dropped =
            ["refuted", "duplicate", "dismissed", "invented", "unchecked"].into_iter().filter_map(|why| {
                let count = self.dropped.iter().filter(|it| it.why == why).count();
                (count > 0).then(|| format!("{count} {why}"))
            });
        let dropped = Vec::from_iter(dropped).join(", ");
        let dropped = if dropped.is_empty() { dropped } else { format!(" Dropped: {dropped}.") };
        let warning = if self.is_complete() { "" } else { " The review is incomplete." };
        format!("{} finding(s). Reviewed {read} of {all} file(s).{dropped}{warning}", self.findings.len())
    }

    fn count(&self, state: State) -> usize {
        self.files.iter().filter(|file| file.state == state).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding @ Finding { priority, title, category, id, body, fix, .. } in &self.findings {
            writeln!(
                out,
                "[{priority}] {title}\n  {}  {}  {id}\n  {body}",
                one_line(&finding.place()),
                category.name()
            )?;
            if !fix.is_empty() {
                writeln!(out, "  Fix: {fix}")?;
            }
            writeln!(out)?;
        }
        // The summary counts those, which may be thousands.
        let is_named = |file: &&Account| file.state != State::Reviewed && file.note != UNPAID;
        for Account { path, note, .. } in self.files.iter().filter(is_named) {
            writeln!(out, "Not reviewed: {} ({note})", one_line(path))?;
        }
        write!(out, "{} ${:.2}", self.summary(), self.cost_usd)
    }
}
