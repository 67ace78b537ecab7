//! `drover mission`: starts missions, runs them, and passes on the user's orders.

mod charter;
mod perform;

use std::path::{Path, PathBuf};

use drover_mission::{Casting, Missions, Plan, Site, Stored, Terms};
use drover_protocol::{Mission, MissionOrder};

pub(crate) use self::charter::{Wish, draw_up, grant, permit_reading};
use crate::args::{AuthorityFlags, Exec, Format, dollars};
use crate::exit::{Exit, Failure};
use crate::place::{self, Place};
use crate::staff::Staff;
use crate::{flows, interrupts, review, terminal};

/// What a mission's sessions are counted under.
const CLIENT: &str = "mission";

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Plan a goal and build it, unattended, on a branch of its own
    Start(Box<Start>),
    /// Show a mission's plan, workers, checks and spend, or list this repository's missions
    Status {
        /// The mission's id, or its start
        id: Option<String>,
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Interrupt its workers. They go on from there when it is resumed
    Pause {
        /// The mission's id, or its start
        id: String,
    },
    /// Approve the plan as its file has it, and go on
    Resume {
        /// The mission's id, or its start
        id: String,
        /// A new budget, which counts what is spent already
        #[arg(long, value_name = "USD", value_parser = dollars)]
        max_budget_usd: Option<f64>,
        #[command(flatten)]
        manner: Manner,
    },
    /// Tell every agent something, or answer the planner
    Steer(Words),
    /// Have the planner revise what is left of the plan, for your approval
    Replan(Words),
    /// End it for good. Its branch stays, and so do the worktrees of unfinished features
    Cancel {
        /// The mission's id, or its start
        id: String,
    },
    /// Be the process of a mission that runs in the background
    #[command(hide = true)]
    Run { id: String },
    /// Take one step for `drover-fleet`
    #[command(hide = true)]
    Perform(perform::Flags),
}

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("model", |it| it.help("The model that plans, and any role's that has none of its own")),
    mut_arg("max_budget_usd", |it| it.help("Pause once all agents together have cost this much (exit 3)"))
)]
pub(crate) struct Start {
    /// What to build
    #[arg(required_unless_present_any = ["file", "plan"])]
    goal: Option<String>,
    /// Read the goal from a file
    #[arg(short, long, value_name = "PATH", conflicts_with = "goal")]
    file: Option<PathBuf>,
    /// Follow this plan, with no planner
    #[arg(long, value_name = "PATH", conflicts_with_all = ["goal", "file", "ask"])]
    plan: Option<PathBuf>,
    /// Let the planner ask you questions, and have its plan wait for your approval
    #[arg(long)]
    ask: bool,
    #[command(flatten)]
    manner: Manner,
    #[command(flatten)]
    staff: Staff,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    authority: AuthorityFlags,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Words {
    /// The mission's id, or its start
    id: String,
    /// What to say
    text: String,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub(crate) struct Manner {
    /// Return at once, and run it in the background
    #[arg(long)]
    detach: bool,
    /// End with one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(command: Command) -> Result<Exit, Failure> {
    let aside = Manner { detach: true, json: false };
    match command {
        Command::Start(start) => begin(*start).await,
        Command::Status { id: Some(id), json } => show(&find(&id)?.view(), json),
        Command::Status { id: None, json } => {
            let missions = of(&drover_host::git::root_of(&place::directory(None)?))?;
            if missions.is_empty() && !json {
                terminal::note("This repository has no missions.");
            }
            terminal::print_lines(
                missions.iter().map(|it| if json { serde_json::json!(it).to_string() } else { row(it) }),
            )
        }
        Command::Pause { id } => tell(&id, MissionOrder::Pause, aside).await,
        Command::Cancel { id } => tell(&id, MissionOrder::Cancel, aside).await,
        Command::Resume { id, max_budget_usd: budget_usd, manner } => {
            tell(&id, MissionOrder::Resume { budget_usd, plan: None }, manner).await
        }
        Command::Steer(Words { id, text, manner }) => tell(&id, MissionOrder::Steer { text }, manner).await,
        Command::Replan(Words { id, text, manner }) => tell(&id, MissionOrder::Replan { text }, manner).await,
        Command::Run { id } => {
            rustix::process::setsid().map_err(Failure::runtime)?;
            drive(&mut find(&id)?).await
        }
        Command::Perform(flags) => perform::run(flags).await,
    }
}

/// `exec --mission`.
pub(crate) async fn exec(args: Exec, goal: String) -> Result<Exit, Failure> {
    let Exec { model, max_budget_usd, ask, terms, authority, output_format, .. } = args;
    let staff = Staff { model: model.model, reasoning_effort: model.reasoning_effort, max_budget_usd };
    let (goal, manner) = (Some(goal), Manner { detach: false, json: output_format != Format::Text });
    begin(Start { goal, file: None, plan: None, ask, staff, manner, terms, authority }).await
}

/// A repository's missions, newest first.
pub(crate) fn of(repository: &Path) -> Result<Vec<Mission>, Failure> {
    Ok(Missions::new(&place::home()?).list(Some(repository)).iter().map(Stored::view).collect())
}

/// For a client that does not wait.
pub(crate) async fn order(id: &str, order: MissionOrder) -> Result<(), Failure> {
    Ok(find(id)?.order_and_launch(order).await?)
}

async fn begin(start: Start) -> Result<Exit, Failure> {
    let read =
        |path: &PathBuf| drover_config::read_text(path).map_err(|error| Failure::unreadable(path, error));
    let plan = start.plan.as_deref().map(Plan::read).transpose().map_err(Failure::usage)?;
    let wish = Wish {
        goal: start.file.as_ref().map(read).transpose()?.or(start.goal).unwrap_or_default(),
        plan,
        asks: start.ask,
        usual: Casting { model: start.staff.model, effort: start.staff.reasoning_effort },
        budget_usd: start.staff.max_budget_usd,
        terms: start.terms,
    };
    let place = Place::chosen(&start.authority, drover_engine::Saving::On)?;
    place.warn();
    let warn = |warning: String| terminal::note(&format!("warning: {warning}"));
    let mut stored = draw_up(wish, &place, &start.authority, warn).await?;
    drop(place);
    terminal::note(&format!("Mission {}", stored.state().charter().id));
    if start.manner.detach {
        stored.launch().await?;
        return show(&stored.view(), start.manner.json);
    }
    attend(&mut stored, start.manner.json).await
}

async fn tell(id: &str, order: MissionOrder, manner: Manner) -> Result<Exit, Failure> {
    let mut stored = find(id)?;
    if manner.detach {
        stored.order_and_launch(order).await.map_err(Failure::usage)?;
    } else if stored.order(order).map_err(Failure::usage)? && !stored.is_running() {
        return attend(&mut stored, manner.json).await;
    }
    show(&stored.view(), manner.json)
}

async fn attend(stored: &mut Stored, json: bool) -> Result<Exit, Failure> {
    let exit = drive(stored).await?;
    show(&stored.view(), json).map(|_| exit)
}

async fn drive(stored: &mut Stored) -> Result<Exit, Failure> {
    let charter = stored.state().charter();
    let flags = charter::authority_of(charter)?;
    let place = Place::chosen(&flags, drover_engine::Saving::On)?;
    if charter.reading.is_some() {
        review::audit::resume(stored, (&place, &flags)).await?;
        return Ok(exit_of(stored));
    }
    if stored.state().is_active() {
        charter::permit(&place).await?;
    }
    let (root, interrupt) = (Path::new(&charter.repository), interrupts::watch()?);
    let name = format!("{}-mission-{}", root.file_name().unwrap_or_default().display(), charter.id);
    let trees = place.workspace.resolve(place.options.worktree_folder(root)).join(name);
    let (crew, daemon) =
        flows::crew_with(flows::for_worktrees(&place, true).await?, place.authority.level(), &flags, CLIENT)
            .await?;
    let site = Site { crew, git: drover_flow::Git::new(root), trees, is_remote: false };
    let ran = stored.run(&site, &interrupt, &|news| terminal::note(&news)).await;
    daemon.shut_down().await;
    ran?;
    Ok(exit_of(stored))
}

pub(crate) fn exit_of(stored: &Stored) -> Exit {
    let exits = [Exit::Done, Exit::Limit, Exit::Interrupted];
    exits.into_iter().find(|exit| *exit as u8 == stored.state().exit_code()).unwrap_or(Exit::Failed)
}

fn find(id: &str) -> Result<Stored, Failure> {
    let unknown = || Failure::usage(format!("{id} names no one mission. `drover mission status` lists them"));
    Missions::new(&place::home()?).find(&id.to_ascii_lowercase())?.ok_or_else(unknown)
}

fn show(mission: &Mission, json: bool) -> Result<Exit, Failure> {
    let text = if json {
        serde_json::json!(mission).to_string()
    } else {
        drover_mission::describe(mission, "drover mission")
    };
    terminal::print_lines([text])
}

fn row(mission: &Mission) -> String {
    let state = serde_json::json!(mission.state).as_str().unwrap_or_default().replace('_', " ");
    format!(
        "{}  {state:<17}  {:>8}  {}",
        mission.id,
        format!("${:.2}", mission.cost_usd),
        terminal::one_line(&mission.title)
    )
}
