//! How grades become decisions, and what a verdict says.

use drover_policy::{Decision, Policy};
use drover_protocol::Autonomy::{High, Low, Medium, Off};
use drover_protocol::Effect;

use crate::{decide, grade, policy, run};

#[test]
fn a_write_is_graded_by_its_place() {
    for (path, risk) in [
        ("/home/me/project/src/a.rs", Low),
        ("/home/me/project/.gitignore", Low),
        ("/home/me/project/.github/ci.yml", Low),
        ("/home/me/project/.git/hooks/pre-commit", High),
        ("/home/me/project/vendor/lib/.GIT/config", High),
        ("/home/me/project/.drover/settings.json", High),
        ("/home/me/project/.var/state/log", High),
        ("/home/me/project/../other", High),
        ("/home/me/project-old/a", High),
    ] {
        assert_eq!(decide(&policy(), &[Effect::Write { path: path.into() }]).risk, risk, "{path}");
        assert_eq!(decide(&policy(), &[Effect::Read { path: path.into() }]).risk, Off, "{path}");
    }
}

#[test]
fn a_call_runs_from_the_level_of_its_riskiest_effect() {
    let effects = [run("ls"), run("cargo test"), run("touch a")];
    for (autonomy, decision) in
        [(Off, Decision::Ask), (Low, Decision::Ask), (Medium, Decision::Allow), (High, Decision::Allow)]
    {
        assert_eq!(decide(&Policy { autonomy, ..policy() }, &effects).decision, decision);
    }
    assert_eq!(decide(&policy(), &[]).decision, Decision::Allow);
}

#[test]
fn skipping_permissions_allows_but_still_grades() {
    let verdict = decide(&Policy { skip_permissions: true, ..policy() }, &[run("git push")]);
    assert_eq!((verdict.decision, verdict.risk, verdict.independent), (Decision::Allow, High, false));
}

#[test]
fn a_shell_outside_the_workspace_may_only_read() {
    let elsewhere = |command: &str| {
        decide(&policy(), &[Effect::Run { command: command.into(), cwd: "/srv".into() }]).risk
    };
    assert_eq!(["ls", "touch a", "make", "touch ~/project/a"].map(elsewhere), [Off, High, High, Low]);
}

#[test]
fn only_reads_that_stay_put_are_independent() {
    for (command, independent) in [
        ("git status | head", true),
        ("(cd src && ls)", true),
        ("cd /home/me/project && ls", true),
        ("bash -c 'cd src; ls'", true),
        ("cd src && ls", false),
        ("for d in a b; do cd $d; done", false),
        ("touch a", false),
    ] {
        assert_eq!(grade(command).independent, independent, "{command}");
    }
}

#[test]
fn the_rule_names_the_cause() {
    for (command, rule) in [
        ("cd sub && git push", "`git push` changes a remote"),
        ("ls > /etc/list", "a redirect writes `/etc/list`, outside the workspace"),
        ("git reset --har", "`git reset` is given `--hard`"),
        ("frobnicate", "`frobnicate` is not a program that drover knows"),
        ("PATH=. ls", "setting `PATH` changes what runs"),
        ("echo 'open", "the command has broken or unusual syntax, which drover cannot read"),
    ] {
        assert_eq!(grade(command).rule, rule);
    }
}
