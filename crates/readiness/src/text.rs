//! Words a report: for a person, for a mission that is about to start, and for the agent that mends it.

use crate::{Criterion, Report, Score};

const LEVELS: [&str; 5] = ["Functional", "Documented", "Standardized", "Optimized", "Autonomous"];
const ACTIONS: usize = 3;
const FOR_MISSIONS: u8 = 4;
/// What a mission's validators lean on.
const PROOFS: [(&str, &str); 6] = [
    ("build_cmd_doc", "the build"),
    ("unit_tests_runnable", "behaviour, by unit tests"),
    ("integration_tests_exist", "the whole, by integration tests"),
    ("type_check", "types"),
    ("lint_config", "lint"),
    ("single_command_setup", "the running program"),
];

impl Report {
    pub fn headline(&self) -> String {
        format!("level {} of 5, {}", self.level, LEVELS[usize::from(self.level.clamp(1, 5)) - 1])
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("{}: {}", self.repo_url, self.headline()), String::new()];
        lines.extend(self.apps.iter().map(|(path, app)| format!("  {path}  {}", app.description)));
        for (level, name) in (1..).zip(LEVELS) {
            let (passed, scored) = self.tally(|criterion| criterion.level == level);
            let percent = (100.0 * passed / scored.max(1) as f64 + 1e-6).floor();
            lines.extend([String::new(), format!("Level {level}, {name}: {percent}% of {scored} criteria")]);
            for (criterion, score) in self.scores().into_iter().filter(|(it, _)| it.level == level) {
                let mark = match score.numerator {
                    None if score.is_unassessed() => "?".into(),
                    None => "-".into(),
                    Some(passed) => format!("{passed}/{}", score.denominator),
                };
                lines.push(format!("  {mark:>5}  {:<33}  {}", criterion.id, score.rationale));
            }
        }
        let next = self.failures("");
        if !next.is_empty() {
            lines.extend([String::new(), "Next, which `drover readiness fix` can add:".into()]);
            lines.extend(next.iter().take(ACTIONS).map(|(it, _)| format!("  {} ({})", it.wants, it.id)));
        }
        lines
    }

    /// The failures that `focus` names, by id or pillar. With none, those that hold the level down.
    pub fn failures(&self, focus: &str) -> Vec<(&'static Criterion, &Score)> {
        let focus = focus.to_lowercase();
        let words: Vec<_> = focus.split([' ', ',']).filter(|word| word.len() > 2).collect();
        let is_meant = |it: &Criterion| match focus.trim().is_empty() {
            true => it.level <= self.level,
            false => words.iter().any(|word| it.id.contains(word) || it.pillar.to_lowercase().contains(word)),
        };
        self.scores().into_iter().filter(|(criterion, score)| score.fails() && is_meant(criterion)).collect()
    }

    /// The prompt that has an agent mend them. Absent when there are none.
    pub fn remedy(&self, focus: &str) -> Option<String> {
        let row = |(it, score): (&Criterion, &Score)| {
            format!("- {}: wants {}. {}\n", it.id, it.wants, score.rationale)
        };
        let rows: String = self.failures(focus).into_iter().map(row).collect();
        (!rows.is_empty()).then(|| format!("{}\n{rows}", include_str!("fix.md")))
    }

    pub fn caution(&self) -> Option<String> {
        let is_wanting = |id: &str| self.report.get(id).is_some_and(Score::fails);
        let blind: Vec<_> = PROOFS.iter().filter(|(id, _)| is_wanting(id)).map(|(_, what)| *what).collect();
        let blind = match blind.is_empty() {
            true => String::new(),
            false => format!(" It may be unable to verify: {}.", blind.join("; ")),
        };
        (self.level < FOR_MISSIONS).then(|| {
            let level = self.level;
            format!("this repository is at readiness level {level}, and a mission does best from {FOR_MISSIONS}.{blind} See `drover readiness`")
        })
    }
}
