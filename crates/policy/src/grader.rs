//! Keeps the highest risk found so far, and bounds the work of finding it.

use drover_protocol::Autonomy;

use crate::Policy;

/// How deep groups, substitutions and wrappers may nest, all counted together.
const MAX_DEPTH: usize = 24;
/// Loops are walked more than once, so the length of a command does not bound the work.
const MAX_STEPS: usize = 5_000;

pub(crate) struct Grade {
    pub(crate) risk: Autonomy,
    pub(crate) rule: String,
    /// The first cause that makes it more than a read or a check.
    pub(crate) beyond_checks: Option<String>,
    /// Why it is not worth running at any level.
    pub(crate) refusal: Option<String>,
}

pub(crate) struct Grader<'a> {
    pub(crate) policy: &'a Policy,
    risk: Autonomy,
    rule: String,
    beyond_checks: Option<String>,
    refusal: Option<String>,
    depth: usize,
    steps: usize,
}

impl<'a> Grader<'a> {
    pub(crate) fn new(policy: &'a Policy) -> Self {
        Self {
            policy,
            risk: Autonomy::Off,
            rule: "it only reads".into(),
            beyond_checks: None,
            refusal: None,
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
        if risk > self.risk {
            self.risk = risk;
            self.rule = rule.into();
        }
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

    /// Counts a step, and says whether to take it. Nothing more can be learned once the risk is high.
    pub(crate) fn step(&mut self) -> bool {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.depth > MAX_DEPTH {
            self.raise(Autonomy::High, "the command is too long or too deeply nested to read");
        }
        self.risk < Autonomy::High
    }

    /// Grades something one level further in.
    pub(crate) fn nested(&mut self, grade: impl FnOnce(&mut Self)) {
        self.depth += 1;
        if self.step() {
            grade(self);
        }
        self.depth -= 1;
    }

    pub(crate) fn finish(self) -> Grade {
        Grade { risk: self.risk, rule: self.rule, beyond_checks: self.beyond_checks, refusal: self.refusal }
    }
}

/// Puts outside text in backticks for a rule, cut to one short line.
pub(crate) fn quote(text: &str) -> String {
    let shown: String = text.chars().take_while(|c| !c.is_control()).take(80).collect();
    format!("`{shown}{}`", if shown.len() < text.len() { "…" } else { "" })
}
