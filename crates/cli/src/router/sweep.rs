//! Scores the router at each preference, always on tasks that no choice was made on.

use drover_kernel::router::rung;
use serde::Serialize;

use super::table::{FOLDS, Table, Task};

/// The share of the best model's pass rate that the `keep` point aims for.
pub(super) const KEPT: f64 = 0.97;
/// The shares of failures that a verifier is assumed to notice.
const RECALLS: [Option<f64>; 5] = [None, Some(0.5), Some(0.75), Some(0.9), Some(1.0)];
const BALANCED: f64 = 0.5;
const STEPS: u32 = 100;

#[derive(Serialize)]
pub(super) struct Sweep {
    pub(super) tasks: usize,
    pub(super) false_alarms: f64,
    /// Each pool that some fold used.
    pub(super) pools: Vec<Vec<String>>,
    pub(super) best_model: Fixed,
    pub(super) models: Vec<Fixed>,
    pub(super) curves: Vec<Curve>,
    /// The poorest verifier with which the default preference keeps [`KEPT`]. Absent when none does.
    pub(super) least_verifier: Option<Verified>,
}

#[derive(Clone, Serialize)]
pub(super) struct Fixed {
    pub(super) model: String,
    #[serde(flatten)]
    pub(super) score: Score,
}

#[derive(Serialize)]
pub(super) struct Verified {
    pub(super) verifier_recall: f64,
    #[serde(flatten)]
    pub(super) score: Score,
}

#[derive(Serialize)]
pub(super) struct Curve {
    /// Absent when there is no verifier.
    pub(super) verifier_recall: Option<f64>,
    pub(super) balanced: Point,
    pub(super) knee: Point,
    /// Each fold takes the cheapest preference that kept [`KEPT`] on the other folds.
    pub(super) keep: Point,
    pub(super) points: Vec<Point>,
}

#[derive(Clone, Serialize)]
pub(super) struct Point {
    pub(super) preference: Option<f64>,
    #[serde(flatten)]
    pub(super) score: Score,
    /// The pass rate of a random mix of the pool's two ends that costs as much.
    pub(super) random_mix: f64,
    /// The best pass rate of any one model that costs no more.
    pub(super) fixed_model: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) struct Score {
    pub(super) pass_rate: f64,
    pub(super) cost_per_task: f64,
    pub(super) cost_per_pass: Option<f64>,
}

struct Fold<'a> {
    training: Vec<&'a Task>,
    held_out: Vec<&'a Task>,
    pool: Vec<usize>,
    /// The pass rate of the best model on the training tasks.
    best: f64,
}

#[derive(Clone, Copy)]
struct Policy {
    preference: f64,
    recall: Option<f64>,
    false_alarms: f64,
}

impl Sweep {
    /// With an empty `pool`, each fold chooses its own.
    pub(super) fn of(table: &Table, pool: &[usize], false_alarms: f64) -> Self {
        let folds: Vec<_> = (0..FOLDS).map(|number| Fold::new(table, number, pool)).collect();
        let scores = alone(&Vec::from_iter(&table.tasks), table.models.len());
        let models: Vec<_> = table
            .models
            .iter()
            .zip(&scores)
            .map(|(model, &score)| Fixed { model: model.clone(), score })
            .collect();
        let held_out =
            |policies: &[Policy]| {
                let folds = folds.iter().zip(policies);
                Score::of(folds.flat_map(|(fold, policy)| {
                    fold.held_out.iter().map(|task| policy.replay(task, &fold.pool))
                }))
            };
        let [low, high] = [0.0, 1.0]
            .map(|preference| held_out(&[Policy { preference, recall: None, false_alarms }; FOLDS]));
        let point = |preference, score: Score| {
            let span = high.cost_per_task - low.cost_per_task;
            let share = if span == 0.0 { 1.0 } else { (score.cost_per_task - low.cost_per_task) / span };
            // The same costs may be summed in another order.
            let affordable = scores.iter().filter(|fixed| fixed.cost_per_task <= score.cost_per_task + 1e-9);
            Point {
                preference,
                score,
                random_mix: low.pass_rate + share.clamp(0.0, 1.0) * (high.pass_rate - low.pass_rate),
                fixed_model: affordable.map(|fixed| fixed.pass_rate).reduce(f64::max),
            }
        };
        let curve = |recall| {
            let policy = |preference| Policy { preference, recall, false_alarms };
            let at = |preference| point(Some(preference), held_out(&[policy(preference); FOLDS]));
            let mut points: Vec<_> = shares().map(at).collect();
            points.dedup_by_key(|point| point.score);
            let chosen: Vec<_> = folds.iter().map(|fold| fold.cheapest_that_keeps(policy)).collect();
            let keep = point(None, held_out(&chosen));
            Curve {
                verifier_recall: recall,
                balanced: at(BALANCED),
                knee: knee(&points).clone(),
                keep,
                points,
            }
        };
        let names = |fold: &Fold| fold.pool.iter().map(|column| table.models[*column].clone()).collect();
        let mut pools: Vec<Vec<String>> = folds.iter().map(names).collect();
        pools.sort();
        pools.dedup();
        let (best_model, curves) = (models[strongest(&scores)].clone(), RECALLS.map(curve).into());
        let verified = |verifier_recall| {
            let policy = Policy { preference: BALANCED, recall: Some(verifier_recall), false_alarms };
            Verified { verifier_recall, score: held_out(&[policy; FOLDS]) }
        };
        let least_verifier =
            shares().map(verified).find(|with| with.score.pass_rate >= KEPT * best_model.score.pass_rate);
        Self { tasks: table.tasks.len(), false_alarms, pools, best_model, models, curves, least_verifier }
    }
}

