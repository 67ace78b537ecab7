//! `/readiness`, `/readiness-fix` and `/wiki`.

use super::*;

#[test]
fn readiness_is_shown_and_mended_in_the_session() {
    let project = project([Step::text("Added one.")]);
    let terminal = open(&project, &[]);
    terminal.enter("/readiness-report").sees("Next, which");
    terminal.enter("/readiness-fix codeowners").sees("Added one.");
    crate::assert_has(&last_said(&project), "- codeowners: wants");
}

#[test]
fn a_wiki_is_written_beside_the_session() {
    let server = drover_testkit::ModelServer::answering(|request| crate::wiki::honest(1, request));
    let project = Project::new(env!("CARGO_BIN_EXE_drover"), server);
    crate::wiki::fill(&project, 1);
    configure(&project, json!({}));
    open(&project, &[]).enter("/wiki").sees("Wrote 3 of the 4 pages");
    project.drover(&["wiki", "check"]).exits(0);
}
