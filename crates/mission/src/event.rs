//! What a mission's journal holds. A change here must leave the journals of every release readable.

use std::fmt::{self, Display};

use drover_flow::{Activity, Halt};
use drover_protocol::{Evidence, MissionOrder};
use serde::{Deserialize, Serialize};

use crate::plan::Feature;
use crate::{Charter, Plan};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Chartered(Box<Charter>),
    /// The user gave this plan, or edited it.
    Planned {
        plan: Plan,
    },
    Ordered {
        order: MissionOrder,
    },
    /// A new process runs the mission, so the steps of the last one have died.
    Woke,
    Began {
        step: Step,
    },
    Active {
        step: Step,
        activity: Activity,
    },
    Ended {
        step: Step,
        outcome: Outcome,
    },
}

/// One go at one piece of work. It keeps its name when it is interrupted and taken again.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Step {
    pub(crate) kind: Kind,
    /// A feature's id or a milestone's name.
    pub(crate) subject: String,
    /// Counts the goes from 0.
    pub(crate) number: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Plan,
    Work,
    Merge,
    /// Runs every check of the plan so far.
    Check,
    Review,
    Trial,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Outcome {
    Asked {
        questions: Vec<String>,
    },
    Proposed {
        plan: Plan,
    },
    Worked(Attempt),
    Merged {
        commit: String,
        evidence: Vec<Evidence>,
    },
    Conflicted {
        files: Vec<String>,
    },
    /// The merge was clean, and its checks fail.
    Rejected {
        evidence: Vec<Evidence>,
    },
    Checked {
        commit: String,
        evidence: Vec<Evidence>,
    },
    /// The fixes have no ids yet.
    Validated {
        fixes: Vec<Feature>,
        remarks: Vec<String>,
    },
    Halted {
        halt: Halt,
    },
}

/// What a worker left, and what drover found of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub(crate) commit: String,
    pub(crate) handoff: String,
    pub(crate) evidence: Vec<Evidence>,
    pub(crate) flags: Vec<String>,
    /// Why it cannot be merged. Empty when it can.
    pub(crate) setback: String,
    /// Another worker would meet the same obstacle.
    pub(crate) needs_user: bool,
    /// What a reader found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) found: Option<serde_json::Value>,
}

impl Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.kind {
            Kind::Plan => return f.write_str("plan"),
            Kind::Work => "work",
            Kind::Merge => "merge",
            Kind::Check => "check",
            Kind::Review => "review",
            Kind::Trial => "try",
        };
        write!(f, "{verb} {}", self.subject)
    }
}

impl Event {
    /// A line of progress, if it is worth one.
    pub fn news(&self) -> Option<String> {
        let (step, outcome) = match self {
            Self::Began { step } if step.kind != Kind::Merge => return Some(format!("{step}…")),
            Self::Ended { step, outcome } => (step, outcome),
            _ => return None,
        };
        let news = match outcome {
            Outcome::Asked { .. } | Outcome::Halted { .. } => return None,
            Outcome::Proposed { plan } => format!("{} feature(s)", plan.features().count()),
            Outcome::Worked(Attempt { found: Some(_), handoff, .. }) => handoff.clone(),
            Outcome::Worked(Attempt { setback, flags, .. }) => {
                let flags = flags.iter().map(|flag| format!("flagged: {flag}"));
                let news: Vec<_> = setback.lines().take(1).map(Into::into).chain(flags).collect();
                Some(news.join("; ")).filter(|news| !news.is_empty())?
            }
            Outcome::Merged { evidence, .. }
            | Outcome::Rejected { evidence }
            | Outcome::Checked { evidence, .. } => match evidence.iter().find(|check| !check.passed) {
                Some(check) => format!("`{}` fails", check.command),
                None => format!("done, and {} check(s) pass", evidence.len()),
            },
            Outcome::Conflicted { files } => {
                format!("a conflict in {} goes back to a worker", files.join(", "))
            }
            Outcome::Validated { fixes, .. } => format!("{} thing(s) to fix", fixes.len()),
        };
        Some(format!("{step}: {news}"))
    }
}

/// The checks that failed, each with what it printed.
pub(crate) fn failures(evidence: &[Evidence]) -> String {
    let failed = evidence.iter().filter(|check| !check.passed);
    failed
        .map(|check| format!("`{}` fails:\n{}", check.command, check.output))
        .collect::<Vec<_>>()
        .join("\n\n")
}
