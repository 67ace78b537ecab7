//! Adds servers to drover's own files, removes them, and turns them off.

use std::path::Path;

use serde_json::Value;

use super::{DISABLED, KEY};
use crate::json::get;
use crate::plugins::read_object;
use crate::{SettingsError, edit};

pub const FILE: &str = "mcp.json";

/// # Errors
/// The file is broken, and is left as it is, or it cannot be written.
pub fn add(path: &Path, name: &str, entry: &Value) -> Result<(), SettingsError> {
    edit::set_entry(path, section(path), name, Some(entry))
}

/// # Errors
/// As for [`add`].
pub fn remove(path: &Path, name: &str) -> Result<(), SettingsError> {
    edit::set_entry(path, section(path), name, None)
}

/// Puts a name on the user's list of servers that are off, or takes it off the list. `home` is drover's.
///
/// # Errors
/// As for [`add`].
pub fn switch(home: &Path, name: &str, on: bool) -> Result<(), SettingsError> {
    let change = if on { edit::discard } else { edit::append };
    change(&home.join("settings.json"), DISABLED, &name.into())
}

/// A file of servers alone may have them at its top.
fn section(path: &Path) -> &'static str {
    let is_bare = |file: Value| {
        get(&file, KEY).is_none() && file.as_object().is_some_and(|keys| keys.values().any(Value::is_object))
    };
    if path.ends_with(FILE) && read_object(path).is_ok_and(is_bare) { "" } else { KEY }
}
