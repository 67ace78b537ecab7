//! Finds a repository's apps, and says which files bear on each.

use std::collections::BTreeMap;

use crate::criteria::Pattern;
use crate::files::{Entry, Files, Role};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Language {
    Rust,
    Python,
    JavaScript,
    Go,
    Java,
}

/// Its word in the criteria, its name, its sources' extensions and its manifests.
type Row<'a> = (Language, &'a str, &'a str, &'a [&'a str], &'a [&'a str]);

const LANGUAGES: [Row; 5] = [
    (Language::Rust, "rust", "Rust", &["rs"], &["Cargo.toml"]),
    (
        Language::Python,
        "python",
        "Python",
        &["py"],
        &["pyproject.toml", "setup.py", "requirements.txt", "Pipfile"],
    ),
    (
        Language::JavaScript,
        "js",
        "JavaScript/TypeScript",
        &["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "vue", "svelte"],
        &["package.json"],
    ),
    (Language::Go, "go", "Go", &["go"], &["go.mod"]),
    (Language::Java, "java", "Java", &["java", "kt"], &["pom.xml", "build.gradle", "build.gradle.kts"]),
];
const ENTRY_POINTS: [&str; 6] = ["src/main.rs", "main.go", "manage.py", "main.py", "Dockerfile", "Procfile"];
const PROGRAMS: [&str; 2] = ["src/bin", "cmd"];
static STARTS: Pattern =
    Pattern::new(r#"^\[\[bin\]\]|^\[project\.scripts\]|"(start|bin)":|spring-boot-maven-plugin|mainClass"#);

impl Language {
    pub(crate) fn named(word: &str) -> Option<Self> {
        LANGUAGES.iter().find(|row| row.1 == word).map(|row| row.0)
    }

    pub(crate) fn of_source(path: &str) -> Option<Self> {
        let (_, extension) = path.rsplit_once('.')?;
        LANGUAGES.iter().find(|row| row.3.contains(&extension)).map(|row| row.0)
    }

    pub(crate) fn of_manifest(entry: &Entry) -> Option<Self> {
        let is_own = entry.role == Role::Product && !entry.path.starts_with('.');
        LANGUAGES.iter().find(|row| is_own && row.4.contains(&entry.name())).map(|row| row.0)
    }

    fn name(self) -> &'static str {
        LANGUAGES.iter().find(|row| row.0 == self).map_or("", |row| row.2)
    }
}

#[derive(Clone)]
pub(crate) struct App {
    /// Empty for the root.
    pub(crate) folder: String,
    pub(crate) language: Option<Language>,
    runs: bool,
    /// The folders of the apps inside it.
    nested: Vec<String>,
}

impl App {
    pub(crate) fn name(&self) -> &str {
        if self.folder.is_empty() { "." } else { &self.folder }
    }

    pub(crate) fn description(&self) -> String {
        let kind = if self.runs { "program" } else { "package" };
        self.language.map_or("In no language that drover knows".into(), |it| format!("{} {kind}", it.name()))
    }

    /// Its own files, and the settings and scripts that it shares with what is around it.
    pub(crate) fn sees(&self, entry: &Entry) -> bool {
        if self.nested.iter().any(|folder| is_within(&entry.path, folder)) {
            return false;
        }
        let top = entry.path.split_once('/').map_or("", |(top, _)| top);
        let is_shared = is_within(&self.folder, entry.folder())
            || top.starts_with('.')
            || ["ci", "scripts", "deploy", "infra", "k8s", "helm"].contains(&top);
        let is_foreign = |language: Option<_>| language.is_some() && language != self.language;
        match is_within(&entry.path, &self.folder) {
            _ if is_foreign(Language::of_manifest(entry)) => false,
            _ if entry.name().contains("requirements") && self.language != Some(Language::Python) => false,
            true => true,
            false => is_shared && (entry.language.is_none() || entry.name().contains(".config.")),
        }
    }
}

fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty()
        || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A package is an app unless it lies in one of its language. Then it is one if it is among several that run.
pub(crate) fn find(files: &Files) -> Vec<App> {
    let sources = |app: &App| {
        let is_own = |it: &&Entry| it.role == Role::Product && it.language == app.language && app.sees(it);
        files.all.iter().filter(|it| is_within(&it.path, &app.folder)).filter(is_own).count()
    };
    let mut packages = BTreeMap::<&str, (usize, App)>::new();
    for (manifest, language) in files.all.iter().filter_map(|it| Some((it, Language::of_manifest(it)?))) {
        let folder = manifest.folder();
        let has = |name| files.named(format!("{folder}/{name}").trim_start_matches('/')).is_some();
        let has_programs = |name| {
            let start = format!("{folder}/{name}/");
            files.all.iter().any(|it| it.path.starts_with(start.trim_start_matches('/')))
        };
        let runs = ENTRY_POINTS.iter().any(has)
            || PROGRAMS.iter().any(has_programs)
            || files.quote(manifest, &STARTS).is_some();
        let app = App { folder: folder.into(), language: Some(language), runs, nested: Vec::new() };
        let size = sources(&app);
        if size > packages.get(folder).map_or(0, |(size, _)| *size) {
            packages.insert(folder, (size, app));
        }
    }
    let packages: Vec<App> = packages.into_values().map(|(_, app)| app).collect();
    let holds = |outer: &App, inner: &App| {
        outer.language == inner.language
            && outer.folder != inner.folder
            && is_within(&inner.folder, &outer.folder)
    };
    let programs_in = |outer| packages.iter().filter(|it| it.runs && holds(outer, it)).count();
    let stands_alone = |app: &&App| match packages.iter().find(|outer| holds(outer, app)) {
        Some(outer) => app.runs && programs_in(outer) > 1,
        None => true,
    };
    let mut apps: Vec<App> = packages.iter().filter(stands_alone).cloned().collect();
    let folders: Vec<_> = apps.iter().map(|app| app.folder.clone()).collect();
    for app in &mut apps {
        app.nested =
            folders.iter().filter(|it| **it != app.folder && is_within(it, &app.folder)).cloned().collect();
        app.runs |= packages.iter().filter(|it| it.runs && holds(app, it)).count() == 1;
    }
    // What only joins others, with a few files of settings, is no app.
    apps.retain(|app| {
        let is_code = |it: &Entry| it.language == app.language && !it.name().contains(".config.");
        files.all.iter().any(|it| is_code(it) && is_within(&it.path, &app.folder) && app.sees(it))
    });
    if apps.is_empty() {
        let root = |language| App { folder: String::new(), language, runs: false, nested: Vec::new() };
        let used = LANGUAGES.iter().map(|row| Some(row.0)).filter(|it| sources(&root(*it)) > 0);
        apps.push(root(used.max_by_key(|it| sources(&root(*it))).flatten()));
    }
    apps
}
