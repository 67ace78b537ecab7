//! The repository agrees with what it says about itself. `DROVER_BLESS=1` rewrites the generated files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::project;

pub(crate) fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn cargo(args: &str) -> String {
    let output = Command::new(env!("CARGO")).args(args.split(' ')).current_dir(root()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn assert_current(name: &str, generated: &str) {
    let path = root().join(name);
    if std::env::var_os("DROVER_BLESS").is_some() {
        fs::write(&path, generated).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == generated, "{name} is stale: rerun with DROVER_BLESS=1");
}

#[test]
fn crates_depend_on_each_other_as_the_architecture_says() {
    let architecture = fs::read_to_string(root().join("ARCHITECTURE.md")).unwrap();
    let rows = architecture.split("\n## ").find(|section| section.starts_with("Crates")).unwrap().lines();
    let mut documented = BTreeMap::<&str, BTreeSet<&str>>::new();
    for cells in
        rows.filter(|row| row.starts_with("| `")).map(|row| row.split('|').map(str::trim).collect::<Vec<_>>())
    {
        let uses: BTreeSet<_> = cells[3].split(", ").filter(|name| !name.is_empty()).collect();
        assert!(uses.iter().all(|name| documented.contains_key(name)), "{} uses a later row", cells[1]);
        documented.insert(cells[1].trim_matches('`'), uses);
    }

    let metadata: Value =
        serde_json::from_str(&cargo("metadata --format-version 1 --no-deps --offline")).unwrap();
    fn ours(package: &Value) -> Option<&str> {
        package["name"].as_str()?.strip_prefix("drover-")
    }
    let mut actual = BTreeMap::new();
    for package in metadata["packages"].as_array().unwrap() {
        let name = ours(package).unwrap();
        let needed = package["dependencies"].as_array().unwrap().iter().filter(|d| d["kind"].is_null());
        actual.insert(name, needed.filter_map(ours).collect::<BTreeSet<_>>());
        assert_eq!(package["publish"].is_null(), ["protocol", "sdk"].contains(&name), "{name}");
    }
    assert_eq!(actual, documented);
}

#[test]
fn the_kernel_and_the_policy_have_no_runtime_and_no_io() {
    for name in ["kernel", "policy"] {
        let tree = cargo(&format!("tree --offline -p drover-{name} -e normal --prefix none"));
        for banned in ["tokio ", "async-std ", "mio ", "reqwest "] {
            assert!(!tree.lines().any(|line| line.starts_with(banned)), "{name} depends on {banned}");
        }
        let mut folders = vec![root().join("crates").join(name).join("src")];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let Ok(source) = fs::read_to_string(&path) else {
                    folders.push(path);
                    continue;
                };
                for banned in [
                    "std::fs",
                    "std::net",
                    "std::process",
                    "std::env",
                    "std::io",
                    "::now()",
                    ".exists()",
                    ".canonicalize()",
                ] {
                    assert!(!source.contains(banned), "{} uses {banned}", path.display());
                }
            }
        }
    }
}

#[test]
fn the_protocols_schema_is_current() {
    assert_current("crates/protocol/schema.json", &format!("{:#}\n", drover_protocol::schema()));
}

#[test]
fn the_schema_of_settings_is_current() {
    assert_current(
        "crates/config/settings.schema.json",
        &format!("{:#}\n", drover_config::settings_schema()),
    );
}

