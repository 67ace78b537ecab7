//! `drover review`, with real git and a scripted model.

mod forges;

use std::sync::atomic::{AtomicBool, Ordering};

use drover_testkit::{Project, Recorded, Run, Step, wait_until};
use serde_json::{Value, json};

use crate::missions::{answer, repository, said};
use crate::{assert_has, assert_lacks, configure};

const BEFORE: &str = "def mean(xs):\n    if not xs:\n        return 0\n    return sum(xs) / len(xs)\n";
const AFTER: &str = "def mean(xs):\n    total = sum(xs)\n    return total / len(xs)\n";
const DIVIDES: &str = "An empty list divides by zero";

fn candidate(path: &str, line: u32, quote: &str, title: &str) -> Value {
    json!({"path": path, "side": "new", "line": line, "end_line": line, "quote": quote, "priority": "P2",
        "category": "correctness", "title": title, "body": "It raises.", "fix": "Return 0."})
}

fn division() -> Value {
    candidate("stats.py", 3, "return total / len(xs)", DIVIDES)
}

fn is_finder(request: &Recorded) -> bool {
    request.system().contains("You are looking for defects")
}

fn shown(request: &Recorded) -> Vec<String> {
    said(request).lines().filter_map(|line| serde_json::from_str(line.strip_prefix("## ")?).ok()).collect()
}

fn reading(paths: Vec<String>, findings: &[Value]) -> Step {
    let files: Vec<_> = paths.iter().map(|path| json!({"path": path, "checked": "Its edges."})).collect();
    answer(json!({"files": files, "findings": findings}))
}

/// Finds these, and refutes those whose title has "false" in it.
fn reviewer(request: &Recorded, findings: &[Value]) -> Step {
    if is_finder(request) {
        return reading(shown(request), findings);
    }
    let stands = !said(request).contains("is false");
    answer(
        json!({"reason": "I followed it.", "path": "stats.py", "quote": "def mean(xs):", "stands": stands, "priority": "P1"}),
    )
}

/// `stats.py` is changed, and not committed.
fn changed(model: impl FnMut(&Recorded) -> Step + Send + 'static) -> Project {
    let project = repository(model);
    project.write("stats.py", BEFORE);
    project.shell("git add . && git commit -qm Mean");
    project.write("stats.py", AFTER);
    project
}

fn review(project: &Project, args: &[&str]) -> Run {
    project.drover(&[&["review", "--model", &project.model], args].concat())
}

fn column(rows: &Value, key: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap().into()).collect()
}

#[test]
fn only_what_is_in_the_diff_and_survives_a_second_session_is_reported() {
    let findings = [
        division(),
        candidate("stats.py", 3, "total / len(xs)", "Empty list divides by zero"),
        candidate("stats.py", 2, "total = sum(xs)", "This one is false"),
        candidate("ghost.py", 1, "x", "An invented path"),
        candidate("stats.py", 90, "x", "An invented line"),
        candidate("stats.py", 2, "eval(xs)", "An invented quote"),
        candidate("stats.py", 1, "def mean(xs):", "An unchanged line"),
    ];
    let project = changed(move |request| reviewer(request, &findings));
    let report = review(&project, &["-o", "json"]).exits(0).json();
    assert_eq!(column(&report["findings"], "title"), [DIVIDES]);
    assert_eq!(report["findings"][0]["priority"], "P1");
    assert_eq!(
        column(&report["dropped"], "why"),
        ["invented", "invented", "invented", "invented", "duplicate", "refuted"]
    );

    let requests = project.requests();
    for fault in [
        "ghost.py is not among",
        "line 90 of stats.py is not in",
        "does not read \"eval(xs)\"",
        "leaves line 1",
    ] {
        assert_has(&said(&requests[1]), fault);
    }
    assert!(
        requests
            .iter()
            .all(|it| it.tool_names().iter().all(|name| ["Read", "Grep", "Glob", "LS"].contains(&&**name)))
    );
    assert_lacks(&String::from_utf8_lossy(&requests[2].raw), "Its edges.");

    let again = review(&project, &["--fail-on", "p1"]).exits(1);
    assert_has(&again.stdout, &format!("[P1] {DIVIDES}\n  stats.py:3  correctness"));
    review(&project, &["--fail-on", "P0"]).exits(0);
    assert_eq!(project.requests().len(), 4);
    review(&project, &["--fresh"]).exits(0);
    assert_eq!(project.requests().len(), 8);
}

