//! A wiki as its readers have it: the pages in order, from the disk or from a commit, and a search of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use drover_flow::{Git, Result};
use serde::Serialize;

use crate::code::{self, Code, words};
use crate::meta::{self, Meta, Written};
use crate::{FOLDER, LARGEST_PAGE, MOST_PAGES, markdown, plain, some_of};

/// Room for people's own pages too.
const MOST_READ: usize = 2 * MOST_PAGES;
const LARGEST_PICTURE: u64 = 20 << 20;

#[derive(Default)]
pub struct Shelf {
    pub pages: Vec<Page>,
    /// The commit that they were last brought up to date with.
    pub commit: Option<String>,
    written: BTreeMap<String, Written>,
}

#[derive(Serialize)]
pub struct Page {
    pub path: String,
    pub title: String,
    pub text: String,
}

/// A commit that changed the wiki.
#[derive(Serialize)]
pub struct Version {
    commit: String,
    date: String,
    subject: String,
}

/// The newest hundred.
pub async fn versions(root: &Path) -> Vec<Version> {
    let log =
        Git::new(root).run(&["log", "--no-show-signature", "-100", "--format=%H %cs %s", "--", FOLDER]).await;
    let version = |line: &str| {
        let mut parts = line.splitn(3, ' ').map(str::to_owned);
        Some(Version { commit: parts.next()?, date: parts.next()?, subject: parts.next()? })
    };
    log.unwrap_or_default().lines().filter_map(version).collect()
}

/// A file beside the pages, from the disk or from a commit. No link is followed, and none over 20 MB is given.
pub async fn picture(root: &Path, commit: Option<&str>, path: &str) -> Option<Vec<u8>> {
    if path.split('/').any(|name| matches!(name, "" | "." | "..")) {
        return None;
    }
    let Some(commit) = commit else {
        let file = root.canonicalize().ok()?.join(FOLDER).join(path);
        let facts = file.metadata().ok().filter(|_| file.canonicalize().is_ok_and(|real| real == file))?;
        return (facts.is_file() && facts.len() <= LARGEST_PICTURE).then(|| fs::read(file).ok())?;
    };
    let git = Git::new(root);
    let blob = format!("{}:{FOLDER}/{path}", git.commit(commit).await.ok()?);
    git.run(&["cat-file", "-s", &blob])
        .await
        .ok()?
        .parse::<u64>()
        .ok()
        .filter(|size| *size <= LARGEST_PICTURE)?;
    git.bytes(&["cat-file", "blob", &blob]).await.ok()
}

impl Shelf {
    /// Empty if the repository has no wiki. No link is followed.
    pub fn read(root: &Path, may_read: &dyn Fn(&Path) -> bool) -> Self {
        let folder = root.join(FOLDER);
        let walk =
            walkdir::WalkDir::new(&folder).follow_root_links(false).sort_by_file_name().into_iter().flatten();
        let is_small =
            |entry: &walkdir::DirEntry| entry.metadata().is_ok_and(|it| it.len() <= LARGEST_PAGE as u64);
        let files = walk
            .filter(|it| it.file_type().is_file() && is_small(it) && may_read(it.path()))
            .filter_map(|entry| {
                let path =
                    entry.path().strip_prefix(&folder).ok()?.to_str().filter(|path| is_wanted(path))?;
                Some((path.to_owned(), plain(&fs::read(entry.path()).ok()?)))
            });
        Self::of(files.take(MOST_READ).collect())
    }

    /// # Errors
    /// There is no such commit.
    pub async fn at(root: &Path, commit: &str) -> Result<Self> {
        let git = Git::new(root);
        let tree = format!("{}:{FOLDER}", git.commit(commit).await?);
        let listing = git.run(&["ls-tree", "-r", "-z", "--name-only", &tree]).await.unwrap_or_default();
        let mut files = Vec::new();
        for path in listing.split('\0').filter(|path| is_wanted(path)).take(MOST_READ) {
            files.push((
                path.into(),
                plain(git.run(&["cat-file", "blob", &format!("{tree}/{path}")]).await?.as_bytes()),
            ));
        }
        Ok(Self::of(files))
    }

    fn of(files: Vec<(String, String)>) -> Self {
        let (meta, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|(path, _)| path == meta::FILE);
        let meta: Meta =
            meta.first().and_then(|(_, text)| serde_json::from_str(text).ok()).unwrap_or_default();
        let page = |(path, text): (String, String)| Page {
            title: markdown::headings(&text).into_iter().next().unwrap_or_else(|| path.clone()),
            path,
            text,
        };
        let mut pages: Vec<_> = files.into_iter().map(page).collect();
        pages
            .sort_by_key(|page| meta.page_order.iter().position(|it| *it == page.path).unwrap_or(usize::MAX));
        Self { pages, commit: meta.commit_hash, written: meta.written }
    }

    /// Names the sources of a page that have changed in `root` since it was written. It is silent where it may not look.
    pub async fn changed(
        &self,
        root: &Path,
        page: &Page,
        may_read: &dyn Fn(&Path) -> bool,
    ) -> Option<String> {
        let sources = &self.written.get(&page.path).filter(|it| !it.sources.is_empty())?.sources;
        let names = Vec::from_iter(sources.keys().map(String::as_str));
        let listing = code::listing(&Git::new(root), &names).await.ok()?;
        if !listing.split_terminator('\0').all(|name| may_read(&root.join(name))) {
            return None;
        }
        let code = Code::load(root, listing).await.ok()?;
        let changed = Vec::from_iter(names.into_iter().filter(|name| code.digest(name) != sources[*name]));
        (!changed.is_empty()).then(|| some_of(&changed, 5))
    }

    /// By its path, with or without the folder and the ending.
    pub fn page(&self, name: &str) -> Option<&Page> {
        let name = name.trim_start_matches(&format!("{FOLDER}/")).trim_matches('/');
        let spellings = [name.to_owned(), format!("{name}.md"), format!("{name}/index.md")];
        spellings.iter().find_map(|path| self.pages.iter().find(|page| page.path == *path))
    }

    /// The best first, each with its best line. A word counts for more in a title, and for less the more pages have it.
    pub fn search(&self, query: &str) -> Vec<(&Page, &str)> {
        let (query, texts) =
            (query.to_lowercase(), Vec::from_iter(self.pages.iter().map(|it| it.text.to_lowercase())));
        let weigh = |word| {
            let having = texts.iter().filter(|text| text.contains(word)).count();
            (word, (1.0 + texts.len() as f64 / (1 + having) as f64).ln())
        };
        let terms: Vec<(&str, f64)> = words(&query).map(weigh).collect();
        let score = |text: &str| {
            let text = text.to_lowercase();
            terms
                .iter()
                .map(|(word, weight)| weight * (text.matches(word).count() as f64).ln_1p())
                .sum::<f64>()
        };
        let mut hits: Vec<_> =
            self.pages.iter().map(|page| (score(&page.text) + 2.0 * score(&page.title), page)).collect();
        hits.retain(|(score, _)| *score > 0.0);
        hits.sort_by(|one, other| other.0.total_cmp(&one.0));
        let lines = hits
            .into_iter()
            .map(|(_, page)| (page, page.text.lines().skip(1).max_by(|a, b| score(a).total_cmp(&score(b)))));
        lines.map(|(page, line)| (page, line.unwrap_or_default())).collect()
    }
}

fn is_wanted(path: &str) -> bool {
    path == meta::FILE || path.ends_with(".md")
}
