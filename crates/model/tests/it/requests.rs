//! The shape of a request, by wire, model family and server.

use drover_model::{Client, Timeouts};
use drover_protocol::Effort::{self, High, Low, Max, Medium, Minimal, Off, Xhigh};
use drover_protocol::{Message, Part, ToolResult};
use drover_testkit::Step;
use serde_json::{Value, json};

use crate::session::{CLAUDE, GLM, GPT, KEY, Session, WIRES, image, model_at, result, user};

fn read_schema() -> Value {
    json!({"type": "object", "properties": {"file_path": {"type": "string"}}})
}

fn text_schema() -> Value {
    json!({"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]})
}

#[tokio::test]
async fn a_first_messages_request() {
    let request = Session::new(CLAUDE, []).next_request().await;
    let marked = |text| json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]);
    let expected = json!({
        "model": "claude-sonnet-5-5", "stream": true, "max_tokens": 64000,
        "thinking": {"type": "adaptive", "display": "summarized"},
        "tools": [
            {"name": "Read", "description": "Read it.", "input_schema": read_schema()},
            {"name": "Patch", "description": "Patch it.", "input_schema": text_schema()},
        ],
        "system": marked("Be brief."),
        "messages": [{"role": "user", "content": marked("Hello")}],
    });
    assert_eq!(request.body, expected);
    assert_eq!(request.headers["x-api-key"], KEY);
    assert_eq!(request.headers["anthropic-version"], "2023-06-01");
    assert!(!request.headers.contains_key("authorization"));
}

#[tokio::test]
async fn a_first_responses_request() {
    let request = Session::new(GPT, []).next_request().await;
    let content = |text| json!([{"type": "input_text", "text": text}]);
    let message = |role, text| json!({"type": "message", "role": role, "content": content(text)});
    let grammar = json!({"type": "grammar", "syntax": "lark", "definition": "start: /.+/"});
    let expected = json!({
        "model": "gpt-6.2-sol", "stream": true, "store": false, "max_output_tokens": 64000,
        "include": ["reasoning.encrypted_content"], "reasoning": {"summary": "auto"},
        "prompt_cache_key": "cache-1",
        "tools": [
            {"type": "function", "name": "Read", "description": "Read it.",
             "parameters": read_schema(), "strict": false},
            {"type": "custom", "name": "Patch", "description": "Patch it.", "format": grammar},
        ],
        "input": [message("developer", "Be brief."), message("user", "Hello")],
    });
    assert_eq!(request.body, expected);
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
}

#[tokio::test]
async fn a_first_chat_request_to_an_unknown_model_has_only_standard_fields() {
    let mut session = Session::new("openai-chat/mystery", []);
    session.setup.tools.truncate(1);
    let function = json!({"name": "Read", "description": "Read it.", "parameters": read_schema()});
    let expected = json!({
        "model": "mystery", "stream": true, "stream_options": {"include_usage": true},
        "tools": [{"type": "function", "function": function}],
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}],
    });
    assert_eq!(session.next_request().await.body, expected);
}

#[test]
fn effort_is_sent_as_the_nearest_thing_that_the_model_takes() {
    let thinking = json!({"type": "adaptive", "display": "summarized"});
    let adaptive = |level| json!({"thinking": thinking, "output_config": {"effort": level}});
    let summarised = |level| json!({"reasoning": {"effort": level, "summary": "auto"}});
    let glm_on = json!({"type": "enabled", "clear_thinking": false});
    let cases: &[(&str, Option<Effort>, Value)] = &[
        (CLAUDE, Some(Off), adaptive("low")),
        (CLAUDE, Some(Xhigh), adaptive("xhigh")),
        ("anthropic/claude-opus-4-6", Some(Xhigh), adaptive("max")),
        ("anthropic/claude-opus-4-6", Some(Minimal), adaptive("low")),
        ("anthropic/claude-opus-4-6", Some(Off), json!({"thinking": {"type": "disabled"}})),
        (
            "claude-haiku-4-5-20251001",
            Some(Low),
            json!({"thinking": {"type": "enabled", "budget_tokens": 2048}}),
        ),
        ("claude-haiku-4-5", None, json!({})),
        ("anthropic/mystery", None, json!({})),
        (GPT, Some(Off), summarised("low")),
        ("gpt-6-luna", Some(Off), summarised("none")),
        ("gpt-5-mini", Some(Max), summarised("high")),
        ("gpt-4o", Some(High), json!({})),
        ("openai/mystery", None, json!({})),
        ("openai-chat/gpt-5.2", Some(Max), json!({"reasoning_effort": "xhigh"})),
        (GLM, None, json!({"thinking": glm_on})),
        (GLM, Some(Medium), json!({"thinking": glm_on, "reasoning_effort": "high"})),
        ("glm/glm-4.7", Some(High), json!({"thinking": glm_on})),
        ("deepseek-flash", Some(Off), json!({"thinking": {"type": "disabled"}})),
        ("kimi/kimi-k2.5", Some(High), json!({"thinking": {"type": "enabled"}})),
        ("kimi-k3.1-pro", Some(Off), json!({"reasoning_effort": "low"})),
        ("openrouter/qwen/qwen3", Some(Low), json!({"reasoning": {"effort": "low"}})),
        ("mistral/devstral-2", Some(High), json!({})),
        ("llamacpp/qwen3", Some(Off), json!({"chat_template_kwargs": {"enable_thinking": false}})),
    ];
    for (spec, effort, expected) in cases {
        let mut session = Session::new(spec, []);
        session.setup.effort = *effort;
        let Value::Object(mut fields) = session.json() else { panic!("not an object") };
        let names = ["thinking", "output_config", "reasoning", "reasoning_effort", "chat_template_kwargs"];
        fields.retain(|name, _| names.contains(&name.as_str()));
        assert_eq!(&Value::Object(fields), expected, "{spec} at {effort:?}");
    }
}

