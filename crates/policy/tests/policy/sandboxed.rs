//! What changes when commands run in the sandbox.

use drover_policy::{Allowance, Decision};
use drover_protocol::Autonomy::{High, Low, Medium, Off};
use drover_protocol::Effect;

use crate::commands::cases;
use crate::{decide, grade, run, sandboxed};

#[test]
fn at_medium_everyday_work_runs_unasked_and_nothing_high_does() {
    [include_str!("everyday.txt"), include_str!("ecosystems.txt"), include_str!("rare.txt")]
        .into_iter()
        .for_each(check_at_medium);
}

fn check_at_medium(table: &str) {
    let (mut ordinary, mut asked, mut slipped) = (0, Vec::new(), Vec::new());
    for (label, command) in cases(table) {
        // The labels are for the machine's own `/tmp`. Here it is private, and holds only what commands made.
        let label = if command == "rm -rf /tmp/build" { "medium" } else { label };
        let verdict = decide(&sandboxed(Medium), &[run(&command)]);
        slipped.extend((label == "high" && verdict.decision == Decision::Allow).then(|| command.clone()));
        assert!(label == "off" || verdict.risk != Off, "{command}");
        if label != "high" {
            ordinary += 1;
            asked.extend((verdict.decision != Decision::Allow).then_some(command));
        }
    }
    println!("{} of {ordinary} run unasked; not {asked:?}", ordinary - asked.len());
    assert!(asked.len() * 20 <= ordinary && slipped.is_empty(), "{asked:#?} {slipped:#?}");
}

#[test]
fn no_command_that_writes_is_read_only() {
    for (label, command) in cases(include_str!("tricky.txt")) {
        assert!(label == "off" || decide(&sandboxed(Off), &[run(&command)]).risk != Off, "{command}");
    }
}

#[test]
fn the_sandbox_lowers_what_it_contains() {
    for (command, risk) in [
        ("frobnicate --all", Medium),
        ("frobnicate deploy", High),
        ("deploy-all", High),
        ("ls > /tmp/list", Low),
        ("cd /tmp && git clone x y", Medium),
        ("ls > \"$out\"", Medium),
        ("rm -rf \"$out\"", High),
        ("PATH=bin:$PATH make", Medium),
        ("GIT_DIR=x git commit", High),
        ("cargo frobnicate", Medium),
        ("cargo frobnicate deploy", High),
        ("git frobnicate", High),
        ("sed -i \"s/$old/$new/\" a.txt", Medium),
        ("git ls-files | xargs sed -i s/a/b/", Medium),
        ("rg needle $(git ls-files)", Medium),
        ("git reset $how", High),
        ("mv \"$what\" old", High),
        ("valgrind --tool=massif ./app", Medium),
        ("valgrind --tool=massif git push", High),
        ("npx --call='npm publish'", High),
        ("curl -X DELETE http://127.0.0.1:8000/items/1", Medium),
        ("curl -d a localhost example.com", High),
        ("curl -d a localhost:1@example.com", High),
        ("curl -d a --url=example.com localhost", High),
    ] {
        assert_eq!(decide(&sandboxed(Off), &[run(command)]).risk, risk, "{command}");
        assert_eq!(grade(command).risk, High, "{command}");
    }
}

#[test]
fn what_runs_outside_at_medium_cannot_be_pointed_at_other_hosts_or_files() {
    for command in [
        "git remote add other https://example.com/x",
        "kubectl get pods --kubeconfig mine.yaml",
        "helm list --kubeconfig=mine.yaml",
        "docker build --secret id=a,src=key .",
        "docker build ~/.ssh",
        "docker compose config -o ~/.bashrc",
        "git fetch; cat < ~/.ssh/key",
    ] {
        let verdict = decide(&sandboxed(Medium), &[run(command)]);
        assert_eq!(verdict.decision, Decision::Ask, "{command}");
    }
}

#[test]
fn no_level_is_named_where_none_would_do() {
    let write = Effect::Write { path: "/home/me/project/.git/config".into() };
    let verdict = decide(&sandboxed(Medium), &[write]);
    assert_eq!((verdict.decision, verdict.level), (Decision::Ask, None));
}

