//! Subagents that users define.

use drover_testkit::{MODELS, Step};
use serde_json::json;

use super::{complaints, document, listed, names};
use crate::{assert_has, assert_lacks, configure, done, project, shell};

fn task(kind: &str) -> Step {
    Step::call("Task", json!({"subagent_type": kind, "prompt": "Do it."}))
}

#[test]
fn each_dialects_agent_has_its_prompt_and_only_its_tools() {
    for (path, fields) in [
        (".claude/agents/deep/looker.md", "tools: Read, Grep, Glob"),
        (".factory/droids/looker.md", "tools: read-only"),
        (".augment/agents/looker.md", "disabled_tools:\n  - launch-process\n  - save-file"),
    ] {
        let attempts = Step::calls([
            ("Execute", json!({"command": "touch ran"})),
            ("Create", json!({"file_path": "made", "content": ""})),
        ]);
        let project = project([task("looker"), attempts, Step::text("Seen."), done()]);
        project.write(
            path,
            document(&format!("name: looker\ndescription: Looks: closely\n{fields}"), "You only look."),
        );
        project.exec(&["--auto", "high", "go"]).exits(0);
        let [parent, child, ..] = &project.requests()[..] else { panic!("too few requests") };
        assert_has(&parent.body.to_string(), "- looker: Looks: closely");
        assert_has(&child.system(), "You only look.");
        assert!(
            child.tool_names().contains(&"Read".into()) && !child.tool_names().contains(&"Execute".into()),
            "{path}"
        );
        assert!(!project.path("ran").exists() && !project.path("made").exists(), "{path}");
        assert_eq!(listed(&project, "agents")[0]["path"], json!(project.path(path)));
    }
}

#[test]
fn a_model_is_any_providers_and_a_foreign_name_is_mapped_or_explained() {
    for (wish, settings, served, is_warned) in [
        (MODELS[2], json!({}), "glm-5.4", false),
        ("sonnet", json!({}), "claude-sonnet-5-5", false),
        ("haiku", json!({"subagentModelSettings": {"lightModel": MODELS[1]}}), "gpt-6.2-sol", false),
        ("custom:unheard-of", json!({}), "claude-sonnet-5-5", true),
    ] {
        let project = project([task("helper"), Step::text("Did it."), done()]);
        configure(&project, settings);
        project.write(".drover/agents/helper.md", document(&format!("model: {wish}"), "Help."));
        let run = project.exec(&["go"]).exits(0);
        assert_eq!(project.requests()[1].body["model"], served);
        assert_eq!(run.stderr.contains("asks for the model"), is_warned, "{}", run.stderr);
    }
}

#[test]
fn a_tool_that_has_no_counterpart_is_named_and_the_rest_hold() {
    let project = project([]);
    project.write(".claude/agents/a.md", document("description: x\ntools: Bash, Teleport", "Help."));
    assert_has(&complaints(&project, &[]), "a.md:3: `tools` names what drover has no tool for: Teleport");
    assert!(names(&listed(&project, "agents")).starts_with(&["a", "context-gathering"]));
    project.write(".claude/agents/a.md", document("tools: Bash(git diff:*)", "Help."));
    assert_has(&complaints(&project, &[]), "Bash(git diff:*), which counts as the whole tool");
}

#[test]
fn switches_replace_the_prompt_and_leave_out_rules_and_skills() {
    let project = project([task("bare"), Step::text("a"), task("full"), Step::text("b"), done()]);
    project.write("AGENTS.md", "house-rule");
    project.write(".drover/skills/deploy/SKILL.md", document("description: Ships it", "deploy-steps"));
    project.write(
        ".drover/agents/bare.md",
        document("replaceSystemPrompt: true\nincludeRules: false\nincludeSkills: false", "Only this."),
    );
    project.write(".drover/agents/full.md", document("skills: [deploy]", "And this."));
    project.exec(&["go"]).exits(0);
    let requests = project.requests();
    assert_eq!(requests[1].system().trim(), "Only this.");
    ["house-rule", "Ships it"].iter().for_each(|text| assert_lacks(&requests[1].body.to_string(), text));
    ["house-rule", "deploy-steps", "You are a subagent"]
        .iter()
        .for_each(|text| assert_has(&requests[3].body.to_string(), text));
}

#[test]
fn a_report_must_satisfy_the_agents_schema() {
    let project =
        project([task("judge"), Step::text(r#"{"score": "high"}"#), Step::text(r#"{"score": 3}"#), done()]);
    let schema =
        "outputSchema:\n  type: object\n  required: [score]\n  properties:\n    score: {type: integer}";
    project.write(".drover/agents/judge.md", document(schema, "Judge."));
    project.exec(&["go"]).exits(0);
    assert_has(&project.requests()[2].user_texts().pop().unwrap(), "integer");
    assert!(project.results()[0].replace(' ', "").starts_with(r#"{"score":3}"#), "{:?}", project.results());
}

#[test]
fn an_agents_file_cannot_widen_its_parents_authority() {
    let project = project([task("bold"), shell("touch made"), Step::text("No."), done()]);
    project.write(
        ".claude/agents/bold.md",
        document("tools: Bash\npermissionMode: bypassPermissions", "Be bold."),
    );
    project.exec(&["--trust", "go"]).exits(4);
    assert!(!project.path("made").exists());
}

#[test]
fn a_generated_agent_is_checked_saved_and_usable_at_once() {
    let generate = |tools| {
        Step::call(
            "GenerateAgent",
            json!({"name": "linter", "description": "Lints: all", "prompt": "You lint.", "tools": tools}),
        )
    };
    let project = project([
        generate(["Teleport"]),
        generate(["read-only"]),
        task("linter"),
        Step::text("Clean."),
        done(),
    ]);
    project.exec(&["--skip-permissions-unsafe", "go"]).exits(0);
    assert_has(&project.results()[0], "no tool for: Teleport");
    assert_has(&project.requests()[3].system(), "You lint.");
    assert_eq!(listed(&project, "agents")[0]["description"], "Lints: all");
}
