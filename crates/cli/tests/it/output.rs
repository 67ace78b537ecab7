//! What a run prints.

use drover_testkit::{MODELS, Step};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, done, project, script, shell};

const SCHEMA: &str =
    r#"{"type": "object", "properties": {"port": {"type": "integer"}}, "required": ["port"]}"#;

fn keys(object: &Value) -> String {
    object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_answer_goes_to_stdout_and_progress_to_stderr() {
    let run = project([shell("echo hi").with_text("Let me look."), done()]).exec(&["go"]).exits(0);
    assert_eq!(run.stdout, "Done.\n");
    assert_has(&run.stderr, "Let me look.\n> Execute echo hi\n");
}

#[test]
fn json_is_one_object_with_droids_fields() {
    let project = project([shell("true").with_usage(1000, 10), done().with_usage(2000, 30)]);
    let result = project.exec(&["-o", "json", "go"]).exits(0).json();
    assert_eq!(
        keys(&result),
        "type subtype is_error duration_ms num_turns result usage total_cost_usd spend stop_reason permission_denials session_id"
    );
    let usage = json!({"input_tokens": 3000, "output_tokens": 40, "cache_read_input_tokens": 0,
        "cache_creation_input_tokens": 0});
    let expected = json!({"type": "result", "subtype": "success", "is_error": false, "num_turns": 2,
        "result": "Done.", "usage": usage, "stop_reason": "completed", "permission_denials": [],
        "session_id": project.sessions()[0]["session_id"]});
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&result[key], value, "{key}"));
}

#[test]
fn stream_json_has_an_object_for_each_event() {
    let code = "await tools.Read({file_path: 'absent'}).catch(() => {}); return 1";
    let project = project([script(code).with_reasoning("Hm."), done()]);
    let lines = project.exec(&["-o", "stream-json", "go"]).exits(0).lines();
    let shapes: Vec<_> =
        lines.iter().map(|line| format!("{}: {}", line["type"].as_str().unwrap(), keys(line))).collect();
    assert_eq!(
        shapes,
        [
            "system: type subtype cwd session_id tools model reasoning_effort",
            "message: type role id text timestamp session_id",
            "reasoning: type id text timestamp session_id",
            "tool_call: type id messageId toolId toolName parameters timestamp session_id",
            "tool_call: type id messageId toolId toolName parameters parentId timestamp session_id",
            "tool_result: type id messageId toolId isError error timestamp session_id",
            "tool_result: type id messageId toolId isError value timestamp session_id",
            "message: type role id text timestamp session_id",
            "completion: type finalText numTurns durationMs timestamp usage total_cost_usd spend stop_reason \
         permission_denials session_id",
        ]
    );
    assert_eq!((&lines[4]["parentId"], &lines[6]["value"]), (&lines[3]["id"], &json!("1")));
}

#[test]
fn a_program_gets_a_last_object_even_when_the_run_cannot_start() {
    let project = project([]);
    let result = project.exec(&["-o", "json", "--continue", "go"]).exits(2).json();
    assert_eq!((&result["is_error"], &result["session_id"]), (&json!(true), &Value::Null));
    let lines = project.exec(&["-o", "stream-json", "--continue", "go"]).exits(2).lines();
    assert_eq!((&lines[0]["source"], &lines[1]["type"]), (&json!("cli"), &json!("completion")));
}

