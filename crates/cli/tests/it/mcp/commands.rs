//! `drover mcp`, and servers in `drover tools`.

use drover_testkit::Project;
use serde_json::{Value, json};

use super::{listed, server, with_servers};
use crate::{assert_has, project};

fn saved(project: &Project) -> Value {
    drover_config::parse_json(&project.read(project.drover_home().join("mcp.json"))).unwrap()["mcpServers"]
        .take()
}

#[test]
fn servers_are_added_and_removed_and_the_rest_of_the_file_is_kept() {
    let project = project([]);
    let (file, start) = (project.drover_home().join("mcp.json"), "{\n  // Mine\n  \"mcpServers\": {}\n}\n");
    project.write(&file, start);
    let mcp = |args: &[&str]| project.drover(&[&["mcp"], args].concat());
    mcp(&["add", "a", "--env", "K=v=w", "--", "run", "-y", "two words"]).exits(0);
    mcp(&["add", "b", "http://127.0.0.1:1/sse", "--type", "sse", "--header", "X-Key: ${KEY}"]).exits(0);
    mcp(&["add-json", "c", r#"{"mcpServers": {"theirs": {"command": "run"}}}"#]).exits(0);
    let expected = json!({
        "a": {"command": "run", "args": ["-y", "two words"], "env": {"K": "v=w"}},
        "b": {"type": "sse", "url": "http://127.0.0.1:1/sse", "headers": {"X-Key": "${KEY}"}},
        "c": {"command": "run"},
    });
    for (args, reason) in [
        (&["add", "a", "other"][..], "already has a"),
        (&["add", "nameless"], "not in `drover mcp list --catalogue`"),
        (&["add", "a b", "run"], "a server's name"),
        (&["add", "d", "run", "--env", "K"], "--env takes"),
        (&["add", "d", "run", "--header", "K: v"], "--header for one with a URL"),
        (&["add", "d", "ftp://127.0.0.1"], "http or https"),
        (&["add-json", "d", "{"], "not JSON"),
        (&["add-json", "d", "[]"], "must be an object"),
        (&["remove", "d"], "no MCP server named d"),
    ] {
        assert_has(&mcp(args).exits(2).stderr, reason);
    }
    assert_eq!(saved(&project), expected);
    ["a", "b", "c"].into_iter().for_each(|name| drop(mcp(&["remove", name]).exits(0)));
    assert_eq!(saved(&project), json!({}));
    assert_has(&project.read(&file), "// Mine");

    project.write(&file, "{broken");
    mcp(&["add", "a", "run"]).exits(2);
    assert_eq!(project.read(&file), "{broken");
}

#[test]
fn a_projects_bare_file_stays_bare_and_another_tools_is_never_changed() {
    let (project, server) = (project([]), server(&["t"]));
    project.write(".drover/mcp.json", json!({"old.one": server.http()}).to_string());
    project.write(".mcp.json", json!({"theirs": server.http()}).to_string());
    project.drover(&["mcp", "add-json", "new", &server.http().to_string(), "--scope", "project"]).exits(0);
    assert_eq!(listed(&project, &["--trust"]).len(), 3);
    project.drover(&["mcp", "remove", "old.one"]).exits(0);
    assert_has(&project.drover(&["mcp", "remove", "theirs"]).exits(2).stderr, "which drover does not change");
    assert_eq!(super::names(&listed(&project, &["--trust"]).into()), ["new", "theirs"]);
}

/// Nothing is started, so nothing is contacted.
#[test]
fn every_server_of_the_catalogue_can_be_added_by_name() {
    let project = project([]);
    let known = listed(&project, &["--catalogue"]);
    assert!(known.len() >= 40 && known.is_sorted_by_key(|row| row["name"].as_str()));
    for row in known {
        let name = row["name"].as_str().unwrap();
        assert_has(&project.drover(&["mcp", "add", name]).exits(0).stderr, row["docs"].as_str().unwrap());
        assert_eq!(saved(&project)[name], row["server"]);
        assert!(row["server"]["url"].as_str().is_none_or(|url| url.starts_with("https://")), "{row}");
    }
}

#[test]
fn a_servers_tools_are_listed_with_drovers_own() {
    let project = with_servers(json!({"s": server(&["t"]).stdio("")}), []);
    let row = json!({"name": "mcp__s__t", "status": "deferred", "description": "Does t."});
    assert!(project.drover(&["tools", "list", "--json"]).exits(0).lines().contains(&row));
    assert_has(&project.exec(&["--list-tools"]).exits(0).stdout, "mcp__s__t");
    assert_has(&project.drover(&["mcp", "list"]).exits(0).stdout, "connected, 1 tool(s)");
}
