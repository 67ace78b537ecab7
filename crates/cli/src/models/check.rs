//! `drover models check`: tries a model with its own profile, then with others until one suits it.

use drover_engine::Saving;
use drover_eval::check::{BATCH, PROBES, TOOLS};
use drover_flow::Flow;
use drover_model::Profile;
use drover_protocol::Autonomy;
use serde_json::json;

use crate::args::{AuthorityFlags, PlaceFlags, dollars};
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::{eval, flows, interrupts, terminal};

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
    #[command(flatten)]
    place: PlaceFlags,
}

pub(super) async fn run(
    Flags { model: name, profile, max_budget_usd, json, place }: Flags,
) -> Result<Exit, Failure> {
    let scratch = tempfile::tempdir().map_err(Failure::runtime)?;
    let flags = AuthorityFlags { auto: Some(Autonomy::Low), place, ..AuthorityFlags::default() };
    let place = Place::chosen(&flags, Saving::On)?;
    let model = super::choose(&place.options, Some(&name), None, None).await?.swap_remove(0);
    if max_budget_usd.is_some() {
        super::warn_if_unpriced(&model);
    }
    let own = profile.as_deref().map_or(Ok(model.profile()), super::profile)?;
    let fits = |other: &&Profile| other.terse || model.window().is_none_or(|window| window >= ROOMY_WINDOW);
    let others = Profile::names().into_iter().filter_map(Profile::named).filter(fits);
    let profiles = [own].into_iter().chain(others.filter(|other| profile.is_none() && *other != own));

    let flow = Flow::open(scratch.path(), max_budget_usd, &interrupts::watch()?).await?;
    let (crew, daemon) =
        flows::crew_with(eval::unaided(&place)?, place.authority.level(), &flags, eval::CLIENT).await?;
    let tried = async {
        let mut best: Option<(&Profile, Vec<&str>)> = None;
        for profile in profiles {
            let mut failed = Vec::new();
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
                failed.extend((!found.passed).then_some(probe.name));
            }
            // Not every profile is put to the batch, so that cannot decide between them.
            let shared = |failed: &[&str]| failed.iter().filter(|name| **name != BATCH).count();
            let faults = shared(&failed);
            if best.as_ref().is_none_or(|(_, earlier)| faults < shared(earlier)) {
                best = Some((profile, failed));
            }
            if faults == 0 {
                break;
            }
        }
        Ok::<_, Failure>(best)
    };
    let tried = tried.await;
    daemon.shut_down().await;
    let (best, failed) = tried?.unwrap_or((own, Vec::new()));
    let (failures, proposed) = (failed.len(), (!failed.contains(&TOOLS)).then_some(&best.name));
    let advice = match proposed {
        None => "It fails the simplest check, so no profile is proposed.".into(),
        Some(name) if *name == model.profile().name => {
            format!("Keep the {name} profile, which it gets already. It fails {failures} check(s) there.")
        }
        Some(name) => format!("Use `--profile {name}`. It fails {failures} check(s) there."),
    };
    let advice = format!("\n{advice} This cost ${:.3}.", flow.cost_usd());
    let summary = json!({"proposed_profile": proposed, "failures": failures, "cost_usd": flow.cost_usd()});
    terminal::print_lines([if json { summary.to_string() } else { advice }])?;
    Ok(if failures == 0 { Exit::Done } else { Exit::Failed })
}
