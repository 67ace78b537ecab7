//! Keeps the user's secrets and providers' keys: in the OS keyring where there is one, else in a private file.

mod keyring;

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::SHORTEST_SECRET;

const FORMAT: u32 = 1;
/// Every file of the store has a name that starts so, which is how the sandbox knows to hide it.
const STEM: &str = "secrets";
/// Half of what Linux allows one environment variable.
const LONGEST_VALUE: usize = 64 * 1024;

/// What a value is for. Each kind has its own names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Handed to the commands that name it.
    Secret,
    /// Read by drover alone, and never handed to a command.
    ProviderKey,
    /// A login to an MCP server, as JSON. Read by drover alone.
    Login,
}

/// Where a value is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    Keyring,
    File,
}

/// Why the store could not do as asked. No message holds a value.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Refused(String),
    #[error("cannot use {}: {reason}", path.display())]
    File { path: PathBuf, reason: String },
    #[error("cannot reach {name} in the keyring: {reason}. Unlock the keyring, or store the value again")]
    Keyring { name: String, reason: String },
}

/// The values kept for one drover home. Its methods block, for a few seconds at most.
#[derive(Debug, Clone)]
pub struct Store {
    home: PathBuf,
}

/// The file. It lists what the keyring holds too, so that the keyring is asked only for what is there.
#[derive(Serialize, Deserialize)]
struct Index {
    format: u32,
    #[serde(default)]
    secrets: BTreeMap<String, Slot>,
    #[serde(default)]
    provider_keys: BTreeMap<String, Slot>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    logins: BTreeMap<String, Slot>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Slot {
    Value(String),
    /// The account under which the keyring holds it.
    Keyring(String),
}

impl Store {
    /// Touches nothing.
    pub fn new(drover_home: &Path) -> Self {
        Self { home: drover_home.into() }
    }

    /// The file that lists the names, and holds the values that the keyring does not.
    pub fn path(&self) -> PathBuf {
        self.home.join(format!("{STEM}.json"))
    }

    /// The names, sorted. The keyring is not asked.
    ///
    /// # Errors
    /// The file is unreadable.
    pub fn list(&self, kind: Kind) -> Result<Vec<(String, Storage)>, StoreError> {
        Ok(self.read()?.of(kind).iter().map(|(name, slot)| (name.clone(), slot.storage())).collect())
    }

    /// # Errors
    /// The file is unreadable, or the value is in a keyring that does not answer.
    pub fn get(&self, kind: Kind, name: &str) -> Result<Option<String>, StoreError> {
        self.read()?.of(kind).get(name).map(|slot| slot.open(name)).transpose()
    }

    /// Every value of every kind, and what went wrong with those that cannot be had.
    pub fn everything(&self) -> (Vec<(Kind, String, String)>, Vec<StoreError>) {
        let index = match self.read() {
            Ok(index) => index,
            Err(error) => return (Vec::new(), vec![error]),
        };
        let slots = [
            (Kind::Secret, &index.secrets),
            (Kind::ProviderKey, &index.provider_keys),
            (Kind::Login, &index.logins),
        ]
        .into_iter()
        .flat_map(|(kind, slots)| slots.iter().map(move |(name, slot)| (kind, name, slot)));
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        // Side by side, so that a keyring that does not answer is waited for once.
        std::thread::scope(|scope| {
            let asked: Vec<_> =
                slots.map(|(kind, name, slot)| (kind, name, scope.spawn(move || slot.open(name)))).collect();
            for (kind, name, thread) in asked {
                match thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                    Ok(value) => values.push((kind, name.clone(), value)),
                    Err(error) => errors.push(error),
                }
            }
        });
        (values, errors)
    }

    /// Keeps `value` in place of any earlier one, and says where.
    ///
    /// # Errors
    /// The name or the value is unfit, or the file cannot be written.
    pub fn set(&self, kind: Kind, name: &str, value: &str) -> Result<Storage, StoreError> {
        Self::check_name(kind, name)?;
        check_value(kind, value)?;
        let _lock = self.lock()?;
        let mut index = self.read()?;
        // A new account each time, so that a failure half way leaves the old value whole.
        let account = format!("{name}.{:08x}", fastrand::u32(..));
        let slot = match keyring::put(&account, value) {
            Ok(()) => Slot::Keyring(account),
            Err(_) => Slot::Value(value.into()),
        };
        let storage = slot.storage();
        let old = index.of(kind).insert(name.into(), slot);
        self.write(&index)?;
        if let Some(Slot::Keyring(account)) = old {
            // Nothing refers to it any more, so one that stays behind is only litter.
            let _ = keyring::delete(&account);
        }
        Ok(storage)
    }

