//! Tries a claim, or a list of steps. An answer that says more than "I could not tell" must cite evidence.

use std::fmt;
use std::path::PathBuf;

use drover_flow::{Leash, Result};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::evidence::{self, Citation, Record};
use crate::{Bench, one_line, state, table};

const NAMED_FILES: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Confirmed,
    Refuted,
    Inconclusive,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mark {
    Pass,
    Fail,
    Blocked,
}

#[derive(Deserialize, JsonSchema)]
struct Answer {
    /// What you did and saw, in a few sentences.
    observed: String,
    /// Text that a program showed you, copied exactly.
    quotes: Vec<String>,
    verdict: Verdict,
}

#[derive(Deserialize, JsonSchema)]
struct Answers {
    steps: Vec<StepAnswer>,
}

#[derive(Deserialize, JsonSchema)]
struct StepAnswer {
    /// What is done, and what should come of it.
    step: String,
    observed: String,
    /// Text that a program showed you, copied exactly.
    quotes: Vec<String>,
    result: Mark,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Verification {
    claim: String,
    pub verdict: Verdict,
    observed: String,
    evidence: Vec<Citation>,
    folder: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Trial {
    steps: Vec<Step>,
    folder: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
struct Step {
    step: String,
    result: Mark,
    observed: String,
    evidence: Vec<Citation>,
}

impl Bench<'_> {
    /// # Errors
    /// No answer holds, or the flow is halted.
    pub async fn verify(&self, claim: &str) -> Result<Verification> {
        let before = state(&self.role.dir).await;
        let name = format!("verify {before} {claim}");
        let work = async |leash: Leash<'_>| {
            let accept = |answer: &Answer, records: &[Record]| {
                citations(records, &answer.quotes, answer.verdict != Verdict::Inconclusive).map(drop)
            };
            let asking = (include_str!("prompts/verifier.md"), &*format!("# The claim\n\n{claim}"));
            let (Answer { mut observed, quotes, mut verdict }, records) =
                self.inquire((&name, leash), asking, accept).await?;
            if let Some(warning) = self.tampering(&name, &before).await? {
                (verdict, observed) = (Verdict::Inconclusive, format!("{warning} {observed}"));
            }
            let evidence = citations(&records, &quotes, false).unwrap_or_default();
            Ok(Verification { claim: claim.into(), verdict, observed, evidence, folder: self.folder.into() })
        };
        self.flow.step(&name, work).await
    }

    /// With no `steps`, the model chooses them.
    ///
    /// # Errors
    /// No answer holds, or the flow is halted.
    pub async fn test(&self, target: &str, steps: &[String]) -> Result<Trial> {
        let listed: String =
            steps.iter().zip(1..).map(|(step, number)| format!("\n{number}. {step}")).collect();
        let prompt = format!(
            "# What to test\n\n{target}\n\n# The steps\n{}",
            if steps.is_empty() { "\nChoose them." } else { &listed }
        );
        let before = state(&self.role.dir).await;
        let name = format!("test {before} {prompt}");
        let work = async |leash: Leash<'_>| {
            let accept = |answers: &Answers, records: &[Record]| {
                if answers.steps.is_empty() || !steps.is_empty() && answers.steps.len() != steps.len() {
                    return Err(format!(
                        "answer each step once, in order. You answer {}.",
                        answers.steps.len()
                    ));
                }
                answers.steps.iter().zip(1..).try_for_each(|(step, number)| {
                    let cited = citations(records, &step.quotes, step.result != Mark::Blocked);
                    cited.map(drop).map_err(|fault| format!("in step {number}, {fault}"))
                })
            };
            let (answers, records) =
                self.inquire((&name, leash), (include_str!("prompts/tester.md"), &prompt), accept).await?;
            let warning = self.tampering(&name, &before).await?;
            let step = |(index, answer): (usize, StepAnswer)| Step {
                step: steps.get(index).cloned().unwrap_or(answer.step),
                result: if warning.is_some() { Mark::Blocked } else { answer.result },
                observed: match &warning {
                    Some(warning) => format!("{warning} {}", answer.observed),
                    None => answer.observed,
                },
                evidence: citations(&records, &answer.quotes, false).unwrap_or_default(),
            };
            Ok(Trial {
                steps: answers.steps.into_iter().enumerate().map(step).collect(),
                folder: self.folder.into(),
            })
        };
        self.flow.step(&name, work).await
    }

    /// Saves the evidence, whether or not an answer comes.
    async fn inquire<T: DeserializeOwned + JsonSchema>(
        &self,
        (step, leash): (&str, Leash<'_>),
        asking: (&str, &str),
        accept: impl Fn(&T, &[Record]) -> std::result::Result<(), String>,
    ) -> Result<(T, Vec<Record>)> {
        let asked = self.ask((step, leash), asking, accept).await;
        if let Some(session) = self.flow.session(step) {
            evidence::save(&evidence::read(self.store, &session)?, self.folder)?;
        }
        if asked.is_err() && self.folder.is_dir() {
            (self.tell)(&format!("All that was recorded is in {}", self.folder.display()));
        }
        asked
    }

    /// Says so if the user's files were changed meanwhile. `before` is their state at the start.
    async fn tampering(&self, step: &str, before: &str) -> Result<Option<String>> {
        let session = self.flow.session(step).unwrap_or_default();
        let changed = evidence::changed(self.store, &session)?;
        let near = |path: &PathBuf| path.strip_prefix(&self.role.dir).unwrap_or(path).display().to_string();
        let named = Vec::from_iter(changed.iter().take(NAMED_FILES).map(near)).join(", ");
        let start = "Files changed while it was tried, so this is not about the code as it was.";
        Ok(match changed.len() {
            0 => (state(&self.role.dir).await != before).then(|| start.into()),
            count => Some(format!(
                "{start} Its commands changed {count}: {named}. `drover session rewind {session} --turn 1 --files-only` puts them back."
            )),
        })
    }
}

fn citations(
    records: &[Record],
    quotes: &[String],
    is_needed: bool,
) -> std::result::Result<Vec<Citation>, String> {
    if is_needed && quotes.is_empty() {
        return Err("that verdict cites no evidence. Quote what a program showed you, or say that you could not tell.".into());
    }
    quotes.iter().map(|quote| evidence::cite(records, quote)).collect()
}

impl Trial {
    pub fn has_passed(&self) -> bool {
        self.steps.iter().all(|step| step.result == Mark::Pass)
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = format!("{:?}", self.verdict).to_uppercase();
        write!(out, "{verdict}: {}\n\n{}", one_line(&self.claim), one_line(&self.observed))?;
        for Citation { quote, call, file } in &self.evidence {
            write!(out, "\n\n> {quote}\n  {file}: {call:.200}")?;
        }
        where_kept(out, &self.folder)
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.steps.iter().zip(1..).map(|(Step { step, result, observed, evidence }, number)| {
            let cited = Vec::from_iter(evidence.iter().map(|it| format!("\"{}\" ({})", it.quote, it.file)))
                .join(", ");
            [format!("{number}"), step.clone(), format!("{result:?}").to_uppercase(), observed.clone(), cited]
        });
        write!(out, "{}", table(["#", "Step", "Result", "Observed", "Evidence"], rows))?;
        where_kept(out, &self.folder)
    }
}

fn where_kept(out: &mut fmt::Formatter<'_>, folder: &std::path::Path) -> fmt::Result {
    if folder.is_dir() { write!(out, "\n\nAll that was recorded is in {}", folder.display()) } else { Ok(()) }
}
