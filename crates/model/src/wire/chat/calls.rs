//! Assembles tool calls from fragments whose indexes and ids cannot be trusted.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::wire::string;

/// A call, or a fragment of one. Missing strings are empty.
#[derive(Debug)]
pub(super) struct Draft {
    index: Option<u64>,
    pub(super) id: String,
    pub(super) name: String,
    pub(super) arguments: String,
}

/// Adds a fragment to the call that it continues, or starts a call with it.
pub(super) fn absorb(calls: &mut Vec<Draft>, fragment: &Value) {
    let fragment = Draft::read(fragment);
    let by_index = |call: &Draft| fragment.index.is_some() && call.index == fragment.index;
    let by_id = |call: &Draft| fragment.index.is_none() && fragment.has_id_of(call);
    let known = calls.iter().rposition(|call| by_index(call) || by_id(call));
    let latest = calls.len().checked_sub(1).filter(|&last| {
        // An unseen index starts a call, unless the server just counts its fragments.
        fragment.index.is_none() || (fragment.name.is_empty() && !calls[last].is_whole())
    });
    match known.or(latest).map(|position| &mut calls[position]) {
        Some(call) if fragment.repeats(call) => {}
        Some(call) if !fragment.starts_after(call) => call.extend(fragment),
        _ if fragment.name.is_empty() && fragment.id.is_empty() && fragment.arguments.is_empty() => {}
        _ => calls.push(fragment),
    }
}

impl Draft {
    fn read(fragment: &Value) -> Self {
        let function = &fragment["function"];
        let arguments = match &function["arguments"] {
            object @ Value::Object(_) => Cow::Owned(object.to_string()),
            text => Cow::Borrowed(string(text)),
        };
        Self {
            index: fragment["index"].as_u64(),
            id: string(&fragment["id"]).to_owned(),
            name: string(&function["name"]).to_owned(),
            arguments: arguments.into_owned(),
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    fn has_id_of(&self, call: &Self) -> bool {
        !self.id.is_empty() && self.id == call.id
    }

    /// Some servers send a finished call once more, whole.
    fn repeats(&self, call: &Self) -> bool {
        self.has_id_of(call) && self.name == call.name && self.arguments == call.arguments && call.is_whole()
    }

    /// A new id alone proves nothing, since some servers make one up for every fragment.
    fn starts_after(&self, call: &Self) -> bool {
        if self.name.is_empty() || call.name.is_empty() {
            return false;
        }
        let new_id = !self.id.is_empty() && self.id != call.id;
        let after_whole = call.is_whole() && (new_id || !self.arguments.trim().is_empty());
        let after_bare = new_id && call.arguments.is_empty() && self.arguments.is_empty();
        self.name != call.name || after_whole || after_bare
    }

    fn extend(&mut self, fragment: Self) {
        if self.id.is_empty() {
            self.id = fragment.id;
        }
        if self.name.is_empty() {
            self.name = fragment.name;
        }
        self.arguments.push_str(&fragment.arguments);
    }
}
