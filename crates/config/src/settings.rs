//! Lays the settings' plain values over each other.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_protocol::Effort;
use serde_json::Value;

use crate::RouterSettings;
use crate::custom::CustomModel;
use crate::dialect::{Dialect, Folder};
use crate::extensions::Problem;
use crate::json::{get, set, texts};
use crate::layers::files::Shelf;
use crate::layers::{self, Layer, Loaded, SettingsError, Source, Sources};
use crate::plugins::Plugin;
use crate::shield::ShieldSettings;
use crate::trust::Withheld;

/// The settings in force. Keys that drover does not know are ignored.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    pub main: ModelChoice,
    /// How long a reply may be silent.
    pub idle_timeout: Option<Duration>,
    /// How long one reply may take.
    pub request_timeout: Option<Duration>,
    /// How long a call may hold up the model before it becomes a job.
    pub job_handover: Option<Duration>,
    /// The size of context, in tokens, past which it is compacted.
    pub compaction_limit: Option<u64>,
    pub checkpoint_cap_bytes: Option<u64>,
    /// The model that plans in spec mode.
    pub spec: ModelChoice,
    /// Subagents' models, for light, medium and heavy work.
    pub tiers: [ModelChoice; 3],
    /// The model that writes summaries.
    pub compaction_model: Option<String>,
    pub custom_models: Vec<CustomModel>,
    /// What stands in for a model that cannot be reached, after its twins.
    pub fallbacks: Vec<String>,
    /// Nothing stands in, not even a twin.
    pub never_fails_over: bool,
    pub router: RouterSettings,
    pub spec_folder: Option<PathBuf>,
    pub worktree_folder: Option<PathBuf>,
    pub web_search: Option<SearchService>,
    pub embeddings: Option<Embeddings>,
    pub shield: ShieldSettings,
    /// What the project's settings ask for, and do not get until the user trusts them.
    pub withheld: Option<Withheld>,
    /// The files of other tools and of plugins that could not be read.
    pub problems: Vec<Problem>,
    pub plugins: Vec<Arc<Plugin>>,
    /// The workspace's root.
    pub project: PathBuf,
    /// When given, the only stored secrets that commands may have. No file sets it.
    pub lent_secrets: Option<Vec<String>>,
    /// `--trust` was given.
    pub trusts_project: bool,
    pub(crate) user_home: Option<PathBuf>,
    pub(crate) folders: Vec<Folder>,
    pub(crate) finds_other_tools: bool,
    layers: Vec<Layer>,
}

/// A model and its effort, either of which may be left open.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ModelChoice {
    pub model: Option<String>,
    pub effort: Option<Effort>,
}

/// Where `WebSearch` sends its queries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SearchService {
    Searxng { url: String },
    Brave { url: Option<String> },
}

/// Where code search gets its vectors from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Embeddings {
    /// With no slash at its end. Without one, drover runs the model itself.
    pub url: Option<String>,
    pub model: String,
}

impl Settings {
    /// Every name that stands where a model's does. Some may be tiers, or wrong.
    pub fn named_models(&self) -> impl Iterator<Item = &str> {
        let chosen = [&self.main, &self.spec].into_iter().chain(&self.tiers).map(|choice| &choice.model);
        let single = chosen.chain([&self.compaction_model, &self.router.planner]).flatten();
        let customs = self.custom_models.iter().map(|custom| &custom.name);
        customs.chain(single).chain(&self.router.pool).chain(&self.fallbacks).map(String::as_str)
    }

    /// # Errors
    /// A file is broken, or the named one is missing.
    pub fn load(sources: &Sources) -> Result<Self, SettingsError> {
        let Loaded { shelf: Shelf { layers, faults }, withheld, mut folders, plugins, finds_other_tools } =
            layers::read(sources)?;
        // These two may be made while a session runs.
        for (source, path) in
            [(Source::Project, sources.project.join(".drover")), (Source::User, sources.home.into())]
        {
            if folders.iter().all(|folder| folder.path != path) && !path.exists() {
                let place = folders.partition_point(|folder| folder.source < source);
                folders.insert(place, Folder { path, dialect: Dialect::Drover, source });
            }
        }
        let mut settings = Self {
            withheld,
            problems: faults.into_iter().map(SettingsError::problem).collect(),
            plugins,
            project: sources.project.into(),
            trusts_project: sources.trust,
            user_home: sources.user_home.map(PathBuf::from),
            folders,
            finds_other_tools,
            ..Self::default()
        };
        for layer in layers.iter().rev() {
            settings.take(&layer.value).map_err(|reason| layer.fault(reason))?;
        }
        settings.custom_models = CustomModel::gather(&layers, &mut settings.problems)?;
        Ok(Self { layers, ..settings })
    }

    /// Settings that hold nothing but one plugin.
    pub fn with_plugin(plugin: &Arc<Plugin>) -> Self {
        let (layers, faults) = plugin.layers(Source::User);
        let problems = faults.into_iter().map(SettingsError::problem).collect();
        Self {
            layers,
            problems,
            plugins: vec![Arc::clone(plugin)],
            project: plugin.root.clone(),
            ..Self::default()
        }
    }

