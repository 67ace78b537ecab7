//! `--model auto` and the tiers, in scripted sessions.

use drover_testkit::{Project, Step};
use serde_json::{Value, json};

use crate::{asked, assert_has, configure, done, project, shell};

const LIGHT: &str = "claude-haiku-5-5";
const MEDIUM: &str = "claude-sonnet-5-5";
const HEAVY: &str = "claude-opus-5-6";
const EASY: &str = "fix the typo";
const HARD: &str = "find the deadlock";

fn routed(steps: impl IntoIterator<Item = Step>, router: Value) -> Project {
    let project = project(steps).on("Auto");
    configure(&project, json!({"router": router}));
    project
}

fn create(name: &str) -> Step {
    Step::call("Create", json!({"file_path": name, "content": "x"}))
}

/// Runs a turn, and gives the cause of each choice.
fn causes(project: &Project, args: &[&str]) -> Vec<String> {
    let result = project.exec(&[&["--auto", "high", "-o", "json"], args].concat()).exits(0).json();
    result["routes"].as_array().unwrap().iter().map(|route| route["cause"].as_str().unwrap().into()).collect()
}

#[test]
fn a_choice_holds_through_a_turn_and_is_made_again_for_the_next() {
    let project = routed([shell("echo deadlock"), shell("echo refactor"), done()], json!({}));
    let events = project.exec(&["-o", "stream-json", EASY]).exits(0).lines();
    let routes: Vec<_> = events.iter().filter(|event| event["type"] == "route").collect();
    let [route] = routes[..] else { panic!("{routes:?}") };
    assert_eq!(
        json!([events[0]["model"], route["reason"], route["price"]["input"], route["top_model"]]),
        json!(["auto", "the task looks easy (a small edit)", 0.1, "anthropic/claude-opus-5-6"])
    );
    project.assert_append_only();

    project.server.push([done()]);
    assert_has(
        &project.drover(&["exec", "-c", HARD]).exits(0).stderr,
        "auto chose anthropic/claude-opus-5-6 ($4 in",
    );
    assert_eq!(asked(&project), [LIGHT, LIGHT, LIGHT, HEAVY]);
}

#[test]
fn a_large_warm_cache_is_kept_until_a_compaction() {
    let project = routed(
        [done().with_usage(200_000, 20), done().with_usage(200_000, 20), Step::text("Summary."), done()],
        json!({}),
    );
    causes(&project, &[HARD]);
    assert_eq!(causes(&project, &["-c", EASY]), ["cache"]);
    let id = project.sessions()[0]["session_id"].as_str().unwrap().to_owned();
    project.drover(&["session", "compact", &id]).exits(0);
    assert_eq!(causes(&project, &["-c", EASY]), ["task"]);
    assert_eq!(asked(&project), [HEAVY, HEAVY, HEAVY, LIGHT]);
}

#[test]
fn each_kind_of_struggle_brings_in_the_next_model() {
    let edit =
        |old: &str| Step::call("Edit", json!({"file_path": "missing", "old_str": old, "new_str": "b"}));
    for (steps, words) in [
        (vec![shell("true"); 3], "the same calls"),
        (vec![edit("a"), shell("true"), edit("c"), edit("d")], "three edits"),
        (vec![shell("test -f fixed"), create("other"), shell("test -f fixed")], "the same check"),
        (vec![Step::raw_call("Read", "{oops"), Step::call("Nothing", json!({}))], "invalid"),
    ] {
        let project = routed([steps.clone(), vec![shell("echo"), done()]].concat(), json!({}));
        assert_eq!(causes(&project, &[EASY]), ["task", "escalation"], "{words}");
        assert_eq!(asked(&project), [vec![LIGHT; steps.len()], vec![MEDIUM; 2]].concat());
        assert_has(&project.read(project.log_path()), words);
    }
}