#[test]
fn a_refuter_that_invents_its_proof_leaves_the_review_incomplete() {
    let project = changed(|request| match is_finder(request) {
        true => reviewer(request, &[division()]),
        false => answer(
            json!({"reason": "Guarded.", "path": "stats.py", "quote": "assert xs", "stands": false, "priority": "P3"}),
        ),
    });
    let report = review(&project, &["-o", "json"]).exits(1).json();
    assert_eq!(
        (column(&report["dropped"], "why"), &report["files"][0]["state"]),
        (vec!["unchecked".into()], &json!("failed"))
    );
}

#[test]
fn each_subject_shows_its_own_change_whatever_git_is_set_to() {
    let project = changed(|request| match request.tool_results().is_empty() {
        true => Step::call("Read", json!({"file_path": "stats.py"})),
        false => reviewer(request, &[]),
    });
    let files = |args: &[&str]| {
        column(&review(&project, &[&["-o", "json"], args].concat()).exits(0).json()["files"], "path")
    };
    project.shell(
        "git config diff.noprefix true && git config color.ui always && git config diff.external false",
    );
    project.write("néw file.txt", "one\r\n");
    assert_eq!(files(&[]), ["néw file.txt", "stats.py"]);
    project.shell("git switch -qc work && git commit -qam Total && git add . && git commit -qm New");
    project.shell(
        "git switch -q main && echo later > later && git add . && git commit -qm Later && git switch -q work",
    );
    assert_has(&review(&project, &[]).exits(0).stderr, "nothing to review");
    project.write("stats.py", "not committed\n");
    assert_eq!(files(&["--base", "main"]), ["néw file.txt", "stats.py"]);
    assert_has(&project.last_request().tool_results()[0], "total = sum(xs)");
    assert_eq!(files(&["--commit", "HEAD~"]), ["stats.py"]);
    assert_eq!(files(&["--commit", "HEAD~3"]), ["README", "tests/test_old.sh"]);
    assert_has(&review(&project, &["--base", "gone"]).exits(2).stderr, "no commit called gone");
    assert_eq!(project.shell("git worktree list").lines().count(), 1);
}

#[test]
fn a_reviewer_reads_the_repository_and_nothing_else() {
    let project = changed(|request| match request.tool_results().is_empty() {
        true => Step::calls([
            ("Read", json!({"file_path": "stats.py"})),
            ("Grep", json!({"pattern": "mean|private"})),
            ("Read", json!({"file_path": "kept.env"})),
            ("Read", json!({"file_path": "~/notes"})),
            ("Read", json!({"file_path": "link"})),
            ("Read", json!({"file_path": "/proc/self/environ"})),
            ("Read", json!({"file_path": ".git/config"})),
            ("Grep", json!({"pattern": "private", "path": "~"})),
            ("Glob", json!({"patterns": ["../*"]})),
            ("LS", json!({"directory_path": ".."})),
        ]),
        false => reviewer(request, &[]),
    });
    project.write("../home/notes", "A private word");
    project.write(".gitignore", "*.env\n");
    project.write("kept.env", "Tracked");
    project.shell("ln -s ~/notes link && git add -f . && git commit -qm Link && echo >> stats.py");
    for (sandbox, subject) in
        [(true, &[][..]), (false, &["--commit", "HEAD"]), (true, &["--security", "--deep"])]
    {
        configure(&project, json!({"sandbox": {"enabled": sandbox}}));
        review(&project, subject).exits(0);
        let results = project.results();
        assert_has(&results[0], "def mean");
        assert_has(&results[1], "stats.py");
        assert_has(&results[2], "Tracked");
        results[3..].iter().for_each(|result| assert_has(result, "not among the repository's files"));
        assert_lacks(&results.concat(), "private word");
    }
}

