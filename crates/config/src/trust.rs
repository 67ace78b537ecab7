//! Workspace trust: a project's settings may restrict at once, and do anything else only once the user agrees.
//!
//! Trust is given to what the settings asked for at the time, so a pull that asks for more is not trusted.
//! The user's own settings for other tools wait too, until they agree once for each tool.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::custom;
use crate::dialect::Dialect;
use crate::hooks::Hooks;
use crate::json::{at, get};
use crate::layers::{Layer, Source, Sources};

const FORMAT: u64 = 1;
/// These only restrict, or cannot matter to safety. Whatever is not named here waits for trust.
const HARMLESS: [&str; 22] = [
    "disabledMcpServers",
    "mcpPolicy",
    "disabledSkills",
    "disabledMcpjsonServers",
    "$schema",
    "commandDenylist",
    "commandBlocklist",
    "maxAutonomyLevel",
    "subagentAutonomyLevel",
    "modelPolicy",
    "missionPolicy",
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
const SWITCHES: [(&str, bool); 6] = [
    ("sandbox.confineMcpServers", true),
    ("sandbox.confineHooks", true),
    ("sandbox.enabled", true),
    ("sandbox.failIfUnavailable", true),
    ("sandbox.allowUnsandboxedCommands", false),
    ("enableDroidShield", true),
];
const SECTIONS: [&str; 5] =
    ["permissions", "permissionRules", "sandbox", "sandbox.filesystem", "sandbox.network"];

/// What the settings ask for that needs the user's trust.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Withheld {
    pub project: PathBuf,
    /// Each key, with its value. A key that is not in drover's own settings also names its file.
    pub wants: Vec<(String, Value)>,
    /// What to record for the project, unless it is trusted.
    digests: Vec<Value>,
    /// The folders and files of other tools, in the user's home, that wait.
    tools: Vec<PathBuf>,
}

impl Withheld {
    /// Trusts the project for as long as it asks for nothing else, and the user's other tools for good.
    ///
    /// # Errors
    /// A record cannot be written.
    pub fn grant(&self, home: &Path) -> io::Result<()> {
        let write = |subject: &Path, wants: &[Value]| {
            let granted = json!({"format": FORMAT, "project": subject.to_string_lossy(), "wants": wants});
            crate::edit::replace(&record(home, subject), format!("{granted:#}\n").as_bytes())
        };
        self.tools.iter().try_for_each(|tool| write(tool, &[]))?;
        if self.is_for_project() { write(&self.project, &self.digests) } else { Ok(()) }
    }

    /// Without the user's other tools.
    #[must_use]
    pub fn for_project(self) -> Self {
        Self { tools: Vec::new(), ..self }
    }

    /// Whether some of it is the project's, which `--trust` would let through.
    pub fn is_for_project(&self) -> bool {
        !self.digests.is_empty()
    }

    /// Whether some of it is the user's own, for other tools.
    pub fn is_for_user(&self) -> bool {
        !self.tools.is_empty()
    }

    /// Each of the wants, for a person to read. An object has an indented line for each of its entries.
    pub fn described(&self) -> Vec<String> {
        let want = |(key, value): &(String, Value)| {
            let is_hooks = key.split(' ').next().is_some_and(|name| name.eq_ignore_ascii_case("hooks"));
            let entries = value.as_object().into_iter().flatten().flat_map(|(name, value)| {
                let hooks = is_hooks.then(|| hooks_of(name, value)).flatten();
                hooks.unwrap_or_else(|| vec![format!("{}: {value}", name.escape_debug())])
            });
            let (key, lines) =
                (key.replace('\n', "␊"), entries.map(|line| format!("\n  {line}")).collect::<String>());
            if lines.is_empty() { format!("{key}: {value}") } else { format!("{key}:{lines}") }
        };
        self.wants.iter().map(want).collect()
    }

    /// The keys, each once.
    pub fn keys(&self) -> Vec<&str> {
        let keys: std::collections::BTreeSet<_> = self.wants.iter().map(|(key, _)| key.as_str()).collect();
        keys.into_iter().collect()
    }
}

/// A line for each hook on an event. Absent unless all of them can be read.
fn hooks_of(event: &str, groups: &Value) -> Option<Vec<String>> {
    let Hooks { all, problems, .. } =
        Hooks::gather(&[Layer::new(Source::Project, PathBuf::new(), json!({"hooks": {event: groups}}))]);
    (problems.is_empty() && !all.is_empty()).then(|| all.iter().map(ToString::to_string).collect())
}

/// The digests that were trusted for a project or a tool, if it has a record.
fn granted(home: &Path, subject: &Path) -> Option<Vec<Value>> {
    let mut record: Value = serde_json::from_slice(&fs::read(record(home, subject)).ok()?).ok()?;
    record.get_mut("wants")?.as_array_mut().map(std::mem::take)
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

/// Strips layers of what needs trust, unless they have it.
pub(crate) fn withhold(layers: &mut [Layer], sources: &Sources) -> Option<Withheld> {
    let (mut wants, mut sifted) = (Vec::new(), Vec::new());
    for layer in layers.iter().filter(|layer| layer.source == Source::Project) {
        sifted.push(sift_layer(layer, sources.project, "", &mut wants));
    }
    let digest =
        |(key, value): &(String, Value)| blake3::hash(format!("{key}={value}").as_bytes()).to_string().into();
    let mut digests: Vec<Value> = wants.iter().map(digest).collect();
    let is_granted = || {
        granted(sources.home, sources.project)
            .is_some_and(|known| digests.iter().all(|want| known.contains(want)))
    };
    if wants.is_empty() || sources.trust || is_granted() {
        (wants, digests, sifted) = Default::default();
    }
    for (layer, value) in layers.iter_mut().filter(|layer| layer.source == Source::Project).zip(sifted) {
        (layer.value, layer.trusted) = (value, false);
    }
    let mut tools = Vec::new();
    for layer in
        layers.iter_mut().filter(|layer| layer.source == Source::User && layer.dialect != Dialect::Drover)
    {
        let Some(user_home) = sources.user_home else { continue };
        let tool =
            layer.path.ancestors().find(|path| path.parent() == Some(user_home)).unwrap_or(&layer.path);
        let before = wants.len();
        if granted(sources.home, tool).is_none() {
            (layer.value, layer.trusted) = (sift_layer(layer, user_home, "~/", &mut wants), false);
            tools.extend((wants.len() > before).then(|| tool.to_owned()));
        }
    }
    for (key, value) in &mut wants {
        if key.split(' ').next().is_some_and(|name| name.eq_ignore_ascii_case(custom::KEY)) {
            *value = custom::without_secrets(value);
        }
    }
    (!wants.is_empty()).then(|| Withheld { project: sources.project.into(), wants, digests, tools })
}

/// `base` is the folder that `prefix` stands for in the name of the layer's file.
fn sift_layer(layer: &Layer, base: &Path, prefix: &str, wants: &mut Vec<(String, Value)>) -> Value {
    let before = wants.len();
    let kept = sift("", &layer.value, wants);
    if layer.dialect != Dialect::Drover {
        let file = layer.path.strip_prefix(base).unwrap_or(&layer.path).display();
        wants[before..].iter_mut().for_each(|(key, _)| *key += &format!(" in {prefix}{file}"));
    }
    kept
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
            let is_empty = value.is_null()
                || value.as_array().is_some_and(Vec::is_empty)
                || value.as_object().is_some_and(Map::is_empty);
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
