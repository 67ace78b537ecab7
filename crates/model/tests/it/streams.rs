//! Reading replies, also from servers that bend the format.

use drover_protocol::{Finish, Progress, Usage};
use drover_testkit::Step;
use serde_json::{Value, json};

use crate::session::{CLAUDE, GLM, GPT, Session, WIRES, calls, stream, user};

fn chat(fragments: &Value, finish: Option<&str>) -> String {
    let chunk = |fragment| json!({"choices": [{"delta": {"tool_calls": [fragment]}}]});
    let end = finish.map(|reason| json!({"choices": [{"delta": {}, "finish_reason": reason}]}));
    stream(fragments.as_array().unwrap().iter().map(chunk).chain(end))
}

fn piece(index: Option<u64>, id: Option<&str>, name: Option<&str>, arguments: &str) -> Value {
    json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}})
}

#[tokio::test]
async fn calls_are_assembled_once_whatever_happens_to_indexes_and_ids() {
    let read = Some("Read");
    let (head, tail, second) = (r#"{"a":"#, "1}", r#"{"a":2}"#);
    // The index and id of the first call's two fragments and of the second call, and whether names repeat.
    let cases = [
        ("no index", [None; 3], [Some("x"), None, Some("y")], None),
        ("no id", [Some(0), Some(0), Some(1)], [None; 3], None),
        ("neither", [None; 3], [None; 3], None),
        ("a new id each time", [Some(0), Some(0), Some(1)], [Some("x"), Some("y"), Some("z")], None),
        ("a new id and the name each time", [None; 3], [Some("x"), Some("y"), Some("z")], read),
        ("a new index each time", [Some(0), Some(1), Some(2)], [Some("x"), None, Some("y")], None),
        ("one index", [Some(0); 3], [Some("x"), None, Some("y")], None),
        ("one id", [Some(0), Some(0), Some(1)], [Some("x"); 3], read),
    ];
    for (case, index, id, name_again) in cases {
        let fragments = json!([
            piece(index[0], id[0], read, head),
            piece(index[1], id[1], name_again, tail),
            piece(index[2], id[2], read, second),
        ]);
        for (finish, end) in
            [(Some("stop"), "data: [DONE]\n\n"), (None, "data: [DONE]"), (Some("stop"), ""), (None, "")]
        {
            let mut session = Session::new(GLM, [Step::sse(chat(&fragments, finish) + end)]);
            let reply = session.turn().await;
            assert_eq!(calls(&reply), json!([["Read", {"a": 1}], ["Read", {"a": 2}]]), "{case}");
            assert_ne!(reply.calls[0].id, reply.calls[1].id, "{case}");
            assert_eq!(session.next_request().await.tool_results().len(), 2);
        }
    }
}

#[tokio::test]
async fn interleaved_repeated_and_oddly_encoded_calls_are_read() {
    let start = |index, id, arguments| piece(Some(index), Some(id), Some("Read"), arguments);
    let more = |index, arguments| piece(Some(index), None, None, arguments);
    let one = json!([["Read", {"a": 1}]]);
    let cases = [
        (
            json!([start(0, "x", "{"), start(1, "y", "{"), more(0, "}"), more(1, "\"a\":1}")]),
            json!([["Read", {}], ["Read", {"a": 1}]]),
        ),
        (json!([start(0, "x", ""), start(0, "y", "")]), json!([["Read", {}], ["Read", {}]])),
        (json!([start(0, "x", "{\"a\":1}"), start(0, "x", "{\"a\":1}")]), one.clone()),
        (json!([{"function": {"name": "Read", "arguments": {"a": 1}}}]), one.clone()),
        (json!([start(0, "x", r#""{\"a\":1}""#)]), one),
        (json!([]), json!([])),
        (json!([{}, null, 7]), json!([])),
    ];
    for (fragments, expected) in cases {
        let mut session = Session::new(GLM, [Step::sse(chat(&fragments, Some("tool_calls")))]);
        assert_eq!(calls(&session.turn().await), expected, "{fragments}");
        session.next_request().await;
    }
}

#[tokio::test]
async fn arguments_that_were_cut_off_are_never_patched_up() {
    let half = r#"{"file_path": "a", "content": "one"#;
    for spec in WIRES {
        let cases = [
            (Step::raw_call("Read", half), json!({"broken": half}), Finish::Complete),
            (Step::raw_call("Read", half).at_output_limit(), json!({"broken": half}), Finish::OutputLimit),
            (Step::raw_call("Read", "").at_output_limit(), json!({"broken": ""}), Finish::OutputLimit),
            (Step::raw_call("Read", ""), json!({}), Finish::Complete),
            (Step::call("Read", json!({"a": 1})).at_output_limit(), json!({"a": 1}), Finish::OutputLimit),
        ];
        for (step, input, finish) in cases {
            let mut session = Session::new(spec, [step]);
            let reply = session.turn().await;
            assert_eq!((calls(&reply), reply.finish), (json!([["Read", input]]), finish), "{spec}");
            assert_eq!(session.next_request().await.tool_results(), ["done"]);
        }
    }
}

#[tokio::test]
async fn a_raw_text_tool_gets_text_on_every_wire_unless_it_was_cut_off() {
    for spec in WIRES {
        let reply = Session::new(spec, [Step::freeform("Patch", "a \"b\"\n")]).turn().await;
        assert_eq!(calls(&reply), json!([["Patch", "a \"b\"\n"]]), "{spec}");
    }
    let never_ended = stream([
        json!({"type": "response.output_item.added", "item": {"type": "custom_tool_call", "name": "Patch"}}),
        json!({"type": "response.custom_tool_call_input.delta", "delta": "rm -r bui"}),
        json!({"type": "response.completed", "response": {}}),
    ]);
    for step in [Step::freeform("Patch", "rm -r bui").at_output_limit(), Step::sse(never_ended)] {
        let mut session = Session::new(GPT, [step]);
        assert_eq!(calls(&session.turn().await), json!([["Patch", {"broken": "rm -r bui"}]]));
        assert_eq!(session.next_request().await.body["input"][3]["type"], "custom_tool_call_output");
    }
}

#[tokio::test]
async fn characters_survive_a_stream_that_comes_a_byte_at_a_time() {
    for spec in WIRES {
        let step = Step::call("Read", json!({"file_path": "日本🙂"})).with_text("日本🙂 ok").bytewise();
        let mut session = Session::new(spec, [step]);
        let reply = session.turn().await;
        assert_eq!(
            (reply.text.as_str(), calls(&reply)),
            ("日本🙂 ok", json!([["Read", {"file_path": "日本🙂"}]]))
        );
        let delta =
            |news: &Progress| if let Progress::Text { delta } = news { Some(delta.clone()) } else { None };
        assert_eq!(session.progress.iter().filter_map(delta).collect::<String>(), "日本🙂 ok");
    }
}

#[tokio::test]
async fn any_line_ending_and_unknown_events_are_accepted() {
    let lines = [
        "\u{feff}data:{\"choices\":[{\"delta\":",
        "data: {\"content\":\"Hi\"}}]}",
        "",
        ": comment",
        "id: 7",
        "event: novelty",
        "data: ping",
        "",
        "data: [1]",
        "",
        "data: [DONE]",
        "",
        "",
    ];
    for ending in ["\n", "\r\n", "\r"] {
        for step in [Step::sse(lines.join(ending)), Step::sse(lines.join(ending)).bytewise()] {
            assert_eq!(Session::new(GLM, [step.held_open()]).turn().await.text, "Hi");
        }
    }
}

#[tokio::test]
async fn a_refusal_keeps_its_wording() {
    for spec in WIRES {
        let reply = Session::new(spec, [Step::refusal("No.")]).turn().await;
        assert_eq!((reply.finish, reply.text.as_str()), (Finish::Refused, "No."), "{spec}");
    }
}

#[tokio::test]
async fn stop_reasons_of_messages_are_told_apart() {
    let cases = [
        (json!({"stop_reason": "pause_turn"}), Finish::Paused, ""),
        (json!({"stop_reason": "model_context_window_exceeded"}), Finish::WindowFull, ""),
        (
            json!({"stop_reason": "refusal", "stop_details": {"explanation": "Policy"}}),
            Finish::Refused,
            "Policy",
        ),
    ];
    for (delta, finish, text) in cases {
        let events =
            stream([json!({"type": "message_delta", "delta": delta}), json!({"type": "message_stop"})]);
        let reply = Session::new(CLAUDE, [Step::sse(events)]).turn().await;
        assert_eq!((reply.finish, reply.text.as_str()), (finish, text));
    }
}

#[tokio::test]
async fn cached_tokens_are_counted_once_and_priced_apart() {
    let cache = json!({"cached_tokens": 5000, "cache_write_tokens": 2000});
    let counts = json!({
        "input_tokens": 1000, "cache_read_input_tokens": 5000, "cache_creation_input_tokens": 2000,
        "output_tokens": 1,
    });
    let messages = stream([
        json!({"type": "message_start", "message": {"usage": counts}}),
        json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 100}}),
        json!({"type": "message_stop"}),
    ]);
    let counts = json!({"input_tokens": 8000, "input_tokens_details": cache, "output_tokens": 100});
    let responses = stream([json!({"type": "response.completed", "response": {"usage": counts}})]);
    let counts = json!({"prompt_tokens": 8000, "prompt_tokens_details": cache, "completion_tokens": 100});
    let chat = stream([json!({"choices": [{"finish_reason": "stop", "usage": counts}]})]);
    let usage = Usage {
        input_tokens: 1000,
        output_tokens: 100,
        cache_read_input_tokens: 5000,
        cache_creation_input_tokens: 2000,
    };
    for (spec, events, millionths) in
        [(CLAUDE, messages, 8500.0), (GPT, responses, 8500.0), (GLM, chat, 5940.0)]
    {
        let reply = Session::new(spec, [Step::sse(events)]).turn().await;
        assert_eq!((reply.usage, reply.cost_usd.map(|cost| (cost * 1e6).round())), (usage, Some(millionths)));
    }
}

#[tokio::test]
async fn a_long_prompt_costs_more_a_local_model_nothing_and_an_unknown_one_has_no_cost() {
    for (spec, cost) in [(GPT, Some(19.0)), ("ollama/glm-5.4", Some(0.0)), ("openai/gpt-6.2-sol-pro", None)] {
        let mut session = Session::new(spec, [Step::text("Hi").with_usage(1_000_000, 1_000_000)]);
        assert_eq!(session.turn().await.cost_usd, cost, "{spec}");
        assert_eq!(session.client.model().is_priced(), cost.is_some());
    }
}

#[tokio::test]
async fn a_prompt_counted_far_below_its_size_raises_one_warning() {
    for (counted, window, warnings) in [(4096, 1 << 20, 1), (8000, 8192, 1), (9000, 1 << 20, 0), (0, 8192, 0)]
    {
        let steps = vec![Step::text("Hi").with_usage(counted, 1); 2];
        let mut session = Session::new("ollama/small", steps).with_window(window);
        session.messages.push(user(&"word ".repeat(10_000)));
        session.turn().await;
        session.turn().await;
        let warning =
            |news: &&Progress| matches!(news, Progress::Warning { message } if message.contains("--context"));
        assert_eq!(session.progress.iter().filter(warning).count(), warnings, "{counted} of {window}");
    }
}
