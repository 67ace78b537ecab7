//! The model gates and their calibration, against a scripted model.

use drover_testkit::{ModelServer, Project, Recorded, Step};
use serde_json::{Value, json};

use super::{PLACES, commits, leak, noise, repository, settings, token};
use crate::{assert_has, assert_lacks, done, secrets, shell};

const JUDGE: &str = "openai-chat/judge";

fn verdict(yes: f64) -> Step {
    Step::text(if yes > 0.5 { "yes" } else { "no" }).with_odds(&[("yes", yes), ("no", 1.0 - yes)])
}

/// A model that finds its verdict in the file's name, as in `0.25.py`.
fn with_judge(mut project: Project) -> Project {
    let judge = |request: &Recorded| {
        let question: Value = serde_json::from_str(&request.user_texts()[0]).unwrap();
        verdict(question["path"].as_str().unwrap().trim_end_matches(".py").parse().unwrap())
    };
    project.server = ModelServer::answering(judge);
    project
}

fn suspect() -> String {
    format!("connect(\"{}\")", noise(3, 32))
}

fn paths(project: &Project) -> Vec<Value> {
    project
        .drover(&["shield", "scan", "--json"])
        .exits(1)
        .lines()
        .iter()
        .map(|found| found["path"].clone())
        .collect()
}

#[test]
fn each_gate_acts_from_its_threshold_on() {
    let project = with_judge(repository());
    for (name, text) in
        [("0.69.py", suspect()), ("0.71.py", suspect()), ("0.04.py", token()), ("0.06.py", token())]
    {
        project.write(name, text);
    }
    assert_eq!(paths(&project), ["0.04.py", "0.06.py"]);
    assert_eq!(project.requests().len(), 0);
    let gate = |threshold| json!({"model": JUDGE, "threshold": threshold});
    settings(&project, json!({"shield": {"risk": gate(0.7), "downgrade": gate(0.95)}}));
    assert_eq!(paths(&project), ["0.06.py", "0.71.py"]);
    assert_eq!(project.requests().len(), 4);

    settings(&project, json!({"shield": {"risk": gate(70.0)}}));
    assert_has(&project.drover(&["shield", "scan"]).exits(2).stderr, "`shield.risk` is");
}

#[test]
fn no_gate_sees_any_part_of_a_finding_or_a_stored_secret() {
    let project = with_judge(repository());
    secrets::set(&project, "DOOR", "open sesame").exits(0);
    let line = format!("f('{0}', 'open sesame', x{0}, {1})", token(), suspect());
    project.write("0.01.py", line);
    settings(&project, json!({"shield": {"risk": {"model": JUDGE}, "downgrade": {"model": JUDGE}}}));
    let run = project.drover(&["shield", "scan", "--json"]).exits(1);
    assert_eq!(run.json()["rule"], "stored-secret");
    assert_has(&run.stderr, "downgrade gate cleared 0.01.py:1: gitlab-personal");
    let asked: Vec<_> = project.requests().iter().map(|request| request.user_texts().concat()).collect();
    let [risk, downgrade] = &asked[..] else { panic!("{asked:?}") };
    assert_has(risk, &noise(3, 32));
    assert_has(downgrade, "f('[MASKED: 26 random characters]', '[hidden]'");
    assert_lacks(downgrade, &noise(3, 6));
    for secret in [&noise(1, 6), "sesame"] {
        assert_lacks(&asked.concat(), secret);
    }
}

#[test]
fn a_gate_that_fails_leaves_the_rules_verdict_and_says_so() {
    let project = repository();
    leak(&project);
    project.write("other.py", suspect());
    let gates = json!({"risk": {"model": JUDGE}, "downgrade": {"model": JUDGE}});
    settings(&project, json!({"shield": gates}));
    project.server.push([Step::text("Yes, I think so"), Step::text("no, unless")]);
    let forbidden = json!({"shield": gates, "modelPolicy": {"blockedModelIds": ["judge"]}});
    for (reason, then) in
        [("other than yes or no", None), ("script is exhausted", Some(forbidden)), ("does not allow", None)]
    {
        let run = project.drover(&["shield", "scan", "--json"]).exits(1);
        assert_eq!(run.json()["path"], "src/app.py");
        assert_eq!(run.stderr.matches("did not judge 1 value").count(), 2);
        assert_has(&run.stderr, reason);
        then.into_iter().for_each(|then| settings(&project, then));
    }
}

#[test]
fn the_gates_judge_a_sandboxed_commit_and_are_paid_for() {
    let project = repository();
    leak(&project);
    project.write("other.py", suspect());
    settings(&project, json!({"shield": {"risk": {"model": JUDGE}, "downgrade": {"model": JUDGE}}}));
    let steps = [
        shell("git add other.py && git commit -m x"),
        verdict(0.99),
        shell("git reset -q && git add src && git commit -m x"),
        verdict(0.01),
        done(),
    ];
    project.exec_with(steps, &[PLACES[0], &["Go."]].concat()).exits(0);
    assert_has(&project.results()[0], "other.py:1: random-string");
    assert_eq!(commits(&project, "main"), 2);
    assert_eq!(project.log().iter().filter(|entry| entry["source"] == "shield").count(), 2);
}

#[test]
fn calibrate_scores_the_lines_that_reach_a_gate() {
    let project = with_judge(repository());
    let rows = [("a", 0.9, true), ("a", 0.2, false), ("b", 0.8, true), ("b", 0.4, false), ("c", 0.5, true)];
    let labelled = |text: String| {
        rows.map(|(repository, yes, secret)| {
            let row = json!({"repository": repository, "path": format!("{yes}.py"), "text": text, "secret": secret});
            format!("{row}\n")
        })
    };
    project
        .write("data", [labelled(suspect()), labelled(token()), labelled("x = 1".into())].concat().concat());
    let calibrate = |gate| project.drover(&["shield", "calibrate", gate, "data", "--model", JUDGE, "--json"]);
    // Without c, Risk would not know to go as low as 0.5; without b, it would go below 0.4.
    for (gate, threshold, secrets, harmless) in [("risk", 0.45, 2, 1), ("downgrade", 0.55, 1, 1)] {
        let found = calibrate(gate).exits(0).json();
        assert!((found["threshold"].as_f64().unwrap() - threshold).abs() < 1e-9, "{found}");
        assert_eq!(found["lines"], json!({"secrets": 3, "harmless": 2}));
        assert_eq!(found["held_out"], json!({"secrets": secrets, "harmless": harmless}), "{gate}");
    }
    assert_eq!(project.requests().len(), 10);

    project.write("data", labelled(suspect())[..2].concat());
    assert_has(&calibrate("risk").exits(2).stderr, "two repositories or more");
    project.write("data", format!("\n{}", json!({"secret": token()})));
    let complaint = calibrate("risk").exits(2).stderr;
    assert_has(&complaint, "line 2 must be");
    assert_lacks(&complaint, &token());
    assert_eq!(project.requests().len(), 10);
}
