//! Child sessions: their context, authority, models, reports and spending.

use drover_testkit::{MODELS, ModelServer, Project, Recorded, Step};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, done, project, script, shell};

fn task(kind: &str, prompt: &str) -> Step {
    Step::call("Task", json!({"subagent_type": kind, "prompt": prompt}))
}

fn is_child(request: &Recorded) -> bool {
    request.system().contains("You are a subagent")
}

/// The parent follows a script, and subagents, which may overlap, are answered by what they sent.
fn family(parent: Vec<Step>, mut child: impl FnMut(&Recorded) -> Step + Send + 'static) -> Project {
    let mut parent = parent.into_iter();
    let answer = move |request: &Recorded| {
        if is_child(request) { child(request) } else { parent.next().unwrap_or_else(done) }
    };
    Project::new(env!("CARGO_BIN_EXE_drover"), ModelServer::answering(answer))
}

fn once(call: Step) -> impl FnMut(&Recorded) -> Step {
    move |request| request.tool_results().pop().map_or_else(|| call.clone(), Step::text)
}

#[test]
fn a_subagent_has_a_fresh_context_and_returns_only_its_report() {
    for model in MODELS {
        let project = project([
            task("research", "Find it"),
            shell("echo detail-$((6*7))"),
            Step::text("Found."),
            done(),
        ])
        .on(model);
        project.write("AGENTS.md", "house rule");
        project.exec(&["the parent's xyzzy"]).exits(0);
        let child = project.requests()[2].body.to_string();
        ["Find it", "house rule"].iter().for_each(|part| assert_has(&child, part));
        assert_lacks(&child, "xyzzy");
        assert!(project.results()[0].starts_with("Found.\n"));
        assert_lacks(&project.last_request().body.to_string(), "detail-42");
        assert_eq!(project.sessions().len(), 1);
    }
}

#[test]
fn subagents_run_in_parallel_and_share_their_prefix() {
    let calls = ["cat pipe", "echo met > pipe"]
        .map(|prompt| ("Task", json!({"subagent_type": "worker", "prompt": prompt})));
    let project = family(vec![Step::calls(calls)], |request| {
        once(shell(&request.user_texts().pop().unwrap()))(request)
    });
    project.shell("mkfifo pipe; echo rule > AGENTS.md");
    project.exec(&["--auto", "high", "go"]).exits(0);
    assert!(project.results()[0].starts_with("met"));
    let firsts: Vec<_> =
        project.requests().into_iter().filter(|r| is_child(r) && r.tool_results().is_empty()).collect();
    let prefix = |request: &Recorded| {
        let raw = String::from_utf8(request.raw.clone()).unwrap();
        raw[..raw.rfind(&request.user_texts().pop().unwrap()).unwrap()].to_owned()
    };
    assert_eq!(prefix(&firsts[0]), prefix(&firsts[1]));
    assert!(
        firsts[0].body["messages"][0]["content"][1]["cache_control"].is_object(),
        "the shared part is cached"
    );
}

#[test]
fn each_kind_has_only_its_own_authority_whatever_the_flags() {
    let create = Step::call("Create", json!({"file_path": "made", "content": "x"}));
    let by_script = script("await tools.Create({file_path: 'made', content: 'x'})");
    for (kind, call, allowed) in [
        ("research", create.clone(), false),
        ("research", shell("touch made"), false),
        ("plan", by_script.clone(), false),
        ("context-gathering", shell("touch made"), false),
        ("code", shell("touch made"), false),
        ("code", by_script, true),
        ("validate", create, false),
        ("validate", shell("echo x > made"), false),
        ("worker", shell("touch made"), true),
    ] {
        let project = family(vec![task(kind, "Do it")], once(call));
        project.exec(&["--skip-permissions-unsafe", "go"]).exits(0);
        assert_eq!(project.path("made").exists(), allowed, "{kind}: {:?}", project.results());
    }
    let project = family(vec![task("validate", "Check")], once(shell("./test.sh")));
    project.shell("printf '#!/bin/sh\necho passed\n' > test.sh; chmod +x test.sh");
    project.exec(&["--auto", "medium", "go"]).exits(0);
    assert!(project.results()[0].starts_with("passed"));
}

#[test]
fn a_subagent_never_has_more_than_its_parent() {
    let project =
        family(vec![task("worker", "Do it"), done(), task("worker", "Do it")], once(shell("touch made")));
    let result = project.exec(&["-o", "json", "go"]).exits(4).json();
    assert_eq!(result["permission_denials"][0]["tool_input"]["command"], "touch made");
    project.exec(&["--auto", "high", "--disabled-tools", "Execute", "go"]).exits(0);
    assert_has(&project.results()[0], "no tool named Execute");
    assert!(!project.path("made").exists());
}

#[test]
fn depth_and_count_are_limited() {
    let project = family(vec![task("worker", "Delegate")], once(task("worker", "Delegate")));
    project.exec(&["go"]).exits(0);
    assert_has(&project.results()[0], "no tool named Task");
    assert_eq!(project.requests().len(), 6);

    let flood = "const all = await Promise.allSettled(Array(110).fill().map(() => tools.Task({subagent_type: 'code', prompt: 'x'})));
        return all.filter(one => one.value === 'Done.').length";
    let project = family(vec![script(flood)], |_| done());
    project.exec(&["--no-save", "go"]).exits(0);
    assert_eq!(project.results(), ["100"]);
}

