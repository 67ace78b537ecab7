//! Why a server cannot be reached or did not answer, in words for a person or a model.

use std::error::Error;

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use crate::clipped;

const LONGEST_REASON: usize = 2000;

/// Each text is a clause that follows the server's name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    /// It wants a login, or one with more rights. This holds its `WWW-Authenticate` header.
    Unauthorized(String),
    /// It answered, with an error.
    Refused(String),
    /// It cannot be reached, has exited, or does not speak the protocol.
    Broken(String),
    /// It did not answer in time, but is alive.
    Slow(String),
    /// It answers nothing, not even a ping.
    Stuck,
    Interrupted,
}

impl Failure {
    /// A whole sentence.
    pub fn about(&self, server: &str) -> String {
        let clause = match self {
            Self::Unauthorized(challenge) => {
                let lack = if challenge.contains("insufficient_scope") {
                    "a login with more rights"
                } else {
                    "a login"
                };
                let name = shlex::try_quote(server).unwrap_or_default();
                &format!("needs {lack}. Run `drover mcp login {name}` in a terminal")
            }
            Self::Refused(clause) | Self::Broken(clause) | Self::Slow(clause) => clause,
            Self::Stuck => {
                "had stopped answering, and is being restarted. The outcome of the call is unknown"
            }
            Self::Interrupted => "was interrupted. The outcome of the call is unknown",
        };
        format!("The MCP server {server} {}.", clause.trim_end_matches('.'))
    }

    pub(crate) fn broken(deed: &str, error: &(dyn Error + 'static)) -> Self {
        Self::Broken(format!("{deed}: {}", cause(error)))
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            _ if error.auth_challenge().is_some() || error.is_authorization_required() => {
                Self::Unauthorized(error.auth_challenge().unwrap_or_default().into())
            }
            ServiceError::McpError(error) => refusal(&error),
            ServiceError::TransportClosed => Self::Broken("has closed the connection".into()),
            ServiceError::TransportSend(error) => Self::broken("cannot be reached", &*error.error),
            other => Self::Refused(format!("gave an answer that cannot be used: {other}")),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            _ if error.auth_challenge().is_some() || error.is_authorization_required() => {
                Self::Unauthorized(error.auth_challenge().unwrap_or_default().into())
            }
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => (*fallback).into(),
            ClientInitializeError::JsonRpcError(error) => refusal(&error),
            ClientInitializeError::ConnectionClosed(_) => Self::Broken("has closed the connection".into()),
            ClientInitializeError::TransportError { error, .. } => {
                Self::broken("cannot be reached", &*error.error)
            }
            other => Self::broken("does not speak MCP as drover does", &other),
        }
    }
}

fn refusal(error: &rmcp::ErrorData) -> Failure {
    let data = error.data.as_ref().map(|data| format!(" {data}")).unwrap_or_default();
    Failure::Refused(clipped(
        &format!("answered with error {}: {}{data}", error.code.0, error.message),
        LONGEST_REASON,
    ))
}

/// The words of the innermost error. An outer one may quote the URL, which may hold a key.
pub(crate) fn cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| deeper(error)).last().unwrap_or(error);
    let mut words = innermost.to_string();
    if let Some(url) = innermost.downcast_ref::<reqwest::Error>().and_then(reqwest::Error::url) {
        words = words.replace(&format!(" for url ({url})"), "");
    }
    clipped(&words.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_REASON / 4)
}

fn deeper<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(inner)) => Some(inner),
        _ => error.source(),
    }
}