#[test]
fn a_reviewer_does_not_read_what_git_ignores() {
    let project = changed(|request| match request.tool_results().is_empty() {
        true => Step::calls([
            ("Read", json!({"file_path": ".env"})),
            ("Read", json!({"file_path": "new/.env"})),
            ("Read", json!({"file_path": "local/deep/key"})),
            ("Grep", json!({"pattern": "private", "path": "local"})),
            ("Grep", json!({"pattern": "private", "glob_pattern": "**/.env"})),
        ]),
        false => reviewer(request, &[]),
    });
    project.write(".gitignore", ".env\nlocal/\n");
    project.write("new/notes.md", "Untracked");
    [".env", "new/.env", "local/deep/key"].iter().for_each(|path| project.write(path, "A private word"));
    review(&project, &[]).exits(0);
    let results = project.results();
    results[..4].iter().for_each(|result| assert_has(result, "that git does not ignore"));
    assert_lacks(&results.concat(), "private word");
}

#[test]
fn a_reviewer_has_the_users_instructions_wherever_they_lie_and_no_more_by_the_repositorys() {
    let project = changed(|request| reviewer(request, &[]));
    project.write("../home/dotfiles/AGENTS.md", "Be linked. See @~/dotfiles/style.md");
    project.write("../home/dotfiles/style.md", "Be imported.");
    project.write("../home/notes.md", "A private word");
    project.write(".drover/AGENTS.md", "See @../guide.md and @~/notes.md");
    project.write("guide.md", "Be guided.");
    project.shell("git add .drover guide.md && git commit -qm Guide");
    project.write("later.py", "x = 1\n");
    project.shell("git add later.py && git commit -qm Later");
    std::fs::create_dir_all(project.drover_home()).unwrap();
    let linked = project.outside().join("home/dotfiles/AGENTS.md");
    std::os::unix::fs::symlink(linked, project.drover_home().join("AGENTS.md")).unwrap();
    for subject in [&[][..], &["--commit", "HEAD"]] {
        review(&project, subject).exits(0);
        let said = said(&project.last_request());
        ["Be linked.", "Be imported.", "Be guided."].iter().for_each(|words| assert_has(&said, words));
        assert_lacks(&said, "private word");
    }
}

#[test]
fn a_reviewer_can_search_its_history_after_a_compaction() {
    let mut is_first = true;
    let project = changed(move |request| {
        let said = said(request);
        let archive = said.split_once("All of it is in ").and_then(|(_, rest)| rest.split_once(", where"));
        match (archive, request.tool_results().is_empty()) {
            _ if std::mem::take(&mut is_first) => {
                Step::call("Read", json!({"file_path": "stats.py"})).with_usage(30_000, 0)
            }
            (None, _) => Step::text("A summary."),
            (Some((path, _)), true) => Step::call("Grep", json!({"pattern": "def mean", "path": path})),
            (Some(_), false) => reading(vec!["stats.py".into()], &[]),
        }
    });
    configure(&project, json!({"compactionTokenLimit": 20000}));
    review(&project, &[]).exits(0);
    assert_has(&project.results()[0], "def mean(xs)");
}

#[test]
fn a_dismissed_finding_stays_away_when_its_line_moves_and_the_rules_reach_both_passes() {
    let project = changed(|request| {
        let line = if said(request).contains("import os") { 4 } else { 3 };
        reviewer(request, &[candidate("stats.py", line, "return total", &format!("Worded {line} ways"))])
    });
    project.write(".drover/review.md", "\u{feff}Never divide.\r\nBe kind.");
    let report = review(&project, &["-o", "json"]).exits(0).json();
    assert!(project.requests().iter().all(|request| request.system().contains("Never divide.")));
    project
        .drover(&["review", "dismiss", report["findings"][0]["id"].as_str().unwrap(), "Callers\ncheck."])
        .exits(0);
    assert_has(
        &project.read(".drover/review.md"),
        "correctness stats.py: \"Worded 3 ways\". Callers check.\r\n",
    );
    project.write("stats.py", format!("import os\n{AFTER}"));
    assert_has(
        &review(&project, &[]).exits(0).stdout,
        "0 finding(s). Reviewed 2 of 2 file(s). Dropped: 1 dismissed.",
    );
}

