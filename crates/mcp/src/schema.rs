//! Rewrites a tool's JSON Schema in the part of the language that every provider takes.
//!
//! The result may allow more than the original, never less. The server checks the arguments itself.

use serde_json::{Map, Value, json};

const LARGEST: usize = 60_000;
/// References can multiply a small schema without end. Past this many, they stand for any value.
const MOST_REFERENCES: usize = 200;
const DEEPEST: usize = 24;
const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "array", "object", "null"];
const TEXTS: [&str; 3] = ["description", "format", "pattern"];
const NUMBERS: [&str; 9] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];

type Object = Map<String, Value>;

/// # Errors
/// Why no provider would take it, as a clause.
pub(crate) fn adapt(schema: &Value) -> Result<Value, String> {
    if !matches!(schema, Value::Object(_) | Value::Null | Value::Bool(true)) {
        return Err("its schema is not an object".into());
    }
    let mut root = Rewrite { root: schema, open: vec!["#"], references: 0 }.node(schema, 0);
    if !may_be_object(&root) {
        return Err("its arguments are not an object".into());
    }
    flatten(&mut root);
    let mut adapted = Object::from_iter([("type".into(), "object".into()), ("properties".into(), json!({}))]);
    let kept = ["properties", "required", "additionalProperties", "description"];
    adapted.extend(root.into_iter().filter(|(key, _)| kept.contains(&key.as_str())));
    let adapted = Value::from(adapted);
    match adapted.to_string().len() {
        ..=LARGEST => Ok(adapted),
        _ => Err(format!("its schema is larger than {LARGEST} bytes")),
    }
}

struct Rewrite<'a> {
    root: &'a Value,
    /// The references that are being followed.
    open: Vec<&'a str>,
    references: usize,
}

impl<'a> Rewrite<'a> {
    fn node(&mut self, schema: &'a Value, depth: usize) -> Object {
        let mut node = Object::new();
        if depth > DEEPEST {
            return node;
        }
        let mut keep = |key: &str, fits: fn(&Value) -> bool| {
            node.extend(
                schema.get(key).filter(|value| fits(value)).map(|value| (key.to_owned(), value.clone())),
            );
        };
        TEXTS.iter().for_each(|key| keep(key, Value::is_string));
        NUMBERS.iter().for_each(|key| keep(key, Value::is_number));
        keep("default", |value| !value.is_null());
        keep("enum", |value| value.as_array().is_some_and(|values| !values.is_empty()));
        node.extend(schema.get("const").map(|value| ("enum".into(), json!([value]))));
        self.children(schema, depth, &mut node);
        let alternatives =
            ["anyOf", "oneOf"].iter().find_map(|key| schema[key].as_array().filter(|all| !all.is_empty()));
        if let Some(alternatives) = alternatives {
            let all = alternatives.iter().map(|one| Value::from(self.node(one, depth + 1)));
            node.insert("anyOf".into(), all.collect());
        }
        set_type(&schema["type"], &mut node);
        if let Some(reference) = schema["$ref"].as_str() {
            merge(&mut node, self.referred(reference, depth));
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            merge(&mut node, self.node(part, depth + 1));
        }
        if node.get("type").is_some_and(|kind| kind == "array") {
            node.entry("items").or_insert(json!({}));
        }
        node
    }

    fn children(&mut self, schema: &'a Value, depth: usize, node: &mut Object) {
        if let Some(properties) = schema["properties"].as_object() {
            let all = properties
                .iter()
                .map(|(name, property)| (name.clone(), Value::from(self.node(property, depth + 1))));
            node.insert("properties".into(), all.collect());
        }
        if let Some(names) = schema["required"].as_array() {
            merge(
                node,
                Object::from_iter([(
                    "required".into(),
                    names.iter().filter(|name| name.is_string()).cloned().collect(),
                )]),
            );
        }
        if schema["items"].is_object() && schema.get("prefixItems").is_none() {
            node.insert("items".into(), self.node(&schema["items"], depth + 1).into());
        }
        // With the other ways to allow a property gone, this one would forbid too much.
        if ["patternProperties", "anyOf", "oneOf", "allOf"].iter().all(|key| schema.get(key).is_none()) {
            match &schema["additionalProperties"] {
                others @ Value::Object(_) => {
                    node.insert("additionalProperties".into(), self.node(others, depth + 1).into())
                }
                others @ Value::Bool(_) => node.insert("additionalProperties".into(), others.clone()),
                _ => None,
            };
        }
    }

