//! What becomes of a reply in the requests after it.

use std::sync::Arc;

use drover_protocol::{Call, CallInput, Message, Reply};
use drover_testkit::Step;
use serde_json::json;

use crate::session::{CLAUDE, GLM, GPT, Session, WIRES, result, stream, user};

const OTHERS: [&str; 4] =
    ["mistral/devstral-2", "deepseek-flash", "openrouter/anthropic/claude-sonnet-5.5", "openai/mystery"];

/// A history with all that makes a provider refuse a request.
async fn awkward_session(spec: &str) -> Session {
    let steps = [
        Step::calls([("Read", json!({"file_path": "a"})), ("Read", json!({}))]).with_reasoning("Ponder"),
        Step::empty(),
        Step::text(" \n").with_reasoning("Ponder"),
        Step::freeform("Patch", "raw \"text\"\n").with_text("Patching").with_reasoning("Ponder"),
        Step::raw_call("Read", r#"{"file_pa"#).with_reasoning("Ponder").at_output_limit(),
        Step::empty().with_reasoning("Ponder").at_output_limit(),
        Step::raw_call("Read", "[1]"),
    ];
    let mut session = Session::new(spec, steps.clone());
    session.ask().await.unwrap();
    session.messages.extend([Message::Results(vec![result(""), result("second")]), user(""), user("Steer")]);
    for _ in 1..steps.len() {
        let before = session.body().fingerprint();
        session.turn().await;
        assert_eq!(session.body().first_change(&before), None, "{spec}");
    }
    session
}

#[tokio::test]
async fn each_request_is_valid_and_extends_the_one_before() {
    for spec in WIRES.into_iter().chain(OTHERS) {
        let mut session = awkward_session(spec).await;
        assert_eq!(session.body().bytes(), session.body().bytes());
        session.next_request().await;
        for pair in session.server.requests().windows(2) {
            assert_eq!(pair[1].problems(), [""; 0], "{spec}");
            assert_eq!(pair[1].extends(&pair[0]), Ok(()), "{spec}");
        }
    }
}

#[tokio::test]
async fn a_change_of_provider_leaves_a_valid_history_without_foreign_reasoning() {
    for from in WIRES {
        let mut session = awkward_session(from).await;
        let history = session.messages.clone();
        for to in WIRES.into_iter().chain(OTHERS).chain(["gpt-6-luna"]).filter(|&to| to != from) {
            session.messages = history.clone();
            session.switch_to(to);
            let request = session.next_request().await;
            let sent = request.body.to_string();
            for foreign in ["Ponder", "signature_", "encrypted_0", "\"fc_"] {
                assert!(!sent.contains(foreign), "{foreign} went from {from} to {to}");
            }
            assert_eq!(request.tool_results(), ["(no output)", "second", "done", "done", "done"]);
            let raw = sent.matches("\"custom_tool_call").count();
            assert_eq!(
                raw,
                if session.client.model().has_freeform_tools() { 2 } else { 0 },
                "{from} to {to}"
            );
            assert!(sent.contains("Patching") && sent.contains("raw \\"), "{from} to {to}");
        }
    }
}

#[tokio::test]
async fn reasoning_goes_back_unchanged_to_the_model_that_wrote_it() {
    let cases = [
        (
            CLAUDE,
            "/messages/1/content/0",
            json!({"type": "thinking", "thinking": "Hm 日本", "signature": "signature_0_0"}),
        ),
        (GPT, "/input/2/encrypted_content", json!("encrypted_0_0")),
        (GLM, "/messages/2/reasoning_content", json!("Hm 日本")),
        ("openai-chat/mystery", "/messages/2/reasoning_content", json!("Hm 日本")),
    ];
    for (spec, place, expected) in cases {
        let mut session = Session::new(spec, [Step::call("Read", json!({})).with_reasoning("Hm 日本")]);
        assert_eq!(session.turn().await.reasoning, "Hm 日本");
        assert_eq!(session.next_request().await.body.pointer(place), Some(&expected), "{spec}");
    }
}

#[tokio::test]
async fn deepseek_gets_reasoning_content_on_every_message_with_calls() {
    let mut session = Session::new(CLAUDE, vec![Step::call("Read", json!({})); 2]);
    session.turn().await;
    session.switch_to("openai-chat/deepseek-flash");
    session.turn().await;
    let messages = &session.next_request().await.body["messages"];
    assert_eq!([&messages[2]["reasoning_content"], &messages[4]["reasoning_content"]], ["", ""]);
}

#[tokio::test]
async fn mistral_gets_short_ids_and_no_user_message_straight_after_a_result() {
    let mut session = Session::new("mistral/devstral-2", []);
    let call = Call {
        id: "functions.Read:0".into(),
        name: "no such.tool".into(),
        input: CallInput::Json(json!({})),
    };
    let reply = Reply { model: "kimi/kimi-k2".into(), calls: vec![call], ..Reply::default() };
    session.messages.extend([
        Message::Assistant(Arc::new(reply)),
        Message::Results(vec![result("ok")]),
        user("And"),
    ]);
    let request = session.next_request().await;
    let messages = request.body["messages"].as_array().unwrap();
    let roles: Vec<_> = messages.iter().map(|message| message["role"].as_str().unwrap()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant", "user"]);
    assert_eq!(messages[3]["tool_call_id"], "c00000000");
    assert_eq!(messages[2]["tool_calls"][0]["function"]["name"], "no_such_tool");
}

#[tokio::test]
async fn a_server_that_reuses_a_call_id_gets_unique_ones_back() {
    let block = json!({"type": "tool_use", "id": "same", "name": "Read", "input": {}});
    let item =
        json!({"type": "function_call", "id": "fc_1", "call_id": "same", "name": "Read", "arguments": "{}"});
    let fragment = json!({"index": 0, "id": "same", "function": {"name": "Read", "arguments": "{}"}});
    let streams = [
        stream([
            json!({"type": "content_block_start", "content_block": block}),
            json!({"type": "message_stop"}),
        ]),
        stream([json!({"type": "response.completed", "response": {"output": [item]}})]),
        stream([json!({"choices": [{"delta": {"tool_calls": [fragment]}, "finish_reason": "tool_calls"}]})]),
    ];
    for (spec, events) in WIRES.into_iter().zip(streams) {
        let mut session = Session::new(spec, vec![Step::sse(events); 3]);
        for _ in 0..3 {
            session.turn().await;
        }
        let request = session.next_request().await;
        assert_eq!(request.tool_results().len(), 3);
        assert_eq!(request.extends(&session.server.requests()[2]), Ok(()));
    }
}

#[tokio::test]
async fn encrypted_reasoning_may_come_only_at_the_end_and_without_it_no_item_id_is_replayed() {
    let thought = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    let sealed = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "late"});
    let call =
        json!({"type": "function_call", "id": "fc_1", "call_id": "c", "name": "Read", "arguments": "{}"});
    let anonymous = json!({"type": "function_call", "call_id": "c", "name": "Read", "arguments": "{}"});
    for (listed, expected) in [(&sealed, vec![sealed.clone(), call.clone()]), (&thought, vec![anonymous])] {
        let done = |item| json!({"type": "response.output_item.done", "item": item});
        let end = json!({"type": "response.completed", "response": {"output": [listed, call]}});
        let mut session = Session::new(GPT, [Step::sse(stream([done(&thought), done(&call), end]))]);
        assert_eq!(session.turn().await.native, expected);
    }
}
