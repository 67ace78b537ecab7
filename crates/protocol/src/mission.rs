//! A mission as its user sees it, and what they can tell it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Many agents on one goal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mission {
    pub id: String,
    /// The plan's title, or the goal while there is no plan.
    pub title: String,
    pub state: MissionState,
    /// For a person: why it is paused, what a cancelled one has left, or where a complete audit's report is.
    pub reason: String,
    /// What the planner wants to know.
    pub questions: Vec<String>,
    pub repository: String,
    /// Where the result is.
    /// Empty for an audit, which builds nothing.
    pub branch: String,
    /// The plan as Markdown.
    pub plan: String,
    /// Where the user can edit it.
    pub plan_file: Option<String>,
    pub milestones: Vec<Milestone>,
    /// The steps that are running.
    pub workers: Vec<Worker>,
    /// Milliseconds since the Unix epoch.
    pub created_at: i64,
    /// For how long any step has been running.
    pub elapsed_ms: u64,
    pub cost_usd: f64,
    pub budget_usd: Option<f64>,
    pub parallel: usize,
    /// How many merges went back to a worker.
    pub conflicts: u32,
}

/// How a mission stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MissionState {
    #[default]
    Planning,
    AwaitingInput,
    AwaitingApproval,
    Running,
    Paused,
    Completed,
    Cancelled,
}

/// Features that are validated together.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Milestone {
    pub name: String,
    pub stage: Stage,
    pub features: Vec<Feature>,
    /// The checks of its last validation.
    pub evidence: Vec<Evidence>,
    /// What the validators remarked on, and what they could not try.
    pub remarks: Vec<String>,
}

/// What one worker is given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Feature {
    pub id: String,
    pub description: String,
    pub stage: Stage,
    /// How many workers have handed it over.
    pub attempts: u32,
    pub commit: Option<String>,
    /// The last worker's own account, which is no evidence.
    pub handoff: String,
    /// Why the last attempt was not merged.
    pub setback: String,
    /// Tests that it has weakened or deleted.
    pub flags: Vec<String>,
    pub evidence: Vec<Evidence>,
    pub sessions: Vec<String>,
    pub cost_usd: f64,
}

/// How far a feature or a milestone has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Pending,
    Working,
    /// A feature is being merged, or a milestone validated.
    Checking,
    Done,
}

/// A command that drover ran itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub command: String,
    pub passed: bool,
    /// The end of what it printed.
    pub output: String,
}

/// A step that is running.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Worker {
    /// Such as `work csv-reader`.
    pub step: String,
    /// Absent for a step that needs no model.
    pub session: Option<String>,
    /// Its last call, in a few words.
    pub doing: String,
    /// Milliseconds since the Unix epoch.
    pub since: i64,
}

/// What a user tells a mission.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum MissionOrder {
    Pause,
    /// Approves the plan as its file has it, and goes on.
    Resume {
        /// A new budget, which counts what is spent already.
        #[serde(default)]
        budget_usd: Option<f64>,
        /// The mission's `plan` as the user saw it. The order is refused if that has been revised since.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        plan: Option<String>,
    },
    Cancel,
    /// Answers the planner's questions or its plan. At any other time, every agent is told.
    Steer {
        text: String,
    },
    /// Has the planner revise what is left of the plan, for approval.
    Replan {
        text: String,
    },
}
