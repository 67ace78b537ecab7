//! What a mission is given when it starts.

use drover_config::{MissionSettings, ModelChoice};
use drover_protocol::Effort;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MOST_PARALLEL: i64 = 64;
const RETRIES: u32 = 2;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Charter {
    pub id: String,
    pub goal: String,
    /// A checkout's root, or on a fleet a remote's URL.
    pub repository: String,
    /// The commit that it starts from.
    pub base: String,
    /// The planner may ask questions, and the plan waits for approval.
    pub asks: bool,
    pub parallel: usize,
    pub retries: u32,
    pub budget_usd: Option<f64>,
    pub planner: Casting,
    pub worker: Casting,
    pub validator: Casting,
    pub skips_review: bool,
    pub skips_trial: bool,
    /// Whatever the runner needs to give each run the same authority.
    pub authority: Value,
    /// In a mission that builds nothing, whatever its runner needs to read each part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reading: Option<Value>,
}

/// The model of one role. What is absent is left to the settings.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Casting {
    pub model: Option<String>,
    pub effort: Option<Effort>,
}

#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Mission")]
pub struct Terms {
    /// How many agents work at once [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_PARALLEL))]
    pub parallel: Option<u16>,
    /// How often a feature or a milestone is tried again before the mission pauses [default: 2]
    #[arg(long, value_name = "N")]
    pub retries: Option<u32>,
    /// The model that builds features [default: the settings', or --model]
    #[arg(long, value_name = "MODEL")]
    pub worker_model: Option<String>,
    /// How hard it reasons
    #[arg(long, value_name = "LEVEL", value_parser = effort)]
    pub worker_reasoning_effort: Option<Effort>,
    /// The model that reviews and tries each milestone [default: the settings', or --model]
    #[arg(long, value_name = "MODEL")]
    pub validator_model: Option<String>,
    /// How hard it reasons
    #[arg(long, value_name = "LEVEL", value_parser = effort)]
    pub validator_reasoning_effort: Option<Effort>,
}

impl Terms {
    /// A role's own flag comes first, then its setting, and then `usual`, which is also the planner's own flag.
    pub fn charter(self, usual: &Casting, settings: &MissionSettings) -> Charter {
        let cast = |model: Option<String>, effort: Option<Effort>, set: &ModelChoice| Casting {
            model: model.or_else(|| set.model.clone()).or_else(|| usual.model.clone()),
            effort: effort.or(set.effort).or(usual.effort),
        };
        Charter {
            id: uuid::Uuid::new_v4().simple().to_string()[..8].into(),
            parallel: self.parallel.unwrap_or(1).into(),
            retries: self.retries.unwrap_or(RETRIES),
            planner: cast(usual.model.clone(), usual.effort, &settings.planner),
            worker: cast(self.worker_model, self.worker_reasoning_effort, &settings.worker),
            validator: cast(self.validator_model, self.validator_reasoning_effort, &settings.validator),
            skips_review: settings.skips_review,
            skips_trial: settings.skips_trial,
            ..Charter::default()
        }
    }
}

impl Charter {
    pub fn branch(&self) -> String {
        format!("drover/mission-{}", self.id)
    }
}

fn effort(name: &str) -> Result<Effort, &'static str> {
    serde_json::from_value(name.to_ascii_lowercase().into())
        .map_err(|_| "write off, minimal, low, medium, high, xhigh or max")
}
