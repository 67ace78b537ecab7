//! The structural survey: what code alone can say of a repository's shape.

use std::collections::BTreeMap;
use std::fmt::Write;

use drover_flow::Git;

use crate::code::Code;
use crate::some_of;

const LANGUAGES: [(&str, &str); 16] = [
    ("Rust", "rs"),
    ("Python", "py"),
    ("TypeScript", "ts tsx mts cts"),
    ("JavaScript", "js jsx mjs cjs vue svelte"),
    ("Go", "go"),
    ("Java", "java"),
    ("Kotlin", "kt"),
    ("Scala", "scala"),
    ("C", "c h"),
    ("C++", "cc cpp cxx hpp"),
    ("C#", "cs"),
    ("Ruby", "rb"),
    ("PHP", "php"),
    ("Swift", "swift"),
    ("Elixir", "ex"),
    ("Shell", "sh"),
];
const MANIFESTS: &str = "Cargo.toml pyproject.toml setup.py package.json go.mod pom.xml build.gradle build.gradle.kts \
    Gemfile composer.json CMakeLists.txt Makefile Dockerfile";
const ENTRY_POINTS: [&str; 6] = ["main", "__main__", "lib", "cli", "app", "server"];
/// The most lines of one list.
const SHOWN: usize = 150;

/// Files and lines.
type Size = (usize, usize);

pub(crate) fn language(path: &str) -> Option<&str> {
    let (_, extension) = path.rsplit_once('.')?;
    LANGUAGES.iter().find(|(_, own)| own.split(' ').any(|it| it == extension)).map(|(name, _)| *name)
}

/// For the agents that survey and plan.
pub(crate) async fn describe(code: &Code, git: &Git) -> String {
    let name = |path: &&String| path.rsplit('/').next().unwrap_or_default().to_owned();
    let list =
        |is: &dyn Fn(&&String) -> bool| some_of(&code.files.keys().filter(is).collect::<Vec<_>>(), SHOWN / 3);
    let starts = |path: &&String| {
        language(path).is_some() && ENTRY_POINTS.contains(&name(path).split('.').next().unwrap_or_default())
    };
    let log = git
        .run(&["log", "--no-show-signature", "-300", "--format=", "--name-only"])
        .await
        .unwrap_or_default();
    let mut changes = BTreeMap::<&str, usize>::new();
    log.lines()
        .filter(|path| code.files.contains_key(*path))
        .for_each(|path| *changes.entry(path).or_default() += 1);
    let mut busiest: Vec<_> = changes.keys().copied().collect();
    busiest.sort_by_key(|path| std::cmp::Reverse(changes[path]));
    busiest.truncate(15);

    let by_depth = (1..=5).rev().map(|depth| sizes(code, |path| Some(folder(path, depth))));
    let mut folders =
        by_depth.reduce(|deeper, next| if deeper.len() <= SHOWN { deeper } else { next }).unwrap_or_default();
    folders.truncate(SHOWN);
    folders.sort();
    format!(
        "{}\n{}\nIn the root: {}\n\nManifests: {}\n\nLikely entry points: {}\n\nDocuments: {}\n\nChanged most often: {}\n",
        table("Language", &sizes(code, language), |count| count),
        table("Folder", &folders, |count| count),
        list(&|path| !path.contains('/')),
        list(&|path| MANIFESTS.split(' ').any(|it| it == name(path))),
        list(&starts),
        list(&|path| path.ends_with(".md") || path.ends_with(".rst")),
        busiest.join(", "),
    )
}

/// Its figures are rounded, so that a small change seldom changes the page.
pub(crate) fn numbers_page(code: &Code) -> String {
    let round = |count: usize| {
        let unit = 10_usize.pow(count.checked_ilog10().unwrap_or(0).saturating_sub(1));
        (count + unit / 2) / unit * unit
    };
    let mut folders = sizes(code, |path| language(path).map(|_| folder(path, 2)));
    folders.truncate(SHOWN / 5);
    let (languages, folders) =
        (table("Language", &sizes(code, language), round), table("Folder", &folders, round));
    format!(
        "# By the numbers\n\nSource files and their lines, counted by drover and rounded to two figures.\n\n{languages}\n{folders}"
    )
}

fn folder(path: &str, depth: usize) -> &str {
    path.match_indices('/').take(depth).last().map_or(".", |(end, _)| &path[..end])
}

/// The largest first.
fn sizes<'a>(code: &'a Code, group: impl Fn(&'a str) -> Option<&'a str>) -> Vec<(&'a str, Size)> {
    let mut sizes = BTreeMap::<&str, Size>::new();
    for (name, file) in code.files.iter().filter_map(|(path, file)| Some((group(path)?, file))) {
        let (files, lines) = sizes.entry(name).or_default();
        (*files, *lines) = (*files + 1, *lines + file.text.lines().count());
    }
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort_by_key(|(_, (_, lines))| std::cmp::Reverse(*lines));
    sizes
}

fn table(heading: &str, rows: &[(&str, Size)], shown: impl Fn(usize) -> usize) -> String {
    let mut table = format!("| {heading} | Files | Lines |\n|---|--:|--:|\n");
    for (name, (files, lines)) in rows {
        let name = name.replace(|c: char| c.is_control() || "|[]<>`".contains(c), "?").replace('_', "\\_");
        let _ = writeln!(table, "| {name} | {} | {} |", shown(*files), shown(*lines));
    }
    table
}
