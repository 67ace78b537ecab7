//! Naming a model, finding one, and finding its window.

use drover_model::{Model, Profile, ResolveError, discover};
use drover_testkit::ModelServer;
use serde_json::json;

use crate::session::{KEY, model_at};

fn env<'a>(pairs: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<String> + 'a {
    |name| pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
}

fn offering(ids: &[&str]) -> ModelServer {
    let server = ModelServer::start([]);
    server.route("/v1/models", json!({"data": ids.iter().map(|id| json!({"id": id})).collect::<Vec<_>>()}));
    server
}

/// Discovers with these three standing in for Ollama, llama.cpp and LM Studio.
async fn first_run(local: &[ModelServer; 3], more: &[(&str, &str)]) -> Result<Model, ResolveError> {
    let [ollama, llamacpp, lmstudio] = local.each_ref().map(ModelServer::url);
    let mut pairs =
        vec![("OLLAMA_HOST", &*ollama), ("LLAMACPP_BASE_URL", &llamacpp), ("LMSTUDIO_BASE_URL", &lmstudio)];
    pairs.extend(more);
    discover(&env(&pairs)).await
}

#[test]
fn a_name_gives_provider_window_and_profile() {
    let cases = [
        ("claude-opus-5-6", "anthropic/claude-opus-5-6", Some(1_000_000), "default"),
        ("claude-sonnet-4-5", "anthropic/claude-sonnet-4-5", Some(200_000), "default"),
        ("gpt-6.2-sol", "openai/gpt-6.2-sol", Some(922_000), "patch"),
        ("glm-5.4", "glm/glm-5.4", Some(1_000_000), "default"),
        (
            "openrouter/anthropic/claude-opus-5.5",
            "openrouter/anthropic/claude-opus-5.5",
            Some(1_000_000),
            "default",
        ),
        ("groq/openai/gpt-oss-120b", "groq/openai/gpt-oss-120b", None, "default"),
        ("ollama/glm-5.4", "ollama/glm-5.4", None, "default"),
    ];
    for (spec, name, window, profile) in cases {
        let model = model_at(spec, "http://127.0.0.1:1");
        assert_eq!((model.name(), model.window(), model.profile().name.as_str()), (name, window, profile));
        assert!(!format!("{model:?}").contains(KEY));
    }
    assert_eq!(Profile::names(), ["default", "patch", "direct", "minimal"]);
}

#[test]
fn a_name_that_cannot_be_used_says_what_to_do() {
    let cases: [(&str, &[_], &str); 7] = [
        ("mystery", &[], "provider/id"),
        ("acme/big", &[], "anthropic, openai, openai-chat"),
        ("ollama/", &[], "provider/id"),
        ("claude-opus-5-6", &[("ANTHROPIC_API_KEY", " ")], "Set ANTHROPIC_API_KEY"),
        ("openai-chat/x", &[], "set OPENAI_BASE_URL"),
        ("openai/x", &[("OPENAI_BASE_URL", "localhost:8080")], "OPENAI_BASE_URL is not"),
        ("openai/x", &[("OPENAI_API_KEY", "two\nlines")], "OPENAI_API_KEY holds"),
    ];
    for (spec, pairs, expected) in cases {
        let error = Model::resolve(spec, &env(pairs)).unwrap_err().to_string();
        assert!(error.contains(expected), "{spec}: {error}");
    }
}

#[test]
fn addresses_are_read_as_people_write_them() {
    let cases = [
        ("anthropic/x", "ANTHROPIC_BASE_URL", "https://gate.test/claude/", "https://gate.test/claude/v1"),
        ("anthropic/x", "ANTHROPIC_BASE_URL", "https://gate.test/v1", "https://gate.test/v1"),
        ("openai/x", "OPENAI_BASE_URL", "https://me:secret@gate.test/v4/?key=secret", "https://gate.test/v4"),
        ("openai-chat/x", "OPENAI_BASE_URL", "http://localhost:8080", "http://localhost:8080/v1"),
        ("ollama/x", "OLLAMA_HOST", "box.test", "http://box.test:11434/v1"),
        ("ollama/x", "OLLAMA_HOST", ":9000", "http://127.0.0.1:9000/v1"),
        ("ollama/x", "OLLAMA_HOST", "[::1]:80", "http://[::1]/v1"),
    ];
    for (spec, var, value, expected) in cases {
        let shown = format!("{:?}", Model::resolve(spec, &env(&[(var, value)])).unwrap());
        assert!(shown.contains(&format!("{expected:?}")), "{value}: {shown}");
    }
}

