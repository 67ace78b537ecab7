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
    pub model: Option<String>,
    pub reasoning_effort: Option<Effort>,
    /// How long a reply may be silent.
    pub idle_timeout: Option<Duration>,
    /// How long one reply may take.
    pub request_timeout: Option<Duration>,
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
        let user = Self::read(&drover_home.join("settings.json"), false)?;
        let Some(named) = named else { return Ok(user) };
        let named = Self::read(named, true)?;
        Ok(Self {
            model: named.model.or(user.model),
            reasoning_effort: named.reasoning_effort.or(user.reasoning_effort),
            idle_timeout: named.idle_timeout.or(user.idle_timeout),
            request_timeout: named.request_timeout.or(user.request_timeout),
        })
    }

    fn read(path: &Path, required: bool) -> Result<Self, SettingsError> {
        match read_text(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !required => Ok(Self::default()),
            text => text.map_err(|error| error.to_string()).and_then(|text| Self::parse(&text)),
        }
        .map_err(|reason| SettingsError { path: path.into(), reason })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let file = parse_json(text)?;
        if !(file.is_object() || file.is_null()) {
            return Err("the file must hold one object, in braces".into());
        }
        // Droid keeps these two either at the top or among its session defaults.
        let session = |key| get(&file, key).or_else(|| get(get(&file, "sessionDefaultSettings")?, key));
        let duration = |key| typed(key, get(&file, key), "a number of milliseconds above 0", milliseconds);
        Ok(Self {
            model: typed(
                "model",
                session("model"),
                "a name such as \"anthropic/claude-opus-5-6\"",
                |value| value.as_str().map(str::to_owned),
            )?,
            reasoning_effort: typed(
                "reasoningEffort",
                session("reasoningEffort"),
                "off, minimal, low, medium, high, xhigh or max",
                |value| serde_json::from_value(value.as_str()?.to_ascii_lowercase().into()).ok(),
            )?,
            idle_timeout: duration("llmIdleTimeout")?,
            request_timeout: duration("llmRequestTimeout")?,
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

fn typed<T>(
    key: &str,
    value: Option<&Value>,
    expected: &str,
    convert: impl Fn(&Value) -> Option<T>,
) -> Result<Option<T>, String> {
    value.map(|v| convert(v).ok_or_else(|| format!("`{key}` is {v}, but must be {expected}"))).transpose()
}

fn milliseconds(value: &Value) -> Option<Duration> {
    value.as_u64().filter(|ms| *ms > 0).map(Duration::from_millis)
}
