//! Checks an answer against the JSON Schema that the user asked for.

use drover_protocol::is_too_deep;
use serde_json::Value;

const MOST_ERRORS: usize = 8;
const LONGEST_ERROR: usize = 300;
const TOO_DEEP: &str = "it nests more than 100 levels deep";

/// Checks that `schema` can be used to validate answers.
///
/// # Errors
/// What is wrong with it.
pub fn check_schema(schema: &Value) -> Result<(), String> {
    if is_too_deep(schema) {
        return Err(TOO_DEEP.into());
    }
    jsonschema::validator_for(schema).map(drop).map_err(|error| describe(&error))
}

/// The answer as a value, or a list of what is wrong with it.
pub(crate) fn validate(schema: &Value, answer: &str) -> Result<Value, String> {
    let value: Value =
        serde_json::from_str(bare_json(answer)).map_err(|error| format!("- it is not JSON: {error}"))?;
    if is_too_deep(&value) {
        return Err(format!("- {TOO_DEEP}"));
    }
    conform(schema, &value).map(|()| value)
}

/// # Errors
/// A list of what is wrong with the value.
pub fn conform(schema: &Value, value: &Value) -> Result<(), String> {
    let validator = jsonschema::validator_for(schema).map_err(|error| describe(&error))?;
    let errors: Vec<_> = validator
        .iter_errors(value)
        .take(MOST_ERRORS)
        .map(|error| format!("- {}", describe(&error)))
        .collect();
    if errors.is_empty() { Ok(()) } else { Err(errors.join("\n")) }
}

/// The JSON in an answer as the model wrote it, so that no number is rounded.
pub fn bare_json(answer: &str) -> &str {
    let is_json = serde_json::from_str::<Value>(answer).is_ok();
    fenced(answer).filter(|_| !is_json).unwrap_or(answer).trim()
}

/// What lies between the first and last Markdown fence, which models add even when told not to.
fn fenced(answer: &str) -> Option<&str> {
    let (_, rest) = answer.split_once("```")?;
    let (_language, rest) = rest.split_once('\n')?;
    Some(rest.rsplit_once("```")?.0)
}

fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    let mut message = error.to_string();
    if message.len() > LONGEST_ERROR {
        // The value at fault comes first in the message, and would crowd out the reason.
        message = error.masked().to_string();
        message.truncate(message.floor_char_boundary(LONGEST_ERROR));
    }
    match error.instance_path().as_str() {
        "" => message,
        path => format!("at {path}: {message}"),
    }
}
