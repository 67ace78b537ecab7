//! Well-known servers, which can be added by name.

use serde::Deserialize;
use serde_json::Value;

/// A server as its maker documents it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    pub name: String,
    pub description: String,
    /// The maker's page that gives this definition.
    pub docs: String,
    /// An entry for `mcpServers`.
    pub server: Value,
}

/// In the order of their names.
pub fn all() -> Vec<Known> {
    let rows = include_str!("catalogue.jsonl").lines();
    rows.map(|row| serde_json::from_str(row).expect("a test reads every row")).collect()
}
