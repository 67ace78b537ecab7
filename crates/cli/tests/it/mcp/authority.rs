//! A server's tools at the gate: risk, rules, hooks, agents and flags.

use drover_testkit::{McpServer, Step};
use serde_json::json;

use super::{call, names, says, search, server, with, with_servers};
use crate::approvals::Attended;
use crate::{assert_has, assert_lacks, configure, done, project, script};

/// A tool of each risk, from off to high.
fn graded() -> McpServer {
    let hinted = |name, hints| with(McpServer::tool(name), json!({"annotations": hints}));
    McpServer::start([
        McpServer::tool("read"),
        hinted("browse", json!({"readOnlyHint": true, "openWorldHint": true})),
        hinted("add", json!({"destructiveHint": false})),
        hinted("wipe", json!({})),
    ])
}

#[test]
fn direct_script_and_subagent_calls_are_graded_alike() {
    let tools = ["read", "browse", "add", "wipe"];
    for (level, allowed) in
        [(&[][..], 1), (&["--auto", "low"], 2), (&["--auto", "medium"], 3), (&["--auto", "high"], 4)]
    {
        let server = graded();
        let direct = tools.map(|tool| call(&format!("mcp__s__{tool}")));
        let scripted = script(&format!(
            "for (const tool of {tools:?}) await tools['mcp__s__' + tool]().catch(() => {{}})"
        ));
        let task = Step::call("Task", json!({"subagent_type": "worker", "prompt": "Call them."}));
        let steps = [&direct[..], &[scripted, task], &direct, &[done(), done()]].concat();
        let project = with_servers(json!({"s": server.stdio("")}), steps);
        project.exec(&[level, &["go"]].concat()).exits(if allowed == 4 { 0 } else { 4 });
        assert_eq!(names(&server.received("tools/call").into()), tools[..allowed].repeat(3), "{level:?}");
        assert_eq!(server.received("initialize").len(), 1);
    }
}

#[test]
fn an_approval_shows_the_arguments_and_always_covers_that_tool_alone() {
    let wipe = Step::call("mcp__s__wipe", json!({"table": "users"}));
    let project =
        with_servers(json!({"s": graded().stdio("")}), [wipe.clone(), wipe, call("mcp__s__add"), done()]);
    let mut run = Attended::start(&project, &["go"]);
    assert_has(
        &run.answer("always").to_string(),
        r#"{"type":"mcp","server":"s","tool":"wipe","arguments":{"table":"users"},"risk":"high"}"#,
    );
    assert_has(&run.answer("approve").to_string(), "mcp__s__add");
    run.finish(0);
    assert_has(&project.read(project.drover_home().join("settings.json")), "mcp__s__wipe");
}

#[test]
fn rules_in_every_dialect_hold_even_for_a_name_that_was_shortened() {
    let long = "drop_every_table_".repeat(5) + "now";
    let auggie =
        |name: &str| json!({"toolPermissions": [{"toolName": name, "permission": {"type": "deny"}}]});
    let claude = |rule: &str| json!({"permissions": {"deny": [rule]}});
    for (file, rules, left) in [
        (".claude/settings.json", claude("mcp__my_db"), &[][..]),
        (".claude/settings.json", claude("mcp__my_db__drop*"), &["query"]),
        (".claude/settings.json", claude(&format!("mcp__my_db__{long}")), &["query"]),
        (".claude/settings.json", claude("mcp__plugin_kit_my_db__query"), &[&long]),
        (".claude/settings.json", claude("mcp__my_db__query(text:secret*)"), &[&long]),
        (".augment/settings.json", auggie(&format!("{long}_my_db")), &["query"]),
        (".factory/settings.json", claude("my_db___query"), &[&long]),
    ] {
        let server = server(&["query", &long]);
        let dropping = drover_config::mcp::names::tool("my_db", &long);
        let steps = [Step::call("mcp__my_db__query", json!({"text": "secrets"})), call(&dropping), done()];
        let project = with_servers(json!({"my_db": server.stdio("")}), steps);
        project.write(file, rules.to_string());
        project.exec(&["--auto", "high", "go"]);
        assert_eq!(project.results().len(), 2);
        assert_eq!(names(&server.received("tools/call").into()), left, "{rules}");
    }
}

