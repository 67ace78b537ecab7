//! Gathers what the postings say about a query: one score of each kind for every document and chunk.

use std::collections::BTreeSet;

use foldhash::HashMap;
use tantivy::schema::Field;

use crate::modules::Modules;
use crate::query::Query;
use crate::role::Role;
use crate::store::{BODY, DEFINES, FILE_NAME, FOLDERS, NAMES, REEXPORT};
use crate::terms::Analyzer;
use crate::{Fallible, Snapshot};

/// BM25's saturation and length normalisation, for chunks and for whole documents.
const CHUNK_K: f32 = 1.2;
const CHUNK_B: f32 = 0.6;
const DOCUMENT_K: f32 = 2.0;
const DOCUMENT_B: f32 = 0.7;
/// What a term in a chunk's symbol adds, beside its count in the text.
const IN_SYMBOL: f32 = 0.7;
const IN_FOLDER: f32 = 0.3;
/// A path may shorten a word, as `auth` and `config` do.
const SHORTENED: f32 = 0.5;
const MIN_SHORTENED: usize = 3;
/// Or it may have a form of the word that stemming keeps apart, as `formatter` is of `format`.
const LENGTHENED: f32 = 0.5;
const MAX_LENGTHENED: usize = 3;
/// How much of a file name's score depends on the query covering all of that name.
const WHOLE_NAME: f32 = 0.5;
/// How fast a name loses weight with the number of files that define it.
const AMBIGUITY: f32 = 0.7;

/// The vectors are by document, unless they say otherwise.
pub(crate) struct Evidence {
    pub(crate) text: Vec<f32>,
    pub(crate) path: Vec<f32>,
    /// It defines what the query names.
    pub(crate) definitions: Vec<f32>,
    /// The query names the file itself.
    pub(crate) mentions: Vec<f32>,
    pub(crate) chunk_text: Vec<f32>,
    pub(crate) chunk_definitions: Vec<f32>,
    /// The inverse document frequency of each term that occurs.
    pub(crate) rarity: HashMap<String, f32>,
}

impl Evidence {
    pub(crate) fn gather(
        index: &Snapshot<'_>,
        query: &Query,
        modules: &Modules<'_>,
        analyzer: &mut Analyzer,
    ) -> Fallible<Self> {
        let (documents, chunks) = (vec![0.0; index.documents.len()], vec![0.0; index.owners.len()]);
        let mut evidence = Self {
            text: documents.clone(),
            path: documents.clone(),
            definitions: documents.clone(),
            mentions: documents,
            chunk_text: chunks.clone(),
            chunk_definitions: chunks,
            rarity: HashMap::default(),
        };
        evidence.weigh_text(index, query)?;
        evidence.weigh_paths(index, query, analyzer)?;
        evidence.weigh_definitions(index, query)?;
        for (mention, weight) in &query.mentions {
            let found = modules.mentioned(mention);
            for document in &found {
                evidence.mentions[*document] = evidence.mentions[*document].max(weight / found.len() as f32);
            }
        }
        Ok(evidence)
    }

    /// BM25 twice over the same postings: a chunk shows terms that are close, and a document shows them all.
    fn weigh_text(&mut self, index: &Snapshot<'_>, query: &Query) -> Fallible<()> {
        let document_lengths: Vec<f32> = (0..self.text.len())
            .map(|document| index.lengths[index.chunks_of(document)].iter().sum())
            .collect();
        let chunk_norms = norms(&index.lengths, CHUNK_K, CHUNK_B);
        let document_norms = norms(&document_lengths, DOCUMENT_K, DOCUMENT_B);
        let mut tally = Tally { counts: vec![0.0; self.text.len()], holders: Vec::new() };
        for (term, weight) in &query.terms {
            let postings = index.postings(BODY, term)?;
            if postings.is_empty() {
                continue;
            }
            let in_chunks = weight * rarity(postings.len(), index.owners.len());
            for (chunk, count) in postings {
                self.chunk_text[chunk] += in_chunks * count / (count + chunk_norms[chunk]);
                tally.add(index.owners[chunk], count);
            }
            let in_documents = rarity(tally.holders.len(), self.text.len());
            self.rarity.insert(term.clone(), in_documents);
            tally.drain(|document, count| {
                self.text[document] += weight * in_documents * count / (count + document_norms[document]);
            });
            for (chunk, _) in index.postings(NAMES, term)? {
                self.chunk_text[chunk] += in_chunks * IN_SYMBOL;
            }
        }
        Ok(())
    }

