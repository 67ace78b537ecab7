//! Errors, waits and time limits.

use std::time::Duration;

use drover_model::{ModelError, Timeouts};
use drover_protocol::{Message, Part, Progress, Repair};
use drover_testkit::{ModelServer, Step};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::session::{CLAUDE, GLM, GPT, KEY, Session, WIRES, calls, image, stream};

const AT_ONCE: &[(&str, &str)] = &[("retry-after-ms", "1")];
const NEVER: Duration = Duration::from_secs(3600);

fn error(status: u16, error: Value) -> Step {
    Step::http(status, AT_ONCE, json!({"error": error}))
}

fn said(status: u16, message: &str) -> Step {
    error(status, json!({"message": message}))
}

/// The error of a request that is not tried again.
async fn outcome(mut session: Session, step: Step) -> ModelError {
    session.server.push([step]);
    let error = session.ask().await.unwrap_err();
    assert_eq!(session.waits(), [0; 0], "{error}");
    error
}

#[tokio::test]
async fn passing_failures_are_retried_with_the_same_bytes() {
    let steps = [408, 409, 429, 500, 502, 503, 529].map(|status| Step::http(status, AT_ONCE, "<html>"));
    let insists = Step::http(400, &[("x-should-retry", "true"), ("retry-after", "0.002")], "");
    let mut session = Session::new(CLAUDE, steps.into_iter().chain([insists, Step::text("Hi")]));
    assert_eq!(session.turn().await.text, "Hi");
    assert_eq!(session.waits(), [1, 1, 1, 1, 1, 1, 1, 2]);
    let requests = session.server.requests();
    assert!(requests.iter().all(|request| request.raw == requests[0].raw));
}

#[tokio::test]
async fn an_overloaded_server_gets_more_patience_than_a_broken_one() {
    for (status, tries) in [(529, 11), (500, 6)] {
        let mut session = Session::new(CLAUDE, vec![said(status, "Not now"); 20]);
        let error = session.ask().await.unwrap_err().to_string();
        assert!(error.contains("Not now") && error.contains(&format!("after {tries} tries")), "{error}");
        assert_eq!(session.server.requests().len(), tries);
    }
}

