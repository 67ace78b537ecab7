//! The semantic stage: embeds chunks, and compares them with a query.

use std::fs::File;

use crate::role::Role;
use crate::store::VECTORS;
use crate::vectors::{Vectors, cosine, quantise};
use crate::{Fallible, Observer, Snapshot};

/// About 500 tokens, which every embedding model takes.
const MAX_BYTES: usize = 1500;
const BATCH: usize = 32;
const FILLING: &str = "filling";

/// Turns texts into vectors.
pub trait Embedder {
    /// Vectors are stored under this name.
    fn model(&self) -> &str;

    /// Takes out what must not be embedded. Each text goes through it before it is cut, since a cut could hide that.
    fn censor(&self, text: &str) -> String;

    /// One for each passage, and then the query's. Absent on a fault, which is the embedder's to report: the search
    /// goes on without it.
    fn embed(&self, passages: &[String], query: Option<&str>) -> Option<Vec<Vec<f32>>>;
}

pub(crate) struct Meaning<'a> {
    index: &'a Snapshot<'a>,
    embedder: &'a dyn Embedder,
    /// For each chunk. It changes with the chunk's file.
    keys: Vec<u64>,
    vectors: Vectors,
}

impl<'a> Meaning<'a> {
    pub(crate) fn open(index: &'a Snapshot<'a>, embedder: &'a dyn Embedder) -> Self {
        let mut keys = Vec::new();
        for entry in &index.documents {
            let [a, b, c, d, e, f, g, h, ..] =
                crate::record::digest(&[entry.name.as_bytes(), &entry.digest].concat());
            keys.extend(
                (0..entry.chunks)
                    .map(|at| u64::from_le_bytes([a, b, c, d, e, f, g, h]).wrapping_add(at.into())),
            );
        }
        let vectors = Vectors::load(&index.folder.join(VECTORS), embedder.model(), &keys);
        Self { index, embedder, keys, vectors }
    }

    /// Embeds every chunk that has no vector, source first, until the embedder fails.
    pub(crate) fn fill(&mut self, observer: &dyn Observer) -> Fallible<()> {
        let lock = File::create(self.index.folder.join(FILLING))?;
        if lock.try_lock().is_err() && !observer.is_awaited() {
            return Ok(());
        }
        let lacks = |chunk: &usize| self.vectors.get(self.keys[*chunk]).is_none();
        let mut missing: Vec<_> = (0..self.keys.len()).filter(lacks).collect();
        missing.sort_by_key(|chunk| {
            self.index.documents[self.index.owners[*chunk] as usize].role != Role::Source
        });
        for (number, batch) in missing.chunks(BATCH).enumerate() {
            if observer.is_cancelled() || self.embed(batch, None)?.is_none() {
                break;
            }
            (1..=batch.len()).for_each(|done| observer.progress(number * BATCH + done, missing.len()));
        }
        Ok(())
    }

    /// How like the query each chunk is, if it has a vector. The `needed` get one, so that no filling is awaited.
    pub(crate) fn compare(
        &mut self,
        query: &str,
        mut needed: Vec<usize>,
    ) -> Fallible<Option<Vec<Option<f32>>>> {
        needed.retain(|chunk| self.vectors.get(self.keys[*chunk]).is_none());
        let Some(query) = self.embed(&needed, Some(query))? else { return Ok(None) };
        Ok(Some(self.keys.iter().map(|key| cosine(self.vectors.get(*key)?, &query)).collect()))
    }

    /// Stores the chunks' vectors, and gives the query's. Absent when the embedder fails.
    fn embed(&mut self, chunks: &[usize], query: Option<&str>) -> Fallible<Option<Vec<i8>>> {
        let (mut keys, mut texts) = (Vec::new(), Vec::new());
        for run in chunks.chunk_by(|a, b| self.index.owners[*a] == self.index.owners[*b]) {
            let entry = &self.index.documents[self.index.owners[run[0]] as usize];
            // A file may have been denied or changed since it was indexed.
            let Some(document) = self.index.corpus.read(&entry.name) else { continue };
            if crate::record::digest(document.text.as_bytes()) != entry.digest {
                continue;
            }
            for chunk in run {
                let details = self.index.details(*chunk)?;
                keys.push(self.keys[*chunk]);
                let excerpt = details.excerpt(&document.text);
                texts.push(self.prepare(&format!("{} {}\n{excerpt}", entry.name, details.symbol)));
            }
        }
        let query = query.map(|query| self.prepare(query));
        let vectors = match texts.is_empty() && query.is_none() {
            true => Some(Vec::new()),
            false => self.embedder.embed(&texts, query.as_deref()),
        };
        let Some(vectors) = vectors else { return Ok(None) };
        let mut vectors = vectors.iter().map(|vector| quantise(vector));
        self.vectors.add(keys.into_iter().zip(vectors.by_ref()))?;
        Ok(Some(vectors.next().unwrap_or_default()))
    }

    fn prepare(&self, text: &str) -> String {
        let mut text = self.embedder.censor(text);
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        text
    }
}