#[test]
fn a_subagent_can_be_resumed_in_the_run_or_a_later_one() {
    let again = || Step::call("Task", json!({"resume": "research-1", "prompt": "And more?"}));
    for saving in [&[][..], &["--no-save"]] {
        let project =
            project([task("research", "First"), Step::text("One."), again(), Step::text("Two."), done()]);
        project.exec(&[saving, &["go"]].concat()).exits(0);
        assert_eq!(project.requests()[3].extends(&project.requests()[1]), Ok(()));
        if saving.is_empty() {
            project.exec_with([again(), Step::text("Three."), done()], &["-c", "go"]).exits(0);
            assert_eq!(project.requests()[6].extends(&project.requests()[3]), Ok(()));
            let id = format!("{}/research-1", project.sessions()[0]["session_id"].as_str().unwrap());
            assert_has(&project.drover(&["session", "show", &id]).exits(0).stdout, "Three.");
        }
    }
}

#[test]
fn a_subagent_in_the_background_wakes_its_parent() {
    let start =
        Step::call("Task", json!({"subagent_type": "research", "prompt": "x", "run_in_background": true}));
    let project = family(vec![start, Step::text("Waiting.")], |_| Step::text("The finding."));
    let lines = project.exec(&["-o", "stream-json", "go"]).exits(0).lines();
    assert_has(&project.last_request().user_texts().concat(), "The finding.");
    assert!(
        lines.iter().any(|line| line["agent"] == "research-1" && line["event"]["text"] == "The finding.")
    );
}

#[test]
fn a_subagent_works_in_a_worktree_of_its_own() {
    let start = Step::call("Task", json!({"subagent_type": "code", "prompt": "x", "worktree": true}));
    let project =
        family(vec![start], once(Step::call("Create", json!({"file_path": "made", "content": "x"}))));
    project.shell("git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m first");
    project.exec(&["--auto", "low", "go"]).exits(0);
    assert!(!project.path("made").exists());
    assert_has(&project.results()[0], "Its work is in the worktree");
    assert_eq!(project.shell("cat ../repo-wt-*/made"), "x");
}

fn findings(references: Value, absent: Value) -> Step {
    let scope = json!({"searched": ["."], "notSearched": [], "rationale": "small"});
    let report = json!({"summary": "s", "scope": scope, "references": references, "negativeFindings": absent, "openQuestions": []});
    Step::text(report.to_string())
}

#[test]
fn context_gathering_uses_the_light_model_and_its_claims_are_checked() {
    let absent = json!([{"claim": "no cache", "checked": ["a", "b", "c"], "confidence": "high"}]);
    let cited = json!([{"path": "a.rs", "line": 1}, "b.rs:1", {"path": "ghost.rs"}]);
    let greps = ["cache", "memo", "lru"].map(|pattern| ("Grep", json!({"pattern": pattern})));
    let project = project([
        task("context-gathering", "Where?"),
        Step::text("It is in a.rs."),
        findings(cited.clone(), absent.clone()),
        Step::calls(greps.into_iter().chain([("Read", json!({"file_path": "a.rs", "limit": 1}))])),
        findings(cited.clone(), absent.clone()),
        findings(cited, absent.clone()),
        done(),
    ]);
    project.shell("printf 'a\na\n' > a.rs; echo b > b.rs; echo 'house rule' > AGENTS.md");
    project.write(
        "s.json",
        r#"{"subagentModelSettings": {"lightModel": "openai/gpt-6-luna", "lightReasoningEffort": "low"}}"#,
    );
    project.exec(&["--settings", "s.json", "go"]).exits(0);
    let child = &project.requests()[3];
    assert_eq!(
        (&child.body["model"], &child.body["reasoning"]["effort"]),
        (&json!("gpt-6-luna"), &json!("low"))
    );
    assert!(
        child
            .tool_names()
            .iter()
            .all(|name| ["Read", "Glob", "Grep", "CodeSearch", "LS"].contains(&name.as_str()))
    );
    assert_lacks(&child.body.to_string(), "house rule");
    ["a.rs was never opened", "ghost.rs is not a file", "0 search(es)"]
        .iter()
        .for_each(|fault| assert_has(&child.user_texts().concat(), fault));

    let report: Value = serde_json::from_str(project.results()[0].lines().next().unwrap()).unwrap();
    assert_eq!(
        (&report["references"], &report["negativeFindings"]),
        (&json!([{"path": "a.rs", "line": 1}]), &absent)
    );
    assert_eq!(report["removedAsUnverified"].as_array().unwrap().len(), 2);
}

#[test]
fn one_cap_covers_all_subagents_and_the_spend_is_broken_down() {
    let fan_out = Step::calls((0..3).map(|_| ("Task", json!({"subagent_type": "worker", "prompt": "x"}))));
    // Each of their replies costs $0.20.
    let project =
        family(vec![fan_out], |request| shell(&format!("echo {}", request.raw.len())).with_usage(100_000, 0));
    let result = project.exec(&["--max-budget-usd", "1", "-o", "json", "go"]).exits(3).json();
    let total = result["total_cost_usd"].as_f64().unwrap();
    assert!((1.0..1.5).contains(&total), "at most the requests under way overshoot: {total}");
    let spend = result["spend"].as_array().unwrap();
    assert_eq!(spend.len(), 4);
    assert!(
        (spend.iter().map(|source| source["cost_usd"].as_f64().unwrap()).sum::<f64>() - total).abs() < 1e-9
    );
    project.exec(&["-c"]).exits(0);
    assert_has(&project.results()[0], "resume: \"worker-1\"");
}

#[test]
fn a_subagent_that_repeats_a_failing_call_is_stopped() {
    let project = family(vec![task("worker", "x")], |_| shell("cat absent"));
    project.exec(&["go"]).exits(0);
    assert_has(&project.results()[0], "same calls 6 times");
}
