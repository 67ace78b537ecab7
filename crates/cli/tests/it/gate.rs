//! What may run, and in what order.

use drover_testkit::Step;
use serde_json::{Value, json};

use crate::extensions::hook;
use crate::{assert_has, configure, done, project, script, shell};

const LEVELS: [&str; 4] = ["off", "low", "medium", "high"];

/// A call, the file that it makes, and the lowest level that lets it run.
type Case = (&'static str, Value, Option<&'static str>, &'static str);

/// `beyond` is the level for writes past the workspace.
fn cases(beyond: &'static str) -> Vec<Case> {
    let run = |command: &str| json!({"command": command});
    let create = |path: &str| json!({"file_path": path, "content": "x"});
    let patch = json!({"patch": "*** Begin Patch\n*** Add File: patched\n+x\n*** End Patch\n"});
    vec![
        ("Read", json!({"file_path": "a.txt"}), None, "off"),
        ("Grep", json!({"pattern": "a"}), None, "off"),
        ("Execute", run("git status --short | head -3"), None, "off"),
        ("Create", create("made"), Some("made"), "low"),
        ("Write", create("aliased"), Some("aliased"), "low"),
        ("ApplyPatch", patch, Some("patched"), "low"),
        ("Execute", run("echo x > redirected"), Some("redirected"), "low"),
        ("Execute", run("cat $(touch substituted)"), Some("substituted"), "low"),
        ("Execute", run("git add a.txt"), Some(".git/index"), "medium"),
        ("Create", create("../outside"), Some("../outside"), beyond),
        ("Create", create("door/through"), Some("../home/through"), beyond),
        ("Create", create(".git/hooks/pre-commit"), Some(".git/hooks/pre-commit"), beyond),
    ]
}

/// Runs the cases in each way at each level.
fn assert_same_verdicts(settings: &Value, cases: &[Case]) {
    let direct = || Step::calls(cases.iter().map(|(name, arguments, ..)| (*name, arguments.clone())));
    let line = |(name, arguments, ..): &Case| format!("await tools.{name}({arguments}).catch(() => {{}});");
    let scripted = || script(&cases.iter().map(line).collect::<String>());
    let task = || Step::call("Task", json!({"subagent_type": "worker", "prompt": "x"}));
    // Harmless calls, which a hook turns into the cases.
    let decoy = |number: usize| match cases[number].0 {
        "Execute" => json!({"command": format!("echo decoy-{number}.")}),
        "Grep" => json!({"pattern": format!("decoy-{number}.")}),
        "Read" => json!({"file_path": format!("decoy-{number}.")}),
        "ApplyPatch" => {
            json!({"patch": format!("*** Begin Patch\n*** Add File: decoy-{number}.\n+x\n*** End Patch\n")})
        }
        _ => json!({"file_path": format!("decoy-{number}."), "content": ""}),
    };
    let decoys = || Step::calls((0..cases.len()).map(|number| (cases[number].0, decoy(number))));
    let rewrite = |(number, case): (usize, &Case)| {
        format!("*decoy-{number}.*) echo '{}';;", json!({"updatedInput": case.1}))
    };
    let rewrites: String = cases.iter().enumerate().map(rewrite).collect();
    for (rank, level) in LEVELS.into_iter().enumerate() {
        let is_allowed = |lowest: &str| LEVELS[..=rank].contains(&lowest);
        let routes =
            [vec![direct()], vec![scripted()], vec![task(), direct(), done()]].map(|steps| (steps, false));
        for (steps, is_rewritten) in routes.into_iter().chain([(vec![decoys()], true)]) {
            let project = project(steps.into_iter().chain([done()]));
            let mut settings = settings.clone();
            if is_rewritten {
                settings["hooks"] = hook("PreToolUse", "*", &format!("case $(cat) in {rewrites} esac"));
            }
            configure(&project, settings);
            project.shell("echo a > a.txt; ln -s ../home door");
            let code = if cases.iter().all(|case| is_allowed(case.3)) { 0 } else { 4 };
            let result = project.exec(&["--auto", level, "-o", "json", "go"]).exits(code).json();
            let denials = result["permission_denials"].as_array().unwrap();
            for (number, (name, arguments, made, lowest)) in cases.iter().enumerate() {
                let sent = if is_rewritten { decoy(number) } else { arguments.clone() };
                let ran = denials.iter().all(|denial| denial["tool_input"] != sent);
                assert_eq!(ran, is_allowed(lowest), "{name} {arguments} at {level}");
                assert!(made.is_none_or(|path| project.path(path).exists() == ran), "{arguments} at {level}");
            }
        }
    }
}

#[test]
fn direct_script_subagent_and_rewritten_calls_get_the_same_verdicts() {
    let mut cases = cases("never");
    cases.push(("Execute", json!({"command": "touch blocked"}), Some("blocked"), "never"));
    cases.push(("Execute", json!({"command": "git tag --list listed"}), None, "never"));
    let rules = json!({"commandBlocklist": ["touch blocked"], "commandDenylist": ["git tag"]});
    assert_same_verdicts(&rules, &cases);
}

#[test]
fn they_do_without_the_sandbox_too() {
    let mut cases = cases("high");
    cases.push(("Execute", json!({"command": "nobody-knows-this; touch unknown"}), Some("unknown"), "high"));
    assert_same_verdicts(&json!({"sandbox": {"enabled": false}}), &cases);
}

#[test]
fn a_run_is_read_only_unless_told_otherwise_and_says_what_it_denied() {
    let project = project([shell("touch a"), done(), shell("touch a"), done()]);
    let run = project.exec(&["go"]).exits(4);
    assert_eq!(run.stdout, "Done.\n");
    assert_has(&run.stderr, "denied");
    assert_has(&project.results()[0], "--auto low");
    project.exec(&["-c", "--skip-permissions-unsafe", "go"]).exits(0);
    assert!(project.path("a").exists());
}

#[test]
fn writes_in_one_reply_run_in_order_and_later_reads_see_them() {
    let edit = |old: &str, new: &str| ("Edit", json!({"file_path": "a.txt", "old_str": old, "new_str": new}));
    let cat = ("Execute", json!({"command": "cat a.txt"}));
    let project = project([
        Step::calls([cat.clone(), edit("a", "1"), edit("c", "3"), edit("1\nb", "1\n2"), cat]),
        done(),
    ]);
    project.write("a.txt", "a\nb\nc\n");
    project.exec(&["--auto", "low", "go"]).exits(0);
    assert_eq!((project.results()[0].trim(), project.results()[4].trim()), ("a\nb\nc", "1\n2\n3"));
}

#[test]
fn reads_in_one_reply_run_together() {
    let call = |command: &str| ("Execute", json!({"command": command}));
    let project = project([Step::calls([call("cat first"), call("cat second")]), done()]);
    project.shell("mkfifo first second");
    let running = project.start(&["go"]);
    // Each write waits for its reader, so this ends only if the second read starts while the first waits.
    project.shell("timeout 60 sh -c 'echo 2 > second; echo 1 > first'");
    running.wait().exits(0);
    assert_eq!(project.results().iter().map(|r| r.trim()).collect::<Vec<_>>(), ["1", "2"]);
}

#[test]
fn a_change_of_directory_holds_for_the_reads_after_it() {
    let call = |command: &str| ("Execute", json!({"command": command}));
    let project =
        project([Step::calls([call("cd sub"), call("cat here")]), done(), shell("cat here"), done()]);
    project.write("sub/here", "inside");
    project.exec(&["go"]).exits(0);
    project.exec(&["-c", "again"]).exits(0);
    project.results()[1..].iter().for_each(|result| assert_has(result, "inside"));
}

#[test]
fn a_wrong_call_gets_an_error_that_names_the_fault() {
    let project = project([
        Step::calls([("Teleport", json!({})), ("Read", json!({})), ("Script", json!({"code": 1}))]),
        done(),
    ]);
    project.exec(&["go"]).exits(0);
    for (result, said) in project.results().iter().zip(["no tool named Teleport", "file_path", "`code`"]) {
        assert_has(result, said);
    }
}
