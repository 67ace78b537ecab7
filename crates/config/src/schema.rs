//! The shape of a settings file, from which come its JSON Schema and the check for keys that drover does not know.

mod keys;

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::{Dialect, Layer};

/// A name, its value's shape, and what it is for.
struct Key(&'static str, Shape, &'static str);

#[derive(Clone, Copy)]
enum Shape {
    Any,
    Flag,
    False,
    Text,
    Words(&'static [&'static str]),
    /// From this one up.
    Whole(u64),
    Positive,
    /// From 0 to 1.
    Share,
    List(&'static Shape),
    Object(&'static [Key]),
    /// Under one of these names, or under any if there are none.
    Map(&'static [&'static str], &'static Shape),
    Either(&'static [Shape]),
}

/// The JSON Schema of a settings file. It gives each key's usual spelling, and drover takes more.
pub fn settings_schema() -> Value {
    let mut schema = json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "drover's settings",
        "allowComments": true, "allowTrailingCommas": true});
    for (key, value) in keys::FILE.schema().as_object().into_iter().flatten() {
        schema[key] = value.clone();
    }
    schema
}

/// A key that drover ignores, in one of its own files.
pub struct Stray<'a> {
    pub file: &'a Path,
    /// With the keys that it is under, such as `router.pol`.
    pub path: String,
    name: &'a str,
    siblings: &'static [Key],
}

impl<'a> Stray<'a> {
    pub fn all(layers: &'a [Layer]) -> Vec<Self> {
        let mut strays = Vec::new();
        for layer in layers.iter().filter(|layer| layer.dialect == Dialect::Drover && layer.plugin.is_none())
        {
            keys::FILE.strays(&layer.value, &layer.path, &mut Vec::new(), &mut strays);
        }
        strays
    }

    /// The key that it is a slip away from.
    pub fn meant(&self) -> Option<&'static str> {
        let plain = |name: &str| name.replace(['_', '-'], "").to_ascii_lowercase();
        let own = plain(self.name);
        let slips = if own.len() < 6 { 1 } else { 2 };
        let near = self.siblings.iter().filter_map(|Key(name, ..)| {
            let other = Some(plain(name)).filter(|other| other.len().abs_diff(own.len()) <= slips)?;
            Some((strsim::osa_distance(&own, &other), *name)).filter(|(distance, _)| *distance <= slips)
        });
        near.min().map(|(_, name)| name)
    }
}

impl Shape {
    fn schema(self) -> Value {
        match self {
            Self::Any => json!({}),
            Self::Flag => json!({"type": "boolean"}),
            Self::False => json!({"const": false}),
            Self::Text => json!({"type": "string"}),
            Self::Words(words) => json!({"enum": words}),
            Self::Whole(least) => json!({"type": "integer", "minimum": least}),
            Self::Positive => json!({"type": "number", "exclusiveMinimum": 0}),
            Self::Share => json!({"type": "number", "minimum": 0, "maximum": 1}),
            Self::List(item) => json!({"type": "array", "items": item.schema()}),
            Self::Object(keys) => {
                let property = |Key(name, shape, purpose): &Key| {
                    let mut schema = shape.schema();
                    schema["description"] = (*purpose).into();
                    ((*name).to_owned(), schema)
                };
                let properties: Map<_, _> = keys.iter().map(property).collect();
                json!({"type": "object", "properties": properties, "additionalProperties": false})
            }
            Self::Map([], value) => json!({"type": "object", "additionalProperties": value.schema()}),
            Self::Map(names, value) => {
                json!({"type": "object", "propertyNames": {"enum": names}, "additionalProperties": value.schema()})
            }
            Self::Either(shapes) => json!({"anyOf": Value::from_iter(shapes.iter().map(|it| it.schema()))}),
        }
    }

