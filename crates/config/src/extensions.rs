//! Finds the skills, commands, rules and agents of the project, the user and their plugins.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_policy::{PathPattern, Rules};
use serde_json::Value;

use crate::agents::AgentFile;
use crate::dialect::{Dialect, Folder};
use crate::documents::{Document, Kind, slug};
use crate::frontmatter::Fault;
use crate::json::items;
use crate::layers::Source;
use crate::permissions::{Anchors, Permissions};
use crate::plugins::Plugin;
use crate::{Settings, text};

/// How deep folders of commands, rules and agents may nest, which also ends a loop of links.
const DEEPEST: usize = 5;
/// How many entries of folders one search looks at.
const MOST_ENTRIES: usize = 20_000;
const SKILL_FILES: [&str; 4] = ["SKILL.md", "skill.md", "Skill.md", "skill.mdx"];

/// Where a definition comes from.
#[derive(Debug, Clone)]
pub struct Origin {
    pub path: PathBuf,
    pub dialect: Dialect,
    pub source: Source,
    pub plugin: Option<Arc<Plugin>>,
    /// The stronger file that has the same name.
    pub shadowed_by: Option<PathBuf>,
}

/// A file that did not load, or not whole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub path: PathBuf,
    pub line: Option<usize>,
    pub reason: String,
}

/// All that was found, the strongest first, whether or not it is shadowed.
#[derive(Debug, Default)]
pub struct Extensions {
    pub documents: Vec<Document>,
    pub agents: Vec<AgentFile>,
    pub problems: Vec<Problem>,
}

struct Search<'a> {
    found: Extensions,
    settings: &'a Settings,
    /// What the rules keep from the model.
    denied: OnceCell<Vec<PathPattern>>,
    entries_left: usize,
}

impl Origin {
    pub(crate) fn qualified(&self, name: &str) -> String {
        self.plugin.as_ref().map_or(name.into(), |plugin| format!("{}:{name}", plugin.name))
    }

    fn at(&self, path: PathBuf) -> Self {
        Self { path, ..self.clone() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.path.display(), self.reason)
    }
}

impl Extensions {
    pub fn find(settings: &Settings) -> Self {
        let mut search =
            Search { found: Self::default(), settings, denied: OnceCell::new(), entries_left: MOST_ENTRIES };
        for Folder { path, dialect, source } in settings.folders.iter().cloned() {
            search.folder(&Origin { path, dialect, source, plugin: None, shadowed_by: None });
        }
        for plugin in &settings.plugins {
            let (path, dialect, source) = (plugin.root.clone(), plugin.dialect, Source::User);
            search.plugin(
                plugin,
                &Origin { path, dialect, source, plugin: Some(Arc::clone(plugin)), shadowed_by: None },
            );
        }
        let mut found = search.found;
        let layers = settings.layers().iter();
        let off: Vec<_> = layers
            .flat_map(|layer| items(&layer.value, "disabledSkills"))
            .filter_map(Value::as_str)
            .map(slug)
            .collect();
        found.documents.retain(|document| !off.contains(&document.name));
        // A rule that nobody calls by name hides nothing.
        let named = found.documents.iter_mut().filter(|own| !own.always && own.paths.is_empty());
        shadow(named.map(|document| (&document.name, &mut document.origin)));
        shadow(found.agents.iter_mut().map(|agent| (&agent.name, &mut agent.origin)));
        found
    }

    /// The documents that are not shadowed.
    pub fn active(&self) -> impl Iterator<Item = &Document> {
        self.documents.iter().filter(|document| document.origin.shadowed_by.is_none())
    }

    /// The document of this name, or the only one that has it after a namespace.
    pub fn document(&self, name: &str, is_eligible: impl Fn(&Document) -> bool) -> Option<&Document> {
        by_name(
            self.active().filter(|document| is_eligible(document)).map(|own| (own.name.as_str(), own)),
            name,
        )
    }
}

