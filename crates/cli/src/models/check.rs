//! `drover models check`: tries a model with its own profile, then with others until one suits it.

use drover_engine::Saving;
use drover_eval::check::{BATCH, PROBES};
use drover_flow::Flow;
use drover_model::Profile;
use drover_protocol::Autonomy;
use serde_json::json;

use crate::args::{AuthorityFlags, PlaceFlags, dollars};
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::{flows, interrupts, terminal};

/// Below this, only the minimal profile leaves room to work.
const ROOMY_WINDOW: u64 = 16_000;

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// PROVIDER/ID
    model: String,
    /// Try only this profile
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Stop once it has cost this much (exit 3)
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_budget_usd: Option<f64>,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(
    Flags { model: name, profile, max_budget_usd, json }: Flags,
) -> Result<Exit, Failure> {
    let scratch = tempfile::tempdir().map_err(Failure::runtime)?;
    let place = PlaceFlags { cwd: Some(scratch.path().into()), ..PlaceFlags::default() };
    let flags = AuthorityFlags { auto: Some(Autonomy::Low), place, ..AuthorityFlags::default() };
    let place = Place::chosen(&flags, Saving::On)?;
    let model = super::choose(&place.options, Some(&name), None, None).await?.swap_remove(0);
    let own = profile.as_deref().map_or(Ok(model.profile()), super::profile)?;
    let fits = |other: &&Profile| other.terse || model.window().is_none_or(|window| window >= ROOMY_WINDOW);
    let others = Profile::names().into_iter().filter_map(Profile::named).filter(fits);
    let profiles = [own].into_iter().chain(others.filter(|other| profile.is_none() && *other != own));

    let flow = Flow::open(scratch.path(), max_budget_usd, &interrupts::watch()?).await?;
    let (crew, daemon) = flows::crew(&place, &flags, crate::eval::CLIENT).await?;
    let tried = async {
        let mut best = (usize::MAX, own);
        for profile in profiles {
            let mut failures = 0;
            for probe in PROBES
                .iter()
                .filter(|probe| probe.name != BATCH || profile.tools.iter().any(|tool| tool == "Script"))
            {
                let step = format!("{} {}", profile.name, probe.name);
                let found = flow
                    .step(&step, async |leash| probe.run(&crew, &name, &profile.name, leash).await)
                    .await?;
                let mark = if found.passed { "pass" } else { "FAIL" };
                let line = format!(
                    "{:<8} {mark}  {:<24} {}",
                    found.profile,
                    found.check,
                    terminal::one_line(&found.detail)
                );
                terminal::print_lines([if json {
                    json!(found).to_string()
                } else {
                    line.trim_end().into()
                }])?;
                failures += usize::from(!found.passed);
            }
            best = if failures < best.0 { (failures, profile) } else { best };
            if failures == 0 {
                break;
            }
        }
        Ok::<_, Failure>(best)
    };
    let tried = tried.await;
    daemon.shut_down().await;
    let (failures, Profile { name: proposed, .. }) = tried?;
    let how = if proposed == &model.profile().name {
        "which it gets already".into()
    } else {
        format!("with `--profile {proposed}`")
    };
    let advice = format!(
        "\nUse the {proposed} profile, {how}. It fails {failures} check(s) there. This cost ${:.3}.",
        flow.cost_usd()
    );
    let summary = json!({"proposed_profile": proposed, "failures": failures, "cost_usd": flow.cost_usd()});
    terminal::print_lines([if json { summary.to_string() } else { advice }])?;
    Ok(if failures == 0 { Exit::Done } else { Exit::Failed })
}