#[tokio::test]
async fn the_delay_that_a_server_asks_for_is_announced_and_can_be_cancelled() {
    let in_ten_minutes = httpdate::fmt_http_date(std::time::SystemTime::now() + Duration::from_secs(600));
    for delay in ["600", &in_ten_minutes] {
        let session = Session::new(GLM, [Step::http(429, &[("retry-after", delay)], "slow down")]);
        let (body, (sender, mut news)) = (session.body(), mpsc::unbounded_channel());
        let client = session.client.clone();
        let asking =
            tokio::spawn(async move { client.infer(&body, &mut |news| sender.send(news).unwrap()).await });
        let Some(Progress::Retrying { attempt: 1, wait_ms, reason }) = news.recv().await else {
            panic!("no wait")
        };
        assert!((500_000..=600_000).contains(&wait_ms) && reason.contains("slow down"), "{wait_ms} {reason}");
        asking.abort();
        assert!(asking.await.unwrap_err().is_cancelled());
        assert_eq!(session.server.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_reply_that_is_cut_or_fails_midway_is_dropped_and_asked_for_again() {
    let whole = Step::call("Read", json!({"file_path": "a"})).with_text("Reading");
    let overloaded = Step::sse(stream([json!({"type": "error", "error": {"type": "overloaded_error"}})]));
    let flat = Step::sse(stream([json!({"type": "error", "code": "server_error", "message": "Oops"})]));
    let damaged = Step::sse("data: {\"choices\": [{\"del\n\ndata: [DONE]\n\n");
    let unfinished = Step::sse(stream([json!({"choices": [{"delta": {"content": "Half a"}}]})]));
    let cuts = WIRES.map(|spec| (spec, whole.clone().cut()));
    let cases =
        cuts.into_iter().chain([(CLAUDE, overloaded), (GPT, flat), (GLM, damaged), (GLM, unfinished)]);
    let check = async |(spec, broken)| {
        let mut session = Session::new(spec, [broken, whole.clone()]);
        let reply = session.turn().await;
        assert_eq!((reply.text.as_str(), calls(&reply)), ("Reading", json!([["Read", {"file_path": "a"}]])));
        assert_eq!(session.waits().len(), 1, "{spec}");
    };
    futures_util::future::join_all(cases.map(check)).await;
}

#[tokio::test]
async fn keep_alive_comments_are_waited_for() {
    let idle = Duration::from_secs(1);
    let mut session = Session::new(GLM, [Step::text("Hi").after_keepalives(idle * 2)])
        .with_timeouts(Timeouts { idle, total: NEVER });
    assert_eq!(session.turn().await.text, "Hi");
    assert_eq!(session.waits(), [0; 0]);
}

#[tokio::test]
async fn silence_before_or_within_a_reply_is_a_lost_stream() {
    let mut session =
        Session::new(CLAUDE, [Step::silence(), Step::text("Half").cut().held_open(), Step::silence()])
            .with_timeouts(Timeouts { idle: Duration::from_millis(200), total: NEVER });
    let error = session.ask().await.unwrap_err().to_string();
    assert!(error.contains("sent nothing for 200ms") && error.contains("llmIdleTimeout"), "{error}");
    assert_eq!(session.waits().len(), 2);
}

#[tokio::test]
async fn a_reply_that_reaches_the_hard_limit_gets_two_tries() {
    let mut session = Session::new(GPT, vec![Step::text("Hi").after_keepalives(NEVER); 3])
        .with_timeouts(Timeouts { idle: NEVER, total: Duration::from_millis(100) });
    let error = session.ask().await.unwrap_err().to_string();
    assert!(error.contains("after 2 tries") && error.contains("llmRequestTimeout"), "{error}");
}

#[tokio::test]
async fn a_reply_is_returned_at_its_terminal_event() {
    for spec in WIRES {
        assert_eq!(Session::new(spec, [Step::text("Hi").held_open()]).turn().await.text, "Hi");
    }
}

#[tokio::test]
async fn hopeless_failures_end_at_once_with_a_remedy_and_without_the_key() {
    let elsewhere = ModelServer::start([]);
    let spent = json!({"message": "x", "details": {"error_code": "enforced_spend_limit_reached"}});
    let cases = [
        (said(401, &format!("Incorrect key: {KEY}")), "OPENAI_API_KEY"),
        (said(404, "No such model"), "OPENAI_BASE_URL"),
        (said(400, &"long ".repeat(5000)), "long…"),
        (said(400, "Unknown field image_detail"), "image_detail"),
        (said(400, "Function tools are not supported here. Use /v1/responses"), "--model openai/glm-5.4"),
        (said(413, "Request too large: limit on tokens per minute"), "per minute"),
        (said(500, "tools param requires --jinja flag"), "llama-server with --jinja"),
        (error(429, json!({"code": "insufficient_quota"})), "Add credit"),
        (error(429, spent), "spending limit"),
        (Step::http(500, &[("x-should-retry", "false")], "Final"), "Final"),
        (Step::http(429, &[("retry-after", "7200")], ""), "120 minutes"),
        (Step::http(307, &[("location", &format!("{}/v1/messages", elsewhere.url()))], ""), "Redirects"),
        (Step::http(200, &[], "<html>Sign in</html>"), "event stream"),
        (Step::http(200, &[], json!({"error": {"code": 400, "message": "Bad model"}})), "Bad model"),
        (Step::sse("error: {\"code\": 400, \"message\": \"Bad grammar\"}\n\n"), "Bad grammar"),
        (Step::sse(format!("data: {}", "x".repeat(17 << 20))), "more than any reply"),
    ];
    for (step, expected) in cases {
        let (ModelError::Failed(message) | ModelError::Unavailable(message)) =
            outcome(Session::new(GLM, []), step).await
        else {
            panic!("{expected}")
        };
        assert!(message.replace(" …", "…").contains(expected), "{message}");
        assert!(!message.contains(KEY) && message.len() < 1500, "{message}");
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn overflow_is_recognised_in_each_providers_words() {
    let cases = [
        (said(400, "prompt is too long: 210000 tokens > 200000 maximum"), Some(200_000)),
        (said(400, "This model's Maximum context length is 8192 tokens."), Some(8192)),
        (error(400, json!({"type": "exceed_context_size_error", "n_ctx": 4096})), Some(4096)),
        (Step::http(500, &[], json!({"error": "prompt too long; exceeded max context"})), None),
        (Step::http(413, &[], "<html>Too large</html>"), None),
        (
            Step::sse(stream([
                json!({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}),
            ])),
            None,
        ),
    ];
    for (step, expected) in cases {
        let error = outcome(Session::new(GPT, []), step).await;
        assert!(matches!(error, ModelError::Overflow { window, .. } if window == expected), "{error:?}");
    }
}

#[tokio::test]
async fn a_call_that_the_server_rejects_comes_back_with_what_the_model_wrote() {
    let groq =
        json!({"code": "tool_use_failed", "message": "Bad call", "failed_generation": "Read(rate limit)"});
    for step in [error(400, groq), said(500, "Failed to parse input at pos 0: Read(rate limit)")] {
        let error = outcome(Session::new(GLM, []), step).await;
        assert!(
            matches!(&error, ModelError::RejectedCall { generation, .. } if generation == "Read(rate limit)")
        );
    }
}

#[tokio::test]
async fn a_repair_is_proposed_only_when_the_request_holds_what_was_refused() {
    let cases = [
        (said(400, "messages.1: block is bound to a different conversation"), Repair::Reasoning),
        (said(400, "Invalid `signature` in `thinking` block"), Repair::Reasoning),
        (error(400, json!({"code": "invalid_encrypted_content"})), Repair::Reasoning),
        (said(400, "Could not process image"), Repair::Images),
    ];
    for (step, expected) in cases {
        assert!(matches!(outcome(Session::new(CLAUDE, []), step.clone()).await, ModelError::Failed(_)));
        let mut session = Session::new(CLAUDE, [Step::text("Hi").with_reasoning("Hm")]);
        session.turn().await;
        session.messages.push(Message::User(vec![Part::Image(image("AAAA"))]));
        assert!(
            matches!(outcome(session, step).await, ModelError::Rejected { repair, .. } if repair == expected)
        );
    }
}
