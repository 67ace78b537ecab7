//! Turns a grade, and what the rules said, into one decision.

use std::path::PathBuf;

use drover_protocol::Autonomy::{self, High, Low, Medium, Off};
use drover_protocol::Effect;

use crate::grader::Grader;
use crate::rules::{Subject, host_of};
use crate::{Attempt, Policy, Referee, Scope, Stage};

/// Whether a call may go ahead.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Ask,
    /// A rule or a limit forbids it, and no approval lifts that.
    Deny,
    /// The call is outside the policy's [`Scope`], or is a command that stands for a tool.
    Refuse,
}

/// A decision, and its grounds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub decision: Decision,
    /// The lowest level that runs the call unasked, rules and limits aside.
    pub risk: Autonomy,
    /// A short clause that names the cause, such as "`git push` changes a remote".
    pub rule: String,
    /// The call only reads and leaves the shell's directory alone, so it may run beside other reads.
    pub independent: bool,
    /// Each of these must agree too.
    pub referees: Vec<Referee>,
    /// The command runs outside the sandbox.
    pub unconfined: bool,
    /// A program that needs to run outside the sandbox, and does not because of what it was joined with.
    pub kept_in: Option<String>,
    /// The level that would let it run unasked, if that is all that it lacks.
    pub level: Option<Autonomy>,
    /// No rule asks, no limit is in the way, and the cap would allow the level that it lacks.
    pub lacks_only_level: bool,
    /// The limits of the sandbox that an approval has to move.
    pub openings: Vec<Allowance>,
    /// The rules that would let calls like it run unasked. Empty when none could.
    pub always: Vec<Allowance>,
}

/// Something that a user can allow from now on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allowance {
    /// Commands that start with these words.
    Commands(String),
    /// This command line, and no other.
    Line(String),
    /// Edits in this folder.
    Edits(PathBuf),
    Tool(String),
    Read(PathBuf),
    Write(PathBuf),
    Domain(String),
}

/// What the rules want done with a call's result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Review {
    pub decision: Decision,
    pub rule: String,
    pub referees: Vec<Referee>,
}

/// Judges a call by the riskiest of its effects, and by the strictest rule that it meets.
pub fn decide(policy: &Policy, attempt: &Attempt) -> Verdict {
    let fence = policy.fence.as_deref().filter(|fence| fence.confines);
    let retry = attempt.unconfined && fence.is_some();
    let inside = Grader::new(policy, attempt, Stage::Call, !retry).effects();
    let found = &inside.found;
    // Below high, it may neither be steered nor be given what the sandbox hides.
    let is_plain = !found.steered && found.breaches.is_empty();
    let is_simple = !found.mixed && (is_plain || inside.risk == High) && found.denied.is_none();
    let leaves = !retry && fence.is_some() && found.wants_out.is_some() && is_simple;
    let kept_in = found.wants_out.clone().filter(|_| fence.is_some() && !leaves && !retry);
    let mut grader = if leaves { Grader::new(policy, attempt, Stage::Call, false).effects() } else { inside };
    if retry && fence.is_some_and(|fence| fence.has_exit) {
        grader.found.asked.get_or_insert("it would run outside the sandbox".into());
    } else if retry {
        grader.found.denied.get_or_insert("the settings let no command leave the sandbox".into());
    }
    Verdict { unconfined: leaves || retry, kept_in, ..grader.verdict() }
}

/// Applies the rules that wait for a call's result. Nothing when there are none for this call.
pub fn review(policy: &Policy, attempt: &Attempt) -> Option<Review> {
    policy.rules.0.iter().find(|rule| rule.stage == Stage::Response)?;
    let found = Grader::new(policy, attempt, Stage::Response, false).effects().found;
    let (decision, rule) = match (found.denied, found.asked) {
        (Some(rule), _) => (Decision::Deny, rule),
        (None, Some(rule)) => (Decision::Ask, rule),
        (None, None) if found.referees.is_empty() => return None,
        (None, None) => (Decision::Allow, String::new()),
    };
    Some(Review { decision, rule, referees: found.referees })
}

