//! The terminal interface's settings. The interface itself knows which names and keys are valid.

use serde_json::Value;

use crate::json::{get, set};
use crate::{Settings, SettingsError};

/// What the settings say about the interface.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Interface {
    pub theme: Option<String>,
    pub notifications: Option<String>,
    /// Actions by name, each with the keys that replace its usual ones.
    pub keys: Vec<(String, Vec<String>)>,
}

impl Interface {
    /// The strongest layer wins, for each action on its own.
    ///
    /// # Errors
    /// A value has the wrong form.
    pub fn of(settings: &Settings) -> Result<Self, SettingsError> {
        let mut interface = Self::default();
        for layer in settings.layers().iter().rev() {
            interface.take(&layer.value).map_err(|reason| layer.fault(reason))?;
        }
        Ok(interface)
    }

    fn take(&mut self, file: &Value) -> Result<(), String> {
        set(&mut self.theme, file, "theme", "auto, dark or light", text)?;
        set(&mut self.notifications, file, "notifications", "bell, desktop or off", text)?;
        let Some(keys) = get(file, "keys") else { return Ok(()) };
        let wrong =
            || format!(r#"`keys` is {keys}, but must be like {{"newline": ["ctrl+j", "alt+enter"]}}"#);
        for (action, bound) in keys.as_object().ok_or_else(wrong)? {
            let bound = match bound {
                Value::Null => continue,
                Value::Array(several) => several.iter().map(text).collect(),
                one => text(one).map(|key| vec![key]),
            };
            self.keys.retain(|(earlier, _)| !earlier.eq_ignore_ascii_case(action));
            self.keys.insert(0, (action.clone(), bound.ok_or_else(wrong)?));
        }
        Ok(())
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
