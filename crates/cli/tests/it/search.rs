//! Code search and history search: what is found, what is left out, and how the index stays right.

mod background;
mod embeddings;
mod local;

use std::fs;
use std::path::PathBuf;

use drover_testkit::{Project, Running, Step};
use serde_json::{Value, json};

use crate::{assert_has, assert_lacks, configure, done, project, script};

const RETRY: &str = "import time\n\n\nclass Backoff:\n    def next_delay(self, attempt):\n        \
                     \"\"\"Doubles the wait after each failed attempt.\"\"\"\n        return 2 ** attempt\n";

fn library(steps: impl IntoIterator<Item = Step>) -> Project {
    let project = project(steps);
    project.write("net/retry.py", RETRY);
    project.write(
        "net/client.py",
        "from net.retry import Backoff\n\ndef fetch(url):\n    Backoff()\n    Backoff()\n",
    );
    project.write(
        "tests/test_retry.py",
        "def test_wait():\n    # the wait doubles after a failed attempt\n    Backoff()\n",
    );
    project.write("store/cache.rs", "/// Drops the oldest entry.\nfn evict_oldest() {}\n");
    project
}

fn search(project: &Project, query: &str) -> Vec<Value> {
    project.drover(&["search", "--json", "--limit", "50", "--", query]).exits(0).lines()
}

fn paths(project: &Project, query: &str) -> Vec<String> {
    search(project, query).iter().map(|hit| hit["path"].as_str().unwrap().into()).collect()
}

fn index_files(project: &Project) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(project.drover_home().join("indexes")).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

#[test]
fn a_description_a_symbol_and_a_stack_trace_each_find_their_code() {
    let project = library([]);
    let trace = "It hangs\n  File \"/opt/app/net/client.py\", line 4, in fetch\n  File \"/opt/app/net/retry.py\", line 7, in next_delay";
    for (query, path) in [
        ("where does waiting double when attempts fail", "net/retry.py"),
        ("Backoff", "net/retry.py"),
        ("evictOldest", "store/cache.rs"),
        (trace, "net/retry.py"),
    ] {
        assert_eq!(paths(&project, query)[0], path, "{query}");
    }
    let mut hit = search(&project, "Backoff").remove(0);
    assert!(hit["score"].take().is_f64());
    let text = RETRY.trim_end();
    assert_eq!(
        hit,
        json!({"path": "net/retry.py", "start_line": 1, "end_line": 7, "symbol": "Backoff", "score": null, "text": text})
    );
    assert_has(
        &project.drover(&["search", "oldest", "entry"]).exits(0).stdout,
        "store/cache.rs:1-2 evict_oldest\n/// Drops",
    );
    assert_eq!(project.shell("git status --porcelain --ignored"), "?? net/\n?? store/\n?? tests/\n");
    assert_eq!(project.server.connections(), 0);
}

#[test]
fn a_search_sees_edits_renames_and_branch_switches() {
    let project = library([]);
    project.write("a.py", "walrus = 1\n");
    project.shell("git add . && git -c user.name=a -c user.email=a@b commit -qm one && git switch -qc other");
    assert_eq!(paths(&project, "walrus"), ["a.py"]);
    // The same size and the same time of modification.
    project.shell("cp -p a.py ../old && echo 'badger = 1' > a.py && touch -r ../old a.py");
    assert_eq!((paths(&project, "walrus").len(), paths(&project, "badger")), (0, vec!["a.py".into()]));
    project.shell("git mv a.py b.py && git -c user.name=a -c user.email=a@b commit -qam two");
    assert_eq!(paths(&project, "badger"), ["b.py"]);
    project.shell("git switch -q main");
    assert_eq!(paths(&project, "walrus badger"), ["a.py"]);

    let updated = search(&project, "Backoff wait walrus");
    project.drover(&["session", "prune"]).exits(0);
    assert_eq!(index_files(&project).len(), 1, "only the lock stays");
    assert_eq!(search(&project, "Backoff wait walrus"), updated);
}

