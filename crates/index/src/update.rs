//! Brings the postings and the catalogue in line with a listing of the corpus.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::SystemTime;

use tantivy::indexer::{IndexWriterOptions, LogMergePolicy};
use tantivy::{IndexWriter, TantivyDocument, Term};

use crate::catalogue::{Catalogue, Entry};
use crate::role::Role;
use crate::snapshot::Details;
use crate::store::{BODY, DEFINES, DETAILS, DOCUMENT, FILE_NAME, FOLDERS, NAMES, ORDINAL, REEXPORT};
use crate::syntax::{self, Kind, Outline};
use crate::terms::Analyzer;
use crate::{Corpus, Document, Error, Fallible, Observer, Stamp, chunk, modules};

const WRITER_BYTES: usize = 64 << 20;
/// A build that is killed loses at most this many chunks.
const CHUNKS_PER_COMMIT: usize = 50_000;
const MAX_DELETED_SHARE: f32 = 0.3;

/// What became of a document whose stamp is not the catalogue's.
enum Reading {
    Unreadable(String),
    Same(Entry),
    New(Entry, Vec<TantivyDocument>),
}

/// `listing` is sorted by name.
pub(crate) fn run(
    folder: &Path,
    postings: &tantivy::Index,
    catalogue: &mut Catalogue,
    corpus: &dyn Corpus,
    listing: &[(String, Stamp)],
    observer: &dyn Observer,
) -> Fallible<()> {
    let (gone, suspects) = compare(catalogue, listing);
    if gone.is_empty() && suspects.is_empty() {
        return Ok(());
    }

    let mut editor = Editor::new(folder, postings, catalogue);
    gone.iter().try_for_each(|entry| editor.remove(&entry.name))?;
    let (next, before) = (AtomicUsize::new(0), &*catalogue);
    std::thread::scope(|threads| {
        let (sender, readings) = mpsc::sync_channel(16);
        for _ in 0..crate::threads().min(suspects.len()) {
            let (sender, next, suspects) = (sender.clone(), &next, &suspects);
            threads.spawn(move || {
                let mut analyzer = Analyzer::default();
                while let Some((name, stamp)) = suspects.get(next.fetch_add(1, Ordering::Relaxed))
                    && !observer.is_cancelled()
                    && sender.send(read(corpus, name, *stamp, before.find(name), &mut analyzer)).is_ok()
                {
                }
            });
        }
        drop(sender);
        readings.into_iter().enumerate().try_for_each(|(done, reading)| {
            observer.progress(done + 1, suspects.len());
            editor.take(reading)
        })
    })?;
    *catalogue = editor.finish()?;
    if observer.is_cancelled() { Err(Error::Cancelled.into()) } else { Ok(()) }
}

/// How many documents [`run`] would read or drop.
pub(crate) fn backlog(catalogue: &Catalogue, listing: &[(String, Stamp)]) -> usize {
    let (gone, suspects) = compare(catalogue, listing);
    gone.len() + suspects.len()
}

/// The entries that are no longer listed, and the documents that may have changed.
fn compare<'a>(
    catalogue: &'a Catalogue,
    listing: &'a [(String, Stamp)],
) -> (Vec<&'a Entry>, Vec<(&'a str, Stamp)>) {
    let (mut known, mut gone, mut suspects) = (catalogue.entries.iter().peekable(), Vec::new(), Vec::new());
    for (name, stamp) in listing {
        gone.extend(std::iter::from_fn(|| known.next_if(|entry| entry.name < *name)));
        if known.next_if(|entry| entry.name == *name).is_none_or(|entry| entry.stamp != Some(*stamp)) {
            suspects.push((name.as_str(), *stamp));
        }
    }
    gone.extend(known);
    (gone, suspects)
}

fn read(
    corpus: &dyn Corpus,
    name: &str,
    stamp: Stamp,
    known: Option<&Entry>,
    analyzer: &mut Analyzer,
) -> Reading {
    let stamp = stamp.settled(SystemTime::now());
    let Some(document) = corpus.read(name) else { return Reading::Unreadable(name.into()) };
    let digest = crate::record::digest(document.text.as_bytes());
    if let Some(known) = known.filter(|known| known.digest == digest) {
        return Reading::Same(Entry { stamp, ..known.clone() });
    }
    let role = if document.sections.is_empty() { Role::of(name, &document.text) } else { Role::Source };
    let chunks = chunks(name, &document, analyzer);
    Reading::New(Entry { name: name.into(), id: 0, stamp, digest, role, chunks: chunks.len() as u32 }, chunks)
}

