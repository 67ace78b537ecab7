//! `customModels`: addresses, keys, helpers, headers and body fields.

use drover_testkit::{Project, Running, Step};
use serde_json::{Value, json};

use crate::{asked, assert_has, assert_lacks, configure, done, project, shell};

const KEY: &str = "plum-orchard-walnut-lantern";

fn entry(project: &Project, more: Value) -> Value {
    let mut entry = json!({"model": "qwen", "displayName": "Our Qwen", "baseUrl": format!("{}/v1", project.server.url()),
        "provider": "generic-chat-completion-api"});
    entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    entry
}

fn with(steps: impl IntoIterator<Item = Step>, more: Value) -> Project {
    let project = project(steps).on("custom:Our-Qwen");
    configure(&project, json!({"customModels": [entry(&project, more)]}));
    project
}

#[test]
fn an_entry_gives_the_wire_the_key_the_headers_and_the_fields() {
    for (provider, path, header, value) in [
        ("anthropic", "/v1/messages", "x-api-key", KEY.to_owned()),
        ("openai", "/v1/responses", "authorization", format!("Bearer {KEY}")),
        ("generic-chat-completion-api", "/v1/chat/completions", "authorization", format!("Bearer {KEY}")),
    ] {
        let more = json!({"provider": provider, "apiKey": "${OURS}", "maxOutputTokens": 777, "extraHeaders": {"X-Team": "a-${TEAM}"},
            "extraArgs": {"top_p": 0.5, "stream_options": null, "store": true}});
        let mut project = with([shell("true"), done(), done()], more);
        project.env.extend([("OURS", KEY.into()), ("TEAM", "b".into())]);
        project.exec(&["go"]).exits(0);
        project.drover(&["exec", "-c", "again"]).exits(0);
        let request = project.server.requests().pop().unwrap();
        assert_eq!(
            (&*request.path, &request.headers[header], &*request.headers["x-team"]),
            (path, &value, "a-b")
        );
        let (body, raw) = (&request.body, String::from_utf8_lossy(&request.raw));
        assert_eq!(json!([body["model"], body["top_p"], body["store"]]), json!(["qwen", 0.5, true]));
        assert_eq!(
            [r#""store":"#, "stream_options", "tokens\":777"].map(|part| raw.matches(part).count()),
            [1, 0, 1]
        );
        assert_eq!(request.extends(&project.server.requests()[1]), Ok(()));
    }
}

#[test]
fn droids_file_and_selectors_work_once_trusted() {
    let project = project([done(), done(), done(), done()]);
    let entries = [
        json!({"model": "a", "displayName": "First"}),
        json!({"model": "b"}),
        json!({"model": "c"}),
        json!({"provider": 7}),
    ];
    let file = json!({"customModels": entries.map(|more| entry(&project, more))});
    project.write(project.outside().join("home/.factory/settings.json"), file.to_string());
    assert_has(&project.drover(&["exec", "-m", "custom:a", "go"]).exits(2).stderr, "not trusted");
    project.drover(&["policy", "trust", "--yes"]).exits(0);
    for name in ["custom:First-0", "custom:Our-Qwen-0", "custom:Our-Qwen-2", "custom:c"] {
        assert_has(&project.drover(&["exec", "-m", name, "go"]).exits(0).stderr, "entry 4 of `customModels`");
    }
    assert_eq!(asked(&project), ["a", "b", "c", "c"]);
    assert!(!project.last_request().headers.contains_key("authorization"), "OPENAI_API_KEY was sent");
    assert_has(&project.drover(&["models", "list"]).exits(0).stdout, "custom:Our-Qwen-2");
}

#[test]
fn a_first_run_with_nothing_else_takes_the_first_entry_that_can_be_used() {
    let project = project([]);
    let entries = [json!({"displayName": "Keyless", "apiKey": "${NOWHERE}"}), json!({})];
    configure(&project, json!({"customModels": entries.map(|more| entry(&project, more))}));
    let run = Running::start(&mut project.bare(&["models", "default"])).wait();
    assert_eq!(run.exits(0).stdout, "custom:Our-Qwen\n");
}

#[test]
fn open_weights_on_a_local_server_have_its_window_unless_the_entry_gives_one() {
    for (limit, expected) in [(Value::Null, 65_536), (json!(50_000), 50_000)] {
        let project = with([done()], json!({"model": "glm-5.4", "maxContextLimit": limit}));
        project.server.route("/v1/models", json!({"data": [{"id": "glm-5.4", "max_model_len": 65_536}]}));
        project.exec(&["go"]).exits(0);
        assert_has(&project.read(project.log_path()), &format!("\"window\":{expected}"));
    }
}

#[test]
fn droids_older_file_works_too() {
    let project = project([done()]).on("custom:Old-One-0");
    let entry = json!({"model_display_name": "Old One", "model": "old", "base_url": project.server.url(),
        "api_key": KEY, "provider": "anthropic", "max_tokens": 777});
    let file = json!({"custom_models": [entry]});
    project.write(project.outside().join("home/.factory/config.json"), file.to_string());
    project.exec(&["go"]).exits(2);
    let shown = project.drover(&["policy", "trust", "--yes"]).exits(0);
    assert_lacks(&(shown.stdout + &shown.stderr), KEY);
    project.exec(&["go"]).exits(0);
    let request = project.last_request();
    assert_eq!((&*request.headers["x-api-key"], &request.body["max_tokens"]), (KEY, &json!(777)));
    assert_has(&project.drover(&["tools", "list", "--model", "custom:old"]).exits(0).stdout, "Read");
}

#[test]
fn a_projects_entry_waits_for_trust_and_its_key_is_never_shown() {
    let project = project([done()]).on("custom:Our-Qwen");
    let ran = project.outside().join("ran");
    let more = json!({"apiKey": KEY, "apiKeyHelper": format!("touch {}; echo k", ran.display()), "extraHeaders": {"X-Token": KEY, "X-Key": "${MINE:-}"}});
    project.write(".drover/settings.json", json!({"customModels": [entry(&project, more)]}).to_string());
    assert_has(&project.exec(&["go"]).exits(2).stderr, "not in `customModels`");
    let shown = project.drover(&["policy", "trust"]);
    let shown = shown.stdout + &shown.stderr;
    assert_has(&shown, "${MINE");
    assert_lacks(&shown, KEY);
    assert!(!ran.exists() && project.server.connections() == 0);
}

#[test]
fn a_key_reaches_no_command_log_or_request() {
    let read = shell("cat .drover/settings.json copy; echo \"[$OURS]\"");
    let mut project = project([read, Step::http(400, &[], format!("bad key {KEY}"))]).on("custom:Our-Qwen");
    let more = json!({"apiKey": KEY, "extraHeaders": {"X-Auth": "Bearer ${OURS}"}});
    project.write(".drover/settings.json", json!({"customModels": [entry(&project, more)]}).to_string());
    project.write("copy", "another-secret-of-some-length");
    project.env.insert("OURS", "another-secret-of-some-length".into());
    let run = project.exec(&["--trust", "--auto", "high", "go"]).exits(1);
    assert_has(&project.results()[0], "[secret:MODEL_KEY][]");
    for text in [run.stderr, project.last_request().body.to_string(), project.read(project.log_path())] {
        assert_lacks(&text, KEY);
        assert_lacks(&text, "another-secret");
    }
}

#[test]
fn a_helpers_key_is_kept_until_it_is_refused() {
    let project = project([shell("true"), Step::http(401, &[], "expired"), done()]).on("custom:Our-Qwen");
    let count = project.outside().join("count").display().to_string();
    let helper = format!("echo >> {count}; echo {KEY}-$(grep -c '' {count})");
    configure(
        &project,
        json!({"customModels": [entry(&project, json!({"apiKeyHelper": helper, "maxContextLimit": 64_000}))]}),
    );
    project.exec(&["go"]).exits(0);
    let keys: Vec<_> =
        project.requests().iter().map(|request| request.headers["authorization"].clone()).collect();
    assert_eq!(keys, [1, 1, 2].map(|number| format!("Bearer {KEY}-{number}")));

    let failing = with([], json!({"apiKeyHelper": "echo sign in first >&2; exit 1"}));
    assert_has(&failing.exec(&["go"]).exits(1).stderr, "`apiKeyHelper` gave no key: sign in first");
}

#[test]
fn a_bedrock_entry_is_signed_with_its_profile() {
    let mut project = project([Step::http(400, &[], "enough")]).on("custom:Our-Qwen");
    let aws = project.outside().join("bin/aws");
    project.write(&aws, "#!/bin/sh\necho \"{\\\"AccessKeyId\\\": \\\"${AWS_ACCESS_KEY_ID:-$AWS_PROFILE}\\\", \\\"SecretAccessKey\\\": \\\"s\\\"}\"\n");
    project.shell(&format!("chmod +x {}", aws.display()));
    project.env.insert("PATH", format!("{}/bin:/usr/bin:/bin", project.outside().display()));
    project.env.extend(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name, "other".into())));
    let bedrock =
        json!({"awsRegion": "eu-west-1", "awsProfile": "shop", "bedrockBaseUrl": project.server.url()});
    configure(
        &project,
        json!({"customModels": [entry(&project, json!({"apiKey": "unused", "bedrock": bedrock}))]}),
    );
    assert_has(&project.exec(&["go"]).exits(1).stderr, "enough");
    let signature = &project.server.requests()[0].headers["authorization"];
    assert!(signature.contains("Credential=shop/") && signature.contains("/eu-west-1/"), "{signature}");
}

