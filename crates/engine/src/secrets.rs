//! Keeps stored secrets out of results and entries, and their placeholders out of the user's files.

use std::borrow::Cow;
use std::io;

use drover_host::LINE_CUT;
use drover_protocol::{Autonomy, Call, CallInput, Effect, Event};
use drover_shield::{Known, Mask, placeholder_in};
use serde_json::Value;

use crate::Output;

/// The fields of an entry that hold drover's or a provider's own names for things. A secret that is a common word
/// could match one, and masking it would break the log.
const BOOKKEEPING: [&str; 24] = [
    "type",
    "id",
    "parent",
    "kind",
    "outcome",
    "cause",
    "status",
    "finish",
    "role",
    "name",
    "model",
    "profile",
    "risk",
    "level",
    "effort",
    "cwd",
    "path",
    "digest",
    "blob",
    "media_type",
    "call_id",
    "signature",
    "encrypted_content",
    "tools",
];
/// Below these, every field is the model's own.
const FREE: [&str; 2] = ["input", "arguments"];

pub(crate) fn mask_output(mask: &Mask, output: &mut Output) {
    if mask.is_empty() {
        return;
    }
    output.text = mask.cut_text(&output.text, LINE_CUT).into();
    output.value.iter_mut().for_each(|value| mask_strings(mask, value, &[]));
    if output.pictures.extract_if(.., |picture| mask.is_in(&picture.bytes)).count() > 0 {
        output.text += "\n[The picture is withheld, since its file holds a stored secret.]";
    }
}

/// # Errors
/// A value is one of the words of the log's own format.
pub(crate) fn mask_event(mask: &Mask, event: Event) -> io::Result<Event> {
    if mask.is_empty()
        || matches!(event, Event::Marked { .. } | Event::Changed { .. } | Event::Repaired { .. })
    {
        return Ok(event);
    }
    let written = serde_json::to_value(&event)?;
    let mut masked = written.clone();
    mask_strings(mask, &mut masked, &BOOKKEEPING);
    if masked == written {
        return Ok(event);
    }
    serde_json::from_value(masked).map_err(|error| {
        io::Error::other(format!("a stored secret is a word that the log needs ({error}). Remove it"))
    })
}

fn mask_strings(mask: &Mask, value: &mut Value, spared: &[&str]) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(masked) = mask.cut_text(text, LINE_CUT) {
                *text = masked;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| mask_strings(mask, item, spared)),
        Value::Object(fields) => {
            for (key, field) in fields.iter_mut().filter(|(key, _)| !spared.contains(&key.as_str())) {
                mask_strings(mask, field, if FREE.contains(&key.as_str()) { &[] } else { spared });
            }
        }
        _ => {}
    }
}

/// Why a call must not run, if it could write a placeholder where the value was. Any name counts, since the history
/// may hold the placeholder of a secret that has been removed.
pub(crate) fn objection(known: &Known, call: &Call, effects: &[Effect]) -> Option<String> {
    let may_write = |effect: &Effect| {
        matches!(
            effect,
            Effect::Write { .. }
                | Effect::Run { .. }
                | Effect::Type { .. }
                | Effect::Mcp { risk: Autonomy::Medium | Autonomy::High, .. }
        )
    };
    let text = match &call.input {
        _ if !known.in_use || !effects.iter().any(may_write) => return None,
        CallInput::Json(arguments) => Cow::Owned(arguments.to_string()),
        CallInput::Text(text) | CallInput::Broken(text) => Cow::Borrowed(text.as_str()),
    };
    placeholder_in(&text).map(|placeholder| {
        format!(
            "{placeholder} only stands for a value that you cannot see, and writing it would lose that value. \
            Edit around it, with text that leaves it out, or use the secret's variable in a command."
        )
    })
}

/// What the model is told of the secrets, if there are any.
pub(crate) fn introduce(options: &crate::Options) -> Option<String> {
    let known = options.secrets.now();
    let names = Vec::from_iter(known.names().filter(|name| options.lends(name))).join(", ");
    (!names.is_empty()).then(|| {
        format!(
            "<secrets>\n{names}\nA command that mentions one of these names gets it as an environment variable. \
            Wherever its value occurs, you see [secret:NAME] instead.\n</secrets>"
        )
    })
}
