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

use crate::grader::Grader;

/// How much a session may do, and where. Paths are absolute, with symlinks resolved.
#[derive(Debug, Clone)]
pub struct Policy {
    pub autonomy: Autonomy,
    /// Allows everything. Calls are still graded.
    pub skip_permissions: bool,
    pub workspace: PathBuf,
    /// What `~` and `$HOME` stand for in a command.
    pub home: Option<PathBuf>,
    /// Folders that do not count as the workspace even when they lie in it, such as drover's own home.
    pub protected: Vec<PathBuf>,
}

/// Whether a call may go ahead.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Ask,
}

/// A decision, and its grounds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub decision: Decision,
    /// The lowest level that runs the call unasked.
    pub risk: Autonomy,
    /// A short clause that names the cause, such as "`git push` changes a remote".
    pub rule: String,
    /// The call only reads and leaves the shell's directory alone, so it may run beside other reads.
    pub independent: bool,
}

/// Judges a call by the riskiest of its effects.
pub fn decide(policy: &Policy, effects: &[Effect]) -> Verdict {
    let mut grader = Grader::new(policy);
    let mut moves = false;
    for effect in effects {
        match effect {
            Effect::Read { .. } => {}
            Effect::Write { path } => grader.write_file(path),
            Effect::Run { command, cwd } => moves |= grader.run(command, cwd),
        }
    }
    let (risk, rule) = grader.finish();
    let allowed = policy.skip_permissions || risk <= policy.autonomy;
    Verdict {
        decision: if allowed { Decision::Allow } else { Decision::Ask },
        risk,
        rule,
        independent: risk == Autonomy::Off && !moves,
    }
}
