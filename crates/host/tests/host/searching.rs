//! Finding files by name and by content.

use std::ops::ControlFlow;

use drover_host::search::{Globs, Grep, GrepOptions, SearchError, Unreadable};
use drover_host::{WHOLE_LIMIT, clip};
use tokio_util::sync::CancellationToken;

use crate::scratch::{Scratch, assert_has};

fn tree(names: &[&str], content: &str) -> Scratch {
    let scratch = Scratch::new();
    for name in names {
        scratch.put(name, content);
    }
    scratch
}

fn glob(scratch: &Scratch, globs: &[&str]) -> Vec<String> {
    let globs: Vec<String> = globs.iter().map(|glob| glob.to_string()).collect();
    let mut found = Vec::new();
    let visit = |path: &_| {
        found.push(scratch.show(path));
        ControlFlow::Continue(())
    };
    assert!(
        Globs::new(scratch, scratch.dir(), &globs)
            .unwrap()
            .run(&CancellationToken::new(), visit)
            .unwrap()
            .is_empty()
    );
    found
}

fn options(pattern: &str) -> GrepOptions {
    GrepOptions { pattern: pattern.to_owned(), ..GrepOptions::default() }
}

fn search(
    scratch: &Scratch,
    root: &str,
    options: GrepOptions,
) -> Result<(Vec<String>, Unreadable), SearchError> {
    let mut found = Vec::new();
    let unreadable =
        Grep::new(options)?.run(&scratch.resolve(root), scratch.dir(), &CancellationToken::new(), |hit| {
            let separator = if hit.column.is_some() { ':' } else { '-' };
            let text = clip(hit.text, hit.column.unwrap_or(0), 40);
            found.push(format!("{}:{}{separator}{text}", scratch.show(hit.path), hit.line));
            ControlFlow::Continue(())
        })?;
    Ok((found, unreadable))
}

fn grep(scratch: &Scratch, root: &str, options: GrepOptions) -> Vec<String> {
    let (found, unreadable) = search(scratch, root, options).unwrap();
    assert!(unreadable.is_empty(), "{unreadable}");
    found
}

#[test]
fn dot_folders_are_searched_but_git_and_ignored_files_are_not() {
    let scratch =
        tree(&[".github/workflows/ci.yml", ".git/HEAD", "target/out", "src/a.log"], "push --force\n");
    scratch.put(".gitignore", "target\n*.log\n");
    scratch.put("binary", "\0--force");
    assert_eq!(grep(&scratch, ".", options("--force")), [".github/workflows/ci.yml:1:push --force"]);
    assert_eq!(grep(&scratch, "src", options("--force")), [""; 0]);
    assert_eq!(glob(&scratch, &["*"]), [".github/workflows/ci.yml", ".gitignore", "binary"]);
    for named in ["target", "src/a.log", "binary"] {
        assert_eq!(grep(&scratch, named, options("--force")).len(), 1, "{named}");
    }
}

#[test]
fn a_search_that_fails_is_not_an_empty_one() {
    let scratch = tree(&["a"], "x\n");
    assert_has(search(&scratch, ".", options("(")).unwrap_err(), "not valid");
    assert_has(search(&scratch, ".", options("a\\nb")).unwrap_err(), "multiline");
    assert_has(search(&scratch, "gone", options("x")).unwrap_err(), "Cannot search");
    let odd_type = GrepOptions { file_type: Some("nonesuch".into()), ..options("x") };
    assert_has(search(&scratch, ".", odd_type).unwrap_err(), "`nonesuch`");

    scratch.put("endless", "y".repeat(WHOLE_LIMIT + 1));
    let (found, unreadable) = search(&scratch, ".", options("x")).unwrap();
    assert_eq!(found, ["a:1:x"]);
    assert_has(unreadable, "Could not search: endless");

    let cancel = CancellationToken::new();
    cancel.cancel();
    let cancelled = Grep::new(options("x"))
        .unwrap()
        .run(scratch.dir(), scratch.dir(), &cancel, |_| ControlFlow::Continue(()));
    assert!(matches!(cancelled, Err(SearchError::Interrupted)));
}

