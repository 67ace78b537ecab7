//! Instruction files, their imports, and rules.

use drover_testkit::Step;
use serde_json::json;

use super::{at_home, document, told};
use crate::{assert_has, assert_lacks, configure, done, project};

fn read(path: &str) -> Step {
    Step::call("Read", json!({"file_path": path}))
}

#[test]
fn the_personal_file_comes_first_and_each_text_comes_once() {
    let project = project([done()]);
    at_home(&project, ".drover/AGENTS.md", "personal-text");
    at_home(&project, ".claude/CLAUDE.md", "personal-text");
    project.write("AGENTS.md", "project-text, and see @docs/style.md but not `@docs/quoted.md`");
    project.write("CLAUDE.md", "@AGENTS.md");
    project.write("docs/style.md", "imported-text @../AGENTS.md");
    project.write("docs/quoted.md", "quoted-text");
    project.exec(&["go"]).exits(0);
    let told = told(&project);
    let places = ["personal-text", "project-text", "imported-text"]
        .map(|text| (told.matches(text).count(), told.find(text)));
    assert!(places.iter().all(|(count, _)| *count == 1) && places.is_sorted(), "{told}");
    assert_lacks(&told, "quoted-text");
}

#[test]
fn an_import_cannot_fetch_what_the_model_may_not_read() {
    let project = project([done()]);
    configure(&project, json!({"permissions": {"deny": ["Read(./.env)"]}}));
    at_home(&project, "key.txt", "outside-text");
    project.write(".env", "denied-text");
    project.write("AGENTS.md", "See @./.env and @~/key.txt too");
    let run = project.exec(&["go"]).exits(0);
    assert_eq!(run.stderr.matches("does not import").count(), 2, "{}", run.stderr);
    ["outside-text", "denied-text"].iter().for_each(|text| assert_lacks(&told(&project), text));
}

#[test]
fn a_subfolders_file_and_a_scoped_rule_arrive_at_the_first_touch_and_stay() {
    let project = project([read("top.txt"), read("api/a.py"), read("api/b.py"), done(), done()]);
    ["top.txt", "api/a.py", "api/b.py"].iter().for_each(|path| project.write(path, "x"));
    project.write("api/AGENTS.md", "api-text");
    project.write(".claude/rules/python.md", document("paths:\n  - \"**/*.py\"", "python-text"));
    project.write(".claude/rules/rust.md", document("paths: *.rs", "rust-text"));
    project.exec(&["go"]).exits(0);
    project.exec(&["-c", "again"]).exits(0);
    let counts = |text| {
        project
            .requests()
            .iter()
            .map(|request| request.body.to_string().matches(text).count())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [counts("api-text"), counts("python-text"), counts("rust-text")],
        [[0, 0, 1, 1, 1], [0, 0, 1, 1, 1], [0; 5]]
    );
    project.assert_append_only();
}

#[test]
fn a_rule_is_always_on_or_requested_by_its_description_or_typed() {
    let project = project([Step::call("Skill", json!({"skill": "sql"})), done(), done()]);
    project.write(".augment/rules/plain.md", "plain-text");
    project.write(".augment/rules/always.md", document("type: always_apply", "always-text"));
    project.write(
        ".augment/rules/sql.md",
        document("type: agent_requested\ndescription: For queries", "sql-text"),
    );
    project.write(".augment/rules/rare.md", document("type: manual", "manual-text"));
    project.exec(&["go"]).exits(0);
    ["plain-text", "always-text", "sql: For queries"]
        .iter()
        .for_each(|text| assert_has(&told(&project), text));
    ["sql-text", "manual-text", "always_apply"].iter().for_each(|text| assert_lacks(&told(&project), text));
    assert_has(&project.results()[0], "sql-text");
    project.exec(&["/rare"]).exits(0);
    assert_has(&told(&project), "manual-text");
}