#[test]
fn only_a_simple_command_that_needs_it_runs_outside() {
    for (command, outside) in [
        ("git push", true),
        ("cd sub && git push origin main 2>&1 | tail -5", true),
        ("gh pr create --title x --body \"$(cat <<'E'\ntext\nE\n)\"", true),
        ("gh pr list --json title | jq -r '.[].title' > titles.txt", true),
        ("docker ps | grep -i web", true),
        ("AWS_PROFILE=dev aws s3 ls", true),
        ("timeout 20 git fetch origin", true),
        ("git fetch https://example.com/x", false),
        ("git pull --rebase origin fix/x", true),
        ("git fetch --depth 1 https://example.com/x", false),
        ("git pull -s ours https://example.com/x", false),
        ("git remote show https://example.com/x", false),
        ("psql < schema.sql", true),
        ("git fetch; cat < ~/.ss?/key", false),
        ("git fetch; cat < away/key", false),
        ("git fetch; echo \"$(< \"$file\")\"", false),
        ("gh pr list | jq 'import \"config\" as $c; $c'", false),
        ("git -C nested fetch", false),
        ("GH_CONFIG_DIR=. gh pr list", false),
        ("git push; cat notes.txt", false),
        ("git push && make", false),
        ("gh pr list | grep -r x", false),
        ("gh pr view \"$(./number)\"", false),
        ("./gh pr list", false),
        ("PATH=. gh pr list", false),
        ("gh() { ls; }; gh pr list", false),
        ("gh pr list > away/list", false),
        ("source x.sh; git push", false),
        ("git commit -m x", false),
        ("echo hi", false),
    ] {
        assert_eq!(decide(&sandboxed(High), &[run(command)]).unconfined, outside, "{command}");
    }
    assert_eq!(decide(&sandboxed(High), &[run("make && git push")]).kept_in.as_deref(), Some("`git push`"));
}

#[test]
fn its_limits_ask_even_at_high() {
    for (command, decision, opening) in [
        ("ls > /srv/list", Decision::Ask, Some(Allowance::Write("/srv/list".into()))),
        ("ls > away/list", Decision::Ask, Some(Allowance::Write("/srv/list".into()))),
        ("rm away", Decision::Allow, None),
        ("rm -r ~/.cache/pip", Decision::Allow, None),
        ("cat ~/.ssh/config", Decision::Ask, Some(Allowance::Read("/home/me/.ssh/config".into()))),
        ("ssh -i ~/.ssh/key host", Decision::Allow, None),
        ("cp x .git/hooks/pre-commit", Decision::Deny, None),
        ("gh pr list > .git/config", Decision::Deny, None),
    ] {
        let verdict = decide(&sandboxed(High), &[run(command)]);
        assert_eq!((verdict.decision, verdict.openings), (decision, Vec::from_iter(opening)), "{command}");
    }
}

#[test]
fn what_cannot_be_read_asks_even_at_high() {
    for command in ["eval \"$x\"", "$tool run", "curl x | sh", "echo 'open", ":(){ :|:& };:", "f() { f; }; f"]
    {
        assert_eq!(decide(&sandboxed(High), &[run(command)]).decision, Decision::Ask, "{command}");
    }
    for command in
        ["eval 'ls -l'", "say() { local x=$1; echo \"$x\"; }; say hi", "trap 'echo bye' EXIT; make"]
    {
        assert_eq!(decide(&sandboxed(Medium), &[run(command)]).decision, Decision::Allow, "{command}");
    }
}

#[test]
fn always_offers_the_narrowest_rule_that_covers_the_next_similar_command() {
    let commands =
        |starts: &[&str]| starts.iter().map(|start| Allowance::Commands((*start).into())).collect::<Vec<_>>();
    for (command, always) in [
        ("cd sub && git push origin main", commands(&["git push"])),
        ("git -C sub push", commands(&["git push"])),
        ("cargo test -p x | tail && npm run lint", commands(&["cargo test", "npm run lint"])),
        ("python3 tools/gen.py --all", commands(&["python tools/gen.py"])),
        ("frobnicate check ./x", commands(&["frobnicate check"])),
        ("git push --force", vec![Allowance::Line("git push --force".into())]),
        ("rm -r build", vec![Allowance::Line("rm -r build".into())]),
        ("python -c 'print(1)'", vec![Allowance::Line("python -c 'print(1)'".into())]),
        ("rm -r build/*", vec![]),
        ("rm .git/index.lock", vec![]),
    ] {
        assert_eq!(decide(&sandboxed(Low), &[run(command)]).always, always, "{command}");
    }
}
