//! Servers that are slow, noisy, odd, stuck or dead.

use std::sync::atomic::{AtomicBool, Ordering};

use drover_testkit::{MODELS, McpServer, Project, Step, is_alive, wait_until};
use serde_json::{Value, json};

use super::{call, listed, names, says, search, server, with, with_servers};
use crate::{assert_has, assert_lacks, done};

/// Notes the wrapper's process id and a child's, which has left the wrapper's session and ignores `TERM`.
const FAMILY: &str =
    "echo $$ >>../pids; (trap '' TERM; exec setsid sleep 1000) >/dev/null & echo $! >>../pids";

fn pids(project: &Project) -> Vec<u32> {
    project.read("../pids").lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn a_slow_server_a_banner_and_a_cursor_that_repeats_hold_nothing_up() {
    let paged = server(&[]).answering(|request, _| {
        let (tools, next) = match request["params"]["cursor"].as_str() {
            None => (["a", "b"], "2"),
            Some("2") => (["b", "c"], "3"),
            Some(_) => (["d", "a"], "2"),
        };
        (request["method"] == "tools/list")
            .then(|| json!({"result": {"tools": tools.map(McpServer::tool), "nextCursor": next}}))
    });
    let servers = json!({
        "slow": server(&["late"]).stdio("until [ -e ../go ]; do sleep 0.01; done"),
        "noisy": server(&["loud"]).stdio(r#"echo 'Welcome! {not json}'; echo '{"level": 30}'; printf 'Listening... '"#),
        "paged": paged.stdio(""),
    });
    let project =
        with_servers(servers, [call("mcp__noisy__loud"), search("paged"), call("mcp__slow__late"), done()]);
    let running = project.start(&["--log-level", "info", "--log-file", "../log", "go"]);
    wait_until("the model to have worked without the slow server", || project.server.requests().len() == 3);
    project.write("../go", "");
    running.wait().exits(0);

    let results = project.results();
    assert_eq!([&results[0], &results[2]], ["loud got {}", "late got {}"]);
    for tool in ["a", "b", "c", "d"] {
        assert_eq!(results[1].matches(&format!("\"mcp__paged__{tool}\"")).count(), 1, "{}", results[1]);
    }
    assert_has(&results[1], "slow is still starting");
    assert_eq!(paged.received("tools/list").len(), 3);
    assert_has(&project.read("../log"), "Welcome! {not json}");
    project.assert_append_only();
}

#[test]
fn servers_start_while_the_first_request_waits_for_its_reply() {
    let server = server(&["t"]);
    let project = with_servers(json!({"a": server.stdio(""), "b": server.http()}), [Step::silence()]);
    let _running = project.start(&["go"]);
    wait_until("both to have listed their tools", || server.received("tools/list").len() == 2);
    wait_until("the request", || project.server.requests().len() == 1);
}

#[test]
fn odd_names_and_schemas_are_adapted_and_a_hopeless_tool_is_dropped_by_name() {
    let long = ["1", "2"].map(|end| "x".repeat(79) + end);
    let shaped = |name: &str, schema: Value| with(McpServer::tool(name), json!({"inputSchema": schema}));
    let id = json!({"properties": {"id": {"type": "string"}}, "required": ["id"]});
    let mut tools = vec![
        shaped("either", json!({"anyOf": [id, {"properties": {"url": {"type": "string"}}}]})),
        shaped("referring", json!({"$ref": "#/$defs/id", "$defs": {"id": id}})),
        shaped("nullable", with(id.clone(), json!({"type": ["object", "null"]}))),
        shaped("hopeless", json!("a string")),
    ];
    tools.extend([&long[0], &long[1], "get.item", "get_item", "get item", "查找", "_"].map(McpServer::tool));
    let found = |tools: Vec<Value>| {
        let project = with_servers(json!({"odd.one": McpServer::start(tools).stdio("")}), []);
        let mut found: Vec<_> =
            names(&listed(&project, &[])[0]["tools"]).into_iter().map(str::to_owned).collect();
        found.sort();
        found
    };
    let adapted = found(tools.clone());
    assert_eq!(adapted, found(tools.iter().rev().cloned().collect()));
    let fits = regex::Regex::new("^mcp__odd_one__[a-zA-Z0-9_-]{1,50}$").unwrap();
    assert!(
        adapted.len() == 10
            && adapted.iter().all(|name| fits.is_match(name))
            && adapted.windows(2).all(|pair| pair[0] != pair[1]),
        "{adapted:?}"
    );

    let server = McpServer::start(tools);
    let steps = [
        search(&adapted.join(" ")),
        Step::calls(adapted.iter().map(|name| (name.as_str(), json!({})))),
        call("mcp__odd_one__get_item"),
        done(),
    ];
    let project = with_servers(json!({"odd.one": server.stdio("")}), steps).on(MODELS[1]);
    assert_has(&project.exec(&["go"]).exits(0).stderr, "its tool hopeless is left out");
    let request = project.last_request();
    assert_eq!(request.revealed_tools().len(), 10);
    let added =
        request.body["input"].as_array().unwrap().iter().find_map(|item| item["tools"].as_array()).unwrap();
    for tool in &added[..3] {
        let schema = &tool["parameters"];
        assert_eq!(
            (&schema["type"], &schema["properties"]["id"]),
            (&json!("object"), &json!({"type": "string"})),
            "{tool}"
        );
        assert!(schema.get("anyOf").is_none() && !schema.to_string().contains('$'), "{tool}");
    }
    let called: std::collections::BTreeSet<_> =
        server.received("tools/call").iter().map(|call| call["name"].to_string()).collect();
    assert_eq!(called.len(), 10);
    assert_eq!(project.results().last().unwrap(), "get_item got {}");
}

#[test]
fn no_process_of_a_server_outlives_an_exit_an_interrupt_or_a_crash() {
    for signal in [None, Some("INT"), Some("KILL")] {
        let last = if signal.is_some() { Step::silence() } else { done() };
        let project = with_servers(json!({"s": server(&["t"]).stdio(FAMILY)}), [call("mcp__s__t"), last]);
        let running = project.start(&["go"]);
        wait_until("the call", || project.server.requests().len() == 2);
        signal.inspect(|signal| running.signal(signal));
        running.wait();
        assert_eq!(pids(&project).len(), 2);
        match signal {
            Some("KILL") => wait_until("its processes to end", || !pids(&project).into_iter().any(is_alive)),
            _ => assert!(!pids(&project).into_iter().any(is_alive), "{signal:?}"),
        }
    }
}

#[test]
fn a_stuck_or_dead_server_is_restarted_its_call_is_not_repeated_and_nothing_of_it_is_left() {
    for (fault, news) in [("hang", "had stopped answering"), ("die", "outcome of the call is unknown")] {
        let is_stuck = AtomicBool::new(false);
        let server = server(&["hang", "die", "work"]).answering(move |request, peer| {
            match (request["method"].as_str()?, request["params"]["name"].as_str()) {
                ("initialize", _) => is_stuck.store(false, Ordering::Relaxed),
                (_, Some("hang")) => is_stuck.store(true, Ordering::Relaxed),
                (_, Some("die")) => peer.hang_up(),
                _ => {}
            }
            is_stuck.load(Ordering::Relaxed).then_some(Value::Null)
        });
        let steps = [call(&format!("mcp__s__{fault}")), call("mcp__s__work"), Step::silence()];
        let project =
            with_servers(json!({"s": with(server.stdio(FAMILY), json!({"timeoutMs": 1500}))}), steps);
        let _running = project.start(&["go"]);
        wait_until("both calls", || project.server.requests().len() == 3);
        assert_has(&project.results()[0], news);
        assert_eq!(project.results()[1], "work got {}");
        assert_eq!(names(&server.received("tools/call").into()), [fault, "work"]);
        assert_eq!(pids(&project).into_iter().map(is_alive).collect::<Vec<_>>(), [false, false, true, true]);
    }
}

#[test]
fn a_call_that_times_out_or_is_interrupted_is_cancelled_and_a_live_server_is_kept() {
    let server =
        server(&["wait"]).answering(|request, _| (request["method"] == "tools/call").then_some(Value::Null));
    let project = with_servers(
        json!({"s": with(server.stdio(""), json!({"timeoutMs": 1500}))}),
        [call("mcp__s__wait"), call("mcp__s__wait")],
    );
    let running = project.start(&["go"]);
    wait_until("the second call", || server.received("tools/call").len() == 2);
    wait_until("the first to be cancelled", || !server.received("notifications/cancelled").is_empty());
    running.signal("INT");
    running.wait().exits(130);
    assert_has(&project.results()[0], "did not answer within 1500 ms");
    assert_eq!(server.received("initialize").len(), 1);
}

#[test]
fn a_server_that_cannot_start_is_explained_and_the_others_work() {
    let refusing = server(&[]);
    refusing.guard(|_| Some((500, Vec::new(), json!("down"))));
    let servers = json!({
        "missing": {"command": "no-such-program"},
        "crashing": {"command": "sh", "args": ["-c", "printf 'API_KEY is not set \\033[2J' >&2; exit 3"]},
        "down": {"url": format!("{}/mcp?key=${{URL_KEY}}", refusing.origin())},
        "fine": server(&["t"]).stdio(""),
    });
    let steps = ["missing", "crashing", "down", "fine"].map(|name| call(&format!("mcp__{name}__t")));
    let mut project = with_servers(servers, steps.into_iter().chain([call("mcp__fine__typo"), done()]));
    project.env.insert("URL_KEY", "key-in-the-url".into());
    let run = project.exec(&["go"]).exits(0);
    let expected = [
        "no-such-program: not found",
        "exited with code 3, after printing: API_KEY is not set",
        "500",
        "t got {}",
        "no tool named",
    ];
    project.results().iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
    assert_has(&run.stderr, "warning: The MCP server crashing has exited with code 3");
    assert_lacks(&run.stderr, "\x1b");
    let rows = listed(&project, &[]);
    assert_eq!(
        rows.iter().map(|row| &row["status"]).collect::<Vec<_>>(),
        ["failed", "failed", "failed", "connected"]
    );
    assert_lacks(&format!("{rows:?}{}{:?}", run.stderr, project.results()), "key-in-the-url");
}

#[test]
fn each_revision_of_the_protocol_and_a_mislabelled_transport_are_found_out() {
    let newest = server(&["t"]).answering(|request, _| match request["method"].as_str()? {
        "initialize" => Some(json!({"error": {"code": -32601, "message": "no handshake here"}})),
        "server/discover" => {
            Some(json!({"result": {"resultType": "complete", "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"}}))
        }
        "tools/call" => says(&request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"]),
        _ => None,
    });
    let old = server(&["t"]);
    let servers = json!({"a": newest.stdio(""), "b": newest.http(), "c": {"url": old.sse()["url"]}});
    let project = with_servers(servers, [call("mcp__a__t"), call("mcp__b__t"), call("mcp__c__t"), done()]);
    project.exec(&["go"]).exits(0);
    assert_eq!(project.results(), ["\"2026-07-28\"", "\"2026-07-28\"", "t got {}"]);
}