#[test]
fn a_bedrock_entry_takes_the_keys_that_its_own_command_prints() {
    let keys = json!({"AccessKeyId": "ours", "SecretAccessKey": "s", "SessionToken": "t"});
    for (printed, words) in [
        (json!({"Credentials": keys}), "enough"),
        (keys, "enough"),
        (json!({}), "`awsCredentialExport` gave no"),
    ] {
        let mut project = project([Step::http(400, &[], "enough")]).on("custom:Our-Qwen");
        project.env.extend(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name, "other".into())));
        let bedrock = json!({"awsRegion": "eu-west-1", "awsCredentialExport": format!("echo '{printed}'"), "bedrockBaseUrl": project.server.url()});
        configure(&project, json!({"customModels": [entry(&project, json!({"bedrock": bedrock}))]}));
        assert_has(&project.exec(&["go"]).exits(1).stderr, words);
        for request in project.server.requests() {
            assert_has(&request.headers["authorization"], "Credential=ours/");
        }
    }
}

#[test]
fn the_policy_judges_what_is_sent_and_not_what_it_is_called() {
    for (policy, words) in [
        (json!({"allowCustomModels": false}), "allowCustomModels"),
        (json!({"allowedModelIds": ["Our-Qwen", "custom:*"]}), "allowedModelIds"),
        (json!({"blockedModelIds": ["qwen"]}), "blockedModelIds"),
        (json!({"allowedBaseUrls": ["https://llm.example"]}), "allowedBaseUrls"),
    ] {
        let mut project = with([], json!({}));
        let managed = project.outside().join("managed.json");
        project.write(&managed, json!({"modelPolicy": policy}).to_string());
        project.env.insert("DROVER_MANAGED_SETTINGS", managed.display().to_string());
        assert_has(&project.exec(&["go"]).exits(2).stderr, words);
        assert_eq!(project.server.connections(), 0);
    }
}

