//! The settings of `--model auto`.

use drover_policy::wildcard;
use serde_json::Value;

use crate::json::{at, get, set, texts};

const PREFERENCES: [(&str, f64); 3] = [("cheapest", 0.0), ("balanced", 0.5), ("best", 1.0)];

/// What is under `router`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RouterSettings {
    /// Cheapest first. When empty, the provider's own models.
    pub pool: Vec<String>,
    /// A command that fails when the work is wrong.
    pub verify: Option<String>,
    /// A model that reads each task and advises.
    pub planner: Option<String>,
    pub guidance: Option<String>,
    preference: Option<f64>,
    /// Every layer's patterns, in lower case.
    exclude: Vec<String>,
}

impl RouterSettings {
    /// From 0, always the cheapest, to 1, always the best.
    pub fn preference(&self) -> f64 {
        self.preference.unwrap_or(0.5)
    }

    /// A pattern may give the full name or the id.
    pub fn excludes(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        let id = name.rsplit('/').next().unwrap_or(&name);
        self.exclude.iter().any(|pattern| wildcard(pattern, &name) || wildcard(pattern, id))
    }

    pub(crate) fn take(&mut self, file: &Value) -> Result<(), String> {
        let Some(router) = get(file, "router") else { return Ok(()) };
        if !router.is_object() {
            return Err(format!("`router` is {router}, but must be an object"));
        }
        if at(file, "router.pool").is_some() {
            self.pool = texts(file, "router.pool")?.into_iter().map(str::to_owned).collect();
        }
        self.exclude.extend(texts(file, "router.exclude")?.into_iter().map(str::to_ascii_lowercase));
        for (slot, key) in
            [(&mut self.verify, "verify"), (&mut self.planner, "planner"), (&mut self.guidance, "guidance")]
        {
            set(slot, router, key, "a string", |value| value.as_str().map(str::to_owned))?;
            slot.take_if(|text| text.trim().is_empty());
        }
        let expected = "cheapest, balanced, best, or a number from 0 to 1";
        set(&mut self.preference, router, "preference", expected, |value| match value.as_str() {
            Some(word) => Some(PREFERENCES.iter().find(|(name, _)| name.eq_ignore_ascii_case(word))?.1),
            None => value.as_f64().filter(|number| (0.0..=1.0).contains(number)),
        })
    }
}
