//! `session search`: finds what was said and done in this directory's sessions.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use drover_tools::retrieval::{Detail, History, Recollection};

use crate::exit::{Exit, Failure};
use crate::place::{self, Place};
use crate::search::{Meter, Query};

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    query: Query,
    /// Give only the sessions, the matching excerpts, or their whole turns
    #[arg(long, value_name = "LEVEL", default_value = "excerpts", ignore_case = true,
        value_parser = PossibleValuesParser::new(Detail::NAMES).try_map(|name| Detail::named(&name).ok_or("unknown")))]
    detail: Detail,
}

pub(super) fn run(Flags { query, detail }: &Flags) -> Result<Exit, Failure> {
    let (text, place) = (query.text()?, Place::for_looking(place::directory(None)?)?);
    let history = History::new(&place.options, place.workspace.dir(), &|_| true);
    let found = history.search(&text, *detail, query.limit.into(), None, &Meter).map_err(Failure::runtime)?;
    let show = |found: &Recollection| match &found.text {
        _ if query.json => found.json().to_string(),
        Some(text) => format!("{}\n{text}\n", found.heading()),
        None => found.heading(),
    };
    query.print(found.iter().map(show))
}
