//! What repeats across sessions is found, and a proposal changes nothing until it is accepted.

use super::*;

const INSTRUCTIONS: &str = "Use tabs.\r\nTest with make.\r\nUse spaces.\r\n";

fn troubled() -> Project {
    let project = project([]);
    configure(&project, json!({"model": project.model, "sandbox": {"enabled": false}}));
    project.write("AGENTS.md", INSTRUCTIONS);
    let edit = || Step::call("Edit", json!({"file_path": "AGENTS.md", "old_str": "absent", "new_str": "x"}));
    for only_here in ["git push", "npm publish"] {
        let steps = [
            edit(),
            shell("cd . && make check"),
            shell(only_here),
            shell("seq 20000"),
            shell("ls"),
            shell("ls"),
            shell("ls"),
            done(),
        ];
        project.exec_with(steps, &["--auto", "low", "Go."]);
        // The scripted server caches nothing, so there would be nothing to lose.
        let log = project.log_path();
        project.write(
            &log,
            project.read(&log).replace(r#""cache_read_input_tokens":0"#, r#""cache_read_input_tokens":5000"#),
        );
        project.server.push([done()]);
        project.drover(&["exec", "-c", "--model", "openai-chat/glm-5.4", "No, that is wrong."]).exits(0);
    }
    project
}

#[test]
fn friction_is_reported_with_evidence_once_it_repeats() {
    let project = troubled();
    let (asked, found) = (project.requests().len(), project.drover(&["insights", "--json"]).exits(0).lines());
    let names: Vec<_> = found
        .iter()
        .map(|it| format!("{} {}", it["kind"].as_str().unwrap(), it["subject"].as_str().unwrap()))
        .collect();
    let edits = format!("failed_edit {} with the default profile", project.model);
    assert_eq!(
        names,
        [
            &edits,
            "loop ls",
            "denial make check",
            "cache_break model",
            "oversized_result seq",
            "correction your prompts"
        ]
    );
    assert_eq!((found[2]["evidence"].as_array().unwrap().len(), project.requests().len()), (2, asked));
}

#[test]
fn a_proposal_must_fit_the_instructions_and_waits_to_be_accepted() {
    let project = troubled();
    let advice = |quote: &str, rule: &str| {
        let proposal = |frictions: &[usize], change| json!({"frictions": frictions, "hypothesis": "Fewer denials.", "change": change});
        answer(
            json!({"flaws": [{"contradiction": true, "first": "Use tabs.", "second": quote}], "proposals": [
                proposal(&[], json!({"type": "instructions", "file": "AGENTS.md", "old": "Use spaces.\n", "new": ""})),
                proposal(&[3], json!({"type": "rule", "allow": true, "rule": rule})),
            ]}),
        )
    };
    project.server.push([
        advice("Use emoji.", "Bash(make check)"),
        advice("Use spaces.", "Bash(make"),
        advice("Use spaces.", "Bash(make check)"),
    ]);
    let printed = project.drover(&["insights", "--propose"]).exits(0).stdout;
    ["do not have \"Use emoji.\"", "in the proposal"]
        .iter()
        .for_each(|fault| assert_has(&said(&project.last_request()), fault));
    let variants = printed.split_once("--variants \"").unwrap().1.split('"').next().unwrap();
    let variants: Value = serde_json::from_str(&project.read(variants)).unwrap();
    assert_eq!(
        (project.read("AGENTS.md"), &variants["proposed"]["files"]["AGENTS.md"]),
        (INSTRUCTIONS.into(), &json!("Use tabs.\nTest with make.\n"))
    );

    for number in ["1", "2"] {
        project.drover(&["insights", "--accept", number]).exits(0);
    }
    assert_eq!(project.read("AGENTS.md"), "Use tabs.\r\nTest with make.\r\n");
    assert_has(&project.drover(&["policy", "check", "--trust", "make check"]).stdout, "allow");
    assert_has(&project.drover(&["insights", "--accept", "1"]).exits(1).stderr, "has changed since");
    project.drover(&["insights", "--accept", "3"]).exits(2);
}

#[test]
fn a_sweeping_rule_is_refused_and_a_password_is_not_sent() {
    let project = troubled();
    for _ in 0..2 {
        project.exec_with([shell("PGPASSWORD=k7Qw2zLp9xVb4nRt make deploy"), done()], &["Go."]);
    }
    let found = project.drover(&["insights", "--json"]).lines();
    let number = |kind: &str| found.iter().position(|it| it["kind"] == kind).unwrap() + 1;
    let advice = |kind: &str, rule: &str| {
        let change = json!({"type": "rule", "allow": true, "rule": rule});
        answer(
            json!({"flaws": [], "proposals": [{"frictions": [number(kind)], "hypothesis": "h", "change": change}]}),
        )
    };
    project.server.push([
        advice("loop", "Bash(ls)"),
        advice("denial", "Bash(*)"),
        advice("denial", "Bash(make check)"),
    ]);
    project.drover(&["insights", "--propose"]).exits(0);
    let said = said(&project.last_request());
    ["only a denial", "allows far more", "make deploy"].iter().for_each(|part| assert_has(&said, part));
    assert_lacks(&said, "k7Qw2zLp9xVb4nRt");
}
