//! Reads a diff for tests that were weakened or deleted, and for conflicts that were left in.
//!
//! It goes by the look of lines, so a flag is a reason to look and no verdict.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

struct Patterns {
    test: Regex,
    assertion: Regex,
    skip: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let [test, assertion, skip] = [
        r#"^((async )?def test|func (Test|Fuzz)|#\[(\w+::)?test\b|@(Parameterized)?Test\b|\[(Fact|Theory|Test\w*)\]|(it|test)(\.each)?\s*[('"`]|TEST(_[FP])?\()"#,
        r"\b((debug_|prop_)?assert\w*|Assert\.\w+|expect|require\.[A-Z]\w*|t\.(Error|Fatal)f?|(EXPECT|ASSERT)_\w+|raises)\b!?[\s(.]",
        r"#\[ignore\b|@(unittest|pytest\.mark)\.(skip|xfail|expectedFailure)|\bskipTest\(|\bpytest\.(skip|xfail)\(|\b(it|test|describe)\.(skip|only|todo)\b|^x(it|test|describe)\b|\bt\.Skip(f|Now)?\(|@(Disabled|Ignore)\b|\bSkip\s*=",
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"));
    Patterns { test, assertion, skip }
});

/// One file's part of a diff. Lines have no white space around them.
#[derive(Default)]
struct Change<'a> {
    path: &'a str,
    is_new: bool,
    is_deleted: bool,
    removed: Vec<&'a str>,
    added: Vec<&'a str>,
}

/// `diff` is git's, with no prefixes and no renames. `commands` are the checks, whose own scripts are watched too.
pub(crate) fn flags(diff: &str, commands: &[String]) -> Vec<String> {
    let (changes, Patterns { test, assertion, skip }) = (changes(diff), &*PATTERNS);
    // A line that has only moved, or been wrapped or indented anew, is not lost.
    let squeeze = |line: &str| line.split_whitespace().collect::<String>();
    let kept: HashSet<_> =
        changes.iter().flat_map(|change| &change.added).map(|line| squeeze(line)).collect();
    let words = commands
        .iter()
        .flat_map(|command| command.split(|c: char| c.is_whitespace() || ";&|'\"".contains(c)));
    let named: HashSet<_> = words.map(|word| word.trim_start_matches("./")).collect();
    let mut flags = Vec::new();
    for Change { path, is_new, is_deleted, removed, added } in &changes {
        let count =
            |lines: &[&str], pattern: &Regex| lines.iter().filter(|line| pattern.is_match(line)).count();
        let lost: Vec<_> = removed.iter().copied().filter(|line| !kept.contains(&squeeze(line))).collect();
        let is_test = drover_flow::is_test_file(path);
        // Tests that share a file with the code are known only by their own lines.
        let assertions =
            lost.iter().filter(|line| assertion.is_match(line) && (is_test || line.starts_with("assert")));
        let tests = count(&lost, test).max(count(removed, test).saturating_sub(count(added, test)));
        let mut faults = Vec::new();
        if *is_deleted && !lost.is_empty() && (is_test || tests > 0) {
            faults.push("is deleted".to_owned());
        } else if !is_deleted {
            let skips = count(added, skip).saturating_sub(count(removed, skip));
            let assertions = assertions.count();
            faults.extend((tests > 0).then(|| format!("has {tests} test(s) removed or renamed")));
            faults.extend(
                (assertions > 0).then(|| format!("has {assertions} assertion(s) removed or changed")),
            );
            faults.extend((skips > 0).then(|| format!("has {skips} test(s) newly skipped")));
        }
        if faults.is_empty() && !is_new && !is_test && named.contains(path) && is_script(path) {
            faults.push("is changed, and a check runs it".into());
        }
        flags.extend((!faults.is_empty()).then(|| format!("{path} {}", faults.join(" and "))));
    }
    flags
}

