//! What keeps a cached prefix whole: late tools, a lower output cap and the mark before the task.

use drover_model::encode;
use drover_protocol::{CallInput, Effort, Message, Part, Request, ToolInput, ToolResult, ToolSpec};
use drover_testkit::{Recorded, Step};
use serde_json::{Value, json};

use crate::session::{CLAUDE, GLM, GPT, Session, image, result};

fn late() -> ToolSpec {
    let input = ToolInput::Json { schema: json!({"type": "object"}) };
    ToolSpec { name: "Late".to_owned(), description: "Later.".to_owned(), input }
}

/// The request after a result has revealed a tool, checked to extend the one before.
async fn after_reveal(spec: &str) -> Recorded {
    let mut session = Session::new(spec, [Step::call("Read", json!({}))]);
    session.setup.deferred = vec![late()];
    let before = session.body().fingerprint();
    session.ask().await.unwrap();
    session.messages.push(Message::Results(vec![ToolResult { revealed: vec![late()], ..result("Loaded") }]));
    assert_eq!(session.body().first_change(&before), None, "{spec}");
    let request = session.next_request().await;
    assert_eq!(request.extends(&session.server.requests()[0]), Ok(()), "{spec}");
    assert_eq!(request.tool_names(), ["Read", "Patch"], "{spec}");
    request
}

fn last(list: &Value) -> &Value {
    list.as_array().unwrap().last().unwrap()
}

#[tokio::test]
async fn messages_declares_a_late_tool_at_once_and_reveals_it_by_reference() {
    let request = after_reveal(CLAUDE).await;
    let tool = json!({"name": "Late", "description": "Later.", "input_schema": {"type": "object"}, "defer_loading": true});
    assert_eq!(last(&request.body["tools"]), &tool);
    let content = &last(&request.body["messages"])["content"][0]["content"];
    assert_eq!(content, &json!([{"type": "tool_reference", "tool_name": "Late"}]));
    assert_eq!(request.revealed_tools(), ["Late"]);
}

#[tokio::test]
async fn responses_and_kimi_append_a_late_tool() {
    let tool = json!({"type": "function", "name": "Late", "description": "Later.", "parameters": {"type": "object"}, "strict": false});
    let item = json!({"type": "additional_tools", "role": "developer", "tools": [tool]});
    assert_eq!(last(&after_reveal(GPT).await.body["input"]), &item);

    let function = json!({"name": "Late", "description": "Later.", "parameters": {"type": "object"}});
    let message = json!({"role": "system", "tools": [{"type": "function", "function": function}]});
    assert_eq!(last(&after_reveal("kimi/kimi-k3.1-pro").await.body["messages"]), &message);
}

#[tokio::test]
async fn elsewhere_only_the_text_of_the_result_is_sent() {
    for spec in [
        GLM,
        "anthropic/claude-3-7-sonnet",
        "openai-chat/kimi-k3.1-pro",
        "openai-chat/gpt-6.2-sol",
        "openai/mystery",
    ] {
        let request = after_reveal(spec).await;
        assert!(!request.body.to_string().contains("Late"), "{spec}");
        assert_eq!(request.tool_results(), ["Loaded"]);
    }
}

#[tokio::test]
async fn a_late_tool_that_takes_text_gets_it_unwrapped() {
    let mut session = Session::new(CLAUDE, [Step::freeform("Late", "raw")]);
    session.setup.deferred = vec![ToolSpec { input: ToolInput::Text { grammar: None }, ..late() }];
    assert_eq!(session.ask().await.unwrap().calls[0].input, CallInput::Text("raw".to_owned()));
}

#[test]
fn a_lower_cap_is_sent_unless_it_would_change_the_thinking_budget() {
    for (spec, field, cap) in [
        (CLAUDE, "max_tokens", 500),
        (GPT, "max_output_tokens", 500),
        (GLM, "max_tokens", 500),
        ("anthropic/claude-3-7-sonnet", "max_tokens", 32_000),
    ] {
        let mut session = Session::new(spec, []);
        session.setup.effort = Some(Effort::High);
        let Session { setup, messages, client, .. } = &session;
        let request = Request { cache_key: "cache-1", setup, messages, max_output_tokens: Some(500) };
        let body = encode(client.model(), request, &|_| None);
        assert_eq!(serde_json::from_slice::<Value>(body.bytes()).unwrap()[field], cap, "{spec}");
        assert_eq!(body.first_change(&session.body().fingerprint()), None, "{spec}");
    }
}

#[tokio::test]
async fn a_first_messages_request_is_also_marked_before_its_task() {
    let marks = |request: Recorded| -> Vec<bool> {
        let blocks = request.body["messages"][0]["content"].as_array().unwrap();
        blocks.iter().map(|block| block["cache_control"].is_object()).collect()
    };
    let text = |text: &str| Part::Text(text.to_owned());
    let mut session = Session::new(CLAUDE, []);
    session.messages =
        vec![Message::User(vec![text("Place"), text("Rules"), text(r#"Fix },{"type":"text" }]"#)])];
    let first = session.body().fingerprint();
    assert_eq!(marks(session.next_request().await), [false, true, true]);
    assert_eq!(session.body().first_change(&first), None);
    assert_eq!(marks(session.next_request().await), [false, false, true]);

    session.messages = vec![Message::User(vec![text("Rules"), text("Look"), Part::Image(image("AAAA"))])];
    assert_eq!(marks(session.next_request().await), [false, false, true]);
}
