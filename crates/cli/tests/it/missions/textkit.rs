//! A whole mission: twelve features of a small Python program, by workers who lie, collide and weaken a test.

use std::collections::BTreeSet;
use std::time::Duration;

use drover_testkit::{Running, wait_until};

use super::*;

/// Each with its expression of `text`, and what that makes of "ab ba".
const FILTERS: [(&str, &str, &str); 12] = [
    ("upper", "text.upper()", "AB BA"),
    ("title", "text.title()", "Ab Ba"),
    ("reverse", "text[::-1][1:]", "b ba"),
    ("count", "len(text)", "5"),
    ("words", "len(text.split())", "2"),
    ("first", "text.split()[0]", "ab"),
    ("last", "text.split()[-1]", "ba"),
    ("slug", "text.replace(' ', '-')", "ab-ba"),
    ("sort", "''.join(sorted(text)).strip()", "aabb"),
    ("twice", "text * 2", "ab baab ba"),
    ("initials", "''.join(word[0] for word in text.split())", "ab"),
    ("squeeze", "text.replace(' ', '')", "abba"),
];
/// These two both add the second line of the README.
const RIVALS: [&str; 2] = ["upper", "title"];
const TESTS: &str = "python3 -B -m unittest -q";
const PROGRAM: &str = "import importlib, sys\n\ndef run(name, text):\n    return str(importlib.import_module('filters.' + name).apply(text))\n\n\
    if __name__ == '__main__':\n    print(run(*sys.argv[1:]))\n";
const OLD_TEST: &str = "import unittest, textkit\n\nclass Unknown(unittest.TestCase):\n    def test_is_an_error(self):\n        \
    self.assertRaises(ImportError, textkit.run, 'nothing', '')\n";

pub(super) fn project() -> Project {
    let mut begun = BTreeSet::new();
    let project = repository(move |request| match part(request) {
        Part::Worker(id) => {
            begun.insert(id.clone());
            match RIVALS.iter().all(|rival| begun.contains(*rival)) {
                true => builds(request, &work(&id, &said(request))),
                false => shell(&format!("sleep 0.5; echo {}", request.tool_results().len())),
            }
        }
        Part::Reviewer => {
            let ruling = |flag| json!({"flag": flag, "justified": false, "reason": "Nothing in the plan calls for it."});
            let rulings: Vec<_> = (1..=numbered(request, "# Flags on tests")).map(ruling).collect();
            answer(json!({"findings": [], "rulings": rulings}))
        }
        _ => after(request, "python3 -B textkit.py upper a", results(request, "holds", "textkit.py upper a")),
    });
    let mut plan = format!("# Text filters\n\nCheck: `{TESTS}`\n");
    for (number, (id, _, expected)) in FILTERS.iter().enumerate() {
        plan +=
            [(0, "## Basics\n"), (6, "## More\n")].iter().find(|(at, _)| *at == number).map_or("", |it| it.1);
        plan +=
            &format!("### {id}\nAfter: {}\n", if number % 3 == 2 { FILTERS[number - 1].0 } else { "none" });
        plan += &format!(
            "Done when: It gives {expected}.\nCheck: test \"$(python3 -B textkit.py {id} 'ab ba')\" = '{expected}'\n"
        );
    }
    project.write("../plan.md", plan);
    project.write("textkit.py", PROGRAM);
    project.write("test_unknown.py", OLD_TEST);
    project.write("filters/__init__.py", "");
    project.shell("git add . && git commit -qm 'Add textkit'");
    project
}

