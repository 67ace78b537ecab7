//! An index as it was at one moment, with its chunks numbered in the order of their documents' names.
//!
//! That order, and statistics that leave deleted chunks out, make a ranking independent of the index's history.

use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tantivy::schema::{Field, IndexRecordOption, Value};
use tantivy::{DocAddress, ReloadPolicy, Searcher, TantivyDocument, Term};

use crate::catalogue::{Catalogue, Entry};
use crate::meaning::Meaning;
use crate::store::{BODY, DETAILS};
use crate::{Corpus, Embedder, Error, Fallible, Hit, Observer, damaged, rank};

const DELETED: u32 = u32::MAX;

/// What is stored with a chunk.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Details {
    /// From 0.
    pub(crate) lines: Range<usize>,
    pub(crate) symbol: String,
    /// The document's, on its first chunk.
    pub(crate) imports: Vec<String>,
}

impl Details {
    pub(crate) fn excerpt(&self, document: &str) -> String {
        document.lines().skip(self.lines.start).take(self.lines.len()).collect::<Vec<_>>().join("\n")
    }
}

/// A fresh index, ready for any number of searches.
pub struct Snapshot<'a> {
    pub(crate) folder: PathBuf,
    pub(crate) corpus: &'a dyn Corpus,
    pub(crate) documents: Vec<Entry>,
    /// For each chunk, the number of its document.
    pub(crate) owners: Vec<u32>,
    /// For each chunk, how many terms it has.
    pub(crate) lengths: Vec<f32>,
    first_chunks: Vec<usize>,
    addresses: Vec<DocAddress>,
    /// For each segment, the chunk of each of its records.
    chunks: Vec<Vec<u32>>,
    searcher: Searcher,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn open(
        folder: &Path,
        postings: &tantivy::Index,
        catalogue: &Catalogue,
        corpus: &'a dyn Corpus,
    ) -> Fallible<Self> {
        let searcher = postings.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?.searcher();
        let documents: Vec<_> = catalogue.entries.iter().filter(|entry| entry.chunks > 0).cloned().collect();
        let (mut owners, mut first_chunks, mut by_id) = (Vec::new(), Vec::new(), HashMap::default());
        for (number, entry) in (0..).zip(&documents) {
            first_chunks.push(owners.len());
            by_id.insert(u64::from(entry.id), owners.len());
            owners.extend(std::iter::repeat_n(number, entry.chunks as usize));
        }
        if searcher.num_docs() != owners.len() as u64 {
            return damaged("the postings and the catalogue count their chunks differently");
        }
        let (mut lengths, mut addresses) =
            (vec![0.0; owners.len()], vec![DocAddress::new(0, 0); owners.len()]);
        let mut chunks = Vec::new();
        for (number, segment) in (0..).zip(searcher.segment_readers()) {
            let column = |name| segment.fast_fields().u64(name).map(|column| column.first_or_default_col(0));
            let (ids, ordinals, norms) =
                (column("document")?, column("ordinal")?, segment.get_fieldnorms_reader(BODY)?);
            let mut own = vec![DELETED; segment.max_doc() as usize];
            for record in segment.doc_ids_alive() {
                let chunk =
                    by_id.get(&ids.get_val(record)).map(|first| first + ordinals.get_val(record) as usize);
                let Some(chunk) = chunk.filter(|chunk| *chunk < owners.len()) else {
                    return damaged("a chunk is not in the catalogue");
                };
                own[record as usize] = chunk as u32;
                (lengths[chunk], addresses[chunk]) =
                    (norms.fieldnorm(record) as f32, DocAddress::new(number, record));
            }
            chunks.push(own);
        }
        Ok(Self {
            folder: folder.into(),
            corpus,
            documents,
            owners,
            lengths,
            first_chunks,
            addresses,
            chunks,
            searcher,
        })
    }

    /// The best `limit` chunks, among the documents whose names it `admits`. No two overlap.
    ///
    /// # Errors
    /// The index cannot be read.
    pub fn search(
        &self,
        query: &str,
        admits: &dyn Fn(&str) -> bool,
        limit: usize,
        embedder: Option<&dyn Embedder>,
    ) -> Result<Vec<Hit>, Error> {
        rank::search(self, query, admits, limit, embedder).map_err(|error| self.unusable(&error))
    }

    /// Embeds the chunks that have no vector yet. It holds no lock, so searches go on meanwhile.
    ///
    /// # Errors
    /// The vectors cannot be saved.
    pub fn fill(&self, embedder: &dyn Embedder, observer: &dyn Observer) -> Result<(), Error> {
        Meaning::open(self, embedder).fill(observer).map_err(|error| self.unusable(&error))
    }

    fn unusable(&self, reason: &dyn std::fmt::Display) -> Error {
        Error::Unusable { folder: self.folder.clone(), reason: reason.to_string() }
    }

    pub(crate) fn chunks_of(&self, document: usize) -> Range<usize> {
        let first = self.first_chunks[document];
        first..first + self.documents[document].chunks as usize
    }

    /// Each chunk that has `term`, and how often.
    pub(crate) fn postings(&self, field: Field, term: &str) -> Fallible<Vec<(usize, f32)>> {
        let (term, mut found) = (Term::from_field_text(field, term), Vec::new());
        for (segment, chunks) in self.searcher.segment_readers().iter().zip(&self.chunks) {
            let blocks =
                segment.inverted_index(field)?.read_block_postings(&term, IndexRecordOption::WithFreqs)?;
            let Some(mut blocks) = blocks else { continue };
            found.reserve(blocks.doc_freq() as usize);
            while !blocks.docs().is_empty() {
                let block = blocks.docs().iter().map(|record| chunks[*record as usize]).zip(blocks.freqs());
                found.extend(
                    block
                        .filter(|(chunk, _)| *chunk != DELETED)
                        .map(|(chunk, count)| (chunk as usize, *count as f32)),
                );
                blocks.advance();
            }
        }
        Ok(found)
    }

    /// The terms of `field` that start with `start`.
    pub(crate) fn completions(&self, field: Field, start: &str) -> Fallible<Vec<String>> {
        let mut found = Vec::new();
        for segment in self.searcher.segment_readers() {
            let postings = segment.inverted_index(field)?;
            let mut terms = postings.terms().range().gt(start).into_stream()?;
            while terms.advance() && terms.key().starts_with(start.as_bytes()) {
                found.push(String::from_utf8_lossy(terms.key()).into_owned());
            }
        }
        Ok(found)
    }

    pub(crate) fn details(&self, chunk: usize) -> Fallible<Details> {
        let record: TantivyDocument = self.searcher.doc(self.addresses[chunk])?;
        Ok(postcard::from_bytes(
            record.get_first(DETAILS).and_then(|value| value.as_bytes()).unwrap_or_default(),
        )?)
    }
}
