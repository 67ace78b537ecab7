//! Gets short-lived credentials from a cloud's own command, which knows every way in which its users sign in.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use serde::Deserialize;
use tokio::process::Command;

use super::Cloud;
use crate::helper::{lock, printed_by, token};
use crate::model::Env;
use crate::transport::variable;

/// One for each account, so that its command runs once for all sessions, and for models that are seldom asked.
static KEEPERS: Mutex<Vec<Arc<Keeper>>> = Mutex::new(Vec::new());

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
    /// The user's own command, in place of the cloud's.
    export: Option<String>,
    /// For the command.
    variables: Vec<(&'static str, String)>,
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

/// AWS's `credential_process` prints the keys bare, and `aws sts` under `Credentials`.
#[derive(Deserialize)]
#[serde(untagged, rename_all_fields = "PascalCase")]
enum Printed {
    Bare(Exported),
    Wrapped { credentials: Exported },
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
    pub(super) fn of(cloud: Cloud, env: Env<'_>) -> Arc<Self> {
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
        let variables =
            ["PATH", "AWS_PROFILE"].into_iter().filter_map(|name| Some((name, env(name)?))).collect();
        Self::shared(cloud, fixed, None, variables)
    }

    /// The keeper of the keys that the shell command `line` prints.
    pub(super) fn exporting(&self, line: String) -> Arc<Self> {
        Self::shared(self.cloud, None, Some(line), self.variables.clone())
    }

    fn shared(
        cloud: Cloud,
        fixed: Option<Credential>,
        export: Option<String>,
        variables: Vec<(&'static str, String)>,
    ) -> Arc<Self> {
        let new =
            Self { cloud, fixed, export, variables, held: Mutex::default(), fetching: Default::default() };
        if new.fixed.is_some() {
            return Arc::new(new);
        }
        let mut keepers = lock(&KEEPERS);
        let is_same = |known: &&Arc<Self>| {
            known.cloud == cloud && known.export == new.export && known.variables == new.variables
        };
        keepers.iter().find(is_same).cloned().unwrap_or_else(|| {
            let new = Arc::new(new);
            keepers.push(Arc::clone(&new));
            new
        })
    }

    pub(super) async fn get(&self) -> Result<Credential, String> {
        let _turn = self.fetching.lock().await;
        let is_fresh =
            |(_, since): &(_, SystemTime)| since.elapsed().is_ok_and(|age| age < self.issuer().life);
        if let Some(known) = self.fixed.clone().or_else(|| Some(self.held().clone().filter(is_fresh)?.0)) {
            return Ok(known);
        }
        let Issuer { line, sign_in, .. } = self.issuer();
        let fresh = self.fetch().await.map_err(|reason| match self.export {
            Some(_) => format!("The model's `awsCredentialExport` gave no credentials: {reason}"),
            None => format!("`{line}` gave no credentials: {reason}\nRun `{sign_in}`, or set a key."),
        })?;
        *self.held() = Some((fresh.clone(), SystemTime::now()));
        Ok(fresh)
    }

    pub(super) fn forget(&self) -> String {
        self.held().take();
        match self.fixed {
            Some(_) => "Check AWS_ACCESS_KEY_ID and its fellows, and that they may use this model.".into(),
            None if self.export.is_some() => {
                "Check that the keys from its `awsCredentialExport` may use this model.".into()
            }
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
        let words = match &self.export {
            Some(line) => vec!["sh", "-c", line],
            None => self.issuer().line.split(' ').collect(),
        };
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).envs(self.variables.iter().cloned());
        // They would outrank a custom model's `awsProfile`. Where they count, no command is run.
        if self.export.is_none() {
            command
                .env_remove("AWS_ACCESS_KEY_ID")
                .env_remove("AWS_SECRET_ACCESS_KEY")
                .env_remove("AWS_SESSION_TOKEN");
        }
        let printed = printed_by(command).await?;
        match self.cloud {
            // The parser's words would quote the keys.
            Cloud::Bedrock => serde_json::from_str(&printed)
                .map(|(Printed::Bare(keys) | Printed::Wrapped { credentials: keys })| keys.into())
                .map_err(|_| "it printed no keys".into()),
            Cloud::Vertex | Cloud::Azure => token(printed).map(Credential::Token),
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
        lock(&self.held)
    }
}