#[test]
fn ordinary_setbacks_are_no_struggle_but_a_correction_is() {
    let (check, search) = (shell("test -f fixed"), shell("grep -r old_test ."));
    let steps =
        [check.clone(), search.clone(), check.clone(), create("fixed"), check, search, done(), done()];
    let project = routed(steps, json!({}));
    assert_eq!(causes(&project, &[EASY]), ["task"]);
    assert_eq!(causes(&project, &["-c", "No, that's wrong: the typo is still there"]), ["escalation"]);
    assert_eq!(asked(&project)[6..], [LIGHT, MEDIUM]);
}

#[test]
fn a_cheap_models_work_is_checked_and_the_best_ones_is_not() {
    let router = json!({"verify": "test -f good || { echo no good; exit 3; }"});
    let project = routed([create("bad"), done(), create("good"), done()], router.clone());
    assert_eq!(causes(&project, &["add a flag"]), ["task", "escalation", "verified"]);
    assert_eq!(asked(&project), [LIGHT, LIGHT, MEDIUM, MEDIUM]);
    assert_has(project.requests()[2].user_texts().last().unwrap(), "no good\n[Exit code 3]");

    let project = routed([done(), create("bad"), done(), done(), done()], router);
    assert_eq!(causes(&project, &["what does it do?"]), ["task"]);
    assert_eq!(causes(&project, &["add a flag"]), ["task", "escalation", "escalation"]);

    let project = routed([create("a"), done()], json!({"verify": "no-such-program"}));
    let said = project.exec(&["--auto", "low", EASY]).exits(0).stderr;
    assert_has(&said, "checking the work: no-such-program");
    assert_has(&said, "the work is unchecked");
}