fn chunks(
    name: &str,
    Document { text, sections }: &Document,
    analyzer: &mut Analyzer,
) -> Vec<TantivyDocument> {
    let lines: Vec<_> = text.lines().collect();
    let Outline { mut definitions, mut imports } = syntax::outline(name, text);
    definitions.sort_by_key(|definition| definition.lines.start);
    let mut named: Vec<_> = definitions.iter().collect();
    named.sort_by_key(|definition| definition.name_line);
    let mut named = named.into_iter().peekable();
    let chunks = match sections.is_empty() {
        true => chunk::by_definitions(&lines, &definitions),
        false => chunk::by_sections(&lines, sections),
    };
    let record = |(ordinal, chunk): (usize, chunk::Chunk<'_>)| {
        let mut record = TantivyDocument::new();
        record.add_u64(ORDINAL, ordinal as u64);
        record.add_text(BODY, analyzer.terms(&lines[chunk.lines.clone()].join("\n")));
        let mut names: Vec<_> = chunk.symbol.split('.').filter(|_| sections.is_empty()).collect();
        while let Some(definition) = named.next_if(|definition| definition.name_line < chunk.lines.end) {
            let mut tails = definition.symbol.rsplit('.');
            let own = tails.next().unwrap_or_default();
            if definition.kind == Kind::Reexport {
                record.add_text(DEFINES, format!("{REEXPORT}{own}"));
                continue;
            }
            if definition.kind != Kind::Extension {
                record.add_text(DEFINES, own);
                tails.take(1).for_each(|outer| record.add_text(DEFINES, format!("{outer}.{own}")));
            }
            if !names.contains(&own) {
                names.push(own);
            }
        }
        record.add_text(NAMES, analyzer.terms(&names.join(" ")));
        if ordinal == 0 && sections.is_empty() {
            let module = modules::module_of(name);
            let (folders, file_name) = module.rsplit_once('/').unwrap_or(("", module));
            record.add_text(FILE_NAME, analyzer.terms(&file_name.replace('-', "_")));
            record.add_text(FOLDERS, analyzer.terms(folders));
        }
        let details = Details {
            lines: chunk.lines,
            symbol: chunk.symbol.into(),
            imports: std::mem::take(&mut imports),
        };
        record.add_bytes(DETAILS, &postcard::to_stdvec(&details).unwrap_or_default());
        record
    };
    chunks.into_iter().enumerate().map(record).collect()
}

/// Changes the postings and the catalogue together.
struct Editor<'a> {
    folder: &'a Path,
    postings: &'a tantivy::Index,
    /// Opened at the first real change: most files with a new stamp were only touched.
    writer: Option<IndexWriter>,
    entries: BTreeMap<String, Entry>,
    commit: u64,
    next_id: u32,
    uncommitted: usize,
    is_changed: bool,
}

impl<'a> Editor<'a> {
    fn new(folder: &'a Path, postings: &'a tantivy::Index, catalogue: &Catalogue) -> Self {
        let entries = catalogue.entries.iter().map(|entry| (entry.name.clone(), entry.clone())).collect();
        let Catalogue { commit, next_id, .. } = *catalogue;
        Self { folder, postings, writer: None, entries, commit, next_id, uncommitted: 0, is_changed: false }
    }

    fn writer(&mut self) -> Fallible<&mut IndexWriter> {
        self.is_changed = true;
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => {
                let options = IndexWriterOptions::builder().memory_budget_per_thread(WRITER_BYTES);
                let writer = self.postings.writer_with_options(options.num_merge_threads(1).build())?;
                let mut policy = LogMergePolicy::default();
                policy.set_del_docs_ratio_before_merge(MAX_DELETED_SHARE);
                writer.set_merge_policy(Box::new(policy));
                writer
            }
        };
        Ok(self.writer.insert(writer))
    }

    fn remove(&mut self, name: &str) -> Fallible<()> {
        if let Some(old) = self.entries.remove(name) {
            self.writer()?.delete_term(Term::from_field_u64(DOCUMENT, old.id.into()));
        }
        Ok(())
    }

    fn take(&mut self, reading: Reading) -> Fallible<()> {
        let entry = match reading {
            Reading::Unreadable(name) => return self.remove(&name),
            Reading::Same(entry) => {
                self.is_changed |= entry.stamp.is_some();
                entry
            }
            Reading::New(entry, chunks) => {
                self.remove(&entry.name)?;
                let id = self.next_id;
                self.next_id = id.checked_add(1).ok_or("the index has run out of ids")?;
                self.uncommitted += chunks.len();
                let writer = self.writer()?;
                for mut chunk in chunks {
                    chunk.add_u64(DOCUMENT, id.into());
                    writer.add_document(chunk)?;
                }
                Entry { id, ..entry }
            }
        };
        self.entries.insert(entry.name.clone(), entry);
        if self.uncommitted >= CHUNKS_PER_COMMIT {
            self.save()?;
        }
        Ok(())
    }

    /// A crash between the two writes leaves them at different commits, and the index is then built anew.
    fn save(&mut self) -> Fallible<Catalogue> {
        if let Some(writer) = &mut self.writer {
            self.commit = writer.commit()?;
        }
        self.uncommitted = 0;
        let entries = self.entries.values().cloned().collect();
        let catalogue = Catalogue { commit: self.commit, next_id: self.next_id, entries };
        if self.is_changed {
            catalogue.save(self.folder)?;
        }
        Ok(catalogue)
    }

    fn finish(mut self) -> Fallible<Catalogue> {
        let catalogue = self.save()?;
        self.writer.map(IndexWriter::wait_merging_threads).transpose()?;
        Ok(catalogue)
    }
}
