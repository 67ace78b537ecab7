//! What the router decided, and the prices that it went by.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Usage;

/// The router's choice. It holds until the next one, or the end of the turn.
///
/// What the router saved on a reply is `top_price` applied to the reply's usage, less the reply's cost. A planner's
/// cost is logged as spent by `router`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Route {
    pub model: String,
    pub cause: RouteCause,
    /// Why, for a person.
    pub reason: String,
    /// Absent when it is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
    /// What leaving the last model's cache is expected to cost, whether the router left it or declined to.
    pub switch_cost_usd: f64,
    /// The last model of the pool, which would do all the work if nothing were to be saved.
    pub top_model: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top_price: Option<Price>,
}

/// What settled a route.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RouteCause {
    /// The words of the task.
    Task,
    /// The planner's advice.
    Planner,
    /// Another model suits the task, but not by enough to give up the cache.
    Cache,
    /// The last model struggled.
    Escalation,
    /// The model's work passed `router.verify`, so no other takes over.
    Verified,
}

/// US dollars per million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long_prompt: Option<Surcharge>,
}

/// Factors on the whole request once its prompt is over a size.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Surcharge {
    pub above: u64,
    pub input: f64,
    pub output: f64,
}

impl Price {
    /// What one request costs, in US dollars.
    pub fn of(&self, usage: &Usage) -> f64 {
        let surcharge = self.long_prompt.filter(|surcharge| usage.prompt_tokens() > surcharge.above);
        let (on_input, on_output) = surcharge.map_or((1.0, 1.0), |factors| (factors.input, factors.output));
        let input = usage.input_tokens as f64 * self.input
            + usage.cache_read_input_tokens as f64 * self.cache_read
            + usage.cache_creation_input_tokens as f64 * self.cache_write;
        (input * on_input + usage.output_tokens as f64 * self.output * on_output) / 1e6
    }
}

impl std::fmt::Display for Route {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let price =
            self.price.map(|price| format!(" (${} in, ${} out per million)", price.input, price.output));
        let verb =
            if matches!(self.cause, RouteCause::Cache | RouteCause::Verified) { "keeps" } else { "chose" };
        write!(out, "auto {verb} {}{}: {}", self.model, price.unwrap_or_default(), self.reason)
    }
}

/// A model could not be reached, and another stands in for it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failover {
    pub from: String,
    pub to: String,
    /// How `from` failed.
    pub reason: String,
}

impl std::fmt::Display for Failover {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} takes over from {}: {}", self.to, self.from, self.reason)
    }
}