    /// Adds MCP servers, as if flags had named them.
    #[must_use]
    pub fn with_servers(mut self, servers: &serde_json::Map<String, Value>) -> Self {
        if !servers.is_empty() {
            let layer =
                Layer::new(Source::Named, "the client".into(), serde_json::json!({"mcpServers": servers}));
            self.layers.insert(self.layers.partition_point(|layer| layer.source < Source::Named), layer);
        }
        self
    }

    /// Lays more settings over these, as `--settings` would. `name` stands for their file in a message.
    ///
    /// # Errors
    /// A value is wrong.
    pub fn with(mut self, name: &str, value: Value) -> Result<Self, SettingsError> {
        let managed = self.layers.partition_point(|layer| layer.source < Source::Named);
        self.layers.insert(managed, Layer::new(Source::Named, name.into(), value));
        for layer in self.layers[..=managed].to_vec().iter().rev() {
            self.take(&layer.value).map_err(|reason| layer.fault(reason))?;
        }
        Ok(self)
    }

    /// Each file that was read, the strongest first.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// Takes every value that `file` sets.
    fn take(&mut self, file: &Value) -> Result<(), String> {
        let section = |key| get(file, key).unwrap_or(&Value::Null);
        // Droid keeps these either among its session defaults or at the top.
        for object in [section("sessionDefaultSettings"), file] {
            self.main.take(object, "model", "reasoningEffort")?;
            self.spec.take(object, "specModeModel", "specModeReasoningEffort")?;
        }
        for (tier, name) in self.tiers.iter_mut().zip(["light", "medium", "heavy"]) {
            tier.take(
                section("subagentModelSettings"),
                &format!("{name}Model"),
                &format!("{name}ReasoningEffort"),
            )?;
        }
        set(&mut self.compaction_model, file, "compactionModel", "a model's name", |value| {
            value.as_str().map(str::to_owned)
        })?;
        if let Some(value) = get(file, "fallbackModels") {
            self.never_fails_over = *value == false;
            let names = if self.never_fails_over { Vec::new() } else { texts(file, "fallbackModels")? };
            self.fallbacks = names.into_iter().map(str::to_owned).collect();
        }
        self.router.take(file)?;
        self.shield.take(file)?;
        let services = r#"{"provider": "searxng", "url": "https://..."} or {"provider": "brave"}"#;
        set(&mut self.web_search, file, "webSearch", services, SearchService::of)?;
        let sources = r#"{"model": "OWNER/NAME"} or {"url": "http://localhost:11434/v1", "model": "NAME"}"#;
        set(&mut self.embeddings, file, "embeddings", sources, Embeddings::of)?;
        let positive = |value: &Value| value.as_u64().filter(|number| *number > 0);
        for (slot, key) in [
            (&mut self.idle_timeout, "llmIdleTimeout"),
            (&mut self.request_timeout, "llmRequestTimeout"),
            (&mut self.job_handover, "jobHandoverTimeout"),
        ] {
            set(slot, file, key, "a number of milliseconds above 0", |v| {
                positive(v).map(Duration::from_millis)
            })?;
        }
        set(
            &mut self.compaction_limit,
            file,
            "compactionTokenLimit",
            "a number of tokens above 0",
            positive,
        )?;
        set(
            &mut self.checkpoint_cap_bytes,
            file,
            "checkpointStorageMB",
            "a number of megabytes above 0",
            |v| positive(v).map(|megabytes| megabytes.saturating_mul(1_000_000)),
        )?;
        for (slot, key) in
            [(&mut self.spec_folder, "specSaveDir"), (&mut self.worktree_folder, "worktreeDirectory")]
        {
            set(slot, file, key, "the path of a folder", |value| value.as_str().map(PathBuf::from))?;
        }
        Ok(())
    }
}

impl SearchService {
    fn of(object: &Value) -> Option<Self> {
        let is_http = |url: &&str| url.starts_with("http://") || url.starts_with("https://");
        let url = match get(object, "url") {
            Some(url) => Some(url.as_str().filter(is_http)?.to_owned()),
            None => None,
        };
        match get(object, "provider")?.as_str()?.to_ascii_lowercase().as_str() {
            "searxng" => Some(Self::Searxng { url: url? }),
            "brave" => Some(Self::Brave { url }),
            _ => None,
        }
    }
}

impl Embeddings {
    fn of(object: &Value) -> Option<Self> {
        let text = |key| get(object, key)?.as_str().map(str::trim).filter(|text| !text.is_empty());
        let is_http = |url: &&str| url.starts_with("http://") || url.starts_with("https://");
        let url = match get(object, "url") {
            Some(_) => {
                Some(text("url").filter(is_http)?.trim_end_matches('/').trim_end_matches("/embeddings"))
            }
            None => None,
        };
        Some(Self { url: url.map(Into::into), model: text("model")?.into() })
    }
}

impl ModelChoice {
    pub(crate) fn take(&mut self, object: &Value, model_key: &str, effort_key: &str) -> Result<(), String> {
        let example = "a name such as \"anthropic/claude-opus-5-6\"";
        set(&mut self.model, object, model_key, example, |value| Some(value.as_str()?.trim().into()))?;
        set(&mut self.effort, object, effort_key, "off, minimal, low, medium, high, xhigh or max", |value| {
            serde_json::from_value(value.as_str()?.to_ascii_lowercase().into()).ok()
        })
    }
}
