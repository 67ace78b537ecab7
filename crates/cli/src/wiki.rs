//! `drover wiki`: writes the repository's wiki, checks it, and pushes it.

use clap::{Args, Subcommand};
use drover_engine::{Saving, Store};
use drover_flow::{Git, Halt};
use drover_protocol::Autonomy;
use drover_verify::Bench;
use drover_verify::demo::{Script, Sides};
use drover_verify::tour::Tour;
use drover_wiki::{Desk, FOLDER, Recorded, Writing};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::args::{AuthorityFlags, PlaceFlags};
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::secrets::keys_mask;
use crate::staff::{Job, Staff};
use crate::{flows, interrupts, terminal, verify};

#[derive(Debug, Args)]
#[command(
    args_conflicts_with_subcommands = true,
    mut_arg("auto", |it| it.help("From medium, it also runs the project, and records a tour with screenshots"))
)]
pub(crate) struct Flags {
    #[command(subcommand)]
    command: Option<Command>,
    /// Plan the pages and the tour again, even though the plan still covers the code
    #[arg(long)]
    replan: bool,
    /// How many pages are written at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=16))]
    workers: u8,
    #[command(flatten)]
    staff: Staff,
    #[command(flatten)]
    authority: AuthorityFlags,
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
    let open = |place| Place::chosen(&AuthorityFlags { place, ..AuthorityFlags::default() }, Saving::On);
    match flags.command {
        Some(Command::Check { json, place }) => check(&open(place)?, json).await,
        Some(Command::Push { remote, place }) => {
            terminal::print_lines([
                drover_wiki::push(open(place)?.workspace.root(), remote, keys_mask()).await?
            ])
        }
        None => terminal::print_lines([write(flags).await?]),
    }
}

/// Says what came of it. With nothing to do, it does not even look for a model.
async fn write(Flags { replan, workers, authority, staff, .. }: Flags) -> Result<String, Failure> {
    let (place, stop) = (Place::chosen(&authority, Saving::On)?, interrupts::watch()?);
    place.warn();
    let mut writing = Writing::open(place.workspace.root(), keys_mask()).await.map_err(Failure::usage)?;
    let is_stale = replan || writing.findings().iter().any(|finding| finding.is_stale);
    let tours = place.authority.level() >= Autonomy::Medium && writing.wants_tour(replan);
    if !is_stale && !tours {
        return Ok(format!("{FOLDER}/ is up to date."));
    }
    let work = async |job: Job<'_>| {
        let (crew, flow, role) = (job.crew, job.flow, job.role.clone());
        let (desk, mut news) =
            (Desk { crew, flow, role, workers: workers.into(), tell: &terminal::note }, Vec::new());
        if is_stale {
            let (written, all) = writing.bring_up_to_date(&desk, replan).await?;
            news.push(format!("Wrote {written} of the {all} pages in {FOLDER}/."));
        }
        if tours {
            let kept = writing.tour_script().filter(|_| !replan).and_then(|it| Script::deserialize(it).ok());
            news.push(tour(&writing, kept, job, (&place, &authority), &stop).await?);
        }
        Ok(news.join(" "))
    };
    let (news, usd) = staff.run(("wiki", ""), (&place, &authority), &stop, work).await?;
    Ok(format!("{news} It cost ${usd:.2}."))
}

/// The program runs in a copy of the checkout, so that it leaves nothing there and shows no ignored file.
async fn tour(
    writing: &Writing,
    kept: Option<Script>,
    Job { crew, flow, mut role }: Job<'_>,
    (place, authority): (&Place, &AuthorityFlags),
    stop: &CancellationToken,
) -> Result<String, Halt> {
    let git = Git::new(place.workspace.root());
    if git.commit("HEAD").await.is_err() {
        return Ok("A tour needs a commit to start from.".into());
    }
    let sides = Sides::find(&git, Some("HEAD")).await?;
    let (tree, store) = (verify::stage(place, "tour").await?, Store::new(&place.options.home));
    role.dir = tree.path().into();
    let bench = Bench { crew, flow, role, store: &store, folder: tree.path(), tell: terminal::note };
    let play = async |script: &Script| {
        terminal::note("Recording the tour…");
        // What the agent has built must not hide a gap in the script's setup.
        tree.git.run(&["clean", "--quiet", "-ffdx"]).await?;
        sides.lay_out_candidate(&tree).await?;
        verify::film(script, &tree, (place, authority), stop).await
    };
    let made = async {
        sides.lay_out_candidate(&tree).await?;
        flows::hide_forbidden(place, &tree).await?;
        bench.tour(kept, play, |caption| writing.audit_caption(caption)).await
    }
    .await;
    tree.remove().await;
    let recorded = made?.and_then(|Tour { script, stills, recordings }| {
        let captions = script.captions().map(String::from).collect();
        let recorded = Recorded { script: serde_json::json!(script), captions, stills, recordings };
        match writing.leak_in(&recorded) {
            Some(name) => Err(format!("the program showed a secret, which {name} would have held")),
            None => Ok(recorded),
        }
    });
    match recorded {
        Ok(recorded) => {
            let steps = recorded.stills.len();
            writing.set_tour(Some(recorded))?;
            Ok(format!("Recorded a tour of {steps} step(s). Look at it before you commit it."))
        }
        Err(why) => {
            writing.set_tour(None)?;
            Ok(format!("There is no tour, until --replan tries again: {why}."))
        }
    }
}

async fn check(place: &Place, json: bool) -> Result<Exit, Failure> {
    let findings =
        Writing::open(place.workspace.root(), keys_mask()).await.map_err(Failure::usage)?.findings();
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
