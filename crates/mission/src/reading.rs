//! A mission that builds nothing, such as an audit. Each feature is a part to read, and is done once it is read.

use drover_flow::{Leash, Result};
use serde_json::Value;

use crate::event::Attempt;
use crate::plan::{Assertion, Feature, Milestone};
use crate::{Outcome, Performer, Plan, State, Task};

/// Reads the part with this index in the plan.
pub struct Readers<F>(pub F);

pub struct Found {
    /// One line.
    pub summary: String,
    /// What the user should know of.
    pub flags: Vec<String>,
    pub value: Value,
}

impl<F: AsyncFn(usize, Leash<'_>) -> Result<Found>> Performer for Readers<F> {
    async fn perform(&self, task: &Task, leash: Leash<'_>) -> Outcome {
        let index = task.plan.features().take_while(|part| part.id != task.step.subject).count();
        match self.0(index, leash).await {
            Ok(Found { summary: handoff, flags, value }) => {
                Outcome::Worked(Attempt { handoff, flags, found: Some(value), ..Attempt::default() })
            }
            Err(halt) => Outcome::Halted { halt },
        }
    }
}

impl Plan {
    /// A feature for each list of files.
    ///
    /// # Errors
    /// There are too many.
    pub fn to_read(title: &str, parts: &[Vec<&str>]) -> std::result::Result<Self, String> {
        let feature = |(paths, number): (&Vec<&str>, usize)| Feature {
            id: format!("{number}-{}", paths.first().unwrap_or(&"").replace(['\n', '\r'], " ")),
            description: format!("Read {paths:?}."),
            assertions: vec![Assertion { claim: "Each file is accounted for.".into(), checks: Vec::new() }],
            ..Feature::default()
        };
        let features = parts.iter().zip(1..).map(feature).collect();
        let milestones = vec![Milestone { name: "Every file".into(), features }];
        Self { title: title.into(), milestones, ..Self::default() }.settled()
    }
}

impl State {
    pub fn follows(&self, plan: &Plan) -> bool {
        self.plan.as_ref() == Some(plan)
    }

    /// Of the parts that are read, in the plan's order.
    pub fn found(&self) -> impl Iterator<Item = &Value> {
        let parts = self.plan.iter().flat_map(Plan::features);
        parts.filter_map(|part| self.features.get(&part.id)?.last.as_ref()?.found.as_ref())
    }
}
