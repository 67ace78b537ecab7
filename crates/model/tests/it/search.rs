//! The provider's own web search.

use drover_model::{Found, ModelError};
use drover_protocol::Spend;
use drover_testkit::Step;
use serde_json::{Value, json};

use crate::session::{CLAUDE, GLM, GPT, Session, stream};

fn reply(blocks: &[Value], stop: &str) -> Step {
    let start =
        |(index, block)| json!({"type": "content_block_start", "index": index, "content_block": block});
    let usage = json!({"input_tokens": 100, "output_tokens": 10});
    let end = [
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    Step::sse(stream(blocks.iter().enumerate().map(start).chain(end)))
}

fn searching(content: Value) -> [Value; 2] {
    [
        json!({"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "owls"}}),
        json!({"type": "web_search_tool_result", "tool_use_id": "s1", "content": content}),
    ]
}

async fn search(session: &Session) -> (Option<Result<Found, ModelError>>, Spend) {
    let mut spend = Spend::default();
    (session.client.search("owls", &mut spend).await, spend)
}

#[tokio::test]
async fn a_paused_search_resumes_and_cited_pages_come_first() {
    let page =
        |name| json!({"type": "web_search_result", "title": name, "url": format!("https://{name}.test/")});
    let paused = searching(json!([page("a"), page("b")]));
    let citation = json!({"title": "b", "url": "https://b.test/", "cited_text": "Hoot"});
    let text = json!({"type": "text", "text": "They hoot.", "citations": [citation]});
    let session = Session::new(CLAUDE, [reply(&paused, "pause_turn"), reply(&[text], "end_turn")]);
    let (found, spend) = search(&session).await;
    let results = json!([
        {"title": "b", "url": "https://b.test/", "snippet": "Hoot"},
        {"title": "a", "url": "https://a.test/", "snippet": ""},
    ]);
    assert_eq!(json!(found.unwrap().unwrap()), json!({"results": results, "answer": "They hoot."}));
    assert!(spend.usage.input_tokens == 200 && spend.cost_usd > 0.0);
    let requests = session.server.requests();
    assert_eq!(
        requests[0].body["tools"],
        json!([{"type": "web_search_20250305", "name": "web_search", "max_uses": 5}])
    );
    assert_eq!(requests[1].body["messages"][1], json!({"role": "assistant", "content": paused}));
}

#[tokio::test]
async fn pauses_are_bounded_and_a_failed_search_is_still_counted() {
    let session =
        Session::new(CLAUDE, vec![reply(&searching(json!({"error_code": "unavailable"})), "pause_turn"); 9]);
    let (found, spend) = search(&session).await;
    assert!(found.unwrap().unwrap_err().to_string().contains("unavailable"));
    assert_eq!((session.server.requests().len(), spend.usage.input_tokens), (4, 400));
}

#[tokio::test]
async fn an_answer_from_memory_is_no_search_and_chat_has_none() {
    let (found, _) = search(&Session::new(GPT, [Step::text("I recall that they hoot.")])).await;
    assert!(found.unwrap().unwrap_err().to_string().contains("ran no search"));
    assert_eq!(search(&Session::new(GLM, [])).await.0, None);
}
