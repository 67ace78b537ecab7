//! The user's rules in each dialect, through `policy check` and through real calls.

use drover_testkit::{ModelServer, Project, Step};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, configure, done, project, script, shell};

pub(crate) fn check(project: &Project, flags: &[&str], command: &str) -> Value {
    project.drover(&[&["policy", "check", "--json"], flags, &["--", command]].concat()).exits(0).json()
}

#[track_caller]
fn assert_verdicts(settings: Value, level: &str, cases: &[(&str, &str)]) {
    let project = project([]);
    configure(&project, settings);
    for (command, verdict) in cases {
        let checked = check(&project, &["--auto", level], command);
        assert_eq!(checked["verdict"], *verdict, "{command}: {checked}");
    }
}

#[test]
fn check_prints_the_verdict_and_runs_nothing() {
    let project = project([]);
    for (level, verdict) in [("off", "ask"), ("low", "allow")] {
        let checked = check(&project, &["--auto", level], "touch made");
        assert_eq!((&checked["risk"], &checked["verdict"]), (&json!("low"), &json!(verdict)));
        assert_has(checked["rule"].as_str().unwrap(), "`touch`");
    }
    assert!(!project.path("made").exists());
    assert_has(&project.drover(&["policy", "check", "--", "git", "push"]).exits(0).stdout, "ask: ");
}

#[test]
fn droids_lists_allow_ask_and_block() {
    let lists = json!({"commandAllowlist": ["git:*", "make test"], "commandDenylist": ["git push", "ls secret"],
        "commandBlocklist": ["git push --force", "frob"]});
    assert_verdicts(
        lists.clone(),
        "off",
        &[("git commit -m x", "allow"), ("make test", "allow"), ("make test; make", "ask")],
    );
    assert_verdicts(
        lists,
        "high",
        &[
            ("git push", "ask"),
            ("echo $(ls secret)", "ask"),
            ("git -C . push origin --force", "deny"),
            ("bash -c 'env A=1 /usr/bin/frob x'", "deny"),
            ("ls | xargs f'ro'b", "deny"),
            ("find . -exec sudo frob {} +", "deny"),
            ("echo frob", "allow"),
            ("rm -rf /", "ask"),
        ],
    );
}

#[test]
fn each_dialect_keeps_its_own_order_and_the_strictest_dialect_wins() {
    let rule = |regex: &str, kind: &str| json!({"toolName": "launch-process", "shellInputRegex": regex, "permission": {"type": kind}});
    let auggie = json!([rule("^make test", "allow"), rule("^make", "deny"), rule("^npm", "allow")]);
    assert_verdicts(
        json!({"toolPermissions": auggie}),
        "off",
        &[("make test", "allow"), ("make", "deny"), ("npm test; make", "deny")],
    );
    let claude = json!({"allow": ["Bash(make test)", "Bash(cargo *)"], "deny": ["Bash(make *)"], "ask": ["Bash(npm ci:*)"]});
    assert_verdicts(
        json!({"permissions": claude}),
        "off",
        &[("make test", "deny"), ("cargo build", "allow"), ("cargox", "ask")],
    );
    let prefix = json!({"id": "p", "decision": "block", "match": {"prefix": ["cargo", ["publish", "yank"]]}});
    assert_verdicts(
        json!({"toolPermissions": auggie, "permissions": claude, "permissionRules": {"version": 1, "rules": [prefix]}}),
        "high",
        &[("make test", "deny"), ("npm ci", "ask"), ("npm test", "allow"), ("cargo yank", "deny")],
    );
}

#[test]
fn the_blocklist_holds_under_every_flag_and_at_every_depth() {
    let task = Step::call("Task", json!({"subagent_type": "worker", "prompt": "x"}));
    let scripted = script("await tools.Execute({command: 'touch b'})");
    let project = project([
        shell("touch a"),
        scripted,
        task,
        shell("touch c"),
        done(),
        shell("t=touch; eval $t d"),
        done(),
    ]);
    configure(&project, json!({"commandBlocklist": ["touch"]}));
    let result = project.exec(&["--skip-permissions-unsafe", "-o", "json", "go"]).exits(4).json();
    assert_eq!(project.shell("ls"), "");
    assert_has(result["permission_denials"][0]["reason"].as_str().unwrap(), "commandBlocklist");
}

#[test]
fn a_file_that_may_not_be_read_is_shown_by_no_route() {
    let project = project([
        Step::calls([
            ("Read", json!({"file_path": "./.env"})),
            ("Read", json!({"file_path": "link"})),
            ("Grep", json!({"pattern": "TOKEN"})),
            ("Grep", json!({"pattern": "TOKEN", "path": ".env"})),
            ("Execute", json!({"command": "cat .env"})),
            ("Execute", json!({"command": "cd sub && head ../.env"})),
            ("Execute", json!({"command": "cat < link"})),
            ("Edit", json!({"file_path": ".env", "old_str": "TOKEN", "new_str": "T"})),
            ("Script", json!({"code": "return (await tools.Read({file_path: '.env'})).content"})),
            ("Read", json!({"file_path": ".env.example"})),
        ]),
        done(),
    ]);
    project.shell(
        "echo TOKEN=hidden-value > .env; echo TOKEN=example > .env.example; ln -s .env link; mkdir sub",
    );
    configure(&project, json!({"permissions": {"deny": ["Read(.env)"]}}));
    project.exec(&["--auto", "high", "go"]).exits(4);
    let results = project.results();
    assert_lacks(&results.concat(), "hidden-value");
    assert_has(&results[0], "Read(.env)");
    assert_has(results.last().unwrap(), "TOKEN=example");
}

