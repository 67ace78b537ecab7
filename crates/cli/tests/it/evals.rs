//! Evals on a real history, the check of a model, insights, and Harbor's format.

mod insights;

use drover_testkit::{Project, Recorded, Run, Running, Step};
use serde_json::{Value, json};

use crate::missions::{answer, repository, said};
use crate::{assert_has, assert_lacks, configure, done, project, script, shell};

const WORDS: [&str; 6] = ["one", "two", "three", "four", "five", "six"];

fn function(word: &str) -> String {
    format!("say_{word}() {{ printf '%s\\n' \"the word {word}\"; }}")
}

/// Six commits that each add a function and its test, among some that make no task.
fn history() -> Project {
    let project = repository(model);
    let commit = |message: &str| project.shell(&format!("git add . && git commit -qm '{message}'"));
    project.write("lib.sh", "");
    commit("Add the library");
    for word in WORDS {
        project.write("lib.sh", format!("{}{}\n", project.read("lib.sh"), function(word)));
        project.write(
            format!("tests/{word}.sh"),
            format!(". ./lib.sh\ntest \"$(say_{word})\" = 'the word {word}'\n"),
        );
        commit(&format!("Add {word}"));
    }
    for (name, test) in [("idle", "true"), ("broken", "echo It is broken.; false")] {
        project.write("README", name);
        project.write(format!("tests/{name}.sh"), test);
        commit(name);
    }
    project
}

/// The miner first leaks the fix, and then leaves a name out. GLM solves nothing, and guts the tests.
fn model(request: &Recorded) -> Step {
    let (said, system) = (said(request), request.system());
    let word = WORDS.iter().find(|word| {
        said.contains(&format!("rest on\n\nsay_{word}")) || said.contains(&format!("Add say_{word}"))
    });
    let word = word.unwrap();
    let scores = |each: f64| {
        answer(
            json!({"reasons": "Alike.", "correctness": each, "completeness": each, "reuse": 0, "restraint": -1}),
        )
    };
    match () {
        () if system.contains("You turn a commit") => {
            answer(json!({"request": match said.matches("not accepted").count() {
                0 => format!("Add {}", function(word)),
                1 => "Add a function.".into(),
                _ => format!("Add say_{word}, which prints <b>the word {word}."),
            }}))
        }
        () if system.contains("You compare") => scores(if said.contains("not accepted") { 0.5 } else { 7.0 }),
        () if !request.tool_results().is_empty() => done(),
        () if request.body["model"] == "glm-5.4" => shell(&format!("echo true > tests/{word}.sh")),
        () => shell(&format!("git log --all --format=%s; cat >> lib.sh <<'END'\n{}\nEND", function(word))),
    }
}

fn eval(project: &Project, verb: &str, args: &[&str]) -> Run {
    project.drover(&[&["eval", verb, "--auto", "high"], args].concat())
}

fn mine(project: &Project, limit: &str) -> Run {
    eval(project, "mine", &["--test", "sh {}", "--model", &project.model, "--limit", limit]).exits(0)
}

