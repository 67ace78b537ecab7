//! The record of which version of each document is in the index.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::record::{self, Digest};
use crate::role::Role;
use crate::{Fallible, Stamp};

const FILE: &str = "catalogue";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Catalogue {
    /// The commit of the postings that it describes.
    pub(crate) commit: u64,
    pub(crate) next_id: u32,
    /// Sorted by name.
    pub(crate) entries: Vec<Entry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) name: String,
    /// New for each version.
    pub(crate) id: u32,
    /// Absent while the file is so new that another write could leave its stamp as it is.
    pub(crate) stamp: Option<Stamp>,
    pub(crate) digest: Digest,
    pub(crate) role: Role,
    pub(crate) chunks: u32,
}

impl Catalogue {
    pub(crate) fn load(folder: &Path) -> Fallible<Self> {
        record::load(&folder.join(FILE))
    }

    pub(crate) fn save(&self, folder: &Path) -> Fallible<()> {
        record::save(&folder.join(FILE), self)
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Entry> {
        self.entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).ok().map(|at| &self.entries[at])
    }
}