impl Curve {
    pub(super) fn label(&self) -> String {
        self.verifier_recall.map_or("none".into(), |recall| format!("{:.0}%", recall * 100.0))
    }
}

impl<'a> Fold<'a> {
    fn new(table: &'a Table, number: usize, pool: &[usize]) -> Self {
        let tasks = |held_out: bool| -> Vec<_> {
            let all = table.tasks.iter().enumerate();
            all.filter(|(row, _)| (row % FOLDS == number) == held_out).map(|(_, task)| task).collect()
        };
        let training = tasks(false);
        let scores = alone(&training, table.models.len());
        let cost = |column: &usize| scores[*column].cost_per_pass.unwrap_or(f64::MAX);
        let thriftiest = (0..scores.len()).min_by(|a, b| cost(a).total_cmp(&cost(b))).unwrap_or_default();
        let best = strongest(&scores);
        let mut pool = if pool.is_empty() { vec![thriftiest, best] } else { pool.into() };
        pool.dedup();
        Self { training, held_out: tasks(true), pool, best: scores[best].pass_rate }
    }

    fn cheapest_that_keeps(&self, policy: impl Fn(f64) -> Policy) -> Policy {
        let score = |policy: Policy| {
            (policy, Score::of(self.training.iter().map(|task| policy.replay(task, &self.pool))))
        };
        let good = shares().map(&policy).map(score).filter(|(_, score)| score.pass_rate >= KEPT * self.best);
        let cheapest = good.min_by(|(_, a), (_, b)| a.cost_per_task.total_cmp(&b.cost_per_task));
        cheapest.map_or(policy(1.0), |(policy, _)| policy)
    }
}

impl Policy {
    /// The chance that the task is passed, and its expected cost. A model that takes over pays for a whole run.
    fn replay(self, task: &Task, pool: &[usize]) -> (f64, f64) {
        let first = rung(task.difficulty, self.preference, self.recall.is_some(), pool.len());
        let (mut reached, mut passed, mut cost) = (1.0, 0.0, 0.0);
        for (place, column) in pool.iter().enumerate().skip(first) {
            let run = task.runs[*column];
            let rejected = match self.recall.filter(|_| place + 1 < pool.len()) {
                Some(_) if run.passed => self.false_alarms,
                recall => recall.unwrap_or(0.0),
            };
            cost += reached * run.cost;
            passed += reached * (1.0 - rejected) * f64::from(run.passed);
            reached *= rejected;
        }
        (passed, cost)
    }
}

impl Score {
    fn of(results: impl Iterator<Item = (f64, f64)>) -> Self {
        let (count, passed, cost) = results
            .fold((0.0, 0.0, 0.0), |(count, passed, cost), new| (count + 1.0, passed + new.0, cost + new.1));
        let cost_per_pass = (passed > 0.0).then(|| cost / passed);
        Self { pass_rate: passed / count, cost_per_task: cost / count, cost_per_pass }
    }
}

/// From 0 to 1, in small steps.
fn shares() -> impl Iterator<Item = f64> {
    (0..=STEPS).map(|step| f64::from(step) / f64::from(STEPS))
}

/// How each model does by itself.
fn alone(tasks: &[&Task], models: usize) -> Vec<Score> {
    let runs = |column: usize| {
        tasks.iter().map(move |task| (f64::from(task.runs[column].passed), task.runs[column].cost))
    };
    (0..models).map(|column| Score::of(runs(column))).collect()
}

/// A tie goes to the cheaper.
fn strongest(scores: &[Score]) -> usize {
    let order = |a: &Score, b: &Score| {
        a.pass_rate.total_cmp(&b.pass_rate).then(b.cost_per_task.total_cmp(&a.cost_per_task))
    };
    (0..scores.len()).max_by(|a, b| order(&scores[*a], &scores[*b])).unwrap_or_default()
}

/// The point that is furthest above the line from the cheapest to the one that passes most.
fn knee(points: &[Point]) -> &Point {
    let place = |point: &Point| (point.score.cost_per_pass.unwrap_or_default(), point.score.pass_rate);
    let first = points.iter().min_by(|a, b| place(a).0.total_cmp(&place(b).0)).unwrap_or(&points[0]);
    let last = points.iter().max_by(|a, b| place(a).1.total_cmp(&place(b).1)).unwrap_or(first);
    let ((x0, y0), (x1, y1)) = (place(first), place(last));
    let height = |point: &Point| (place(point).1 - y0) * (x1 - x0) - (place(point).0 - x0) * (y1 - y0);
    points
        .iter()
        .filter(|point| height(point) > 0.0)
        .max_by(|a, b| height(a).total_cmp(&height(b)))
        .unwrap_or(first)
}
