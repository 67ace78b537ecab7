//! Plugins: folders that bundle skills, commands, agents, hooks and MCP servers, in any of three dialects.

mod marketplace;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::marketplace::{Catalogue, Location, Offer};
use crate::dialect::Dialect;
use crate::json::{get, items};
use crate::layers::files::{Shelf, wrapped};
use crate::layers::{Layer, SettingsError, Source, Sources, object};
use crate::read_text;

const FORMAT: u64 = 1;
/// Where `plugin.json` and `marketplace.json` are looked for, in this order.
const MANIFEST_FOLDERS: [(&str, Dialect); 3] = [
    (".claude-plugin", Dialect::Claude),
    (".factory-plugin", Dialect::Droid),
    (".augment-plugin", Dialect::Auggie),
];

/// A plugin's folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plugin {
    pub name: String,
    pub root: PathBuf,
    /// A folder for it to write in, which outlasts updates.
    pub data: PathBuf,
    pub dialect: Dialect,
    pub manifest: Value,
}

/// What `drover plugin` has fetched.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    format: u64,
    pub marketplaces: BTreeMap<String, Fetched>,
    /// By `name@marketplace`.
    pub plugins: BTreeMap<String, Fetched>,
}

/// A marketplace or a plugin on this machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetched {
    /// Relative to the ledger, unless it is a marketplace in a folder of the user's.
    pub folder: PathBuf,
    pub source: Location,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The settings files for which a plugin was installed. It goes when the last of them lets it go.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub settings: BTreeSet<PathBuf>,
}

impl Ledger {
    /// The folder that holds the ledger and all that it lists. `home` is drover's.
    pub fn folder(home: &Path) -> PathBuf {
        home.join("plugins")
    }

    /// # Errors
    /// The file is broken, or is from a later drover.
    pub fn read(home: &Path) -> Result<Self, SettingsError> {
        let path = Self::folder(home).join("installed.json");
        let read = || match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Ok(Self { format: FORMAT, marketplaces: BTreeMap::new(), plugins: BTreeMap::new() })
            }
            Err(error) => Err(error.to_string()),
            Ok(bytes) => match serde_json::from_slice::<Self>(&bytes).map_err(|error| error.to_string())? {
                ledger if ledger.format > FORMAT => Err("a later drover wrote it. Upgrade".into()),
                ledger => Ok(ledger),
            },
        };
        read().map_err(|reason| SettingsError { path: path.clone(), reason })
    }

    /// # Errors
    /// It cannot be written, and is as it was.
    pub fn write(&self, home: &Path) -> std::io::Result<()> {
        crate::edit::replace(&Self::folder(home).join("installed.json"), &serde_json::to_vec_pretty(self)?)
    }
}

impl Plugin {
    /// Without a manifest it is taken for Claude Code's, and is called `name`. `home` is drover's.
    ///
    /// # Errors
    /// It is not a folder, or its manifest is broken.
    pub fn open(root: &Path, name: &str, home: &Path) -> Result<Self, SettingsError> {
        let fault = |path: &Path, reason: String| SettingsError { path: path.into(), reason };
        let root = root.canonicalize().map_err(|error| fault(root, error.to_string()))?;
        if !root.is_dir() {
            return Err(fault(&root, "a plugin is a folder".into()));
        }
        let (manifest, dialect) = match manifest(&root, "plugin.json") {
            Some((path, dialect)) => (read_object(&path)?, dialect),
            None => (Value::Null, Dialect::Claude),
        };
        let name = crate::documents::slug(get(&manifest, "name").and_then(Value::as_str).unwrap_or(name));
        let data = Ledger::folder(home).join("data").join(name.trim_start_matches('.'));
        Ok(Self { name, root, data, dialect, manifest })
    }

    /// Gives the copy of a plugin at `root` the name and the fields that its marketplace has for it.
    ///
    /// # Errors
    /// Its own manifest is broken, or cannot be written.
    pub fn complete(root: &Path, offer: &Offer) -> Result<(), SettingsError> {
        let usual = || root.join(MANIFEST_FOLDERS[0].0).join("plugin.json");
        let path = manifest(root, "plugin.json").map_or_else(usual, |(path, _)| path);
        let own = if path.exists() { read_object(&path)? } else { Value::Null };
        let name = ("name".into(), offer.name.as_str().into());
        let fields = [&offer.manifest, &own].into_iter().filter_map(Value::as_object).flat_map(Clone::clone);
        let whole = Value::Object(fields.chain([name]).collect());
        crate::edit::replace(&path, format!("{whole:#}\n").as_bytes())
            .map_err(|error| SettingsError { path, reason: error.to_string() })
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        get(&self.manifest, key)?.as_str()
    }

