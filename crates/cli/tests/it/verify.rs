//! `Terminal`, and the flows that use it, with a real pseudo-terminal and a scripted model.

mod browser;
mod tour;

use drover_testkit::{Palette, Project, Run, Step, Terminal};
use serde_json::{Value, json};

use crate::missions::{answer, said};
use crate::{assert_has, assert_lacks, done, project, shell};

const GREETER: &str = "#!/bin/bash\nprintf 'junk\\e[2J\\e[2;3HName? '\nread -r name\necho \"Hello, $name!\"\nread -r _\nexit 3\n";

fn terminal(arguments: Value) -> Step {
    Step::call("Terminal", arguments)
}

fn greets() -> [Step; 2] {
    [
        terminal(json!({"action": "open", "command": "./greet", "wait_for": "Name?"})),
        terminal(json!({"action": "type", "text": "Ann", "keys": ["Enter"], "wait_for": "Hello, Ann!"})),
    ]
}

fn greeter(steps: impl IntoIterator<Item = Step>) -> Project {
    let project = project(steps);
    project.write("greet", GREETER);
    project
        .shell("chmod +x greet && git add . && git -c user.name=A -c user.email=a@a.test commit -qm Greet");
    project
}

fn flow(project: &Project, args: &[&str]) -> Run {
    project.drover(&[args, &["--model", &project.model, "--auto", "high"]].concat())
}

fn verdict(verdict: &str, quotes: &[&str]) -> Step {
    answer(json!({"observed": "I tried it.", "quotes": quotes, "verdict": verdict}))
}

#[test]
fn the_terminal_gives_the_screen_as_drawn_and_leaves_no_process() {
    let asks = r#"stty size; stty -onlcr; printf 'a\nb\r\n'; stty onlcr; IFS='[' read -rsd R -p $'\e[6n' _ at; echo "at $at $TERM"; exit 3"#;
    let steps = [
        terminal(json!({"action": "type", "text": "x"})),
        terminal(json!({"action": "open", "command": asks, "wait_for": "never"})),
        Step::calls([
            ("Terminal", json!({"action": "open", "command": "echo ready; cat", "wait_for": "ready"})),
            ("Terminal", json!({"action": "type", "keys": ["Ctrl+C"], "wait_for": "never"})),
        ]),
    ];
    let mark = format!("greet-{}", std::process::id());
    let lingers =
        terminal(json!({"action": "open", "command": format!("./greet {mark}"), "wait_for": "Name?"}));
    let project = greeter(steps.into_iter().chain(greets()).chain([lingers, done()]));
    project.exec(&["--auto", "high", "go"]).exits(0);
    let results = project.results();
    assert_has(&results[0], "No program is running");
    assert_has(
        &results[1],
        "30 100\na\n b\nat 4;1 xterm-256color\n[Exit code 3]\n[What you waited for did not appear.]",
    );
    assert_has(&results[3], "[Exit code 130]");
    assert!(results[5].starts_with("  Name? Ann\nHello, Ann!\n[Running."), "{results:?}");
    assert_lacks(&project.shell("ps -eww -o args"), &mark);
}

#[test]
fn opening_and_typing_are_graded_like_any_command() {
    let project = greeter([terminal(json!({"action": "open", "command": "touch made"})), done()]);
    project.exec(&["go"]).exits(4);
    let steps = [
        terminal(json!({"action": "open", "command": "echo ready; cat"})),
        terminal(json!({"action": "type", "text": "x"})),
        done(),
    ];
    project.exec_with(steps, &["--auto", "low", "go"]).exits(4);
    assert!(!project.path("made").exists());
    assert_has(&project.results()[0], "ready");
}

#[test]
fn what_forbids_commands_forbids_the_terminal() {
    let hook = json!([{"matcher": "Bash", "hooks": [{"type": "command", "command": "exit 2"}]}]);
    let cases: [(Value, &[&str]); 4] = [
        (json!({}), &["--disabled-tools", "Execute"]),
        (json!({"permissions": {"deny": ["Bash"]}}), &[]),
        (json!({"commandBlocklist": ["touch"]}), &[]),
        (json!({"hooks": {"PreToolUse": hook}}), &[]),
    ];
    let project = project([]);
    let opens = |settings, flags: &[&str]| {
        crate::configure(&project, settings);
        let open = terminal(json!({"action": "open", "command": "touch made", "wait_for": "never"}));
        project.exec_with([open, done()], &[flags, &["--auto", "high", "go"]].concat());
        project.path("made").exists()
    };
    for (settings, flags) in cases {
        assert!(!opens(settings.clone(), flags), "{settings} {flags:?}");
    }
    assert!(opens(json!({}), &[]));
}

