//! The store as a running drover sees it: read when first needed, and again when it has changed.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use crate::{Kind, Mask, Store};

/// A local server's key is often a plain word, such as its own name.
const SHORTEST_KEY: usize = 16;
/// A helper gives new keys for as long as drover runs.
const MOST_KEYS: usize = 256;

/// The store's file is replaced whole, so these tell one version from the next.
type Version = (u64, i64, i64);

/// Clones share what was read. The default has no store, and so no secrets.
#[derive(Clone, Default)]
pub struct Secrets(Option<Arc<Watched>>);

struct Watched {
    store: Store,
    read: Mutex<Option<(Version, Arc<Known>)>>,
    /// The names and values of keys that are not in the store, oldest first.
    keys: Mutex<Vec<(String, String)>>,
}

/// What the store held at one moment.
#[derive(Default)]
pub struct Known {
    pub mask: Mask,
    /// Why some values cannot be had.
    pub problems: Vec<String>,
    /// Whether the user has ever stored anything.
    pub in_use: bool,
    /// The names and values that commands may have.
    variables: Vec<(String, String)>,
}

impl Secrets {
    /// Touches nothing.
    pub fn new(store: Store) -> Self {
        Self(Some(Arc::new(Watched { store, read: Mutex::default(), keys: Mutex::default() })))
    }

    /// Masks a provider's key that is kept elsewhere, as if it were stored.
    pub fn hide(&self, name: &str, key: &str) {
        let Some(Watched { read, keys, .. }) = self.0.as_deref() else { return };
        let mut read = read.lock().unwrap_or_else(PoisonError::into_inner);
        let mut keys = keys.lock().unwrap_or_else(PoisonError::into_inner);
        if key.len() < SHORTEST_KEY || keys.iter().any(|(_, known)| known == key) {
            return;
        }
        if keys.len() == MOST_KEYS {
            let oldest = keys.iter().position(|(known, _)| known == name);
            keys.remove(oldest.unwrap_or_default());
        }
        keys.push((name.into(), key.into()));
        *read = None;
    }

    /// Costs one `stat`, unless the store has changed.
    pub fn now(&self) -> Arc<Known> {
        static NOTHING: LazyLock<Arc<Known>> = LazyLock::new(Arc::default);
        let Some(Watched { store, read, keys }) = self.0.as_deref() else { return Arc::clone(&NOTHING) };
        let version = store.path().metadata().ok().map(|file| (file.ino(), file.mtime(), file.mtime_nsec()));
        let mut read = read.lock().unwrap_or_else(PoisonError::into_inner);
        let keys = keys.lock().unwrap_or_else(PoisonError::into_inner);
        if version.is_none() && keys.is_empty() {
            return Arc::clone(&NOTHING);
        }
        let version = version.unwrap_or_default();
        read.take_if(|(earlier, _)| *earlier != version);
        Arc::clone(&read.get_or_insert_with(|| (version, Arc::new(Known::of(store, &keys)))).1)
    }
}

impl Known {
    fn of(store: &Store, keys: &[(String, String)]) -> Self {
        let (mut values, errors) = store.everything();
        let logins: Vec<_> = values.extract_if(.., |(kind, ..)| *kind == Kind::Login).collect();
        values.retain(|(kind, _, value)| *kind == Kind::Secret || value.len() >= SHORTEST_KEY);
        for (kind, name, login) in logins {
            let tokens = tokens_in(&serde_json::from_str(&login).unwrap_or_default());
            values.extend(tokens.into_iter().map(|token| (kind, name.clone(), token)));
        }
        let stored = values.iter().map(|(_, name, value)| (name.as_str(), value.as_str()));
        let mask = Mask::new(stored.chain(keys.iter().map(|(name, key)| (name.as_str(), key.as_str()))));
        let secrets = values.into_iter().filter(|(kind, ..)| *kind == Kind::Secret);
        let variables = secrets.map(|(_, name, value)| (name, value)).collect();
        Self { mask, problems: errors.iter().map(ToString::to_string).collect(), in_use: true, variables }
    }

    /// The names that a command can ask for, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(|(name, _)| name.as_str())
    }

    /// The variables whose names are words of `command`.
    pub fn named_in(&self, command: &str) -> Vec<(String, String)> {
        let words = || command.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        self.variables.iter().filter(|(name, _)| words().any(|word| word == name)).cloned().collect()
    }
}

/// A login also holds addresses and scopes, which are ordinary text.
fn tokens_in(login: &serde_json::Value) -> Vec<String> {
    let fields = login.as_object().into_iter().flatten();
    let found = fields.flat_map(|(key, value)| match value.as_str() {
        Some(token) if key.ends_with("_token") || key.ends_with("_secret") => vec![token.to_owned()],
        _ => tokens_in(value),
    });
    found.collect()
}

impl fmt::Debug for Secrets {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Secrets").field(&self.0.as_ref().map(|watched| &watched.store)).finish()
    }
}
