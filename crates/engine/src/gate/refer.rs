//! Puts a call, or its result, to the user's policy scripts and webhooks. One that gives no clear yes denies.

use std::path::Path;
use std::time::Duration;

use drover_config::permissions::referee_name;
use drover_host::process::{Command, Ending};
use drover_model::Downloader;
use drover_policy::Referee;
use drover_protocol::Effect;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::Gate;

const LARGEST_REPLY: usize = 1 << 20;
/// How much of a referee's reason the model reads.
const QUOTED_BYTES: usize = 2000;

impl Gate {
    /// `result` is given once the call has run.
    ///
    /// # Errors
    /// Why the call is denied.
    pub(crate) async fn refer(
        &self,
        referees: &[Referee],
        tool: &str,
        effects: &[Effect],
        result: Option<&str>,
        cancel: &CancellationToken,
    ) -> Result<(), String> {
        for referee in referees {
            for details in details(effects) {
                let payload = payload(tool, details, result).to_string();
                let (kind, verdict) = match referee {
                    Referee::Script { path, timeout } => {
                        ("script", self.by_script(path, *timeout, payload, cancel).await)
                    }
                    Referee::Webhook { url, timeout } => {
                        let asked = cancel.run_until_cancelled(by_webhook(url, *timeout, payload)).await;
                        ("webhook", asked.unwrap_or_else(|| Err("was interrupted".into())))
                    }
                };
                verdict.map_err(|reason| {
                    format!(
                        "the user's policy {kind} {}",
                        reason[..reason.floor_char_boundary(QUOTED_BYTES)].trim_end()
                    )
                })?;
            }
        }
        Ok(())
    }

    async fn by_script(
        &self,
        path: &Path,
        timeout: Duration,
        payload: String,
        cancel: &CancellationToken,
    ) -> Result<(), String> {
        let text = format!("exec '{}'", path.to_string_lossy().replace('\'', r"'\''"));
        let (workspace, env) = (self.workspace(), self.without_keys());
        let command = Command { timeout, env: &env, ..Command::new(&text, workspace.root()) };
        let ran = workspace.shell().capture(command, payload.into_bytes(), cancel).await;
        let ran = ran.map_err(|error| format!("could not be run. {error}"))?;
        let said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
        match ran.ending {
            Ending::Exited(0) => Ok(()),
            Ending::Exited(code) => Err(format!("said no (exit code {code}). {said}")),
            Ending::TimedOut => Err(format!("gave no answer in {} s.", timeout.as_secs_f64())),
            Ending::Interrupted => Err("was interrupted.".into()),
        }
    }
}

async fn by_webhook(url: &str, timeout: Duration, payload: String) -> Result<(), String> {
    let downloader = Downloader::default();
    let posted = tokio::time::timeout(timeout, downloader.post(url, &[], payload, LARGEST_REPLY)).await;
    let posted = posted.map_err(|_| format!("gave no answer in {} s.", timeout.as_secs_f64()))?;
    let reply = posted.map_err(|reason| format!("failed. {reason}"))?;
    if !(200..300).contains(&reply.status) {
        return Err(format!("failed with HTTP {}.", reply.status));
    }
    let reply: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    match reply["allow"] {
        Value::Bool(true) => Ok(()),
        Value::Bool(false) => Err(format!("said no. {}", reply["output"].as_str().unwrap_or_default())),
        _ => Err(r#"did not answer with {"allow": true} or {"allow": false}."#.into()),
    }
}

/// A referee judges one command, file or address at a time, so a patch is put to it once for each file.
fn details(effects: &[Effect]) -> Vec<Value> {
    let mut all: Vec<Value> = Vec::new();
    for effect in effects {
        let details = match effect {
            Effect::Run { command, cwd } => json!({"command": command, "cwd": cwd.to_string_lossy()}),
            Effect::Read { path } | Effect::Write { path } => json!({"path": path.to_string_lossy()}),
            Effect::Fetch { url } => json!({"url": url}),
            Effect::Connect { host } => json!({"host": host}),
            Effect::Mcp { server, tool, arguments, .. } => {
                json!({"server": server, "tool": tool, "arguments": arguments})
            }
            Effect::Type { job } => json!({"job": job}),
        };
        all.extend((!all.contains(&details)).then_some(details));
    }
    if all.is_empty() { vec![json!({})] } else { all }
}

fn payload(tool: &str, mut details: Value, result: Option<&str>) -> Value {
    if let Some(result) = result {
        details["output"] = result.into();
    }
    json!({
        "toolName": referee_name(tool),
        "eventType": if result.is_some() { "tool-response" } else { "tool-call" },
        "details": details,
        "timestamp": jiff::Timestamp::now().to_string(),
    })
}
