//! Bedrock's Converse wire.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message as Frame};
use drover_protocol::{Effort, Finish};
use drover_testkit::Step;
use serde_json::{Value, json};

use crate::session::{GPT, Session, calls, user};

const CLAUDE: &str = "bedrock/us.anthropic.claude-opus-5-5-v1:0";

fn frames(events: impl IntoIterator<Item = (&'static str, Value)>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (kind, payload) in events {
        let (sort, key) = if kind.ends_with("Exception") {
            ("exception", ":exception-type")
        } else {
            ("event", ":event-type")
        };
        let header = |name, value: &'static str| Header::new(name, HeaderValue::String(value.into()));
        let frame = Frame::new(payload.to_string())
            .add_header(header(":message-type", sort))
            .add_header(header(key, kind));
        write_message_to(&frame, &mut bytes).unwrap();
    }
    bytes
}

fn delta(index: u64, delta: Value) -> (&'static str, Value) {
    ("contentBlockDelta", json!({"contentBlockIndex": index, "delta": delta, "p": "abc"}))
}

fn ending(reason: &str) -> [(&'static str, Value); 2] {
    let usage = json!({"inputTokens": 10, "outputTokens": 5, "cacheReadInputTokens": 900, "cacheWriteInputTokens": 90});
    [("messageStop", json!({"stopReason": reason})), ("metadata", json!({"usage": usage}))]
}

pub(crate) fn saying(text: &str) -> Vec<u8> {
    frames([delta(0, json!({"text": text}))].into_iter().chain(ending("end_turn")))
}

fn calling(input: &str, reason: &str) -> Step {
    let start = json!({"contentBlockIndex": 1, "start": {"toolUse": {"toolUseId": "t1", "name": "Read"}}});
    let thought = [json!({"text": "Hm"}), json!({"signature": "c2ln"})]
        .map(|piece| delta(0, json!({"reasoningContent": piece})));
    let call = [("contentBlockStart", start), delta(1, json!({"toolUse": {"input": input}}))];
    Step::sse(frames(thought.into_iter().chain(call).chain(ending(reason))))
}

#[tokio::test]
async fn a_conversation_alternates_replays_reasoning_and_only_grows() {
    let mut session = Session::new(
        CLAUDE,
        [calling(r#"{"file_path":"a"}"#, "tool_use").bytewise(), calling("{}", "tool_use")],
    );
    session.setup.effort = Some(Effort::High);
    let mut before = session.body().fingerprint();
    let reply = session.turn().await;
    assert_eq!((calls(&reply), reply.usage.prompt_tokens()), (json!([["Read", {"file_path": "a"}]]), 1000));
    assert!(reply.cost_usd.is_some());
    for step in 0..2 {
        assert_eq!(session.body().first_change(&before), None);
        before = session.body().fingerprint();
        if step == 0 { session.messages.push(user("And this")) } else { drop(session.turn().await) }
    }
    assert_eq!(session.body().first_change(&before), None);
    assert_eq!(
        session.server.requests()[0].path,
        "/model/us.anthropic.claude-opus-5-5-v1%3A0/converse-stream"
    );

    let (body, point) = (session.json(), json!({"cachePoint": {"type": "default"}}));
    let content = |index: usize| &body["messages"][index]["content"];
    assert_eq!(
        content(1)[0],
        json!({"reasoningContent": {"reasoningText": {"text": "Hm", "signature": "c2ln"}}})
    );
    assert_eq!(
        content(2),
        &json!([{"toolResult": {"toolUseId": "t1", "content": [{"text": "done"}]}}, {"text": "And this"}, point])
    );
    // The server gave the same id twice.
    assert_eq!(content(3)[1]["toolUse"]["toolUseId"], content(4)[0]["toolResult"]["toolUseId"]);
    assert_ne!(content(3)[1]["toolUse"]["toolUseId"], "t1");
    assert_eq!((&body["system"][1], &body["outputConfig"]["effort"]), (&point, &json!("high")));
}

#[tokio::test]
async fn another_makers_model_gets_none_of_claudes_fields() {
    let mut session = Session::new(GPT, [Step::call("Read", json!({}))]);
    session.setup.effort = Some(Effort::High);
    session.turn().await;
    session.switch_to("bedrock/us.amazon.nova-pro-v1:0");
    let body = session.json();
    assert_eq!(body.as_object().unwrap().keys().collect::<Vec<_>>(), ["toolConfig", "system", "messages"]);
    assert!(
        !body.to_string().contains("cachePoint")
            && body["messages"][1]["content"][0]["toolUse"]["name"] == "Read"
    );
}

#[tokio::test]
async fn a_call_that_was_cut_off_is_broken() {
    let reply = Session::new(CLAUDE, [calling(r#"{"file_pa"#, "max_tokens")]).ask().await.unwrap();
    assert_eq!(
        (reply.finish, calls(&reply)),
        (Finish::OutputLimit, json!([["Read", {"broken": "{\"file_pa"}]]))
    );
}

#[tokio::test]
async fn throttling_and_damage_are_tried_again_and_a_bad_request_is_not() {
    let mut damaged = saying("Damaged");
    damaged[70] ^= 1;
    let throttled =
        frames([delta(0, json!({"text": "Half"})), ("throttlingException", json!({"message": "Slow down"}))]);
    let invalid = frames([("validationException", json!({"message": "No such thing"}))]);
    let mut session = Session::new(CLAUDE, [throttled, damaged, saying("Whole"), invalid].map(Step::sse));
    assert_eq!(session.turn().await.text, "Whole");
    assert!(session.ask().await.unwrap_err().to_string().contains("No such thing"));
    assert_eq!(session.waits().len(), 2);
}
