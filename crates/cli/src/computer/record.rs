//! What is kept of each computer: a folder with its address, its key and its host's key.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::exit::Failure;
use crate::{place, terminal};

const FORMAT: u32 = 1;
const RECORD: &str = "computer.json";
const LONGEST_NAME: usize = 63;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Computer {
    format: u32,
    #[serde(skip)]
    pub(super) name: String,
    #[serde(skip)]
    pub(super) folder: PathBuf,
    pub(super) destination: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) relay: Option<Relay>,
    /// The account's home folder there. It is absent until drover has been installed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) home: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Relay {
    pub(super) url: String,
    pub(super) token: String,
}

impl Computer {
    /// Makes its folder and, unless an earlier attempt has left one, its key.
    pub(super) fn prepare(name: &str) -> Result<Self, Failure> {
        let computer =
            Self { format: FORMAT, name: name.into(), folder: folder()?.join(name), ..Self::default() };
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&computer.folder);
        made.map_err(|error| computer.unwritable(&error))?;
        if !computer.key().exists() {
            let mut keygen = Command::new("ssh-keygen");
            keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", &format!("drover-{name}"), "-f"]);
            let status = keygen.arg(computer.key()).stdin(Stdio::null()).status();
            if !status.map_err(|error| super::ssh::missing("ssh-keygen", &error))?.success() {
                return Err(Failure::runtime("ssh-keygen made no key"));
            }
        }
        Ok(computer)
    }

    pub(crate) fn named(name: &str) -> Result<Self, Failure> {
        let unknown =
            || Failure::usage(format!("no computer is named {name}. `drover computer list` shows them"));
        Self::find(name)?.ok_or_else(unknown)
    }

    pub(super) fn find(wanted: &str) -> Result<Option<Self>, Failure> {
        let Ok(name) = name(wanted) else { return Ok(None) };
        let folder = folder()?.join(&name);
        let path = folder.join(RECORD);
        if !path.exists() {
            return Ok(None);
        }
        let text = drover_config::read_text(&path).map_err(|error| Failure::unreadable(&path, error))?;
        let json = drover_config::parse_json(&text).map_err(|reason| Failure::unreadable(&path, reason))?;
        if json["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            return Err(Failure::unreadable(&path, "a newer drover wrote it"));
        }
        let stored = Self::deserialize(json).map_err(|error| Failure::unreadable(&path, error))?;
        Ok(Some(Self { name, folder, ..stored }))
    }

    /// By name. One that cannot be read is left out, with a warning.
    pub(super) fn all() -> Result<Vec<Self>, Failure> {
        let warn = |failure: &Failure| terminal::note(&format!("warning: {}", failure.message));
        let folders = fs::read_dir(folder()?).into_iter().flatten().flatten();
        let mut all: Vec<_> = folders
            .filter_map(|entry| Self::find(entry.file_name().to_str()?).inspect_err(warn).ok()?)
            .collect();
        all.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(all)
    }

    /// Only the user can read it, since it may hold a relay's token.
    pub(super) fn save(&self) -> Result<(), Failure> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
            file.persist(self.folder.join(RECORD)).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| self.unwritable(&error))
    }

    /// Keeps its key, which a machine may hold already, for the next attempt.
    pub(super) fn unlist(&self) {
        for name in [RECORD, super::ssh::KNOWN_HOSTS] {
            let _ = fs::remove_file(self.folder.join(name));
        }
    }

    pub(super) fn forget(&self) -> Result<(), Failure> {
        fs::remove_dir_all(&self.folder).map_err(|error| self.unwritable(&error))
    }

    pub(super) fn key(&self) -> PathBuf {
        self.folder.join("id_ed25519")
    }

    /// As a line of `authorized_keys`.
    pub(super) fn public_key(&self) -> Result<String, Failure> {
        let path = self.key().with_extension("pub");
        let text = fs::read_to_string(&path).map_err(|error| Failure::unreadable(&path, error))?;
        let line = Some(text.trim()).filter(|line| line.starts_with("ssh-") && !line.contains('\n'));
        line.map(Into::into).ok_or_else(|| Failure::unreadable(&path, "it is not a public key"))
    }

    pub(super) fn unwritable(&self, error: &io::Error) -> Failure {
        Failure::runtime(format!("cannot write in {}: {error}", self.folder.display()))
    }
}

fn folder() -> Result<PathBuf, Failure> {
    Ok(place::home()?.join("computers"))
}

/// It is safe as the name of a folder, and as a word in a command.
pub(super) fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let name = (is_plain && text.len() <= LONGEST_NAME).then(|| text.to_ascii_lowercase());
    name.ok_or("a name has up to 63 letters, digits, dots, dashes and underscores, and starts with a letter or digit")
}

/// As ssh takes it, which for one with a port is a URL.
pub(super) fn destination(text: &str) -> Result<String, &'static str> {
    let bare = text.strip_prefix("ssh://").unwrap_or(text);
    let host = bare.rsplit('@').next().unwrap_or_default();
    let is_plain = bare.chars().all(|c| c.is_ascii_alphanumeric() || "@-_.:[]%+".contains(c));
    // An IPv6 address has colons of its own, and brackets if it has a port.
    let has_port = host.matches(':').count() == 1 || host.contains("]:");
    let is_port = |port: &str| port.parse::<std::num::NonZero<u16>>().is_ok();
    if !is_plain
        || host.is_empty()
        || [bare, host].iter().any(|part| part.starts_with(['-', '@']))
        || (has_port && !host.rsplit(':').next().is_some_and(is_port))
    {
        return Err("write HOST, USER@HOST or USER@HOST:PORT");
    }
    Ok(if has_port || host.starts_with('[') { format!("ssh://{bare}") } else { bare.into() })
}
