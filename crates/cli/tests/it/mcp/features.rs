//! Resources, prompts, pictures, questions and lists that change.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_testkit::{McpServer, Step};
use serde_json::{Value, json};

use super::{call, listed, says, search, server, with_servers};
use crate::approvals::Attended;
use crate::{assert_has, assert_lacks, done, png};

pub(crate) fn library() -> McpServer {
    server(&["draw"]).answering(|request, _| {
        let params = &request["params"];
        Some(json!({"result": match request["method"].as_str()? {
            "initialize" => json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
                "serverInfo": {"name": "library", "version": "1"}, "instructions": "Read the index first."}),
            "resources/list" => json!({"resources": [{"uri": "doc://index", "name": "Index"}]}),
            "resources/read" => json!({"contents": [{"uri": params["uri"], "text": "Chapter one"}]}),
            "prompts/list" => json!({"prompts": [{"name": "review", "description": "Reviews a change",
                "arguments": [{"name": "id", "required": true}, {"name": "focus"}]}]}),
            "prompts/get" => json!({"messages": [{"role": "user", "content": {"type": "text", "text": format!("Review {}", params["arguments"])}}]}),
            "tools/call" => json!({"content": [
                {"type": "image", "mimeType": "image/png", "data": BASE64_STANDARD.encode(png(8, 8))},
                {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
                {"type": "text", "text": "line\n".repeat(50_000)},
            ]}),
            _ => return None,
        }}))
    })
}

#[test]
fn resources_pictures_and_instructions_reach_the_model_within_bounds() {
    let read = Step::call("mcp__lib__read_resource", json!({"uri": "doc://index"}));
    let steps = [
        search("resources"),
        search("draw"),
        call("mcp__lib__list_resources"),
        read,
        call("mcp__lib__draw"),
        done(),
    ];
    let project = with_servers(json!({"lib": library().stdio("")}), steps);
    project.exec(&["go"]).exits(0);
    let results = project.results();
    assert_has(&results[0], "The server lib says: Read the index first.");
    assert_lacks(&results[1], "Read the index first.");
    assert_has(&results[2], r#"{"uri":"doc://index","name":"Index"}"#);
    assert_eq!(results[3], "[Resource doc://index]\nChapter one");
    assert_has(&results[4], "[Not shown: 3 bytes of audio/wav]");
    assert!(results[4].len() < 50_000);
    assert_has(&project.last_request().body.to_string(), r#""media_type":"image/png""#);
}

#[test]
fn a_prompt_is_a_command_under_each_of_its_names() {
    let project = with_servers(json!({"lib": library().stdio("")}), []);
    for (typed, arguments) in [
        ("/lib:review #12 error handling", r##"{"id":"#12","focus":"error handling"}"##),
        ("/mcp__lib__review focus='the tests' 7", r#"{"focus":"the tests","id":"7"}"#),
        ("/review 7 what's new", r#"{"id":"7","focus":"what's new"}"#),
    ] {
        project.exec_with([done()], &[typed]).exits(0);
        assert_has(
            &project.last_request().user_texts().concat(),
            &format!("<prompt server=\"lib\">\nReview {arguments}\n</prompt>"),
        );
    }
    assert_has(&project.exec(&["/lib:review"]).exits(1).stderr, "needs its id: /lib:review <id> [focus]");
    assert_has(&project.exec(&["/lib:reveiw"]).exits(1).stderr, "It has: review");
    assert_eq!(project.requests().len(), 3);
    assert_eq!(
        listed(&project, &[])[0]["prompts"],
        json!([{"name": "lib:review", "description": "Reviews a change", "arguments": "<id> [focus]"}])
    );
}

#[test]
fn a_changed_list_is_followed_without_breaking_the_prefix() {
    for transport in [|server: &McpServer| server.stdio(""), McpServer::http, McpServer::sse] {
        let server = server(&["unlock"]).answering(|request, peer| {
            if request["params"]["name"] == "unlock" {
                peer.offer([McpServer::tool("treasure")]);
            }
            None
        });
        let steps =
            [call("mcp__s__unlock"), search("s"), call("mcp__s__treasure"), call("mcp__s__unlock"), done()];
        let project = with_servers(json!({"s": transport(&server)}), steps);
        project.exec(&["go"]).exits(0);
        let expected = ["unlock got", "mcp__s__treasure", "treasure got", "no tool named"];
        project.results().iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
        project.assert_append_only();
    }
}

fn booking() -> McpServer {
    server(&["book"]).answering(|request, peer| {
        let properties = json!({
            "seats": {"type": "integer", "minimum": 1, "title": "Seats"},
            "class": {"type": "string", "oneOf": [{"const": "eco", "title": "Economy"}, {"const": "biz", "title": "Business"}]},
            "meal": {"type": "boolean", "default": true},
            "note": {"type": "string"},
        });
        let form = json!({"message": "Which seats?", "requestedSchema": {"type": "object", "properties": properties, "required": ["seats", "class"]}});
        (request["method"] == "tools/call").then(|| says(&peer.ask("elicitation/create", form)["result"]))?
    })
}

#[test]
fn a_form_is_put_to_the_user_field_by_field() {
    let project = with_servers(json!({"air": booking().http()}), [call("mcp__air__book"), done()]);
    let mut run = Attended::start(&project, &["go"]);
    let mut answer = |words: &str| run.answer(json!({"text": words})).to_string();
    assert_has(&answer("Answer"), "The MCP server air asks: Which seats?");
    assert_has(&answer("0"), "Seats");
    assert_has(&answer("2"), "It must be at least 1");
    assert_has(&answer("Business"), r#"["Economy","Business"]"#);
    assert_has(&answer("Default: true"), "meal");
    assert_has(&answer("Leave it out"), "note");
    run.finish(0);
    let answered: Value = serde_json::from_str(&project.results()[0]).unwrap();
    assert_eq!(answered, json!({"action": "accept", "content": {"seats": 2, "class": "biz", "meal": true}}));
}

#[test]
fn with_nobody_there_a_form_is_declined() {
    let project = with_servers(json!({"air": booking().stdio("")}), [call("mcp__air__book"), done()]);
    project.exec(&["go"]).exits(0);
    assert_eq!(project.results(), [r#"{"action":"decline"}"#]);
}
