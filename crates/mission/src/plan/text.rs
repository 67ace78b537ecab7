//! A plan as Markdown that a person can edit.

use std::fmt::{self, Display, Formatter};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::{Assertion, Feature, Milestone, Plan, slug};

/// What a line means, where it is not part of a description.
enum Line<'a> {
    Heading(usize, &'a str),
    Setup(&'a str),
    Check(&'a str),
    After(&'a str),
    DoneWhen(&'a str),
    Text,
}

#[derive(Default)]
struct Reader {
    plan: Plan,
    /// Below `Done when`, each item of a list is an assertion.
    in_assertions: bool,
}

impl Plan {
    /// # Errors
    /// The file cannot be read, or is no sound plan.
    pub fn read(path: &Path) -> Result<Self, String> {
        let text = drover_config::read_text(path).map_err(|error| error.to_string());
        text.and_then(|text| Self::parse(&text))
            .map_err(|reason| format!("cannot use the plan in {}: {reason}", path.display()))
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (mut reader, mut fence, mut in_comment) = (Reader::default(), None, false);
        for (line, number) in text.lines().zip(1..) {
            let bare = line.trim();
            if in_comment || fence.is_none() && bare.starts_with("<!--") {
                in_comment = !bare.contains("-->");
            } else if is_code(&mut fence, line) {
                reader.describe(line);
            } else if let Some(escaped) = line.strip_prefix('\\') {
                reader.describe(escaped);
            } else {
                reader.take(line).map_err(|reason| format!("line {number}: {reason}"))?;
            }
        }
        if fence.is_some() || in_comment {
            return Err("a block of code or a comment is never closed".into());
        }
        let mut plan = reader.plan;
        let features = plan.milestones.iter_mut().flat_map(|milestone| &mut milestone.features);
        for text in features.map(|feature| &mut feature.description).chain([&mut plan.brief]) {
            *text = text.trim().into();
        }
        let faults = plan.faults();
        if faults.is_empty() { Ok(plan) } else { Err(faults.join("; ")) }
    }
}

impl Reader {
    fn take(&mut self, line: &str) -> Result<(), String> {
        let (in_assertions, has_milestone) = (self.in_assertions, !self.plan.milestones.is_empty());
        match classify(line) {
            Line::Heading(1, title) if self.plan.title.is_empty() && !has_milestone => {
                self.plan.title = title.into();
            }
            Line::Heading(2, name) => {
                self.plan.milestones.push(Milestone { name: name.into(), features: Vec::new() });
            }
            Line::Heading(3, id) => {
                let milestone =
                    self.plan.milestones.last_mut().ok_or("a feature needs a `##` milestone above it")?;
                milestone.features.push(Feature { id: slug(id), ..Feature::default() });
                self.in_assertions = false;
            }
            Line::Heading(..) => return Err("a plan has one `#` title, at its top".into()),
            Line::Setup(_) if has_milestone => return Err("`Setup` goes above the first milestone".into()),
            Line::Setup(text) => self.plan.setup.push(command(text)?),
            Line::Check(text) if !has_milestone => self.plan.checks.push(command(text)?),
            Line::Check(text) => {
                let (command, assertions) = (command(text)?, &mut self.feature()?.assertions);
                match assertions.last_mut() {
                    Some(assertion) => assertion.checks.push(command),
                    None => {
                        assertions.push(Assertion { claim: "Its checks pass.".into(), checks: vec![command] })
                    }
                }
            }
            Line::After(ids) => {
                let ids = ids.split([',', ';']).map(slug).filter(|id| !matches!(id.as_str(), "" | "none"));
                self.feature()?.after.extend(ids);
            }
            Line::DoneWhen(claim) => {
                self.in_assertions = true;
                self.assert(claim)?;
            }
            Line::Text => {
                match (ITEM.find(line), self.feature().ok().and_then(|it| it.assertions.last_mut())) {
                    (Some(mark), _) if in_assertions => self.assert(&line[mark.end()..])?,
                    (None, Some(last)) if line.starts_with([' ', '\t']) && in_assertions => {
                        last.claim = flat(&format!("{} {line}", last.claim));
                    }
                    _ => self.describe(line),
                }
            }
        }
        Ok(())
    }

    fn assert(&mut self, claim: &str) -> Result<(), String> {
        let claim = flat(claim.strip_prefix('\\').unwrap_or(claim));
        let assertion = (!claim.is_empty()).then_some(Assertion { claim, checks: Vec::new() });
        self.feature()?.assertions.extend(assertion);
        Ok(())
    }

    /// What a milestone says of itself is for every worker.
    fn describe(&mut self, line: &str) {
        let feature = self.plan.milestones.last_mut().and_then(|milestone| milestone.features.last_mut());
        let text = feature.map_or(&mut self.plan.brief, |feature| &mut feature.description);
        *text += line.trim_end();
        text.push('\n');
    }

    fn feature(&mut self) -> Result<&mut Feature, String> {
        let feature = self.plan.milestones.last_mut().and_then(|milestone| milestone.features.last_mut());
        feature.ok_or_else(|| "this belongs under a `###` feature".into())
    }
}

static ITEM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\s*(?:[-*+•]|\d+[.)])\s+(?:\[[ xX]\]\s+)?").expect("a valid pattern"));

fn classify(line: &str) -> Line<'_> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"(?i)^\s{0,3}(#{1,3})(?:\s+|$)(?:(?:milestone|feature|mission)\s*\d*\s*:)?(.*)",
            r"(?i)^[*_]*(setup|checks?|after|depends on|done when)[*_\s]*:(?:[*_]{2})?(.*)",
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    if let Some((_, [marks, name])) = PATTERNS[0].captures(line).map(|found| found.extract()) {
        return Line::Heading(marks.len(), name.trim());
    }
    let item = line[ITEM.find(line).map_or(0, |mark| mark.end())..].trim_start();
    let Some((_, [key, text])) = PATTERNS[1].captures(item).map(|found| found.extract()) else {
        return Line::Text;
    };
    match key.to_ascii_lowercase().as_str() {
        "setup" => Line::Setup(text.trim()),
        "check" | "checks" => Line::Check(text.trim()),
        "done when" => Line::DoneWhen(text.trim()),
        _ => Line::After(text.trim()),
    }
}

/// Whether the line is in a fenced block, or is its fence. `open` is the fence that the lines before have left open.
fn is_code<'a>(open: &mut Option<&'a str>, line: &'a str) -> bool {
    let bare = line.trim();
    let mark = bare.chars().next().filter(|mark| matches!(mark, '`' | '~')).unwrap_or('`');
    let (marks, rest) = bare.split_at(bare.len() - bare.trim_start_matches(mark).len());
    match *open {
        Some(fence) if marks.starts_with(fence) && rest.is_empty() => *open = None,
        Some(_) => {}
        None if marks.len() >= 3 && !rest.contains('`') => *open = Some(marks),
        None => return false,
    }
    true
}

fn command(text: &str) -> Result<String, String> {
    let ticks = &text[..text.len() - text.trim_start_matches('`').len()];
    let inner =
        text[ticks.len()..].strip_suffix(ticks).filter(|inner| ticks.is_empty() || !inner.contains(ticks));
    let command = inner.map(str::trim).filter(|command| !command.is_empty());
    command.map(Into::into).ok_or_else(|| "write one command after the colon, and nothing else".into())
}

fn flat(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn code(command: &str) -> String {
    let longest = command.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let (ticks, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{ticks}{pad}{}{pad}{ticks}", command.trim())
}

/// A backslash keeps a line from meaning anything.
fn prose(f: &mut Formatter<'_>, text: &str) -> fmt::Result {
    let mut fence = None;
    text.lines().for_each(|line| _ = is_code(&mut fence, line));
    let is_balanced = fence.take().is_none();
    for line in text.trim().lines() {
        let is_special = || {
            line.starts_with('\\')
                || ["<!--", "```", "~~~"].iter().any(|mark| line.trim_start().starts_with(mark))
                || !matches!(classify(line), Line::Text)
        };
        let is_plain = is_balanced && is_code(&mut fence, line) || !is_special();
        writeln!(f, "{}{line}", if is_plain { "" } else { "\\" })?;
    }
    if text.trim().is_empty() { Ok(()) } else { writeln!(f) }
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "# {}\n", flat(&self.title))?;
        prose(f, &self.brief)?;
        for (key, commands) in [("Setup", &self.setup), ("Check", &self.checks)] {
            commands.iter().try_for_each(|command| writeln!(f, "{key}: {}\n", code(command)))?;
        }
        for Milestone { name, features } in &self.milestones {
            writeln!(f, "## {}\n", flat(name))?;
            features.iter().try_for_each(|feature| writeln!(f, "{feature}"))?;
        }
        Ok(())
    }
}

impl Display for Feature {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "### {}\n", flat(&self.id))?;
        if !self.after.is_empty() {
            writeln!(f, "After: {}\n", flat(&self.after.join(", ")))?;
        }
        prose(f, &self.description)?;
        writeln!(f, "Done when:")?;
        for Assertion { claim, checks } in &self.assertions {
            let claim = flat(claim);
            let is_plain = claim.starts_with(char::is_alphabetic) && matches!(classify(&claim), Line::Text);
            let is_code = claim.starts_with('`');
            writeln!(f, "- {}{claim}", if is_plain || is_code { "" } else { "\\" })?;
            checks.iter().try_for_each(|command| writeln!(f, "  - Check: {}", code(command)))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "# Notes\n\nKeep it small.\n\nCheck: `make test`\n\n## First\n\n### store\n\nSave them.\n\n\
        Done when:\n- A note is kept.\n  - Check: `./t store`\n\n### list-all\n\nAfter: store\n\nDone when:\n- They are listed.\n\n";

    #[test]
    fn a_plan_as_people_type_it_is_the_clean_one() {
        let clean = Plan::parse(CLEAN).unwrap();
        assert_eq!(clean.to_string(), CLEAN);
        for (from, to) in [
            ("Check: `make test`", "- **check:** make test"),
            ("Check: `make test`", "**CHECK**: `` make test ``  "),
            ("## First", "## Milestone 1: First"),
            ("### list-all", "### Feature: List all"),
            ("After: store", "* Depends on: `Store`"),
            ("Save them.", "After: none\n<!-- a remark\n## not a milestone -->\nSave them."),
            ("Done when:\n- They are listed.", "done when: They are listed."),
            ("- A note is kept.\n  - Check", "\n1. [ ] A note\n   is kept.\n\tCheck"),
        ] {
            assert_eq!(Plan::parse(&CLEAN.replace(from, to)), Ok(clean.clone()), "{to}");
        }
    }

    #[test]
    fn a_fault_is_named() {
        for (from, to, fault) in [
            ("`make test`", "`make test` (slow)", "line 5: write one command"),
            ("`make test`", "`make`, `make test`", "line 5: write one command"),
            ("After: store", "After: shop", "list-all comes after shop, which is no feature"),
            ("Save them.", "After: list-all", "in a circle: store, list-all"),
            ("### list-all", "### Store", "two features are called store"),
            ("- They are listed.", "", "list-all does not say when it is done"),
            ("## First", "", "line 9: a feature needs a `##` milestone"),
            ("## First", "## Notes\n## First", "the milestone Notes has no feature"),
            ("Save them.", "```", "never closed"),
            ("Save them.", "Setup: make", "line 11: `Setup` goes above"),
        ] {
            let error = Plan::parse(&CLEAN.replace(from, to)).unwrap_err();
            assert!(error.contains(fault), "{to}: {error}");
        }
    }

    #[test]
    fn what_a_planner_writes_stays_text() {
        for text in
            ["Check: `rm x`", "## Heading", "```\n### a\nCheck: b\n```", "```\nopen", "<!-- x", "\\n", "- a"]
        {
            let mut plan = Plan::parse(CLEAN).unwrap();
            let feature = &mut plan.milestones[0].features[0];
            (feature.description, plan.brief) = (text.into(), text.into());
            feature.assertions[0] = Assertion { claim: flat(text), checks: vec!["test `x` = ``".into()] };
            assert_eq!(plan.settled(), Ok(plan.clone()), "{text}");
        }
    }
}
