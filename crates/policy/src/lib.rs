//! Grades what a call would do, and decides whether it may run without approval.
//!
//! Nothing here touches the file system, so the paths inside a command are judged by their spelling.

mod argument;
mod grader;
mod places;
mod programs;
mod shell;

use std::path::PathBuf;

use drover_protocol::{Autonomy, Effect};

use crate::grader::{Grade, Grader};

/// How much a session may do, and where. Paths are absolute, with symlinks resolved.
#[derive(Debug, Clone)]
pub struct Policy {
    pub autonomy: Autonomy,
    /// Allows everything in the scope. Calls are still graded.
    pub skip_permissions: bool,
    pub scope: Scope,
    pub workspace: PathBuf,
    /// What `~` and `$HOME` stand for in a command.
    pub home: Option<PathBuf>,
    /// Folders that do not count as the workspace even when they lie in it, such as drover's own home.
    pub protected: Vec<PathBuf>,
}

/// A limit that no level of autonomy and no approval lifts. The narrower of two is the lesser.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Nothing that is graded above off, apart from fetching, which changes nothing.
    ReadOnly,
    /// Reads, and commands that build, test, lint or type-check. What those write by themselves is not limited.
    Checks,
    #[default]
    Any,
}

/// Whether a call may go ahead.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Ask,
    /// The call is outside the policy's [`Scope`], or is a command that stands for a tool.
    Deny,
}

/// A decision, and its grounds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub decision: Decision,
    /// The lowest level that runs the call unasked, if it is in scope.
    pub risk: Autonomy,
    /// A short clause that names the cause, such as "`git push` changes a remote".
    pub rule: String,
    /// The call only reads and leaves the shell's directory alone, so it may run beside other reads.
    pub independent: bool,
}

/// Judges a call by the riskiest of its effects.
pub fn decide(policy: &Policy, effects: &[Effect]) -> Verdict {
    let mut grader = Grader::new(policy);
    let (mut moves, mut fetches) = (false, false);
    for effect in effects {
        match effect {
            Effect::Read { .. } => {}
            Effect::Write { path } => grader.write_file(path),
            Effect::Type { .. } => grader.raise(Autonomy::Medium, "input can steer a running command"),
            Effect::Fetch { .. } | Effect::Connect { .. } => fetches = true,
            Effect::Run { command, cwd } => moves |= grader.run(command, cwd),
        }
    }
    let Grade { risk, rule, beyond_checks, refusal } = grader.finish();
    let independent = risk == Autonomy::Off && !moves;
    let denial = refusal.or(match policy.scope {
        Scope::ReadOnly if risk > Autonomy::Off => Some(rule.clone()),
        Scope::Checks if risk == Autonomy::High => Some(rule.clone()),
        Scope::Checks => beyond_checks,
        Scope::ReadOnly | Scope::Any => None,
    });
    // A fetch changes nothing, so it counts only against the level of autonomy.
    let (risk, rule) = match risk {
        Autonomy::Off if fetches => (Autonomy::Low, "it sends a request over the network".to_owned()),
        _ => (risk, rule),
    };
    let (decision, rule) = match denial {
        Some(cause) => (Decision::Deny, cause),
        None if policy.skip_permissions || risk <= policy.autonomy => (Decision::Allow, rule),
        None => (Decision::Ask, rule),
    };
    Verdict { decision, risk, rule, independent }
}