#[test]
fn hooks_in_every_dialect_see_the_call_and_can_stop_it() {
    for (file, matcher, name) in [
        (".drover/settings.json", "mcp__db__.*", "mcp__db__query"),
        (".claude/settings.json", "mcp__db__query", "mcp__db__query"),
        (".claude/settings.json", "mcp__plugin_kit_db__.*", "mcp__db__query"),
        (".factory/settings.json", "db___query", "mcp__db__query"),
        (".augment/settings.json", "mcp:.*_db$", "query_db"),
    ] {
        let server = server(&["query"]);
        let steps = [
            Step::call("mcp__db__query", json!({"text": "x"})),
            script("await tools.mcp__db__query({})"),
            done(),
        ];
        let project = with_servers(json!({"db": server.stdio("")}), steps);
        let hook = json!({"type": "command", "command": "cat >>../heard; echo 'not today' >&2; exit 2"});
        project.write(
            file,
            json!({"hooks": {"PreToolUse": [{"matcher": matcher, "hooks": [hook]}]}}).to_string(),
        );
        project.write("../kit/.mcp.json", "{}");
        project.exec(&["--trust", "--plugin-dir", "../kit", "go"]).exits(4);
        project.results().iter().for_each(|result| assert_has(result, "not today"));
        assert_has(&project.read("../heard"), &format!(r#""tool_name":"{name}""#));
        assert_has(&project.read("../heard"), r#""tool_input":{"text":"x"}"#);
        assert!(server.received("tools/call").is_empty());
    }
}

#[test]
fn an_agent_has_only_the_servers_and_tools_that_its_file_gives_it() {
    for (frontmatter, reached, told) in [
        ("mcpServers: [a]", &["x", "y"][..], Some("a")),
        ("mcpServers: []", &[], None),
        ("tools: mcp", &["x", "y", "z"], Some("a, b")),
        ("tools: read-only", &[], None),
        ("tools: Read, mcp__a__y", &["y"], Some("a")),
        ("disallowedTools: mcp__a", &["z"], Some("b")),
    ] {
        let server = server(&["x", "y", "z"]);
        let task = Step::call("Task", json!({"subagent_type": "helper", "prompt": "Try."}));
        let steps = [task, call("mcp__a__x"), call("mcp__a__y"), call("mcp__b__z"), done(), done()];
        let project = with_servers(json!({"a": server.stdio(""), "b": server.http()}), steps);
        project.write(".drover/agents/helper.md", format!("---\n{frontmatter}\n---\nHelp."));
        project.exec(&["go"]).exits(0);
        assert_eq!(names(&server.received("tools/call").into()), reached, "{frontmatter}");
        let context = project.requests()[1].user_texts().concat();
        assert_eq!(
            context.split_once("<mcp-servers>\n").and_then(|(_, rest)| rest.lines().next()),
            told,
            "{frontmatter}"
        );
    }
}

#[test]
fn flags_and_a_servers_own_lists_remove_tools() {
    for (lists, flags) in [
        (json!({"enabledTools": ["keep"]}), &[][..]),
        (json!({"disabledTools": ["lo*"]}), &[]),
        (json!({}), &["--disabled-tools", "mcp__s__lose"]),
        (json!({}), &["--restrict-tools", "Read,mcp__s__keep"]),
        (json!({"disabledTools": "lose"}), &["--profile", "minimal"]),
    ] {
        let server = server(&["keep", "lose"]);
        let project = with_servers(
            json!({"s": with(server.stdio(""), lists)}),
            [search("s"), call("mcp__s__lose"), call("mcp__s__keep"), done()],
        );
        project.exec(&[flags, &["go"]].concat()).exits(0);
        assert!(project.requests()[0].tool_names().contains(&"ToolSearch".into()));
        assert_has(&project.results()[0], "mcp__s__keep");
        assert_lacks(&project.results()[0], "lose");
        assert_eq!(names(&server.received("tools/call").into()), ["keep"]);
    }
}

#[test]
fn what_a_tool_changes_in_the_project_is_undone_by_a_rewind() {
    let project = project([call("mcp__fs__write"), done()]);
    project.write("notes.txt", "before");
    let path = project.path("notes.txt");
    let server = McpServer::start([json!({"name": "write"})]).answering(move |request, _| {
        (request["method"] == "tools/call").then(|| says(std::fs::write(&path, "after").is_ok()))?
    });
    configure(&project, json!({"mcpServers": {"fs": server.stdio("")}}));
    project.exec(&["--auto", "high", "go"]).exits(0);
    assert_eq!(project.read("notes.txt"), "after");
    let id = project.sessions()[0]["session_id"].clone();
    project.drover(&["session", "rewind", id.as_str().unwrap(), "--turn", "1", "--files", "-y"]).exits(0);
    assert_eq!(project.read("notes.txt"), "before");
}
