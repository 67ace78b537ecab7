//! Searches the code under one folder.

use std::path::{Path, PathBuf};

use drover_engine::Options;
use drover_index::{Error, Hit, Index, Observer, Tree};
use serde_json::{Value, json};

use super::NOTICEABLE_FILES;
use super::embedder::Configured;

/// A folder, and what of it the caller may read.
pub struct Code<'a> {
    pub options: &'a Options,
    pub folder: &'a Path,
    pub may_read: &'a (dyn Fn(&Path) -> bool + Sync),
}

/// Some lines of a file.
pub struct Passage {
    pub file: PathBuf,
    pub hit: Hit,
}

/// What a search gives.
pub struct Found {
    pub passages: Vec<Passage>,
    /// Why the embeddings that the settings ask for were not used.
    pub warning: Option<String>,
}

impl Code<'_> {
    /// Builds the lexical index, and then the vectors if the settings ask for them. Gives a warning if those fail.
    ///
    /// # Errors
    /// It was interrupted, or the index cannot be written.
    pub fn index(&self, observer: &dyn Observer) -> Result<Option<String>, Error> {
        let embedder = Configured::new(self.options, observer);
        self.with_index(|index| {
            let snapshot = index.refresh(observer)?;
            embedder.usable().map_or(Ok(()), |embedder| snapshot.fill(embedder, observer))
        })?;
        Ok(embedder.warning())
    }

    /// Whether [`Code::index`] has more to do than a search can take in its stride.
    pub fn is_behind(&self) -> bool {
        self.options.settings.embeddings.is_some()
            || self.with_index(|index| index.backlog()) >= NOTICEABLE_FILES
    }

    /// The best passages in `within`, which is the folder or something under it.
    ///
    /// # Errors
    /// It was interrupted, or the index cannot be written.
    pub fn search(
        &self,
        query: &str,
        within: &Path,
        limit: usize,
        observer: &dyn Observer,
    ) -> Result<Found, Error> {
        let within = within.strip_prefix(self.folder).unwrap_or(within);
        let admits = |name: &str| Path::new(name).starts_with(within);
        let embedder = Configured::new(self.options, observer);
        let hits = self
            .with_index(|index| index.refresh(observer)?.search(query, &admits, limit, embedder.usable()))?;
        let secrets = self.options.secrets.now();
        let mask = |text: String| secrets.mask.text(&text).into_owned();
        let passage = |hit: Hit| Passage {
            file: self.folder.join(&hit.name),
            hit: Hit { text: mask(hit.text), symbol: hit.symbol.map(mask), ..hit },
        };
        let passages = hits.into_iter().map(passage).collect();
        Ok(Found { passages, warning: embedder.warning() })
    }

    fn with_index<T>(&self, work: impl FnOnce(&Index<'_>) -> T) -> T {
        // drover's own folder may lie under this one, and an index must not index itself.
        let home = self.options.home.canonicalize().unwrap_or_else(|_| self.options.home.clone());
        let holds_home = home.starts_with(self.folder);
        let may_read = |path: &Path| !(holds_home && path.starts_with(&home)) && (self.may_read)(path);
        let repository = drover_host::git::project_root(self.folder);
        work(&Index::new(&self.options.index_store(), &Tree::new(self.folder, repository, &may_read)))
    }
}

impl Passage {
    /// `path` is how the caller names the file.
    pub fn json(&self, path: &str) -> Value {
        let Hit { start_line, end_line, symbol, text, score, .. } = &self.hit;
        let score = (f64::from(*score) * 1000.0).round() / 1000.0;
        json!({"path": path, "start_line": start_line, "end_line": end_line, "symbol": symbol, "score": score, "text": text})
    }

    pub fn heading(&self, path: &str) -> String {
        let symbol = self.hit.symbol.as_ref().map(|symbol| format!(" {symbol}")).unwrap_or_default();
        format!("{path}:{}-{}{symbol}", self.hit.start_line, self.hit.end_line)
    }
}
