//! Approvals, as a program that drives `exec --ask` sees them.

use std::io::Write;
use std::process::Stdio;

use drover_testkit::{Project, Running, Step, wait_until};
use serde_json::{Value, json};

use crate::rules::check;
use crate::{assert_has, configure, done, project, script, shell};

/// A run whose approvals the test answers.
pub(crate) struct Attended {
    running: Running,
    answered: usize,
}

impl Attended {
    pub(crate) fn start(project: &Project, args: &[&str]) -> Self {
        let args = [&["--ask", "--input-format", "stream-json", "-o", "stream-json"], args].concat();
        Self { running: Running::start(project.exec_command(&args).stdin(Stdio::piped())), answered: 0 }
    }

    fn events(&self, kind: &str) -> Vec<Value> {
        let stdout = self.running.stdout();
        stdout
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|event| event["type"] == kind)
            .collect()
    }

    /// Waits for the next question, and returns it.
    pub(crate) fn question(&self) -> Value {
        wait_until("a question", || {
            self.events("question").len() > self.answered || !self.events("completion").is_empty()
        });
        self.events("question")
            .into_iter()
            .nth(self.answered)
            .unwrap_or_else(|| panic!("{}", self.running.stdout()))
    }

    /// Answers the next question, and returns it.
    pub(crate) fn answer(&mut self, answer: impl Into<Value>) -> Value {
        let mut asked = self.question();
        let operation = json!({"type": "answer", "id": asked["id"], "answer": answer.into()});
        writeln!(self.running.child.stdin.as_mut().unwrap(), "{operation}").unwrap();
        self.answered += 1;
        asked["question"].take()
    }

    /// Lets the run end, and checks that it asked nothing else.
    #[track_caller]
    pub(crate) fn finish(mut self, code: i32) {
        self.running.child.stdin.take();
        let events = self.running.wait().exits(code).lines();
        assert_eq!(events.iter().filter(|event| event["type"] == "question").count(), self.answered);
    }
}

#[test]
fn only_the_part_that_needs_it_asks_and_always_covers_the_next_like_it() {
    let commands = [
        "cd sub && git status 2>&1 | head",
        "git push origin main",
        "git push origin main:other",
        "git push --force origin main",
    ];
    let project = project(commands.map(shell).into_iter().chain([done()]));
    project.shell("mkdir sub; git -c user.name=a -c user.email=a@a commit -q --allow-empty -m x; git init -q --bare ../remote; git remote add origin ../remote");
    configure(&project, json!({"commandAllowlist": ["git status", "head"]}));
    let mut run = Attended::start(&project, &["--auto", "medium", "go"]);
    let asked = run.answer("always");
    assert_eq!([&asked["risk"], &asked["effects"][0]["command"]], ["high", commands[1]]);
    assert_has(asked["rule"].as_str().unwrap(), "git push");
    assert_has(&run.answer("deny")["effects"].to_string(), "--force");
    run.finish(4);
    let branches = project.shell("git -C ../remote branch --format '%(refname:short)'");
    assert_eq!(branches, "main\nother\n", "{:?}", project.results());
    assert_eq!(check(&project, &[], "cd sub && git push")["verdict"], "allow");

    configure(&project, json!({"commandAllowlist": ["git status", "head"], "commandDenylist": ["git push"]}));
    let checked = check(&project, &["--auto", "high"], "cd sub && git push");
    assert_eq!(checked["verdict"], "ask");
    assert_has(checked["rule"].as_str().unwrap(), "git push");
}

#[test]
fn an_edit_shows_its_diff_and_a_reason_reaches_the_model() {
    let edit = || Step::call("Edit", json!({"file_path": "a.txt", "old_str": "old", "new_str": "new"}));
    let project = project([edit(), edit(), shell("touch b"), done()]);
    project.write("a.txt", "old\n");
    let mut run = Attended::start(&project, &["go"]);
    assert_has(run.answer(json!({"text": "Explain first."}))["diff"].as_str().unwrap(), "-old\n+new");
    run.answer("approve");
    run.answer("deny");
    run.finish(4);
    assert_has(&project.results()[0], "Explain first.");
    assert_eq!(project.shell("cat *"), "new\n");
    assert!(!project.drover_home().join("settings.json").exists());
}

#[test]
fn scripts_and_subagents_ask_the_same_person() {
    let task = Step::call("Task", json!({"subagent_type": "worker", "prompt": "x"}));
    let project = project([
        script("await tools.Execute({command: 'touch a'})"),
        task,
        shell("touch b"),
        done(),
        done(),
    ]);
    let mut run = Attended::start(&project, &["go"]);
    assert!(run.answer("approve")["agent"].is_null());
    assert!(run.answer("approve")["agent"].is_string());
    run.finish(0);
    assert_eq!(project.shell("ls"), "a\nb\n");
}

#[test]
fn two_sessions_save_into_a_file_as_people_write_it() {
    let project = project([shell("git add ."), shell("git stash"), done(), done()]);
    let path = project.drover_home().join("settings.json");
    project.write(&path, "\u{feff}{\r\n  // mine\r\n  \"commandAllowlist\": [\"make\",],\r\n}\r\n");
    let mut runs = [(); 2].map(|()| {
        let run = Attended::start(&project, &["go"]);
        run.question();
        run
    });
    runs.iter_mut().for_each(|run| drop(run.answer("always")));
    runs.into_iter().for_each(|run| run.finish(0));
    assert!(project.read(&path).starts_with("\u{feff}{\r\n  // mine\r\n"));
    for command in ["make", "git add x", "git stash"] {
        assert_eq!(check(&project, &[], command)["verdict"], "allow", "{}", project.read(&path));
    }
}

#[test]
fn a_broken_file_is_reported_and_never_reset() {
    let project = project([shell("git add ."), shell("git add -A"), done()]);
    let mut run = Attended::start(&project, &["go"]);
    run.question();
    let (path, broken) = (project.drover_home().join("settings.json"), "{\n  \"model\": \n");
    project.write(&path, broken);
    run.answer("always");
    wait_until("the warning", || run.running.stderr().contains("for this session only"));
    run.finish(0);
    assert_eq!(project.read(&path), broken);
    assert_has(&project.exec(&["go"]).exits(2).stderr, "line");
}

#[test]
fn asking_needs_someone_to_ask() {
    assert_has(&project([]).exec(&["--ask", "go"]).exits(2).stderr, "needs a terminal");
}
