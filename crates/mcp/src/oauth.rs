//! Logs in to a server with OAuth, and takes a stored login up again.

mod callback;
mod record;

use drover_config::mcp::{self, OAuth, Remote, Transport};
use drover_shield::Store;
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
    OAuthClientConfig, WWWAuthenticateParams,
};
use url::Url;

use self::callback::Callback;
use self::record::{Record, Vault};
use crate::{Failure, failure, off_thread, transport};

/// The login to one server, which may not have been made yet.
pub struct Login<'a> {
    config: &'a mcp::Server,
    remote: &'a Remote,
    oauth: &'a OAuth,
    vault: Vault,
}

/// A login that waits for the user's browser.
pub struct Pending {
    session: AuthorizationSession,
    callback: Callback,
    vault: Vault,
    record: Record,
}

impl<'a> Login<'a> {
    /// Nothing for a server that takes no OAuth.
    pub fn of(config: &'a mcp::Server, store: &Store) -> Option<Self> {
        let (Transport::Http(remote) | Transport::Sse(remote)) = &config.transport else { return None };
        let vault = Vault::new(store, &config.label, &remote.url);
        Some(Self { config, remote, oauth: remote.oauth.as_ref()?, vault })
    }

    /// Finds the authorisation server, and registers with it if need be. Any earlier login stays until this one is done.
    ///
    /// # Errors
    /// A sentence for a person.
    pub async fn begin(self) -> Result<Pending, String> {
        let earlier = self.vault.read().await.unwrap_or_default();
        let client =
            transport::http_client(self.remote).await.map_err(|failure| failure.about(&self.config.name))?;
        // A server that lets anyone connect may still want a login for its tools.
        let challenge = match transport::over_http(client, self.config, self.remote).await {
            Err(Failure::Unauthorized(challenge)) if !challenge.is_empty() => Some(challenge),
            _ => earlier.challenge.clone(),
        };
        let callback = Callback::listen(self.oauth.callback_port).await?;
        let mut manager = self.discover(challenge.as_deref()).await.map_err(explain)?;
        let scopes = self.scopes(&manager, &earlier).await;

        let mut request = AuthorizationRequest::new(callback.address()).with_scopes(scopes.clone());
        let mut record = Record { challenge, ..Record::default() };
        if let Some(id) = &self.oauth.client_id {
            request = request.with_preregistered_client(id);
            request.client_secret.clone_from(&self.oauth.client_secret);
        } else if let Some(url) = &self.oauth.client_metadata_url {
            request = request.with_client_metadata_url(url).with_client_name("drover");
        } else {
            // Registered here, since a refresh will need the secret and the session would keep it to itself.
            let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
            let client =
                manager.register_client("drover", &callback.address(), &scopes).await.map_err(|error| {
                    format!(
                        "{}. If the server wants an application of your own, set `oauth.clientId`",
                        explain(error)
                    )
                })?;
            request = request.with_preregistered_client(client.client_id);
            request.client_secret.clone_from(&client.client_secret);
            record.client_secret = client.client_secret;
        }
        let session =
            AuthorizationSession::new(manager, request).await.map_err(|(_, error)| explain(error))?;
        if !Url::parse(session.get_authorization_url())
            .is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
        {
            return Err("the server's page for logins is not a web address".into());
        }
        Ok(Pending { session, callback, vault: self.vault, record })
    }

    /// Returns whether there was one.
    ///
    /// # Errors
    /// The store cannot be written.
    pub async fn forget(&self) -> Result<bool, String> {
        self.vault.remove().await
    }

