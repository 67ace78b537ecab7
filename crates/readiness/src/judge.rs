//! Has a model settle the criteria that take judgement, and checks what it cites.

use drover_flow::{Crew, Flow, Halt, Result, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::criteria::Referee;
use crate::files::Files;
use crate::score::Verdict;
use crate::{Assessment, ModelUsed};

/// A shorter quote is in nearly any file.
const SHORTEST_QUOTE: usize = 8;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Rulings {
    rulings: Vec<Ruling>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Ruling {
    /// The question's.
    number: usize,
    verdict: Finding,
    /// One sentence.
    reason: String,
    evidence: Vec<Citation>,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Finding {
    Passes,
    Fails,
    DoesNotApply,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Citation {
    path: String,
    quote: String,
}

/// Asks nothing when nothing is open.
///
/// # Errors
/// The model gives no answer that holds, or the flow is halted.
pub async fn judge(
    assessment: &mut Assessment,
    crew: &Crew,
    flow: &Flow,
    mut role: Role,
    model: ModelUsed,
) -> Result<()> {
    let open = assessment.open(Referee::Model);
    let question = |(at, (it, app, _)): (usize, &(&crate::Criterion, &str, _))| {
        format!("{}. Does `{app}` have {}? ({})\n", at + 1, it.wants, it.id)
    };
    let (prompt, count) = (open.iter().enumerate().map(question).collect::<String>(), open.len());
    if count == 0 {
        return Ok(());
    }
    role.keep_to_reading();
    role.options.append_system_prompt = Some(include_str!("judge.md").into());
    let files = &assessment.repository.files;
    let basis = format!("{:?} {} {prompt}", assessment.heading.commit_hash, model.id);
    let work = async |leash: drover_flow::Leash<'_>| {
        let mut agent = crew.hire(role, leash).await?;
        let accept = async |answer: &Rulings, _: &[_]| check(answer, count, files).map_err(Halt::Unanswered);
        let answer = agent.ask(&prompt, accept).await;
        agent.dismiss().await;
        answer
    };
    let Rulings { mut rulings } =
        flow.step(&format!("judge {}", blake3::hash(basis.as_bytes())), work).await?;
    rulings.sort_by_key(|ruling| ruling.number);
    for ((.., verdict), ruling) in assessment.open(Referee::Model).into_iter().zip(rulings) {
        let paths: String = ruling.evidence.iter().map(|cited| format!(", {}", cited.path)).collect();
        let reason = ruling.reason.split_whitespace().collect::<Vec<_>>().join(" ");
        let said = format!("{} (judged by a model{paths})", reason.trim_end_matches('.'));
        *verdict = match ruling.verdict {
            Finding::Passes => Verdict::Pass(said),
            Finding::Fails => Verdict::Fail(said),
            Finding::DoesNotApply => Verdict::Skip(said),
        };
    }
    assessment.heading.model_used = Some(model);
    Ok(())
}

fn check(Rulings { rulings }: &Rulings, count: usize, files: &Files) -> std::result::Result<(), String> {
    if rulings.len() != count || !(1..=count).all(|number| rulings.iter().any(|it| it.number == number)) {
        return Err(format!("give one ruling for each question, 1 to {count}"));
    }
    for Ruling { number, verdict, evidence, .. } in rulings {
        if *verdict == Finding::Passes && evidence.is_empty() {
            return Err(format!("ruling {number} passes with no evidence"));
        }
        for Citation { path, quote } in evidence {
            let file = files
                .named(path)
                .ok_or_else(|| format!("{path} is not one of the repository's own files"))?;
            if quote.trim().len() < SHORTEST_QUOTE
                || !String::from_utf8_lossy(files.read(file)).contains(quote.trim())
            {
                return Err(format!("{path} has no line with `{quote}`. Quote a whole line"));
            }
        }
    }
    Ok(())
}
