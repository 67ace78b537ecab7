//! Hooks in three dialects. This file reads them; its modules say what each is given, and what its answer means.

mod occasion;
mod payload;
mod reaction;
mod tool_input;

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fancy_regex::Regex;
use serde_json::Value;

pub use self::occasion::{Backdrop, Moment, ToolCall, Trigger};
pub use self::payload::Cue;
pub use self::reaction::{Leave, Ran, Reaction};
use crate::dialect::Dialect;
use crate::extensions::Problem;
use crate::json::{flag, get, items, texts};
use crate::layers::{Layer, Source};
use crate::plugins::Plugin;

/// Keys beside the events in a file that holds only hooks.
const NOT_EVENTS: [&str; 5] = ["$schema", "description", "schema_version", "version", "hooksDisabled"];

/// The hooks that are in force, and those that could not be read.
#[derive(Debug, Default)]
pub struct Hooks {
    pub all: Vec<Hook>,
    pub problems: Vec<Problem>,
    /// They run in the sandbox.
    pub confined: bool,
}

#[derive(Debug)]
pub struct Hook {
    pub trigger: Trigger,
    pub matcher: Pattern,
    pub handler: Handler,
    pub timeout: Duration,
    /// Nothing waits for it, and its answer is not read.
    pub detached: bool,
    /// A permission rule in Claude Code's syntax, which the call must match.
    pub condition: Option<String>,
    pub dialect: Dialect,
    pub path: PathBuf,
    pub plugin: Option<Arc<Plugin>>,
    command_pattern: Pattern,
    /// A failure counts as a block.
    fails_closed: bool,
    /// Auggie's switches for further fields of the payload.
    metadata: Value,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Handler {
    /// A line for bash.
    Command(String),
    /// A header's `$VARIABLE` is filled in only if it is among `variables`.
    Http { url: String, headers: Vec<(String, String)>, variables: Vec<String> },
}

/// A list of names, or else a regular expression, which is compiled when it is first needed.
#[derive(Debug, Default)]
pub struct Pattern {
    pub text: String,
    regex: OnceLock<Option<Regex>>,
}

impl Pattern {
    fn new(object: &Value, key: &str) -> Result<Self, String> {
        let text = texts(object, key)?.join("|");
        let body = text.strip_prefix("mcp:").unwrap_or(&text);
        if !matches!(body, "*" | "") {
            fancy_regex::Expr::parse_tree(body)
                .map_err(|error| format!("`{key}` is not a valid pattern: {error}"))?;
        }
        Ok(Self { text, regex: OnceLock::new() })
    }

    fn takes_all(&self) -> bool {
        matches!(self.text.as_str(), "" | "*" | ".*" | "mcp:*")
    }

    fn is_found_in(&self, text: &str) -> bool {
        let compile = || Regex::new(self.text.strip_prefix("mcp:").unwrap_or(&self.text)).ok();
        self.takes_all()
            || self
                .regex
                .get_or_init(compile)
                .as_ref()
                .is_some_and(|regex| regex.is_match(text).unwrap_or(true))
    }

    fn matches(&self, name: &str) -> bool {
        let is_list = self.text.chars().all(|c| c.is_alphanumeric() || "_- ,|".contains(c));
        match is_list && !self.takes_all() {
            true => self.text.split(['|', ',']).any(|own| own.trim().eq_ignore_ascii_case(name)),
            false => self.is_found_in(name),
        }
    }
}

impl Hooks {
    /// `layers` has the strongest first. Hooks add up, and a managed one cannot be switched off from below.
    pub fn gather(layers: &[Layer]) -> Self {
        let says = |layer: &Layer, key: &str| flag(&layer.value, key) == Ok(Some(true));
        let is_managed = |layer: &Layer| layer.source == Source::Managed;
        let only_managed =
            layers.iter().any(|layer| is_managed(layer) && says(layer, "allowManagedHooksOnly"));
        let switches: Vec<_> = layers
            .iter()
            .filter(|layer| says(layer, "hooksDisabled") || says(layer, "disableAllHooks"))
            .collect();
        let mut hooks = Self {
            confined: layers.iter().any(|layer| says(layer, "sandbox.confineHooks")),
            ..Self::default()
        };
        for layer in layers {
            // Another tool's switch is for that tool's hooks.
            let reaches = |switch: &&Layer| {
                [Dialect::Drover, layer.dialect].contains(&switch.dialect)
                    && (is_managed(switch) || !is_managed(layer))
            };
            let Some(events) = get(&layer.value, "hooks").filter(|_| !switches.iter().any(reaches)) else {
                continue;
            };
            match events.as_object() {
                _ if only_managed && !is_managed(layer) => {
                    hooks.report(
                        layer,
                        "hooks",
                        "its hooks do not run: the managed settings have `allowManagedHooksOnly`".into(),
                    );
                }
                Some(named) => named
                    .keys()
                    .filter(|key| !NOT_EVENTS.contains(&key.as_str()))
                    .for_each(|name| hooks.event(layer, events, name)),
                None => {
                    hooks.report(layer, "hooks", "`hooks` must be an object that maps events to lists".into())
                }
            }
        }
        // Claude Code has a plugin's name in the names of its servers' tools, and drover does not.
        for plugin in layers.iter().filter_map(|layer| layer.plugin.as_ref()) {
            let theirs = format!("mcp__plugin_{}_", plugin.name);
            hooks
                .all
                .iter_mut()
                .for_each(|hook| hook.matcher.text = hook.matcher.text.replace(&theirs, "mcp__"));
        }
        hooks
    }

