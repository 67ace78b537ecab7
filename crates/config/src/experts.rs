//! Experts: agents with a place to work and events that start them.
//!
//! They run unattended, so only the user's own folder holds them, and never a project.

use std::path::{Path, PathBuf};

use drover_protocol::Autonomy;
use serde_json::{Map, Value};

use crate::extensions::is_markdown;
use crate::frontmatter::{Fault, Field, Frontmatter};
use crate::json::get;
use crate::{AgentFile, Dialect, Origin, Problem, Source, read_text};

#[derive(Debug, Clone)]
pub struct Expert {
    pub agent: AgentFile,
    /// On a computer, it is that machine's path.
    pub directory: PathBuf,
    pub environment: Environment,
    pub autonomy: Autonomy,
    /// For each run.
    pub budget_usd: Option<f64>,
    /// The experts that it may start.
    pub workers: Vec<String>,
    /// The name of the secret that its webhooks are signed with.
    pub secret: Option<String>,
    /// The stored secrets that its commands may have, and the variables that a container is given.
    pub variables: Vec<String>,
    pub triggers: Vec<Trigger>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Environment {
    Local,
    Worktree,
    Computer(String),
    Container { engine: String, image: String },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trigger {
    pub kind: Kind,
    /// A schedule, or the name of an event in which `*` stands for any text.
    pub pattern: String,
    /// Paths in the payload, each with what it must be or must not be.
    pub when: Map<String, Value>,
    pub unless: Map<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Cron,
    Webhook,
    GitHub,
    GitLab,
}

const FIELDS: [&str; 16] = [
    "name",
    "description",
    "directory",
    "environment",
    "autonomy",
    "triggers",
    "secret",
    "variables",
    "workers",
    "maxBudgetUsd",
    "maxTurns",
    "model",
    "reasoningEffort",
    "tools",
    "disallowedTools",
    "outputSchema",
];
const KINDS: [Kind; 4] = [Kind::Cron, Kind::Webhook, Kind::GitHub, Kind::GitLab];

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cron => "cron",
            Self::Webhook => "webhook",
            Self::GitHub => "github",
            Self::GitLab => "gitlab",
        }
    }
}

pub fn folder(drover_home: &Path) -> PathBuf {
    drover_home.join("experts")
}

/// Every file in the user's folder of experts, by its name. One with any fault does not load.
pub fn load(drover_home: &Path, user_home: Option<&Path>) -> Vec<Result<Expert, Problem>> {
    let entries = std::fs::read_dir(folder(drover_home)).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(|path| is_markdown(path)).collect();
    paths.sort();
    let read = |path: PathBuf| {
        let problem = |line, reason| Problem { path: path.clone(), line, reason };
        let text = read_text(&path).map_err(|error| problem(None, error.to_string()))?;
        Expert::parse(&path, &text, user_home).map_err(|Fault { line, reason }| problem(Some(line), reason))
    };
    paths.into_iter().map(read).collect()
}

