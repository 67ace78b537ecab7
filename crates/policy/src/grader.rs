//! Keeps the highest risk found so far, and bounds the work of finding it.

use drover_protocol::Autonomy;

use crate::Policy;

/// How deep groups, substitutions and wrappers may nest, all counted together.
const MAX_DEPTH: usize = 24;
/// Loops are walked more than once, so the length of a command does not bound the work.
const MAX_STEPS: usize = 5_000;

pub(crate) struct Grader<'a> {
    pub(crate) policy: &'a Policy,
    risk: Autonomy,
    rule: String,
    depth: usize,
    steps: usize,
}

impl<'a> Grader<'a> {
    pub(crate) fn new(policy: &'a Policy) -> Self {
        Self { policy, risk: Autonomy::Off, rule: "it only reads".into(), depth: 0, steps: 0 }
    }

    /// Among causes of equal risk, the first is the one that is reported.
    pub(crate) fn raise(&mut self, risk: Autonomy, rule: impl Into<String>) {
        if risk > self.risk {
            self.risk = risk;
            self.rule = rule.into();
        }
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

    pub(crate) fn finish(self) -> (Autonomy, String) {
        (self.risk, self.rule)
    }
}

/// Puts outside text in backticks for a rule, cut to one short line.
pub(crate) fn quote(text: &str) -> String {
    let shown: String = text.chars().take_while(|c| !c.is_control()).take(80).collect();
    format!("`{shown}{}`", if shown.len() < text.len() { "…" } else { "" })
}
