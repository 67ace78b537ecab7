//! A log is enough to rebuild every request, and survives crashes and damage.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use drover_engine::{
    Authority, Equipment, Gate, Journal, Options, Saving, Seat, Session, Store, Terms, Toolbox,
};
use drover_host::{Spill, Workspace};
use drover_model::{Model, Profile};
use drover_protocol::{Autonomy, Entry, Event};
use drover_testkit::{MODELS, Project, Step, is_alive, wait_until};
use serde_json::json;

use crate::{assert_has, assert_lacks, done, png, project, script, shell};

fn three_commands(commands: [&str; 3]) -> Step {
    Step::calls(commands.map(|command| ("Execute", json!({"command": command}))))
}

fn model_of(project: &Project) -> Model {
    let url = project.server.url();
    let env = |name: &str| match name {
        "ANTHROPIC_BASE_URL" => Some(url.clone()),
        "OPENAI_BASE_URL" => Some(format!("{url}/v1")),
        _ => None,
    };
    Model::resolve(&project.model, &env).unwrap()
}

fn reopen(project: &Project, saving: Saving) -> (Journal, Arc<Workspace>) {
    let workspace =
        Arc::new(Workspace::new(project.dir.clone(), Spill::new(project.outside().join("spill"))));
    let store = Store::new(&project.drover_home());
    (store.resume(&store.list(None)[0], &workspace, saving).unwrap(), workspace)
}

#[test]
fn replaying_a_log_reproduces_every_request_byte_for_byte() {
    for model in MODELS {
        let read =
            Step::call("Read", json!({"file_path": "shot.png"})).with_reasoning("Look at 0.1 and \u{2028}.");
        let steps =
            [read, Step::empty(), script("return (await tools.LS({})).paths"), done(), shell("pwd"), done()];
        let project = project(steps).on(model);
        project.write("shot.png", png(4, 4));
        project.exec(&["first"]).exits(0);
        project.exec(&["-c", "-r", "high", "second"]).exits(0);

        let path = project.log_path();
        let (log, mut replayed) = (project.read(&path), Vec::new());
        let mut so_far = String::new();
        for line in log.split_inclusive('\n') {
            if matches!(serde_json::from_str::<Entry>(line).unwrap().event, Event::Replied { .. }) {
                project.write(&path, &so_far);
                let body = reopen(&project, Saving::Off).0.encode(&model_of(&project)).unwrap();
                replayed.push(body.bytes().to_vec());
            }
            so_far.push_str(line);
        }
        assert!(replayed.iter().eq(project.requests().iter().map(|request| &request.raw)), "{model}");
    }
}

#[test]
fn after_a_kill_every_call_has_a_result_and_none_runs_again() {
    for model in MODELS {
        let hang = "echo 2 >> ran; setsid sleep 300 & echo $! > escaped; echo $$ > pid; sleep 300";
        let project =
            project([three_commands(["echo 1 >> ran; echo first", hang, "echo 3 >> ran"]), done()]).on(model);
        let running = project.start(&["--auto", "high", "go"]);
        let children = [project.pid_in("pid"), project.pid_in("escaped")];
        running.signal("KILL");
        assert_eq!(running.wait().code, None);
        wait_until("the children to die", || !children.into_iter().any(is_alive));

        project.exec(&["--auto", "high", "-c", "carry on"]).exits(0);
        assert_eq!(project.read("ran"), "1\n2\n");
        for (result, said) in project.results().iter().zip(["first", "outcome is unknown", "Not run"]) {
            assert_has(result, said);
        }
        project.assert_append_only();
    }
}

/// A finished session whose every effect adds a line to `ran`.
fn session_with_effects() -> (Project, std::path::PathBuf, Vec<u8>) {
    let nested = script("await tools.Execute({command: 'echo 4 >> ran'})");
    let project = project([three_commands(["echo 1 >> ran", "echo 日本", "echo 3 >> ran"]), nested, done()]);
    project.exec(&["--profile", "minimal", "--auto", "low", "go"]).exits(0);
    let path = project.log_path();
    let log = fs::read(&path).unwrap();
    (project, path, log)
}

#[test]
fn a_log_cut_at_any_byte_opens_with_one_result_for_each_call() {
    let (project, path, log) = session_with_effects();
    let (model, profile) = (model_of(&project), Profile::named("minimal").unwrap());
    let (home, scratch) = (project.drover_home(), project.drover_home());
    let options = Arc::new(Options {
        settings: Default::default(),
        home,
        scratch,
        secrets: Default::default(),
        discoveries: Default::default(),
        env: |_| None,
    });
    let seat = Seat::new(options.client(model), profile);
    let terms = Terms { level: Autonomy::High, ..Terms::default() };
    let authority = Authority::new(Arc::clone(&options), &project.dir, terms).unwrap();
    for length in 0..=log.len() {
        fs::write(&path, &log[..length]).unwrap();
        let (journal, workspace) = reopen(&project, Saving::On);
        let (toolbox, authority, options) =
            (Toolbox::new(drover_tools::builtin()), Arc::clone(&authority), Arc::clone(&options));
        let gate =
            Gate::new(Equipment { journal: Arc::new(journal), workspace, toolbox, authority, options }, None);
        drop(Session::open(gate, seat.clone(), None).unwrap());

        let mut open = BTreeSet::new();
        let repaired = fs::read(&path).unwrap();
        for entry in repaired.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Entry>) {
            match entry.event {
                Event::Replied { reply, .. } => open.extend(reply.calls.iter().map(|call| call.id.clone())),
                Event::Called { call, .. } => assert!(open.insert(call.id)),
                Event::CallEnded { id, .. } => assert!(open.remove(&id), "a second result, cut at {length}"),
                _ => {}
            }
        }
        assert!(open.is_empty(), "{open:?} unanswered, cut at {length}");
    }
}

