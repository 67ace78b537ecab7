//! Streams recorded from real servers. They are not in the repository: `DROVER_SHARED` names their folder.

use std::fs;
use std::path::{Path, PathBuf};

use drover_model::ModelError;
use drover_protocol::{CallInput, Finish, Message, Reply};
use drover_testkit::Step;
use serde_json::{Value, json};

use crate::session::{CLAUDE, GPT, Session, calls, result};

const FOLDERS: [(&str, &str); 11] = [
    ("gemini", "gemini/gemini-3-pro-preview"),
    ("bedrock", "bedrock/us.anthropic.claude-sonnet-4-20250514-v1:0"),
    ("anthropic", CLAUDE),
    ("openai-responses", GPT),
    ("openai-chat", "openai-chat/gpt-4o"),
    ("openrouter", "openrouter/anthropic/claude-sonnet-4.5"),
    ("deepseek", "deepseek/deepseek-flash"),
    ("glm", "glm/glm-4.7"),
    ("groq", "groq/openai/gpt-oss-120b"),
    ("mistral", "mistral/mistral-small-latest"),
    ("llamacpp", "llamacpp/qwen3"),
];

fn shared(path: &str) -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    std::env::var_os("DROVER_SHARED").map_or_else(beside, PathBuf::from).join(path)
}

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&read(path)).unwrap()
}

fn whole_and_bytewise(path: &Path) -> [Step; 2] {
    [Step::sse(read(path)), Step::sse(read(path)).bytewise()]
}

