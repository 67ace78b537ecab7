//! The list of models, and providers beyond the three scripted wires.

use drover_testkit::Step;
use serde_json::{Value, json};

use crate::{assert_has, configure, done, project};

#[test]
fn the_list_says_what_each_model_costs_and_what_keeps_it_from_use() {
    let project = project([]);
    project.server.route("/OLLAMA_HOST/models", json!({"data": [{"id": "qwen3:8b"}]}));
    configure(&project, json!({"modelPolicy": {"blockedModelIds": ["claude-opus-*"]}}));
    let rows = project.drover(&["models", "list", "--json"]).exits(0).lines();
    let row = |name: &str| {
        rows.iter().find(|row| row["model"] == name).unwrap_or_else(|| panic!("{name}: {rows:?}"))
    };
    assert_eq!(
        row("openai/gpt-6.2-sol"),
        &json!({"model": "openai/gpt-6.2-sol", "context_window": 922_000, "input_price": 2.0, "output_price": 10.0, "cache_read_price": 0.1,
            "efforts": ["low", "medium", "high", "xhigh", "max"], "usable": true, "reason": null})
    );
    assert_eq!(
        (&row("ollama/qwen3:8b")["usable"], &row("ollama/qwen3:8b")["input_price"]),
        (&json!(true), &json!(0.0))
    );
    assert_has(row("gemini/gemini-4-neon")["reason"].as_str().unwrap(), "GEMINI_API_KEY");
    assert_has(row("anthropic/claude-opus-5-6")["reason"].as_str().unwrap(), "blockedModelIds");
}

#[test]
fn the_list_has_each_model_that_the_settings_name_once() {
    let mut project = project([]);
    project.server.route("/props", json!({"default_generation_settings": {"n_ctx": 8192}}));
    project.env.insert("AWS_REGION", "eu-west-1".into());
    let custom = json!({"model": "qwen", "provider": "openai", "baseUrl": project.server.url()});
    let pool = ["custom:qwen", "gemini-4-neon", "gpt-6-luna", "bedrock/us.anthropic.claude-opus-5-5"];
    let fallbacks = ["heavy", "vertex/claude-opus-5-5"];
    let settings = json!({"model": "auto", "customModels": [custom], "router": {"pool": pool}, "fallbackModels": fallbacks});
    let usual = project.drover(&["models", "list", "--json"]).exits(0).lines().len();
    configure(&project, settings);
    let rows = project.drover(&["models", "list", "--json"]).exits(0).lines().split_off(usual);
    assert_eq!(
        Value::from_iter(rows.iter().map(|row| json!([row["model"], row["context_window"], row["usable"]]))),
        json!([[pool[0], 8192, true], [pool[3], 1_000_000, true], [fallbacks[1], null, false]])
    );
}

#[test]
fn a_model_that_is_blocked_is_blocked_under_a_clouds_name_for_it() {
    let mut project = project([]).on("bedrock/us.anthropic.claude-opus-5-5");
    project.env.extend([
        ("AWS_REGION", "eu-west-1".into()),
        ("BEDROCK_BASE_URL", project.server.url()),
        ("AWS_BEARER_TOKEN_BEDROCK", "key".into()),
    ]);
    configure(&project, json!({"modelPolicy": {"blockedModelIds": ["claude-opus-*"]}}));
    assert_has(&project.exec(&["go"]).exits(2).stderr, "blockedModelIds");
}

#[test]
fn gemini_does_a_task_and_another_provider_carries_it_on() {
    let reply = |part: Value| {
        Step::sse(format!(
            "data: {}\r\n\r\n",
            json!({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]})
        ))
    };
    let call = json!({"functionCall": {"name": "Create", "args": {"file_path": "made", "content": "x"}}, "thoughtSignature": "c2ln"});
    let mut project = project([reply(call), reply(json!({"text": "Made."})), done()]);
    project.env.insert("GEMINI_BASE_URL", project.server.url());
    let run = project.drover(&["exec", "--auto", "low", "-m", "gemini-3.8-flash", "go"]).exits(0);
    assert_eq!((run.stdout, project.read("made")), ("Made.\n".into(), "x".into()));
    project.exec(&["-c", "again"]).exits(0);
    let request = project.server.requests().pop().unwrap();
    assert_eq!((request.problems().len(), request.tool_results().len()), (0, 1));
}
