//! Settles the criteria that only GitHub knows of, from its REST API.

use jiff::Timestamp;
use serde_json::Value;

use crate::Assessment;
use crate::checks::{FREQUENT, RECENT};
use crate::criteria::Referee;
use crate::score::Verdict;

const FAST_SECONDS: i64 = 600;
const KINDS: [&str; 5] = ["bug", "feature", "enhancement", "type", "kind"];
const FACETS: [&str; 9] = ["priority", "severity", "area", "component", "p0", "p1", "p-", "a-", "scope"];

/// `get` takes what follows `/repos/OWNER/NAME`. A criterion whose request fails stays unassessed, and says why.
///
/// # Errors
/// The repository itself cannot be had.
pub async fn consult(
    assessment: &mut Assessment,
    get: impl AsyncFn(&str) -> Result<Value, String>,
) -> Result<(), String> {
    let (repository, now) = (get("").await?, assessment.repository.history.now);
    for (criterion, _, verdict) in assessment.open(Referee::Forge) {
        *verdict = rule(criterion.id, &repository, now, &get).await.unwrap_or_else(Verdict::Open);
    }
    Ok(())
}

async fn rule(
    id: &str,
    repository: &Value,
    now: i64,
    get: &impl AsyncFn(&str) -> Result<Value, String>,
) -> Result<Verdict, String> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let time = |at: &Value| Some(at.as_str()?.parse::<Timestamp>().ok()?.as_second());
    let (passes, said) = match id {
        "branch_protection" => {
            let name = repository["default_branch"].as_str().ok_or("GitHub names no default branch")?;
            let path = format!("/branches/{}", name.replace('%', "%25").replace('#', "%23"));
            let is_protected = get(&path).await?["protected"] == true;
            (is_protected, format!("{name} is {}protected", if is_protected { "" } else { "not " }))
        }
        "secret_scanning" => {
            let status = repository["security_and_analysis"]["secret_scanning"]["status"].as_str();
            let status = status.ok_or("GitHub tells only an administrator's token of secret scanning")?;
            (status == "enabled", format!("secret scanning is {status}"))
        }
        "fast_ci_feedback" => {
            let runs = items(
                &get("/actions/runs?event=pull_request&status=success&per_page=100").await?["workflow_runs"],
            );
            // A commit waits for the slowest of its workflows.
            let mut slowest = std::collections::BTreeMap::new();
            for run in &runs {
                let took = time(&run["updated_at"])
                    .zip(time(&run["run_started_at"]))
                    .map(|(end, start)| end - start);
                let wait = slowest.entry(run["head_sha"].as_str()).or_insert(0);
                *wait = took.unwrap_or(0).max(*wait);
            }
            let mut waits: Vec<i64> = slowest.into_values().collect();
            waits.sort_unstable();
            let median = *waits.get(waits.len() / 2).ok_or("GitHub Actions has passed no pull request")?;
            (median <= FAST_SECONDS, format!("CI took a median of {median} s on {} commits", waits.len()))
        }
        "deployment_frequency" => {
            let mut most = 0;
            for (path, key) in [("/releases", "published_at"), ("/deployments", "created_at")] {
                let times = items(&get(path).await?).into_iter().filter_map(|it| time(&it[key]));
                most = most.max(times.filter(|at| now - at <= RECENT).count());
            }
            (most >= FREQUENT, format!("there were {most} releases or deployments in 30 days"))
        }
        "issue_labeling_system" => {
            let labels = items(&get("/labels?per_page=100").await?);
            let names: Vec<_> =
                labels.iter().filter_map(|it| Some(it["name"].as_str()?.to_lowercase())).collect();
            let count =
                |starts: &[&str]| names.iter().filter(|it| starts.iter().any(|s| it.starts_with(s))).count();
            let (kinds, facets) = (count(&KINDS), count(&FACETS));
            (
                kinds > 0 && facets > 0,
                format!("{kinds} labels give a kind, and {facets} a priority or an area"),
            )
        }
        "backlog_health" => {
            let mut issues = items(&get("/issues?state=open&per_page=100").await?);
            issues.retain(|issue| issue["pull_request"].is_null());
            if issues.is_empty() {
                return Ok(Verdict::Skip("GitHub has no open issues".into()));
            }
            let is_kept = |it: &&Value| {
                it["labels"][0].is_object() && it["body"].as_str().is_some_and(|it| !it.is_empty())
            };
            let (kept, all) = (issues.iter().filter(is_kept).count(), issues.len());
            (
                kept * 10 >= all * 7,
                format!("{kept} of the newest {all} open issues have a label and a description"),
            )
        }
        _ => return Err("GitHub has no answer to it".into()),
    };
    Ok(if passes { Verdict::Pass } else { Verdict::Fail }(format!("on GitHub, {said}")))
}
