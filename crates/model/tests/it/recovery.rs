//! Calls that a small model writes as text.

use drover_protocol::{CallInput, Reply};
use drover_testkit::Step;
use serde_json::json;

use crate::session::{GLM, Session, WIRES, calls};

const CALL: &str = r#"{"name": "read", "arguments": {"file_path": "a"}}"#;

async fn minimal(spec: &str, step: Step) -> Reply {
    let mut session = Session::new(spec, [step]);
    session.setup.profile = "minimal".to_owned();
    let reply = session.turn().await;
    assert_eq!(session.next_request().await.tool_results().len(), reply.calls.len());
    reply
}

#[tokio::test]
async fn a_call_written_as_text_is_recovered_on_every_wire() {
    let cases = [
        (CALL.to_owned(), "", 1),
        (format!("```json\n{CALL}\n```\n"), "", 1),
        (format!("I will read 日本.\n\n```\n{CALL}\n```"), "I will read 日本.", 1),
        (format!("Now: <tool_call>{CALL}</tool_call><tool_call>\n{CALL}"), "Now:", 2),
        (format!("[{CALL}, {CALL}]"), "", 2),
        (
            r#"{"type": "function", "function": {"name": "Read", "parameters": "{\"file_path\": \"a\"}"}}"#
                .into(),
            "",
            1,
        ),
    ];
    for spec in WIRES {
        for (text, left, count) in &cases {
            let reply = minimal(spec, Step::text(text)).await;
            assert_eq!(calls(&reply), json!(vec![json!(["Read", {"file_path": "a"}]); *count]), "{text}");
            assert_eq!(reply.text, *left);
        }
    }
}

#[tokio::test]
async fn an_answer_that_is_or_quotes_json_stays_text() {
    let answers = [
        r#"{"port": 8080}"#.to_owned(),
        r#"{"name": "Read"}"#.to_owned(),
        r#"{"name": "Ada", "arguments": {}}"#.to_owned(),
        r#"{"name": "Read", "description": "Reads.", "parameters": {"type": "object"}}"#.to_owned(),
        r#"{"name": "Read", "arguments": {"file_path": "a""#.to_owned(),
        format!("A call looks like {CALL}"),
        format!("Send this:\n```json\n{CALL}\n```\nand you get the file."),
        "```\n```".to_owned(),
        "A call starts with <tool_call> and holds JSON.".to_owned(),
        format!("Write <tool_call>{CALL}</tool_call> to read it."),
        format!("Write <tool_call>{CALL} to read it."),
    ];
    for answer in answers {
        let reply = minimal(GLM, Step::text(&answer)).await;
        assert_eq!((calls(&reply), reply.text), (json!([]), answer));
    }
}

#[tokio::test]
async fn nothing_is_recovered_beside_a_real_call_from_a_cut_reply_or_under_another_profile() {
    let beside = minimal(GLM, Step::call("Read", json!({})).with_text(CALL)).await;
    assert_eq!(calls(&beside), json!([["Read", {}]]));
    assert_eq!(minimal(GLM, Step::text(CALL).at_output_limit()).await.calls, []);
    assert_eq!(Session::new(GLM, [Step::text(CALL)]).turn().await.calls, []);
}

#[tokio::test]
async fn a_tag_is_a_call_whatever_it_holds() {
    let alias = r#"<tool_call>{"name": "bash", "arguments": {"command": "echo </tool_call>"}}</tool_call>"#;
    assert_eq!(
        calls(&minimal(GLM, Step::text(alias)).await),
        json!([["bash", {"command": "echo </tool_call>"}]])
    );
    for (body, end, name) in [
        (r#"{"name": "Read", "arguments": {"file_path": "a"}"#, "</tool_call>", "Read"),
        (r#"{"name": "Read", "arguments": {}}}"#, "", "Read"),
        ("Read(a)", "</tool_call>", "unknown"),
    ] {
        for spec in WIRES {
            let reply = minimal(spec, Step::text(format!("Now:\n<tool_call>\n{body}\n{end}"))).await;
            assert_eq!((reply.text.as_str(), reply.calls.len()), ("Now:", 1), "{body}");
            assert_eq!(
                (reply.calls[0].name.as_str(), &reply.calls[0].input),
                (name, &CallInput::Broken(body.into()))
            );
        }
    }
}
