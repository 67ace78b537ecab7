//! `.wiki-meta.json`: the plan, and what each page was written from. It is committed with the pages.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use drover_flow::{Halt, Result};
use serde::{Deserialize, Serialize};

use crate::plan::{Plan, is_page_path};
use crate::{FOLDER, plain};

pub(crate) const FILE: &str = ".wiki-meta.json";
pub(crate) const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Meta {
    pub(crate) format: u32,
    pub(crate) generated_at: String,
    pub(crate) commit_hash: Option<String>,
    pub(crate) branch: Option<String>,
    pub(crate) has_local_changes: bool,
    pub(crate) drover_version: String,
    pub(crate) page_count: usize,
    pub(crate) top_level_sections: Vec<String>,
    pub(crate) page_order: Vec<String>,
    /// What the survey found, which every writer is told.
    pub(crate) summary: String,
    pub(crate) plan: Plan,
    pub(crate) written: BTreeMap<String, Written>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tour: Option<Toured>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Toured {
    /// The digest of all the code that it was played on.
    pub(crate) code: String,
    /// Absent when nothing could be shown.
    pub(crate) script: Option<serde_json::Value>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Written {
    /// The digest of what the plan asked of it.
    pub(crate) outline: String,
    /// The digest of each source.
    pub(crate) sources: BTreeMap<String, String>,
    /// The digests of the blocks that drover wrote, between spaces. Any other block is a person's.
    pub(crate) blocks: String,
}

impl Written {
    pub(crate) fn own_blocks(&self) -> BTreeSet<&str> {
        self.blocks.split_whitespace().collect()
    }
}

impl Meta {
    /// An empty one if there is no wiki yet.
    pub(crate) fn load(root: &Path) -> Result<Self> {
        let path = root.join(FOLDER).join(FILE);
        let refusal =
            |why: &dyn std::fmt::Display| Halt::Broken(format!("cannot use {FOLDER}/{FILE}: {why}"));
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            bytes => plain(&bytes.map_err(Halt::at(&path))?),
        };
        if text.lines().any(|line| line.starts_with("<<<<<<<")) {
            return Err(refusal(
                &"it has a merge conflict. Take one side of the whole folder, and run `drover wiki`",
            ));
        }
        let meta: Self = serde_json::from_str(&text).map_err(|error| refusal(&error))?;
        if meta.format > FORMAT {
            return Err(refusal(&"a later drover wrote it. Upgrade this one"));
        }
        match meta
            .written
            .keys()
            .chain(meta.plan.pages.iter().map(|page| &page.path))
            .find(|it| !is_page_path(it))
        {
            Some(path) => Err(refusal(&format!("{path} is no page's path"))),
            None => Ok(meta),
        }
    }
}
