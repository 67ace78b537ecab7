//! What the router needs to know of the log: who works, how warm its cache is, and whether it struggles.

use drover_protocol::{Call, CallInput, Entry, Event, Fact, NoticeKind, Outcome};

use super::difficulty::{has, is_correction, words};

const FAILED_EDITS: u32 = 3;
/// Fewer than the rejected calls that end a turn.
const INVALID_CALLS: u32 = 2;
const MOST_CHECKS: usize = 16;
const EDITORS: [&str; 6] = ["Edit", "Create", "ApplyPatch", "apply_patch", "Write", "MultiEdit"];
const SHELLS: [&str; 2] = ["Execute", "Bash"];
/// How a word starts in a command whose failure says that the work is wrong.
const CHECKS: [&str; 16] = [
    "test", "check", "build", "lint", "make ", "pytest", "unittest", "runtests", "jest", "vitest", "rspec",
    "clippy", "tsc ", "mypy", "ruff", "eslint",
];
/// These fail when they find nothing, which is often what was hoped.
const SEARCHES: [&str; 5] = [" grep ", " rg ", " ls ", " cat ", " find "];

#[derive(Debug, Default)]
pub(crate) struct Watch {
    /// The router's last choice, or the model that the user had before `auto`.
    worker: Option<String>,
    /// The model that last replied in its place.
    stand_in: Option<String>,
    /// When the provider last had the whole prefix.
    cached_at: Option<i64>,
    turn: TurnWatch,
    signs: Signs,
}

#[derive(Debug, Default)]
struct TurnWatch {
    is_routed: bool,
    /// An earlier turn counts too, if it stopped short.
    has_changed: bool,
    failed_checks: usize,
}

/// Since the last choice.
#[derive(Debug, Default)]
struct Signs {
    struggle: Option<&'static str>,
    failed_edits: u32,
    invalid_calls: u32,
    /// The checks that failed when they last ran, and whether a file was changed since.
    failing: Vec<(blake3::Hash, bool)>,
}

impl Watch {
    pub(crate) fn worker(&self) -> Option<&str> {
        self.worker.as_deref()
    }

    pub(crate) fn stand_in(&self) -> Option<&str> {
        self.stand_in.as_deref()
    }

    pub(crate) fn failed_checks(&self) -> usize {
        self.turn.failed_checks
    }

    pub(crate) fn is_routed(&self) -> bool {
        self.turn.is_routed
    }

    pub(crate) fn has_changed(&self) -> bool {
        self.turn.has_changed
    }

    /// How the worker has shown that the task is beyond it, as a clause.
    pub(crate) fn struggle(&self) -> Option<&'static str> {
        self.signs.struggle
    }

    pub(crate) fn is_cache_warm(&self, now_ms: i64, life_ms: u64) -> bool {
        self.cached_at.is_some_and(|then| now_ms < then.saturating_add_unsigned(life_ms))
    }

    pub(crate) fn hear(&mut self, prompt: &str) {
        if self.worker.is_some() && is_correction(prompt) {
            self.signs.struggle = Some("the user corrected the work");
        }
    }

    /// `call` is the one that the entry ends, and whether it had started.
    pub(crate) fn apply(&mut self, entry: &Entry, call: Option<(&Call, bool)>) {
        match &entry.event {
            Event::Routed(route) => {
                (self.worker, self.signs) = (Some(route.model.clone()), Signs::default());
                self.turn.is_routed = true;
            }
            Event::Replied { reply, .. } => {
                if !self.turn.is_routed {
                    self.worker = Some(reply.model.clone());
                }
                self.stand_in = (self.worker() != Some(&reply.model)).then(|| reply.model.clone());
                // A stand-in's cache is not the worker's.
                self.cached_at = self.stand_in.is_none().then_some(entry.at);
            }
            Event::Compacted { .. } | Event::Repaired { .. } => self.cached_at = None,
            Event::Noticed { kind: NoticeKind::Repeating, .. } => {
                self.signs.struggle = Some("the same calls keep giving the same results");
            }
            Event::Noticed { kind: NoticeKind::FailedCheck, .. } => {
                self.signs.struggle = Some("the work failed `router.verify`");
                self.turn.failed_checks += 1;
            }
            Event::Noticed { kind: NoticeKind::RejectedCall | NoticeKind::UnmadeCall, .. } => {
                self.signs.invalid()
            }
            Event::Changed { changes, .. } if changes.iter().any(|change| !change.shared) => self.change(),
            Event::JobEnded { facts, .. } => self.learn(facts),
            Event::CallEnded { outcome, text, facts, .. } => {
                self.learn(facts);
                match call {
                    Some((Call { input: CallInput::Broken(_), .. }, _)) => self.signs.invalid(),
                    // A sound call that was held back says nothing of the model.
                    Some((call, started)) if !text.starts_with("Not run:") => {
                        self.signs.ended(call, started, *outcome);
                    }
                    _ => {}
                }
            }
            Event::Stopped { cause, .. } => {
                let has_changed = self.turn.has_changed && *cause != drover_protocol::StopCause::Completed;
                (self.turn, self.signs) =
                    (TurnWatch { has_changed, ..TurnWatch::default() }, Signs::default());
            }
            _ => {}
        }
    }

    fn learn(&mut self, facts: &[Fact]) {
        if facts.iter().any(|fact| matches!(fact, Fact::Wrote { .. })) {
            self.change();
        }
    }

    fn change(&mut self) {
        self.turn.has_changed = true;
        self.signs.failing.iter_mut().for_each(|(_, changed)| *changed = true);
    }
}

impl Signs {
    fn ended(&mut self, call: &Call, started: bool, outcome: Outcome) {
        let failed = match outcome {
            Outcome::Ok => false,
            Outcome::Failed => true,
            Outcome::Denied | Outcome::Interrupted => return,
        };
        let is = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(&call.name));
        if is(&EDITORS) {
            self.failed_edits = if failed { self.failed_edits + 1 } else { 0 };
            if self.failed_edits >= FAILED_EDITS {
                self.struggle = Some("three edits in a row failed");
            }
        } else if failed && !started {
            return self.invalid();
        } else if let (true, CallInput::Json(input)) = (is(&SHELLS), &call.input) {
            self.ran(input["command"].as_str().unwrap_or_default(), failed);
        }
        if started {
            self.invalid_calls = 0;
        }
    }

    fn ran(&mut self, command: &str, failed: bool) {
        let (words, id) = (words(command, 400), blake3::hash(command.as_bytes()));
        let is_search = SEARCHES.iter().any(|search| words.starts_with(search));
        if is_search || !CHECKS.iter().any(|check| has(&words, check)) {
            return;
        }
        if failed && self.failing.contains(&(id, true)) {
            self.struggle = Some("the same check failed again after a fix");
        }
        self.failing.retain(|(known, _)| *known != id);
        if failed && self.failing.len() < MOST_CHECKS {
            self.failing.push((id, false));
        }
    }

    fn invalid(&mut self) {
        self.invalid_calls += 1;
        if self.invalid_calls >= INVALID_CALLS {
            self.struggle = Some("two calls in a row were invalid");
        }
    }
}
