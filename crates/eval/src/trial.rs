//! Runs one task with one variant, and has the tests decide.

use std::cell::{Cell, OnceCell};
use std::path::PathBuf;
use std::time::Instant;

use drover_flow::{Crew, Flow, Git, Halt, Leash, Result, Role, is_test_file};
use drover_protocol::{Call, Evidence, Usage};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checkout::{Checkout, changed, diff};
use crate::{Suite, Task, Variant, digest, head, refuse};

const BRIEF: &str = "Nobody can answer questions. Make the change that is asked for in this checkout.";
const LONGEST_DIFF: usize = 60_000;
const LONGEST_DETAIL: usize = 300;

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
    #[serde(default)]
    pub(crate) model: String,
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

impl Trial {
    /// Names all that its result rests on.
    fn step(&self) -> String {
        format!("{} {} {} {}", self.task_digest, self.variant, self.variant_digest, self.repeat)
    }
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
        let (results, halted) = (self.suite.results()?, OnceCell::new());
        let (known, mut due) = (self.suite.trials(tasks)?.concat(), Vec::new());
        for (repeat, task) in
            (0..self.repeats).flat_map(|repeat| tasks.iter().map(move |task| (repeat, task)))
        {
            for (place, (variant, crew)) in variants.iter().enumerate() {
                let blank = Trial {
                    task: task.id.clone(),
                    variant: variant.name.clone(),
                    model: variant.model.clone().unwrap_or_default(),
                    task_digest: digest(task),
                    variant_digest: digest(&(variant, self.max_turns)),
                    place,
                    repeat,
                    ..Trial::default()
                };
                let settles = |own: &Trial| {
                    own.step() == blank.step() && (own.scores.is_some() || self.judge.is_none())
                };
                due.extend((!known.iter().any(settles)).then_some((blank, task, variant, crew)));
            }
        }
        let (count, all) = (due.len(), tasks.len() * variants.len() * self.repeats as usize);
        if count < all {
            tell(format!("{} of the {all} trials have been run before.", all - count));
        }
        let (done, earlier_usd) = (Cell::new(0), self.flow.cost_usd());
        let each = async |(blank, task, variant, crew): (Trial, &Task, &Variant, &Crew)| {
            let recorded = async {
                let trial = self.trial(blank, task, variant, crew).await?;
                let verdict = if trial.passed { "passed" } else { "failed" };
                done.set(done.get() + 1);
                let progress = format!("{}/{count}  ${:.2}", done.get(), self.flow.cost_usd() - earlier_usd);
                tell(format!("{progress}  {}  {}  {verdict}  {}", trial.task, trial.variant, trial.detail));
                results.append(&trial)
            };
            if halted.get().is_none() {
                let _ = recorded.await.map_err(|halt| halted.set(halt));
            }
        };
        stream::iter(due).map(&each).buffer_unordered(self.parallel).count().await;
        halted.into_inner().map_or(Ok(()), Err)
    }

    async fn trial(&self, blank: Trial, task: &Task, variant: &Variant, crew: &Crew) -> Result<Trial> {
        let (step, place) = (blank.step(), blank.place);
        // An attempt that was interrupted starts again, or its time and tokens would not compare.
        let attempt = async |leash: Leash<'_>| self.attempt(blank, task, variant, crew, leash.afresh()).await;
        let (mut trial, change): (Trial, String) = self.flow.step(&step, attempt).await?;
        if let Some(model) = &self.judge {
            let judge = async |leash: Leash<'_>| self.judge(task, &change, model, crew, leash).await;
            trial.scores = match self.flow.step(&format!("{step} {model}"), judge).await {
                Err(Halt::Unanswered(_)) => None,
                scores => Some(scores?),
            };
        }
        Ok(Trial { place, ..trial })
    }

    /// Gives the agent's diff too.
    async fn attempt(
        &self,
        blank: Trial,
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
            ..blank
        };
        agent.dismiss().await;
        match ended {
            Err(Halt::Unanswered(reason)) => trial.detail = reason,
            ended => _ = ended?,
        }

        let mut change = String::new();
        let tested = async {
            let after = checkout.snapshot().await?;
            change = diff(&checkout.git, &before, &after, &[]).await?;
            checkout.take(&task.commit, &task.test_files).await?;
            // The tests' helpers and settings are no more the agent's to change than the tests are.
            let differing = changed(&checkout.git, &task.commit, &after, "AMDT").await?;
            let mut tests = changed(&checkout.git, &before, &after, "AMDT").await?;
            tests.retain(|path| {
                is_test_file(path) && differing.contains(path) && !task.test_files.contains(path)
            });
            checkout.take(&task.commit, &tests).await?;
            checkout.run_all(task.tests()).await
        };
        let fault = match tested.await {
            // Such as a write that the sandbox blocks. It is the agent's fault if the real change meets nothing of the kind.
            Err(Halt::Broken(reason)) => match self.test_the_real_change(task, crew, &leash).await? {
                Some(_) => return Err(Halt::Broken(reason)),
                None => Some(head(&reason, LONGEST_DETAIL)),
            },
            tested => tested?.map(|failed| format!("`{}` fails", failed.command)),
        };
        trial.passed = fault.is_none();
        if let Some(fault) = fault.filter(|_| trial.detail.is_empty()) {
            trial.detail = fault;
        }
        Ok((trial, head(&change, LONGEST_DIFF)))
    }

    /// Gives the first command that fails.
    async fn test_the_real_change(
        &self,
        task: &Task,
        crew: &Crew,
        leash: &Leash<'_>,
    ) -> Result<Option<Evidence>> {
        let checkout = Checkout::new(&self.repository, &task.commit, &self.shelf, crew, leash).await?;
        checkout.run_all(task.setup.iter().chain(task.tests())).await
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
        let mut sources = changed(git, &task.parent, &task.commit, "AMDT").await?;
        sources.retain(|path| !is_test_file(path));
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
