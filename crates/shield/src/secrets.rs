//! The store as a running drover sees it: read when first needed, and again when it has changed.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use crate::{Kind, Mask, Store};

/// A local server's key is often a plain word, such as its own name.
const SHORTEST_KEY: usize = 16;

/// The store's file is replaced whole, so these tell one version from the next.
type Version = (u64, i64, i64);

/// Clones share what was read. The default has no store, and so no secrets.
#[derive(Clone, Default)]
pub struct Secrets(Option<Arc<Watched>>);

struct Watched {
    store: Store,
    read: Mutex<Option<(Version, Arc<Known>)>>,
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
        Self(Some(Arc::new(Watched { store, read: Mutex::default() })))
    }

    /// Costs one `stat`, unless the store has changed.
    pub fn now(&self) -> Arc<Known> {
        static NOTHING: LazyLock<Arc<Known>> = LazyLock::new(Arc::default);
        let Some(Watched { store, read }) = self.0.as_deref() else { return Arc::clone(&NOTHING) };
        let Ok(file) = store.path().metadata() else { return Arc::clone(&NOTHING) };
        let version = (file.ino(), file.mtime(), file.mtime_nsec());
        let mut read = read.lock().unwrap_or_else(PoisonError::into_inner);
        read.take_if(|(earlier, _)| *earlier != version);
        Arc::clone(&read.get_or_insert_with(|| (version, Arc::new(Known::of(store)))).1)
    }
}

impl Known {
    fn of(store: &Store) -> Self {
        let (mut values, errors) = store.everything();
        let logins: Vec<_> = values.extract_if(.., |(kind, ..)| *kind == Kind::Login).collect();
        values.retain(|(kind, _, value)| *kind == Kind::Secret || value.len() >= SHORTEST_KEY);
        for (kind, name, login) in logins {
            let tokens = tokens_in(&serde_json::from_str(&login).unwrap_or_default());
            values.extend(tokens.into_iter().map(|token| (kind, name.clone(), token)));
        }
        let mask = Mask::new(values.iter().map(|(_, name, value)| (name.as_str(), value.as_str())));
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
