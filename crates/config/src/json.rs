//! Reads values from settings as people write them: with comments, in any letter case.

use serde_json::Value;

/// Parses JSON that may have comments and trailing commas. An empty text is `null`.
///
/// # Errors
/// What is wrong, with its line and column.
pub fn parse_json(text: &str) -> Result<Value, String> {
    jsonc_parser::parse_to_serde_value(text, &jsonc_parser::ParseOptions::default())
        .map_err(|error| error.to_string())
}

#[cfg(test)]
thread_local! {
    /// Each key that has been looked for.
    pub(crate) static ASKED: std::cell::RefCell<Vec<String>> = const { std::cell::RefCell::new(Vec::new()) };
}

pub(crate) fn get<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    #[cfg(test)]
    ASKED.with_borrow_mut(|asked| asked.push(key.into()));
    let (_, value) = object.as_object()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?;
    Some(value).filter(|value| !value.is_null())
}

/// Fills `slot` if `object` has the key.
pub(crate) fn set<T>(
    slot: &mut Option<T>,
    object: &Value,
    key: &str,
    expected: &str,
    convert: impl Fn(&Value) -> Option<T>,
) -> Result<(), String> {
    if let Some(value) = get(object, key) {
        *slot = Some(convert(value).ok_or_else(|| format!("`{key}` is {value}, but must be {expected}"))?);
    }
    Ok(())
}

/// The value under a dotted path such as `sandbox.network.allowedDomains`.
pub(crate) fn at<'a>(file: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(file, get)
}

pub(crate) fn flag(file: &Value, path: &str) -> Result<Option<bool>, String> {
    let wrong = |value| format!("`{path}` is {value}, but must be true or false, without quotes");
    at(file, path).map(|value| value.as_bool().ok_or_else(|| wrong(value))).transpose()
}

/// A list's items. One item alone is taken for a list.
pub(crate) fn items<'a>(file: &'a Value, path: &str) -> &'a [Value] {
    match at(file, path) {
        Some(Value::Array(items)) => items,
        Some(item) => std::slice::from_ref(item),
        None => &[],
    }
}

pub(crate) fn texts<'a>(file: &'a Value, path: &str) -> Result<Vec<&'a str>, String> {
    let text = |item: &'a Value| {
        item.as_str()
            .map(str::trim)
            .ok_or_else(|| format!("`{path}` holds {item}, but must be a list of strings"))
    };
    items(file, path).iter().map(text).filter(|text| text != &Ok("")).collect()
}
