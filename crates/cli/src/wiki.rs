//! `drover wiki`: writes the repository's wiki, checks it, and pushes it.

use std::rc::Rc;

use clap::{Args, Subcommand};
use drover_engine::Saving;
use drover_protocol::{Effort, Report};
use drover_wiki::{FOLDER, Writing};
use tokio_util::sync::CancellationToken;

use crate::args::{AuthorityFlags, PlaceFlags};
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::staff::{Job, Staff};
use crate::{interrupts, terminal};

const WRITERS: u8 = 4;

#[derive(Debug, Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Flags {
    #[command(subcommand)]
    command: Option<Command>,
    /// Plan the pages again, even though the plan still covers the code
    #[arg(long)]
    replan: bool,
    /// How many pages are written at once
    #[arg(long, value_name = "N", default_value_t = WRITERS, value_parser = clap::value_parser!(u8).range(1..=16))]
    workers: u8,
    #[command(flatten)]
    place: PlaceFlags,
    #[command(flatten)]
    staff: Staff,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Exit 1 if a page is stale, or names what does not exist. It needs no model
    Check {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        place: PlaceFlags,
    },
    /// Replace the pages of the repository's GitHub wiki with these
    Push {
        /// The wiki's git address [default: origin's, ending in .wiki.git]
        #[arg(long, value_name = "URL")]
        remote: Option<String>,
        #[command(flatten)]
        place: PlaceFlags,
    },
}

pub(crate) async fn run(flags: Flags) -> Result<Exit, Failure> {
    let open = |place| {
        let authority = AuthorityFlags { place, ..AuthorityFlags::default() };
        Place::chosen(&authority, Saving::On).map(|place| (place, authority))
    };
    match flags.command {
        Some(Command::Check { json, place }) => check(&open(place)?.0, json).await,
        Some(Command::Push { remote, place }) => {
            terminal::print_lines([drover_wiki::push(open(place)?.0.workspace.root(), remote).await?])
        }
        None => {
            let ((place, authority), stop) = (open(flags.place)?, interrupts::watch()?);
            place.warn();
            let order = Order { staff: flags.staff, replans: flags.replan, workers: flags.workers };
            terminal::print_lines([write(order, (&place, &authority), &stop, &terminal::note).await?])
        }
    }
}

/// For `/wiki`. Dropping it stops the writers.
pub(crate) async fn errand(
    model: Option<String>,
    effort: Option<Effort>,
    place: Rc<Place>,
) -> Result<Report, Failure> {
    let (staff, stop) =
        (Staff { model, reasoning_effort: effort, max_budget_usd: None }, CancellationToken::new());
    let (order, _on_drop) = (Order { staff, replans: false, workers: WRITERS }, stop.clone().drop_guard());
    write(order, (&place, &AuthorityFlags::default()), &stop, &|_| {}).await.map(Report::Wiki)
}

struct Order {
    staff: Staff,
    replans: bool,
    workers: u8,
}

/// Says what came of it. With nothing to do, it does not even look for a model.
async fn write(
    Order { staff, replans, workers }: Order,
    (place, authority): (&Place, &AuthorityFlags),
    stop: &CancellationToken,
    tell: &dyn Fn(&str),
) -> Result<String, Failure> {
    let writing = Writing::open(place.workspace.root()).await.map_err(Failure::usage)?;
    if !replans && writing.findings().iter().all(|finding| !finding.is_stale) {
        return Ok(format!("{FOLDER}/ is up to date."));
    }
    let work = async |Job { crew, flow, role }: Job<'_>| {
        writing
            .bring_up_to_date(&drover_wiki::Desk { crew, flow, role, workers: workers.into(), tell }, replans)
            .await
    };
    let ((written, all), usd) = staff.run("wiki", (place, authority), stop, work).await?;
    Ok(format!("Wrote {written} of the {all} pages in {FOLDER}/, for ${usd:.2}."))
}

async fn check(place: &Place, json: bool) -> Result<Exit, Failure> {
    let findings = Writing::open(place.workspace.root()).await.map_err(Failure::usage)?.findings();
    terminal::print_lines(findings.iter().map(|it| match json {
        true => serde_json::json!(it).to_string(),
        false => format!("{}{FOLDER}/{}: {}", if it.is_stale { "" } else { "warning: " }, it.page, it.reason),
    }))?;
    if findings.iter().any(|finding| finding.is_stale) {
        return Err(Failure::runtime("the wiki is stale. Run `drover wiki`"));
    }
    terminal::note(&format!("{FOLDER}/ is up to date."));
    Ok(Exit::Done)
}
