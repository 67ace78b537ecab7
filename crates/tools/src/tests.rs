//! How the tools read their arguments, and what their declarations cost.

use std::path::PathBuf;
use std::time::Duration;

use drover_engine::{Input, Style, Toolbox};
use drover_host::patch::Operation;
use drover_host::{Spill, Workspace};
use drover_protocol::{Effect, TodoStatus, ToolInput};
use serde_json::{Value, json};

use crate::arguments::{Arguments, FILE_PATH};
use crate::{apply_patch, builtin, execute, grep, paths, read, todo, write};

const STYLE: Style = Style {
    terse: false,
    freeform: false,
    line_numbers: false,
    images: true,
    unforeseen_tools: false,
    late_tools: false,
    max_result_bytes: 30_000,
};

/// Preparing a call touches nothing, so the folder need not exist.
fn workspace() -> Workspace {
    Workspace::new("/no/such/project".into(), Spill::new("/no/such/spill".into()))
}

fn path(name: &str) -> PathBuf {
    workspace().dir().join(name)
}

fn arguments(value: &Value) -> Arguments<'_> {
    Arguments::new("Tool", FILE_PATH, Input::Json(value))
}

fn effects(name: &str, value: Value) -> Result<Vec<Effect>, String> {
    let toolbox = Toolbox::new(builtin());
    toolbox
        .find(name)
        .unwrap()
        .prepare(name, Input::Json(&value), &workspace())
        .map(|action| action.effects())
}

#[test]
fn other_spellings_have_the_same_effects() {
    let read = |name| Effect::Read { path: path(name) };
    let write = |name| Effect::Write { path: path(name) };
    let run = |command: &str| Effect::Run { command: command.into(), cwd: path("") };
    let moving = "*** Begin Patch\n*** Update File: a\n*** Move to: b\n*** Delete File: c\n*** End Patch";
    let cases = [
        ("read", json!({"path": "src/../a", "unknown": [1]}), vec![read("a")]),
        ("Read", json!("{\"file_path\": \"a\"}"), vec![read("a")]),
        ("Read", json!("a"), vec![read("a")]),
        ("Write", json!({"file_path": "a", "content": ""}), vec![write("a")]),
        ("Edit", json!({"file_path": "a", "old_string": "x", "new_string": ""}), vec![write("a"), read("a")]),
        ("apply_patch", json!({"input": moving}), vec![write("a"), write("b"), read("a"), write("c")]),
        ("LS", json!({}), vec![read("")]),
        ("Glob", json!({"pattern": "*.rs", "path": "src"}), vec![read("src")]),
        ("Glob", json!({"patterns": ["/*.conf"]}), vec![Effect::Read { path: "/".into() }]),
        ("Grep", json!({"pattern": "x", "path": null}), vec![read("")]),
        (
            "Bash",
            json!({"command": "ls", "description": "List", "run_in_background": false}),
            vec![run("ls")],
        ),
        ("shell", json!({"command": ["bash", "-lc", "ls | wc"]}), vec![run("ls | wc")]),
        ("shell", json!({"command": ["echo", "it's $x"]}), vec![run(r"echo 'it'\''s $x'")]),
    ];
    for (name, value, expected) in cases {
        assert_eq!(effects(name, value.clone()), Ok(expected), "{name} {value}");
    }
}

