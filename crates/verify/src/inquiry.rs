//! Tries a claim, or a list of steps. An answer that says more than "I could not tell" must cite evidence.

use std::fmt;
use std::path::PathBuf;

use drover_flow::{Leash, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::evidence::{self, Citation, Record};
use crate::{Bench, one_line, state, table};

const TAMPERED: &str = "Tracked files changed while it was tried, so this is not about the code as it was.";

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
                self.ask((&name, leash), asking, accept).await?;
            evidence::save(&records, self.folder)?;
            if state(&self.role.dir).await != before {
                (verdict, observed) = (Verdict::Inconclusive, format!("{TAMPERED} {observed}"));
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
                self.ask((&name, leash), (include_str!("prompts/tester.md"), &prompt), accept).await?;
            evidence::save(&records, self.folder)?;
            let is_tampered = state(&self.role.dir).await != before;
            let step = |(index, answer): (usize, StepAnswer)| Step {
                step: steps.get(index).cloned().unwrap_or(answer.step),
                result: if is_tampered { Mark::Blocked } else { answer.result },
                observed: if is_tampered {
                    format!("{TAMPERED} {}", answer.observed)
                } else {
                    answer.observed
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
