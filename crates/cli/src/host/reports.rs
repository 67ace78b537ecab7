//! Works out the reports that an interactive client asks for. Whatever reads the disk does so off the runtime.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use drover_checkpoint::{PlannedStep, Status};
use drover_config::plugins::Location;
use drover_engine::{Journal, Options, Reach, Rewind, RewindError, Store, Stored, Target};
use drover_host::Workspace;
use drover_host::search::Globs;
use drover_model::Model;
use drover_policy::Ruling;
use drover_protocol::{Check, FileDiff, PluginDeed, PluginOutline, PluginRequest, Query, Report};
use tokio_util::sync::CancellationToken;

use super::live::{Live, fresh_workspace};
use crate::args::ExportFormat;
use crate::doctor;
use crate::exit::Failure;
use crate::place::Place;
use crate::plugin::shop::{Item, Scope, Shop};
use crate::session::conversations;

const MOST_SESSIONS: usize = 200;
/// How many sessions the history of prompts reaches back, and how many prompts it holds.
const HISTORY: (usize, usize) = (30, 1_000);
const MOST_FILES: usize = 100_000;
/// Past this many paths, a change is named and its diff is left out.
const MOST_DIFFS: usize = 300;

/// The open session, as far as reports are about it.
pub(super) struct Subject {
    journal: Arc<Journal>,
    gate: drover_engine::Gate,
    stored: Option<Stored>,
    model: Model,
}

impl Subject {
    pub(super) fn of(live: &Live) -> Self {
        let model = live.session.next_seat().client.model().clone();
        Self {
            journal: Arc::clone(live.gate.journal()),
            gate: live.gate.clone(),
            stored: live.stored(),
            model,
        }
    }
}

pub(super) async fn answer(
    query: Query,
    place: Rc<Place>,
    session: Option<Subject>,
) -> Result<Report, Failure> {
    let (store, workspace) = (Store::new(&place.options.home), fresh_workspace(&place));
    let stored = session.as_ref().and_then(|session| session.stored.clone());
    let unbegun = || Failure::usage("the session has not begun");
    Ok(match query {
        Query::Sessions => {
            let outlines = move || {
                conversations(&store, workspace.dir()).take(MOST_SESSIONS).map(|it| it.outline()).collect()
            };
            Report::Sessions(aside(outlines).await?)
        }
        Query::McpServers => Report::McpServers(session.ok_or_else(unbegun)?.gate.server_reports(None).await),
        Query::Prompts => Report::Prompts(aside(move || prompts(&store, workspace.dir())).await?),
        Query::Files => Report::Files(aside(move || files(&workspace)).await?),
        Query::Models => Report::Models(crate::models::offers(&place.options).await),
        Query::Context => Report::Context(
            session.and_then(|s| s.journal.read(drover_kernel::context_use)).ok_or_else(unbegun)?,
        ),
        Query::Changes { turn } => {
            let checkpoints = place.options.checkpoints(workspace.root());
            let changes = move || {
                let plan =
                    match stored.map(|it| drover_engine::plan_since(&it, &workspace, &checkpoints, turn)) {
                        None | Some(Err(RewindError::NoSuchTurn(_))) => return Ok(Vec::new()),
                        Some(plan) => plan.map_err(Failure::runtime)?,
                    };
                let file = |(number, step): (usize, &PlannedStep)| FileDiff {
                    path: workspace.show(&step.path),
                    diff: (number < MOST_DIFFS)
                        .then(|| plan.change(&checkpoints, step))
                        .flatten()
                        .unwrap_or_default(),
                    obstacle: obstacle(step),
                };
                Ok::<_, Failure>(plan.steps.iter().enumerate().map(file).collect())
            };
            Report::Changes { turn, files: aside(changes).await?? }
        }
        Query::Permissions => Report::Permissions(permissions(&place)),
        Query::Extensions => {
            place.options.rediscover();
            let servers = if let Some(session) = session {
                session.gate.server_reports(None).await
            } else {
                Vec::new()
            };
            let prompts = servers.into_iter().flat_map(crate::mcp::commands);
            Report::Extensions(
                crate::extensions::inventory(&place.options).into_iter().chain(prompts).collect(),
            )
        }
        Query::Plugins => {
            let outline = |item: Item| PluginOutline {
                standing: item.standing(),
                installed: item.path.is_some(),
                id: item.id,
                description: item.description,
            };
            let options = Arc::clone(&place.options);
            let stock = aside(move || Shop::open(&options.settings).map(|shop| shop.stock(true))).await??;
            Report::Plugins(stock.into_iter().map(outline).collect())
        }
        Query::Missions => Report::Missions(aside(move || crate::mission::of(workspace.root())).await??),
        Query::Readiness { focus } => {
            drover_readiness::check_focus(&focus).map_err(Failure::usage)?;
            let report = crate::readiness::score(&place).await?;
            Report::Readiness { text: report.lines().join("\n"), remedy: report.remedy(&focus) }
        }
        Query::Doctor => Report::Doctor(checks(&place, session.map(|session| session.model)).await),
        Query::Export { html } => {
            let (stored, format) =
                (stored.ok_or_else(unbegun)?, if html { ExportFormat::Html } else { ExportFormat::Markdown });
            Report::Export(aside(move || crate::session::export::render(&stored, format)).await??)
        }
    })
}

