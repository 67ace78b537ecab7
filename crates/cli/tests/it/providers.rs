//! One conversation, handed from each provider to each other.

use std::io::Write;
use std::process::{Command, Stdio};

use drover_testkit::{Recorded, Step};
use serde_json::{Value, json};

use crate::{assert_lacks, done, png, project};

/// All but the first four are only ever handed the conversation.
const MODELS: [&str; 11] = [
    "anthropic/claude-sonnet-5-5",
    "openai/gpt-6.2-sol",
    "openai-chat/gpt-4.1",
    "gemini/gemini-3.8-flash",
    "bedrock/us.anthropic.claude-opus-5-5",
    "azure/gpt-6.2-sol",
    "azure/claude-opus-5-5",
    "vertex/claude-opus-5-5",
    "vertex/gemini-4-neon",
    "groq/openai/gpt-oss-120b",
    "mistral/mistral-medium-latest",
];

fn gemini(parts: Value) -> Step {
    Step::sse(format!(
        "data: {}\r\n\r\n",
        json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]})
    ))
}

/// A turn with reasoning, a picture, parallel calls, a failure and a late tool.
fn turn(model: &str) -> Vec<Step> {
    let calls = [
        ("Read", json!({"file_path": "a.png"})),
        ("Read", json!({"file_path": "missing"})),
        ("ToolSearch", json!({"query": "list a folder"})),
    ];
    if model.starts_with("gemini") {
        let calls = calls.map(
            |(name, args)| json!({"functionCall": {"name": name, "args": args}, "thoughtSignature": "c2ln"}),
        );
        let thought = json!({"text": "private thoughts", "thought": true});
        return vec![gemini([&[thought], &calls[..]].concat().into()), gemini(json!([{"text": "Done."}]))];
    }
    let patch = Step::freeform("ApplyPatch", "*** Begin Patch\n*** Add File: b\n+b\n*** End Patch");
    vec![Step::calls(calls).with_reasoning("private thoughts").with_text("Looking."), patch, done()]
}

/// The requests of a turn on `first`, and then the first of a fork on each other model.
fn hand_on(first: &str) -> (Vec<Recorded>, Vec<Recorded>) {
    let mut project = project(turn(first)).on(first);
    for variable in ["GEMINI_BASE_URL", "BEDROCK_BASE_URL", "AZURE_OPENAI_ENDPOINT", "VERTEX_BASE_URL"] {
        project.env.insert(variable, project.server.url());
    }
    for (variable, name) in [("GROQ_BASE_URL", "groq"), ("MISTRAL_BASE_URL", "mistral")] {
        project.env.insert(variable, format!("{}/{name}/v1", project.server.url()));
    }
    let keys = [
        ("AWS_REGION", "eu-west-1"),
        ("AWS_BEARER_TOKEN_BEDROCK", "key"),
        ("AZURE_OPENAI_API_KEY", "key"),
        ("GOOGLE_CLOUD_PROJECT", "shop"),
        ("VERTEX_ACCESS_TOKEN", "key"),
    ];
    project.env.extend(keys.map(|(name, value)| (name, value.into())));
    project.write("a.png", png(8, 8));
    project.exec(&["--auto", "low", "-r", "high", "--image", "a.png", "go"]).exits(0);
    let (id, own) =
        (project.sessions()[0]["session_id"].as_str().unwrap().to_owned(), project.server.requests());
    for next in MODELS.into_iter().filter(|next| *next != first) {
        project.server.push([Step::http(400, &[], "that will do")]);
        project.drover(&["exec", "--fork", &id, "-m", next, "again"]).exits(1);
    }
    let others = project.server.requests().split_off(own.len());
    (own, others)
}

#[test]
fn a_change_of_provider_gives_a_valid_request_without_the_last_ones_reasoning() {
    for first in &MODELS[..4] {
        let (_, others) = hand_on(first);
        assert_eq!(others.len(), MODELS.len() - 1);
        for request in others {
            let text = request.body.to_string();
            assert_lacks(&text, "private thoughts");
            let count = |part: &str| text.matches(part).count();
            let (calls, results) = match &request.path {
                path if path.contains("GenerateContent") => {
                    (count("\"functionCall\""), count("\"functionResponse\""))
                }
                path if path.contains("converse") => (count("\"toolUse\""), count("\"toolResult\"")),
                path if path.contains("RawPredict") => (count("\"tool_use\""), count("\"tool_result\"")),
                _ => {
                    assert_eq!(request.problems(), [""; 0], "{first} to {}", request.path);
                    (request.tool_results().len(), request.tool_results().len())
                }
            };
            let expected = if first.starts_with("gemini") { 3 } else { 4 };
            assert_eq!((calls, results), (expected, expected), "{first} to {}", request.path);
        }
    }
}

#[test]
#[ignore = "needs the Python SDKs in .ci/requirements.txt"]
fn bodies_fit_the_official_sdks() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../model/conformance/check.py");
    let mut check = Command::new("python3").arg(script).stdin(Stdio::piped()).spawn().unwrap();
    let mut input = check.stdin.take().unwrap();
    for (own, others) in MODELS[..4].iter().map(|first| hand_on(first)) {
        for request in own.into_iter().chain(others) {
            writeln!(input, "{}", json!({"path": request.path, "body": request.body})).unwrap();
        }
    }
    drop(input);
    assert!(check.wait().unwrap().success());
}
