//! Addresses and credentials on Vertex, Bedrock and Azure. Each cloud's command is a script of the test's.

use drover_model::{Client, Model, ResolveError, Timeouts};
use drover_testkit::Step;
use tempfile::TempDir;

use crate::session::{CLAUDE, Session};
use crate::{converse, gemini};

fn resolve(spec: &str, variables: &[(&str, &str)]) -> Result<Model, ResolveError> {
    Model::resolve(spec, &|name| {
        variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into())
    })
}

/// A session whose `PATH` has only `program`, which notes each run in `runs` and then does `script`.
fn signed_in(
    spec: &str,
    (program, script): (&str, &str),
    more: &[(&str, &str)],
    steps: Vec<Step>,
) -> (Session, TempDir) {
    let (mut session, folder) = (Session::new(CLAUDE, steps), TempDir::new().unwrap());
    // Another process writes it, since a fork of this one could otherwise hold it open while it is run.
    let write = r#"printf '#!/bin/sh\necho "$*" >> "%s/runs"\n%s\n' "$0" "$2" > "$0/$1"; chmod +x "$0/$1""#;
    let (path, url) = (folder.path().to_str().unwrap(), session.server.url());
    assert!(
        std::process::Command::new("sh")
            .args(["-c", write, path, program, script])
            .status()
            .unwrap()
            .success()
    );
    let addresses =
        ["VERTEX_BASE_URL", "BEDROCK_BASE_URL", "AZURE_OPENAI_ENDPOINT"].map(|name| (name, url.as_str()));
    let place = [("PATH", path), ("GOOGLE_CLOUD_PROJECT", "shop"), ("AWS_REGION", "eu-west-1")];
    session.client =
        Client::new(resolve(spec, &[&addresses, &place, more].concat()).unwrap(), Timeouts::default());
    (session, folder)
}

fn runs(folder: &TempDir) -> usize {
    std::fs::read_to_string(folder.path().join("runs")).unwrap_or_default().lines().count()
}

#[test]
fn an_address_follows_from_the_account_and_the_model() {
    let (project, azure) = (
        ("GOOGLE_CLOUD_PROJECT", "shop"),
        ("AZURE_OPENAI_ENDPOINT", "https://team.openai.azure.com/openai/v1/"),
    );
    let at = |location| ("GOOGLE_CLOUD_LOCATION", location);
    for (spec, variables, expected) in [
        (
            "vertex/gemini-4-neon",
            &[project][..],
            "https://aiplatform.googleapis.com/v1/projects/shop/locations/global/publishers/google",
        ),
        (
            "vertex/claude-opus-5-5",
            &[project, at("eu")],
            "https://aiplatform.eu.rep.googleapis.com/v1/projects/shop/locations/eu/publishers/anthropic",
        ),
        (
            "vertex/gemini-4-neon",
            &[project, at("us-east5")],
            "https://us-east5-aiplatform.googleapis.com/v1/projects/shop/locations/us-east5/publishers/google",
        ),
        (
            "bedrock/eu.anthropic.claude-opus-5-5",
            &[("AWS_REGION", "eu-west-1")],
            "https://bedrock-runtime.eu-west-1.amazonaws.com/",
        ),
        ("azure/gpt-6.2-sol", &[azure], "https://team.openai.azure.com/openai/v1"),
        ("azure/claude-opus-5-5", &[azure], "https://team.services.ai.azure.com/anthropic/v1"),
    ] {
        let model = resolve(spec, variables).unwrap();
        assert_eq!(
            (&*model.base_url(), model.is_custom(), model.is_priced()),
            (expected, false, true),
            "{spec}"
        );
    }
    for (spec, variables, wanted) in [
        ("vertex/x", &[][..], "GOOGLE_CLOUD_PROJECT"),
        ("bedrock/x", &[("AWS_REGION", "elsewhere.test/")], "AWS_REGION"),
        ("azure/x", &[], "AZURE_OPENAI_ENDPOINT"),
    ] {
        assert!(resolve(spec, variables).unwrap_err().to_string().contains(wanted), "{spec}");
    }
}

