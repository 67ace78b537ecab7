//! A home that cannot be written, a race for one session, and inputs far past their usual size.

use drover_testkit::{ModelServer, Project, Running, Step};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, configure, done, project, script, shell};

fn nested(depth: usize) -> String {
    format!("{}1{}", "[".repeat(depth), "]".repeat(depth))
}

/// The next run finds every line of the log intact.
#[track_caller]
fn assert_resumes(project: &Project) {
    assert_lacks(&project.exec_with([done()], &["-c", "More."]).exits(0).stderr, "damaged");
    project.requests();
}

#[test]
fn with_a_read_only_home_the_past_can_be_read_and_a_run_says_what_to_do() {
    let project = project([done()]).unprivileged();
    project.write("a.rs", "fn greet_the_user() {}\n");
    project.exec(&["Hello."]).exits(0);
    let id = project.sessions()[0]["session_id"].as_str().unwrap().to_owned();
    project.shell("chmod -R a-w ~");
    let tried = |args: &[&str]| (args.join(" "), project.drover(args));
    let reads = [&["session", "show", &id][..], &["session", "export", &id], &["stats"], &["tools", "list"]]
        .map(tried);
    let writes = [
        &["exec", "-m", &project.model, "Go."][..],
        &["exec", "-c", "Go."],
        &["mcp", "add", "one", "true"],
        &["search", "greet"],
        &["session", "delete", &id],
        &["daemon", "start"],
    ]
    .map(tried);
    let steps = [shell("echo new > b.txt"), done()];
    let unsaved = project.exec_with(steps, &["--no-save", "--auto", "high", "Go."]);
    let doctor = project.drover(&["doctor"]);
    project.shell("chmod -R u+w ~");

    for (name, run) in reads {
        assert_eq!(run.code, Some(0), "{name}: {run:?}");
    }
    for (name, run) in &writes {
        let names_the_cause = run.stderr.contains("Permission denied") && run.stderr.contains(".drover");
        assert!(matches!(run.code, Some(1 | 2)) && names_the_cause, "{name}: {run:?}");
    }
    assert_has(&writes[0].1.stderr, "--no-save");
    assert_has(&doctor.exits(1).stdout, "Set DROVER_HOME");
    unsaved.exits(0);
    assert_eq!(project.read("b.txt"), "new\n");
    assert_resumes(&project);
}

#[test]
fn of_many_that_race_for_one_session_each_has_it_alone_or_is_refused() {
    let project = Project::new(env!("CARGO_BIN_EXE_drover"), ModelServer::answering(|_| done()));
    project.exec(&["Hello."]).exits(0);
    let racers = Vec::from_iter((0..8).map(|number| project.start(&["-c", &format!("Racer {number}.")])));
    let runs = Vec::from_iter(racers.into_iter().map(Running::wait));
    assert!(runs.iter().any(|run| run.code == Some(0)));
    assert_lacks(&project.exec(&["-c", "More."]).exits(0).stderr, "damaged");
    let said = project.last_request().user_texts().concat();
    for (number, run) in runs.into_iter().enumerate() {
        if !said.contains(&format!("Racer {number}.")) {
            assert_has(&run.exits(1).stderr, "open in another drover");
        }
    }
    project.assert_append_only();
    assert!(project.log().iter().zip(0..).all(|(entry, seq)| entry["seq"] == seq));
}

#[test]
fn a_running_session_cannot_be_rewound_or_compacted_from_outside() {
    let project = project([shell("echo $$ > pid; sleep 300")]);
    let _running = project.start(&["--auto", "high", "go"]);
    project.pid_in("pid");
    let (id, log) = (project.sessions()[0]["session_id"].as_str().unwrap().to_owned(), project.log());
    for args in
        [&["session", "rewind", &id, "--turn", "1", "--files", "--yes"][..], &["session", "compact", &id]]
    {
        assert_has(&project.drover(args).exits(1).stderr, "open in another drover");
    }
    assert_eq!((project.log(), project.path("pid").exists()), (log, true));
}

#[test]
fn a_long_prompt_goes_whole_and_one_past_the_limit_is_refused() {
    let project = project([done()]);
    let long = "Mind this line.\n".repeat(20_000) + "The end.";
    project.write("../long.txt", &long);
    project.exec(&["-f", "../long.txt"]).exits(0);
    assert!(project.last_request().user_texts().concat().contains(&long));
    project.write("../long.txt", "x".repeat(17 << 20));
    assert_has(&project.exec(&["-f", "../long.txt"]).exits(2).stderr, "16 MB");
}

