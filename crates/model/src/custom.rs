//! A model that the user's settings define: its own address, key, headers and body fields.

use std::sync::Arc;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use crate::helper::Helper;
use crate::model::{Env, Model, ResolveError};
use crate::provider::Provider;
use crate::transport::Endpoint;

/// What says who is asked and what, which the log and the model policy must stay true to.
const OWN_FIELDS: [&str; 8] =
    ["model", "models", "stream", "messages", "input", "system", "tools", "toolConfig"];
const OWN_HEADERS: [&str; 3] = ["host", "content-length", "transfer-encoding"];

/// The definition, with its variables filled in.
#[derive(Default)]
pub struct Custom {
    /// What the user calls it.
    pub name: String,
    /// The built-in provider whose wire it speaks.
    pub provider: &'static str,
    pub id: String,
    pub base_url: Option<String>,
    pub key: Option<String>,
    pub helper: Option<Helper>,
    pub aws_region: Option<String>,
    pub aws_profile: Option<String>,
    /// A shell command that prints AWS keys.
    pub aws_export: Option<String>,
    pub headers: Vec<(String, String)>,
    /// Each takes the place of drover's field of that name, and a null removes it.
    pub fields: Map<String, Value>,
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub is_blind: bool,
}

pub(crate) struct Extras {
    pub(crate) helper: Option<Helper>,
    pub(crate) headers: HeaderMap,
    pub(crate) fields: Map<String, Value>,
    pub(crate) max_output: Option<u64>,
    pub(crate) is_blind: bool,
}

impl Model {
    /// Contacts nothing and runs nothing.
    ///
    /// # Errors
    /// What is wrong with the definition, without any of its secrets.
    pub fn custom(custom: Custom, env: Env<'_>) -> Result<Self, String> {
        let provider = Provider::named(custom.provider).ok_or("its provider is unknown")?;
        // The user's key to the provider's own service must never go to this address.
        let own = |var: &str| match var {
            _ if var == provider.base_url_var => custom.base_url.clone(),
            _ if var == provider.keys[0].0 => custom.key.clone(),
            _ if provider.keys.iter().any(|(name, _)| *name == var) => None,
            "AWS_REGION" => custom.aws_region.clone().or_else(|| env(var)),
            "AWS_PROFILE" => custom.aws_profile.clone().or_else(|| env(var)),
            "AWS_ACCESS_KEY_ID" if custom.aws_profile.is_some() => None,
            _ => env(var),
        };
        let mut endpoint = Endpoint::of(provider, &own).map_err(|error| match error {
            ResolveError::BadKey { .. } => "its `apiKey` holds characters that no key has".into(),
            ResolveError::BadUrl { .. } | ResolveError::MissingKey { .. } => {
                "its `baseUrl` is not an http or https URL".into()
            }
            error => error.to_string(),
        })?;
        let Custom { name, id, helper, aws_export, headers, fields, window, max_output, is_blind, .. } =
            custom;
        if let Some((account, line)) = endpoint.account.as_mut().zip(aws_export) {
            account.export_with(line);
        }
        if let Some(field) = OWN_FIELDS.iter().find(|field| fields.contains_key(**field)) {
            return Err(format!("its `extraArgs` may not set `{field}`"));
        }
        let headers = headers.iter().map(header).collect::<Result<_, _>>()?;
        endpoint.extras = Some(Arc::new(Extras { helper, headers, fields, max_output, is_blind }));
        let mut model = Self::at(endpoint, &id);
        model.name = name;
        window.into_iter().for_each(|tokens| model.set_window(tokens));
        Ok(model)
    }
}

fn header((name, value): &(String, String)) -> Result<(HeaderName, HeaderValue), String> {
    let known = HeaderName::try_from(name).ok().filter(|name| !OWN_HEADERS.contains(&name.as_str()));
    let (name, mut value) = known
        .zip(HeaderValue::try_from(value).ok())
        .ok_or_else(|| format!("{name:?} in its `extraHeaders` cannot be sent as a header"))?;
    value.set_sensitive(true);
    Ok((name, value))
}
