//! How a run finds its task, its model and its settings.

use std::io::Write;
use std::process::Stdio;

use drover_testkit::{MODELS, Running};
use serde_json::json;

use crate::{assert_has, done, png, project};

#[test]
fn the_task_comes_from_the_argument_a_file_or_stdin() {
    let project = project(vec![done(); 8]);
    project.write("task.md", "\u{feff}from the\r\nfile\r\n");
    for (args, piped, task) in [
        (&["-f", "task.md"][..], "", "from the\nfile"),
        (&["first", "--file", "task.md"], "", "first\n\nfrom the\nfile"),
        (&[], "piped\n", "piped"),
        (&["- one\n- two"], "", "- one\n- two"),
        (&["-f", "task.md"], "piped\n", "from the\nfile\n\npiped"),
        (&["-"], "piped\n", "piped"),
        (&["review"], "a diff\n", "review\n\na diff"),
        (&["review", "-f", "-"], "a diff\n", "review\n\na diff"),
    ] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(piped.as_bytes()).unwrap();
        drop(writer);
        Running::start(project.exec_command(args).stdin(reader)).wait().exits(0);
        assert_eq!(project.last_request().user_texts().pop().unwrap(), task);
    }
}

#[test]
fn a_stdin_that_stays_open_and_silent_does_not_hold_up_the_run() {
    let project = project([done()]);
    let run = Running::start(project.exec_command(&["go"]).stdin(Stdio::piped())).wait().exits(0);
    assert_has(&run.stderr, "stdin stayed silent");
}

