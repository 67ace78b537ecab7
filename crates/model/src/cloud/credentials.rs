//! Gets short-lived credentials from a cloud's own command, which knows every way in which its users sign in.

use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use serde::Deserialize;
use tokio::process::Command;

use super::Cloud;
use crate::model::Env;
use crate::transport::variable;

const PATIENCE: Duration = Duration::from_secs(60);

/// A cloud's command.
struct Issuer {
    line: &'static str,
    sign_in: &'static str,
    /// Less than the least life that the command leaves in what it prints.
    life: Duration,
}

const GCLOUD: Issuer = Issuer {
    line: "gcloud auth application-default print-access-token",
    sign_in: "gcloud auth application-default login",
    life: Duration::from_secs(30 * 60),
};
const AWS: Issuer = Issuer {
    line: "aws configure export-credentials --format process",
    sign_in: "aws sso login` or `aws configure",
    life: Duration::from_secs(4 * 60),
};
const AZ: Issuer = Issuer {
    line: "az account get-access-token --resource https://cognitiveservices.azure.com --query accessToken --output tsv",
    sign_in: "az login",
    life: Duration::from_secs(4 * 60),
};

#[derive(Clone)]
pub(super) enum Credential {
    Token(String),
    Aws(Credentials),
}

/// Holds one account's credentials, and renews them.
pub(super) struct Keeper {
    cloud: Cloud,
    /// AWS keys in the environment, which are first in its chain.
    fixed: Option<Credential>,
    path: Option<String>,
    /// By the wall clock, which goes on while a laptop sleeps.
    held: Mutex<Option<(Credential, SystemTime)>>,
    /// Requests that come together share one run of the command.
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Exported {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
}

impl From<Exported> for Credential {
    fn from(keys: Exported) -> Self {
        Self::Aws(Credentials::new(
            keys.access_key_id,
            keys.secret_access_key,
            keys.session_token,
            None,
            "drover",
        ))
    }
}

impl Keeper {
    pub(super) fn new(cloud: Cloud, env: Env<'_>) -> Self {
        let keys = || {
            let (access_key_id, secret_access_key) =
                (variable(env, "AWS_ACCESS_KEY_ID")?, variable(env, "AWS_SECRET_ACCESS_KEY")?);
            Some(
                Exported {
                    access_key_id,
                    secret_access_key,
                    session_token: variable(env, "AWS_SESSION_TOKEN"),
                }
                .into(),
            )
        };
        let fixed = (cloud == Cloud::Bedrock).then(keys).flatten();
        Self { cloud, fixed, path: env("PATH"), held: Mutex::default(), fetching: Default::default() }
    }

    pub(super) async fn get(&self) -> Result<Credential, String> {
        let _turn = self.fetching.lock().await;
        let is_fresh =
            |(_, since): &(_, SystemTime)| since.elapsed().is_ok_and(|age| age < self.issuer().life);
        if let Some(known) = self.fixed.clone().or_else(|| Some(self.held().clone().filter(is_fresh)?.0)) {
            return Ok(known);
        }
        let Issuer { line, sign_in, .. } = self.issuer();
        let fresh = self.fetch().await.map_err(|reason| {
            format!("`{line}` gave no credentials: {reason}\nRun `{sign_in}`, or set a key.")
        })?;
        *self.held() = Some((fresh.clone(), SystemTime::now()));
        Ok(fresh)
    }

    pub(super) fn forget(&self) -> String {
        self.held().take();
        match self.fixed {
            Some(_) => "Check AWS_ACCESS_KEY_ID and its fellows, and that they may use this model.".into(),
            None => {
                format!("Run `{}`, and check that the account may use this model.", self.issuer().sign_in)
            }
        }
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        match self.fixed.clone().or_else(|| Some(self.held().clone()?.0)) {
            Some(Credential::Token(token)) => vec![token],
            Some(Credential::Aws(keys)) => keys
                .session_token()
                .into_iter()
                .chain([keys.secret_access_key()])
                .map(str::to_owned)
                .collect(),
            None => Vec::new(),
        }
    }

    async fn fetch(&self) -> Result<Credential, String> {
        let mut words = self.issuer().line.split(' ');
        let mut command = Command::new(words.next().unwrap_or_default());
        // Not in the workspace, whose files are the agent's to write.
        command.args(words).current_dir("/").envs(self.path.iter().map(|path| ("PATH", path)));
        let run =
            tokio::time::timeout(PATIENCE, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
        let output = run
            .map_err(|_| format!("it took over {PATIENCE:?}"))?
            .map_err(|error| format!("it cannot be run: {error}"))?;
        let printed = String::from_utf8_lossy(output.stdout.trim_ascii());
        match self.cloud {
            _ if !output.status.success() => {
                Err(String::from_utf8_lossy(output.stderr.trim_ascii()).chars().take(1_000).collect())
            }
            // The parser's words would quote the keys.
            Cloud::Bedrock => serde_json::from_str::<Exported>(&printed)
                .map(Credential::from)
                .map_err(|_| "it printed no keys".into()),
            _ if printed.is_empty() || !printed.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err("it printed no token".into())
            }
            _ => Ok(Credential::Token(printed.into())),
        }
    }

    fn issuer(&self) -> &'static Issuer {
        match self.cloud {
            Cloud::Vertex => &GCLOUD,
            Cloud::Bedrock => &AWS,
            Cloud::Azure => &AZ,
        }
    }

    fn held(&self) -> MutexGuard<'_, Option<(Credential, SystemTime)>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
