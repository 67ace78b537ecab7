//! Searches the conversations that were held in one folder.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use drover_engine::{Options, Store, Stored};
use drover_index::{Corpus, Document, Error, Index, Observer, Stamp};
use serde_json::{Value, json};

use super::transcript::{self, Transcript};

/// Ends the name of the document that holds what a session has compacted.
const COMPACTED: &str = "~";
/// Several hits may fall in one turn or session.
const HITS_PER_RESULT: usize = 8;

/// How much of a conversation a result holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Sessions,
    Excerpts,
    Turns,
}

impl Detail {
    pub const NAMES: [&'static str; 3] = ["sessions", "excerpts", "turns"];

    pub fn named(name: &str) -> Option<Self> {
        let mut all = Self::NAMES.into_iter().zip([Self::Sessions, Self::Excerpts, Self::Turns]);
        all.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, detail)| detail)
    }
}

/// A folder's sessions, and which of them the caller may read.
pub struct History<'a> {
    options: &'a Options,
    folder: &'a Path,
    may_read: &'a (dyn Fn(&Path) -> bool + Sync),
    sessions: BTreeMap<String, Stored>,
}

/// Something that was said or done.
pub struct Recollection {
    session_id: String,
    title: String,
    updated: jiff::Timestamp,
    /// As `session show` numbers them.
    turn: usize,
    /// Only for an excerpt.
    role: Option<String>,
    /// Absent when only sessions were asked for.
    pub text: Option<String>,
}

impl<'a> History<'a> {
    pub fn new(options: &'a Options, folder: &'a Path, may_read: &'a (dyn Fn(&Path) -> bool + Sync)) -> Self {
        let sessions = Store::new(&options.home).list(Some(folder));
        let sessions = sessions.into_iter().map(|stored| (stored.id.clone(), stored)).collect();
        Self { options, folder, may_read, sessions }
    }

    /// Of the session that is `asking`, only what it has compacted is searched.
    ///
    /// # Errors
    /// It was interrupted, or the index cannot be written.
    pub fn search(
        &self,
        query: &str,
        detail: Detail,
        limit: usize,
        asking: Option<&str>,
        observer: &dyn Observer,
    ) -> Result<Vec<Recollection>, Error> {
        let index = Index::new(&self.options.index_store(), self).refresh(observer)?;
        let wanted = if detail == Detail::Excerpts { limit } else { limit.saturating_mul(HITS_PER_RESULT) };
        let mut seen = HashSet::new();
        let recollect = |hit: drover_index::Hit| {
            let stored = self.sessions.get(hit.name.trim_end_matches(COMPACTED))?;
            let (turn, role) = transcript::place(hit.symbol.as_deref()?)?;
            let (role, text) = match detail {
                Detail::Excerpts => (Some(role.to_owned()), Some(hit.text)),
                Detail::Turns if seen.insert((&stored.id, turn)) => {
                    (None, Some(Transcript::of(stored)?.turn(turn)))
                }
                Detail::Sessions if seen.insert((&stored.id, 0)) => (None, None),
                _ => return None,
            };
            let title = stored.outline().title.lines().next().unwrap_or_default().chars().take(80).collect();
            let updated = stored.updated.try_into().unwrap_or_default();
            Some(Recollection { session_id: stored.id.clone(), title, updated, turn, role, text })
        };
        let hits = index.search(query, &|name| Some(name) != asking, wanted, None)?;
        Ok(hits.into_iter().filter_map(recollect).take(limit).collect())
    }
}

impl Corpus for History<'_> {
    fn identity(&self) -> Vec<u8> {
        [b"history of ", self.folder.as_os_str().as_encoded_bytes()].concat()
    }

    fn list(&self, _memo: &Path) -> Vec<(String, Stamp)> {
        let documents = |(id, stored): (&String, &Stored)| {
            let stamp = Stamp::of(&stored.log_path().metadata().ok()?);
            Some([(id.clone(), stamp), (format!("{id}{COMPACTED}"), stamp)])
        };
        self.sessions.iter().filter_map(documents).flatten().collect()
    }

    fn read(&self, name: &str) -> Option<Document> {
        let stored = self.sessions.get(name.trim_end_matches(COMPACTED))?;
        let transcript = (self.may_read)(&stored.log_path()).then(|| Transcript::of(stored))??;
        Some(if name.ends_with(COMPACTED) { transcript.compacted } else { transcript.current })
    }
}

impl Recollection {
    pub fn json(&self) -> Value {
        let Self { session_id, title, updated, turn, role, text } = self;
        json!({"session_id": session_id, "title": title, "updated_at": updated.to_string(), "turn": turn,
            "role": role, "text": text})
    }

    pub fn heading(&self) -> String {
        let role = self.role.as_ref().map(|role| format!(", {role}")).unwrap_or_default();
        format!(
            "{} {} \"{}\", turn {}{role}",
            self.session_id,
            self.updated.strftime("%F"),
            self.title,
            self.turn
        )
    }
}