    /// Only what is in the schema itself is followed. Nothing is ever fetched.
    fn referred(&mut self, reference: &'a str, depth: usize) -> Object {
        let Some(target) = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer)) else {
            return Object::new();
        };
        self.references += 1;
        if self.open.contains(&reference) || self.references > MOST_REFERENCES {
            let mut outline = Object::new();
            outline.extend(
                target.get("type").filter(|kind| *kind == "object").map(|kind| ("type".into(), kind.clone())),
            );
            return outline;
        }
        self.open.push(reference);
        let node = self.node(target, depth + 1);
        self.open.pop();
        node
    }
}

/// Several types become alternatives.
fn set_type(written: &Value, node: &mut Object) {
    let listed = written.as_array().map_or(std::slice::from_ref(written), Vec::as_slice);
    let kinds: Vec<_> = TYPES.into_iter().filter(|kind| listed.iter().any(|own| own == kind)).collect();
    match kinds[..] {
        [kind] => drop(node.insert("type".into(), kind.into())),
        [_, _, ..] if !node.contains_key("anyOf") => {
            let mut one = |kind: &str| {
                let mut one = Object::from_iter([("type".into(), kind.into())]);
                let own: &[&str] =
                    if kind == "object" { &["properties", "required", "additionalProperties"] } else { &[] };
                one.extend(own.iter().filter_map(|key| node.shift_remove_entry(*key)));
                one.extend(
                    (kind == "array")
                        .then(|| ("items".into(), node.shift_remove("items").unwrap_or(json!({})))),
                );
                Value::from(one)
            };
            let all = kinds.iter().map(|kind| one(kind)).collect();
            node.insert("anyOf".into(), all);
        }
        _ => {}
    }
}

/// Adds what `part` says to `node`, whose own words come first.
fn merge(node: &mut Object, mut part: Object) {
    if node.contains_key("properties") && part.contains_key("properties") {
        node.shift_remove("additionalProperties");
        part.shift_remove("additionalProperties");
    }
    for (key, value) in part {
        match (key.as_str(), node.get_mut(&key), value) {
            ("properties", Some(Value::Object(own)), Value::Object(more)) => {
                more.into_iter().for_each(|(name, property)| _ = own.entry(name).or_insert(property));
            }
            ("required", own, Value::Array(more)) => {
                let mut names = own.and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
                more.into_iter().for_each(|name| names.extend((!names.contains(&name)).then_some(name)));
                node.insert(key, names.into());
            }
            (_, Some(_), _) => {}
            (_, None, value) => drop(node.insert(key, value)),
        }
    }
}

fn may_be_object(node: &Object) -> bool {
    let mut alternatives =
        node.get("anyOf").and_then(Value::as_array).map(|all| all.iter().filter_map(Value::as_object));
    node.get("type").is_none_or(|kind| kind == "object")
        && alternatives.as_mut().is_none_or(|all| all.any(may_be_object))
}