#[test]
fn ignored_denied_linked_and_binary_files_are_never_found() {
    let project = project([]);
    for name in [
        "kept.py",
        "git.py",
        "back.py",
        "ours.py",
        "theirs.py",
        "sub/deep.py",
        "sub/kept.py",
        "out/a.py",
        "denied.py",
        ".env",
    ] {
        project.write(name, "walrus = 1\n");
    }
    project.write("blob.bin", "walrus\0");
    project.write("../beyond.py", "walrus = 1\n");
    project.shell("ln -s ../beyond.py link.py && mkfifo pipe.py");
    project.write(".gitignore", "git.py\nback.py\nout/\n");
    project.write(".augmentignore", "\u{feff}theirs.py\r\n!back.py\r\n");
    project.write(".droverignore", "ours.py\n");
    project.write("sub/.droverignore", "/deep.py\n");
    let found = || {
        let mut paths = paths(&project, "walrus");
        paths.sort();
        paths
    };
    assert_eq!(found(), ["back.py", "denied.py", "kept.py", "sub/kept.py"]);
    // Both rules come after the files were indexed.
    configure(&project, json!({"sandbox": {"filesystem": {"denyRead": ["denied.py"]}}}));
    project.write(".droverignore", "ours.py\nback.py\n!out/\n");
    assert_eq!(found(), ["kept.py", "out/a.py", "sub/kept.py"]);
    project.exec_with([Step::call("CodeSearch", json!({"query": "walrus"})), done()], &["go"]).exits(0);
    assert_has(&project.results()[0], "sub/kept.py");
    assert_lacks(&project.results()[0], "denied");

    project.write(".git/info/exclude", "local.py\n");
    for name in ["sub/git.py", "sub/local.py"] {
        project.write(name, "walrus = 1\n");
    }
    let below = project.drover(&["search", "--json", "--cwd", "sub", "walrus"]).exits(0).json();
    assert_eq!(below["path"], "kept.py");
}

#[test]
fn an_index_with_any_file_damaged_rebuilds_itself() {
    let project = library([]);
    let expected = search(&project, "Backoff");
    let damages: [fn(&mut Vec<u8>); 2] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.iter_mut().take(9).for_each(|byte| *byte ^= 0x55),
    ];
    for number in 0..index_files(&project).len() {
        for damage in damages {
            let mut files = index_files(&project);
            files.sort_by_key(|file| (file.extension().map(ToOwned::to_owned), file.clone()));
            let mut bytes = fs::read(&files[number]).unwrap();
            damage(&mut bytes);
            fs::write(&files[number], bytes).unwrap();
            assert_eq!(search(&project, "Backoff"), expected, "{}", files[number].display());
        }
    }
}

#[test]
fn processes_share_one_index_while_files_change() {
    let project = library([]);
    let start = |number| {
        project.write(format!("new{number}.py"), format!("def walrus{number}(): pass\n"));
        Running::start(&mut project.command(&[
            "search",
            "--json",
            "--limit",
            "1",
            &format!("walrus{number}"),
        ]))
    };
    for (number, running) in (10..).zip((10..16).map(start).collect::<Vec<_>>()) {
        assert_eq!(running.wait().exits(0).json()["path"], format!("new{number}.py"));
    }
    assert_eq!(paths(&project, "walrus").len(), 6);
}

#[test]
fn the_tool_sees_the_models_own_edit_and_gives_scripts_typed_results() {
    let project = library([
        Step::call("codebase-retrieval", json!({"information_request": "Backoff", "path": "tests"})),
        Step::call("Create", json!({"file_path": "new.go", "content": "package a\nfunc Walrus() {}\n"})),
        script(
            "const {results: [hit]} = await tools.CodeSearch({query: 'walrus'}); return `${hit.path} ${hit.symbol} ${hit.end_line + 1}`",
        ),
        Step::call("CodeSearch", json!({"query": "a", "path": "absent"})),
        Step::call("CodeSearch", json!({"query": "crowd", "limit": 100})),
        done(),
    ]);
    (0..40).for_each(|number| {
        project.write(format!("{number}.txt"), "a crowd of many words on a line\n".repeat(50))
    });
    project.exec(&["--auto", "low", "go"]).exits(0);
    let results = project.results();
    assert_has(&results[0], "tests/test_retry.py:1-3 test_wait\ndef test_wait():");
    assert_lacks(&results[0], "net/");
    assert_has(&results[2], "new.go Walrus 3");
    assert_has(&results[3], "Cannot search absent");
    assert!(results[4].len() <= 16_000 && results[4].matches(".txt:1-50").count() == 40);
}

