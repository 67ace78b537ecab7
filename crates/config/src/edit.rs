//! Changes one value in a settings file, and keeps all else in it as the user wrote it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use crate::json::items;
use crate::layers::{SettingsError, object};

/// Sets the value under a dotted key such as `sessionDefaultSettings.model`.
///
/// # Errors
/// The file is broken, and is left as it is, or it cannot be written.
pub fn set(path: &Path, key: &str, value: &Value) -> Result<(), SettingsError> {
    let (section, name) = key.rsplit_once('.').unwrap_or(("", key));
    set_entry(path, section, name, Some(value))
}

/// Sets or removes the entry `name`, which may have dots in it, of the object under the dotted key `section`.
///
/// # Errors
/// As for [`set`].
pub fn set_entry(path: &Path, section: &str, name: &str, value: Option<&Value>) -> Result<(), SettingsError> {
    change(path, section, |_, parent| match (property(parent, name), value) {
        (Some(property), Some(value)) => property.set_value(input(value)),
        (Some(property), None) => property.remove(),
        (None, Some(value)) => drop(parent.append(name, input(value))),
        (None, None) => {}
    })
}

/// Adds an item to the list under a dotted key, unless it is there.
///
/// # Errors
/// As for [`set`].
pub fn append(path: &Path, key: &str, item: &Value) -> Result<(), SettingsError> {
    let (section, name) = key.rsplit_once('.').unwrap_or(("", key));
    change(path, section, |file, parent| {
        let before = items(file, key);
        let whole = || CstInputValue::Array(before.iter().chain([item]).map(input).collect());
        match property(parent, name) {
            _ if before.contains(item) => {}
            Some(property) => match property.array_value() {
                Some(list) => drop(list.append(input(item))),
                None => property.set_value(whole()),
            },
            None => drop(parent.append(name, whole())),
        }
    })
}

/// Takes an item out of the list under a key at the top, if it is there.
pub(crate) fn discard(path: &Path, key: &str, item: &Value) -> Result<(), SettingsError> {
    change(path, "", |file, parent| {
        let before = items(file, key);
        if let Some(property) = property(parent, key).filter(|_| before.contains(item)) {
            property.set_value(CstInputValue::Array(
                before.iter().filter(|own| *own != item).map(input).collect(),
            ));
        }
    })
}

fn change(path: &Path, sections: &str, apply: impl FnOnce(&Value, &CstObject)) -> Result<(), SettingsError> {
    let changed = || -> Result<(), Box<dyn std::error::Error>> {
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // Other sessions save too. The folder is what is locked, since the file is about to be replaced.
        let turn = File::open(folder)?;
        turn.lock()?;
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            bytes => bytes?,
        };
        let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
        if is_garbled {
            return Err("it has characters that cannot be read; save it as UTF-8".into());
        }
        let (file, root) = (object(&text)?, CstRootNode::parse(&text, &ParseOptions::default())?);
        let mut parent = root.object_value_or_set();
        for section in sections.split_terminator('.') {
            let found = property(&parent, section);
            parent =
                found.unwrap_or_else(|| parent.append(section, CstInputValue::Null)).object_value_or_set();
        }
        apply(&file, &parent);
        let mark = if encoding_rs::Encoding::for_bom(&bytes).is_some() { "\u{feff}" } else { "" };
        Ok(replace(path, format!("{mark}{root}").as_bytes())?)
    };
    changed().map_err(|error| SettingsError { path: path.into(), reason: error.to_string() })
}

/// Replaces a file in one step, through a link if it is one.
///
/// # Errors
/// It cannot be written.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    if let Ok(metadata) = path.metadata() {
        file.as_file().set_permissions(metadata.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(io::Error::from)
}

fn property(object: &CstObject, name: &str) -> Option<CstObjectProp> {
    let is_named = |property: &CstObjectProp| {
        property
            .name()
            .and_then(|name| name.decoded_value().ok())
            .is_some_and(|own| own.eq_ignore_ascii_case(name))
    };
    object.properties().into_iter().rfind(is_named)
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(on) => CstInputValue::Bool(*on),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(map) => {
            CstInputValue::Object(map.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}
