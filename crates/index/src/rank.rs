//! Ranks documents on the evidence, looks more closely at the best of them, and picks their chunks.

use foldhash::{HashMap, HashSet};

use crate::evidence::Evidence;
use crate::meaning::Meaning;
use crate::modules::Modules;
use crate::query::Query;
use crate::role::Role;
use crate::terms::Analyzer;
use crate::{Embedder, Fallible, Snapshot};

// What each kind of evidence counts for, in a phrase and in a report. A document's best chunk counts for 1.
const TEXT: [f32; 2] = [0.7, 1.2];
const PATH: [f32; 2] = [0.6, 0.3];
const DEFINITIONS: [f32; 2] = [0.8, 0.25];
const WORDING: [f32; 2] = [0.2, 0.3];
const IMPORTS: [f32; 2] = [0.2, 0.15];
const MENTIONS: f32 = 0.5;
const MEANING: f32 = 0.4;
/// More happens in a larger file, which BM25 takes pains to ignore. This is the power of its count of chunks.
const SIZE: f32 = 0.03;
/// What is left of the score of a document that is not source, unless the query asks for its kind.
const NOT_SOURCE: f32 = 0.5;
const WISHED: f32 = 0.9;
/// What is left of a chunk's score for each better chunk of its document, so that no file fills the list.
const REPEAT: f32 = 0.7;
/// How many documents are read, and how many chunks of each.
const READ_DOCUMENTS: usize = 30;
const READ_CHUNKS: usize = 3;
/// How many documents are sure to be compared by meaning.
const EMBEDDED_DOCUMENTS: usize = 12;
const IMPORTERS: usize = 10;

/// A chunk that was found.
#[derive(Debug, Clone, PartialEq)]
pub struct Hit {
    /// Of its document.
    pub name: String,
    /// From 1.
    pub start_line: usize,
    /// Included.
    pub end_line: usize,
    /// The definition or section that it is in.
    pub symbol: Option<String>,
    pub text: String,
    /// Comparable only within one search.
    pub score: f32,
}

/// A document that has been read.
struct Candidate {
    document: usize,
    text: String,
    /// Each chunk that matches, and how well. The best is first.
    chunks: Vec<(usize, f32)>,
    score: f32,
}

pub(crate) fn search(
    index: &Snapshot<'_>,
    text: &str,
    admits: &dyn Fn(&str) -> bool,
    limit: usize,
    embedder: Option<&dyn Embedder>,
) -> Fallible<Vec<Hit>> {
    let mut analyzer = Analyzer::default();
    let query = Query::parse(text, &mut analyzer);
    let modules = Modules::new(index.documents.iter().map(|entry| entry.name.as_str()));
    let evidence = Evidence::gather(index, &query, &modules, &mut analyzer)?;
    let ranker = Ranker { index, query: &query, evidence: &evidence, admits };

    let mut scores = ranker.match_documents();
    ranker.follow_imports(&mut scores, &modules)?;
    (0..).zip(&mut scores).for_each(|(document, score)| *score *= ranker.prior(document));
    let ranked = best_first(scores.iter().copied().enumerate()).into_iter();
    let mut candidates: Vec<_> = ranked
        .filter_map(|(document, score)| ranker.read(document, score))
        .take(limit.max(READ_DOCUMENTS))
        .collect();
    let closely = candidates.len().min(READ_DOCUMENTS);
    ranker.compare_wording(&mut candidates[..closely], &mut analyzer)?;
    if let Some(embedder) = embedder {
        let needed =
            candidates.iter().take(EMBEDDED_DOCUMENTS).map(|candidate| candidate.chunks[0].0).collect();
        if let Some(likeness) = Meaning::open(index, embedder).compare(text, needed)? {
            ranker.compare_meaning(&mut candidates, &scores, &likeness);
        }
    }
    ranker.hits(&candidates, limit)
}

struct Ranker<'a> {
    index: &'a Snapshot<'a>,
    query: &'a Query,
    evidence: &'a Evidence,
    admits: &'a dyn Fn(&str) -> bool,
}

