//! The files that count as evidence: those that git has or would take, less other people's code and tests' data.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use globset::{GlobBuilder, GlobSet};

use crate::apps::Language;
use crate::criteria::{self, Pattern};

/// The sets that are told by language and place, and not by a glob.
pub(crate) const SOURCE: &str = "@source";
pub(crate) const TESTS: &str = "@tests";
/// How much of a file is read.
const HEAD_BYTES: u64 = 256 * 1024;
const LONGEST_QUOTE: usize = 60;
const FOREIGN: &str = "node_modules vendor vendored third_party third-party fixtures __fixtures__ testdata \
    example examples sample samples .venv site-packages";
const TESTING: &str = "test tests __tests__ spec specs e2e js_tests";
/// Their code is neither the product nor its tests.
const ASIDE: &str = "doc docs docs_src benches benchmark benchmarks fuzz dist sandbox";
/// A linter's rule that is named only to be turned off.
static TURNED_OFF: Pattern = Pattern::new(r#"^\s*["']?[\w@/-]+["']?\s*[:=]\s*\[?\s*["'](off|allow)["']"#);
/// Opens a list of rules that are off.
static IGNORED: Pattern = Pattern::new(r"^\s*(extend-)?(ignore|disable)\s*[:=]");

pub(crate) struct Files {
    root: PathBuf,
    pub(crate) all: Vec<Entry>,
    /// The files that each glob list matches.
    chosen: Mutex<HashMap<&'static str, Arc<OnceLock<Vec<usize>>>>>,
}

pub(crate) struct Entry {
    pub(crate) path: String,
    pub(crate) language: Option<Language>,
    pub(crate) role: Role,
    bytes: OnceLock<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Product,
    Test,
    Aside,
}

impl Files {
    /// `listing` is what `git ls-files -z` prints.
    pub(crate) fn new(root: &Path, listing: &str) -> Self {
        let is_own = |path: &&str| !is_under(path, FOREIGN) && root.join(path).is_file();
        let mut paths: Vec<_> = listing.split('\0').filter(is_own).collect();
        // The evidence that is nearest to the root is the one to name.
        paths.sort_by_cached_key(|path| (path.matches('/').count(), *path));
        paths.dedup();
        let entry = |path: &str| {
            let (language, role) = (Language::of_source(path), role_of(path));
            Entry { path: path.into(), language, role, bytes: OnceLock::new() }
        };
        Self { root: root.into(), all: paths.into_iter().map(entry).collect(), chosen: Mutex::default() }
    }

    pub(crate) fn named(&self, path: &str) -> Option<&Entry> {
        self.all.iter().find(|entry| entry.path == path)
    }

    pub(crate) fn exists(&self, path: &str) -> bool {
        self.root.join(path).is_file()
    }

    pub(crate) fn matching(&self, list: &'static str) -> Vec<&Entry> {
        let cell =
            Arc::clone(self.chosen.lock().unwrap_or_else(PoisonError::into_inner).entry(list).or_default());
        let choose = || {
            let (kinds, globs): (Vec<_>, Vec<_>) =
                criteria::globs(list).into_iter().partition(|glob| glob.starts_with('@'));
            static OF_THE_PRODUCT: LazyLock<GlobSet> =
                LazyLock::new(|| matcher(&criteria::globs("@manifests @hosted")));
            let set = matcher(&globs);
            let is_in = |entry: &Entry| match (entry.language, entry.role) {
                (Some(_), Role::Product) if kinds.contains(&SOURCE) => true,
                (Some(_), Role::Test) if kinds.contains(&TESTS) => true,
                // A manifest or a deployment among the tests or the docs says nothing of the product.
                (None, Role::Test | Role::Aside) => {
                    set.is_match(&entry.path) && !OF_THE_PRODUCT.is_match(&entry.path)
                }
                _ => set.is_match(&entry.path),
            };
            (0..self.all.len()).filter(|at| is_in(&self.all[*at])).collect()
        };
        cell.get_or_init(choose).iter().map(|at| &self.all[*at]).collect()
    }

    /// Empty for a file that cannot be read, or a link that leads out of the repository.
    pub(crate) fn read<'a>(&self, entry: &'a Entry) -> &'a [u8] {
        let bytes = entry.bytes.get_or_init(|| {
            let mut bytes = Vec::new();
            let real =
                self.root.join(&entry.path).canonicalize().ok().filter(|it| it.starts_with(&self.root));
            let _ = real.map(|real| File::open(real)?.take(HEAD_BYTES).read_to_end(&mut bytes));
            bytes
        });
        bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
    }

    /// Where the pattern first matches outside a comment or a rule that is off, and what it matches.
    pub(crate) fn quote(&self, entry: &Entry, pattern: &Pattern) -> Option<String> {
        let bytes = self.read(entry);
        let is_prose = [".md", ".mdx", ".rst", ".adoc"].iter().any(|end| entry.path.ends_with(end));
        pattern.regex().find_iter(bytes).find_map(|found| {
            let at = found.start() + found.len() - found.as_bytes().trim_ascii_start().len();
            let start = bytes[..at].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            let line = bytes[start..].split(|byte| *byte == b'\n').next().unwrap_or_default();
            if !is_prose && (is_comment(line, at - start) || is_turned_off(&bytes[..start], line)) {
                return None;
            }
            let number = bytes[..at].iter().filter(|byte| **byte == b'\n').count() + 1;
            let words = String::from_utf8_lossy(found.as_bytes());
            let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
            Some(format!(
                "{}:{number} has `{}`",
                entry.path,
                &words[..words.floor_char_boundary(LONGEST_QUOTE)]
            ))
        })
    }
}

