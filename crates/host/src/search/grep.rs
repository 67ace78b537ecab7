//! Finds the lines that match a regular expression.

use std::fs::File;
use std::io;
use std::num::NonZero;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use bstr::ByteSlice;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::types::{Types, TypesBuilder};
use tokio_util::sync::CancellationToken;

use super::pattern::Pattern;
use super::walk::walker;
use super::{SearchError, Unreadable};
use crate::WHOLE_LIMIT;
use crate::interruptible::Interruptible;

/// Files are sifted in parallel this many at a time, and those that match are then reported in order.
const BATCH: usize = 1024;
/// Below this many files for each, another thread costs more than it saves.
const FILES_PER_THREAD: usize = 64;
const MAX_THREADS: usize = 8;

#[derive(Debug, Clone, Default)]
pub struct GrepOptions {
    pub pattern: String,
    pub ignore_case: bool,
    /// The pattern is plain text.
    pub literal: bool,
    /// A match may span lines, and `.` matches a newline.
    pub multiline: bool,
    /// Only files that match one of these. One that starts with `!` excludes.
    pub globs: Vec<String>,
    /// One of ripgrep's names, such as `rust` or `py`.
    pub file_type: Option<String>,
    /// Lines of context.
    pub before: usize,
    pub after: usize,
    /// Report only the first matching line of each file.
    pub first_only: bool,
}

/// A line that matches, or that lies near one.
#[derive(Debug, Clone, Copy)]
pub struct Hit<'a> {
    pub path: &'a Path,
    pub line: u64,
    /// Without its ending.
    pub text: &'a [u8],
    /// Where in `text` the match starts. Nothing for a line of context.
    pub column: Option<usize>,
}

/// Says whether a file may be read.
type Permit = Box<dyn Fn(&Path) -> bool + Send + Sync>;

/// A search that is ready to run.
pub struct Grep {
    may_read: Permit,
    options: GrepOptions,
    matcher: RegexMatcher,
    included: Vec<Pattern>,
    excluded: Arc<[Pattern]>,
    types: Types,
}

impl Grep {
    pub fn new(options: GrepOptions) -> Result<Self, SearchError> {
        let mut matcher = RegexMatcherBuilder::new();
        matcher.case_insensitive(options.ignore_case).fixed_strings(options.literal).multi_line(true);
        // `$` then matches before CRLF too. The setting also picks a line terminator, so that comes after.
        matcher.crlf(true).dot_matches_new_line(options.multiline);
        matcher.line_terminator((!options.multiline).then_some(b'\n'));
        let matcher = matcher.build(&options.pattern).map_err(|error| match error.kind() {
            grep_regex::ErrorKind::NotAllowed(_) => {
                SearchError::Regex("it spans lines, so set multiline.".to_owned())
            }
            _ => SearchError::Regex(error.to_string()),
        })?;

        let mut types = TypesBuilder::new();
        if let Some(name) = &options.file_type {
            types.add_defaults().select(name);
        }
        let types = types
            .build()
            .map_err(|_| SearchError::FileType(options.file_type.clone().unwrap_or_default()))?;
        let globs = || options.globs.iter().map(String::as_str);
        let included = Pattern::parse_all(globs().filter(|glob| !glob.starts_with('!')))?;
        let excluded = Pattern::parse_all(globs().filter_map(|glob| glob.strip_prefix('!')))?.into();
        Ok(Self { may_read: Box::new(|_| true), options, matcher, included, excluded, types })
    }

