//! Gathers what every layer of settings permits and forbids. Restrictions add up, whichever layer has them.

mod auggie;
mod claude;
mod droid;
mod models;
mod sandbox;
mod saved;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use drover_policy::{CommandPattern, PathPattern, Rule, Ruling, Stage, Target};
use drover_protocol::Autonomy;
use serde_json::Value;

pub use self::auggie::referee_name;
pub use self::models::ModelPolicy;
pub use self::sandbox::SandboxSettings;
pub use self::saved::{describe, entry, save};
use crate::dialect::Dialect;
use crate::json::at;
use crate::layers::{Layer, SettingsError, Source};

const DENYLIST: &str = include_str!("permissions/denylist.txt");

/// What the settings allow, for one workspace.
#[derive(Debug, Clone)]
pub struct Permissions {
    pub rules: Vec<Rule>,
    /// The level at which an interactive session starts, if one is set.
    pub level: Option<Autonomy>,
    pub cap: Autonomy,
    pub subagent_cap: Autonomy,
    /// The file that forbids `--skip-permissions-unsafe`.
    pub no_skipping: Option<PathBuf>,
    pub sandbox: SandboxSettings,
    /// Rules that were left out.
    pub warnings: Vec<String>,
}

/// What paths in rules are relative to.
#[derive(Debug, Clone, Copy)]
pub struct Anchors<'a> {
    pub workspace: &'a Path,
    /// The user's home.
    pub home: Option<&'a Path>,
}

/// One layer on its way to becoming rules.
struct Reader<'a> {
    layer: &'a Layer,
    anchors: Anchors<'a>,
    into: &'a mut Permissions,
}

impl Permissions {
    /// `layers` has the strongest first. With `unconfined`, only a managed layer keeps the sandbox on.
    ///
    /// # Errors
    /// A rule or a value is wrong.
    pub fn gather(layers: &[Layer], anchors: Anchors, unconfined: bool) -> Result<Self, SettingsError> {
        let mut permissions = Self {
            rules: Vec::new(),
            level: None,
            cap: Autonomy::High,
            subagent_cap: Autonomy::High,
            no_skipping: None,
            sandbox: SandboxSettings::switches(layers, unconfined)?,
            warnings: Vec::new(),
        };
        let mut owned = BTreeSet::new();
        for (number, layer) in layers.iter().enumerate() {
            let mut reader = Reader { layer, anchors, into: &mut permissions };
            let read = [
                reader.levels(),
                reader.droid(&mut owned),
                reader.auggie(number),
                reader.claude(),
                reader.sandbox(layers),
            ];
            read.into_iter()
                .try_for_each(|result| reader.tolerate(result))
                .map_err(|reason| layer.fault(reason))?;
        }
        permissions.settle_exceptions();
        let entries = DENYLIST.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        permissions.rules.extend(entries.map(|entry| Rule {
            ruling: Ruling::Ask,
            tools: vec!["*".into()],
            target: Target::Command(CommandPattern::listed(entry, anchors.home)),
            stage: Stage::Call,
            list: None,
            name: format!("`{entry}` in the built-in denylist"),
            managed: false,
        }));
        Ok(permissions)
    }
}

