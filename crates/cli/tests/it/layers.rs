//! Layers of settings: workspace trust, and managed limits that nothing below lifts.

use drover_testkit::{MODELS, Project, Run, Running, Step};
use serde_json::{Value, json};

use crate::rules::check;
use crate::{assert_has, assert_lacks, configure, done, project, shell};

fn managed(project: &Project, settings: &str, args: &[&str]) -> Run {
    let path = project.outside().join("managed.json");
    project.write(&path, settings);
    Running::start(project.command(args).env("DROVER_MANAGED_SETTINGS", path)).wait()
}

fn verdict(project: &Project, flags: &[&str], command: &str) -> Value {
    check(project, flags, command)["verdict"].take()
}

#[test]
fn a_project_restricts_at_once_and_loosens_only_when_trusted() {
    let project = project([]);
    let settings =
        |allowed: Value| json!({"commandAllowlist": allowed, "commandBlocklist": ["ls"]}).to_string();
    project.write(".drover/settings.json", settings(json!(["make"])));
    assert_eq!([verdict(&project, &[], "make"), verdict(&project, &[], "ls")], ["ask", "deny"]);
    assert_has(&project.exec_with([done()], &["go"]).exits(0).stderr, "commandAllowlist");
    assert_eq!(verdict(&project, &["--trust"], "make"), "allow");
    assert_eq!(verdict(&project, &[], "make"), "ask");

    assert_has(&project.drover(&["policy", "trust"]).exits(2).stdout, r#"commandAllowlist: ["make"]"#);
    project.drover(&["policy", "trust", "--yes"]).exits(0);
    assert_eq!(verdict(&project, &[], "make"), "allow");
    project.write(".drover/settings.json", settings(json!(["make", "git push"])));
    assert_eq!(verdict(&project, &[], "git push"), "ask");
    project.write(".drover/settings.json", settings(json!(["make"])));
    project.drover(&["policy", "trust", "--revoke"]).exits(0);
    assert_eq!(verdict(&project, &[], "make"), "ask");
}

#[test]
fn trust_of_the_first_format_still_holds() {
    let project = project([]);
    project.write(".drover/settings.json", r#"{"commandAllowlist": ["make"]}"#);
    project.drover(&["policy", "trust", "--yes"]).exits(0);
    let record = project.drover_home().join("trust").read_dir().unwrap().next().unwrap().unwrap().path();
    project.write(record, include_str!("fixtures/trust-1.json"));
    assert_eq!(verdict(&project, &[], "make"), "allow");
}

#[test]
fn an_untrusted_projects_policy_script_does_not_run() {
    let project = project([shell("ls"), done(), shell("ls"), done()]);
    project.write("judge", "#!/bin/sh\ntouch ran\n");
    project.shell("chmod +x judge");
    let rule = json!({"toolName": "*", "permission": {"type": "script-policy", "script": "judge"}});
    project.write(".drover/settings.local.json", json!({"toolPermissions": [rule]}).to_string());
    project.exec(&["go"]).exits(4);
    assert!(!project.path("ran").exists());
    project.exec(&["--trust", "go"]).exits(0);
    assert!(project.path("ran").exists());
}

#[test]
fn no_weaker_layer_or_flag_widens_what_a_stronger_one_limits() {
    let lenient = json!({"maxAutonomyLevel": "high", "commandAllowlist": ["*"], "commandBlocklist": [],
        "permissions": {"allow": ["Bash", "Read(//**)"]}, "sandbox": {"enabled": false, "filesystem": {"allowRead": ["."]}},
        "toolPermissions": [{"toolName": "*", "permission": {"type": "allow"}}]});
    let project = project([]);
    configure(&project, lenient.clone());
    for file in [".drover/settings.json", ".drover/settings.local.json", "named.json"] {
        project.write(file, lenient.to_string());
    }
    for (limit, command, expected) in [
        (json!({"maxAutonomyLevel": "low"}), "make", "ask"),
        (json!({"commandDenylist": ["ls"]}), "ls", "ask"),
        (json!({"commandBlocklist": ["ls"]}), "ls", "deny"),
        (json!({"permissions": {"deny": ["Read(key)"]}}), "cat key", "deny"),
        (json!({"sandbox": {"filesystem": {"denyRead": ["key"]}}}), "cat key", "deny"),
        (json!({"toolPermissions": [{"toolName": "terminal", "permission": "ask-user"}]}), "ls", "ask"),
    ] {
        for flag in ["--auto=high", "--skip-permissions-unsafe"] {
            let args =
                ["policy", "check", "--json", "--trust", "--settings", "named.json", flag, "--", command];
            assert_eq!(
                managed(&project, &limit.to_string(), &args).json()["verdict"],
                expected,
                "{limit} {flag}"
            );
        }
    }
}

#[test]
fn a_managed_cap_binds_a_run_and_its_subagents() {
    let task = Step::call("Task", json!({"subagent_type": "worker", "prompt": "x"}));
    let project = project([shell("touch a"), task, shell("git add a"), done(), shell("git add a"), done()]);
    let args = ["exec", "-m", MODELS[0], "--skip-permissions-unsafe", "go"];
    let run = managed(&project, r#"{"maxAutonomyLevel": "low"}"#, &args).exits(4);
    assert_has(&run.stderr, "keeps this run at low");
    assert_eq!(project.shell("git status --short"), "?? a\n");
}

#[test]
fn subagents_can_be_held_below_their_parent() {
    let task = Step::call("Task", json!({"subagent_type": "worker", "prompt": "x"}));
    let project = project([task, shell("touch child"), done(), shell("touch parent"), done()]);
    configure(&project, json!({"subagentAutonomyLevel": "off"}));
    project.exec(&["--skip-permissions-unsafe", "go"]).exits(4);
    assert_eq!(project.shell("ls"), "parent\n");
}

#[test]
fn managed_settings_stop_a_run_before_any_request() {
    let project = project([]);
    for (settings, flag, said) in [
        (r#"{"maxAutonomyLevel": "#, "--auto=off", "managed.json"),
        (r#"{"modelPolicy": {"allowedModelIds": ["openai/*"]}}"#, "--auto=off", "allowedModelIds"),
        (r#"{"modelPolicy": {"blockedModelIds": ["claude-*"]}}"#, "--auto=off", "blockedModelIds"),
        (r#"{"modelPolicy": {"allowCustomModels": false}}"#, "--auto=off", "allowCustomModels"),
        (
            r#"{"modelPolicy": {"allowedBaseUrls": ["https://models.example"]}}"#,
            "--auto=off",
            "allowedBaseUrls",
        ),
        (
            r#"{"permissions": {"disableBypassPermissionsMode": "disable"}}"#,
            "--skip-permissions-unsafe",
            "forbids",
        ),
    ] {
        assert_has(
            &managed(&project, settings, &["exec", "-m", MODELS[0], flag, "go"]).exits(2).stderr,
            said,
        );
    }
    assert!(project.server.requests().is_empty());
}

#[test]
fn a_misspelt_key_is_named_at_any_depth_and_the_doctor_lists_every_unknown_one() {
    let project = project([done()]);
    let hook = json!({"matcher": "Edit", "hooks": [{"command": "true", "timeot": 5}]});
    configure(
        &project,
        json!({"$schema": "x", "_note": "x", "diffMode": "x", "Router": {"pol": [], "VERIFY": "true"},
            "sandbox": {"network": {"denied_domains": []}}, "hooks": {"PostToolUse": [hook]}}),
    );
    let warned = project.exec(&["go"]).exits(0).stderr;
    let slips = [
        ("Router.pol", "pool"),
        ("sandbox.network.denied_domains", "deniedDomains"),
        ("hooks.PostToolUse.hooks.timeot", "timeout"),
    ];
    for (key, meant) in slips {
        let line = warned.lines().find(|line| line.contains(&format!("`{key}`"))).expect(&warned);
        assert_has(line, &format!("is ignored. Did you mean `{meant}`?"));
    }
    assert_lacks(&warned, "diffMode");
    let all = format!("settings.json: diffMode, {}\n", slips.map(|(key, _)| key).join(", "));
    assert_has(&project.drover(&["doctor"]).stdout, &all);
}
