//! The protocol's own reference server and conformance suite. `.ci/run` installs them, and puts them and Node on `PATH`.

use std::process::Command;

use drover_testkit::{Project, Running, Step, reserve_port, wait_until};
use serde_json::{Value, json};

use super::oauth::log_in;
use super::{call, listed, names, run_script, with_servers};
use crate::approvals::Attended;
use crate::{assert_has, done, script};

/// Calls what the scenario asks for, or else every tool with made-up arguments.
const EXERCISE: &str = "const all = (await tools.ToolSearch({query: 's'})).tools;
    const sample = {number: 2, integer: 2, boolean: true};
    const argumentsOf = ({input_schema: {required = [], properties}}) =>
        Object.fromEntries(required.map(name => [name, name == 'schema' ? all[0].input_schema : sample[properties[name].type] ?? 'text']));
    const calls = CALLS?.map(call => ['mcp__s__' + call.name, call.arguments]) ?? all.map(tool => [tool.name, argumentsOf(tool)]);
    for (const [name, input] of calls) await tools[name](input).catch(error => console.log(error.message));";

fn path() -> String {
    std::env::var("PATH").unwrap()
}

#[test]
#[ignore = "needs Node and @modelcontextprotocol/server-everything"]
fn the_reference_server_works_over_all_three_transports() {
    for (kind, mode, route) in
        [("stdio", "stdio", ""), ("http", "streamableHttp", "mcp"), ("sse", "sse", "sse")]
    {
        let port = reserve_port();
        let (definition, _server) = if kind == "stdio" {
            (json!({"command": "mcp-server-everything", "args": [mode], "env": {"PATH": path()}}), None)
        } else {
            let mut command = Command::new("mcp-server-everything");
            let server = Running::start(
                command.arg(mode).env_clear().env("PATH", path()).env("PORT", port.to_string()),
            );
            wait_until("the server", || server.stderr().contains(&format!("port {port}")));
            (json!({"type": kind, "url": format!("http://127.0.0.1:{port}/{route}")}), Some(server))
        };
        let steps = [
            Step::call("mcp__all__get-sum", json!({"a": 2, "b": 3})),
            script(
                "return typeof (await tools['mcp__all__get-structured-content']({location: 'Chicago'})).structuredContent.temperature",
            ),
            script(
                "const [{uri}] = (await tools.mcp__all__list_resources()).structuredContent.resources;
                return (await tools.mcp__all__read_resource({uri})).content[0].resource.text.length > 0",
            ),
            Step::call("mcp__all__trigger-long-running-operation", json!({"duration": 0.2, "steps": 2})),
            call("mcp__all__trigger-elicitation-request"),
            call("mcp__all__get-tiny-image"),
            done(),
        ];
        let project = with_servers(json!({"all": definition}), steps);
        project.exec(&["--auto", "high", "/all:args-prompt Oslo"]).exits(0);
        let expected = ["The sum of 2 and 3 is 5.", "number", "true", "completed", "declined", "image"];
        project.results().iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
        assert_has(&project.requests()[0].user_texts().concat(), "weather in Oslo");
        assert_has(&project.last_request().body.to_string(), "image/png");
        project.assert_append_only();
        let row = &listed(&project, &[])[0];
        assert!(row["detail"] == "" && names(&row["tools"]).contains(&"mcp__all__echo"), "{row}");
    }
}

/// The suite starts a client for each scenario. That client is this test again, which then drives the binary.
#[test]
#[ignore = "needs Node and @modelcontextprotocol/conformance"]
fn the_conformance_suite_passes() {
    if let Ok(scenario) = std::env::var("MCP_CONFORMANCE_SCENARIO") {
        return play(&scenario, &std::env::args().next_back().unwrap());
    }
    let (this, scratch) = (std::env::current_exe().unwrap(), tempfile::tempdir().unwrap());
    let client = format!(
        "{} --ignored --nocapture --exact mcp::reference::the_conformance_suite_passes",
        this.display()
    );
    for revision in ["2025-11-25", "2026-07-28"] {
        let mut suite = Command::new("conformance");
        suite.args(["client", "--requirements", revision, "--timeout", "100000", "--command", &client]);
        let run = Running::start(suite.env_clear().env("PATH", path()).current_dir(&scratch)).wait().exits(0);
        println!("{}", run.stdout);
    }
}

/// Does what a user would: adds the server, uses it, and logs in when told to, up to three times.
fn play(scenario: &str, url: &str) {
    let context: Value = std::env::var("MCP_CONFORMANCE_CONTEXT")
        .map_or(Value::Null, |json| serde_json::from_str(&json).unwrap());
    let metadata =
        (scenario == "auth/basic-cimd").then_some("https://conformance-test.local/client-metadata.json");
    let oauth = json!({"clientId": context["client_id"], "clientSecret": context["client_secret"], "clientMetadataUrl": metadata});
    let project = with_servers(json!({"s": {"url": url, "oauth": oauth}}), []);
    if scenario.starts_with("elicitation") {
        return take_defaults(&project);
    }
    for _ in 0..3 {
        let run =
            run_script(&project, &EXERCISE.replace("CALLS", &context["toolCalls"].to_string())).exits(0);
        println!("{run:?}");
        if !format!("{}{}", run.stdout, run.stderr).contains("drover mcp login") {
            break;
        }
        log_in(&project).exits(0);
    }
    if scenario == "http-standard-headers" {
        let prompt = format!("/{}", names(&listed(&project, &[])[0]["prompts"])[0]);
        project.exec_with([done()], &[&prompt]).exits(0);
    }
}

/// The first option of each question is to answer the form, and then each field's default.
fn take_defaults(project: &Project) {
    project.server.push([call("mcp__s__test_client_elicitation_defaults"), done()]);
    let mut run = Attended::start(project, &["--auto", "high", "go"]);
    for _ in 0..6 {
        run.answer("approve");
    }
    run.finish(0);
}
