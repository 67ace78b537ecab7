//! Droid's dialect: three lists of commands, and `permissionRules`.

use std::collections::BTreeSet;

use drover_policy::{CommandPattern, Ruling, Target};
use serde_json::Value;

use super::Reader;
use crate::json::{at, flag, get, items, texts};
use crate::layers::Source;

const LISTS: [(&str, Ruling); 3] = [
    ("commandAllowlist", Ruling::Allow),
    ("commandDenylist", Ruling::Ask),
    ("commandBlocklist", Ruling::Deny),
];

impl Reader<'_> {
    /// `owned` holds the ids that stronger layers have taken.
    pub(super) fn droid(&mut self, owned: &mut BTreeSet<String>) -> Result<(), String> {
        let layer = self.layer;
        for (key, ruling) in LISTS {
            for entry in texts(&layer.value, key)? {
                self.add(
                    ruling.clone(),
                    Target::Command(CommandPattern::listed(entry, self.anchors.home)),
                    entry,
                    key,
                );
            }
        }
        let rules =
            if get(&layer.value, "permissionRules").is_some_and(Value::is_array) { "" } else { ".rules" };
        for rule in items(&layer.value, &format!("permissionRules{rules}")) {
            let id = get(rule, "id").and_then(Value::as_str).unwrap_or_default();
            match prefix_rule(rule) {
                // The weaker of two layers can still restrict.
                Ok(Some((Ruling::Allow, _))) if owned.contains(id) => {}
                Ok(Some((ruling, pattern))) => {
                    let reason = get(rule, "reason").and_then(Value::as_str);
                    let key = reason
                        .map_or("permissionRules".into(), |reason| format!("permissionRules ({reason})"));
                    self.add(ruling, Target::Command(pattern), id, &key);
                }
                Ok(None) => {}
                Err(reason) if layer.source == Source::Managed => {
                    return Err(format!("the rule `{id}` {reason}"));
                }
                Err(reason) => self
                    .into
                    .warnings
                    .push(format!("the rule `{id}` in {} is skipped: it {reason}", layer.path.display())),
            }
            owned.extend((!id.is_empty()).then(|| id.to_owned()));
        }
        Ok(())
    }
}

/// Nothing when it is switched off.
fn prefix_rule(rule: &Value) -> Result<Option<(Ruling, CommandPattern)>, String> {
    if flag(rule, "enabled")? == Some(false) {
        return Ok(None);
    }
    let ruling = match get(rule, "decision").and_then(Value::as_str).map(str::to_ascii_lowercase).as_deref() {
        Some("allow") => Ruling::Allow,
        Some("ask") => Ruling::Ask,
        Some("block") => Ruling::Deny,
        _ => return Err("needs a `decision` of allow, ask or block".into()),
    };
    let word = |word: &Value| match word {
        Value::Array(choices) => choices.iter().map(|choice| Some(choice.as_str()?.to_owned())).collect(),
        word => Some(vec![word.as_str()?.to_owned()]),
    };
    let words = at(rule, "match.prefix").and_then(Value::as_array).filter(|words| !words.is_empty());
    let words = words.and_then(|words| words.iter().map(word).collect());
    let pattern = CommandPattern::prefix(words.ok_or("needs `match.prefix`, a list of words")?);
    for (key, expected) in [("tests.match", true), ("tests.noMatch", false)] {
        if let Some(command) =
            texts(rule, key)?.into_iter().find(|command| pattern.accepts(command) != expected)
        {
            return Err(format!("fails its own `{key}` on `{command}`"));
        }
    }
    Ok(Some((ruling, pattern)))
}
