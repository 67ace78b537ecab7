//! Checks that a mission may run and can, and records the authority that each of its runs gets.

use std::path::{Path, PathBuf};

use drover_config::MissionSettings;
use drover_flow::Git;
use drover_mission::{Casting, Charter, Missions, Plan, Stored, Terms};
use drover_protocol::Autonomy;
use serde::{Deserialize, Serialize};

use crate::args::{AuthorityFlags, ModelFlags, PlaceFlags, SpecFlags};
use crate::exit::Failure;
use crate::place::Place;
use crate::seats::Seating;

/// What the user asks of a new mission.
#[derive(Default)]
pub(crate) struct Wish {
    pub(crate) goal: String,
    pub(crate) plan: Option<Plan>,
    pub(crate) asks: bool,
    pub(crate) usual: Casting,
    pub(crate) budget_usd: Option<f64>,
    pub(crate) terms: Terms,
}

/// Part of the journal's format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Granted {
    autonomy: Autonomy,
    skips_permissions: bool,
    domains: Vec<String>,
    trust: bool,
    settings: Option<PathBuf>,
    plugins: Vec<PathBuf>,
}

/// The mission gets the autonomy that `place` has now.
pub(crate) async fn draw_up(
    Wish { goal, plan, asks, usual, budget_usd, terms }: Wish,
    place: &Place,
    flags: &AuthorityFlags,
    warn: impl Fn(String),
) -> Result<Stored, Failure> {
    if goal.trim().is_empty() && plan.is_none() {
        return Err(Failure::usage("the mission has no goal"));
    }
    let (settings, root) = (permit(place).await?, place.workspace.root());
    let git = Git::new(root);
    let unfit =
        |remedy: &str| Failure::usage(format!("a mission cannot start in {}: {remedy}", root.display()));
    let base = git.commit("HEAD").await.ok().filter(|_| root.join(".git").exists());
    let base = base.ok_or_else(|| unfit("it needs a git repository with a commit"))?;
    if !git.holds(&["var", "GIT_COMMITTER_IDENT"]).await? {
        return Err(unfit("git does not know whom its commits are by. Set user.name and user.email"));
    }
    if git.commit("refs/heads/drover").await.is_ok() {
        return Err(unfit(
            "its branch would be drover/mission-ID, and you have one called drover. Rename that",
        ));
    }
    let below = place.workspace.dir().strip_prefix(root).ok().filter(|below| *below != Path::new(""));
    let goal = goal
        + &below
            .map(|it| format!("\n\nThe user said this in the folder {}.", it.display()))
            .unwrap_or_default();
    if git.is_dirty().await? {
        warn("the mission starts from your last commit, without what is uncommitted".into());
    }
    if let Ok(assessment) = drover_readiness::Assessment::of(root).await {
        assessment.report().caution().into_iter().for_each(&warn);
    }
    let authority = grant(place, flags)?;
    let repository = root.to_str().ok_or_else(|| unfit("its path is not UTF-8"))?.into();
    let charter =
        Charter { goal, repository, base, asks, budget_usd, authority, ..terms.charter(&usual, &settings) };

    let mut models = vec![&charter.planner.model, &charter.worker.model, &charter.validator.model];
    models.sort();
    models.dedup();
    for model in models {
        let (flags, spec) =
            (&ModelFlags { model: model.clone(), ..ModelFlags::default() }, &SpecFlags::default());
        let seating =
            Seating { flags, spec, options: &place.options, addition: None, more_tools: Vec::new() };
        let seats = seating.choose(None).await?;
        if let Some(model) =
            Some(seats.main.client.model()).filter(|it| budget_usd.is_some() && !it.is_priced())
        {
            warn(format!(
                "the price of {} is unknown; the budget holds only if its server reports costs",
                model.name()
            ));
        }
    }
    Ok(Missions::new(&place.options.home).create(charter, plan)?)
}

/// What each run of the mission is to have.
pub(crate) fn grant(place: &Place, flags: &AuthorityFlags) -> Result<serde_json::Value, Failure> {
    let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
    let granted = Granted {
        autonomy: place.authority.level(),
        skips_permissions: flags.skip_permissions_unsafe,
        domains: flags.allow_domain.clone(),
        trust: flags.place.trust,
        settings: flags.place.settings.as_ref().map(absolute),
        plugins: flags.place.plugin_dir.iter().map(absolute).collect(),
    };
    serde_json::to_value(granted).map_err(Failure::usage)
}

/// A mission that only reads needs no autonomy, but the policy on who may run one holds.
pub(crate) fn permit_reading(place: &Place) -> Result<MissionSettings, Failure> {
    // The account's own name, since anyone can set `$USER`.
    let user = uzers::get_current_username().unwrap_or_default();
    MissionSettings::for_user(place.options.settings.layers(), &user.to_string_lossy())
        .map_err(Failure::usage)
}

/// Asked each time that a mission runs, since the policy and the machine may have changed.
pub(super) async fn permit(place: &Place) -> Result<MissionSettings, Failure> {
    let (settings, level) = (permit_reading(place)?, place.authority.level());
    match level {
        Autonomy::High => Ok(settings),
        Autonomy::Medium if place.confines().await => Ok(settings),
        _ => Err(Failure::usage(format!(
            "a mission runs unattended, so it needs `--auto high`, or `--auto medium` inside the sandbox. This is {}{}",
            level.name(),
            if level == Autonomy::Medium { ", with no sandbox" } else { "" }
        ))),
    }
}

pub(super) fn authority_of(charter: &Charter) -> Result<AuthorityFlags, Failure> {
    let Granted { autonomy, skips_permissions, domains, trust, settings, plugins } =
        Granted::deserialize(&charter.authority).map_err(Failure::runtime)?;
    let cwd = Some(charter.repository.clone().into());
    Ok(AuthorityFlags {
        auto: Some(autonomy),
        skip_permissions_unsafe: skips_permissions,
        allow_domain: domains,
        place: PlaceFlags { cwd, settings, trust, plugin_dir: plugins, ..PlaceFlags::default() },
    })
}
