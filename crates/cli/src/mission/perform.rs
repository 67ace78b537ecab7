//! Takes one step of a fleet's mission, for the worker that has started this process.
//!
//! The first line of stdin is the task with the user's notes, each later one is all of those notes, and its end interrupts the step.
//! Each line of stdout is an event. This is between two binaries of one release, and no public contract.

use std::path::PathBuf;

use drover_flow::{Git, Leash};
use drover_mission::{Event, Performer, Site, Task};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::watch;

use super::{CLIENT, charter};
use crate::args::AuthorityFlags;
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::{flows, interrupts, terminal};

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// Holds the mission's checkout and worktrees
    #[arg(long)]
    folder: PathBuf,
    #[command(flatten)]
    authority: AuthorityFlags,
}

pub(super) async fn run(Flags { folder, mut authority }: Flags) -> Result<Exit, Failure> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    let first = lines.next_line().await.map_err(Failure::usage)?.unwrap_or_default();
    let (task, notes): (Task, Vec<String>) = serde_json::from_str(&first).map_err(Failure::usage)?;
    let checkout = folder.join("checkout");
    drover_mission::mirror(&checkout, &task.charter).await?;
    authority.place.cwd = Some(checkout.clone());
    let place = Place::chosen(&authority, drover_engine::Saving::On)?;
    charter::permit(&place).await?;

    let (stop, (sender, notes)) = (interrupts::watch()?, watch::channel(notes));
    let on_end = stop.clone().drop_guard();
    tokio::spawn(async move {
        let _on_end = on_end;
        while let Ok(Some(line)) = lines.next_line().await {
            let _ = serde_json::from_str(&line).map(|notes| sender.send(notes));
        }
    });
    let (crew, daemon) = flows::crew(&place, &authority, CLIENT).await?;
    let site = Site { crew, git: Git::new(checkout), trees: folder.join("trees"), is_remote: true };
    let tell = &|activity| {
        _ = terminal::print_line(serde_json::json!(Event::Active { step: task.step.clone(), activity }))
    };
    let leash = Leash { stop, budget_usd: task.budget_usd, notes, session: task.session.clone(), tell };
    let outcome = site.perform(&task, leash).await;
    daemon.shut_down().await;
    terminal::print_lines([serde_json::json!(Event::Ended { step: task.step.clone(), outcome })])
}
