//! Workspace trust: a project's settings may restrict at once, and do anything else only once the user agrees.
//!
//! Trust is given to what the settings asked for at the time, so a pull that asks for more is not trusted.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::json::{at, get};
use crate::layers::{Layer, Source, Sources};

const FORMAT: u64 = 1;
/// These only restrict, or cannot matter to safety. Whatever is not named here waits for trust.
const HARMLESS: [&str; 17] = [
    "$schema",
    "commandDenylist",
    "commandBlocklist",
    "maxAutonomyLevel",
    "subagentAutonomyLevel",
    "modelPolicy",
    "permissions.ask",
    "permissions.deny",
    "permissions.disableBypassPermissionsMode",
    "permissionRules.version",
    "sandbox.filesystem.denyRead",
    "sandbox.filesystem.denyWrite",
    "sandbox.network.deniedDomains",
    "reasoningEffort",
    "compactionTokenLimit",
    "llmIdleTimeout",
    "llmRequestTimeout",
];
/// Switches, each with the position in which it restricts.
const SWITCHES: [(&str, bool); 4] = [
    ("sandbox.enabled", true),
    ("sandbox.failIfUnavailable", true),
    ("sandbox.allowUnsandboxedCommands", false),
    ("enableDroidShield", true),
];
const SECTIONS: [&str; 5] =
    ["permissions", "permissionRules", "sandbox", "sandbox.filesystem", "sandbox.network"];

/// What a project's settings ask for that needs the user's trust.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Withheld {
    pub project: PathBuf,
    /// Each key, with its value.
    pub wants: Vec<(String, Value)>,
}

impl Withheld {
    /// Trusts the project for as long as it asks for nothing else.
    ///
    /// # Errors
    /// The record cannot be written.
    pub fn grant(&self, home: &Path) -> io::Result<()> {
        let path = record(home, &self.project);
        let granted =
            json!({"format": FORMAT, "project": self.project.to_string_lossy(), "wants": self.digests()});
        crate::edit::replace(&path, format!("{granted:#}\n").as_bytes())
    }

    /// The keys, each once.
    pub fn keys(&self) -> Vec<&str> {
        let keys: std::collections::BTreeSet<_> = self.wants.iter().map(|(key, _)| key.as_str()).collect();
        keys.into_iter().collect()
    }

    fn digests(&self) -> Vec<Value> {
        self.wants
            .iter()
            .map(|(key, value)| blake3::hash(format!("{key}={value}").as_bytes()).to_string().into())
            .collect()
    }

    fn is_granted(&self, home: &Path) -> bool {
        let granted = fs::read(record(home, &self.project)).ok();
        let granted =
            granted.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok()).unwrap_or_default();
        granted["wants"]
            .as_array()
            .is_some_and(|known| self.digests().iter().all(|want| known.contains(want)))
    }
}

/// Takes a project's trust away. Returns whether it had any.
///
/// # Errors
/// The record cannot be removed.
pub fn revoke_trust(home: &Path, project: &Path) -> io::Result<bool> {
    match fs::remove_file(record(home, project)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true),
    }
}

fn record(home: &Path, project: &Path) -> PathBuf {
    let name = blake3::hash(project.as_os_str().as_encoded_bytes()).to_hex();
    home.join("trust").join(format!("{}.json", &name[..32]))
}

/// Strips the project's layers of what needs trust, unless they have it.
pub(crate) fn withhold(layers: &mut [Layer], sources: &Sources) -> Option<Withheld> {
    let mut withheld = Withheld { project: sources.project.into(), wants: Vec::new() };
    let sifted: Vec<_> = layers
        .iter_mut()
        .filter(|layer| layer.source == Source::Project)
        .map(|layer| (sift("", &layer.value, &mut withheld.wants), layer))
        .collect();
    if withheld.wants.is_empty() || sources.trust || withheld.is_granted(sources.home) {
        return None;
    }
    for (value, layer) in sifted {
        (layer.value, layer.trusted) = (value, false);
    }
    Some(withheld)
}

fn sift(section: &str, object: &Value, wants: &mut Vec<(String, Value)>) -> Value {
    let mut kept = Map::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        let path = if section.is_empty() { key.clone() } else { format!("{section}.{key}") };
        let is = |name: &&str| name.eq_ignore_ascii_case(&path);
        let safe = if HARMLESS.iter().any(is) || SWITCHES.iter().any(|(name, on)| is(name) && value == on) {
            value.clone()
        } else if SECTIONS.iter().any(is) && value.is_object() {
            sift(&path, value, wants)
        } else if let (true, Value::Array(rules)) = (is(&"permissionRules.rules"), value) {
            rules.iter().filter_map(|rule| droid_rule(&path, rule, wants)).collect()
        } else if let (true, Value::Array(rules)) =
            (["toolPermissions", "tool-permissions"].iter().any(is), value)
        {
            rules.iter().map(|rule| auggie_rule(&path, rule, wants)).collect()
        } else {
            let is_empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
            wants.extend((!is_empty).then(|| (path, value.clone())));
            continue;
        };
        kept.insert(key.clone(), safe);
    }
    kept.into()
}

fn droid_rule(path: &str, rule: &Value, wants: &mut Vec<(String, Value)>) -> Option<Value> {
    if is_one_of(get(rule, "decision"), &["ask", "block"])
        && get(rule, "enabled") != Some(&Value::Bool(false))
    {
        return Some(rule.clone());
    }
    wants.push((path.into(), rule.clone()));
    None
}

/// The rule keeps its place, since only the first that matches counts.
fn auggie_rule(path: &str, rule: &Value, wants: &mut Vec<(String, Value)>) -> Value {
    let kind = at(rule, "permission.type").or(get(rule, "permission"));
    if is_one_of(kind, &["deny", "ask-user"]) {
        return rule.clone();
    }
    wants.push((path.into(), rule.clone()));
    let mut tamed = rule.as_object().cloned().unwrap_or_default();
    tamed.retain(|key, _| !key.eq_ignore_ascii_case("permission"));
    tamed.insert("permission".into(), if is_one_of(kind, &["allow"]) { "pass" } else { "ask-user" }.into());
    tamed.into()
}

fn is_one_of(value: Option<&Value>, names: &[&str]) -> bool {
    value.and_then(Value::as_str).is_some_and(|text| names.iter().any(|name| name.eq_ignore_ascii_case(text)))
}
