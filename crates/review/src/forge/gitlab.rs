//! GitLab's merge request reviews, which are draft notes that are published together.

use drover_flow::{Halt, Result};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Pull, comment};
use crate::{Change, Finding};

pub(super) fn route(project: &str, number: u64) -> String {
    format!("projects/{}/merge_requests/{number}", project.replace('/', "%2F"))
}

/// Those by this account.
pub(super) async fn comments(pull: &Pull) -> Result<Vec<String>> {
    let (me, notes) = (pull.api.get("user").await?, pull.api.list(&format!("{}/notes", pull.route)).await?);
    let own = notes.iter().filter(|note| note["author"]["id"] == me["id"]);
    Ok(own.filter_map(|note| note["body"].as_str().map(String::from)).collect())
}

pub(super) async fn post(pull: &Pull, change: &Change, summary: &str, findings: &[&Finding]) -> Result<()> {
    let (api, drafts) = (&pull.api, format!("{}/draft_notes", pull.route));
    let left = api.list(&drafts).await?;
    if !left.iter().all(|draft| draft["note"].as_str().is_some_and(comment::is_ours)) {
        return Err(Halt::broken(
            "this account has draft comments there, which posting would publish. Submit or delete them",
        ));
    }
    // These are from a run that was cut short.
    for id in left.iter().filter_map(|draft| draft["id"].as_u64()) {
        api.call(Method::DELETE, &format!("{drafts}/{id}"), None).await?;
    }
    let inline =
        findings.iter().map(|it| json!({"note": comment::of(it), "position": position(pull, change, it)}));
    for draft in inline.chain([json!({"note": summary})]) {
        api.call(Method::POST, &drafts, Some(draft)).await?;
    }
    api.call(Method::POST, &format!("{drafts}/bulk_publish"), None).await.map(drop)
}

/// A line that is not changed is named by both of its numbers, and any other by the one that it has.
fn position(pull: &Pull, change: &Change, finding: &Finding) -> Option<Value> {
    let file = change.file(&finding.path)?;
    let line = &file.lines[file.index(finding.side, finding.line)?];
    let mut position = json!({
        "position_type": "text", "base_sha": pull.refs["base_sha"], "start_sha": pull.base, "head_sha": pull.head,
        "old_path": file.old_path, "new_path": file.path, "old_line": line.old, "new_line": line.new,
    });
    position.as_object_mut()?.retain(|_, value| !value.is_null());
    Some(position)
}