#[tokio::test]
async fn a_token_is_fetched_once_ahead_of_the_requests() {
    let vertex = "/v1/projects/shop/locations/global/publishers";
    for (spec, program, reply, path) in [
        (
            "vertex/gemini-4-neon",
            "gcloud",
            gemini::saying("Hi"),
            format!("{vertex}/google/models/gemini-4-neon:streamGenerateContent?alt=sse"),
        ),
        (
            "vertex/claude-opus-5-5@20261001",
            "gcloud",
            Step::text("Hi"),
            format!("{vertex}/anthropic/models/claude-opus-5-5@20261001:streamRawPredict"),
        ),
        ("azure/gpt-6.2-sol", "az", Step::text("Hi"), "/openai/v1/responses".into()),
        ("azure/claude-opus-5-5", "az", Step::text("Hi"), "/anthropic/v1/messages".into()),
    ] {
        let (mut session, folder) = signed_in(spec, (program, "echo token-12345"), &[], vec![reply; 2]);
        session.client.warm_up();
        assert_eq!(
            (session.turn().await.text, session.turn().await.text, runs(&folder)),
            ("Hi".into(), "Hi".into(), 1)
        );
        let request = session.server.requests().pop().unwrap();
        assert_eq!((&request.path, &*request.headers["authorization"]), (&path, "Bearer token-12345"));
        assert_eq!(request.body.get("model").is_some(), program == "az");
        assert_eq!(request.body.get("anthropic_version").is_some(), spec.starts_with("vertex/claude"));
    }
}

#[tokio::test]
async fn bedrock_takes_a_key_or_signs_with_the_environments_keys_or_the_commands() {
    let exported = r#"echo '{"Version": 1, "AccessKeyId": "EXPORTED", "SecretAccessKey": "s", "SessionToken": "session"}'"#;
    for (variables, start, fetches) in [
        (&[("AWS_BEARER_TOKEN_BEDROCK", "bearer-key")][..], "Bearer bearer-key", 0),
        (
            &[("AWS_ACCESS_KEY_ID", "FIXED"), ("AWS_SECRET_ACCESS_KEY", "s")],
            "AWS4-HMAC-SHA256 Credential=FIXED/",
            0,
        ),
        (&[], "AWS4-HMAC-SHA256 Credential=EXPORTED/", 1),
    ] {
        let (mut session, folder) =
            signed_in("bedrock/any", ("aws", exported), variables, vec![Step::sse(converse::saying("Hi"))]);
        session.ask().await.unwrap();
        let headers = session.server.requests().pop().unwrap().headers;
        assert!(headers["authorization"].starts_with(start), "{headers:?}");
        assert_eq!(
            headers["authorization"].contains("/eu-west-1/bedrock/aws4_request"),
            start.starts_with("AWS4")
        );
        assert_eq!((runs(&folder), headers.contains_key("x-amz-security-token")), (fetches, fetches == 1));
    }
}

#[tokio::test]
async fn a_refused_token_is_masked_and_fetched_anew() {
    let refusal = Step::http(401, &[], r#"{"error": {"message": "token-12345 has expired"}}"#);
    let (mut session, folder) =
        signed_in("azure/gpt-6.2-sol", ("az", "echo token-12345"), &[], vec![refusal, Step::text("Hi")]);
    let error = session.ask().await.unwrap_err().to_string();
    assert!(error.contains("[key] has expired") && error.contains("az login"), "{error}");
    session.ask().await.unwrap();
    assert_eq!(runs(&folder), 2);
}

#[tokio::test]
async fn a_command_that_fails_or_is_missing_is_explained_and_nothing_is_sent() {
    for (program, reason) in [("gcloud", "not signed in"), ("other", "cannot be run")] {
        let (mut session, _folder) =
            signed_in("vertex/gemini-4-neon", (program, "echo not signed in >&2; exit 1"), &[], vec![]);
        let error = session.ask().await.unwrap_err().to_string();
        assert!(error.contains(reason) && error.contains("application-default login"), "{error}");
        assert!(session.server.requests().is_empty());
    }
}
