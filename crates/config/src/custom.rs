//! `customModels`, as Droid writes it.

use std::fmt;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::json::{flag, get, items, set};
use crate::{Dialect, Layer, Problem, SettingsError};

pub(crate) const KEY: &str = "customModels";
const PREFIX: &str = "custom:";
/// Droid's providers, each with drover's of the same wire.
const PROVIDERS: [(&str, &str); 3] =
    [("anthropic", "anthropic"), ("openai", "openai"), ("generic-chat-completion-api", "openai-chat")];
/// The fields of Droid's old `config.json` whose names have changed by more than their underscores.
const RENAMED: [(&str, &str); 2] = [("model_display_name", "displayName"), ("max_tokens", "maxOutputTokens")];
/// In the name of a header whose value is a secret.
const SECRET_WORDS: [&str; 6] = ["auth", "key", "token", "secret", "cookie", "password"];
const HELPER_LIFE: Duration = Duration::from_secs(5 * 60);

/// One entry. `${NAME}` in its address, key and headers is not filled in yet.
#[derive(Clone, PartialEq)]
pub struct CustomModel {
    /// `custom:` and a label that no other entry has.
    pub name: String,
    /// Droid's names for it.
    aliases: Vec<String>,
    /// The built-in provider whose wire it speaks.
    pub provider: &'static str,
    pub model: String,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    /// A command that prints the key, and how long that is kept.
    pub key_helper: Option<(String, Duration)>,
    pub aws_region: Option<String>,
    pub aws_profile: Option<String>,
    /// A command that prints AWS keys.
    pub aws_export: Option<String>,
    pub headers: Vec<(String, String)>,
    pub fields: Map<String, Value>,
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub is_blind: bool,
}

impl CustomModel {
    /// The entries of every layer, the strongest first. A fault in another tool's file only loses that entry.
    pub(crate) fn gather(layers: &[Layer], problems: &mut Vec<Problem>) -> Result<Vec<Self>, SettingsError> {
        let mut all = Vec::<Self>::new();
        for layer in layers {
            let first = all.len();
            for (index, entry) in items(&layer.value, KEY).iter().enumerate() {
                match Self::read(entry).map_err(|reason| format!("entry {} of `{KEY}`: {reason}", index + 1))
                {
                    Ok(mut new) => {
                        let label = new.name.clone();
                        let alike = all[first..].iter().filter(|old| old.aliases.contains(&label)).count();
                        new.aliases.extend([
                            format!("{label}-{index}"),
                            format!("{label}-{alike}"),
                            label.clone(),
                        ]);
                        let mut names =
                            [label.clone()].into_iter().chain((index..).map(|n| format!("{label}-{n}")));
                        new.name =
                            names.find(|name| all.iter().all(|old| old.name != *name)).unwrap_or(label);
                        all.push(new);
                    }
                    Err(reason) if layer.dialect == Dialect::Drover => return Err(layer.fault(reason)),
                    Err(reason) => problems.push(layer.problem(KEY, reason)),
                }
            }
        }
        Ok(all)
    }