#[test]
fn a_dismissal_hides_no_twin_of_its_line_and_a_wrong_number_loses_no_finding() {
    let project = changed(|request| {
        let line = if said(request).contains("+2| ") { 2 } else { 30 };
        reviewer(request, &[candidate("p.py", line + 1, "return None", "It gives nothing")])
    });
    let numbers = (1..=40).map(|number| format!("x = {number}\n")).collect::<String>();
    project.write("p.py", &numbers);
    project.shell("git add . && git commit -qm Numbers && sed -i '2s/.*/return None/' p.py");
    let found = |line: u32| {
        let report = review(&project, &["--json"]).exits(0).json();
        assert_eq!(report["findings"][0]["line"], line, "{report}");
        report["findings"][0]["id"].as_str().unwrap().to_owned()
    };
    let id = found(2);
    project.shell("git commit -qam None");
    review(&project, &["--commit", "HEAD"]).exits(0);
    project.drover(&["review", "dismiss", &id, "Meant"]).exits(0);
    let before = project.requests().len();
    assert_has(&review(&project, &["--commit", "HEAD"]).exits(0).stdout, "1 dismissed");
    assert_eq!(project.requests().len(), before);
    project.shell("git add . && git commit -qm Dismiss && sed -i '30s/.*/return None/' p.py");
    found(30);
}