impl Grader<'_> {
    fn effects(mut self) -> Self {
        let effects = self.attempt.effects;
        if effects.is_empty() {
            self.consult(Subject::Call, true);
        }
        for effect in effects {
            match effect {
                Effect::Read { path } => {
                    self.spelled_paths(false);
                    self.read_file(path, true);
                }
                Effect::Write { path } => {
                    self.spelled_paths(true);
                    self.write_file(path);
                }
                Effect::Type { .. } => {
                    let cover = self.consult(Subject::Call, true);
                    self.by_tool(cover, |grader| grader.raise(Medium, "input can steer a running command"));
                }
                Effect::Fetch { url } => {
                    let cover = match host_of(url) {
                        Some(host) => self.reach(&host, true),
                        None => self.consult(Subject::Call, true),
                    };
                    // A fetch changes nothing, so it counts only against the level of autonomy.
                    self.by_tool(cover, |grader| {
                        grader.require(Low, "it sends a request over the network".into())
                    });
                    self.fetches = true;
                }
                Effect::Mcp { server, risk, .. } => {
                    let cover = self.consult(Subject::Call, true);
                    self.by_tool(cover, |grader| match risk {
                        Off => {}
                        Low => {
                            grader.require(Low, format!("{server} says that it reads from the outside world"))
                        }
                        Medium => grader.raise(
                            Medium,
                            format!("{server} says that it makes changes, but destroys nothing"),
                        ),
                        High => grader.raise(High, format!("{server} does not say that it is harmless")),
                    });
                    self.fetches |= *risk == Low;
                }
                Effect::Connect { host } => drop(self.reach(host, false)),
                Effect::Run { command, cwd } => {
                    let cover = self.consult(Subject::Line(command), true);
                    self.moves |= self.covered(cover, |grader| grader.run(command, cwd));
                    if self.opaque {
                        self.guess(command);
                    }
                }
            }
        }
        self
    }

    fn by_tool(&mut self, cover: Option<crate::ruling::Cover>, grade: impl FnOnce(&mut Self)) {
        let tool = Some(Allowance::Tool(self.attempt.tool.into()));
        self.covered(cover, |grader| grader.offering(tool, grade));
    }

    fn verdict(self) -> Verdict {
        let (policy, found) = (self.policy, &self.found);
        let refusal = self.refusal.clone().or(match policy.scope {
            Scope::ReadOnly if self.risk > Off => Some(self.rule.clone()),
            Scope::Checks if self.risk == High => Some(self.rule.clone()),
            Scope::Checks => self.beyond_checks.clone(),
            Scope::ReadOnly | Scope::Any => None,
        });
        // What cannot be read could hold a command that is blocked under every flag.
        let unreadable =
            found.unreadable.clone().filter(|_| !policy.skip_permissions || policy.rules.block_commands());
        let lacking = self.lacking.clone().filter(|_| !policy.skip_permissions);
        let breach = found.breaches.first().map(|(rule, _)| rule.clone());
        let is_level_enough = found.asked.is_none()
            && unreadable.is_none()
            && found.breaches.iter().all(|(_, opening)| opening.is_some());
        let level =
            lacking.as_ref().map(|(risk, _)| *risk).filter(|risk| is_level_enough && *risk <= policy.cap);
        let (risk, graded) = match self.risk {
            Off if self.fetches => (Low, "it sends a request over the network".to_owned()),
            risk => (risk, self.rule.clone()),
        };
        let question =
            found.asked.clone().or(breach).or(unreadable.clone()).or(lacking.map(|(_, rule)| rule));
        let (decision, rule) = match (found.denied.clone(), refusal, question) {
            (Some(rule), ..) => (Decision::Deny, rule),
            (None, Some(rule), _) => (Decision::Refuse, rule),
            (None, None, Some(rule)) => (Decision::Ask, rule),
            _ => (
                Decision::Allow,
                self.allowed_by.as_ref().map_or(graded, |name| format!("it matches {name}")),
            ),
        };
        Verdict {
            decision,
            risk,
            rule,
            independent: self.risk == Off && !self.moves,
            referees: found.referees.clone(),
            unconfined: false,
            kept_in: None,
            level,
            lacks_only_level: level.is_some() && found.breaches.is_empty(),
            openings: found.breaches.iter().filter_map(|(_, opening)| opening.clone()).collect(),
            always: self
                .always(unreadable.is_some())
                .filter(|_| decision == Decision::Ask)
                .unwrap_or_default(),
        }
    }

    fn always(&self, unreadable: bool) -> Option<Vec<Allowance>> {
        let beyond_cap = self.lacking.as_ref().is_some_and(|(risk, _)| *risk > self.policy.cap);
        if self.found.asked.is_some() || beyond_cap {
            return None;
        }
        let similar: Option<Vec<_>> = self.offers.iter().cloned().collect();
        let mut always = match (similar.filter(|_| !unreadable), self.attempt.effects) {
            (Some(similar), _) => similar,
            // A star in a saved rule would be a wildcard.
            (None, [Effect::Run { command, .. }]) if !command.contains('*') && !self.guarded => {
                vec![Allowance::Line(command.trim().into())]
            }
            (None, _) => return None,
        };
        always.extend(
            self.found.breaches.iter().map(|(_, opening)| opening.clone()).collect::<Option<Vec<_>>>()?,
        );
        always.sort();
        always.dedup();
        Some(always)
    }
}
