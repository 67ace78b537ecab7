//! A report, in the form that is printed, stored and served, and the level that it comes to.

use std::collections::BTreeMap;

use drover_flow::{Git, Result};
use drover_protocol::Effort;
use serde::{Deserialize, Serialize};

use crate::{CRITERIA, Criterion};

/// A rationale starts with one of these when its numerator is null.
pub(crate) const UNASSESSED: &str = "Unassessed: ";
pub(crate) const SKIPPED: &str = "Skipped: ";
/// The share of a level's criteria that unlocks the next, less an allowance for sums of thirds.
const UNLOCKS: f64 = 0.8 - 1e-9;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub report_id: String,
    /// In milliseconds since the Unix epoch.
    pub created_at: i64,
    pub repo_url: String,
    pub level: u8,
    pub apps: BTreeMap<String, AppNote>,
    pub report: BTreeMap<String, Score>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    pub has_local_changes: bool,
    pub has_non_remote_commits: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_used: Option<ModelUsed>,
    /// drover's version, under the name that readers of the schema know.
    pub droid_version: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppNote {
    pub description: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Score {
    pub numerator: Option<u32>,
    pub denominator: u32,
    pub rationale: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelUsed {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<Effort>,
}

impl Score {
    pub fn fails(&self) -> bool {
        self.numerator.is_some_and(|passed| passed < self.denominator)
    }

    pub(crate) fn is_unassessed(&self) -> bool {
        self.rationale.starts_with(UNASSESSED)
    }
}

impl Report {
    /// One with no scores yet.
    pub(crate) async fn heading(git: &Git) -> Result<Self> {
        let unpushed = git.run(&["rev-list", "-1", "HEAD", "--not", "--remotes"]).await;
        Ok(Self {
            report_id: uuid::Uuid::new_v4().to_string(),
            created_at: jiff::Timestamp::now().as_millisecond(),
            repo_url: git.web_address().await.unwrap_or_else(|| format!("file://{}", git.dir().display())),
            commit_hash: git.commit("HEAD").await.ok(),
            branch: git.branch().await,
            has_local_changes: git.is_dirty().await?,
            has_non_remote_commits: unpushed.is_ok_and(|commit| !commit.is_empty()),
            droid_version: format!("drover {}", env!("CARGO_PKG_VERSION")),
            ..Self::default()
        })
    }

    /// From the lowest level up.
    pub fn scores(&self) -> Vec<(&'static Criterion, &Score)> {
        let mut all: Vec<_> = CRITERIA.iter().filter_map(|it| Some((it, self.report.get(it.id)?))).collect();
        all.sort_by_key(|(criterion, _)| criterion.level);
        all
    }

    /// How many of the chosen criteria pass, and how many were scored. One that some apps pass counts in part.
    pub(crate) fn tally(&self, is_chosen: impl Fn(&Criterion) -> bool) -> (f64, usize) {
        let chosen = self.scores().into_iter().filter(|(criterion, _)| is_chosen(criterion));
        let shares = chosen.filter_map(|(_, it)| Some(f64::from(it.numerator?) / f64::from(it.denominator)));
        shares.fold((0.0, 0), |(sum, count), share| (sum + share, count + 1))
    }

    pub(crate) fn level_reached(&self) -> u8 {
        let is_passed = |level: &u8| {
            let (passed, scored) = self.tally(|criterion| criterion.level == *level);
            scored > 0 && passed / scored as f64 >= UNLOCKS
        };
        1 + (1..5).take_while(is_passed).count() as u8
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_fifths_of_each_level_in_turn_unlock_the_next() {
        // Five criteria of each level are scored, for two apps.
        let level = |halves: [u32; 5]| {
            let mut report = Report::default();
            for (level, mut left) in (1..).zip(halves) {
                for criterion in CRITERIA.iter().filter(|it| it.level == level).take(5) {
                    let score =
                        Score { numerator: Some(left.min(2)), denominator: 2, rationale: String::new() };
                    report.report.insert(criterion.id.into(), score);
                    left = left.saturating_sub(2);
                }
            }
            report.level_reached()
        };
        let cases = [[7, 10, 10, 10, 10], [8, 7, 10, 10, 10], [8, 8, 8, 0, 0], [8, 8, 8, 8, 0], [10; 5]];
        assert_eq!(cases.map(level), [1, 2, 4, 5, 5]);
    }
}