#[test]
fn the_schema_of_settings_takes_the_manuals_examples_and_no_mistakes() {
    let schema = drover_config::settings_schema();
    let validator = jsonschema::validator_for(&schema).unwrap();
    let mut examples = vec![include_str!("fixtures/settings-1.json").to_owned()];
    for page in fs::read_dir(root().join("docs")).unwrap().flat_map(|entry| fs::read_to_string(entry?.path()))
    {
        let blocks =
            page.split("```json").skip(1).filter_map(|rest| rest.split_once('\n')?.1.split_once("```"));
        examples.extend(blocks.map(|(block, _)| block.to_owned()));
    }
    // The manual has other JSON too.
    let is_settings = |example: &Value| {
        example
            .as_object()
            .and_then(|keys| keys.keys().next())
            .is_some_and(|key| schema["properties"].get(key).is_some())
    };
    let examples =
        Vec::from_iter(examples.iter().flat_map(|text| drover_config::parse_json(text)).filter(is_settings));
    assert!(examples.len() >= 15, "{}", examples.len());
    for example in &examples {
        validator.validate(example).unwrap_or_else(|error| panic!("{error} in {example}"));
    }
    for mistake in [r#"{"router": {"pol": []}}"#, r#"{"llmIdleTimeout": "1"}"#, r#"{"hooks": {"Stopp": []}}"#]
    {
        assert!(!validator.is_valid(&serde_json::from_str(mistake).unwrap()), "{mistake}");
    }
}

#[test]
fn the_command_reference_is_current() {
    let project = project([]);
    let mut page = "# Command reference\n\nThis page is generated from `--help`.\n".to_owned();
    let mut pending = vec![Vec::<String>::new()];
    while let Some(words) = pending.pop() {
        let args: Vec<_> = words.iter().map(String::as_str).chain(["-h"]).collect();
        let help = project.drover(&args).exits(0).stdout;
        let listed =
            help.split_once("Commands:\n").map_or("", |(_, rest)| rest.split("\n\n").next().unwrap());
        let names = listed
            .lines()
            .filter(|line| !line.starts_with("   "))
            .filter_map(|l| l.split_whitespace().next());
        pending.extend(
            names.filter(|name| *name != "help").rev().map(|name| [&words[..], &[name.to_owned()]].concat()),
        );
        let own = help.split_once("\nDiagnostics:").map_or(help.clone(), |(before, after)| {
            before.to_owned()
                + after.split_once("\n\n").map_or(String::new(), |(_, rest)| format!("\n{rest}")).as_str()
        });
        let has_flags =
            own.lines().any(|line| line.trim_start().starts_with('-') && !line.contains("--help"));
        if words.is_empty() {
            page += &format!("\n```\n{help}```\n");
        } else if listed.is_empty() || has_flags || own.contains("\nArguments:") {
            page += &format!("\n## drover {}\n\n```\n{own}```\n", words.join(" "));
        }
    }
    assert_current("docs/cli.md", &page);
}

/// Each file with one of these endings, by its path from the root, with its text.
fn files(endings: &[&str]) -> Vec<(String, String)> {
    let is_own = |name: &str| !name.starts_with('.') && !["target", "node_modules", "dist"].contains(&name);
    let (mut folders, mut found) = (vec![PathBuf::new()], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root().join(&folder)).unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            let path = folder.join(&name);
            if is_own(&name) && entry.file_type().unwrap().is_dir() {
                folders.push(path);
            } else if endings.iter().any(|ending| name.ends_with(ending)) {
                found.push((path.display().to_string(), fs::read_to_string(entry.path()).unwrap()));
            }
        }
    }
    found
}

#[test]
fn no_rust_file_has_grown_past_600_lines() {
    let mut long = files(&[".rs"]);
    long.retain(|(_, text)| text.lines().count() > 600);
    assert_eq!(Vec::from_iter(long.iter().map(|(path, _)| path)), [""; 0], "split these by job");
}

#[test]
fn the_guides_name_only_source_files_that_exist() {
    let sources = files(&[".rs"]);
    for guide in ["AGENTS.md", "ARCHITECTURE.md"] {
        let text = fs::read_to_string(root().join(guide)).unwrap();
        for name in text.split('`').filter(|span| span.ends_with(".rs")) {
            let exists = sources.iter().any(|(path, _)| Path::new(path).ends_with(name));
            assert!(exists, "{guide} names {name}, which is gone");
        }
    }
}

#[test]
fn each_crate_uses_what_it_depends_on() {
    let metadata: Value =
        serde_json::from_str(&cargo("metadata --no-deps --offline --format-version 1")).unwrap();
    let (sources, mut unused) = (files(&[".rs"]), Vec::new());
    for package in metadata["packages"].as_array().unwrap() {
        let folder = Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap();
        let start = format!("crates/{}/", folder.file_name().unwrap().display());
        // One that names features may be there only to turn them on.
        for dependency in
            package["dependencies"].as_array().unwrap().iter().filter(|it| it["features"][0].is_null())
        {
            let name =
                dependency["rename"].as_str().or(dependency["name"].as_str()).unwrap().replace('-', "_");
            if !sources.iter().any(|(path, text)| path.starts_with(&start) && text.contains(&name)) {
                unused.push(format!("{start}: {name}"));
            }
        }
    }
    assert_eq!(unused, [""; 0]);
}