    /// Leaves out other files, and reports them whether or not they match.
    #[must_use]
    pub fn only(self, may_read: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Self {
        Self { may_read: Box::new(may_read), ..self }
    }

    /// Searches a file or a tree. Globs may be written from `root` or from `dir`, the working directory.
    /// Binary files are skipped unless `root` names one.
    pub fn run(
        &self,
        root: &Path,
        dir: &Path,
        cancel: &CancellationToken,
        mut visit: impl FnMut(Hit) -> ControlFlow<()>,
    ) -> Result<Unreadable, SearchError> {
        let mut walk = walker(root, dir, &self.excluded)?.types(self.types.clone()).build();
        let mut searcher = self.searcher();
        if root.is_file() {
            searcher.set_binary_detection(BinaryDetection::none());
        }
        let is_included = |path: &Path| {
            let matches = |pattern: &Pattern| [root, dir].iter().any(|base| pattern.matches(base, path));
            path == root || self.included.is_empty() || self.included.iter().any(matches)
        };

        let mut unreadable = Unreadable::default();
        let mut flow = ControlFlow::Continue(());
        while flow.is_continue() {
            let mut batch = Vec::new();
            while batch.len() < BATCH && !cancel.is_cancelled() {
                match walk.next() {
                    None => break,
                    Some(Err(error)) => unreadable.note_walk(&error),
                    Some(Ok(entry)) if !entry.file_type().is_some_and(|kind| kind.is_file()) => {}
                    Some(Ok(entry)) if !is_included(entry.path()) => {}
                    Some(Ok(entry)) if (self.may_read)(entry.path()) => batch.push(entry.into_path()),
                    Some(Ok(entry)) => {
                        unreadable.note(format_args!("{}, which you may not read", entry.path().display()));
                    }
                }
            }
            if batch.is_empty() {
                break;
            }
            for path in self.sift(batch, cancel) {
                let mut forward = |hit: Hit| {
                    flow = visit(hit);
                    flow.is_continue() && !self.options.first_only
                };
                if let Err(error) = self.search(&mut searcher, &path, cancel, &mut forward) {
                    unreadable
                        .note(format_args!("{}: {error}", path.strip_prefix(dir).unwrap_or(&path).display()));
                }
                if flow.is_break() {
                    break;
                }
            }
        }
        if cancel.is_cancelled() { Err(SearchError::Interrupted) } else { Ok(unreadable) }
    }

    /// Drops the files that surely have no match, which is most of the work of a search.
    fn sift(&self, files: Vec<PathBuf>, cancel: &CancellationToken) -> Vec<PathBuf> {
        let threads = (files.len() / FILES_PER_THREAD).min(MAX_THREADS);
        let threads = if threads > 1 {
            thread::available_parallelism().map_or(1, NonZero::get).min(threads)
        } else {
            1
        };
        if threads == 1 {
            return files;
        }
        let barren: Vec<AtomicBool> = files.iter().map(|_| AtomicBool::new(false)).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let mut searcher = self.searcher();
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(path) = files.get(index) else { break };
                let mut found = false;
                let searched = self.search(&mut searcher, path, cancel, &mut |_| {
                    found = true;
                    false
                });
                barren[index].store(searched.is_ok() && !found, Ordering::Relaxed);
            }
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                // A thread that cannot start leaves its share to the others.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        files
            .into_iter()
            .zip(barren)
            .filter_map(|(path, barren)| (!barren.into_inner()).then_some(path))
            .collect()
    }

    fn searcher(&self) -> Searcher {
        let context = |lines| if self.options.first_only { 0 } else { lines };
        SearcherBuilder::new()
            .multi_line(self.options.multiline)
            .before_context(context(self.options.before))
            .after_context(context(self.options.after))
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(WHOLE_LIMIT))
            .build()
    }

    fn search(
        &self,
        searcher: &mut Searcher,
        path: &Path,
        cancel: &CancellationToken,
        visit: &mut dyn FnMut(Hit) -> bool,
    ) -> io::Result<()> {
        let file = Interruptible(File::open(path)?, cancel);
        searcher.search_reader(&self.matcher, file, Hits { path, matcher: &self.matcher, visit })
    }
}

/// Turns the searcher's callbacks into [`Hit`]s, one for each line.
struct Hits<'a> {
    path: &'a Path,
    matcher: &'a RegexMatcher,
    /// Returns whether to go on.
    visit: &'a mut dyn FnMut(Hit) -> bool,
}

impl Hits<'_> {
    fn emit(&mut self, lines: &[u8], first: Option<u64>, mut column: Option<usize>) -> bool {
        lines.lines().zip(first.unwrap_or(1)..).all(|(text, line)| {
            let hit = Hit { path: self.path, line, text, column };
            column = column.map(|_| 0);
            (self.visit)(hit)
        })
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let column = self.matcher.find(found.bytes()).ok().flatten().map_or(0, |found| found.start());
        Ok(self.emit(found.bytes(), found.line_number(), Some(column)))
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        Ok(self.emit(context.bytes(), context.line_number(), None))
    }
}