#[test]
fn the_tools_are_deferred_except_in_a_verification() {
    let open = json!({"name": "Terminal", "arguments": {"action": "open", "command": "./greet", "wait_for": "Name?"}});
    let steps = [Step::call("ToolSearch", json!({"query": "Terminal"})), Step::call("UseTool", open), done()];
    let project = greeter(steps).on(drover_testkit::MODELS[2]);
    let declared = || {
        project
            .last_request()
            .tool_names()
            .iter()
            .filter(|name| ["Terminal", "Browser"].contains(&name.as_str()))
            .count()
    };
    project.exec(&["--auto", "high", "go"]).exits(0);
    assert_has(&project.results()[0], "wait_for");
    assert_has(&project.results()[1], "Name?");
    assert_eq!(declared(), 0);
    project.server.push([verdict("inconclusive", &[])]);
    assert_has(&flow(&project, &["verify", "It asks"]).exits(1).stdout, "INCONCLUSIVE");
    assert_eq!(declared(), 2);
}

#[test]
fn a_verdict_must_quote_what_a_program_showed() {
    let steps = [shell("echo All is well"), Step::call("Read", json!({"file_path": "greet"}))];
    let lies = [
        verdict("confirmed", &[]),
        verdict("confirmed", &["All is well"]),
        verdict("confirmed", &["read -r name"]),
    ];
    let project = greeter(steps.into_iter().chain(lies));
    assert_has(
        &flow(&project, &["verify", "It greets"]).exits(1).stderr,
        "no program that you ran showed \"read -r name\"",
    );
    for fault in ["cites no evidence", "you typed \"All is well\" yourself"] {
        assert_has(&said(&project.last_request()), fault);
    }

    project.server.push(greets().into_iter().chain([verdict("confirmed", &["Hello, Ann!"])]));
    let found = flow(&project, &["verify", "It greets", "--json"]).exits(0).json();
    assert_eq!((&found["verdict"], &found["evidence"][0]["file"]), (&json!("confirmed"), &json!("002.txt")));
    assert_has(
        &project.read(format!("{}/002.txt", found["folder"].as_str().unwrap())),
        "Name? Ann\nHello, Ann!",
    );
    assert!(!project.last_request().tool_names().iter().any(|name| ["Edit", "Create"].contains(&&**name)));
}

#[test]
fn an_agent_that_mends_the_program_confirms_nothing() {
    let mend = shell("sed 's/Hello/Welcome/' greet > new && cat new > greet; echo Ann | ./greet");
    let project = greeter([mend, verdict("confirmed", &["Welcome, Ann!"])]);
    assert_has(
        &flow(&project, &["verify", "It welcomes"]).exits(1).stdout,
        "INCONCLUSIVE: It welcomes\n\nFiles changed",
    );
}

#[test]
fn a_change_that_is_undone_or_to_an_untracked_file_is_named_with_its_remedy() {
    let steps = [
        shell("sed -i s/Hello/Welcome/ greet; echo new > note; echo Ann | ./greet"),
        shell("sed -i s/Welcome/Hello/ greet; echo 1 > scratch"),
        shell("echo 2 > scratch"),
    ];
    let project = greeter(steps.into_iter().chain([verdict("confirmed", &["Welcome, Ann!"])]));
    project.write("note", "mine");
    let said = flow(&project, &["verify", "It welcomes"]).exits(1).stdout;
    assert_has(&said, "changed 2: greet, note.");
    let remedy = Vec::from_iter(said.split('`').nth(1).unwrap().split(' ').skip(1).chain(["--yes"]));
    project.drover(&remedy).exits(0);
    assert_eq!(project.read("note"), "mine");
}

#[test]
fn only_a_programs_whole_words_are_evidence_and_each_claim_has_its_own_journal() {
    let greps = || shell("echo Ann | ./greet | grep 'Hello, Ann!'");
    let lies =
        ["[No output]", "o", "ello, An"].map(|quote| verdict("confirmed", &[quote]).with_usage(100_000, 0));
    let project = greeter([shell("true"), greps()].into_iter().chain(lies));
    let refused = flow(&project, &["verify", "It is quiet"]).exits(1).stderr;
    let folder = refused.split_once("recorded is in ").unwrap().1.lines().next().unwrap();
    assert_has(&project.read(format!("{folder}/002.txt")), "Name? Hello, Ann!");

    let said =
        answer(json!({"observed": "Fine\u{1b}[2J", "quotes": ["Hello, Ann!"], "verdict": "confirmed"}));
    project.server.push([greps(), said]);
    assert_lacks(
        &flow(&project, &["verify", "It greets", "--max-budget-usd", "0.1"]).exits(0).stdout,
        "\u{1b}",
    );
}

