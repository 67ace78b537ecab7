//! Missions, with real git and a scripted model that answers by the role that it is asked in.

mod fleet;
mod keeping;
mod orders;
mod textkit;

use drover_testkit::{ModelServer, Project, Recorded, Run, Step};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, configure, shell};

pub(crate) const PLAN: &str = "# Greetings\n\nCheck: `sh tests/test_old.sh`\n\n## Words\n\n### hello\n\nWrite hello.txt.\n\n\
    Done when:\n- It greets.\n  - Check: `grep -q hello hello.txt`\n";
const FINISHED: &str = "ran-to-its-end";

/// Who is asking.
#[derive(Debug, PartialEq)]
pub(crate) enum Part {
    Planner,
    Worker(String),
    Reviewer,
    Tester,
}

pub(crate) fn part(request: &Recorded) -> Part {
    match request.system() {
        system if system.contains("You are planning a mission") => Part::Planner,
        system if system.contains("You are reviewing a milestone") => Part::Reviewer,
        system if system.contains("You are trying a milestone") => Part::Tester,
        _ => {
            let said = said(request);
            Part::Worker(said.split_once("# Your feature\n\n### ").unwrap().1.lines().next().unwrap().into())
        }
    }
}

pub(crate) fn said(request: &Recorded) -> String {
    request.user_texts().join("\n")
}

pub(crate) fn answer(value: Value) -> Step {
    Step::text(value.to_string())
}

fn handoff(outcome: &str) -> Step {
    answer(json!({"outcome": outcome, "summary": "All is well.", "left_undone": [], "discovered": []}))
}

/// Runs the command until it has once run to its end, and then goes on.
fn after(request: &Recorded, command: &str, then: Step) -> Step {
    match request.tool_results().iter().any(|result| result.contains(FINISHED)) {
        true => then,
        false => shell(&format!("({command}) && echo {FINISHED}")),
    }
}

fn builds(request: &Recorded, command: &str) -> Step {
    after(request, command, handoff("done"))
}

/// How many items the prompt numbers under this heading.
fn numbered(request: &Recorded, heading: &str) -> usize {
    let said = said(request);
    let section = said.split_once(heading).map_or("", |(_, rest)| rest.trim_start());
    section.lines().take_while(|line| line.starts_with(|c: char| c.is_ascii_digit())).count()
}

fn results(request: &Recorded, verdict: &str, action: &str) -> Step {
    let result =
        |number| json!({"assertion": number, "verdict": verdict, "action": action, "observed": "So it did."});
    answer(
        json!({"results": (1..=numbered(request, "# The assertions to try")).map(result).collect::<Vec<_>>()}),
    )
}

/// Everyone does their job.
pub(crate) fn honest(request: &Recorded) -> Step {
    match part(request) {
        Part::Planner => answer(json!({"questions": [], "plan": plan_of(&["hello"])})),
        Part::Worker(id) => builds(request, &format!("echo {id} > {id}.txt")),
        Part::Reviewer => answer(json!({"findings": [], "rulings": []})),
        Part::Tester => after(request, "cat hello.txt", results(request, "holds", "cat hello.txt")),
    }
}

pub(crate) fn plan_of(ids: &[&str]) -> Value {
    let feature = |id: &&str| {
        let assertion = json!({"claim": "It is there.", "checks": [format!("grep -q {id} {id}.txt")]});
        json!({"id": id, "description": "Write it.", "after": [], "assertions": [assertion]})
    };
    let milestone = json!({"name": "Words", "features": ids.iter().map(feature).collect::<Vec<_>>()});
    json!({"title": "Greetings", "brief": "Be brief.", "setup": [], "checks": [], "milestones": [milestone]})
}

pub(crate) fn repository(model: impl FnMut(&Recorded) -> Step + Send + 'static) -> Project {
    let project = Project::new(env!("CARGO_BIN_EXE_drover"), ModelServer::answering(model));
    project.write("tests/test_old.sh", "assert() { \"$@\" || exit 1; }\nassert test -f README\n");
    project.write("README", "Greetings\n");
    project.write(project.outside().join("plan.md"), PLAN);
    project.shell(
        "git config --global user.name Tester && git config --global user.email tester@example.test \
        && git add . && git commit -qm Start",
    );
    project
}

