//! Puts a server's form to the user, as one question for each field.

use drover_protocol::{Answer, Question};
use rmcp::model::{ElicitResult, ElicitationAction};
use serde_json::{Map, Value, json};

use crate::{Caller, clipped};

const LONGEST_TEXT: usize = 2000;
const TRIES: usize = 3;
const ANSWER: &str = "Answer";
const DONE: &str = "I have opened it";
const DECLINE: &str = "Decline";
const LEAVE_OUT: &str = "Leave it out";

/// With nobody there to ask, the form is declined.
pub(crate) async fn fill(server: &str, request: &Value, caller: Caller<'_>) -> ElicitResult {
    match answers(server, request, caller).await {
        Some(content) if request["url"].is_null() => {
            ElicitResult::new(ElicitationAction::Accept).with_content(content.into())
        }
        Some(_) => ElicitResult::new(ElicitationAction::Accept),
        None if caller.cancel.is_cancelled() => ElicitResult::new(ElicitationAction::Cancel),
        None => ElicitResult::new(ElicitationAction::Decline),
    }
}

async fn answers(server: &str, request: &Value, caller: Caller<'_>) -> Option<Map<String, Value>> {
    let message = clipped(request["message"].as_str().unwrap_or_default(), LONGEST_TEXT);
    let (question, go_on) = match request["url"].as_str() {
        Some(url) => {
            (format!("The MCP server {server} asks you to open {url} in a browser: {message}"), DONE)
        }
        None => (format!("The MCP server {server} asks: {message}"), ANSWER),
    };
    choose(caller, question, vec![go_on.into(), DECLINE.into()]).await.filter(|chosen| chosen == go_on)?;
    let (schema, mut content) = (&request["requestedSchema"], Map::new());
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required =
            schema["required"].as_array().is_some_and(|names| names.iter().any(|own| own == name));
        let value = Field { name, schema: field, is_required }.ask(server, caller).await?;
        content.extend((!value.is_null()).then(|| (name.clone(), value)));
    }
    Some(content)
}

async fn choose(caller: Caller<'_>, question: String, options: Vec<String>) -> Option<String> {
    let first = options.first().cloned();
    match (caller.ask)(Question::Choice { question, options }).await {
        Answer::Text(words) => Some(words),
        Answer::Approve | Answer::Always => first,
        Answer::Deny | Answer::Nobody => None,
    }
}

struct Field<'a> {
    name: &'a str,
    schema: &'a Value,
    is_required: bool,
}

impl Field<'_> {
    /// Null when it is left out, and nothing when the user gives up.
    async fn ask(&self, server: &str, caller: Caller<'_>) -> Option<Value> {
        let title = self.schema["title"].as_str().unwrap_or(self.name);
        let about =
            self.schema["description"].as_str().map(|about| format!(" ({about})")).unwrap_or_default();
        let (subject, options) = (clipped(&format!("{title}{about}"), LONGEST_TEXT), self.options());
        let mut hint = if self.schema["type"] == "array" {
            " Separate several with commas.".into()
        } else {
            String::new()
        };
        for _ in 0..TRIES {
            let labels = options.iter().map(|(label, _)| label.clone()).collect();
            let words = choose(caller, format!("For {server}: {subject}?{hint}"), labels).await?;
            let chosen =
                options.iter().find(|(label, _)| *label == words).map(|(_, value)| Ok(value.clone()));
            match chosen.unwrap_or_else(|| read(self.schema, words.trim())) {
                Ok(value) => return Some(value),
                Err(wanted) => hint = format!(" It must be {wanted}."),
            }
        }
        None
    }

    /// The default comes first.
    fn options(&self) -> Vec<(String, Value)> {
        let default =
            self.schema.get("default").map(|value| (format!("Default: {}", plain(value)), value.clone()));
        let listed = match self.schema["type"].as_str() {
            Some("boolean") => vec![("Yes".into(), true.into()), ("No".into(), false.into())],
            Some("array") => choices(&self.schema["items"])
                .into_iter()
                .map(|(label, value)| (label, json!([value])))
                .collect(),
            _ => choices(self.schema),
        };
        let omission = (!self.is_required).then(|| (LEAVE_OUT.into(), Value::Null));
        default.into_iter().chain(listed).chain(omission).collect()
    }
}

/// The values that a schema lists, each with its title.
fn choices(schema: &Value) -> Vec<(String, Value)> {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let labelled =
        |title: &Value, value: &Value| (plain(if title.is_string() { title } else { value }), value.clone());
    let bare = list("enum").enumerate().map(|(index, value)| labelled(&schema["enumNames"][index], value));
    bare.chain(list("oneOf").chain(list("anyOf")).map(|one| labelled(&one["title"], &one["const"]))).collect()
}

/// # Errors
/// What the words must be instead.
fn read(schema: &Value, words: &str) -> Result<Value, String> {
    let within = |size: f64, least: &str, most: &str, unit: &str| match (
        schema[least].as_f64(),
        schema[most].as_f64(),
    ) {
        (Some(least), _) if size < least => Err(format!("at least {least}{unit}")),
        (_, Some(most)) if size > most => Err(format!("at most {most}{unit}")),
        _ => Ok(()),
    };
    let listed = choices(schema);
    if !listed.is_empty() {
        let is_meant =
            |(label, value): &&(String, Value)| label.eq_ignore_ascii_case(words) || plain(value) == words;
        return listed
            .iter()
            .find(is_meant)
            .map(|(_, value)| value.clone())
            .ok_or("among the options".into());
    }
    match schema["type"].as_str() {
        Some("boolean") => match words.to_lowercase().as_str() {
            "y" | "yes" | "true" => Ok(true.into()),
            "n" | "no" | "false" => Ok(false.into()),
            _ => Err("yes or no".into()),
        },
        Some(kind @ ("integer" | "number")) => {
            let wanted = if kind == "integer" { "a whole number" } else { "a number" };
            let number = words
                .parse::<serde_json::Number>()
                .ok()
                .filter(|number| kind == "number" || !number.is_f64());
            let number = number.ok_or(wanted)?;
            within(number.as_f64().unwrap_or_default(), "minimum", "maximum", "").map(|()| number.into())
        }
        Some("array") => {
            let items: Vec<_> =
                words.split(',').map(|item| read(&schema["items"], item.trim())).collect::<Result<_, _>>()?;
            within(items.len() as f64, "minItems", "maxItems", " of the options").map(|()| items.into())
        }
        _ => within(words.chars().count() as f64, "minLength", "maxLength", " characters long")
            .map(|()| words.into()),
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