impl Entry {
    pub(crate) fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    pub(crate) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

pub(crate) fn matcher(globs: &[&str]) -> GlobSet {
    let built = globs.iter().map(|glob| {
        let glob = glob.strip_prefix('/').map_or_else(|| format!("**/{glob}"), str::to_owned);
        GlobBuilder::new(&glob).literal_separator(true).case_insensitive(true).empty_alternates(true).build()
    });
    built.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).expect("a test builds each glob")
}

/// Whether the byte at `column` is in a comment. An indirect dependency of Go's counts as one.
fn is_comment(line: &[u8], column: usize) -> bool {
    let (start, before) = (line.trim_ascii_start(), &line[..column.min(line.len())]);
    let opens = ["#", "//", "/*", "* ", "<!--", ";"].iter().any(|mark| start.starts_with(mark.as_bytes()));
    (opens && !start.starts_with(b"#["))
        || before.windows(3).any(|three| three == b" # " || three == b"// ")
        || line.trim_ascii_end().ends_with(b"// indirect")
}

/// `above` is all that comes before the line.
fn is_turned_off(above: &[u8], line: &[u8]) -> bool {
    let is_item =
        |line: &&[u8]| matches!(line.trim_ascii_start(), [] | [b'"' | b'\'' | b'#', ..] | [b'-', b' ', ..]);
    let head = [line].into_iter().chain(above.rsplit(|byte| *byte == b'\n')).find(|line| !is_item(line));
    TURNED_OFF.regex().is_match(line) || head.is_some_and(|head| IGNORED.regex().is_match(head))
}

fn role_of(path: &str) -> Role {
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_named =
        name.starts_with("test_") || ["_test.", ".test.", ".spec."].iter().any(|it| name.contains(it));
    match () {
        () if is_named || is_under(path, TESTING) => Role::Test,
        () if is_under(path, ASIDE) || name.ends_with(".min.js") => Role::Aside,
        () => Role::Product,
    }
}

/// The folders of a Java package, such as `com/example`, are only names.
fn is_under(path: &str, names: &str) -> bool {
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    folders
        .take_while(|it| !matches!(*it, "java" | "kotlin"))
        .any(|it| names.split(' ').any(|name| name == it))
}
