//! `drover search`, and the building of the code index ahead of a session's need.

mod background;

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use drover_engine::{Saving, Toolbox};
use drover_host::git::is_too_wide;
use drover_index::Observer;
use drover_tools::retrieval::{Code, NOTICEABLE_FILES, Passage};

pub(crate) use self::background::{Background, index_in_background, is_looking};
use crate::args::{AuthorityFlags, PlaceFlags};
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::terminal;

pub(crate) const TOOL: &str = "CodeSearch";

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    query: Query,
    #[command(flatten)]
    place: PlaceFlags,
}

/// What every kind of search takes.
#[derive(Debug, clap::Args)]
pub(crate) struct Query {
    /// What to look for
    #[arg(required = true, value_name = "QUERY")]
    words: Vec<String>,
    /// The most results to give
    #[arg(long, value_name = "N", default_value = "10", value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) limit: u16,
    /// One JSON object a line
    #[arg(long)]
    pub(crate) json: bool,
}

impl Query {
    pub(crate) fn text(&self) -> Result<String, Failure> {
        let text = Some(self.words.join(" ")).filter(|text| text.contains(char::is_alphanumeric));
        text.ok_or_else(|| Failure::usage("the query has no words. To find punctuation, use grep"))
    }

    pub(crate) fn print(&self, results: impl ExactSizeIterator<Item = String>) -> Result<Exit, Failure> {
        if results.len() == 0 && !self.json {
            terminal::note("Nothing found.");
        }
        terminal::print_lines(results)
    }
}

pub(crate) fn run(Flags { query, place }: Flags) -> Result<Exit, Failure> {
    let (text, is_named) = (query.text()?, place.cwd.is_some());
    let place = Place::chosen(&AuthorityFlags { place, ..AuthorityFlags::default() }, Saving::On)?;
    let folder = place.workspace.dir();
    if !is_named && is_too_wide(folder) {
        let folder = folder.display();
        return Err(Failure::usage(format!(
            "{folder} is not a project. To index all of it, pass `--cwd {folder}`"
        )));
    }
    place.warnings().iter().for_each(warn);
    let code = Code { options: &place.options, folder, may_read: &readable(&place) };
    let found = code.search(&text, folder, query.limit.into(), &Meter).map_err(Failure::runtime)?;
    found.warning.iter().for_each(warn);
    let show = |passage: &Passage| match query.json {
        true => passage.json(&passage.hit.name).to_string(),
        false => format!("{}\n{}\n", passage.heading(&passage.hit.name), passage.hit.text),
    };
    query.print(found.passages.iter().map(show))
}

/// For `--wait-for-indexing`.
pub(crate) fn index_now(place: &Place) -> Result<(), Failure> {
    let folder = place.workspace.dir();
    if is_too_wide(folder) {
        warn(format!("{} is not a project, so it is not indexed", folder.display()));
        return Ok(());
    }
    Code { options: &place.options, folder, may_read: &readable(place) }
        .index(&Meter)
        .map(|warning| warning.iter().for_each(warn))
        .map_err(Failure::runtime)
}

fn warn(warning: impl std::fmt::Display) {
    terminal::note(&format!("warning: {warning}"));
}

/// The files that the model could read here unasked.
fn readable(place: &Place) -> impl Fn(&Path) -> bool + use<> {
    crate::mcp::gate(place, Toolbox::new(Vec::new())).readable(TOOL, &[])
}

/// Shows progress on a terminal, on one line that is wiped at the end.
pub(crate) struct Meter;

impl Observer for Meter {
    fn waiting(&self) {
        if io::stderr().is_terminal() {
            terminal::note("Waiting for another process to finish indexing.");
        }
    }

    fn progress(&self, done: usize, total: usize) {
        if total >= NOTICEABLE_FILES
            && (done.is_multiple_of(total / 100) || done == total)
            && io::stderr().is_terminal()
        {
            let text = if done < total { format!("Indexing: {done} of {total}") } else { String::new() };
            let _ = write!(io::stderr(), "\r\x1b[K{text}");
        }
    }
}
