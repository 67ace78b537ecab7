//! `drover wiki`, with real git and a scripted model that plans a page for each source file.

use std::sync::atomic::{AtomicBool, Ordering};

use drover_testkit::{ModelServer, Project, Recorded, Run, Step, wait_until};
use serde_json::{Value, json};

use crate::missions::{answer, said};
use crate::readiness::commit;
use crate::{assert_has, assert_lacks, done};

/// The page that a request is for.
fn page_of(request: &Recorded) -> Option<String> {
    Some(said(request).split_once("Write ")?.1.split_once(", titled")?.0.to_owned())
}

fn entry(path: &str, sources: &[&str], after: &[String]) -> Value {
    json!({"path": path, "title": path, "brief": "Explain it.", "sources": sources, "after": after})
}

fn plan(parts: impl Iterator<Item = usize>) -> Value {
    let (paths, sources): (Vec<_>, Vec<_>) =
        parts.map(|n| (format!("systems/p{n}.md"), format!("src/p{n}.rs"))).unzip();
    let mut pages = vec![
        entry("overview/index.md", &["README.md"], &[]),
        entry("systems/index.md", &["./src/p0.rs"], &paths),
    ];
    pages.extend(paths.iter().zip(&sources).map(|(path, source)| entry(path, &[source], &[])));
    json!({"pages": pages, "left_out": []})
}

fn page(text: impl AsRef<str>) -> Step {
    answer(json!({"markdown": text.as_ref()}))
}

/// It keeps what people wrote, as it is told to.
pub(crate) fn honest(parts: usize, request: &Recorded) -> Step {
    let said = said(request);
    let Some(path) = page_of(request) else {
        return match request.system().contains("You are surveying") {
            true => answer(json!({"summary": "A toy.", "parts": [{"purpose": "All.", "paths": ["src"]}]})),
            false => answer(plan(0..parts + usize::from(said.contains("no page covers")))),
        };
    };
    let kept = said.split("as a block of its own:\n").skip(1).map(|rest| rest.lines().next().unwrap());
    let body = match path.strip_prefix("systems/p").and_then(|rest| rest.strip_suffix(".md")) {
        Some(n) => format!(
            "It has `part_{n}()`, in [`src/p{n}.rs`](/src/p{n}.rs#L1). See [the start](../overview/index.md)."
        ),
        None => "See [the first](../systems/p0.md).".into(),
    };
    page(
        [format!("# About {path}"), body]
            .into_iter()
            .chain(kept.map(String::from))
            .collect::<Vec<_>>()
            .join("\n\n"),
    )
}

pub(crate) fn fill(project: &Project, parts: usize) {
    project.write("README.md", "# Toy\n");
    (0..parts).for_each(|n| project.write(format!("src/p{n}.rs"), format!("fn part_{n}() {{}}\n")));
    commit(project);
}

fn repository(parts: usize, model: impl FnMut(&Recorded) -> Step + Send + 'static) -> Project {
    let project = Project::new(env!("CARGO_BIN_EXE_drover"), ModelServer::answering(model));
    fill(&project, parts);
    project
}

fn write(project: &Project, args: &[&str]) -> Run {
    project.drover(&[&["wiki", "-m", &project.model], args].concat())
}

/// What a run asks for: pages, and `plan` for a survey or a plan.
fn asks(project: &Project) -> Vec<String> {
    let before = project.requests().len();
    write(project, &[]).exits(0);
    project.drover(&["wiki", "check"]).exits(0);
    project.requests()[before..].iter().map(|request| page_of(request).unwrap_or("plan".into())).collect()
}

