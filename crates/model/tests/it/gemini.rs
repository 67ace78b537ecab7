//! The Gemini wire.

use drover_model::ModelError;
use drover_protocol::{Effort, Finish, Message, Repair, ToolResult};
use drover_testkit::Step;
use serde_json::{Value, json};

use crate::session::{CLAUDE, KEY, Session, calls, image, result, stream};

const GEMINI: &str = "gemini/gemini-3.8-flash";

fn chunk(parts: Value) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": parts}}]})
}

fn ending(reason: &str) -> Value {
    let counts = json!({"promptTokenCount": 5000, "cachedContentTokenCount": 4000, "candidatesTokenCount": 10, "thoughtsTokenCount": 90});
    json!({"candidates": [{"finishReason": reason, "finishMessage": "Read("}], "usageMetadata": counts})
}

pub(crate) fn saying(text: &str) -> Step {
    Step::sse(stream([chunk(json!([{"text": text}])), ending("STOP")]))
}

#[tokio::test]
async fn signed_parts_go_back_as_they_came_and_results_follow_their_calls() {
    let call =
        json!({"functionCall": {"name": "Read", "args": {"file_path": "a"}}, "thoughtSignature": "c2ln"});
    let second = json!({"functionCall": {"name": "Patch", "args": {"input": "raw"}, "id": "own"}});
    let pieces = [
        json!([{"text": "Hm", "thought": true}]),
        json!([{"text": "Look"}]),
        json!([{"text": "ing"}, call, second, {"text": ""}]),
    ];
    let mut session = Session::new(
        GEMINI,
        [Step::sse(stream(pieces.map(chunk).into_iter().chain([ending("STOP")]))).bytewise(), saying("Done")],
    );
    let first = session.body().fingerprint();
    let reply = session.ask().await.unwrap();
    assert_eq!(
        (&*reply.reasoning, &*reply.text, calls(&reply)),
        ("Hm", "Looking", json!([["Read", {"file_path": "a"}], ["Patch", "raw"]]))
    );
    assert_eq!(
        (reply.usage.input_tokens, reply.usage.cache_read_input_tokens, reply.usage.output_tokens),
        (1000, 4000, 100)
    );
    assert!((reply.cost_usd.unwrap() - 0.001425).abs() < 1e-9);

    let failed = ToolResult { is_error: true, ..result("no") };
    session
        .messages
        .push(Message::Results(vec![ToolResult { images: vec![image("cG5n")], ..result("seen") }, failed]));
    assert_eq!(session.body().first_change(&first), None);
    session.ask().await.unwrap();
    let request = session.server.requests().pop().unwrap();
    assert_eq!(
        (&*request.path, &*request.headers["x-goog-api-key"]),
        ("/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse", KEY)
    );
    assert_eq!(
        request.body["contents"][1]["parts"],
        json!([{"text": "Hm", "thought": true}, {"text": "Looking"}, call, second])
    );
    let picture = json!([{"inlineData": {"mimeType": "image/png", "data": "cG5n"}}]);
    assert_eq!(
        request.body["contents"][2]["parts"],
        json!([
            {"functionResponse": {"name": "Read", "response": {"output": "seen"}, "parts": picture}},
            {"functionResponse": {"name": "Patch", "id": "own", "response": {"error": "no"}}}
        ])
    );
}

#[tokio::test]
async fn another_models_calls_are_marked_as_unsigned_and_the_change_of_model_shows() {
    let mut session = Session::new(
        CLAUDE,
        [Step::calls([("Read", json!({})), ("Read", json!({}))]).with_reasoning("private")],
    );
    session.turn().await;
    session.switch_to(GEMINI);
    let (body, before) = (session.json(), session.body().fingerprint());
    let signed: Vec<_> = body["contents"][1]["parts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|part| part["thoughtSignature"].is_string())
        .collect();
    assert_eq!(signed, [true, false]);
    assert!(!body.to_string().contains("private") && body.get("model").is_none());
    session.switch_to("gemini/gemini-4-neon");
    assert_eq!(session.body().first_change(&before).as_deref(), Some("model"));
}

#[test]
fn effort_is_a_level_or_a_budget() {
    for (id, effort, expected) in [
        ("gemini-3.8-flash", Effort::Off, json!({"includeThoughts": true, "thinkingLevel": "LOW"})),
        ("gemini-4-neon", Effort::Max, json!({"includeThoughts": true, "thinkingLevel": "XHIGH"})),
        ("gemini-2.5-flash", Effort::Off, json!({"thinkingBudget": 0})),
        ("gemini-2.5-pro", Effort::Off, json!({"includeThoughts": true, "thinkingBudget": 128})),
        ("gemma-3", Effort::High, Value::Null),
    ] {
        let mut session = Session::new(&format!("gemini/{id}"), []);
        session.setup.effort = Some(effort);
        assert_eq!(session.json()["generationConfig"]["thinkingConfig"], expected, "{id}");
    }
}

#[tokio::test]
async fn each_ending_has_its_meaning() {
    let ask = async |event| Session::new(GEMINI, [Step::sse(stream([event]))]).ask().await;
    assert_eq!(ask(ending("MAX_TOKENS")).await.unwrap().finish, Finish::OutputLimit);
    for event in [ending("SAFETY"), json!({"promptFeedback": {"blockReason": "SAFETY"}})] {
        let reply = ask(event).await.unwrap();
        assert!(reply.finish == Finish::Refused && reply.text.contains("SAFETY"), "{reply:?}");
    }
    assert!(
        matches!(ask(ending("MALFORMED_FUNCTION_CALL")).await, Err(ModelError::RejectedCall { generation, .. }) if generation == "Read(")
    );
}

#[tokio::test]
async fn googles_errors_are_understood() {
    let error = |code: u16, message: &str, details: Value| {
        Step::http(code, &[], json!({"error": {"code": code, "message": message, "details": details}}))
    };
    let unfinished = Step::sse(stream([chunk(json!([{"text": "Half"}]))]));
    let mut session = Session::new(
        GEMINI,
        [error(429, "Quota", json!([{"retryDelay": "0.007s"}])), unfinished, saying("Whole")],
    );
    assert_eq!((&*session.turn().await.text, session.waits()[0]), ("Whole", 7));
    session.server.push([
        error(
            400,
            "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576).",
            json!([]),
        ),
        error(400, "Function call is missing a thought_signature", json!([])),
    ]);
    assert!(matches!(session.ask().await, Err(ModelError::Overflow { window: Some(1_048_576), .. })));
    assert!(matches!(session.ask().await, Err(ModelError::Rejected { repair: Repair::Reasoning, .. })));
}
