//! Auggie's dialect: `toolPermissions`, in which the first rule that matches counts.

use std::path::Path;
use std::time::Duration;

use drover_policy::{CommandPattern, DomainPattern, Referee, Rule, Ruling, Stage, Target};
use serde_json::Value;

use super::Reader;
use crate::json::{get, items};
use crate::mcp::names;

const KEY: &str = "toolPermissions";
const TIMEOUT: Duration = Duration::from_secs(30);
/// Auggie's names for tools, and ours. A referee is told the first name that a tool has.
const TOOLS: [(&str, &str); 17] = [
    ("launch-process", "Execute"),
    ("terminal", "Execute"),
    ("bash", "Execute"),
    ("view", "Read LS Glob"),
    ("read", "Read LS Glob"),
    ("str-replace-editor", "Edit ApplyPatch"),
    ("edit", "Edit ApplyPatch"),
    ("save-file", "Create ApplyPatch"),
    ("write", "Create ApplyPatch"),
    ("remove-files", "ApplyPatch"),
    ("grep-search", "Grep"),
    ("codebase-retrieval", "CodeSearch"),
    ("web-fetch", "FetchUrl"),
    ("web-search", "WebSearch"),
    ("write-process", "Job"),
    ("kill-process", "Job"),
    ("read-process", "Job"),
];

/// The name by which a script or a webhook knows a tool.
pub fn referee_name(tool: &str) -> &str {
    TOOLS.iter().find(|(_, ours)| ours.split(' ').any(|name| name == tool)).map_or(tool, |(theirs, _)| theirs)
}

impl Reader<'_> {
    pub(super) fn auggie(&mut self, list: usize) -> Result<(), String> {
        let file = &self.layer.value;
        for (entry, number) in items(file, KEY).iter().chain(items(file, "tool-permissions")).zip(1..) {
            match self.tool_rules(entry, number) {
                Ok(rules) => {
                    self.into.rules.extend(rules.into_iter().map(|rule| Rule { list: Some(list), ..rule }))
                }
                Err(reason) => self.tolerate(Err(format!("rule {number} of `{KEY}` {reason}")))?,
            }
        }
        Ok(())
    }

    fn tool_rules(&self, entry: &Value, number: usize) -> Result<Vec<Rule>, String> {
        let text = |keys: &[&str]| field(entry, keys);
        let tool = text(&["toolName", "tool-name"])?.ok_or("needs a `toolName`, or \"*\" for every tool")?;
        let ours: Vec<String> =
            match (TOOLS.iter().find(|(theirs, _)| *theirs == tool), names::meant_by(tool)) {
                (Some((_, ours)), _) => ours.split(' ').map(str::to_owned).collect(),
                (None, served) if !served.is_empty() => served,
                (None, _) => [vec![tool.to_owned()], names::meant_by_auggie(tool)].concat(),
            };
        let ruling = self.permission(get(entry, "permission").unwrap_or(&Value::Null))?;
        let stage = match text(&["eventType", "event-type"])?.map(str::to_ascii_lowercase).as_deref() {
            None | Some("tool-call") => Stage::Call,
            Some("tool-response") => Stage::Response,
            Some(other) => {
                return Err(format!(
                    "has the `eventType` {other}, but it must be tool-call or tool-response"
                ));
            }
        };
        let wrong = |reason| format!("cannot be used: {reason}");
        let targets =
            match (text(&["shellInputRegex", "shell-input-regex"])?, text(&["path"])?, text(&["domain"])?) {
                (None, None, None) => vec![Target::Any],
                (Some(regex), None, None) => {
                    vec![Target::Command(CommandPattern::regex(regex).map_err(wrong)?)]
                }
                (None, Some(path), None) => {
                    let patterns =
                        self.patterns(path, Path::new("/"), ruling > Ruling::Allow).map_err(wrong)?;
                    patterns.into_iter().map(Target::Path).collect()
                }
                (None, None, Some(domain)) => {
                    vec![Target::Domain(DomainPattern::new(domain).map_err(wrong)?)]
                }
                _ => return Err("may have only one of `shellInputRegex`, `path` and `domain`".into()),
            };
        let rule = |target| Rule {
            tools: ours.clone(),
            stage,
            ..self.rule(ruling.clone(), target, tool, &format!("{KEY}, rule {number}"))
        };
        Ok(targets.into_iter().map(rule).collect())
    }

    fn permission(&self, permission: &Value) -> Result<Ruling, String> {
        let kind = permission.as_str().or(field(permission, &["type"])?).unwrap_or_default();
        let timeout = match get(permission, "timeoutMs") {
            Some(value) => Duration::from_millis(value.as_u64().ok_or("needs a number as its `timeoutMs`")?),
            None => TIMEOUT,
        };
        Ok(match kind.to_ascii_lowercase().as_str() {
            "allow" => Ruling::Allow,
            "deny" => Ruling::Deny,
            "ask-user" => Ruling::Ask,
            // What an untrusted project's `allow` has become.
            "pass" if !self.layer.trusted => Ruling::Pass,
            "script-policy" => {
                let script = field(permission, &["script"])?.ok_or("needs a `script`")?;
                Ruling::Refer(Referee::Script { path: self.path(script, self.source_root()), timeout })
            }
            "webhook-policy" => {
                let url = field(permission, &["webhookUrl", "webhook-url"])?;
                let url = url.filter(|url| url.starts_with("http://") || url.starts_with("https://"));
                Ruling::Refer(Referee::Webhook {
                    url: url.ok_or("needs an http or https `webhookUrl`")?.into(),
                    timeout,
                })
            }
            _ => {
                return Err(
                    "needs a `permission.type` of allow, deny, ask-user, script-policy or webhook-policy"
                        .into(),
                );
            }
        })
    }
}

fn field<'a>(object: &'a Value, keys: &[&str]) -> Result<Option<&'a str>, String> {
    let value = keys.iter().find_map(|key| get(object, key));
    value
        .map(|value| value.as_str().ok_or_else(|| format!("needs a string as its `{}`", keys[0])))
        .transpose()
}