pub(super) async fn change_plugins(request: PluginRequest, options: Arc<Options>) -> Result<Report, Failure> {
    aside(move || {
        let (mut shop, mut unagreed) = (Shop::open(&options.settings)?, None);
        let consent = &mut |_: &str, runs: &[String]| {
            unagreed = (runs != request.agreed).then(|| runs.to_vec());
            if unagreed.is_some() { Err(Failure::usage("the user has not agreed")) } else { Ok(()) }
        };
        let done = match request.deed {
            PluginDeed::Install => shop.install(&request.subject, Scope::User, consent),
            PluginDeed::Update => shop.update(&request.subject, consent),
            PluginDeed::Uninstall => shop.uninstall(&request.subject, None),
            PluginDeed::AddMarketplace => {
                shop.add(Location::typed(&request.subject).map_err(Failure::usage)?, None)
            }
        };
        match unagreed {
            Some(agreed) => Ok(Report::PluginRuns { request: PluginRequest { agreed, ..request } }),
            None => done.map(Report::Done),
        }
    })
    .await?
}

/// Rewinds a session that is closed. There is a report when files were to go back.
pub(super) async fn rewind(
    place: &Place,
    stored: Stored,
    turn: usize,
    reach: Reach,
) -> Result<Option<Report>, Failure> {
    let (workspace, checkpoints) =
        (fresh_workspace(place), place.options.checkpoints(place.workspace.root()));
    let rewound = aside(move || {
        let rewind = Rewind::prepare(&stored, workspace.clone(), checkpoints, Target::Turn(turn), reach)?;
        let steps = &rewind.plan.steps;
        let mut left: Vec<_> =
            steps.iter().filter_map(|step| Some((step.path.clone(), obstacle(step)?))).collect();
        let planned = steps.len();
        let mut failed = rewind.apply(false)?.failed;
        failed.retain(|(path, _)| left.iter().all(|(known, _)| known != path));
        left.extend(failed);
        let describe = |(path, reason): &(std::path::PathBuf, String)| {
            format!("{} stays: {reason}", workspace.show(path))
        };
        let report = Report::Rewound {
            restored: planned.saturating_sub(left.len()),
            left: left.iter().map(describe).collect(),
        };
        Ok::<_, RewindError>(reach.files.then_some(report))
    });
    rewound.await?.map_err(Failure::runtime)
}

async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::runtime)
}

fn obstacle(step: &PlannedStep) -> Option<String> {
    match &step.status {
        Status::Clean => None,
        Status::Conflict(reason) | Status::Impossible(reason) => Some(reason.clone()),
    }
}

/// Each once, at its latest place.
fn prompts(store: &Store, dir: &Path) -> Vec<String> {
    let (sessions, mut seen) = (conversations(store, dir), HashSet::new());
    let newest_first = sessions.take(HISTORY.0).flat_map(|stored| stored.prompts().into_iter().rev());
    let mut prompts: Vec<_> = newest_first.filter(|text| seen.insert(text.clone())).take(HISTORY.1).collect();
    prompts.reverse();
    prompts
}

/// What cannot be read is just not offered.
fn files(workspace: &Workspace) -> Vec<String> {
    let mut paths = Vec::new();
    let visit = |path: &Path| {
        paths.push(workspace.show(path));
        if paths.len() < MOST_FILES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let globs = Globs::new(workspace, workspace.dir(), &["**".into()]);
    let _ = globs.and_then(|globs| globs.run(&CancellationToken::new(), visit));
    paths
}

/// A line for each verdict of each list, such as "Deny, by commandBlocklist: `curl`, `wget`".
pub(crate) fn permissions(place: &Place) -> Vec<String> {
    let (rules, mut lists) = (place.authority.rules(), BTreeMap::<_, BTreeSet<_>>::new());
    for rule in &rules.0 {
        let verdict = match rule.ruling {
            Ruling::Pass => continue,
            Ruling::Allow => "Allow",
            Ruling::Refer(_) => "Refer",
            Ruling::Ask => "Ask",
            Ruling::Deny => "Deny",
        };
        let (what, list) = rule.name.rsplit_once(" in ").unwrap_or((&rule.name, "the settings"));
        lists.entry((verdict, list)).or_default().insert(what);
    }
    let line =
        |((verdict, list), rules)| format!("{verdict}, by {list}: {}", Vec::from_iter(rules).join(", "));
    lists.into_iter().map(line).collect()
}

/// The model in use is the one that matters here, whichever the settings would choose.
async fn checks(place: &Place, model: Option<Model>) -> Vec<Check> {
    let check = |doctor::Finding { check, status, detail }| match model.as_ref().filter(|_| check == "model")
    {
        Some(model) => Check {
            name: check.into(),
            ok: true,
            detail: format!("{} at {}", model.name(), model.base_url()),
        },
        None => Check { name: check.into(), ok: status == doctor::Status::Ok, detail },
    };
    doctor::examine(place).await.into_iter().map(check).collect()
}