#[test]
fn reviewers_hear_what_the_author_says_and_are_nobodys_conversation() {
    let project = changed(|request| reviewer(request, &[]));
    project.exec(&["My own words"]).exits(0);
    review(&project, &[]).exits(0);
    project.exec(&["--continue", "More"]).exits(0);
    assert_has(&said(&project.last_request()), "My own words");
    assert_eq!(project.drover(&["session", "list"]).stdout.lines().count(), 1);
    assert_eq!(project.drover(&["session", "list", "--all"]).stdout.lines().count(), 2);
    review(&project, &["--commit", "HEAD"]).exits(0);
    assert_has(&said(&project.last_request()), r#""commit_messages":"Mean""#);
}

#[test]
fn an_audit_accounts_for_every_file_and_sends_none_that_is_forbidden() {
    let project = changed(|request| match request.tool_results().is_empty() {
        true => Step::call("Read", json!({"file_path": ".env"})),
        false => reading(shown(request).into_iter().filter(|path| path != "z/40.py").collect(), &[]),
    });
    (1..=40).for_each(|number| project.write(format!("z/{number:02}.py"), "pass\n"));
    project.write(".drover/threat-model.md", "Tenants are hostile.");
    project.write(".env", "not-for-models\n");
    project.write("logo.png", crate::png(1, 1));
    project.shell("echo not-for-models > ../outside && ln -s ../outside link && echo x > Cargo.lock");
    project.shell("git add . && git commit -qm All");
    configure(&project, json!({"sandbox": {"filesystem": {"denyRead": [project.path(".env")]}}}));
    let report = review(&project, &["--security", "--deep", "-o", "json"]).exits(1).json();
    let states: std::collections::BTreeMap<_, _> =
        column(&report["files"], "path").into_iter().zip(column(&report["files"], "state")).collect();
    assert_eq!(states.len(), project.shell("git ls-files -co").lines().count());
    assert_eq!([".env", "Cargo.lock", "link", "logo.png"].map(|path| &*states[path]), ["skipped"; 4]);
    assert_eq!([&states["README"], &states["z/40.py"]], ["reviewed", "failed"]);
    for request in project.requests() {
        assert_lacks(&(said(&request) + &request.tool_results().concat()), "not-for-models");
        assert!(
            ["STRIDE", "OWASP LLM", "Tenants are hostile."]
                .iter()
                .all(|part| request.system().contains(part))
        );
    }
    let before = project.requests().len();
    review(&project, &["--security", "--deep"]).exits(1);
    let again = &project.requests()[before..];
    assert!(!again.is_empty() && again.iter().all(|request| shown(request).contains(&"z/40.py".into())));
}

#[test]
fn an_audit_is_a_mission_with_its_plan_its_orders_its_budget_and_its_policy() {
    static HANGS: AtomicBool = AtomicBool::new(true);
    let project = changed(|request| match shown(request) {
        paths if paths.contains(&"z/60.py".into()) && HANGS.swap(false, Ordering::SeqCst) => Step::silence(),
        paths if is_finder(request) && !paths.contains(&"stats.py".into()) => reviewer(request, &[]),
        _ => reviewer(request, &[division()]).with_usage(100_000, 10_000),
    });
    (1..=60).for_each(|number| project.write(format!("z/{number:02}.py"), "pass\n"));
    project.shell("git add . && git commit -qm All");
    let audit = ["--security", "--deep", "--parallel", "1", "--max-budget-usd", "0.01"];
    let cut_short = review(&project, &audit).exits(3);
    assert_has(&cut_short.stderr, "with a larger --max-budget-usd");
    assert_has(&cut_short.stdout, "of 63 file(s). The review is incomplete");
    review(&project, &audit).exits(3);
    let status = || project.drover(&["mission", "status", "--json"]).exits(0).json();
    let (id, parts) =
        (status()["id"].as_str().unwrap().to_owned(), status()["milestones"][0]["features"].clone());
    assert_eq!(column(&parts, "id"), ["1-readme", "2-z-23-py", "3-z-48-py"]);
    assert_has(&project.drover(&["mission", "replan", &id, "Less"]).exits(2).stderr, "cannot be changed");

    project.write("stats.py", "# The audit keeps to its commit.\n");
    project.drover(&["mission", "steer", &id, "Mind the tenants"]).exits(0);
    project.drover(&["mission", "resume", &id, "--max-budget-usd", "50", "--detach"]).exits(0);
    wait_until("the last part", || !HANGS.load(Ordering::SeqCst));
    assert_eq!(status()["workers"][0]["step"], "work 3-z-48-py");
    assert_has(&said(&project.last_request()), "Mind the tenants");
    project.drover(&["mission", "pause", &id]).exits(0);
    wait_until("its end", || project.shell("git worktree list").lines().count() == 1);

    configure(&project, json!({"missionPolicy": {"restrictedAccess": true, "allowedUserIds": []}}));
    assert_has(&review(&project, &audit).exits(2).stderr, "missionPolicy");
    assert_has(&project.drover(&["mission", "resume", &id]).exits(2).stderr, "missionPolicy");
    configure(&project, json!({}));
    let end = project.drover(&["mission", "resume", &id]).exits(0).stdout;
    assert_has(&project.read(end.trim().rsplit_once("The report is in ").unwrap().1), DIVIDES);
    let report = review(&project, &["--security", "--deep", "-o", "json"]).exits(0).json();
    assert_eq!(column(&report["findings"], "title"), [DIVIDES]);
    assert_eq!(column(&report["files"], "state"), ["reviewed"; 63]);
    assert_eq!(project.requests().iter().map(is_finder).collect::<Vec<_>>(), [true, false, true, true, true]);
    assert_eq!(project.shell("git branch | wc -l; git worktree list | wc -l").replace(' ', ""), "1\n1\n");
}

#[test]
fn a_spent_budget_stops_it_and_the_next_run_goes_on_from_there() {
    let project = changed(|request| reviewer(request, &[division()]).with_usage(100_000, 10_000));
    assert_has(
        &review(&project, &["--max-budget-usd", "0.01"]).exits(3).stderr,
        "with a larger --max-budget-usd",
    );
    assert_has(&review(&project, &["--max-budget-usd", "50"]).exits(0).stdout, DIVIDES);
    assert_eq!(project.requests().iter().map(is_finder).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn what_stands_is_printed_though_the_budget_is_spent() {
    let found = [division(), candidate("stats.py", 2, "total = sum(xs)", "Too dear to check")];
    static IS_DEAR: AtomicBool = AtomicBool::new(false);
    let project = changed(move |request| match !is_finder(request) && said(request).contains("Too dear") {
        true if IS_DEAR.load(Ordering::SeqCst) => Step::call("LS", json!({})).with_usage(10_000_000, 10),
        true => answer(json!({})),
        false => reviewer(request, &found),
    });
    // The two refuters run at once, so one's ruling is put in the journal first.
    review(&project, &[]).exits(1);
    IS_DEAR.store(true, Ordering::SeqCst);
    let run = review(&project, &["--max-budget-usd", "1", "--json"]).exits(3);
    assert_eq!(column(&run.json()["findings"], "title"), [DIVIDES]);
    assert_eq!(column(&run.json()["dropped"], "why"), ["unchecked"]);
}

fn sarif() -> Project {
    let mut removed = candidate("stats.py", 2, "if not xs:", "The guard is gone");
    removed["side"] = "old".into();
    let project = changed(move |request| {
        reviewer(request, &[candidate("a b#.py", 1, "x", "It reads {0} of [x]"), removed.clone()])
    });
    project.write("a b#.py", "x\n");
    project.write("Cargo.lock", "x\n");
    project.write("../out.sarif", review(&project, &["-o", "sarif"]).exits(0).stdout);
    project
}

#[test]
fn sarif_has_uris_and_no_region_for_a_removed_line() {
    let log: Value = serde_json::from_str(&sarif().read("../out.sarif")).unwrap();
    let place = |index: usize| &log["runs"][0]["results"][index]["locations"][0]["physicalLocation"];
    assert_eq!(
        (&place(0)["artifactLocation"]["uri"], &place(0)["region"]["startLine"]),
        (&json!("a%20b%23.py"), &json!(1))
    );
    assert_eq!(
        (&place(1)["artifactLocation"]["uri"], &place(1)["region"]),
        (&json!("stats.py"), &Value::Null)
    );
}

#[track_caller]
fn lint(project: &Project, program: &str, args: &[&str]) {
    let output = project.program(program, args).output().unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
#[ignore = "needs check-jsonschema, and the OASIS schema in DROVER_TEST_SARIF_SCHEMA"]
fn linted_sarif_satisfies_its_schema() {
    lint(
        &sarif(),
        "check-jsonschema",
        &[
            "--regex-variant=python",
            "--schemafile",
            &std::env::var("DROVER_TEST_SARIF_SCHEMA").unwrap(),
            "../out.sarif",
        ],
    );
}

fn install(project: &Project, more: &[&str]) -> Run {
    project.drover(
        &[&["review", "install", "--from", "acme/drover@v1", "--model", &project.model], more].concat(),
    )
}

#[test]
fn install_gives_forks_no_secrets_and_overwrites_nothing() {
    let project = crate::project([]);
    install(&project, &[]).exits(0);
    let job = project.read(".github/workflows/drover-review.yml");
    assert_has(&job, "head.repo.full_name == github.repository");
    assert_has(&job, "ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}");
    assert_lacks(&job, "pull_request_target");
    install(&project, &[]).exits(0);
    assert_has(&install(&project, &["--security"]).exits(2).stderr, "exists");
    let odd =
        project.drover(&["review", "install", "--from", "a/b@$(x)", "--model", &project.model]).exits(2);
    assert_has(&odd.stderr, "cannot be written");
}

#[test]
#[ignore = "needs actionlint and check-jsonschema"]
fn linted_jobs_and_the_action_pass() {
    let (project, job) = (crate::project([]), ".github/workflows/drover-review.yml");
    install(&project, &["--security"]).exits(0);
    install(&project, &["--gitlab"]).exits(0);
    // Against the action itself, actionlint checks the inputs too.
    project.write("action.yml", include_str!("../../../../action.yml"));
    project.write(".github/workflows/local.yml", project.read(job).replace("acme/drover@v1", "./"));
    for (name, manual) in [
        ("readiness", include_str!("../../../../docs/readiness.md")),
        ("verify", include_str!("../../../../docs/verify.md")),
        ("wiki", include_str!("../../../../docs/wiki.md")),
    ] {
        let (workflow, _) = manual.split_once("```yaml\n").unwrap().1.split_once("```").unwrap();
        project.write(format!(".github/workflows/{name}.yml"), workflow);
    }
    lint(&project, "actionlint", &[]);
    lint(&project, "check-jsonschema", &["--builtin-schema", "github-actions", "action.yml"]);
    lint(&project, "check-jsonschema", &["--builtin-schema", "gitlab-ci", ".gitlab/drover-review.yml"]);
}

#[test]
fn the_ready_experts_load_and_run() {
    let project = repository(|_| crate::done());
    configure(&project, json!({"model": project.model}));
    for name in ["pr-author", "risk-analyser", "deep-reviewer", "pair-reviewer", "verifier"] {
        project.drover(&["expert", "add", name]).exits(0);
        assert_has(&project.drover(&["expert", "run", name]).exits(0).stdout, "Done.");
    }
    assert_has(&project.drover(&["expert", "add", "Verifier"]).exits(2).stderr, "exists");
    let experts = project.drover(&["expert", "list", "--json"]).exits(0).lines();
    assert_eq!(experts.iter().filter(|expert| expert["directory"] == json!(project.dir)).count(), 5);
}
