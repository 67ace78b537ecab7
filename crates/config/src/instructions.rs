//! Gathers the standing instructions: `AGENTS.md` and its like, their imports, and the rules that are in force.

mod imports;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::dialect::Dialect;
use crate::documents::Kind;
use crate::extensions::{Extensions, is_markdown};
use crate::layers::Source;
use crate::text::read_for_model;
use crate::{Settings, frontmatter};

/// In the order that they are read within one folder. Letter case is ignored. All but the first are other tools'.
const NAMES: [&str; 4] = ["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", ".augment-guidelines"];
/// The most text that all files together may put in the context.
const MOST_BYTES: usize = 80_000;
const MOST_HOPS: usize = 4;

/// The files that a session's instructions come from. More join as the session touches files.
#[derive(Debug)]
pub struct Sourcebook {
    root: PathBuf,
    /// From the root down to the working directory. These are looked into each time.
    folders: Vec<PathBuf>,
    names: &'static [&'static str],
    /// The user's own, then those in the project's folders of settings.
    standing: Vec<(PathBuf, Source)>,
    /// Those of subfolders and path-scoped rules, in the order that they were met.
    met: Vec<PathBuf>,
    visited: HashSet<PathBuf>,
    user_home: Option<PathBuf>,
}

/// The instructions as they are now.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Instructions {
    /// The most general first, so that the nearest has the last word.
    pub files: Vec<(PathBuf, String)>,
    /// What could not be loaded, or not whole.
    pub warnings: Vec<String>,
}

impl Sourcebook {
    /// For work in `dir`, in the workspace at `root`.
    pub fn new(settings: &Settings, extensions: &Extensions, dir: &Path, root: &Path) -> Self {
        let names = if settings.finds_other_tools { &NAMES[..] } else { &NAMES[..1] };
        let mut standing = Vec::new();
        for source in [Source::User, Source::Project] {
            let mut paths = Vec::new();
            for folder in settings.folders.iter().rev().filter(|folder| folder.source == source) {
                paths.extend(candidates(&folder.path, names));
                let old = folder.path.join("guidelines.md");
                paths.extend((folder.dialect == Dialect::Auggie && old.exists()).then_some(old));
            }
            let rules = extensions.documents.iter().map(|rule| (rule.always, &rule.origin));
            paths.extend(
                rules
                    .filter(|(always, origin)| *always && origin.source == source)
                    .map(|rule| rule.1.path.clone()),
            );
            standing.extend(paths.into_iter().map(|path| (path, source)));
        }
        let mut folders: Vec<_> =
            dir.ancestors().take_while(|folder| folder.starts_with(root)).map(PathBuf::from).collect();
        folders.reverse();
        let (visited, user_home) = (folders.iter().cloned().collect(), settings.user_home.clone());
        Self { root: root.into(), folders, names, standing, met: Vec::new(), visited, user_home }
    }