#[test]
fn a_log_cut_in_or_after_any_record_resumes_and_repeats_no_effect() {
    let (project, path, log) = session_with_effects();
    let ends = log.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(at, _)| at);
    for length in ends.flat_map(|end| [end - 9, end, end + 1]).chain([0]) {
        fs::write(&path, &log[..length]).unwrap();
        project.exec_with([done()], &["--auto", "high", "-c", "carry on"]).exits(0);
        assert_eq!(project.read("ran"), "1\n3\n4\n", "cut at {length}");
    }
    assert_eq!(project.last_request().user_texts().pop().unwrap(), "carry on");
}

#[test]
fn any_one_record_can_be_destroyed() {
    let (project, path, log) = session_with_effects();
    let lines: Vec<_> = log.split_inclusive(|byte| *byte == b'\n').collect();
    for (destroyed, line) in lines.iter().enumerate() {
        fs::write(
            &path,
            [&lines[..destroyed].concat(), &vec![0; line.len()][..], &lines[destroyed + 1..].concat(), b"\n"]
                .concat(),
        )
        .unwrap();
        let run = project.exec_with([done()], &["--auto", "high", "-c", "carry on"]).exits(0);
        assert_has(&run.stderr, "damaged");
        assert_eq!(project.read("ran"), "1\n3\n4\n");
        assert_has(&project.last_request().body.to_string(), "carry on");
    }
}

#[test]
fn damage_is_announced_and_later_records_survive_a_second_resume() {
    let project = project(vec![done(); 3]);
    project.exec(&["line\u{2028}separator"]).exits(0);
    let path = project.log_path();
    project
        .write(&path, project.read(&path).replacen('\n', "\n\0\0\0\0", 2) + r#"{"seq":9,"at":1,"type":"pro"#);
    assert_has(&project.exec(&["-c", "second"]).exits(0).stderr, "3 damaged line(s)");
    project.exec(&["-c", "third"]).exits(0);
    assert_eq!(project.last_request().user_texts()[1..], ["line\u{2028}separator", "second", "third"]);
    project.assert_append_only();
}

#[test]
fn a_log_from_a_newer_release_is_refused_and_left_alone() {
    let project = project([done()]);
    project.exec(&["go"]).exits(0);
    let path = project.log_path();
    let newer =
        project.read(&path).replacen(&format!("\"format\":{}", drover_protocol::FORMAT), "\"format\":99", 1);
    project.write(&path, &newer);
    assert_has(&project.exec(&["-c", "again"]).exits(1).stderr, "upgrade drover");
    assert_eq!(project.read(&path), newer);
}

#[test]
fn the_log_of_every_released_format_opens_whole() {
    let formats: [&[&str]; drover_protocol::FORMAT as usize] = [&[
        include_str!("fixtures/log-format-1.jsonl"),
        include_str!("fixtures/log-format-1-interactive.jsonl"),
    ]];
    for fixture in formats.concat() {
        let project = project([done()]);
        project.write(project.drover_home().join("sessions/elsewhere/fixture/log.jsonl"), fixture);
        let shown = project.drover(&["session", "show", "--json", "fixture"]).exits(0);
        assert_eq!(shown.stdout, fixture);
        assert_lacks(&project.exec(&["-s", "fixture", "again"]).exits(0).stderr, "damaged");
        assert_has(&project.last_request().body.to_string(), "Add a greeting");
    }
}

#[test]
fn a_script_that_was_killed_says_what_it_had_done_and_so_does_a_fork_of_a_damaged_log() {
    let code = "await tools.Create({file_path: 'made', content: ''}); await tools.Execute('echo $$ > pid; sleep 300')";
    let project = project([script(code), done()]);
    let running = project.start(&["--auto", "high", "go"]);
    project.pid_in("pid");
    running.signal("KILL");
    running.wait();
    let (path, id) = (project.log_path(), project.sessions()[0]["session_id"].clone());
    project.write(&path, project.read(&path) + "{\"seq\":");
    assert_has(&project.exec(&["--fork", id.as_str().unwrap(), "go"]).exits(0).stderr, "damaged");
    assert_has(&project.results()[0], r#"Create {"file_path":"made""#);
}