#[test]
fn in_forty_pages_a_change_to_one_file_rewrites_only_those_that_rest_on_it() {
    let project = repository(38, |request| honest(38, request));
    assert_has(&project.drover(&["wiki", "check"]).exits(1).stdout, "no wiki yet");
    let first = asks(&project);
    assert_eq!((first.len(), first.last().unwrap().as_str()), (2 + 40, "systems/index.md"));
    let meta: Value = serde_json::from_str(&project.read("drover-wiki/.wiki-meta.json")).unwrap();
    assert_eq!(meta["commitHash"], project.shell("git rev-parse HEAD").trim());
    assert_eq!(
        (&meta["pageCount"], &meta["topLevelSections"]),
        (&json!(41), &json!(["overview", "systems"]))
    );
    assert_has(&project.read("drover-wiki/by-the-numbers.md"), "| Rust | 38 | 38 |");
    commit(&project);

    assert!(asks(&project).is_empty() && project.bare(&["wiki"]).status().unwrap().success());
    assert_eq!(project.shell("git status --porcelain"), "");
    // A checkout with other line ends is the same code, and the same wiki.
    project.shell("sed -i 's/$/\\r/' src/p1.rs drover-wiki/systems/p1.md drover-wiki/.wiki-meta.json");
    project.write("src/p0.rs", "fn part_0() { 0 }\n");
    let stale = project.drover(&["wiki", "check", "--json"]).exits(1).lines();
    assert_eq!(stale[1], json!({"page": "systems/p0.md", "reason": "src/p0.rs changed", "stale": true}));
    assert_eq!(asks(&project), ["systems/p0.md", "systems/index.md"]);

    project.write("src/p38.rs", "fn part_38() {}\n");
    assert_eq!(asks(&project), ["plan", "systems/p38.md", "systems/index.md"]);
    project.shell("rm src/p38.rs");
    assert_eq!(asks(&project), ["plan", "systems/index.md"]);
    assert!(!project.path("drover-wiki/systems/p38.md").exists());
}

#[test]
fn what_a_model_invents_is_named_to_it_and_never_written() {
    let invented =
        "# One\n\n`src/cache.rs` has `CacheStore`: [how](cache.md).\n\n```mermaid\ngraph TD\nA -> B\n```";
    let project = repository(2, move |request| {
        let is_told = said(request).contains("That is not accepted");
        match page_of(request).as_deref() {
            None if !is_told && request.system().contains("You are surveying") => {
                answer(json!({"summary": "", "parts": [{"purpose": "", "paths": ["lib"]}]}))
            }
            None if !is_told => {
                let mut plan = plan(1..3);
                let more =
                    ["../../out.md", "a/b.md", "c.md", "d.md"].map(|path| entry(path, &["README.md"], &[]));
                plan["pages"].as_array_mut().unwrap().extend(more);
                answer(plan)
            }
            Some("systems/p0.md") if !is_told => page(invented),
            Some("systems/p1.md") if request.tool_results().is_empty() => {
                Step::call("Create", json!({"file_path": "mine.txt", "content": ""}))
            }
            Some("systems/p1.md") => page(invented),
            _ => honest(2, request),
        }
    });
    assert_has(&write(&project, &[]).exits(1).stderr, "systems/p1.md could not be written");
    let told = project.requests().iter().map(said).collect::<String>();
    for fault in [
        "lib does not exist",
        "src/p2.rs, a source of systems/p2.md, does not exist",
        "../../out.md is taken, or is no path",
        "lacks the page a/index.md",
        "more than 3 pages rest on README.md",
        "`src/cache.rs` does not exist",
        "the symbol `CacheStore`",
        "drover-wiki/systems/cache.md, which is no page",
        "`A -> B` does not parse",
    ] {
        assert_has(&told, fault);
    }
    assert_has(&project.read("drover-wiki/systems/p0.md"), "part_0");
    assert_eq!(project.shell("git status --porcelain"), "?? drover-wiki/\n");
    assert_eq!(
        project.drover(&["wiki", "check"]).exits(1).stdout,
        "drover-wiki/systems/p1.md: it is not written\n"
    );
}

