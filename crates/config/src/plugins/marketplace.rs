//! A marketplace's catalogue, and the places that it and its plugins come from.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{manifest, read_object};
use crate::json::{at, get, items};
use crate::layers::{Layer, Source};

/// What a catalogue's entry may say in place of the plugin's own manifest.
const MANIFEST_KEYS: [&str; 8] =
    ["description", "version", "strict", "skills", "commands", "agents", "hooks", "mcpServers"];

/// Where a marketplace or a plugin is fetched from. It is written as the other tools' settings write it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "source")]
pub enum Location {
    #[serde(rename = "local")]
    Folder { path: PathBuf },
    #[serde(rename = "url")]
    Git {
        url: String,
        #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
        reference: Option<String>,
        /// The commit that it must be at.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sha: Option<String>,
        /// A folder within the repository.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        path: Option<PathBuf>,
    },
}

/// A `marketplace.json`.
#[derive(Debug)]
pub struct Catalogue {
    pub name: String,
    pub offers: Vec<Offer>,
}

/// A plugin in a catalogue.
#[derive(Debug)]
pub struct Offer {
    pub name: String,
    pub description: String,
    /// A folder is relative to the marketplace's.
    pub location: Result<Location, String>,
    /// Fields for the plugin's manifest, where that has none.
    pub manifest: Value,
}

impl Location {
    /// A folder, `owner/repo` on GitHub or a git URL. The last two may end in `#branch`, `#tag` or `#commit`.
    ///
    /// # Errors
    /// It is none of those.
    pub fn typed(text: &str) -> Result<Self, String> {
        if let Some(path) = Path::new(text).canonicalize().ok().filter(|path| path.is_dir()) {
            return Ok(Self::Folder { path });
        }
        let (place, name) = text.rsplit_once('#').map_or((text, None), |(place, name)| (place, Some(name)));
        let key = if name.is_some_and(is_commit) { "sha" } else { "ref" };
        match place.split('/').collect::<Vec<_>>()[..] {
            _ if place.contains(':') => Self::read(&json!({"source": "url", "url": place, key: name})),
            [owner, repo] if is_name(owner) && is_name(repo) => {
                Self::read(&json!({"source": "github", "repo": place, key: name}))
            }
            _ => Err(format!("{text} is not a folder, a git URL or OWNER/REPO")),
        }
    }

    fn read(value: &Value) -> Result<Self, String> {
        let text = |key| get(value, key).and_then(Value::as_str).map(str::to_owned);
        let needed = |key| text(key).ok_or_else(|| format!("its source needs a `{key}`"));
        let url = match (value, text("source").unwrap_or_default().to_ascii_lowercase().as_str()) {
            (Value::String(path), _) => return Ok(Self::Folder { path: path.into() }),
            (_, "local" | "directory") => return Ok(Self::Folder { path: needed("path")?.into() }),
            (_, "github") => needed("repo")?,
            (_, "url" | "git" | "git-subdir") => needed("url")?,
            (_, "") => return Err("it has no `source`".into()),
            (_, other) => {
                return Err(format!("its source is {other}, and drover fetches only from git and folders"));
            }
        };
        let url =
            if url.contains(':') || url.starts_with('/') { url } else { format!("https://github.com/{url}") };
        match text("sha") {
            Some(sha) if !is_commit(&sha) => {
                Err(format!("its `sha` is {sha}, but must be a whole commit id"))
            }
            sha => Ok(Self::Git { url, reference: text("ref"), sha, path: text("path").map(PathBuf::from) }),
        }
    }

    /// What `extraKnownMarketplaces` says of the marketplace of this name. `project` is the workspace's root.
    pub fn declared(layers: &[Layer], name: &str, project: &Path) -> Option<Result<Self, String>> {
        let source = layers
            .iter()
            .find_map(|layer| get(get(get(&layer.value, "extraKnownMarketplaces")?, name)?, "source"))?;
        Some(Self::read(source).map(|location| match location {
            Self::Folder { path } => Self::Folder { path: project.join(path).components().collect() },
            git => git,
        }))
    }

    /// # Errors
    /// A managed file has `strictKnownMarketplaces`, and this marketplace is not among them.
    pub fn permitted(&self, layers: &[Layer]) -> Result<(), String> {
        const KEY: &str = "strictKnownMarketplaces";
        let admits = |listed: Self| match (&listed, self) {
            (
                Self::Git { url, reference, sha, .. },
                Self::Git { url: own, reference: branch, sha: commit, .. },
            ) => {
                url.trim_end_matches(".git") == own.trim_end_matches(".git")
                    && (reference.is_none() || reference == branch)
                    && (sha.is_none() && (reference.is_none() || commit.is_none()) || sha == commit)
            }
            _ => listed == *self,
        };
        let mut strict =
            layers.iter().filter(|layer| layer.source == Source::Managed && get(&layer.value, KEY).is_some());
        match strict.find(|layer| !items(&layer.value, KEY).iter().flat_map(Self::read).any(admits)) {
            Some(layer) => Err(format!("{self} is not among the `{KEY}` of {}", layer.path.display())),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder { path } => path.display().fmt(f),
            Self::Git { url, reference, sha, .. } => {
                write!(
                    f,
                    "{url}{}",
                    sha.as_ref().or(reference.as_ref()).map(|name| format!("#{name}")).unwrap_or_default()
                )
            }
        }
    }
}

impl Catalogue {
    /// # Errors
    /// `root` has no catalogue, or a broken one.
    pub fn read(root: &Path) -> Result<Self, String> {
        let (path, _) = manifest(root, "marketplace.json")
            .ok_or("it has no marketplace.json in .claude-plugin, .factory-plugin or .augment-plugin")?;
        let file = read_object(&path)
            .map_err(|fault| format!("its marketplace.json is broken: {}", fault.reason))?;
        let text = |object, key| at(object, key).and_then(Value::as_str).unwrap_or_default();
        let name = |object, whose: &str| match text(object, "name") {
            name if is_name(name) => Ok(name.to_owned()),
            name => Err(format!("{whose} `name` is {name:?}, but must be letters, digits, `-`, `_` and `.`")),
        };
        let offer = |entry| {
            let location =
                name(entry, "its").and_then(|_| Location::read(get(entry, "source").unwrap_or(&Value::Null)));
            let location = location.map(|location| match location {
                Location::Folder { path } if !path.starts_with(".") => {
                    Location::Folder { path: Path::new(text(&file, "metadata.pluginRoot")).join(path) }
                }
                other => other,
            });
            let fields = MANIFEST_KEYS.iter().filter_map(|&key| Some((key, get(entry, key)?.clone())));
            Offer {
                name: text(entry, "name").into(),
                description: text(entry, "description").into(),
                location,
                manifest: fields.collect(),
            }
        };
        Ok(Self { name: name(&file, "its")?, offers: items(&file, "plugins").iter().map(offer).collect() })
    }
}

/// It becomes part of a folder's name.
fn is_name(text: &str) -> bool {
    (1..=100).contains(&text.len())
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.chars().all(|c| c.is_ascii_hexdigit())
}