#[test]
fn exec_indexes_only_when_asked_and_a_home_folder_only_when_named() {
    let mut project = library([done(), done(), Step::call("CodeSearch", json!({"query": "a"})), done()]);
    project.exec(&["go"]).exits(0);
    assert!(index_files(&project).is_empty());
    project.exec(&["--wait-for-indexing", "go"]).exits(0);
    let built = index_files(&project).len();
    assert!(built > 2);

    project.dir = project.outside().join("home");
    project.write("notes.txt", "walrus\n");
    assert_has(&project.exec(&["--wait-for-indexing", "go"]).exits(0).stderr, "not indexed");
    assert_has(&project.results()[0], "not a project");
    assert_has(&project.drover(&["search", "walrus"]).exits(2).stderr, "--cwd");
    assert_eq!(index_files(&project).len(), built);
    assert_eq!(
        project.drover(&["search", "--json", "--cwd", ".", "walrus go"]).exits(0).json()["path"],
        "notes.txt"
    );
}

#[test]
fn bad_input_gets_a_clear_error() {
    let project = project([]);
    for (args, message) in [
        (&["search", "?!"][..], "no words"),
        (&["search", "--limit", "0", "a"], "--limit"),
        (&["search", "--cwd", "absent", "a"], "cannot work in absent"),
        (&["session", "search", "--detail", "all", "a"], "excerpts"),
    ] {
        assert_has(&project.drover(args).exits(2).stderr, message);
    }
    project.write(project.drover_home().join("indexes"), "");
    assert_has(&project.drover(&["search", "walrus"]).exits(1).stderr, "cannot use the index in");
}

#[test]
fn earlier_sessions_are_searched_at_three_levels() {
    let project = project([Step::text("We chose Postgres, for its locking."), Step::text("Blue."), done()]);
    project.exec(&["Which database?"]).exits(0);
    let id = project.sessions()[0]["session_id"].as_str().unwrap().to_owned();
    project.exec(&["--continue", "Which colour?"]).exits(0);
    project.exec(&["Something else"]).exits(0);
    for (detail, text) in [
        ("sessions", Value::Null),
        ("excerpts", "We chose Postgres, for its locking.".into()),
        ("turns", "[user] Which database?\n[assistant] We chose Postgres, for its locking.".into()),
    ] {
        let found =
            project.drover(&["session", "search", "--json", "--detail", detail, "locks"]).exits(0).json();
        assert_eq!((&found["session_id"], &found["turn"], &found["text"]), (&json!(id), &json!(1), &text));
    }
    project.drover(&["session", "delete", &id]).exits(0);
    assert_eq!(project.drover(&["session", "search", "--json", "locks"]).exits(0).stdout, "");
}

#[test]
fn the_model_recalls_what_was_compacted_and_not_what_it_still_sees() {
    let project = project([Step::text("The walrus key is in the shed."), Step::text("Stuff happened.")]);
    project.exec(&["Where is it?"]).exits(0);
    let id = project.sessions()[0]["session_id"].as_str().unwrap().to_owned();
    project.drover(&["session", "compact", &id]).exits(0);
    let steps = [Step::call("HistorySearch", json!({"query": "walrus"})), done()];
    project.exec_with(steps, &["--continue", "Recall the walrus"]).exits(0);
    assert_has(&project.results()[0], "turn 1, assistant\nThe walrus key is in the shed.");
    assert_lacks(&project.results()[0], "Recall");
    let found = project.drover(&["session", "search", "--json", "walrus"]).exits(0).lines();
    assert_eq!(found.len(), 2, "a search and its result are not indexed: {found:?}");
}

#[test]
fn another_agent_searches_through_mcp_serve() {
    let call = |arguments| Step::call("mcp__code__CodeSearch", arguments);
    let project = library([call(json!({"query": "oldest entry Backoff"})), call(json!({})), done()]);
    let home = project.drover_home();
    let server = json!({"command": env!("CARGO_BIN_EXE_drover"), "args": ["mcp", "serve", "--cwd", project.dir], "env": {"DROVER_HOME": home}});
    configure(
        &project,
        json!({"mcpServers": {"code": server}, "sandbox": {"filesystem": {"denyRead": ["net"]}}}),
    );
    project.exec(&["--auto", "high", "go"]).exits(0);
    let results = project.results();
    assert_has(&results[0], "store/cache.rs:1-2 evict_oldest");
    assert_lacks(&results[0], "net/retry.py");
    assert_has(&results[1], "`query`");
}
