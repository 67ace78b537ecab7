//! What stands in for a model that cannot be reached.

use drover_testkit::Step;
use serde_json::json;

use crate::{asked, assert_has, configure, done, project, shell};

const SONNET: &str = "anthropic/claude-sonnet-5-5";

/// Enough server errors to use up the retries.
fn outage() -> Vec<Step> {
    vec![Step::http(500, &[("retry-after-ms", "1")], "down"); 6]
}

fn broke() -> Step {
    Step::http(402, &[], "no credit")
}

#[test]
fn the_same_model_elsewhere_comes_first_and_then_the_list() {
    let steps =
        [vec![shell("true").with_reasoning("Hm")], outage(), vec![broke(), shell("true"), done(), done()]];
    let mut project = project(steps.concat()).on(SONNET);
    project.env.insert("OPENROUTER_BASE_URL", format!("{}/other/v1", project.server.url()));
    let fallbacks = ["gemini/gemini-4-neon", "gpt-6.3-astra", "gpt-6.2-sol"];
    configure(&project, json!({"fallbackModels": fallbacks, "modelPolicy": {"blockedModelIds": ["*astra"]}}));
    let run = project.exec(&["-o", "json", "go"]).exits(0);
    let moves = json!([
        {"from": SONNET, "to": "openrouter/anthropic/claude-sonnet-5.5", "reason": format!("{SONNET} failed (HTTP 500): down")},
        {"from": "openrouter/anthropic/claude-sonnet-5.5", "to": "openai/gpt-6.2-sol",
            "reason": "openrouter/anthropic/claude-sonnet-5.5 failed (HTTP 402): no credit"},
    ]);
    assert_eq!(run.json()["failovers"], moves);
    assert_has(&run.stderr, "GEMINI_API_KEY");
    assert_has(&run.stderr, "blockedModelIds");

    project.drover(&["exec", "-c", "again"]).exits(0);
    let later = ["anthropic/claude-sonnet-5.5", "gpt-6.2-sol", "gpt-6.2-sol", "claude-sonnet-5-5"];
    assert_eq!(asked(&project)[7..], later);
}

#[test]
fn a_twin_is_known_however_a_cloud_spells_it() {
    let project = project([broke(), done()]).on(SONNET);
    let twin = json!({"model": "eu.anthropic.claude-sonnet-5-5-v1:0", "provider": "anthropic",
        "baseUrl": format!("{}/anthropic", project.server.url())});
    configure(&project, json!({"customModels": [twin], "fallbackModels": ["gpt-6.2-sol"]}));
    project.exec(&["go"]).exits(0);
    assert_eq!(project.last_request().path, "/anthropic/v1/messages");
}

#[test]
fn each_stand_in_is_tried_once_and_then_the_turn_ends() {
    let project = project([broke(), broke()]).on(SONNET);
    configure(&project, json!({"fallbackModels": ["gpt-6.2-sol", SONNET, "openai/gpt-6.2-sol"]}));
    assert_has(&project.exec(&["go"]).exits(1).stderr, "openai/gpt-6.2-sol takes over from");
    assert_eq!(asked(&project), ["claude-sonnet-5-5", "gpt-6.2-sol"]);
}

#[test]
fn nothing_stands_in_for_a_mistake_or_against_the_settings() {
    for (step, fallbacks) in [(Step::http(401, &[], "who?"), json!(["gpt-6.2-sol"])), (broke(), json!(false))]
    {
        let mut project = project([step]).on(SONNET);
        project.env.insert("OPENROUTER_BASE_URL", format!("{}/other/v1", project.server.url()));
        configure(&project, json!({"fallbackModels": fallbacks}));
        project.exec(&["go"]).exits(1);
        assert_eq!(asked(&project).len(), 1);
    }
}

#[test]
fn a_summary_fails_over_too() {
    let project = project([done(), broke(), Step::text("A summary.")]).on(SONNET);
    configure(&project, json!({"fallbackModels": ["gpt-6.2-sol"]}));
    project.exec(&["go"]).exits(0);
    let id = project.sessions()[0]["session_id"].as_str().unwrap().to_owned();
    project.drover(&["session", "compact", &id]).exits(0);
    assert_eq!(asked(&project)[2], "gpt-6.2-sol");
}

#[test]
fn a_stand_in_with_a_stale_key_does_not_block_the_next() {
    let project = project([broke(), Step::http(401, &[], "who?"), done()]).on(SONNET);
    configure(&project, json!({"fallbackModels": ["gpt-6.2-sol", "claude-opus-5-6"]}));
    assert_has(&project.exec(&["go"]).exits(0).stderr, "who?");
    assert_eq!(asked(&project), ["claude-sonnet-5-5", "gpt-6.2-sol", "claude-opus-5-6"]);
}

#[test]
fn the_rest_of_the_routers_pool_stands_in_last() {
    let project = project([broke(), broke(), broke(), done()]).on("auto");
    let pool = ["gpt-6-luna", SONNET, "gpt-6.3-astra"];
    configure(&project, json!({"router": {"pool": pool}, "fallbackModels": ["gpt-6.2-sol"]}));
    project.exec(&["add a flag"]).exits(0);
    assert_eq!(asked(&project), ["claude-sonnet-5-5", "gpt-6.2-sol", "gpt-6.3-astra", "gpt-6-luna"]);
}

#[test]
fn a_stand_in_that_can_take_the_context_comes_before_one_that_cannot() {
    let project = project([shell("true").with_usage(30_000, 20), broke(), done()]).on(SONNET);
    let tiny = json!({"model": "tiny", "provider": "anthropic", "maxContextLimit": 4096,
        "baseUrl": format!("{}/anthropic", project.server.url())});
    configure(&project, json!({"customModels": [tiny], "fallbackModels": ["custom:tiny", "gpt-6.2-sol"]}));
    project.exec(&["go"]).exits(0);
    assert_eq!(asked(&project)[2..], ["gpt-6.2-sol"]);
}
