//! `/mcp`, and a server's calls and questions in dialogs.

use drover_testkit::{McpServer, Step, is_alive, wait_until};
use serde_json::json;

use super::{DOWN, ENTER, User, configure, open, project};
use crate::{assert_has, assert_lacks, done};

#[test]
fn a_server_is_shown_restarted_and_turned_off_and_on() {
    let server =
        McpServer::start([json!({"name": "wipe", "description": "Wipes \u{1b}[2Jit.", "inputSchema": {}})]);
    let project = project([
        Step::call("UseTool", json!({"name": "mcp__db__wipe", "arguments": {"table": "users"}})),
        done(),
    ]);
    configure(&project, json!({"mcpServers": {"db": server.stdio("echo $$ >../pid")}}));
    let mut terminal = open(&project, &[]);
    terminal
        .enter("go")
        .sees("May drover use mcp__db__wipe?")
        .sees("table: \"users\"")
        .press(ENTER)
        .finishes("Done.")
        .sees("✓ mcp__db__wipe");

    let choose = |status: &str, downs: usize| {
        terminal
            .enter("/mcp")
            .sees("MCP servers")
            .sees(status)
            .press(ENTER)
            .sees("its definition")
            .press(&DOWN.repeat(downs))
            .press(ENTER)
            .loses("its definition");
    };
    choose("connected, 1 tool", 0);
    terminal.sees("mcp__db__wipe (risk high) Wipes");
    assert_eq!(terminal.screen().received("\u{1b}[2Jit"), 0);

    let first = project.pid_in("../pid");
    choose("connected", 1);
    wait_until("the restart", || server.received("tools/list").len() == 2);
    assert!(!is_alive(first));

    let (second, settings) = (project.pid_in("../pid"), project.drover_home().join("settings.json"));
    choose("db", 2);
    wait_until("the server to end", || !is_alive(second));
    assert_has(&project.drover(&["mcp", "list"]).stdout, "disabled");

    terminal.enter("/new").sees("New session");
    choose("disabled", 1);
    wait_until("the third start", || server.received("tools/list").len() == 3);
    terminal.quit();
    assert_lacks(&project.read(settings), "[\"db\"]");
}

#[test]
fn a_servers_prompt_is_completed_and_sent() {
    let project = project([
        Step::call("mcp__lib__list_resources", json!({})),
        done(),
        Step::text("Fine."),
        Step::text("Good."),
    ]);
    configure(&project, json!({"mcpServers": {"lib": crate::mcp::features::library().stdio("")}}));
    let mut terminal = open(&project, &[]);
    terminal.ask("go", "Done.").press("/lib:").sees("<id> [focus] Reviews a change");
    terminal.ask("review 7", "Fine.").ask("/mcp__lib__review 8", "Good.");
    terminal.quit();
    let sent = project.last_request().user_texts().concat();
    [r#"Review {"id":"7"}"#, r#"Review {"id":"8"}"#].iter().for_each(|prompt| assert_has(&sent, prompt));
}