#[tokio::test]
async fn a_key_wins_and_nothing_is_contacted() {
    let local = [offering(&["a"]), offering(&["b"]), offering(&["c"])];
    let cases: [(&[(&str, &str)], &str); 3] = [
        (&[("OPENAI_API_KEY", KEY), ("ANTHROPIC_API_KEY", KEY)], "anthropic/claude-sonnet-5-5"),
        (&[("OPENAI_API_KEY", KEY), ("ANTHROPIC_API_KEY", "")], "openai/gpt-6.2-sol"),
        (&[("DEEPSEEK_API_KEY", KEY)], "deepseek/deepseek-flash"),
    ];
    for (keys, expected) in cases {
        assert_eq!(first_run(&local, keys).await.unwrap().name(), expected);
    }
    assert_eq!(local.each_ref().map(ModelServer::connections), [0; 3]);
}

#[tokio::test]
async fn a_server_at_the_openai_base_url_is_asked_what_it_has() {
    let local = [offering(&[]), offering(&[]), offering(&[])];
    let cases: [(&[&str], &str); 3] = [
        (&["qwen3"], "openai-chat/qwen3"),
        (&["x", "gpt-6.2-sol"], "openai/gpt-6.2-sol"),
        (&[], "openai/gpt-6.2-sol"),
    ];
    for (ids, expected) in cases {
        let server = offering(ids);
        assert_eq!(first_run(&local, &[("OPENAI_BASE_URL", &server.url())]).await.unwrap().name(), expected);
    }
}

#[tokio::test]
async fn without_a_key_the_first_local_server_with_a_chat_model_is_used() {
    let local = [offering(&["nomic-embed-text"]), offering(&["smol.gguf"]), offering(&["other"])];
    local[1].route("/props", json!({"default_generation_settings": {"n_ctx": 8192}}));
    let model = first_run(&local, &[]).await.unwrap();
    assert_eq!((model.name(), model.window()), ("llamacpp/smol.gguf", Some(8192)));
    assert_eq!(model.profile().name, "minimal");
}

#[tokio::test]
async fn with_nothing_set_up_the_error_lists_the_choices() {
    let local = [ModelServer::start([]), offering(&[]), ModelServer::start([])];
    let error = first_run(&local, &[]).await.unwrap_err().to_string();
    for expected in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "Ollama", &local[2].url(), "--model"] {
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn each_local_server_is_asked_for_its_real_window() {
    let idle = ("/api/ps", json!({"models": []}));
    let cases = [
        (vec![("/props", json!({"default_generation_settings": {"n_ctx": 8192}}))], Some(8192)),
        (vec![("/api/ps", json!({"models": [{"name": "m:latest", "context_length": 65536}]}))], Some(65536)),
        (vec![idle.clone(), ("/api/show", json!({"parameters": "top_k 20\nnum_ctx    16384"}))], Some(16384)),
        (vec![idle, ("/api/show", json!({"model_info": {"llama.context_length": 131072}}))], Some(4096)),
        (vec![("/api/v0/models", json!({"data": [{"id": "m", "loaded_context_length": 4000}]}))], Some(4000)),
        (
            vec![("/v1/models", json!({"data": [{"id": "n"}, {"id": "m", "max_model_len": 40960}]}))],
            Some(40960),
        ),
        (vec![("/props", json!({"default_generation_settings": {"n_ctx": 0}}))], None),
    ];
    for (routes, window) in cases {
        let server = ModelServer::start([]);
        routes.into_iter().for_each(|(path, body)| server.route(path, body));
        let mut model = model_at("openai-chat/m", &server.url());
        model.detect_window().await;
        assert_eq!(model.window(), window);
    }
}

#[tokio::test]
async fn a_known_window_is_not_asked_for() {
    let server = ModelServer::start([]);
    let mut set = model_at("ollama/m", &server.url());
    set.set_window(9000);
    set.detect_window().await;
    model_at("openai-chat/gpt-4.1", &server.url()).detect_window().await;
    assert_eq!((set.window(), server.connections()), (Some(9000), 0));
}