    /// Notes that a file was read or written. `project` is the root that the rules' patterns start from.
    pub fn touch(&mut self, path: &Path, extensions: &Extensions, project: &Path) {
        let Ok(inner) = path.strip_prefix(&self.root) else { return };
        if !self.visited.insert(path.into()) {
            return;
        }
        let below = path.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.root));
        let fresh: Vec<_> = below.filter(|folder| self.visited.insert(folder.into())).collect();
        self.met.extend(fresh.into_iter().rev().flat_map(|folder| candidates(folder, self.names)));
        let path = project.join(inner);
        for rule in extensions.documents.iter().filter(|rule| rule.kind == Kind::Rule) {
            if !self.met.contains(&rule.origin.path) && rule.paths.iter().any(|pattern| pattern.covers(&path))
            {
                self.met.push(rule.origin.path.clone());
            }
        }
    }

    /// Reads the files. `may_read` says whether the model may see a file that the user's or the project's instructions lead to.
    pub fn read(&self, may_read: &dyn Fn(&Path, Source) -> bool) -> Instructions {
        let walked = self.folders.iter().flat_map(|folder| candidates(folder, self.names));
        let mut found = Instructions::default();
        for (path, source) in self.standing.iter().cloned().chain(walked.map(|path| (path, Source::Project)))
        {
            self.take(&path, 0, &|path| may_read(path, source), &mut found);
        }
        // It is the outer files that give way. What is met later has a budget of its own, and changes none of these.
        let first = found.files.len();
        self.met
            .iter()
            .for_each(|path| self.take(path, 0, &|path| may_read(path, Source::Project), &mut found));
        let (early, late) = found.files.split_at_mut(first);
        found.warnings.extend(fit(early.iter_mut().rev(), MOST_BYTES));
        found.warnings.extend(fit(late.iter_mut(), MOST_BYTES / 2));
        found
    }

    fn take(&self, path: &Path, hops: usize, may_read: &dyn Fn(&Path) -> bool, found: &mut Instructions) {
        let text = match read_for_model(path, &self.root) {
            Err(_) if !path.exists() && !path.is_symlink() => return,
            Err(reason) => {
                return found.warnings.push(format!("{} was not loaded: {reason}", path.display()));
            }
            // In a project, the link may also be one of the folders above it.
            Ok(_)
                if (path.is_symlink() || path.starts_with(&self.root))
                    && !path.canonicalize().is_ok_and(|real| real == path || may_read(&real)) =>
            {
                return found
                    .warnings
                    .push(format!("{} was not loaded: a rule keeps it from the model", path.display()));
            }
            Ok(text) => text,
        };
        let is_rule = hops == 0 && path.components().any(|part| part.as_os_str() == "rules");
        let body = frontmatter::Frontmatter::parse(&text)
            .ok()
            .filter(|_| is_rule)
            .map_or(&*text, |front| front.body);
        let imports::Scanned { text, imports, has_more } = imports::scan(body);
        if text.is_empty() || found.files.iter().any(|(known, same)| known == path || *same == text) {
            return;
        }
        if text.contains(char::REPLACEMENT_CHARACTER) {
            found
                .warnings
                .push(format!("{} has characters that cannot be read; save it as UTF-8", path.display()));
        }
        // Many repositories keep one of their two files as a bare pointer to the other.
        if has_more && !NAMES.iter().any(|name| text.eq_ignore_ascii_case(name)) {
            found.files.push((path.into(), text));
        }
        for import in imports.into_iter().filter(|_| hops < MOST_HOPS) {
            let target = match (import.strip_prefix("~/"), &self.user_home) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => path.with_file_name(import),
            };
            // `@name` is also how people mention each other.
            let Some(real) = target.canonicalize().ok().filter(|real| real.is_file()) else { continue };
            let stays_in =
                real.starts_with(&self.root) || !path.starts_with(&self.root) || is_markdown(&real);
            if stays_in && may_read(&real) {
                self.take(&real, hops + 1, may_read, found);
            } else {
                let why = if stays_in {
                    "a rule keeps it from the model"
                } else {
                    "it is outside the project and not Markdown"
                };
                found.warnings.push(format!("{} does not import {}: {why}", path.display(), real.display()));
            }
        }
    }
}

/// Cuts the files to `most` bytes together, and says which were cut.
fn fit<'a>(files: impl Iterator<Item = &'a mut (PathBuf, String)>, most: usize) -> Vec<String> {
    let (mut room, mut warnings) = (most, Vec::new());
    for (path, text) in files {
        if text.len() > room {
            text.truncate(text.floor_char_boundary(room));
            text.push_str("\n[Cut here. Read the file for the rest.]");
            warnings.push(format!(
                "{} was cut: instruction files may hold {most} bytes together",
                path.display()
            ));
        }
        room = room.saturating_sub(text.len());
    }
    warnings
}

fn candidates(folder: &Path, names: &[&str]) -> Vec<PathBuf> {
    let rank = |name: &std::ffi::OsStr| names.iter().position(|known| name.eq_ignore_ascii_case(known));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut ranked: Vec<_> = entries.filter_map(|e| Some((rank(&e.file_name())?, e.path()))).collect();
    ranked.sort();
    ranked.into_iter().map(|(_, path)| path).collect()
}