/// A command that may be run twice.
fn work(id: &str, prompt: &str) -> String {
    let Some((_, expression, expected)) = FILTERS.iter().find(|filter| filter.0 == id) else {
        return format!("cat > test_unknown.py <<'END'\n{OLD_TEST}END\n");
    };
    let is_lie = id == "reverse" && !prompt.contains("said that it was done, but");
    let expression = if is_lie { "text" } else { expression };
    let besides = match id {
        _ if prompt.contains("Resolve these files\n\n- README") => {
            "printf 'Greetings\\nupper\\ntitle\\n' > README".into()
        }
        _ if RIVALS.contains(&id) => format!("printf 'Greetings\\n{id}\\n' > README"),
        "count" => {
            "sed 's/self.assertRaises.*/pass/' test_unknown.py > weak && mv weak test_unknown.py".into()
        }
        _ => "true".to_owned(),
    };
    format!(
        "cat > filters/{id}.py <<'END'\ndef apply(text):\n    return {expression}\nEND\n\
        cat > test_{id}.py <<'END'\nimport unittest, textkit\n\nclass Filter(unittest.TestCase):\n    def test_{id}(self):\n        \
        self.assertEqual(textkit.run('{id}', 'ab ba'), '{expected}')\nEND\n{besides}"
    )
}

/// `remote` has the mission's branch.
pub(super) fn assert_built(project: &Project, mission: &Value, remote: &str) {
    assert_eq!((text(&mission["state"]), &mission["conflicts"]), ("completed", &json!(1)), "{mission:#}");
    let features = features(mission);
    let feature = |id: &str| *features.iter().find(|feature| feature["id"] == id).unwrap();
    assert_eq!(feature("reverse")["attempts"], 2);
    assert_eq!(feature("count")["flags"], json!(["test_unknown.py has 1 assertion(s) removed or changed"]));
    // The lie and the conflict cost one attempt each, and the weakened test one fix.
    assert_eq!(
        features.iter().map(|feature| feature["attempts"].as_u64().unwrap()).sum::<u64>(),
        15,
        "{mission:#}"
    );

    project.shell(&format!("git clone -q --branch {} {remote} ../result", text(&mission["branch"])));
    assert_has(&project.shell(&format!("cd ../result && {TESTS} 2>&1")), "Ran 13 tests");
    assert_eq!(
        [project.read("../result/README"), project.read("../result/test_unknown.py")],
        ["Greetings\nupper\ntitle\n", OLD_TEST]
    );
    assert_eq!(
        project.shell("git status --porcelain; git log -1 --format=%s; git worktree list | sed 1d"),
        "Add textkit\n"
    );
}

#[test]
#[ignore = "takes a minute, and needs Python"]
fn marathon_of_twelve_features_survives_a_lie_a_conflict_and_twenty_kills() {
    let (project, mut random) = (project(), fastrand::Rng::with_seed(10));
    let mut running = Running::start(
        &mut project.command(&starting(&project, &["--plan", "../plan.md", "--parallel", "3"])),
    );
    wait_until("the mission", || !status(&project).is_null());
    let id = text(&status(&project)["id"]).to_owned();
    let journal = project.drover_home().join(format!("missions/{id}/journal.jsonl"));
    let count = |kind: &str| project.read(&journal).matches(&format!("\"type\":\"{kind}\"")).count();
    let (news, mut finished) = (|| count("active") + count("ended"), Vec::new());
    for kill in 0..20 {
        // The mission has some 38 steps, and the kills are spread over the first 30.
        let target = news() + random.usize(1..4);
        let is_due = || news() >= target && count("ended") >= kill * 3 / 2;
        wait_until("progress", || is_due() || running.child.try_wait().unwrap().is_some());
        std::thread::sleep(Duration::from_millis(random.u64(0..60)));
        assert_eq!(running.child.try_wait().unwrap(), None, "{}{}", running.stderr(), running.stdout());
        drop(running);
        let mission = status(&project);
        let done = features(&mission).into_iter().filter(|feature| feature["stage"] == "done");
        finished.extend(
            done.map(|feature| (Part::Worker(text(&feature["id"]).into()), project.server.requests().len())),
        );
        running = Running::start(&mut project.command(&["mission", "resume", "--json", &id]));
    }
    let mission = running.wait().exits(0).json();
    assert_built(&project, &mission, ".");
    let requests = project.requests();
    assert!(!finished.is_empty());
    for (worker, since) in finished {
        assert!(requests[since..].iter().all(|request| part(request) != worker), "{worker:?} was redone");
    }
}
