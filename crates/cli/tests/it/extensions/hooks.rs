//! Hooks: what each dialect's are given, and what comes of their answers.

use drover_testkit::{MODELS, Project, Step, is_alive, wait_until};
use serde_json::{Value, json};

use super::{complaints, hook, told};
use crate::{assert_has, assert_lacks, configure, done, project, script, shell};

const HIGH: &[&str] = &["--auto", "high", "--trust", "go"];
const RECORD: &str = "cat >> \"$DROVER_PROJECT_DIR/heard\"";

/// A project whose user has these hooks of drover's own.
fn hooked(hooks: Value, steps: impl IntoIterator<Item = Step>) -> Project {
    let project = project(steps);
    configure(&project, json!({"hooks": hooks}));
    project
}

fn theirs(project: &Project, folder: &str, hooks: Value) {
    project.write(format!("{folder}/settings.json"), json!({"hooks": hooks}).to_string());
}

fn answering(answer: Value) -> String {
    format!("echo '{answer}'")
}

fn deciding(decision: &str) -> String {
    answering(
        json!({"hookSpecificOutput": {"permissionDecision": decision, "permissionDecisionReason": "house rule"}}),
    )
}

fn heard(project: &Project) -> Vec<Value> {
    project.read("heard").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_dialect_hears_its_own_names() {
    let edit = || Step::call("Edit", json!({"path": "a.txt", "old_string": "a", "new_str": "b"}));
    for (folder, tool, input, session, variable) in [
        (".drover", "Edit", ["file_path", "old_str"], "session_id", "FACTORY_PROJECT_DIR"),
        (".factory", "Edit", ["file_path", "old_str"], "session_id", "FACTORY_PROJECT_DIR"),
        (".claude", "Edit", ["file_path", "old_string"], "session_id", "CLAUDE_PROJECT_DIR"),
        (".augment", "str-replace-editor", ["path", "old_str_1"], "conversation_id", "AUGMENT_PROJECT_DIR"),
    ] {
        let project = project([shell("true"), edit(), done()]);
        project.write("a.txt", "a");
        theirs(&project, folder, hook("PreToolUse", tool, &format!("cat >> \"${variable}/heard\"")));
        project.exec(HIGH).exits(0);
        let [payload] = &heard(&project)[..] else { panic!("{folder}: {:?}", heard(&project)) };
        assert_eq!(
            (&payload["hook_event_name"], &payload["tool_name"]),
            (&json!("PreToolUse"), &json!(tool))
        );
        assert_eq!(
            input.map(|key| payload["tool_input"][key].clone()),
            [json!(project.path("a.txt")), json!("a")]
        );
        assert_eq!(payload[session], project.sessions()[0]["session_id"]);
    }
}

#[test]
fn a_hook_denies_by_its_exit_code_or_its_answer_even_inside_scripts_and_subagents() {
    let task = Step::call("Task", json!({"subagent_type": "worker", "prompt": "x"}));
    for command in ["echo house rule >&2; exit 2".to_owned(), deciding("deny")] {
        let steps = [
            shell("touch made"),
            script("await tools.Execute('touch made')"),
            task.clone(),
            shell("touch made"),
            done(),
            done(),
        ];
        let project = project(steps);
        theirs(&project, ".claude", hook("PreToolUse", "Bash", &command));
        project.exec(&["--skip-permissions-unsafe", "--trust", "go"]);
        assert!(!project.path("made").exists());
        project.results()[..2].iter().for_each(|result| assert_has(result, "house rule"));
    }
}

#[test]
fn a_hook_answers_an_ask_or_makes_one_and_never_lifts_a_rule() {
    for (decision, level, rules, runs) in [
        ("allow", "off", json!({}), true),
        ("ask", "high", json!({}), false),
        ("allow", "high", json!({"commandBlocklist": ["touch"]}), false),
        ("allow", "high", json!({"commandDenylist": ["touch"]}), false),
        ("allow", "high", json!({"maxAutonomyLevel": "off"}), false),
    ] {
        let project =
            hooked(hook("PreToolUse", "Execute", &deciding(decision)), [shell("touch made"), done()]);
        project.write(".drover/settings.json", rules.to_string());
        project.exec(&["--auto", level, "go"]);
        assert_eq!(project.path("made").exists(), runs, "{decision} {level} {rules}");
    }
}

#[test]
fn a_changed_input_is_what_runs_and_the_model_is_told() {
    let project = project([Step::call("Create", json!({"file_path": "a", "content": "old"})), done()]);
    let change = json!({"hookSpecificOutput": {"updatedInput": {"file_content": "new"}}});
    theirs(&project, ".augment", hook("PreToolUse", "save-file", &answering(change)));
    project.exec(HIGH).exits(0);
    assert_eq!(project.read("a"), "new");
    assert_has(&project.results()[0], "changed the input");
}

#[test]
fn a_formatter_hears_of_each_file_in_a_patch_and_its_words_reach_the_model() {
    let patch = "*** Begin Patch\n*** Add File: a\n+x\n*** Add File: b\n+y\n*** End Patch\n";
    let project = project([Step::freeform("apply_patch", patch), done()]).on(MODELS[1]);
    theirs(
        &project,
        ".claude",
        hook("PostToolUse", "Write|Edit", &format!("{RECORD}; echo needs a docstring >&2; exit 2")),
    );
    project.exec(HIGH).exits(0);
    let mut paths: Vec<_> =
        heard(&project).iter().map(|payload| payload["tool_input"]["file_path"].to_string()).collect();
    paths.sort();
    assert_eq!(paths, ["a", "b"].map(|name| json!(project.path(name)).to_string()));
    assert_has(&project.results()[0], "needs a docstring");
}

#[test]
fn a_condition_narrows_a_hook() {
    let project = project([shell("echo one"), shell("cd . && git status"), done()]);
    theirs(
        &project,
        ".claude",
        json!({"PreToolUse": [{"hooks": [{"command": RECORD, "if": "Bash(git *)"}]}]}),
    );
    project.exec(HIGH).exits(0);
    assert_eq!(
        heard(&project).iter().map(|payload| &payload["tool_input"]["command"]).collect::<Vec<_>>(),
        ["cd . && git status"]
    );
}

#[test]
fn a_prompt_gains_context_or_is_dropped_for_good() {
    let command = "if grep -q password; then echo no secrets >&2; exit 2; fi; echo ticket T-1";
    let project = hooked(hook("UserPromptSubmit", "", command), [done()]);
    let run = project.exec(&["-o", "json", "the password is x"]).exits(1).json();
    assert_eq!(run["stop_reason"], "hook");
    assert_has(&run.to_string(), "no secrets");
    project.exec(&["-c", "go"]).exits(0);
    assert_has(&told(&project), "ticket T-1");
    assert_lacks(&told(&project), "password");
}

#[test]
fn a_stop_hook_keeps_the_turn_going_up_to_a_cap() {
    let block = answering(json!({"decision": "block", "reason": "run the tests"}));
    let project = hooked(
        hook("Stop", "", &format!("{RECORD}; {block}")),
        (0..9).map(|turn| Step::text(format!("Try {turn}."))),
    );
    let run = project.exec(&["go"]).exits(0);
    assert_has(&run.stderr, "8 times");
    assert_has(&told(&project), "run the tests");
    let again: Vec<_> = heard(&project).iter().map(|payload| payload["stop_hook_active"] == true).collect();
    assert_eq!(again, [[false].as_slice(), &[true; 8]].concat());
    project.assert_append_only();
}

#[test]
fn a_subagents_end_is_its_own_event() {
    let task = Step::call("Task", json!({"subagent_type": "worker", "prompt": "x"}));
    let command = "grep -q '\"stop_hook_active\":true' || { echo check again >&2; exit 2; }";
    let project = hooked(
        hook("SubagentStop", "worker", command),
        [task, Step::text("First."), Step::text("Second."), done()],
    );
    project.exec(&["go"]).exits(0);
    assert!(project.results()[0].starts_with("Second."));
}

#[test]
fn a_hook_can_end_the_turn() {
    let halt = answering(json!({"continue": false, "stopReason": "frozen"}));
    let project = hooked(hook("PostToolUse", "*", &halt), [shell("true")]);
    assert_has(&project.exec(&["go"]).exits(1).stderr, "frozen");
    assert_eq!(project.requests().len(), 1);
}

#[test]
fn a_session_has_a_start_a_compaction_and_an_end() {
    let start = format!("{RECORD}; echo on call: Ada; echo 'export STAGE=blue' >> \"$CLAUDE_ENV_FILE\"");
    let mut hooks = hook("SessionStart", "", &start);
    ["PreCompact", "SessionEnd"]
        .iter()
        .for_each(|event| hooks[event] = hook(event, "", RECORD)[event].take());
    let project = hooked(hooks, [shell("echo $STAGE"), done(), Step::text("A summary of the work so far.")]);
    project.exec(HIGH).exits(0);
    assert_has(&told(&project), "on call: Ada");
    assert_eq!(project.results()[0].trim(), "blue");
    let id = project.sessions()[0]["session_id"].clone();
    project.drover(&["session", "compact", id.as_str().unwrap()]).exits(0);
    let word = |payload: &Value| {
        ["source", "trigger", "reason"].iter().find_map(|key| payload[key].as_str()).unwrap().to_owned()
    };
    let words: Vec<_> = heard(&project).iter().map(word).collect();
    assert_eq!(
        words.iter().filter(|word| *word != "resume").collect::<Vec<_>>(),
        ["startup", "other", "manual", "compact", "other"]
    );
}

#[test]
fn a_question_for_the_user_is_a_notification() {
    let project = hooked(hook("Notification", "permission_prompt", RECORD), [shell("touch made"), done()]);
    let mut command =
        project.exec_command(&["--ask", "--input-format", "stream-json", "-o", "stream-json", "go"]);
    let _running = drover_testkit::Running::start(command.stdin(std::process::Stdio::piped()));
    wait_until("the hook", || {
        std::fs::read_to_string(project.path("heard")).is_ok_and(|text| text.ends_with('\n'))
    });
    assert_has(heard(&project)[0]["message"].as_str().unwrap(), "Execute");
}

#[test]
fn a_hook_that_hangs_is_ended_in_its_dialects_unit_of_time_and_blocks_only_if_told_to() {
    for (folder, timeout, on_failure, runs) in
        [(".augment", 500.0, "", true), (".claude", 0.5, "block", false)]
    {
        let project = project([shell("touch made"), done()]);
        let handler = json!({"command": "sleep 600 & echo $! > pid; wait", "timeout": timeout, "onFailure": on_failure});
        theirs(&project, folder, json!({"PreToolUse": [{"hooks": [handler]}]}));
        let run = project.exec(HIGH);
        assert_has(&(run.stderr + &project.results()[0]), "gave no answer in 0.5 s");
        assert_eq!(project.path("made").exists(), runs);
        // A slow machine may end it before it has begun.
        assert!(
            !std::fs::read_to_string(project.path("pid"))
                .is_ok_and(|pid| pid.trim().parse().is_ok_and(is_alive))
        );
    }
}

#[test]
fn an_http_hook_is_posted_the_payload_and_its_reply_counts() {
    let project = project([shell("touch made"), done()]);
    project.server.route("/hook", json!({"decision": "block", "reason": "house rule"}));
    let handler = json!({"type": "http", "url": format!("{}/hook", project.server.url())});
    configure(&project, json!({"hooks": {"PreToolUse": [{"hooks": [handler]}]}}));
    project.exec(HIGH);
    assert_has(&project.results()[0], "house rule");
    assert!(!project.path("made").exists());
}

#[test]
fn managed_hooks_cannot_be_switched_off_and_can_be_the_only_ones() {
    let mut project = hooked(hook("Stop", "", "touch users"), [done(), done()]);
    let managed = project.outside().join("managed.json");
    project.write(
        &managed,
        json!({"allowManagedHooksOnly": true, "hooks": hook("Stop", "", "echo x >> managed")}).to_string(),
    );
    project.env.insert("DROVER_MANAGED_SETTINGS", managed.display().to_string());
    project.exec(&["go"]).exits(0);
    assert_has(&complaints(&project, &[]), "allowManagedHooksOnly");
    configure(&project, json!({"hooksDisabled": true}));
    project.exec(&["--skip-permissions-unsafe", "go"]).exits(0);
    assert_eq!((project.read("managed").as_str(), project.path("users").exists()), ("x\nx\n", false));
}
