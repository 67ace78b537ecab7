//! Keeps a login in the store of secrets, where every drover of the user's finds the latest tokens.

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::{Arc, Mutex};

use drover_shield::{Kind, Store};
use rmcp::transport::auth::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};

use crate::{lock, off_thread};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    pub(super) credentials: Option<StoredCredentials>,
    /// What the server gave drover when it registered.
    pub(super) client_secret: Option<String>,
    /// The server's `WWW-Authenticate` header, which says where its metadata is.
    pub(super) challenge: Option<String>,
    /// What the server has asked for since the login.
    pub(super) wanted_scopes: BTreeSet<String>,
}

/// The place of one server's record.
#[derive(Clone)]
pub(super) struct Vault {
    store: Store,
    name: String,
    /// A new login's record, which takes the stored one's place when its tokens come.
    successor: Option<Record>,
    /// The credentials as they were last read, so that the keyring is not asked before every request.
    known: Arc<Mutex<Option<StoredCredentials>>>,
}

impl Vault {
    /// The address is part of the name, so another server that is given the same name never gets the tokens.
    pub(super) fn new(store: &Store, label: &str, url: &str) -> Self {
        let name = format!("mcp.{label}.{}", &blake3::hash(url.as_bytes()).to_hex()[..32]);
        Self { store: store.clone(), name, successor: None, known: Arc::default() }
    }

    pub(super) fn replacing(self, record: Record) -> Self {
        Self { successor: Some(record), ..self }
    }

    pub(super) async fn read(&self) -> Result<Record, String> {
        let Self { store, name, .. } = self.clone();
        let text =
            off_thread(move || store.get(Kind::Login, &name)).await.map_err(|error| error.to_string())?;
        // A record that cannot be read is as good as none: the user logs in again.
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    pub(super) async fn change(&self, change: impl FnOnce(&mut Record)) -> Result<(), String> {
        let _turn = self.turn().await?;
        let mut record = self.read().await?;
        let before = serde_json::json!(record);
        change(&mut record);
        if serde_json::json!(record) == before { Ok(()) } else { self.write(&record).await }
    }

    pub(super) async fn remove(&self) -> Result<bool, String> {
        let Self { store, name, .. } = self.clone();
        off_thread(move || store.remove(Kind::Login, &name)).await.map_err(|error| error.to_string())
    }

    async fn write(&self, record: &Record) -> Result<(), String> {
        let (Self { store, name, .. }, text) = (self.clone(), serde_json::json!(record).to_string());
        off_thread(move || store.set(Kind::Login, &name, &text))
            .await
            .map(drop)
            .map_err(|error| error.to_string())
    }

    /// A refresh token may be good for one use, so two drovers must not refresh at once.
    async fn turn(&self) -> Result<File, String> {
        let path = self.store.path().with_extension("logins.lock");
        let take = move || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let file = File::options().append(true).create(true).open(path)?;
            file.lock().map(|()| file)
        };
        off_thread(take).await.map_err(|error: std::io::Error| format!("cannot lock the logins: {error}"))
    }
}

#[async_trait::async_trait]
impl CredentialStore for Vault {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        if lock(&self.known).is_none() {
            let stored = self.read().await.map_err(AuthError::CredentialStoreError)?.credentials;
            *lock(&self.known) = stored;
        }
        Ok(lock(&self.known).clone())
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        *lock(&self.known) = Some(credentials.clone());
        let saved = async {
            let record =
                if let Some(record) = &self.successor { record.clone() } else { self.read().await? };
            self.write(&Record { credentials: Some(credentials), ..record }).await
        };
        saved.await.map_err(AuthError::CredentialStoreError)
    }

    /// A passing fault in a server's metadata looks like a change of issuer. It must not cost the user the login.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let turn = self.turn().await.map_err(AuthError::CredentialStoreError)?;
        lock(&self.known).take();
        Ok(Some(CredentialRefreshGuard::new(turn)))
    }
}
