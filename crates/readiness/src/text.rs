//! Words a report: for a person, for a mission that is about to start, and for the agent that mends it.

use crate::{CRITERIA, Criterion, Report, Score};

const LEVELS: [&str; 5] = ["Functional", "Documented", "Standardized", "Optimized", "Autonomous"];
/// Those of several apps name the failures first. The JSON has the rest.
const LONGEST_RATIONALE: usize = 160;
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
            let percent = percent(passed, scored);
            lines.extend([String::new(), format!("Level {level}, {name}: {percent}% of {scored} criteria")]);
            for (criterion, score) in self.scores().into_iter().filter(|(it, _)| it.level == level) {
                let mark = match score.numerator {
                    None if score.is_unassessed() => "?".into(),
                    None => "-".into(),
                    Some(passed) => format!("{passed}/{}", score.denominator),
                };
                let said = &score.rationale[..score.rationale.floor_char_boundary(LONGEST_RATIONALE)];
                let cut = if said.len() < score.rationale.len() { "…" } else { "" };
                lines.push(format!("  {mark:>5}  {:<33}  {said}{cut}", criterion.id));
            }
        }
        lines.extend([String::new(), "By pillar".into()]);
        for pillar in pillars() {
            let (passed, scored) = self.tally(|criterion| criterion.pillar == pillar);
            let mark = if scored == 0 { "-".into() } else { format!("{}%", percent(passed, scored)) };
            lines.push(format!("  {mark:>5}  {pillar}"));
        }
        let next = self.failures("");
        if !next.is_empty() {
            lines.extend([String::new(), "To do next (`drover readiness fix` has an agent try):".into()]);
            lines.extend(next.iter().take(ACTIONS).map(|(it, _)| format!("  {} ({})", it.wants, it.id)));
        }
        lines
    }

    /// The failures that `focus` names, by id or pillar. With none, those that hold the level down.
    pub fn failures(&self, focus: &str) -> Vec<(&'static Criterion, &Score)> {
        let words = words(focus);
        let is_meant = |it: &Criterion| match focus.trim().is_empty() {
            true => it.level <= self.level,
            false => words.iter().any(|word| names(word, it)),
        };
        self.scores().into_iter().filter(|(criterion, score)| score.fails() && is_meant(criterion)).collect()
    }

    /// The prompt that has an agent mend them. Absent when there are none.
    pub fn remedy(&self, focus: &str) -> Option<String> {
        let row = |(it, score): (&Criterion, &Score)| {
            format!("- {}: wants {}. {}\n{}\n", it.id, it.wants, score.rationale, it.rows.trim_end())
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

/// # Errors
/// A word of it names no criterion and no pillar.
pub fn check_focus(focus: &str) -> Result<(), String> {
    let words = words(focus);
    let unknown = words.iter().find(|word| !CRITERIA.iter().any(|it| names(word, it)));
    match unknown.map(String::as_str).or(Some(focus.trim()).filter(|it| words.is_empty() && !it.is_empty())) {
        Some(word) => Err(format!(
            "{word} names no criterion of `drover readiness`, and none of the pillars: {}",
            Vec::from_iter(pillars()).join(", ")
        )),
        None => Ok(()),
    }
}

fn words(focus: &str) -> Vec<String> {
    focus.split([' ', ',']).filter(|word| word.len() > 2).map(str::to_lowercase).collect()
}

fn names(word: &str, criterion: &Criterion) -> bool {
    criterion.id.contains(word) || criterion.pillar.to_lowercase().contains(word)
}

fn pillars() -> impl Iterator<Item = &'static str> {
    CRITERIA.chunk_by(|one, next| one.pillar == next.pillar).map(|criteria| criteria[0].pillar)
}

fn percent(passed: f64, scored: usize) -> f64 {
    (100.0 * passed / scored.max(1) as f64 + 1e-6).floor()
}