    pub fn on(&self, trigger: Trigger) -> impl Iterator<Item = &Hook> {
        self.all.iter().filter(move |hook| hook.trigger == trigger)
    }

    fn event(&mut self, layer: &Layer, events: &Value, name: &str) {
        let Some(trigger) = Trigger::named(name) else {
            return self.report(layer, name, format!("drover has no event {name}, so its hooks never run"));
        };
        for group in items(events, name) {
            // A handler may stand where its group should.
            let handlers = if get(group, "hooks").is_some() {
                items(group, "hooks")
            } else {
                std::slice::from_ref(group)
            };
            for handler in handlers {
                match Hook::parse(trigger, group, handler, layer) {
                    Ok(hook) => self.all.push(hook),
                    Err(reason) => self.report(layer, name, format!("a {name} hook is left out: {reason}")),
                }
            }
        }
    }

    fn report(&mut self, layer: &Layer, key: &str, reason: String) {
        self.problems.push(layer.problem(key, reason));
    }
}

impl Hook {
    fn parse(trigger: Trigger, group: &Value, handler: &Value, layer: &Layer) -> Result<Self, String> {
        let text =
            |key| get(handler, key).and_then(Value::as_str).map(str::trim).filter(|text| !text.is_empty());
        let usual = if text("url").is_some() { "http" } else { "command" };
        let action = match text("type").unwrap_or(usual).to_ascii_lowercase().as_str() {
            "command" => {
                let command = text("command").ok_or("it needs a `command`")?;
                Handler::Command(match get(handler, "args") {
                    Some(_) => [command]
                        .into_iter()
                        .chain(texts(handler, "args")?)
                        .map(word)
                        .collect::<Vec<_>>()
                        .join(" "),
                    None => command.into(),
                })
            }
            "http" => {
                let url = text("url").filter(|url| url.starts_with("http://") || url.starts_with("https://"));
                let headers = get(handler, "headers").and_then(Value::as_object).into_iter().flatten();
                Handler::Http {
                    url: url.ok_or("it needs an http or https `url`")?.into(),
                    headers: headers
                        .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into())))
                        .collect(),
                    variables: texts(handler, "allowedEnvVars")?.into_iter().map(str::to_owned).collect(),
                }
            }
            other => return Err(format!("its type is {other}, and drover runs only command and http")),
        };
        let unit = if layer.dialect == Dialect::Auggie { 0.001 } else { 1.0 };
        let given = get(handler, "timeout").map(|value| {
            let number =
                value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| *number > 0.0);
            let timeout = number.and_then(|number| Duration::try_from_secs_f64(number * unit).ok());
            timeout.ok_or_else(|| format!("its `timeout` is {value}, but must be a number above 0"))
        });
        let seconds = match (layer.dialect, trigger) {
            (Dialect::Claude, Trigger::UserPromptSubmit) => 30.0,
            (Dialect::Claude, Trigger::SessionEnd) => 1.5,
            (Dialect::Claude, _) => 600.0,
            _ => 60.0,
        };
        Ok(Self {
            trigger,
            matcher: Pattern::new(group, "matcher")?,
            handler: action,
            timeout: given.transpose()?.unwrap_or(Duration::from_secs_f64(seconds)),
            detached: flag(handler, "async")?.or(flag(handler, "asyncRewake")?).unwrap_or(false),
            condition: text("if").map(str::to_owned),
            dialect: layer.dialect,
            path: layer.path.clone(),
            plugin: layer.plugin.clone(),
            command_pattern: Pattern::new(group, "commandRegex")?,
            fails_closed: text("onFailure").is_some_and(|word| word.eq_ignore_ascii_case("block")),
            metadata: get(group, "metadata").cloned().unwrap_or_default(),
        })
    }

    /// Its command or address.
    pub fn target(&self) -> &str {
        let (Handler::Command(target) | Handler::Http { url: target, .. }) = &self.handler;
        target
    }
}

/// All that a user who agrees to it must know, on one line.
impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject =
            if self.matcher.takes_all() { String::new() } else { format!(" on {}", self.matcher.text) };
        let sent = match &self.handler {
            Handler::Http { variables, .. } if !variables.is_empty() => {
                format!(", sending ${}", variables.join(", $"))
            }
            _ => String::new(),
        };
        f.write_str(&format!("{:?} hook{subject}: {}{sent}", self.trigger, self.target()).replace('\n', "␊"))
    }
}

/// One word for bash, in which only `${VARIABLE}` has a meaning.
fn word(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('"', "\\\"").replace('`', "\\`").replace('$', r"\$");
    format!("\"{}\"", escaped.replace(r"\${", "${"))
}
