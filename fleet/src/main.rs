//! The drover-fleet command: starts missions on Temporal, passes on orders, and is a worker.

mod worker;
mod workflow;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::Parser;
use drover_flow::Git;
use drover_mission::{Casting, Charter, Event, Plan, Terms};
use drover_protocol::{MissionOrder, MissionState};
use temporalio_client::{Client, ClientOptions, Connection, WorkflowStartOptions};

use crate::workflow::{Mission, Report};

const POLL: Duration = Duration::from_secs(1);
/// How many questions in a row may go unanswered, as while a dead worker's missions pass to another.
const PATIENCE: u32 = 5;

/// Runs drover's missions on many machines. TEMPORAL_ADDRESS and Temporal's other variables say where its server is.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Cli {
    /// The task queue that missions and workers meet on
    #[arg(long, global = true, value_name = "NAME", default_value = "drover")]
    queue: String,
    /// End with one JSON object
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Take steps of missions on this machine, with its own drover, keys and settings
    Worker(worker::Flags),
    /// Start a mission and follow it. It goes on if you leave
    Start(Box<Start>),
    /// Show how a mission stands
    Status { id: String },
    /// Interrupt its workers
    Pause { id: String },
    /// Approve its plan, go on, and follow it
    Resume {
        id: String,
        /// Go on with this plan
        #[arg(long, value_name = "PATH")]
        plan: Option<PathBuf>,
        /// A new budget, which counts what is spent already
        #[arg(long, value_name = "USD", value_parser = dollars)]
        max_budget_usd: Option<f64>,
    },
    /// Tell every agent something, or answer the planner
    Steer { id: String, text: String },
    /// Have the planner revise what is left of the plan, for your approval
    Replan { id: String, text: String },
    /// End it for good. Its branch stays
    Cancel { id: String },
}

#[derive(clap::Args)]
struct Start {
    /// What to build
    #[arg(required_unless_present = "plan")]
    goal: Option<String>,
    /// Follow this plan, with no planner
    #[arg(long, value_name = "PATH", conflicts_with_all = ["goal", "ask"])]
    plan: Option<PathBuf>,
    /// The repository that every worker can fetch from and push to: a URL, or a remote of this checkout
    #[arg(long, value_name = "URL", default_value = "origin")]
    remote: String,
    /// The branch there to start from
    #[arg(long, value_name = "BRANCH")]
    from: Option<String>,
    /// Let the planner ask you questions, and have its plan wait for your approval
    #[arg(long)]
    ask: bool,
    /// The model that plans, and any role's that has none of its own [default: each worker's]
    #[arg(short, long)]
    model: Option<String>,
    /// Pause once all agents together have cost this much (exit 3)
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_budget_usd: Option<f64>,
    #[command(flatten)]
    terms: Terms,
}