#[test]
fn a_wrong_entry_says_what_is_wrong() {
    for (more, words) in [
        (json!({"provider": "google"}), "`provider` must be"),
        (json!({"baseUrl": null}), "needs a `baseUrl`"),
        (json!({"baseUrl": "ftp://here"}), "`baseUrl` is not an http"),
        (json!({"apiKey": "${NOWHERE}"}), "needs NOWHERE"),
        (json!({"apiKey": "two words"}), "`apiKey` holds characters"),
        (json!({"extraArgs": {"model": "other"}}), "may not set `model`"),
        (json!({"extraHeaders": {"X": "a\nb"}}), "cannot be sent"),
        (json!({"maxOutputTokens": "many"}), "`maxOutputTokens` is"),
    ] {
        assert_has(&with([], more).exec(&["go"]).exits(2).stderr, words);
    }
}

#[test]
fn a_blocked_model_is_blocked_however_it_is_spelled() {
    for id in ["anthropic/claude-opus-5.6", "us.anthropic.claude-opus-5-6-v1:0", "Claude-Opus-5.6"] {
        let project = project([]).on("custom:Our-Qwen");
        let entries = [entry(&project, json!({"model": id}))];
        configure(
            &project,
            json!({"customModels": entries, "modelPolicy": {"blockedModelIds": ["claude-opus-5-6"]}}),
        );
        assert_has(&project.exec(&["go"]).exits(2).stderr, "blockedModelIds");
    }
}