#[test]
fn peoples_words_outlast_every_rewrite() {
    let project = repository(2, |request| match said(request) {
        said if said.contains("A person wrote") && !said.contains("not accepted") => {
            page("# Anew\n\nWithout them.")
        }
        _ => honest(2, request),
    });
    asks(&project);
    let (path, note) = ("drover-wiki/systems/p0.md", "We dropped `OldCache` on purpose.");
    project.write(path, format!("{}\n{note}\n", project.read(path)));
    project.write("drover-wiki/notes.md", "# Ours\n");
    assert!(asks(&project).is_empty());
    assert_has(&project.drover(&["wiki", "check"]).stdout, "warning: drover-wiki/systems/p0.md: no file");
    for body in ["1", "2"] {
        project.write("src/p0.rs", format!("fn part_0() {{ {body} }}\n"));
        assert_eq!(asks(&project), ["systems/p0.md", "systems/p0.md", "systems/index.md"]);
        assert_has(&project.read(path), note);
    }
    assert_eq!(project.read("drover-wiki/notes.md"), "# Ours\n");
}

#[test]
fn a_formatter_makes_no_words_a_persons_and_an_untracked_source_is_named() {
    let project = repository(1, |request| honest(2, request));
    project.write("src/p1.rs", "fn part_1() {}\n");
    assert_has(&write(&project, &[]).exits(0).stderr, "stale without them: src/p1.rs");
    project.shell(
        "sed -i 's/|---|/| ----- |/; s/^# .*/& #/' drover-wiki/by-the-numbers.md drover-wiki/systems/p0.md",
    );
    project.write("src/p0.rs", "fn part_0() {\n}\n");
    asks(&project);
    assert_has(&project.read("drover-wiki/by-the-numbers.md"), "| Rust | 2 | 3 |");
    project.requests().iter().for_each(|request| assert_lacks(&said(request), "A person wrote"));
}

#[test]
fn a_secret_is_neither_written_nor_pushed() {
    let secret = ["postgres://shop:", "Xk93hQz7Lm2pVt8w", "@db.internal/shop"].concat();
    let leak = format!("# Start\n\n```\nDATABASE_URL={secret}\n```\n");
    let written = leak.clone();
    let project = repository(1, move |request| match page_of(request) {
        Some(_) if !said(request).contains("line 4 holds a secret") => page(&written),
        _ => honest(1, request),
    });
    asks(&project);
    assert_lacks(&project.shell("cat drover-wiki/*/*.md"), &secret);
    project.write("drover-wiki/ours.md", leak);
    assert_has(
        &project.drover(&["wiki", "push", "--remote", "../none"]).exits(1).stderr,
        "ours.md, line 4 holds",
    );
}

#[test]
fn a_run_that_is_killed_or_out_of_money_is_taken_up_again() {
    static HANGS: AtomicBool = AtomicBool::new(true);
    let project = repository(2, |request| match page_of(request).as_deref() {
        Some("systems/p1.md") if HANGS.swap(false, Ordering::SeqCst) => Step::silence(),
        _ => honest(2, request).with_usage(100_000, 10),
    });
    write(&project, &["--max-budget-usd", "0.01"]).exits(3);
    assert_eq!(project.requests().len(), 1);
    let running = drover_testkit::Running::start(&mut project.command(&["wiki", "-m", &project.model]));
    wait_until("two pages", || {
        running.stderr().matches("Wrote").count() == 2 && !HANGS.load(Ordering::SeqCst)
    });
    running.signal("KILL");
    running.wait();
    assert_eq!(asks(&project), ["systems/p1.md", "systems/index.md"]);
}

#[test]
fn a_wiki_of_the_first_format_is_current_and_a_hostile_one_is_refused() {
    let project = repository(1, |request| honest(1, request));
    let meta = include_str!("fixtures/wiki-1.json");
    project.write("drover-wiki/.wiki-meta.json", meta);
    project.write("drover-wiki/overview/index.md", "# Toy\n\nIt has `part_0`.\n");
    assert!(asks(&project).is_empty());
    for (text, refusal) in [
        (meta.replace("\"format\": 1", "\"format\": 2"), "a later drover"),
        (meta.replace("overview/index.md", "../README.md"), "no page's path"),
        (format!("<<<<<<< HEAD\n{meta}"), "merge conflict"),
    ] {
        project.write("drover-wiki/.wiki-meta.json", text);
        assert_has(&write(&project, &[]).exits(2).stderr, refusal);
    }
    project.shell("rm -r drover-wiki && mkdir ../elsewhere && ln -s ../elsewhere drover-wiki");
    assert_has(&write(&project, &[]).exits(1).stderr, "symbolic link");
    assert_eq!(project.shell("ls -A ../elsewhere"), "");
}

