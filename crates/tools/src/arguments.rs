//! Reads a call's arguments, under any of their spellings and despite the slips that models make with types.
//!
//! Each getter takes a parameter's names, ours first. An error uses that first name.

use std::borrow::Cow;
use std::path::PathBuf;

use drover_engine::{Input, Start};
use drover_host::{Workspace, clip};
use serde_json::{Map, Value};

pub(crate) type Names = &'static [&'static str];

pub(crate) const FILE_PATH: Names = &["file_path", "path", "filePath", "file", "filename"];

pub(crate) struct Arguments<'a> {
    tool: &'a str,
    fields: Cow<'a, Map<String, Value>>,
}

impl<'a> Arguments<'a> {
    /// Bare text or a bare list, as in `tools.Execute("ls")`, is taken as the parameter `main`.
    pub(crate) fn new(tool: &'a str, main: Names, input: Input<'a>) -> Self {
        let bare = |value: Value| Map::from_iter([(main[0].to_owned(), value)]);
        let from_text = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| bare(text.into()));
        let fields = match input {
            Input::Json(Value::Object(fields)) => Cow::Borrowed(fields),
            Input::Json(Value::String(text)) => Cow::Owned(from_text(text)),
            Input::Text(text) => Cow::Owned(from_text(text)),
            Input::Json(other) => Cow::Owned(bare(other.clone())),
        };
        Self { tool, fields }
    }

    /// Null counts as absent, since strict schemas make models send every parameter.
    pub(crate) fn get(&self, names: Names) -> Option<&Value> {
        names.iter().find_map(|name| self.fields.get(*name).filter(|value| !value.is_null()))
    }

    /// For parameters where an empty string can only mean that there is none.
    fn filled(&self, names: Names) -> Option<&Value> {
        names.iter().find_map(|name| self.fields.get(*name).filter(|value| !value.is_null() && *value != ""))
    }

    pub(crate) fn missing(&self, names: Names) -> String {
        format!("{} needs `{}`. Send the call again with it.", self.tool, names[0])
    }

    pub(crate) fn wrong(&self, names: Names, expected: &str) -> String {
        let given = self.get(names).map(Value::to_string).unwrap_or_default();
        format!("{}'s `{}` must be {expected}, not {}.", self.tool, names[0], clip(given.as_bytes(), 0, 80))
    }

    fn convert<T>(
        &self,
        names: Names,
        expected: &str,
        convert: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        self.filled(names).map(|value| convert(value).ok_or_else(|| self.wrong(names, expected))).transpose()
    }

    /// Required, and may be empty.
    pub(crate) fn content(&self, names: Names) -> Result<String, String> {
        let value = self.get(names).ok_or_else(|| self.missing(names))?;
        scalar(value).ok_or_else(|| self.wrong(names, "a string"))
    }

    pub(crate) fn text(&self, names: Names) -> Result<Option<String>, String> {
        self.convert(names, "a string", scalar)
    }

    pub(crate) fn required_text(&self, names: Names) -> Result<String, String> {
        self.text(names)?.ok_or_else(|| self.missing(names))
    }

    pub(crate) fn file(&self, workspace: &Workspace) -> Result<PathBuf, String> {
        Ok(workspace.resolve(self.required_text(FILE_PATH)?))
    }

    /// A place to look in, which is the working directory unless given.
    pub(crate) fn place(&self, names: Names, workspace: &Workspace) -> Result<PathBuf, String> {
        let path = workspace.resolve(self.text(names)?.unwrap_or_default());
        Ok(workspace.look_alike(&path).unwrap_or(path))
    }

    pub(crate) fn number(&self, names: Names) -> Result<Option<f64>, String> {
        self.convert(names, "a number, 0 or more", number)
    }

    pub(crate) fn count(&self, names: Names) -> Result<Option<usize>, String> {
        let whole = |value: &Value| {
            number(value).filter(|number| number.fract() == 0.0).map(|number| number as usize)
        };
        self.convert(names, "a whole number, 0 or more", whole)
    }

    /// A count for which 0 means that there is no limit.
    pub(crate) fn limit(&self, names: Names) -> Result<Option<usize>, String> {
        Ok(self.count(names)?.filter(|limit| *limit > 0))
    }

    pub(crate) fn flag(&self, names: Names) -> Result<Option<bool>, String> {
        self.convert(names, "true or false", |value| match scalar(value)?.trim().to_lowercase().as_str() {
            "true" | "yes" | "1" => Some(true),
            "false" | "no" | "0" => Some(false),
            _ => None,
        })
    }

    pub(crate) fn is_set(&self, names: Names) -> Result<bool, String> {
        Ok(self.flag(names)?.unwrap_or(false))
    }

    /// Whether the call is to run in the background.
    pub(crate) fn start(&self) -> Result<Start, String> {
        Ok(if self.is_set(&["background", "run_in_background"])? {
            Start::Background
        } else {
            Start::Foreground
        })
    }

    /// One string stands for a list of one, unless it is a list in JSON.
    pub(crate) fn list(&self, names: Names) -> Result<Vec<String>, String> {
        let list = self.convert(names, "a list of strings", |value| match value {
            Value::Array(items) => items.iter().map(scalar).collect(),
            Value::String(text) => Some(serde_json::from_str(text).unwrap_or_else(|_| vec![text.clone()])),
            _ => None,
        })?;
        Ok(list.into_iter().flatten().filter(|item: &String| !item.is_empty()).collect())
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

fn number(value: &Value) -> Option<f64> {
    value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())
        .filter(|number| number.is_finite() && *number >= 0.0)
}
