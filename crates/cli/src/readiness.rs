//! `drover readiness`: scores the repository, stores the report, and has an agent mend what fails.

use clap::{Args, Subcommand};
use drover_engine::Saving;
use drover_flow::{Git, Leash};
use drover_protocol::Autonomy;
use drover_readiness::{Assessment, ModelUsed, Report, Reports};
use drover_review::forge::Project;

use crate::args::{AuthorityFlags, PlaceFlags};
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::staff::{Job, Staff};
use crate::{interrupts, review, terminal};

#[derive(Debug, Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Flags {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Exit 1 below this level
    #[arg(long, value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(1..=5))]
    min_level: Option<u8>,
    /// Have a model settle what takes judgement. --model implies it
    #[arg(long)]
    judge: bool,
    /// Ask GitHub what only it knows, with the token in GITHUB_TOKEN or GH_TOKEN
    #[arg(long)]
    forge: bool,
    #[command(flatten)]
    place: PlaceFlags,
    #[command(flatten)]
    staff: Staff,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Have an agent mend what fails, and score again. Exit 1 if some of it still fails
    Fix {
        /// Criteria or pillars, such as `testing` or `codeowners` [default: what holds the level down]
        focus: Vec<String>,
        #[command(flatten)]
        authority: AuthorityFlags,
        #[command(flatten)]
        staff: Staff,
    },
}

pub(crate) async fn run(flags: Flags) -> Result<Exit, Failure> {
    if let Some(Command::Fix { focus, authority, staff }) = flags.command {
        return fix(&focus.join(" "), &authority, &staff).await;
    }
    let authority = AuthorityFlags { place: flags.place, ..AuthorityFlags::default() };
    let place = Place::chosen(&authority, Saving::On)?;
    let mut assessment = Assessment::of(place.workspace.root()).await.map_err(Failure::usage)?;
    if flags.forge {
        ask_github(&mut assessment, &place).await?;
    }
    if flags.judge || flags.staff.model.is_some() {
        terminal::note("Judging…");
        let judge = async |Job { crew, flow, role }: Job<'_>| {
            let (id, reasoning_effort) =
                (role.options.model.clone().unwrap_or_default(), role.options.effort);
            drover_readiness::judge(&mut assessment, crew, flow, role, ModelUsed { id, reasoning_effort })
                .await
        };
        flags.staff.run(("readiness", "--judge"), (&place, &authority), &interrupts::watch()?, judge).await?;
    }
    let report = keep(&place, assessment.report());
    match flags.json {
        true => terminal::print_lines([serde_json::json!(report)])?,
        false => terminal::print_lines(report.lines())?,
    };
    match flags.min_level.filter(|least| report.level < *least) {
        Some(least) => {
            Err(Failure::runtime(format!("readiness is at level {}, below {least}", report.level)))
        }
        None => Ok(Exit::Done),
    }
}

/// Scores by code alone, and stores the report.
pub(crate) async fn score(place: &Place) -> Result<Report, Failure> {
    Ok(keep(place, Assessment::of(place.workspace.root()).await.map_err(Failure::usage)?.report()))
}

/// A home that cannot be written, as in some CI, takes nothing from the score.
fn keep(place: &Place, report: Report) -> Report {
    if let Err(error) = Reports::new(&place.options.home).save(&report) {
        terminal::note(&format!(
            "warning: the report is not stored in {}: {error}",
            place.options.home.display()
        ));
    }
    report
}

async fn fix(focus: &str, authority: &AuthorityFlags, staff: &Staff) -> Result<Exit, Failure> {
    drover_readiness::check_focus(focus).map_err(Failure::usage)?;
    let place = Place::chosen(authority, Saving::On)?;
    if place.authority.level() == Autonomy::Off {
        return Err(Failure::usage(
            "mending edits files, so it needs `--auto low`, or `--auto medium` to try them",
        ));
    }
    place.warn();
    let before = score(&place).await?;
    let Some(prompt) = before.remedy(focus) else {
        return terminal::print_lines([format!(
            "Nothing{} fails.",
            if focus.is_empty() { "" } else { " of that" }
        )]);
    };
    let aims = before.failures(focus);
    terminal::note(&format!("Mending {}", aims.iter().map(|(it, _)| it.id).collect::<Vec<_>>().join(", ")));
    let mend = async |Job { crew, flow, role }: Job<'_>| {
        let work = async |leash: Leash<'_>| {
            let tell = &|activity: drover_flow::Activity| {
                if !activity.doing.is_empty() {
                    terminal::note(&format!("  {}", activity.doing));
                }
                (leash.tell)(activity);
            };
            let mut agent = crew.hire(role, Leash { tell, ..leash.clone() }).await?;
            let summary = agent.run(&prompt, None).await;
            agent.dismiss().await;
            Ok(summary?.answer)
        };
        flow.step(&format!("fix {focus}"), work).await
    };
    let (said, _) = staff
        .run(("readiness", &format!("fix {focus}")), (&place, authority), &interrupts::watch()?, mend)
        .await?;
    let after = score(&place).await?;
    let fails = |report: &Report, id: &str| report.report.get(id).is_some_and(|score| score.fails());
    let mut lines = vec![said, String::new()];
    for (criterion, score) in after.scores() {
        let standing = match (aims.iter().any(|(it, _)| it.id == criterion.id), score.fails()) {
            (true, true) => "still fails",
            (true, false) => "mended",
            (false, true) if !fails(&before, criterion.id) => "now fails",
            (false, _) => continue,
        };
        lines.push(format!("  {standing:<11}  {}  {}", criterion.id, score.rationale));
    }
    lines.push(format!(
        "\nIt was at level {}, and is at {}. Nothing is committed.",
        before.level,
        after.headline()
    ));
    terminal::print_lines(lines)?;
    Ok(if aims.iter().any(|(it, _)| fails(&after, it.id)) { Exit::Failed } else { Exit::Done })
}

async fn ask_github(assessment: &mut Assessment, place: &Place) -> Result<(), Failure> {
    let git = Git::new(place.workspace.root());
    let project = Project::of(&git, &review::forge_variable, terminal::note).await.map_err(Failure::usage)?;
    project.check_github().map_err(Failure::usage)?;
    let get = async |path: &str| project.ask_github(path).await.map_err(|halt| halt.to_string());
    drover_readiness::consult(assessment, get).await.map_err(Failure::runtime)
}
