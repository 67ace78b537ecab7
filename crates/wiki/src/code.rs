//! The repository as the wiki's claims are held to it: its files, their digests and their words.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use drover_flow::{Git, Halt, Result};

use crate::{FOLDER, digest, plain};

const MOST_FILES: usize = 50_000;
/// A larger file is known by its size alone.
const LARGEST_READ: u64 = 1 << 20;

pub(crate) struct Code {
    pub(crate) files: BTreeMap<String, File>,
    /// For each word, the files whose text or path has it, in order. The key is the word's digest, to save memory.
    words: OnceCell<HashMap<u64, Vec<u32>>>,
}

pub(crate) struct File {
    /// Empty if it is not text, or too large.
    pub(crate) text: String,
    digest: String,
}

impl Code {
    pub(crate) async fn read(git: &Git) -> Result<Self> {
        Self::load(git.dir(), listing(git, &[]).await?).await
    }

    /// `listing` is what [`listing`] gave.
    pub(crate) async fn load(root: &Path, listing: String) -> Result<Self> {
        let count = listing.matches('\0').count();
        if count > MOST_FILES {
            return Err(Halt::Broken(format!(
                "the repository has {count} files, and a wiki covers at most {MOST_FILES}"
            )));
        }
        let root = root.to_owned();
        let load = move || {
            let paths = listing.split('\0').filter(|path| !is_within(path, FOLDER));
            Self::of(paths.filter_map(|path| Some((path.to_owned(), File::read(&root.join(path))?))))
        };
        tokio::task::spawn_blocking(load).await.map_err(Halt::broken)
    }

    pub(crate) fn of(files: impl Iterator<Item = (String, File)>) -> Self {
        Self { files: files.collect(), words: OnceCell::new() }
    }

    /// The file at `source`, or those in that folder.
    pub(crate) fn under<'a>(&'a self, source: &'a str) -> impl Iterator<Item = (&'a String, &'a File)> {
        let prefix = if source == "." { "" } else { source };
        let near =
            self.files.range(prefix.to_owned()..).take_while(move |(path, _)| path.starts_with(prefix));
        near.filter(move |(path, _)| is_within(path, source))
    }

    pub(crate) fn has(&self, source: &str) -> bool {
        self.under(source).next().is_some()
    }

    pub(crate) fn digest(&self, source: &str) -> String {
        digest(&self.under(source).flat_map(|(path, file)| [path, "\0", &file.digest]).collect::<String>())
    }

    pub(crate) fn says(&self, text: &str) -> bool {
        self.files.values().any(|file| file.text.contains(text))
    }

    /// Whether one file has all of these words, in its text or its path.
    pub(crate) fn has_together(&self, wanted: &[&str]) -> bool {
        let index = self.words.get_or_init(|| {
            let mut index = HashMap::<u64, Vec<u32>>::new();
            for (number, (path, file)) in (0..).zip(&self.files) {
                for word in words(&file.text).chain(words(path)) {
                    let files = index.entry(key(word)).or_default();
                    if files.last() != Some(&number) {
                        files.push(number);
                    }
                }
            }
            index
        });
        let lists: Option<Vec<_>> = wanted.iter().map(|word| index.get(&key(word))).collect();
        let is_in_all =
            |lists: &[&Vec<u32>], file| lists.iter().all(|list| list.binary_search(&file).is_ok());
        lists.is_some_and(|lists| {
            lists.first().is_none_or(|first| first.iter().any(|file| is_in_all(&lists, *file)))
        })
    }
}

impl File {
    /// Absent for a folder, or a file that is gone. A link is not followed.
    fn read(path: &Path) -> Option<Self> {
        let facts = path.symlink_metadata().ok().filter(|facts| !facts.is_dir())?;
        if !facts.is_file() || facts.len() > LARGEST_READ {
            return Some(Self { text: String::new(), digest: facts.len().to_string() });
        }
        Some(Self::of(&fs::read(path).ok()?))
    }

    pub(crate) fn of(bytes: &[u8]) -> Self {
        if bytes.contains(&0) {
            return Self { text: String::new(), digest: blake3::hash(bytes).to_string() };
        }
        let text = plain(bytes);
        Self { digest: digest(&text), text }
    }
}

/// The files that git has or would take, each ended by a NUL. With no `sources`, all of them.
pub(crate) async fn listing(git: &Git, sources: &[&str]) -> Result<String> {
    let list = "--literal-pathspecs ls-files -z --cached --others --exclude-standard --";
    git.run(&Vec::from_iter(list.split(' ').chain(sources.iter().copied()))).await
}

pub(crate) fn is_within(path: &str, source: &str) -> bool {
    source == "." || path.strip_prefix(source).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn key(word: &str) -> u64 {
    use std::hash::BuildHasher;
    std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one(word)
}