#[test]
fn mistakes_exit_2_name_the_cause_and_leave_no_session() {
    let project = project([]);
    project.write("broken.json", "{\n\"model\": }");
    project.write("wrong.json", r#"{"llmIdleTimeout": "long"}"#);
    for (args, said) in [
        (&[][..], "no task"),
        (&["  "], "no task"),
        (&["--auto", "most", "go"], "possible values"),
        (&["--auto", "low", "--skip-permissions-unsafe", "go"], "cannot be used with"),
        (&["--atuo"], "no such flag"),
        (&["--max-turns", "0", "go"], "--max-turns"),
        (&["--max-budget-usd", "NaN", "go"], "above 0"),
        (&["--profile", "huge", "go"], "minimal"),
        (&["--cwd", "absent", "go"], "cannot work in absent"),
        (&["-f", "absent.md"], "cannot read absent.md"),
        (&["--image", "broken.json", "go"], "cannot read broken.json"),
        (&["--output-schema", r#"{"type": 7}"#, "go"], "not a valid JSON Schema"),
        (&["--settings", "broken.json", "go"], "line 2"),
        (&["--settings", "wrong.json", "go"], "`llmIdleTimeout` is \"long\""),
        (&["--settings", "absent.json", "go"], "absent.json"),
        (&["--session-id", "../nothing", "go"], "no session has the id"),
    ] {
        assert_has(&project.exec(args).exits(2).stderr, said);
    }
    assert!(project.sessions().is_empty() && project.requests().is_empty());
}

#[test]
fn with_no_model_it_exits_2_and_says_what_to_do() {
    let run = Running::start(&mut project([]).bare(&["exec", "go"])).wait().exits(2);
    ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "Ollama"].iter().for_each(|hint| assert_has(&run.stderr, hint));
}

#[test]
fn without_a_model_flag_the_provider_whose_key_is_set_is_used() {
    let project = project([done()]);
    let mut command = project.bare(&["exec", "go"]);
    command.env("ANTHROPIC_API_KEY", "test-key").env("ANTHROPIC_BASE_URL", project.server.url());
    Running::start(&mut command).wait().exits(0);
    assert_eq!(project.last_request().path, "/v1/messages");
    assert!(project.server.other_paths().is_empty(), "nothing else is contacted");
}

#[test]
fn a_local_server_is_found_and_its_small_window_picks_the_minimal_profile() {
    let project = project([done()]);
    project.server.route("/v1/models", json!({"data": [{"id": "tiny"}]}));
    project.server.route("/props", json!({"default_generation_settings": {"n_ctx": 8192}}));
    let local = |args| {
        Running::start(project.bare(args).env("LLAMACPP_BASE_URL", project.server.url() + "/v1")).wait()
    };
    let chosen = local(&["models", "default", "--json"]).exits(0).json();
    assert_eq!(chosen, json!({"model": "llamacpp/tiny", "profile": "minimal", "context_window": 8192}));
    local(&["exec", "go"]).exits(0);
    assert_eq!(project.last_request().tool_names(), ["Read", "Create", "Edit", "Execute"]);
}

#[test]
fn settings_load_as_people_save_them_and_flags_win() {
    let project = project(vec![done(); 2]);
    let settings = "\u{feff}{\r\n // mine\r\n \"sessionDefaultSettings\": {\"model\": \"openai/gpt-6.2-sol\", \
                    \"reasoningEffort\": \"High\",},\r\n \"theme\": 1,\r\n}";
    project.write(project.drover_home().join("settings.json"), settings);
    project.drover(&["exec", "go"]).exits(0);
    let body = project.last_request().body;
    assert_eq!((&body["model"], &body["reasoning"]["effort"]), (&json!("gpt-6.2-sol"), &json!("high")));
    project.exec(&["-r", "low", "go"]).exits(0);
    assert_eq!(project.last_request().body["output_config"]["effort"], "low");
}

#[test]
fn text_is_appended_to_the_system_prompt_and_stays_there() {
    let project = project(vec![done(); 2]);
    project.write("more.md", "From a file.");
    project
        .exec(&["--append-system-prompt", "- Be brief.", "--append-system-prompt-file", "more.md", "go"])
        .exits(0);
    project.exec(&["-c", "again"]).exits(0);
    assert!(project.last_request().system().ends_with("- Be brief.\n\nFrom a file."));
}

#[test]
fn a_picture_reaches_the_model_on_every_wire_and_after_a_resume() {
    for model in ["anthropic/claude-sonnet-5-5", MODELS[1], "openai-chat/gpt-6-luna"] {
        let project = project(vec![done(); 2]).on(model);
        project.write("shot.png", png(8, 8));
        project.exec(&["--image", "shot.png", "what is this?"]).exits(0);
        std::fs::remove_file(project.path("shot.png")).unwrap();
        project.exec(&["-c", "and now?"]).exits(0);
        assert_has(&project.last_request().body.to_string(), "iVBORw0KGgo");
        project.assert_append_only();
    }
}

#[test]
fn a_worktree_is_kept_when_it_holds_work_and_removed_when_clean() {
    let project = project([done(), crate::shell("touch made"), done()]);
    project.shell("git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m first");
    project.exec(&["--worktree", "look around"]).exits(0);
    assert_eq!(
        project.shell("ls ..; git branch --format='%(refname:short)'"),
        "home\nrepo\ntmp\nmain\nmain-wt\n"
    );
    assert_has(&project.exec(&["-w", "topic", "--auto", "low", "go"]).exits(0).stderr, "repo-wt-topic");
    assert!(project.path("../repo-wt-topic/made").exists() && !project.path("made").exists());
}

#[test]
fn a_worktree_keeps_ignored_work_and_its_session_never_drifts_into_the_checkout() {
    let project = project([crate::shell("touch report.csv"), done()]);
    project.shell("echo '*.csv' > .gitignore; git add .; git -c user.name=t -c user.email=t@example.com commit -qm first");
    let run =
        project.exec(&["-w", "topic", "--auto", "low", "--max-turns", "1", "-o", "json", "go"]).exits(3);
    assert!(project.path("../repo-wt-topic/report.csv").exists());
    assert_has(&run.stderr, "--worktree 'topic'");
    let id = run.json()["session_id"].as_str().unwrap().to_owned();
    assert_has(&project.exec(&["-s", &id]).exits(2).stderr, "--worktree topic");
    project.exec(&["-s", &id, "--worktree", "topic"]).exits(0);
}