/// The item of this name, or the only one that has it after a namespace.
pub fn by_name<'a, T>(items: impl Iterator<Item = (&'a str, T)>, name: &str) -> Option<T> {
    let (name, mut near) = (name.to_lowercase(), Vec::new());
    for (own, item) in items {
        if own == name {
            return Some(item);
        }
        near.extend(own.strip_suffix(&name).is_some_and(|space| space.ends_with(':')).then_some(item));
    }
    near.pop().filter(|_| near.is_empty())
}

fn shadow<'a>(named: impl Iterator<Item = (&'a String, &'a mut Origin)>) {
    let mut first: HashMap<&str, &Path> = HashMap::new();
    for (name, origin) in named {
        origin.shadowed_by = first.get(name.as_str()).map(PathBuf::from);
        first.entry(name).or_insert(&origin.path);
    }
}

impl Search<'_> {
    fn folder(&mut self, origin: &Origin) {
        self.skills(&origin.at(origin.path.join("skills")), 0);
        self.documents(Kind::Command, &origin.at(origin.path.join("commands")));
        self.documents(Kind::Rule, &origin.at(origin.path.join("rules")));
        for name in ["agents", "droids"] {
            self.agents(&origin.at(origin.path.join(name)));
        }
    }

    /// A manifest's commands and agents stand in place of the usual folders. Its skills add to them, unless a
    /// marketplace has picked them from a folder that several plugins share.
    fn plugin(&mut self, plugin: &Plugin, origin: &Origin) {
        let places = |key: &str, usual: &[&str], adds: bool| {
            let mut paths = plugin.paths(key);
            if paths.is_empty() || adds {
                let usual: Vec<_> = usual.iter().map(|name| plugin.root.join(name)).collect();
                paths.retain(|path| {
                    *path != plugin.root && usual.iter().all(|folder| !path.starts_with(folder))
                });
                paths.splice(..0, usual);
            }
            paths.into_iter().map(|path| origin.at(path))
        };
        self.skill(origin, &plugin.name);
        for origin in places("skills", &["skills"], plugin.manifest["strict"] != false) {
            if origin.path != plugin.root && !self.skill(&origin, &stem(&origin.path)) {
                self.skills(&origin, 0);
            }
        }
        places("commands", &["commands"], false).for_each(|origin| self.documents(Kind::Command, &origin));
        self.documents(Kind::Rule, &origin.at(plugin.root.join("rules")));
        places("agents", &["agents", "droids"], false).for_each(|origin| self.agents(&origin));
    }

    /// Skills may be sorted into folders.
    fn skills(&mut self, origin: &Origin, depth: usize) {
        for path in self.entries(&origin.path) {
            let (name, origin) =
                (path.file_name().unwrap_or_default().to_string_lossy().into_owned(), origin.at(path));
            if self.skill(&origin, &name) {
                continue;
            }
            if origin.path.is_dir() && depth < 2 {
                self.skills(&origin, depth + 1);
            } else if !origin.path.exists() {
                self.problem(&origin.path, None, "it is a link to nothing".into());
            } else if depth < 2 && is_markdown(&origin.path) && !name.eq_ignore_ascii_case("README.md") {
                self.problem(
                    &origin.path,
                    None,
                    "a skill is a folder that has a SKILL.md, so this file is not one".into(),
                );
            }
        }
    }

    /// Returns whether the folder is a skill.
    fn skill(&mut self, origin: &Origin, name: &str) -> bool {
        let file = SKILL_FILES
            .iter()
            .map(|file| origin.path.join(file))
            .find(|path| path.symlink_metadata().is_ok());
        file.map(|path| self.document(Kind::Skill, name, origin.at(path))).is_some()
    }

    fn documents(&mut self, kind: Kind, origin: &Origin) {
        let takes_programs = kind == Kind::Command && origin.dialect <= Dialect::Droid;
        for (name, path) in self.files(&origin.path, 0) {
            if is_markdown(&path) || takes_programs && text::has_shebang(&path) {
                self.document(kind, &name, origin.at(path));
            }
        }
    }

    fn document(&mut self, kind: Kind, name: &str, origin: Origin) {
        let (path, root) = (origin.path.clone(), &self.settings.project);
        let document = self.load(&path, |text| Document::parse(kind, name, text, origin, root));
        self.found.documents.extend(document);
    }

    fn agents(&mut self, origin: &Origin) {
        for (_, path) in self.files(&origin.path, 0).into_iter().filter(|(_, path)| is_markdown(path)) {
            let mut notes = Vec::new();
            let agent = self.load(&path, |text| {
                AgentFile::parse(&stem(&path), text, origin.at(path.clone()), &mut notes)
            });
            self.found.agents.extend(agent);
            notes.into_iter().for_each(|Fault { line, reason }| self.problem(&path, Some(line), reason));
        }
    }

    fn load<T>(&mut self, path: &Path, parse: impl FnOnce(&str) -> Result<T, Fault>) -> Option<T> {
        let text = text::read_for_model(path, &self.settings.project)
            .and_then(|text| self.check_link(path).map(|()| text))
            .map_err(|reason| (None, reason));
        let parsed =
            text.and_then(|text| parse(&text).map_err(|Fault { line, reason }| (Some(line), reason)));
        parsed.map_err(|(line, reason)| self.problem(path, line, format!("not loaded: {reason}"))).ok()
    }

    /// A project's link, to a file or to a folder, must not bring the model what it may not read.
    fn check_link(&self, path: &Path) -> Result<(), String> {
        text::check_definition(path)?;
        let (workspace, home) = (&self.settings.project, self.settings.user_home.as_deref());
        if !path.starts_with(workspace) {
            return Ok(());
        }
        let denied = self.denied.get_or_init(|| {
            let permissions = Permissions::gather(self.settings.layers(), Anchors { workspace, home }, true);
            let (globs, _) = Rules(permissions.map(|all| all.rules).unwrap_or_default()).denied_paths();
            globs.iter().filter_map(|glob| PathPattern::new(glob).ok()).collect()
        });
        match denied.first().and_then(|_| path.canonicalize().ok()) {
            Some(real) if real != path && denied.iter().any(|pattern| pattern.covers(&real)) => {
                Err("a rule keeps it from the model".into())
            }
            _ => Ok(()),
        }
    }

    /// Each file at or under `path`, with its name: `a/b.md` is `a:b`.
    fn files(&mut self, path: &Path, depth: usize) -> Vec<(String, PathBuf)> {
        if depth == 0 && path.is_file() {
            return vec![(stem(path), path.into())];
        }
        let mut files = Vec::new();
        for path in self.entries(path) {
            if !path.is_dir() {
                files.extend((!stem(&path).eq_ignore_ascii_case("README")).then(|| (stem(&path), path)));
            } else if depth < DEEPEST {
                let space = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                files.extend(
                    self.files(&path, depth + 1)
                        .into_iter()
                        .map(|(name, path)| (format!("{space}:{name}"), path)),
                );
            }
        }
        files
    }

    fn entries(&mut self, folder: &Path) -> Vec<PathBuf> {
        let all = std::fs::read_dir(folder).into_iter().flatten().flatten().take(self.entries_left);
        let shown = all.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let mut paths: Vec<_> = shown.map(|entry| entry.path()).collect();
        paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        self.entries_left -= paths.len();
        if self.entries_left == 0 && !paths.is_empty() {
            self.problem(
                folder,
                None,
                format!("the search stops here, after {MOST_ENTRIES} files and folders"),
            );
        }
        paths
    }

    fn problem(&mut self, path: &Path, line: Option<usize>, reason: String) {
        self.found.problems.push(Problem { path: path.into(), line, reason });
    }
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn is_markdown(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ["md", "mdx", "mdc"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
}
