//! A provider's server: its address and its key.

use std::fmt;
use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, RequestBuilder, Response};
use url::{Host, Url};

use crate::cloud::{Account, Cloud};
use crate::custom::Extras;
use crate::helper::Helper;
use crate::http::{Route, is_loopback};
use crate::model::{Env, ResolveError};
use crate::provider::{Auth, Hosting, Provider};
use crate::wire::Wire;

/// Shorter keys are placeholders for servers that check none, and masking them would garble messages.
const SHORTEST_SECRET: usize = 8;

/// A provider's server and the user's key to it. It displays as an address without credentials.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) provider: &'static Provider,
    /// Its path ends with the API's version.
    pub(crate) base: Url,
    pub(crate) wire: Wire,
    pub(crate) account: Option<Account>,
    /// Present for a model that the settings define.
    pub(crate) extras: Option<Arc<Extras>>,
    key: Option<Key>,
}

#[derive(Clone)]
struct Key {
    var: &'static str,
    auth: Auth,
    secret: String,
}

/// The variable's value, unless it is blank.
pub(crate) fn variable(env: Env<'_>, name: &str) -> Option<String> {
    env(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Endpoint {
    pub(crate) fn of(provider: &'static Provider, env: Env<'_>) -> Result<Self, ResolveError> {
        let url_var = provider.base_url_var;
        let address = variable(env, url_var);
        let read = |&(var, auth)| Some(Key { var, auth, secret: variable(env, var)? });
        let key = provider.keys.iter().find_map(read);
        match &key {
            Some(key) if !key.secret.bytes().all(|byte| byte.is_ascii_graphic()) => {
                return Err(ResolveError::BadKey { var: key.var });
            }
            None if address.is_none() && provider.hosting == Hosting::Service && provider.cloud.is_none() => {
                let key_var = provider.keys[0].0;
                return Err(ResolveError::MissingKey { provider: provider.name, key_var, url_var });
            }
            _ => {}
        }
        let account = provider.cloud.map(|cloud| Account::of(cloud, key.is_some(), env)).transpose()?;
        let address =
            address.or_else(|| account.as_ref().map_or(Some(provider.base_url.into()), Account::address));
        let base = address.and_then(|address| base_url(provider, &address));
        let base = base.ok_or(ResolveError::BadUrl { var: url_var, example: provider.base_url })?;
        Ok(Self { provider, base, wire: provider.wire, account, extras: None, key })
    }

    /// The same server, as it is asked for the model `id`.
    pub(crate) fn serving(self, id: &str) -> Self {
        let Some((cloud, account)) = self.provider.cloud.zip(self.account.as_ref()) else { return self };
        let wire = cloud.wire(id);
        Self { base: account.base(self.base.clone(), wire), wire, ..self }
    }

    pub(crate) fn base(&self) -> &Url {
        &self.base
    }

    /// A path under the API's version.
    pub(crate) fn api(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        url
    }

    /// A path beside the API's version, where local servers keep their own endpoints.
    pub(crate) fn root(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches("/v1")));
        url
    }

    /// The variable that holds the key, or that would.
    pub(crate) fn key_var(&self) -> &'static str {
        match (&self.extras, self.helper()) {
            (_, Some(_)) => "the output of its `apiKeyHelper`",
            (Some(_), None) => "its `apiKey` in `customModels`",
            (None, None) => self.key.as_ref().map_or(self.provider.keys[0].0, |key| key.var),
        }
    }

    /// Where the user sets the address.
    pub(crate) fn url_var(&self) -> &'static str {
        if self.extras.is_some() { "its `baseUrl` in `customModels`" } else { self.provider.base_url_var }
    }

    pub(crate) fn helper(&self) -> Option<&Helper> {
        self.extras.as_ref()?.helper.as_ref()
    }

    /// Whether the server is on this machine or its network, or is the user's own.
    pub(crate) fn is_local(&self) -> bool {
        let private = matches!(self.base.host(), Some(Host::Ipv4(address)) if address.is_private());
        self.provider.hosting != Hosting::Service || private || is_loopback(&self.base)
    }

    /// Masks the credentials in a server's words, since some servers quote them.
    pub(crate) fn mask(&self, text: &str) -> String {
        let secrets = [self.key.as_ref().map(|key| key.secret.as_str()), self.base.password()];
        let mut fetched = self.account.as_ref().map(Account::secrets).unwrap_or_default();
        fetched.extend(self.helper().and_then(Helper::last_key));
        let secrets = secrets
            .into_iter()
            .flatten()
            .chain(fetched.iter().map(String::as_str))
            .filter(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[key]"))
    }

    /// The connection pool for this server.
    pub(crate) fn connect(&self) -> reqwest::Result<reqwest::Client> {
        Route::to(&self.base).connect()
    }

    /// A POST of `body` as JSON, or a GET when there is none.
    pub(crate) fn request(
        &self,
        http: &reqwest::Client,
        url: Url,
        body: Option<bytes::Bytes>,
    ) -> RequestBuilder {
        let mut request = match body {
            Some(body) => http.request(Method::POST, url).header(CONTENT_TYPE, "application/json").body(body),
            None => http.request(Method::GET, url),
        };
        if self.wire == Wire::Messages && self.provider.cloud != Some(Cloud::Vertex) {
            // Anthropic and the servers that imitate it all take this version.
            request = request.header("anthropic-version", "2023-06-01");
        }
        let helped = self.helper().and_then(Helper::last_key).map(|secret| (self.provider.keys[0].1, secret));
        if let Some((auth, secret)) = helped.or_else(|| self.key.clone().map(|key| (key.auth, key.secret))) {
            let (name, value) = match auth {
                Auth::Bearer => (AUTHORIZATION.as_str(), format!("Bearer {secret}")),
                Auth::Header(name) => (name, secret),
            };
            let mut value = HeaderValue::try_from(value).expect("the key was checked to be printable ASCII");
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        request.headers(self.extras.as_ref().map(|extras| extras.headers.clone()).unwrap_or_default())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.base.origin().ascii_serialization(), self.base.path())
    }
}

/// What arrives of a body before it ends, fails or passes `limit`.
pub(crate) async fn read_up_to(mut response: Response, limit: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body
}

fn base_url(provider: &Provider, address: &str) -> Option<Url> {
    let mut url = if address.contains("://") || provider.hosting == Hosting::Service {
        Url::parse(address).ok()?
    } else {
        // `OLLAMA_HOST` is by custom a host, a port or both. A scheme without a port of its own keeps `:80`.
        let host = if address.starts_with(':') { "127.0.0.1" } else { "" };
        let bare = Url::parse(&format!("tcp://{host}{address}")).ok()?;
        let port = bare.port().or_else(|| Url::parse(provider.base_url).ok()?.port())?;
        Url::parse(&format!("http://{}:{port}{}", bare.host_str()?, bare.path())).ok()?
    };
    if !matches!(url.scheme(), "http" | "https") {
        return None;
    }
    // Anthropic's base URL has no version by custom, and the others have one that is easily forgotten.
    let path = url.path().trim_end_matches('/').to_owned();
    let version = match provider.wire {
        _ if provider.cloud.is_some() => "",
        Wire::Messages if !path.ends_with("/v1") => "/v1",
        _ if !path.is_empty() => "",
        Wire::Gemini => "/v1beta",
        _ => "/v1",
    };
    url.set_path(&format!("{path}{version}"));
    Some(url)
}