    /// A value of another shape is its reader's to refuse.
    fn strays<'a>(
        self,
        value: &'a Value,
        file: &'a Path,
        above: &mut Vec<&'a str>,
        into: &mut Vec<Stray<'a>>,
    ) {
        match (self, value) {
            (Self::List(item), Value::Array(items)) => {
                items.iter().for_each(|value| item.strays(value, file, above, into));
            }
            (Self::List(item), _) => item.strays(value, file, above, into),
            (Self::Either(shapes), _) => {
                let found = shapes.iter().filter(|shape| shape.may_hold(value)).map(|shape| {
                    let mut found = Vec::new();
                    shape.strays(value, file, above, &mut found);
                    found
                });
                into.extend(found.min_by_key(Vec::len).unwrap_or_default());
            }
            (Self::Map(_, shape), Value::Object(entries)) => {
                for (name, value) in entries {
                    above.push(name);
                    shape.strays(value, file, above, into);
                    above.pop();
                }
            }
            (Self::Object(siblings), Value::Object(entries)) => {
                // Plain JSON has its comments in keys.
                for (name, value) in
                    entries.iter().filter(|(name, _)| !name.starts_with(['$', '/', '_', '#']))
                {
                    above.push(name);
                    match siblings.iter().find(|Key(known, ..)| known.eq_ignore_ascii_case(name)) {
                        Some(Key(_, shape, _)) => shape.strays(value, file, above, into),
                        None => into.push(Stray { file, path: above.join("."), name, siblings }),
                    }
                    above.pop();
                }
            }
            _ => {}
        }
    }

    fn may_hold(self, value: &Value) -> bool {
        matches!((self, value), (Self::Object(_), Value::Object(_)) | (Self::List(_), Value::Array(_)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::hooks::Hooks;
    use crate::interface::Interface;
    use crate::mcp::Servers;
    use crate::permissions::{Anchors, ModelPolicy, Permissions};
    use crate::plugins::Location;
    use crate::{Extensions, MissionSettings, Settings, Sources};

    fn names(shape: Shape) -> Vec<&'static str> {
        match shape {
            Shape::List(inner) | Shape::Map(_, inner) => names(*inner),
            Shape::Either(shapes) => shapes.iter().copied().flat_map(names).collect(),
            Shape::Object(keys) => keys.iter().flat_map(|key| [vec![key.0], names(key.1)].concat()).collect(),
            _ => Vec::new(),
        }
    }

    /// Every reader is run on a file that sets all there is, and the keys that they ask for are noted.
    #[test]
    fn the_table_has_the_keys_that_are_read_and_no_others() {
        let root = &Path::new(env!("CARGO_MANIFEST_DIR")).join("../cli/tests/it/fixtures");
        let (home, file) = (tempfile::tempdir().unwrap(), root.join("settings-1.json"));
        let (home, managed) = (home.path(), Some(file.as_path()));
        let sources = Sources {
            home,
            user_home: None,
            project: home,
            named: None,
            managed,
            trust: true,
            plugin_dirs: &[],
        };
        let settings = Settings::load(&sources).unwrap();
        let layers = settings.layers();
        let permissions =
            Permissions::gather(layers, Anchors { workspace: home, home: None }, false).unwrap();
        assert_eq!(permissions.warnings, [""; 0]);
        let (hooks, servers) = (Hooks::gather(layers), Servers::gather(&settings, &|_| None));
        assert_eq!([hooks.problems, servers.problems, Extensions::find(&settings).problems].concat(), []);
        Interface::of(&settings).unwrap();
        MissionSettings::for_user(layers, "me").unwrap();
        ModelPolicy(layers).check("anthropic/claude", "claude", "https://llm.example.com", true).unwrap();
        for market in ["hub", "git", "local"] {
            Location::declared(layers, market, home).unwrap().unwrap().permitted(layers).ok();
        }
        assert!(Stray::all(layers).is_empty(), "{:?}", Stray::all(layers).first().map(|stray| &stray.path));

        let (asked, table) = (crate::json::ASKED.take(), names(keys::FILE));
        let (asked, table) =
            (BTreeSet::from_iter(asked.iter().map(String::as_str)), BTreeSet::from_iter(table));
        // Names that the file chose, and keys that are looked for only to say that they have no effect.
        let beside =
            ["PreToolUse", "allowedMcpServers", "deniedMcpServers", "git", "headersHelper", "hub", "local"];
        assert_eq!(Vec::from_iter(asked.difference(&table).copied()), beside);
        assert_eq!(Vec::from_iter(table.difference(&asked).copied()), ["$schema", "version"]);
    }
}
