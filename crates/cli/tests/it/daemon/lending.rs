//! Tools that a client provides, and the agent as a tool for others.

use drover_testkit::{Daemon, Rpc, Step};
use serde_json::{Value, json};

use super::{answer, project};
use crate::{assert_has, configure, done, script, shell};

fn tool(name: &str, risk: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    json!({"name": name, "description": "Doubles n.", "input_schema": schema, "risk": risk})
}

fn doubling(daemon: &Daemon) -> Rpc {
    let mut client = daemon.owner();
    client.answering(|_, params| Some(json!({"twice": params["arguments"]["n"].as_i64()? * 2})));
    client
}

#[test]
fn a_clients_tool_is_called_directly_and_from_scripts_with_checked_arguments() {
    let code = "return (await tools.double({n: 4})).twice + 1";
    let project = project([
        Step::call("double", json!({"n": 21})),
        script(code),
        Step::call("double", json!({"n": "x"})),
        done(),
    ]);
    let daemon = Daemon::start(&project, &[]);
    let mut client = doubling(&daemon);
    let session = client.open(&project, json!({"tools": [tool("double", "off")]}));
    client.run(&session, "Go");
    let results = project.results();
    [r#"{"twice":42}"#, "9", "not valid"]
        .iter()
        .zip(&results)
        .for_each(|(part, result)| assert_has(result, part));
    assert_eq!(client.heard.iter().filter(|heard| heard["method"] == "tool/call").count(), 2);
    for (name, words) in [("Read", "another tool"), ("a b", "a name starts"), ("mcp__a__b", "another tool")] {
        let params = json!({"cwd": project.dir, "options": {"tools": [tool(name, "off")]}});
        assert_has(&client.refusal("session/open", params).to_string(), words);
    }
}

#[test]
fn a_clients_tool_passes_the_gate() {
    let project =
        project([Step::call("risky", json!({"n": 1})), Step::call("banned", json!({"n": 1})), done()]);
    configure(&project, json!({"permissions": {"deny": ["banned"]}}));
    let daemon = Daemon::start(&project, &[]);
    let mut client = doubling(&daemon);
    let options =
        json!({"attended": true, "autonomy": "low", "tools": [tool("risky", "high"), tool("banned", "off")]});
    let session = client.open(&project, options);
    let turn = client.prompt(&session, "Go");
    let asked = client.entry("asked");
    answer(&mut client, &session, &asked, "deny");
    client.outcome(turn).unwrap();
    assert_has(&project.results()[0], "Denied by the user");
    assert_has(&project.results()[1], "no tool named banned");
    assert!(client.heard.iter().all(|heard| heard["method"] != "tool/call"));
}

#[test]
fn a_turn_goes_on_when_the_client_leaves_in_the_middle_of_its_tool() {
    let project = project([Step::call("double", json!({"n": 1})), done()]);
    let daemon = Daemon::start(&project, &[]);
    let (mut client, mut watcher) = (daemon.owner(), daemon.owner());
    let session = client.open(&project, json!({"tools": [tool("double", "off")]}));
    watcher.call("session/watch", json!({"session": session}));
    client.prompt(&session, "Go");
    client.until(|heard| heard["method"] == "tool/call");
    drop(client);
    assert_eq!(watcher.entry("stopped")["cause"], "completed");
    assert_has(&project.results()[0], "has left");
}

#[test]
fn mcp_serve_offers_the_agent_at_the_autonomy_that_it_was_given() {
    let create = Step::call("Create", json!({"file_path": "new.txt", "content": "hi\n"}));
    let project = project([create, shell("git push"), Step::text("Made it."), Step::text("Still here.")]);
    assert_has(&project.drover(&["mcp", "serve", "--auto", "low"]).exits(2).stderr, "--agent");
    let mut client =
        Rpc::spawn(project.command(&["mcp", "serve", "--agent", "--auto", "low", "-m", &project.model]));
    client.call("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}));
    client.write(r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);
    assert_eq!(client.call("tools/list", json!({}))["tools"][1]["name"], "Agent");
    let mut call = |arguments| {
        client.call(
            "tools/call",
            json!({"name": "Agent", "arguments": arguments, "_meta": {"progressToken": 1}}),
        )
    };
    let first = call(json!({"prompt": "Make it"}));
    let (answer, id) = first["content"][0]["text"].as_str().unwrap().split_once("\n\nsession_id: ").unwrap();
    assert_eq!((answer, project.read("new.txt").as_str()), ("Made it.", "hi\n"));
    assert_has(&project.results()[1], "Denied");
    assert_has(&call(json!({"prompt": "And?", "session_id": id})).to_string(), "Still here.");
    for arguments in [json!({}), json!({"prompt": "Go", "session_id": "absent"})] {
        assert_eq!(call(arguments)["isError"], true);
    }
    project.assert_append_only();
    client.until(|heard| heard["params"]["message"] == "Create new.txt");
    assert_eq!(client.hang_up(), Some(0));
}