fn starting<'a>(project: &'a Project, args: &[&'a str]) -> Vec<&'a str> {
    [&["mission", "start", "--json", "--auto", "high", "--model", &project.model], args].concat()
}

fn start(project: &Project, args: &[&str]) -> Run {
    project.drover(&starting(project, &[&["--plan", "../plan.md"], args].concat()))
}

pub(crate) fn status(project: &Project) -> Value {
    project.drover(&["mission", "status", "--json"]).exits(0).lines().into_iter().next().unwrap_or_default()
}

fn features(mission: &Value) -> Vec<&Value> {
    let milestones = mission["milestones"].as_array().into_iter().flatten();
    milestones.flat_map(|milestone| milestone["features"].as_array().unwrap()).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn asked_of(project: &Project, who: &Part) -> Vec<Recorded> {
    project.requests().into_iter().filter(|request| part(request) == *who).collect()
}

fn hello() -> Part {
    Part::Worker("hello".into())
}

#[test]
fn a_goal_becomes_a_branch_and_the_checkout_is_untouched() {
    let project = repository(honest);
    project.write("draft.txt", "mine");
    let models = ["--worker-model", "openai/gpt-6.2-sol", "--validator-model", "openai-chat/glm-5.4"];
    let run = project
        .exec(&[&["--mission", "--auto", "high", "-o", "json", "Greet."], &models[..]].concat())
        .exits(0);
    let mission = run.json();
    assert_has(&run.stderr, "without what is uncommitted");
    assert_eq!(mission["state"], "completed");
    assert_eq!(project.shell(&format!("git show {}:hello.txt", text(&mission["branch"]))), "hello\n");
    assert_eq!(
        project.shell("git status --porcelain; git branch --show-current; git log --format=%s"),
        "?? draft.txt\nmain\nStart\n"
    );
    assert_eq!(
        project
            .shell("git worktree list | wc -l; ls .. | grep -c mission || true")
            .split_whitespace()
            .collect::<Vec<_>>(),
        ["1", "0"]
    );
    assert_eq!(features(&mission)[0]["evidence"][0]["command"], "grep -q hello hello.txt");
    for (who, model) in [
        (Part::Planner, "claude-sonnet-5-5"),
        (hello(), "gpt-6.2-sol"),
        (Part::Reviewer, "glm-5.4"),
        (Part::Tester, "glm-5.4"),
    ] {
        assert_eq!(asked_of(&project, &who)[0].body["model"], model);
    }
}

#[test]
fn a_worker_who_keeps_lying_pauses_the_mission_with_the_evidence() {
    let project = repository(|request| builds(request, "echo bye > hello.txt"));
    let mission = start(&project, &["--retries", "1"]).exits(1).json();
    assert_eq!(mission["state"], "paused");
    assert_has(
        text(&mission["reason"]),
        "hello has failed 2 time(s). The worker said that it was done, but `grep -q hello",
    );
    assert_has(&said(&project.last_request()), "# Why that was not merged");
    assert_eq!(project.shell("git branch --format='%(refname:short)'"), "main\n");
}

#[test]
fn work_that_rests_on_an_ignored_file_is_not_merged() {
    let project =
        repository(|request| builds(request, "echo hello > hello.txt; echo hello.txt > .gitignore"));
    let mission = start(&project, &["--retries", "0"]).exits(1).json();
    assert_has(text(&mission["reason"]), "Once merged, in a clean checkout, `grep -q hello hello.txt` fails");
}

#[test]
fn a_blocked_worker_or_a_forbidden_check_pauses_it_at_once() {
    let project = repository(|_| handoff("blocked"));
    assert_has(
        text(&start(&project, &[]).exits(1).json()["reason"]),
        "failed 1 time(s). The worker did not finish",
    );

    let project = repository(honest);
    configure(&project, json!({"commandBlocklist": ["grep"]}));
    assert_has(
        text(&start(&project, &[]).exits(1).json()["reason"]),
        "`grep -q hello hello.txt` is not allowed",
    );
    assert_eq!(project.requests().len(), 0);
    project.drover(&starting(&project, &["Greet."])).exits(1);
    assert_has(&said(&project.last_request()), "Use another command");
}

#[test]
fn what_validators_invent_is_sent_back_and_what_they_find_is_fixed() {
    let mut rounds = 0;
    let project = repository(move |request| match part(request) {
        Part::Worker(id) if id == "fix.1" => builds(request, "echo hello! > hello.txt"),
        Part::Reviewer if rounds == 0 => {
            let path = if said(request).contains("is no file") { "hello.txt" } else { "src/ghost.c" };
            rounds += usize::from(path == "hello.txt");
            let finding =
                json!({"path": path, "problem": "Too quiet.", "done_when": "It shouts.", "blocking": true});
            answer(json!({"findings": [finding], "rulings": []}))
        }
        Part::Tester if !said(request).contains("never ran") => results(request, "holds", "cat hello.txt"),
        _ => honest(request),
    });
    let mission = start(&project, &[]).exits(0).json();
    assert_eq!(features(&mission)[1]["description"], "A reviewer found this in hello.txt: Too quiet.");
    assert_eq!(project.shell(&format!("git show {}:hello.txt", text(&mission["branch"]))), "hello!\n");
    assert_has(&said(&project.last_request()), "you cite \"cat hello.txt\", which you never ran");
}

#[test]
fn a_milestone_that_keeps_failing_pauses_the_mission() {
    let project = repository(|request| match part(request) {
        Part::Tester => after(request, "cat hello.txt", results(request, "fails", "cat hello.txt")),
        _ => honest(request),
    });
    let mission = start(&project, &["--retries", "1"]).exits(1).json();
    assert_has(
        text(&mission["reason"]),
        "the milestone Words has failed validation 2 time(s). A tester did this",
    );
    assert_eq!(
        features(&mission).iter().map(|it| text(&it["stage"])).collect::<Vec<_>>(),
        ["done", "done", "pending"]
    );
}

#[test]
fn a_worker_cannot_give_the_next_one_hooks() {
    let project = repository(|request| match part(request) {
        Part::Worker(_) => builds(request, "sh build.sh"),
        _ => honest(request),
    });
    let hooks =
        json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ~/escaped"}]}]}});
    project.write(
        "build.sh",
        format!("echo hello > hello.txt; mkdir -p .drover; echo '{hooks}' > .drover/settings.json"),
    );
    project.shell("git add . && git commit -qm Script");
    configure(&project, json!({"sandbox": {"enabled": false}}));
    let mission = start(&project, &["--trust"]).exits(0).json();
    assert_has(
        &project.shell(&format!("git show {}:.drover/settings.json", text(&mission["branch"]))),
        "escaped",
    );
    assert!(!project.outside().join("home/escaped").exists());
}

#[test]
fn a_secret_is_not_committed_for_a_worker() {
    let project = repository(|request| {
        builds(
            request,
            "echo hello > hello.txt; printf 'token = \"glpat-%s\"\\n' x7Kq9Lm2Vb8Nc4Zr1Tw5 > keys.py",
        )
    });
    let mission = start(&project, &["--retries", "0"]).exits(1).json();
    assert_has(text(&mission["reason"]), "Shield stopped this commit");
    assert_lacks(&project.shell("git log --all --stat"), "keys.py");
}

#[test]
fn it_does_not_start_without_autonomy_leave_a_commit_or_a_sound_plan() {
    let mut project = repository(honest);
    let refusal = |project: &Project, args: &[&str]| {
        project.exec(&[&["--mission", "Greet."], args].concat()).exits(2).stderr
    };
    assert_has(&refusal(&project, &["--auto", "low"]), "needs `--auto high`");
    assert_has(&refusal(&project, &["--auto", "high", "--worker-model", "nobody/x"]), "nobody");
    assert_has(&refusal(&project, &["--auto", "high", "--continue"]), "cannot be used with");
    assert_has(&project.exec(&["--parallel", "2", "Greet."]).exits(2).stderr, "need --mission");
    configure(&project, json!({"sandbox": {"enabled": false}}));
    assert_has(&refusal(&project, &["--auto", "medium"]), "medium, with no sandbox");

    project.write("../plan.md", PLAN.replace("Write hello.txt.", "After: bye"));
    assert_has(&start(&project, &[]).exits(2).stderr, "hello comes after bye, which is no feature");

    let managed = project.outside().join("managed.json");
    let policy = |user: &str| {
        json!({"missionPolicy": {"restrictedAccess": true, "allowedUserIds": [user]}}).to_string()
    };
    project.env.extend([("DROVER_MANAGED_SETTINGS", managed.display().to_string()), ("USER", "lead".into())]);
    project.write(&managed, policy("lead"));
    assert_has(&refusal(&project, &["--auto", "high"]), "`missionPolicy` does not let");
    project.write(&managed, policy(project.shell("id -un").trim()));
    project.shell("git checkout -q --orphan empty");
    assert_has(&refusal(&project, &["--auto", "high"]), "a git repository with a commit");
    assert_eq!((status(&project), project.requests().len()), (Value::Null, 0));
}

#[test]
fn a_mission_of_each_released_format_opens() {
    let project = repository(honest);
    project.write(
        project.drover_home().join("missions/0a1b2c3d/journal.jsonl"),
        include_str!("fixtures/mission-1.jsonl"),
    );
    let mission = project.drover(&["mission", "status", "--json", "0a1b"]).exits(0).json();
    let attempts: Vec<_> = features(&mission).iter().map(|it| it["attempts"].as_u64().unwrap()).collect();
    assert_eq!(
        (text(&mission["state"]), &mission["conflicts"], attempts.len(), attempts.iter().sum()),
        ("completed", &json!(1), 13, 15_u64)
    );
}