impl Ranker<'_> {
    fn weight(&self, [phrase, report]: [f32; 2]) -> f32 {
        phrase + (report - phrase) * self.query.length
    }

    fn prior(&self, document: usize) -> f32 {
        match self.index.documents[document].role {
            Role::Source => 1.0,
            role if self.query.wishes.contains(&role) => WISHED,
            _ => NOT_SOURCE,
        }
    }

    fn match_documents(&self) -> Vec<f32> {
        let Evidence { text, path, definitions, mentions, chunk_text, .. } = self.evidence;
        let documents = 0..text.len();
        let best_chunks: Vec<_> =
            documents.clone().map(|at| highest(&chunk_text[self.index.chunks_of(at)])).collect();
        let mut scores: Vec<_> = mentions.iter().map(|mention| MENTIONS * mention).collect();
        // Each is scaled by its best, but weak evidence of names must not pass for strong.
        for (values, weight, floor) in [
            (&best_chunks, 1.0, f32::EPSILON),
            (text, self.weight(TEXT), f32::EPSILON),
            (path, self.weight(PATH), 1.0),
            (definitions, self.weight(DEFINITIONS), 1.0),
        ] {
            let best = documents.clone().map(|at| values[at] * self.prior(at)).fold(floor, f32::max);
            scores
                .iter_mut()
                .zip(values)
                .for_each(|(score, value)| *score += weight * (value / best).min(1.0));
        }
        scores
            .iter_mut()
            .zip(&self.index.documents)
            .for_each(|(score, entry)| *score *= (entry.chunks as f32).powf(SIZE));
        scores
    }

    /// A test or a caller often has the query's words, while what it imports has the behaviour.
    fn follow_imports(&self, scores: &mut [f32], modules: &Modules<'_>) -> Fallible<()> {
        let mut shares = vec![0.0; scores.len()];
        for (importer, score) in best_first(scores.iter().copied().enumerate()).into_iter().take(IMPORTERS) {
            let imports = self.index.details(self.index.chunks_of(importer).start)?.imports;
            let name = &self.index.documents[importer].name;
            let imported: HashSet<_> =
                imports.iter().filter_map(|import| modules.imported(name, import)).collect();
            imported.iter().for_each(|document| shares[*document] += score / (imported.len() as f32).sqrt());
        }
        let scale = self.weight(IMPORTS) / highest(&shares).max(highest(scores)).max(f32::EPSILON);
        scores.iter_mut().zip(shares).for_each(|(score, share)| *score *= 1.0 + scale * share);
        Ok(())
    }

    fn read(&self, document: usize, score: f32) -> Option<Candidate> {
        let name = Some(&self.index.documents[document].name).filter(|name| (self.admits)(name))?;
        Some(Candidate {
            document,
            text: self.index.corpus.read(name)?.text,
            chunks: self.match_chunks(document),
            score,
        })
    }

    fn match_chunks(&self, document: usize) -> Vec<(usize, f32)> {
        let Evidence { chunk_text, chunk_definitions, .. } = self.evidence;
        let chunks = self.index.chunks_of(document);
        let best = highest(&chunk_text[chunks.clone()]).max(f32::EPSILON);
        let defining = self.weight(DEFINITIONS) / highest(&chunk_definitions[chunks.clone()]).max(1.0);
        let found = best_first(
            chunks.clone().map(|at| (at, chunk_text[at] / best + defining * chunk_definitions[at])),
        );
        // A file that was found by its path alone is shown from its start.
        if found.is_empty() { vec![(chunks.start, 1.0)] } else { found }
    }

    /// Rewards words in the query's own order, as in a quoted error message or a pasted line of code.
    fn compare_wording(&self, candidates: &mut [Candidate], analyzer: &mut Analyzer) -> Fallible<()> {
        let stems: Vec<_> = self.query.stems.split_whitespace().collect();
        let rarity = |stem: &&str| self.evidence.rarity.get(*stem).copied().unwrap_or(0.0);
        let runs = stems.windows(2).chain(stems.windows(3));
        let wanted: HashMap<_, _> = runs.map(|run| (run, run.iter().map(rarity).sum::<f32>())).collect();
        let mut matches = Vec::new();
        for candidate in candidates.iter().filter(|_| !wanted.is_empty()) {
            let score = |(chunk, _): &(usize, f32)| {
                let text = analyzer.stems(&self.index.details(*chunk)?.excerpt(&candidate.text));
                let stems: Vec<_> = text.split_whitespace().collect();
                let mut seen = HashSet::default();
                let runs = stems.windows(2).chain(stems.windows(3));
                Ok(runs.filter_map(|run| wanted.get(run).filter(|_| seen.insert(run))).sum())
            };
            matches
                .push(candidate.chunks.iter().take(READ_CHUNKS).map(score).collect::<Fallible<Vec<f32>>>()?);
        }
        let scale = self.weight(WORDING) / highest(&matches.concat()).max(1.0);
        for (candidate, matches) in candidates.iter_mut().zip(matches) {
            candidate.score += scale * highest(&matches) * self.prior(candidate.document);
            candidate
                .chunks
                .iter_mut()
                .zip(matches)
                .for_each(|((_, score), matched)| *score += scale * matched);
            candidate.chunks = best_first(candidate.chunks.iter().copied());
        }
        Ok(())
    }

    /// Rewards the documents with a chunk close to the query in meaning, and brings in those that words missed.
    fn compare_meaning(&self, candidates: &mut Vec<Candidate>, scores: &[f32], likeness: &[Option<f32>]) {
        let closest = |document: usize| {
            let chunks = self.index.chunks_of(document).filter_map(|chunk| Some((chunk, likeness[chunk]?)));
            Some((document, chunks.max_by(|a, b| a.1.total_cmp(&b.1))?))
        };
        let admitted =
            (0..scores.len()).filter(|document| (self.admits)(&self.index.documents[*document].name));
        let mut closest = best_first(
            admitted.filter_map(closest).map(|(document, (chunk, like))| ((document, chunk), like)),
        );
        closest.truncate(EMBEDDED_DOCUMENTS);
        // Models differ in their range of cosines, so only the spread among the best counts.
        let (Some((_, best)), Some((_, last))) = (closest.first().copied(), closest.last().copied()) else {
            return;
        };
        let last = if last < best { last } else { 0.0 };
        for ((document, chunk), like) in closest.into_iter().filter(|(_, like)| *like > last) {
            if candidates.iter().all(|candidate| candidate.document != document) {
                let newcomer = self.read(document, scores[document]);
                candidates.extend(newcomer.map(|found| Candidate { chunks: vec![(chunk, 1.0)], ..found }));
            }
            if let Some(candidate) = candidates.iter_mut().find(|candidate| candidate.document == document) {
                candidate.score += MEANING * self.prior(document) * (like - last) / (best - last);
            }
        }
    }

    fn hits(&self, candidates: &[Candidate], limit: usize) -> Fallible<Vec<Hit>> {
        let chunks = candidates.iter().flat_map(|candidate| {
            let scale = candidate.score / candidate.chunks[0].1;
            let chunks = (0..).zip(&candidate.chunks).take(limit);
            chunks
                .map(move |(place, (chunk, score))| ((candidate, *chunk), scale * score * REPEAT.powi(place)))
        });
        let hit = |((candidate, chunk), score): ((&Candidate, usize), f32)| {
            let details = self.index.details(chunk)?;
            Ok(Hit {
                name: self.index.documents[candidate.document].name.clone(),
                start_line: details.lines.start + 1,
                end_line: details.lines.end,
                text: details.excerpt(&candidate.text),
                symbol: Some(details.symbol).filter(|symbol| !symbol.is_empty()),
                score,
            })
        };
        best_first(chunks).into_iter().take(limit).map(hit).collect()
    }
}

fn highest(values: &[f32]) -> f32 {
    values.iter().copied().fold(0.0, f32::max)
}

/// Those that score at all. Equals keep their order.
fn best_first<T>(scored: impl Iterator<Item = (T, f32)>) -> Vec<(T, f32)> {
    let mut scored: Vec<_> = scored.filter(|(_, score)| *score > 0.0).collect();
    scored.sort_by(|a, b| b.1.total_cmp(&a.1));
    scored
}
