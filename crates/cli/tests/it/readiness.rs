//! `drover readiness`, on repositories with real git.

use drover_testkit::{Daemon, Project, Step};
use serde_json::{Value, json};

use crate::missions::{answer, honest, repository, said};
use crate::{assert_has, assert_lacks, done, project};

pub(crate) fn commit(project: &Project) {
    project.shell("git add -A && git -c user.name=T -c user.email=t@example.test commit -qm Change");
}

fn with(files: &[(&str, &str)]) -> Project {
    let project = project([]);
    files.iter().for_each(|(path, text)| project.write(path, text));
    commit(&project);
    project
}

/// With no key and no model.
fn scored(project: &Project, args: &[&str]) -> Value {
    let output = project.bare(&[&["readiness", "--json"], args].concat()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn assert_score(report: &Value, id: &str, fraction: &str, evidence: &str) {
    let score = &report["report"][id];
    assert_eq!(format!("{}/{}", score["numerator"], score["denominator"]), fraction, "{id}: {score}");
    assert_has(score["rationale"].as_str().unwrap(), evidence);
}

const LIBRARY: [(&str, &str); 4] = [
    ("Cargo.toml", "[package]\nname = \"a\"\n[lints.clippy]\n"),
    ("src/lib.rs", "pub fn add_up() {}\n#[test]\nfn works() {}\n"),
    ("README.md", "# A\n\nRun `cargo build`.\n"),
    ("rustfmt.toml", ""),
];

#[test]
fn each_app_of_a_monorepo_is_scored_by_its_own_language() {
    let project = with(&[
        ("README.md", "# Shop\n"),
        (".gitignore", "target/\n__pycache__\n"),
        (
            ".github/workflows/ci.yml",
            "steps:\n  - run: cargo fmt --check\n  # - run: golangci-lint run\n  - run: ruff check\n",
        ),
        ("core/Cargo.toml", "[workspace]\n"),
        ("core/one/Cargo.toml", "[package]\n"),
        ("core/one/src/lib.rs", "#[test]\nfn works() {}\n"),
        ("api/pyproject.toml", "\u{feff}[tool.mypy]\r\nstrict = true\r\n"),
        ("api/app.py", "app = FastAPI()\n@app.get(\"/healthz\")\ndef health(): pass\n"),
        ("api/tests/test_app.py", "def test_it(): pass\n"),
        ("web/package.json", r#"{"devDependencies": {"eslint": "9", "prettier": "3"}}"#),
        ("web/tsconfig.json", "{\n  // \"strict\": true\n}"),
        ("web/.eslintrc.cjs", "rules: {\n  complexity: 'off',\n}"),
        ("web/e2e/logs/package.json", r#"{"dependencies": {"winston": "3"}}"#),
        ("web/src/index.ts", "export {};\n"),
        ("web/fixtures/go.mod", "module data\n"),
        ("queue/go.mod", "module queue\nrequire github.com/getsentry/sentry-go v1.0.0 // indirect\n"),
        ("queue/main.go", "package main\n"),
        ("billing/pom.xml", "<artifactId>maven-checkstyle-plugin</artifactId>\n"),
        ("billing/src/main/java/com/example/Bill.java", "class Bill {}\n"),
        ("billing/src/test/java/com/example/BillTest.java", "@Test void pays() {}\n"),
    ]);
    project.shell("git remote add origin https://me:hunter2@forge.test/shop/all.git");
    let report = scored(&project, &[]);
    assert_eq!(
        Vec::from_iter(report["apps"].as_object().unwrap().keys()),
        ["api", "billing", "core", "queue", "web"]
    );
    assert_eq!(report["report"].as_object().unwrap().len(), 82);
    assert_score(&report, "formatter", "3/5", "`core` passes: .github/workflows/ci.yml:2 has `cargo fmt`");
    assert_score(&report, "lint_config", "3/5", "Likewise `queue`");
    assert_score(&report, "cyclomatic_complexity", "0/5", "`web`");
    assert_score(&report, "structured_logging", "0/5", "`web`");
    assert_score(&report, "strict_typing", "4/5", "`api` passes: api/pyproject.toml:2 has `strict = true`");
    assert_score(&report, "unit_tests_exist", "3/5", "BillTest.java:1");
    assert_score(
        &report,
        "error_tracking_contextualized",
        "0/5",
        "an error tracker. Likewise `billing`, `core`, `queue`, `web`.",
    );
    assert_score(&report, "health_checks", "1/1", "api/app.py:2");
    assert_score(&report, "gitignore_comprehensive", "0/1", "git does not ignore web/node_modules");
    assert_score(&report, "database_schema", "null/5", "Skipped: there is no sign of a database library");
    assert_score(&report, "branch_protection", "null/1", "Unassessed");
    assert_eq!([&report["repoUrl"], &report["branch"]], ["https://forge.test/shop/all", "main"]);
    assert_eq!(report["commitHash"], project.shell("git rev-parse HEAD").trim());
    assert_eq!([&report["hasLocalChanges"], &report["hasNonRemoteCommits"]], [false, true]);
    assert!(project.server.other_paths().is_empty() && project.requests().is_empty());
}

#[test]
fn the_level_gates_ci_and_a_secret_or_a_link_out_is_not_quoted() {
    let project = with(&LIBRARY[..3]);
    let low = project.drover(&["readiness", "--min-level", "2"]).exits(1);
    assert_has(&low.stderr, "level 1, below 2");
    assert_has(&low.stdout, "a formatter that is configured or run (formatter)");
    assert_has(&low.stdout, "%  Style & Validation");
    project.write("rustfmt.toml", "");
    project.write(".gitignore", "target\n");
    assert_has(&project.drover(&["readiness", "--min-level", "2"]).exits(0).stdout, "level 2 of 5");

    project.write(".env", "API_KEY=hunter2\n");
    project.write("../private", "Run `cargo hunter2`\n");
    project.shell("ln -s ../private AGENTS.md");
    let report = scored(&project, &[]);
    assert_score(&report, "gitignore_comprehensive", "0/1", ".env sets a secret");
    assert_lacks(&report.to_string(), "hunter2");
    assert_eq!(report["hasLocalChanges"], true);
    assert_has(&project.drover(&["readiness", "--cwd", "../tmp"]).exits(2).stderr, "not a git repository");
}

#[test]
fn a_model_settles_what_takes_judgement_and_invented_evidence_is_refused() {
    let project = with(&LIBRARY);
    let ruling = |evidence: Value| {
        answer(
            json!({"rulings": [{"number": 1, "verdict": "passes", "reason": "It is split.", "evidence": evidence}]}),
        )
    };
    let cite = |path, quote| ruling(json!([{"path": path, "quote": quote}]));
    let judge = || project.drover(&["readiness", "--json", "-m", &project.model]);
    project.server.push([
        ruling(json!([])),
        cite("src/layers.rs", "mod layers;"),
        cite("src/lib.rs", "mod layers;"),
    ]);
    assert_has(&judge().exits(1).stderr, "src/lib.rs has no line with `mod layers;`");
    assert_has(&said(&project.last_request()), "passes with no evidence");
    assert_has(&said(&project.last_request()), "src/layers.rs is not one of");

    project.server.push([cite("src/lib.rs", "pub fn add_up() {}")]);
    let report = judge().exits(0).json();
    assert_score(&report, "code_modularization", "1/1", "It is split (judged by a model, src/lib.rs)");
    assert_eq!(report["modelUsed"]["id"], project.model);
}

#[test]
fn github_settles_what_only_it_knows() {
    let mut project = with(&[(".github/workflows/ci.yml", "")]);
    project.shell("git remote add origin git@forge.test:a/b.git");
    project.env.insert("GITHUB_TOKEN", "token".into());
    assert_has(&project.drover(&["readiness", "--forge"]).exits(2).stderr, "GITHUB_API_URL");
    project.env.insert("GITHUB_API_URL", project.server.url());
    assert_has(&project.drover(&["readiness", "--forge"]).exits(1).stderr, "404");

    let run =
        |end: &str| json!({"head_sha": "a", "run_started_at": "2026-01-01T00:00:00Z", "updated_at": end});
    let runs = [run("2026-01-01T00:01:00Z"), run("2026-01-01T00:11:00Z"), run("2026-01-01T00:01:00Z")];
    for (path, body) in [
        ("", json!({"default_branch": "main"})),
        ("/branches/main", json!({"protected": true})),
        ("/actions/runs?event=pull_request&status=success&per_page=100", json!({"workflow_runs": runs})),
        ("/labels?per_page=100", json!([{"name": "bug"}, {"name": "Priority: high"}])),
        (
            "/issues?state=open&per_page=100",
            json!([{"labels": [], "body": "x"}, {"labels": [{}], "body": "x"}, {"pull_request": {}}]),
        ),
    ] {
        project.server.route(&format!("/repos/a/b{path}"), body);
    }
    let report = scored(&project, &["--forge"]);
    assert_score(&report, "branch_protection", "1/1", "main is protected");
    assert_score(&report, "fast_ci_feedback", "0/1", "660 s");
    assert_score(&report, "issue_labeling_system", "1/1", "1 labels give a kind");
    assert_score(&report, "backlog_health", "0/1", "1 of the newest 2");
    assert_score(&report, "secret_scanning", "null/1", "administrator");
    assert_score(&report, "deployment_frequency", "null/1", "/releases with 404");
}

#[test]
fn a_fix_is_scored_again_and_not_believed() {
    let project = with(&LIBRARY);
    let fix = |focus| project.drover(&["readiness", "fix", focus, "--auto", "low", "-m", &project.model]);
    assert_has(&project.drover(&["readiness", "fix"]).exits(2).stderr, "--auto low");
    assert_has(&fix("tesing").exits(2).stderr, "Testing");
    let template =
        Step::call("Create", json!({"file_path": "PULL_REQUEST_TEMPLATE.md", "content": "Why?\n"}));
    project.server.push([template, Step::text("All are mended.")]);
    let run = fix("discovery").exits(1);
    assert_has(&run.stdout, "mended       pr_templates");
    assert_has(&run.stdout, "still fails  issue_templates");
    assert_lacks(&said(&project.last_request()), "codeowners");

    project
        .server
        .push([Step::call("Create", json!({"file_path": ".gitignore", "content": "target\n"})), done()]);
    fix("gitignore").exits(0);
    assert_has(&fix("gitignore").exits(0).stdout, "Nothing of that fails");
}

#[test]
fn reports_of_every_format_are_served_newest_first() {
    let project = with(&LIBRARY);
    let old = project.drover_home().join("readiness/old");
    project.write(old.join("001700000000000-one.json"), include_str!("fixtures/readiness-1.json"));
    project.write(old.join("001700000000001-cut.json"), "{\"format\": 1,");
    let (first, second) = (scored(&project, &[]), scored(&project, &[]));
    let (daemon, token) = (Daemon::start(&project, &[]), project.token("ann", "member"));
    let get = |query: &str| daemon.get(&format!("/api/organization/agent-readiness-reports?{query}"), &token);
    assert_eq!(get("limit=1").1["reports"], json!([second]));
    let rest = get(&format!("startAfter={}", second["reportId"].as_str().unwrap())).1;
    assert_eq!((&rest["reports"][0], &rest["reports"][1]["reportId"]), (&first, &json!("one")));
    assert_eq!(
        get(&format!("repoId={}", first["repoUrl"].as_str().unwrap())).1["reports"],
        json!([second, first])
    );
    assert_eq!([get("limit=0").0, get("limit=x").0], [400, 400]);
}

#[test]
fn a_mission_is_warned_of_what_it_cannot_verify() {
    let project = repository(honest);
    let run =
        project.drover(&["mission", "start", "--plan", "../plan.md", "--auto", "high", "-m", &project.model]);
    assert_has(
        &run.stderr,
        "readiness level 1, and a mission does best from 4. It may be unable to verify: the build;",
    );
}

/// Each row is a kind of mistake: the files, and then what they must score.
#[test]
fn a_word_counts_only_where_it_means_the_thing() {
    let python = [("pyproject.toml", "[project]\n"), ("a/core.py", "pass\n")];
    let js = [("package.json", "{}"), ("lib/server.js", "server.listen(port)\n")];
    let java =
        [("build.gradle.kts", ""), ("src/main/java/A.java", ""), ("src/test/java/ATest.java", "@Test\n")];
    let (rust, ci) = (&LIBRARY[..2], ".github/workflows/ci.yml");
    type Pairs<'a> = &'a [(&'a str, &'a str)];
    let rows: [(Pairs, Pairs, Pairs); 8] = [
        (
            &python,
            &[
                (
                    "pyproject.toml",
                    "select = [\"N\"]\nignore = [\n  \"E501\",\n  # Too strict\n  \"C901\",\n]\n",
                ),
                ("docs_src/first.py", "app = FastAPI()\n"),
                ("requirements-docs.txt", "mkdocs==1.0\n"),
                ("a/encode.py", "from pydantic import SecretStr\nkind = 'redacted_thinking'\n"),
                ("tests/data/main.tf", ""),
            ],
            &[
                ("cyclomatic_complexity", "0"),
                ("naming_consistency", "1"),
                ("health_checks", "null"),
                ("deps_pinned", "0"),
                ("automated_doc_generation", "1"),
                ("log_scrubbing", "0"),
                ("progressive_rollout", "null"),
            ],
        ),
        (
            &python,
            &[
                (
                    "a/app.py",
                    "tornado.httpserver.HTTPServer([(r'/health$', Well)])\nclass A:\n  key: SecretStr\n",
                ),
                ("docs/rest-api.yml", "openapi: 3.1.0\n"),
                (
                    "docs/contributing/setup.md",
                    "## Technical overview\n\n    pip install --editable .[test]\n",
                ),
                ("a/tests/test_pages.py", "import playwright\n"),
            ],
            &[
                ("health_checks", "1"),
                ("log_scrubbing", "1"),
                ("api_schema_docs", "1"),
                ("build_cmd_doc", "1"),
                ("single_command_setup", "1"),
                ("service_flow_documented", "1"),
                ("integration_tests_exist", "1"),
            ],
        ),
        (
            &js,
            &[
                (
                    "package.json",
                    r#"{"dependencies": {}, "devDependencies": {"undici": "6", "borp": "1", "@a/pre-commit": "^2"}}"#,
                ),
                ("ci/requirements.in", "requests\n"),
                ("eslint.config.js", "module.exports = require('neostandard')()\n"),
                ("README.md", "    $ npm install\n"),
            ],
            &[
                ("health_checks", "null"),
                ("circuit_breakers", "null"),
                ("test_isolation", "1"),
                ("pre_commit_hooks", "1"),
                ("formatter", "1"),
                ("naming_consistency", "1"),
                ("single_command_setup", "1"),
            ],
        ),
        (
            &js,
            &[
                ("package.json", r#"{"scripts": {"start": "node lib"}, "dependencies": {"undici": "6"}}"#),
                ("README.md", "    npm install this\n"),
            ],
            &[("health_checks", "0"), ("circuit_breakers", "0"), ("single_command_setup", "0")],
        ),
        (
            &java,
            &[
                ("README.md", "Add it to your Gradle build.\n"),
                ("gradle/libs.versions.toml", "xml = { module = \"org.jooq:joox\" }\n"),
                (
                    "buildSrc/tests.gradle.kts",
                    "retry {\n}\nbuildScan {}\njvmArgs(\"-XX:StartFlightRecording\")\n",
                ),
                (ci, "jobs:\n  publish_artifacts:\n"),
            ],
            &[
                ("build_cmd_doc", "0"),
                ("database_schema", "null"),
                ("flaky_test_detection", "1"),
                ("test_performance_tracking", "1"),
                ("profiling_instrumentation", "1"),
                ("release_automation", "1"),
            ],
        ),
        (
            &java,
            &[("README.md", "Run `gradle build`.\n"), ("build.gradle.kts", "api(\"org.jooq:jooq:3.1\")\n")],
            &[("build_cmd_doc", "1"), ("database_schema", "0")],
        ),
        (
            rust,
            &[(ci, "RUSTDOCFLAGS: -D warnings\n"), ("src/bin/a.rs", "#[arg(long, env = \"PORT\")]\n")],
            &[("dead_code_detection", "0"), ("env_template", "0")],
        ),
        (rust, &[(ci, "run: cargo clippy -- -D warnings\n")], &[("dead_code_detection", "1")]),
    ];
    for (usual, own, scores) in rows {
        let report = scored(&with(&[usual, own].concat()), &[]);
        for (id, numerator) in scores {
            let score = &report["report"][id];
            assert_eq!(score["numerator"].to_string(), *numerator, "{id}: {score}");
            assert_lacks(score["rationale"].as_str().unwrap(), "Unassessed");
        }
    }
}
