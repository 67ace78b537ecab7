//! Deferred tools, and the flags that remove tools.

use drover_testkit::{MODELS, Step};
use serde_json::json;

use crate::{assert_has, assert_lacks, done, project, script};

#[test]
fn a_deferred_tool_is_found_and_added_without_breaking_the_prefix() {
    for (model, form) in
        MODELS.into_iter().zip(["\"tool_reference\"", "\"additional_tools\"", "through UseTool"])
    {
        let search = Step::call("ToolSearch", json!({"query": "list a folder"}));
        let dispatched = Step::call("UseTool", json!({"name": "LS", "arguments": {}}));
        let project = project([search, Step::call("LS", json!({})), dispatched, done()]).on(model);
        project.write("a.txt", "");
        project.exec(&["go"]).exits(0);
        assert!(!project.requests()[0].tool_names().contains(&"LS".into()));
        assert_has(&project.last_request().body.to_string(), form);
        project.results()[1..].iter().for_each(|result| assert_has(result, "a.txt"));
        project.assert_append_only();
    }
}

#[test]
fn a_removed_tool_is_gone_for_direct_calls_and_scripts() {
    let calls =
        [Step::call("Bash", json!({"command": "true"})), script("await tools.Execute('true')"), done()];
    for flags in [["--disabled-tools", "execute, Grep"], ["--restrict-tools", "Read Script"]] {
        let project = project(calls.clone());
        project.exec(&[&flags[..], &["go"]].concat()).exits(0);
        assert!(!project.last_request().tool_names().contains(&"Execute".into()));
        project.results().iter().for_each(|result| assert_has(result, "no tool named"));
        assert_lacks(&project.exec(&[&flags[..], &["--list-tools"]].concat()).exits(0).stdout, "Execute");
    }
    assert_has(
        &project([]).exec(&["--disabled-tools", "Exceute", "go"]).exits(2).stderr,
        "no tool named Exceute",
    );
}

#[test]
fn tools_and_their_schemas_are_listed() {
    let project = project([]);
    let status = |args: &[&str], name: &str| {
        let rows = project.drover(&[&["tools", "list", "--json"], args].concat()).exits(0).lines();
        rows.into_iter().find(|row| row["name"] == name).unwrap()["status"].clone()
    };
    assert_eq!(
        [status(&[], "Edit"), status(&[], "LS"), status(&["-m", MODELS[1]], "Edit")],
        ["declared", "deferred", "undeclared"]
    );
    assert_eq!(status(&["--additional-tools", "LS"], "LS"), "declared");
    for tool in project.drover(&["tools", "schemas"]).exits(0).lines() {
        assert_eq!(drover_kernel::check_schema(&tool["input_schema"]), Ok(()));
    }
    assert_eq!(project.server.connections(), 0);
}
