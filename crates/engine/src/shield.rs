//! Stands between the agent's commands and a commit or push that holds a secret.

mod gates;

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use drover_config::shield::GateKind;
use drover_protocol::{Event, Usage};
use drover_shield::{Act, Baseline, Candidate, Finding, Guard, Judge, Passage, Scanner};
use tokio::runtime::Handle;

pub use self::gates::{AT_ONCE, ModelGate, Review, review};
use crate::{Gate, Journal, Options, lock};

/// What a command needs so that Shield sees its commits and pushes.
#[derive(Default)]
pub(crate) struct Guarding {
    pub(crate) variables: Vec<(String, String)>,
    /// A folder that it must be able to write to.
    pub(crate) channel: Option<PathBuf>,
}

/// Judges for a session and all of its subagents.
struct SessionJudge {
    options: Arc<Options>,
    journal: Weak<Journal>,
    runtime: Handle,
}

/// Scans as the settings ask: for stored secrets too, and for suspects if a gate will look at them.
pub fn scan(options: &Options, baseline: &Baseline, passage: &Passage) -> Vec<Candidate> {
    let suspects = options.settings.shield.gate(GateKind::Risk).is_some();
    Scanner { stored: &options.secrets.now().mask, baseline, suspects }.scan(passage)
}

impl Gate {
    /// Starts the guard for the first command, and again if its folder has been cleaned away.
    pub(crate) fn guarding(&self) -> Guarding {
        let (options, root) = (self.options(), self.root());
        let mut guard = lock(&self.authority().guard);
        if options.settings.shield.is_enabled() && !guard.as_ref().is_some_and(Guard::is_whole) {
            let (journal, runtime) = (Arc::downgrade(root.journal()), Handle::current());
            let judge = SessionJudge { options: Arc::clone(options), journal, runtime };
            let lasting = (options.scratch == options.home).then_some(options.home.as_path());
            let warn = |error| {
                self.warn_once(format!("Shield cannot start, so commits and pushes are not scanned: {error}"))
            };
            *guard = Guard::start(root.workspace().root(), lasting, judge).map_err(warn).ok();
        }
        let guarding =
            |guard: &Guard| Guarding { variables: guard.environment(), channel: Some(guard.channel()) };
        guard.as_ref().map(guarding).unwrap_or_default()
    }
}

impl Judge for SessionJudge {
    fn scan(&self, passage: &Passage, baseline: &Baseline) -> Vec<Candidate> {
        scan(&self.options, baseline, passage)
    }

    fn decide(&self, act: Act, candidates: Vec<Candidate>) -> Vec<Finding> {
        let Review { findings, notes, spend } = self.runtime.block_on(review(&self.options, candidates));
        let Some(journal) = self.journal.upgrade() else { return findings };
        if spend.usage != Usage::default()
            && let Err(error) = journal.append(Event::Spent(spend))
        {
            journal.break_down(error);
        }
        // The user hears of it even if the command hides git's errors.
        let more =
            if findings.len() > 1 { format!(" and {} more", findings.len() - 1) } else { String::new() };
        let stopped = findings.first().map(|first| format!("Shield stopped a {act}: {first}{more}"));
        notes.into_iter().chain(stopped).for_each(|note| journal.warn(note));
        findings
    }
}