impl Reader<'_> {
    /// A fault in another tool's file is that tool's to refuse. Here the rest of the file still counts.
    fn tolerate(&mut self, result: Result<(), String>) -> Result<(), String> {
        match result {
            Err(reason) if self.layer.dialect != Dialect::Drover => {
                self.into
                    .warnings
                    .push(format!("a rule in {} is skipped: {reason}", self.layer.path.display()));
                Ok(())
            }
            result => result,
        }
    }

    fn levels(&mut self) -> Result<(), String> {
        let file = &self.layer.value;
        let level = |key: &str| {
            let Some(value) = at(file, key) else { return Ok(None) };
            let name = value.as_str().unwrap_or_default().to_ascii_lowercase();
            match name.trim_start_matches("auto-") {
                "inherit" if key.starts_with("subagent") => Ok(None),
                "normal" | "spec" if key.ends_with("Mode") => Ok(Some(Autonomy::Off)),
                name => serde_json::from_value(Value::from(name))
                    .map_err(|_| format!("`{key}` is {value}, but must be off, low, medium or high")),
            }
        };
        self.into.cap = self.into.cap.min(level("maxAutonomyLevel")?.unwrap_or(Autonomy::High));
        self.into.subagent_cap =
            self.into.subagent_cap.min(level("subagentAutonomyLevel")?.unwrap_or(Autonomy::High));
        for key in
            ["sessionDefaultSettings.autonomyLevel", "sessionDefaultSettings.autonomyMode", "autonomyMode"]
        {
            self.into.level = self.into.level.or(level(key)?);
        }
        Ok(())
    }

    /// A rule for every tool, before the call.
    fn rule(&self, ruling: Ruling, target: Target, text: &str, key: &str) -> Rule {
        let managed = self.layer.source == Source::Managed;
        let name = format!("`{text}` in {}{key}", if managed { "the managed " } else { "" });
        Rule { ruling, tools: vec!["*".into()], target, stage: Stage::Call, list: None, name, managed }
    }

    fn add(&mut self, ruling: Ruling, target: Target, text: &str, key: &str) {
        self.into.rules.push(self.rule(ruling, target, text, key));
    }

    /// A path that may start with `~`, and is otherwise taken from `base`.
    fn path(&self, text: &str, base: &Path) -> PathBuf {
        match (
            text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')),
            self.anchors.home,
        ) {
            (Some(rest), Some(home)) => home.join(rest.trim_start_matches('/')),
            _ => base.join(text),
        }
    }

    /// A pattern as in `.gitignore`, where `/x` is `x` in `root`. It is also given with its links resolved.
    fn patterns(&self, text: &str, root: &Path, restricts: bool) -> Result<Vec<PathPattern>, String> {
        let (mut base, mut rest) = match (text.strip_prefix("//"), text.strip_prefix('/')) {
            (Some(rest), _) => (Path::new("/"), rest.to_owned()),
            (_, Some(rest)) => (root, rest.to_owned()),
            _ if text == "~" || text.starts_with("~/") => {
                (self.anchors.home.unwrap_or(Path::new("/")), text[1..].trim_start_matches('/').to_owned())
            }
            _ if text == "." => (self.anchors.workspace, String::new()),
            _ if text.trim_end_matches('/').contains('/') => (self.anchors.workspace, text.to_owned()),
            _ => (self.anchors.workspace, format!("**/{text}")),
        };
        while let Some((first @ ("." | ".."), more)) = rest.split_once('/') {
            base = base.parent().filter(|_| first == "..").unwrap_or(base);
            rest = more.to_owned();
        }
        let under = |base: &Path, rest: &str| {
            PathPattern::new(&format!("{}/{rest}", PathPattern::escape(base).trim_end_matches('/')))
                .map_err(|reason| format!("`{text}` is not a valid pattern: {reason}"))
        };
        let spelled = under(base, &rest)?;
        // A link in the workspace may be the agent's own, so it widens no allowance.
        let real = spelled.base().canonicalize().ok().filter(|real| {
            real != spelled.base() && (restricts || !spelled.base().starts_with(self.anchors.workspace))
        });
        let tail = spelled.glob().get(spelled.base().as_os_str().len()..).unwrap_or_default();
        let resolved = real.map(|real| under(&real, tail.trim_start_matches('/'))).transpose()?;
        Ok([spelled].into_iter().chain(resolved).collect())
    }

    /// Claude Code's anchor for `/x`: the project, or else the folder of the settings file.
    fn source_root(&self) -> &Path {
        match self.layer.source {
            Source::Project => self.anchors.workspace,
            _ => self.layer.path.parent().unwrap_or(self.anchors.workspace),
        }
    }
}
