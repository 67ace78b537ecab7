//! What a user does to a mission on its way: answer, edit, steer, pause, re-plan and cancel.

use drover_testkit::{Daemon, Running, wait_until};

use super::*;

fn order(project: &Project, verb: &str, args: &[&str]) -> Run {
    project.drover(&[&["mission", verb, text(&status(project)["id"])], args].concat())
}

/// Its worker waits in a command until the user's `go` file is there.
fn held() -> Project {
    repository(|request| match part(request) {
        Part::Worker(_) => builds(
            request,
            "echo $$ > ~/worker; until [ -f ~/go ]; do sleep 0.05; done; echo hello > hello.txt",
        ),
        _ => honest(request),
    })
}

fn hold(project: &Project) -> (Running, u32) {
    configure(project, json!({"sandbox": {"enabled": false}}));
    let running = Running::start(&mut project.command(&starting(project, &["--plan", "../plan.md"])));
    (running, project.pid_in("../home/worker"))
}

#[test]
fn the_planner_interviews_and_its_plan_is_edited_and_approved() {
    let project = repository(|request| match part(request) {
        Part::Planner if !said(request).contains("In French") => {
            answer(json!({"questions": ["Which language?"], "plan": null}))
        }
        Part::Planner if !said(request).contains("not accepted") => {
            answer(json!({"questions": [], "plan": plan_of(&["hello", "hello"])}))
        }
        _ => honest(request),
    });
    let mission = project.drover(&starting(&project, &["--ask", "Greet."])).exits(0).json();
    assert_eq!(
        (text(&mission["state"]), &mission["questions"]),
        ("awaiting_input", &json!(["Which language?"]))
    );
    assert_has(&order(&project, "resume", &[]).exits(2).stderr, "waits for answers");

    let mission = order(&project, "steer", &["In French.", "--json"]).exits(0).json();
    assert_eq!(mission["state"], "awaiting_approval");
    assert_has(&said(&project.last_request()), "two features are called hello");
    project.assert_append_only();

    let (file, plan) = (text(&mission["plan_file"]), text(&mission["plan"]));
    project.write(file, format!("{plan}### bye\n"));
    assert_has(&order(&project, "resume", &[]).exits(2).stderr, "bye does not say when it is done");
    project.write(file, format!("\u{feff}{plan}### Bye\ncheck: test -f bye.txt\n").replace('\n', "\r\n"));
    assert_has(&order(&project, "resume", &[]).exits(0).stdout, "✓ bye  1 of 1 check(s)");
}

#[test]
fn a_pause_stops_the_worker_and_its_session_goes_on_with_the_users_words() {
    let project = held();
    let (running, pid) = hold(&project);
    wait_until("the call to show", || {
        status(&project)["workers"][0]["doing"].to_string().contains("Execute")
    });
    order(&project, "pause", &[]).exits(0);
    assert_eq!(running.wait().exits(130).json()["reason"], "you paused it");
    assert!(!drover_testkit::is_alive(pid));

    order(&project, "steer", &["Use tabs."]).exits(0);
    project.write("../home/go", "");
    order(&project, "resume", &["--detach"]).exits(0);
    wait_until("the mission's end", || status(&project)["state"] == "completed");
    let asked = asked_of(&project, &hello());
    assert_eq!(asked[1].extends(&asked[0]), Ok(()));
    assert_has(&said(&asked[1]), "Use tabs.");
    assert_eq!(features(&status(&project))[0]["sessions"].as_array().unwrap().len(), 1);
}

#[test]
fn a_running_worker_hears_the_user() {
    let project = held();
    let (running, _) = hold(&project);
    order(&project, "steer", &["Use tabs."]).exits(0);
    wait_until("the words to arrive", || {
        project.shell("grep -rl 'Use tabs' ~/.drover/sessions || true").contains("log")
    });
    project.write("../home/go", "");
    running.wait().exits(0);
    assert_has(&said(&asked_of(&project, &hello())[1]), "Use tabs.");
}

#[test]
fn a_killed_mission_shows_as_paused_and_a_cancelled_one_keeps_unmerged_work() {
    let project = held();
    let (running, pid) = hold(&project);
    let elapsed = || status(&project)["elapsed_ms"].as_u64().unwrap();
    for _ in 0..3 {
        let before = elapsed();
        wait_until("the clock to move during the command", || elapsed() > before);
    }
    drop(running);
    wait_until("the worker's command to end", || !drover_testkit::is_alive(pid));
    assert_eq!(status(&project)["reason"], "its process has ended");
    assert_has(&order(&project, "cancel", &[]).exits(0).stdout, "nothing merged. Unfinished work stays in");
    assert_has(&order(&project, "resume", &[]).exits(2).stderr, "was cancelled");
    assert_has(&project.shell("git worktree list"), "/hello ");
}

#[test]
fn one_budget_covers_every_agent() {
    let project = repository(|request| honest(request).with_usage(100_000, 0));
    let mission = start(&project, &["--max-budget-usd", "0.01"]).exits(3).json();
    let each = mission["cost_usd"].as_f64().unwrap();
    assert_eq!((text(&mission["reason"]), project.requests().len()), ("the budget is spent", 1));
    assert_has(&order(&project, "resume", &[]).exits(2).stderr, "a larger --max-budget-usd");

    let mission = order(&project, "resume", &["--json", "--max-budget-usd", "100"]).exits(0).json();
    assert!((mission["cost_usd"].as_f64().unwrap() - each * project.requests().len() as f64).abs() < 1e-9);
}

#[test]
fn a_replan_keeps_what_is_done_and_the_users_own_commits() {
    let project = repository(|request| match part(request) {
        Part::Planner => answer(json!({"questions": [], "plan": plan_of(&["hello", "bye"])})),
        _ => honest(request),
    });
    let branch = text(&start(&project, &[]).exits(0).json()["branch"]).to_owned();
    assert_eq!(
        order(&project, "replan", &["Say bye too.", "--json"]).exits(0).json()["state"],
        "awaiting_approval"
    );
    assert_has(&said(&project.last_request()), "Keep them, with their ids\n\nhello");

    project.shell(&format!("git checkout -q {branch} && touch mine && git add mine && git commit -qm Mine"));
    assert_has(&order(&project, "resume", &[]).exits(1).stdout, "checked out, so it cannot move");
    project.shell("git checkout -q main");
    order(&project, "resume", &[]).exits(0);
    assert_eq!(
        project.shell(&format!("git log --format=%s {branch}")),
        "Build bye\nMine\nBuild hello\nStart\n"
    );
    assert_eq!(asked_of(&project, &hello()).len(), 2);
}

#[test]
fn only_a_manager_sees_and_orders_missions_over_http() {
    let project = repository(honest);
    let id =
        text(&project.drover(&starting(&project, &["--ask", "Greet."])).exits(0).json()["id"]).to_owned();
    let daemon = Daemon::start(&project, &[]);
    let [member, manager] =
        ["member", "manager"].map(|role| format!("Authorization: Bearer {}", project.token(role, role)));
    for (headers, code) in [(&[][..], 401), (&[member.as_str()], 403), (&[manager.as_str()], 200)] {
        assert_eq!(daemon.status_of("/api/v1/missions", headers), code);
        let (posted, _) =
            daemon.post(&format!("/api/v1/missions/{id}/orders"), headers, r#"{"type": "resume"}"#);
        assert_eq!(posted, code);
    }
    wait_until("the mission's end", || status(&project)["state"] == "completed");
}
