//! Runs one task with one variant, and has the tests decide.

use std::path::PathBuf;
use std::time::Instant;

use drover_flow::{Crew, Flow, Git, Halt, Leash, Result, Role, is_test_file};
use drover_protocol::{Call, Usage};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checkout::{Checkout, diff};
use crate::{Suite, Task, Variant, digest, head, refuse};

const BRIEF: &str = "Nobody can answer questions. Make the change that is asked for in this checkout.";
const LONGEST_DIFF: usize = 60_000;

pub struct Lab<'a> {
    pub suite: &'a Suite,
    pub repository: Git,
    /// Holds the throw-away checkouts.
    pub shelf: PathBuf,
    pub flow: &'a Flow,
    pub repeats: u32,
    pub parallel: usize,
    pub max_turns: Option<u32>,
    pub judge: Option<String>,
}

/// A line of `results.jsonl`. Of several for one task, variant and repeat, the last holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(crate) task: String,
    pub(crate) variant: String,
    /// Each changes with what it is of.
    pub(crate) task_digest: String,
    pub(crate) variant_digest: String,
    /// The variant's place among those that were run with it.
    pub(crate) place: usize,
    pub(crate) repeat: u32,
    pub(crate) passed: bool,
    /// The test that failed, or why the agent stopped short.
    pub(crate) detail: String,
    pub(crate) session_id: String,
    pub(crate) cost_usd: f64,
    pub(crate) usage: Usage,
    /// The agent's own time, without setup and tests.
    pub(crate) seconds: f64,
    pub(crate) scores: Option<Scores>,
}

/// Against the real change, each from -1 to 1.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Scores {
    /// The differences that matter, in a few sentences.
    pub(crate) reasons: String,
    pub(crate) correctness: f64,
    pub(crate) completeness: f64,
    pub(crate) reuse: f64,
    pub(crate) restraint: f64,
}

impl Scores {
    pub(crate) fn all(&self) -> [f64; 4] {
        [self.correctness, self.completeness, self.reuse, self.restraint]
    }
}

