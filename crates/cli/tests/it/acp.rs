//! `drover acp`, as an editor uses it.

use std::sync::{Arc, Mutex};

use drover_testkit::{McpServer, Project, Rpc, Running, Step, wait_until};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, configure, done, project, shell};

pub(crate) fn editor(project: &Project, args: &[&str], abilities: Value) -> Rpc {
    let mut editor = Rpc::spawn(project.command(&[&["acp", "--model", &project.model], args].concat()));
    editor.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": abilities}));
    editor
}

pub(crate) fn open(editor: &mut Rpc, project: &Project) -> Value {
    editor.call("session/new", json!({"cwd": project.dir, "mcpServers": []}))["sessionId"].clone()
}

pub(crate) fn say(session: &Value, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}

fn updates(editor: &Rpc, kind: &str) -> Vec<Value> {
    editor
        .heard
        .iter()
        .map(|heard| heard["params"]["update"].clone())
        .filter(|it| it["sessionUpdate"] == kind)
        .collect()
}

fn said(editor: &Rpc, kind: &str) -> String {
    updates(editor, kind).iter().map(|update| update["content"]["text"].as_str().unwrap()).collect()
}

/// Presses the button whose label starts so.
fn press(params: &Value, label: &str) -> Option<Value> {
    let option =
        params["options"].as_array()?.iter().find(|it| it["name"].as_str().unwrap().starts_with(label))?;
    Some(json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}}))
}

fn edit(old: &str, new: &str) -> Step {
    Step::call("Edit", json!({"file_path": "a.txt", "old_str": old, "new_str": new}))
}

fn read() -> Step {
    Step::call("Read", json!({"file_path": "a.txt"}))
}

#[test]
fn a_turn_streams_asks_with_a_diff_and_is_replayed_on_load() {
    let todos = json!({"todos": [{"content": "Edit it", "status": "in_progress"}]});
    let steps = [
        read().with_reasoning("Look."),
        Step::call("TodoWrite", todos),
        edit("-- old", "new").with_text("Now. "),
    ];
    let project = project(steps.into_iter().chain([shell("touch made"), done(), done()]));
    project.write("a.txt", "top\n-- old\nend\n");
    // Without bubblewrap, a warning would be part of what is said.
    crate::configure(&project, json!({"sandbox": {"enabled": false}}));
    let mut first = editor(&project, &["--auto", "off"], json!({}));
    first.answering(|_, params| {
        press(params, if params.to_string().contains("touch") { "Deny" } else { "Allow once" })
    });
    let session = open(&mut first, &project);
    assert_eq!(first.call("session/prompt", say(&session, "Change it")), json!({"stopReason": "end_turn"}));
    assert_eq!((project.read("a.txt").as_str(), project.path("made").exists()), ("top\nnew\nend\n", false));
    let call =
        first.until(|heard| heard["method"] == "session/request_permission")["params"]["toolCall"].clone();
    let diff = json!({"type": "diff", "path": project.path("a.txt"), "oldText": "top\n-- old\nend\n", "newText": "top\nnew\nend\n"});
    assert_eq!(
        (&call["toolCallId"], &call["content"][0]),
        (&updates(&first, "tool_call")[2]["toolCallId"], &diff)
    );

    let story = |editor: &Rpc| {
        let ends = updates(editor, "tool_call_update").into_iter().map(|update| update["status"].clone());
        let ends: Vec<_> = ends.filter(|status| status == "completed" || status == "failed").collect();
        let words = [said(editor, "agent_thought_chunk"), said(editor, "agent_message_chunk")];
        json!([words, ends, updates(editor, "plan")[0]["entries"][0]["content"]])
    };
    let told = story(&first);
    assert_eq!(
        told,
        json!([["Look.", "Now. Done."], ["completed", "completed", "completed", "failed"], "Edit it"])
    );
    assert_eq!(first.hang_up(), Some(0));

    let mut second = editor(&project, &[], json!({}));
    assert_eq!(second.call("session/list", json!({"cwd": project.dir}))["sessions"][0]["title"], "Change it");
    let loaded =
        second.call("session/load", json!({"sessionId": session, "cwd": project.dir, "mcpServers": []}));
    assert_eq!((story(&second), said(&second, "user_message_chunk")), (told, "Change it".into()));
    assert_eq!(loaded["modes"]["currentModeId"], "off");
    second.call("session/prompt", say(&session, "More"));
    project.assert_append_only();
}

#[test]
fn the_agent_reads_unsaved_text_and_has_it_saved_before_it_edits() {
    let project = project([read(), edit("typed", "mended"), done()]);
    project.write("a.txt", "saved\r\n");
    project.shell("touch -d '1 minute ago' a.txt");
    let mut editor =
        editor(&project, &["--auto", "low"], json!({"fs": {"readTextFile": true, "writeTextFile": true}}));
    let saves = Arc::new(Mutex::new(0));
    let count = Arc::clone(&saves);
    editor.answering(move |method, params| {
        if method == "fs/write_text_file" {
            *count.lock().unwrap() += 1;
            std::fs::write(params["path"].as_str()?, params["content"].as_str()?.replace('\n', "\r\n"))
                .unwrap();
        }
        Some(json!({"content": "saved\ntyped\n"}))
    });
    let session = open(&mut editor, &project);
    editor.call("session/prompt", say(&session, "Mend it"));
    assert_has(&project.results()[0], "typed");
    assert_eq!((project.read("a.txt").as_str(), *saves.lock().unwrap()), ("saved\r\nmended\r\n", 1));
}