#[test]
fn a_match_deep_in_a_long_line_is_shown() {
    let scratch = tree(&["bundle"], &format!("{0}needle{0}", "語".repeat(100_000)));
    let found = grep(&scratch, ".", options("needle"));
    assert!(
        found[0].starts_with("bundle:1:[… line cut]語") && found[0].ends_with("語[… line cut]"),
        "{found:?}"
    );
    assert_has(&found[0], "needle");
}

#[test]
fn options_shape_the_hits() {
    let scratch = tree(&["src/a.rs"], "one\r\nTwo(\r\nthree\r\n");
    scratch.put("src/b.py", b"caf\xE9 one\none\n");
    let globs = |globs: &[&str]| GrepOptions {
        globs: globs.iter().map(|glob| glob.to_string()).collect(),
        ..options("one$")
    };
    let cases: [(GrepOptions, &[&str]); 7] = [
        (
            GrepOptions { ignore_case: true, literal: true, after: 1, ..options("two(") },
            &["src/a.rs:2:Two(", "src/a.rs:3-three"],
        ),
        (GrepOptions { multiline: true, ..options("one.*Two") }, &["src/a.rs:1:one", "src/a.rs:2:Two("]),
        (
            GrepOptions { first_only: true, ..options("one") },
            &["src/a.rs:1:one", "src/b.py:1:caf\u{FFFD} one"],
        ),
        (GrepOptions { file_type: Some("rust".into()), ..options("one") }, &["src/a.rs:1:one"]),
        (globs(&["*.{rs,c}"]), &["src/a.rs:1:one"]),
        (globs(&["src/*.rs"]), &["src/a.rs:1:one"]),
        (globs(&["!*.py"]), &["src/a.rs:1:one"]),
    ];
    for (options, expected) in cases {
        assert_eq!(grep(&scratch, "src", options.clone()), expected, "{options:?}");
    }
}

#[test]
fn many_files_come_in_name_order() {
    let scratch = Scratch::new();
    let name = |number: usize| format!("d{}/f{number:04}", number / 500);
    for number in (0..1200).rev() {
        scratch.put(&name(number), if number % 7 == 0 { "hit" } else { "miss" });
    }
    let expected: Vec<_> = (0..1200).step_by(7).map(|number| format!("{}:1:hit", name(number))).collect();
    assert_eq!(grep(&scratch, ".", options("hit")), expected);
}

#[test]
fn globs_match_by_segment() {
    let scratch = tree(&["a.rs", "src/b.rs", "src/deep/c.rs", "src/deep/d.ts", "tests/e.rs"], "");
    let absolute = format!("{}/src/*.rs", scratch.dir().display());
    let cases: [(&[&str], &[&str]); 9] = [
        (&["*.ts"], &["src/deep/d.ts"]),
        (&["./*.rs"], &["a.rs"]),
        (&[&absolute], &["src/b.rs"]),
        (&["src/**/*.rs"], &["src/b.rs", "src/deep/c.rs"]),
        (&["src/deep/"], &["src/deep/c.rs", "src/deep/d.ts"]),
        (&["{src/deep,tests}/*.rs"], &["src/deep/c.rs", "tests/e.rs"]),
        (&["tests/*", "**/[ae].rs"], &["a.rs", "tests/e.rs"]),
        (&["**/*.rs", "!deep", "!tests/**"], &["a.rs", "src/b.rs"]),
        (&["gone/*.rs"], &[]),
    ];
    for (globs, expected) in cases {
        assert_eq!(glob(&scratch, globs), expected, "{globs:?}");
    }
}

#[test]
fn a_segment_that_exists_is_taken_literally() {
    let scratch = tree(&["app/[id]/page.tsx", "app/i/page.tsx", "app/[...slug].tsx", "lib/d/page.tsx"], "");
    assert_eq!(glob(&scratch, &["app/[id]/*.tsx"]), ["app/[id]/page.tsx"]);
    assert_eq!(glob(&scratch, &["app/[...slug].tsx"]), ["app/[...slug].tsx"]);
    assert_eq!(glob(&scratch, &["**/[id]/page.tsx"]), ["app/[id]/page.tsx", "lib/d/page.tsx"]);
}
