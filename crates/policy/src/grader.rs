//! Keeps the highest risk found so far, and bounds the work of finding it.

use drover_protocol::Autonomy;

use crate::ruling::{Cover, Findings};
use crate::{Allowance, Attempt, Policy, Stage};

/// How deep groups, substitutions and wrappers may nest, all counted together.
const MAX_DEPTH: usize = 24;
/// Loops are walked more than once, so the length of a command does not bound the work.
const MAX_STEPS: usize = 5_000;

pub(crate) struct Grader<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) attempt: &'a Attempt<'a>,
    pub(crate) stage: Stage,
    /// The sandbox's limits apply.
    pub(crate) fenced: bool,
    /// They are enforced too.
    pub(crate) confined: bool,
    pub(crate) risk: Autonomy,
    pub(crate) rule: String,
    /// The first cause that makes it more than a read or a check.
    pub(crate) beyond_checks: Option<String>,
    /// Why it is not worth running at any level.
    pub(crate) refusal: Option<String>,
    /// The highest risk that neither the level nor a rule allows, and its cause.
    pub(crate) lacking: Option<(Autonomy, String)>,
    /// A rule that has allowed more than the level does.
    pub(crate) allowed_by: Option<String>,
    pub(crate) cover: Option<Cover>,
    /// The rule that would allow things like the one being graded, if there is a safe one.
    offer: Option<Allowance>,
    /// That rule, for each thing that is lacking.
    pub(crate) offers: Vec<Option<Allowance>>,
    pub(crate) found: Findings,
    /// The command line holds code that was not read.
    pub(crate) opaque: bool,
    /// It writes where no rule can allow it.
    pub(crate) guarded: bool,
    pub(crate) moves: bool,
    pub(crate) fetches: bool,
    depth: usize,
    steps: usize,
}

impl<'a> Grader<'a> {
    pub(crate) fn new(policy: &'a Policy, attempt: &'a Attempt<'a>, stage: Stage, fenced: bool) -> Self {
        Self {
            policy,
            attempt,
            stage,
            fenced,
            confined: fenced && policy.fence.as_ref().is_some_and(|fence| fence.confines),
            risk: Autonomy::Off,
            rule: "it only reads".into(),
            beyond_checks: None,
            refusal: None,
            lacking: None,
            allowed_by: None,
            cover: None,
            offer: None,
            offers: Vec::new(),
            found: Findings::default(),
            opaque: false,
            guarded: false,
            moves: false,
            fetches: false,
            depth: 0,
            steps: 0,
        }
    }

    /// Among causes of equal risk, the first is the one that is reported.
    pub(crate) fn raise(&mut self, risk: Autonomy, rule: impl Into<String>) {
        let rule = rule.into();
        if risk > Autonomy::Off {
            self.exceed_checks(rule.clone());
        }
        self.raise_as_check(risk, rule);
    }

    /// As [`raise`](Self::raise), for a cause that is part of running a check.
    pub(crate) fn raise_as_check(&mut self, risk: Autonomy, rule: impl Into<String>) {
        let rule = rule.into();
        if risk > self.risk {
            (self.risk, self.rule) = (risk, rule.clone());
        }
        self.require(risk, rule);
    }

    /// Grades something that may write any file or run any program. In the sandbox, a build script can do as much.
    pub(crate) fn unseen(&mut self, rule: String) {
        (self.opaque, self.found.mixed) = (true, true);
        self.raise(if self.confined { Autonomy::Medium } else { Autonomy::High }, rule);
    }

    /// Notes that something needs this level, or a rule that allows it.
    pub(crate) fn require(&mut self, risk: Autonomy, rule: String) {
        match &self.cover {
            _ if risk <= self.policy.autonomy => {}
            Some(cover) if risk <= cover.limit => self.allowed_by = Some(cover.name.clone()),
            _ => {
                self.lacking = self.lacking.take().filter(|(worst, _)| *worst >= risk).or(Some((risk, rule)));
                self.offers.push(self.offer.clone());
            }
        }
    }

    /// Runs `grade`, and offers this rule for whatever it finds lacking.
    pub(crate) fn offering(&mut self, offer: Option<Allowance>, grade: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.offer, offer);
        grade(self);
        self.offer = outer;
    }

    pub(crate) fn refuse(&mut self, rule: String) {
        self.refusal.get_or_insert(rule);
    }

    pub(crate) fn exceed_checks(&mut self, rule: String) {
        self.beyond_checks.get_or_insert(rule);
    }

    /// Runs `grade`, and takes all that it finds for part of a check.
    pub(crate) fn as_check(&mut self, grade: impl FnOnce(&mut Self)) {
        let earlier = self.beyond_checks.take();
        grade(self);
        self.beyond_checks = earlier;
    }

    /// Runs `grade`, and returns the risk that it alone found.
    pub(crate) fn measure(&mut self, grade: impl FnOnce(&mut Self)) -> Autonomy {
        let (risk, rule) = (std::mem::take(&mut self.risk), self.rule.clone());
        grade(self);
        let found = self.risk;
        if risk >= found {
            (self.risk, self.rule) = (risk, rule);
        }
        found
    }

    /// Counts a step, and says whether to take it.
    pub(crate) fn step(&mut self) -> bool {
        self.steps += 1;
        if self.depth > MAX_DEPTH {
            self.steps = self.steps.max(MAX_STEPS + 1);
        }
        if self.steps > MAX_STEPS {
            self.cannot_read("the command is too long or too deeply nested to read");
        }
        self.steps <= MAX_STEPS
    }

    /// Grades something one level further in.
    pub(crate) fn nested(&mut self, grade: impl FnOnce(&mut Self)) {
        self.depth += 1;
        if self.step() {
            grade(self);
        }
        self.depth -= 1;
    }
}

/// Puts outside text in backticks for a rule, cut to one short line.
pub(crate) fn quote(text: &str) -> String {
    let shown: String = text.chars().take_while(|c| !c.is_control()).take(80).collect();
    format!("`{shown}{}`", if shown.len() < text.len() { "…" } else { "" })
}
