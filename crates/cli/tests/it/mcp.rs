//! MCP servers through the real binary.

mod authority;
mod commands;
mod faults;
pub(crate) mod features;
mod oauth;
mod reference;
mod settings;

use drover_testkit::{MODELS, McpServer, Project, Run, Step};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, configure, done, project, script};

fn server(tools: &[&str]) -> McpServer {
    McpServer::start(tools.iter().map(|name| McpServer::tool(name)))
}

/// A project whose user has these servers.
fn with_servers(servers: Value, steps: impl IntoIterator<Item = Step>) -> Project {
    let project = project(steps);
    configure(&project, json!({"mcpServers": servers}));
    project
}

/// A definition with further keys.
fn with(mut definition: Value, more: Value) -> Value {
    definition.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    definition
}

fn search(query: &str) -> Step {
    Step::call("ToolSearch", json!({"query": query}))
}

fn call(name: &str) -> Step {
    Step::call(name, json!({}))
}

fn says(text: impl ToString) -> Option<Value> {
    Some(json!({"result": {"content": [{"type": "text", "text": text.to_string()}]}}))
}

fn run_script(project: &Project, code: &str) -> Run {
    project.write("../script.js", code);
    project.drover(&["script", "run", "--auto", "high", "../script.js"])
}

/// The rows of `drover mcp list`.
fn listed(project: &Project, args: &[&str]) -> Vec<Value> {
    project.drover(&[&["mcp", "list", "--json"], args].concat()).exits(0).lines()
}

fn names(items: &Value) -> Vec<&str> {
    items.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[test]
fn a_tool_is_found_and_called_on_every_wire_and_transport_without_breaking_the_prefix() {
    let server = server(&["find-issue", "close_issue"]);
    for model in MODELS {
        for definition in [server.stdio(""), server.http(), server.sse()] {
            let (name, arguments) = ("mcp__tracker__find-issue", json!({"text": "crash"}));
            let dispatched = Step::call("UseTool", json!({"name": name, "arguments": arguments}));
            let steps = [search("find issue"), Step::call(name, arguments), dispatched, done()];
            let project = with_servers(json!({"tracker": definition}), steps).on(model);
            assert_lacks(&project.exec(&["go"]).exits(0).stderr, "warning");

            let (first, last) = (&project.requests()[0], project.last_request());
            assert_has(&first.user_texts().concat(), "<mcp-servers>\ntracker\n");
            assert_lacks(&first.body.to_string(), "find-issue");
            match first.tool_names().contains(&"UseTool".into()) {
                true => assert_has(
                    &project.results()[0],
                    r#"{"name":"mcp__tracker__find-issue","description":"Does find-issue.""#,
                ),
                false => assert_eq!((model, &last.revealed_tools()[0]), (MODELS[1], &name.to_owned())),
            }
            assert_eq!(project.results()[1..], [r#"find-issue got {"text":"crash"}"#; 2]);
            project.exec_with([call(name), done()], &["-c", "again"]).exits(0);
            project.assert_append_only();
        }
    }
}

#[test]
fn a_script_gets_structured_results_and_exact_schemas_and_an_error_throws() {
    let schema = json!({"type": "object", "properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "number"}}});
    let tools = [with(McpServer::tool("echo"), json!({"inputSchema": schema})), McpServer::tool("fail")];
    let server = McpServer::start(tools).answering(|request, _| {
        (request["params"]["name"] == "fail").then(
            || json!({"result": {"content": [{"type": "text", "text": "no such row"}], "isError": true}}),
        )
    });
    let code = "const all = await Promise.all([1, 2, 3].map(n => tools.mcp__db__echo({n})));
        console.log(all.reduce((sum, result) => sum + result.structuredContent.n, 0), all[0].content[0].text);
        await tools.mcp__db__fail().catch(error => console.log(error.message));
        console.log(JSON.stringify((await tools.ToolSearch({query: 'mcp__db__echo'})).tools[0].input_schema));";
    let project = with_servers(json!({"db": server.stdio("")}), [script(code), done()]);
    project.exec(&["go"]).exits(0);
    let printed = format!("6 echo got {{\"n\":1}}\nno such row\n{schema}");
    assert_eq!(project.results(), [printed.as_str()]);
    assert_eq!(run_script(&project, code).exits(0).stdout.trim_end(), printed);
}

#[test]
fn two_hundred_skills_and_three_hundred_tools_keep_the_first_request_small() {
    let words = "Looks a customer's records up in the billing system, checks them against the ledger, and reports on them.";
    let tools = (0..30)
        .map(|number| with(McpServer::tool(&format!("look_up_{number}")), json!({"description": words})));
    let server = McpServer::start(tools);
    for model in MODELS {
        let servers: serde_json::Map<_, _> =
            (0..10).map(|number| (format!("service-{number}"), server.http())).collect();
        let project =
            with_servers(servers.into(), [search("service-9"), search("mcp__service-9__look_up_29"), done()])
                .on(model);
        for number in 0..200 {
            project.write(
                format!(".drover/skills/skill-{number}/SKILL.md"),
                format!("---\ndescription: {words}\n---\nDo it."),
            );
        }
        project.exec(&["go"]).exits(0);
        let first = project.requests()[0].body.to_string();
        let tokens = tiktoken_rs::o200k_base_singleton().encode_ordinary(&first).len();
        println!("{model}: {tokens} tokens");
        assert!(tokens < 5000, "{tokens} tokens on {model}");
        assert_has(&first, "skill-1");
        assert_eq!(project.results()[0].matches("mcp__service-9__").count(), 30);
        assert_eq!(project.results()[1].matches("mcp__").count(), 1);
        assert_eq!(listed(&project, &[]).iter().map(|row| names(&row["tools"]).len()).sum::<usize>(), 300);
    }
}
