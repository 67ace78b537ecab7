//! What an editor lets its user choose: a mode, a model, and slash commands.

use drover_protocol::{Autonomy, ClientMessage, Extension, Status};
use drover_sdk::Result;
use serde_json::{Value, json};

use super::input::invalid;

const SPEC: &str = "spec";
const LEVELS: [(Autonomy, &str, &str); 4] = [
    (Autonomy::Off, "Ask first", "Reads freely, and asks before any change"),
    (Autonomy::Low, "Auto: low", "Also edits files in the project"),
    (Autonomy::Medium, "Auto: medium", "Also builds, tests, installs and commits"),
    (Autonomy::High, "Auto: high", "Also pushes, deploys and migrates"),
];
pub(super) const COMPACT: &str = "/compact";

pub(super) fn mode(status: &Status) -> &'static str {
    if status.spec_mode { SPEC } else { status.autonomy.name() }
}

/// Each with its id under `key`.
fn modes(status: &Status, key: &str) -> Vec<Value> {
    let levels = LEVELS.into_iter().filter(|(level, ..)| *level <= status.autonomy_cap);
    let all = [(SPEC, "Spec", "Plans first, and changes nothing until you approve")]
        .into_iter()
        .chain(levels.map(|(level, name, about)| (level.name(), name, about)));
    all.map(|(id, name, description)| json!({key: id, "name": name, "description": description})).collect()
}

pub(super) fn mode_state(status: &Status) -> Value {
    json!({"currentModeId": mode(status), "availableModes": modes(status, "id")})
}

pub(super) fn options(status: &Status, models: &[String]) -> Value {
    let own = Some(&status.model).filter(|own| !models.contains(own));
    let models = own.into_iter().chain(models).map(|model| json!({"value": model, "name": model})).collect();
    let select = |id, name, value: &str, options: Vec<Value>| json!({"id": id, "name": name, "category": id, "type": "select", "currentValue": value, "options": options});
    json!([
        select("mode", "Mode", mode(status), modes(status, "value")),
        select("model", "Model", &status.model, models)
    ])
}

/// The messages that give an option this value.
pub(super) fn change(status: &Status, option: &str, value: String) -> Result<Vec<ClientMessage>> {
    let level = LEVELS.into_iter().map(|(level, ..)| level).find(|level| level.name() == value);
    match (option, level.filter(|level| *level <= status.autonomy_cap)) {
        ("model", _) => Ok(vec![ClientMessage::SetModel { model: value, effort: None }]),
        ("mode", Some(level)) => {
            Ok(vec![ClientMessage::SetAutonomy(level), ClientMessage::SetSpecMode(false)])
        }
        ("mode", None) if value == SPEC => Ok(vec![ClientMessage::SetSpecMode(true)]),
        ("mode", None) => Err(invalid(format!("there is no mode {value:?}"))),
        _ => Err(invalid(format!("there is no option {option:?}"))),
    }
}

pub(super) fn commands(extensions: impl Iterator<Item = Extension>) -> Value {
    let compact = Extension {
        name: COMPACT[1..].into(),
        description: "Replace the history with a summary".into(),
        arguments: Some("what the summary should dwell on".into()),
        ..Extension::default()
    };
    let offer = |Extension { name, description, arguments, .. }| {
        let input = Some(arguments?).filter(|hint| !hint.is_empty()).map(|hint| json!({"hint": hint}));
        Some(json!({"name": name, "description": description, "input": input}))
    };
    let offers: Vec<_> = [compact].into_iter().chain(extensions).filter_map(offer).collect();
    json!({"sessionUpdate": "available_commands_update", "availableCommands": offers})
}