impl Expert {
    fn parse(path: &Path, text: &str, user_home: Option<&Path>) -> Result<Self, Fault> {
        let (dialect, source, mut faults) = (Dialect::Drover, Source::User, Vec::new());
        let origin = Origin { path: path.into(), dialect, source, plugin: None, shadowed_by: None };
        let agent = AgentFile::parse(
            &path.file_stem().unwrap_or_default().to_string_lossy(),
            text,
            origin,
            &mut faults,
        )?;
        faults.pop().map_or(Ok(()), Err)?;
        let front = Frontmatter::parse(text)?;
        let lacks = |reason: &str| Fault { line: 1, reason: reason.into() };
        // A limit that is misspelt would be no limit.
        if let Some(field) = front.other_than(&FIELDS) {
            return Err(field.fault(&format!("is no field of an expert. They are {}", FIELDS.join(", "))));
        }

        let environment = front.field(&["environment"])?.map_or(Ok(Environment::Worktree), environment)?;
        let place = front
            .field(&["directory"])?
            .ok_or_else(|| lacks("it needs `directory`, the project that it works on"))?;
        let home = user_home.filter(|_| !matches!(environment, Environment::Computer(_)));
        let directory = match (place.word().strip_prefix("~/"), home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => place.word().into(),
        };
        if directory.is_relative() {
            return Err(place.fault("must be an absolute path"));
        }
        let level = |field: &Field| {
            let level = serde_json::from_value(field.word().to_ascii_lowercase().into());
            level.map_err(|_| field.fault("must be off, low, medium or high"))
        };
        let dollars = |field: &Field| {
            let amount = field.word().trim_start_matches('$').parse().ok();
            amount
                .filter(|usd: &f64| usd.is_finite() && *usd > 0.0)
                .ok_or_else(|| field.fault("must be an amount above 0"))
        };
        let (triggers, secret) =
            (front.field(&["triggers"])?.map_or(Ok(Vec::new()), triggers)?, front.word(&["secret"])?);
        if secret.is_none() && triggers.iter().any(|trigger| trigger.kind != Kind::Cron) {
            return Err(lacks(
                "its triggers need `secret`, the name of what `drover secrets set` has stored",
            ));
        }
        let autonomy = front.field(&["autonomy"])?;
        Ok(Self {
            autonomy: autonomy.map_or(Ok(Autonomy::Off), level)?,
            budget_usd: front.field(&["maxBudgetUsd"])?.map(dollars).transpose()?,
            workers: front
                .list(&["workers"])?
                .unwrap_or_default()
                .iter()
                .map(|name| name.to_lowercase())
                .collect(),
            variables: front.list(&["variables"])?.unwrap_or_default(),
            agent,
            directory,
            environment,
            secret,
            triggers,
        })
    }
}

fn environment(field: &Field) -> Result<Environment, Fault> {
    let word = field.word();
    let (kind, name) = word.split_once([':', ' ']).unwrap_or((&word, ""));
    let name =
        Some(name.trim().to_owned()).filter(|name| name.starts_with(|c: char| c.is_ascii_alphanumeric()));
    match (kind.to_ascii_lowercase().as_str(), name) {
        ("local", None) => Ok(Environment::Local),
        ("worktree", None) => Ok(Environment::Worktree),
        ("computer", Some(name)) => Ok(Environment::Computer(name)),
        (engine @ ("docker" | "podman"), Some(image)) => {
            Ok(Environment::Container { engine: engine.into(), image })
        }
        _ => Err(field.fault("must be local, worktree, computer NAME, docker IMAGE or podman IMAGE")),
    }
}

/// A key that is not known is a fault, since a mistyped filter would let everything through.
fn triggers(field: &Field) -> Result<Vec<Trigger>, Fault> {
    let trigger = |item: Value| {
        let item = if let Value::String(kind) = item { Value::from_iter([(kind, "")]) } else { item };
        let keys = item.as_object().into_iter().flat_map(Map::keys).map(|key| key.to_ascii_lowercase());
        let kinds: Vec<_> = keys.filter(|key| key != "when" && key != "unless").collect();
        let kind = KINDS.into_iter().find(|kind| kinds == [kind.name()]).ok_or_else(|| {
            field.fault(&format!(
                "has {item}. Each is one of cron, webhook, github and gitlab, with `when` and `unless`"
            ))
        })?;
        let filter =
            |key| match get(&item, key) {
                Some(Value::Object(filter)) if kind != Kind::Cron => Ok(filter.clone()),
                Some(_) => Err(field
                    .fault(&format!("has a `{key}` that is not of the form `path: value`, or is on a cron"))),
                None => Ok(Map::new()),
            };
        let pattern = get(&item, kind.name()).and_then(Value::as_str).unwrap_or_default().trim();
        let pattern = match (kind, pattern) {
            (Kind::Webhook, _) => "*".into(),
            (_, "") => return Err(field.fault(&format!("has a `{}` with no schedule or event", kind.name()))),
            _ => pattern.to_ascii_lowercase(),
        };
        Ok(Trigger { kind, pattern, when: filter("when")?, unless: filter("unless")? })
    };
    match field.value()? {
        Value::Array(items) => items.into_iter().map(trigger).collect(),
        item => Ok(vec![trigger(item)?]),
    }
}
