//! A webhook's request: checks who sent it, and reads what it is about.

use drover_config::experts::Kind;
use ring::hmac;
use serde_json::Value;

use crate::triggers::values;

const MARK: &str = "<!-- drover-expert:";
/// Where GitHub and GitLab put the number of a pull request, a merge request or an issue.
const NUMBERS: [&str; 7] = [
    "pull_request.number",
    "issue.number",
    "check_run.pull_requests.number",
    "check_suite.pull_requests.number",
    "workflow_run.pull_requests.number",
    "merge_request.iid",
    "object_attributes.iid",
];
/// Where they put what has just been written.
const TEXTS: [&str; 3] = ["comment.body", "review.body", "object_attributes.note"];

#[derive(Debug)]
pub struct Delivery<'a> {
    pub(crate) kind: Kind,
    /// Such as `pull_request.opened`.
    pub(crate) event: String,
    pub(crate) payload: Value,
    /// Headers are not signed, so only this tells one event from another.
    pub(crate) body: &'a [u8],
}

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Unsigned,
    Malformed(String),
}

/// What an expert ends its comments with. Forges do not show it.
pub fn mark(expert: &str) -> String {
    format!("{MARK} {expert} -->")
}

impl<'a> Delivery<'a> {
    /// `header` looks one up by its name in lower case.
    ///
    /// # Errors
    /// The sender does not have the secret, or the body is not JSON.
    pub fn verify<'h>(
        secret: &str,
        header: impl Fn(&str) -> Option<&'h str>,
        body: &'a [u8],
    ) -> Result<Self, Refusal> {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let is_signed = |name| {
            let tag = header(name).and_then(|value| hex::decode(value.trim().strip_prefix("sha256=")?).ok());
            tag.is_some_and(|tag| hmac::verify(&key, body, &tag).is_ok())
        };
        let (kind, is_genuine) = match (header("x-github-event"), header("x-gitlab-token")) {
            (Some(_), _) => (Kind::GitHub, is_signed("x-hub-signature-256")),
            // These hashes are compared in constant time.
            (_, Some(token)) => {
                (Kind::GitLab, blake3::hash(token.as_bytes()) == blake3::hash(secret.as_bytes()))
            }
            _ => (Kind::Webhook, is_signed("x-signature-256")),
        };
        if !is_genuine || secret.is_empty() {
            return Err(Refusal::Unsigned);
        }
        let malformed = |error| Refusal::Malformed(format!("the body must be JSON: {error}"));
        let payload: Value = serde_json::from_slice(body).map_err(malformed)?;
        let parts = match kind {
            Kind::GitHub => [header("x-github-event"), payload["action"].as_str()],
            Kind::GitLab => {
                [payload["object_kind"].as_str(), payload["object_attributes"]["action"].as_str()]
            }
            Kind::Webhook | Kind::Cron => [None, None],
        };
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.');
        let event = parts
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(".")
            .chars()
            .filter(is_plain)
            .take(80)
            .collect();
        Ok(Self { kind, event, payload, body })
    }

    /// The pull request or issue that it is about, such as `acme/shop#12`.
    pub(crate) fn subject(&self) -> Option<String> {
        let first = |paths: &[&str]| paths.iter().flat_map(|path| values(&self.payload, path)).next();
        let repository = first(&["repository.full_name", "project.path_with_namespace"])?.as_str()?;
        Some(format!("{repository}#{}", first(&NUMBERS)?.as_u64()?))
    }

    pub(crate) fn is_by_agent(&self) -> bool {
        self.payload["sender"]["type"] == "Bot" || self.payload["user"]["bot"] == true || self.says(MARK)
    }

    /// A quotation of an expert's words is somebody else's.
    pub(crate) fn says(&self, mark: &str) -> bool {
        let texts = TEXTS.iter().flat_map(|path| values(&self.payload, path)).filter_map(Value::as_str);
        texts.flat_map(str::lines).any(|line| line.contains(mark) && !line.trim_start().starts_with('>'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// RFC 4231, test case 2.
    const TAG: &str = "sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
    const BODY: &[u8] = b"what do ya want for nothing?";

    #[test]
    fn only_the_right_signature_gets_as_far_as_the_body() {
        let verdict = |secret, tag: &str| {
            Delivery::verify(secret, |name| (name == "x-signature-256").then_some(tag), BODY).unwrap_err()
        };
        assert!(matches!(verdict("Jefe", TAG), Refusal::Malformed(_)));
        for (secret, tag) in [("jefe", TAG), ("Jefe", &TAG[..69]), ("Jefe", "sha256="), ("Jefe", "Jefe")] {
            assert_eq!(verdict(secret, tag), Refusal::Unsigned);
        }
    }
}
