//! Builds the declaration of a tool that takes JSON.

use drover_engine::Style;
use drover_protocol::{ToolInput, ToolSpec};
use serde_json::{Value, json};

/// A description file has the terse text as its first paragraph. Later ones add to it.
pub(crate) fn description(file: &str, style: Style) -> String {
    let paragraphs = file.split("\n\n").take(if style.terse { 1 } else { usize::MAX });
    paragraphs.flat_map(str::lines).collect::<Vec<_>>().join(" ")
}

/// `required` and `optional` are objects of properties.
pub(crate) fn spec(name: &str, description: String, required: Value, optional: Value) -> ToolSpec {
    let object =
        |properties| if let Value::Object(properties) = properties { properties } else { Default::default() };
    let mut properties = object(required);
    let required: Vec<String> = properties.keys().cloned().collect();
    properties.extend(object(optional));
    let schema = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec { name: name.to_owned(), description, input: ToolInput::Json { schema } }
}

pub(crate) fn string() -> Value {
    json!({"type": "string"})
}

pub(crate) fn integer() -> Value {
    json!({"type": "integer"})
}

pub(crate) fn boolean() -> Value {
    json!({"type": "boolean"})
}

pub(crate) fn strings() -> Value {
    json!({"type": "array", "items": string()})
}
