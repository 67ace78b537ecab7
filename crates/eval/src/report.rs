//! Compares the variants of a suite, task by task.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use drover_flow::Result;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::statistics::{bootstrap, chance, interval, mean};
use crate::trial::Trial;
use crate::{Suite, Task};

/// How often the whole report may call a difference real when none is.
const FALSE_ALARMS: f64 = 0.05;
/// With fewer tasks, a bootstrap interval is far too narrow to show.
const FEWEST_TO_RESAMPLE: usize = 10;

pub struct Report {
    /// The first is the one that the others are compared with.
    pub rows: Vec<Row>,
    pub(crate) tasks: Vec<Task>,
}

/// One variant. As JSON, it is what `eval report` prints.
#[derive(Serialize)]
pub struct Row {
    pub(crate) variant: String,
    model: String,
    pub(crate) tasks: usize,
    trials: usize,
    pub(crate) pass_rate: f64,
    pub(crate) interval: [f64; 2],
    /// All that was spent, on failures too, over the passes. Absent when nothing passed.
    pub(crate) cost_usd_per_pass: Option<f64>,
    tokens_per_pass: Option<f64>,
    seconds_per_pass: Option<f64>,
    scores: Option<BTreeMap<&'static str, f64>>,
    comparison: Option<Comparison>,
    #[serde(skip)]
    pub(crate) by_task: BTreeMap<String, Vec<Trial>>,
}

#[derive(Serialize)]
struct Comparison {
    baseline: String,
    /// Those that both have run.
    tasks: usize,
    difference: f64,
    interval: [f64; 2],
    p: f64,
    noise: bool,
}

impl Report {
    /// Results of a task or a variant that has changed since are left out. The baseline is by default the first that ran.
    ///
    /// # Errors
    /// The suite cannot be read, or has no such variant.
    pub fn of(suite: &Suite, baseline: Option<&str>) -> Result<Self> {
        let tasks = suite.tasks()?;
        let mut rows: Vec<_> = suite.trials(&tasks)?.into_iter().map(Row::of).collect();
        if let Some(name) = baseline.filter(|_| !rows.is_empty()) {
            let place = rows.iter().position(|row| row.variant == name);
            rows[..=place
                .ok_or_else(|| drover_flow::Halt::Broken(format!("no variant is called {name}")))?]
                .rotate_right(1);
        }
        if let Some((first, others)) = rows.split_first_mut() {
            let limit = FALSE_ALARMS / others.len().max(1) as f64;
            others.iter_mut().for_each(|row| row.comparison = row.against(first, limit));
        }
        Ok(Self { rows, tasks })
    }

    /// For `router sweep`: a line for each task and repeat that every variant has run.
    pub fn table(&self) -> Vec<Value> {
        let line = |task: &Task, repeat: usize| {
            let cell = |row: &Row| {
                let trial = row.by_task.get(&task.id)?.get(repeat)?;
                Some((row.variant.clone(), json!([u8::from(trial.passed), trial.cost_usd])))
            };
            let results =
                self.rows.iter().map(cell).collect::<Option<Map<_, _>>>().filter(|all| !all.is_empty())?;
            Some(json!({"text": task.request, "results": results}))
        };
        self.tasks.iter().flat_map(|task| (0..).map_while(move |repeat| line(task, repeat))).collect()
    }

    /// The table's heading, and then a line for each variant.
    pub(crate) fn cells(&self) -> Vec<Vec<String>> {
        let is_judged = self.rows.iter().any(|row| row.scores.is_some());
        let heading =
            ["Variant", "Tasks", "Passed", "95% interval", "Cost a pass", "Tokens a pass", "Seconds a pass"];
        let heading =
            heading.into_iter().chain(ASPECTS.into_iter().filter(|_| is_judged)).map(Into::into).collect();
        let line = |row: &Row| {
            let figure = |value: Option<f64>, unit: &str, digits: usize| {
                value.map_or("-".into(), |it| format!("{unit}{it:.digits$}"))
            };
            let [low, high] = row.interval.map(|end| end * 100.0);
            let score = |name| figure(row.scores.as_ref().map(|scores| scores[name]), "", 2);
            let own = [
                if [&*row.variant, ""].contains(&&*row.model) {
                    row.variant.clone()
                } else {
                    format!("{} ({})", row.variant, row.model)
                },
                row.tasks.to_string(),
                format!("{:.0}%", row.pass_rate * 100.0),
                format!("{low:.0} to {high:.0}%"),
                figure(row.cost_usd_per_pass.filter(|usd| *usd > 0.0), "$", 3),
                figure(row.tokens_per_pass, "", 0),
                figure(row.seconds_per_pass, "", 1),
            ];
            own.into_iter().chain(ASPECTS.into_iter().filter(|_| is_judged).map(score)).collect()
        };
        [heading].into_iter().chain(self.rows.iter().map(line)).collect()
    }

