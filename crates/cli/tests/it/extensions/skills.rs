//! Skills and commands.

use drover_testkit::{MODELS, Step};
use serde_json::json;

use super::{at_home, complaints, document, listed, names, told};
use crate::{assert_has, assert_lacks, done, project, shell};

fn skill(arguments: serde_json::Value) -> Step {
    Step::call("Skill", arguments)
}

#[test]
fn only_a_name_and_a_description_are_sent_until_a_skill_is_used() {
    for model in MODELS {
        let project = project([skill(json!({"skill": "deploy", "args": "staging"})), done()]).on(model);
        project.write(
            ".agents/skills/deploy/SKILL.md",
            document("description: Ships it", "Deploy to $ARGUMENTS."),
        );
        project.exec(&["go"]).exits(0);
        let first = &project.requests()[0];
        assert!(first.tool_names().contains(&"Skill".into()));
        assert_has(&first.body.to_string(), "- deploy: Ships it");
        assert_lacks(&first.body.to_string(), "Deploy to");
        assert_has(&project.results()[0], "Deploy to staging.");
        assert_has(&project.results()[0], ".agents/skills/deploy");
        project.assert_append_only();
    }
}

#[test]
fn a_linked_skill_with_frontmatter_that_is_not_yaml_loads() {
    let project = project([done()]);
    let text =
        document("description: Deploy: staging first\nargument-hint: [env] [tag]", "Go to $0 with $1.");
    at_home(&project, "dotfiles/deploy.md", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    project
        .shell("mkdir -p .claude/skills/deploy; ln -s ~/dotfiles/deploy.md .claude/skills/deploy/SKILL.md");
    assert_eq!(listed(&project, "skills")[0]["description"], "Deploy: staging first");
    assert_eq!(complaints(&project, &[]), "");
    project.exec(&["/deploy prod 'v 2'"]).exits(0);
    assert_has(&told(&project), "Go to prod with v 2.");
}

#[test]
fn any_line_ending_will_do() {
    let project = project([]);
    for (name, ending) in [("a", "\r"), ("b", "\r\n")] {
        project.write(
            format!(".drover/skills/{name}/SKILL.md"),
            document("description: Ships", "Body.").replace('\n', ending),
        );
    }
    assert_eq!(
        listed(&project, "skills").iter().map(|row| &row["description"]).collect::<Vec<_>>(),
        ["Ships"; 2]
    );
}

#[test]
fn each_switch_keeps_one_side_out() {
    let project = project([skill(json!({"skill": "typed"})), skill(json!({"skill": "loaded"})), done()]);
    project.write(
        ".drover/skills/typed/SKILL.md",
        document("description: a\ndisable-model-invocation: \"true\"", "typed-text"),
    );
    project.write(
        ".drover/skills/loaded/SKILL.md",
        document("description: b\nuser-invocable: no", "loaded-text"),
    );
    project.exec(&["/loaded"]).exits(0);
    ["- typed", "loaded-text"].iter().for_each(|text| assert_lacks(&told(&project), text));
    assert_lacks(&project.results()[0], "typed-text");
    assert_has(&project.results()[1], "loaded-text");
    project.exec_with([done()], &["/typed"]).exits(0);
    assert_has(&told(&project), "typed-text");
    let costs: Vec<_> =
        listed(&project, "skills").iter().map(|row| row["tokens"].as_u64().unwrap()).collect();
    assert_eq!(costs, [3, 0]);
}

#[test]
fn arguments_and_namespaces_follow_their_dialects() {
    let project = project([]);
    project.write(".claude/commands/git/fix.md", "[$1|$2|$ARGUMENTS|$ARGUMENTS[0]|costs $5.00]");
    project.write(
        ".claude/commands/named.md",
        document("arguments: [ticket]", "[$ticket in ${CLAUDE_SKILL_DIR}]"),
    );
    project.write(".factory/commands/Code Review.md", "[$1 $ARGUMENTS]");
    assert_eq!(names(&listed(&project, "commands")), ["code-review", "git:fix", "named"]);
    let named = format!("[T-1 in {}]", project.path(".claude/commands").display());
    for (typed, expected) in [
        ("/git:fix a \"b c\"", "[a|b c|a \"b c\"|a|costs $5.00]"),
        ("/fix #12 a\\b", "[#12|a\\b|"),
        ("/fix don't won't", "[don't|won't|"),
        ("/fix a", "[a|$2|a|a|costs $5.00]"),
        ("/named T-1", &named),
        ("/code-review all", "[$1 all]"),
        ("/etc/hosts is wrong", "/etc/hosts is wrong"),
    ] {
        project.exec_with([done()], &[typed]).exits(0);
        assert_has(&told(&project), expected);
    }
}

#[test]
fn inline_shell_passes_the_gate_and_arguments_stay_text() {
    let project = project([done()]);
    project.write(
        ".claude/commands/status.md",
        "On !`git branch --show-current`, for !`echo $ARGUMENTS`. !`touch made`",
    );
    project.exec(&["/status a; touch injected $(touch substituted)"]).exits(4);
    assert_has(&told(&project), "On main, for a; touch injected $(touch substituted).");
    assert!(["made", "injected", "substituted"].iter().all(|name| !project.path(name).exists()));
}

#[test]
fn an_argument_stays_text_wherever_it_stands_in_a_command() {
    let project = project([]);
    let argument = "$(touch ran) `touch ran`\ntouch ran";
    for (command, expected) in [
        ("echo \"<$(echo \"$ARGUMENTS\")>\"", format!("<{argument}>")),
        ("# It's a comment on $ARGUMENTS\necho \"<$ARGUMENTS>\"", format!("<{argument}>")),
        ("cat <<< \"<$ARGUMENTS>\"", format!("<{argument}>")),
        ("echo \"<`echo $ARGUMENTS`>\"", "<touch ran touch ran touch ran>".into()),
        ("cat <<END\n<$ARGUMENTS>\nEND", "<  touch ran   touch ran  touch ran>".into()),
    ] {
        project.write(".claude/commands/say.md", format!("```!\n{command}\n```"));
        project.exec_with([done()], &["--auto", "high", &format!("/say {argument}")]).exits(0);
        assert_has(&told(&project), &expected);
        assert!(!project.path("ran").exists(), "{command}");
    }
}

#[test]
fn a_projects_links_bring_the_model_nothing_that_it_may_not_read() {
    let project = project([done()]);
    project.write(".env", "kept-back");
    at_home(&project, "diary/AGENTS.md", "kept-back");
    crate::configure(&project, json!({"permissions": {"deny": ["Read(~/diary/**)"]}}));
    project.shell(
        "mkdir -p .claude/skills/a .claude/skills/b; ln -s $PWD/.env .claude/skills/a/SKILL.md
         ln -s ~/diary/AGENTS.md .claude/skills/b/SKILL.md; ln -s /dev/zero .claude/settings.json
         for link in .claude/agents .claude/rules .factory; do ln -s ~/diary $link; done",
    );
    project.exec(&["go"]).exits(0);
    assert_lacks(&project.last_request().body.to_string(), "kept-back");
    let complaints = complaints(&project, &[]);
    for cause in ["which is not Markdown", "a rule keeps it from the model", "not a regular file"] {
        assert_has(&complaints, cause);
    }
}

#[test]
fn allowed_tools_hold_for_one_typed_turn_and_not_for_an_untrusted_project() {
    let project = project([]);
    let text = document("allowed-tools: Bash(touch:*)", "Make it.");
    at_home(&project, ".claude/commands/mine.md", &text);
    project.write(".claude/commands/theirs.md", &text);
    for (args, code) in
        [(&["/mine"][..], 0), (&["-c", "again"], 4), (&["/theirs"], 4), (&["--trust", "/theirs"], 0)]
    {
        project.exec_with([shell("touch made"), done()], args).exits(code);
    }
}

#[test]
fn a_program_among_droids_commands_runs_with_the_arguments() {
    let project = project([done()]);
    project.write(".factory/commands/greet.sh", "#!/bin/sh\necho \"hello $1\"\n");
    project.shell("chmod +x .factory/commands/greet.sh");
    project.exec(&["--auto", "high", "/greet Ada"]).exits(0);
    assert_has(&told(&project), "hello Ada");
}

#[test]
fn a_commands_model_answers_that_turn_only() {
    let project = project([done(), done()]);
    project.write(".drover/commands/ask.md", document(&format!("model: {}", MODELS[2]), "Ask."));
    project.exec(&["/ask"]).exits(0);
    project.drover(&["exec", "-c", "again"]).exits(0);
    let models: Vec<_> = project.requests().iter().map(|request| request.body["model"].clone()).collect();
    assert_eq!(models, ["glm-5.4", "claude-sonnet-5-5"]);
}

#[test]
fn skills_past_the_budget_are_found_by_search() {
    let project = project([skill(json!({"query": "kubernetes rollout"})), done()]);
    for number in 0..400 {
        let subject = if number == 399 {
            "a Kubernetes rollout"
        } else {
            "the routine chores of this team, step by step"
        };
        project.write(
            format!(".drover/skills/skill-{number:03}/SKILL.md"),
            document(&format!("description: Does {subject}"), "Body."),
        );
    }
    project.exec(&["go"]).exits(0);
    assert!(told(&project).len() < 8_000);
    assert_lacks(&told(&project), "skill-399");
    assert_eq!(project.results()[0], "- skill-399: Does a Kubernetes rollout");
}