#[test]
fn a_compatible_server_gets_its_quirks_by_name_host_or_model_id() {
    let body = |spec, url| {
        let mut session = Session::new(spec, []);
        // Only encoded: nothing is sent to these addresses.
        session.client = Client::new(model_at(spec, url), Timeouts::default());
        session.json()
    };
    let elsewhere = "http://127.0.0.1:1";
    for (spec, url) in
        [("glm/x", elsewhere), (GLM, elsewhere), ("openai-chat/x", "https://api.z.ai/api/coding/paas/v4")]
    {
        assert_eq!(body(spec, url)["tool_stream"], true, "{spec}");
    }
    assert_eq!(body("openai-chat/glm-5.4", "https://api.groq.com/openai/v1")["tool_stream"], Value::Null);
    assert_eq!(body("openai-chat/devstral-2", elsewhere)["stream_options"], Value::Null);
    let openai = body("openai-chat/gpt-4o", "https://api.openai.com/v1");
    assert_eq!(
        (&openai["max_completion_tokens"], &openai["prompt_cache_key"]),
        (&json!(16384), &json!("cache-1"))
    );
}

#[test]
fn the_output_cap_respects_the_profile_and_a_small_window() {
    let cap = |profile: &str, window, prompt_bytes| {
        let mut session = Session::new("anthropic/mystery", []).with_window(window);
        session.setup.profile = profile.to_owned();
        session.messages = vec![user(&"x".repeat(prompt_bytes))];
        session.json()["max_tokens"].as_u64().unwrap()
    };
    assert_eq!(cap("minimal", 8192, 100), 2048);
    assert_eq!(cap("default", 8192, 100), 4096);
    assert!((512..2048).contains(&cap("minimal", 8192, 20_000)));
    assert_eq!(cap("minimal", 8192, 1_000_000), 512);
}

#[tokio::test]
async fn images_travel_in_each_wires_form_and_a_missing_one_becomes_a_note() {
    let data_url = r#""data:image/png;base64,U0VFTg==""#;
    for (spec, form) in [(CLAUDE, r#""data":"U0VFTg==""#), (GPT, data_url), ("kimi-k3.1-pro", data_url)] {
        let mut session = Session::new(spec, [Step::calls([("Read", json!({})), ("Read", json!({}))])]);
        session.messages =
            vec![Message::User(vec![Part::Image(image("U0VFTg==")), Part::Image(image("lost"))])];
        session.ask().await.unwrap();
        let seen = ToolResult { images: vec![image("U0VFTg==")], is_error: true, ..result("a picture") };
        session.messages.push(Message::Results(vec![seen, result("text")]));
        let request = session.next_request().await;
        assert_eq!(request.body.to_string().matches(form).count(), 2, "{spec}");
        assert!(request.user_texts()[0].contains("cannot be shown"), "{spec}");
        assert_eq!(request.tool_results(), ["a picture", "text"]);
    }
}

#[test]
fn a_blind_model_is_sent_no_image() {
    let mut session = Session::new(GLM, []);
    session.messages = vec![Message::User(vec![Part::Image(image("U0VFTg=="))])];
    assert!(!session.client.model().accepts_images());
    assert!(!session.json().to_string().contains("U0VFTg=="));
}

#[tokio::test]
async fn cache_marks_sit_on_the_system_prompt_and_the_ends_of_the_last_two_requests() {
    for (spec, expected) in [(CLAUDE, vec![2, 4]), ("openrouter/anthropic/claude-sonnet-5.5", vec![0, 3, 5])]
    {
        let mut session = Session::new(spec, vec![Step::call("Read", json!({"file_path": "}]"})); 2]);
        session.turn().await;
        session.turn().await;
        let request = session.next_request().await;
        let messages = request.body["messages"].as_array().unwrap();
        let marked =
            (0..messages.len()).filter(|&at| messages[at]["content"][0]["cache_control"].is_object());
        assert_eq!(marked.collect::<Vec<_>>(), expected, "{spec}");
        let session_id = request.headers.get("x-session-id").map(String::as_str);
        assert_eq!(session_id, (spec != CLAUDE).then_some("cache-1"));
    }
}

#[tokio::test]
async fn the_cache_monitor_names_the_first_part_that_changed() {
    type Change = fn(&mut Session);
    let changes: [(Option<&str>, Change); 7] = [
        (None, |session| session.messages.push(user("More"))),
        (Some("tools"), |session| session.setup.tools.push(session.setup.tools[0].clone())),
        (Some("system"), |session| session.setup.system.push('!')),
        (Some("options"), |session| session.setup.effort = Some(High)),
        (Some("messages"), |session| session.messages[0] = user("Howdy")),
        (Some("messages"), |session| session.messages.truncate(1)),
        (Some("model"), |session| session.switch_to("openai-chat/other")),
    ];
    for spec in WIRES {
        for (expected, change) in changes {
            let mut session = Session::new(spec, [Step::call("Read", json!({}))]);
            session.turn().await;
            let before = session.body().fingerprint();
            change(&mut session);
            assert_eq!(session.body().first_change(&before).as_deref(), expected, "{spec}");
        }
    }
}