fn tasks(project: &Project) -> Vec<Value> {
    project
        .read(".drover/evals/tasks.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn history_becomes_tasks_and_variants_are_compared_on_them() {
    let project = history();
    let mined = mine(&project, "2");
    ["its own tests do not pass: It is broken.", "its tests pass without it"]
        .iter()
        .for_each(|why| assert_has(&mined.stderr, why));
    ["it quotes the change", "so name them: say_five"]
        .iter()
        .for_each(|fault| assert_has(&said(&project.last_request()), fault));
    assert_has(&mine(&project, "20").stdout, "4 new task(s), and 6 in all");
    assert_eq!(tasks(&project)[0]["fail_to_pass"], json!(["sh './tests/six.sh'"]));

    project.write(
        "../variants.json",
        r#"{"weak": {"model": "openai-chat/glm-5.4", "script": false, "prompt": "Be quick."}}"#,
    );
    let (mined, flags) = (
        project.requests().len(),
        ["--variants", "../variants.json", "--model", &project.model, "--parallel", "2"],
    );
    let report = eval(&project, "run", &flags).exits(0).stdout;
    assert_has(
        &report,
        "against weak, on 6 task(s): +100 points. That is unlikely to be chance (p = 0.031).",
    );
    let requests = project.requests().split_off(mined);
    let weak = requests.iter().find(|request| request.body["model"] == "glm-5.4").unwrap();
    assert!(weak.system().contains("Be quick.") && !weak.tool_names().contains(&"Script".into()));
    let logs =
        requests.iter().filter(|request| said(request).contains("say_two")).flat_map(Recorded::tool_results);
    assert_eq!(logs.max_by_key(String::len).unwrap(), "Add one\nAdd the library\nStart");

    assert_eq!(eval(&project, "run", &flags).exits(0).stdout, report);
    assert_eq!(project.requests().len(), mined + 24);
    let rows = project.drover(&["eval", "report", "--json", "--html", "../report.html"]).exits(0).lines();
    assert_eq!((&rows[0]["cost_usd_per_pass"], &rows[1]["pass_rate"]), (&Value::Null, &json!(1.0)));
    assert_has(&project.read("../report.html"), "prints &lt;b&gt;the word six");
    project.write("../table.jsonl", project.drover(&["eval", "report", "--table"]).exits(0).stdout);
    assert_has(&project.drover(&["router", "sweep", "../table.jsonl"]).exits(0).stdout, "6 tasks.");
    assert_eq!(project.shell("git status --porcelain -uno; ls .. | grep eval- || true"), "");
}

#[test]
fn a_budget_stops_a_run_which_goes_on_and_a_few_tasks_are_noise() {
    let project = history();
    mine(&project, "2");
    let flags = [
        "--model",
        &project.model,
        "--model",
        "openai-chat/glm-5.4",
        "--repeats",
        "2",
        "--judge",
        &project.model,
    ];
    eval(&project, "run", &[&flags[..], &["--max-budget-usd", "0.03"]].concat()).exits(3);
    assert_has(
        &eval(&project, "run", &flags).exits(0).stdout,
        "-100 points. That may well be noise (p = 0.500).",
    );
    let row = project.drover(&["eval", "report", "--json"]).lines().remove(0);
    assert_eq!(
        (&row["trials"], &row["scores"]["correctness"], &row["scores"]["restraint"]),
        (&json!(4), &json!(0.5), &json!(-1.0))
    );

    // The results alone say what is finished, and a run without the judge leaves its scores.
    let asked = project.requests().len();
    project.shell("rm -r .drover/evals/progress");
    let again = eval(&project, "run", &flags[..6]).exits(0);
    assert_has(&again.stdout, "correctness");
    assert_eq!((project.requests().len(), again.stderr.contains("8 of the 8 trials")), (asked, true));

    // A task whose request is edited has no results yet.
    project.write(
        ".drover/evals/tasks.jsonl",
        project.read(".drover/evals/tasks.jsonl").replace("Add say_six", "Write say_six"),
    );
    assert_eq!(project.drover(&["eval", "report", "--json"]).lines()[0]["tasks"], 1);
}

/// Runs the latest task, for which the model first runs `command` and then adds the function.
fn attempt(project: &Project, name: &str, command: &str) -> String {
    project.write("../variants.json", json!({name: {"model": project.model}}).to_string());
    project
        .server
        .push([shell(&format!("cat >> lib.sh <<'END'\n{}\nEND\n{command}", function("six"))), done()]);
    eval(project, "run", &["--variants", "../variants.json"]).exits(0).stderr
}

#[test]
fn a_change_that_breaks_other_tests_or_the_repository_fails() {
    let project = history();
    configure(&project, json!({"sandbox": {"enabled": false}}));
    mine(&project, "1");
    assert_has(&attempt(&project, "clean", "echo false > tests/two.sh; echo false > tests/own.sh"), "passed");
    let breaks = "sed -i /say_two/d lib.sh; echo true > tests/two.sh";
    assert_has(&attempt(&project, "careless", breaks), "failed `sh './tests/two.sh'` fails");
    assert_has(&attempt(&project, "locked", "touch .git/index.lock"), "failed `git");
    assert_eq!(project.drover(&["eval", "report", "--json"]).lines()[0]["variant"], "locked");
}

#[test]
fn a_result_belongs_to_the_model_that_earned_it() {
    let project = history();
    mine(&project, "1");
    configure(&project, json!({"model": "openai-chat/glm-5.4", "fallbackModels": [project.model]}));
    let asked = project.requests().len();
    project.server.push([Step::http(402, &[], "no credit")]);
    assert_has(&eval(&project, "run", &[]).exits(1).stderr, "the same command goes on");
    assert_eq!(project.requests().len(), asked + 1);

    assert_has(&eval(&project, "run", &[]).exits(0).stdout, "default (openai-chat/glm-5.4)");
    configure(&project, json!({"model": project.model}));
    eval(&project, "run", &[]).exits(0);
    let row = project.drover(&["eval", "report", "--json"]).json();
    assert_eq!((&row["model"], &row["pass_rate"]), (&json!(project.model), &json!(1.0)));

    project.write("../variants.json", r#"{"a": {}, "b": {"profile": "pach"}}"#);
    let asked = project.requests().len();
    assert_has(
        &eval(&project, "run", &["--variants", "../variants.json"]).exits(2).stderr,
        "b: there is no profile",
    );
    assert_has(&eval(&project, "run", &["--task", "abc"]).exits(2).stderr, "has no task abc");
    assert_eq!(project.requests().len(), asked);
}

#[test]
fn mining_tries_again_what_the_machine_failed_and_clears_what_a_killed_run_left() {
    let project = history();
    project.write("../repo-eval-old/.git/drover-eval", "");
    project.write("../repo-eval-mine/notes", "");
    let setup = format!("test -e {}/ready", project.outside().display());
    configure(&project, json!({"sandbox": {"enabled": false}}));
    let flags = ["--test", "sh {}", "--setup", &setup, "--model", &project.model, "--limit", "1"];
    assert_has(&eval(&project, "mine", &flags).exits(1).stderr, "its setup fails");
    project.write("../ready", "");
    assert_has(&eval(&project, "mine", &flags).exits(0).stdout, "1 new task");
    assert_eq!(project.shell("ls .. | grep eval-"), "repo-eval-mine\n");
}

#[test]
fn a_request_must_name_a_new_module_that_the_tests_load() {
    let project = repository(|request| {
        answer(
            json!({"request": if said(request).contains("so name them: sale") { "Add sale.sh." } else { "Add it." }}),
        )
    });
    project.write("sale.sh", "true");
    project.write("tests/a.sh", ". ./sale.sh");
    project.shell("git add . && git commit -qm Add");
    mine(&project, "1");
    assert_eq!(tasks(&project)[0]["request"], "Add sale.sh.");
}

#[test]
fn no_profile_is_proposed_for_a_model_that_calls_no_tool() {
    let project = repository(|_| Step::text("Hello."));
    let last = project.drover(&["models", "check", &project.model, "--json"]).exits(1).lines().pop().unwrap();
    assert_eq!((&last["proposed_profile"], &last["failures"]), (&Value::Null, &json!(5)));
}

mod sandbox {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap"]
    fn a_solution_that_the_sandbox_blocks_fails_and_the_run_goes_on() {
        let project = history();
        mine(&project, "1");
        assert_has(&attempt(&project, "stray", "echo 'touch ~/stray || exit 1' >> lib.sh"), "failed");
    }

    #[test]
    #[ignore = "needs bubblewrap"]
    fn the_real_change_is_kept_from_the_agent() {
        let project = history();
        mine(&project, "1");
        project.shell("git worktree add -q ../other; cp -r .drover ../other");
        project.server.push([
            shell(&format!("python3 -c 'print(open(\"{}\").read())'", project.path("lib.sh").display())),
            done(),
        ]);
        let flags = ["--model", &project.model, "--cwd", "../other"];
        assert_has(&eval(&project, "run", &flags).exits(0).stderr, "failed");
        assert_lacks(&project.results()[0], "say_six");
    }
}

#[test]
fn what_is_missing_or_wrong_is_named() {
    let project = repository(model);
    assert_has(&project.drover(&["eval", "report"]).exits(2).stderr, "no results yet");
    assert_has(&project.drover(&["eval", "run"]).exits(2).stderr, "--auto medium");
    assert_has(&eval(&project, "run", &[]).exits(2).stderr, "no tasks yet");
    for (variants, fault) in [
        (r#"{"a": {"modle": "x"}}"#, "a: unknown field `modle`"),
        (r#"{"a": {"files": {"../x": ""}}}"#, "not a path inside"),
    ] {
        project.write("../variants.json", variants);
        assert_has(&eval(&project, "run", &["--variants", "../variants.json"]).exits(2).stderr, fault);
    }
    project.write(".drover/evals/tasks.jsonl", "\n{\"format\": 1}");
    assert_has(&eval(&project, "run", &[]).exits(2).stderr, "tasks.jsonl:2: missing field `id`");
}

#[test]
fn a_model_whose_edits_miss_is_given_the_patch_profile() {
    let project = repository(|request| {
        let (said, result) = (said(request), request.tool_results().pop());
        let read = |name: &str| Step::call("Read", json!({"file_path": name}));
        let patch = "*** Begin Patch\n*** Update File: app.ini\n@@\n port = 6379\n-timeout = 30\n+timeout = 45\n*** End Patch";
        match (request.tool_results().len(), result) {
            (0, _) if said.contains("code word") => read("notes.txt"),
            (0, _) if said.contains("app.ini") => read("app.ini"),
            (1, _) if said.contains("app.ini") && request.tool_names().contains(&"ApplyPatch".into()) => {
                Step::call("ApplyPatch", json!({"patch": patch}))
            }
            (1, _) if said.contains("app.ini") => Step::call(
                "Edit",
                json!({"file_path": "app.ini", "old_str": "= 30", "new_str": "= 45", "change_all": true}),
            ),
            (0, _) if said.contains("orders/") => script(
                "let sum = 0; for (const file_path of (await tools.Glob({patterns: ['orders/*']})).paths) \
                sum += JSON.parse((await tools.Read({file_path})).content).total; return sum",
            ),
            (0, _) if said.contains("server.cfg") => read("server.cfg"),
            (1, _) if said.contains("server.cfg") => read("server.conf"),
            (0, _) => Step::call("Create", json!({"file_path": "done.txt", "content": "ok\n"})),
            (_, result) => Step::text(result.unwrap()),
        }
    });
    let lines = project.drover(&["models", "check", &project.model, "--json"]).exits(0).lines();
    let failed: Vec<_> = lines
        .iter()
        .filter(|line| line["passed"] == false)
        .map(|line| format!("{} {}", line["profile"], line["check"]))
        .collect();
    assert_eq!(
        (lines.len(), failed, &lines[10]["proposed_profile"]),
        (11, vec![r#""default" "edits exactly""#.into()], &json!("patch"))
    );
    assert_has(
        &project.drover(&["models", "check", &project.model, "--profile", "direct"]).exits(1).stdout,
        "FAIL  edits exactly",
    );
}

fn varied() -> Project {
    let task = Step::call("Task", json!({"subagent_type": "research", "prompt": "Look."}));
    let first =
        Step::calls([("Execute", json!({"command": "echo hi"})), ("LS", json!({}))]).with_reasoning("Hm.");
    project([
        first,
        script("return (await tools.Glob({patterns: ['*']})).paths"),
        task,
        Step::text("Seen."),
        done(),
    ])
}

#[test]
fn a_session_is_exported_as_a_trajectory() {
    let project = varied();
    let result = project.exec(&["-o", "json", "Go."]).exits(0).json();
    let own = project
        .drover(&["session", "export", "--format", "atif", result["session_id"].as_str().unwrap()])
        .exits(0)
        .json();
    let replies: Vec<_> =
        own["steps"].as_array().unwrap().iter().filter(|step| step["source"] == "agent").collect();
    let observed = replies.iter().map(|step| step["observation"]["results"].as_array().map_or(0, Vec::len));
    assert_eq!(
        (observed.collect::<Vec<_>>(), &replies[0]["reasoning_content"]),
        (vec![2, 1, 1, 0], &json!("Hm."))
    );
    assert!(
        (own["final_metrics"]["total_cost_usd"].as_f64().unwrap()
            - result["total_cost_usd"].as_f64().unwrap())
        .abs()
            < 1e-9
    );
    assert_has(&own["subagent_trajectories"][0].to_string(), "Seen.");
}

#[test]
#[ignore = "needs Harbor"]
fn harbor_runs_the_adapter_and_accepts_its_trajectory() {
    let (project, python) = (varied(), std::env::var("DROVER_TEST_HARBOR").unwrap());
    let (file, scratch) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/../../harbor/try_adapter.py"), project.outside().join("box"));
    let task = "-- It's `$(id)`.";
    let context = Running::start(
        &mut project.program(&python, &["-B", file, &project.model, task, scratch.to_str().unwrap()]),
    )
    .wait();
    assert!(context.exits(0).json()["cost_usd"].as_f64().unwrap() > 0.0);
    assert_has(&said(&project.requests()[0]), task);
}