#[test]
fn a_push_flattens_the_pages_and_their_links() {
    let project = repository(1, |request| honest(1, request));
    asks(&project);
    let site = project.server.url();
    project.shell(&format!(
        "git remote add origin {site}/a/b.git && git config user.name T && git config user.email t@example.test \
        && git config --global url.$PWD/../.insteadOf {site}/a/"
    ));
    assert_has(&project.drover(&["wiki", "push"]).exits(1).stderr, "its first page");
    project.shell("git init -q --bare ../b.wiki.git");
    project.write("drover-wiki/old.md", "# Old\n");
    assert_has(&project.drover(&["wiki", "push"]).exits(0).stdout, "once you have pushed this commit");
    project.write(".git/info/exclude", "old.md\n");
    assert_has(&project.drover(&["wiki", "push"]).exits(0).stdout, "only in the wiki's history: old.md");
    assert_has(&project.drover(&["wiki", "push"]).exits(0).stdout, "already");
    project.write("src/p0.rs", "fn part_0() { 0 }\n");
    assert_has(
        &project.drover(&["wiki", "push"]).exits(0).stdout,
        "push again: systems/index.md, systems/p0.md.",
    );
    let names = project.shell("git clone -q ../b.wiki.git ../pushed && LC_ALL=C ls ../pushed");
    assert_eq!(names, "Home.md\n_Sidebar.md\nby-the-numbers.md\nsystems--index.md\nsystems--p0.md\n");
    let link = format!(
        "]({site}/a/b/blob/{}/src/p0.rs#L1). See [the start](Home).",
        project.shell("git rev-parse HEAD").trim()
    );
    assert_has(&project.read("../pushed/systems--p0.md"), &link);
    assert_has(&project.read("../pushed/_Sidebar.md"), "\n  - [About systems/p0.md](systems--p0)\n");
}

#[test]
fn a_session_reads_this_wiki_or_another_by_its_folder_or_its_address() {
    let other = repository(2, |request| honest(2, request));
    asks(&other);
    other.write("../private.md", "# Hush\n");
    other.shell("ln -s \"$PWD/../private.md\" drover-wiki/link.md");
    commit(&other);
    other.write("src/p0.rs", "fn part_0() { 0 }\n");
    let project = crate::project([]);
    let url = format!("{}/other.git", project.server.url());
    project.shell(&format!("git config --global url.file://{}.insteadOf {url}", other.dir.display()));
    let calls = [
        json!({}),
        json!({"repo": other.dir}),
        json!({"repo": other.dir, "query": "where is PART_1"}),
        json!({"repo": url, "page": "systems/p1"}),
        json!({"repo": url, "page": "link"}),
        json!({"repo": other.dir, "page": "systems/p0"}),
        json!({"repo": other.dir, "page": "systems/p1"}),
    ];
    let steps = calls.map(|call| Step::call("ReadWiki", call));
    project
        .exec_with(
            steps.into_iter().chain([done()]),
            &["--auto", "high", "--allow-domain", "localhost", "Go"],
        )
        .exits(0);
    let results = project.results();
    assert_has(&results[0], "no drover-wiki/");
    assert_has(&results[1], "overview/index.md: About overview/index.md\nby-the-numbers.md");
    assert!(results[2].starts_with("systems/p1.md"), "{}", results[2]);
    assert_has(&results[3], "It has `part_1()`");
    assert_has(&results[3], &format!("As of commit {:.12}.", other.shell("git rev-parse HEAD~")));
    assert_has(&results[5], "[This page is stale: src/p0.rs changed.");
    assert!(results[6].starts_with("# About"), "{}", results[6]);
    assert_lacks(&results.concat(), "Hush");
    assert!(!project.requests()[0].tool_names().contains(&"ReadWiki".into()));
    project.exec_with([Step::call("ReadWiki", json!({"repo": url})), done()], &["Go"]).exits(4);
}
