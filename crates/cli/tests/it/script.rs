//! Script mode, from a model and from a file.

use drover_testkit::{MODELS, Step, is_alive};
use serde_json::json;

use crate::{assert_has, assert_lacks, done, project, script};

const AWKWARD: &str = "a \"quote\", `${tick}`, \\n and $&\n";

#[test]
fn only_what_a_script_prints_enters_the_context() {
    let code = "const {paths} = await tools.Glob({patterns: ['src/*.txt']});
        const files = await Promise.all(paths.map(file_path => tools.Read({file_path})));
        return paths.filter((_, i) => files[i].content.includes('needle'));";
    let project = project([script(code), done()]);
    for number in 0..500 {
        project.write(
            format!("src/{number:03}.txt"),
            "hay\n".repeat(3000) + if number == 321 { "needle" } else { "" },
        );
    }
    project.exec(&["go"]).exits(0);
    assert_eq!((project.requests().len(), project.results()), (2, vec![r#"["src/321.txt"]"#.to_owned()]));
    assert_eq!(project.log().iter().filter(|entry| entry["type"] == "called").count(), 501);
}

#[test]
fn values_are_typed() {
    let code = "console.log(await tools.Execute({command: 'echo out; echo err >&2; false'}));
        console.log(await tools.Grep({pattern: 'b'}), await tools.LS({}));
        console.log(await tools.Read({file_path: 'a.txt'}))";
    let project = project([script(code), done()]);
    project.write("a.txt", "a\nb\n");
    project.exec(&["go"]).exits(0);
    let expected = r#"{"stdout":"out\n","stderr":"err\n","exit_code":1}
{"matches":[{"path":"a.txt","line":2,"text":"b"}]} {"paths":[".git/","a.txt"]}
{"content":"a\nb\n"}"#;
    assert_eq!(project.results(), [expected]);
}

#[test]
fn literal_text_travels_unescaped_on_every_wire() {
    let code = "await tools.Create({file_path: 'a.txt', content: inputs.body})";
    let as_json = Step::call("Script", json!({"code": code, "inputs": {"body": AWKWARD}}));
    let free_form = Step::freeform("Script", format!("@input body <<END\n{AWKWARD}END\n{code}"));
    for model in MODELS {
        for step in [&as_json, &free_form] {
            let project = project([step.clone(), done()]).on(model);
            project.exec(&["--auto", "low", "go"]).exits(0);
            assert_eq!(
                (project.read("a.txt").as_str(), &project.results()[0][..]),
                (AWKWARD, "Changes:\n- wrote a.txt")
            );
        }
    }
}

#[test]
fn an_error_gives_its_line_and_what_had_taken_effect() {
    let code = "await tools.Create({file_path: 'a.txt', content: 'x'});\nconsole.log('so far');\n\
                await tools.Read({file_path: 'absent'});\nawait tools.Create({file_path: 'b.txt', content: 'x'});";
    let project = project([script(code), done()]);
    project.exec(&["--auto", "low", "go"]).exits(0);
    ["so far", "line 3", "absent", "taken effect:\n- wrote a.txt"]
        .iter()
        .for_each(|part| assert_has(&project.results()[0], part));
    assert!(!project.path("b.txt").exists());
}

#[test]
fn parallel_commands_overlap_and_parallel_edits_all_land() {
    let code = "await Promise.all(['cat pipe', 'echo met > pipe'].map(command => tools.Execute({command, timeout: 60})))
            .then(([read]) => console.log(read.stdout));
        await Promise.all([...'abcdefgh'].map(c => tools.Edit({file_path: 'a.txt', old_str: c, new_str: c.toUpperCase()})));";
    let project = project([script(code), done()]);
    project.shell("mkfifo pipe; printf abcdefgh > a.txt");
    project.exec(&["--auto", "high", "go"]).exits(0);
    assert_has(&project.results()[0], "met");
    assert_eq!(project.read("a.txt"), "ABCDEFGH");
}

#[test]
fn runaway_scripts_end_and_the_run_goes_on() {
    let codes = [
        "await new Promise(() => {})",
        "let s = [] ; for (;;) s.push('x'.repeat(1e7) + s.length)",
        "const f = () => f() + 1; f()",
        "require('fs')",
        "await tools.Script({code: '1'})",
    ];
    let project = project(codes.map(script).into_iter().chain([script("return 'x'.repeat(1e6)"), done()]));
    project.exec(&["go"]).exits(0);
    let results = project.results();
    results[..5].iter().for_each(|result| assert_has(result, "Script failed"));
    assert!(results[5].len() <= 30_000);
}

#[test]
fn an_interrupt_ends_a_busy_script_and_its_commands() {
    let project = project([script(
        "tools.Execute({command: 'echo $$ > pid; sleep 300'}); await tools.LS({}); for (;;);",
    )]);
    let running = project.start(&["--auto", "high", "go"]);
    let shell = project.pid_in("pid");
    running.signal("INT");
    running.wait().exits(130);
    assert!(!is_alive(shell));
}

#[test]
fn a_saved_script_runs_with_no_model_and_through_the_gate() {
    let project = project([]);
    project.write("copy.js", "\u{feff}console.log('x'.repeat(50000));\r\nawait tools.Create({file_path: 'out', content: inputs.text});\r\n");
    let run = |args: &[&str]| {
        drover_testkit::Running::start(&mut project.bare(&[&["script", "run"], args].concat())).wait()
    };
    assert_has(&run(&["copy.js", "--input", "text=a=b"]).exits(4).stderr, "--auto low");
    assert_eq!(run(&["copy.js", "--input", "text=a=b", "--auto", "low"]).exits(0).stdout.len(), 50_001);
    assert_eq!(project.read("out"), "a=b");

    project.write("bad.js", "console.log('first')\nnothing()");
    let failed = run(&["bad.js"]).exits(1);
    assert_has(&failed.stderr, "line 2");
    assert_lacks(&failed.stdout, "line 2");
    run(&["absent.js"]).exits(2);
    assert!(!project.drover_home().exists() && project.server.connections() == 0);
}
