//! Reads the settings files and lays them over each other.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_protocol::Effort;
use serde_json::Value;

use crate::read_text;

/// The settings in force. Keys that drover does not know are ignored.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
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
    pub spec_folder: Option<PathBuf>,
    pub worktree_folder: Option<PathBuf>,
    pub web_search: Option<SearchService>,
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

/// A settings file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the settings in {}: {reason}", path.display())]
pub struct SettingsError {
    path: PathBuf,
    reason: String,
}

impl Settings {
    /// Reads, strongest first: the file named by `--settings`, then the user's own.
    ///
    /// A project's file is not read, since it could send the code to a model that the user did not choose.
    ///
    /// # Errors
    /// A file is broken, or the named one is missing.
    pub fn load(drover_home: &Path, named: Option<&Path>) -> Result<Self, SettingsError> {
        let mut settings = Self::default();
        settings.overlay(&drover_home.join("settings.json"), false)?;
        named.into_iter().try_for_each(|path| settings.overlay(path, true))?;
        Ok(settings)
    }

    fn overlay(&mut self, path: &Path, required: bool) -> Result<(), SettingsError> {
        match read_text(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !required => Ok(()),
            text => text.map_err(|error| error.to_string()).and_then(|text| self.take(&parse_json(&text)?)),
        }
        .map_err(|reason| SettingsError { path: path.into(), reason })
    }

    /// Takes every value that `file` sets.
    fn take(&mut self, file: &Value) -> Result<(), String> {
        if !(file.is_object() || file.is_null()) {
            return Err("the file must hold one object, in braces".into());
        }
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
        let services = r#"{"provider": "searxng", "url": "https://..."} or {"provider": "brave"}"#;
        set(&mut self.web_search, file, "webSearch", services, SearchService::of)?;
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

impl ModelChoice {
    fn take(&mut self, object: &Value, model_key: &str, effort_key: &str) -> Result<(), String> {
        let example = "a name such as \"anthropic/claude-opus-5-6\"";
        set(&mut self.model, object, model_key, example, |value| value.as_str().map(str::to_owned))?;
        set(&mut self.effort, object, effort_key, "off, minimal, low, medium, high, xhigh or max", |value| {
            serde_json::from_value(value.as_str()?.to_ascii_lowercase().into()).ok()
        })
    }
}

/// Parses JSON that may have comments and trailing commas. An empty text is `null`.
///
/// # Errors
/// What is wrong, with its line and column.
pub fn parse_json(text: &str) -> Result<Value, String> {
    jsonc_parser::parse_to_serde_value(text, &jsonc_parser::ParseOptions::default())
        .map_err(|error| error.to_string())
}

fn get<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    let (_, value) = object.as_object()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?;
    Some(value).filter(|value| !value.is_null())
}

/// Fills `slot` if `object` has the key.
fn set<T>(
    slot: &mut Option<T>,
    object: &Value,
    key: &str,
    expected: &str,
    convert: impl Fn(&Value) -> Option<T>,
) -> Result<(), String> {
    if let Some(value) = get(object, key) {
        *slot = Some(convert(value).ok_or_else(|| format!("`{key}` is {value}, but must be {expected}"))?);
    }
    Ok(())
}