    pub(crate) fn verdicts(&self) -> impl Iterator<Item = String> {
        self.rows.iter().filter_map(|Row { variant, comparison, .. }| {
            let Comparison { baseline, tasks, difference, interval: [low, high], p, noise } = comparison.as_ref()?;
            let [difference, low, high] = [difference, low, high].map(|share| share * 100.0);
            let verdict = if *noise { "That may well be noise" } else { "That is unlikely to be chance" };
            let range = if *tasks >= FEWEST_TO_RESAMPLE { format!(" ({low:+.0} to {high:+.0})") } else { String::new() };
            Some(format!(
                "{variant} against {baseline}, on {tasks} task(s): {difference:+.0} points{range}. {verdict} (p = {p:.3})."
            ))
        })
    }
}

const ASPECTS: [&str; 4] = ["correctness", "completeness", "reuse", "restraint"];

impl Row {
    fn of(trials: Vec<Trial>) -> Self {
        let passes = trials.iter().filter(|trial| trial.passed).count() as f64;
        let per_pass = |measure: fn(&Trial) -> f64| {
            (passes > 0.0).then(|| trials.iter().map(measure).sum::<f64>() / passes)
        };
        let judged: Vec<_> = trials.iter().filter_map(|trial| Some(trial.scores.as_ref()?.all())).collect();
        let score =
            |(place, name)| (name, mean(&judged.iter().map(|all: &[f64; 4]| all[place]).collect::<Vec<_>>()));
        let mut by_task = BTreeMap::<_, Vec<_>>::new();
        trials.iter().for_each(|trial| by_task.entry(trial.task.clone()).or_default().push(trial.clone()));
        let pass_rate = mean(&by_task.values().map(|repeats| share(repeats)).collect::<Vec<_>>());
        Self {
            variant: trials[0].variant.clone(),
            model: trials[0].model.clone(),
            tasks: by_task.len(),
            trials: trials.len(),
            pass_rate,
            interval: interval(pass_rate, by_task.len()),
            cost_usd_per_pass: per_pass(|trial| trial.cost_usd),
            tokens_per_pass: per_pass(|trial| {
                (trial.usage.prompt_tokens() + trial.usage.output_tokens) as f64
            }),
            seconds_per_pass: per_pass(|trial| trial.seconds),
            scores: (!judged.is_empty()).then(|| ASPECTS.into_iter().enumerate().map(score).collect()),
            comparison: None,
            by_task,
        }
    }

    fn against(&self, baseline: &Self, limit: f64) -> Option<Comparison> {
        let difference =
            |(task, own): (&String, &Vec<Trial>)| Some(share(own) - share(baseline.by_task.get(task)?));
        let differences: Vec<_> = self.by_task.iter().filter_map(difference).collect();
        let p = (!differences.is_empty()).then(|| chance(&differences))?;
        let (baseline, tasks) = (baseline.variant.clone(), differences.len());
        Some(Comparison {
            baseline,
            tasks,
            difference: mean(&differences),
            interval: bootstrap(&differences),
            p,
            noise: p >= limit,
        })
    }
}

pub(crate) fn share(repeats: &[Trial]) -> f64 {
    repeats.iter().filter(|trial| trial.passed).count() as f64 / repeats.len() as f64
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = self.cells();
        let width =
            |column: usize| cells.iter().map(|line| line[column].chars().count()).max().unwrap_or_default();
        for line in &cells {
            write!(f, "{:<1$}", line[0], width(0))?;
            (1..line.len()).try_for_each(|column| write!(f, "  {:>1$}", line[column], width(column)))?;
            writeln!(f)?;
        }
        self.verdicts().try_for_each(|verdict| write!(f, "\n{verdict}"))
    }
}