fn check(reply: &Reply, expected: &Value, name: &str) {
    assert_eq!(&reply.text, expected.get("refusal").unwrap_or(&expected["text"]), "{name}");
    let finish = match expected["stop"].as_str().unwrap() {
        _ if expected.get("refusal").is_some() => Finish::Refused,
        "max_tokens" | "length" | "incomplete:max_output_tokens" => Finish::OutputLimit,
        _ => Finish::Complete,
    };
    assert_eq!(reply.finish, finish, "{name}");

    let call = |call: &drover_protocol::Call| match &call.input {
        CallInput::Json(value) => json!({"name": call.name, "arguments": value}),
        CallInput::Text(text) | CallInput::Broken(text) => json!({"name": call.name, "arguments": text}),
    };
    assert_eq!(reply.calls.iter().map(call).collect::<Value>(), expected["tool_calls"], "{name}");
    let broken = |call: &drover_protocol::Call| matches!(call.input, CallInput::Broken(_));
    assert!(reply.calls.iter().all(|call| broken(call) == (finish == Finish::OutputLimit)), "{name}");

    let sum =
        |places: &[&str]| places.iter().filter_map(|at| expected["usage"].pointer(at)?.as_u64()).sum::<u64>();
    let counts = [
        sum(&[
            "/prompt_tokens",
            "/input_tokens",
            "/cache_read_input_tokens",
            "/cache_creation_input_tokens",
            "/promptTokenCount",
            "/inputTokens",
        ]),
        sum(&[
            "/cache_read_input_tokens",
            "/input_tokens_details/cached_tokens",
            "/prompt_tokens_details/cached_tokens",
        ]),
        sum(&[
            "/output_tokens",
            "/completion_tokens",
            "/candidatesTokenCount",
            "/thoughtsTokenCount",
            "/outputTokens",
        ]),
    ];
    let usage = reply.usage;
    assert_eq!([usage.prompt_tokens(), usage.cache_read_input_tokens, usage.output_tokens], counts, "{name}");
    if let Some(cost) = expected["usage"]["cost"].as_f64() {
        assert_eq!(reply.cost_usd, Some(cost), "{name}");
    }
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn every_recorded_stream_gives_its_expected_result() {
    for (folder, spec) in FOLDERS {
        let files =
            fs::read_dir(shared("samples/streams").join(folder)).unwrap().map(|file| file.unwrap().path());
        let streams: Vec<_> = files
            .filter(|path| path.extension().is_some_and(|end| end == "sse" || end == "eventstream"))
            .collect();
        assert!(!streams.is_empty(), "{folder}");
        for path in streams {
            let (name, expected) =
                (path.display().to_string(), read_json(&path.with_extension("expected.json")));
            for step in whole_and_bytewise(&path) {
                let mut session = Session::new(spec, [step]);
                if let Some(message) = expected["error"]["message"].as_str() {
                    let error = session.ask().await.unwrap_err();
                    assert!(error.to_string().contains(message), "{name}: {error}");
                    assert_eq!(matches!(error, ModelError::RejectedCall { .. }), folder == "groq");
                } else {
                    check(&session.turn().await, &expected, &name);
                }
                assert_eq!(session.waits(), [0; 0], "{name}");
            }
        }
    }
}

/// Whether `ours` has all that `theirs` has. The recorders dropped some optional fields, and one of them
/// straightened quotation marks.
fn covers(ours: &Value, theirs: &Value) -> bool {
    let straight = |text: &str| text.replace('’', "'").replace(['“', '”'], "\"");
    match (ours, theirs) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, value)| covers(&ours[key], value))
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| covers(ours, theirs))
        }
        (Value::String(ours), Value::String(theirs)) => straight(ours) == straight(theirs),
        _ => ours == theirs,
    }
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn our_replay_matches_the_second_request_that_the_service_accepted() {
    let pairs = [
        (CLAUDE, "anthropic/thinking-tool"),
        (CLAUDE, "anthropic/tool-search"),
        (GPT, "openai-responses/phase-tool"),
        (GPT, "openai-responses/client-tool-search"),
    ];
    for (spec, name) in pairs {
        let mut session =
            Session::new(spec, [Step::sse(read(&shared(&format!("samples/streams/{name}-1.sse"))))]);
        session.setup.system.clear();
        session.ask().await.unwrap();
        session.messages.push(Message::Results(vec![result("done")]));
        let accepted = read_json(&shared(&format!("samples/streams/{name}-2.request.json")));
        let key = if spec == CLAUDE { "messages" } else { "input" };
        let ours = session.json();
        let [ours, theirs] = [&ours, &accepted].map(|body| body[key].as_array().unwrap());
        let [replayed, wanted] = [ours, theirs].map(|items| json!(items[1..items.len() - 1]));
        assert!(covers(&replayed, &wanted), "{name}:\n{replayed}\n{wanted}");
        for place in ["/type", "/call_id", "/role", "/content/0/type", "/content/0/tool_use_id"] {
            assert_eq!(ours.last().unwrap().pointer(place), theirs.last().unwrap().pointer(place), "{name}");
        }
    }
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn geminis_signature_goes_back_as_in_the_request_that_it_accepted() {
    let sample = |name: &str| shared(&format!("samples/streams/gemini/thought-signature-{name}"));
    let mut session = Session::new("gemini/gemini-3-pro-preview", [Step::sse(read(&sample("1.sse")))]);
    session.turn().await;
    // The recorder wrote it in the other alphabet of base64.
    let signature = |body: Value| {
        body["contents"][1]["parts"][0]["thoughtSignature"]
            .as_str()
            .unwrap()
            .replace('-', "+")
            .replace('_', "/")
    };
    assert_eq!(signature(session.json()), signature(read_json(&sample("2.request.json"))));
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn openrouters_pieces_of_reasoning_are_joined_with_their_signature() {
    let step = Step::sse(read(&shared("samples/streams/openrouter/reasoning-signature.sse")));
    let mut session = Session::new("openrouter/anthropic/claude-sonnet-4.5", [step]);
    let reply = session.turn().await;
    let body = session.json();
    let [detail] = &body["messages"][2]["reasoning_details"].as_array().unwrap()[..] else {
        panic!("{body}")
    };
    assert_eq!(detail["text"], reply.reasoning);
    assert!(detail["signature"].as_str().unwrap().len() > 100);
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn llama_cpp_is_understood_on_all_three_wires() {
    for (wire, spec) in
        [("messages", "anthropic/smol"), ("responses", "openai/smol"), ("chat", "llamacpp/smol")]
    {
        let capture = |name: &str| shared(&format!("local-model/captures/llama-{wire}-{name}"));
        for step in whole_and_bytewise(&capture("toolcall.sse")) {
            let mut session = Session::new(spec, [step]);
            let reply = session.turn().await;
            assert_eq!(calls(&reply), json!([["read", {"path": "config.ini"}]]), "{wire}");
            assert_eq!((reply.usage.prompt_tokens(), reply.usage.output_tokens), (189, 20), "{wire}");
            session.next_request().await;
        }
        let overflow = Step::http(400, &[], read_json(&capture("overflow.json")));
        let error = Session::new(spec, [overflow]).ask().await.unwrap_err();
        assert!(matches!(error, ModelError::Overflow { window: Some(8192), .. }), "{error:?}");
    }
}
