//! A mission from its interview to its end, without leaving the interface.

use super::*;
use crate::missions::{Part, answer, honest, part, plan_of, repository, said, status};

#[test]
fn a_mission_is_planned_approved_and_watched() {
    let project = repository(|request| match part(request) {
        Part::Planner if !said(request).contains("French") => {
            answer(json!({"questions": ["Which language?"], "plan": null}))
        }
        Part::Worker(_) if request.tool_results().is_empty() => {
            crate::shell("until [ -f ~/go ]; do sleep 0.05; done")
        }
        _ => honest(request),
    });
    configure(&project, json!({}));
    let terminal = open(&project, &["--auto", "high"]);
    terminal.enter("/mission Greet.").sees("Which language?").sees("Your answers");
    terminal.enter("French").sees("grep -q hello hello.txt").sees("the plan for \"Greetings\"?");
    terminal.press("1").sees("is running, even if you leave");
    terminal.enter("/missions").sees("Start a new one").press("1").sees("Watch it").press("1");
    terminal.sees("Mission Control").sees("● work hello").sees("Execute until").sees("0 of 1 feature");
    project.write("../home/go", "");
    terminal.sees("Greetings  complete").sees("✓ grep -q hello hello.txt");
    terminal.press("q").sees("is complete, on the branch drover/mission-");
}

#[test]
fn a_plan_that_was_revised_elsewhere_is_not_approved_unseen() {
    let project = repository(|request| match part(request) {
        Part::Planner if said(request).contains("Say bye") => {
            answer(json!({"questions": [], "plan": plan_of(&["bye"])}))
        }
        _ => honest(request),
    });
    configure(&project, json!({}));
    let terminal = open(&project, &["--auto", "high"]);
    terminal.enter("/mission Greet.").sees("hello.txt").sees("Approve it");
    terminal.enter("/new").sees("New session").sees("Approve it");
    let id = status(&project)["id"].as_str().unwrap().to_owned();
    project.drover(&["mission", "steer", &id, "Say bye"]).exits(0);
    drover_testkit::wait_until("the new plan", || status(&project)["plan"].to_string().contains("bye.txt"));
    terminal.press("1").sees("revised since you saw it");
    assert_eq!(status(&project)["state"], "awaiting_approval");
}