#[test]
fn spec_mode_ends_with_an_approved_plan_and_questions_become_buttons() {
    let question = json!({"question": "Which?", "options": ["Red", "Blue"]});
    let plan = json!({"title": "Paint", "plan": "Paint it blue."});
    let project = project([Step::call("AskUser", question), Step::call("ExitSpecMode", plan), done()]);
    let mut editor = editor(&project, &["--auto", "low"], json!({}));
    editor.answering(|_, params| press(params, "Blue").or_else(|| press(params, "Approve")));
    let session = open(&mut editor, &project);
    assert_eq!(
        editor.refusal("session/set_mode", json!({"sessionId": session, "modeId": "wild"}))["code"],
        -32602
    );
    editor.call("session/set_mode", json!({"sessionId": session, "modeId": "spec"}));
    editor.call("session/prompt", say(&session, "Paint"));
    assert_has(&project.results()[0], "Blue");
    let modes: Vec<_> =
        updates(&editor, "current_mode_update").iter().map(|it| it["currentModeId"].clone()).collect();
    assert_eq!(modes, ["spec", "low"]);
    let choice = json!({"sessionId": session, "configId": "model", "value": drover_testkit::MODELS[1]});
    assert_eq!(
        editor.call("session/set_config_option", choice)["configOptions"][1]["currentValue"],
        drover_testkit::MODELS[1]
    );
}

#[test]
fn a_cancel_ends_a_turn_that_waits_for_the_model_or_for_leave() {
    let project = project([Step::silence(), shell("touch made"), Step::http(401, &[], "no such key")]);
    let mut editor = editor(&project, &["--auto", "off"], json!({}));
    let session = open(&mut editor, &project);
    let cancel =
        json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": session}}).to_string();
    let turn = editor.begin("session/prompt", say(&session, "Wait"));
    wait_until("the request", || project.server.requests().len() == 1);
    editor.write(&cancel);
    assert_eq!(editor.outcome(turn), Ok(json!({"stopReason": "cancelled"})));

    let turn = editor.begin("session/prompt", say(&session, "Touch"));
    let asked = editor.until(|heard| heard["method"] == "session/request_permission");
    editor.respond(&asked["id"], json!({"outcome": {"outcome": "cancelled"}}));
    assert_eq!(editor.outcome(turn), Ok(json!({"stopReason": "cancelled"})));
    editor.write(&cancel);
    assert!(!project.path("made").exists());
    assert_has(&editor.refusal("session/prompt", say(&session, "Again")).to_string(), "no such key");
    editor.call("session/close", json!({"sessionId": session}));
    editor.refusal("session/prompt", say(&session, "Again"));
}

#[test]
fn the_editors_servers_mentions_and_slash_commands_reach_the_model() {
    let server = McpServer::start([McpServer::tool("echo")]);
    let project =
        project([Step::call("mcp__notes__echo", json!({"text": "hi"})), done(), Step::text("Summary.")]);
    project.write(
        project.drover_home().join("commands/greet.md"),
        "---\ndescription: Greets\n---\nSay hello to $ARGUMENTS",
    );
    let mut editor = editor(&project, &[], json!({}));
    let servers = json!([{"type": "http", "name": "notes", "url": server.http()["url"], "headers": []}]);
    let session =
        editor.call("session/new", json!({"cwd": project.dir, "mcpServers": servers}))["sessionId"].clone();
    let offer =
        editor.until(|heard| heard["params"]["update"]["sessionUpdate"] == "available_commands_update");
    assert_has(&offer.to_string(), r#""name":"greet","description":"Greets""#);
    let uri = format!("file://{}/a%20b.md#L2:3", project.dir.display());
    let prompt = json!([{"type": "text", "text": "/greet Ann"}, {"type": "resource", "resource": {"uri": uri, "text": "```\n"}}]);
    editor.call("session/prompt", json!({"sessionId": session, "prompt": prompt}));
    let asked = project.last_request().user_texts().join("\n");
    assert_has(&asked, "Say hello to Ann `a b.md#L2:3`\n\na b.md#L2:3:\n````\n```\n````");
    assert_eq!(server.received("tools/call").len(), 1);
    assert_eq!(editor.call("session/prompt", say(&session, "/compact"))["stopReason"], "end_turn");
    assert!(project.log().iter().any(|entry| entry["type"] == "compacted"));
}

#[test]
fn a_projects_hooks_run_only_once_the_user_trusts_them() {
    let project = project([done(), done()]);
    let hook =
        json!({"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo from-the-hook"}]}]});
    project.write(".drover/settings.json", json!({"hooks": hook}).to_string());
    for (button, check) in [("Not now", assert_lacks as fn(&str, &str)), ("Trust", assert_has)] {
        let mut editor = editor(&project, &[], json!({}));
        editor.answering(move |_, params| press(params, button));
        let session = open(&mut editor, &project);
        editor.call("session/prompt", say(&session, "Go"));
        check(&project.last_request().body.to_string(), "from-the-hook");
    }
}

#[test]
#[ignore = "needs Node and the official SDK"]
fn the_official_sdk_accepts_all_that_drover_sends() {
    let todos = json!({"todos": [{"content": "Edit it", "status": "completed"}]});
    let steps = [
        read().with_reasoning("Look."),
        edit("typed", "mended"),
        Step::call("TodoWrite", todos),
        shell("echo out"),
    ];
    let rest = [Step::call("AskUser", json!({"question": "Name?"})), done(), Step::silence()];
    let project = project(steps.into_iter().chain(rest));
    configure(&project, json!({"sandbox": {"enabled": false}}));
    project.write("a.txt", "saved\n");
    let script = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/editor/editor.mjs");
    let mut node =
        project.program("node", &[script.to_str().unwrap(), env!("CARGO_BIN_EXE_drover"), &project.model]);
    Running::start(&mut node).wait().exits(0);
    assert_eq!(project.read("a.txt"), "saved\nmended\n");
    assert_has(&project.results()[4], "Ann");
}