impl Lab<'_> {
    /// Each variant comes with the crew that has its settings. Variants take turns, so a run that is cut short is still fair.
    ///
    /// # Errors
    /// The work is halted, as by a provider that is down. That counts against no variant, and what is finished is kept.
    pub async fn run(
        &self,
        tasks: &[Task],
        variants: &[(Variant, Crew)],
        tell: &dyn Fn(String),
    ) -> Result<()> {
        let (results, halted) = (self.suite.results()?, std::cell::OnceCell::new());
        let all = (0..self.repeats).flat_map(|repeat| tasks.iter().map(move |task| (task, repeat)));
        let all = all.flat_map(|(task, repeat)| {
            variants.iter().map(move |(variant, crew)| (task, variant, crew, repeat))
        });
        let each = async |(task, variant, crew, repeat): (&Task, &Variant, &Crew, u32)| {
            let recorded = async {
                let place =
                    variants.iter().position(|(own, _)| std::ptr::eq(own, variant)).unwrap_or_default();
                let trial = Trial { place, ..self.trial(task, variant, crew, repeat).await? };
                let verdict = if trial.passed { "passed" } else { "failed" };
                tell(format!("{}  {}  {verdict}  {}", trial.task, trial.variant, trial.detail));
                results.append(&trial)
            };
            if halted.get().is_none() {
                let _ = recorded.await.map_err(|halt| halted.set(halt));
            }
        };
        stream::iter(all).map(&each).buffer_unordered(self.parallel).count().await;
        halted.into_inner().map_or(Ok(()), Err)
    }

    async fn trial(&self, task: &Task, variant: &Variant, crew: &Crew, repeat: u32) -> Result<Trial> {
        let (task_digest, variant_digest) = (digest(task), digest(&(variant, self.max_turns)));
        let step = format!("{task_digest} {} {variant_digest} {repeat}", variant.name);
        // An attempt that was interrupted starts again, or its time and tokens would not compare.
        let attempt = async |leash: Leash<'_>| self.attempt(task, variant, crew, leash.afresh()).await;
        let (mut trial, change): (Trial, String) = self.flow.step(&step, attempt).await?;
        if let Some(model) = &self.judge {
            let judge = async |leash: Leash<'_>| self.judge(task, &change, model, crew, leash).await;
            trial.scores = match self.flow.step(&format!("{step} {model}"), judge).await {
                Err(Halt::Unanswered(_)) => None,
                scores => Some(scores?),
            };
        }
        Ok(Trial {
            task: task.id.clone(),
            variant: variant.name.clone(),
            task_digest,
            variant_digest,
            repeat,
            ..trial
        })
    }

    /// Gives the agent's diff too.
    async fn attempt(
        &self,
        task: &Task,
        variant: &Variant,
        crew: &Crew,
        leash: Leash<'_>,
    ) -> Result<(Trial, String)> {
        let checkout = Checkout::new(&self.repository, &task.parent, &self.shelf, crew, &leash).await?;
        for (name, text) in &variant.files {
            let path = checkout.git.dir().join(name);
            // What is there may be a link.
            let _ = std::fs::remove_file(&path);
            let folder = std::fs::create_dir_all(path.parent().unwrap_or(&path));
            folder.and_then(|()| std::fs::write(&path, text)).map_err(Halt::at(&path))?;
        }
        if let Some(failed) = checkout.run_all(&task.setup).await? {
            return Err(Halt::Broken(format!("the setup of {} fails: {}", task.id, failed.output)));
        }
        let before = checkout.snapshot().await?;
        let brief = format!("{BRIEF}\n\n{}", variant.prompt.as_deref().unwrap_or_default());
        let mut role = Role::new(checkout.git.dir(), brief.trim_end());
        (role.options.model, role.options.effort) = (variant.model.clone(), variant.reasoning_effort);
        (role.options.profile, role.title) =
            (variant.profile.clone(), format!("Eval {}: {}", task.id, variant.name));
        // The real change may be on the web.
        let barred = ["AskUser", "WebSearch", "FetchUrl"]
            .into_iter()
            .chain((variant.script == Some(false)).then_some("Script"));
        role.options.disabled_tools = Some(barred.map(Into::into).collect());

        let mut agent = crew.hire(role, leash.clone()).await?;
        agent.max_turns = self.max_turns;
        let began = Instant::now();
        let ended = agent.run(&format!("Request: {}", task.request), None).await;
        let (seconds, (activity, usage)) = (began.elapsed().as_secs_f64(), agent.spending());
        let mut trial = Trial {
            session_id: activity.session.clone(),
            cost_usd: activity.cost_usd,
            usage,
            seconds,
            ..Trial::default()
        };
        agent.dismiss().await;
        match ended {
            Err(Halt::Unanswered(reason)) => trial.detail = reason,
            ended => _ = ended?,
        }

        let change = diff(&checkout.git, &before, &checkout.snapshot().await?, &[]).await?;
        checkout.take(&task.commit, &task.test_files).await?;
        let failed = checkout.run_all(task.fail_to_pass.iter().chain(&task.pass_to_pass)).await?;
        trial.passed = failed.is_none();
        if let Some(failed) = failed.filter(|_| trial.detail.is_empty()) {
            trial.detail = format!("`{}` fails", failed.command);
        }
        Ok((trial, head(&change, LONGEST_DIFF)))
    }

    async fn judge(
        &self,
        task: &Task,
        change: &str,
        model: &str,
        crew: &Crew,
        leash: Leash<'_>,
    ) -> Result<Scores> {
        let git = &self.repository;
        let listed =
            git.run(&["diff", "--name-only", "-z", "--no-renames", &task.parent, &task.commit]).await?;
        let sources: Vec<_> =
            listed.split_terminator('\0').filter(|path| !is_test_file(path)).map(Into::into).collect();
        let real = head(&diff(git, &task.parent, &task.commit, &sources).await?, LONGEST_DIFF);
        let prompt = format!(
            "# The request\n\n{}\n\n# The real change\n\n{real}\n\n# The agent's change\n\n{change}",
            task.request
        );
        let empty = tempfile::tempdir().map_err(Halt::broken)?;
        let mut role = Role::new(empty.path(), include_str!("judge.md"));
        (role.options.model, role.options.restrict_tools) = (Some(model.into()), Some(Vec::new()));
        role.title = format!("Eval {}: the judge", task.id);
        let accept =
            async |scores: &Scores, _: &[Call]| match scores.all().iter().find(|score| score.abs() > 1.0) {
                Some(score) => refuse(format!("a score is from -1 to 1, and {score} is not.")),
                None => Ok(()),
            };
        let mut agent = crew.hire(role, leash.afresh()).await?;
        let scores = agent.ask(&prompt, accept).await;
        agent.dismiss().await;
        scores
    }
}