#[test]
fn long_settings_and_instructions_are_read_to_their_end_or_said_to_be_cut() {
    let project = project([shell("tool-1999 now"), done()]);
    let rules = |form: fn(u32) -> String| Vec::from_iter((0..2_000).map(form));
    let denied = rules(|number| format!("Read(private-{number}/**)"));
    configure(
        &project,
        json!({"commandBlocklist": rules(|number| format!("tool-{number}")), "permissions": {"deny": denied[..200]}}),
    );
    project.write("AGENTS.md", "Keep each change small.\n".repeat(50_000));
    let run = project.exec(&["--auto", "high", "Go."]).exits(4);
    assert_has(&project.results()[0], "commandBlocklist");
    assert_has(&run.stderr, "AGENTS.md");
    assert!(project.last_request().raw.len() < 200_000);
}

#[test]
fn long_files_arguments_and_patches_are_written_exactly() {
    let content = String::from_iter((0..20_000).map(|number| format!("line {number}\n")));
    let hunks = String::from_iter(
        (0..1_000).map(|number| format!("@@\n-line {number}9\n+LINE {number}9\n").replace(" 09", " 9")),
    );
    let added = String::from_iter((0..200).map(|number| format!("*** Add File: many/{number}\n+{number}\n")));
    let project = project([
        Step::call("Create", json!({"file_path": "a.txt", "content": content})),
        Step::call("Edit", json!({"file_path": "a.txt", "old_str": "line 19999\n", "new_str": "last\n"})),
        Step::call(
            "ApplyPatch",
            json!({"input": format!("*** Begin Patch\n*** Update File: a.txt\n{hunks}{added}*** End Patch")}),
        ),
        done(),
    ]);
    project.exec(&["--auto", "low", "--additional-tools", "ApplyPatch", "Go."]).exits(0);
    let line = |number| match number {
        19_999 => "last\n".to_owned(),
        ..10_000 if number % 10 == 9 => format!("LINE {number}\n"),
        _ => format!("line {number}\n"),
    };
    assert!(project.read("a.txt") == String::from_iter((0..20_000).map(line)), "{:?}", project.results());
    assert_eq!(project.read("many/199"), "199\n");
    assert!(project.results().iter().all(|result| result.len() < 40_000));
    assert_resumes(&project);
}

#[test]
fn a_log_of_twenty_thousand_entries_opens_whole() {
    let project = project([done()]);
    project.exec(&["Hello."]).exits(0);
    let (path, once) = (project.log_path(), project.log());
    let turn = &once[once.iter().position(|entry| entry["type"] == "prompted").unwrap()..];
    let line = |(entry, seq): (&Value, u64)| {
        let mut entry = entry.clone();
        entry["seq"] = seq.into();
        format!("{entry}\n")
    };
    project.write(
        &path,
        String::from_iter(
            once.iter().chain(turn.iter().cycle().take(20_000 / turn.len() * turn.len())).zip(0..).map(line),
        ),
    );
    assert_resumes(&project);
    assert_eq!(
        project.last_request().user_texts().concat().matches("Hello.").count(),
        1 + 20_000 / turn.len()
    );
}

#[test]
fn deep_nesting_in_a_file_is_named_as_its_fault() {
    let project = project([]);
    project.write(
        ".drover/skills/deep/SKILL.md",
        format!("---\ndescription: Deep\nallowed-tools: {0}\nhooks: {0}\n---\nBody", nested(50_000)),
    );
    project.exec_with([done()], &["Go."]).exits(0);
    project.write("../deep.json", format!(r#"{{"items": {}}}"#, nested(50_000)));
    for flag in ["--settings", "--output-schema"] {
        assert_has(&project.exec(&[flag, "../deep.json", "Go."]).exits(2).stderr, "nesting depth");
    }
}

/// JSON is parsed to a depth of 128, and an entry of the log adds some levels of its own.
#[test]
fn deep_nesting_from_a_model_never_damages_the_log() {
    for model in drover_testkit::MODELS {
        let call = |depth| Step::raw_call("LS", format!(r#"{{"depth": {}}}"#, nested(depth)));
        let project = project([call(90), call(123), call(126), done()]).on(model);
        project.exec(&["Go."]).exits(0);
        assert_resumes(&project);
        assert_eq!(project.results().len(), 3);
    }
    let code = "for (const depth of [122, 124, 126, 5000]) {
        let deep = 1; for (let n = 0; n < depth; n++) deep = [deep];
        try { await tools.LS({deep}) } catch {} }";
    let project = project([script(code), done()]);
    project.exec(&["Go."]).exits(0);
    assert_resumes(&project);
    project.server.push([Step::text(nested(126)), Step::text("[]")]);
    project.exec(&["-c", "--output-schema", r#"{"type": "array"}"#, "List."]).exits(0);
    assert_resumes(&project);
}