    fn weigh_paths(&mut self, index: &Snapshot<'_>, query: &Query, analyzer: &mut Analyzer) -> Fallible<()> {
        let mut terms = query.terms.clone();
        for word in query.stems.split_whitespace().collect::<BTreeSet<_>>() {
            let Some(weight) = query.terms.get(word) else { continue };
            for start in (MIN_SHORTENED..word.len().saturating_sub(1)).filter_map(|end| word.get(..end)) {
                terms.entry(start.into()).or_insert(weight * SHORTENED);
            }
            if word.len() > MIN_SHORTENED {
                for longer in index
                    .completions(FILE_NAME, word)?
                    .into_iter()
                    .filter(|longer| longer.len() <= word.len() + MAX_LENGTHENED)
                {
                    terms.entry(longer).or_insert(weight * LENGTHENED);
                }
            }
        }
        let score = |field: Field| -> Fallible<Vec<f32>> {
            let mut scores = vec![0.0; self.path.len()];
            for (term, weight) in &terms {
                let postings = index.postings(field, term)?;
                let weight = weight * rarity(postings.len(), scores.len());
                postings.iter().for_each(|(chunk, _)| scores[index.owners[*chunk] as usize] += weight);
            }
            Ok(scores)
        };
        let (names, folders) = (score(FILE_NAME)?, score(FOLDERS)?);
        for (document, (name, folder)) in names.into_iter().zip(folders).enumerate() {
            self.path[document] = IN_FOLDER * folder;
            if name > 0.0 {
                let module = crate::modules::module_of(&index.documents[document].name);
                let stems = analyzer.stems(module.rsplit('/').next().unwrap_or(module));
                let (asked, all) = (
                    stems.split_whitespace().filter(|stem| terms.contains_key(*stem)),
                    stems.split_whitespace(),
                );
                let covered = asked.count().max(1) as f32 / all.count().max(1) as f32;
                self.path[document] += name * (1.0 - WHOLE_NAME + WHOLE_NAME * covered);
            }
        }
        Ok(())
    }

    fn weigh_definitions(&mut self, index: &Snapshot<'_>, query: &Query) -> Fallible<()> {
        for (name, weight) in &query.names {
            let mut chunks = index.postings(DEFINES, name)?;
            if chunks.is_empty() {
                // What comes from another package is best shown where this one passes it on.
                chunks = index.postings(DEFINES, &format!("{REEXPORT}{name}"))?;
            }
            let mut documents: Vec<_> =
                chunks.iter().map(|(chunk, _)| index.owners[*chunk] as usize).collect();
            documents.sort_unstable();
            documents.dedup();
            // Tests define many a name again, and that makes the real one no less likely.
            let rivals =
                documents.iter().filter(|document| index.documents[**document].role == Role::Source).count();
            let weight = weight / (if rivals > 0 { rivals } else { documents.len() } as f32).powf(AMBIGUITY);
            chunks.iter().for_each(|(chunk, _)| self.chunk_definitions[*chunk] += weight);
            documents.iter().for_each(|document| self.definitions[*document] += weight);
        }
        Ok(())
    }
}

/// Sums one term's counts by document, at a cost that follows its postings and not the corpus.
struct Tally {
    counts: Vec<f32>,
    holders: Vec<usize>,
}

impl Tally {
    fn add(&mut self, document: u32, count: f32) {
        let document = document as usize;
        if self.counts[document] == 0.0 {
            self.holders.push(document);
        }
        self.counts[document] += count;
    }

    fn drain(&mut self, mut take: impl FnMut(usize, f32)) {
        self.holders
            .drain(..)
            .for_each(|document| take(document, std::mem::take(&mut self.counts[document])));
    }
}

fn rarity(holders: usize, all: usize) -> f32 {
    (1.0 + (all.saturating_sub(holders) as f32 + 0.5) / (holders as f32 + 0.5)).ln()
}

/// For each length, the count of a term that earns half of its full score.
fn norms(lengths: &[f32], k: f32, b: f32) -> Vec<f32> {
    let mean = (lengths.iter().sum::<f32>() / lengths.len() as f32).max(1.0);
    lengths.iter().map(|length| k * (1.0 - b + b * length / mean)).collect()
}
