//! `/readiness`, `/readiness-fix` and `/wiki`.

use super::*;

#[test]
fn readiness_is_shown_and_mended_in_the_session() {
    let project = project([Step::text("Added one.")]);
    let terminal = open(&project, &[]);
    terminal.enter("/readiness-report").sees("To do next");
    terminal.enter("/readiness --min-level 5").sees("below 5");
    assert!(project.requests().is_empty());
    terminal.enter("/readiness-fix codeowners").sees("Added one.");
    crate::assert_has(&last_said(&project), "- codeowners: wants");
}

#[test]
fn the_wiki_takes_flags_and_subcommands() {
    let server = drover_testkit::ModelServer::answering(|request| crate::wiki::honest(1, request));
    let project = Project::new(env!("CARGO_BIN_EXE_drover"), server);
    crate::wiki::fill(&project, 1);
    configure(&project, json!({}));
    let terminal = open(&project, &[]);
    terminal.enter("/wiki check").sees("no wiki yet");
    terminal.enter("/wiki --max-budget-usd 0.000001").sees("the budget is spent");
    terminal.enter("/wiki").sees("Wrote 3 of the 4 pages");
    project.drover(&["wiki", "check"]).exits(0);
}
