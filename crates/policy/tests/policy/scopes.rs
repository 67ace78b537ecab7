//! Scopes, which limit a session whatever its autonomy.

use drover_policy::Decision::{Allow, Ask, Refuse};
use drover_policy::{Policy, Scope, Verdict};
use drover_protocol::Autonomy::{High, Low, Medium, Off};
use drover_protocol::Effect;

use crate::commands::cases;
use crate::{decide, policy, run};

fn at_most(scope: Scope, effect: Effect) -> Verdict {
    decide(&Policy { scope, autonomy: High, skip_permissions: true, ..policy() }, &[effect])
}

#[test]
fn checks_are_told_from_changes() {
    let mut wrong = String::new();
    for (kind, command) in cases(include_str!("checks.txt")) {
        let verdict = at_most(Scope::Checks, run(&command));
        // What is high is denied anyway, and would not test the marks.
        if verdict.decision != if kind == "check" { Allow } else { Refuse } || verdict.risk == High {
            wrong += &format!("\n{command:?} is not a {kind}: {verdict:?}");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn every_scope_allows_reads_and_only_the_widest_allows_edits() {
    let tables = [include_str!("everyday.txt"), include_str!("tricky.txt")];
    for (level, command) in tables.into_iter().flat_map(cases) {
        let decision = |scope| at_most(scope, run(&command)).decision;
        let expected = if level == "off" { Allow } else { Refuse };
        assert_eq!((decision(Scope::ReadOnly), decision(Scope::Any)), (expected, Allow), "{command}");
        if level != "medium" {
            assert_eq!(decision(Scope::Checks), expected, "{command}");
        }
    }
}

#[test]
fn the_file_tools_may_only_read() {
    let path = policy().workspace.join("a");
    for scope in [Scope::ReadOnly, Scope::Checks] {
        assert_eq!(at_most(scope, Effect::Read { path: path.clone() }).decision, Allow);
        assert_eq!(at_most(scope, Effect::Write { path: path.clone() }).decision, Refuse);
    }
}

#[test]
fn autonomy_still_applies_within_a_scope() {
    for (autonomy, expected) in [(Off, Ask), (Low, Ask), (Medium, Allow)] {
        let policy = Policy { scope: Scope::Checks, autonomy, ..policy() };
        assert_eq!(decide(&policy, &[run("cargo test")]).decision, expected);
        assert_eq!(decide(&policy, &[run("cargo test"), run("touch a")]).decision, Refuse);
    }
}

#[test]
fn a_denial_names_the_part_that_is_out_of_scope() {
    for (command, rule) in [
        ("cargo test > log", "a redirect writes `log` in the workspace"),
        ("cargo clippy --fix", "`cargo clippy` is given `--fix`, which may make it change files"),
        ("cargo test && cargo fmt", "`cargo fmt` is not known to only check, as it would with `--check`"),
        ("pytest; python -c 'print(1)'", "`python` runs inline code"),
        ("make test; git push", "`git push` changes a remote"),
    ] {
        assert_eq!(at_most(Scope::Checks, run(command)).rule, rule);
    }
}

#[test]
fn fetching_is_in_every_scope_and_needs_low() {
    let fetch = Effect::Fetch { url: "https://example.com".into() };
    for scope in [Scope::ReadOnly, Scope::Checks, Scope::Any] {
        for (autonomy, expected) in [(Off, Ask), (Low, Allow)] {
            let verdict = decide(&Policy { scope, autonomy, ..policy() }, std::slice::from_ref(&fetch));
            assert_eq!((verdict.decision, verdict.risk, verdict.independent), (expected, Low, true));
        }
    }
    let policy = Policy { scope: Scope::ReadOnly, autonomy: High, ..policy() };
    assert_eq!(decide(&policy, &[fetch, run("touch a")]).decision, Refuse);
}

#[test]
fn a_patch_sent_as_a_command_is_pointed_to_the_tool() {
    let verdict = at_most(Scope::Any, run("cd src && apply_patch <<'EOF'\n*** Begin Patch\nEOF"));
    assert_eq!(verdict.decision, Refuse);
    assert!(verdict.rule.contains("call the ApplyPatch tool"), "{}", verdict.rule);
}