#[tokio::main]
async fn main() -> ExitCode {
    run(Cli::parse()).await.unwrap_or_else(|error| {
        note(&format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

async fn run(Cli { queue, json, command }: Cli) -> Result<ExitCode> {
    let (connection, options) =
        ClientOptions::load_from_config(Default::default()).map_err(|error| anyhow!("{error}"))?;
    let connection = Connection::connect(connection).await.context("cannot reach Temporal's server")?;
    let client = Client::new(connection, options)?;
    let (id, events) = match command {
        Command::Worker(flags) => {
            return worker::serve(client, &queue, flags).await.map(|()| ExitCode::SUCCESS);
        }
        Command::Start(start) => {
            let origin = format!(
                "It starts from {} of {}.",
                start.from.as_deref().unwrap_or("the default branch"),
                start.remote
            );
            let (id, events) = charter(*start).await?;
            client
                .start_workflow(Mission::run, events, WorkflowStartOptions::new(queue, name(&id)).build())
                .await?;
            note(&format!("Mission {id}"));
            note(&origin);
            return follow(&client, &id, 0, json).await;
        }
        Command::Status { id } => (id, Vec::new()),
        Command::Pause { id } => (id, ordered(None, MissionOrder::Pause)?),
        Command::Cancel { id } => (id, ordered(None, MissionOrder::Cancel)?),
        Command::Steer { id, text } => (id, ordered(None, MissionOrder::Steer { text })?),
        Command::Replan { id, text } => (id, ordered(None, MissionOrder::Replan { text })?),
        Command::Resume { id, plan, max_budget_usd: budget_usd } => {
            (id, ordered(plan.as_deref(), MissionOrder::Resume { budget_usd, plan: None })?)
        }
    };
    let is_resumed = matches!(events.last(), Some(Event::Ordered { order: MissionOrder::Resume { .. } }));
    if !events.is_empty() {
        let handle = client.get_workflow_handle::<Mission>(name(&id));
        let refusal = handle.execute_update(Mission::order, events, Default::default()).await;
        if let Some(reason) = refusal.with_context(|| format!("the mission {id} takes no orders"))? {
            bail!(reason);
        }
    }
    let report = report(&client, &id, 0).await?;
    if is_resumed {
        follow(&client, &id, report.news.len(), json).await
    } else {
        show(&report, json).map(|()| ExitCode::SUCCESS)
    }
}

/// The mission's id, and its first events.
async fn charter(
    Start { goal, plan, remote, from, ask, model, max_budget_usd, terms }: Start,
) -> Result<(String, Vec<Event>)> {
    let git = Git::new(".");
    let url = git.run(&["ls-remote", "--get-url", "--", &remote]).await?;
    let repository = Path::new(&url).canonicalize().map_or(url, |path| path.display().to_string());
    let from = from.map_or("HEAD".into(), |branch| format!("refs/heads/{branch}"));
    let listed = git.run(&["ls-remote", "--", &repository, &from]).await?;
    let base =
        listed.split_whitespace().next().with_context(|| format!("{repository} has no {from}"))?.into();
    let charter = terms.charter(&Casting { model, effort: None }, &Default::default());
    let charter = Charter {
        goal: goal.unwrap_or_default(),
        repository,
        base,
        asks: ask,
        budget_usd: max_budget_usd,
        ..charter
    };
    Ok((
        charter.id.clone(),
        [Event::Chartered(charter.into())].into_iter().chain(planned(plan.as_deref())?).collect(),
    ))
}

fn ordered(plan: Option<&Path>, order: MissionOrder) -> Result<Vec<Event>> {
    Ok(planned(plan)?.into_iter().chain([Event::Ordered { order }]).collect())
}

fn planned(path: Option<&Path>) -> Result<Option<Event>> {
    path.map(|path| Plan::read(path).map(|plan| Event::Planned { plan }).map_err(|reason| anyhow!(reason)))
        .transpose()
}

fn name(id: &str) -> String {
    format!("drover-mission-{id}")
}

async fn report(client: &Client, id: &str, heard: usize) -> Result<Report> {
    let handle = client.get_workflow_handle::<Mission>(name(id));
    let report = handle.query(Mission::report, heard, Default::default()).await;
    report.with_context(|| format!("no mission has the whole id {id}, or no worker is running"))
}

async fn follow(client: &Client, id: &str, mut heard: usize, json: bool) -> Result<ExitCode> {
    let mut misses = 0;
    loop {
        match report(client, id, heard).await {
            Err(error) if misses == PATIENCE => return Err(error),
            Err(_) => {
                note("Waiting for a worker…");
                misses += 1;
            }
            Ok(report) => {
                report.news.iter().for_each(|line| note(line));
                (heard, misses) = (heard + report.news.len(), 0);
                let is_active =
                    matches!(report.mission.state, MissionState::Planning | MissionState::Running);
                if !is_active && report.mission.workers.is_empty() {
                    return show(&report, json).map(|()| report.exit.into());
                }
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

fn show(Report { mission, .. }: &Report, json: bool) -> Result<()> {
    let text = if json {
        serde_json::to_string(mission)?
    } else {
        drover_mission::describe(mission, "drover-fleet")
    };
    Ok(std::io::Write::write_all(&mut std::io::stdout(), format!("{text}\n").as_bytes())?)
}

fn note(line: &str) {
    eprintln!("{}", line.replace(char::is_control, " "));
}

fn dollars(text: &str) -> Result<f64> {
    text.parse().ok().filter(|usd: &f64| usd.is_finite() && *usd > 0.0).context("give an amount above 0")
}