#[test]
fn a_tool_that_is_denied_outright_is_not_offered() {
    let project = project([shell("touch a"), done()]);
    configure(&project, json!({"permissions": {"deny": ["Bash"]}}));
    project.exec(&["--auto", "high", "go"]);
    assert_lacks(&project.last_request().body["tools"].to_string(), "\"Execute\"");
    assert!(!project.path("a").exists());
}

#[test]
fn a_denied_domain_is_not_reached_through_a_redirect() {
    // One server is the proxy, and so stands in for both sites.
    let onward = Step::http(302, &[("location", "http://denied.test/v1/messages")], "");
    let web = ModelServer::start([onward, Step::http(200, &[], "inside")]);
    let project = project([Step::call("FetchUrl", json!({"url": "http://open.test/v1/messages"})), done()]);
    configure(&project, json!({"permissions": {"deny": ["WebFetch(domain:denied.test)"]}}));
    let mut command = project.exec_command(&["--auto", "high", "--allow-domain", "*.test", "go"]);
    drover_testkit::Running::start(command.env("HTTP_PROXY", web.url()).env("NO_PROXY", "127.0.0.1"))
        .wait()
        .exits(4);
    assert_has(&project.results()[0], "WebFetch(domain:denied.test)");
    assert_eq!(web.requests().len(), 1);
}

fn refereed(project: &Project, event: &str, permission: Value) {
    configure(
        project,
        json!({"toolPermissions": [{"toolName": "launch-process", "eventType": event, "permission": permission}]}),
    );
}

fn judge(project: &Project, body: &str) -> Value {
    let path = project.outside().join("judge");
    project.write(&path, format!("#!/bin/sh\n{body}\n"));
    project.shell("chmod +x ../judge");
    json!({"type": "script-policy", "script": path})
}

#[test]
fn a_policy_script_judges_each_call_and_denies_when_it_fails() {
    let project = project([shell("touch yes"), shell("touch no"), done()]);
    refereed(
        &project,
        "tool-call",
        judge(&project, "tee ../asked | grep -q yes || { echo Not that one.; exit 1; }"),
    );
    project.exec(&["go"]).exits(4);
    assert_eq!(project.shell("ls"), "yes\n");
    assert_has(&project.results()[1], "Not that one.");
    let asked: Value = serde_json::from_str(&project.read("../asked")).unwrap();
    assert_eq!(
        [&asked["toolName"], &asked["eventType"], &asked["details"]["command"]],
        ["launch-process", "tool-call", "touch no"]
    );

    let mut slow = judge(&project, "sleep 600");
    slow["timeoutMs"] = 50.into();
    for permission in [slow, json!({"type": "script-policy", "script": "absent"})] {
        refereed(&project, "tool-call", permission);
        project.exec_with([shell("touch late"), done()], &["--auto", "high", "go"]).exits(4);
        assert_has(&project.results()[0], "policy script");
    }
    assert!(!project.path("late").exists());
}

#[test]
fn a_policy_webhook_allows_only_with_a_clear_yes() {
    let answers = [
        (200, r#"{"allow": true}"#),
        (200, r#"{"allow": false, "output": "Ask Ops."}"#),
        (500, r#"{"allow": true}"#),
        (200, "yes"),
    ];
    let hook = ModelServer::start(
        answers.map(|(status, body)| Step::http(status, &[], body)).into_iter().chain([Step::silence()]),
    );
    let project = project((0..5).map(|number| shell(&format!("touch f{number}"))).chain([done()]));
    let url = hook.url() + "/v1/messages";
    refereed(&project, "tool-call", json!({"type": "webhook-policy", "webhookUrl": url, "timeoutMs": 3000}));
    project.exec(&["--auto", "high", "go"]).exits(4);
    assert_eq!(project.shell("ls"), "f0\n");
    for (result, said) in
        project.results()[1..].iter().zip(["Ask Ops.", "HTTP 500", "did not answer", "no answer"])
    {
        assert_has(result, said);
    }
}

#[test]
fn a_rule_on_the_response_keeps_it_from_the_model_and_the_log() {
    let project = project([shell("cat open"), shell("cat closed"), done()]);
    project.shell("echo public > open; echo private-words > closed");
    refereed(&project, "tool-response", judge(&project, "! grep -q private"));
    project.exec(&["go"]).exits(4);
    assert_eq!(project.results()[0].trim(), "public");
    assert_has(&project.results()[1], "withheld");
    assert_lacks(&project.read(project.log_path()), "private-words");
}

#[test]
fn a_rule_that_cannot_be_used_is_named() {
    let project = project([]);
    for (settings, said) in [
        (json!({"permissions": {"deny": ["Bash(rm"]}}), "bracket"),
        (
            json!({"toolPermissions": [{"toolName": "*", "shellInputRegex": "(", "permission": "deny"}]}),
            "rule 1",
        ),
        (json!({"maxAutonomyLevel": "loww"}), "loww"),
        (json!({"commandBlocklist": [1]}), "commandBlocklist"),
        (json!({"sandbox": false}), "must be an object"),
    ] {
        configure(&project, settings);
        let stderr = project.exec(&["go"]).exits(2).stderr;
        assert_has(&stderr, said);
        assert_has(&stderr, "settings.json");
    }
}
