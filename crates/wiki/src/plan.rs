//! The page plan, and the rules that a model's plan is held to.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::code::{Code, is_within};
use crate::{FRONT_PAGE, MOST_PAGES, NUMBERS, TOUR, some_of, survey};

/// How many pages may rest on one file, and so how many a change to it has written again.
const MOST_PER_FILE: usize = 3;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Plan {
    /// In reading order.
    pub(crate) pages: Vec<Entry>,
    /// Files and folders of code that deserve no page, such as what is vendored or generated.
    pub(crate) left_out: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Entry {
    /// Such as `systems/billing.md`.
    pub(crate) path: String,
    pub(crate) title: String,
    /// What the page must explain.
    pub(crate) brief: String,
    /// The files and folders that it describes, from the repository's root.
    pub(crate) sources: Vec<String>,
    /// The paths of the pages that it builds on, which are written first.
    pub(crate) after: Vec<String>,
}

impl Plan {
    /// Spells each source one way.
    pub(crate) fn tidied(mut self) -> Self {
        for source in self.pages.iter_mut().flat_map(|page| &mut page.sources).chain(&mut self.left_out) {
            let bare = source.trim_start_matches("./").trim_matches('/');
            *source = if bare.is_empty() { "." } else { bare }.into();
        }
        self
    }

    /// The rules that it breaks.
    pub(crate) fn faults(&self, code: &Code) -> Vec<String> {
        if self.pages.len() > MOST_PAGES {
            return vec![format!("a wiki has at most {MOST_PAGES} pages")];
        }
        let (mut faults, mut paths) = (Vec::new(), BTreeSet::new());
        for Entry { path, sources, .. } in &self.pages {
            if !is_page_path(path) || [NUMBERS, TOUR].contains(&path.as_str()) || !paths.insert(path.as_str())
            {
                faults.push(format!(
                    "{path} is taken, or is no path like section/some-name.md, at most three folders deep"
                ));
            }
            if sources.is_empty() && !path.ends_with("index.md") {
                faults.push(format!("{path} has no sources"));
            }
            let gone = sources.iter().filter(|source| !code.has(source));
            faults.extend(gone.map(|source| format!("{source}, a source of {path}, does not exist")));
        }
        let indexes = paths
            .iter()
            .flat_map(|path| path.match_indices('/').map(|(end, _)| format!("{}/index.md", &path[..end])));
        let needed: BTreeSet<_> = indexes
            .chain([FRONT_PAGE.into()])
            .chain(self.pages.iter().flat_map(|page| page.after.clone()))
            .collect();
        faults.extend(
            needed
                .iter()
                .filter(|it| !paths.contains(it.as_str()))
                .map(|it| format!("the plan lacks the page {it}")),
        );
        if faults.is_empty() && self.waves().iter().map(Vec::len).sum::<usize>() < self.pages.len() {
            faults.push("the pages' `after` lists form a cycle".into());
        }
        let (mut bare, mut crowded) = (Vec::new(), Vec::new());
        for path in code.files.keys() {
            let covers = |sources: &[String]| sources.iter().any(|source| is_within(path, source));
            match self.pages.iter().filter(|page| covers(&page.sources)).count() {
                0 if survey::language(path).is_some() && !covers(&self.left_out) => bare.push(path),
                0..=MOST_PER_FILE => {}
                _ => crowded.push(path),
            }
        }
        if !bare.is_empty() {
            faults.push(format!("no page covers {}", some_of(&bare, 20)));
        }
        if !crowded.is_empty() {
            faults.push(format!("more than {MOST_PER_FILE} pages rest on {}", some_of(&crowded, 20)));
        }
        faults
    }

    /// The pages, in groups that each build only on the groups before.
    pub(crate) fn waves(&self) -> Vec<Vec<&Entry>> {
        let (mut waves, mut done) = (Vec::new(), BTreeSet::new());
        loop {
            let is_ready =
                |page: &&Entry| !done.contains(&page.path) && page.after.iter().all(|it| done.contains(it));
            let wave: Vec<_> = self.pages.iter().filter(is_ready).collect();
            if wave.is_empty() {
                return waves;
            }
            done.extend(wave.iter().map(|page| &page.path));
            waves.push(wave);
        }
    }

    /// What a page was asked to be. An index also answers for the pages beside it.
    pub(crate) fn outline(&self, page: &Entry) -> String {
        let folder = page.path.strip_suffix("index.md");
        let beside = self.pages.iter().filter(|it| folder.is_some_and(|folder| it.path.starts_with(folder)));
        crate::digest(&format!(
            "{}\n{}\n{}",
            page.title,
            page.brief,
            beside.map(|it| it.path.as_str()).collect::<String>()
        ))
    }
}

/// Two hyphens stand for a slash in a GitHub wiki.
pub(crate) fn is_page_path(path: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty()
            && name.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || b"-_".contains(&it))
    };
    path.len() <= 200
        && path.matches('/').count() <= 3
        && !path.contains("--")
        && path.strip_suffix(".md").is_some_and(|stem| stem.split('/').all(is_name))
}