    /// What signs requests and refreshes the token. Nothing when there is no login that holds for the server as it is now.
    pub(crate) async fn resume(&self) -> Result<Option<AuthorizationManager>, Failure> {
        let unusable = |reason| Failure::Broken(format!("has a login that cannot be used: {reason}"));
        let record = self.vault.read().await.map_err(unusable)?;
        let Some(credentials) = record.credentials else { return Ok(None) };
        let resumed = async {
            let mut manager = self.discover(record.challenge.as_deref()).await?;
            manager.set_credential_store(self.vault.clone());
            if !manager.initialize_from_store().await? {
                return Ok(None);
            }
            let mut client = OAuthClientConfig::new(credentials.client_id, &self.remote.url);
            client.client_secret = record.client_secret.or(self.oauth.client_secret.clone());
            manager.configure_client(client).map(|()| Some(manager))
        };
        resumed.await.map_err(|error| unusable(explain(error)))
    }

    /// Keeps a refusal for the next login: it tells where to log in, and for which scopes.
    pub(crate) async fn note(&self, challenge: &str) {
        let asked = Url::parse(&self.remote.url)
            .ok()
            .and_then(|url| WWWAuthenticateParams::parse(challenge, &url).scope);
        let Some(asked) = asked else { return };
        let challenge = challenge.to_owned();
        let noted = self.vault.change(move |record| {
            record.challenge.get_or_insert(challenge);
            record.wanted_scopes.extend(asked.split_whitespace().map(str::to_owned));
        });
        if let Err(reason) = noted.await {
            tracing::warn!(
                server = self.config.name,
                reason,
                "the scopes that an MCP server wants were not saved"
            );
        }
    }

    /// A login for more rights keeps those that the last one had.
    async fn scopes(&self, manager: &AuthorizationManager, earlier: &Record) -> Vec<String> {
        if !self.oauth.scopes.is_empty() {
            return self.oauth.scopes.clone();
        }
        let mut scopes = manager.select_initial_scopes(&[]).await;
        if !earlier.wanted_scopes.is_empty() {
            let granted = earlier.credentials.iter().flat_map(|credentials| &credentials.granted_scopes);
            for scope in granted.chain(&earlier.wanted_scopes) {
                scopes.extend((!scopes.contains(scope)).then(|| scope.clone()));
            }
        }
        scopes
    }

    async fn discover(&self, challenge: Option<&str>) -> Result<AuthorizationManager, AuthError> {
        let (url, runtime) = (self.remote.url.clone(), tokio::runtime::Handle::current());
        // It reads the system's certificates.
        let mut manager = off_thread(move || runtime.block_on(AuthorizationManager::new(url))).await?;
        if let Some(issuer) = &self.oauth.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let found = manager.resolve_metadata_from_challenge(challenge).await?;
        manager.set_metadata(found.metadata);
        Ok(manager)
    }
}

impl Pending {
    /// The page on which the user agrees.
    pub fn url(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Waits for the browser to come back, or for `pasted` to give the address that it ended on. Then stores the login.
    ///
    /// # Errors
    /// A sentence for a person.
    pub async fn finish(self, pasted: impl Future<Output = String>) -> Result<(), String> {
        let Self { session, callback, vault, record } = self;
        let parameter = |url: &str, name: &str| {
            Url::parse(url)
                .ok()?
                .query_pairs()
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.into_owned())
        };
        let state = parameter(session.get_authorization_url(), "state");
        let address = tokio::select! {
            address = callback.receive(|address| parameter(address, "state") == state) => address,
            address = pasted => address,
        };
        if let Some(error) = parameter(&address, "error") {
            let detail = parameter(&address, "error_description")
                .map(|detail| format!(": {detail}"))
                .unwrap_or_default();
            return Err(format!("the login was refused with {error}{detail}"));
        }
        let back = AuthorizationCallback::from_redirect_url(&address).map_err(explain)?;
        let mut session = session;
        session.auth_manager.set_credential_store(vault.replacing(record));
        let exchanged =
            session.handle_callback_with_issuer(&back.code, &back.csrf_token, back.issuer.as_deref()).await;
        exchanged.map(drop).map_err(explain)
    }
}

fn explain(error: AuthError) -> String {
    match std::error::Error::source(&error) {
        Some(source) => format!("{error}: {}", failure::cause(source)),
        None => error.to_string(),
    }
}