    /// The files and folders that the manifest names under `key`. Some manifests list names there, and not paths.
    pub(crate) fn paths(&self, key: &str) -> Vec<PathBuf> {
        let inside = |path: &&Path| {
            path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        let listed =
            items(&self.manifest, key).iter().filter_map(Value::as_str).map(Path::new).filter(inside);
        listed
            .map(|path| self.root.join(path).components().collect::<PathBuf>())
            .filter(|path| path.exists())
            .collect()
    }

    /// The variables that its hooks, servers and texts may use, under each dialect's names.
    pub fn variables(&self) -> Vec<(String, String)> {
        let names = ["DROVER", "CLAUDE", "DROID", "AUGMENT"];
        let of = |suffix: &str, path: &Path| {
            names.map(|name| (format!("{name}_PLUGIN_{suffix}"), path.to_string_lossy().into_owned()))
        };
        [of("ROOT", &self.root), of("DATA", &self.data)].concat()
    }

    /// Its hooks and MCP servers as layers of settings, and the files that could not be read.
    pub fn layers(self: &Arc<Self>, source: Source) -> (Vec<Layer>, Vec<SettingsError>) {
        let mut shelf = Shelf::default();
        let layer = |path: PathBuf, value| Layer {
            dialect: self.dialect,
            plugin: Some(Arc::clone(self)),
            ..Layer::new(source, path, value)
        };
        for (key, usual) in [("hooks", &["hooks/hooks.json"][..]), ("mcpServers", &[".mcp.json", "mcp.json"])]
        {
            let mut files =
                [usual.iter().map(|name| self.root.join(name)).collect(), self.paths(key)].concat();
            files.sort();
            files.dedup();
            for path in files {
                // Only drover's own files are fatal.
                let _ = shelf.file(layer(path, Value::Null), Some(key), false);
            }
            let inline = items(&self.manifest, key).iter().filter(|item| item.is_object());
            shelf.layers.extend(inline.map(|item| layer(self.root.clone(), wrapped(key, item))));
        }
        (shelf.layers, shelf.faults)
    }
}

/// The first of the dialects' manifests of this name that `root` has.
fn manifest(root: &Path, name: &str) -> Option<(PathBuf, Dialect)> {
    let mut paths = MANIFEST_FOLDERS.iter().map(|(folder, dialect)| (root.join(folder).join(name), *dialect));
    paths.find(|(path, _)| path.is_file())
}

pub(crate) fn read_object(path: &Path) -> Result<Value, SettingsError> {
    let text = read_text(path).map_err(|error| error.to_string());
    text.and_then(|text| object(&text)).map_err(|reason| SettingsError { path: path.into(), reason })
}

/// Each plugin that the settings mention, with whether it is on and the layer that has the last word on that.
pub fn switches(layers: &[Layer]) -> BTreeMap<&str, (bool, &Layer)> {
    let mut switches = BTreeMap::new();
    for layer in layers {
        for (id, on) in get(&layer.value, "enabledPlugins").and_then(Value::as_object).into_iter().flatten() {
            // What is not plainly on, such as `"false"`, is off. Claude Code also takes a list of versions.
            switches.entry(id.as_str()).or_insert((*on == true || *on == "true" || on.is_array(), layer));
        }
    }
    switches
}

/// Opens the plugins that are on, and adds their layers to `shelf`.
///
/// # Errors
/// One that `--plugin-dir` names cannot be opened.
pub(crate) fn load(shelf: &mut Shelf, sources: &Sources) -> Result<Vec<Arc<Plugin>>, SettingsError> {
    let mut found = Vec::new();
    for root in sources.plugin_dirs {
        let name =
            root.canonicalize().ok().and_then(|real| Some(real.file_name()?.to_string_lossy().into_owned()));
        found.push((Plugin::open(root, &name.unwrap_or_default(), sources.home)?, Source::Named));
    }
    let mut ledger = None;
    for (id, (_, layer)) in switches(&shelf.layers).into_iter().filter(|(_, (on, _))| *on) {
        let ledger = ledger
            .get_or_insert_with(|| Ledger::read(sources.home).map_err(|fault| shelf.faults.push(fault)));
        let own = ledger.as_ref().ok().and_then(|ledger| ledger.plugins.get(id));
        let root = own.map(|own| Ledger::folder(sources.home).join(&own.folder));
        let opened =
            match root.or_else(|| installed_by_another(id, layer, sources)) {
                Some(root) => Plugin::open(&root, id.split('@').next().unwrap_or(id), sources.home),
                None => Err(layer
                    .fault(format!("the plugin {id} is not installed. Run `drover plugin install {id}`"))),
            };
        match opened {
            Ok(plugin) if found.iter().any(|(known, _)| known.name == plugin.name) => {}
            Ok(plugin) => found.push((plugin, layer.source)),
            Err(fault) => shelf.faults.push(fault),
        }
    }
    let mut plugins = Vec::new();
    for (plugin, source) in found {
        let plugin = Arc::new(plugin);
        let (layers, faults) = plugin.layers(source);
        shelf.layers.extend(layers);
        shelf.faults.extend(faults);
        plugins.push(plugin);
    }
    Ok(plugins)
}

/// Claude Code and Droid each list what they have installed, with one record or several for a plugin.
fn installed_by_another(id: &str, layer: &Layer, sources: &Sources) -> Option<PathBuf> {
    let folder = layer.path.parent()?.file_name().filter(|_| layer.dialect != Dialect::Drover)?;
    let list = read_object(&sources.user_home?.join(folder).join("plugins/installed_plugins.json")).ok()?;
    let records = get(&list, "plugins")?.get(id)?;
    let records = records.as_array().map_or(std::slice::from_ref(records), Vec::as_slice);
    records
        .iter()
        .filter_map(|record| get(record, "installPath")?.as_str())
        .map(PathBuf::from)
        .find(|path| path.is_dir())
}
