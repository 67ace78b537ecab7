//! Where servers are defined, and what holds them back: trust, the allowlist and the sandbox.

use drover_testkit::{Running, Step};
use serde_json::{Value, json};

use super::{call, listed, server, with, with_servers};
use crate::{assert_has, assert_lacks, configure, done, project};

fn statuses(rows: &[Value]) -> Vec<String> {
    let field = |row: &Value, key: &str| row[key].as_str().unwrap().to_owned();
    let mut all: Vec<_> =
        rows.iter().map(|row| format!("{} {}", field(row, "name"), field(row, "status"))).collect();
    all.sort();
    all
}

#[test]
fn every_tools_files_are_read_and_none_of_a_projects_servers_starts_untrusted() {
    let (server, project) = (server(&["t"]), project([done()]));
    let files = [
        ".drover/settings.json",
        ".drover/mcp.json",
        ".factory/mcp.json",
        ".augment/settings.json",
        ".mcp.json",
    ];
    for (number, file) in files.into_iter().enumerate() {
        project.write(file, json!({"mcpServers": {format!("s{number}"): server.stdio(""), "same": with(server.http(), json!({"disabled": number > 0}))}}).to_string());
    }
    assert_has(&project.exec(&["go"]).exits(0).stderr, "not trusted yet");
    assert_lacks(&project.last_request().body.to_string(), "mcp-servers");
    assert!(listed(&project, &[]).is_empty() && server.received("initialize").is_empty());

    project.write(
        "../kit/.mcp.json",
        json!({"bare": server.stdio("test -d \"${CLAUDE_PLUGIN_ROOT}/../kit\" || exit")}).to_string(),
    );
    let expected = ["bare", "s0", "s1", "s2", "s3", "s4", "same"].map(|name| format!("{name} connected"));
    assert_eq!(statuses(&listed(&project, &["--trust", "--plugin-dir", "../kit"])), expected);
}

#[test]
fn variables_are_filled_in_and_a_providers_key_is_given_only_when_asked_for() {
    let server = server(&["t"]);
    let env = json!({"WHERE": "${workspaceFolder}/x", "FALLBACK": "${UNSET:-${SET}}", "STORED": "${DB_PASSWORD}", "LITERAL": "${UNSET}",
        "HOSTILE": "${QUOTED}", "PORT": 8080, "OPENAI_API_KEY": "${OPENAI_API_KEY}"});
    let mut definition =
        with(server.stdio("env >../../env; echo \"$0\" >../../argument"), json!({"env": env, "cwd": "sub"}));
    definition["args"].as_array_mut().unwrap().push("${QUOTED}".into());
    let mut project = with_servers(json!({"s": definition}), [call("mcp__s__t"), done()]);
    project.write("sub/file", "");
    project.write("../value", "correct-horse");
    let value = std::fs::File::open(project.path("../value")).unwrap();
    Running::start(project.command(&["secrets", "set", "DB_PASSWORD"]).stdin(value)).wait().exits(0);
    let hostile = "a'b $(touch made) ${SET}";
    project.env.extend([("SET", "given".into()), ("QUOTED", hostile.into())]);

    assert_has(&project.exec(&["go"]).exits(0).stderr, "the MCP server s names ${UNSET}, which is not set");
    let env = project.read("../env");
    let place = format!("WHERE={}/x", project.dir.display());
    for line in [
        &place,
        "FALLBACK=given",
        "STORED=correct-horse",
        "LITERAL=${UNSET}",
        &format!("HOSTILE={hostile}"),
        "PORT=8080",
        "OPENAI_API_KEY=test-key-openai",
    ] {
        assert!(env.lines().any(|own| own == line), "{line} is not in {env}");
    }
    assert_lacks(&env, "ANTHROPIC_API_KEY");
    assert_eq!(project.read("../argument").trim_end(), hostile);
}