#[test]
fn a_verification_that_the_budget_stopped_goes_on_with_its_evidence() {
    let project = greeter([shell("echo Ann | ./greet"), shell("true").with_usage(100_000, 10_000)]);
    flow(&project, &["verify", "It is rude", "--max-budget-usd", "0.1"]).exits(3);
    project.server.push([verdict("refuted", &["Hello, Ann!"])]);
    assert_has(&flow(&project, &["verify", "It is rude"]).exits(1).stdout, "REFUTED");
}

#[test]
fn qa_test_answers_every_step_in_a_table() {
    let step = |result: &str, quotes: &[&str]| json!({"step": "Easier", "observed": "a | b\nc", "quotes": quotes, "result": result});
    let answers = [
        json!([step("pass", &["Name?"])]),
        json!([step("pass", &["Name?"]), step("pass", &["Goodbye"])]),
        json!([step("pass", &["Name?"]), step("fail", &["Hello, Ann!"])]),
    ];
    let project = greeter(greets().into_iter().chain(answers.map(|steps| answer(json!({"steps": steps})))));
    let table =
        flow(&project, &["qa-test", "greet", "--step", "It asks", "--step", "It parts"]).exits(1).stdout;
    assert_has(&table, "| 1 | It asks | PASS | a \\| b c | \"Name?\" (001.txt) |\n| 2 | It parts | FAIL |");
    assert_has(&said(&project.last_request()), "in step 2, no program that you ran showed \"Goodbye\"");
}

fn step(action: &str, subject: &str, text: &str, expect: &str) -> Value {
    let keys = Vec::from_iter((!text.is_empty()).then_some("Enter"));
    json!({"caption": "A step", "action": action, "subject": subject, "text": text, "keys": keys, "expect": expect})
}

#[test]
fn a_demo_plays_one_script_on_both_sides() {
    let script = |expect| {
        let steps =
            [step("terminal_open", "./greet", "", "Name?"), step("terminal_type", "", "Zoë\n", expect)];
        answer(json!({"setup": ["test -f greet"], "services": [], "steps": steps}))
    };
    let mut project = greeter([script("Zoë"), script("Welcome, Zoë!")]);
    project.env.insert("PATH", "/usr/bin:/bin".into());
    project.write("greet", GREETER.replace("Hello", "$(cat word)"));
    project.write("word", "Welcome");
    project.shell("git add -N word");
    let demo = flow(&project, &["demo", "--json"]).exits(0).json();
    assert_eq!(
        (&demo["base"]["shown"], &demo["candidate"]["shown"]),
        (&json!([true, false]), &json!([true, true]))
    );
    for (side, greeting) in [("base", "Hello, Zoë!\r\n"), ("candidate", "Welcome, Zoë!\r\n")] {
        let cast = project.read(format!("{}/{side}.cast", demo["folder"].as_str().unwrap()));
        let lines: Vec<Value> = cast.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!((&lines[0]["version"], &lines[0]["width"]), (&json!(2), &json!(100)));
        assert_has(&lines[1..].iter().map(|event| event[2].as_str().unwrap()).collect::<String>(), greeting);
    }
    assert_eq!(
        project.shell("git worktree list | wc -l; git status --short").trim_start(),
        "1\n M greet\n A word\n"
    );
}

#[test]
fn a_slash_command_runs_the_flow_with_the_sessions_model_and_tells_the_model() {
    let project =
        greeter([shell("echo Ann | ./greet"), verdict("confirmed", &["Hello, Ann!"]), Step::text("Noted.")]);
    let command = project.command(&["--model", &project.model, "--auto", "high"]);
    let screen = Terminal::start(command, (120, 40), Palette::Dark, "");
    screen.sees("high").press("/verify it's $(polite)\r").sees("recorded is in");
    screen.press("so?\r").sees("Noted.");
    assert_has(&said(&project.last_request()), "CONFIRMED: it's $(polite)");
    screen.press("/review --base gone\r").sees("no commit called gone");
}