    /// Returns whether there was such a name.
    ///
    /// # Errors
    /// The file cannot be written; or the name is gone from it, but the keyring still has the value.
    pub fn remove(&self, kind: Kind, name: &str) -> Result<bool, StoreError> {
        if !self.path().exists() {
            return Ok(false);
        }
        let _lock = self.lock()?;
        let mut index = self.read()?;
        let Some(slot) = index.of(kind).remove(name) else { return Ok(false) };
        self.write(&index)?;
        if let Slot::Keyring(account) = slot {
            keyring::delete(&account).map_err(|reason| StoreError::File {
                path: self.path(),
                reason: format!(
                    "{name} is forgotten, but the keyring may still hold it ({reason}). Delete its item {account}"
                ),
            })?;
        }
        Ok(true)
    }

    /// # Errors
    /// A secret's name must suit an environment variable. A provider's may have hyphens and dots too.
    pub fn check_name(kind: Kind, name: &str) -> Result<(), StoreError> {
        let fits =
            |c: char| c.is_ascii_alphanumeric() || c == '_' || (kind != Kind::Secret && "-.".contains(c));
        if name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && name.chars().all(fits) {
            return Ok(());
        }
        // The text is not repeated, since NAME=VALUE is the likeliest mistake.
        Err(StoreError::Refused(
            "a name has letters, digits and underscores, and does not start with a digit, as in NPM_TOKEN"
                .into(),
        ))
    }

    fn read(&self) -> Result<Index, StoreError> {
        let bytes = match fs::read(self.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Index {
                    format: FORMAT,
                    secrets: BTreeMap::new(),
                    provider_keys: BTreeMap::new(),
                    logins: BTreeMap::new(),
                });
            }
            bytes => bytes.map_err(|error| self.trouble(error))?,
        };
        // The parser's own message may quote a value.
        let damaged = |error: serde_json::Error| {
            self.trouble(format!(
                "it is damaged at line {}. Mend it, or delete it to start again",
                error.line()
            ))
        };
        let loose: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        if loose["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            return Err(self.trouble("a newer drover wrote it. Upgrade drover"));
        }
        serde_json::from_slice(&bytes).map_err(damaged)
    }

    fn write(&self, index: &Index) -> Result<(), StoreError> {
        let replace = || -> io::Result<()> {
            // A temporary file is made with mode 0600.
            let mut file = tempfile::NamedTempFile::with_prefix_in(STEM, &self.home)?;
            writeln!(file, "{}", serde_json::to_string_pretty(index)?)?;
            file.as_file().sync_all()?;
            file.persist(self.path())?;
            Ok(())
        };
        replace().map_err(|error| self.trouble(error))
    }

    fn lock(&self) -> Result<File, StoreError> {
        let take = || -> io::Result<File> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.home)?;
            let path = self.home.join(format!("{STEM}.lock"));
            let file = File::options().append(true).create(true).mode(0o600).open(path)?;
            file.lock()?;
            Ok(file)
        };
        take().map_err(|error| self.trouble(error))
    }

    fn trouble(&self, reason: impl ToString) -> StoreError {
        StoreError::File { path: self.path(), reason: reason.to_string() }
    }
}

fn check_value(kind: Kind, value: &str) -> Result<(), StoreError> {
    let reason = if value.trim().is_empty() {
        "is empty".into()
    } else if value.contains('\0') {
        "has a NUL byte, which an environment variable cannot hold. Store it as base64".into()
    } else if value.len() > LONGEST_VALUE {
        format!("is longer than {LONGEST_VALUE} bytes")
    } else if kind == Kind::Secret && value.trim().len() < SHORTEST_SECRET {
        format!("is shorter than {SHORTEST_SECRET} characters, so masking it would garble ordinary text")
    } else {
        return Ok(());
    };
    Err(StoreError::Refused(format!("the value {reason}")))
}

impl Index {
    fn of(&mut self, kind: Kind) -> &mut BTreeMap<String, Slot> {
        match kind {
            Kind::Secret => &mut self.secrets,
            Kind::ProviderKey => &mut self.provider_keys,
            Kind::Login => &mut self.logins,
        }
    }
}

impl Slot {
    fn storage(&self) -> Storage {
        match self {
            Self::Value(_) => Storage::File,
            Self::Keyring(_) => Storage::Keyring,
        }
    }

    fn open(&self, name: &str) -> Result<String, StoreError> {
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::Keyring(account) => {
                keyring::get(account).map_err(|reason| StoreError::Keyring { name: name.into(), reason })
            }
        }
    }
}
