//! Reads a table of how each model did on each task.

use std::collections::BTreeMap;
use std::path::Path;

use drover_kernel::router::difficulty;
use serde::Deserialize;
use serde_json::Value;

pub(super) const FOLDS: usize = 5;
const SHAPE: &str = r#"{"text": TASK, "results": {MODEL: [PASSED, COST]}}"#;

pub(super) struct Table {
    pub(super) models: Vec<String>,
    pub(super) tasks: Vec<Task>,
}

pub(super) struct Task {
    pub(super) difficulty: f64,
    /// In the order of the models.
    pub(super) runs: Vec<Run>,
}

#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) passed: bool,
    pub(super) cost: f64,
}

#[derive(Deserialize)]
struct Row {
    text: String,
    results: BTreeMap<String, Vec<Value>>,
}

impl Table {
    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let text = drover_config::read_text(path).map_err(|error| error.to_string())?;
        let mut table = Self { models: Vec::new(), tasks: Vec::new() };
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            table.add(line).map_err(|reason| format!("line {number}: {reason}"))?;
        }
        if table.tasks.len() < FOLDS || table.models.len() < 2 {
            return Err(format!("it needs at least {FOLDS} tasks and 2 models"));
        }
        Ok(table)
    }

    pub(super) fn column(&self, name: &str) -> Result<usize, String> {
        let place = self.models.iter().position(|model| model == name.trim());
        place.ok_or_else(|| format!("it has no model {name}. It has: {}", self.models.join(", ")))
    }

    fn add(&mut self, line: &str) -> Result<(), String> {
        let Row { text, results } = serde_json::from_str(line).map_err(|error| {
            // Its own count of lines starts again at each.
            format!("{}. Each line must be {SHAPE}", error.to_string().replace(" line 1 ", " "))
        })?;
        if self.tasks.is_empty() {
            self.models = results.keys().cloned().collect();
        }
        if !results.keys().eq(&self.models) {
            return Err("its models are not those of the first line".into());
        }
        let run = |cells: &[Value]| {
            let passed = cells.first()?;
            let passed = passed
                .as_bool()
                .or_else(|| [0.0, 1.0].contains(&passed.as_f64()?).then(|| *passed == 1.0))?;
            Some(Run { passed, cost: cells.get(1)?.as_f64().filter(|cost| *cost >= 0.0)? })
        };
        let runs = results.iter().map(|(model, cells)| {
            run(cells).ok_or_else(|| format!("the result of {model} must be [0 or 1, a cost of 0 or more]"))
        });
        self.tasks.push(Task { difficulty: difficulty(&text).score, runs: runs.collect::<Result<_, _>>()? });
        Ok(())
    }
}
