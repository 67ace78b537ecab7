//! The two validators of a milestone: one reads the code, and one uses the program. What they cite is checked.

use drover_flow::Result;
use drover_protocol::{Autonomy, Call, CallInput};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Bench, bullets, refuse};
use crate::Outcome;
use crate::event::failures;
use crate::plan::{Assertion, Feature};
use crate::schedule::Scope;

#[derive(Deserialize, JsonSchema)]
struct Review {
    findings: Vec<Finding>,
    /// One for each flag.
    rulings: Vec<Ruling>,
}

#[derive(Deserialize, JsonSchema)]
struct Finding {
    /// The file, from the repository's root.
    path: String,
    /// What goes wrong, with which input, and where in the file.
    problem: String,
    /// What will be true once it is mended.
    done_when: String,
    blocking: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Ruling {
    flag: usize,
    justified: bool,
    reason: String,
}

#[derive(Deserialize, JsonSchema)]
struct Trial {
    /// One for each assertion.
    results: Vec<Observation>,
}

#[derive(Deserialize, JsonSchema)]
struct Observation {
    assertion: usize,
    verdict: Verdict,
    /// A command that you ran, or other text that you gave to a tool, copied exactly. Empty if untested.
    action: String,
    /// What you saw, or why you could not try it.
    observed: String,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Holds,
    Fails,
    Untested,
}

impl Bench<'_> {
    pub(super) async fn review(mut self, scope: &Scope) -> Result<Outcome> {
        self.enter(scope).await?;
        let (git, range) = (&self.tree.git, format!("{}..{}", scope.since, scope.commit));
        let changed = git.run(&["diff", "--name-only", "--no-renames", &range]).await?;
        let stat = git.run(&["diff", "--no-color", "--stat=200", "--stat-count=200", &range]).await?;
        let prompt = self.prompt(&[
            ("The features to review", scope.features.iter().map(|feature| format!("{feature}\n")).collect()),
            ("Their workers' own accounts, which are no evidence", bullets(&scope.handoffs)),
            ("The change", format!("See it with `git diff {range}`.\n\n{stat}")),
            ("Flags on tests", numbered(&scope.flags)),
        ]);
        let accept = async |Review { findings, rulings }: &Review, _: &[Call]| {
            covers("flag", scope.flags.len(), rulings.iter().map(|ruling| ruling.flag))?;
            for Finding { path, .. } in findings {
                let is_there = git.holds(&["cat-file", "-e", &format!("{}:{path}", scope.commit)]).await?;
                if !is_there && changed.lines().all(|own| own != path) {
                    return refuse(format!("{path} is no file of this repository."));
                }
            }
            Ok(())
        };
        let mut role = self.role(include_str!("reviewer.md"), &self.task.charter.validator);
        role.options.autonomy = Some(Autonomy::Off);
        let mut agent = self.site.crew.hire(role, self.leash.clone()).await?;
        let review = agent.ask(&prompt, accept).await;
        agent.dismiss().await;

        let (Review { findings, rulings }, mut fixes, mut remarks) = (review?, Vec::new(), Vec::new());
        for Finding { path, problem, done_when, blocking } in findings {
            match blocking {
                true => fixes.push(fix(format!("A reviewer found this in {path}: {problem}"), done_when)),
                false => remarks.push(format!("{path}: {problem}")),
            }
        }
        for Ruling { flag, justified, reason } in rulings {
            let flag = &scope.flags[flag - 1];
            match justified {
                true => remarks.push(format!("{flag}, which the reviewer accepts: {reason}")),
                false => fixes.push(fix(
                    format!(
                        "A test was weakened: {flag}. {reason}\nThe commit {} has it as it was.",
                        scope.since
                    ),
                    "The test proves what it proved before, and passes.".into(),
                )),
            }
        }
        Ok(Outcome::Validated { fixes, remarks })
    }

    pub(super) async fn trial(mut self, scope: &Scope) -> Result<Outcome> {
        self.enter(scope).await?;
        // A fix restates what a feature of the plan asserts, or is about the code.
        let planned = scope.features.iter().filter(|own| self.task.plan.features().any(|it| it.id == own.id));
        let claims: Vec<_> =
            planned.flat_map(|feature| &feature.assertions).map(|it| it.claim.clone()).collect();
        let prompt = self.prompt(&[
            ("The setup has failed", failures(&self.run(&self.task.plan.setup).await?)),
            ("The assertions to try", numbered(&claims)),
        ]);
        let accept = async |Trial { results }: &Trial, calls: &[Call]| {
            covers("assertion", claims.len(), results.iter().map(|result| result.assertion))?;
            let is_invented = |result: &&Observation| {
                result.verdict != Verdict::Untested
                    && !calls.iter().any(|call| shows(call, result.action.trim()))
            };
            results.iter().find(is_invented).map_or(Ok(()), |Observation { assertion, action, .. }| {
                refuse(format!("for assertion {assertion} you cite {action:?}, which you never ran. Try it, or say untested."))
            })
        };
        let role = self.role(include_str!("tester.md"), &self.task.charter.validator);
        let mut agent = self.site.crew.hire(role, self.leash.clone()).await?;
        let trial = agent.ask(&prompt, accept).await;
        agent.dismiss().await;

        let (mut fixes, mut remarks) = (Vec::new(), Vec::new());
        for Observation { assertion, verdict, action, observed } in trial?.results {
            let claim = claims[assertion - 1].clone();
            match verdict {
                Verdict::Holds => {}
                Verdict::Fails => {
                    fixes.push(fix(format!("A tester did this: {action}\nThey saw: {observed}"), claim))
                }
                Verdict::Untested => remarks.push(format!("not tried: {claim} {observed}")),
            }
        }
        Ok(Outcome::Validated { fixes, remarks })
    }

    async fn enter(&mut self, scope: &Scope) -> Result<()> {
        if self.readiness().await.is_none() {
            self.obtain(&scope.commit).await?;
            self.tree.reset(&scope.commit).await?;
        }
        self.mark_ready("")
    }
}

fn fix(description: String, claim: String) -> Feature {
    Feature { description, assertions: vec![Assertion { claim, checks: Vec::new() }], ..Feature::default() }
}

fn numbered(items: &[String]) -> String {
    items.iter().zip(1..).map(|(item, number)| format!("{number}. {item}\n")).collect()
}

fn covers(noun: &str, count: usize, numbers: impl Iterator<Item = usize>) -> Result<()> {
    let mut numbers: Vec<_> = numbers.collect();
    numbers.sort_unstable();
    match numbers.iter().copied().eq(1..=count) {
        true => Ok(()),
        false => refuse(format!("answer each {noun} once. There are {count}, and you answer {numbers:?}.")),
    }
}

/// Whether the call used the program with this text. To read the code is not to use it.
fn shows(call: &Call, action: &str) -> bool {
    fn holds(value: &Value, action: &str) -> bool {
        match value {
            Value::String(text) => text.contains(action),
            Value::Array(items) => items.iter().any(|item| holds(item, action)),
            Value::Object(fields) => fields.values().any(|field| holds(field, action)),
            _ => false,
        }
    }
    let only_looks =
        ["Read", "Grep", "Glob", "LS", "CodeSearch", "TodoWrite", "Script"].contains(&call.name.as_str());
    !only_looks && !action.is_empty() && matches!(&call.input, CallInput::Json(input) if holds(input, action))
}