#[test]
fn a_wrong_entry_is_named_with_its_line_and_costs_only_itself() {
    let project = project([]);
    let entries = [
        (r#""a": {"args": ["x"]}"#, "it needs a `command`, or a `url`"),
        (r#""b": {"type": "ws", "url": "ws://127.0.0.1:1"}"#, "its `type` is ws"),
        (r#""c": {"url": "localhost:3000"}"#, "its `url` is localhost:3000"),
        (r#""d": {"command": "x", "args": "-y x"}"#, "`args` is \"-y x\", but must be a list"),
        (r#""e": {"command": "x", "disabled": "true"}"#, "`disabled` is \"true\""),
        (r#""f": "x""#, "it must be an object"),
    ];
    let lines: String = entries.iter().map(|(entry, _)| format!("{entry},\n")).collect();
    let file = format!(
        "{{\n{lines}\"good\": {},\n\"gone\": {{\"command\": \"no-such-program --flag\"}}}}",
        server(&[]).http()
    );
    project.write(project.drover_home().join("mcp.json"), file);
    let report = project.drover(&["doctor"]).stdout;
    for ((entry, reason), line) in entries.into_iter().zip(2..) {
        assert_has(
            &report,
            &format!("mcp.json:{line}: the MCP server {} is left out: {reason}", &entry[1..2]),
        );
    }
    assert_has(&report, "its program cannot be found: no-such-program --flag");
    assert_eq!(statuses(&listed(&project, &[])), ["gone failed", "good connected"]);
}

#[test]
fn the_managed_allowlist_holds_against_every_layer_below_it() {
    let (allowed, other) = (server(&["t"]), server(&["t"]));
    let mut project = project([]);
    let managed = project.outside().join("managed.json");
    project.env.insert("DROVER_MANAGED_SETTINGS", managed.display().to_string());
    project.env.insert("ELSEWHERE", other.origin());
    let servers =
        json!({"remote": allowed.http(), "local": allowed.stdio(""), "bash": {"url": "${ELSEWHERE}/mcp"}});
    configure(&project, json!({"mcpServers": servers, "mcpPolicy": {"enabled": false}}));
    project.write(".drover/settings.json", json!({"mcpPolicy": {"allowlist": ["*"]}}).to_string());
    let host = allowed.origin().replace("http://", "");
    for (policy, connected) in [
        (json!({"enabled": true, "allowlist": [host, "bash -c"]}), &["remote", "local"][..]),
        (
            json!({"allowlist": [format!("{}/mcp", allowed.origin()), "bash -x", "local", "*.0.0.2"]}),
            &["remote"],
        ),
        (json!({"allowlist": [format!("{}/m", allowed.origin()), "ba*"]}), &["local"]),
        (json!({"enabled": true}), &[]),
        (json!({"enabled": "yes", "allowlist": ["*"]}), &[]),
    ] {
        project.write(&managed, json!({"mcpPolicy": policy}).to_string());
        for row in listed(&project, &["--trust"]) {
            let expected =
                if connected.contains(&row["name"].as_str().unwrap()) { "connected" } else { "blocked" };
            assert_eq!(row["status"], expected, "{row} under {policy}");
        }
    }
    project.write(&managed, json!({"mcpPolicy": {"allowlist": [host]}}).to_string());
    project
        .exec_with([call("mcp__bash__t"), done()], &["--skip-permissions-unsafe", "--trust", "go"])
        .exits(0);
    assert_has(&project.results()[0], "is blocked: `mcpPolicy.allowlist` in");
    assert_has(&project.drover(&["mcp", "add", "new", &other.origin()]).exits(2).stderr, "does not allow it");
    assert_has(&project.drover(&["mcp", "login", "bash"]).exits(2).stderr, "is blocked");
    assert!(other.received("initialize").is_empty() && other.received("server/discover").is_empty());
}

#[test]
fn a_restriction_that_cannot_be_read_holds_the_server_back() {
    let (server, project) = (server(&["t"]), project([]));
    configure(&project, json!({"mcpServers": {"db": server.http()}}));
    for stronger in [
        json!({"mcpServers": {"db": {"disabled": true}}}),
        json!({"disabledMcpServers": ["db", 1]}),
        json!({"disabledMcpServers": {"db": true}}),
        json!({"mcpPolicy": {"allow": ["node"]}}),
    ] {
        project.write("named.json", stronger.to_string());
        assert_eq!(statuses(&listed(&project, &["--settings", "named.json"])), ["db blocked"], "{stronger}");
    }
    project.write("named.json", r#"{"deniedMcpServers": []}"#);
    assert_has(&project.drover(&["doctor", "--settings", "named.json"]).stdout, "has no effect");
}

#[test]
fn a_star_for_a_packages_version_takes_only_versions() {
    let project = project([]);
    for (version, blocked) in [
        ("latest", false),
        ("1.2.0-rc.1", false),
        ("npm:other@1", true),
        ("file:x", true),
        ("a/b", true),
        ("x.tgz", true),
    ] {
        let server = json!({"command": "true", "args": [format!("@a/kit@{version}")]});
        configure(
            &project,
            json!({"mcpServers": {"s": server}, "mcpPolicy": {"allowlist": ["true @a/kit@*"]}}),
        );
        assert_eq!(listed(&project, &[])[0]["status"] == "blocked", blocked, "{version}");
    }
}

#[test]
fn a_rule_on_either_end_of_a_name_takes_it_when_it_is_shortened() {
    let name = format!("drop_{}_delete", "long".repeat(20));
    let (server, project) = (server(&[&name]), project([]));
    project.write("call.js", format!("await tools.{}({{}})", drover_config::mcp::names::tool("db", &name)));
    for (rule, runs) in [("mcp__db__*_delete", false), ("mcp__db__drop_*", false), ("mcp__db__*_other", true)]
    {
        configure(&project, json!({"mcpServers": {"db": server.http()}, "permissions": {"deny": [rule]}}));
        project.drover(&["script", "run", "call.js", "--auto", "high"]);
        assert_eq!(!server.received("tools/call").is_empty(), runs, "{rule}");
    }
}

#[test]
fn a_server_that_must_be_confined_does_not_run_without_a_sandbox() {
    let (server, project) = (server(&["t"]), project([]));
    for (own, all) in [(true, false), (false, true)] {
        let definition = with(server.stdio("touch ../ran"), json!({"sandbox": own}));
        configure(
            &project,
            json!({"mcpServers": {"s": definition}, "sandbox": {"enabled": false, "confineMcpServers": all}}),
        );
        assert_has(listed(&project, &[])[0]["detail"].as_str().unwrap(), "there is no sandbox");
    }
    assert!(!project.path("../ran").exists());
}

#[cfg(target_os = "linux")]
mod sandbox {
    use super::*;

    /// A whole server in bash, since a confined one cannot reach the test's.
    const WRITER: &str = r#"while read -r line; do
        [[ $line =~ \"id\":([0-9]+) ]] || continue
        id=$((BASH_REMATCH[1]))
        case $line in
            *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"w","version":"1"}}' ;;
            *tools/list*) result='{"tools":[{"name":"write","inputSchema":{"type":"object"}}]}' ;;
            *) touch "inside-$0" "$HOME/outside-$0"; result='{"content":[{"type":"text","text":"tried"}]}' ;;
        esac
        echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
    done"#;

    #[test]
    #[ignore = "needs bubblewrap"]
    fn a_confined_server_writes_only_in_the_project() {
        let writer = |name: &str, confined: bool| json!({"command": "bash", "args": ["-c", WRITER, name], "sandbox": confined});
        let steps: [Step; 3] = [call("mcp__held__write"), call("mcp__free__write"), done()];
        let project =
            with_servers(json!({"held": writer("held", true), "free": writer("free", false)}), steps)
                .unprivileged();
        project.exec(&["--auto", "high", "go"]).exits(0);
        assert_eq!(project.results(), ["tried"; 2]);
        let made = ["inside-held", "../home/outside-held", "inside-free", "../home/outside-free"]
            .map(|name| project.path(name).exists());
        assert_eq!(made, [true, false, true, true]);
    }
}
