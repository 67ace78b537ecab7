//! The clouds that serve other makers' models: their addresses, and how a request proves who sends it.

mod credentials;

use std::sync::Arc;
use std::time::SystemTime;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::RequestBuilder;
use url::Url;

use self::credentials::{Credential, Keeper};
use crate::model::{Env, ResolveError};
use crate::transport::variable;
use crate::wire::Wire;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cloud {
    Vertex,
    Bedrock,
    Azure,
}

/// The user's place in a cloud.
#[derive(Clone)]
pub(crate) struct Account {
    cloud: Cloud,
    /// Empty on Azure, where the address says it all.
    region: String,
    /// Only Vertex has one.
    project: String,
    /// Absent when there is a plain key.
    keeper: Option<Arc<Keeper>>,
}

impl Cloud {
    pub(crate) fn wire(self, id: &str) -> Wire {
        match (self, id.starts_with("claude")) {
            (Self::Bedrock, _) => Wire::Converse,
            (_, true) => Wire::Messages,
            (Self::Vertex, false) => Wire::Gemini,
            (Self::Azure, false) => Wire::Responses,
        }
    }
}

impl Account {
    pub(crate) fn of(cloud: Cloud, has_key: bool, env: Env<'_>) -> Result<Self, ResolveError> {
        // These become part of a host's name or a path.
        let word = |vars: [&'static str; 2], usual: Option<&str>| {
            let given = vars.iter().find_map(|var| variable(env, var)).or(usual.map(str::to_owned));
            let is_plain =
                |word: &String| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
            given.filter(is_plain).ok_or(ResolveError::MissingPlace { var: vars[0] })
        };
        let (region, project) = match cloud {
            Cloud::Vertex => (
                word(["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"], Some("global"))?,
                word(["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"], None)?,
            ),
            Cloud::Bedrock => (word(["AWS_REGION", "AWS_DEFAULT_REGION"], None)?, String::new()),
            Cloud::Azure => Default::default(),
        };
        Ok(Self { cloud, region, project, keeper: (!has_key).then(|| Keeper::of(cloud, env)) })
    }

    /// Takes the credentials from the user's own shell command.
    pub(crate) fn export_with(&mut self, line: String) {
        self.keeper = self.keeper.as_ref().map(|keeper| keeper.exporting(line));
    }

    /// Where the cloud serves this account, if that follows from the region.
    pub(crate) fn address(&self) -> Option<String> {
        Some(match (self.cloud, self.region.as_str()) {
            (Cloud::Vertex, "global") => "https://aiplatform.googleapis.com".into(),
            (Cloud::Vertex, region @ ("us" | "eu")) => {
                format!("https://aiplatform.{region}.rep.googleapis.com")
            }
            (Cloud::Vertex, region) => format!("https://{region}-aiplatform.googleapis.com"),
            (Cloud::Bedrock, region) => format!("https://bedrock-runtime.{region}.amazonaws.com"),
            (Cloud::Azure, _) => return None,
        })
    }

    /// Whether `address` is the cloud's own.
    pub(crate) fn serves(&self, address: &Url) -> bool {
        match self.address() {
            Some(usual) => address.origin().ascii_serialization() == usual,
            None => address.host_str().is_some_and(|host| host.ends_with(".azure.com")),
        }
    }

    /// Turns the address that the user gave, with or without the API's own path, into the one that `wire` goes under.
    pub(crate) fn base(&self, mut address: Url, wire: Wire) -> Url {
        let path = address
            .path()
            .trim_end_matches('/')
            .trim_end_matches("/v1")
            .trim_end_matches("/openai")
            .to_owned();
        let publisher = if wire == Wire::Messages { "anthropic" } else { "google" };
        address.set_path(&match (self.cloud, wire) {
            (Cloud::Vertex, _) => format!(
                "{path}/v1/projects/{}/locations/{}/publishers/{publisher}",
                self.project, self.region
            ),
            (Cloud::Bedrock, _) => path,
            (Cloud::Azure, Wire::Messages) => format!("{path}/anthropic/v1"),
            (Cloud::Azure, _) => format!("{path}/openai/v1"),
        });
        if let Some(resource) = address
            .host_str()
            .and_then(|host| host.strip_suffix(".openai.azure.com"))
            .filter(|_| wire == Wire::Messages)
        {
            let host = format!("{resource}.services.ai.azure.com");
            address.set_host(Some(&host)).expect("a host with another ending is a host");
        }
        address
    }

    /// Fetches the credentials, unless it has them.
    pub(crate) async fn prepare(&self) {
        if let Some(keeper) = &self.keeper {
            // The request that needs them says what is wrong.
            let _ = keeper.get().await;
        }
    }

    pub(crate) async fn authorise(
        &self,
        request: RequestBuilder,
        url: &Url,
        body: &[u8],
    ) -> Result<RequestBuilder, String> {
        let Some(keeper) = &self.keeper else { return Ok(request) };
        let keys = match keeper.get().await? {
            Credential::Token(token) => return Ok(request.bearer_auth(token)),
            Credential::Aws(keys) => keys.into(),
        };
        let signed = || -> Result<_, Box<dyn std::error::Error>> {
            let params = SigningParams::builder().identity(&keys).region(&self.region).name("bedrock");
            let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
            let subject =
                SignableRequest::new("POST", url.as_str(), std::iter::empty(), SignableBody::Bytes(body))?;
            Ok(sign(subject, &params.into())?.into_parts().0)
        };
        let signature = signed().map_err(|error| format!("The request cannot be signed: {error}"))?;
        Ok(signature.headers().fold(request, |request, (name, value)| request.header(name, value)))
    }

    /// Drops credentials that were refused, and says how the user renews them.
    pub(crate) fn refused(&self) -> Option<String> {
        self.keeper.as_ref().map(|keeper| keeper.forget())
    }

    /// What a server's words must not show.
    pub(crate) fn secrets(&self) -> Vec<String> {
        self.keeper.iter().flat_map(|keeper| keeper.secrets()).collect()
    }
}