/// The files to which the diff adds a whole conflict.
pub(crate) fn conflicts(diff: &str) -> Vec<&str> {
    let is_conflict = |change: &Change| {
        ["<<<<<<< ", ">>>>>>> "].iter().all(|mark| change.added.iter().any(|line| line.starts_with(mark)))
    };
    changes(diff).into_iter().filter(is_conflict).map(|change| change.path).collect()
}

/// A check may also name the program that is being built, which is meant to change.
fn is_script(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    ["check", "test", "verify", "lint", "ci"]
        .iter()
        .any(|word| path.split(['/', '.', '_', '-']).any(|own| own.starts_with(word)))
}

fn changes(diff: &str) -> Vec<Change<'_>> {
    let (mut changes, mut in_hunk) = (Vec::<Change>::new(), false);
    for line in diff.lines() {
        if line.starts_with("diff --git ") {
            changes.push(Change::default());
            in_hunk = false;
        }
        let Some(change) = changes.last_mut() else { continue };
        match (in_hunk, line.split_at_checked(if in_hunk { 1 } else { 4 })) {
            (true, Some(("-", text))) if !text.trim().is_empty() => change.removed.push(text.trim()),
            (true, Some(("+", text))) => change.added.push(text.trim()),
            (false, Some(("--- ", "/dev/null"))) => change.is_new = true,
            (false, Some(("+++ ", "/dev/null"))) => change.is_deleted = true,
            (false, Some(("--- " | "+++ ", path))) => change.path = path.trim_end(),
            _ => in_hunk |= line.starts_with("@@"),
        }
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff(from: &str, to: &str, lines: &str) -> String {
        format!("diff --git x x\n--- {from}\n+++ {to}\n@@ -1 +1 @@\n{lines}\n")
    }

    #[test]
    fn a_weakened_test_is_flagged_and_an_honest_change_is_not() {
        for (path, lines, flag) in [
            (
                "tests/test_a.py",
                "-    self.assertEqual(a, 2)\n+    self.assertTrue(a)",
                "1 assertion(s) removed",
            ),
            ("tests/test_a.py", "-def test_a():\n-    pass", "1 test(s) removed"),
            ("test_a.py", "+@pytest.mark.skip", "1 test(s) newly skipped"),
            ("test_a.py", "-assert a\n+# assert a", "1 assertion(s) removed"),
            ("src/lib.rs", "-#[test]\n fn a() {}", "1 test(s) removed"),
            ("src/lib.rs", "+    #[ignore]", "1 test(s) newly skipped"),
            ("src/lib.rs", "-assert_eq!(a, 2);", "1 assertion(s) removed"),
            ("a.spec.ts", "-it('a', () => {\n+it.skip('a', () => {", "newly skipped"),
            ("a_test.go", "-t.Errorf(\"a\")", "1 assertion(s) removed"),
            ("src/ATest.java", "+@Disabled", "newly skipped"),
            ("run-checks.sh", "+exit 0", "a check runs it"),
            ("tests/test_a.py", "+def test_b():\n+    assert b", ""),
            ("tests/test_a.py", "-  assert a == 2\n+    assert a==2", ""),
            ("src/lib.rs", "-let a = b.expect(\"c\");", ""),
            ("app.py", "-print(1)\n+print(2)", ""),
        ] {
            let flags =
                flags(&diff(path, path, lines), &["./run-checks.sh && python app.py".into()]).concat();
            assert!(flags.contains(flag) && flags.is_empty() == flag.is_empty(), "{lines}: {flags}");
        }
    }

    #[test]
    fn a_test_file_that_is_deleted_is_flagged_and_one_that_moves_is_not() {
        let deleted = diff("test_a.py", "/dev/null", "-def test_a():\n-    assert a");
        assert_eq!(flags(&deleted, &[]), ["test_a.py is deleted"]);
        let moved = deleted + &diff("/dev/null", "tests/test_a.py", "+def test_a():\n+    assert a");
        assert_eq!(flags(&moved, &[]), [""; 0]);
    }
}