/// Makes one object of alternatives. It has the properties of all, and requires what all require.
fn flatten(node: &mut Object) {
    let Some(Value::Array(all)) = node.shift_remove("anyOf") else { return };
    let mut all: Vec<Object> =
        all.iter().filter_map(Value::as_object).filter(|one| may_be_object(one)).cloned().collect();
    all.iter_mut().for_each(flatten);
    let required = |one: &Object| one.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let mut common = all.first().map(required).unwrap_or_default();
    common.retain(|name| all.iter().all(|one| required(one).contains(name)));
    let mut properties = Object::new();
    for (name, property) in all.iter().filter_map(|one| one.get("properties")?.as_object()).flatten() {
        let Value::Array(forms) = properties.entry(name).or_insert(json!([])) else { continue };
        forms.extend((!forms.contains(property)).then(|| property.clone()));
    }
    for forms in properties.values_mut() {
        *forms = if forms.get(1).is_none() { forms[0].take() } else { json!({"anyOf": forms.take()}) };
    }
    let mut whole = Object::from_iter([("properties".into(), properties.into())]);
    if all.len() > 1 && all.iter().all(|one| required(one).len() > common.len()) {
        let names = |one| required(one).iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" and ");
        let ways = all.iter().map(names).collect::<Vec<_>>().join(", or ");
        whole.insert("description".into(), format!("Give {ways}.").into());
    }
    whole.extend((!common.is_empty()).then(|| ("required".into(), common.into())));
    merge(node, whole);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schemas_are_rewritten() {
        let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
        let object = |properties: Value| json!({"type": "object", "properties": properties});
        let cases = [
            (Value::Null, object(json!({}))),
            (json!({"type": ["object", "null"], "properties": {"a": text}}), object(json!({"a": text}))),
            (
                json!({"$schema": "x", "properties": {"a": {"type": ["string", "null"], "x-order": 1, "required": true}}}),
                object(json!({"a": {"anyOf": [text, {"type": "null"}]}})),
            ),
            (
                json!({"anyOf": [{"properties": {"id": number, "v": text}, "required": ["id", "v"]},
                    {"properties": {"name": text, "v": number}, "required": ["name", "v"]}]}),
                json!({"type": "object", "properties": {"id": number, "v": {"anyOf": [text, number]}, "name": text},
                    "description": "Give id and v, or name and v.", "required": ["v"]}),
            ),
            (
                json!({"allOf": [{"properties": {"a": text}, "additionalProperties": false}, {"$ref": "#/$defs/b"}],
                    "$defs": {"b": {"properties": {"b": number}, "required": ["b"]}}}),
                json!({"type": "object", "properties": {"a": text, "b": number}, "required": ["b"]}),
            ),
            (
                json!({"$ref": "#/definitions/tree", "definitions": {"tree": object(json!({"left": {"$ref": "#/definitions/tree"}}))}}),
                object(json!({"left": {"type": "object"}})),
            ),
            (
                object(
                    json!({"far": {"$ref": "https://example.com/s.json", "description": "d"}, "any": true}),
                ),
                object(json!({"far": {"description": "d"}, "any": {}})),
            ),
            (
                object(
                    json!({"pair": {"type": "array", "items": [text, number]}, "n": {"const": 1, "exclusiveMinimum": true}}),
                ),
                object(json!({"pair": {"type": "array", "items": {}}, "n": {"enum": [1]}})),
            ),
        ];
        for (written, adapted) in cases {
            assert_eq!(adapt(&written), Ok(adapted), "{written}");
        }
    }

    #[test]
    fn what_cannot_be_an_object_is_refused() {
        for written in [
            json!("text"),
            json!({"type": "string"}),
            json!({"oneOf": [{"type": "array"}, {"type": "null"}]}),
        ] {
            assert!(adapt(&written).is_err(), "{written}");
        }
    }

    #[test]
    fn references_that_multiply_are_cut_short() {
        let level = |n: usize| {
            let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
            (
                n.to_string(),
                json!({"type": "object", "properties": {"a": next, "b": next, "c": next, "d": next}}),
            )
        };
        let adapted =
            adapt(&json!({"$ref": "#/$defs/0", "$defs": (0..40).map(level).collect::<Object>()})).unwrap();
        assert_eq!(adapted["properties"]["d"], json!({"type": "object"}));
    }
}
