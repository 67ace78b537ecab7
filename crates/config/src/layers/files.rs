//! Reads the files of one folder into layers. Of another tool's settings, only what carries over is kept.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Layer, SettingsError, Source, object};
use crate::dialect::{Dialect, Folder};
use crate::json::{at, get};
use crate::{custom, read_text};

/// In each folder, the stronger first. A file with a key holds only that key's value.
const FILES: [(&str, Option<&str>); 5] = [
    ("settings.local.json", None),
    ("settings.json", None),
    ("hooks.json", Some("hooks")),
    ("hooks/hooks.json", Some("hooks")),
    ("mcp.json", Some("mcpServers")),
];
/// The choice of model, levels of autonomy and the sandbox's switch do not carry over: they mean something else here.
const CARRIED_OVER: [&str; 25] = [
    "customModels",
    "commandAllowlist",
    "commandDenylist",
    "commandBlocklist",
    "permissionRules",
    "toolPermissions",
    "tool-permissions",
    "permissions.allow",
    "permissions.ask",
    "permissions.deny",
    "permissions.additionalDirectories",
    "sandbox.filesystem.allowWrite",
    "sandbox.filesystem.denyWrite",
    "sandbox.filesystem.denyRead",
    "sandbox.network.allowedDomains",
    "sandbox.network.deniedDomains",
    "hooks",
    "hooksDisabled",
    "disableAllHooks",
    "mcpServers",
    "mcpPolicy",
    "disabledMcpjsonServers",
    "enabledPlugins",
    "extraKnownMarketplaces",
    "disabledSkills",
];

/// The layers so far, and the other tools' files that could not be read.
#[derive(Default)]
pub(crate) struct Shelf {
    pub(crate) layers: Vec<Layer>,
    pub(crate) faults: Vec<SettingsError>,
}

impl Shelf {
    /// # Errors
    /// One of drover's own files is broken.
    pub(crate) fn folder(&mut self, Folder { path, dialect, source }: &Folder) -> Result<(), SettingsError> {
        let first = self.layers.len();
        for (name, key) in FILES {
            self.file(
                Layer { dialect: *dialect, ..Layer::new(*source, path.join(name), Value::Null) },
                key,
                false,
            )?;
        }
        if (*dialect, *source) == (Dialect::Droid, Source::User) {
            self.old_droid_models(path.join("config.json"));
        }
        // Droid reads only one of its three places for hooks: `hooks.json`, else the settings, else the old place.
        if *dialect == Dialect::Droid {
            let own = &mut self.layers[first..];
            let rank = |layer: &Layer| match layer.path.strip_prefix(path).unwrap_or(path).to_str() {
                Some("hooks.json") => 0,
                Some("hooks/hooks.json") => 2,
                _ => 1,
            };
            let best = own.iter().filter(|layer| get(&layer.value, "hooks").is_some()).map(rank).min();
            for layer in own.iter_mut().filter(|layer| best.is_some_and(|best| rank(layer) > best)) {
                layer.value.as_object_mut().map(|keys| keys.shift_remove("hooks"));
            }
        }
        Ok(())
    }

    /// Fills `layer` from its file, if there is one. With `key`, the file holds that key's value, wrapped or bare.
    ///
    /// # Errors
    /// It is drover's own, and is broken, or absent though `required`.
    pub(crate) fn file(
        &mut self,
        layer: Layer,
        key: Option<&str>,
        required: bool,
    ) -> Result<(), SettingsError> {
        // A repository's link to a device would be read before anyone has trusted it, and perhaps without end.
        let is_special =
            layer.source == Source::Project && layer.path.metadata().is_ok_and(|file| !file.is_file());
        let text = match if is_special {
            Err(io::Error::other("it is not a regular file"))
        } else {
            read_text(&layer.path)
        } {
            Err(error) if !required && is_absent(&error) => return Ok(()),
            text => text.map_err(|error| error.to_string()),
        };
        let is_own = layer.dialect == Dialect::Drover && layer.plugin.is_none();
        match (text.and_then(|text| object(&text)), key) {
            (Ok(file), Some(key)) => self.layers.push(Layer { value: wrapped(key, &file), ..layer }),
            (Ok(value), None) if is_own => self.layers.push(Layer { value, ..layer }),
            (Ok(file), None) => self.layers.push(Layer { value: carried_over(&file), ..layer }),
            (Err(reason), _) if is_own => return Err(layer.fault(reason)),
            (Err(reason), _) => self.faults.push(layer.fault(reason)),
        }
        Ok(())
    }

    /// Droid once kept its custom models in a file of their own, and still reads it.
    fn old_droid_models(&mut self, path: PathBuf) {
        let layer = Layer { dialect: Dialect::Droid, ..Layer::new(Source::User, path, Value::Null) };
        let text = match read_text(&layer.path) {
            Err(error) if is_absent(&error) => return,
            text => text.map_err(|error| error.to_string()),
        };
        match text.and_then(|text| object(&text)) {
            Ok(file) => self.layers.extend(custom::of_old_file(&file).map(|value| Layer { value, ..layer })),
            Err(reason) => self.faults.push(layer.fault(reason)),
        }
    }

    /// Claude Code keeps the user's MCP servers, for all projects and for each, among much else in one file.
    pub(crate) fn claude_servers(&mut self, path: PathBuf, project: &Path) {
        #[derive(Deserialize, Default)]
        #[serde(default, rename_all = "camelCase")]
        struct Servers {
            mcp_servers: serde_json::Map<String, Value>,
            projects: BTreeMap<PathBuf, Servers>,
        }
        let layer = Layer { dialect: Dialect::Claude, ..Layer::new(Source::User, path, Value::Null) };
        let file = match std::fs::read(&layer.path) {
            Err(error) if is_absent(&error) => return,
            Err(error) => Err(error.to_string()),
            Ok(bytes) => serde_json::from_slice::<Servers>(&bytes).map_err(|error| error.to_string()),
        };
        match file {
            Ok(Servers { mut mcp_servers, mut projects }) => {
                mcp_servers.extend(projects.remove(project).unwrap_or_default().mcp_servers);
                if !mcp_servers.is_empty() {
                    self.layers.push(Layer { value: json!({"mcpServers": mcp_servers}), ..layer });
                }
            }
            Err(reason) => self.faults.push(layer.fault(reason)),
        }
    }
}

pub(crate) fn wrapped(key: &str, file: &Value) -> Value {
    json!({key: get(file, key).unwrap_or(file)})
}

fn carried_over(file: &Value) -> Value {
    let mut kept = json!({});
    for (key, value) in CARRIED_OVER.iter().filter_map(|key| Some((key, at(file, key)?))) {
        key.split('.').fold(&mut kept, |section, name| &mut section[name]).clone_from(value);
    }
    kept
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
