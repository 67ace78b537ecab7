//! A mission from its interview to its end, without leaving the interface.

use super::*;
use crate::missions::{Part, answer, honest, part, repository, said};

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
    terminal.enter("French").sees("grep -q hello hello.txt").sees("Go ahead with this plan?");
    terminal.press("1").sees("is running, even if you leave");
    terminal.enter("/missions").sees("Start a new one").press("1").sees("Watch it").press("1");
    terminal.sees("Mission Control").sees("● work hello").sees("Execute until").sees("0 of 1 feature");
    project.write("../home/go", "");
    terminal.sees("Greetings  complete").sees("✓ grep -q hello hello.txt");
    terminal.press("q").sees("is complete, on the branch drover/mission-");
}