#[test]
fn an_error_names_the_parameter() {
    let cases = [
        ("Read", json!({}), "`file_path`"),
        ("Read", json!({"file_path": ""}), "`file_path`"),
        ("Read", json!({"file_path": "a", "offset": -1}), "`offset`"),
        ("Read", json!({"file_path": "a", "limit": "many"}), "`limit`"),
        ("Create", json!({"file_path": "a"}), "`content`"),
        ("Create", json!({"file_path": "a", "content": {"a": 1}}), "`content`"),
        ("Edit", json!({"file_path": "a", "old_str": "x", "new_str": null}), "`new_str`"),
        (
            "Edit",
            json!({"file_path": "a", "old_str": "x", "new_str": "y", "change_all": "maybe"}),
            "`change_all`",
        ),
        ("ApplyPatch", json!({}), "`patch`"),
        ("ApplyPatch", json!({"type": "rename_file", "path": "a"}), "`type`"),
        ("Glob", json!({"patterns": []}), "`patterns`"),
        ("Grep", json!({"pattern": "x", "output_mode": "lines"}), "`output_mode`"),
        ("Execute", json!(null), "`command`"),
        ("Execute", json!({"command": "ls", "timeout": "NaN"}), "`timeout`"),
        ("Execute", json!({"command": "ls", "workdir": "gone"}), "`cwd`"),
        ("Execute", json!({"command": "ls", "background": "later"}), "true or false"),
        ("TodoWrite", json!({"todos": [{"content": "a", "status": "soon"}]}), "`status`"),
        ("TodoWrite", json!({"todos": [{"status": "pending"}]}), "`content`"),
    ];
    for (name, value, expected) in cases {
        let error = effects(name, value).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn numbers_and_booleans_may_be_strings() {
    let value = json!({"file_path": "a", "offset": "10", "limit": 5.0, "line_numbers": "True"});
    let expected =
        read::Request { path: path("a"), look_alike: false, skip: 10, take: Some(5), numbered: Some(true) };
    assert_eq!(read::Request::parse(&arguments(&value), &workspace()), Ok(expected));

    let edit =
        write::parse_edit(&arguments(&json!({"old_str": 1, "new_str": 2, "replace_all": "true"}))).unwrap();
    assert_eq!((edit.old.as_str(), edit.new.as_str(), edit.all), ("1", "2", true));
}

#[test]
fn a_list_may_be_one_string_or_json_in_a_string() {
    let patterns = |value| paths::parse_patterns(&arguments(&value)).unwrap();
    assert_eq!(patterns(json!({"patterns": "[id]/*.ts"})), ["[id]/*.ts"]);
    assert_eq!(patterns(json!({"patterns": "[\"a\", \"b\"]", "excludePatterns": "c"})), ["a", "b", "!c"]);
}

#[test]
fn a_timeout_is_in_the_unit_of_the_name_that_was_called() {
    let cases = [
        ("Execute", json!({"command": "x"}), 1_800_000),
        ("Execute", json!({"command": "x", "timeout": 0}), 1_800_000),
        ("Execute", json!({"command": "x", "timeout": "1.5"}), 1500),
        ("Execute", json!({"command": "x", "timeout": 1e300}), 86_400_000),
        ("Bash", json!({"command": "x", "timeout": 5000}), 5000),
        ("shell", json!({"command": "x", "timeout_ms": 250}), 250),
    ];
    for (name, value, millis) in cases {
        let request = execute::Request::parse(name, Input::Json(&value), &workspace()).unwrap();
        assert_eq!(request.timeout, Duration::from_millis(millis), "{name} {value}");
    }
}

#[test]
fn grep_takes_flags_as_parameters() {
    let value =
        json!({"pattern": "x", "-i": true, "-C": 2, "-A": "5", "glob": "*.ts, *.js", "head_limit": 3});
    let grep::Request { options, range, .. } =
        grep::Request::parse(&arguments(&value), &workspace()).unwrap();
    assert_eq!((options.ignore_case, options.before, options.after, range.take), (true, 2, 5, Some(3)));
    assert_eq!(options.globs, ["*.ts", "*.js"]);

    let value = json!({"pattern": "x", "output_mode": "files_with_matches", "glob": "*.{ts,js}"});
    let request = grep::Request::parse(&arguments(&value), &workspace()).unwrap();
    assert_eq!((request.mode, request.options.globs), (grep::Mode::Files, vec!["*.{ts,js}".to_owned()]));
}

#[test]
fn a_patch_is_the_same_in_every_form() {
    let text = "*** Begin Patch\n*** Add File: a\n+one\n*** End Patch\n";
    let expected = Ok(vec![Operation::Add { path: "a".to_owned(), content: "one\n".to_owned() }]);
    assert_eq!(apply_patch::parse(Input::Text(text)), expected);
    let built_in = json!({"type": "create_file", "path": "a", "diff": "+one\n"});
    for value in [json!({"patch": text}), json!({"input": text}), json!({"operation": built_in}), built_in] {
        assert_eq!(apply_patch::parse(Input::Json(&value)), expected, "{value}");
    }

    let update = json!({"type": "update_file", "path": "a", "diff": "@@\n-one\n+two\n"});
    let text = "*** Begin Patch\n*** Update File: a\n@@\n-one\n+two\n*** End Patch";
    assert_eq!(apply_patch::parse(Input::Json(&update)), apply_patch::parse(Input::Text(text)));
}

#[test]
fn todos_may_be_objects_or_lines() {
    let objects =
        json!([{"content": "Fix", "status": "completed"}, {"content": "3 tests", "activeForm": "Testing"}]);
    for todos in [
        json!(objects.to_string()),
        objects,
        json!("1. [completed] Fix\n2. [ ] 3 tests"),
        json!(["- [x] Fix", "3 tests"]),
    ] {
        let todos = todo::parse(Input::Json(&json!({"todos": todos}))).unwrap();
        let todos: Vec<_> = todos.iter().map(|todo| (todo.content.as_str(), todo.status)).collect();
        assert_eq!(todos, [("Fix", TodoStatus::Completed), ("3 tests", TodoStatus::Pending)]);
    }
}

#[test]
fn declarations_stay_within_their_token_budgets() {
    let tokens = |names: &[&str], style| {
        let declare = |name: &&str| {
            let spec = Toolbox::new(builtin()).find(name).unwrap().spec(style);
            let ToolInput::Json { schema } = spec.input else { panic!("{name} is free-form") };
            json!({"type": "function", "function": {"name": spec.name, "description": spec.description, "parameters": schema}})
        };
        let declared: Value = names.iter().map(declare).collect();
        tiktoken_rs::o200k_base_singleton().encode_ordinary(&declared.to_string()).len()
    };
    let full = tokens(&["Read", "Create", "Edit", "Glob", "Grep", "Execute", "TodoWrite"], STYLE);
    let terse = tokens(&["Read", "Create", "Edit", "Execute"], Style { terse: true, ..STYLE });
    println!("{full} tokens in full, {terse} terse");
    assert!(full < 950 && terse < 350);
}