#[test]
fn a_planner_advises_and_cannot_hold_up_the_turn() {
    let router = json!({"planner": "gpt-6-luna", "guidance": "Billing needs the best."});
    let project = routed([Step::text("3"), shell("true"), done()], router.clone());
    assert_eq!(causes(&project, &[EASY]), ["planner"]);
    assert_eq!(asked(&project), ["gpt-6-luna", HEAVY, HEAVY]);
    assert_has(&project.requests()[0].system(), "Billing needs the best.");
    assert_has(&project.read(project.log_path()), r#""source":"router""#);
    for (step, words) in [
        (Step::silence(), "without its planner: it gave no answer"),
        (Step::text("9"), "without its planner: it did not answer with"),
        (Step::http(400, &[], "no"), "(HTTP 400): no"),
        (Step::http(503, &[], "busy"), "(HTTP 503): busy"),
    ] {
        let project = routed([step, done()], router.clone());
        assert_has(&project.exec(&[EASY]).exits(0).stderr, words);
        assert_eq!(asked(&project), ["gpt-6-luna", LIGHT]);
    }
}

#[test]
fn the_pool_is_narrowed_by_the_preference_exclusions_and_the_policy() {
    for (settings, task, expected) in [
        (json!({"router": {"preference": "best"}}), EASY, HEAVY),
        (json!({"router": {"preference": 0, "planner": "gpt-6-luna"}}), HARD, LIGHT),
        (json!({"router": {"exclude": ["*haiku*"]}}), EASY, MEDIUM),
        (json!({"modelPolicy": {"blockedModelIds": ["claude-opus-*"]}}), HARD, MEDIUM),
        (json!({"router": {"pool": ["gpt-6-luna", HEAVY]}}), EASY, "gpt-6-luna"),
        (json!({"model": "gpt-6.2-sol"}), HARD, "gpt-6.3-astra"),
    ] {
        let project = project([done()]).on("auto");
        configure(&project, settings);
        project.exec(&[task]).exits(0);
        assert_eq!(asked(&project), [expected]);
    }
    for (router, words) in [
        (json!({"preference": 2}), "cheapest, balanced, best"),
        (json!({"pool": ["nonsense"]}), "`router.pool`"),
        (json!({"exclude": "*"}), "no model to choose from"),
    ] {
        assert_has(&routed([], router).exec(&["go"]).exits(2).stderr, words);
    }
}

#[test]
fn a_pool_of_one_says_how_to_get_more() {
    let project = routed([done()], json!({"pool": MEDIUM}));
    assert_has(&project.exec(&[EASY]).exits(0).stderr, "List others in `router.pool`");
}

#[test]
fn a_projects_check_waits_for_trust() {
    let project = project([create("a"), done()]).on("auto");
    project.write(".drover/settings.json", json!({"router": {"verify": "touch ran"}}).to_string());
    assert_eq!(causes(&project, &[EASY]), ["task"]);
    assert!(!project.path("ran").exists());
}

#[test]
fn a_stand_in_keeps_the_routers_place() {
    let project = project([Step::http(402, &[], "no credit"), shell("true"), done(), done()]).on("auto");
    configure(&project, json!({"fallbackModels": ["gpt-6-luna"]}));
    assert_eq!(causes(&project, &[EASY]), ["task"]);
    project.drover(&["exec", "-c", "that didn't work"]).exits(0);
    assert_eq!(asked(&project), [LIGHT, "gpt-6-luna", "gpt-6-luna", MEDIUM]);
}

#[test]
fn tiers_serve_subagents_spec_mode_and_summaries() {
    let task = |weight| {
        Step::call(
            "Task",
            json!({"subagent_type": "worker", "description": "d", "prompt": "p", "complexity": weight}),
        )
    };
    let project = routed([task("light"), done(), task("heavy"), done(), done(), done()], json!({}));
    project.exec(&["add a flag"]).exits(0);
    project.exec(&["--use-spec", EASY]);
    assert_eq!(asked(&project)[..6], [MEDIUM, LIGHT, MEDIUM, HEAVY, MEDIUM, HEAVY]);

    let project =
        crate::project([done(), Step::text("One."), done(), Step::http(400, &[], "no"), Step::text("Two.")])
            .on("heavy");
    configure(
        &project,
        json!({"compactionModel": "light", "subagentModelSettings": {"heavyModel": "gpt-6.2-sol"}}),
    );
    for _ in 0..2 {
        project.exec(&["go"]).exits(0);
        let id = project.sessions()[0]["session_id"].as_str().unwrap().to_owned();
        project.drover(&["session", "compact", &id]).exits(0);
    }
    assert_eq!(asked(&project), ["gpt-6.2-sol", "gpt-6-luna", "gpt-6.2-sol", "gpt-6-luna", "gpt-6.2-sol"]);
}

#[test]
fn a_stand_ins_work_is_checked_and_a_stronger_model_than_it_takes_over() {
    let down = || Step::http(402, &[], "no credit");
    let project = routed([down(), create("a"), done(), done()], json!({"verify": "false"}));
    causes(&project, &[EASY]);
    assert_eq!(asked(&project), [LIGHT, MEDIUM, MEDIUM, HEAVY]);

    let project = routed(
        [down(), create("a"), done(), done(), done()],
        json!({"verify": "false", "preference": "best"}),
    );
    assert_has(&project.exec(&["--auto", "high", EASY]).exits(0).stderr, "`router.preference` asks for it");
    assert_eq!(asked(&project), [HEAVY, MEDIUM, MEDIUM, MEDIUM, MEDIUM]);
}

#[test]
fn the_work_of_a_turn_that_stopped_short_is_checked_when_the_next_ends() {
    let project = routed([create("a"), Step::http(400, &[], "no"), done()], json!({"verify": "true"}));
    project.exec(&["--auto", "high", EASY]).exits(1);
    assert_eq!(causes(&project, &["-c", "continue"]), ["task", "verified"]);
}

#[test]
fn words_of_objection_late_in_a_prompt_are_no_correction() {
    let project = routed([done(), done()], json!({}));
    causes(&project, &[EASY]);
    assert_eq!(causes(&project, &["-c", "Add a comment saying that empty input still fails"]), ["task"]);
}