#[test]
fn an_answer_that_fails_the_schema_is_retried_with_the_error() {
    let project =
        project([Step::text(r#"{"port": "80"}"#), Step::text("Here:\n```json\n{\"port\": 80}\n```")]);
    project.write("schema.json", format!("\u{feff}// The reply\r\n{SCHEMA}\r\n"));
    assert_eq!(project.exec(&["--output-schema", "schema.json", "go"]).exits(0).stdout, "{\"port\": 80}\n");
    assert_has(&project.requests()[0].user_texts().concat(), r#""required":["port"]"#);
    assert_has(
        &project.last_request().user_texts().pop().unwrap(),
        r#"at /port: "80" is not of type "integer""#,
    );

    let run =
        project.exec_with([Step::text(r#"{"port": 1}"#)], &["-o", "json", "--output-schema", SCHEMA, "go"]);
    assert_eq!(run.exits(0).json()["structured_output"], json!({"port": 1}));
    assert_eq!(project.exec_with([done()], &["-c", "now in words"]).exits(0).stdout, "Done.\n");
    assert_has(&project.last_request().user_texts().concat(), "No longer applies: the output schema");
}

#[test]
fn three_answers_that_fail_the_schema_exit_1() {
    let project = project(vec![Step::text("eighty"); 9]);
    let run = project.exec(&["--output-schema", SCHEMA, "go"]).exits(1);
    assert_eq!((run.stdout.as_str(), project.requests().len()), ("", 3));
}

#[test]
fn text_that_arrives_a_byte_at_a_time_stays_whole() {
    for model in MODELS {
        let create = Step::call("Create", json!({"file_path": "a.txt", "content": "日本🙂"}));
        let project = project([create.bytewise(), Step::text("日本🙂").bytewise()]).on(model);
        assert_eq!(project.exec(&["--auto", "low", "go"]).exits(0).stdout, "日本🙂\n");
        assert_eq!(project.read("a.txt"), "日本🙂");
    }
}

#[test]
fn escape_sequences_never_reach_the_progress_display() {
    let run = project([shell("echo \x1b]0;title\x07").with_text("\x1b[2Jgone"), done()]).exec(&["go"]);
    assert_has(&run.stderr, "gone");
    assert_lacks(&run.stderr, "\x1b");
}

#[test]
fn the_log_file_records_the_run_and_no_key() {
    let project = project([shell("true"), done()]);
    project.exec(&["--log-file", "run.log", "--log-level", "TRACE", "go"]).exits(0);
    assert_has(&project.read("run.log"), "the request extends the last one");
    assert_lacks(&project.read("run.log"), "test-key");
    project.exec_with([done()], &["--log-file", "quiet.log", "--log-level", "error", "go"]).exits(0);
    assert_eq!(project.read("quiet.log"), "");
}

#[test]
fn an_unfinished_task_still_owes_its_schema_and_numbers_are_not_rounded() {
    let answer = r#"{"port": 12345678901234567890123}"#;
    let project = project([shell("true"), Step::text("prose"), Step::text(answer)]);
    project.exec(&["--max-turns", "1", "--output-schema", SCHEMA, "go"]).exits(3);
    assert_eq!(project.exec(&["--continue"]).exits(0).stdout.trim(), answer);
}

#[test]
fn a_session_exports_as_markdown_and_as_a_page_that_runs_and_loads_nothing() {
    let said = "**Bold** <script>alert(1)</script> ![x](http://example.com/x.png) [y](javascript:alert(2))";
    let project = project([shell("echo '```<b>'"), Step::text(said)]);
    project.write("shot.png", crate::png(4, 4));
    project.exec(&["--image", "shot.png", "<i>task</i>"]).exits(0);
    let id = project.sessions()[0]["session_id"].as_str().unwrap().to_owned();
    assert_has(&project.drover(&["session", "export", &id]).exits(0).stdout, "````\n```<b>\n````");
    project.drover(&["session", "export", &id, "-o", "page.html"]).exits(0);
    let page = project.read("page.html");
    ["<strong>Bold</strong>", "&lt;i&gt;task", "src=\"data:image/png;base64,iVBOR"]
        .iter()
        .for_each(|part| assert_has(&page, part));
    ["<script", "<b>", "example.com", "javascript:"].iter().for_each(|part| assert_lacks(&page, part));
}

#[test]
fn a_second_signal_ends_a_run_that_is_blocked_on_stdout() {
    let project = project([Step::text("x".repeat(1 << 20))]);
    let mut command = project.exec_command(&["go"]);
    let mut child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    drover_testkit::wait_until("the answer", || {
        !project.sessions().is_empty() && project.log().last().is_some_and(|e| e["type"] == "stopped")
    });
    project.shell(&format!("kill -TERM {0}; kill -INT {0}", child.id()));
    assert_eq!(child.wait().unwrap().code(), Some(130));
}