    /// The entry that `name` stands for: by its own name, else by one of Droid's.
    pub fn find<'a>(all: &'a [Self], name: &str) -> Option<&'a Self> {
        let by_alias =
            || all.iter().find(|custom| custom.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(name)));
        all.iter().find(|custom| custom.name == name).or_else(by_alias)
    }

    pub fn is_name(name: &str) -> bool {
        name.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
    }

    /// Its key and its secret headers, as they are written.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let headers = self.headers.iter().filter(|(name, _)| is_secret(name));
        self.api_key.iter().chain(headers.map(|(_, value)| value)).map(String::as_str)
    }

    /// The variables that its secrets are taken from.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let names = self.secrets().flat_map(|text| text.split("${").skip(1));
        names.filter_map(|rest| Some(rest.split_once('}')?.0))
    }

    /// No message quotes a value, which may be a key.
    fn read(entry: &Value) -> Result<Self, String> {
        let text = |object: &Value, key: &str| match get(object, key) {
            Some(Value::String(text)) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
            Some(_) => Err(format!("`{key}` must be a string")),
            None => Ok(None),
        };
        let object = |key: &str| match get(entry, key) {
            Some(value) => value.as_object().cloned().ok_or_else(|| format!("`{key}` must be an object")),
            None => Ok(Map::new()),
        };
        let number = |key: &str, least: u64| {
            let (mut number, expected) = (None, format!("a whole number from {least}"));
            set(&mut number, entry, key, &expected, |value| value.as_u64().filter(|n| *n >= least))
                .map(|()| number)
        };
        let model = text(entry, "model")?.ok_or("it needs a `model`")?;
        let bedrock = Value::from(object("bedrock")?);
        let (provider, base_url) = if get(entry, "bedrock").is_some() {
            ("bedrock", text(&bedrock, "bedrockBaseUrl")?)
        } else {
            let named = text(entry, "provider")?.unwrap_or_default();
            let (_, provider) = PROVIDERS
                .into_iter()
                .find(|(droids, _)| droids.eq_ignore_ascii_case(&named))
                .ok_or("`provider` must be anthropic, openai or generic-chat-completion-api")?;
            (provider, Some(text(entry, "baseUrl")?.ok_or("it needs a `baseUrl`")?))
        };
        let selector = |label: &str| {
            format!(
                "{PREFIX}{}",
                Vec::from_iter(label.trim_start_matches(PREFIX).split_whitespace()).join("-")
            )
        };
        let header = |(name, value): (String, Value)| match value {
            Value::String(value) => Ok((name, value)),
            _ => Err(format!("{name:?} in `extraHeaders` must be a string")),
        };
        let life = number("apiKeyHelperTtlMs", 0)?.map_or(HELPER_LIFE, Duration::from_millis);
        // AWS has its own chain, and Droid's entries for it carry a dummy key.
        let secret = |key| Ok::<_, String>(text(entry, key)?.filter(|_| provider != "bedrock"));
        Ok(Self {
            name: selector(text(entry, "displayName")?.as_ref().unwrap_or(&model)),
            aliases: text(entry, "id")?.iter().chain([&model]).map(|label| selector(label)).collect(),
            provider,
            base_url,
            api_key: secret("apiKey")?,
            key_helper: secret("apiKeyHelper")?.map(|line| (line, life)),
            aws_region: text(&bedrock, "awsRegion")?,
            aws_profile: text(&bedrock, "awsProfile")?,
            aws_export: text(&bedrock, "awsCredentialExport")?,
            headers: object("extraHeaders")?.into_iter().map(header).collect::<Result<_, _>>()?,
            fields: object("extraArgs")?,
            window: number("maxContextLimit", 1_024)?,
            max_output: number("maxOutputTokens", 1)?,
            is_blind: flag(entry, "noImageSupport")?.unwrap_or(false),
            model,
        })
    }
}

impl fmt::Debug for CustomModel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("CustomModel").field("name", &self.name).finish_non_exhaustive()
    }
}

/// `text` with each `${NAME}` filled in.
///
/// # Errors
/// A variable is not set.
pub fn fill(text: &str, lookup: &dyn Fn(&str) -> Option<String>) -> Result<String, String> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((before, (name, after))) =
        rest.split_once("${").and_then(|(before, inside)| Some((before, inside.split_once('}')?)))
    {
        let value = lookup(name).filter(|value| !value.trim().is_empty());
        filled = filled + before + value.ok_or_else(|| format!("it needs {name}, which is not set"))?.trim();
        rest = after;
    }
    Ok(filled + rest)
}

/// The `custom_models` of Droid's old `config.json`, as settings.
pub(crate) fn of_old_file(file: &Value) -> Option<Value> {
    let field = |(old, value): (&String, &Value)| {
        let new = RENAMED.iter().find(|(known, _)| known == old).map(|(_, new)| (*new).to_owned());
        (new.unwrap_or_else(|| old.replace('_', "")), value.clone())
    };
    let entry = |old: &Value| Value::from_iter(old.as_object().into_iter().flatten().map(field));
    let entries = items(file, "custom_models");
    (!entries.is_empty()).then(|| Value::from_iter([(KEY, Value::from_iter(entries.iter().map(entry)))]))
}

/// The entries, fit to be shown. Variables stay, since whoever trusts an entry must see which of theirs it takes.
pub(crate) fn without_secrets(entries: &Value) -> Value {
    let hide = |value: &mut Value| {
        if value.as_str().is_none_or(|text| !text.contains("${")) {
            *value = "[hidden]".into();
        }
    };
    let mut shown = entries.as_array().cloned().unwrap_or_else(|| vec![entries.clone()]);
    for (key, value) in shown.iter_mut().filter_map(Value::as_object_mut).flatten() {
        if key.eq_ignore_ascii_case("apiKey") {
            hide(value);
        } else if let Some(headers) =
            value.as_object_mut().filter(|_| key.eq_ignore_ascii_case("extraHeaders"))
        {
            headers.iter_mut().filter(|(name, _)| is_secret(name)).for_each(|(_, value)| hide(value));
        }
    }
    shown.into()
}

fn is_secret(header: &str) -> bool {
    SECRET_WORDS.iter().any(|word| header.to_ascii_lowercase().contains(word))
}
