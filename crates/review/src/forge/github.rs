//! GitHub's pull request reviews.

use drover_flow::Result;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Pull, comment};
use crate::Finding;
use crate::diff::Side;

pub(super) fn route(project: &str, number: u64) -> String {
    format!("repos/{project}/pulls/{number}")
}

/// Those by this account or an app. Anyone else could paste a mark, to keep a finding from being posted.
pub(super) async fn comments(pull: &Pull) -> Result<Vec<String>> {
    let mut all = pull.api.list(&format!("{}/comments", pull.route)).await?;
    all.retain(|it| it["body"].as_str().is_some_and(comment::is_ours));
    let is_app = |it: &Value| it["user"]["type"] == "Bot";
    // The token of a workflow is an app's, and may not ask who it is.
    let me = if all.iter().all(is_app) { None } else { pull.api.get("user").await.ok() };
    let is_own = |it: &&Value| is_app(it) || me.as_ref().is_some_and(|me| me["id"] == it["user"]["id"]);
    Ok(all.iter().filter(is_own).filter_map(|it| it["body"].as_str().map(String::from)).collect())
}

pub(super) async fn post(pull: &Pull, summary: &str, findings: &[&Finding]) -> Result<()> {
    let inline = |finding: &&Finding| {
        let side = if finding.side == Side::New { "RIGHT" } else { "LEFT" };
        let mut inline = json!({"path": finding.path, "body": comment::of(finding), "line": finding.end_line, "side": side});
        if finding.line < finding.end_line {
            (inline["start_line"], inline["start_side"]) = (finding.line.into(), side.into());
        }
        inline
    };
    let comments = Vec::from_iter(findings.iter().map(inline));
    let review = json!({"commit_id": pull.head, "event": "COMMENT", "body": summary, "comments": comments});
    pull.api.call(Method::POST, &format!("{}/reviews", pull.route), Some(review)).await.map(drop)
}
